"""Turning cells into vectors, with the pretrained model or the function that `embed=` names."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from .._util import Array, Sparse, blocks
from .pretrained import Pretrained, differ, likely_input, load_pretrained
from .revisions import revision_of

_CELLS_A_CALL = 256
_NO_SPREAD = 1e-12  # some models have dimensions that are as good as 0 for every input


@dataclass(eq=False, repr=False)
class Embedder:
    """Embeds a column with a pretrained model (`name` and `revision`) or a user's `function`.

    A function has no revision and is never saved, so whoever opens the market must `attach` it
    again. Each dimension of a vector is standardised by `centre` and `spread`. See
    `load_pretrained` for `reads`, and `Pretrained` for `probe`.
    """

    column: Any
    name: str
    revision: str | None
    centre: Array = field(default_factory=lambda: np.zeros(0))
    spread: Array = field(default_factory=lambda: np.zeros(0))
    function: Callable[[list[Any]], Any] | None = None
    progress: bool = True
    reads: str | None = None
    probe: Array | None = None

    @classmethod
    def of(cls, column: Any, source: Any, progress: bool, like: str | None = None) -> "Embedder":
        if callable(source):
            name = getattr(source, "__name__", type(source).__name__)
            return cls(column, name, None, function=source)
        if not isinstance(source, str | os.PathLike):
            raise TypeError(
                f"embed must give {column!r} a model's name, a folder or a function; "
                f"got {source!r}."
            )
        return cls(column, *revision_of(os.fspath(source), like), progress=progress)

    def __repr__(self) -> str:
        return f"the function {self.name}" if self.revision is None else self.name

    def attach(self, source: Any) -> None:
        """Supply the function again after loading, or another location of the same model."""
        given = self.of(self.column, source, self.progress, self.revision)
        if given.revision != self.revision:
            raise ValueError(
                f"The column {self.column!r} was embedded by {self}, and {given} is not the same."
            )
        self.name, self.function = given.name, given.function

    def standardised_on(self, sample: pd.Series) -> tuple["Embedder", Sparse]:
        """A copy that gives these cells vectors of mean squared length 1, and those vectors."""
        ready = self._for_cells(sample)
        vectors = ready._vectors(sample)
        filled = vectors[np.isfinite(vectors).all(axis=1)]
        if not filled.size:
            examples = sample.dropna().head(3).tolist()
            raise ValueError(f"{self} could read no cell of {self.column!r}, such as {examples}.")
        spread = np.where((spread := filled.std(axis=0)) > _NO_SPREAD, spread, 1.0)
        fitted = replace(ready, centre=filled.mean(axis=0), spread=spread * len(spread) ** 0.5)
        return fitted, sparse.csr_matrix(fitted._standardised(vectors))

    def __call__(self, cells: pd.Series) -> Array:
        """A standardised vector for each cell, and zeros for an empty or unreadable one."""
        return self._standardised(self._vectors(cells))

    def _for_cells(self, sample: pd.Series) -> "Embedder":
        if self.revision is None:
            return self
        reads = likely_input(self.name, self.revision, sample.dropna().tolist())
        probe = load_pretrained(self.name, self.revision, reads).probe
        return replace(self, reads=reads, probe=probe)

    def _pretrained(self, revision: str) -> Pretrained:
        model = load_pretrained(self.name, revision, self.reads)
        if self.probe is not None and differ(self.probe, model.probe):
            raise ValueError(
                f"{self} gives other vectors here than when the market was made. Some of its files "
                "may be missing, or a library that runs it may have changed."
            )
        return model

    def _standardised(self, vectors: Array) -> Array:
        if not vectors.shape[1]:
            return np.zeros((len(vectors), len(self.centre)), np.float32)
        if vectors.shape[1] != len(self.centre):
            raise ValueError(
                f"{self} gave {vectors.shape[1]} numbers for a cell of {self.column!r}, but "
                f"{len(self.centre)} when the market was made."
            )
        is_read = np.isfinite(vectors).all(axis=1, keepdims=True)
        return np.where(is_read, (vectors - self.centre) / self.spread, 0).astype(np.float32)

    def _vectors(self, cells: pd.Series) -> Array:
        """The raw vector of each cell, or NaN if it is empty. Equal cells are embedded once."""
        codes, distinct = pd.factorize(cells.astype(object).where(cells != ""))
        if not len(distinct):
            return np.zeros((len(cells), 0), np.float32)
        if self.revision is not None:
            vectors = self._pretrained(self.revision)(distinct.tolist(), self.progress)
        else:
            parts = (distinct[block].tolist() for block in blocks(len(distinct), _CELLS_A_CALL))
            vectors = np.vstack([self._called(part) for part in parts])
        return np.vstack([vectors, np.full(vectors.shape[1], np.nan, np.float32)])[codes]

    def _called(self, cells: Sequence[Any]) -> Array:
        if self.function is None:
            raise ValueError(
                f"The column {self.column!r} was embedded by {self}, but functions are not saved. "
                f"Pass embed={{{self.column!r}: {self.name}}} to Market.open or Predictor.load."
            )
        vectors = self.function(list(cells))
        vectors = np.asarray(vectors.toarray() if sparse.issparse(vectors) else vectors, np.float32)
        if vectors.ndim != 2 or len(vectors) != len(cells):
            raise ValueError(
                f"The function that embeds {self.column!r} must return a row of numbers for each "
                f"cell. For {len(cells)} cells, it returned the shape {vectors.shape}."
            )
        return vectors
