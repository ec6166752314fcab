"""Markets and predictors in files, at URLs and in pickles.

No stored model runs code unless it is trusted.
"""

from .exporting import write_package
from .files import HEAD
from .history import History
from .packing import load_offer, load_predictor, save_offer, save_predictor
from .pickles import (
    as_state,
    attributes_but,
    market_from,
    market_state,
    predictor_from,
    result_from,
)
from .records import register
