"""The one type for a site's rows. It alone slices, joins and splits them."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from .._util import PUBLIC, Array, People
from .columns import Category, Column, Quantity, outliers
from .content import Content, Contents, contents_at, stacked_contents
from .frames import respelled
from .recoding import needs_cells
from .roles import Facts
from .schema import Schema
from .splitting import Blocks

_NO_COLUMNS = Schema(False, [], [])


@dataclass(frozen=True, eq=False)
class Dataset:
    """Rows in the coordinates `X` of a `schema`, with all else that is known of them.

    The first ``len(y)`` rows are labelled, and `y` is per unit of exposure. `contents` has the
    sparse rows of each content column. The rows' `frame` is built on first use, by `make_frame`.
    Without that it is decoded from `X`, and then corrected by any `blanks` and `categories`.
    """

    schema: Schema
    X: Array
    y: Array = field(default_factory=lambda: np.zeros(0))
    facts: Facts = field(default_factory=dict)
    contents: Contents = field(default_factory=dict)
    make_frame: Callable[[], pd.DataFrame] | None = None
    blanks: Array | None = None
    categories: dict[Hashable, list[Any]] = field(default_factory=dict)

    @classmethod
    def read(cls, schema: Schema, X: Any, what: str = "X") -> "Dataset":
        """Check and encode a user's table or array. An error calls it `what`."""
        frame = schema.table(X, what)
        encoded, contents = schema.encode(frame)
        return cls(schema, encoded, contents=contents, make_frame=lambda: frame)

    @classmethod
    def near(cls, schema: Schema, points: Array) -> "Dataset":
        """The valid rows that lie nearest to these points of kernel space."""
        return cls(schema, schema.snap(points), make_frame=lambda: schema.decode(points))

    @classmethod
    def of_numbers(cls, X: Array) -> "Dataset":
        """Rows that are plain numbers, for a model that was trained on such."""
        return cls(_NO_COLUMNS, X, make_frame=lambda: pd.DataFrame(X))

    @classmethod
    def join(cls, parts: Sequence["Dataset"]) -> "Dataset":
        """The rows of several datasets of one schema, the labelled first. None share a group."""
        if len(parts := [part for part in parts if len(part)] or parts[:1]) == 1:
            return parts[0]
        facts = {}
        for role in dict.fromkeys(role for part in parts for role in part.facts):
            values = [part.fact(role) for part in parts]
            if role == "groups":
                counts = np.cumsum([0, *(np.nanmax(own, initial=-1) + 1 for own in values)])
                values = [own + before for own, before in zip(values, counts, strict=False)]
            facts[role] = np.concatenate(values)
        labels = [part.y for part in parts if len(part.y)] or [parts[0].y]
        return cls(
            parts[0].schema,
            np.vstack([part.X for part in parts]),
            np.concatenate(labels),
            facts,
            stacked_contents([(part.contents, len(part)) for part in parts]),
            lambda: pd.concat([part.frame for part in parts]),
        )

    def __len__(self) -> int:
        return len(self.X)

    @cached_property
    def frame(self) -> pd.DataFrame:
        """The rows as a table, with the schema's column names, order and spellings."""
        if self.make_frame is not None:
            return self.make_frame()
        table = self.schema.decode(self.X)
        for name, values in self.categories.items():
            table[name] = pd.Series(values, dtype=object)
        return table if self.blanks is None else table.mask(self.blanks)

    @property
    def given(self) -> Any:
        """A copy that a model may edit: a table or, if the schema has no names, an array."""
        return self.frame.copy() if self.schema.named else self.frame.to_numpy(copy=True)

    def fact(self, role: str, otherwise: float = np.nan) -> Array:
        """Each row's time, group, weight or exposure, and `otherwise` where it is unknown."""
        values = self.facts.get(role, np.full(len(self), np.nan))
        return np.where(np.isnan(values), otherwise, values)

    @property
    def weights(self) -> Array | None:
        """Each row's weight times its exposure, or None. Twice the exposure counts as two rows."""
        has_some = self.facts.keys() & {"weight", "exposure"}
        return self.every_weight() if has_some else None

    def every_weight(self, plain: float = 1.0) -> Array:
        """Like `weights`, but never None: a row without a weight has the `plain` one."""
        return self.fact("weight", plain) * self.fact("exposure", 1.0)

    def take(self, rows: slice | Array) -> "Dataset":
        """The rows at these positions. Any labelled ones among them must come first."""
        at = np.arange(len(self))[rows]
        facts = {role: own for role, of in self.facts.items() if not np.isnan(own := of[at]).all()}
        y, contents = self.y[at[at < len(self.y)]], contents_at(self.contents, rows)
        return Dataset(self.schema, self.X[rows], y, facts, contents, lambda: self.frame.iloc[rows])

    @cached_property
    def labelled(self) -> "Dataset":
        return self if len(self.y) == len(self) else self.take(slice(len(self.y)))

    @property
    def blocks(self) -> Blocks:
        """Which rows must stay together when these are split."""
        return Blocks(len(self), self.facts.get("time"), self.facts.get("groups"))

    def are_among(self, others: "Dataset") -> Array:
        """Which rows are also rows of `others`. Inputs that repeat identify no row."""
        own, theirs = (
            pd.util.hash_pandas_object(pd.DataFrame(data.X).assign(time=data.fact("time")), False)
            for data in (self, others)
        )
        # Texts and images that differ may have the same coordinates, and then they repeat too.
        return (
            own.isin(theirs.drop_duplicates(keep=False)) & ~own.duplicated(keep=False)
        ).to_numpy()

    def people(self, min_rows: int) -> People:
        """Whose the rows are, by the fact "person". Without that fact, each row is one person."""
        if min_rows == 1:
            return PUBLIC
        return People(self.facts.get("person", np.arange(len(self))).astype(np.int64), min_rows)

    def coded_as(self, schema: Schema) -> "Dataset":
        """The same rows in another schema, with NaN in any column that they lack."""
        if schema.key == self.schema.key:
            return self
        if schema.key not in self._codings:
            X, own = schema.carried(self.X, self.schema), self.schema.by_name
            contents = {name: rows for name, rows in self.contents.items() if name in schema.names}
            for column, place in schema.places:
                if needs_cells(own.get(column.name, column), column):
                    X[:, place] = self._recoded(column, contents)
            self._codings[schema.key] = Dataset(
                schema,
                X,
                self.y,
                self.facts,
                contents,
                lambda: self.frame.reindex(columns=schema.names),
            )
        return self._codings[schema.key]

    def _recoded(self, column: Column, contents: dict[Hashable, Any]) -> Array:
        """The coordinates in another coding of a column. Its content is added to `contents`."""
        if isinstance(column, Content):
            if column.name not in contents:
                contents[column.name] = column.read(self.frame[column.name])
            return column.coordinates(contents[column.name])
        contents.pop(column.name, None)
        cells = self.frame[column.name]
        if isinstance(column, Category):
            cells = respelled(cells, column.values)
        return column.encode(cells)

    @cached_property
    def _codings(self) -> dict[str, "Dataset"]:
        return {}

    def without_outliers(self) -> "Dataset":
        """The rows to train on: an outlier both here and in the schema gets the median."""
        X = self.X
        for column, place in self.schema.places:
            if isinstance(column, Quantity):
                scaled = X[:, place.start]
                if (is_far := column.is_far_beyond(scaled * column.spread + column.centre)).any():
                    is_far &= outliers(scaled) & self.frame[column.name].notna().to_numpy()
                    X = X.copy()
                    X[is_far, place.start] = np.median(scaled)
        return self if X is self.X else replace(self, X=X, make_frame=lambda: self.frame)

    def without_frame(self) -> "Dataset":
        """A light copy to send to a worker. It holds on to no table that it was taken from."""
        return replace(self, make_frame=None)

    def for_keeping(self) -> "Dataset":
        """A copy of arrays and plain values. Of texts and images only the `contents` are kept."""
        # With no rows there is no need to decode the table that these were taken from.
        frame = self.frame if len(self) else pd.DataFrame(columns=self.schema.names)
        categories = {
            column.name: frame[column.name].to_numpy(object, na_value=None).tolist()
            for column in self.schema.columns
            if isinstance(column, Category)
        }
        blanks = frame.isna().to_numpy(bool)
        return replace(self, make_frame=None, blanks=blanks, categories=categories)
