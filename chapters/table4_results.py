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
# # Table 4: do anchors keep the accuracy?
#
# The paper's central claim is that the anchor search examines 11.8% to 21.4% of a market, with nearly the same loss as
# traversal, which scores every learnware. It also claims that both beat every other method. This chapter runs
# [every method](table3_methods.ipynb) for all the [reported users](table2_markets.ipynb#the-users). Each user is run on
# several *draws*, which are random samples of the rows that it may label.

# %% tags=["parameters"]
datasets = ["m5", "pfs", "ppg_dalia", "covertype", "flights"]
draws = 5
small = False  # a few groups of three models, which take seconds to train
# Settings for the paper's searches. None keeps the tuned or the usual value.
U_factor = None  # U, as a multiple of its default
gamma_factor = None  # the kernel's gamma, as a multiple of its default
n_anchors = None
spec_size = None  # the most points in a specification
k = None  # how many learnwares to keep
recompute = False  # run the experiment, even if its tables are stored

# %% tags=["hide-input"]
from dataclasses import asdict

import numpy as np
import pandas as pd
from lightgbm import LGBMRegressor

import anchorware as aw
from anchorbook import paper, plots
from anchorbook.datasets import flights
from anchorbook.evaluation.methods import LocalProcess
from anchorbook.notebooks.execution import as_list
from anchorbook.notebooks.records import record
from anchorbook.notebooks.run import Run
from anchorbook.study import summary
from anchorbook.study.ablations import PaperAblation
from anchorbook.study.auto import DefaultSearch
from anchorbook.study.diagnostics import FavouredTarget
from anchorbook.study.facts import Facts
from anchorbook.study.protocol import Methods
from anchorbook.study.settings import ChosenSettings
from anchorbook.study.tuning import EVERY_MODEL, Tuned, Tuning
from anchorbook.titles import SEARCH_WITHOUT_ROWS

plots.use_style()
datasets = as_list(datasets)
TITLES = {"Default search": SEARCH_WITHOUT_ROWS}

# %% [markdown]
# ## One user, in the open
#
# The market has six models for each of 24 destinations. The user is an airline, which labels 80 flights and is tested on later days.

# %%
rows = flights.load().dropna(subset="air_time").sample(frac=1, random_state=0)
rows = rows[rows["dest"].isin(rows["dest"].value_counts().index[:24])]
for_models = rows[rows["day"].between(2, 17)].groupby("dest").head(300)
market = aw.Market.from_table(
    for_models[[*flights.FEATURES, "dest", "air_time"]],
    target="air_time",
    split="dest",
    task="regression",
    models_per_group=6,
    families=["linear", "lightgbm"],
    n_jobs=1,
    progress=False,
    pooled=False,
)
airline = rows[rows["carrier"] == "B6"]
X = airline[airline["day"].between(19, 24)][:80]
X_test = airline[airline["day"] >= 26][:1000]
y, y_test = X["air_time"], X_test["air_time"]

# %% [markdown]
# We keep the paper's names for the methods, so Ours-traversal and Ours-anchor are *its* two searches. Four methods are
# one call to `market.search` each, including the library's [default search](prior.ipynb), which is not in the paper. It
# has no developer's rows here, so the tables call it "Search without rows". From-scratch and RKME-task take a few
# lines.

# %%
found = {
    "Validate": market.search(X, y, "validate", k=6),
    "Ours-traversal": market.search(X, y, "traversal", k=6),
    "Ours-anchor": market.search(X, y, "anchor", k=6),
    "Default search": market.search(X, y),
}
predictions = {name: result.predict(X_test) for name, result in found.items()}

scratch = LGBMRegressor(min_child_samples=5, verbose=-1, n_jobs=1)
scratch.fit(market.encode(X), y)
predictions["From-scratch"] = scratch.booster_.predict(market.encode(X_test))

view, users_spec = market.examine(X, y), market.specify(X)
nearest = min(view.names, key=lambda name: view.spec(name).distance(users_spec))
predictions["RKME-task"] = market.model(nearest).predict(X_test)

one_user = pd.DataFrame(
    {
        "RMSE": {
            name: np.sqrt(np.mean((predicted - y_test) ** 2))
            for name, predicted in predictions.items()
        },
        "models run": {name: result.models_run for name, result in found.items()},
    }
)

# %% tags=["hide-input", "nbval-ignore-output"]
plots.show(
    one_user.rename(TITLES),
    ".0f",
    caption=f"One user in a market of {len(market)} learnwares, with nothing tuned. RMSE is in minutes.",
)

