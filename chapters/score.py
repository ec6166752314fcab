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
# # Is this learnware helpful?
#
# A user has a task and $N_t$ labelled rows $(x_n, y_n)$, far too few to train a good model. The obvious test of a
# [learnware](rkme.ipynb) is to run its model on those rows and look at the mean loss. We call that *validation*.
#
# Validation overlooks specialists. A model that is perfect on a third of the user's task, and
# useless elsewhere, validates badly. Yet three such models could solve the task between them. The *score* of
# {cite:t}`xie2023` judges a model only on those of the user's rows that look like the model's training data.

# %% tags=["parameters"]
n_labels = 60
gamma = 1.0
U = 1.0
seed = 0

# %% tags=["hide-input"]
import cvxpy as cp
import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.neighbors import KNeighborsClassifier

from anchorbook import plots
from anchorbook.notebooks.records import record
from anchorbook.notebooks.run import Run
from anchorware import core

plots.use_style()
run = Run.of("score", globals())
rng = np.random.default_rng(seed)

# %% [markdown]
# ## Three learnwares and a user
#
# The example is synthetic, and follows the paper's Figure 1. The user's rows lie in two discs. Class 1 fills the upper
# half of the left disc and the lower half of the right disc.
#
# - The *specialist* was trained on the left disc, with the user's labelling.
# - The *mislabeller* was trained on the right disc, with a labelling of its own.
# - The *stranger* was trained somewhere else.


# %%
def disc(centre, n):
    angle, radius = rng.uniform(0, 2 * np.pi, n), np.sqrt(rng.random(n))
    direction = np.column_stack([np.cos(angle), np.sin(angle)])
    return centre + radius[:, None] * direction


