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
# # Describing a data set with a few points
#
# A *learnware* is a trained model together with a *specification*: a short description of the
# inputs that the model was trained on. The description has to be small, because a *market*, a searchable collection of
# learnwares, holds thousands of them. It has to be comparable with other descriptions. And it should not be the
# training rows themselves, because their owner wants to keep those.
#
# This chapter builds the specification that {cite:t}`xie2023` use, the *reduced kernel mean
# embedding* (RKME). Like the next three chapters, it calls `anchorware.core`, which is the paper's method on plain
# arrays and functions.

# %% tags=["parameters"]
n_rows = 1500
size = 20
gamma = 0.5
seed = 0

# %% tags=["hide-input"]
import numpy as np
import pandas as pd
import torch
from sklearn.datasets import load_digits, load_wine
from sklearn.preprocessing import scale

from anchorbook import plots
from anchorbook.notebooks.records import record
from anchorbook.notebooks.run import Run
from anchorware import core

plots.use_style()
run = Run.of("rkme", globals())
rng = np.random.default_rng(seed)

# %% [markdown]
# ## A distribution as a function
#
# Centre a Gaussian bump on every row and average the bumps, as a kernel density estimate does. With the Gaussian kernel
# $k(x, z) = \exp(-\gamma \lVert x - z \rVert^2)$ and rows $x_1, \dots, x_N$, the result is
#
# $$
# \hat\mu(\cdot) = \frac1N \sum_{n=1}^N k(x_n, \cdot),
# $$
#
# the *kernel mean embedding* of the rows. The number $\gamma$ sets how narrow the bumps are.
#
# Sums of bumps form a space with an inner product, the reproducing kernel Hilbert space (RKHS). One
# rule defines it: the inner product of the bumps at $x$ and at $z$ is $k(x, z)$. So for weighted
# points $(a_i, x_i)$ and $(b_j, z_j)$, the squared distance between their embeddings is three sums:
#
# $$
# \sum_{i,i'} a_i a_{i'} k(x_i, x_{i'}) - 2 \sum_{i,j} a_i b_j k(x_i, z_j) + \sum_{j,j'} b_j b_{j'} k(z_j, z_{j'}).
# $$
#
# Here it is in code, with some synthetic rows to try it on: an arc and a blob.


# %%
def kernel(A, B):
    return torch.exp(-gamma * ((A[:, None] - B) ** 2).sum(dim=2))


def squared_distance(a, X, b, Z):
    a, X, b, Z = (
        v if torch.is_tensor(v) else torch.tensor(v) for v in (a, X, b, Z)
    )
    return a @ kernel(X, X) @ a - 2 * a @ kernel(X, Z) @ b + b @ kernel(Z, Z) @ b


angle = rng.uniform(0, np.pi, n_rows)
arc = 3 * np.column_stack([np.cos(angle), np.sin(angle)])
X = np.where(rng.random((n_rows, 1)) < 0.7, arc, [0, -0.5])
X += 0.35 * rng.normal(size=(n_rows, 2))
equal = np.full(n_rows, 1 / n_rows)

# %% [markdown]
# ## Fewer points
#
# Storing $\hat\mu$ still means storing every row. The RKME replaces the rows by $M$ *reduced points* $z_m$ with weights
# $\beta_m$, placed so that the two embeddings are as close as can be. This is the paper's Eq. 1:
#
# \begin{equation*} \tag{1}
# \min_{\beta, z} \; \Bigl\lVert \hat\mu - \sum_{m=1}^M \beta_m k(z_m, \cdot) \Bigr\rVert^2 .
# \end{equation*}
#
# We write $\mu = \sum_m \beta_m k(z_m, \cdot)$ for the result. The paper lets the weights be any
# numbers. We keep them on the *simplex*, non-negative and summing to one, because later formulas
# use them to average losses, and an average with negative weights can be negative.
#
# The plain way to solve Eq. 1 is to hand it to an optimiser, with a softmax to keep the weights on the simplex.

