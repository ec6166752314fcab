"""A stage's table on disk: a CSV file, and beside it a JSON file that says what made it."""

import hashlib
import io
import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import pandas as pd
from llvmlite.binding import get_host_cpu_name

from anchorware._util import write_whole

from ..cache import LIBRARY_VERSIONS
from ..datasets import files
from .stage import Stage


@dataclass(frozen=True)
class Provenance:
    stage: str
    version: int
    parameters: dict[str, Any]
    data_sha256: dict[str, str]
    table_sha256: str
    processor: str
    libraries: dict[str, str]


@dataclass(frozen=True)
class Results:
    """A folder of stored tables."""

    folder: Path

    def provenance(self, stage: Stage) -> Provenance | None:
        """That of the table with this stage's version and parameters, if there is one."""
        path = self.folder / f"{stage.file}.json"
        if not path.exists():
            return None
        found = Provenance(**json.loads(path.read_bytes()))
        matches = (found.version, found.parameters) == (stage.version, stage.parameters)
        return found if matches else None

    def has_other_data(self, stage: Stage) -> bool:
        """Whether the stage has a stored table, and this machine has other files than it had."""
        if (stored := self.provenance(stage)) is None:
            return False
        try:
            with files.without_downloads():
                return files.hashes(stage.paths()) != stored.data_sha256
        except files.MissingData:
            return False

    def read(self, stage: Stage) -> pd.DataFrame:
        provenance, path = self.provenance(stage), self.folder / f"{stage.file}.csv"
        if provenance is None:
            raise FileNotFoundError(f"{path} is missing or out of date: run `make refresh`.")
        content = path.read_bytes()
        if hashlib.sha256(content).hexdigest() != provenance.table_sha256:
            raise ValueError(f"{path} is not as its stage wrote it: restore it, or recompute it.")
        return _from_csv(content)

    def write(self, stage: Stage, table: pd.DataFrame) -> None:
        content = _to_csv(table)
        provenance = Provenance(
            stage=stage.name,
            version=stage.version,
            parameters=stage.parameters,
            data_sha256=files.hashes(stage.paths()),
            table_sha256=hashlib.sha256(content).hexdigest(),
            **this_machine(),
        )
        write_whole(self.folder / f"{stage.file}.csv", content)
        text = json.dumps(asdict(provenance), indent=1) + "\n"
        write_whole(self.folder / f"{stage.file}.json", text.encode())


def this_machine() -> dict[str, Any]:
    """What decides how sums are rounded. Where it is the same, so is every digit of a result."""
    return {"processor": get_host_cpu_name(), "libraries": LIBRARY_VERSIONS}


def as_stored(table: pd.DataFrame) -> pd.DataFrame:
    """The table with the digits and types that it has when read, so that both give one book."""
    return _from_csv(_to_csv(table))


def _to_csv(table: pd.DataFrame) -> bytes:
    return table.to_csv(index=False, float_format=_six_digits, lineterminator="\n").encode()


def _six_digits(value: float) -> str:
    """Counts stay whole, even in a column that gaps have made one of floats."""
    return f"{value:.0f}" if value.is_integer() else f"{value:.6g}"


def _from_csv(content: bytes) -> pd.DataFrame:
    return pd.read_csv(io.BytesIO(content), keep_default_na=False, na_values=[""])
