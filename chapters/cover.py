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
# # Nine larger markets
#
# The markets of [the previous chapter](many_tables.ipynb) have a few dozen models each. This chapter runs
# [the default search](prior.ipynb) on markets of up to about 1,400 models, which include those of
# [the anchor paper's experiments](table2_markets.ipynb). It also tests which parts of the search matter.

# %% tags=["parameters"]
datasets = [
    "m5",
    "pfs",
    "ppg_dalia",
    "covertype",
    "flights",
    "air",
    "air_start",
    "crashes",
    "cars",
]
draws = 5
small = False  # a few groups of three models, which take seconds to train
recompute = False  # run the experiment, even if its tables are stored

# %% tags=["hide-input"]
import numpy as np
import pandas as pd

import anchorware as aw
from anchorbook import plots
from anchorbook.datasets import flights
from anchorbook.evaluation.methods import LOCAL_RIVALS, LocalProcess, LocalRivals
from anchorbook.evaluation.scenario import AUTO
from anchorbook.notebooks.execution import as_list
from anchorbook.notebooks.records import record
from anchorbook.notebooks.run import Run
from anchorbook.study import auto, summary
from anchorbook.study.markets import ALL_LABELS, AUTO_POOLED
from anchorbook.study.rivals import PooledModels, PooledWithSite
from anchorbook.titles import SEARCH_WITH_ROWS, SEARCH_WITHOUT_ROWS

plots.use_style()
datasets = as_list(datasets)

# %% [markdown]
# ## Why the best scores are not enough
#
# Our user is an airline with routes of many lengths, which wants to predict each flight's time in the air from 80
# labelled flights. The market has six models for each of 40 destinations. We first run the paper's traversal, which
# [scores](score.ipynb) every learnware and keeps the best six.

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
    pooled=False,
)
airline = rows[rows["carrier"] == "UA"]
labelled, test = airline[:80], airline[80:1080]

best_k = market.search(labelled, labelled["air_time"], method="traversal", k=6)
list(best_k.table["name"])

# %% [markdown]
# The paper's score ranks the learnwares one by one, so all six come from one destination. The default search mixes
# models by the rows that each was trained on, and so can serve every route.

# %%
found = market.search(labelled, labelled["air_time"])

# %% tags=["hide-input"] caption="True and predicted air times of the airline's test flights. The six learnwares with the best scores all serve one route, so every flight gets about the same prediction. The default search follows the truth on most routes." alt="Two scatter plots of air time against distance. In the first the predictions are flat while the true times rise. In the second they follow the true times."
ways = {
    "the six best scores": (best_k.predict(test), plots.SKY),
    "the default search": (found.predict(test), plots.GREEN),
}
truth, distance = test["air_time"], test["distance"]
figure, axes = plots.panels(2, sharey=True)
errors = []
for axis, (way, (predicted, colour)) in zip(axes, ways.items(), strict=True):
    errors.append(np.mean((predicted - truth) ** 2) ** 0.5)
    axis.scatter(distance, truth, s=14, color="0.8", label="true")
    axis.scatter(distance, predicted, s=6, color=colour, label=way)
    axis.set(title=f"RMSE {errors[-1]:.0f} minutes", xlabel="distance, miles")
axes[0].set_ylabel("air time, minutes")
plots.legend_below(figure)
assert errors[1] < 0.5 * errors[0], "The search does not halve the error."

# %% [markdown]
# ## The experiment
#
# [Five of the markets](table2_markets.ipynb) predict shops' sales (M5 and PFS), heart rates (PPG-DaLiA), kinds of
# forest (Covertype) and flights' times. Four more are built in the same way from [other data](reference/data.md). These
# data need no privacy, so we turned off [the rule of ten rows](sharing.ipynb#the-rule-of-ten-rows).
#
# | Data | Target and loss | A learnware is trained on | A user |
# |---|---|---|---|
# | Air | fine particles in an hour; RMSE | three years of one station in Beijing | labels random hours of the fourth year, and is tested on other weeks |
# | Air, first hours | the same, with the date as a column | the same | is a new station: it labels its first 80 hours, and is tested over 90 later days |
# | Crashes | whether an occupant died; log loss | one area of a US survey of crashes | labels and is tested on other crashes |
# | UK cars | the price asked; RMSE | one maker's listings | labels and is tested on other listings |
#
# Each data set has [two sets of users](table2_markets.ipynb#the-users). We chose the search's settings on one, and
# report on the other. The results may still be a little optimistic, because four of the search's rules were designed
# with the reported users' results in view. They are the rules for [blurred gates](prior.ipynb#the-mean), groups, labels
# from a short period, and rows that lie far from the others. Where rows depend on each other, such as the flights of
# one day, the search is given those blocks as `groups`.
#
# As before, we run the search [with rows and without rows](prior.ipynb#the-mean). The local rivals are
# [those of the previous chapter](many_tables.ipynb#the-experiment). The pooled rivals are two LightGBM models of all
# known sites' rows. "Pooled" is the pooled generalist, and "Pooled, fixed size" always has 100 trees of 63 leaves. The
# first is also adapted to the user's labels in five ways: by a level, by two models of its residuals, and by two models
# that take its prediction as a feature. The *best* rival of a kind is chosen in hindsight for each data set.

