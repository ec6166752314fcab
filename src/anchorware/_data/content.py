"""Columns that hold too much for a few coordinates: many categories, free text and images.

Their cells become long sparse rows of hashed tokens, or the vectors of an `Embedder`.
"""

import re
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.spatial.distance import cdist

from .._util import PUBLIC, Array, People, Sparse, one_thread, sample_rows
from .embedding import Embedder
from .frames import plain_text
from .rare_values import common_values, dtype_of_only

N_TOKENS = 2**30
# These scripts put no spaces between words, so each of their characters counts as one.
_UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(f"[{_UNSPACED}]|[^\\W{_UNSPACED}]+")
_LEAST_WORDS_OF_PROSE = 10

# The content of some rows, by the name of each column that has any. See `Content`.
Contents = Mapping[Hashable, Sparse]

_DIRECTIONS, _MOST_EXAMPLES = 12, 64
# The directions are found on a sample, among its commonest tokens.
_ROWS_TO_LEARN_FROM, _MOST_TOKENS, _LEAST_ROWS_OF_A_TOKEN = 4000, 2000, 5
# A value is an example of its column if it has this many rows, or this share of them.
_ROWS_OF_AN_EXAMPLE, _SHARE_OF_AN_EXAMPLE = 20, 0.01


def hashed_tokens(values: pd.Series) -> Sparse:
    """Sparse rows with a 1 for each word, each pair of adjacent words, and the cell as a whole.

    The whole-cell token makes a product code a token like any other. An empty cell has no token.
    """
    from sklearn.feature_extraction.text import HashingVectorizer

    hasher = HashingVectorizer(
        analyzer=_tokens, n_features=N_TOKENS, binary=True, norm=None, dtype=np.float32
    )
    codes, distinct = pd.factorize(values.astype(object))
    return hasher.transform([*map(plain_text, distinct), ""])[codes]  # a missing cell has code -1


def _tokens(text: str) -> list[str]:
    words = _WORD.findall(text)
    pairs = [f"{first} {second}" for first, second in zip(words, words[1:], strict=False)]
    return [*words, *pairs, f"={text}"] if text else []


def is_prose(texts: Sequence[str]) -> bool:
    """Whether the texts are made of words, unlike codes, email addresses and file names."""
    words = {word for text in texts if " " in text for word in text.split() if word.isalpha()}
    words |= set(re.findall(f"[{_UNSPACED}]", "".join(texts)))
    return len(words) >= _LEAST_WORDS_OF_PROSE


@dataclass(frozen=True, eq=False)
class Vocabulary:
    """Turns hashed tokens into TF-IDF rows of length 1, with a column for each of `tokens`.

    Any other token adds `unknown_weight` to a row's length, and nothing else.
    """

    tokens: Array
    weights: Array
    unknown_weight: float = 0.0

    @classmethod
    def of(cls, content: Sparse, least_rows: int, most: int, people: People) -> "Vocabulary | None":
        """The `most` commonest tokens with enough rows and people. None for embeddings."""
        if content.shape[1] != N_TOKENS:
            return None
        tokens, places, counts = np.unique(content.indices, False, True, True)
        rows = np.repeat(np.arange(content.shape[0]), np.diff(content.indptr))
        if not people.are_public and len(tokens):
            counts = np.where(people[rows].in_each(places, len(tokens)) < people.least, 0, counts)
        kept = np.sort(np.argsort(-counts, kind="stable")[: min(most, sum(counts >= least_rows))])
        weights = 1 + np.log((1 + content.shape[0]) / (1 + np.append(counts[kept], 1)))
        # If every token that was seen is kept, new rows must not look shorter for having others.
        unknown_weight = float(weights[-1]) if least_rows == 1 else 0.0
        return cls(tokens[kept].astype(np.int32), weights[:-1].astype(np.float32), unknown_weight)

    def __call__(self, content: Sparse) -> Sparse:
        n_rows, width = content.shape[0], len(self.tokens)
        places = pd.Index(self.tokens).get_indexer(content.indices)
        weights = np.append(self.weights, np.float32(self.unknown_weight))[places]
        rows = np.repeat(np.arange(n_rows, dtype=np.int32), np.diff(content.indptr))
        lengths, is_known = np.sqrt(np.bincount(rows, weights**2, n_rows)), places >= 0
        rows, weights, places = rows[is_known], weights[is_known], places[is_known]
        return sparse.csr_matrix((weights / lengths[rows], (rows, places)), (n_rows, width))


