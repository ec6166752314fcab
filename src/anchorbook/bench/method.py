"""A researcher's method, and the stages that tune it and measure it on a study's users."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from inspect import Parameter, signature
from itertools import product
from typing import Any

import pandas as pd

from anchorware import MarketView
from anchorware._data import Classes
from anchorware._util import Array, per_row

from ..evaluation.scenario import Row, Trial
from ..evaluation.users import TUNING
from ..study.markets import Study
from ..study.reuse import reuser_of
from ..study.stage import WithAllLabels, market_in, view_in
from ..timing import processor_timed


@dataclass(frozen=True)
class Method:
    """A function of a `MarketView`, with the `settings` to choose among.

    `code` is a checksum of the function and the settings, which tells when results are stale.
    """

    name: str
    code: str
    function: Callable[..., Any] = field(compare=False)
    settings: list[dict[str, Any]] = field(compare=False)

    def loss(self, trial: Trial[Study], view: MarketView, setting: int) -> tuple[float, float]:
        """The loss on the user's test rows, and the seconds that the function itself took."""
        answer, seconds = processor_timed(lambda: self.function(view, **self.settings[setting]))
        if callable(answer):
            return trial.loss(self._outputs(answer(trial.X_test.copy()), trial, view)), seconds
        # As a search's method, the answer is checked, and loses any model that fails.
        found = market_in(trial).search(view.rows, view.labels, lambda view: answer)
        if found.table.empty:
            raise ValueError(f"The method {self.name!r} chose no learnware.")
        return reuser_of(trial).loss(list(found.table["name"])), seconds

    def _outputs(self, given: Any, trial: Trial[Study], view: MarketView) -> Array:
        what = f"The output of the method {self.name!r}"
        outputs = per_row(given, len(trial.X_test), what)
        if trial.classes is None:
            if outputs.ndim == 1 and outputs.dtype.kind in "iufb":
                return outputs[:, None].astype(float)
        elif outputs.ndim == 1:
            if (trial.classes.columns(outputs.tolist()) >= 0).all():
                return trial.classes.one_hot(outputs.tolist())
        elif outputs.shape[1] == len(classes := Classes(view.classes)):
            return trial.classes.spread(outputs, classes.labels)
        wanted = "a number" if trial.classes is None else f"one of {list(view.classes)}"
        other = "" if trial.classes is None else ", or a probability for each of those"
        raise ValueError(f"{what} is {outputs[0].tolist()!r}. Each row needs {wanted}{other}.")


def settings_for(function: Callable[..., Any], grid: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Every combination of those of the grid's values that the function has a parameter for."""
    _, *parameters = signature(function).parameters.values()
    takes_all = any(each.kind is Parameter.VAR_KEYWORD for each in parameters)
    axes = {
        name: list(values)
        if isinstance(values, Iterable) and not isinstance(values, str | Mapping)
        else [values]
        for name, values in grid.items()
        if takes_all or name in {each.name for each in parameters}
    }
    if empty := [name for name, values in axes.items() if not values]:
        raise ValueError(f"The grid has no value for {empty[0]!r}.")
    return [dict(zip(axes, row, strict=True)) for row in product(*axes.values())]


@dataclass(frozen=True)
class _MethodStage(WithAllLabels):
    method: Method = field(kw_only=True)

    hides_warnings = False  # they may be about the researcher's own code

    @property
    def file(self) -> str:
        return f"{super().file}-{re.sub('[^a-z0-9]+', '-', self.method.name.lower())}"


@dataclass(frozen=True)
class MethodTuning(_MethodStage):
    """One row for each tuning user and setting, on the first draw, as for the paper's methods."""

    name, version, part = "method_tuning", 2, TUNING

    def measure(self, trial: Trial[Study], *needed: pd.DataFrame) -> Iterator[Row]:
        view = view_in(trial)
        for setting in range(len(self.method.settings)):
            loss, _ = self.method.loss(trial, view, setting)
            yield {"method": self.method.name, "loss": loss, "setting": setting}


@dataclass(frozen=True)
class MethodTrials(_MethodStage):
    """One row for each reported user and draw, at the setting with the least loss in tuning."""

    name, version = "method_trials", 2

    def needs(self) -> tuple[MethodTuning, ...]:
        return (MethodTuning(self.scenario, method=self.method),) * (len(self.method.settings) > 1)

    def measure(self, trial: Trial[Study], *needed: pd.DataFrame) -> Iterator[Row]:
        best = int(needed[0].groupby("setting")["loss"].mean().idxmin()) if needed else 0
        chosen = ", ".join(f"{key}={value}" for key, value in self.method.settings[best].items())
        loss, seconds = self.method.loss(trial, view := view_in(trial), best)
        cost = {"seconds": seconds, "models_run": view.models_run}
        yield {"method": self.method.name, "loss": loss, **cost, "settings": chosen}
