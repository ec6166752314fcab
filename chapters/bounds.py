# ---
# jupyter:
#   jupytext:
#     formats: ipynb,py:percent
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # What the theory promises
#
# The paper supports [its score](score.ipynb) with two propositions, two lemmas and two theorems. This chapter states
# each one, says why it holds, and tests it where its premises are true. It then shows where the premises fail, which is
# nearly everywhere in practice. The module `anchorware.bounds` computes each bound.
#
# One idea carries every proof. Write $L_i(x)$ for the loss of model $i$ at $x$ against the user's
# true label. If $L_i$ lies in the kernel's
# [reproducing kernel Hilbert space (RKHS)](rkme.ipynb#a-distribution-as-a-function), its weighted mean over any points
# is an inner product with their embedding. For two embeddings $\mu$ and $\nu$, the Cauchy–Schwarz inequality gives
#
# \begin{equation*} \tag{A}
# \bigl\lvert \langle L_i, \mu \rangle - \langle L_i, \nu \rangle \bigr\rvert
# \le \lVert L_i \rVert \, \lVert \mu - \nu \rVert .
# \end{equation*}
#
# So a model has similar mean losses on two sets of points whose embeddings are close. Throughout, labels are free of
# noise, $k(x, x) \le 1$, and $U$ bounds the *norm* $\lVert L_i \rVert$. The paper says only that $U$ bounds the loss's
# values, which is not enough.

# %% tags=["parameters"]
n_trials = 400
repeats = 12
delta = 0.05  # under 1/3, since Theorem 1 spends it three times
seed = 0

# %% tags=["hide-input"]
import numpy as np
import pandas as pd
from sklearn.metrics.pairwise import rbf_kernel

from anchorbook import plots
from anchorbook.notebooks.records import record
from anchorbook.notebooks.run import Run
from anchorbook.theory import Bumps, Normal
from anchorware import bounds, core

plots.use_style()
run = Run.of("bounds", globals())
rng = np.random.default_rng(seed)

# %% [markdown]
# ## The two propositions
#
# ```{prf:proposition} The score bounds a loss
# :label: proposition-1
#
# The score $h_i = U \rho_i + e_i$ is at least $\langle L_i, \mu_i \rangle$, the model's loss on its
# own reduced points under the user's labelling.
# ```
#
# *Proof.* Apply Eq. A to the specification $\mu_i$ and the user's reweighted rows. They lie $\rho_i$ apart, and the
# loss on the latter is $e_i$. ∎
#
# ```{prf:proposition} An anchor speaks for its members
# :label: proposition-2
#
# If the weights are non-negative, and the loss is symmetric and obeys the triangle inequality, then
# for a learnware $i$ with anchor $m$,
# $\lvert \langle L_i, \mu_i \rangle - \langle L_m, \mu_m \rangle \rvert \le d_{im}$.
# ```
#
# *Proof.* Go from the anchor to the member by swapping the specification and the model, one at a time. Swapping the
# specification moves the loss by at most $U \lVert \mu_i - \mu_m \rVert$, by Eq. A. Swapping the model moves it by at
# most the two models' loss against each other on the points in use, by the triangle inequality. Either swap may come
# first, so the smaller of the two disagreements will do, and the sum is the
# [divergence](anchors.ipynb#when-are-two-learnwares-alike) $d_{im}$ of Eq. 5. ∎
#
# ### Testing the propositions
#
# To test the propositions we need losses with a known norm, so we draw random models whose residual is a sum of
# Gaussian bumps. The squared residual is then also a sum of bumps, whose norm can be computed exactly. For absolute
# loss we take bumps of positive height, so that the loss equals the residual.


# %% tags=["hide-input"] caption="Where their premises hold, both propositions hold: no trial lies above the line, on which the loss equals its bound. Left: the bound is the score, and is often nearly tight. Right: the bound on a member's loss is its anchor's loss plus their divergence." alt="Two scatter plots of true loss against its bound. All points lie on or under the diagonal."
def random_spec():
    return core.RKME(
        rng.normal(rng.normal(), 1, (6, 1)), rng.dirichlet(np.ones(6)), gamma=1.0
    )


def own_loss(spec, loss):
    return spec.weights @ loss(spec.points)


