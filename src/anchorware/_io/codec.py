"""The library's objects as a tree of plain values, which a file holds as JSON beside its arrays."""

import base64
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
import safetensors.numpy
from scipy import sparse

from .._data import Classes
from .._select import Routed
from .._util import Array
from .._util.values import from_json, to_json
from .records import RECORDS, Records, as_predictor, model_in
from .safe_models import dump_fitted, load_fitted, pickled


def _records_of_old_predictors() -> Records:
    from .._legacy import RECORDS

    return RECORDS


@lru_cache(maxsize=4)  # the predictors of a market's sites all hold the same large trees
def _dumped_trees(booster: Any) -> list[Any]:
    return dump_fitted(booster, "", trust=False)


class Packer:
    """Turns objects into a tree. An object that occurs twice is stored once.

    Arrays are collected beside the tree, or else put `inline`. With `pickles`, users' models are
    pickled even if they have a safe format. `name` is that of the learnware being packed.
    """

    def __init__(
        self,
        name: str = "",
        trust: bool = False,
        inline: bool = False,
        pickles: bool = False,
        records: Records = RECORDS,
    ) -> None:
        self.name, self.trust, self.inline, self.pickles = name, trust, inline, pickles
        self.has_users_model = False
        self.arrays: dict[str, Array] = {}
        self._kinds = {kind: (name, fields) for name, (kind, fields) in records.items()}
        self._numbers: dict[int, tuple[int, Any]] = {}

    def __call__(self, value: Any) -> Any:
        if type(value) is list:
            return [self(item) for item in value]
        if type(value) is tuple:
            return {"tuple": [self(item) for item in value]}
        if type(value) is dict:
            return {"pairs": [[self(key), self(item)] for key, item in value.items()]}
        if isinstance(value, Classes):
            return {"classes": self(list(value.labels))}
        if type(value).__module__.startswith("anchorware._legacy"):
            self._kinds |= {k: (name, f) for name, (k, f) in _records_of_old_predictors().items()}
        if type(value) not in self._kinds:
            return self.leaf(value)
        if id(value) in self._numbers:
            return {"same as": self._numbers[id(value)][0]}
        kind, fields = self._kinds[type(value)]
        body = {name: self.field(value, name) for name in fields.split()}
        self._numbers[id(value)] = len(self._numbers), value  # held, so that its id stays its own
        return {kind: body}

    def field(self, owner: Any, name: str) -> Any:
        is_selector = isinstance(owner, Routed) and name == "selector"
        value = owner.trees if is_selector else getattr(owner, name)  # trained if need be
        if name in ("fitted", "booster"):
            return self.foreign(value, is_users=name == "fitted")
        if name != "models" or isinstance(value, dict):
            return self(value)
        packed, outer = [], self.name
        for own_name, model in zip(owner.names, owner.models, strict=True):
            self.name = own_name  # for any error's message
            packed.append(self(model))
        self.name = outer
        return packed

    def leaf(self, value: Any) -> Any:
        if sparse.issparse(value):
            return {"sparse": self([value.data, value.indices, value.indptr, list(value.shape)])}
        if not isinstance(value, np.ndarray):
            return to_json(value)
        if value.dtype.kind not in "biuf":
            return {"labels": self(list(value))}
        if not self.inline:
            return {"array": self._attach(value)}
        data = safetensors.numpy.save({"array": np.array(value, order="C")})
        return {"inline array": base64.b64encode(data).decode()}

    def foreign(self, fitted: Any, is_users: bool) -> Any:
        """A model of another library."""
        if is_users and (model := model_in(fitted)) is not None:
            return {"predictor": self(model)}
        name = self.name or "local"
        self.has_users_model |= is_users
        if not is_users:
            parts = _dumped_trees(fitted)
        else:
            parts = pickled(fitted, name) if self.pickles else dump_fitted(fitted, name, self.trust)
        return {"foreign": [name, *map(self._part, parts)]}

    def _part(self, part: Any) -> Any:
        if isinstance(part, bytes):
            return {"blob": self._attach(np.frombuffer(part, np.uint8))}
        return self(part)

    def _attach(self, array: Array) -> str:
        self.arrays[name := str(len(self.arrays))] = np.array(array, order="C")
        return name


class Unpacker:
    """Builds objects again from a `Packer`'s tree and arrays.

    For a file of an earlier format, `build` makes something of each record's kind and fields.
    """

    def __init__(
        self,
        arrays: Mapping[str, Array] = {},
        trust: bool = False,
        records: Records = RECORDS,
        build: Callable[[str, dict[str, Any]], Any] | None = None,
    ) -> None:
        self._arrays, self._trust, self._records, self._build = arrays, trust, records, build
        self._built: list[Any] = []

    def __call__(self, content: Any) -> Any:
        if type(content) is list:
            return [self(item) for item in content]
        if type(content) is not dict:
            return content
        ((kind, body),) = content.items()
        if self._build is not None and isinstance(body, dict):
            return self._build(kind, {name: self(item) for name, item in body.items()})
        match kind:
            case "array":
                return self._arrays[body]
            case "inline array":
                return safetensors.numpy.load(base64.b64decode(body))["array"]
            case "sparse":
                *parts, shape = self(body)
                matrix = sparse.csr_matrix(tuple(parts), tuple(shape))
                matrix.check_format()  # SciPy would read past its arrays
                return matrix
            case "labels":
                return pd.Series(self(body)).to_numpy()
            case "classes":
                return Classes(self(body))
            case "blob":
                return self._arrays[body].tobytes()
            case "tuple":
                return tuple(self(body))
            case "pairs":
                return dict(self(body))
            case "same as":
                return self._built[body]
            case "as it is":
                return body
            case "predictor":
                return as_predictor(self(body))
            case "foreign":
                return load_fitted(self(body[1:]), body[0], self._trust)
        if not isinstance(body, dict):
            return from_json(content)
        record, fields = self._records.get(kind) or _records_of_old_predictors()[kind]
        built = record(**{name: self(body[name]) for name in fields.split() if name in body})
        self._built.append(built)
        return built
