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
# # Table 2: five markets and their users
#
# The paper tests its method on four data sets that fall naturally into parts: Walmart's daily sales (M5), another
# retailer's monthly sales (Predict Future Sales, or PFS), heart rates from a wristband (PPG-DaLiA) and forest cover
# (Covertype). We build a market from each, and a fifth from New York's flights, which need no download. This chapter
# says exactly how, since a comparison is only as good as its split.

# %% tags=["parameters"]
datasets = ["m5", "pfs", "ppg_dalia", "covertype", "flights"]
small = False  # a few groups of three models, which take seconds to train
recompute = False  # run the experiment, even if its tables are stored

# %% tags=["hide-input"]
import numpy as np
import pandas as pd

import anchorware as aw
from anchorbook import paper, plots
from anchorbook.datasets import flights
from anchorbook.notebooks.execution import as_list
from anchorbook.notebooks.records import record
from anchorbook.notebooks.run import Run
from anchorbook.study.facts import Clusters, Facts

plots.use_style()
datasets = as_list(datasets)

# %% [markdown]
# ## One small market
#
# Here is a small version of the flights market, whose models predict the time in the air. A *partition* is a part of
# the data with models of its own, here one destination. Days 2 to 17 of each month train the models, the user labels
# flights from days 19 to 24, and days 26 onwards test the user. Flights on one day share its winds, so a random split
# would leak.

# %%
rows = flights.load().dropna(subset="air_time").sample(frac=1, random_state=0)
rows = rows[rows["dest"].isin(rows["dest"].value_counts().index[:12])]
for_models = rows[rows["day"].between(2, 17)].groupby("dest").head(300)

market = aw.Market.from_table(
    for_models[[*flights.FEATURES, "dest", "air_time"]],
    target="air_time",
    split="dest",
    task="regression",
    models_per_group=4,
    families=["linear", "lightgbm"],
    n_jobs=1,
    progress=False,
    pooled=False,
)
airline = rows[rows["carrier"] == "AA"]
labelled = airline[airline["day"].between(19, 24)][:80]
tested = airline[airline["day"] >= 26]

print(market)
print(f"The user labels {len(labelled)} flights, and is tested on {len(tested)}.")

# %% [markdown]
# The full markets are made in the same way, and the rest of this chapter reads their stored descriptions.

# %% tags=["hide-input", "nbval-ignore-output"]
run = Run.of("table2_markets", globals())

# %% [markdown]
# ## The data
#
# Only Covertype and the flights are whole. M5 and PFS are subsets of Kaggle's files, and PPG-DaLiA is a
# table that a third party derived from the recordings. So our losses cannot be compared with the
# paper's in size, only in how the methods rank. The [reference](reference/data.md) says how to get each
# set, the whole ones included.

# %% tags=["hide-input"]
facts = run.table(Facts).set_index("data")
plots.show(facts[["data used", "loss", "features"]], prose=True)

# %% [markdown]
# ## The recipes
#
# The paper does not publish its features or its splits, so these are ours. They were fixed before any
# method was compared. Every row has one role: it trains the market's models, or a user may label it,
# or it tests a user. A *group* is one or more partitions that are set aside together when we make the users.
#
# | Data | Target | A partition is | A group is | Roles are split by |
# |---|---|---|---|---|
# | M5 | an item's sales on a day | a store's department | a store | time, with gaps of four weeks |
# | PFS | an item's sales in a month, capped at 20 | a shop | a shop | item, across all shops and months |
# | PPG-DaLiA | heart rate over a minute | a subject's kind of activity | a subject | time within each activity, with gaps of one window (a minute) |
# | Covertype | the forest cover of a cell | one of the 30 commonest soils | a soil | runs of consecutive rows, with gaps, since adjacent rows are adjacent on the ground |
# | Flights | minutes in the air | a destination | a destination | day of the month, with gaps of a day |
#
# We leave out the columns that name the partition, such as Covertype's soil type and a PPG-DaLiA subject's age and skin
# type.
#
# Each partition has 15 models, trained on at most 8,000 of its rows: five linear, five LightGBM and five torch MLPs of
# different sizes. The 15 share one specification. The data are public, so these markets do without
# [the rule of ten rows](sharing.ipynb#the-rule-of-ten-rows). A developer holds back 15% of those rows to measure
# each model's own loss, which only the [default search](prior.ipynb) reads.
#
# ## The users
#
# A user has a few labelled rows to search with, and test rows on which we measure the loss. We keep two sets of users
# apart:
#
# *Tuning users*
# : are used only to choose settings, such as $k$, $U$ and $\gamma$, for every method. We sort the groups by size
#   and make these users from every third group. The market's feature scaling and its default $\gamma$ are also
#   fitted on those groups alone.
#
# *Reported users*
# : are the users whose results we show. They are made from the other groups, so they share no row with a
#   tuning user.
#
# Each set has users of two kinds. Neither kind has the same distribution as any learnware that it can find.
#
# A *mixed* user
# : draws rows from three partitions in unequal shares. In the flights it is instead an airline, with its own mix of
#   destinations.
#
# A *withheld* user
# : is a whole group. All of that group's learnwares are taken out of the market that it searches,
#   and the anchors are chosen again without them.
#
# In the table, "mixed users" and "withheld users" count reported users only. "Training rows" are the rows given to the
# market's developers.