# %% [markdown]
# One user proves nothing, and the paper's methods deserve tuning. The full experiment tunes them, and repeats this
# comparison for every user and draw on the five data sets below.

# %% tags=["hide-input", "nbval-ignore-output"]
run = Run.of("table4_results", globals())

# %% tags=["hide-input"]
facts = run.table(Facts).set_index("data")
plots.show(facts[["loss", "data used"]], prose=True)

# %% [markdown]
# ## Settings
#
# The paper sets $k$ and $U$ by hand for each data set. We tune Ours-traversal by a grid search on the
# [tuning users](table2_markets.ipynb#the-users), and the table's first three rows give the result. "gamma ×" is the
# kernel's $\gamma$ as a multiple of the market's default. "U ×" is $U$ as a multiple of
# [its default](score.ipynb#choosing-u), which balances the score's two terms. $k$ is the number of learnwares kept.
# Ours-anchor takes traversal's settings, as in the paper. The other rows give each baseline's $k$ or $\gamma$, tuned on
# the same users. Later tables also show "Traversal, untuned", with $k = 6$ and the default $\gamma$ and $U$, which is
# closer to how the paper sets them.
#
# To try other settings, give the parameters `U_factor`, `gamma_factor`, `k`, `n_anchors` or `spec_size`. They apply to
# Ours-traversal, Ours-anchor and Random subset, and the other methods stay as they are. [Sweeps](sweeps.ipynb) varies
# each of them.

# %% tags=["hide-input"]
settings = pd.DataFrame(
    {
        title: asdict(Tuned.best_of(grid))
        for title, grid in run.table(Tuning).groupby("data", sort=False)
    }
)
chosen = {"gamma_factor": gamma_factor, "U_factor": U_factor, "k": k}
for name in (name for name in chosen if chosen[name] is not None):
    settings.loc[name] = chosen[name]
if run.as_written:
    assert (settings.loc["k"] == 48).all(), "Another k was chosen."
settings.index = [
    *("gamma ×", "U ×", "k", "Validate's k", "Mean's k", "Stack's k"),
    *("RKME-task's gamma ×", "RKME-instance's gamma ×"),
]
plots.show(settings.replace(EVERY_MODEL, "all"), "g")

# %% [markdown]
# Traversal's grid is $\gamma \times \{1, 4, 16\}$, $U \times \{1/16, 1/4, 1, 4\}$ and $k \in \{3, 6, 18, 48\}$. Most of
# the chosen values lie on its edge, so a wider grid might do better. The chosen $k$ is 48 on every data set, far above
# the paper's 6 to 18.
#
# ## Loss
#
# Each entry is a test loss, averaged over a user's draws and then over users. Lower is better. The paper's data are
# larger and its features unpublished, so compare the ranks in each pair of columns, and not the sizes.

# %% tags=["hide-input"]
measured = run.table(Methods)
if len(changed := run.table(ChosenSettings)):
    kept = measured[~measured["method"].isin(changed["method"])]
    measured = pd.concat([kept, changed])
results = summary.all_methods(measured, run.table(DefaultSearch, LocalProcess))
users, _ = summary.with_best_baseline(summary.per_user(results))
order = [
    *paper.METHODS,
    *(
        "Traversal, untuned",
        "Constant",
        "Ridge",
        "Forest",
        "Gaussian process",
        "Mean of best k",
        "Stack",
    ),
    *(
        "Random subset",
        "Default search",
        "Pooled model",
        "Best single (hindsight)",
    ),
]
loss = summary.by_data(results).loc[order]
beside = {}
for title in loss:
    beside[title, "this book"] = plots.best_marked(loss.loc[paper.METHODS])[title]
    if title in paper.LOSS:
        style = ".2f" if paper.LOSS[title].min() > 10 else ".3f"
        beside[title, "paper"] = plots.best_marked(paper.LOSS, style)[title]
plots.show(
    pd.DataFrame(beside),
    caption="Table 4: our losses beside the paper's, for its seven methods. The least of each column is in bold.",
)
record("loss", loss.reset_index())
steady = ["Random", "Constant", "Ridge", "Forest", "Pooled model"]
record("steady_loss", loss.loc[steady].reset_index())

# %% [markdown]
# We add [a sceptic's baselines](table3_methods.ipynb#a-sceptics-baselines). Unlike "Random", which takes one model at
# random, "Random subset" scores as many random models as the anchor search examines. "Gaussian process" is fitted to
# the user's labelled rows alone.

