"""What the user asked for, at the command line or through papermill, checked before any work."""

import ast
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from inspect import signature
from pathlib import Path
from typing import Any

from .._data import ROLES, TASKS, fold
from .._tables import ENDINGS, read_table
from .._util import MIN_ROWS, check_choice, check_count

# These are the values of --method. The first is the default search.
MARKET = "market"
METHODS = MARKET, "pooled", "adapted", "local", "constant"
_FILES = ("table", "labelled", "predict", "actual")
_READ_OPTIONS = [
    name for name in signature(read_table).parameters if name not in ("path", "expect")
]


@dataclass(frozen=True)
class Job:
    """The options of one command, checked.

    `roles` names the columns of any time, groups, weight and exposure, under those keys. The
    columns in `remembered` came from the market and not the user, so a file may lack them.
    `site` names the one site whose rows the table holds, if the command runs at that site.
    """

    tables: list[Path]
    roles: dict[str, str]
    target: str = ""
    split: list[str] = field(default_factory=list)
    ignore: Sequence[str] = ()
    labelled: Sequence[Path] = ()
    predict: Path | None = None
    market: str = ""
    task: str = ""
    embed: dict[str, str] = field(default_factory=dict)
    models_per_group: int = 3
    jobs: int = -1
    read_options: dict[str, Any] = field(default_factory=dict)
    output: Path = Path("output")
    predictions_format: str = "csv"
    method: str = MARKET
    quantiles: Sequence[float] = ()
    suggest: int = 0
    positive: str = ""
    replace: bool = False
    seed: int = 0
    min_rows: int = MIN_ROWS
    no_pooling: bool = False
    site: str = ""
    is_example: bool = False
    remembered: Sequence[str] = ()
    command: str = ""

    @classmethod
    def of(cls, table: Any = "", **options: Any) -> "Job":
        """A job from raw options: papermill makes the name 2024 a number, and a list text."""
        roles = {role: name for role in ROLES if (name := _text(options.pop(role, "")))}
        job = cls(
            existing_files(table), roles, **{n: _READERS[n](value) for n, value in options.items()}
        )
        job._check()
        return job

    def table_options(self) -> list[str]:
        """The command-line arguments that name the tables and say what their columns are."""
        options = [("table", str(path)) for path in self.tables] + [("target", self.target)]
        options += [(name, ",".join(getattr(self, name))) for name in ("split", "ignore")]
        options += [*self.roles.items(), ("task", self.task)]
        options += [("embed", f"{column}={model}") for column, model in self.embed.items()]
        options += [("min-rows", str(self.min_rows) * (self.min_rows != MIN_ROWS))]
        options += [("read-options", repr(self.read_options) if self.read_options else "")]
        return [word for name, value in options if value for word in (f"--{name}", value)]

    def options(self) -> list[str]:
        """The command-line arguments that would repeat this job."""
        options: list[tuple[str, Any]] = [("labelled", path) for path in self.labelled]
        options += [("quantiles", ",".join(map(str, self.quantiles)))]
        options += [("predictions-format", self.predictions_format)]
        names = "predict market suggest positive method models_per_group seed jobs output"
        options += [(name.replace("_", "-"), getattr(self, name)) for name in names.split()]
        words = [word for name, value in options if value for word in (f"--{name}", str(value))]
        return [
            *self.table_options(),
            *words,
            *["--replace"] * self.replace,
            *["--no-pooling"] * self.no_pooling,
        ]

    def check_spares_inputs(self, name: str) -> None:
        for path in filter(None, (*self.tables, *self.labelled, self.predict)):
            if path.resolve() == (self.output / name).resolve():
                raise ValueError(f"The output would replace {path}. Choose another folder.")

    def _check(self) -> None:
        if not self.tables and not self.market:
            raise ValueError(
                "Give a table or a market. With both, the table's sites join the market."
            )
        trains = bool(self.tables) and not self.market
        needed = {"target": trains, "split": trains and len(self.tables) == 1 and not self.site}
        needed["predict"] = bool(self.suggest or self.quantiles)
        if absent := [name for name, is_so in needed.items() if is_so and not getattr(self, name)]:
            raise ValueError(f"These options are needed too: {', '.join(absent)}.")
        if self.market and (self.min_rows != MIN_ROWS or self.no_pooling):
            raise ValueError(
                "A saved market keeps the min-rows and the pooling that it was made with."
            )
        if self.target and fold(self.target) in map(fold, self.not_features):
            raise ValueError(
                f"The target {self.target!r} cannot also be the split, time, groups, weight or "
                "exposure, or be ignored."
            )
        for what, paths in {"table": self.tables, "labelled file": self.labelled}.items():
            if len({path.resolve() for path in paths}) < len(paths):
                raise ValueError(f"One {what} is given twice.")
        if self.output.exists() and not self.output.is_dir():
            raise ValueError(f"The output must be a folder, and {self.output} is a file.")
        self.check_spares_inputs(self.predictions)

    @property
    def predictions(self) -> str:
        return f"predictions.{self.predictions_format}"

    @property
    def unread(self) -> list[str]:
        """The ignored columns that have no role."""
        return [name for name in self.ignore if name not in (*self.split, *self.roles.values())]

    @property
    def not_features(self) -> list[str]:
        return [*self.split, *self.ignore, *self.roles.values()]


