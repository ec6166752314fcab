"""The run that each chapter's prose describes, and the stages that the chapter reads."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from inspect import signature
from typing import Any

from . import paper
from .bench.method import MethodTrials
from .bench.worked import worked_methods
from .columns.real import RealColumns
from .columns.scenarios import FewerColumns, OwnColumns
from .columns.stages import ColumnSearches, PooledWithGaps
from .content import tables as content
from .content.stages import ContentTable, PlainReuse, RidersByDate
from .evaluation.methods import LocalProcess, LocalRivals, Searches
from .evaluation.sites import PooledRivals, SearchesWithIntervals
from .scale.stages import ExhaustiveSearches, IndexedSearches, Variety
from .service.ahead import Ahead, Forecasters
from .service.calendars import CALENDARS
from .service.over_time import Alarms, QuantileRival, Quantiles
from .service.series import DAILY, Series, WeeklyUnits
from .service.tables import ChosenLabels, InService, KnownSites, KnownSitesRival, Updates
from .stages.stage import Stage
from .study.ablations import PaperAblation
from .study.auto import Calibration, DefaultAblation, DefaultSearch, UngroupedSearch
from .study.diagnostics import FavouredTarget
from .study.digits import Digits
from .study.facts import Clusters, Facts
from .study.markets import DATASETS, FIRST_FIVE, Study
from .study.protocol import Methods
from .study.rivals import PooledModels, PooledWithSite
from .study.settings import SETTINGS, ChosenSettings
from .study.tuning import Tuning
from .suite.tables import DRAWS, RECIPES, SuiteTable
from .suite.without_rows import Membership, MergedSearches, RivalsWithoutRows
from .transfer import stages as transfer
from .transfer.study import Design

# A test holds these to the chapters' defaults. They are kept apart from them because a reader who
# edits a default has made another run. Parameters that cannot change a result are left out.
DESCRIBED: dict[str, dict[str, Any]] = {
    "rkme": {"n_rows": 1500, "size": 20, "gamma": 0.5, "seed": 0},
    "score": {"n_labels": 60, "gamma": 1.0, "U": 1.0, "seed": 0},
    "anchors": {"n_sites": 12, "models_per_site": 12, "n_anchors": 12, "seed": 0},
    "bounds": {"n_trials": 400, "repeats": 12, "delta": 0.05, "seed": 0},
    "table1_digits": {"n_seeds": 10, "n_labels": 60},
    "table2_markets": {"datasets": FIRST_FIVE, "small": False},
    "table3_methods": {"k": 4, "seed": 0},
    "table4_results": {
        "datasets": FIRST_FIVE,
        "draws": 5,
        "small": False,
        **dict.fromkeys(SETTINGS),
    },
    "extend": {"datasets": FIRST_FIVE, "draws": 5, "small": False},
    "prior": {"n_sites": 8, "seed": 1},
    "many_tables": {"tables": list(RECIPES), "draws": DRAWS},
    "cover": {"datasets": list(DATASETS), "draws": 5, "small": False},
    "other_columns": {
        "datasets": ["pfs", "flights", "air"],
        "real": ["heart", "world_cars"],
        "draws": 20,
        "small": False,
    },
    "text_and_images": {"datasets": list(content.RECIPES), "draws": 2},
    "scale": {"sizes": [1000, 3000, 10_000, 100_000], "n_users": 30},
    "weight_transfer": {"small": False},
    "source_selection": {"small": False},
    "in_service": {
        "station": "Quincy_Wells",
        "tables": list(RECIPES),
        "series": list(DAILY),
        "calendars": list(CALENDARS),
        "draws": 2,
    },
    "sharing": {
        "clinics": {
            "emergency": "emergency dept",
            "intensive": "picu",
            "network": "care ntwk",
            "oncology": "oncology day hosp",
            "laboratory": "clinical lab",
        },
        "seed": 0,
    },
    "sweeps": {
        "values": {
            "U_factor": [0.1, 10],
            "gamma_factor": [1, 4],
            "n_anchors": [10, 150],
            "spec_size": [5, 25],
            "k": [6, 18],
        },
        "small": False,
    },
}

_SALES = ("m5", "pfs")
_LOCAL = LocalRivals, LocalProcess
_DRAWS_OF_COLUMNS = 2


def _each(kinds: Iterable[Any], scenarios: Iterable[Any], draws: int = 1) -> list[Stage]:
    """Every kind of trials, on every scenario."""
    return [kind(scenario, draws) for scenario in scenarios for kind in kinds]


def _table1_digits(n_seeds: int, n_labels: int) -> list[Stage]:
    return [Digits(n_seeds, n_labels)]


def _table2_markets(datasets: Sequence[str], small: bool) -> list[Stage]:
    return [kind(Study(name, small)) for name in datasets for kind in (Facts, Clusters)]


def _table4_results(
    datasets: Sequence[str],
    draws: int,
    small: bool,
    U_factor: float | None = None,
    gamma_factor: float | None = None,
    n_anchors: int | None = None,
    spec_size: int | None = None,
    k: int | None = None,
) -> list[Stage]:
    studies = [Study(name, small) for name in datasets]
    chosen = [
        ChosenSettings(Study(name, small, n_anchors, spec_size), draws, U_factor, gamma_factor, k)
        for name in datasets
        if {U_factor, gamma_factor, n_anchors, spec_size, k} != {None}
    ]
    # The ablations vary the tuned settings, and take long where they are not stored.
    ablated = [study for study in studies if not chosen and (small or study.title in paper.DATA)]
    return [
        *map(Facts, studies),
        *map(Tuning, studies),
        *_each([Methods, DefaultSearch, LocalProcess], studies, draws),
        *chosen,
        *(FavouredTarget(study) for study in studies if study.dataset in _SALES),
        *map(PaperAblation, ablated),
    ]


def _sweeps(values: Mapping[str, Sequence[float]], small: bool) -> list[Stage]:
    """The stored tables that the sweep's runs read. A run computes any other by itself."""
    usual = DESCRIBED["table4_results"] | {"datasets": ["flights"]}
    runs = [
        usual | {name: value}
        for name, some in DESCRIBED["sweeps"]["values"].items()
        for value in some
        if value in values.get(name, ()) and not small
    ]
    stages = (stage for run in runs for stage in stages_of("table4_results", run))
    return [stage for stage in stages if isinstance(stage, ChosenSettings)]


