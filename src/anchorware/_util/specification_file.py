"""The JSON file of a specification, in the format of the ``learnware`` package."""

import json
from collections.abc import Callable
from os import PathLike
from pathlib import Path
from typing import Any, TypeVar

from .atomic import write_whole
from .messages import warn
from .values import from_json, to_json

T = TypeVar("T")

_FILE_TYPE = "RKMETableSpecification"


def as_json(spec: Any) -> bytes:
    if spec.kernel is not None:
        raise ValueError("The file can hold only a Gaussian kernel, and not your own function.")
    content = {
        "z": spec.points.tolist(),
        "beta": spec.weights.tolist(),
        "gamma": spec.gamma,
        "num_points": spec.n_rows,
        "type": _FILE_TYPE,
    }
    if spec.fingerprint is not None:
        content["fingerprint"] = spec.fingerprint
    if spec.trained_on is not None:
        try:
            content["trained_on"] = to_json(spec.trained_on)
        except TypeError as error:
            warn(
                "unrecorded-columns",
                f"The file will not record the order and types of the columns. {error}",
            )
    return json.dumps(content).encode()


def write(spec: Any, path: str | PathLike[str]) -> None:
    write_whole(Path(path).expanduser(), as_json(spec))


def read(kind: Callable[..., T], path: str | PathLike[str]) -> T:
    try:
        content = json.loads(Path(path).expanduser().read_bytes())
        if content.get("type", _FILE_TYPE) != _FILE_TYPE:
            raise ValueError(f"its type is {content['type']!r}, not {_FILE_TYPE!r}")
        optional = content.get("num_points"), content.get("fingerprint")
        trained_on = from_json(content.get("trained_on"))
        return kind(content["z"], content["beta"], content["gamma"], *optional, trained_on)
    except KeyError as error:
        raise ValueError(f"{path} is not a specification: it has no {error}.") from error
    except (ValueError, TypeError, AttributeError) as error:
        raise ValueError(f"{path} is not a specification: {error}") from error
