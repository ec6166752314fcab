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
# # A hundred thousand learnwares
#
# A market groups its *learnwares*, the models with their specifications, into clusters. Trying one
# [anchor](anchors.ipynb) from each cluster is meant to keep a search cheap as the market grows. The anchor paper tests
# that on at most 1,050 learnwares. This chapter measures what the default search costs in markets up to a hundred times
# as large, and how much accuracy it loses by not examining every learnware.

# %% tags=["parameters"]
sizes = [1000, 3000, 10_000, 100_000]
n_users = 30
recompute = False  # run the experiment, even if its tables are stored

# %% tags=["hide-input"]
import numpy as np
import pandas as pd

import anchorware as aw
from anchorbook import plots
from anchorbook.datasets import flights
from anchorbook.notebooks.execution import as_list
from anchorbook.notebooks.records import record
from anchorbook.notebooks.run import Run
from anchorbook.scale import stages as scale
from anchorbook.study import summary

plots.use_style()
sizes = as_list(sizes)
largest = max(sizes)

# %% [markdown]
# ## One small tree
#
# This market has ten linear models for each of 30 destinations of New York's flights, in a
# [tree of anchors](anchors.ipynb#a-tree-of-anchors) with two levels. An airline searches it twice: first with the
# default [budget](prior.ipynb#which-models-to-run) of models to run, and then with one that would allow every model.
# The second search stops when it has no promising model left to try.

# %% tags=["nbval-ignore-output"]
rows = flights.load().dropna(subset="air_time").sample(frac=1, random_state=0)
rows = rows[rows["dest"].isin(rows["dest"].value_counts().index[:30])]
others = rows[rows["carrier"] != "DL"].groupby("dest").head(200)
market = aw.Market.from_table(
    others[[*flights.FEATURES, "dest", "air_time"]],
    target="air_time",
    split="dest",
    task="regression",
    models_per_group=10,
    families=["linear"],
    n_jobs=1,
    progress=False,
)
market.recluster(levels=2)

airline = rows[rows["carrier"] == "DL"]
labelled, test = airline[:100], airline[100:1100]
for budget in (None, len(market) + 1):  # the generalist takes one place
    found = market.search(labelled, labelled["air_time"], budget=budget)
    error = np.sqrt(np.mean((found.predict(test) - test["air_time"]) ** 2))
    print(f"{found.models_run} models run: RMSE {error:.1f} minutes")

# %% tags=["hide-input", "nbval-ignore-output"]
run = Run.of("scale", globals())

# %% [markdown]
# ## The market
#
# We build markets of 1,000 to 100,000 learnwares from [Covertype](reference/data.md), whose task is to classify the
# forest on a cell of land. Each site has the 150 cells that are most similar to a random cell, and fits ten different
# logistic regressions to them. Those ten share one specification.

# %% tags=["hide-input"]
variety = run.table(scale.Variety).set_index("size").loc[largest]
record("n_models", variety["models"])
record("n_distinct", variety["distinct"])
record("n_specs", variety["specs"])
assert not run.as_written or variety["distinct"] > 0.999 * largest, (
    "Many models are the same."
)

# %% [markdown]
# The largest market has {glue:text}`n_distinct` distinct models, and {glue:text}`n_specs` specifications.
#
# A user's rows mix three such neighbourhoods, and 100 of them are labelled. We report on 30 users, and chose the tree's
# settings on others. No site has a user's cell, but their cells may be adjacent on the ground. So the errors below are
# good for comparing searches, and say nothing about new land.
#
# ## An index without all pairs
#
# The paper [chooses the anchors](anchors.ipynb#choosing-the-anchors) by PAM, a method of k-medoids clustering. That
# needs the *divergence*, or dissimilarity, between every two learnwares. But 100,000 learnwares make five billion
# pairs. So in a market of over 2,000, the library runs PAM only on samples, as the CLARA algorithm does
# {cite:p}`kaufman1990`:
#
# 1. Draw a sample of 120 learnwares, and choose 16 anchors among them by PAM.
# 2. Put every other learnware in the cluster of the nearest of those anchors.
# 3. Repeat these steps inside each cluster, until no cluster has more than 100 members.
#
# The cost of this is nearly proportional to the market's size. The search descends the tree by the user's inputs. So
# that it misses few branches, the library gives the distance between specifications up to 16 times its usual weight in
# the divergence.
#
# We compare three ways to run the default search:
#
# Tree
# : The search uses the tree above, and reads about 250 specifications at each level.
#
# Flat anchors
# : The search uses a single level of anchors, as the paper does.
#
# Traversal
# : The search reads every specification and runs every model. It is still the default search, and not the paper's
#   `method="traversal"`.
#
# ## Results
#
# A search has two stages. *Identification* reads specifications and runs models, and *reuse* fits
# [the Gaussian process](prior.ipynb) to the user's labels.

# %% tags=["hide-input"] caption="A search's cost and error against the market's size. The time is the median over users, with the market in memory. The other panels show means over users, and the megabytes were measured for five of them. Traversal's cost grows with the market, while the costs of the tree and of flat anchors barely do. The tree's error stays near traversal's, and so does that of flat anchors." alt="Four panels against market size on a logarithmic axis: seconds, models run, megabytes read and error. In the first three, traversal rises in a straight line far above the other two."
runs = pd.concat(
    map(run.table, (scale.IndexedSearches, scale.ExhaustiveSearches)),
    ignore_index=True,
)
# Traversal reads every file.
whole = runs[runs["way"] == scale.TREE].groupby("size")["market_bytes"].first()
runs["MB"] = (
    runs["bytes"].mask(runs["way"] == scale.TRAVERSAL, runs["size"].map(whole))
    / 1e6
)
by_way = runs.groupby(["way", "size"])
means = by_way.mean().assign(
    identifying=by_way["identifying"].median(), reusing=by_way["reusing"].median()
)

