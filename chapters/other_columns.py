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
# Real sites do not all record the same columns. So the library lets each learnware have its own columns, and lets a
# user search with any set of columns that overlaps with them. [The anchor paper](intro.ipynb) leaves this case to
# future work.
#
# Two ideas make it possible. With a Gaussian kernel, a specification of several columns also describes any subset of
# them, so the search can compare a user with a learnware on the columns that they share. And when a model needs a
# column that the user lacks, the search can impute that column from the model's own specification. This chapter
# explains both ideas, and then measures how well they work.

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

plots.use_style()
datasets, real = as_list(datasets), as_list(real)

# %% [markdown]
# ## Dropping coordinates
#
# A [specification](rkme.ipynb) is a weighted sum of kernels, $\sum_j \beta_j \, k(x, z_j)$, with *reduced points* $z_j$
# and weights $\beta_j$. It approximates the *kernel mean* of the training rows, which is the average of $k(x, x_i)$
# over those rows $x_i$.
#
# Split a row $x$ into the columns $x_a$ that the user has, and the other columns $x_b$. The Gaussian kernel is then a
# product, $k(x, z) = k(x_a, z_a) \, k(x_b, z_b)$. The second factor has the same integral over $x_b$ wherever $z_b$
# lies. So integrating out the columns that the user lacks gives
#
# $$
# \int \sum_j \beta_j \, k(x, z_j) \, dx_b \;\propto\; \sum_j \beta_j \, k(x_a, z_{j,a}) .
# $$
#
# The same identity holds for the kernel mean of the training rows. If the specification is close to that kernel mean,
# then their integrals are close too. So to get a specification of fewer columns, we keep the same points and weights,
# and drop the points' other coordinates. No training rows are needed.
#
# The code below checks this on two measurements of 178 wines. It fits a specification of 15 points to both columns, and
# drops the second coordinate. It then compares the result with the kernel mean of the first column in all the rows.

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
# A search with other columns needs three more steps.
#
# **It makes the gates comparable.** A learnware's [gate](prior.ipynb#the-mean) says how much a row resembles that
# learnware's training inputs, and is computed here on the shared columns alone. But each shared column multiplies the
# kernel by a factor of at most 1, so a learnware that shares few columns would get an unfairly large gate. The search
# therefore divides each gate by the gate that the user's own rows would have on the same columns.
#
# **It imputes each model's missing inputs.** Let $m$ and $\Sigma$ be the weighted mean and covariance of the
# learnware's reduced points. The missing columns $x_b$ are predicted from the shared columns $x_a$ by ridge regression:
#
# $$
# \hat x_b = m_b + W (x_a - m_a), \qquad W = \Sigma_{ba} (\Sigma_{aa} + 0.05 I)^{-1} .
# $$
#
# Each imputed value is then clipped to the range of the reduced points.
#
# **It learns from the user's extra columns.** No model in the market reads a column that only the user has. The search
# corrects the models' predictions with a [Gaussian process](prior.ipynb#the-covariance), and such a column goes to the
# part of that process that belongs to the user's site alone. The market cannot know how much the column matters, so the
# column gets a linear term whose coefficient has a wide prior. [The page on limits](reference/limits.md) says when an
# extra column is not used.
#
# ## One small case
#
# In this example, three airlines have trained models that predict a flight's time in the air, in minutes. Each airline
# recorded different columns. The user is a fourth airline with 30 labelled flights. It lacks the column `hour`, it
# calls the departure delay `delay` instead of `dep_delay`, and it measures its air times in hours.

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
# The search always warns of a missing column, because the cause may be a typing error. It suggests that `delay` may be
# `dep_delay`, but it does not rename the column for you.
#
# The table is `found.columns`, which shows what the search did with each column. In it, `market` is the column's name
# in the market, and `yours` is its name in the user's rows. `use` is "matched" if both sides have the column, "filled"
# if the search imputes it, and "extra" if only the user has it. `perhaps` names a column of the user's that may be the
# missing one.
#
# The search also saw from the labels that the target is in another unit, and rescaled the models' predictions from
# minutes to hours. Its root mean squared error (RMSE) on the airline's other flights is {glue:text}`case_error`
# minutes. For comparison, the air times have a standard deviation of {glue:text}`case_spread` minutes.
#
# ## The experiment
#
# We use the markets, losses and [reported users](table2_markets.ipynb#the-users) of
# [the default search's experiment](cover.ipynb#the-experiment), for three of its data sets: the shops' sales (PFS), the
# flights and the air data. The search keeps its default settings. Its *generalist*, the one model of the whole market, is
# [distilled](prior.ipynb#the-mean): it is trained on the learnwares' predictions, so the search needs no developer's
# rows.
#
# We remove a random third of each user's columns. We do that twice for each user, each time with another sample of
# labelled rows, and call each repetition a *draw*. The search has these rivals:
#
# Filled with the mean
# : This is the same search, but we first fill each missing column with the market's mean, or with its commonest value
#   for a category. It shows what the steps above add to simple imputation.
#
# Best pooled
# : One LightGBM model is trained on the developers' pooled rows. We blank out random cells of those rows, so that the
#   model learns to handle missing values. It is used alone, and also adapted to the user's labels in
#   [five ways](cover.ipynb#the-experiment).
#
# Ridge with one model's output
# : We pick the one learnware that fits the user's labels best, with missing columns filled with the mean. Its
#   prediction becomes an extra feature, beside the user's columns, in a ridge regression (or a logistic regression, for
#   classes).
#
# Best local
# : A constant, ridge regression, a random forest, LightGBM and a Gaussian process are each trained on the user's
#   labelled rows alone.
#
# "Best" means the variant that had the least mean loss on a data set's reported users. That is a choice in hindsight,
# which favours the rivals.

