"""One LightGBM model of all known sites' rows, with the site as a column."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._data import DECIMALS
from .._util import Array
from .zoo import Examples, Trees, boost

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
        rows: Examples,
        is_held_out: Array,
        means: Array,
        dates: list[int],
        link: str,
        over_time: bool,
    ) -> tuple["SiteTrees", "SiteTrees"]:
        """A model stopped early on the held-out rows, and one of the same size on all rows.

        `means` has each site's mean target. Targets of sites `over_time` come without their trends.
        """
        model, seen = cls(None, np.array(dates, int)), rows.take(~is_held_out)
        width, y = rows.targets.shape[1], seen.targets[:, 0]
        is_amount = width == 1 and y.any() and 0 <= rows.targets.min() <= _FAR_FROM_ZERO * np.ptp(y)
        if is_amount:
            model = replace(model, unit=float(y.mean()), multiplies=over_time or link == "log")
        elif width == 1:
            model = replace(model, centre=float(y.mean()), unit=float(y.std()) or 1.0)
        most = int(np.clip(_MOST_TREES // width, _LEAST_ROUNDS, _MOST_ROUNDS))
        settings = (_OVER_TIME if over_time else _SETTINGS) | (_OF_COUNTS if is_amount else {})
        first = model._grown(seen, means, most, settings, check=rows.take(is_held_out))
        assert first.trees is not None
        every = rows.take(np.argsort(is_held_out, kind="stable"))
        return first, model._grown(every, means, first.trees.booster.current_iteration(), settings)

    def refitted(self, rows: Examples, means: Array) -> "SiteTrees":
        """A model of sites over time, of the same size as this one, on other rows."""
        assert self.trees is not None
        settings = _OVER_TIME if rows.targets.shape[1] == 1 else _SETTINGS
        counts = _OF_COUNTS if self.multiplies and rows.targets.any() else {}
        return self._grown(rows, means, self.trees.booster.current_iteration(), settings | counts)

    def _grown(
        self,
        rows: Examples,
        means: Array,
        rounds: int,
        settings: dict[str, Any],
        check: Examples | None = None,
    ) -> "SiteTrees":
        X, y, weights, start = self._to_learn(rows, means)
        width, people, site = rows.targets.shape[1], rows.people, [X.shape[1] - 1]
        n_classes = width * (width > 1)
        checked = None if check is None else self._to_learn(check, means)
        trees = boost(X, y, n_classes, rounds, weights, checked, start, site, people, **settings)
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

    def _to_learn(self, rows: Examples, means: Array) -> tuple[Array, Array, Array, Array | None]:
        """The inputs, the targets, the weights, and each row's raw score before any tree."""
        y, start, means = rows.targets.argmax(axis=1), None, means[rows.sites]
        if rows.targets.shape[1] == 1:
            y = ((rows.targets[:, 0] - self.centre) / self.unit).round(DECIMALS + 3)
        if self.multiplies:
            start = np.log(self._size(means) / self.unit).round(DECIMALS)
        return self._inputs(rows.X, rows.sites, means), y, rows.weights, start
