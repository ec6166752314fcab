"""A model that a user submits: which of the market's columns it reads, and its specification."""

import hashlib
import zipfile
from collections.abc import Hashable, Iterator, Mapping, MutableMapping, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import issparse

from .._catalog import Learnware, Page, Space
from .._data import (
    Dataset,
    Roles,
    Schema,
    as_frame,
    as_trained_on,
    checked,
    find_columns,
    likely_renamings,
    matches,
    other_units,
    outlying_cells,
    people_of,
    present_columns,
    text_doubts,
    warn_of,
)
from .._model import Input, ModelError, Package, checked_model, inputs_like, libraries, plain_inputs
from .._util import PUBLIC, warn
from ..core import RKME
from ..core.rkme import check_same_space


def specified(
    space: Space, schema: Schema, X: Any, recent: MutableMapping[bytes, RKME], groups: Any = None
) -> RKME:
    """The specification of training rows in this schema, cached in `recent` for reuse."""
    data = Dataset.read(schema, X, "X_train")
    warn_of(outlying_cells(data) + other_units(data))
    people = people_of(data.frame, space.min_rows, groups)
    people.check_enough("X_train")
    data = replace(
        data.without_outliers(), facts={} if people.are_public else {"person": people.codes}
    )
    order = np.lexsort(data.X.T)
    whose = b"" if groups is None else people[order].codes.tobytes()
    key = hashlib.sha256(data.X[order].tobytes() + whose).digest() + schema.key.encode()
    if key not in recent:
        recent[key] = _described(space.specify(data), schema, None)
    # The same rows may come in another order of columns next time.
    return _described(recent[key], schema, X) if isinstance(X, pd.DataFrame) else recent[key]


def groups_in(space: Space, X: Any, passed: Any = None) -> Any:
    """Whose each training row is: as `passed`, or from the market's column of groups, or None."""
    if passed is not None:
        return checked("groups", passed, len(X), "groups")
    if space.roles.groups is None or not isinstance(X, pd.DataFrame):
        return None
    return Roles(groups=space.roles.groups).values_in(X, "X_train").get("groups")


def without_rare_categories(spec: RKME, schema: Schema) -> RKME:
    """The specification, where a categorical dtype has stand-ins for what the market does not name.

    They keep the other categories' codes, by which some models know them.
    """
    if spec.trained_on is None:
        return spec
    (names, described), inputs = spec.trained_on, []
    known = {column.name: getattr(column, "values", ()) for column in schema.columns}
    for each in (Input(*own) for own in described):
        if isinstance(each.dtype, pd.CategoricalDtype):
            listed = each.dtype.categories.tolist()
            named = {*known[each.name], *matches(listed, known[each.name])}
            if not named.issuperset(listed):
                listed = [own if own in named else f"rare {at}" for at, own in enumerate(listed)]
                each = replace(each, dtype=pd.CategoricalDtype(listed, each.dtype.ordered))
        inputs.append(each)
    return replace(spec, trained_on=(names, _as_tuples(inputs))) if inputs else spec


def _as_tuples(inputs: Sequence[Input]) -> tuple[tuple[Any, ...], ...]:
    return tuple(tuple(getattr(each, f.name) for f in fields(Input)) for each in inputs)


def _described(spec: RKME, schema: Schema, X: pd.DataFrame | None) -> RKME:
    """The specification with `trained_on` set to X's columns, which a model may not record."""
    inputs = () if X is None else inputs_like(schema, X)
    return replace(spec, trained_on=(tuple(schema.names), _as_tuples(inputs)))


