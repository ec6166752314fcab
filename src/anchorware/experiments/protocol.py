"""Section 5.2: every method, for every reported user, over several draws of labelled rows."""

from functools import partial

import pandas as pd

from .._identify import Keep
from . import baselines
from .cache import run_table
from .markets import Study
from .timing import timed
from .trial import Trial
from .tuning import PAPER_SIDE_ONLY, Tuned, tune, user_spec
from .users import REPORTED


def _without_labels(trial: Trial, tuned: Tuned) -> list[dict[str, object]]:
    """Methods whose result is the same for every draw."""
    X, y = trial.labelled(0)  # only to open the market: none of these reads y
    singles = trial.single_losses
    exam = trial.market(tuned.task_width)._examine(X, y)
    nearest, seconds = timed(lambda: baselines.rkme_task(exam, user_spec(trial, tuned.task_width)))
    cost = {"models_run": 0, "specs_read": len(exam.specs_read)}
    rows = [trial.row("RKME-task", 0, singles[nearest].mean(), seconds=seconds, **cost)]

    width = tuned.instance_width
    market = trial.market(width)
    mixture, seconds = timed(
        lambda: baselines.rkme_instance(market._examine(X, y), user_spec(trial, width), market)
    )
    loss = baselines.rkme_instance_loss(trial, mixture, width)
    return [
        *rows,
        trial.row("RKME-instance", 0, loss, seconds=seconds, **cost),
        trial.row("Random", 0, singles.mean()),
        trial.row("Best single (hindsight)", 0, singles.min()),
        trial.row("Pooled model", 0, baselines.pooled_loss(trial)),
    ]


def _with_labels(trial: Trial, tuned: Tuned, draw: int) -> list[dict[str, object]]:
    X, y = trial.labelled(draw)
    local = baselines.local_losses(trial, X, y)
    rows = [trial.row(method, draw, loss) for method, loss in local.items()]
    market = trial.market(tuned.width)
    exam = market._examine(X, y)
    U = tuned.U_factor * exam.balanced_U()
    searches = {
        "Validate": partial(trial.market().search, X, y, "validate", k=tuned.validate_k),
        "Ours-traversal": partial(market.search, X, y, "traversal", k=tuned.k, U=U),
        "Traversal, untuned": partial(trial.market().search, X, y, "traversal"),
        "Certified": partial(market.search, X, y, "certified", k=tuned.k, U=U),
        "Ours-anchor": partial(market.search, X, y, "anchor", k=tuned.k, U=U),
    }
    results = {}
    for method, search in searches.items():
        results[method], seconds = timed(search)
        found = results[method]
        cost = {"seconds": seconds, "models_run": found.models_run, "specs_read": found.specs_read}
        loss = trial.loss_of_predictions(found.predict(trial.X_test))
        rows.append(trial.row(method, draw, loss, **cost))

    budget = results["Ours-anchor"].models_run
    subset = frozenset(baselines.random_subset(exam, budget, tuned.k, U, draw))
    validated = results["Validate"].examined.set_index("name")["loss"].to_dict()
    ranked, everything = Keep().of(validated, validated.__getitem__), len(market)
    mean = trial.loss(trial.outputs(ranked[: tuned.mean_k]).mean(axis=0))
    stack = baselines.stack_loss(trial, exam, ranked[: tuned.stack_k])
    return [
        *rows,
        trial.row("Random subset", draw, trial.reuse(subset, tuned.width), models_run=budget),
        trial.row("Mean of best k", draw, mean, models_run=everything),
        trial.row("Stack", draw, stack, models_run=everything),
    ]


def _compare_user(study: Study, tuned: Tuned, part: str, number: int, draws: int) -> list[dict]:
    trial = Trial(study, study.users(part)[number])
    fixed = _without_labels(trial, tuned)
    return [
        {**row, "draw": draw}
        for draw in range(draws)
        for row in (*fixed, *_with_labels(trial, tuned, draw))
    ]


def compare(study: Study, draws: int, part: str = REPORTED) -> pd.DataFrame:
    """One row for each user, draw and method."""
    tuned = tune(study)
    tasks = [(study, tuned, part, number, draws) for number in range(len(study.users(part)))]
    key = study.key_for(__file__, PAPER_SIDE_ONLY)
    return run_table(f"{study.data.title}: methods", key, _compare_user, tasks)
