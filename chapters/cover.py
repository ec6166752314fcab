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
# # A search that covers the task
#
# The paper's search has three weaknesses. It needs $\gamma$, $U$ and $k$ set for each data set. It ranks
# learnwares one by one, so the best $k$ may all do the same job. And it always returns something, even
# when the user would do better alone. This chapter builds the library's default search,
# `market.search(X, y)`, and measures how far it mends them.

# %% tags=["parameters"]
datasets = ["m5", "pfs", "ppg_dalia", "covertype", "flights"]
draws = 5
small = False  # a few groups of three models, which take seconds to train
recompute = False  # run the experiment, even if its tables are stored

# %% tags=["hide-input"]
import warnings

import numpy as np
import pandas as pd

import anchorware as aw
from anchorbook import plots
from anchorbook.datasets import flights
from anchorbook.notebooks.records import record
from anchorbook.notebooks.run import Run
from anchorbook.study import auto, summary
from anchorbook.study.diagnostics import CertifiedSkips
from anchorbook.study.protocol import Methods

plots.use_style()
warnings.filterwarnings("ignore", ".*copies rows")  # the flights are public

# %% [markdown]
# ## The failure, and the cure
#
# Our example is an airline with routes of many lengths. The market has six models for each of the 40 busiest
# destinations, trained on other airlines' flights.

# %% tags=["nbval-ignore-output"]
rows = flights.load().dropna(subset="air_time").sample(frac=1, random_state=0)
rows = rows[rows["dest"].isin(rows["dest"].value_counts().index[:40])]
others = rows[rows["carrier"] != "UA"].groupby("dest").head(300)
market = aw.Market.from_table(
    others[[*flights.FEATURES, "dest", "air_time"]],
    target="air_time",
    split="dest",
    task="regression",
    models_per_group=6,
    families=["linear", "lightgbm"],
    n_jobs=1,
    progress=False,
)
airline = rows[rows["carrier"] == "UA"]
labelled, test = airline[:80], airline[80:1080]

best_k = market.search(labelled, labelled["air_time"], method="traversal", k=6)
list(best_k.table["name"])

# %% [markdown]
# The six best scores are near copies of each other, so they serve few of the airline's routes.
#
# The cure is to judge a *set*. Give each learnware a *gate* that says how much at home it is at $x$, and
# let a weighted set predict by
#
# $$
# F(x) = \frac{\sum_i w_i \, g_i(x) f_i(x)}{\sum_i w_i \, g_i(x)}, \qquad
# g_i(x) = \left( \frac{\mu_i(x)}{\lVert \mu_i \rVert} \right)^2 .
# $$
#
# A *cover* starts empty. Each step adds the learnware that most lowers the loss of $F$ on the labelled
# rows, and it stops when none gains 1%. A near copy gains nothing, so it is passed over, and the size of
# the set comes from the data. Every row counts the same for every candidate, so an easy region wins no
# prize.


# %%
def answers(rows):
    """Every model's predictions, and its gate, as (models, rows)."""
    view, points = market.examine(rows, rows["air_time"]), market.encode(rows)
    specs = [view.spec(name) for name in view.names]
    gates = [spec.evaluate(points) ** 2 / spec.inner(spec) for spec in specs]
    outputs = [view.outputs(name)[:, 0] for name in view.names]
    return np.array(outputs), np.array(gates) + 1e-200  # no row's gates sum to 0


def F(chosen, outputs, gates):
    return np.average(outputs[chosen], axis=0, weights=gates[chosen])


def cover_plainly(outputs, gates, y):
    def loss(chosen):
        return np.mean((F(chosen, outputs, gates) - y) ** 2)

    chosen = []
    while len(chosen) < 30:
        best = min(([*chosen, i] for i in range(len(outputs))), key=loss)
        if chosen and loss(best) >= 0.99 * loss(chosen):
            break
        chosen = best
    return chosen


cover = cover_plainly(*answers(labelled), labelled["air_time"].to_numpy())
found = market.search(labelled, labelled["air_time"])

# %% tags=["hide-input"] caption="The six best scores all serve one kind of route, so every flight gets about the same prediction. A set that covers the task follows the truth on most routes, with no local model. The default search blends such a set with one." alt="Three scatter plots of air time against distance. In the first the predictions are flat while the true times rise. In the other two they follow the true times."
ways = {
    "the six best scores": (best_k.predict(test), plots.SKY),
    "a cover alone": (F(cover, *answers(test)), plots.RED),
    "the default search": (found.predict(test), plots.GREEN),
}
truth, distance = test["air_time"], test["distance"]
figure, axes = plots.panels(3, sharey=True)
errors = []
for axis, (way, (predicted, colour)) in zip(axes, ways.items(), strict=True):
    errors.append(np.mean((predicted - truth) ** 2) ** 0.5)
    axis.scatter(distance, truth, s=14, color="0.8", label="true")
    axis.scatter(distance, predicted, s=6, color=colour, label=way)
    axis.set(title=f"RMSE {errors[-1]:.0f} minutes", xlabel="distance, miles")
