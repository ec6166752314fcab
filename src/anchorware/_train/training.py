"""What a user has asked to be trained, before any row is read."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from importlib.util import find_spec
from typing import Any

from .._data import TASKS, Roles, Tables, prepared_tables, with_people
from .._model import FAMILIES
from .._util import MIN_ROWS, check_choice, check_count, warn
from .site_models import Kind


@dataclass(frozen=True)
class Plan:
    """Which `families` of models to train for each site, and where. Rows may be `pooled`."""

    families: Any
    models_per_site: int
    n_jobs: int | None = -1
    scheduler: str | None = None
    progress: bool = False
    pooled: bool = True

    @property
    def kinds(self) -> list[Kind]:
        """The families take turns, each going through its settings."""
        count = len(self.families)
        return [(self.families[i % count], i // count) for i in range(self.models_per_site)]

    def checked(self) -> "Plan":
        """The plan of a user's arguments, in which the families may be None."""
        check_count(self.models_per_site, "models_per_group")
        return replace(self, families=_available_families(self.families))


@dataclass(frozen=True)
class Training:
    """How tables become sites' learnwares. The fields are the arguments of `Market.from_table`."""

    task: str
    roles: Roles
    plan: Plan
    link: str | None = None
    embed: Any = None
    seed: int = 0
    min_rows: int = MIN_ROWS

    def __post_init__(self) -> None:
        check_choice(self.task, "task", TASKS)
        check_count(self.min_rows, "min_rows")
        if self.link is not None:
            links = ("identity", "log") if self.task == "regression" else ("logit",)
            check_choice(self.link, f"The link for {self.task}", links)

    def prepared(self, given: Any) -> tuple[Tables, list[Hashable]]:
        """A table, or a dict of tables by name, prepared, and the columns to learn from."""
        return prepared_tables(given, self.task, self.roles, self.embed)

    def with_people(self, tables: Tables, features: Sequence[Hashable], when: str = "") -> Tables:
        return with_people(tables, features, self.roles, self.task, self.min_rows, when=when)


def _available_families(families: Sequence[str] | None) -> list[str]:
    has_torch = find_spec("torch") is not None
    if families is None:
        if not has_torch:
            warn("no-torch", "torch is not installed, so the market gets no MLPs.")
        return [family for family in FAMILIES if has_torch or family != "mlp"]
    families = [families] if isinstance(families, str) else list(families)
    if not families:
        raise ValueError("families is empty.")
    if "mlp" in families and not has_torch:
        raise ImportError("The family 'mlp' needs torch: install the 'torch' extra.")
    return [check_choice(family, "A family", FAMILIES) for family in dict.fromkeys(families)]
