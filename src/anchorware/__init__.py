"""Find the trained models that help with a new task, and reuse them.

The names in `__all__` are the public interface, with `anchorware.transfer` and
`anchorware.bounds`. Modules that start with an underscore may change in any release.
"""

from . import _old_names
from ._estimators import MarketClassifier, MarketRegressor
from ._index import Branch
from ._market import Market
from ._maths import RKME, reweight
from ._search import MarketView, Predictor, SearchResult
from ._tables import read_table
from ._workflow import Backtest, backtest

_old_names.keep_old_modules_importable()

__all__ = [
    "RKME",
    "Backtest",
    "Branch",
    "Market",
    "MarketClassifier",
    "MarketRegressor",
    "MarketView",
    "Predictor",
    "SearchResult",
    "backtest",
    "read_table",
    "reweight",
]
