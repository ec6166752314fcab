"""The fourteen UCI regression tasks of the transfer paper."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import pandas as pd

from . import files

_SPACES = partial(pd.read_csv, sep=r"\s+", header=None)
_SEMICOLONS = partial(pd.read_csv, sep=";")


@dataclass(frozen=True)
class File:
    """`targets` maps task names to column positions. All other columns but `ignored` are inputs."""

    family: str
    address: str
    sha256: str
    read: Callable[[Path], pd.DataFrame]
    targets: dict[str, int]
    ignored: tuple[int, ...] = ()
    subject: int | None = None

    def path(self) -> Path:
        found = files.locate(["uci_regression"], self.address.rsplit("/", 1)[1])
        return found or files.download("uci_regression", files.UCI + self.address, self.sha256)


FILES = [
    File(
        "concrete",
        "concrete/compressive/Concrete_Data.xls",
        "710076c66b9ca3f8050e7942f3dcbdbe04013534daeb0077ffd3079a52d8e0c4",
        pd.read_excel,
        {"concrete": 8},
    ),
    File(
        "wine",
        "wine-quality/winequality-red.csv",
        "4a402cf041b025d4566d954c3b9ba8635a3a8a01e039005d97d6a710278cf05e",
        _SEMICOLONS,
        {"wine red": 11},
    ),
    File(
        "wine",
        "wine-quality/winequality-white.csv",
        "76c3f809815c17c07212622f776311faeb31e87610d52c26d87d6e361b169836",
        _SEMICOLONS,
        {"wine white": 11},
    ),
    File(
        "o-ring",
        "space-shuttle/o-ring-erosion-only.data",
        "1e46f601ae20a893d4ab92d82cf7f24905b6e3bc14189d4990f66cc617009ede",
        _SPACES,
        {"o-ring erosion": 1},
    ),
    File(
        "o-ring",
        "space-shuttle/o-ring-erosion-or-blowby.data",
        "7f38e97b501414fe1c08dfef29432065f0114ed997f5099ce28036086ef1c236",
        _SPACES,
        {"o-ring blowby": 1},
    ),
    File(
        "slump",
        "concrete/slump/slump_test.data",
        "78cea9fbb28ad8fc17f389e216e724dc04642c6c363143e67f6bcb97e74525ee",
        pd.read_csv,
        {"slump": 8, "slump flow": 9, "slump strength": 10},
        ignored=(0,),
    ),
    File(
        "parkinsons",
        "parkinsons/telemonitoring/parkinsons_updrs.data",
        "f2c7d5025dec4e92e7feae367a5f7ccf58789a10ac6b54bdf15976c599f9dd39",
        pd.read_csv,
        {"parkinsons motor": 4, "parkinsons total": 5},
        ignored=(0,),
        subject=0,
    ),
    File(
        "airfoil",
        "00291/airfoil_self_noise.dat",
        "74c75fd71783f1e6b71f8a622b993dc592897a97cd689c5090a07147a1b097b3",
        _SPACES,
        {"airfoil": 5},
    ),
    File(
        "energy",
        "00242/ENB2012_data.xlsx",
        "0089fcffc1415e41e2ff63730cca5280efe54fc43d722dfde1b0aaa808e35dc4",
        pd.read_excel,
        {"energy heating": 8, "energy cooling": 9},
    ),
    File(
        "yacht",
        "00243/yacht_hydrodynamics.data",
        "00dfecc0fc01ddd4c90b558a3ac11b246df8ebcfea130724223475a9a67f0ea1",
        _SPACES,
        {"yacht": 6},
    ),
]
FILE_OF = {task: file for file in FILES for task in file.targets}


def load(task: str) -> tuple[pd.DataFrame, pd.Series, pd.Series]:
    """Inputs, target, and for each row the unit that a split must keep whole."""
    file = FILE_OF[task]
    table = file.read(file.path()).dropna(how="all").dropna(how="all", axis=1)
    X = table.drop(columns=table.columns[[*file.targets.values(), *file.ignored]])
    # Some files repeat rows, which must not fall on both sides of a split.
    units = (
        X.groupby(list(X.columns)).ngroup() if file.subject is None else table.iloc[:, file.subject]
    )
    return X, table.iloc[:, file.targets[task]], units
