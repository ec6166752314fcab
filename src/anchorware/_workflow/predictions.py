"""All sites' predictions as one table, in the order of the rows that were asked for."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from .._encoding import Classes
from .checks import LEVEL
from .serving import Served


def predictions_table(
    rows: pd.DataFrame, sites: Sequence[Served], target: str, task: str
) -> pd.DataFrame:
    """The user's columns, the prediction, and its interval or each class's probability."""
    answered = [site for site in sites if len(site.predicted)]
    classes, names = None, [f"{end} bound ({LEVEL:.0%})" for end in ("lower", "upper")]
    if task == "classification":
        classes = _classes(answered)
        names = [f"probability of {label}" for label in classes.labels]
    predicted = np.full(len(rows), np.nan, float if classes is None else object)
    numbers, problems = np.full((len(rows), len(names)), np.nan), np.full(len(rows), "", object)
    for site in sites:
        problems[rows.index.get_indexer(site.rows)] = site.problem
    for site in answered:
        at = rows.index.get_indexer(site.rows)
        if classes is None:
            predicted[at], numbers[at] = site.predicted, site.numbers
        else:
            spelled = classes.labels[classes.columns(site.labels)]
            predicted[at] = spelled[pd.Index(site.labels).get_indexer(site.predicted)]
            numbers[at] = classes.spread(site.numbers, site.labels)
    added = {f"predicted {target}": predicted, **dict(zip(names, numbers.T, strict=True))}
    if problems.any():
        added["problem"] = problems
    table = rows.reset_index(drop=True)
    for name, values in added.items():
        while name in table:
            name += " (new)"
        table[name] = values
    return table


def _classes(sites: list[Served]) -> Classes:
    """In the labels' spelling, though a site that has none answers in the market's."""
    classes = Classes([])
    for site in sorted(sites, key=lambda site: -site.n_labelled):
        classes = Classes.joined(classes.labels, site.labels)
    return classes