# %% tags=["hide-input"]
table_2 = facts.loc[:, "training rows":"tuning users"].T.rename_axis(columns=None)
theirs = paper.TABLE_2[["rows", "learnwares", "users"]].T.rename(
    index="the paper's {}".format
)
both = pd.concat(
    [table_2.astype(object), theirs.reindex(columns=table_2.columns)]
)
plots.show(both.map(lambda v: f"{v:,}" if isinstance(v, int) else v), ",.0f")

if run.as_written:
    assert (
        facts.loc[paper.DATA, "mixed users"] >= paper.TABLE_2["users"]
    ).all(), "We have fewer users than the paper."
    assert (
        facts["fewest labels"].min() >= 50 and facts["most labels"].max() <= 120
    ), "A user has under 50 labels, or over 120."
record("table_2", table_2.reset_index())
record(
    "n_users",
    int(table_2.loc[["mixed users", "withheld users"]].sum(axis=None)),
)

# %% [markdown]
# There are {glue:text}`n_users` reported users in all, each with 50 to 120 labelled rows. We use the paper's number of
# anchors for its four data sets. For the flights we use the square root of the number of learnwares. PFS has fewer
# learnwares than in the paper because our subset has fewer shops with sales in two consecutive months.
#
# ## The clusters
#
# The paper's estimate of how many learnwares a search examines assumes that the anchors' clusters are of equal size. In
# most markets they are not.

# %% tags=["hide-input"] caption="Cluster sizes in each market, largest first. In three markets a few clusters hold far more than their share. The dashed line is the size that equal clusters would have." alt="One bar chart for each data set. In most, a few clusters are much larger than the mean."
clusters = run.table(Clusters).groupby("data", sort=False)
figure, axes = plots.panels(len(clusters), height=2.3)
for axis, (title, own) in zip(axes, clusters, strict=True):
    axis.bar(own["cluster"], own["learnwares"], width=1, color=plots.BLUE)
    axis.axhline(own["learnwares"].mean(), ls="--", color=plots.ORANGE)
    axis.set(title=title, xlabel="cluster")
axes[0].set_ylabel("learnwares")
plots.plt.show()
if run.as_written:
    sizes = clusters["learnwares"]
    assert (sizes.max() > 1.5 * sizes.mean()).sum() >= 3, (
        "Most markets have equal clusters."
    )

# %% [markdown]
# ## Exercise
#
# PPG-DaLiA's windows are a minute long and start ten seconds apart. What would a random split of its
# rows do to a comparison between a market and a model trained on the user's own rows?
#
# :::{dropdown} Solution
# Nearly every test window would share up to 50 seconds of signal with some labelled window. A flexible local model
# would only have to remember its labels, and would seem far better than it is on a new hour.
# :::

# %% tags=["hide-input", "solution"]
starts = np.arange(0, 3600, 10)  # an hour of windows, a quarter of them labelled
is_labelled = np.random.default_rng(0).random(len(starts)) < 0.25
apart = abs(starts[~is_labelled, None] - starts[is_labelled]).min(axis=1)
assert (apart < 60).mean() > 0.9, "Few test windows overlap a labelled one."