# %% tags=["hide-input", "nbval-ignore-output"]
run = Run.of("cover", globals())

# %% [markdown]
# ## Loss
#
# Each user labels 50 to 120 rows, which we sample five times. The table gives mean losses on the test rows: the mean
# squared error for PPG-DaLiA, the error rate for Covertype, the log loss for the crashes, and the RMSE elsewhere. The
# two huge losses are real: ridge regression extrapolates wildly from a station's first hours.

# %% tags=["hide-input"]
every = run.table(auto.DefaultSearch, LocalProcess, PooledModels, LocalRivals)
results = every[every["labels"] == ALL_LABELS]
ours = results[results["method"] == AUTO]
name_of = ours.groupby("data", sort=False)["dataset"].first()
loss = summary.by_data(results)
pooled_rivals = [method for method in loss.index if method.startswith("Pooled")]
titles = {AUTO: SEARCH_WITHOUT_ROWS, AUTO_POOLED: SEARCH_WITH_ROWS}
titles |= {name: f"Local: {name}" for name in LOCAL_RIVALS}
plots.show(
    loss.loc[[AUTO, AUTO_POOLED, *pooled_rivals, *LOCAL_RIVALS]].rename(titles)
)
record("loss", loss.reset_index())

# %% [markdown]
# The next table divides the search's loss by a rival's, so a ratio under 1 means that the search is better. In brackets
# is a 95% interval, from resampling the users. The last two columns are for the search without rows. It *harms* a user
# if its loss is over 10% higher than that of the local rival that was best for that very user.

# %% tags=["hide-input"]
users = summary.per_user(results)
users["best pooled"] = summary.best_of(users, pooled_rivals)[0]
users["best local"] = summary.best_of(users, LOCAL_RIVALS)[0]
against = {
    "with rows / best pooled rival": summary.ratios(
        users, AUTO_POOLED, "best pooled"
    ),
    "without rows / best local rival": summary.ratios(users, AUTO, "best local"),
}
harmed = users[AUTO] > 1.1 * users[LOCAL_RIVALS].min(axis=1)
by_data = ours.groupby("data", sort=False)
headline = {
    **{name: summary.with_interval(table) for name, table in against.items()},
    "users harmed": harmed.groupby("data").agg(
        lambda h: f"{h.sum()} of {len(h)}"
    ),
    "models run": by_data["models_run"].mean().map("{:.0f}".format),
}
plots.show(pd.DataFrame(headline).loc[name_of.index])

assert (ours["models_run"] <= np.maximum(40, 0.05 * ours["market"])).all(), (
    "A search ran more models than its budget."
)
ratio = pd.DataFrame(
    {name: table["ratio"] for name, table in against.items()}
).loc[name_of.index]
over_pooled, over_local = ratio.iloc[:, 0], ratio.iloc[:, 1]
record("ratios", ratio.reset_index())
record("over_pooled", np.exp(np.log(over_pooled).mean()), ".2f")
record("over_local", np.exp(np.log(over_local).mean()), ".2f")
record("worst_over_pooled", over_pooled.max(), ".2f")
record("most_run", int(ours["models_run"].max()))
record("harmed", int(harmed.sum()))
record("n_users", len(harmed))
if "ppg_dalia" in datasets:
    ungrouped = run.table(auto.UngroupedSearch)["loss"].mean()
    record(
        "ppg_grouped",
        loss.loc[AUTO, "PPG-DaLiA"] / loss.loc["Forest", "PPG-DaLiA"],
        ".2f",
    )
    record("ppg_ungrouped", ungrouped / loss.loc["Forest", "PPG-DaLiA"], ".2f")
