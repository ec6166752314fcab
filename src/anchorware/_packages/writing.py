"""A learnware as a package of `learnware`, which runs without Anchorware."""

import inspect
import io
import json
import zipfile
from importlib.metadata import packages_distributions, version
from importlib.resources import files
from pathlib import Path
from typing import Any

import cloudpickle
import numpy as np
import pandas as pd

from .._encoding import Category, Column, Encoder, as_numbers, respelled
from .._maths import RKME
from .._models import GroupModel, Input, Learnware, Model, Network, Trees, libraries
from .._util import Array, write_whole
from .reading import Package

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


def write_package(learnware: Learnware, encoder: Encoder, path: Path) -> None:
    """Its rows are plain numbers, in the order of the encoder's names."""
    model, spec = learnware.model, learnware.spec
    if isinstance(model.fitted, Package):
        return write_whole(path, model.fitted.data)
    by_name = {column.name: column for column in encoder.columns}
    columns, points = [by_name[name] for name in encoder.names], encoder.mended(spec.points).frame
    numbers = np.column_stack([_as_numbers(column, points[column.name]) for column in columns])
    labels = pd.Series(model.labels).tolist()
    about = {"columns": [_described(column) for column in columns], "classes": labels}
    is_ours = isinstance(model.fitted, GroupModel)
    parts = _our_parts(model.fitted, encoder) if is_ours else _users_parts(model, encoder)
    members = {
        "learnware.yaml": _SETTINGS,
        "__init__.py": (files(__package__) / "exported.py.txt").read_bytes(),
        "libraries.py": inspect.getsource(libraries),
        "columns.json": json.dumps(about, indent=1, default=str),
        "model.pickle": cloudpickle.dumps(parts),
        "stat.json": RKME(numbers, spec.weights, _THEIR_GAMMA, spec.n_rows)._as_json(),
        "requirements.txt": _requirements(parts),
    }
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    write_whole(path, buffer.getvalue())


def _as_numbers(column: Column, values: pd.Series) -> Array:
    if isinstance(column, Category):
        return pd.Index(column.values, dtype=object).get_indexer(values.astype(object))
    return as_numbers(values, column.kind)


def _described(column: Column) -> dict[str, Any]:
    if isinstance(column, Category):
        return {"name": column.name, "kind": "category", "values": list(column.values)}
    return {"name": column.name, "kind": column.kind}


def _our_parts(fitted: GroupModel, encoder: Encoder) -> dict[str, Any]:
    """Lists, since a pickled array may not open under another NumPy."""
    parts: dict[str, Any] = {
        "codings": [
            (
                encoder.names.index(c.name),
                getattr(c, "centre", 0),
                getattr(c, "spread", 1),
                c.flags_missing,
            )
            for c in encoder.columns
        ],
        "centre": fitted.centre.tolist(),
        "spread": fitted.spread.tolist(),
        "target_scale": fitted.target_scale,
    }
    if isinstance(fitted.core, Trees):
        return parts | {"trees": fitted.core.booster.model_to_string()}
    assert isinstance(fitted.core, Network)
    return parts | {"layers": [(w.tolist(), bias.tolist()) for w, bias in fitted.core.layers]}


def _users_parts(model: Model, encoder: Encoder) -> dict[str, Any]:
    columns = {column.name: column for column in encoder.columns}
    names = model.columns or [(name, name) for name in encoder.names]
    inputs = []
    for each in model.inputs or [Input(name, own, columns[name].dtype) for name, own in names]:
        dtype = each.dtype
        if isinstance(dtype, pd.CategoricalDtype):
            dtype = dtype.categories.tolist()
        elif dtype.kind == "O":  # pandas' own type of text differs between its versions
            dtype = "object"
        known = pd.Series(getattr(columns[each.name], "values", ()), dtype=object)
        values = respelled(known, dtype if isinstance(dtype, list) else each.values).tolist()
        inputs.append((encoder.names.index(each.name), each.own_name, dtype, values))
    return {
        "fitted": model.fitted,
        "inputs": inputs,
        "labels": pd.Series(model.labels).tolist(),
        "as_array": model.as_array or (model.inputs is None and not encoder.named),
        "gives_chances": model.gives_chances,
    }


def _requirements(parts: dict[str, Any]) -> str:
    """A pickled model needs the very versions that made it."""
    if "fitted" not in parts:
        return "numpy\npandas\nscipy\n" + "lightgbm\n" * ("trees" in parts)
    pickled, owners = cloudpickle.dumps(parts["fitted"]), packages_distributions()
    modules = [
        m for m in ("sklearn", "lightgbm", "xgboost", "catboost", "torch") if m.encode() in pickled
    ]
    names = [
        "cloudpickle",
        "numpy",
        "pandas",
        "scipy",
        *(owners[m][0] for m in modules if m in owners),
    ]
    return "".join(f"{name}=={version(name).partition('+')[0]}\n" for name in names)