# %%
points = torch.tensor(X[:size], requires_grad=True)
logits = torch.zeros(size, dtype=torch.float64, requires_grad=True)
optimiser = torch.optim.Adam([points, logits], lr=0.05)
for _ in range(400):
    optimiser.zero_grad()
    beta = logits.softmax(dim=0)
    # The first of the three sums does not depend on the points.
    cross = kernel(points, torch.tensor(X)).mean(dim=1)
    (beta @ kernel(points, points) @ beta - 2 * beta @ cross).backward()
    optimiser.step()

plain = core.RKME(
    points.detach().numpy(), logits.softmax(dim=0).detach().numpy(), gamma
)

# %% [markdown]
# The library's `RKME.fit` solves Eq. 1 in at most a few dozen steps of L-BFGS. At each step it solves for the best
# weights exactly, so only the points need moving. The paper takes three small gradient steps from k-means centres
# instead, which `method="paper"` repeats. A random sample of rows is the baseline.
#
# By default, `RKME.fit` then makes each point [the mean of ten rows or more](sharing.ipynb#the-rule-of-ten-rows), so
# that it gives no row away. With `min_rows=1` it solves Eq. 1 alone, as published. The chapters on the paper all use
# that.

# %%
specs = {
    "random rows": core.RKME(X[:size], np.full(size, 1 / size), gamma),
    "the paper's three steps": core.RKME.fit(
        X, size, gamma, seed, method="paper", min_rows=1
    ),
    "plain optimiser": plain,
    "library": core.RKME.fit(X, size, gamma, seed, min_rows=1),
}
error = {
    name: float(squared_distance(equal, X, spec.weights, spec.points).sqrt())
    for name, spec in specs.items()
}
plots.show(pd.DataFrame({"distance to the rows' embedding": error}))

all_rows = core.RKME(X, equal, gamma)

# %% tags=["remove-input"]
assert np.isclose(specs["library"].distance(all_rows), error["library"]), (
    "RKME.distance is not the three sums."
)
if run.as_written:
    assert error["library"] < 1.5 * error["plain optimiser"], (
        "The plain optimiser is far better."
    )
    assert (
        error["library"] < error["the paper's three steps"] < error["random rows"]
    ), "The methods rank otherwise."
for name, key in zip(specs, ["sample", "paper", "plain", "library"], strict=True):
    record(key, error[name], ".2g", rel=0.01)
record("size", size)
record("n_rows", n_rows)

# %% [markdown]
# The table gives each method's error: the RKHS distance between its embedding and that of all the rows, which
# `RKME.distance` also computes. The library's points are about as good as the plain optimiser's. With {glue:text}`size`
# points in place of {glue:text}`n_rows` rows, they leave a distance of {glue:text}`library`. The paper's three steps
# leave {glue:text}`paper`, and {glue:text}`size` random rows leave {glue:text}`sample`.

# %% tags=["hide-input"] caption="The reduced points (sized by weight) give almost the same embedding as all the rows. Contours are drawn at the same levels in both panels." alt="Two scatter plots with matching contours: an arc and a blob of many grey rows, and the same shape traced by twenty blue points."
spec = specs["library"]
xs, ys = np.meshgrid(np.linspace(-4.8, 4.8, 60), np.linspace(-2.7, 4.9, 50))
grid = torch.tensor(np.column_stack([xs.ravel(), ys.ravel()]))
heights = [
    kernel(grid, torch.tensor(s.points)).numpy() @ s.weights
    for s in (all_rows, spec)
]
assert np.abs(heights[0] - heights[1]).max() <= error["library"], (
    "The embeddings differ by more than their distance."
)

figure, axes = plots.panels(2, sharey=True)
axes[0].scatter(*X.T, s=3, color=plots.GREY)
axes[1].scatter(*spec.points.T, s=900 * spec.weights, color=plots.BLUE)
for axis, height, title in zip(
    axes, heights, ["all rows", "the specification"], strict=True
):
    axis.contour(
        xs, ys, height.reshape(xs.shape), [0.04, 0.1, 0.16], colors=plots.ORANGE
    )
    axis.set(title=title, xlabel="$x_1$", ylabel="$x_2$", aspect="equal")

