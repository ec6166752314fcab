"""Which of a user's columns are the market's, and which of them may stand in for others."""

from collections.abc import Callable, Collection, Hashable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from .._catalog import Catalogue
from .._data import (
    Classes,
    Column,
    Dataset,
    Quantity,
    Schema,
    as_targets,
    likely_renamings,
    present_columns,
)
from .._model import Model, moments_of, strictly
from .._util import Array, counted, warn

MATCHED, MAPPED, FILLED, LACKING = "matched", "mapped", "filled", "lacking"
EXTRA, UNUSED = "extra", "unused"
_LEAST_LABELS_TO_MAP, _MOST_SPECS = 3, 16


@dataclass(frozen=True)
class Matching:
    """How a user's columns correspond to the market's.

    `schema` reads the user's rows for the market's models: the matched columns under the market's
    names, then any mapped ones. `matched` and `mapped` give the user's column for each of the
    market's that has one. `others` are the user's columns that the market lacks.
    """

    schema: Schema
    matched: dict[Hashable, Hashable]
    lacking: list[Hashable]
    others: list[Hashable]
    mapped: dict[Hashable, Hashable] = field(default_factory=dict)

    @classmethod
    def of(cls, markets: Schema, X: Any) -> "Matching":
        if not (markets.named and isinstance(X, pd.DataFrame)):
            return cls(markets, dict(zip(markets.names, markets.names, strict=True)), [], [])
        matched = present_columns(markets.names, X.columns, "X")
        lacking = [name for name in markets.names if name not in matched]
        others = [name for name in X.columns if name not in matched.values()]
        return cls(markets.only(matched), matched, lacking, others)

    def usable(self, catalogue: Catalogue, fills: bool) -> Catalogue:
        """The learnwares that share a column with the user or, unless the search `fills`, all."""
        had = {*self.matched, *self.mapped}
        keys = {
            schema.key
            for schema in catalogue.schemas
            if (had.intersection if fills else had.issuperset)(schema.names)
        }
        pairs = likely_renamings(self.others, self.lacking)
        advice = f" If some only have other names, rename them: perhaps {pairs}." if pairs else ""
        if not keys:
            problem = "No learnware shares a column with it. map_columns can pair other names."
            if had:
                problem = "Every learnware needs one of them. method='auto' can fill them in."
            has = [*self.matched.values(), *self.others]
            raise ValueError(f"X lacks the columns {self.lacking}; it has {has}. {problem}{advice}")
        usable = catalogue
        if len(keys) < len(catalogue.schemas):
            usable = catalogue.only(
                [e.name for e in catalogue.learnwares() if e.schema.key in keys]
            )
        if self.lacking:
            left_out = len(catalogue) - len(usable)
            fates = ["they are filled in from specifications"] * fills
            fates += [f"the search leaves out {counted(left_out, 'learnware')}"] * bool(left_out)
            message = f"X lacks the columns {self.lacking}, so {', and '.join(fates)}.{advice}"
            warn("lacking-columns", message, columns=self.lacking, left_out=left_out, perhaps=pairs)
        return usable

    def table(self, read: Collection[Hashable], fills: bool) -> pd.DataFrame:
        """`SearchResult.columns`, for a predictor that has `read` these columns."""
        renamed = {
            name: other for other, name in likely_renamings(self.others, self.lacking).items()
        }
        rows: list[Sequence[Any]] = [(n, own, MATCHED, None) for n, own in self.matched.items()]
        rows += [(name, own, MAPPED, None) for name, own in self.mapped.items()]
        rows += [
            (name, None, FILLED if fills else LACKING, renamed.get(name)) for name in self.lacking
        ]
        rows += [
            (None, own, EXTRA if own in read else UNUSED, None)
            for own in self.others
            if own not in self.mapped.values()
        ]
        return pd.DataFrame(rows, columns=["market", "yours", "use", "perhaps"], dtype=object)

    def with_mapped(
        self,
        catalogue: Catalogue,
        columns: list[Column],
        X: pd.DataFrame,
        y: Array,
        method: str | Callable[..., Any],
        seed: int,
    ) -> "Matching":
        """A copy with numeric `columns` paired to lacking ones, and rescaled to resemble them."""
        from ..transfer import map_variables

        if len(y) < _LEAST_LABELS_TO_MAP:
            raise ValueError(f"map_columns needs {_LEAST_LABELS_TO_MAP} labelled rows or more.")
        schema, points, outputs = _market_as_table(catalogue)
        ours = [(c, at.start) for c, at in schema.places if c.name in self.lacking and _number(c)]
        theirs = [column for column in columns if isinstance(column, Quantity) and _number(column)]
        if not ours or not theirs:
            return self
        classes = Classes.joined(y, catalogue.labels) if catalogue.space.classify else None
        market = points[:, [at for _, at in ours]], _as_one_number(outputs)
        user = (
            np.column_stack([column.encode(X[column.name])[:, 0] for column in theirs]),
            _as_one_number(as_targets(y, classes)),
        )
        # Each column of the narrower table gets one of the wider.
        is_narrower = len(theirs) <= len(ours)
        tables = (*market, *user) if is_narrower else (*user, *market)
        found = enumerate(
            map_variables(*tables, method, one_to_one=True, random_state=seed).tolist()
        )
        mapped, codings = dict[Hashable, Hashable](), []
        for own, other in found if is_narrower else ((own, other) for other, own in found):
            column, values = theirs[own], market[0][:, other]
            spread = column.spread / (values.std() or 1.0)
            codings.append(
                replace(column, centre=column.centre - values.mean() * spread, spread=spread)
            )
            mapped[ours[other][0].name] = column.name
        lacking = [name for name in self.lacking if name not in mapped]
        return replace(self, schema=self.schema.grown(codings), lacking=lacking, mapped=mapped)


def _number(column: Column) -> bool:
    return isinstance(column, Quantity) and column.kind == "number"


def _market_as_table(catalogue: Catalogue) -> tuple[Schema, Array, Array]:
    """A stand-in for the market's rows: a schema, anchors' points, and one model's outputs."""
    anchors = [catalogue[node.anchor] for node in catalogue.root.children[:_MOST_SPECS]]
    generalist = catalogue.generalist
    model: Model = anchors[0].model if generalist is None else generalist.model
    schema = (generalist or anchors[0]).schema
    sources = [(anchor.spec, anchor.schema, 1.0) for anchor in anchors]
    points = np.vstack([schema.carried(spec.points, own) for spec, own, _ in sources])
    points = np.where(np.isnan(points), moments_of(schema, sources)[0], points)
    classes = catalogue.space.classes(catalogue.labels)
    return schema, points, strictly(model, Dataset.near(schema, points), classes)


def _as_one_number(outputs: Array) -> Array:
    """One number for each row: the output or, for classes, the expected class index."""
    return outputs[:, 0] if outputs.shape[1] == 1 else outputs @ np.arange(outputs.shape[1])
