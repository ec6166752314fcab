"""Find the trained models that help with a new task, and reuse them.

The names in `__all__` are the public interface. Modules that start with an underscore, and
`anchorware.experiments`, which serves the book, may change in any release.
"""

from ._estimators import MarketClassifier, MarketRegressor
from ._market import Market
from ._predictor import Predictor
from ._result import SearchResult
from ._rkme import RKME, reweight
from ._tables.reading import read_table

__all__ = [
    "RKME",
    "Market",
    "MarketClassifier",
    "MarketRegressor",
    "Predictor",
    "SearchResult",
    "read_table",
    "reweight",
]
