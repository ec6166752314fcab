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
# The purpose of [anchors](anchors.ipynb) is to keep a search cheap as the market grows. The anchor paper tests that on
# markets of at most 1,050 learnwares. This chapter tests it on markets up to a hundred times as large. We measure what
# a search costs there, and how much accuracy it loses by not examining every learnware.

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
# We begin with a small version of the experiment. The market has ten linear models for each of the 30 busiest
# destinations of New York's flights. Its learnwares are arranged in a
# [tree of anchors](anchors.ipynb#a-tree-of-anchors) with two levels, which means that each cluster is divided into
# smaller clusters. The user is an airline with 100 labelled flights, which wants to predict air times.
#
# A search has a [budget](cover.ipynb#which-models-to-run), which is the number of models that it may run. The
# [generalist](prior.ipynb#the-mean), which is one model of the whole market, counts as one of them. The code searches
# twice: first with the default budget, and then with a budget that would allow every model. The second search still
# does not run them all, because it stops when it has no promising model left to try.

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

# %% [markdown]
# The large markets of the next sections take minutes to build, so this page shows stored results for them.

# %% tags=["hide-input", "nbval-ignore-output"]
run = Run.of("scale", globals())

# %% [markdown]
# ## The market
#
# We build the markets from [Covertype](reference/data.md). Each of its rows describes a cell of land, 30 m on a side,
# and the task is to classify the cell's forest cover. A random three quarters of the cells belong to the developers.
#
# Each developer has one *neighbourhood*: the 150 cells that are most similar to a randomly chosen cell. Similarity is
# measured on the ten numeric columns, such as elevation and slope, after standardising them. Neighbourhoods may
# overlap, and we skip any in which nearly all cells have the same class. On each neighbourhood we fit ten logistic
# regressions, with different penalties and different samples of its rows. Those ten models share one specification of
# ten points.
#
# The markets have 1,000, 3,000, 10,000 and 100,000 learnwares, and each contains all the learnwares of the smaller
# ones.

# %% tags=["hide-input"]
variety = run.table(scale.Variety).set_index("size").loc[largest]
record("n_models", variety["models"])
record("n_distinct", variety["distinct"])
record("n_specs", variety["specs"])
assert not run.as_written or variety["distinct"] > 0.999 * largest, (
    "Many models are the same."
)

