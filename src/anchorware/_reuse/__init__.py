"""How chosen models are reused: gates, the prior and its posterior, the verdict, the selector."""

from .blend import Blend, MarketExperts, Recalibration
from .covariance import Covariance
from .cover import Answers, Mixture, cover, stack
from .dependence import Dependence
from .design import Axes, Design, Prior
from .folds import Fold
from .forecast import Forecast
from .gates import foreign_rows, gate_power, gates_at, match_inputs
from .helper import Choice, Helper, Training, helper_weight
from .links import Link, LogOdds, Numbers, frequencies_of
from .local import KINDS, Forest, LocalModel, fit_local
from .mean import LEAST_WEIGHT, Opinions, PriorMean, mix, those_that_matter
from .partial import PartialSpec, coordinates_of, users_points
from .posterior import PARTS, Fitting, HeldOut, Posterior
from .revision import revise
from .selector import Selector
from .serving import served
from .verdict import (
    ONLY_LOCAL,
    TRAIN_LOCALLY,
    UNKNOWN,
    Estimate,
    can_judge,
    estimate,
    market_is_useless,
    shows_no_skill,
    verdict_of,
)

__all__ = [
    "TRAIN_LOCALLY",
    "Answers",
    "Axes",
    "Blend",
    "Choice",
    "Covariance",
    "Dependence",
    "Design",
    "Estimate",
    "Fitting",
    "Fold",
    "Forecast",
    "Forest",
    "HeldOut",
    "Helper",
    "KINDS",
    "LEAST_WEIGHT",
    "Link",
    "LocalModel",
    "LogOdds",
    "MarketExperts",
    "Mixture",
    "Numbers",
    "ONLY_LOCAL",
    "Opinions",
    "PARTS",
    "PartialSpec",
    "Posterior",
    "Prior",
    "PriorMean",
    "Recalibration",
    "Selector",
    "Training",
    "UNKNOWN",
    "can_judge",
    "coordinates_of",
    "cover",
    "estimate",
    "fit_local",
    "foreign_rows",
    "frequencies_of",
    "gate_power",
    "gates_at",
    "helper_weight",
    "market_is_useless",
    "match_inputs",
    "mix",
    "revise",
    "served",
    "shows_no_skill",
    "stack",
    "those_that_matter",
    "users_points",
    "verdict_of",
]
