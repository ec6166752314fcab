"""Stand-ins for the modules that old pickles name. Their classes unpickle as `Old` records."""

from importlib.abc import Loader
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from .._model import Package
from .old import Old

# These modules and packages held classes in a release. No module of today may take such a name.
_MODULES = """
    _anchors _auto _blend _clustering _columns _compat _cover _divergence _encoder _encoding
    _estimators _index _learnware _local _market _market_prior _maths _models _packages _predictor
    _prior _result _reuse _rkme _search _selector _space _storage _store _targets _workflow _zoo
"""
# A class's kind of record is its name in lower case, except for these.
_KINDS = {
    "GroupModel": "scaled",
    "LocalModel": "local",
    "LogOdds": "log odds",
    "MarketExperts": "experts",
    "PartialSpec": "partial specification",
    "PriorMean": "mean",
}


class _Loader(Loader):
    def __init__(self, public: ModuleType) -> None:
        self._public = public

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__getattr__"] = self._class_named

    def _class_named(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        if name in self._public.__all__:
            return getattr(self._public, name)
        if name == "Package":
            return Package
        kind = _KINDS.get(name, name.lower())
        return type(name, (), {"__new__": lambda cls, *values: Old(kind, {})})


def old_module(name: str, public: ModuleType) -> ModuleSpec | None:
    """The stand-in for a former module of the package `public`, whose own names are kept."""
    is_former = name.split(".")[1] in _MODULES.split()
    return ModuleSpec(name, _Loader(public), is_package=True) if is_former else None