# %% [markdown]
# The largest market has {glue:text}`n_models` models, from {glue:text}`n_specs` neighbourhoods. To check that it is not
# padded with copies, we counted its distinct sets of coefficients, and found {glue:text}`n_distinct`.
#
# A user's rows are a mixture of three neighbourhoods, each around a random cell. A user has 100 labelled rows, and
# about 260 test rows. There are two sets of users. One eighth of the cells supplies the
# [tuning users](table2_markets.ipynb#the-users), on whom we chose the tree's settings. The last eighth supplies the 30
# [reported users](table2_markets.ipynb#the-users), whose results are shown below. No developer has a cell from either
# eighth.
#
# Because the cells are divided at random, a user's cell may lie next to a developer's on the ground. So the errors
# below are good for comparing ways to search, but they say nothing about the error on new land.
#
# ## An index without all pairs
#
# The market's *index* is its tree of anchors. The paper [chooses the anchors](anchors.ipynb#choosing-the-anchors) with
# Partitioning Around Medoids (PAM), a clustering method that needs the
# [divergence](anchors.ipynb#when-are-two-learnwares-alike), a measure of dissimilarity, between every two learnwares.
# But 100,000 learnwares make five billion pairs. So in a market of over 2,000 learnwares, the library runs PAM only on
# samples, as the CLARA algorithm does {cite:p}`kaufman1990`:
#
# 1. Draw a sample of 120 learnwares, and choose 16 anchors among them by PAM.
# 2. Compare every other learnware with those 16 anchors only, and put it in the cluster of the nearest.
# 3. Repeat these steps inside each cluster, until no cluster has more than 100 members.
#
# Each level of the tree needs about 16 divergences for each learnware, and there are few levels. The cost of building
# the index is therefore nearly proportional to the market's size.
#
# For such a deep tree, the library also changes the divergence (the paper's Eq. 5). The divergence is the sum of two
# terms: the distance between two learnwares' specifications, and the disagreement between their predictions. Normally
# the library weights the two terms so that they are about equally large. But then two neighbourhoods with similar
# inputs and different classes can be separated at the very first split. The search chooses branches by the user's
# inputs, so it would miss many such neighbourhoods. In a deep tree, the library therefore multiplies the distance by a
# factor between 1 and 16. The less the market's specifications overlap, the larger that factor is.
#
# The [default search](cover.ipynb) descends the tree one level at a time. At each level it *opens* clusters, which
# means that it looks at their members or at the anchors of their smaller clusters. It starts with the clusters whose
# anchors best match the user's inputs, and goes on to the next level once it has found 250 new specifications. We chose
# 250 on the tuning users, who gained nothing from a wider search.
#
# We compare three ways to run the default search:
#
# Tree
# : The search uses the index that we have just described. By default the market of 1,000 would have only one level of
#   anchors, so we give it two.
#
# Flat anchors
# : The search uses a single level of anchors, as the paper does. A market of $C$ learnwares has $\sqrt C$ anchors, so
#   the largest market has 316.
#
# Traversal
# : The search reads every specification and runs every model. Besides its usual choices, it keeps the ten models with
#   the least loss on the labelled rows. It also keeps a [greedy cover](cover.ipynb#the-failure-and-the-cure) of all the
#   models: a few that are picked one at a time to fit the labelled rows together.
#
# ## Results
#
# A search has two stages. *Identification* reads specifications and runs models, to find the *candidates*, which are
# the learnwares that the search will consider using. *Reuse* then combines the candidates into one predictor, by
# fitting [the Gaussian process](prior.ipynb) to the user's labels. The figure shows the cost of identification, and the
# error rate of the resulting predictor on the user's test rows.

# %% tags=["hide-input"] caption="A search's cost and error against the market's size. The time is the median over users, with the market in memory. The other panels show means over users, and the megabytes were measured for five of them. Traversal's cost grows with the market, while the costs of the tree and of flat anchors barely do. The tree's error stays near traversal's, and flat anchors fall behind in the largest market." alt="Four panels against market size on a logarithmic axis: seconds, models run, megabytes read and error. In the first three, traversal rises in a straight line far above the other two."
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
# The table gives the results for the largest market. It has a column for each way to search, and adds a fourth way,
# "every specification", which reads all the specifications but runs only the default budget of 100 models.
#
# - "Seconds to identify" and "seconds to reuse" are the times of the two stages, as medians over users.
# - "Specifications read" and "models run" are means over users. The generalist counts as a model.
# - "Test error" is the share of test rows that are misclassified, as a mean over users.
# - The last row divides the tree's test error by that column's, so a ratio over 1 means that the tree is worse. In
#   brackets is a 95% bootstrap interval, from resampling the users.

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
    assert (error.idxmin() == 10_000).all(), "Another size of market is best."
    assert tree["loss"].iloc[-1] < tree["loss"].iloc[0], "The largest is worst."
    assert (
        tree["specs_read"][10_000] > 500
        and at_largest["specs_read"].idxmin() == scale.FLAT
    ), "Other numbers of specifications are read."
    assert tree["identifying"].max() < 4 * tree["identifying"].min(), (
        "The tree's cost grows."
    )
    assert tree["identifying"].max() < 2 * tree["reusing"].min(), (
        "Identifying takes far longer than reuse."
    )