def trial_1():
    spec, X = random_spec(), rng.normal(size=(12, 1))
    loss = Bumps(rng.normal(size=(2, 1)), rng.normal(size=2), gamma=0.5).squared()
    weights, distance = core.reweight(spec, X)
    return bounds.score(distance, weights @ loss(X), U=loss.norm), own_loss(
        spec, loss
    )


def trial_2():
    mu, nu = random_spec(), random_spec()
    f, g = (
        Bumps(rng.normal(size=(2, 1)), rng.random(2), gamma=1.0) for _ in range(2)
    )
    apart = min(
        own_loss(spec, lambda x: np.abs(f(x) - g(x))) for spec in (mu, nu)
    )
    divergence = max(f.norm, g.norm) * mu.distance(nu) + apart
    return bounds.member_loss(own_loss(mu, f), divergence)[1], own_loss(nu, g)


trials = [
    np.array([trial() for _ in range(n_trials)]) for trial in (trial_1, trial_2)
]
violations = [int((loss > bound).sum()) for bound, loss in (t.T for t in trials)]
assert violations == [0, 0], "A proposition is violated."
record("n_trials", n_trials)
record("violations_1", violations[0])
record("violations_2", violations[1])

figure, axes = plots.panels(2)
titles = ["Proposition 1, squared loss", "Proposition 2, absolute loss"]
for axis, results, title in zip(axes, trials, titles, strict=True):
    axis.scatter(*results.T, s=5, color=plots.BLUE)
    axis.axline((1, 1), (2, 2), color=plots.ORANGE)
    axis.set(
        title=title,
        xlabel="bound",
        ylabel="true loss",
        xscale="log",
        yscale="log",
    )
    axis.minorticks_off()
plots.plain_log_ticks(axes[1].xaxis)

# %% [markdown]
# ## The two lemmas
#
# Let $\mu_P$ be the embedding of the distribution that a developer's $N$ rows come from, and $\hat\mu$ that of the rows
# themselves. Let $\delta$ be the probability with which a bound may fail, and put $c = 1 + \sqrt{2 \ln(1/\delta)}$.
#
# ```{prf:lemma} Rows approach their distribution
# :label: lemma-1
#
# With probability at least $1 - \delta$, $\lVert \hat\mu - \mu_P \rVert \le c / \sqrt N$.
# ```
#
# *Sketch.* $\hat\mu$ is a mean of $N$ independent bumps of norm at most 1, so its expected distance
# from $\mu_P$ is at most $1/\sqrt N$. Replacing one row moves it by at most $2/N$, and McDiarmid's
# inequality turns that into the second part of $c$. ∎
#
# ```{prf:lemma} So does a specification
# :label: lemma-2
#
# With probability at least $1 - \delta$, a specification of $M$ points that solves Eq. 1 has
# $\lVert \mu - \mu_P \rVert \le 2\sqrt{2/M} + c / \sqrt N$.
# ```
#
# *Sketch.* Even $M$ rows drawn at random lie within $1/\sqrt M$ of $\hat\mu$ on average, so the best
# $M$ points are within the paper's $2\sqrt{2/M}$. Add {prf:ref}`lemma-1`. ∎
#
# The lemma is about the exact optimum of Eq. 1. The paper's solver takes three gradient
# steps and ours a few dozen at most, so the error of a real solver has to be measured.
#
# ## The two theorems
#
# Suppose that the user's distribution is a mixture of some learnwares' distributions, each with
# weight at least $w$. These *key* learnwares label as the user does, with loss at most $\epsilon$ on their own
# distributions. The user has $N_t$ labelled rows. Write $r$ for the bound of {prf:ref}`lemma-2`, and
# $n = N_t w - \sqrt{N_t \ln(1/\delta) / 2}$.
#
# ```{prf:theorem} Some threshold separates well
# :label: theorem-1
#
# If $n > 0$, a key learnware scores at most $\theta = \epsilon + U (3 r + 2 c / \sqrt n)$ with
# probability at least $1 - 3\delta$. Any learnware that scores at most $\theta$ has loss at most
# $\theta + U r$ on its own distribution, with probability at least $1 - \delta$.
# ```
#
# *Sketch.* By Hoeffding's inequality, at least $n$ of the user's rows come from the key learnware's
# distribution. Equal weights on just those rows are allowed in Eq. 2, so the lemmas give
# $\rho \le r + c/\sqrt n$. The reweighted rows lie within $\rho + r$ of the true distribution, so
# $e \le \epsilon + U(\rho + r)$. Adding $U\rho$ gives $\theta$. The second part is
# {prf:ref}`proposition-1` followed by {prf:ref}`lemma-2`. ∎
#
# For the theorem to hold for many learnwares at once, a union bound divides $\delta$ among them. The first part divides
# it among the key learnwares. The second divides it among all the market's learnwares, since the data decide which of
# them score under $\theta$. The theorem is about traversal, which scores every learnware. It does not cover the
# clusters that an anchor search skips.
#
# The second theorem is about [reuse](score.ipynb#reusing-specialists), in which a selector sends each row to one of the
# chosen models.
#
# ```{prf:theorem} Reuse adds the selector's error
# :label: theorem-2
#
# Suppose that each chosen model has loss at most $\epsilon'$ on its own part of the user's
# distribution, that the selector has loss $s$, and that a unit of the selector's loss adds
# at most $\lambda$ to the task's. Then the combined predictor has loss at most
# $\epsilon' + \lambda s$.
# ```
#
# *Proof.* A perfect selector would have loss at most $\epsilon'$. The real one differs from it by at
# most $\lambda$ times its own loss at each row. ∎
#
# The paper takes $\epsilon'$ from {prf:ref}`theorem-1`, and adds a term of order $r$ because the selector is trained on
# points drawn from the specifications. Its statement of the bound, its equation 27, omits $\lambda$.
#
# ### Testing the lemmas and Theorem 1
#
# We test the lemmas and {prf:ref}`theorem-1` on normal distributions. There $\mu_P$ has a closed form, so we can
# measure each error exactly.

