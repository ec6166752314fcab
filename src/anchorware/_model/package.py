"""The model in a zip file of the `learnware` package."""

import importlib.util
import io
import sys
import tempfile
import uuid
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from .._util import Array
from ..core import RKME

_TABLE_SPECIFICATIONS = ("RKMETableSpecification", "RKMEStatSpecification")
_MOST_BYTES = 2 * 1024**3


@dataclass(frozen=True)
class Package:
    """The model in a zip file. Its code first runs when it predicts. It is stored as the zip."""

    data: bytes

    def predict(self, X: Any) -> Array:
        outputs = self._model.predict(np.array(X, float))
        return np.asarray(outputs.detach().cpu() if hasattr(outputs, "detach") else outputs)

    @property
    def spec(self) -> RKME:
        """The package's specification, on raw numbers and under its own kernel."""
        for listed in self._settings.get("stat_specifications") or ():
            if listed.get("class_name") in _TABLE_SPECIFICATIONS:
                return RKME.load(self._root / listed["file_name"])
        raise ValueError("its learnware.yaml lists no specification of a table")

    def __reduce__(self) -> tuple[Any, ...]:
        return Package, (self.data,)

    def __repr__(self) -> str:
        return f"Package({len(self.data):,} bytes)"

    @cached_property
    def _folder(self) -> tempfile.TemporaryDirectory[str]:
        """The unpacked files. They last as long as the model, which may read them at any time."""
        folder = tempfile.TemporaryDirectory()
        with zipfile.ZipFile(io.BytesIO(self.data)) as archive:
            if sum(member.file_size for member in archive.infolist()) > _MOST_BYTES:
                raise ValueError(f"it holds over {_MOST_BYTES / 1024**3:g} GiB")
            archive.extractall(folder.name)
        return folder

    @cached_property
    def _root(self) -> Path:
        """The folder with learnware.yaml, which is one level down if a whole folder was zipped."""
        top = Path(self._folder.name)
        found = [*top.glob("learnware.yaml"), *top.glob("*/learnware.yaml")]
        if not found:
            raise ValueError("it holds no learnware.yaml")
        return found[0].parent

    @cached_property
    def _settings(self) -> dict[str, Any]:
        import yaml

        class Loader(yaml.SafeLoader):
            """Plain data, and the tuples that `learnware` writes for shapes."""

        Loader.add_constructor(
            "tag:yaml.org,2002:python/tuple",
            lambda self, node: tuple(self.construct_sequence(node)),
        )
        return yaml.load((self._root / "learnware.yaml").read_bytes(), Loader)

    @cached_property
    def _model(self) -> Any:
        settings = self._settings.get("model") or {}
        name, path = f"learnware_{uuid.uuid4().hex}", settings.get("module_path", "__init__.py")
        found = importlib.util.spec_from_file_location(name, self._root / path)
        if found is None or found.loader is None:
            raise ValueError(f"its model's file {path!r} is not a Python module")
        sys.modules[name] = module = importlib.util.module_from_spec(found)
        with _learnware_importable():
            found.loader.exec_module(module)
            build = getattr(module, settings.get("class_name", "Model"))
            return build(**settings.get("kwargs") or {})


class _BaseModel:
    """A stand-in for `learnware`'s BaseModel, which is all that a package's model imports of it."""

    def __init__(self, input_shape: tuple[int, ...], output_shape: tuple[int, ...]) -> None:
        self.input_shape, self.output_shape = input_shape, output_shape


@contextmanager
def _learnware_importable() -> Iterator[None]:
    """Provide a stub of `learnware` if it is not installed: its dependencies are heavy and old."""
    if "learnware" in sys.modules or importlib.util.find_spec("learnware"):
        yield
        return
    names = ("learnware", "learnware.model", "learnware.model.base")
    top, model, base = modules = [ModuleType(name) for name in names]
    vars(top).update(model=model)
    vars(model).update(base=base, BaseModel=_BaseModel)
    vars(base).update(BaseModel=_BaseModel)
    sys.modules.update(zip(names, modules, strict=True))
    try:
        yield
    finally:
        for name in names:
            del sys.modules[name]
