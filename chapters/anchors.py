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
# # Searching without examining everything
#
# [Scoring a learnware](score.ipynb) means fetching its model and running it. *Traversal* does that for all $C$
# learnwares in a market, so its cost grows with the market. The paper's remedy is to group learnwares that are alike,
# let one *anchor* speak for each group, and look inside only the groups whose anchors do well.

# %% tags=["parameters"]
n_sites = 12
models_per_site = 12
n_anchors = 12
seed = 0

# %% tags=["hide-input"]
import numpy as np
import pandas as pd
from sklearn.linear_model import Ridge
from sklearn.manifold import TSNE

from anchorbook import plots
from anchorbook.notebooks.records import record
from anchorbook.notebooks.run import Run
from anchorware import core

plots.use_style()
run = Run.of("anchors", globals())
rng = np.random.default_rng(seed)

# %% [markdown]
# ## A market to search
#
# The market is synthetic, so that we know the right answer. Its inputs lie in small regions around a circle, which we
# call *sites*, and the target is one wavy surface. Each developer fits a linear model to a few rows from one site, so
# the model is good at that site and poor elsewhere. A learnware named `3/4` is model 4 of site 3.

# %%
angles = 2 * np.pi * np.arange(n_sites) / n_sites
centres = 4 * np.column_stack([np.cos(angles), np.sin(angles)])


def rows_from(sites, n):
    X = centres[rng.choice(sites, n)] + 0.5 * rng.normal(size=(n, 2))
    surface = np.sin(0.8 * X[:, 0]) + np.cos(0.8 * X[:, 1])
    return X, surface + 0.1 * rng.normal(size=n)


def develop(X, y):
    spec = core.RKME.fit(X, size=10, gamma=0.3, min_rows=1)
    return core.Learnware(Ridge(0.1).fit(X, y).predict, spec)


learnwares = {
    f"{site}/{number}": develop(*rows_from([site], 40))
    for site in range(n_sites)
    for number in range(models_per_site)
}

# %% [markdown]
# ## When are two learnwares alike?
#
# They should have been trained on similar inputs, and they should make similar predictions there.
# The market has no data to test that on, but it has each specification's [reduced points](rkme.ipynb#fewer-points).
# Write $f_i$ for the model of learnware $i$, $\mu_i$ for its specification, and $D_i(f, g)$ for the mean loss between
# two models' predictions on the weighted points of learnware $i$. With a weight $U$ on distance, as in the score, the
# *divergence* is the paper's Eq. 5:
#
# \begin{equation*} \tag{5}
# d_{ij} = U \lVert \mu_i - \mu_j \rVert + \min\bigl\{ D_i(f_i, f_j),\; D_j(f_i, f_j) \bigr\}.
# \end{equation*}
#
# It is symmetric, but it is not a metric: the triangle inequality can fail, and two different models
# have divergence zero if they agree on a specification that they share.

# %%
U = 2.0


def divergence_plainly(a, b):
    apart = [
        s.weights @ (a.model(s.points) - b.model(s.points)) ** 2
        for s in (a.spec, b.spec)
    ]
    return U * a.spec.distance(b.spec) + min(apart)


names, everyone = pd.Index(learnwares), list(learnwares.values())
D = np.zeros((len(names), len(names)))
for i, j in zip(*np.triu_indices(len(names), 1), strict=True):
    D[i, j] = D[j, i] = divergence_plainly(everyone[i], everyone[j])
for i, j in rng.integers(len(names), size=(50, 2)):
    assert np.isclose(core.divergence(everyone[i], everyone[j], U), D[i, j]), (
        "The library's divergence is not Eq. 5."
    )

# %% [markdown]
# A reduced point is a vector of numbers, and the core gives it to a model as it is. A real model may expect text and
# dates, so a `Market` first decodes each point into the nearest valid row of its table.
#
# ## Choosing the anchors
#
# An anchor has to be a real learnware, since users will run it. So this is k-medoids clustering: we want the set
# $\mathcal M$ of learnwares, the *medoids*, that minimises Eq. 6,
#
# \begin{equation*} \tag{6}
# \sum_{i=1}^{C} \min_{m \in \mathcal M} d_{im}.
# \end{equation*}
#
# Partitioning Around Medoids (PAM) {cite:p}`kaufman1990` needs no metric. It adds medoids greedily,
# then makes the best swap of a medoid for another learnware until no swap helps.


