"""What a practitioner would do with no market: pool everyone's rows, or train on their own."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from anchorware._encoding import Classes, as_targets
from anchorware._util import Array, one_thread

from ..insides import space_of, trained_alone
from . import baselines, pooled
from .auto import LOCAL
from .markets import POOLED
from .stage import LabelsStage
from .trial import Trial

FIXED_POOLED = "Pooled, fixed size"
LOCAL_KINDS = {"Ridge": "ridge", "Forest": "forest", "LightGBM": "lightgbm"}
LOCAL_RIVALS = ["Constant", *LOCAL_KINDS, LOCAL]


@dataclass(frozen=True)
class Rivals(LabelsStage):
    """Pooled models, adapted in several ways, and local ones. None is misled by a date column."""

    name, version = "rivals", 1

    def measure(self, trial: Trial, draw: int, n_labels: int | None) -> list[dict[str, Any]]:
        study, encoder = trial.study, space_of(trial.study.market()).encoder
        generalist = study.generalist(POOLED, trial.user.withheld)
        assert generalist is not None
        X, y = trial.labelled(draw)
        rows, y = encoder.rows(X).take(slice(n_labels)), y.to_numpy()[:n_labels]
        with one_thread():
            new = generalist.model.run(trial.test_rows, trial.classes)
            outputs = {pooled.POOLED: new, FIXED_POOLED: baselines.pooled_outputs(trial)}
            if len(y):
                known, test = (
                    baselines.without_dates(encoder, r.encoded) for r in (rows, trial.test_rows)
                )
                on_known = generalist.model.run(rows, trial.classes)
                outputs |= pooled.adapted(known, trial.as_targets(y), on_known, test, new)
                outputs |= _local(X[:n_labels], y, trial.X_test, trial.classes)
        return [trial.judged(method, draw, of_method) for method, of_method in outputs.items()]


def with_own_rows(
    X: pd.DataFrame, y: Array, X_test: pd.DataFrame, classes: Classes | None
) -> dict[str, Array]:
    """Every local rival's outputs on the test rows, our own Gaussian process among them."""
    alone = trained_alone(X, y, classes)
    process = alone.predict(X_test)[:, None] if classes is None else alone.predict_proba(X_test)
    return _local(X, y, X_test, classes) | {LOCAL: process}


def _local(X: Any, y: Array, X_test: pd.DataFrame, classes: Classes | None) -> dict[str, Array]:
    known, test = baselines.encoded_alone(X.select_dtypes(exclude="datetime"), X_test)
    outputs = {
        method: baselines.local_outputs(classes, known, test, y, kind)
        for method, kind in LOCAL_KINDS.items()
    }
    outputs["Constant"] = np.tile(as_targets(y, classes).mean(axis=0), (len(test), 1))
    if classes is None:
        return outputs
    # Half a row more of each class, as anyone would add who is judged by log loss.
    spare = 0.5 / len(y)
    return {method: pooled.as_chances(chances + spare) for method, chances in outputs.items()}