def names_in(value: Any) -> list[str]:
    if isinstance(value, list | tuple):
        return [str(name) for name in value]
    return [name.strip() for name in _text(value).split(",") if name.strip()]


def options_for(read_options: Mapping[str, Any], file: str) -> dict[str, Any]:
    """The `read_table` options for one kind of file: the shared ones, and those under its name."""
    shared = {name: value for name, value in read_options.items() if name not in _FILES}
    return shared | read_options.get(file, {})


def _quantiles(given: Any) -> list[float]:
    with suppress(ValueError):
        quantiles = [float(text) for text in names_in(given)]
        if all(0 < each < 1 for each in quantiles):
            return sorted(set(quantiles))
    raise ValueError(f"quantiles must lie between 0 and 1, such as 0.5,0.95; got {given}.")


def _models_by_column(given: Any) -> dict[str, str]:
    pairs = [text.partition("=") for text in names_in(given)]
    if not all(column and model for column, _, model in pairs):
        raise ValueError(
            f"embed must look like photo=facebook/dinov2-small; got {names_in(given)}."
        )
    return {column.strip(): model.strip() for column, _, model in pairs}


def _text(value: Any) -> str:
    return "" if value is None else str(value)


def existing_files(value: Any) -> list[Path]:
    values = value if isinstance(value, list | tuple) else [value]
    return [path for path in map(existing_file, values) if path]


def existing_file(value: Any) -> Path | None:
    if not _text(value):
        return None
    if not (path := Path(str(value)).expanduser()).is_file():
        raise FileNotFoundError(f"There is no file {path}.")
    return path


def read_options_in(given: Any) -> dict[str, Any]:
    try:
        options = dict(
            (ast.literal_eval(given) if given and isinstance(given, str) else given) or {}
        )
    except (SyntaxError, TypeError, ValueError):
        raise ValueError(f"read_options must look like {{'decimal': ','}}; got {given}") from None
    for name, value in options.items():
        for option in value if name in _FILES and isinstance(value, Mapping) else [name]:
            check_choice(option, "An option in read_options", _READ_OPTIONS)
    return options


# How each option's raw value is checked, and becomes the `Job`'s field of that name.
_READERS: dict[str, Callable[[Any], Any]] = {
    **dict.fromkeys(["target", "market", "positive", "command"], _text),
    **dict.fromkeys(["split", "ignore"], names_in),
    **dict.fromkeys(["replace", "no_pooling", "is_example"], bool),
    **{name: partial(check_count, name=name) for name in ("models_per_group", "min_rows")},
    **{name: partial(check_count, name=name, least=0) for name in ("suggest", "seed")},
    "labelled": existing_files,
    "predict": existing_file,
    "task": lambda task: check_choice(task, "task", TASKS) if task else "",
    "embed": _models_by_column,
    "jobs": lambda jobs: jobs if jobs == -1 else check_count(jobs, "jobs"),
    "read_options": read_options_in,
    "output": lambda folder: Path(str(folder)).expanduser(),
    "predictions_format": lambda name: check_choice(f".{name}", "predictions_format", ENDINGS)[1:],
    "method": partial(check_choice, name="method", choices=METHODS),
    "quantiles": _quantiles,
    "site": lambda name: _text(name).strip(),
}