# %% tags=["hide-input"]
marked = pd.concat([plots.best_marked(loss[:-2]), plots.as_text(loss[-2:])])
plots.show(
    marked.rename(TITLES),
    caption="Our losses for every method. The last two rows need data that no user has: the developers' rows or the test labels. Among the others, the least of each column is in bold.",
)

# %% [markdown]
# The next table splits those losses by [kind of user](table2_markets.ipynb#the-users). Each cell gives the loss for
# mixed users, who draw on several partitions, and then for withheld users, whose own learnwares are not in the market.

# %% tags=["hide-input"]
by_kind = [
    plots.as_text(
        summary.by_data(results[results["kind"] == kind]).reindex_like(loss)
    )
    for kind in ("mixed", "withheld")
]
plots.show(
    (by_kind[0] + " / " + by_kind[1]).rename(TITLES),
    caption="Our losses for mixed users / withheld users.",
)

# %% [markdown]
# ## Improvement over Random
#
# The paper's "Imp." column is the percentage by which a method's loss is below Random's. On M5 and PFS it does not
# follow from the paper's own mean losses, so it was probably computed for each user and then averaged. Each cell gives
# our improvement computed that way (mean of ratios), and then from the mean losses (ratio of means).

# %% tags=["hide-input"]
mean_of_ratios, ratio_of_means = summary.improvements(users)
shown = [method for method in order if method != "Random"]
both = [
    table.loc[shown].map("{:z.0f}".format)
    for table in (mean_of_ratios, ratio_of_means)
]
plots.show(
    (both[0] + " / " + both[1]).rename(TITLES),
    caption="Our improvement over Random, in per cent: mean of ratios / ratio of means.",
)

# %% tags=["hide-input"] caption="The paper's Figure 3, from its Table 4 (top) and from our runs (bottom). Higher is better. In the paper, traversal leads on every data set but M5, where it ties with the anchor search. In our runs, traversal leads only on Covertype." alt="Two grouped bar charts of improvement over Random for six methods on each data set."
figure, axes = plots.plt.subplots(2, figsize=(8, 5.6))
for axis, values, title in zip(
    axes,
    [paper.IMPROVEMENT, mean_of_ratios],
    ["the paper", "this book"],
    strict=True,
):
    plots.method_bars(
        axis,
        values.loc[paper.METHODS].drop("Random").reindex(columns=loss.columns),
    )
    axis.set(title=title, ylabel="better than Random, %")
plots.legend_below(figure, 6)

# %% [markdown]
# ## Paired comparisons
#
# All methods are run on the same users and draws, so we compare them in pairs. Each cell is a ratio of mean
# losses, with a 95% interval from resampling users. Under 1 favours the first method. Mixed users of one
# data set can share a partition, so they are not independent, and the intervals are somewhat too narrow.

# %% tags=["hide-input"]
pairs = [
    ("Ours-anchor", "Ours-traversal"),
    ("Ours-anchor", "Random subset"),
    *(
        ("Ours-traversal", rival)
        for rival in (
            "Random",
            "From-scratch",
            "RKME-task",
            "RKME-instance",
            "Validate",
        )
    ),
    ("Traversal, untuned", "Random"),
]
paired = {f"{a} / {b}": summary.ratios(users, a, b) for a, b in pairs}
plots.show(
    pd.DataFrame(
        {name: summary.with_interval(table) for name, table in paired.items()}
    ).T
)

ratio = pd.DataFrame({name: table["ratio"] for name, table in paired.items()})
record("ratios", ratio.reset_index())
record(
    "intervals", pd.concat(paired, names=["pair", "data"]).reset_index(), rel=0.01
)
for key, name in [
    ("kept", "Ours-anchor / Ours-traversal"),
    ("tuned", "Ours-traversal / Random"),
    ("untuned", "Traversal, untuned / Random"),
]:
    for title, dataset in facts["dataset"].items():
        record(
            f"{key}_{dataset}",
            ratio.loc[title, name],
            ".2f",
        )
