"""Heart disease in four hospitals, which recorded different columns."""

from pathlib import Path

import numpy as np
import pandas as pd

from . import files

TITLE, TASK = "Heart disease", "classification"
_FILE_OF = {
    "Cleveland": "cleveland",
    "Hungary": "hungarian",
    "Switzerland": "switzerland",
    "Long Beach": "va",
}
_COLUMNS = "age sex cp trestbps chol fbs restecg thalach exang oldpeak slope ca thal y"
_CODES = ["cp", "restecg", "thal"]


def paths() -> list[Path]:
    names = [f"processed.{name}.data" for name in _FILE_OF.values()]
    return [
        files.locate(["heart_disease"], name)
        or files.download("heart_disease", f"{files.UCI}heart-disease/{name}", None)
        for name in names
    ]


def tables() -> dict[str, pd.DataFrame]:
    """A hospital has a column if it filled it in for most patients. `y` is 1 for the sick."""
    hospitals = {}
    for hospital, path in zip(_FILE_OF, paths(), strict=True):
        table = pd.read_csv(path, names=_COLUMNS.split(), na_values="?")
        table = table.assign(chol=table["chol"].replace(0, np.nan), y=(table["y"] > 0).astype(int))
        table[_CODES] = table[_CODES].map("code {:.0f}".format, na_action="ignore")
        hospitals[hospital] = table.loc[:, table.notna().mean() > 0.5]
    return hospitals
