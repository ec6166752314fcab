"""Used cars in the United Kingdom: the price asked, partitioned by maker."""

from pathlib import Path

import numpy as np
import pandas as pd

from . import files
from .recipe import LABEL, MARKET, TEST, Prepared, cap_rows

TITLE = "UK cars"
PAGE = "https://www.kaggle.com/datasets/adityadesai13/used-car-dataset-ford-and-mercedes"
# Not `model`, which names the maker.
FEATURES = ["year", "transmission", "mileage", "fuelType", "tax", "mpg", "engineSize"]
# The files `cclass` and `focus` probably repeat listings of `merc` and `ford`.
_MAKERS = ("audi", "bmw", "ford", "hyundi", "merc", "skoda", "toyota", "vauxhall", "vw")
_SHARES = {MARKET: 0.6, LABEL: 0.2, TEST: 0.2}


def paths() -> list[Path]:
    return files.from_kaggle(TITLE, PAGE, ["used_cars/uk"], [f"{name}.csv" for name in _MAKERS])


def load() -> pd.DataFrame:
    """All listings, with the name of their file as `make`."""
    makers = (
        pd.read_csv(path).rename(columns={"tax(£)": "tax"}).assign(make=name)
        for name, path in zip(_MAKERS, paths(), strict=True)
    )
    return pd.concat(makers, ignore_index=True)


def prepare() -> Prepared:
    cars = load()
    source = f"{len(cars):,} listings of {len(_MAKERS)} makers"
    cars = cars.drop_duplicates()  # or a test row could also be a labelled one
    role = np.random.default_rng(0).choice(list(_SHARES), len(cars), p=[*_SHARES.values()])
    table = cars[FEATURES].assign(
        y=cars["price"], role=role, partition=cars["make"], group=cars["make"]
    )
    return Prepared(source, "regression", "RMSE", cap_rows(table), FEATURES)