def _extend(datasets: Sequence[str], draws: int, small: bool) -> list[Stage]:
    studies = [Study(name, small) for name in datasets]
    return [
        *_each([Methods], studies, draws),
        *(MethodTrials(each, draws, method=one) for each in studies for one in worked_methods()),
        *_source_selection(small=False),
    ]


def _many_tables(tables: Sequence[str], draws: int) -> list[Stage]:
    kinds = SearchesWithIntervals, MergedSearches, PooledRivals, RivalsWithoutRows, *_LOCAL
    scenarios = list(map(SuiteTable, tables))
    return [*_each(kinds, scenarios, draws), *map(Membership, scenarios)]


def _cover(datasets: Sequence[str], draws: int, small: bool) -> list[Stage]:
    studies = [Study(name, small) for name in datasets]
    return [
        *_each([DefaultSearch, PooledModels, *_LOCAL], studies, draws),
        *map(PooledWithSite, studies),
        *(UngroupedSearch(study, draws) for study in studies if study.dataset == "ppg_dalia"),
        *(Calibration(study) for study in studies if study.dataset == "crashes"),
        *map(DefaultAblation, studies),
    ]


def _other_columns(
    datasets: Sequence[str], real: Sequence[str], draws: int, small: bool
) -> list[Stage]:
    studies = [kind(name, small) for kind in (FewerColumns, OwnColumns) for name in datasets]
    return [
        *_each([ColumnSearches, PooledWithGaps, *_LOCAL], studies, _DRAWS_OF_COLUMNS),
        *_each([Searches, *_LOCAL], map(RealColumns, real), draws),
    ]


def _text_and_images(datasets: Sequence[str], draws: int) -> list[Stage]:
    tables = [ContentTable(name) for name in datasets]
    return [
        *_each([Searches, PooledRivals, *_LOCAL], tables, draws),
        *map(PlainReuse, tables),
        Searches(RidersByDate(), draws),
        SearchesWithIntervals(SuiteTable("riders"), max(draws, DRAWS)),
    ]


def _scale(sizes: Sequence[int], n_users: int) -> list[Stage]:
    sizes = tuple(sorted(sizes))
    return [Variety(sizes), IndexedSearches(sizes, n_users), ExhaustiveSearches(sizes, n_users)]


def _in_service(
    tables: Sequence[str], series: Sequence[str], calendars: Sequence[str], draws: int
) -> list[Stage]:
    return [
        *(kind(name) for name in calendars for kind in (Ahead, Forecasters)),
        *_each([KnownSites, KnownSitesRival, Updates], map(InService, tables)),
        *_each([ChosenLabels], map(InService, tables), draws),
        *_each([Alarms], map(Series, series)),
        *_each([Quantiles, QuantileRival], [WeeklyUnits()]),
    ]


def _transfer_runs(design: Design) -> list[Stage]:
    return [transfer.Tasks(design), *(transfer.RunsToGoal(design, task) for task in design.tasks)]


def _weight_transfer(small: bool, device: str = "cpu") -> list[Stage]:
    design = Design.of(small, device)
    return [*_transfer_runs(design), transfer.RunsToFlatGradient(design), transfer.Speed(design)]


def _source_selection(small: bool, device: str = "cpu") -> list[Stage]:
    design = Design.of(small, device)
    return [
        *_transfer_runs(design),
        transfer.SourceDistances(design),
        transfer.PairFeatures(design),
    ]


_STAGES_OF: dict[str, Callable[..., list[Stage]]] = {
    "table1_digits": _table1_digits,
    "table2_markets": _table2_markets,
    "table4_results": _table4_results,
    "extend": _extend,
    "sweeps": _sweeps,
    "many_tables": _many_tables,
    "cover": _cover,
    "other_columns": _other_columns,
    "text_and_images": _text_and_images,
    "scale": _scale,
    "in_service": _in_service,
    "weight_transfer": _weight_transfer,
    "source_selection": _source_selection,
}


def stages_of(chapter: str, parameters: Mapping[str, Any]) -> list[Stage]:
    """An empty list for a chapter that computes all that it shows."""
    if chapter not in _STAGES_OF:
        return []
    function = _STAGES_OF[chapter]
    read = signature(function).parameters
    return function(**{name: value for name, value in parameters.items() if name in read})


def stored_stages(chapter: str) -> list[Stage]:
    return stages_of(chapter, DESCRIBED.get(chapter, {}))
