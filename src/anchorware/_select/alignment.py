"""Where a search begins: the user's rows and labels, checked, and lined up with the market."""

from collections.abc import Hashable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from .._catalog import Catalogue
from .._data import (
    Classes,
    Column,
    Dataset,
    Roles,
    Schema,
    as_frame,
    as_pandas,
    checked_labels,
    label_facts,
    loss_name,
    matches,
    present_columns,
    warn_if_reordered,
)
from .._util import Array, sample_rows, warn
from .matching import Matching
from .own_columns import usable_extras
from .view import View

# Every model that is run also runs on the unlabelled rows, and more would hardly change weights.
_MOST_UNLABELLED = 200
_MOST_NAMED = 10


def align(
    catalogue: Catalogue,
    X: Any,
    y: Any,
    options: Mapping[str, Any] = {},
    *,
    fills: bool = False,
    loss: str | None = None,
    where: Mapping[str, Any] | None = None,
    seed: int = 0,
) -> View:
    """The market as this user sees it. The `options` are those of `Market.search`.

    Only a search that `fills` can do without labels, or without some of a learnware's columns.
    """
    if not len(catalogue):
        raise ValueError("The market is empty: add a learnware before searching.")
    if y is None and not fills:
        raise ValueError("y is missing. The paper's methods need labels, unlike method='auto'.")
    space, roles = catalogue.space, catalogue.space.roles
    loss = space.loss if loss is None else loss_name(loss, space.task)
    passed = {name: options.get(name) for name in ("groups", "time", "sample_weight")}
    for what, values in {"y": y, **passed}.items():
        warn_if_reordered(X, values, what)
    taken = [*roles.not_features, *(getattr(each, "name", None) for each in (y, *passed.values()))]
    tagged = catalogue if where is None else catalogue.tagged(where)

    tables = _tables(as_pandas(X), y, as_pandas(options.get("X_unlabelled")))
    labels, values = np.zeros(0), dict[str, pd.Series]()
    if y is not None and "X" in tables:
        roles, tables["X"], labels, values = checked_labels(
            roles, space.task, tables["X"], y, passed
        )
        labels = _one_spelling_each(labels, tagged.labels) if space.classify else labels

    first = next(iter(tables.values()))
    matching, spare, cells = Matching.of(tagged.schema, first), list[Column](), pd.DataFrame()
    if fills and matching.others and len(labels):
        cells = _in_all(matching.others, tables)
        spare = usable_extras(cells, labels, taken)
    if "map_columns" in options:
        matching = matching.with_mapped(tagged, spare, first, labels, options["map_columns"], seed)
        spare = [column for column in spare if column.name not in matching.mapped.values()]
    usable = matching.usable(tagged, fills)

    parts, kept, n_before = [], [], 0
    for what, table in tables.items():
        if what == "X" and len(labels):
            part, at = Dataset.read(matching.schema, table, what), np.arange(len(labels))
            part = replace(part, y=labels, facts=label_facts(values))
        else:
            part, at = unlabelled_sample(matching.schema, roles, table, what, seed)
        parts.append(part)
        kept.append(n_before + at)
        n_before += np.shape(table)[0]
    if spare:
        cells = cells.iloc[np.concatenate(kept)].reset_index(drop=True)
    return View(
        usable,
        parts,
        matching,
        roles,
        loss,
        fills,
        is_whole=usable is catalogue,
        left_out=len(tagged) - len(usable),
        counts_time=roles.counts_time_of(values),
        spare=(spare, cells),
        header=first.iloc[:0] if isinstance(first, pd.DataFrame) else None,
    )


def _tables(X: Any, y: Any, X_unlabelled: Any) -> dict[str, Any]:
    """The tables that have rows, by the names of their arguments."""
    tables = {"X": X, "X_unlabelled": X_unlabelled}
    if X_unlabelled is None:
        del tables["X_unlabelled"]
    elif np.shape(X)[:1] == (0,) and (y is None or not len(y)):
        del tables["X"]
    what = next(iter(tables))
    as_frame(tables[what], what)
    return tables


def unlabelled_sample(
    schema: Schema, roles: Roles, X: Any, what: str, seed: int
) -> tuple[Dataset, Array]:
    """Some of these rows and their positions. They keep any exposure, which scales errors."""
    data, name = Dataset.read(schema, X, what), roles.exposure
    if name is not None and present_columns([name], getattr(X, "columns", ()), what):
        data = replace(data, facts=Roles(exposure=name).facts_of(X, what))
    at = sample_rows(np.arange(len(data)), _MOST_UNLABELLED, seed)
    frame = data.frame.iloc[at]  # so that a result does not keep the whole table alive
    return replace(data.take(at), make_frame=lambda: frame), at


def _in_all(names: list[Hashable], given: dict[str, Any]) -> pd.DataFrame:
    """The named columns that all the given tables have, with the tables' rows stacked."""
    parts = []
    for what, table in given.items():
        found = present_columns(names, getattr(table, "columns", ()), what)
        parts.append(pd.DataFrame(table)[list(found.values())].set_axis(list(found), axis=1))
    return pd.concat(parts, join="inner", ignore_index=True)


def _one_spelling_each(y: Array, markets: list[Any]) -> Array:
    """The labels, with all spellings of one market class replaced by the commonest of them."""
    labels = pd.Series(y).value_counts().index.tolist()
    meant, spelling = matches(labels, markets), dict[Any, Any]()
    for label in labels:
        spelling.setdefault(meant.get(label, label), label)
    if not set(spelling) & set(markets):
        ours, theirs = (Classes(each).labels[:_MOST_NAMED].tolist() for each in (labels, markets))
        warn(
            "unknown-classes",
            f"The market knows none of your classes: y has {ours}, and the market's models know "
            f"{theirs}. If these mean the same, spell them as the market does.",
        )
    if len(spelling) == len(labels):
        return y
    return pd.Series([spelling[meant.get(label, label)] for label in y]).to_numpy()
