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
        cls, seen: Examples, held_out: Examples, dates: list[int], link: str, min_rows: int
    ) -> tuple["SiteTrees", "SiteTrees"]:
        """A model stopped early on the `held_out` rows, and one of the same size on all rows."""
        model, width, y = cls(None, np.array(dates, int)), seen[1].shape[1], seen[1][:, 0]
        settings: dict[str, Any] = _SETTINGS.copy()
        is_amount = y.any() and 0 <= min(y.min(), held_out[1].min()) <= _FAR_FROM_ZERO * np.ptp(y)
        if width == 1 and is_amount:
            settings |= _OF_COUNTS
            model = replace(model, unit=float(y.mean()), multiplies=link == "log")
        elif width == 1:
            model = replace(model, centre=float(y.mean()), unit=float(y.std()) or 1.0)

        def grown(rows: Examples, rounds: int, check: tuple[Any, ...] | None) -> Trees:
            X, y, weights, start = model._to_learn(*rows[:-1])
            people = People(rows[-1], min_rows)
            n_classes, site = width * (width > 1), [X.shape[1] - 1]
            return boost(X, y, n_classes, rounds, weights, check, start, site, people, **settings)

        most = int(np.clip(_MOST_TREES // width, _LEAST_ROUNDS, _MOST_ROUNDS))
        first = grown(seen, most, model._to_learn(*held_out[:-1]))
        every = tuple(map(np.concatenate, zip(seen, held_out, strict=True)))
        final = grown(every, first.booster.current_iteration(), None)
        return replace(model, trees=first), replace(model, trees=final)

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
