"""Models: one protocol, users' own models and built-in ones, and wrappers for other columns."""

from . import libraries
from .content_model import FOLDS, MOST_FITTED_ROWS, ContentModel, cross_fitted
from .external import External
from .generalist import Generalist, has_been_negative
from .inputs import Input, inputs_like, plain_inputs
from .levels import Level, Levelled, damped, times_of, with_level
from .libraries import is_instance
from .local_models import Trainer, fit_local, local_trees, small_trees
from .package import Package
from .protocol import Model, ModelError, failure, outlandish, strictly
from .recovery import Failures, answers, note_failure, run_all, stand_ins, warn_of_failures
from .site_trees import SiteTrees
from .verification import changed_answer, checked_model, made_up_rows, outputs_of, stored_difference
from .within_sites import WithinSites
from .wrappers import Imputed, Recoded, Scaled, innermost, mapped_coordinates, moments_of, reading
from .zoo import (
    FAMILIES,
    TARGET_REACH,
    Core,
    Examples,
    Held,
    Network,
    Trained,
    Trees,
    boost,
    cores_of,
    held,
    linear_network,
    standardise_target,
    train,
    with_content,
)
