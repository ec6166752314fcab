"""Exponential smoothing of a model's residuals at one site, under the rule of ten rows."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from .._catalog import Fading
from .._data import CYCLES, YEAR, Dataset
from .._model import Level, damped
from .._util import Array, People

# These are in steps. The last is so long that all rows count alike.
HALF_LIVES = np.append(2.0 ** np.arange(11), 1e9)
# A slope is the gap between two levels, of which one has a half-life this many places further on.
_SLOWER = 2
_MOST_PERIODS, _ROWS_OF_MEAN = 24, 0.5
# Before a ratio is taken, outputs are raised to this share of the mean target.
_LEAST_OUTPUT = 0.01


@dataclass(frozen=True)
class History:
    """A site's rows in order of time. `targets` are (rows, outputs), and one `step` is usual."""

    times: Array
    targets: Array
    weights: Array
    people: People
    step: float

    @classmethod
    def of(
        cls, times: Array, targets: Array, weights: Array, people: People, step: float
    ) -> "History":
        """The history, in which the last time is no one person's. `times` must be sorted."""
        latest = times[-1:] if people.are_public else people.highest(times, 2 * people.least - 1)
        if latest[0] != (earlier := latest[min(people.least, len(latest)) - 1 :])[0]:
            # It is extrapolated from the tenth to the nineteenth, which is exact for even steps.
            end = earlier.mean() + 1.5 * np.ptp(earlier)
            times = np.where(times == latest[0], end, np.minimum(times, end))
        return cls(times, targets, weights, people, step)

    @cached_property
    def floor(self) -> float:
        """Outputs are raised to this before a ratio is taken."""
        return _LEAST_OUTPUT * float(self.targets.mean()) or 1e-12

    def suited(self, fading: Fading) -> Fading:
        """The fading for this site. Targets that can be negative have no ratio."""
        return replace(fading, multiplies=fading.multiplies and bool(self.targets.min() >= 0))

    def least(self, fading: Fading) -> float | None:
        """As in `Level`."""
        return self.floor if fading.multiplies else None

    def smoothed(self, outputs: Array, origins: Array) -> "Smoothed":
        """What is known of these outputs' residuals at each of the times in `origins`."""
        floored = np.maximum(outputs, self.floor)
        columns = [
            np.ones(len(self.times)),
            self.times[-1] - self.times,
            self.targets,
            outputs,
            floored,
        ]
        sums = self._faded(self.weights[:, None] * np.column_stack(columns), origins, 1)
        squares = np.diagonal(self._faded(self._squared_weights, origins, 2), axis1=1, axis2=2)
        # Kish's effective number says which half-lives rest on enough people.
        are_enough = sums[..., 0] ** 2 >= (self.people.least - 1e-9) * squares
        are_enough[:, -1] = True
        ages = sums[..., 1] / sums[..., 0] - (self.times[-1] - origins)[:, None]
        targets, outputs, floored = np.split(sums[..., 2:] / sums[..., :1], 3, axis=-1)
        counts = sums[..., :1] / self.weights.mean()
        return Smoothed(targets, outputs, floored, ages, are_enough, counts, self.step)

    def level(self, outputs: Array, fading: Fading, date: Hashable) -> Level:
        """The level of these outputs: in periods that each have enough people, and at the end."""
        fading = self.suited(fading)
        latest, slope, reach = self.smoothed(outputs, self.times[-1:]).state(fading)
        least, periods = self.least(fading), self._periods(fading)
        columns = (
            self.times[:, None],
            self.targets,
            outputs if least is None else outputs.clip(least),
        )
        totals = np.bincount(periods, self.weights)[:, None]
        times, targets, outputs = (
            np.column_stack([np.bincount(periods, self.weights * own) for own in each.T]) / totals
            for each in columns
        )
        values = _gap(targets, outputs, totals / self.weights.mean(), fading)
        # The last period gives way to the smoothed level.
        times, values = np.append(times[:-1], self.times[-1]), np.vstack([values[:-1], latest])
        return Level(times, values, slope[0], float(reach[0]), least, date)

    @cached_property
    def _squared_weights(self) -> Array:
        """What each row adds to the square of its person's faded weight, as (rows, half-lives)."""
        earlier = np.zeros((len(self.times), len(HALF_LIVES)))
        previous = pd.Series(range(len(self.people.codes))).groupby(self.people.codes).shift()
        for row, before in previous.dropna().astype(int).items():
            steps = (self.times[row] - self.times[before]) / self.step
            earlier[row] = (earlier[before] + self.weights[before]) * 0.5 ** (steps / HALF_LIVES)
        return self.weights[:, None] * (self.weights[:, None] + 2 * earlier)

    def _faded(self, values: Array, origins: Array, power: int) -> Array:
        """The sums of the values up to each origin, as (origins, half-lives, columns)."""
        rates = power * np.log(2) / (HALF_LIVES[:, None] * self.step)
        sums, start, before = [np.zeros((len(HALF_LIVES), values.shape[1]))], 0, origins[0]
        for origin, end in zip(origins, np.searchsorted(self.times, origins, "right"), strict=True):
            added = np.exp(rates * (self.times[start:end] - origin)) @ values[start:end]
            sums.append(sums[-1] * np.exp(rates * (before - origin)) + added)
            start, before = end, origin
        return np.array(sums[1:])

    def _periods(self, fading: Fading) -> Array:
        """Each row's period from 0. Each is worth ten people, and lasts two half-lives or more."""
        span = max(2 * fading.half_life * self.step, np.ptp(self.times) / _MOST_PERIODS)
        firsts, starts = np.unique(self.times, return_index=True)[1][1:], [len(self.times)]
        # The rows before a period must be enough for one too.
        firsts = firsts[self.people.are_enough_so_far(self.weights)[firsts - 1]]
        while True:
            backward = slice((end := starts[-1]) - 1, None, -1)
            is_enough = self.people[backward].are_enough_so_far(self.weights[backward])[::-1]
            options = firsts[self.times[firsts] <= self.times[end - 1] - span]
            if not len(options := options[is_enough[options]]):
                return np.searchsorted(starts[:0:-1], np.arange(len(self.times)), "right")
            starts.append(int(options[-1]))


