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
# # Other columns
#
# Real sites do not all record the same columns. So each learnware may have its own, and a user may search with any
# columns that overlap with them. The search compares a user with a learnware on the columns that they share, and
# imputes a model's other inputs from its specification.

# %% tags=["parameters"]
datasets = ["pfs", "flights", "air"]
real = ["heart", "world_cars"]  # tables whose columns really differ
draws = 20  # of labels, for those tables
small = False  # a few groups of three models, which take seconds to train
recompute = False  # run the experiment, even if its tables are stored

# %% tags=["hide-input"]
import textwrap
import warnings

import numpy as np
import pandas as pd
from sklearn.datasets import load_wine

import anchorware as aw
from anchorbook import plots
from anchorbook.columns import stages
from anchorbook.columns.real import RealColumns
from anchorbook.columns.scenarios import FewerColumns, OwnColumns
from anchorbook.datasets import flights
from anchorbook.evaluation.methods import LOCAL_RIVALS
from anchorbook.evaluation.scenario import AUTO
from anchorbook.notebooks.execution import as_list
from anchorbook.notebooks.records import record
from anchorbook.notebooks.run import Run
from anchorbook.study import summary
from anchorbook.study.markets import ALL_LABELS, AUTO_POOLED
from anchorbook.titles import SEARCH_WITH_ROWS, SEARCH_WITHOUT_ROWS

plots.use_style()
datasets, real = as_list(datasets), as_list(real)

# %% [markdown]
# ## Dropping coordinates
#
# A [specification](rkme.ipynb) is a weighted sum of kernels, $\sum_j \beta_j \, k(x, z_j)$, with reduced points $z_j$.
# Split a row $x$ into the columns $x_a$ that the user has, and the other columns $x_b$. The Gaussian kernel is then a
# product, $k(x, z) = k(x_a, z_a) \, k(x_b, z_b)$. The second factor has the same integral over $x_b$ wherever $z_b$
# lies, so
#
# $$
# \int \sum_j \beta_j \, k(x, z_j) \, dx_b \;\propto\; \sum_j \beta_j \, k(x_a, z_{j,a}) .
# $$
#
# To get a specification of fewer columns, we therefore keep the same points and weights, and drop the other
# coordinates. The code checks this on two measurements of 178 wines.

# %%
wine = load_wine(as_frame=True).data[["alcohol", "flavanoids"]]
points = ((wine - wine.mean()) / wine.std()).to_numpy()

both = aw.RKME.fit(points, size=15, gamma=1.0, min_rows=1)
dropped = aw.RKME(both.points[:, :1], both.weights, both.gamma)

grid = np.linspace(-3.5, 3.5, 200)[:, None]
of_all_rows = np.exp(-((grid - points[:, 0]) ** 2)).mean(axis=1)
gap = np.abs(dropped.evaluate(grid) - of_all_rows).max() / of_all_rows.max()
assert gap < 0.03, "The dropped specification strays from the column's own."

# %% tags=["hide-input"] caption="Above: 178 wines, and the 15 reduced points that specify both columns, sized by weight. Below: the same points, with their second coordinate dropped, give almost the same kernel mean as the alcohol column of all the rows." alt="A scatter plot with large points that have lines dropping to the horizontal axis, above two curves that lie on each other."
figure, (above, below) = plots.panels(1, 2, height=2.2, sharex=True)
x, y = both.points.T
above.scatter(*points.T, s=6, color="0.75", label="rows")
above.vlines(x, -2.2, y, color=plots.BLUE, lw=0.6, ls=":")
above.scatter(
    x, y, s=900 * both.weights, color=plots.BLUE, label="reduced points"
)
above.set(ylabel="flavanoids, scaled", ylim=(-2.2, 3.2))
below.plot(grid, of_all_rows, color="0.75", lw=5, label="from all rows")
below.plot(
    grid,
    dropped.evaluate(grid),
    color=plots.BLUE,
    label="from the dropped points",
)
below.scatter(x, 0 * x, s=900 * both.weights, color=plots.BLUE, alpha=0.6)
below.set(xlabel="alcohol, scaled", ylabel="kernel mean")
plots.legend_below(figure, 2)

