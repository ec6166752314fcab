"""How chosen models are mixed: the default search's blend and verdict, and the paper's selector."""

from .blend import EXPERTS, Blend, MarketExperts, Recalibration
from .cover import Answers, Mixture, cover, gates_at, match_inputs, stack
from .folds import Fold, make_folds
from .local import KINDS, Forest, LocalModel, fit_local
from .selector import Selector
from .verdict import TRAIN_LOCALLY, decide, estimate

__all__ = [
    "Answers",
    "Blend",
    "EXPERTS",
    "Fold",
    "Forest",
    "KINDS",
    "LocalModel",
    "MarketExperts",
    "Mixture",
    "Recalibration",
    "Selector",
    "TRAIN_LOCALLY",
    "cover",
    "decide",
    "estimate",
    "fit_local",
    "gates_at",
    "make_folds",
    "match_inputs",
    "stack",
]
