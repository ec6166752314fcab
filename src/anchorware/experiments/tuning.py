"""Settings for the paper's methods and the baselines, chosen on the tuning users alone."""

import warnings
from dataclasses import dataclass

import pandas as pd

from .._identify import Keep
from .._privacy import CopiedRowsWarning
from .._rkme import RKME
from .._score import Examination
from .._search import Request, identify
from . import baselines
from .cache import run_table
from .markets import Study
from .trial import Trial
from .users import TUNING

# Multiples of the market's default gamma and of the balanced U.
WIDTHS = (1.0, 4.0, 16.0)
U_FACTORS = (1 / 16, 1 / 4, 1.0, 4.0)
KS = (3, 6, 18, 48)
MEAN_KS = (1, 3, 6, 12, 25, 50, 100)
# Only the default search runs this code.
PAPER_SIDE_ONLY = ("_auto", "_candidates", "_display")


@dataclass(frozen=True)
class Tuned:
    width: float
    U_factor: float
    k: int
    validate_k: int
    mean_k: int
    stack_k: int
    task_width: float
    instance_width: float


def widths(study: Study) -> tuple[float, ...]:
    return (1.0,) if study.small else WIDTHS


def paper_loss(
    trial: Trial, exam: Examination, method: str, width: float, U_factor: float, k: int
) -> float:
    names, _ = identify(exam, Request(method, k, U_factor * exam.balanced_U()))
    return trial.reuse(frozenset(names), width)


def user_spec(trial: Trial, width: float) -> RKME:
    """The specification of the rows to predict, which the two RKME baselines match."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", CopiedRowsWarning)  # the data sets are public
        return trial.market(width)._space.specify(trial.rows.encoded)


def _tune_user(study: Study, number: int) -> list[dict[str, object]]:
    trial = Trial(study, study.users(TUNING)[number])
    X, y = trial.labelled(0)
    rows = []

    def note(method: str, loss: float, width: float = 1, U_factor: float = 1, k: int = 0) -> None:
        rows.append(trial.row(method, 0, loss, width=width, U_factor=U_factor, k=k))

    plain = trial.market()._examine(X, y)
    ranked = Keep().of(plain.store.names(), plain.mean_loss)
    for k in KS:
        note("Validate", trial.reuse(frozenset(ranked[:k]), 1.0), k=k)
    for k in MEAN_KS:
        note("Mean of best k", trial.loss(trial.outputs(ranked[:k]).mean(axis=0)), k=k)
    for k in (*MEAN_KS[2:], 10**6):
        note("Stack", baselines.stack_loss(trial, plain, ranked[:k]), k=k)
    for width in widths(study):
        market, spec = trial.market(width), user_spec(trial, width)
        exam = market._examine(X, y)
        exam.models_run = plain.models_run  # the models are the same at every width
        nearest = trial.outputs(baselines.rkme_task(exam, spec))
        note("RKME-task", sum(map(trial.loss, nearest)) / len(nearest), width)
        if width in WIDTHS[:2]:  # with a narrower kernel, every specification joins the mixture
            mixture = baselines.rkme_instance(exam, spec, market)
            note("RKME-instance", baselines.rkme_instance_loss(trial, mixture, width), width)
        for factor in U_FACTORS:
            for k in KS:
                loss = paper_loss(trial, exam, "traversal", width, factor, k)
                note("Ours-traversal", loss, width, factor, k)
    return rows


def grid(study: Study) -> pd.DataFrame:
    """Every setting's loss for every tuning user."""
    for width in widths(study):
        study.market(width)  # built here, once, and not in each worker
    tasks = [(study, number) for number in range(len(study.users(TUNING)))]
    key = study.key_for(__file__, PAPER_SIDE_ONLY)
    return run_table(f"{study.data.title}: tuning", key, _tune_user, tasks)


def tune(study: Study) -> Tuned:
    mean = grid(study).groupby(["method", "width", "U_factor", "k"])["loss"].mean()
    best = {method: losses.idxmin()[1:] for method, losses in mean.groupby("method")}
    width, factor, k = best["Ours-traversal"]
    return Tuned(
        float(width),
        float(factor),
        int(k),
        validate_k=int(best["Validate"][2]),
        mean_k=int(best["Mean of best k"][2]),
        stack_k=int(best["Stack"][2]),
        task_width=float(best["RKME-task"][0]),
        instance_width=float(best["RKME-instance"][0]),
    )