def user_rows(n):
    X = np.vstack([disc([-1.5, 0], n // 2), disc([1.5, 0], n - n // 2)])
    return X, (X[:, 0] * X[:, 1] < 0).astype(int)


X, y = user_rows(n_labels)
tasks = {
    "specialist": ([-1.5, 0], lambda rows: rows[:, 1] > 0),
    "mislabeller": ([1.5, 0], lambda rows: rows[:, 0] > 1.5),
    "stranger": ([0, 2.2], lambda rows: rows[:, 0] < 0),
}


def develop(centre, label):
    rows = disc(centre, 400)
    model = LogisticRegression(C=100).fit(rows, label(rows).astype(int))
    return core.Learnware(
        model.predict, core.RKME.fit(rows, 20, gamma, min_rows=1)
    )


learnwares = {name: develop(*task) for name, task in tasks.items()}

# %% [markdown]
# ## Step 1: make the user's rows look like the learnware's
#
# Give each of the user's rows a weight $\eta_n$, and choose the weights so that the weighted rows
# have a [kernel mean embedding](rkme.ipynb#a-distribution-as-a-function) as near as possible to the learnware's
# specification $\mu$. The distance that remains is $\rho$. This is the paper's Eq. 2:
#
# \begin{equation*} \tag{2}
# \rho^2 = \min_{\eta} \Bigl\lVert \sum_{n=1}^{N_t} \eta_n k(x_n, \cdot) - \mu \Bigr\rVert^2
# \quad \text{subject to} \quad \eta_n \ge 0, \;\; \sum_n \eta_n = 1 .
# \end{equation*}
#
# Expand the square and it reads $\eta^\top K \eta - 2\, b^\top \eta + \lVert\mu\rVert^2$, where
# $K_{nn'} = k(x_n, x_{n'})$ and $b_n = \mu(x_n)$. That is a quadratic programme, and cvxpy takes it
# as written. The solver needs a tighter tolerance than its usual $10^{-8}$, though. Rows that lie close together have
# nearly the same kernel function $k(x_n, \cdot)$, so weight can pass between them and hardly change $\rho$. A solver
# that stops early then has the right distance and the wrong weights.


# %%
def reweight_plainly(spec, X):
    K = rbf_kernel(X, gamma=spec.gamma)
    b = rbf_kernel(X, spec.points, gamma=spec.gamma) @ spec.weights
    norm = spec.weights @ rbf_kernel(spec.points, gamma=spec.gamma) @ spec.weights
    eta = cp.Variable(len(X))
    objective = cp.quad_form(eta, cp.psd_wrap(K)) - 2 * b @ eta + norm
    problem = cp.Problem(cp.Minimize(objective), [eta >= 0, cp.sum(eta) == 1])
    squared = problem.solve(cp.CLARABEL, tol_gap_abs=1e-12, tol_gap_rel=1e-12)
    return eta.value, np.sqrt(max(squared, 0))


# %% [markdown]
# A search solves this once for each specification that it reads, so the library has its own active-set solver,
# `core.reweight`. It starts with all the weight on the row nearest to $\mu$. Each step adds the row with the most
# negative gradient, solves for the best weights on the rows added so far, and drops any row whose weight reaches zero.
#
# The solver also returns its *duality gap*, an upper bound on how far its $\rho^2$ lies above the true minimum.

# %%
for spec in (learnware.spec for learnware in learnwares.values()):
    weights, distance, gap = core.reweight(spec, X, return_gap=True)
    assert abs(distance**2 - reweight_plainly(spec, X)[1] ** 2) < 1e-7, (
        "The two solvers disagree."
    )
    assert gap < 1e-12, "The library stopped short."

# %% [markdown]
# The two solvers agree. The [benchmark page](reference/benchmarks.md) compares their speed.
#
# ## Step 2: measure the loss under those weights
#
# With a loss $L$ and the learnware's model $f$, the score is Eq. 4:
#
# \begin{equation*} \tag{4}
# h = U \rho + e, \qquad e = \sum_{n=1}^{N_t} \eta_n \, L\bigl(f(x_n), y_n\bigr).
# \end{equation*}
#
# Lower is better. The *reweighted loss* $e$ is large if the model is wrong on the user's rows that resemble its
# training data. The *distance* $\rho$ is large if the user has no such rows. The constant $U$ converts distance into
# loss.
#
# Below, $L$ is the 0-1 loss. In `core.score`, `loss` is a name, or your own function that gives each row's loss from the
# model's outputs and the labels. The table gives $h$, $\rho$ and $e$, and then `loss`, the unweighted error rate that
# validation uses.


# %%
def score_plainly(learnware):
    eta, rho = reweight_plainly(learnware.spec, X)
    return U * rho + eta @ (learnware.model(X) != y)


def score(learnware, U=U):
    return core.score(learnware, X, y, U, loss="zero-one")


def examine(learnware):
    return {
        "score": score(learnware),
        "distance": core.reweight(learnware.spec, X)[1],
        "reweighted_loss": score(learnware, U=0),
        "loss": np.mean(learnware.model(X) != y),
    }


table = pd.DataFrame(map(examine, learnwares.values()), list(learnwares))
table = table.sort_values("score").rename_axis("name")
plots.show(table, ".2f")

# %% tags=["remove-input"]
gaps = [abs(score(each) - score_plainly(each)) for each in learnwares.values()]
assert max(gaps) < 1e-3, f"The library's scores differ from Eq. 4 by {gaps}."
if run.as_written:
    assert table.index[0] == "specialist", "The specialist does not win."
    assert table["distance"].idxmax() == "stranger", (
        "The stranger is not the furthest."
    )
    assert (
        table.loc["mislabeller", "reweighted_loss"]
        > 0.3
        > table.loc["specialist", "score"]
    ), "The mislabeller is not exposed."
    assert table["loss"].min() > 0.35, "Validation finds a good model."
record("table", table.reset_index(), abs=0.002)
record("specialist_loss", table.loc["specialist", "loss"], ".0%")
record("specialist_score", table.loc["specialist", "score"], ".2f", abs=0.002)
record("next_score", table["score"].iloc[1], ".2f", abs=0.002)

# %% [markdown]
# Validation overlooks the specialist, which errs on {glue:text}`specialist_loss` of the user's rows, no better than a
# coin. The score singles it out, with {glue:text}`specialist_score` against {glue:text}`next_score` for the runner-up.

# %% tags=["hide-input"] caption="The paper's Figure 1, computed. Only the specialist has both a small distance and a small reweighted loss. Each disc is a learnware's training region, shaded by its predictions. Markers are the user's rows, coloured by class and sized by weight; those with no weight are hollow." alt="Three panels. The specialist's disc covers user rows whose colours match its halves. The mislabeller's disc covers rows whose colours do not match. The stranger's disc covers no rows."
figure, axes = plots.panels(3, height=2.7, sharey=True)
colours = np.array([plots.ORANGE, plots.BLUE])
for axis, (name, (centre, _)) in zip(axes, tasks.items(), strict=True):
    xs, ys = np.meshgrid(*(c + np.linspace(-1, 1, 150) for c in centre))
    predicted = (
        learnwares[name]
        .model(np.column_stack([xs.ravel(), ys.ravel()]))
        .reshape(xs.shape)
    )
    inside = np.ma.masked_where(
        np.hypot(xs - centre[0], ys - centre[1]) > 1, predicted
    )
    axis.contourf(xs, ys, inside, [-1, 0.5, 2], colors=colours, alpha=0.25)
    weights = core.reweight(learnwares[name].spec, X)[0]
    for label, marker in enumerate("so"):
        used, unused = (y == label) & (weights > 0), (y == label) & (weights == 0)
        axis.scatter(
            *X[unused].T,
            s=10,
            marker=marker,
            fc="none",
            ec=colours[label],
            lw=0.5,
        )
        axis.scatter(
            *X[used].T,
            s=10 + 300 * weights[used],
            marker=marker,
            c=colours[label],
        )
    row = table.loc[name]
    title = f"{name}\n$\\rho$ = {row['distance']:.2f}, $e$ = {row['reweighted_loss']:.2f}"
    axis.set(
        title=title,
        xlabel="$x_1$",
        aspect="equal",
        xlim=(-2.8, 2.8),
        ylim=(-1.3, 3.4),
    )
axes[0].set_ylabel("$x_2$")
plots.plt.show()
# %% [markdown]
# ## Reusing specialists
#
# Helpful specialists still have to be combined, and the developers' rows are not available for
# that. The specifications stand in for them {cite:p}`wu2023`. *Kernel herding* draws points that
# imitate each chosen specification, and a LightGBM *selector* learns which specification a point
# came from. We add a little noise to the points and randomise the trees' split thresholds. Otherwise the selector
# splits on tiny differences between the drawn points, which real rows do not show.
#
# For classification, each new row goes to the model that the selector names. For
# regression, the selector's probabilities weight the models. Models with the same specification
# cannot be told apart, so they share that specification's weight equally.
#
# Let a fourth developer submit a good model for the right disc. We score every learnware, which the paper calls
# *traversal*, and reuse the best two.

# %%
learnwares["partner"] = develop([1.5, 0], lambda rows: rows[:, 1] < 0)

best = sorted(learnwares, key=lambda name: score(learnwares[name]))[:2]
selector = core.Selector.fit([learnwares[name] for name in best])
X_new, y_new = user_rows(2000)
accuracy = (selector.predict(X_new) == y_new).mean()

# %% tags=["remove-input"]
if run.as_written:
    assert set(best) == {"specialist", "partner"} and accuracy > 0.95, (
        "The two specialists do not solve the task."
    )
record("accuracy", accuracy, ".1%", abs=0.002)

# %% [markdown]
# Two models that are each right half the time are together right on {glue:text}`accuracy` of new
# rows.
#
# ## Choosing U
#
# In theory $U$ is a bound on the loss function's RKHS norm, and then the score bounds a true loss.
# For the losses that people use, no such bound exists, as [the chapter on bounds](bounds.ipynb)
# shows. In practice $U$ is a weight to tune. The paper sets it by hand so that the two terms have
# the same order of magnitude. `core.score` takes $U = 1$ by default. `Market.search` chooses it so that $U \rho$ and $e$ have the same median
# over the market's top-level [anchors](anchors.ipynb), the learnwares that represent its clusters.
#
# ## Exercises
#
# **1.** With $U = 0$, could the stranger win?
#
# :::{dropdown} Solution
# Not with these rows: in the table its reweighted loss is above the specialist's. But it could by luck. Eq. 2 gives
# weight to only a few of the user's rows, as the figure shows, so a stranger that happens to be right on those has
# $e = 0$, and ties with a perfect specialist. The distance term is what keeps a lucky guess on a few rows from counting
# as evidence.
# :::

# %% tags=["hide-input", "solution"]
far = learnwares["stranger"].spec
used = core.reweight(far, X)[0] > 0
lucky = core.Learnware(KNeighborsClassifier(1).fit(X[used], y[used]).predict, far)
assert score(lucky, U=0) == 0, "Luck does not give a perfect score."
assert (
    score(lucky, U=1) > score(learnwares["specialist"], U=1) or not run.as_written
), "The distance does not expose it."

# %% [markdown]
# **2.** The specialist's distance is not zero, though its disc is exactly half of the user's
# distribution. Why, and what would shrink it?
#
# :::{dropdown} Solution
# Eq. 2 can only weight the rows that the user has, and a few dozen rows cannot imitate a whole disc
# exactly. More rows or a wider kernel shrink the distance: try `n_labels = 300`.
# :::

# %% tags=["hide-input", "solution"]
few, many = (
    core.reweight(learnwares["specialist"].spec, user_rows(n)[0])[1]
    for n in (60, 300)
)
assert many < few or not run.as_written, "More rows do not shrink the distance."