if run.as_written:
    assert ratio["Ours-anchor / Ours-traversal"].max() < 1.15, (
        "Anchors lose much of traversal's accuracy."
    )
    assert list(ratio.index[ratio["Ours-anchor / Random subset"] < 1]) == [
        "Covertype"
    ], "Anchors beat a random subset on other data sets."
    assert (
        ratio["Ours-traversal / Random"].max()
        < 1
        < ratio.loc["M5", "Traversal, untuned / Random"]
    ), "Traversal compares otherwise with Random."
    leaders = mean_of_ratios.loc[paper.METHODS].idxmax()
    assert list(leaders.index[leaders == "Ours-traversal"]) == ["Covertype"], (
        "Traversal leads on other data sets."
    )
    assert loss.loc[paper.METHODS, "Covertype"].idxmin() == "Ours-traversal", (
        "A baseline beats traversal on Covertype."
    )
    assert (
        ratio.loc[["M5", "PFS"], "Ours-traversal / RKME-instance"] > 1
    ).all(), "Traversal beats RKME-instance on sales."
    assert (
        ratio.loc[["PPG-DaLiA", "Flights"], "Ours-traversal / From-scratch"] > 1.3
    ).all(), "Training from scratch does not clearly win."

# %% [markdown]
# **Anchors do keep most of traversal's accuracy.** The anchor search's loss is {glue:text}`kept_m5` times traversal's
# on M5, {glue:text}`kept_pfs` on PFS, {glue:text}`kept_covertype` on Covertype and {glue:text}`kept_ppg_dalia` on
# PPG-DaLiA. But only on Covertype does it beat a random subset of the same size.
#
# **The score does not beat every other method.** Tuned traversal beats Random everywhere. On Covertype it has a lower
# loss than all the paper's baselines, though its interval against From-scratch includes 1. On the sales data (M5 and
# PFS), RKME-instance is as good or better, with no labels at all. On PPG-DaLiA and the flights, training from scratch
# beats it clearly.
#
# **Untuned, traversal does no better than Random on M5**, with a ratio of {glue:text}`untuned_m5`. Tuning brings that
# to {glue:text}`tuned_m5`. The section after next explains why the untuned score fails there.
#
# ## Cost
#
# The share examined is the percentage of the market's models that a search runs. Times are for one search on one core.
# They leave out training the [selector](score.ipynb#reusing-specialists) that combines the chosen models, and for the
# RKME methods they include making the user's specification. The last two rows say how many times as fast as traversal
# the anchor search is.

# %% tags=["hide-input"]
shares = summary.by_data(results, "examined")
examined, certified = shares.loc["Ours-anchor"], shares.loc["Certified"]
seconds = summary.by_data(results, "seconds").loc[
    [*paper.METHODS[2:], "Default search"]
]
speed_up, paper_speed_up = (
    t.loc["Ours-traversal"] / t.loc["Ours-anchor"]
    for t in (seconds, paper.SECONDS)
)
cost = {
    "Ours-anchor examines, %": 100 * examined,
    "… in the paper, %": 100 * paper.EXAMINED,
    "the certified search examines, %": 100 * certified,
    **{f"{TITLES.get(m, m)}, ms": 1000 * row for m, row in seconds.iterrows()},
    "traversal's time over anchors'": speed_up,
    "… in the paper": paper_speed_up,
}
plots.show(pd.DataFrame(cost).T[loss.columns])

if run.as_written:
    assert (
        examined.idxmax() == "Flights" and examined[paper.DATA].max() < 0.214
    ), "Anchors examine other shares."
    same = summary.by_data(results).loc[["Certified", "Ours-traversal"]]
    assert (same.nunique() == 1).all(), (
        "The certified search differs from traversal."
    )
    assert certified.median() > 0.5, "The certified search saves much."
record("examined", examined.rename("share").reset_index())
record("speed_up", speed_up.rename("ratio").reset_index(), rel=None)
record("least_examined", examined.min(), ".1%")
record("most_examined", examined.max(), ".1%")

# %% [markdown]
# The anchor search examines {glue:text}`least_examined` to {glue:text}`most_examined` of a market. The highest share is
# for the flights; on the paper's own data sets it is near the paper's share, or under it. Our
# [certified search](bounds.ipynb#a-bound-that-always-holds) always has traversal's loss, but examines far more.
#
# The default search runs [at most 100 models](prior.ipynb#which-models-to-run). It takes longer than the anchor search
# because its time includes fitting the predictor that combines them, a step that the other rows leave out. Our models
# are tiny, so that step takes most of the time.
#
# ## Why the score misleads on sales
#
# The score weights the user's rows to resemble each learnware's training data, so it compares losses that were measured
# on *different rows*. A learnware trained on items that hardly sell is judged on the user's items that hardly sell,
# where any model has a small squared error. To check this, we take the learnware with the best untuned score, and
# divide the user's mean sales under that learnware's weights by the user's plain mean sales.

