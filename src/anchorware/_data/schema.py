"""The schema: which columns a table has, and how each one maps to coordinates of kernel space."""

import hashlib
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from .._util import PUBLIC, Array, People
from ..core import RKME
from .columns import DECIMALS, Category, Column, Quantity, describe, kind_of
from .content import Content, Contents
from .embedding import Embedder
from .frames import as_frame, as_pandas, find_columns, present_columns, respelled
from .rare_values import people_of
from .recoding import covering, recoded, shared_coordinates


@dataclass(frozen=True, eq=False)
class Schema:
    """Checks tables, and maps them to kernel space and back, with a coding for each of `columns`.

    `names` are in the user's order, and `columns` in that of kernel space. Unless it is `named`,
    rows come as arrays. An `optional` column that is absent counts as empty. For a predictor,
    `order_is_in_doubt` means that its search was given the columns in another order.
    """

    named: bool
    names: list[Hashable]
    columns: list[Column]
    optional: tuple[Hashable, ...] = ()
    order_is_in_doubt: bool = False

    @classmethod
    def of(
        cls, X_reference: Any, scale: bool = True, embed: Any = None, min_rows: int = 1
    ) -> "Schema":
        """Fix the columns, their kinds and their scale from a sample of rows."""
        X_reference = as_pandas(X_reference)
        frame = as_frame(X_reference, "X_reference")
        embedders = embedders_of(embed, list(frame.columns), progress=True)
        named = isinstance(X_reference, pd.DataFrame)
        people = people_of(frame, min_rows)
        if scale or any(kind_of(values) != "number" for _, values in frame.items()):
            people.check_enough("X_reference")
        if not people.are_public:
            frame, people = frame[is_kept := people.within_share()], people[is_kept]
        by_column = dict.fromkeys(frame, people)
        return cls.of_columns(dict(frame.items()), named, scale, by_column, embedders)

    @classmethod
    def of_columns(
        cls,
        samples: Mapping[Hashable, pd.Series],
        named: bool,
        scale: bool,
        people: Mapping[Hashable, People] = {},
        embedders: Mapping[Hashable, Embedder] = {},
        to_learn_from: Mapping[Hashable, Array] = {},
    ) -> "Schema":
        """A schema for these sample columns. See `describe` for the last three arguments."""
        columns = [
            describe(
                values,
                scale,
                people.get(name, PUBLIC),
                embedders.get(name),
                to_learn_from.get(name),
            )
            for name, values in samples.items()
        ]
        if scale:
            columns.sort(key=lambda column: _rank(column, samples[column.name]))
        return cls(named, list(samples), columns)

    @cached_property
    def key(self) -> str:
        """A checksum that two schemas share if they give a row the same coordinates."""
        description = repr([(str(column.name), column.signature) for column in self.columns])
        return hashlib.sha256(description.encode()).hexdigest()[:16]

    @property
    def fingerprint(self) -> str | None:
        """The key that a specification records. Unscaled numbers need none, so they fit any."""
        plain = (isinstance(c, Quantity) and not c.scaled and c.width == 1 for c in self.columns)
        return None if all(plain) else self.key

    def only(self, names: Collection[Hashable]) -> "Schema":
        """A schema of only these columns, which keep their order and their coding."""
        if (kept := frozenset(names)).issuperset(self.names):
            return self
        if kept not in self._parts:
            columns = [column for column in self.columns if column.name in kept]
            self._parts[kept] = Schema(self.named, [n for n in self.names if n in kept], columns)
        return self._parts[kept]

    def grown(self, more: Sequence[Column]) -> "Schema":
        """A schema with `more` columns. They come last, so earlier coordinates do not move."""
        if not more:
            return self
        names = [*self.names, *(column.name for column in more)]
        return replace(self, names=names, columns=[*self.columns, *more])

    def recoded(self, changed: Mapping[Hashable, Column]) -> "Schema":
        """A schema with some columns' codings replaced."""
        if all(changed.get(column.name, column) is column for column in self.columns):
            return self
        names = [changed[name].name if name in changed else name for name in self.names]
        return replace(self, names=names, columns=[changed.get(c.name, c) for c in self.columns])

    def renamed(self, names: Mapping[Hashable, Hashable]) -> "Schema":
        """A schema in which some columns have new names."""
        new = {old: name for old, name in names.items() if old != name}
        return self.recoded({old: replace(self.by_name[old], name=n) for old, n in new.items()})

    def covering(self, other: "Schema") -> "Schema":
        """This schema, grown to hold the other's columns and categories too."""
        own = self.by_name
        wider = {c.name: covering(own[c.name], c) for c in other.columns if c.name in own}
        return self.recoded(wider).grown([c for c in other.columns if c.name not in own])

    def overlap(self, other: "Schema") -> Array:
        """The positions of the coordinates that both have, here and there, as (2, shared)."""
        pairs = [
            shared_coordinates(column, theirs) + [[place.start], [at.start]]
            for column, place, theirs, at in self._beside(other)
        ]
        return np.hstack([np.zeros((2, 0), int), *pairs])

    def carried(self, points: Array, source: "Schema") -> Array:
        """Points of another schema in these coordinates, with NaN in the columns that it lacks."""
        if source.key == self.key:
            return points
        result = np.full((len(points), self.width), np.nan)
        for column, place, theirs, at in self._beside(source):
            result[:, place] = recoded(points[:, at], theirs, column)
        return result

    def carried_spec(self, spec: RKME, source: "Schema") -> RKME:
        """The same for a specification's points."""
        if source.key == self.key:
            return spec
        points = self.carried(spec.points, source)
        return RKME(points, spec.weights, spec.gamma, spec.n_rows, self.fingerprint)

    def _beside(self, other: "Schema") -> Iterator[tuple[Column, slice, Column, slice]]:
        theirs = {column.name: (column, at) for column, at in other.places}
        return ((c, place, *theirs[c.name]) for c, place in self.places if c.name in theirs)

    @cached_property
    def _parts(self) -> dict[frozenset[Hashable], "Schema"]:
        return {}

    @cached_property
    def by_name(self) -> dict[Hashable, Column]:
        return {column.name: column for column in self.columns}

    @cached_property
    def width(self) -> int:
        return sum(column.width for column in self.columns)

    @cached_property
    def places(self) -> list[tuple[Column, slice]]:
        """Each column with the slice of coordinates that it occupies."""
        ends = np.cumsum([column.width for column in self.columns]).tolist()
        return [(c, slice(end - c.width, end)) for c, end in zip(self.columns, ends, strict=True)]

    @property
    def date_places(self) -> list[tuple[Quantity, slice]]:
        return [(c, at) for c, at in self.places if isinstance(c, Quantity) and c.is_date]

    @property
    def dates(self) -> list[int]:
        """The position of each date's linear coordinate, as opposed to those of its cycles."""
        return [place.start for _, place in self.date_places]

    @property
    def texts(self) -> list[Hashable]:
        """The names of the columns of categories or content."""
        return [column.name for column in self.columns if not isinstance(column, Quantity)]

    @property
    def content_columns(self) -> list[Content]:
        return [column for column in self.columns if isinstance(column, Content)]

    @property
    def can_decode(self) -> bool:
        """Whether points can be decoded into rows, which takes a known value of each text."""
        return all(column.values for column in self.columns if not isinstance(column, Quantity))

    @property
    def is_flag(self) -> Array:
        """Whether each coordinate is only ever 0 or 1."""
        is_flag = np.ones(self.width, bool)
        for column, place in self.places:
            if not isinstance(column, Category) and getattr(column, "kind", "") != "boolean":
                is_flag[place.start : place.stop - column.flags_missing] = False
        return is_flag

    @property
    def limits(self) -> tuple[Array, Array]:
        """Each coordinate's least and largest value in the reference rows."""
        low, high = np.zeros(self.width), np.ones(self.width)
        for column, place in self.places:
            if isinstance(column, Quantity):
                ends = (np.array(column.limits) - column.centre) / column.spread
                low[place.start], high[place.start] = ends.round(DECIMALS)
                low[place.start + 1 : place.stop - column.flags_missing] = -1.0  # of its cycles
            elif isinstance(column, Content):
                directions = slice(place.start, place.stop - column.flags_missing)
                low[directions], high[directions] = -np.inf, np.inf
        return low, high

    def table(self, X: Any, what: str) -> pd.DataFrame:
        """X with the schema's columns, order and spellings. Named ones may come beside others."""
        X = as_pandas(X)
        frame = as_frame(X, what)
        if self.named and isinstance(X, pd.DataFrame):
            present = present_columns(self.optional, frame.columns, what)
            if absent := [name for name in self.optional if name not in present]:
                frame = frame.reindex(columns=[*frame.columns, *absent])
            frame = frame[find_columns(self.names, frame.columns, what)]
        elif self.optional and frame.shape[1] == len(self.names) - len(self.optional):
            frame = frame.reindex(columns=range(len(self.names)))
        elif frame.shape[1] != len(self.names):
            raise ValueError(
                f"{what} has {frame.shape[1]} columns, but the market has {len(self.names)}."
            )
        frame = frame.set_axis(self.names, axis=1)
        for column in self.columns:
            if not isinstance(column, Quantity):
                values = frame[column.name]
                if (spelled := respelled(values, column.values)) is not values:
                    frame[column.name] = spelled
        return frame

    def encode(self, frame: pd.DataFrame) -> tuple[Array, Contents]:
        """The coordinates of a checked `table`, and the sparse rows of each content column."""
        contents = {column.name: column.read(frame[column.name]) for column in self.content_columns}
        blocks = [
            c.coordinates(contents[c.name]) if isinstance(c, Content) else c.encode(frame[c.name])
            for c in self.columns
        ]
        return np.hstack(blocks), contents

    def decode(self, points: Array) -> pd.DataFrame:
        """The valid rows nearest to points of kernel space, with names and dtypes restored."""
        values = {column.name: column.decode(block) for column, block in self._blocks(points)}
        return pd.DataFrame(values)[self.names]

    def attach(self, embed: Any) -> None:
        """Give embedded columns their functions again, or their models in another place."""
        embedders = {c.name: c.embedder for c in self.content_columns if c.embedder is not None}
        for name, source in _by_column(
            embed, list(embedders), "among its embedded columns, the market"
        ).items():
            embedders[name].attach(source)

    def ordinary(self, X: Array) -> Array:
        """The nearest points with no missing value, and no number out of range."""
        points = X.clip(*self.limits)
        for column, place in self.places:
            if column.flags_missing:
                points[:, place.stop - 1] = 0
        return points

    def widened(self, points: Array) -> "Schema":
        """A schema whose limits cover these points too, ignoring NaN.

        The reference rows, which set the limits, were only a sample.
        """
        columns = []
        for column, block in self._blocks(points):
            if isinstance(column, Quantity):
                seen = np.append(block[:, 0] * column.spread + column.centre, column.limits)
                column = replace(column, limits=(float(np.nanmin(seen)), float(np.nanmax(seen))))
            columns.append(column)
        return replace(self, columns=columns)

    def is_reordered(self, X: Any) -> bool:
        if not (self.named and isinstance(X, pd.DataFrame)):
            return False
        places = X.columns.get_indexer(find_columns(self.names, X.columns, "X"))
        return bool((np.diff(places) < 0).any())

    def snap(self, points: Array) -> Array:
        """Move each point to its nearest valid categories and booleans."""
        return np.hstack([column.snap(block) for column, block in self._blocks(points)])

    def _blocks(self, points: Array) -> Iterator[tuple[Column, Array]]:
        return ((column, points[:, place]) for column, place in self.places)


def embedders_of(embed: Any, names: list[Hashable], progress: bool) -> dict[Hashable, Embedder]:
    """An embedder for each column in a user's `embed`, keyed by its spelling in `names`."""
    sources = _by_column(embed, names, "the table")
    return {name: Embedder.of(name, source, progress) for name, source in sources.items()}


def _by_column(embed: Any, names: list[Hashable], what: str) -> dict[Hashable, Any]:
    if not isinstance(embed := embed or {}, Mapping):
        raise TypeError(f"embed must be a dict such as {{'review': model}}; got {embed!r}.")
    return dict(zip(find_columns(embed, names, f"For embed, {what}"), embed.values(), strict=True))


def _rank(column: Column, values: pd.Series) -> tuple[float, float, str]:
    """A sort key from a column's third and fourth moments, so that units do not affect it."""
    if isinstance(column, Content):
        return np.inf, np.inf, str(column.name)
    first = column.encode(values)[:, 0]
    return round(float((first**3).mean()), 6), round(float((first**4).mean()), 6), str(column.name)