# %% tags=["hide-input", "nbval-ignore-output"]
run = Run.of("other_columns", globals())

# %% [markdown]
# ## A third of the columns missing
#
# In the first table, the learnwares have all the columns, and each user has two thirds of them. A user gives the search
# all of its labelled rows. Each figure is a method's mean loss divided by that of the *local forest*, a random forest
# trained on the user's labelled rows alone. Lower is better: 0.80 is a loss that is 20% below the forest's.
#
# The first column is the search, and the next four are the rivals above. The last column is the search with a
# generalist that was trained on the developers' pooled rows. The last row is the geometric mean over the data sets.

# %% tags=["hide-input"]
SHOWN = [AUTO, stages.MEAN_FILLED, "Best pooled", stages.ONE_MODEL, "Best local"]


def over_forest(rows):
    loss = summary.by_data(rows)
    loss.loc["Best local"] = loss.loc[LOCAL_RIVALS].min()
    loss.loc["Best pooled"] = loss[loss.index.str.startswith("Pooled")].min()
    relative = (loss / loss.loc["Forest"]).T
    relative.loc["geometric mean"] = np.exp(np.log(relative).mean())
    return relative


fewer, own = run.table(FewerColumns), run.table(OwnColumns)
user_lacks = over_forest(fewer.query("share == 0.67 and labels == @ALL_LABELS"))
plots.show(user_lacks[[*SHOWN, AUTO_POOLED]], ".2f")
record("user_lacks", user_lacks[SHOWN].reset_index())
record("fewer_mean", user_lacks.loc["geometric mean", AUTO], ".2f")
record("fewer_worst", user_lacks[AUTO].max(), ".2f")

# %% [markdown]
# In the second table, the learnwares lack columns too. We build each market again, with three models for each
# [partition](table2_markets.ipynb#the-recipes) of the data, such as one destination of the flights. Each partition
# loses its own random third of the columns before its models are trained. The pooled rival's training rows lack the
# same columns. The figures are again losses divided by the local forest's.

# %% tags=["hide-input"]
all_lack = over_forest(own)
plots.show(all_lack[SHOWN], ".2f")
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
# **As a geometric mean, the search beats every rival in both tables.** When only the user lacks columns, the search's
# loss is {glue:text}`fewer_mean` times the local forest's, and {glue:text}`fewer_worst` times on its worst data set.
# When the learnwares lack columns too, those ratios are {glue:text}`own_mean` and {glue:text}`own_worst`. The search's
# lead over the best pooled rival is small, but that rival needs the developers' rows and the search does not. In the
# second table, its lead over filling with the mean is small too.
#
# **The search does not win on every data set.** In the first table, the best local rival beats it on the flights, and
# so does filling with the mean. Air time depends mostly on distance, so a user who lacks that column has little use for
# models that rely on it. In the second table, the search roughly ties with the best local rival on the flights.
#
# ## Labels, and columns in common
#
# Next we vary how many labels the user has, and how many of the market's columns. The learnwares have all the columns
# again. This experiment uses every second user and one draw, so its figures differ a little from those in the first
# table.

# %% tags=["hide-input"] caption="Each method's loss divided by that of the local forest with the same labels and columns, as a geometric mean over the data sets. Lower is better. Left: the user has two thirds of the columns, and the number of labels varies. Right: the user has all its labels, and the share of columns varies." alt="Two panels of five lines. The line of the search is the lowest in both, or level with the pooled one. It rises with more labels, and falls with more columns."
swept = fewer.query("share == 1")[["data", "user", "draw"]].drop_duplicates()
settings = fewer.merge(swept).query("share > 0").groupby(["share", "labels"])
means = {key: over_forest(rows).loc["geometric mean"] for key, rows in settings}
curves = pd.DataFrame(means).T[SHOWN].rename_axis(["share", "labels"])
by_labels = curves.loc[0.67].loc[["5 labels", "20 labels", ALL_LABELS]]
by_share = curves.xs(ALL_LABELS, level="labels")

