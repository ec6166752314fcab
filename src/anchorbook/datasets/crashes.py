"""Car crashes in the United States: who died, partitioned by the survey's sampling unit."""

from pathlib import Path

import numpy as np
import pandas as pd

from . import files
from .recipe import LABEL, MARKET, TEST, Prepared, cap_rows

TITLE = "Crashes"
URL = "https://vincentarelbundock.github.io/Rdatasets/csv/DAAG/nassCDS.csv"
# Not `injSeverity`, which gives death away, nor `weight`, which depends on severity.
FEATURES = [
    *("speed", "airbag", "seatbelt", "frontal", "sex"),
    *("ageOFocc", "yearacc", "yearVeh", "occRole", "deploy"),
]
_SPEEDS = ("1-9km/h", "10-24", "25-39", "40-54", "55+")
_SHARES = {MARKET: 0.5, LABEL: 0.2, TEST: 0.3}


def paths() -> list[Path]:
    return [files.locate(["crashes"], "nassCDS.csv") or files.download("crashes", URL, None)]


def load() -> pd.DataFrame:
    """One row an occupant, with its sampling `unit` and the rank of its band of `speed`."""
    occupants = pd.read_csv(paths()[0])
    speed = occupants["dvcat"].map({band: rank for rank, band in enumerate(_SPEEDS)})
    return occupants.assign(speed=speed, unit=occupants["caseid"].str.split(":").str[0])


def prepare() -> Prepared:
    occupants = load()
    # The occupants of one crash share a fate, so they share a role. Case numbers start anew yearly.
    case = occupants["caseid"].str.rsplit(":", n=1).str[0]
    crash = occupants.groupby(["yearacc", case]).ngroup()
    roles = np.random.default_rng(0).choice(list(_SHARES), crash.max() + 1, p=[*_SHARES.values()])
    unit = "unit-" + occupants["unit"]
    table = occupants[FEATURES].assign(
        y=occupants["dead"], role=roles[crash], partition=unit, group=unit
    )
    source = f"{len(table):,} occupants of nassCDS"
    return Prepared(source, "classification", "log loss", cap_rows(table), FEATURES)