# %%
def pam_plainly(D, k):
    def cost(medoids):
        return D[:, medoids].min(axis=1).sum()

    medoids = []
    for _ in range(k):
        medoids = min(([*medoids, j] for j in range(len(D))), key=cost)
    while True:
        swaps = (
            [*medoids[:i], j, *medoids[i + 1 :]]
            for i in range(k)
            for j in range(len(D))
        )
        best = min(swaps, key=cost)
        if cost(best) >= cost(medoids):
            return medoids
        medoids = best


index = core.AnchorIndex.build(learnwares, n_anchors, U)
anchor_of = pd.Series(
    {
        name: anchor
        for anchor, members in index.clusters.items()
        for name in members
    }
)[names]

# %% tags=["remove-input"]
assert not run.as_written or set(names[pam_plainly(D, n_anchors)]) == set(
    anchor_of
), "Plain PAM finds other anchors."

# %% [markdown]
# `AnchorIndex.build` finds the same anchors with a faster PAM from the `kmedoids` package. The next cell also checks them
# against scikit-learn-extra, if that can be imported (it does not work with NumPy 2).

# %% tags=["hide-input"]
try:
    from sklearn_extra.cluster import KMedoids
except ImportError:
    pass
else:
    reference = KMedoids(
        n_anchors, metric="precomputed", method="pam", init="build"
    ).fit(D)
    assert not run.as_written or set(names[reference.medoid_indices_]) == set(
        anchor_of
    ), "scikit-learn-extra finds other anchors."

# %% tags=["hide-input"] caption="Left: the divergence between every two learnwares, in order of site. The dark blocks are the sites. Right: a t-SNE map made from those divergences, in which each site's learnwares gather around one anchor." alt="A matrix with twelve dark blocks on its diagonal, and a scatter plot of twelve small clusters, each with a star."
site_of = anchor_of.index.str.split("/").str[0]
assert not run.as_written or (anchor_of.str.split("/").str[0] == site_of).all(), (
    "A cluster mixes sites."
)

figure, axes = plots.panels(2, height=3.4, gridspec_kw={"wspace": 0.1})
image = axes[0].imshow(D.clip(0.1), cmap="cividis", norm="log")
figure.colorbar(image, label="divergence")
axes[0].set(xlabel="learnware", ylabel="learnware")
embedding = TSNE(
    metric="precomputed", init="random", perplexity=40, random_state=seed
)
place = pd.DataFrame(embedding.fit_transform(np.sqrt(D)), names)
for name, anchor in anchor_of.items():
    axes[1].plot(
        *place.loc[[name, anchor]].to_numpy().T, color=plots.GREY, lw=0.5
    )
axes[1].scatter(
    place[0], place[1], s=8, color=plots.SKY, label="learnware", zorder=2
)
anchors = place.loc[anchor_of.unique()].to_numpy()
axes[1].scatter(
    *anchors.T, s=50, marker="*", color=plots.BLACK, label="anchor", zorder=3
)
axes[1].set(xlabel="first axis of the map", ylabel="second axis")
plots.legend_below(figure)

# %% [markdown]
# ## The search
#
# The user scores every anchor, and then *opens* the clusters of the helpful ones, which means scoring their members
# too. The paper's Algorithm 1 opens a cluster, or keeps a learnware, if the score is under a `threshold`. Its
# experiments instead open the best three clusters (`n_open`) and keep the best `k` learnwares.
#
# `AnchorIndex.search` takes any *criterion*, a function that gives a number for a learnware, where lower is better. The
# paper's is the score. `Judge` wraps a criterion to note which learnwares a search examined, by running their models.
#
# Our user's rows come from two sites. The table counts the learnwares that each search examined, and those that it
# kept. RMSE is the error on new rows when the kept models are [combined](score.ipynb#reusing-specialists).

