"""Chosen models and a way to mix them: all that is needed to predict, with no market."""

from collections.abc import Iterable, Iterator, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from .._encoding import Classes, Encoder, Rows
from .._models import Model
from .._reuse import Blend, Forecast, Selector
from .._storage import load_predictor, save_predictor
from .._util import Array, blocks, check_number, one_thread
from .score import Examination

_BLOCK_ROWS = 20_000


class Predictor:
    """The fitted result of a search, as `SearchResult.predictor`. It needs no market.

    Examples
    --------
    >>> found.predictor.save("site.predictor")  # doctest: +SKIP
    >>> Predictor.load("site.predictor").predict(X_new)  # doctest: +SKIP
    """

    def __init__(
        self,
        encoder: Encoder,
        models: Sequence[Model],
        reuser: Selector | Forecast | Blend,
        classes: Classes | None,
        shown: Array,
    ) -> None:
        self._encoder, self._models, self._reuser = encoder, list(models), reuser
        self._classes, self._shown = classes, shown

    @classmethod
    def _of(cls, exam: Examination, names: Iterable[str], reuser: Selector) -> "Predictor":
        """One that shows only the classes of the user and of these learnwares."""
        models, classes = [exam.store.model(name) for name in names], exam.classes
        labels = [*exam.y, *(label for model in models for label in model.labels)]
        shown = np.zeros(1, int) if classes is None else np.unique(classes.columns(labels))
        return cls(exam.space.encoder, models, reuser, classes, shown)

    def save(self, path: str | PathLike[str], *, trust: bool = False) -> None:
        """Write one file with the chosen models in it. `trust` is as in `Market.save`."""
        parts = self._encoder, self._models, self._reuser, self._classes, self._shown
        save_predictor(Path(path).expanduser(), parts, trust)

    @classmethod
    def load(cls, path: str | PathLike[str], *, trust: bool = False) -> "Predictor":
        """Read a file written by `save`. `trust` is as in `Market.open`."""
        return cls(*load_predictor(Path(path).expanduser(), trust))

    @property
    def classes_(self) -> Array:
        """The labels of `predict_proba`'s columns."""
        if self._classes is None:
            raise AttributeError("A regression predictor has no classes.")
        return self._classes.labels[self._shown]

    def predict(self, X: Any) -> Array:
        """A number, or a label as it was given, for each row."""
        outputs = self._outputs(X)
        return outputs[:, 0] if self._classes is None else self.classes_[outputs.argmax(axis=1)]

    def predict_proba(self, X: Any) -> Array:
        """For classification, a probability for each row and each of `classes_`."""
        if self._classes is None:
            raise ValueError("predict_proba is for classification, and this task is regression.")
        outputs = self._outputs(X)
        return outputs / outputs.sum(axis=1, keepdims=True)

    def predict_interval(self, X: Any, level: float = 0.9) -> Array:
        """For regression, a lower and an upper end for each row, as (rows, 2).

        They hold the target in about the share `level` of new rows like the labelled ones.
        """
        if self._classes is not None:
            raise ValueError("predict_interval is for regression; use predict_proba for classes.")
        if not isinstance(self._reuser, Forecast):
            raise ValueError(
                "predict_interval needs a result of method='auto' that is newer than format "
                "version 1. Search again."
            )
        if not 0 < check_number(level, "level") < 1:
            raise ValueError(f"level must lie between 0 and 1, such as 0.9; got {level!r}.")
        with one_thread():
            return np.concatenate([self._reuser.interval(*part, level) for part in self._run(X)])

    def _outputs(self, X: Any) -> Array:
        if not self._models and isinstance(self._reuser, Selector):
            raise ValueError(
                "The search kept no learnware, so there is nothing to predict with. "
                "`examined` lists the scores and `skipped` the models that failed."
            )
        with one_thread():
            parts = [self._reuser.combine(*part)[:, self._shown] for part in self._run(X)]
        return np.concatenate(parts)

    def _run(self, X: Any) -> Iterator[tuple[Array, Rows]]:
        """The models' outputs on each block of rows, with that block."""
        rows = self._encoder.rows(X)
        for block in blocks(len(rows), _BLOCK_ROWS):
            part = rows.take(block)
            yield np.array([model.run(part, self._classes) for model in self._models]), part