axes[0].set_ylabel("air time, minutes")
plots.legend_below(figure)
assert max(errors[1:]) < 0.5 * errors[0]

# %% [markdown]
# The library takes these steps, with three safeguards. It grows a second cover from the best
# model of each specification that the rows fall in, since a greedy start can get stuck. It raises the
# gates to a power if the kernel is too wide to keep tasks apart. And it averages covers over
# bootstrap weightings of the rows.
#
# ## Which models to run
#
# The search may run 5% of a market's models, but at least 40 and at most 100. Specifications cost far
# less than models, so it reads those first.
#
# 1. It fits mixture weights over the specifications to the user's inputs, treating the gates as
#    densities. Unlabelled rows help here, if there are any.
# 2. It runs one model from each of the heaviest specifications, the strongest by its developer's own
#    held-out loss where that is known. The more the inputs tell specifications apart, the more of the
#    budget goes this way.
# 3. It runs the anchors of the clusters not yet reached. Where only the labelling differs, they are
#    the only guide.
# 4. It spends the rest, at least a fifth, on neighbours of the models that help on the labelled rows.
#
# ## How to reuse them
#
# No one way wins everywhere, so five *experts* are blended.
#
# | Expert | What it is | Good when |
# |---|---|---|
# | cover | the gated mixture above | inputs differ between learnwares |
# | stack | constant weights on the simplex | they do not |
# | input match | the gated mixture with the weights of step 1, which use no label | labels are noisy |
# | recalibrated | a cover and a stack, with a new level and slope or a new class balance | the user is shifted |
# | local | the best of ridge, a forest and small-leaf LightGBM on the user's rows | nothing fits |
#
# Their weights come from five-fold cross-validation. Each fold repeats step 4 and fits every expert
# without its held-out labels, and all folds share the one budget. With so few rows the weights are pulled
# toward a prior, more strongly when a few rows carry most of the loss. Pass `groups` or `time` if rows depend
# on each other.
#
# The *verdict* follows from the local model's weight: "reuse" under a quarter, "train-locally" over three
# quarters, and "blend" between. It is also "train-locally" if the market neither beats a constant nor ranks
# the rows better than chance. The predictions are then the local model's alone.

# %% tags=["nbval-ignore-output"]
found

# %% tags=["hide-input"] caption="`found.plot()`: which labelled rows each of the main learnwares serves, and the estimated loss beside that of training locally." alt="A heat map of learnwares by labelled rows beside two estimates with error bars."
found.plot()

# %% [markdown]
# ## Results
#
# One set of defaults serves all five data sets. It was developed on the tuning users. For Covertype,
# PPG-DaLiA and the flights, the search is given the recipe's blocks of dependent rows as `groups`. The data is
# [as before](table2_markets.ipynb), and [Table 4](table4_results.ipynb) has every method's loss.
#
# The rival on each data set is whichever other method did best there on the reported users, leaving out
# only the pooled model and hindsight. Intervals are 95%, from resampling users.

# %% tags=["hide-input", "nbval-ignore-output"]
run = Run.of("cover", globals())

# %% tags=["hide-input"]
results = summary.all_methods(run.table(Methods), run.table(auto.DefaultSearch))
users, rivals = summary.with_best_baseline(summary.per_user(results))
ours = results[results["method"] == auto.AUTO]
against = {
    r: summary.ratios(users, auto.AUTO, r)
    for r in ("Best baseline", "Ours-traversal", auto.LOCAL)
}
harmed = users[auto.AUTO] > 1.1 * users[auto.LOCAL]
cost = ours.groupby("data", sort=False)[
    ["models_run", "examined", "specs_read"]
].mean()
verdicts = pd.crosstab(ours["data"], ours["verdict"], normalize="index")
headline = {
    "best baseline": rivals,
    **{
        f"loss / {name}": summary.with_interval(table)
        for name, table in against.items()
    },
    "models run": cost["models_run"].map("{:.0f}".format),
    "share of the market": cost["examined"].map("{:.1%}".format),
    "specifications read": cost["specs_read"].map("{:.0f}".format),
    "users over 10% worse than local": harmed.groupby("data").agg(
        lambda h: f"{h.sum()} of {len(h)}"
    ),
    **{
        f"verdict: {verdict}": verdicts[verdict].map("{:.0%}".format)
        for verdict in verdicts
    },
}
plots.show(pd.DataFrame(headline).loc[cost.index].T)