@dataclass(frozen=True, eq=False)
class Weighting:
    """Puts the content of several columns side by side, as one sparse matrix of features."""

    vocabularies: dict[Hashable, Vocabulary | None]
    widths: dict[Hashable, int]

    @classmethod
    def of(
        cls, contents: Contents, least_rows: int = 1, most: int = 200_000, people: People = PUBLIC
    ) -> "Weighting":
        known = {
            name: Vocabulary.of(each, least_rows, most, people) for name, each in contents.items()
        }
        widths = {
            name: contents[name].shape[1] if vocabulary is None else len(vocabulary.tokens)
            for name, vocabulary in known.items()
        }
        return cls(known, widths)

    def __call__(self, contents: Contents, n_rows: int) -> Sparse:
        """Sparse feature rows of about length 1. A column that `contents` lacks is empty."""
        blocks = [sparse.csr_matrix((n_rows, 0))]
        for name, vocabulary in self.vocabularies.items():
            if name not in contents:
                blocks.append(sparse.csr_matrix((n_rows, self.widths[name])))
            else:
                blocks.append(contents[name] if vocabulary is None else vocabulary(contents[name]))
        return sparse.hstack(blocks, format="csr", dtype=float) / len(self.widths) ** 0.5


def contents_at(contents: Contents, rows: Array | slice) -> Contents:
    return {name: content[rows] for name, content in contents.items()}


def stacked_contents(parts: Sequence[tuple[Contents, int]]) -> Contents:
    """Stack pairs of (contents, number of rows). A part is empty in any column that it lacks."""
    widths = {name: each.shape[1] for contents, _ in parts for name, each in contents.items()}
    return {
        name: sparse.vstack(
            [own.get(name, sparse.csr_matrix((n, width), dtype=np.float32)) for own, n in parts],
            format="csr",
        )
        for name, width in widths.items()
    }


