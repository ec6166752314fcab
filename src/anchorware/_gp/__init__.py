"""The Gaussian process by which a site departs from the market. Arrays in, and arrays out."""

from .adaptation import SitePrior, adapted
from .calibration import at_score, blended, quantiles_of, score_at, scores_of, student_quantiles
from .choosing import most_informative
from .design import Design
from .kernel import Kernel
from .learning import Episode, learn
from .likelihoods import Identity, Likelihood, Log, Logit, frequencies_of
from .parts import DRIFTS, EXPERTS, LOCAL_VARIANCES, OWN_FUNCTION, PARTS, WIDE_VARIANCES
from .process import GaussianProcess, untied_share
