"""Covertype: the forest cover of 30 m cells, partitioned by soil."""

from pathlib import Path

import numpy as np
import pandas as pd

from . import files
from .recipe import Prepared, cap_rows, roles_in_order

TITLE = "Covertype"
URL = files.UCI + "covtype/covtype.data.gz"
SHA256 = "614360d0257557dd1792834a85a1cdebfadc3c4f30b011d56afee7ffb5b15771"
_CONTENT_SHA256 = "0a9371cef7c964b5475d6053cc3e0894a5aa6f65ad1ed3ecb01c45aa96217945"

MEASURES = [
    *("elevation", "aspect", "slope", "to_water", "above_water", "to_road"),
    *("shade_9am", "shade_noon", "shade_3pm", "to_fire"),
]
_N_SOILS, _STRETCHES = 30, 10


def paths() -> list[Path]:
    found = files.locate(["covertype"], "covtype.data")
    return [found or files.download("covertype", URL, SHA256)]


def load() -> pd.DataFrame:
    """The ten measures, `wilderness`, `soil` and `cover`, in the file's order."""
    (path,) = paths()
    values = pd.read_csv(path, header=None, dtype=np.int32).to_numpy()
    if values.shape[1] != 55:
        raise ValueError(f"{path} has {values.shape[1]} columns, and Covertype has 55.")
    return pd.DataFrame(values[:, :10], columns=MEASURES).assign(
        wilderness=pd.Categorical(values[:, 10:14].argmax(axis=1) + 1),
        soil=values[:, 14:54].argmax(axis=1) + 1,
        cover=values[:, 54],
    )


def prepare() -> Prepared:
    cells = load()
    whole = _CONTENT_SHA256 in files.hashes(paths()).values()
    source = f"UCI's {'whole file' if whole else 'layout, but not its file'}, {len(cells):,} rows"
    cells = cells[cells["soil"].isin(cells["soil"].value_counts().index[:_N_SOILS])]
    # Neighbours in the file are neighbours on the ground, so split each soil in stretches.
    role = pd.Series("", index=cells.index, dtype=object)
    block = pd.Series(0, index=cells.index)
    for index in cells.groupby("soil").groups.values():
        for stretch in np.array_split(np.asarray(index), _STRETCHES):
            role[stretch] = roles_in_order(len(stretch), gap=len(stretch) // 30)
            block[stretch] = stretch[0]
    soil = cells["soil"].map("soil-{:02d}".format)
    table = cells.assign(y=cells["cover"], role=role, partition=soil, group=soil, block=block)
    features = [*MEASURES, "wilderness"]
    return Prepared(source, "classification", "error", cap_rows(table), features)