# %% tags=["hide-input"] caption="The largest error in repeated trials stays under its bound as N, M and the number of labels grow. The right panel compares a key learnware's score with the threshold of Theorem 1. The bound of Lemma 1 falls at the same rate as the error; the other two bounds are far from tight." alt="Three log-log plots, each with a falling bound above a falling measured error."
home, elsewhere = Normal(-2, 1), Normal(2, 1)
loss = Bumps(np.array([[1.0]]), np.ones(1), gamma=0.5).squared()
epsilon, U = home.mean_of(loss), loss.norm


def embedding_error(N):
    error = home.distance(
        core.RKME(home.sample(N, rng), np.full(N, 1 / N), gamma=1.0)
    )
    return error, bounds.embedding_error(N, delta)


def rkme_error(M, N=2000):
    return home.distance(
        core.RKME.fit(home.sample(N, rng), M, 1.0, min_rows=1)
    ), bounds.rkme_error(N, M, delta)


key_spec = core.RKME.fit(home.sample(2000, rng), 30, gamma=1.0, min_rows=1)


def key_score(N_t):
    X = np.where(
        rng.random((N_t, 1)) < 0.5,
        home.sample(N_t, rng),
        elsewhere.sample(N_t, rng),
    )
    weights, distance = core.reweight(key_spec, X)
    score = bounds.score(distance, weights @ loss(X), U)
    assert epsilon <= bounds.helpful_loss(
        score, U, 2000, 30, n_learnwares=1, delta=delta
    ), "Theorem 1's second part is violated."
    return score, bounds.threshold(
        epsilon, U, 2000, 30, N_t, weight=0.5, delta=delta
    )


def worst(measure, sizes):
    runs = [
        np.max([measure(size) for _ in range(repeats)], axis=0) for size in sizes
    ]
    return pd.DataFrame(runs, sizes, ["measured", "bound"])


curves = {
    "Lemma 1": worst(embedding_error, [10, 40, 160, 640, 2560]),
    "Lemma 2": worst(rkme_error, [1, 2, 4, 8, 16, 32]),
    "Theorem 1": worst(key_score, [20, 50, 120, 300, 800]),
}
if run.as_written:
    assert all(
        (curve["measured"] < curve["bound"]).all() for curve in curves.values()
    ), "An error exceeds its bound."

figure, axes = plots.panels(3, height=2.8)
labels = [
    ("rows, $N$", "distance"),
    ("points, $M$", "distance"),
    ("labels, $N_t$", "key score"),
]
for axis, (title, curve), (x, y) in zip(
    axes, curves.items(), labels, strict=True
):
    axis.loglog(curve["bound"], "s--", color=plots.ORANGE, label="bound")
    axis.loglog(
        curve["measured"], "o-", color=plots.BLUE, label="largest measured"
    )
    axis.set(title=title, xlabel=x, ylabel=y)
    axis.set_xticks(curve.index, curve.index)
    axis.minorticks_off()
    plots.plain_log_ticks(axis.yaxis)
