"""What a search returns."""

from typing import Any, Protocol

import numpy as np
import pandas as pd

from ._arrays import Array, blocks
from ._encoder import Encoder, Rows
from ._score import Examination
from ._targets import Classes
from ._threads import one_thread


class Reuser(Protocol):
    def combine(self, outputs: Array, rows: Rows) -> Array:
        """Mix outputs of shape (models, rows, columns) into one of shape (rows, columns)."""


class SearchResult:
    """The learnwares that a search chose, and the predictor made of them."""

    def __init__(
        self,
        method: str,
        exam: Examination,
        encoder: Encoder,
        table: pd.DataFrame,
        reuser: Reuser,
        U: float | None = None,
    ) -> None:
        self.method, self.table, self.U = method, table, U
        self.verdict = None
        self.examined = exam.table(list(exam.models_run), U)
        self.models_run, self.specs_read = len(exam.models_run), len(exam.specs_read)
        self._encoder, self._reuser, self._classes = encoder, reuser, exam.classes
        self._models = [exam.store.model(name) for name in table["name"]]

    def predict(self, X: Any) -> Array:
        outputs = self._outputs(X)
        return outputs[:, 0] if self._classes is None else self._classes.labels[outputs.argmax(1)]

    def _outputs(self, X: Any) -> Array:
        rows = self._encoder.rows(X)
        outputs = np.array([model.run(rows, self._classes) for model in self._models])
        return self._reuser.combine(outputs, rows)
