"""Exporting a learnware as a zip file for the `learnware` package, to run without Anchorware."""

import dis
import inspect
import io
import json
import warnings
import zipfile
from importlib.metadata import packages_distributions, version
from importlib.resources import files
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

import cloudpickle
import numpy as np
import pandas as pd

from .._catalog import Learnware
from .._data import (
    CYCLES,
    Category,
    Column,
    Content,
    Dataset,
    Quantity,
    Schema,
    as_numbers,
    respelled,
    zone_of,
)
from .._model import (
    ContentModel,
    Core,
    External,
    Network,
    Package,
    Recoded,
    Trained,
    Trees,
    changed_answer,
    cores_of,
    innermost,
    libraries,
    made_up_rows,
    outputs_of,
    plain_inputs,
)
from .._util import Array, write_whole
from .._util.specification_file import as_json
from ..core import RKME

# `learnware` compares specifications as if all had its default kernel.
_THEIR_GAMMA = 0.1
_SETTINGS = """\
model:
  class_name: Model
  kwargs: {}
stat_specifications:
  - module_path: learnware.specification
    class_name: RKMETableSpecification
    file_name: stat.json
    kwargs: {}
"""


def write_package(learnware: Learnware, path: Path) -> None:
    """Write a package whose model takes plain numbers, in the order of the schema's names."""
    if isinstance(wrapper := learnware.model, Recoded):  # it has a coding of its own
        spec = wrapper.schema.carried_spec(learnware.spec, learnware.schema)
        learnware = Learnware.of(learnware.name, wrapper.schema, wrapper.model, spec)
    model, spec, schema = innermost(learnware.model), learnware.spec, learnware.schema
    if isinstance(model, External) and isinstance(model.fitted, Package):
        return write_whole(path, model.fitted.data)
    if not schema.can_decode:
        names = [c.name for c in schema.columns if not isinstance(c, Quantity) and not c.values]
        raise ValueError(
            f"A package takes only numbers, so it cannot take the text or images in {names}."
        )
    columns = [schema.by_name[name] for name in schema.names]
    points = schema.decode(schema.ordinary(spec.points))
    numbers = _as_matrix(schema, points)
    labels = pd.Series(model.labels).tolist()
    about = {"columns": [_described(column) for column in columns], "classes": labels}
    parts = _our_parts(model, schema) if isinstance(model, Trained) else _users_parts(model, schema)
    pickler = _Pickler(pickled := io.BytesIO())
    pickler.dump(parts)
    members: dict[str, str | bytes] = {
        "learnware.yaml": _SETTINGS,
        "__init__.py": (files(__package__) / "exported.py.txt").read_bytes(),
        "libraries.py": inspect.getsource(libraries),
        "columns.json": json.dumps(about, indent=1, default=str),
        "model.pickle": pickled.getvalue(),
        "stat.json": as_json(RKME(numbers, spec.weights, _THEIR_GAMMA, spec.n_rows)),
        "requirements.txt": _requirements(parts, pickler.modules),
    }
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    _check_answers(Package(buffer.getvalue()), learnware)
    write_whole(path, buffer.getvalue())


def _check_answers(package: Package, learnware: Learnware) -> None:
    model, schema = learnware.model, learnware.schema
    rows = Dataset.read(schema, made_up_rows(schema, learnware.spec.points).frame)
    rows = rows.take(np.flatnonzero(~np.isnan(outputs_of(model, rows)[:, 0])))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            outputs = package.predict(_as_matrix(schema, rows.frame)).reshape(len(rows), -1)
        except Exception as error:
            raise ValueError(f"As a package, {learnware.name!r} would fail: {error}") from error
    if found := changed_answer(model, rows, outputs):
        raise ValueError(f"As a package, {learnware.name!r} would change its answer {found}.")


def _as_matrix(schema: Schema, frame: pd.DataFrame) -> Array:
    return np.column_stack([_as_numbers(schema.by_name[n], frame[n]) for n in schema.names])


def _as_numbers(column: Column, values: pd.Series) -> Array:
    if not isinstance(column, Quantity):
        codes = pd.Index(column.values, dtype=object).get_indexer(values.astype(object))
        return np.where(values.isna(), np.nan, codes)
    return as_numbers(values, column.kind, zone_of(column.dtype))


def _described(column: Column) -> dict[str, Any]:
    if not isinstance(column, Quantity):
        return {"name": column.name, "kind": "category", "values": list(column.values)}
    return {"name": column.name, "kind": column.kind}


