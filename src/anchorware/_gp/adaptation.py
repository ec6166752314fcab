"""What is expected of a new site before its labels, and how those labels adapt it."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace

import numpy as np

from .._util import Array, sample_rows
from .design import Design
from .fitting import fit
from .kernel import Kernel
from .likelihoods import Likelihood, Logit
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


@dataclass(frozen=True)
class SitePrior:
    """How a site is expected to depart from the mean. The defaults are for one not learned.

    Attributes
    ----------
    n_sites, from_rows
        How many sites it was learned from, and whether from their rows or only from their models.
    shrinkage, brief_shrinkage
        See `Kernel.shrunk`. The second is for labels that all come from one short period.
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
    shrinkage: float = 1.0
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
    That kernel is then optimised and shrunk, and the process is conditioned again.

    On average each row stands for `repeats` identical ones, which say nothing more of the noise.
    Labels from one short period cannot tell lasting effects from passing ones, so with `is_brief`
    the hyperparameters are not optimised. `without` names any rules that an ablation leaves out.

    Returns the process, the positions of the rows that it was conditioned on, and the penalty and
    the effective number of its hyperparameters.
    """
    link, kernel, is_robust = prior.link, prior.kernel, "outliers" not in without
    shrinkage = prior.brief_shrinkage if is_brief else prior.shrinkage
    thinning = len(link.active) ** (1 / 3) if isinstance(link, Logit) else 1.0
    used = _sample(rows.time, int(_MOST_ROWS / thinning))
    penalty, n_learned, start = 0.0, 0.0, None
    # The log link explains a 0 by a tiny mean with no noise, so a site's zeros would mislead a fit.
    has_zero_logs = link.name == "log" and not targets.all()
    if not len(rows):
        kernel = replace(kernel, pull=BLIND_PULL * kernel.pull)
    elif "adaptation" not in without and not has_zero_logs:
        some = used[_sample(rows.time[used], int(_MOST_FITTING_ROWS / thinning))]
        once = replace(rows, weights=rows.weights / repeats).take(some)
        first = GaussianProcess.condition(link, kernel, once, targets[some], is_robust)
        first, surprise = (first, 0.0) if "unusual sites" in without else _likeliest(first)
        kernel = first.kernel
        if not is_brief:
            kernel, penalty, n_learned = fit(kernel, [first], _OF_VARIANCE, 0.0, _fixed(targets))
        penalty, shrinkage = penalty + surprise, 1.0 if surprise else shrinkage
        start = first.mode if len(some) == len(used) and link.name == "logit" else None
    kernel, rows, targets = kernel.shrunk(shrinkage), rows.take(used), targets[used]
    process = GaussianProcess.condition(link, kernel, rows, targets, is_robust, start)
    return process, used, penalty, n_learned


def _fixed(targets: Array) -> list[str]:
    """The parts whose variances a site's own labels must not move."""
    # Groups often lie apart in the columns too. Left free, their shared noise would take over what
    # the site's own function should learn, and new rows of those groups would lose it.
    fixed = ["groups"]
    # A run of equal labels, such as days with no sale, does not show how large the rest are.
    if 2 * np.unique(targets, return_counts=True)[1].max() > len(targets) + 1:
        fixed.append("noise")
    return fixed


def _sample(time: Array, most: int) -> Array:
    """The positions of up to `most` rows. With a time, half are the latest, to show any drift."""
    if len(time) <= most or not np.isfinite(time).all():
        return sample_rows(np.arange(len(time)), most, seed=0)
    earlier, latest = np.split(np.argsort(time, kind="stable"), [-(most // 2)])
    return np.sort(np.append(sample_rows(earlier, most - len(latest), seed=0), latest))


def _likeliest(usual: GaussianProcess) -> tuple[GaussianProcess, float]:
    """The likeliest process, under the usual kernel or a widened one, and the penalty for widening.

    Where known sites hardly differ, the variances are too small for the optimiser to raise them for
    an unusual site.
    """
    link, kernel, rows = usual.link, usual.kernel, usual.labelled
    own = replace(kernel, variances={name: WIDE_VARIANCES[name] for name in OWN_FUNCTION})
    raised = [own.completed([rows], WIDE_VARIANCES).without(SHARED_NOISE).variances]
    if not isinstance(link, Logit):
        departures = usual.mode + link.linearised(rows.mean, usual.mode, usual.targets)[0]
        raised = [more | {"level": float(np.median(departures)) ** 2} for more in (*raised, {})]
        if rows.content is not None:  # a new product may differ far more than sites do
            raised.append(raised[-1] | {"content": float(departures.var())})
    wider = [(usual.with_kernel(kernel.at_least(more)), _SURPRISE) for more in raised]
    return min([(usual, 0.0), *wider], key=lambda option: option[0].cost + option[1])