# %% [markdown]
# **The tree's cost hardly grows with the market.** Even in the largest market, identification takes about as
# long as reuse, which takes no longer there than in a small market. A search also reads little of a
# saved market. Opening the largest market from disk reads {glue:text}`opening` kB of its {glue:text}`market_megabytes`
# MB. A search then brings the total to {glue:text}`megabytes` MB, which includes the generalist.
#
# The times here are CPU times, and were measured while other work ran on the machine. Traversal's time includes
# building its cover from all models. [The benchmarks](reference/benchmarks.md#large-markets) compare the search with a
# simpler baseline, which only runs every model.
#
# **A larger market helps only up to 10,000 learnwares.** The tree's error falls from {glue:text}`first_loss` with 1,000
# learnwares to {glue:text}`least_loss` with 10,000. With 100,000 it rises again, to {glue:text}`last_loss`. Traversal's
# error rises too, although it runs every model, so the index is not the only cause.
#
# **The tree's error is at most 1.05 times traversal's** at every size. With 100,000 learnwares the ratio is
# {glue:text}`over_traversal`. That interval includes 1, so the small difference may be due to chance. Reading every
# specification closes the gap, without running any more models. Only the largest market is a hard test of the tree,
# because in the smaller ones the search reads over half of the specifications anyway.
#
# **Flat anchors are about as fast as the tree**, and with 100,000 learnwares their error does not clearly differ.
#
# ## Ten million learnwares: an estimate
#
# **Nothing in this section was measured on ten million learnwares.** We extrapolate each cost from the three largest
# markets above, by fitting a straight line against a function of the market's size $C$. For the tree that function is
# $\log C$, because its cost grows with the number of levels. For flat anchors it is $\sqrt C$, and for traversal it is
# $C$ itself. If a line predicts less than we measured on the largest market, we use that measurement instead.
#
# The table has a column for each way to search. Its rows estimate the time that identification would take for one user,
# the number of specifications that it would read, and the megabytes that it would read from disk.


# %% tags=["hide-input"]
def extended(way, column, size=1e7):
    known = means.loc[way, column].iloc[-3:]
    law = {scale.TREE: np.log, scale.FLAT: np.sqrt, scale.TRAVERSAL: np.asarray}[
        way
    ]
    return max(
        np.polyval(np.polyfit(law(known.index), known, 1), law(size)),
        known.iloc[-1],
    )


costs = {
    "seconds to identify": "identifying",
    "specifications read": "specs_read",
    "MB read": "MB",
}
estimate = pd.DataFrame(
    {way: {k: extended(way, v) for k, v in costs.items()} for way in colours}
)
plots.show(estimate.rename(columns="{}, estimated".format))

if run.as_written:
    seconds = estimate.loc["seconds to identify"]
    assert seconds[scale.TREE] < 1.5 * seconds[scale.FLAT] < 1, (
        "A search would be slow."
    )
    assert estimate.loc["specifications read"].idxmin() == scale.TREE, (
        "The tree would not read least."
    )
record("gigabytes", whole[largest] / largest * 1e7 / 1e9, ".0f")

# %% [markdown]
# By this estimate, a search through the tree would stay cheap. It would read the fewest specifications, and take about
# as long as one through flat anchors. The market would take about {glue:text}`gigabytes` GB, in over ten million small
# files.
#
# Two problems remain. First, the library holds every model in memory while it chooses the anchors. Building the index
# would therefore need a hundred times the memory that [the benchmarks](reference/benchmarks.md#large-markets) report
# for 100,000 learnwares. Second, we cannot extrapolate the error. The search would read an ever smaller share of the
# specifications, and might miss more of the useful learnwares.
#
# ## Exercise
#
# Suppose that a tree splits each cluster into 16, until the clusters have about 40 members. How many more levels does
# it need for ten million learnwares than for 100,000?
#
# :::{dropdown} Solution
# The market is 100 times as large, and each level divides a cluster's size by 16. Since $\log_{16} 100 \approx 1.7$,
# the tree needs one or two more levels. A search reads about 250 more specifications for each. Real clusters are
# unequal in size, so some branches go deeper.
# :::

# %% tags=["hide-input", "solution"]
levels = np.log([1e5 / 40, 1e7 / 40]) / np.log(16)
assert 1 < levels[1] - levels[0] < 2, f"The trees have {levels} levels."
