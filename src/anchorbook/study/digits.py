"""The paper's Table 1: ten tasks of two digits each, and a user with three digits."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split

from anchorware import Market
from anchorware._util import Array

from ..stages.stage import Rows, Stage
from ..versions import SEARCH

_PAPERS_SEARCH: dict[str, Any] = {"method": "anchor", "n_open": 2, "k": 2}
_SEARCHES: dict[str, dict[str, Any]] = {
    "best single model": {"method": "one-best"},
    "best two learnwares": _PAPERS_SEARCH,
    "best of each open cluster": {**_PAPERS_SEARCH, "per_cluster": 1},
    "default search": {},
}


class Images(NamedTuple):
    X: Array
    y: Array


def split(seed: int, n_labels: int) -> tuple[Images, Images, Images]:
    """The developers' images, and the user's of digits 0 to 2: the labelled ones, and the rest."""
    images, digits = load_digits(return_X_y=True)
    X, X_user, y, y_user = train_test_split(
        images / 16, digits, test_size=0.4, stratify=digits, random_state=seed
    )
    X_user, y_user = X_user[y_user <= 2], y_user[y_user <= 2]
    labelled = Images(X_user[:n_labels], y_user[:n_labels])
    return Images(X, y), labelled, Images(X_user[n_labels:], y_user[n_labels:])


def ten_models(seed: int) -> Iterator[Any]:
    from lightgbm import LGBMClassifier

    for C in (0.03, 0.1, 1, 10, 100):
        yield LogisticRegression(C=C, max_iter=500)
    for size in range(1, 6):
        yield LGBMClassifier(
            n_estimators=10 * size, num_leaves=2 * size, verbose=-1, n_jobs=1, random_state=seed
        )


def _market(developers: Images, seed: int) -> Market:
    market = Market(developers.X, task="classification", scale=False, random_state=seed, min_rows=1)
    for first in range(10):
        pair = [first, (first + 1) % 10]
        X, y = (part[np.isin(developers.y, pair)] for part in developers)
        for number, model in enumerate(ten_models(seed), 1):
            market.add(model.fit(X, y), X, f"{pair[0]}{pair[1]}-{number}")
    market.recluster(10)
    return market


@dataclass(frozen=True)
class Digits(Stage):
    """One row for each seed and method. `recovered` says whether the clusters are the tasks."""

    n_seeds: int
    n_labels: int

    name, version, unit = "digits", SEARCH, ("seed",)

    def paths(self) -> list[Path]:
        return [Path(str(files("sklearn.datasets.data") / "digits.csv.gz"))]

    def tasks(self, *needed: pd.DataFrame) -> Sequence[int]:
        return range(self.n_seeds)

    def rows(self, task: int, *needed: pd.DataFrame) -> Rows:
        developers, labelled, new = split(task, self.n_labels)
        market = _market(developers, task)
        anchor_of = market.table.set_index("name")["anchor"]
        recovered = (anchor_of.index.str[:2] == anchor_of.str[:2]).all()
        fitted = {name: market.search(*labelled, **options) for name, options in _SEARCHES.items()}
        fitted["logistic regression, no market"] = LogisticRegression().fit(*labelled)
        return [
            {
                "seed": task,
                "method": name,
                "accuracy": (predictor.predict(new.X) == new.y).mean(),
                "models_run": getattr(predictor, "models_run", 0),
                "recovered": recovered,
            }
            for name, predictor in fitted.items()
        ]