# %% tags=["hide-input"]
if len(favoured := run.table(FavouredTarget)):
    for dataset, share in favoured.groupby("dataset")["share"].median().items():
        record(f"favoured_{dataset}", share, ".0%")
        assert not run.as_written or share < 0.9, (
            "The winner's rows are not the easy ones."
        )

# %% [markdown]
# The median over mixed users is {glue:text}`favoured_m5` in M5 and {glue:text}`favoured_pfs` in PFS. So the
# best-scoring learnware wins because it is judged on the easiest rows. Other models from its partition fill the rest of
# the $k$ places. The items that sell well, which cause most of the loss, are then predicted by models that were not
# trained on such items.
#
# ## Ablations
#
# We change one thing at a time from the tuned settings, for six mixed users of each of the paper's data sets and one
# draw. These are reported users, so nothing here was fed back into the settings. A run with your own settings, or with
# none of those data sets, leaves the ablations out. Each loss is divided by tuned traversal's, so 1.10 means 10% worse.
# The table compares three ways to rank the learnwares: by both of the score's terms, by the reweighted loss only, and
# by the distance only. Its last row, "Random", takes one learnware at random, and shows how much any ranking gains.

# %% tags=["hide-input"]
if len(varied := run.table(PaperAblation)):
    means = varied.pivot_table("loss", ["varied", "value"], "data", sort=False)
    relative = means / means.loc["terms", "both"]
    plots.show(relative.loc["terms"], ".2f")
    record("terms", relative.loc["terms"].reset_index())

# %% tags=["hide-input"] caption="Loss relative to tuned traversal as each setting varies. Covertype is the most sensitive to k and gamma, and PPG-DaLiA to U. The last two panels use the anchor search. In the panel of labelled rows, a user with too few rows labels all that it has." alt="Six line charts with one line for each data set: loss against U, k, gamma, labels and anchors, and the share examined against anchors."
if len(varied):
    by_anchors = varied[varied["varied"] == "anchors"]
    share = by_anchors.assign(
        share=100 * by_anchors["models_run"] / by_anchors["market"]
    )
    curves = [
        *(
            (relative.loc[key], label, "relative loss")
            for key, label in [
                ("U", "U ×"),
                ("k", "k"),
                ("gamma", "gamma ×"),
                ("labels", "labelled rows"),
                ("anchors", "anchors"),
            ]
        ),
        (
            share.pivot_table("share", "value", "data", sort=False),
            "anchors",
            "examined, %",
        ),
    ]
    figure, axes = plots.panels(3, 2, height=2.4)
    for axis, (curve, x, y) in zip(axes, curves, strict=True):
        curve = curve.set_axis(curve.index.astype(float)).sort_index()
        for title, marker in zip(curve, "osD^v", strict=False):
            axis.semilogx(curve[title], marker=marker, ms=4, label=title)
        axis.set_xticks(
            curve.index,
            [f"{v:g}" if v >= 1 else f"1/{1 / v:g}" for v in curve.index],
        )
        axis.minorticks_off()
        axis.set(xlabel=x, ylabel=y)
    plots.legend_below(figure)

if run.as_written:
    assert relative.loc["terms", "Covertype"].idxmin() == "both", (
        "One term does as well on Covertype."
    )
    assert relative.loc[("k", "6"), "Covertype"] > 1.5, (
        "k matters little on Covertype."
    )
    assert (relative.loc[("terms", "loss only"), ["M5", "PFS"]] < 1.02).all(), (
        "The distance term matters on sales."
    )
    assert curves[-1][0].idxmin().isin(["32", "64"]).all(), (
        "Another number of anchors examines least."
    )

# %% [markdown]
# On Covertype, whose partitions differ in their inputs, dropping either term raises the loss. There $k$ matters most:
# it must be large enough to include models from more than one partition. On the other three data sets, the loss term
# alone does about as well as the whole score. The share examined is least at 32 or 64 anchors, near the paper's
# numbers, and grows with fewer or more.
#
# ## Exercise
#
# Fifteen models share each specification. What does that do to "the best $k$" when $k$ is 6?
#
# :::{dropdown} Solution
# Models that share a specification have the same distance and similar losses, so all six are likely to
# come from one partition. The selector then has nothing to choose between, and a user who mixes three
# partitions is served by one. That is why tuning tends to push $k$ past 15.
# :::

# %% tags=["hide-input", "solution"]
partitions = {
    name.split("/")[0] for name in found["Ours-traversal"].table["name"]
}
assert len(partitions) <= 2, f"The best six come from {partitions}."
