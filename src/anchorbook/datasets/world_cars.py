"""Used cars in the United Kingdom and in three Indian listings, each with its own columns.

Columns that mean the same get one name and one unit. Prices stay in pounds, lakhs or rupees.
"""

from pathlib import Path

import pandas as pd

from . import cars, files

TITLE, TASK = "UK and Indian cars", "regression"
PAGE = "https://www.kaggle.com/datasets/nehalbirla/vehicle-dataset-from-cardekho"
_MOST_OF_A_MAKER = 2000
_MILES_A_KM, _MPG_A_KMPL = 0.621371, 2.82481
# For each file, our name for each column that is kept. A car's own name would be an identifier.
_INDIAN = {
    "car_data.csv": {
        "Selling_Price": "y", "Year": "year", "Kms_Driven": "mileage", "Fuel_Type": "fuelType",
        "Transmission": "transmission", "Seller_Type": "seller", "Present_Price": "price new",
        "Owner": "earlier owners",
    },
    "car_details_v3.csv": {
        "selling_price": "y", "year": "year", "km_driven": "mileage", "fuel": "fuelType",
        "transmission": "transmission", "seller_type": "seller", "owner": "owner",
        "mileage (kmpl)": "mpg", "engine (CC)": "engineSize", "max_power (bhp)": "power",
    },
    "car_details_v4.csv": {
        "Price": "y", "Year": "year", "Kilometer": "mileage", "Fuel Type": "fuelType",
        "Transmission": "transmission", "Owner": "owner", "Engine": "engineSize",
        "Max Power": "power", "Drivetrain": "drivetrain", "Fuel Tank Capacity": "tank",
    },
}  # fmt: skip
_TO_OUR_UNIT = {"mileage": _MILES_A_KM, "mpg": _MPG_A_KMPL, "engineSize": 1e-3, "power": 1.0}


def paths() -> list[Path]:
    indian = files.from_kaggle("Indian cars", PAGE, ["used_cars/india"], list(_INDIAN))
    return [*indian, *cars.paths()]


def tables() -> dict[str, pd.DataFrame]:
    """The UK's has a column `make` to split by."""
    uk = cars.load().drop_duplicates().sample(frac=1, random_state=0)
    uk = uk.groupby("make").head(_MOST_OF_A_MAKER).rename(columns={"price": "y"})
    listings = {"UK": uk[[*cars.FEATURES, "make", "y"]]}
    for number, (names, path) in enumerate(zip(_INDIAN.values(), paths(), strict=False), 1):
        table = pd.read_csv(path).drop_duplicates()[list(names)].rename(columns=names)
        for name in table.columns.intersection(list(_TO_OUR_UNIT)):
            numbers = table[name].astype(str).str.extract(r"(\d+\.?\d*)")[0]  # as in "1198 cc"
            table[name] = numbers.astype(float) * _TO_OUR_UNIT[name]
        if "owner" in table:
            table["owner"] = table["owner"].str.split().str[0]
        listings[f"India {number}"] = table.dropna(subset="y")
    return listings
