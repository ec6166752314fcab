"""One site's search and fit: which learnwares help it, and the model that is made from them.

A site is one owner's data. A learnware is a model with a specification, which is a few weighted
points that summarise its training inputs. A gate says how typical a row is of those. The generalist
is one model of all sites, and a helper is a local model that is blended into a site's predictions.

The default search takes four steps, of which `search.py` has the last three:

1. `align` checks the user's rows, and matches their columns to the market's.
2. `Retrieval.explore` picks the few models that are worth running.
3. `pruned` mixes them by the inputs, and `chosen_by_labels` by the labels. Each is a prior mean.
4. `fit_site` lets the labels correct the better mean, and weighs that against a local model.
"""

from .alignment import align
from .features import FeatureMap
from .gates import PartialSpec, gate_power, gates_at, users_points
from .helpers import Helper, toward_helpers
from .known_sites import known_site, link_at, noise_power, partners_model
from .matching import MATCHED, UNUSED, Matching
from .methods import (
    ADAPTED,
    CONSTANT,
    LOCAL,
    MARKET,
    PAPERS_METHODS,
    POOLED,
    checked_options,
    name_of,
)
from .mixture import BasePredictions, Mixture
from .mixture_weights import (
    convex_weights,
    greedy_weights,
    match_inputs,
    trust_in,
    with_failures_filled,
)
from .panels import by_site, panel_outputs, trusted
from .paper import Scorer, identify, reused
from .retrieval import BY_NEIGHBOUR, Retrieval, by_owner, default_budget
from .routing import Routed, selector_for
from .search import default_search, fit_candidates, warn_of_problems
from .site_model import Alone, SiteModel
from .updating import rows_to_predict, updated
from .validation import Validation
from .view import OTHER_UNIT, View
