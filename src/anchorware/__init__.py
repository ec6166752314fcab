"""Find the trained models that help with a new task, and reuse them.

The names in `__all__` are the public interface, with `anchorware.core`, `anchorware.bounds` and
`anchorware.transfer`. Modules that start with an underscore may change in any release.
"""

import sys
from importlib import import_module
from importlib.abc import MetaPathFinder
from importlib.machinery import ModuleSpec
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ._api import (
        Backtest,
        Checked,
        Contribution,
        Disclosure,
        Market,
        MarketPrior,
        MarketView,
        Predictor,
        SearchResult,
        backtest,
    )
    from ._api.estimators import MarketClassifier, MarketRegressor
    from ._catalog import Branch
    from ._select import Validation
    from ._tables import read_table
    from ._util import AnchorwareWarning
    from .core import RKME, reweight

__version__ = "0.4.0"

__all__ = [
    "RKME",
    "AnchorwareWarning",
    "Backtest",
    "Branch",
    "Checked",
    "Contribution",
    "Disclosure",
    "Market",
    "MarketClassifier",
    "MarketPrior",
    "MarketRegressor",
    "MarketView",
    "Predictor",
    "SearchResult",
    "Validation",
    "backtest",
    "read_table",
    "reweight",
]

# Each name is imported on first use, so that a program waits only for the libraries it needs.
_MODULE_OF = dict.fromkeys(__all__, "_api") | {
    "RKME": "core",
    "AnchorwareWarning": "_util",
    "Branch": "_catalog",
    "MarketClassifier": "_api.estimators",
    "MarketRegressor": "_api.estimators",
    "Validation": "_select",
    "read_table": "_tables",
    "reweight": "core",
}


class _UnknownModules(MetaPathFinder):
    """A private module that no other finder has is one that an old pickle names, or a mistake."""

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        if not name.startswith(f"{__name__}._"):
            return None
        return import_module("._legacy", __name__).old_module(name, sys.modules[__name__])


sys.meta_path.append(_UnknownModules())


def __getattr__(name: str) -> Any:
    if name in ("bounds", "core", "transfer"):
        return import_module(f".{name}", __name__)
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_MODULE_OF[name]}", __name__), name)


def __dir__() -> list[str]:
    return [*globals(), *__all__]
