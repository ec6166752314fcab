"""Beijing's air for a station that has just opened: its first hours, and the date as a column."""

import pandas as pd

from . import air
from .recipe import LABEL, MARKET, Prepared, cap_rows

TITLE = "Air, first hours"
paths = air.paths


def prepare() -> Prepared:
    """Every hour of the last year is kept, since each user divides them at its own opening."""
    table, source = air.measured_hours()
    is_past = table["date"] < air.USERS_YEAR
    parts = [cap_rows(table[is_past].assign(role=MARKET)), table[~is_past].assign(role=LABEL)]
    rows = pd.concat(parts, ignore_index=True)
    return Prepared(source, "regression", "RMSE", rows, [*air.FEATURES, "date"])
