"""What every data set's recipe produces."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from anchorware._data import Classes
from anchorware._util import Array

# A row trains the market's models, may be labelled by a user, tests a user, or lies in a gap.
MARKET, LABEL, TEST, GAP = "market", "label", "test", "gap"
MOST_ROWS = {MARKET: 8000, LABEL: 1500, TEST: 1500}


@dataclass(frozen=True)
class Prepared:
    """A data set as an experiment uses it.

    `table` holds the features, `y` and `role`. That of a study also has `partition`, which a set
    of models is trained on; `group`, the unit that is withheld; optionally `mixer`, whose values
    are natural users across partitions; and optionally `block`, shared by dependent rows.
    """

    source: str
    task: str
    metric: str
    table: pd.DataFrame
    features: list[str]

    @cached_property
    def known(self) -> pd.DataFrame:
        """The rows that the market's models are trained on."""
        return self.table[self.table["role"] == MARKET]

    @cached_property
    def classes(self) -> Classes | None:
        return Classes(self.table["y"].unique()) if self.task == "classification" else None


def cap_rows(table: pd.DataFrame) -> pd.DataFrame:
    """Drop the gaps, and keep a seeded sample of each partition's rows in each role."""
    shuffled = table[table["role"] != GAP].sample(frac=1, random_state=0)
    rank = shuffled.groupby(["partition", "role"], observed=True).cumcount()
    return shuffled[rank < shuffled["role"].map(MOST_ROWS)].sort_index().reset_index(drop=True)


def roles_in_order(n_rows: int, gap: int, shares: tuple[float, float] = (0.6, 0.2)) -> Array:
    """Market, label and test rows one after another, with a gap after each."""
    usable = n_rows - 3 * gap
    if usable < 3:
        return np.where(np.arange(n_rows) < n_rows - gap, MARKET, GAP).astype(object)
    market, label = (int(share * usable) for share in shares)
    counts = [market, gap, label, gap, usable - market - label, gap]
    return np.repeat(np.array([MARKET, GAP, LABEL, GAP, TEST, GAP], dtype=object), counts)
