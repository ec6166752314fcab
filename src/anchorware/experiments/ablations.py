"""The paper's method with one thing changed at a time, on reported users that mix partitions."""

from functools import lru_cache

import pandas as pd

from .._identify import Keep
from .._market import Market
from .._score import Examination
from .._search import Request, identify
from .cache import run_table
from .markets import Study, clone
from .trial import Trial
from .tuning import KS, PAPER_SIDE_ONLY, U_FACTORS, Tuned, paper_loss, tune, widths
from .users import MIXED, REPORTED

_MOST_USERS = 6
_ANCHORS = (8, 16, 32, 64, 128)
_LABELS = (10, 25, 50, 100, 200)


@lru_cache(maxsize=len(_ANCHORS))
def _with_anchors(study: Study, width: float, n_anchors: int) -> Market:
    market = clone(study.market(width))
    market.recluster(n_anchors)
    return market


def _ablate_paper(study: Study, tuned: Tuned, number: int) -> list[dict[str, object]]:
    trial = Trial(study, study.users(REPORTED)[number])
    width, factor, k = tuned.width, tuned.U_factor, tuned.k
    X, y = trial.labelled(0)
    exam = trial.market(width)._examine(X, y)
    rows = []

    def note(varied: str, value: float | str, loss: float, **more: object) -> None:
        rows.append(trial.row("Ours", 0, loss, varied=varied, value=value, **more))

    def traversal(
        exam: Examination, width: float = width, factor: float = factor, k: int = k
    ) -> float:
        return paper_loss(trial, exam, "traversal", width, factor, k)

    note("terms", "both", traversal(exam))
    note("terms", "loss only", traversal(exam, factor=0.0))
    nearest = Keep(k).of(exam.store.names(), lambda name: exam.projection(name).distance)
    note("terms", "distance only", trial.reuse(frozenset(nearest), width))
    note("terms", "Random", float(trial.single_losses.mean()))
    for value in (*U_FACTORS, 16.0, 64.0):
        note("U", value, traversal(exam, factor=value))
    for value in (1, *KS):
        note("k", value, traversal(exam, k=value))
    for value in widths(study):
        other = trial.market(value)._examine(X, y)
        other.models_run = exam.models_run  # the models are the same at every width
        note("gamma", value, traversal(other, width=value))
    for value in _LABELS:
        # A short pool gives all that it has.
        note("labels", value, traversal(trial.market(width)._examine(*trial.labelled(0, value))))
    for value in _ANCHORS:
        fresh = _with_anchors(study, width, value)._examine(X, y)
        names, _ = identify(fresh, Request("anchor", k, factor * exam.balanced_U()))
        loss = trial.reuse(frozenset(names), width)
        note("anchors", value, loss, models_run=len(fresh.models_run))
    return rows


def ablate(study: Study) -> pd.DataFrame:
    """One row for each user, thing varied and value. All but `anchors` use traversal."""
    mixed = [i for i, user in enumerate(study.users(REPORTED)) if user.kind == MIXED]
    tasks = [(study, tune(study), number) for number in mixed[:_MOST_USERS]]
    key = study.key_for(__file__, PAPER_SIDE_ONLY)
    return run_table(f"{study.data.title}: ablations", key, _ablate_paper, tasks)
