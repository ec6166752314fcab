"""The rule that nothing published rests on fewer than ten people, and statistics that obey it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from .arrays import Array

MIN_ROWS = 10
# A uniform distribution ends this many standard deviations from its mean.
UNIFORM_REACH = 3**0.5
# No value is left more than this many times as far from the median as the tenth furthest is, and no
# group with more than this many times the rows of the tenth largest.
_CAP = 3.0
# No one's share of a site's rows is left over this many times an equal share among ten people.
_LARGEST_SHARE = 2.0


@dataclass(frozen=True, eq=False)
class People:
    """Whose each row is, as `codes`. Anything published must rest on at `least` so many people.

    The docstrings say "ten" for `least`. If it is 1, the rows are public, and nothing is hidden.
    """

    codes: Array
    least: int

    @classmethod
    def behind(cls, columns: Sequence[Array], least: int) -> "People":
        """The people behind rows with these columns. Exact copies of a row count as one person.

        In coarse columns, such as sex and ward, different people share a row. So copies count as
        many people as would have that row by chance, if the columns were independent.
        """
        values = [np.unique(column, return_inverse=True)[1] for column in columns]
        rows = np.zeros(len(values[0]), np.int64)
        for column in values:
            rows = np.unique(rows * (column.max() + 1) + column, return_inverse=True)[1]
        _, firsts, copies = np.unique(rows, return_index=True, return_counts=True)
        by_chance = np.full(len(firsts), float(len(rows)))
        for column in (column[firsts] for column in values):
            by_chance *= np.bincount(column)[column] / len(firsts)
        counts = np.clip(np.ceil(by_chance - 1e-9), 1, copies).astype(np.int64)
        # A row's copies are dealt in turn to its people.
        turns = np.argsort(np.argsort(rows, kind="stable"))
        codes = (counts.cumsum() - counts)[rows] + turns % counts[rows]
        # A person's code is their first row, so that the order of the columns changes nothing.
        _, firsts, codes = np.unique(codes, return_index=True, return_inverse=True)
        return cls(firsts[codes], least)

    @property
    def are_public(self) -> bool:
        return self.least == 1

    def __getitem__(self, rows: Array | slice) -> "People":
        return self if self.are_public else replace(self, codes=self.codes[rows])

    @property
    def count(self) -> int:
        return len(self._sizes)

    @property
    def are_enough(self) -> bool:
        return self.are_public or self.count >= self.least

    def check_enough(self, what: str) -> None:
        if not self.are_enough:
            raise ValueError(
                f"{what} stands for only {self.count} of the {self.least} people that anything "
                "published must rest on. A group, or the copies of one row, count as one person. "
                "If the rows are not private, pass min_rows=1."
            )

    def rows_that_hold(self, n_people: int) -> int:
        """The number of rows among which there must be at least this many people."""
        return int(self._sizes[: n_people - 1].sum()) + 1

    def in_each(self, cells: Array, n_cells: int) -> Array:
        """The number of people in each cell, given each row's cell from 0."""
        if self.are_public:
            return np.bincount(cells, minlength=n_cells)
        pairs = np.unique(self.codes.astype(np.int64) * n_cells + cells)
        return np.bincount(pairs % n_cells, minlength=n_cells)

    def likely_range(self, values: Array, reach: float = UNIFORM_REACH) -> tuple[float, float]:
        """A range like the values' own, in which no end is any one person's value.

        An end that ten people share stays. Any other is the mean of the 10th to the 19th most
        extreme people, moved out to `reach` standard deviations, since few rows leave it far
        inside. Values that are never negative, or always positive, get a lower end that is so too.
        """
        if self.are_public or np.isnan(values).all():
            return float(np.fmin.reduce(values)), float(np.fmax.reduce(values))
        low, high = 0.0 - self._upper_end(-values), self._upper_end(values)
        values = values[~np.isnan(values)]
        mean, margin, lowest = float(values.mean()), reach * float(values.std()), values.min()
        if high != values.max():
            high = max(high, mean + margin)
        if low != lowest:
            floor = -np.inf if lowest < 0 else low / 2
            low = 0.0 if lowest == 0 else max(min(low, mean - margin), floor)
        return low, high

    def tamed(self, X: Array) -> Array:
        """The columns of X, changed so that no mean or coefficient gives a few people away.

        Extreme values are `capped`. A column in which under ten people differ from the median, such
        as that of a rare category, becomes constant.
        """
        if self.are_public:
            return X
        columns = []
        for values in X.T.astype(float):
            middle, gaps, are_few = self._furthest(values)
            reach = 0.0 if are_few else _CAP * gaps[-1]
            columns.append(values.clip(middle - reach, middle + reach))
        return np.column_stack(columns)

    def capped(self, values: Array, factor: float) -> Array:
        """The values, at most `factor` times as far from their median as the tenth furthest person.

        If fewer than ten differ from the median, as with rare events, their middle one sets the
        cap. A mean and a spread could then give their values away, so those keep only one digit.
        """
        if self.are_public:
            return values
        middle, gaps, are_few = self._furthest(values)
        if not len(gaps):
            return values
        reach = factor * gaps[len(gaps) // 2 if are_few else -1]
        values = values.clip(middle - reach, middle + reach)
        if are_few:
            differs = values != middle
            values[differs] = [middle + float(f"{gap:.0e}") for gap in values[differs] - middle]
        return values

    def capped_weights(self, weights: Array, factor: float) -> Array:
        """Weights of at most `factor` times the tenth largest, so that none outweighs the rest."""
        if self.are_public:
            return weights
        return np.minimum(weights, factor * self.highest(weights, self.least)[-1])

    def within_share(self) -> Array:
        """A mask that keeps a sample of a person's rows, if they have over a fifth of all.

        Every mean of the rows would otherwise be little more than that person's own value.
        """
        sizes, share = self._sizes, _LARGEST_SHARE / self.least
        # If the k largest are cut down to one size, that is this share of what is then left.
        k = np.arange(min(len(sizes), int(np.ceil(1 / share))))
        most = share * (sizes.sum() - np.append(0, sizes.cumsum())[k]) / (1 - share * k)
        return self._at_most(most[np.argmax(sizes[k] <= most + 1e-9)])

    def within_usual(self) -> Array:
        """A mask that leaves no one over three times as many rows as the tenth largest person has.

        A model would otherwise learn that person by heart, and the membership test, which is an
        average over everyone, would not show it. Of under twenty people, the middle one counts.
        """
        return self._at_most(_CAP * self._sizes[min(self.least - 1, self.count // 2)])

    def means(self, X: Array, cells: Array) -> Array:
        """The mean of the rows in each cell, where each cell has ten people or more.

        Each person counts once in a cell, so that one with many rows does not become its mean.
        """
        cells = np.unique(cells, return_inverse=True)[1]
        n_cells = cells.max() + 1
        _, pairs, sizes = np.unique(self.codes * n_cells + cells, False, True, True)
        shares = 1 / sizes[pairs]
        totals, means = np.bincount(cells, shares), []
        for values in X.T:
            means.append(own := np.bincount(cells, shares * values) / totals)
            # Where most rows are empty or 0, a mean may be one person's value, divided by a known
            # count. Such cells share one mean. A column of two values has no value to give away.
            distinct, counts = np.unique(values, return_counts=True)
            differs = values != distinct[counts.argmax()]
            if len(distinct) <= 2 or not self[~differs].are_enough:
                continue
            n_differing = self[differs].in_each(cells[differs], n_cells)
            if (are_thin := (n_differing > 0) & (n_differing < self.least)).any():
                is_shared = self[differs & are_thin[cells]].are_enough
                together = np.average(own[are_thin], weights=totals[are_thin])
                own[are_thin] = together if is_shared else distinct[counts.argmax()]
        return np.column_stack(means)

    def highest(self, values: Array, n_people: int) -> Array:
        """The highest value of each of the people whose values are highest, in falling order."""
        n_rows = min(self.rows_that_hold(n_people), len(values))
        at = np.argpartition(-values, n_rows - 1)[:n_rows]
        at = at[np.argsort(-values[at], kind="stable")]
        highest = values[at[np.sort(np.unique(self.codes[at], return_index=True)[1])[:n_people]]]
        return highest[~np.isnan(highest)]

    def are_enough_so_far(self, weights: Array) -> Array:
        """For each row, whether a weighted mean of it and all before it is worth ten people.

        That is Kish's effective number: the squared sum of the people's weights, divided by the sum
        of their squares.
        """
        if self.are_public:
            return np.ones(len(weights), bool)
        order, earlier = np.argsort(self.codes, kind="stable"), np.empty(len(weights))
        before = weights[order].cumsum() - weights[order]
        earlier[order] = before - before[np.searchsorted(self.codes[order], self.codes[order])]
        squares = (weights * (weights + 2 * earlier)).cumsum()
        return weights.cumsum() ** 2 >= (self.least - 1e-9) * squares

    @cached_property
    def _sizes(self) -> Array:
        """Each person's number of rows, the largest first."""
        return np.sort(np.unique(self.codes, return_counts=True)[1])[::-1]

    def _at_most(self, n_rows: float) -> Array:
        """A mask that keeps a sample of so many rows of each person. Too few people keep all."""
        order = np.random.default_rng(0).permutation(len(self.codes))
        order = order[np.argsort(self.codes[order], kind="stable")]
        turns = np.arange(len(order)) - np.searchsorted(self.codes[order], self.codes[order])
        return turns[np.argsort(order)] + 1 <= (n_rows if self.are_enough else np.inf) + 1e-9

    def _upper_end(self, values: Array) -> float:
        highest = self.highest(values, 2 * self.least - 1)
        if len(highest) < self.least:
            return np.nan
        if highest[0] == highest[self.least - 1]:
            return float(highest[0])
        return float(highest[min(self.least - 1, len(highest) - self.least) :].mean())

    def _furthest(self, values: Array) -> tuple[float, Array, bool]:
        """The median, the gaps of the furthest people from it, and whether only a few differ.

        Those are ten people or, if there are fewer than twenty, half of them.
        """
        is_present = ~np.isnan(values)
        middle = float(np.median(values[is_present])) if is_present.any() else 0.0
        gaps = self.highest(np.abs(values - middle), self.least)
        gaps, half = gaps[gaps > 0], (self if is_present.all() else self[is_present]).count // 2
        if len(gaps) < self.least and len(gaps) <= half:
            return middle, gaps, True
        return middle, gaps[: max(half, 1)], False


PUBLIC = People(np.zeros(0, np.int64), 1)
