"""The records of the format: the only classes that reading a file builds, and their stored fields.

These names are the format, so changing one needs a migration in `_legacy`. A field that a file
lacks gets its class's default.
"""

from collections.abc import Callable
from typing import Any

from .._catalog import Course, Fading, Offer, Origin, Profile, Space, Tested
from .._data import (
    Category,
    Content,
    Dataset,
    Embedder,
    Quantity,
    Roles,
    Schema,
    Vocabulary,
    Weighting,
)
from .._gp import Design, GaussianProcess, Identity, Kernel, Log, Logit, SitePrior
from .._model import (
    ContentModel,
    External,
    Generalist,
    Held,
    Imputed,
    Input,
    Level,
    Levelled,
    Network,
    Recoded,
    Scaled,
    SiteTrees,
    Trained,
    Trees,
    WithinSites,
)
from .._select import (
    Alone,
    BasePredictions,
    FeatureMap,
    Helper,
    Mixture,
    PartialSpec,
    Routed,
    SiteModel,
)
from ..core import RKME

Records = dict[str, tuple[type, str]]
RECORDS: Records = {
    # A market's settings, and its columns.
    "space": (
        Space,
        "task loss schema gamma spec_size seed first_columns roles mixed_units link min_rows",
    ),
    "roles": (
        Roles,
        "time groups weight exposure target split ignored usual_weight time_step time_is_date",
    ),
    "schema": (Schema, "named names columns optional order_is_in_doubt"),
    "quantity": (
        Quantity,
        "name kind dtype centre spread limits flags_missing scaled blank_share cycles own_clock",
    ),
    "category": (Category, "name dtype values flags_missing blank_share n_hashed"),
    "content": (
        Content,
        "name dtype values flags_missing blank_share centre weighting directions embedder",
    ),
    "embedder": (Embedder, "column name revision centre spread reads probe"),
    "weighting": (Weighting, "vocabularies widths"),
    "vocabulary": (Vocabulary, "tokens weights unknown_weight"),
    # Models, and their wrappers.
    "external": (External, "fitted labels inputs as_array as_sparse gives_chances gives_logits"),
    "input": (Input, "name own_name dtype values is_closed gap"),
    "trained": (Trained, "core centre spread target_scale labels content content_share"),
    "content model": (ContentModel, "weighting centre scale weights bias target_scale"),
    "network": (Network, "layers classify"),
    "trees": (Trees, "booster"),
    "held": (Held, "core dates first last"),
    "site trees": (SiteTrees, "trees dates centre unit multiplies code mean"),
    "within sites": (WithinSites, "link trees offset unit patterns content"),
    "scaled": (Scaled, "model factor reach"),
    "levelled": (Levelled, "model level"),
    "level": (Level, "times values slope reach least date"),
    "recoded": (Recoded, "model schema"),
    "imputed": (Imputed, "model schema mapped known matrix offset low high"),
    # What a market has learned of its sites.
    "generalist": (
        Generalist,
        "model schema pooled importance teachers spec_keys prior within time_step site_trees "
        "usual_share quantiles",
    ),
    "prior": (
        SitePrior,
        "link kernel n_sites from_rows brief_shrinkage usual_gap usual_spread sizes "
        "scores positions",
    ),
    "kernel": (Kernel, "variances column_weights column_shares growth pull origin"),
    "identity": (Identity, "unit lowest usual"),
    "log": (Log, "unit least usual has_zeros"),
    "logit": (Logit, "unit active doubt frequencies"),
    "profile": (Profile, "code mean factor share link widening quantiles"),
    "course": (Course, "levels partners share step fading variances link power quantiles"),
    "fading": (Fading, "multiplies half_life trend"),
    # A site's contribution.
    "offer": (Offer, "site origin models n_people spec_auc course"),
    "origin": (Origin, "space spec made only_common_class codes"),
    "tested": (Tested, "model loss auc"),
    # A predictor.
    "site model": (
        SiteModel,
        "mixture prior classes roles loss seed method link usual_variance time_step never_negative "
        "known_until "
        "data features process alone helpers helper_weight quantiles blank_variances",
    ),
    "mixture": (
        Mixture,
        "schema names models specs own_losses known base generalist within importance log_weights "
        "power generalist_odds tolerance penalty",
    ),
    "specification": (RKME, "points weights gamma n_rows fingerprint"),
    "partial specification": (PartialSpec, "points weights gamma coordinates log_offset"),
    "base predictions": (BasePredictions, "outputs log_gates generalist within"),
    "rows": (Dataset, "schema X y facts contents blanks categories"),
    "feature map": (
        FeatureMap,
        "centre scale categories weighting own step date now plain_weight usual_weight centres "
        "spread damping constant variation flags_placeholders",
    ),
    "design": (Design, "mean features columns beyond position time groups weights content"),
    "process": (
        GaussianProcess,
        "link kernel labelled targets coefficients precisions mode scale cost",
    ),
    "process alone": (Alone, "features process weight"),
    "helper": (Helper, "model reads_table limits share"),
    "selector": (Routed, "schema roles names models classes shown class_of selector coordinates"),
}
# A predictor can be a learnware's model, but its class lies in a later layer. So it registers here.
_PREDICTOR: list[Any] = []


def register(predictor: type, model_of: Callable[[Any], Any]) -> None:
    _PREDICTOR[:] = predictor, model_of


def model_in(fitted: Any) -> Any:
    """The fitted model inside a `Predictor`, or None for any other object."""
    return _PREDICTOR[1](fitted) if isinstance(fitted, _PREDICTOR[0]) else None


def as_predictor(model: Any) -> Any:
    return _PREDICTOR[0](model)