@dataclass(frozen=True)
class Smoothed:
    """Fading means of the targets, the outputs and the floored outputs.

    All arrays are by origin and half-life. `ages` says how far back the rows lie on average, and
    `counts` how many rows they are worth.
    """

    targets: Array
    outputs: Array
    floored: Array
    ages: Array
    are_enough: Array
    counts: Array
    step: float

    def state(self, fading: Fading) -> tuple[Array, Array, Array]:
        """At each origin: the level, its slope, and the time over which that slope dies away."""
        allowed = self.are_enough & (fading.half_life <= HALF_LIVES)
        origins, recent = np.arange(len(allowed)), allowed.argmax(axis=1)
        slower = (allowed & (np.arange(len(HALF_LIVES)) >= recent[:, None] + _SLOWER)).argmax(
            axis=1
        )
        slower = np.where(slower > recent, slower, len(HALF_LIVES) - 1)
        outputs = self.floored if fading.multiplies else self.outputs
        levels = _gap(self.targets, outputs, self.counts, fading)
        age, older = self.ages[origins, recent], self.ages[origins, slower]
        slope = (levels[origins, recent] - levels[origins, slower]) * fading.trend
        slope /= np.maximum(older - age, self.step)[:, None]
        # The mean lags behind by its age, so the slope first leads up to the origin.
        reach = 2 * older + self.step
        level = levels[origins, recent] + slope * damped(age, reach)[:, None]
        return level, slope * np.exp(-age / reach)[:, None], reach


def _gap(targets: Array, outputs: Array, counts: Array, fading: Fading) -> Array:
    """The level, from means of so many targets and outputs. A class gains half a row in both."""
    if not fading.multiplies:
        return targets - outputs
    more = 0.5 / counts * (targets.shape[-1] > 1)
    return (targets + more) / (outputs + more)


def without_trend(data: Dataset, times: Array) -> Dataset:
    """A site's rows with their targets as if its level had never moved, to learn patterns from.

    The level at a time is the mean of a window around it, which spans whole cycles of any dates.
    Near either end a year's mean is extrapolated, or else a trend there would be learned as a
    season.
    """
    cycles = [
        CYCLES[name].length for column, _ in data.schema.date_places for name in column.cycles
    ]
    width = max([*cycles, 0.0])
    width = width if width == YEAR else max(np.ptp(times) / 4, width)
    order, weights = np.argsort(times, kind="stable"), data.every_weight()
    # The site's mean counts as part of a row, so that a window of rare events keeps a level.
    mean, more = np.average(data.y, weights=weights), _ROWS_OF_MEAN * weights.mean()

    def around(centres: Array) -> Array:
        ends = np.searchsorted(times[order], [centres - width / 2, centres + width / 2])
        totals, sizes = (
            np.diff(np.append(0.0, own[order].cumsum())[ends], axis=0)[0]
            for own in (weights * data.y, weights)
        )
        return (totals + more * mean) / (sizes + more)

    first = times.min() + width / 2
    last = max(times.max() - width / 2, first)
    level = inner = around(centres := times.clip(first, last))
    if width == YEAR and (reach := min(width, last - first)):
        side = np.sign(times - centres)
        slope = side * (inner - around(centres - side * reach)) / reach
        # Only as much of the slope at the end goes on as the whole history bears out.
        overall = float(np.diff(around(np.array([first, last])))[0]) / (last - first)
        level = inner + slope.clip(min(overall, 0), max(overall, 0)) * (times - centres)
    if data.y.min() < 0 or not mean:
        return replace(data, y=data.y - level + mean)
    return replace(data, y=data.y * mean / np.maximum(level, inner / 2))