@dataclass(frozen=True)
class Content:
    """The coding of a column whose cells become long sparse rows: hashed tokens or embeddings.

    Models read all of that *content*. Kernel space gets only its main directions, found without
    labels by a truncated SVD. Those cannot be turned back into a cell, so a point of kernel space
    decodes to the nearest of the common `values`, and free text, which has none, to empty text.
    """

    name: Hashable
    dtype: Any
    values: tuple[Any, ...]
    flags_missing: bool
    blank_share: float  # of the reference rows: those that are empty or wholly unknown
    centre: tuple[float, ...]
    weighting: Weighting = field(compare=False)
    directions: Array = field(compare=False)
    embedder: Embedder | None = None

    @classmethod
    def of(
        cls, values: pd.Series, people: People, at: Array, embedder: Embedder | None
    ) -> "Content":
        """The coding of `values`, with its directions learned from the rows `at` alone."""
        from sklearn.utils.extmath import randomized_svd

        sample = values.iloc[at := sample_rows(at, _ROWS_TO_LEARN_FROM, seed=0)]
        if embedder is None:
            content = hashed_tokens(sample)
        else:
            embedder, content = embedder.standardised_on(sample)
        weighting = Weighting.of({0: content}, _LEAST_ROWS_OF_A_TOKEN, _MOST_TOKENS, people[at])
        features = weighting({0: content}, len(sample))
        is_filled = _is_filled(features)
        features, directions = features[is_filled], np.zeros((features.shape[1], 1))
        if len(directions) and is_filled.sum() > 1:
            with one_thread():
                # With a direction for each row, the directions would spell the rows out.
                count = min(_DIRECTIONS, features.shape[1], features.shape[0] // people.least or 1)
                directions = randomized_svd(features, count, random_state=0)[2].T
            # Together, the directions then vary as much as one standardised column does.
            directions /= max(np.sqrt((features @ directions).var(axis=0).sum()), 0.01)
        directions = directions.astype(np.float32)
        centre = (features @ directions).sum(axis=0) / max(is_filled.sum(), 1)
        least = min(_ROWS_OF_AN_EXAMPLE, _SHARE_OF_AN_EXAMPLE * len(values))
        counts = {} if embedder else common_values(values, people)
        common = tuple(value for value, count in counts.items() if count >= least)[:_MOST_EXAMPLES]
        return cls(
            values.name,
            dtype_of_only(values.dtype, common or [""]),
            common,
            bool(values.isna().any()),
            float(1 - is_filled.mean()),
            tuple(centre.round(6).tolist()),
            weighting,
            directions,
            embedder,
        )

    @classmethod
    def without_directions(cls, name: Hashable) -> "Content":
        """A coding that has learned from no rows. It reads tokens, and puts every cell at 0."""
        weighting = Weighting(
            {0: Vocabulary(np.zeros(0, np.int32), np.zeros(0, np.float32))}, {0: 0}
        )
        return cls(name, np.dtype(object), (), False, 1.0, (0.0,), weighting, np.zeros((0, 1)))

    def knowing_only(self, tokens: Array) -> "Content":
        """The coding without its examples, and without any token but these. Coordinates stay."""
        own = self.weighting.vocabularies[0]
        if own is not None:
            unused = -1 - np.arange(len(own.tokens), dtype=np.int32)  # no hash is negative
            own = replace(own, tokens=np.where(np.isin(own.tokens, tokens), own.tokens, unused))
        weighting = replace(self.weighting, vocabularies={0: own})
        return replace(self, dtype=np.dtype(object), values=(), weighting=weighting)

    @property
    def width(self) -> int:
        return len(self.centre) + self.flags_missing

    @property
    def signature(self) -> str:
        return f"content {np.round(self.centre, 3).tolist()} {self.flags_missing} {self.embedder}"

    @property
    def meanings(self) -> list[Hashable]:
        return [(self.signature, at) for at in range(self.width)]

    @property
    def usual_blank_share(self) -> float:
        return self.blank_share

    def read(self, values: pd.Series) -> Sparse:
        """The content of each cell as a sparse row, which is empty if the cell cannot be read."""
        if self.embedder is None:
            return hashed_tokens(values)
        return sparse.csr_matrix(self.embedder(values))

    def coordinates(self, content: Sparse) -> Array:
        """The kernel coordinates of this content. A cell with no known token is at the origin."""
        features = self.weighting({0: content}, content.shape[0])
        points = (features @ self.directions - self.centre) * _is_filled(features)[:, None]
        points = points.round(5) + 0.0
        return np.column_stack([points, ~_is_filled(content)]) if self.flags_missing else points

    def encode(self, values: pd.Series) -> Array:
        return self.coordinates(self.read(values))

    def snap(self, block: Array) -> Array:
        block = block.copy()
        if self.flags_missing:
            block[:, -1] = block[:, -1] > 0.5
        return block

    def decode(self, block: Array) -> pd.Series:
        if not self.values:
            return pd.Series([""] * len(block)).astype(self.dtype)
        nearest = cdist(block, self._points_of_values).argmin(axis=1)
        choices = pd.Series(self.values, dtype=object)
        return choices.take(nearest).reset_index(drop=True).astype(self.dtype)

    @cached_property
    def _points_of_values(self) -> Array:
        return self.encode(pd.Series(self.values, dtype=object))


def _is_filled(content: Sparse) -> Array:
    return content.getnnz(axis=1) > 0