assert (ours["models_run"] <= np.maximum(40, 0.05 * ours["market"])).all()
ratio = pd.DataFrame({name: table["ratio"] for name, table in against.items()})
record("ratios", ratio.reset_index())
record("least_share", cost["examined"].min(), ".1%")
record("most_share", cost["examined"].max(), ".1%")
record("harmed", int(harmed.sum()))
record("n_users", len(harmed))
for (title, name), own in ours.groupby(["data", "dataset"], sort=False):
    record(f"best_{name}", ratio.loc[title, "Best baseline"], ".3f")
    record(f"gain_{name}", 1 - ratio.loc[title, "Ours-traversal"], ".0%")
    record(f"harmed_{name}", int(harmed[title].sum()))
    if name == "ppg_dalia":
        ungrouped = run.table(auto.UngroupedSearch).query("method == @auto.AUTO")
        same_draws = own[own["draw"].isin(ungrouped["draw"])]
        record(
            "ungrouped",
            ungrouped["loss"].mean() / same_draws["loss"].mean(),
            ".2f",
        )
if run.as_written:
    best = ratio["Best baseline"]
    assert best["PFS"] < 1.02 < best["M5"]
    assert (
        best[["Covertype", "Flights"]].max() < 1
        and best[["M5", "PFS"]].between(1, 1.03).all()
    )
    assert best["PPG-DaLiA"] > 1.2 and rivals["PPG-DaLiA"] == "Forest"
    assert (rivals[["M5", "PFS"]] == "RKME-instance").all()
    assert 0.75 < ratio.loc["Covertype", "Ours-traversal"] < 1

# %% [markdown]
# We aimed to come within 2% of the best baseline on every data set. The ratio is {glue:text}`best_covertype` on Covertype
# and {glue:text}`best_flights` on the flights, where the default search is the best method. It is {glue:text}`best_pfs` on PFS
# and, just outside that aim, {glue:text}`best_m5` on M5, both against a rival that sees all the rows to predict. The search
# runs {glue:text}`least_share` to {glue:text}`most_share` of the models; the floor of 40 sets the higher shares. On Covertype
# its loss is {glue:text}`gain_covertype` under tuned traversal's, short of the 25% that we hoped for.
#
# **On PPG-DaLiA it fails**, at {glue:text}`best_ppg_dalia` times the loss of a forest on the user's own rows. Of all
# {glue:text}`n_users` users, {glue:text}`harmed` end more than 10% worse than with the local model, and
# {glue:text}`harmed_ppg_dalia` of them are in this data set. The tuning users gave no sign of that.
#
# Much of the cause is the `groups` that we passed. They make each fold predict a whole activity that it has not seen,
# while the test rows mostly come later in activities that the labels do cover. So the local model looks worse in
# cross-validation than it is. Without `groups`, tried after seeing these results, the loss is
# {glue:text}`ungrouped` times as large. Choose `groups` to match how new rows will differ from the labelled ones.

# %% tags=["hide-input"] caption="Loss against the share of models run, for every method that a user could run. Lower left is better, and the default search is there on all but PPG-DaLiA. Methods that run no model to choose stand at the left edge, and losses over 3 times the best are drawn at the top edge." alt="One scatter plot for each data set. The default search is a green star at a small share."
loss, share = summary.by_data(results), summary.by_data(results, "examined")
loss = loss.drop(
    ["Pooled model", "Best single (hindsight)", "Certified", "Traversal, untuned"]
)
figure, axes = plots.panels(3, 2, height=2.5)
for axis, title in zip(axes, loss, strict=False):
    for method, marker in zip(loss.index, "os^v<>DdPXphH8*+x", strict=False):
        relative = min(loss.loc[method, title] / loss[title].min(), 3)
        style = (
            {"marker": "*", "s": 160}
            if method == auto.AUTO
            else {"marker": marker, "s": 28}
        )
        colour = plots.METHOD_COLOURS.get(method, plots.BLACK)
        axis.scatter(
            100 * share[title].get(method, 0),
            relative,
            color=colour,
            alpha=0.8,
            label=method,
            **style,
        )
    axis.set_xscale("symlog", linthresh=3)
    axis.set_xticks([0, 5, 20, 100], [0, 5, 20, 100])
    axis.set(
        title=title,
        xlabel="models run, %",
        ylabel="loss over the best",
        xlim=(-0.7, 160),
    )
for axis in axes[len(loss.columns) :]:
    axis.remove()
plots.legend_below(figure, 5)

# %% [markdown]
# ### Is the interval honest?
#
# `found.estimates` gives a 90% interval for the loss on new rows. We check it against each user's test
# rows, which come from later days or other blocks, and against the unlabelled rest of the rows that the
# labels were drawn from.