# %% [markdown]
# ## How many points?
#
# The error falls quickly as points are added. It need not fall far: the rows are themselves a
# sample, and two samples of one distribution differ by up to about $\sqrt{2/N}$. With many points the paper's three
# steps come nearer to the library's error, since k-means centres are then close to the best.

# %% tags=["hide-input"] caption="Optimised points reach a given error with far fewer points than random rows do." alt="A log-log plot of error against the number of points. The line for random rows falls slowly, the paper's recipe faster, and the library's lies lowest."
sizes = [5, 10, 20, 40, 80]
makers = {
    "random rows": lambda m: core.RKME(X[:m], np.full(m, 1 / m), gamma),
    "the paper's three steps": lambda m: core.RKME.fit(
        X, m, gamma, seed, method="paper", min_rows=1
    ),
    "library": lambda m: core.RKME.fit(X, m, gamma, seed, min_rows=1),
}
curves = {
    name: [make(m).distance(all_rows) for m in sizes]
    for name, make in makers.items()
}
if run.as_written:
    assert curves["the paper's three steps"][-1] < 3 * curves["library"][-1], (
        "The paper's steps do not catch up."
    )
    assert curves["library"][2] < curves["random rows"][-1], (
        "Random rows do as well."
    )
figure, (axis,) = plots.panels()
for name, colour in zip(
    curves, [plots.GREY, plots.ORANGE, plots.BLUE], strict=True
):
    axis.loglog(sizes, curves[name], "o-", color=colour, label=name)
axis.set(xlabel="points, $M$", ylabel="distance to the rows' embedding")
axis.set_xticks(sizes, sizes)
axis.minorticks_off()
plots.legend_below(figure)
# %% [markdown]
# ## One kernel for a whole market
#
# Distances mean something only between embeddings that share a kernel and a scale. With the core, you give every
# specification the same `gamma`. For tables, a `Market` fixes one encoding of the columns, and one $\gamma$, from a
# sample of rows. By default numbers are standardised, categories are one-hot
# encoded, and $\gamma$ is 4 divided by the median squared distance between rows. Scaling each developer's rows by their
# own mean would erase the very differences that a specification is meant to show. The library refuses to compare
# specifications whose kernels or encodings differ.

# %%
try:
    spec.distance(core.RKME.fit(X, size, 2 * gamma))
except ValueError as refusal:
    print(refusal)

# %% [markdown]
# ## Another kernel
#
# Any positive semi-definite kernel defines an RKHS, so `RKME.fit` also takes your own, as a function that gives the
# matrix between two sets of rows. It then has no gradient to follow. It picks the points one at a time from among the
# rows, each time taking the one that brings the embedding nearest, and then solves for their weights.
# Here is the Laplacian kernel, $k(x, z) = \exp(-\gamma \lVert x - z \rVert_1)$.


# %%
def laplacian(A, B):
    return np.exp(-gamma * np.abs(A[:, None] - B).sum(axis=2))


target = core.RKME(X, equal, kernel=laplacian)
herded = core.RKME.fit(X, size, kernel=laplacian, min_rows=1)
sampled = core.RKME(X[:size], np.full(size, 1 / size), kernel=laplacian)

# %% tags=["remove-input"]
assert not run.as_written or herded.distance(target) < 0.7 * sampled.distance(
    target
), "Under this kernel, random rows do about as well."
record("herded", herded.distance(target), ".2g", rel=0.05)
record("sampled", sampled.distance(target), ".2g", rel=0.01)

# %% [markdown]
# In this kernel's RKHS, the fitted points lie {glue:text}`herded` from the rows' embedding, and as many random rows lie
# {glue:text}`sampled` from it. The score, the anchors and the selector of the next chapters all use the kernel of the
# specifications that they are given.
#
# ## Do specifications copy rows?
#
# The paper says that a specification leaks no data. But Eq. 1 does not stop a point from coinciding with a training
# row. The paper's solver starts from the centres of k-means clusters, and the centre of a cluster with one row *is*
# that row.
#
# The method `audit` finds each point's nearest training row. It also finds that row's *spacing*, which is its distance
# from the nearest different row. We call the point a *copy* if its distance from the row is under a quarter of the
# spacing. We ask for 100 points for each of two tables of only 178 and 300 rows, which is a hard case. We do that once
# from the paper's solver and once under [the rule of ten rows](sharing.ipynb#the-rule-of-ten-rows). That rule is the
# default, and makes each point the mean of ten rows or more.

