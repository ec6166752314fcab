"""From the suite's rows to the tables that the chapter and `make suite` show."""

import numpy as np
import pandas as pd

from ..evaluation.sites import MODELS_ONLY, WITH_ROWS
from .without_rows import MERGED

SEARCHES = [WITH_ROWS, MODELS_ONLY, MERGED]


def geometric_mean(values: pd.DataFrame) -> pd.Series:
    return np.exp(np.log(values).mean())


def losses(rows: pd.DataFrame) -> pd.DataFrame:
    """Geometric means: a row for each table and count of labels, and a column for each method.

    A rival counts with whichever of its variants did best there.
    """
    rows = rows[rows["loss"].notna()]
    rows = (
        rows.astype({"labels": int}).assign(variant=rows.get("variant", "")).fillna({"variant": ""})
    )
    keys = ["data", "labels", "method"]
    logs = np.log(rows["loss"]).groupby([rows[key] for key in (*keys, "variant")], sort=False)
    best = np.exp(logs.mean().groupby(keys, sort=False).min())
    # Not `unstack(sort=False)`, which puts values under wrong labels if some cells are absent.
    return best.unstack().loc[best.index.droplevel("method").unique(), best.index.unique("method")]


def over_best_rival(loss: pd.DataFrame) -> pd.DataFrame:
    """The search's loss over the least of any rival, by table and count of labels."""
    rivals = loss.drop(columns=SEARCHES)
    return (loss[WITH_ROWS] / rivals.min(axis=1)).unstack("labels").loc[loss.index.unique("data")]


def over_each_rival(loss: pd.DataFrame) -> pd.DataFrame:
    """The search's loss over each other method's, as a geometric mean over the tables."""
    ratios = loss.drop(columns=WITH_ROWS).rdiv(loss[WITH_ROWS], axis=0)
    return np.exp(np.log(ratios).groupby("labels").mean()).T