plots.legend_below(figure)
slack = curves["Theorem 1"]["bound"] / curves["Theorem 1"]["measured"]
record("least_slack", slack.min(), ".0f", rel=0.01)

# %% [markdown]
# ### Testing Theorem 2
#
# For {prf:ref}`theorem-2` the user's rows come from two normal distributions, and the true class is 1 where $x > 0$.
# The left distribution's learnware always predicts 0, and the right one's always predicts 1. With 0-1 loss
# $\lambda = 1$, and $\epsilon'$ is the small share of each distribution that lies on the other side of zero.


# %% tags=["hide-input"]
def constant(value, spec):
    return core.Learnware(lambda X: np.full(len(X), value), spec)


selector = core.Selector.fit(
    constant(
        label, core.RKME.fit(part.sample(1000, rng), 20, gamma=1.0, min_rows=1)
    )
    for label, part in enumerate([home, elsewhere])
)
X_new, source = (
    np.vstack([home.sample(5000, rng), elsewhere.sample(5000, rng)]),
    np.repeat([0, 1], 5000),
)
truth = (X_new[:, 0] > 0).astype(int)
routed = selector.predict(X_new)
reuse_error = (routed != truth).mean()
reuse_bound = bounds.reuse_loss(
    (source != truth).mean(), (routed != source).mean(), lipschitz=1
)

assert reuse_error <= reuse_bound, "Theorem 2 is violated."
record("reuse_error", reuse_error, ".3f", abs=0.002)
record("reuse_bound", reuse_bound, ".3f", abs=0.002)

# %% [markdown]
# The error after reuse is {glue:text}`reuse_error`, under the bound of {glue:text}`reuse_bound`.
#
# ## Where the premises fail
#
# ### Proposition 2 is false for squared loss
#
# The paper states {prf:ref}`proposition-2` for any loss, and three of its four data sets use squared
# error. Take one reduced point, where the truth is 0, the anchor predicts 1 and the member predicts 2.

# %%
point = core.RKME([[0.0]], [1.0], gamma=1.0)
anchor, member = constant(1.0, point), constant(2.0, point)
anchor_loss, member_loss = (
    core.score(each, [[0.0]], [0.0], U=0) for each in (anchor, member)
)
_, promised = bounds.member_loss(anchor_loss, core.divergence(anchor, member))

# %% tags=["remove-input"]
assert member_loss > promised, "The counterexample obeys the bound."
record("member_loss", member_loss, ".0f")
record("promised", promised, ".0f")

# %% [markdown]
# The member's loss is {glue:text}`member_loss`, and the proposition promises at most
# {glue:text}`promised`. No $U$ mends that, since the two specifications are equal. The proposition does hold for
# absolute loss, which `loss="absolute"` selects.
#
# ### Real losses are not in the RKHS
#
# Functions in a Gaussian RKHS are smooth and fade to zero far away. A 0-1 loss jumps, and the squared
# error of a tree or of a line does not fade. One way to see the trouble is to ask for the smallest
# norm of any function that matches a step at $n$ points.


# %%
def step_norm(n):
    x = np.linspace(-3, 3, n)[:, None]
    step = (x[:, 0] > 0).astype(float)
    return np.sqrt(step @ np.linalg.solve(rbf_kernel(x, gamma=1.0), step))


norms = pd.DataFrame(
    {n: [step_norm(n)] for n in (5, 9, 13, 17, 21)}, index=["least norm"]
)
plots.show(norms.rename(columns="{} points".format))

# %% tags=["hide-input"]
assert norms.iloc[0].is_monotonic_increasing, "The norm does not grow."
assert norms[21].item() > 100 * norms[5].item(), "The norm grows only slowly."
# A model errs at its one reduced point, and is right at the user's one row, just beside it.
weights, distance = core.reweight(point, [[0.05]])
step_score = bounds.score(distance, reweighted_loss=0.0, U=1.0)
assert step_score < 0.1, "The wrong model scores badly."
record("norms", norms, rel=0.001)
record("step_score", step_score, ".2f", rel=0.01)

