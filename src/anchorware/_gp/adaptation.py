"""What is expected of a new site before its labels, and how those labels adapt it."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace

import numpy as np

from .._util import Array, sample_rows
from .design import Design
from .fitting import fit
from .kernel import Kernel
from .likelihoods import Identity, Likelihood, Logit
from .parts import OWN_FUNCTION, SHARED_NOISE, WIDE_VARIANCES
from .process import GaussianProcess

# With no labels, the mean takes this share of the learned pull toward the within-site model. Half
# keeps three quarters of a new site's gain, and a quarter of the harm to a known site.
BLIND_PULL = 0.5
# The work is cubic in the labelled rows. Beyond these counts a sample is used, to condition on and
# to fit the kernel to.
_MOST_ROWS, _MOST_FITTING_ROWS = 700, 200
# The prior deviation of a site's log variances from its market's.
_OF_VARIANCE = 1.3
# A site is exp(_SURPRISE) times less likely to be unlike all known sites than like them.
_SURPRISE = 3.0
# In one short period, a passing spell such as a smog explains this much log likelihood a label.
_OF_A_SPELL = 1 / 3
# One label cannot tell an unusual level from an unusual factor. For a target that is never
# negative, the factor is likelier by these log odds.
_FOR_AMOUNTS = 0.5
# The optimiser can raise a variance by up to this factor without a new start.
_OUT_OF_REACH = 4.0
# A site's own labels do not move these parts' variances. Groups often lie apart in the columns too.
# Left free, their shared noise would take over what the site's own function should learn.
_FIXED = ("groups",)


@dataclass(frozen=True)
class SitePrior:
    """How a site is expected to depart from the mean. The defaults are for one not learned.

    Attributes
    ----------
    n_sites, from_rows
        How many sites it was learned from, and whether from their rows or only from their models.
    brief_shrinkage
        For labels that all come from one short period; see `Kernel.shrunk`.
    usual_gap, usual_spread
        The deviations, within a site, of the within-site model's gap and of the latent mean.
    sizes
        Each part's average variance in a row.
    scores
        The quantiles of standardised residuals at known sites: one row without labels, one with.
    positions
        If a site has other coordinates than the kernel, the two arrays that `Kernel.moved` takes.
    """

    link: Likelihood
    kernel: Kernel
    n_sites: int = 0
    from_rows: bool = False
    brief_shrinkage: float = 1.0
    usual_gap: float = np.inf
    usual_spread: float = 0.0
    sizes: dict[str, float] = field(default_factory=dict)
    scores: Array | None = None
    positions: Array | None = None

    def kernel_for(self, width: int) -> Kernel:
        """The kernel for a site with this many coordinates. Those of its own columns come last."""
        every = np.arange(len(self.kernel.column_weights))
        new, old = (every, every) if self.positions is None else self.positions
        return self.kernel.moved(new, old, width)


def adapted(
    prior: SitePrior,
    rows: Design,
    targets: Array,
    repeats: float,
    is_brief: bool,
    without: Collection[str],
) -> tuple[GaussianProcess, Array, float, float]:
    """Move the hyperparameters toward one site's labels, and condition on those.

    The process is conditioned under the prior's kernel, which is widened if the site is unusual.
    That kernel is then optimised, and the process is conditioned again.

    On average each row stands for `repeats` identical ones, which say nothing more of the noise.
    Labels from one short period cannot tell lasting effects from passing ones, so with `is_brief`
    the variances are shrunk instead. `without` names any rules that an ablation leaves out.

    Returns the process, the positions of the rows that it was conditioned on, and the penalty and
    the effective number of its hyperparameters.
    """
    link, kernel, is_robust = prior.link, prior.kernel, "outliers" not in without
    shrinkage = prior.brief_shrinkage if is_brief else 1.0
    thinning = len(link.active) ** (1 / 3) if isinstance(link, Logit) else 1.0
    used = _sample(rows.time, int(_MOST_ROWS / thinning))
    penalty, n_learned, start = 0.0, 0.0, None
    if not len(rows):
        kernel = replace(kernel, pull=BLIND_PULL * kernel.pull)
    elif "adaptation" not in without:
        some = used[_sample(rows.time[used], int(_MOST_FITTING_ROWS / thinning))]
        once = replace(rows, weights=rows.weights / repeats).take(some)
        first = GaussianProcess.condition(link, kernel, once, targets[some], is_robust)
        first, surprise = (
            (first, 0.0) if "unusual sites" in without else _likeliest(first, is_brief)
        )
        kernel = first.kernel
        if not is_brief:
            kernel, penalty, n_learned = fit(kernel, [first], _OF_VARIANCE, 0.0, _FIXED)
        penalty, shrinkage = penalty + surprise, 1.0 if surprise else shrinkage
        start = first.mode if len(some) == len(used) and link.name == "logit" else None
    kernel, rows, targets = kernel.shrunk(shrinkage), rows.take(used), targets[used]
    process = GaussianProcess.condition(link, kernel, rows, targets, is_robust, start)
    return process, used, penalty, n_learned


def _sample(time: Array, most: int) -> Array:
    """The positions of up to `most` rows. With a time, half are the latest, to show any drift."""
    if len(time) <= most or not np.isfinite(time).all():
        return sample_rows(np.arange(len(time)), most, seed=0)
    earlier, latest = np.split(np.argsort(time, kind="stable"), [-(most // 2)])
    return np.sort(np.append(sample_rows(earlier, most - len(latest), seed=0), latest))


def _likeliest(usual: GaussianProcess, is_brief: bool) -> tuple[GaussianProcess, float]:
    """The likeliest process, under the usual kernel or a widened one, and the penalty for widening.

    Where known sites hardly differ, the variances are too small for the optimiser to raise them for
    an unusual site.
    """
    link, kernel, rows = usual.link, usual.kernel, usual.labelled
    own = replace(kernel, variances={name: WIDE_VARIANCES[name] for name in OWN_FUNCTION})
    raised = [own.completed([rows], WIDE_VARIANCES).without(SHARED_NOISE).variances]
    departures = usual.mode + link.linearised(rows.mean, usual.mode, usual.targets)[0]
    if not isinstance(link, Logit):
        raised = [more | {"level": float(np.median(departures)) ** 2} for more in (*raised, {})]
        if rows.content is not None:  # a new product may differ far more than sites do
            raised.append(raised[-1] | {"content": float(departures.var())})
    wider = [
        usual.with_kernel(kernel.at_least(more))
        for more in raised
        if any(more.get(name, 0) > _OUT_OF_REACH * v for name, v in kernel.variances.items())
    ]
    best = min([usual, *wider], key=lambda process: process.cost)
    if best.cost + _SURPRISE + is_brief * _OF_A_SPELL * len(rows) > usual.cost:
        return usual, 0.0
    if isinstance(link, Identity) and (sizes := rows.features.get("size", np.zeros(0))).any():
        # The level may be unusual because the unit is, as with euros in a market of cents.
        factor = float((sizes[..., 0] * departures).sum() / (sizes**2).sum())
        rescaled = usual.with_kernel(kernel.at_least({"size": factor**2}))
        if rescaled.cost < best.cost + _FOR_AMOUNTS * (link.lowest >= 0):
            best = rescaled
    return best, _SURPRISE
