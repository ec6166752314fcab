"""The public classes. Each is a thin front for the layers before it, and has the users' docs."""

from .backtesting import backtest
from .contribution import Contribution
from .disclosure import Disclosure
from .drift import LEAST_ROWS_TO_CHECK, RECENT_ROWS, Checked, check_classes, check_numbers
from .market import Market
from .market_prior import MarketPrior
from .market_view import MarketView
from .predictor import Predictor
from .result import SearchResult
from .standings import Backtest