# %% [markdown]
# The norm grows without limit, so no $U$ is large enough. Nor is it enough to take $U = 1$, which bounds the *values*
# of a 0-1 loss. Suppose that a model is wrong on its only reduced point, but right on a user's row just beside it. Its
# loss is 1 and its score only {glue:text}`step_score`, which violates {prf:ref}`proposition-1`. On real tasks the score
# is a sensible way to rank learnwares, but it is not a bound on their loss.
#
# ### Theorem 1 says nothing at the paper's sizes
#
# A loss whose RKHS norm is at most $U$ never exceeds $U$ in value. So a threshold above $U$ promises nothing that was
# not known already. The table gives $\theta / U$ for two numbers of labels $N_t$ and four mixture weights $w$. It takes
# the paper's $M = 100$ and the most favourable case: $\epsilon = 0$, unlimited training rows, and no union bound to
# divide $\delta$.


# %% tags=["hide-input"]
def theta(n_labels, weight):
    return bounds.threshold(
        0.0, 1.0, 10**18, 100, n_labels, weight, delta=3 * delta
    )


thresholds = pd.DataFrame(
    {
        f"w = 1/{parts}": [theta(n, 1 / parts) for n in (50, 120)]
        for parts in (1, 3, 6, 12)
    },
    index=["50 labels", "120 labels"],
)
plots.show(thresholds, ".2f")

if run.as_written:
    assert thresholds.min(axis=None) > 1, "Theorem 1 promises something."
record("best_theta", thresholds.min(axis=None), ".2f")
record(
    "hoeffding_rows",
    bounds.rows_from_component(120, 1 / 6, delta),
    ".1f",
)
record(
    "exact_rows",
    bounds.rows_from_component(120, 1 / 6, delta, exact=True),
    ".0f",
)

# %% [markdown]
# Even in the best case the threshold is {glue:text}`best_theta` times $U$. Where the table says `inf`,
# Hoeffding's inequality cannot promise any row from the key learnware's distribution ($n \le 0$), and the paper's
# formula is undefined. The exact binomial quantile raises $n$ from {glue:text}`hoeffding_rows` to
# {glue:text}`exact_rows` for 120 labels and $w = 1/6$, but the threshold stays above $U$.
#
# The theory explains why the score has the form that it has. Whether the score works is a question for
# [experiment](table4_results.ipynb).
#
# ## A bound that always holds
#
# This bound is ours, and needs no assumption about the loss's norm. `AnchorIndex.certified_search`, or
# `method="certified"` in a market, uses it to return exactly the learnwares that traversal would.
#
# ```{prf:proposition} A lower bound on the score
# :label: lower-bound
#
# For any non-negative loss, and any two learnwares $i$ and $m$ with the same kernel,
# $h_i \ge U \rho_i \ge U (\rho_m - \lVert \mu_i - \mu_m \rVert)$.
# ```
#
# *Proof.* The reweighted loss is not negative, which gives the first step. For the second, let $\nu$ be the reweighting
# of the user's rows that is nearest to $\mu_i$. It is also allowed for $\mu_m$, so
# $\rho_m \le \lVert \mu_m - \nu \rVert \le \lVert \mu_m - \mu_i \rVert + \rho_i$. ∎
#
# The search takes $m$ to be a cluster's anchor, so one solution of Eq. 2 bounds the scores of the whole cluster. It
# subtracts the solver's duality gap, to keep the bound valid. It always examines the cluster or learnware with the
# least bound next, and stops when that bound exceeds the $k$-th best score so far.
#
# The bound knows nothing of the models' losses, so it saves work only where distance dominates the score. At the tuned
# settings, it [saves little](table4_results.ipynb#cost) on most data sets.
#
# ## Exercise
#
# Show that {prf:ref}`proposition-2` survives squared loss if two learnwares share a specification and
# we compare root mean squares.
#
# :::{dropdown} Solution
# On common weighted points, the root mean square of a difference is a norm, so the two models' root
# mean square errors differ by at most their root mean square disagreement. In the counterexample
# that reads $2 \le 1 + 1$.
# :::

# %% tags=["hide-input", "solution"]
truth, f, g = rng.normal(size=(3, 1000, 6))
beta = rng.dirichlet(np.ones(6))


def rms(differences):
    return np.sqrt(differences**2 @ beta)


gaps = abs(rms(f - truth) - rms(g - truth))
assert (gaps <= rms(f - g)).all(), "The bound fails for root mean squares."
