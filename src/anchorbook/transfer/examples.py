"""Small regression tasks that come with packages, so that a chapter's examples need no download."""

import pandas as pd
from sklearn.datasets import load_wine

from ..datasets import flights

_FLIGHT_INPUTS = ["distance", "month", "hour", "dep_delay"]
_N_FLIGHTS = 1000


def flights_task(target: str) -> tuple[pd.DataFrame, pd.Series]:
    rows = flights.load().dropna(subset=target).sample(_N_FLIGHTS, random_state=0)
    return rows[_FLIGHT_INPUTS], rows[target]


def wine_task() -> tuple[pd.DataFrame, pd.Series]:
    """A wine's alcohol from its twelve other measurements."""
    wines = load_wine(as_frame=True).data
    return wines.drop(columns="alcohol"), wines["alcohol"]
