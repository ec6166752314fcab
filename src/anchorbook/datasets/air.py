"""Beijing's air: fine particles at twelve stations, hour by hour, partitioned by station."""

import zipfile
from pathlib import Path

import numpy as np
import pandas as pd

from . import files
from .recipe import GAP, LABEL, MARKET, TEST, Prepared, cap_rows

TITLE = "Air"
URL = files.UCI + "00501/PRSA2017_Data_20130301-20170228.zip"
FEATURES = [
    *("PM10", "SO2", "NO2", "CO", "O3"),
    *("TEMP", "PRES", "DEWP", "RAIN", "wd", "WSPM", "month", "hour"),
]
# Stations share their weather, so no developer sees an hour from this day on.
USERS_YEAR = pd.Timestamp("2016-03-01")

_STATIONS = (
    *("Aotizhongxin", "Changping", "Dingling", "Dongsi", "Guanyuan", "Gucheng"),
    *("Huairou", "Nongzhanguan", "Shunyi", "Tiantan", "Wanliu", "Wanshouxigong"),
)
_NAMES = [f"PRSA_Data_{station}_20130301-20170228.csv" for station in _STATIONS]


def paths() -> list[Path]:
    """The stations' files if all are here, else the publisher's zip of them."""
    found = [path for name in _NAMES if (path := files.locate(["beijing_air"], name))]
    if len(found) == len(_NAMES):
        return found
    archive = files.locate(["beijing_air"], URL.rsplit("/", 1)[1])
    # We know of no published hash. The zip's own checksums are verified as it is read.
    return [archive or files.download("beijing_air", URL, None)]


def load() -> pd.DataFrame:
    """Every station's hours, with a `date` made from the year, month, day and hour."""
    found = paths()
    if found[0].suffix == ".zip":
        with zipfile.ZipFile(found[0]) as archive:
            members = sorted(name for name in archive.namelist() if Path(name).name in _NAMES)
            stations = [pd.read_csv(archive.open(name)) for name in members]
    else:
        stations = [pd.read_csv(path) for path in found]
    hours = pd.concat(stations, ignore_index=True)
    return hours.assign(date=pd.to_datetime(hours[["year", "month", "day", "hour"]]))


def measured_hours() -> tuple[pd.DataFrame, str]:
    """The hours with a target, as a recipe's table without roles, and their source."""
    hours = load()
    source = f"{len(hours):,} hours of {hours['station'].nunique()} stations"
    hours = hours.dropna(subset="PM2.5")
    station = hours["station"]
    table = hours[[*FEATURES, "date"]].assign(y=hours["PM2.5"], partition=station, group=station)
    return table, source


def prepare() -> Prepared:
    table, source = measured_hours()
    # Users label random hours of one week and are tested on the next, with a day between.
    day = (table["date"] - USERS_YEAR).dt.days
    periods = [day < 0, (day % 14).between(1, 6), day % 14 >= 8]
    table = table.assign(role=np.select(periods, [MARKET, LABEL, TEST], GAP))
    return Prepared(source, "regression", "RMSE", cap_rows(table), FEATURES)