def _our_parts(fitted: Trained, schema: Schema) -> dict[str, Any]:
    """A model trained here, as plain lists, since a pickled array may not open in another NumPy."""
    parts: dict[str, Any] = {
        "codings": [_coding(c) | {"place": schema.names.index(c.name)} for c in schema.columns],
        "centre": fitted.centre.tolist(),
        "spread": fitted.spread.tolist(),
        "target_scale": fitted.target_scale,
        "cores": [_core(core) for core in cores_of(fitted.core)],
    }
    core: Any = fitted.core
    if hasattr(core, "dates"):
        parts["dates"] = [each.tolist() for each in (core.dates, core.first, core.last)]
    if fitted.content is not None:
        parts["score"] = _score(fitted.content, schema) | {"share": fitted.content_share}
    return parts


def _coding(column: Column) -> dict[str, Any]:
    if not isinstance(column, Quantity):
        return {"points": column.encode(_every_code(column)).tolist()}
    return {
        "centre": column.centre,
        "spread": column.spread,
        "cycles": {name: CYCLES[name].length for name in column.cycles},
        "zone": zone_of(column.dtype),
        "flags_missing": column.flags_missing,
    }


def _every_code(column: Category | Content) -> pd.Series:
    """A cell for each known value, then one for an unknown value and one that is missing."""
    return pd.Series([*column.values, "\0", None], dtype=object)


def _core(core: Core) -> Any:
    if isinstance(core, Trees):
        return core.booster.model_to_string()
    assert isinstance(core, Network)
    return [(weights.tolist(), bias.tolist()) for weights, bias in core.layers]


def _score(score: ContentModel, schema: Schema) -> dict[str, Any]:
    """A content model as lists. It is additive, so each category's contribution is tabulated."""
    of_columns, of_content = np.split(score.weights, [schema.width])
    by_code = {}
    for column in schema.content_columns:
        cells = _every_code(column)
        features = score.weighting({column.name: column.read(cells)}, len(cells))
        by_code[schema.names.index(column.name)] = (features @ of_content).tolist()
    arrays = {"centre": score.centre, "scale": score.scale, "limit": score.limit}
    arrays |= {"weights": of_columns, "bias": score.bias}
    listed = {name: np.asarray(array).tolist() for name, array in arrays.items()}
    return listed | {"by_code": by_code, "target_scale": score.target_scale}


def _users_parts(model: External, schema: Schema) -> dict[str, Any]:
    columns, inputs = schema.by_name, []
    for each in model.inputs or plain_inputs(schema):
        dtype = columns[each.name].dtype if each.dtype is None else each.dtype
        own_values = each.values
        if isinstance(dtype, pd.CategoricalDtype):
            own_values, width = dtype.categories.tolist(), dtype.categories.dtype
            dtype = (own_values, str(width) if width.kind in "iuf" else None, dtype.ordered)
        elif dtype.kind in "OU" and not isinstance(dtype, pd.PeriodDtype):
            dtype = "object"  # pandas' own type of text differs between its versions
        known = pd.Series(getattr(columns[each.name], "values", ()), dtype=object)
        values = respelled(known, own_values).tolist()
        inputs.append((schema.names.index(each.name), each.own_name, dtype, values, each.gap))
    return {
        "fitted": model.fitted,
        "inputs": inputs,
        "labels": pd.Series(model.labels).tolist(),
        "as_array": model.as_array or (model.inputs is None and not schema.named),
        "as_sparse": model.as_sparse,
        "gives_chances": model.gives_chances,
        "gives_logits": model.gives_logits,
    }


class _Pickler(cloudpickle.Pickler):
    """Notes the `modules` that unpickling will import, and those that pickled code imports."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.modules: set[str] = set()

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, ModuleType):
            self.modules.add(value.__name__)
        elif isinstance(value, CodeType):
            steps = dis.get_instructions(value)
            self.modules.update(step.argval for step in steps if step.opname == "IMPORT_NAME")
        else:
            owners = value.__mro__ if isinstance(value, type) else [value]
            self.modules.update(str(getattr(owner, "__module__", "")) for owner in owners)
        return super().reducer_override(value)


def _requirements(parts: dict[str, Any], modules: set[str]) -> str:
    """The text of requirements.txt. A pickled model is pinned to the versions that made it."""
    if "fitted" not in parts:
        has_trees = any(isinstance(core, str) for core in parts["cores"])
        return "numpy\npandas\nscipy\n" + "lightgbm\n" * has_trees
    owners = packages_distributions()
    tops = {module.partition(".")[0] for module in modules} | {"numpy", "pandas", "scipy"}
    names = sorted({owners[top][0] for top in tops if top in owners})
    return "".join(f"{name}=={version(name).partition('+')[0]}\n" for name in names)