# %% [markdown]
# The search then takes three more steps:
#
# - It rescales each learnware's [gate](prior.ipynb#the-mean), since one that shares few columns would otherwise get an
#   unfairly large gate.
# - It imputes a model's missing inputs from the shared columns, by ridge regression on that learnware's reduced points.
# - An *extra* column is one that only the user has.
#   [If the search uses it](reference/limits.md#missing-and-extra-columns), it enters
#   [the site's own function](prior.ipynb#the-covariance), with a linear term whose coefficient has a wide prior. If the
#   search [models the target's logarithm](prior.ipynb#other-kinds-of-data), it takes the logarithm of such a column
#   too, provided that 90% of its values are positive. Doubling the column then multiplies the prediction by a fixed
#   factor. A value of 0 or below has no logarithm, and often stands for "unknown", so the labels teach its effect
#   separately.
#
# ## One small case
#
# Three airlines have trained models that predict a flight's time in the air, in minutes. Each recorded different
# columns. The user is a fourth airline with 30 labelled flights. It lacks the column `hour`, it calls the departure
# delay `delay` instead of `dep_delay`, and it measures its air times in hours.

# %% tags=["nbval-ignore-output"]
rows = flights.load().dropna(subset="air_time").sample(frac=1, random_state=0)
kept = {
    "AA": ["distance", "month", "hour"],
    "DL": ["distance", "origin", "dep_delay"],
    "UA": ["distance", "month", "origin"],
}
tables = {
    airline: rows[rows["carrier"] == airline][:1000][[*columns, "air_time"]]
    for airline, columns in kept.items()
}
market = aw.Market.from_tables(
    tables,
    target="air_time",
    task="regression",
    models_per_group=2,
    families=["linear", "lightgbm"],
    n_jobs=1,
    progress=False,
)

ours = rows[rows["carrier"] == "B6"][:1000].rename(columns={"dep_delay": "delay"})
X, hours = ours[["distance", "month", "origin", "delay"]], ours["air_time"] / 60
with warnings.catch_warnings(record=True) as caught:
    found = market.search(X[:30], hours[:30])
for warning in caught:
    print(textwrap.fill(str(warning.message), 80))

# %% tags=["hide-input"]
plots.show(found.columns.fillna(""))
error = 60 * np.mean((found.predict(X[30:]) - hours[30:]) ** 2) ** 0.5
record("case_error", error, ".0f", rel=0.05)
record("case_spread", 60 * hours.std(), ".0f")
assert error < 0.2 * 60 * hours.std(), "The labels did not show the unit."

# %% [markdown]
# The search warns of a missing column, because the cause may be a typing error, but it renames nothing for you. The
# table is `found.columns`. A column is "matched" if both sides have it, "filled" if the search imputes it, and "extra"
# if only the user has it.
#
# The search also saw from the labels that the target is in another unit. Its root mean squared error (RMSE) on the
# airline's other flights is {glue:text}`case_error` minutes, where the air times have a standard deviation of
# {glue:text}`case_spread`.
#
# ## The experiment
#
# We use three of [the larger markets](cover.ipynb#the-experiment), and remove a random third of each user's columns. We
# do that twice for each user. In the [search without rows](prior.ipynb#the-mean), the market has the known sites'
# models but never saw their rows. It has these rivals, of which the "best" are chosen in hindsight:
#
# Filled with the mean
# : The same search, after each missing column has been filled with the market's mean or commonest value.
#
# Best pooled
# : A LightGBM model of all known sites' rows, trained to handle missing values. It is used alone, or
#   [adapted to the user's labels](cover.ipynb#the-experiment).
#
# Ridge with one model's output
# : A linear model on the user's columns and on the prediction of the one learnware that fits the labels best.
#
# Best local
# : The best of [the local models](many_tables.ipynb#the-experiment).

# %% tags=["hide-input", "nbval-ignore-output"]
run = Run.of("other_columns", globals())

# %% [markdown]
# ## A third of the columns missing
#
# Each entry is a method's mean loss divided by that of a random forest that is trained on the user's labelled rows
# alone, so lower is better. In the first table, the learnwares have all the columns. Its last column is for a market
# that was trained on the sites' pooled rows.

# %% tags=["hide-input"]
SHOWN = [AUTO, stages.MEAN_FILLED, "Best pooled", stages.ONE_MODEL, "Best local"]
TITLES = {AUTO: SEARCH_WITHOUT_ROWS, AUTO_POOLED: SEARCH_WITH_ROWS}


