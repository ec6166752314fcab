"""One object as one file: a safetensors file that holds its arrays, and its tree as JSON.

A saved predictor or contribution is one line of JSON with the version and checksum, followed by
such a file.
"""

import json
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from .._catalog import Learnware, Offer
from .._data import Dataset
from .._model import (
    External,
    Model,
    ModelError,
    Trained,
    innermost,
    made_up_rows,
    stored_difference,
)
from .._util import write_whole
from .codec import Packer, Unpacker
from .files import DamagedFile, checksum, header, parsing, read_header
from .records import as_predictor

_LONGEST_HEADER = 1000
_TREE = "records"


def json_bytes(content: Any) -> bytes:
    return json.dumps(content, separators=(",", ":"), allow_nan=False).encode()


def pack(value: Any, packer: Packer | None = None) -> bytes:
    packer = packer or Packer()
    tree = np.frombuffer(json_bytes(packer(value)), np.uint8)
    return safetensors.numpy.save({**packer.arrays, _TREE: tree})


def unpack(data: bytes, trust: bool) -> Any:
    """The model, generalist or fitted predictor in a file of any version."""
    arrays = safetensors.numpy.load(data)
    if _TREE in arrays:
        return Unpacker(arrays, trust)(json.loads(arrays[_TREE].tobytes()))
    from .. import _legacy

    return _legacy.upgraded_file(old_records(data, trust), as_predictor)


def old_records(data: bytes, trust: bool) -> Any:
    """The records of a file of an earlier format, as they stand."""
    from .. import _legacy

    arrays = safetensors.numpy.load(data)
    return Unpacker(arrays, trust, build=_legacy.Old)(json.loads(arrays["tree"].tobytes()))


def pack_learnware(learnware: Learnware, trust: bool) -> bytes:
    rows = (
        made_up_rows(learnware.schema, learnware.spec.points)
        if _is_users(learnware.model)
        else None
    )
    return _checked(learnware.model, learnware.name, trust, rows)


def save_predictor(path: Path, model: Any, trust: bool) -> None:
    owner = getattr(model, "mixture", model)
    has_users = owner is not None and any(map(_is_users, owner.models))
    data = _checked(model, "", trust, made_up_rows(owner.schema, None) if has_users else None)
    write_whole(path, header("predictor", checksum(data)) + data, durable=True)


def load_predictor(path: Path, trust: bool) -> Any:
    data = _after_header(path, "predictor")
    with parsing(path):
        model = unpack(data, trust)
        if not hasattr(model, "outputs"):
            raise ValueError("it holds no predictor")
        return model


def save_offer(path: Path, offer: Offer) -> None:
    data = pack(offer)
    write_whole(path, header("contribution", checksum(data)) + data, durable=True)


def load_offer(path: Path) -> Offer:
    data = _after_header(path, "contribution")
    with parsing(path):
        try:
            offer = unpack(data, trust=False)
        except ModelError as error:
            raise ValueError("it holds a model that is not built in, or cannot be read") from error
        models = [tested.model for tested in offer.models.values()]
        if not (isinstance(offer, Offer) and models and all(type(m) is Trained for m in models)):
            raise ValueError("it holds no site's built-in models")
        return offer


def _after_header(path: Path, kind: str) -> bytes:
    with path.open("rb") as file:
        key = read_header(file.readline(_LONGEST_HEADER), kind, path)
        data = file.read()
    if checksum(data) != key:
        raise DamagedFile(f"{path} is damaged: it does not match its checksum.")
    return data


def _checked(value: Any, name: str, trust: bool, rows: Dataset | None) -> bytes:
    """Pack a model or a predictor. A user's model must load again, and answer `rows` as before."""
    data = pack(value, packer := Packer(name, trust))
    if rows is None and not packer.has_users_model:
        return data

    def models_in(held: Any) -> dict[str, Model]:
        owner = getattr(held, "mixture", held)
        return {name: held} if name else dict(zip(owner.names, owner.models, strict=True))

    def difference(packed: bytes) -> str | None:
        try:
            loaded = unpack(packed, trust)
        except ModelError as error:
            return f"a stored model would not open again ({str(error).rstrip('.')})"
        if rows is None:
            return None
        stored = models_in(loaded)
        own = ((n, model) for n, model in models_in(value).items() if _is_users(model))
        return next(filter(None, (stored_difference(n, m, stored[n], rows) for n, m in own)), None)

    if (found := difference(data)) and trust:
        found = difference(data := pack(value, Packer(name, trust, pickles=True)))
    if found:
        advice = "" if trust else " Pass trust=True to pickle it instead."
        raise TypeError(f"Nothing was saved, because {found}.{advice}")
    return data


def _is_users(model: Model) -> bool:
    return isinstance(innermost(model), External)
