"""Settings for the paper's methods and the baselines, chosen on the tuning users alone."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

import pandas as pd

from anchorware import RKME, MarketView

from ..evaluation.scenario import Row, Trial
from ..evaluation.users import TUNING
from ..insides import read, space_of
from . import baselines
from .markets import Study
from .reuse import reuser_of
from .stage import WithAllLabels, market_in, view_in

# Multiples of the market's default gamma and of the balanced U.
GAMMA_FACTORS = (1.0, 4.0, 16.0)
U_FACTORS = (1 / 16, 1 / 4, 1.0, 4.0)
KS = (3, 6, 18, 48)
EVERY_MODEL = 10**6
_MEAN_KS = (1, 3, 6, 12, 25, 50, 100)
_STACK_KS = (6, 12, 25, 50, 100, EVERY_MODEL)
# With a narrower kernel, every specification joins RKME-instance's mixture.
_NARROWEST_FOR_MIXTURES = 4.0


@dataclass(frozen=True)
class Tuned:
    gamma_factor: float
    U_factor: float
    k: int
    validate_k: int
    mean_k: int
    stack_k: int
    task_gamma_factor: float
    instance_gamma_factor: float

    @classmethod
    def best_of(cls, grid: pd.DataFrame) -> "Tuned":
        """Each method's settings with the least mean loss in the table of `Tuning`."""
        mean = grid.groupby(["method", "gamma_factor", "U_factor", "k"])["loss"].mean()
        best = mean.reset_index().loc[lambda t: t.groupby("method")["loss"].idxmin()]
        best = best.set_index("method")
        return cls(
            gamma_factor=float(best.loc["Ours-traversal", "gamma_factor"]),
            U_factor=float(best.loc["Ours-traversal", "U_factor"]),
            k=int(best.loc["Ours-traversal", "k"]),
            validate_k=int(best.loc["Validate", "k"]),
            mean_k=int(best.loc["Mean of best k", "k"]),
            stack_k=int(best.loc["Stack", "k"]),
            task_gamma_factor=float(best.loc["RKME-task", "gamma_factor"]),
            instance_gamma_factor=float(best.loc["RKME-instance", "gamma_factor"]),
        )


def gamma_factors(study: Study) -> tuple[float, ...]:
    return (1.0,) if study.small else GAMMA_FACTORS


def traversal_loss(
    trial: Trial[Study], view: MarketView, gamma_factor: float, U_factor: float, k: int
) -> float:
    chosen = view.identify("traversal", k=k, U=U_factor * view.balanced_U())
    return reuser_of(trial).loss(chosen, gamma_factor)


def user_spec(trial: Trial[Study], gamma_factor: float) -> RKME:
    """The specification of the rows to predict, which the two RKME baselines match."""
    market = market_in(trial, gamma_factor)
    # Not `Market.specify`, which remembers: the baselines are timed with this step.
    return space_of(market).specify(read(market, trial.X_test))


def _row(method: str, loss: float, gamma_factor: float = 1, U_factor: float = 1, k: int = 0) -> Row:
    return dict(method=method, loss=loss, gamma_factor=gamma_factor, U_factor=U_factor, k=k)


@dataclass(frozen=True)
class Tuning(WithAllLabels):
    """One row for each tuning user, method and setting."""

    name, version, part = "tuning", 3, TUNING

    def prepare(self) -> None:
        for gamma_factor in gamma_factors(self.scenario):
            self.scenario.market(gamma_factor)

    def measure(self, trial: Trial[Study], *needed: pd.DataFrame) -> Iterator[Row]:
        reuser, view = reuser_of(trial), view_in(trial)
        ranked = view.identify("validate", k=EVERY_MODEL)
        for k in KS:
            yield _row("Validate", reuser.loss(ranked[:k]), k=k)
        for k in _MEAN_KS:
            yield _row("Mean of best k", baselines.mean_loss(trial, ranked[:k]), k=k)
        for k in _STACK_KS:
            yield _row("Stack", baselines.stack_loss(trial, view, ranked[:k]), k=k)
        for gamma_factor in gamma_factors(self.scenario):
            view, spec = view_in(trial, gamma_factor), user_spec(trial, gamma_factor)
            nearest = reuser.outputs(baselines.rkme_task(view, spec))
            yield _row("RKME-task", sum(map(trial.loss, nearest)) / len(nearest), gamma_factor)
            if gamma_factor <= _NARROWEST_FOR_MIXTURES:
                mixture = baselines.rkme_instance(view, spec, market_in(trial, gamma_factor))
                loss = reuser.weighted_loss(mixture, gamma_factor)
                yield _row("RKME-instance", loss, gamma_factor)
            for U_factor, k in product(U_FACTORS, KS):
                loss = traversal_loss(trial, view, gamma_factor, U_factor, k)
                yield _row("Ours-traversal", loss, gamma_factor, U_factor, k)


@dataclass(frozen=True)
class TunedStage(WithAllLabels):
    """A stage that runs the paper's methods at their tuned settings."""

    def needs(self) -> tuple[Tuning]:
        return (Tuning(self.scenario),)

    def prepare(self) -> None:
        Tuning(self.scenario).prepare()
