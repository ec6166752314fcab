"""A site's level over time, and the wrapper by which a model carries on from it."""

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np

from .._data import Classes, Dataset, fold
from .._util import Array
from .wrappers import Wrapper


@dataclass(frozen=True)
class Level:
    """How far a site's targets lay from a model's outputs, as `values` at some `times`.

    Between those times the level is interpolated. From the last one it goes on along `slope`,
    which dies away over the time `reach`. Each output has a column of values, and a slope.

    The level multiplies outputs that were first raised to `least`. If that is None, it is added to
    them. A row's time is its fact of that name or, if `date` names a column, its date there.
    """

    times: Array
    values: Array
    slope: Array
    reach: float
    least: float | None
    date: Hashable = None

    def at(self, times: Array) -> Array:
        """The level as (rows, outputs). A row with no time gets the latest."""
        times = np.where(np.isnan(times), self.times[-1], times)
        past = np.column_stack([np.interp(times, self.times, own) for own in self.values.T])
        return past + np.outer(damped(times - self.times[-1], self.reach), self.slope)


def damped(ahead: Array, reach: Array | float) -> Array:
    """How far a slope of 1 has led after the time `ahead`. That is never further than `reach`."""
    return -reach * np.expm1(-np.maximum(ahead, 0) / reach)


def with_level(outputs: Array, level: Array, least: float | None) -> Array:
    """Outputs at this level. Several columns are probabilities, and still sum to 1."""
    if least is None:
        return outputs + level
    outputs = np.maximum(outputs, least) * np.maximum(level, 0.01 * (outputs.shape[-1] > 1))
    return outputs if outputs.shape[-1] == 1 else outputs / outputs.sum(axis=-1, keepdims=True)


def times_of(data: Dataset, date: Hashable) -> Array:
    """The rows' times or, if `date` names a column, its dates in seconds. An empty one is NaN."""
    for column, place in data.schema.date_places if date is not None else ():
        if fold(column.name) == fold(date):
            seconds = (data.X[:, place.start] * column.spread + column.centre).round()
            return np.where(
                column.flags_missing & (data.X[:, place.stop - 1] > 0.5), np.nan, seconds
            )
    return data.fact("time")


@dataclass(frozen=True)
class Levelled(Wrapper):
    """A model whose outputs follow a site's `level`."""

    level: Level

    def predict(self, data: Dataset, classes: Classes | None, decide: bool = False) -> Array:
        own = None if classes is None else Classes(self.labels)
        level = self.level.at(times_of(data, self.level.date))
        outputs = with_level(self.model.predict(data, own, decide), level, self.level.least)
        if classes is None or own is None:
            return outputs
        return classes.spread(outputs if len(own) > 1 else np.ones_like(outputs), own.labels)