figure, (left, right) = plots.panels(2, sharey=True)
colours = [plots.GREEN, plots.SKY, plots.ORANGE, plots.RED, "0.5"]
for method, colour in zip(SHOWN, colours, strict=True):
    style = {"color": colour, "marker": "o", "ms": 4, "label": method}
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
# The search beats the best local rival in every setting. Its lead is largest when the user has only five labels, and
# smallest when the user has only a third of the columns.
#
# ## No names in common
#
# If none of your columns has a name that the market knows, the search can guess which is which. With
# `map_columns="spearman"`, it pairs your numeric columns with the market's by how strongly each correlates with the
# target. That is the method of [the transfer paper](weight_transfer.ipynb).
#
# To test it, we give a user all the columns, but shuffle them and replace their names. We again use every second user
# and one draw. The table compares pairing the columns by correlation with pairing them at random, first with 20 labels
# and then with all of them. Each figure is the search's mean loss divided by that of a Gaussian process trained on the
# user's rows alone. The search falls back on that model when the market does not help, so a figure of 1 means no gain
# from the market.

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
# **Guessing the pairs seldom helps.** As a geometric mean, neither way of pairing gains over 6% on the local Gaussian
# process, and either may lose. Pairing by correlation gains over 10% only on the air data, where other pollutants
# follow the target closely. Elsewhere, a few dozen labelled rows are too few to tell apart columns that have similar
# correlations. If you know which column is which, rename your columns before you search. To add a model whose columns
# have other names, give `market.add` the market's names for them, as in `columns={"km": "mileage"}`.
#
# ## Real differences
#
# So far we have removed columns at random. In these two [data sets](reference/data.md), the sites really recorded
# different columns.
#
# - **Heart disease** has a table from each of four hospitals, which recorded different medical tests. The target is
#   whether a patient has heart disease, and the loss is the log loss.
# - **UK and Indian cars** has four tables of used cars, one from the UK and three from India. The target is the price,
#   and the loss is the RMSE. We gave columns that mean the same thing one name and one unit. But we left the prices in
#   their own units, which are pounds, rupees or lakhs (100,000 rupees).
#
# Each table in turn is the user, and the other three make the market. No table is set aside as a
# [tuning user](table2_markets.ipynb#the-users).
#
# The results have a row for each user, and a column for each number of labels. Each figure is the search's mean loss
# over 20 draws of the labelled rows, divided by that of the best local rival for that user and that number of labels. A
# figure under 1 means that the search is better. A dash marks a hospital with too few patients for both 200 labels and
# a test set.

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
        behind = means.stack()[lambda ratio: ratio > 1.03].index.tolist()
        assert behind == [("UK and Indian cars", "10 labels")], (
            f"It trails: {behind}."
        )
        assert (means["30 labels"] < 0.95).all(), "30 labels gain little."
        worst = ratios["10 labels"].nlargest(2).index.get_level_values("user")
        assert list(worst) == ["India 1", "UK"], f"{list(worst)} lose most."
        assert means.at["UK and Indian cars", "200 labels"] < 0.98, (
            "The search does not lead on the cars with 200 labels."
        )
        assert 0.98 < means.at["Heart disease", "200 labels"] < 1.03, (
            "The search does not tie on the hospitals with 200 labels."
        )
        assert means.at["Heart disease", "10 labels"] < 0.98, (
            "The search does not lead on the hospitals with ten labels."
        )
        india = ratios.loc[("UK and Indian cars", "India 1")]
        assert (india > 1).all(), "India 1 does not always lose."
        assert india.idxmax() == "10 labels", (
            "India 1 loses more with more labels."
        )

# %% [markdown]
# As a geometric mean over the users, the search beats local training on both data sets with 30 labels. With 200 labels
# it still does so for the cars, and it is within 3% for the hospitals. With ten labels it is ahead for the hospitals,
# but **it is behind for the cars**, where two users lose clearly:
#
# - "India 1" has a column that no other table has, the car's price when new, so the search gives that column a linear
#   term. But this market uses the [log link](prior.ipynb#other-kinds-of-data), under which a linear term has an
#   exponential effect on the price. With only ten labels to fit its coefficient, the predictions for the most expensive
#   cars can be far too high. This user still loses with 30 and 200 labels, though by less.
# - "UK" searches a market whose models were all trained on Indian cars.
#
# We added the linear term for a user's extra columns after seeing results on these two data sets, so they are not an
# independent test of that term.