@dataclass(frozen=True)
class Submission:
    """A user's model to be added. `renamed` maps some of its column names to the market's."""

    name: str
    fitted: Any
    renamed: Mapping[Hashable, Hashable]
    classes: Sequence[Any] | None

    def with_rows(
        self, space: Space, X_train: Any, recent: MutableMapping[bytes, RKME]
    ) -> Learnware:
        """The learnware, whose schema has any columns that it brings too."""
        X = X_train.toarray() if issparse(X_train) else as_trained_on(X_train)
        if not (space.schema.named and isinstance(X, pd.DataFrame)):
            spec = specified(space, space.first_schema, X, recent)
            return self._learnware(space, space.first_schema, spec, (X_train, X, {}))
        own = find_columns(self.renamed, X.columns, "X_train")
        X, errors = X.rename(columns=dict(zip(own, self.renamed.values(), strict=True))), []
        spelled = dict(zip(self.renamed.values(), own, strict=True))
        matched = present_columns(space.schema.names, X.columns, "X_train")
        groups = groups_in(space, X)
        for names in self._likely_columns(space, X, matched):
            new = [name for name in names if name not in matched.values()]
            schema = space.grown_by(X[new], people_of(X[names], space.min_rows, groups)).schema_of(
                X[names]
            )
            try:
                spec = specified(space, schema, X[names], recent, groups)
                learnware = self._learnware(space, schema, spec, (X_train, X[names], spelled))
            except ModelError as error:
                errors.append(error)
                continue
            warn_of(text_doubts(X[new]))
            warn_of_renamings(self.name, new, [n for n in space.schema.names if n not in matched])
            return learnware
        raise errors[0]

    def with_spec(self, space: Space, spec: RKME, known: Sequence[Schema] = ()) -> Learnware:
        """The learnware of a specification. It may be older than the market's newest categories.

        Its fingerprint then finds its schema among those that are `known` from other learnwares.
        """
        names = (getattr(spec, "trained_on", None) or ((), ()))[0]
        if names and set(names) <= set(space.schema.names):
            likely = [space.schema.only(names), *(s for s in known if set(s.names) == set(names))]
        else:
            read = present_columns(space.schema.names, self._own_names(), "The model")
            likely = [
                space.first_schema,
                space.schema.only(read or space.first_columns),
                space.schema,
            ]
        fitting = (
            schema
            for schema in likely
            if isinstance(spec, RKME)
            and (spec.points.shape[1], spec.fingerprint) == (schema.width, schema.fingerprint)
        )
        return self._learnware(space, next(fitting, likely[0]), spec, None)

    def _learnware(self, space: Space, schema: Schema, spec: RKME, training: Any) -> Learnware:
        check_same_space(spec, space.gamma, schema.width, schema.fingerprint)
        names, described = spec.trained_on or ((), ())
        inputs = (
            tuple(Input(*each) for each in described) if set(names) == set(schema.names) else None
        )
        if self.renamed:
            inputs = inputs or plain_inputs(schema)
            ours = find_columns(self.renamed.values(), schema.names, "The learnware")
            back = dict(zip(ours, self.renamed, strict=True))
            inputs = tuple(replace(i, own_name=back.get(i.name, i.own_name)) for i in inputs)
        model = checked_model(
            self.name,
            self.fitted,
            schema,
            spec.points,
            inputs,
            space.classify,
            self.classes,
            training,
        )
        return Learnware.of(self.name, schema, model, spec)

    def _own_names(self) -> list[Hashable]:
        names = libraries.own_names(self.fitted)
        given = present_columns(names, self.renamed, "columns")
        return [self.renamed[given[name]] if name in given else name for name in names]

    def _likely_columns(
        self, space: Space, X: pd.DataFrame, matched: dict[Hashable, Hashable]
    ) -> Iterator[list[Hashable]]:
        """Yield sets of X's columns that the model may read. X may hold more, like the target."""
        first = space.first_schema.names
        usual = {matched[name] for name in first} if set(first) <= set(matched) else set()
        names = self._own_names()
        read = set(present_columns(names, X.columns, "X_train").values())
        if names and len(read) == len(names):
            options = [usual if read <= usual else read]
        else:
            roles = [] if space.roles.target is None else [space.roles.target, *space.roles.split]
            everything = set(X.columns) - set(present_columns(roles, X.columns, "X").values())
            known = set(matched.values())
            options = [usual, known, everything] if usual else [everything, known]
        for option in dict.fromkeys(frozenset(option) for option in options if option):
            yield [name for name in X.columns if name in option]


def warn_of_renamings(name: str, new: Sequence[Hashable], lacking: Sequence[Hashable]) -> None:
    if pairs := likely_renamings(new, lacking):
        warn(
            "renamed-columns",
            f"{name!r} brings the new columns {list(new)}. If some are the market's under other "
            f"names, add it again with replace=True and columns={pairs}.",
            perhaps=pairs,
        )


def in_markets_spelling(learnware: Learnware, labels: Sequence[Any]) -> Learnware:
    """A submitted learnware with the market's labels, so that "Yes" and "yes" are one class."""
    changes = matches(
        learnware.labels, [label for label in labels if label not in learnware.labels]
    )
    changes = {own: ours for own, ours in changes.items() if own not in labels}
    if not changes or len(set(changes.values())) < len(changes):
        return learnware
    warn(
        "respelled-labels",
        f"The labels {list(changes)} of {learnware.name!r} are taken to be the market's "
        f"{list(changes.values())}.",
        labels=changes,
    )
    respelled = tuple(changes.get(label, label) for label in learnware.labels)
    model: Any = learnware.model
    return replace(learnware, model_page=Page(replace(model, labels=respelled)), labels=respelled)


def read_package(
    path: Path, space: Space, columns: Sequence[Hashable] | None
) -> tuple[Package, RKME, Space]:
    """The model, its specification in kernel space, and that space with any new columns."""
    import yaml

    package = Package(path.read_bytes())
    try:
        raw = package.spec
    except (
        zipfile.BadZipFile,
        yaml.YAMLError,
        AttributeError,
        KeyError,
        OSError,
        ValueError,
    ) as error:
        raise ValueError(f"{path} is not a package of learnware: {error}") from error
    width, names = raw.points.shape[1], list(columns or ())
    if not space.schema.named:
        return (
            package,
            space.carried(raw, Dataset.read(space.schema, raw.points, "The specification")),
            space,
        )
    if isinstance(columns, str) or len(names) != width:
        raise ValueError(
            f"columns must name the package's {width} inputs in order; got {columns!r}."
        )
    points = as_frame(pd.DataFrame(raw.points, columns=names), "columns")
    known = present_columns(space.schema.names, names, "columns")
    for column in space.schema.columns:
        if column.name in known and getattr(column, "kind", "") not in ("number", "boolean"):
            raise ValueError(
                f"A package takes only numbers, and the market's column {column.name!r} is not "
                "numeric. Give that input a name of its own."
            )
    space = space.grown_by(points[[name for name in names if name not in known.values()]], PUBLIC)
    data = Dataset.read(space.schema_of(points), points, "The specification")
    warn_of(other_units(data))
    return package, _described(space.carried(raw, data), data.schema, points), space
