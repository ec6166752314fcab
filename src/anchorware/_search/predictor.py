"""Chosen models and a way to mix them: all that is needed to predict, with no market."""

from collections.abc import Iterable, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from .._encoding import Classes, Encoder
from .._models import Model
from .._reuse import Blend, Selector
from .._storage import load_predictor, save_predictor
from .._util import Array, blocks, one_thread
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
        reuser: Selector | Blend,
        classes: Classes | None,
        shown: Array,
    ) -> None:
        self._encoder, self._models, self._reuser = encoder, list(models), reuser
        self._classes, self._shown = classes, shown

    @classmethod
    def _of(cls, exam: Examination, names: Iterable[str], reuser: Selector | Blend) -> "Predictor":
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

    def _outputs(self, X: Any) -> Array:
        if not self._models and isinstance(self._reuser, Selector):
            raise ValueError(
                "The search kept no learnware, so there is nothing to predict with. "
                "`examined` lists the scores and `skipped` the models that failed."
            )
        rows, parts = self._encoder.rows(X), []
        with one_thread():
            for block in blocks(len(rows), _BLOCK_ROWS):
                part = rows.take(block)
                outputs = np.array([model.run(part, self._classes) for model in self._models])
                parts.append(self._reuser.combine(outputs, part)[:, self._shown])
        return np.concatenate(parts)
