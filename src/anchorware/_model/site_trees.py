"""One LightGBM model of all known sites' rows, with the site as a column."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._data import DECIMALS
from .._util import Array, People
from .zoo import Trees, boost

_SETTINGS = {
    "num_leaves": 15,
    "learning_rate": 0.1,
    "lambda_l2": 1.0,
    "max_bin": 127,
    # By default LightGBM cannot single out a category of few rows, such as a small site.
    "min_data_in_leaf": 10,
    "min_data_per_group": 10,
    "cat_smooth": 5,
}
# Without their trend, sites over time have little noise left, and single days of the year matter.
_OVER_TIME = _SETTINGS | {"num_leaves": 40, "max_bin": 511}
_OF_COUNTS = {"objective": "poisson", "poisson_max_delta_step": 0.2, "metric": "l2"}
_MOST_ROUNDS, _LEAST_ROUNDS, _MOST_TREES = 300, 20, 900
# Counts and amounts vary more as they grow. A target that lies this many times its range above 0,
# such as a time since 1970, does not, and its differences would be lost in a ratio to its mean.
_FAR_FROM_ZERO = 10
# Rows to learn from: their inputs, targets, weights, sites' codes and mean targets, and people.
Examples = tuple[Array, ...]


@dataclass(frozen=True)
class SiteTrees:
    """The trees, set to predict for the site with this `code` and `mean` target.

    A site that joined later has the code NaN. A regression predicts `centre` plus `unit` times the
    trees' output or, if it `multiplies`, the site's mean times that output. The coordinates in
    `dates` are ignored, since the rows to predict come later.
    """

    trees: Trees | None
    dates: Array
    centre: float = 0.0
    unit: float = 1.0
    multiplies: bool = False
    code: float = np.nan
    mean: float = 0.0

    @classmethod
    def fit(
        cls,
        seen: Examples,
        held_out: Examples,
        dates: list[int],
        link: str,
        min_rows: int,
        over_time: bool,
    ) -> tuple["SiteTrees", "SiteTrees"]:
        """A model stopped early on the `held_out` rows, and one of the same size on all rows.

        The targets of sites `over_time` come without their trends.
        """
        model, width, y = cls(None, np.array(dates, int)), seen[1].shape[1], seen[1][:, 0]
        is_amount = y.any() and 0 <= min(y.min(), held_out[1].min()) <= _FAR_FROM_ZERO * np.ptp(y)
        if width == 1 and is_amount:
            model = replace(model, unit=float(y.mean()), multiplies=over_time or link == "log")
        elif width == 1:
            model = replace(model, centre=float(y.mean()), unit=float(y.std()) or 1.0)
        most = int(np.clip(_MOST_TREES // width, _LEAST_ROUNDS, _MOST_ROUNDS))
        settings = (_OVER_TIME if over_time else _SETTINGS) | (
            _OF_COUNTS if width == 1 and is_amount else {}
        )
        first = model._grown(seen, most, min_rows, settings, model._to_learn(*held_out[:-1]))
        every = tuple(map(np.concatenate, zip(seen, held_out, strict=True)))
        assert first.trees is not None
        return first, model._grown(
            every, first.trees.booster.current_iteration(), min_rows, settings
        )

    def refitted(self, rows: Examples, min_rows: int) -> "SiteTrees":
        """A model of sites over time, of the same size as this one, on other rows."""
        assert self.trees is not None
        settings = (_OVER_TIME if rows[1].shape[1] == 1 else _SETTINGS) | (
            _OF_COUNTS if self.multiplies and rows[1].any() else {}
        )
        return self._grown(rows, self.trees.booster.current_iteration(), min_rows, settings)

    def _grown(
        self,
        rows: Examples,
        rounds: int,
        min_rows: int,
        settings: dict[str, Any],
        check: Any = None,
    ) -> "SiteTrees":
        X, y, weights, start = self._to_learn(*rows[:-1])
        width, people, site = rows[1].shape[1], People(rows[-1], min_rows), [X.shape[1] - 1]
        n_classes = width * (width > 1)
        trees = boost(X, y, n_classes, rounds, weights, check, start, site, people, **settings)
        return replace(self, trees=trees)

    def __call__(self, X: Array) -> Array:
        assert self.trees is not None
        answers = self.trees(self._inputs(X, self.code, self.mean))
        return self.centre + answers * (self._size(self.mean) if self.multiplies else self.unit)

    def _inputs(self, X: Array, codes: Any, means: Any) -> Array:
        # Rounded, so that the trees are the same in any unit of the target.
        level = np.round((means - self.centre) / self.unit, DECIMALS)
        inputs = np.column_stack(
            [X, np.broadcast_to(level, len(X)), np.broadcast_to(codes, len(X))]
        )
        inputs[:, self.dates] = 0.0
        return inputs

    def _size(self, means: Any) -> Any:
        """The sites' mean targets, kept above 0 so that a site of zeros has a logarithm."""
        return np.maximum(means, 1e-4 * self.unit)

    def _to_learn(
        self, X: Array, targets: Array, weights: Array, codes: Array, means: Array
    ) -> tuple[Array, Array, Array, Array | None]:
        """The inputs, the targets, the weights, and each row's raw score before any tree."""
        y, start = targets.argmax(axis=1), None
        if targets.shape[1] == 1:
            y = ((targets[:, 0] - self.centre) / self.unit).round(DECIMALS + 3)
        if self.multiplies:
            start = np.log(self._size(means) / self.unit).round(DECIMALS)
        return self._inputs(X, codes, means), y, weights, start