if run.as_written:
    with_pooled = against["with rows / best pooled rival"]
    assert list(with_pooled.query("high < 1").index) == ["Covertype"], (
        "The search clearly beats pooling on other data sets."
    )
    assert list(with_pooled.query("low > 1").index) == ["PFS", "Air"], (
        "Pooling clearly wins on other data sets."
    )
    with_local = against["without rows / best local rival"]
    assert (with_local["high"] < 1).all(), (
        "The search's lead over local training is unclear somewhere."
    )
    assert harmed["PPG-DaLiA"].sum() > 0.8 * harmed.sum(), (
        "Harmed users are spread more widely."
    )

# %% [markdown]
# **The search without rows beats training locally** on every data set. As a geometric mean, its loss is
# {glue:text}`over_local` times the best local rival's. Still, it harms {glue:text}`harmed` of the {glue:text}`n_users`
# users, nearly all in PPG-DaLiA, where heart rates differ greatly between people. Even there it gains on average: its
# loss is {glue:text}`ppg_grouped` times a local forest's, or {glue:text}`ppg_ungrouped` times if it is not given
# `groups`.
#
# **The search with rows ties with the best pooled rival**, at a ratio of {glue:text}`over_pooled`. It is a few per cent
# better on Covertype and probably on the cars, and a few per cent worse on Air and probably on PFS.
#
# ## Beside LightGBM with the site
#
# [LightGBM with the site](many_tables.ipynb#the-experiment) must be trained again for each sample of labels, so we ran
# it on the first sample only, and it is not among the pooled rivals above. It has up to 100,000 of the known sites'
# rows, and the users' labelled rows count ten times each. Its number of rounds, up to 200, is chosen in hindsight.

# %% tags=["hide-input"]
with_site = run.table(PooledWithSite)
with_site = with_site.assign(method=with_site["variant"])
first = summary.per_user(pd.concat([results.query("draw == 0"), with_site]))
first["rival"] = summary.best_of(first, with_site["method"].unique())[0]
without, with_rows = (
    summary.ratios(first, m, "rival") for m in (AUTO, AUTO_POOLED)
)
beside = {"without rows": without, "with rows": with_rows}
cells = {
    f"{k} / LightGBM with the site": summary.with_interval(v)
    for k, v in beside.items()
}
plots.show(pd.DataFrame(cells).loc[name_of.index])
record("without_over_site", np.exp(np.log(without["ratio"]).mean()), ".2f")
record("with_over_site", np.exp(np.log(with_rows["ratio"]).mean()), ".2f")
if run.as_written:
    assert list(without.query("low > 1").index) == ["Air", "Air, first hours"], (
        "The rival clearly wins on other data sets."
    )
    assert without["ratio"].idxmin() == "Crashes", (
        "The search leads most elsewhere."
    )
    assert with_rows["ratio"].idxmin() == "UK cars", (
        "With rows, the search leads most elsewhere."
    )

# %% [markdown]
# As geometric means, the ratios are {glue:text}`without_over_site` without rows and {glue:text}`with_over_site` with
# rows. The rival is clearly better than the search without rows on both versions of Air, whose stations are nearly
# alike, so that pooling their rows pays most. Without rows, the search leads most on the crashes, where the event to
# predict is rare. With rows, it leads most on the cars.
#
# ## Fewer labels
#
# We repeat the comparison with 0, 5 and 20 labels. Every loss is divided by that of the search with rows and all
# labels, so the solid green line ends at 1.

