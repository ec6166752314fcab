"""Opening what formats 1 to 3 stored. This is imported only when such a file or pickle is met.

Old files and pickles are first read as plain `Old` records, and then upgraded to today's objects.
The default search's predictors of formats 1 and 2 cannot be, so frozen code evaluates them.
"""

from .dated import Dated
from .forest import Forest
from .frozen import FrozenPredictor
from .markets import pickled_market, saved_catalogue
from .old import Old
from .old_modules import old_module
from .predictors import pickled_predictor, pickled_result, upgraded_file

# What has no successor is saved again as these records.
RECORDS: dict[str, tuple[type, str]] = {
    "old predictor": (FrozenPredictor, "schema names models classes shown reuser"),
    "dated": (Dated, "within beyond dates first last"),
    "forest": (Forest, "roots branches features thresholds values depth"),
    "old record": (Old, "record fields"),
}