# %%
sites = [1, n_sites // 2 + 1]
(X, y), (X_new, y_new) = rows_from(sites, 80), rows_from(sites, 1000)


def score(learnware):
    return core.score(learnware, X, y, U)


def mean_loss(learnware):
    return np.mean((learnware.model(X) - y) ** 2)


class Judge:
    def __init__(self, criterion):
        self.criterion, self.examined = criterion, {}

    def __call__(self, learnware):
        value = self.criterion(learnware)
        self.examined[names[everyone.index(learnware)]] = value
        return value


searches = {
    "traversal": lambda h: [n for n in names if h(learnwares[n]) <= 0.5],
    "anchor, by threshold": lambda h: index.search(h, threshold=0.5),
    "anchor, best 3 then best 12": lambda h: index.search(h, k=12, n_open=3),
    "anchors only": lambda h: sorted(
        index.clusters, key=lambda n: h(learnwares[n])
    )[:2],
    "one best learnware": lambda h: index.search(h, k=1, n_open=1),
}
judges = {method: Judge(score) for method in searches}
judges["one best learnware"] = Judge(mean_loss)


def summarise(method):
    kept = searches[method](judges[method])
    if not kept:  # no anchor was under the threshold
        return len(judges[method].examined), 0, np.nan
    predicted = core.Selector.fit([learnwares[n] for n in kept]).predict(X_new)
    error = np.sqrt(np.mean((predicted - y_new) ** 2))
    return len(judges[method].examined), len(kept), error


results = pd.DataFrame(
    map(summarise, searches), list(searches), ["examined", "kept", "RMSE"]
)
plots.show(results)

# %% tags=["remove-input"]
assert (
    not run.as_written or results["RMSE"].iloc[1] < 1.05 * results["RMSE"].iloc[0]
), "Anchors do not match traversal."
assert (
    not run.as_written
    or results["RMSE"]["anchors only"] < 1.2 * results["RMSE"].iloc[0]
), "The anchors alone are not enough."
assert not run.as_written or results["RMSE"].idxmax() == "one best learnware", (
    "One learnware is not the worst."
)
record("results", results.reset_index(), abs=0.08)
record("examined", len(judges["anchor, by threshold"].examined))
record("market_size", len(learnwares))

# %% [markdown]
# By threshold, anchors match the error of traversal after examining {glue:text}`examined` of
# {glue:text}`market_size` learnwares. The last two rows are the paper's variants. "Anchors only" opens no cluster,
# which is enough here because a cluster's members are near copies. "One best learnware" ranks by unweighted loss, opens
# one cluster and keeps one model, which cannot serve two sites.

# %% tags=["hide-input"] caption="The search by threshold, as in the paper's Figure 2. Each column is a cluster. Only the clusters whose anchors fall under the threshold are opened." alt="Scores by cluster. Twelve stars mark the anchors; two lie under a dashed threshold line, and only their columns have filled dots."
scores = pd.Series(judges["traversal"].examined)
column = anchor_of.map({anchor: i for i, anchor in enumerate(anchor_of.unique())})
seen = column.index.isin(judges["anchor, by threshold"].examined)
is_anchor = column.index.isin(anchor_of)
beside = column + rng.uniform(-0.3, 0.3, len(column))
figure, (axis,) = plots.panels(height=3.4)
for rows, style in [
    (
        ~seen,
        {"fc": "none", "ec": plots.GREY, "lw": 0.5, "label": "never examined"},
    ),
    (seen & ~is_anchor, {"color": plots.SKY, "label": "step 2: members"}),
]:
    axis.scatter(beside[rows], scores[column.index[rows]], s=12, **style)
anchor_scores = scores[column.index[is_anchor]]
axis.scatter(
    column[is_anchor],
    anchor_scores,
    70,
    plots.BLACK,
    marker="*",
    label="step 1: anchors",
)
axis.axhline(0.5, ls="--", color=plots.ORANGE, label="threshold")
axis.set(xlabel="cluster", ylabel="score", yscale="log")
plots.legend_below(figure, 2)

# %% [markdown]
# Skipping a cluster is a risk. A member can score well although its anchor scores badly, and the search then misses it
# without warning. Our [certified search](bounds.ipynb#a-bound-that-always-holds) skips a learnware only if a lower bound proves
# that its score is too high, so it always keeps what traversal keeps.

# %%
certain = index.certified_search(X, y, threshold=0.5)
assert set(certain) == set(scores.index[scores <= 0.5]), (
    "It is not traversal's answer."
)

# %% [markdown]
# ## Keeping the clusters current
#
# `AnchorIndex.submit` compares a new learnware only with the anchors, and adds it to the cluster of the nearest one. But
# if that anchor is further from it than any existing member is from its own anchor, the new learnware becomes the anchor
# of a new cluster. The index's `join_within` holds that limit. The table below shows one case of each.
#
# Clusters that grow this way drift from the optimum of Eq. 6, so the paper runs PAM again from time to time. With the
# core, you build the index again. A `Market` does that whenever it has grown by a quarter, and computes only the
# divergences that are new. If you retire an anchor from a market, the member that was nearest to it at the last
# clustering takes over.

# %%
X_known, y_known = rows_from([3], 200)
newcomers = {
    "another of site 3": develop(X_known, y_known),
    "from far away": develop(X_known + 9, y_known),
}
joined = [index.submit(name, learnware) for name, learnware in newcomers.items()]
arrivals = pd.DataFrame({"name": list(newcomers), "anchor": joined})
plots.show(arrivals)

# %% tags=["remove-input"]
assert not run.as_written or arrivals["anchor"][0].startswith("3/"), (
    "The newcomer of site 3 joined another."
)
assert not run.as_written or arrivals["anchor"][1] == "from far away", (
    "The far newcomer founded no cluster."
)

# %% [markdown]
# ## A tree of anchors
#
# With $\sqrt C$ clusters, a search examines a few times $\sqrt C$ learnwares. Appendix D of the paper
# goes further and clusters each cluster again. With $\ell$ levels of anchors, each split has about
# $C^{1/(\ell + 1)}$ branches, and a search skips a whole branch if its anchor is not helpful. Below, a user with rows
# from one site opens the best two branches at each level.

# %%
X, y = rows_from(sites[:1], 60)
by_depth = {}
for levels in (1, 2, 3):
    tree, judge = (
        core.AnchorIndex.build(learnwares, U=U, levels=levels),
        Judge(score),
    )
    best = tree.search(judge, k=3, n_open=2)[0]
    by_depth[levels] = len(judge.examined), judge.examined[best]
by_depth = pd.DataFrame(by_depth.values(), by_depth, ["examined", "best score"])
plots.show(by_depth.rename(index="levels = {}".format))

# %% tags=["remove-input"]
assert not run.as_written or by_depth["examined"][3] < by_depth["examined"][1], (
    "A deeper tree saves nothing."
)
# Near copies can split otherwise on another processor.
record("by_depth", by_depth, rel=0.15, abs=0.002)

# %% tags=["hide-input"] caption="The paper's Figure 4: three levels of anchors for this market. Blue marks the branches whose anchors or members the search examined." alt="A tree diagram with three levels below the root. A few branches are blue and the rest grey."
figure, (axis,) = plots.panels(height=2.6)
examined, slots = set(judge.examined), iter(range(len(learnwares)))


def draw(node, depth):
    if not node.children:
        return next(slots), set(node.members) <= examined
    below = [draw(child, depth + 1) for child in node.children]
    middle = np.mean([x for x, _ in below])
    opened = all(child.anchor in examined for child in node.children)
    for x, _ in below:
        axis.plot(
            [middle, x],
            [depth, depth + 1],
            "o-",
            ms=3,
            lw=1,
            c=plots.BLUE if opened else plots.GREY,
        )
    return middle, opened


draw(tree.root, 0)
axis.set(xticks=[], yticks=range(4), xlabel="clusters", ylabel="level")
axis.invert_yaxis()

# %% [markdown]
# Here deeper trees examine fewer learnwares and find the same best score. But each level is another chance to skip a
# good learnware. [A later chapter](scale.ipynb) builds a tree of 100,000 learnwares.
#
# ## Exercises
#
# **1.** A market has $C$ learnwares in $K$ equal clusters, and a search opens three. Which $K$
# examines the fewest?
#
# :::{dropdown} Solution
# The search examines $K + 3(C/K - 1)$, which is least at $K = \sqrt{3C}$. The paper chooses between
# $\sqrt C$ and $\sqrt{3C}$. Real clusters are unequal, and the large ones are opened more often, so count the
# learnwares that a search really examines.
# :::

# %% tags=["hide-input", "solution"]
C, K = 1200, np.arange(1, 400)
best = K[np.argmin(K + 3 * (C / K - 1))]
assert best == np.sqrt(3 * C), f"{best} clusters examine the fewest."

# %% [markdown]
# **2.** A user's rows come from four separate sites. What happens if the search opens only the best three clusters?
#
# :::{dropdown} Solution
# One site's cluster is never opened. Only its anchor can still be kept, and only if it makes the
# best `k`, which the members of the three open clusters will usually fill. Raise `n_open`, use a
# threshold, or use the [default search](prior.ipynb).
# :::

# %% tags=["hide-input", "solution"]
index = core.AnchorIndex.build(learnwares, n_anchors, U)
X, y = rows_from(np.arange(4) * n_sites // 4, 120)


def sites_opened(n_open):
    index.search(judge := Judge(score), n_open=n_open)
    return site_of[names.isin(judge.examined)].value_counts().gt(1).sum()


served = [sites_opened(n_open) for n_open in (3, 4)]
assert served == [3, 4] or not run.as_written, f"{served} sites are opened."