# %% tags=["hide-input"] caption="Relative loss against the number of labels, averaged over two samples of them. Each thin line is one rival, and the highest losses lie above the top of a panel. With few labels, the search also sees the user's other rows without their labels, and the rivals do not." alt="Nine panels. The search with rows lies near the best pooled rivals, and the search without rows is often higher. The local rivals come down from above, and are off the top of both Air panels."
counts = ["0 labels", "5 labels", "20 labels", ALL_LABELS]
curves = every[every["draw"] < 2].pivot_table(
    "loss", ["data", "method"], "labels"
)[counts]
styles = {
    **{
        m: {"color": "0.6", "lw": 0.8, "label": "local rivals"}
        for m in LOCAL_RIVALS
    },
    **{
        m: {"color": plots.ORANGE, "lw": 0.8, "label": "pooled rivals"}
        for m in pooled_rivals
    },
    AUTO: {
        "color": plots.GREEN,
        "lw": 2,
        "ls": ":",
        "marker": "o",
        "mfc": "white",
        "ms": 4,
        "label": "search without rows",
    },
    AUTO_POOLED: {
        "color": plots.GREEN,
        "lw": 2,
        "marker": "o",
        "ms": 4,
        "label": "search with rows",
    },
}
figure, axes = plots.panels(3, -(-len(name_of) // 3), height=2.3)
for axis, title in zip(axes, name_of.index, strict=False):
    relative = curves.loc[title] / curves.loc[(title, AUTO_POOLED), ALL_LABELS]
    for method, style in styles.items():
        axis.plot(range(len(counts)), relative.loc[method], **style)
    top = 1.25 * relative.loc[[AUTO, AUTO_POOLED]].max(axis=None)
    axis.set(
        title=title,
        xlabel="labels",
        ylabel="relative loss",
        ylim=(0.97 * relative.min(axis=None), top),
    )
    axis.set_xticks(range(len(counts)), [count.split()[0] for count in counts])
for axis in axes[len(name_of) :]:
    axis.remove()
plots.legend_below(figure)
record("curves", curves.xs(AUTO, level="method").reset_index())
search = curves.xs(AUTO, level="method")
best_local = curves.query("method in @LOCAL_RIVALS").groupby("data").min()
unlabelled = search["0 labels"] / best_local[ALL_LABELS]
over_none = search.div(search["0 labels"], axis=0)
record("first_hours_harm", over_none.max(axis=None) - 1, ".0%")
if run.as_written:
    assert set(unlabelled.index[unlabelled > 1]) == {"PPG-DaLiA", "Flights"}, (
        "With no labels, the search trails on other data sets."
    )
    helped = over_none.index[over_none[ALL_LABELS] < 0.95]
    assert set(helped) == {"PPG-DaLiA", "Covertype", "Flights", "UK cars"}, (
        "Labels help on other data sets."
    )
    hurt = over_none.index[over_none.max(axis=1) > 1.02]
    assert list(hurt) == ["Air, first hours"], f"Labels hurt on {list(hurt)}."
    pooled = curves.xs(AUTO_POOLED, level="method").drop(hurt)
    harm = pooled.div(pooled["0 labels"], axis=0).max(axis=None)
    assert 1.02 < harm < 1.05, f"With rows, random labels cost {harm}."

# %% [markdown]
# With no label at all, the search without rows beats the best local rival that has all the labels, except on PPG-DaLiA
# and the flights. Labels help where users really differ from the market: on those two, Covertype and the cars.
#
# **Labels can be worse than none, above all if they come from one short period.** Without rows, labelling randomly
# chosen rows never raises the loss by as much as 2%, but a station's first 80 hours raise it by
# {glue:text}`first_hours_harm`. The search mistakes part of one spell of weather for a lasting feature of the station.
# With rows, even randomly chosen labels can cost a few per cent.
#
# ## Are the probabilities and intervals honest?
#
# Probabilities are *calibrated* if, among the rows that are given 10%, the event happens in about 10%. We check that on
# the crashes.

# %% tags=["hide-input"] caption="Calibration of the search without rows on the crashes. The test rows are sorted into five bins by their predicted probability, and each point compares a bin's mean prediction with the share who died. On the dashed line the two agree." alt="Two short lines of points, for no labels and all labels, close to the diagonal."
figure, (axis,) = plots.panels(height=3.2)
axis.plot([0, 0.5], [0, 0.5], "--", color=plots.BLACK, lw=0.8)
if "crashes" in datasets:
    bins = (
        run.table(auto.Calibration)
        .groupby(["labels", "bin"])[["rows", "expected", "seen"]]
        .sum()
    )
    shares = bins[["expected", "seen"]].div(bins["rows"], axis=0)
    for labels, colour in {
        "0 labels": plots.SKY,
        ALL_LABELS: plots.GREEN,
    }.items():
        axis.plot(
            *shares.loc[labels].to_numpy().T, "o-", color=colour, label=labels
        )
    axis.legend()
axis.set(xlabel="predicted chance of death", ylabel="share who died")
plots.plt.show()

# %% tags=["remove-input"]
if run.as_written:
    seen = shares["seen"] / shares["expected"]
    assert seen[shares["expected"] > 0.03].between(0.75, 1.3).all(), (
        "Chances over 3% are further off than the text says."
    )
    assert (seen[shares["expected"] < 0.03] < 0.7).all(), (
        "Small chances are not too high."
    )

# %% [markdown]
# Where the predicted chance is over 3%, the share who died is 0.75 to 1.3 times that chance. With all labels, the
# highest predictions are somewhat too high. Chances under 3% are clearly too high, with or without labels. That is
# partly because the search spreads a little probability over all classes, in case the market is wrong.
#
# A search also gives two kinds of 90% interval: one for each row's target, and one for its own mean loss on new rows.
# The table gives how often each holds the truth, for the search without rows. The "constant interval" is a baseline
# with one width for all rows, set by conformal prediction.

# %% tags=["hide-input"]
held = ours.reindex(
    columns=["covered", "constant_covered", "width", "constant_width"]
)
held = held.assign(loss=ours["loss"].between(ours["low"], ours["high"]))
means = held.groupby(ours["data"], sort=False).mean()
coverage = pd.DataFrame(
    {
        "target in its interval": means["covered"],
        "target in the constant interval": means["constant_covered"],
        "our width / the constant width": means["width"]
        / means["constant_width"],
        "loss in its interval": means["loss"],
    }
)
plots.show(coverage, ".0%")
record("coverage", coverage.reset_index())
record("width", (ours["high"] / ours["low"]).median(), ".1f")
if run.as_written:
    assert means["covered"].dropna().between(0.875, 0.945).all(), (
        "The intervals hold other shares of the targets."
    )
    assert coverage.iloc[:, 2].dropna().between(0.9, 1.3).all(), (
        "The widths differ."
    )
    assert list(means.index[means["loss"] < 0.8]) == ["Air, first hours"], (
        "The loss's interval fails elsewhere."
    )

# %% [markdown]
# The prediction intervals hold 88% to 94% of the targets on every data set, but they are as wide as the constant one,
# or up to about a quarter wider. The interval for the loss is wide: its upper end is typically {glue:text}`width` times
# its lower end. It fails for a station's first hours, which say little about the next season's errors.
#
# ## Which parts matter
#
# Each row of the table changes one thing in the search without rows, for every second user. An entry of 1.10 means that
# the change raises the loss by 10%. [The chapter on the search](prior.ipynb) describes the parts.

# %% tags=["hide-input"]
variants = summary.by_data(run.table(auto.DefaultAblation))
variants = (variants / variants.loc["default"]).drop("default")
changes = {
    "unlabelled rows": "also given the test rows' inputs",
    "no learned prior": "variances not learned from the market",
    "no adaptation": "variances not adapted to the labels",
    "no learnwares' differences": "no features but level, size and slope",
    "no local part": "no function of the site's own",
    "no wild labels": "no rule for outliers",
    "no unusual sites": "no rule for unusual sites",
    "no choice by labels": "no rule for other labellings",
    "no blur": "no rule for blurred gates",
}
plots.show(variants.rename(changes), ".2f")
record("ablation", variants.reset_index())
if run.as_written:
    worth = np.exp(np.log(variants).mean(axis=1)).nlargest(2)
    assert set(worth.index) == {"no generalist", "no local part"}, (
        f"These matter most: {list(worth.index)}."
    )
    unlearned = variants.loc["no learned prior"]
    assert 1.02 < unlearned.max() < 1.035, (
        "Learning the prior gains more, or less."
    )
    assert 0.985 < unlearned.min() < 0.995, "It does not cost up to 1%."
    assert list(variants.columns[variants.loc["no blur"] > 1.03]) == [
        "PPG-DaLiA"
    ], "Blur matters on other data sets."
    idle = [
        "no learnwares' differences",
        "no adaptation",
        "no wild labels",
        "no unusual sites",
        "no choice by labels",
        "budget 10",
    ]
    assert (variants.loc[idle] - 1).abs().max(axis=None) < 0.04, (
        "One of these parts matters after all."
    )

# %% [markdown]
# The generalist and the site's own function matter most. With 50 to 120 labels, learning the variances from the
# market gains at most 3%, and on some data sets it costs 1%. The rule for blurred gates, which concerns sites with
# similar inputs but different targets, matters only on that data set. The rules for outliers, unusual sites and tasks
# that differ only in their labelling gain next to nothing here, since these data hardly have such cases. A budget of
# ten models would also be enough.
#
# ## Exercise
#
# Among a thousand models, some fit 80 rows by luck. Why does that hardly mislead the default search?
#
# :::{dropdown} Solution
# The weights of the prior mean come from the inputs and the developers' own losses. Labels may bring a lucky model in
# as a candidate, but it gains a large weight only if that makes the labels clearly more probable.
# :::

# %% tags=["hide-input", "solution"]
noise = np.random.default_rng(0).permutation(labelled["air_time"])
misled = market.search(labelled, noise)  # any model that fits these fits by luck
assert misled.verdict == "train-locally", f"The verdict is {misled.verdict}."
