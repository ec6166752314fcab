"""The named parts of the kernel: every way in which a site may differ from the market.

A new part needs a row here, and either a feature of that name in the `Design` or a covariance in
`Kernel`. The variances were set on the development tables.
"""

from typing import NamedTuple


class Part(NamedTuple):
    """One term of the kernel.

    `way` is its row in `MarketPrior.table`, and `expert` its row in `SearchResult.experts`. Its
    variance is a share of the squared error within a site: `wide` where a market has learned
    nothing, and `local` for a site's rows with no market.
    """

    way: str
    expert: str
    wide: float
    local: float = 0.0


PARTS = {
    # A constant.
    "level": Part("level", "recalibrated", 0.3, 1.0),
    # A multiple of the prior mean, which rescales the predictions, and of that mean once centred.
    "size": Part("level", "recalibrated", 0.02),
    "slope": Part("slope", "recalibrated", 0.02),
    # Steps from the mixture toward the generalist, the within-site model and each learnware.
    "generalist": Part("shared patterns", "stack", 0.03),
    "within sites": Part("shared patterns", "stack", 0.05),
    "learnwares": Part("shared patterns", "cover", 0.2),
    # The directions in which the known sites differ most.
    "patterns": Part("shared patterns", "cover", 0.1),
    # A linear function of the columns that no model of the market reads.
    "own columns": Part("", "local", 0.15),
    # Functions of all columns. "smooth" and "rough" are exponential (Matern 1/2) kernels with a
    # long and a short length scale, and "additive" is a sum of such kernels, one for each column.
    "linear": Part("own function", "local", 0.015, 1.0),
    "smooth": Part("own function", "local", 0.15, 0.6),
    "rough": Part("own function", "local", 0.1, 0.3),
    "additive": Part("own function", "local", 0.1, 0.45),
    # A nonlinear function of the prior mean.
    "bend": Part("own function", "local", 0.02, 0.02),
    # A linear function of the words, the products or the embeddings.
    "content": Part("content", "local", 0.15, 1.5),
    # Noise that is shared by rows close in time, or of one group, and each label's own noise.
    "short drift": Part("time", "local", 0.3, 0.3),
    "medium drift": Part("time", "local", 0.5, 0.5),
    "long drift": Part("time", "local", 0.5, 0.5),
    "groups": Part("groups", "local", 0.02, 0.02),
    "noise": Part("noise", "", 0.7, 0.5),
}
# These are the time scales, in steps, over which shared noise decays by a factor of e.
DRIFTS = {"short drift": 3.0, "medium drift": 30.0, "long drift": 300.0}
# Experts are groups of parts, among which a result divides the posterior's shift. "cover" moves
# toward single learnwares and "stack" toward the models of all sites. "recalibrated" corrects the
# level and the slope. The site's own parts must come last.
EXPERTS = ("cover", "stack", "recalibrated", "local")

OWN_FUNCTION = tuple(name for name, part in PARTS.items() if part.way == "own function")
SHARED_NOISE = tuple(name for name, part in PARTS.items() if part.way in ("time", "groups"))
WIDE_VARIANCES = {name: part.wide for name, part in PARTS.items()}
LOCAL_VARIANCES = {name: part.local for name, part in PARTS.items()}