def over_forest(rows):
    loss = summary.by_data(rows)
    loss.loc["Best local"] = loss.loc[LOCAL_RIVALS].min()
    loss.loc["Best pooled"] = loss[loss.index.str.startswith("Pooled")].min()
    relative = (loss / loss.loc["Forest"]).T
    relative.loc["geometric mean"] = np.exp(np.log(relative).mean())
    return relative


fewer, own = run.table(FewerColumns), run.table(OwnColumns)
user_lacks = over_forest(fewer.query("share == 0.67 and labels == @ALL_LABELS"))
plots.show(user_lacks[[*SHOWN, AUTO_POOLED]].rename(columns=TITLES), ".2f")
record("user_lacks", user_lacks[SHOWN].reset_index())
record("fewer_mean", user_lacks.loc["geometric mean", AUTO], ".2f")
record("fewer_worst", user_lacks[AUTO].max(), ".2f")

# %% [markdown]
# In the second table, each known site also loses its own random third of the columns, before any model is trained.

# %% tags=["hide-input"]
all_lack = over_forest(own)
plots.show(all_lack[SHOWN].rename(columns=TITLES), ".2f")
record("all_lack", all_lack[SHOWN].reset_index())
record("own_mean", all_lack.loc["geometric mean", AUTO], ".2f")
record("own_worst", all_lack[AUTO].max(), ".2f")
if run.as_written:
    for table in (user_lacks, all_lack):
        best = table.loc["geometric mean", SHOWN].idxmin()
        assert best == AUTO, f"{best} is better than the search."
    beaten = user_lacks.index[user_lacks[AUTO] > user_lacks["Best local"]]
    assert list(beaten) == ["Flights"], f"Local models win on {list(beaten)}."
    ties = (all_lack[AUTO] / all_lack["Best local"]).between(0.98, 1.02)
    tied = list(ties.index[ties])
    assert tied == ["Flights"], f"The search ties on {tied}."
    filled = user_lacks.at["Flights", stages.MEAN_FILLED]
    assert filled < user_lacks.at["Flights", AUTO], (
        "Filling with the mean does not beat the search on the flights."
    )

# %% [markdown]
# **The search without rows beats local training on average**, at {glue:text}`fewer_mean` in the first table and
# {glue:text}`own_mean` in the second. But its average is level with those of the best pooled rival and of filling in
# the mean, or only just ahead of them. On the flights it is no better than the best local model. Air time depends
# mostly on distance, so a user who lacks that column has little use for models that rely on it.
#
# The figure varies how many labels and columns the user has, for every second user. The search's lead over the local
# forest is largest with few labels and many columns.

# %% tags=["hide-input"] caption="Each method's loss divided by that of the local forest with the same labels and columns, as a geometric mean over the data sets. Lower is better. Left: the user has two thirds of the columns, and the number of labels varies. Right: the user has all its labels, and the share of columns varies." alt="Two panels of five lines. The line of the search is the lowest or level with the pooled one, except with a third of the columns. Its lead shrinks with more labels, and grows with more columns."
swept = fewer.query("share == 1")[["data", "user", "draw"]].drop_duplicates()
settings = fewer.merge(swept).query("share > 0").groupby(["share", "labels"])
means = {key: over_forest(rows).loc["geometric mean"] for key, rows in settings}
curves = pd.DataFrame(means).T[SHOWN].rename_axis(["share", "labels"])
by_labels = curves.loc[0.67].loc[["5 labels", "20 labels", ALL_LABELS]]
by_share = curves.xs(ALL_LABELS, level="labels")

figure, (left, right) = plots.panels(2, sharey=True)
colours = [plots.GREEN, plots.SKY, plots.ORANGE, plots.RED, "0.5"]
for method, colour in zip(SHOWN, colours, strict=True):
    style = {
        "color": colour,
        "marker": "o",
        "ms": 4,
        "label": TITLES.get(method, method),
    }
    left.plot(["5", "20", "all"], by_labels[method], **style)
    right.plot(["a third", "two thirds", "all"], by_share[method], **style)
