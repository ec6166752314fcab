"""Predicting, before any training, how many epochs a source and mapping will save."""

from functools import cache
from importlib.resources import files
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from .._arrays import Array
from ._mapping import METHODS, mismatch, profile
from ._table import Table
from ._weights import split

# The measured pairs of the fourteen UCI tasks. The chapter `source_selection` checks them.
PAIRS_FILE = "uci_pairs.csv"
OUTCOME = "log_epochs_ratio"


class Description:
    """A table's meta-features, and its columns' profiles under every mapping."""

    def __init__(self, table: Table) -> None:
        self.profiles = {method: profile(table, method) for method in METHODS}
        (n_rows, width), with_target = table.X.shape, np.abs(self.profiles["spearman"])
        between = np.abs(table.X.T @ table.X / n_rows)[np.triu_indices(width, 1)]
        self.meta = pd.Series(
            {
                "log_rows": np.log(n_rows),
                "log_columns": np.log(width),
                "target_skew": abs(stats.skew(table.y)) if table.y.any() else 0.0,
                "column_correlation": between.mean() if width > 1 else 0.0,
                "mean_correlation": with_target.mean(),
                "best_correlation": with_target.max(),
                "linear_fit": (table.X @ np.linalg.lstsq(table.X, table.y, rcond=None)[0]).var(),
            }
        )

    def costs(self, target: "Description", method: str, seed: int = 0) -> Array:
        return mismatch(self.profiles[method], target.profiles[method], method, seed)


def pair_features(
    source: Description, target: Description, networks: Array, method: str, seed: int = 0
) -> dict[str, float]:
    """What is known of a candidate without running it on the target."""
    mapping = source.costs(target, method, seed).argmin(axis=1)
    columns, (hidden, output) = np.arange(len(mapping)), split(networks)
    return {
        **source.meta.add_prefix("source_"),
        **(source.meta - target.meta).abs().add_prefix("gap_"),
        **{
            f"{m}_mismatch": source.costs(target, m)[columns, mapping].mean()
            for m in ("spearman", "kl")
        },
        "most_repeats": np.bincount(mapping).max(),
        "is_random": float(method == "random"),
        "log_hidden_size": np.log(np.abs(hidden[..., mapping]).mean()),
        "log_output_size": np.log(np.abs(output).mean()),
    }


def fit_ranker(pairs: pd.DataFrame) -> Any:
    from sklearn.ensemble import RandomForestRegressor

    forest = RandomForestRegressor(200, min_samples_leaf=5, max_features=0.5, random_state=0)
    return forest.fit(pairs.drop(columns=OUTCOME), pairs[OUTCOME])


def shipped_pairs() -> pd.DataFrame:
    with files("anchorware.transfer").joinpath(PAIRS_FILE).open("rb") as file:
        return pd.read_csv(file, index_col=["target", "source", "method"])


@cache
def shipped_ranker() -> Any:
    return fit_ranker(shipped_pairs())