# %% tags=["hide-input"]
covers = pd.DataFrame(
    {
        "test rows": ours["loss"].between(ours["low"], ours["high"]),
        "rows of the same period": ours["same_period_loss"].between(
            ours["low"], ours["high"]
        ),
    }
)
coverage = (
    covers.groupby(ours["data"], sort=False).mean().T.assign(all=covers.mean())
)
plots.show(coverage, ".0%")
record("coverage", coverage.loc["test rows", "all"], ".1%")
record("n_draws", len(ours))
record("width", (ours["high"] / ours["low"]).median(), ".1f")
if run.as_written:
    assert coverage.loc["test rows"].between(0.85, 0.95).all()
    assert coverage.loc["rows of the same period"].idxmin() == "PPG-DaLiA"

# %% [markdown]
# The interval covers the test loss in {glue:text}`coverage` of {glue:text}`n_draws` draws. It is honest by being wide: its upper
# end is typically {glue:text}`width` times its lower. So few rows cannot pin a loss down. On PPG-DaLiA it often misses
# the loss on rows of the same period, which overlap the labelled windows and are far easier than any fold.
#
# ### Ablation
#
# Each row changes one thing, for every second reported user and one draw. Losses are relative to the
# default. "Only" keeps one expert, except where the verdict was to train locally.

# %% tags=["hide-input"]
variants = summary.by_data(run.table(auto.DefaultAblation))
variants = (variants / variants.loc["default"]).drop("default")
plots.show(variants, ".2f")
record("ablation", variants.reset_index())
if run.as_written:
    alone = variants[variants.index.str.startswith("only")]
    assert (alone.max(axis=1) > 1.05).all()
    assert (
        alone.loc["only input match", "Covertype"]
        > 1.2
        > 1.02
        > alone.loc["only input match", "M5"]
    )

# %% [markdown]
# The input match alone is enough for the sales data, and fails badly on Covertype. No single expert is safe
# everywhere. Unlabelled rows
# help a little, and a budget of 20 models is often enough.
#
# ## Certified search
#
# Anchors can silently miss the best learnware. If you want exactly the best $k$ of traversal under Eq. 4,
# `method="certified"` gives them, and skips only what the following bound excludes.
#
# ```{prf:proposition} A sound lower bound
# :label: lower-bound
#
# For any non-negative loss, and any two learnwares $i$ and $m$ with the same kernel,
#
# $$
# h_i \ge U \rho_i \ge U \max\{0,\; \rho_m - \lVert \mu_i - \mu_m \rVert\}.
# $$
# ```
#
# *Proof.* The reweighted loss is not negative, which gives the first step. For the second, let $\nu$ be the
# reweighting of the user's rows that is nearest to $\mu_i$. It is also allowed for $\mu_m$, so
# $\rho_m \le \lVert \mu_m - \nu \rVert \le \lVert \mu_m - \mu_i \rVert + \rho_i$. ∎
#
# The market stores each member's distance from its anchor's specification, and each cluster's largest. So
# one solve of Eq. 2 bounds a whole cluster, with nothing else read. The solver's duality gap is subtracted
# first, since an inexact solve can only overstate $\rho_m$. The search always takes the item with the least
# bound next, and stops when that exceeds the $k$-th best score so far.

# %% tags=["hide-input"]
exact, certified = (
    results[results["method"] == m].set_index("data")
    for m in ("Ours-traversal", "Certified")
)
assert (exact["loss"].to_numpy() == certified["loss"].to_numpy()).all()
work = ["models_run", "specs_read"]
skipped = (
    1
    - certified[work].groupby("data", sort=False).sum()
    / exact[work].groupby("data", sort=False).sum()
)
skipped.columns = ["models skipped, tuned U", "specifications skipped, tuned U"]
for factor, own in run.table(CertifiedSkips).groupby("U_factor"):
    name = f"models skipped, one user, U × {factor}, k = 6"
    skipped[name] = own.set_index("data")["skipped"]
plots.show(skipped.T, ".0%")
record("skipped", skipped.reset_index())
if run.as_written:
    assert skipped.iloc[:, 0].median() < 0.5
    assert (skipped.iloc[:, 3] >= skipped.iloc[:, 2]).all()

# %% [markdown]
# Its loss equals traversal's in every draw. How much it skips depends on $U$: the bound knows nothing of losses, so
# it bites only when distance dominates the score, and it cannot separate models that share a specification. At the
# tuned settings it mostly saves little. It is a guarantee, and the default search is the way to save work.
#
# ## Exercise
#
# Why must each fold repeat the choice of models, when the models themselves never saw the user's rows?
#
# :::{dropdown} Solution
# Among many models, some fit 80 rows by luck. If all 80 labels chose them, the held-out rows would have had
# a vote, the market would look better than it is, and the local model would get too little weight.
# :::