# %%
data = {
    "wine": scale(load_wine().data),
    "digits (first 300)": load_digits().data[:300] / 16,
}
audits = {
    (name, label): core.RKME.fit(X, 100, random_state=seed, **how).audit(X)
    for name, X in data.items()
    for label, how in [
        ("the paper's solver", {"method": "paper", "min_rows": 1}),
        ("the default", {}),
    ]
}

# %% tags=["hide-input"]
copies = pd.DataFrame(
    {key: (len(a), a["copy"].sum()) for key, a in audits.items()},
    ["points", "copies"],
).T
plots.show(copies)

# %% tags=["hide-input"] caption="Each reduced point's distance from its nearest training row, divided by that row's spacing. Points to the left of the dashed line are copies. Many of the points from the paper's solver are at or near zero. The last bar includes all larger ratios." alt="Two histograms. The paper's solver has a tall bar at zero in each, and the default has nothing left of the dashed line."
figure, axes = plots.panels(2, height=2.6)
for axis, name in zip(axes, data, strict=True):
    labels = copies.loc[name].index
    ratios = [
        audits[name, label].eval("distance / spacing").clip(upper=1.2)
        for label in labels
    ]
    axis.hist(
        ratios,
        np.arange(0, 1.26, 0.125),
        color=[plots.ORANGE, plots.BLUE],
        label=labels,
    )
    axis.axvline(0.25, ls="--", lw=0.8, color=plots.BLACK)
    axis.set(
        title=name,
        xlabel="distance to the nearest row / its spacing",
        ylabel="points",
    )
plots.legend_below(figure)

by_solver = copies.groupby(level=1).sum()
if run.as_written:
    assert (
        by_solver["copies"]["the default"]
        == 0
        < by_solver["copies"]["the paper's solver"]
    ), "The default copies rows, or the paper's solver does not."
record("paper_copies", by_solver["copies"]["the paper's solver"], abs=2)
record("paper_points", by_solver["points"]["the paper's solver"])

# %% [markdown]
# Over the two tables, {glue:text}`paper_copies` of the {glue:text}`paper_points` points from the paper's solver are
# copies. Under the rule there are far fewer points, and none is a copy. Those points describe the rows less exactly,
# and [a benchmark](reference/benchmarks.md#making-a-specification) measures by how much.
#
# ## Exercises
#
# **1.** Move every row far to the right. What does the distance between the old and the new
# specification tend to?
#
# :::{dropdown} Solution
# The middle sum vanishes, which leaves $\sqrt{2}\,\lVert\mu\rVert$. That is at most $\sqrt2$, since
# $k \le 1$. An RKHS distance can say that two data sets do not overlap, but not how far apart they
# lie.
# :::

# %% tags=["hide-input", "solution"]
moved = core.RKME(spec.points + [1e6, 0], spec.weights, gamma)
limit = np.sqrt(2 * spec.inner(spec))
assert np.isclose(spec.distance(moved), limit), "The distance has another limit."

# %% [markdown]
# **2.** Run the chapter with `gamma = 5000`. Why does optimising stop helping?
#
# :::{dropdown} Solution
# The bumps are then so narrow that they hardly overlap, and a point can account only for the few rows that it sits on.
# Any $M$ points miss nearly all the mass, and every pair of data sets looks equally far apart. That is why $\gamma$ has
# to follow the scale of the data.
# :::

# %% tags=["hide-input", "solution"]
rows = core.RKME(X, equal, gamma=5000)
left = core.RKME.fit(X, size, 5000, seed, min_rows=1).distance(rows)
assert not run.as_written or left**2 > rows.inner(rows), (
    "The points are better than none."
)