left.set(xlabel="labels", ylabel="loss / local forest's loss")
right.set(xlabel="columns that the user has")
plots.legend_below(figure, 3)
record("curves", curves.reset_index())
if run.as_written:
    lead = curves[AUTO] / curves["Best local"]
    assert (lead < 1).all(), "Local models lead somewhere."
    assert lead.idxmin() == (0.67, "5 labels"), "Few labels do not gain most."
    assert lead.idxmax() == (0.33, ALL_LABELS), "Few columns do not gain least."

# %% [markdown]
# ## No names in common
#
# If none of your columns has a name that the market knows, `map_columns="spearman"` guesses which is which, by
# [how strongly each correlates with the target](weight_transfer.ipynb). To test it, we shuffle a user's columns and
# replace their names. Each entry is the search's loss divided by that of a Gaussian process with no market, so 1 means
# no gain.

# %% tags=["hide-input"]
MAPPINGS = [stages.BY_CORRELATION, stages.AT_RANDOM]
mapped = {}
for labels, rows in fewer.query("share == 0").groupby("labels"):
    loss = summary.by_data(rows)
    for method in MAPPINGS:
        mapped[f"{method}, {labels}"] = (
            loss.loc[method] / loss.loc["Gaussian process"]
        )
mapped = pd.DataFrame(mapped)
mapped.loc["geometric mean"] = np.exp(np.log(mapped).mean())
plots.show(mapped, ".2f")
record("mapped", mapped.reset_index())
if run.as_written:
    overall = mapped.loc["geometric mean"]
    assert overall.between(0.94, 1.07).all(), "It is far from local training."
    gains = mapped.filter(like=stages.BY_CORRELATION).max(axis=1) < 0.9
    assert list(mapped.index[gains]) == ["Air"], "It clearly helps elsewhere."

# %% [markdown]
# **Guessing the pairs seldom helps.** It clearly gains only on Air, where other pollutants follow the target closely.
# On PFS with 20 labels, it clearly loses. If you know which column is which, rename your columns before you search.
#
# ## Real differences
#
# In two [data sets](reference/data.md), the sites really recorded different columns. Four hospitals ran different tests
# for heart disease. Four tables of used cars come from the UK and India, with prices in their own units.
#
# Each table in turn is the user, and the other three make a market with rows. Each entry is the search's mean loss over
# 20 samples of labelled rows, divided by that of the best local model. The loss is the log loss for the hospitals, and
# the RMSE for the cars. A dash marks a hospital with too few patients.

# %% tags=["hide-input"]
if real:
    losses = run.table(RealColumns).pivot_table(
        "loss", ["data", "user", "labels"], "method"
    )
    ratios = (losses[AUTO] / losses[LOCAL_RIVALS].min(axis=1)).unstack()
    for title in ratios.index.unique("data"):
        ratios.loc[(title, "geometric mean"), :] = np.exp(
            np.log(ratios.loc[title]).mean()
        )
    ratios = ratios.sort_index().rename(columns="{} labels".format)
    plots.show(ratios, ".2f")
    record("real", ratios.reset_index())
    means = ratios.xs("geometric mean", level="user")
    if run.as_written:
        cars, heart = means.loc["UK and Indian cars"], means.loc["Heart disease"]
        assert (means["30 labels"] < 0.95).all(), "30 labels gain little."
        assert cars["200 labels"] < 0.95, "The cars do not gain with 200 labels."
        assert 1 < heart["200 labels"] < 1.05, (
            "Local training is not slightly better for the hospitals."
        )
        assert heart["10 labels"] < 0.95, "The hospitals do not gain with ten."
        assert 0.97 < cars["10 labels"] < 1.03, "The cars do not tie with ten."
        by_user = ratios.droplevel("data")
        losing = set(by_user.index[by_user["10 labels"] > 1.1])
        assert losing == {"India 1", "UK"}, f"{losing} lose clearly."
        assert by_user["200 labels"].idxmin() == "India 1", (
            "Another user gains most with 200 labels."
        )

# %% [markdown]
# With 30 labels, the search beats local training on average in both data sets. With 200 it still does for the cars,
# while local training is slightly better for the hospitals.
#
# **With ten labels, the search gains for the hospitals, but only ties for the cars**, where two users lose clearly.
# "UK" searches a market that has only Indian cars. "India 1" has a column that no other table has, the price when new.
# The market knows nothing of that column, so its effect must be learned from the labels alone. With 200 labels, this
# user gains the most.
#
# The search's handling of extra columns was designed with the results on these two data sets in view, so the table may
# flatter it.