colours = {
    scale.TRAVERSAL: plots.SKY,
    scale.FLAT: plots.BLUE,
    scale.TREE: plots.GREEN,
}
labels = {
    "identifying": "seconds to identify",
    "models_run": "models run",
    "MB": "MB read from disk",
    "loss": "test error",
}
figure, axes = plots.panels(2, 2, height=2.6)
for axis, (column, label) in zip(axes, labels.items(), strict=True):
    for (way, colour), style in zip(
        colours.items(), ["s:", "^--", "o-"], strict=True
    ):
        axis.plot(means.loc[way, column], style, color=colour, label=way, ms=4)
    axis.set(xscale="log", yscale="linear" if column == "loss" else "log")
    axis.set(xlabel="learnwares in the market", ylabel=label)
plots.legend_below(figure)

# %% [markdown]
# The table is for the largest market. It adds a fourth way, which reads every specification but runs only 100 models.
# Times are medians of CPU time, and in brackets is a 95% interval from resampling the users.

# %% tags=["hide-input"]
ways = [scale.TREE, scale.FLAT, scale.EVERY_SPEC, scale.TRAVERSAL]
at_largest = means.xs(largest, level="size").loc[ways]
losses = runs[runs["size"] == largest].pivot(
    index="user", columns="way", values="loss"
)
ratios = pd.DataFrame(
    [summary.paired_ratio(losses[scale.TREE], losses[way]) for way in ways],
    ways,
    ["ratio", "low", "high"],
)
table = {
    "seconds to identify": at_largest["identifying"],
    "seconds to reuse": at_largest["reusing"],
    "specifications read": at_largest["specs_read"],
    "models run": at_largest["models_run"],
    "test error": at_largest["loss"],
    "tree's error / this error": summary.with_interval(ratios)[1:],
}
plots.show(pd.DataFrame(table).loc[ways].T)

tree = means.loc[scale.TREE]
record("loss", at_largest["loss"].reset_index())
record("specs_read", at_largest["specs_read"].reset_index())
record("first_loss", tree["loss"].iloc[0], ".1%")
record("least_loss", tree["loss"].min(), ".1%")
record("last_loss", tree["loss"].iloc[-1], ".1%")
record("megabytes", tree["MB"].iloc[-1], ".1f")
record("market_megabytes", whole[largest] / 1e6, ".0f")
record("opening", tree["bytes_to_open"].iloc[-1] / 1e3, ".0f")
record("over_traversal", summary.with_interval(ratios)[scale.TRAVERSAL], rel=None)
if run.as_written:
    error = means["loss"].unstack("way")
    gap = error.div(error[scale.TRAVERSAL], axis=0)
    assert gap[scale.TREE].max() < 1.05, "The tree loses 5%."
    assert ratios.loc[scale.FLAT, "low"] < 1 < ratios.loc[scale.FLAT, "high"], (
        "Flat anchors clearly differ from the tree."
    )
    assert (
        ratios.loc[scale.TRAVERSAL, "low"]
        < 1
        < ratios.loc[scale.TRAVERSAL, "ratio"]
    ), "The tree clearly loses, or it loses nothing."
    assert gap.loc[largest, scale.EVERY_SPEC] < 1.01, (
        "Reading every specification does not close the gap."
    )
    assert error[scale.TREE].idxmin() == 10_000, "Another size of market is best."
    assert tree["loss"].iloc[-1] < tree["loss"].iloc[0], "The largest is worst."
    rise = error.at[largest, scale.TRAVERSAL] - error.at[10_000, scale.TRAVERSAL]
    assert abs(rise) < 0.002, "Traversal's error changes."
    assert (
        tree["specs_read"][10_000] > 500
        and at_largest["specs_read"].idxmin() == scale.FLAT
    ), "Other numbers of specifications are read."
    seconds = at_largest["identifying"]
    assert seconds[scale.FLAT] < 2 * seconds[scale.TREE], "Flat anchors are slow."
    assert tree["identifying"].max() < 4 * tree["identifying"].min(), (
        "The tree's cost grows."
    )
    assert tree["identifying"].max() < 2 * tree["reusing"].min(), (
        "Identifying takes far longer than reuse."
    )

# %% [markdown]
# **The tree's cost hardly grows with the market.** Opening the largest market reads {glue:text}`opening` kB of its
# {glue:text}`market_megabytes` MB, and a search brings that to {glue:text}`megabytes` MB. Even at this size, flat
# anchors are as accurate, and take less than twice as long. [The benchmarks](reference/benchmarks.md#large-markets)
# give the time and the memory that building the tree takes.
#
# **The tree's error is at most 1.05 times traversal's** at every size. Only the largest market is a hard test, because
# in the smaller ones the search reads over half of the specifications anyway.
#
# **A larger market helps only up to 10,000 learnwares.** The tree's error falls from {glue:text}`first_loss` to
# {glue:text}`least_loss` there, and is {glue:text}`last_loss` with 100,000. Even traversal, which skips nothing, has
# about the same error in those two markets.
#
# ## Exercise
#
# Suppose that a tree splits each cluster into 16, until the clusters have about 40 members. How many more levels does
# it need for ten million learnwares than for 100,000?
#
# :::{dropdown} Solution
# The market is 100 times as large, and each level divides a cluster's size by 16. Since $\log_{16} 100 \approx 1.7$,
# the tree needs one or two more levels.
# :::

# %% tags=["hide-input", "solution"]
levels = np.log([1e5 / 40, 1e7 / 40]) / np.log(16)
assert 1 < levels[1] - levels[0] < 2, f"The trees have {levels} levels."
