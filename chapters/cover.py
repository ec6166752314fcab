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
# # The default search, measured
#
# [The paper's search](score.ipynb) has three settings that must be tuned for each data set: the kernel's sharpness
# $\gamma$, the weight $U$ of distance in the score, and the number $k$ of learnwares to keep. It also ranks the
# learnwares one by one, so the best $k$ may all serve the same part of the user's task.
#
# This chapter shows that failure, and how the default search finds a set of learnwares that covers the whole task while
# running few models. It then compares the default search, with [its prior](prior.ipynb), against two alternatives:
# *pooling*, which trains one model on all developers' rows, and *training locally*, on the user's labelled rows alone.
# The experiments use the paper's markets, which are built without
# [the rule of ten rows](sharing.ipynb#the-rule-of-ten-rows).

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
from anchorbook.study.diagnostics import CertifiedSkips
from anchorbook.study.markets import ALL_LABELS, AUTO_POOLED, FIRST_FIVE
from anchorbook.study.protocol import Methods
from anchorbook.study.rivals import PooledModels

plots.use_style()
datasets = as_list(datasets)

# %% [markdown]
# ## The failure, and the cure
#
# Our user is an airline with routes of many lengths, which wants to predict each flight's time in the air from 80
# labelled flights. The market has six models for each of the 40 busiest destinations, trained on other airlines'
# flights. We first run the paper's traversal, which scores every learnware, and keep the best six.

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
# The six learnwares with the best scores were all trained on one destination. They are near copies of each other, so
# they serve few of the airline's routes.
#
# The cure is to judge a *set* of learnwares together. Give each learnware a *gate* $g_i(x)$, which is large where $x$
# resembles its training inputs, as described by its specification $\mu_i$. A set of models $f_i$ with weights $w_i$
# then predicts by
#
# $$
# F(x) = \frac{\sum_i w_i \, g_i(x) f_i(x)}{\sum_i w_i \, g_i(x)}, \qquad
# g_i(x) = \left( \frac{\mu_i(x)}{\lVert \mu_i \rVert} \right)^2 .
# $$
#
# A *cover* is such a set, built by greedy forward selection. It starts empty, and each step adds the learnware that
# most lowers the loss of $F$ on the labelled rows. The selection stops when no learnware lowers that loss by 1%, so the
# data decide the size of the set. The weight $w_i$ is the number of times that learnware $i$ was added. A near copy of
# a learnware that is already in the set gains nothing, and is passed over.
#
# The paper's score reweights the user's rows for each learnware, so a learnware can score well by serving only an easy
# region. A cover counts all the labelled rows equally for every candidate, so an easy region gives no such advantage.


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

# %% tags=["hide-input"] caption="True and predicted air times of the airline's test flights. The six learnwares with the best scores all serve one route, so every flight gets about the same prediction. A cover follows the truth on most routes, and so does the default search." alt="Three scatter plots of air time against distance. In the first the predictions are flat while the true times rise. In the other two they follow the true times."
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
assert max(errors[1:]) < 0.5 * errors[0], "Covering does not halve the error."

# %% [markdown]
# The default search mixes the learnwares with the same gates. But it fits their weights to the user's inputs instead of
# the labels, since a greedy fit to 80 labels also fits their noise. It builds covers only to decide which further
# models to run.
#
# In this example the gates are [blurred](prior.ipynb#the-mean): they mix models of short and long routes in one row. So
# the search also uses the *generalist*, one model of the whole market, and in each row favours the learnwares that
# agree with it. With `pooled=False` the generalist is *distilled*: it is trained on the learnwares' predictions, not on
# anyone's rows.
#
# ## Which models to run
#
# The search has a *budget*: it may run 5% of a market's models, but at least 40 and at most 100. So the budget is 40
# for the 240 models above, and 50 for a market of 1,000. Reading a specification costs far less than running a model,
# so the search starts with the specifications.
#
# 1. It fits mixture weights over the specifications to the user's inputs, treating the gates as densities. Unlabelled
#    rows help here, if there are any.
# 2. It takes the specifications with the largest weights, and runs their best models. It ranks models by their
#    developers' own held-out loss, where that is known. The more clearly the inputs favour some specifications over
#    others, the more of the budget it spends in this step.
# 3. It runs the [anchors](anchors.ipynb) of the clusters from which it has not yet run a model. If the market's tasks
#    have the same inputs and differ only in their labels, the anchors are the only guide.
# 4. It combines the models that it has run so far in two ways, both fitted to the labelled rows: a cover, and a
#    *stack*, which is a weighted average with constant weights. It spends the rest of the budget, at least a fifth, on
#    the *neighbours* of the models that the cover or the stack uses. A model's neighbours are the other models of its
#    specification or its cluster.
#
# The generalist counts as one model in the budget. A small market needs no anchors: if it has at most 100 learnwares,
# and the budget can reach a model of every site, step 3 runs each site's best model instead.
#
# Here is the result for the airline. In its table, `share` is a learnware's average share of the predictions, and `why`
# says how it helps. `found_by` says which step found it: "specification" for step 2, "anchor" for step 3 or "neighbour"
# for step 4. `rows` counts the labelled rows in which it has the largest share. `loss` is its mean squared error on all
# the labelled rows. `loss_where_used` weights each of those rows by the learnware's share of it, and is far lower here
# because each learnware serves only some routes. The gates are blurred, so the generalist supplies most of each
# prediction, as the summary says.

# %% tags=["nbval-ignore-output"]
found

# %% tags=["hide-input"] caption="The output of `found.plot()`. Left: each learnware's share of each labelled row. Right: the estimated loss of the search (found) and of training locally (local), with the verdict as the title." alt="A heat map of learnwares by labelled rows beside two estimates with error bars."
found.plot()

# %% [markdown]
# ## The experiment
#
# We use [the five data sets of our Table 2](table2_markets.ipynb), which are the paper's four and the flights. We add
# [three more](reference/data.md): Beijing's air, crashes and UK cars. The air is used in two ways, so the tables below
# have nine entries. The new data sets' recipes (their features and splits) and users were fixed before any comparison,
# and their markets are built in the same way as the first five.
#
# | Data | Target and loss | A learnware is trained on | A user |
# |---|---|---|---|
# | Air | fine particles in an hour; RMSE | three years of one station in Beijing | labels random hours of the fourth year, and is tested on other weeks |
# | Air, first hours | the same, with the date as a column | the same | is a new station: it labels its first 80 hours, and is tested over 90 later days |
# | Crashes | whether an occupant died (4.5% did); log loss | one area (a *sampling unit*) of a US survey of crashes | labels and is tested on other crashes |
# | UK cars | the price asked; RMSE | one maker's listings | labels and is tested on other listings |
#
# The search has the same default settings on every data set. We chose them on the
# [tuning users](table2_markets.ipynb#the-users), who are set aside for that purpose, and on the development tables of
# [the previous chapter](many_tables.ipynb#the-experiment). The results below are for other users, the
# [reported users](table2_markets.ipynb#the-users). Those are not a wholly untouched test set, though, because we made
# these choices after seeing results on them:
#
# - Points that are drawn from a specification are allowed to lie outside the range of the rows on which the market's
#   scaler was fitted. This matters for the flights.
# - Rows of one group share part of their noise, and the variance of that part is not adapted to a user's labels. This
#   matters for PPG-DaLiA.
# - Blurred gates are sharpened with the help of the generalist. This matters for the airline above.
# - The prior's variances are not adapted to labels from [one short spell of time](prior.ipynb#other-kinds-of-data), and
#   such labels need more evidence to overrule the market. This matters for a station's first hours, and we set it on
#   the tuning users.
# - There is a limit to how much an interval widens for a row that lies far from the others. This matters for the cars.
#
# The recipes of Covertype, PPG-DaLiA and the flights mark blocks of dependent rows, such as the flights of one day. The
# search is given those blocks as `groups`.
#
# There are two comparisons, because there are two situations. If developers keep their rows private, the generalist is
# **distilled** from their models. We call this the *distilled search*, and its rivals are local training and the
# paper's methods. If you hold everyone's rows, the generalist is **pooled**, which means trained on all of them. We
# call this the *pooled search*, and its rivals may pool the rows too.
#
# Pooled rivals
# : "Pooled" is the pooled generalist alone, and "Pooled, fixed size" is a LightGBM model of fixed size on the pooled
#   rows. Five more rivals adapt the generalist to the user's labels. One corrects its overall level, two fit ridge
#   regression or a forest to its residuals, and two give its prediction to ridge regression or a forest as an extra
#   feature. No pooled rival reads a date column, which would only mislead it. When the user is a
#   [withheld group](table2_markets.ipynb#the-users), neither these rivals nor our generalists have seen any row of that
#   group.
#
# Local rivals
# : These are trained on the user's labelled rows alone: a constant, ridge regression, a forest, LightGBM, and our own
#   Gaussian process without the market.
#
# The "best" rival is whichever had the least mean loss on a data set's reported users. That is a choice in hindsight,
# which no practitioner could make. Intervals on ratios of losses are 95% bootstrap intervals, from resampling the
# users.

# %% tags=["hide-input", "nbval-ignore-output"]
run = Run.of("cover", globals())

# %% [markdown]
# ## Loss
#
# The table gives each method's mean loss on the users' test rows, when it has all of a user's 50 to 120 labels. Each
# user's labelled rows are sampled five times, and we call each sample a *draw*. The mean is over draws and users, and
# lower is better. The loss is the mean squared error for PPG-DaLiA, the error rate for Covertype, the log loss for the
# crashes, and the RMSE elsewhere. The first row, "Default search", is the distilled search.

# %% tags=["hide-input"]
every = run.table(auto.DefaultSearch, LocalProcess, PooledModels, LocalRivals)
results = every[every["labels"] == ALL_LABELS]
ours = results[results["method"] == AUTO]
name_of = ours.groupby("data", sort=False)["dataset"].first()
loss = summary.by_data(results)
pooled_rivals = [method for method in loss.index if method.startswith("Pooled")]
plots.show(loss.loc[[AUTO, AUTO_POOLED, *pooled_rivals, *LOCAL_RIVALS]])
record("loss", loss.reset_index())

# %% [markdown]
# The next table gives the results as ratios, with what the search costs. Each of its first four columns divides the
# search's mean loss by a rival's, so a ratio under 1 means that the search is better. The 95% interval is in brackets.
# The last four columns describe the distilled search.
#
# - "Best pooled rival" and "best local rival" are the best of each kind in the table above.
# - "Tuned traversal" is the paper's traversal, with its settings tuned for that data set.
# - "Best of Table 4" is the best of the paper's methods and the simple baselines in
#   [our Table 4](table4_results.ipynb#loss). It leaves out our own Gaussian process, the pooled model and the best
#   single model in hindsight. This column and the one before it cover only that table's five data sets.
# - "Users harmed" counts the users for whom the search's loss is over 10% higher than that of the local rival that was
#   best for that very user.
# - "Models run" is the mean number of models that a search ran.
# - "Learnwares named" is the mean number of learnwares in a search's result.
# - "Trained locally" is the share of searches whose verdict was "train-locally", so that they used no learnware.

# %% tags=["hide-input"]
users = summary.per_user(results)
users["best pooled"] = summary.best_of(users, pooled_rivals)[0]
users["best local"] = summary.best_of(users, LOCAL_RIVALS)[0]
against = {
    "pooled search / best pooled rival": summary.ratios(
        users, AUTO_POOLED, "best pooled"
    ),
    "distilled search / best local rival": summary.ratios(
        users, AUTO, "best local"
    ),
}
if papers := [name for name in datasets if name in FIRST_FIVE]:
    theirs = summary.all_methods(
        run.table(Methods),
        results[results["dataset"].isin(papers)].query("method == @AUTO"),
    )
    no_rows = summary.with_best_baseline(summary.per_user(theirs))[0]
    against["distilled search / tuned traversal"] = summary.ratios(
        no_rows, AUTO, "Ours-traversal"
    )
    against["distilled search / best of Table 4"] = summary.ratios(
        no_rows, AUTO, "Best baseline"
    )
harmed = users[AUTO] > 1.1 * users[LOCAL_RIVALS].min(axis=1)
by_data = ours.assign(share=ours["models_run"] / ours["market"]).groupby(
    "data", sort=False
)
headline = {
    **{name: summary.with_interval(table) for name, table in against.items()},
    "users harmed": harmed.groupby("data").agg(
        lambda h: f"{h.sum()} of {len(h)}"
    ),
    "models run": by_data["models_run"].mean().map("{:.0f}".format),
    "learnwares named": by_data["chosen"].mean().map("{:.0f}".format),
    "trained locally": by_data["verdict"].agg(
        lambda v: f"{(v == 'train-locally').mean():.0%}"
    ),
}
plots.show(pd.DataFrame(headline).loc[name_of.index].fillna("–"))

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
    with_pooled = against["pooled search / best pooled rival"]
    assert list(with_pooled.query("high < 1").index) == ["Covertype"], (
        "The search clearly beats pooling on other data sets."
    )
    assert list(with_pooled.query("low > 1").index) == ["PFS", "Air"], (
        "Pooling clearly wins on other data sets."
    )
    with_local = against["distilled search / best local rival"]
    assert (with_local["high"] < 1).all(), (
        "The search's lead over local training is unclear somewhere."
    )
    assert harmed["PPG-DaLiA"].sum() > 0.8 * harmed.sum(), (
        "Harmed users are spread more widely."
    )
    assert loss.loc[pooled_rivals].idxmin().nunique() >= 3, (
        "One way of pooling is nearly always best."
    )
    assert (loss.loc[pooled_rivals] / loss.loc[AUTO_POOLED]).max(
        axis=1
    ).min() > 1.1, "A pooled rival is always within 10%."
    assert (ratio["distilled search / tuned traversal"].dropna() < 1.01).all(), (
        "Tuned traversal wins somewhere."
    )

# %% [markdown]
# **Without anyone's rows, the search beats training locally** on every data set. The distilled search's loss is
# {glue:text}`over_local` times the best local rival's, as a geometric mean over the data sets. It also beats the
# paper's tuned traversal on four of the five data sets where we ran both, and ties with it on PFS.
#
# **With everyone's rows, the search is about as good as the best way to pool them.** The pooled search's loss is
# {glue:text}`over_pooled` times the best pooled rival's, again as a geometric mean. Judged by the 95% intervals, the
# search is better on Covertype. It is worse on PFS and on the air, and its worst
# ratio is {glue:text}`worst_over_pooled`. But the best way to pool differs between data sets,
# and each pooled rival is over 10% worse than the search on at least one of them.
#
# **On PPG-DaLiA the search gains on average, but not for every user.** The distilled search's loss there is
# {glue:text}`ppg_grouped` times a local forest's, or {glue:text}`ppg_ungrouped` times if the search is not given
# `groups`. Yet of the {glue:text}`n_users` users in all data sets, {glue:text}`harmed` are harmed, and nearly all of
# those are in PPG-DaLiA. Heart rates differ a great deal between people. The rows are also overlapping windows of one
# recording, so the labels carry far less information than as many independent labels would. And our definition of harm
# is strict, since it picks each user's best of five rivals in hindsight.
#
# ## Fewer labels
#
# We repeat the comparison with 0, 5 and 20 labels. The figure has a panel for each data set. Every loss is divided by
# that of the pooled search with all labels, so the solid green line ends at 1.

# %% tags=["hide-input"] caption="Relative loss against the number of labels, averaged over two draws. Each thin line is one rival, and the highest losses lie above the top of a panel. With few labels, the search also sees the draw's other rows without their labels, and the rivals do not." alt="Nine panels. In each, two green lines for the search lie among or below thin orange lines for pooled rivals, and grey lines for local rivals come down from above."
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
        "label": "search, distilled",
    },
    AUTO_POOLED: {
        "color": plots.GREEN,
        "lw": 2,
        "marker": "o",
        "ms": 4,
        "label": "search, pooled",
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

# %% [markdown]
# With no label at all, the distilled search beats the best local rival that has all the labels, except on PPG-DaLiA and
# the flights. Adding labels helps the search where users really differ from the market: on PPG-DaLiA, Covertype, the
# flights and the cars. Elsewhere the labels help little. Where they do harm, they raise the distilled search's loss by
# under 2%, with one exception.
#
# **Labels from a station's first 80 hours are worse than no labels**: they raise the distilled search's loss by
# {glue:text}`first_hours_harm`. The figure shows that they harm the pooled search more, and that labels harm it a
# little on "Air" too. The first hours show only one spell of weather, and the search mistakes part of that weather for
# a lasting feature of the station.
#
# ## Are the probabilities honest?
#
# Predicted probabilities are *calibrated* if, among the rows that are given 10%, the event happens in about 10%. We
# check this on the crashes, where the event is an occupant's death, using the test rows of all
# [reported users](table2_markets.ipynb#the-users).

# %% tags=["hide-input"] caption="Calibration of the distilled search on the crashes. The test rows are sorted into five bins by their predicted probability, and each point compares a bin's mean prediction with the share who died. On the dashed line the two agree." alt="Two short lines of points, for no labels and all labels, close to the diagonal."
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

# %% tags=["hide-input"]
if "crashes" in datasets:
    auc = summary.by_data(results[results["dataset"] == "crashes"], "auc")[
        "Crashes"
    ]
    record("auc", auc[AUTO_POOLED], ".3f")
    record("auc_distilled", auc[AUTO], ".3f")
    record("auc_pooled", auc[pooled_rivals].max(), ".3f")
    record("auc_local", auc[LOCAL_RIVALS].max(), ".3f")
    if run.as_written:
        assert auc[AUTO_POOLED] > auc[pooled_rivals].max() - 0.01, (
            "The search's AUC trails pooling."
        )
        seen = shares["seen"] / shares["expected"]
        assert seen[shares["expected"] > 0.03].between(0.75, 1.25).all(), (
            "Chances over 3% are off by over a quarter."
        )
        assert (seen[shares["expected"] < 0.03] < 0.7).all(), (
            "Small chances are not too high."
        )

# %% [markdown]
# Predicted probabilities over 3% are right to within a quarter. With all labels, the highest bin's are somewhat too
# high. Those under 3% are too high, for two reasons. Each learnware was trained on one sampling unit, and has seen few
# deaths. And the search spreads a little probability over all classes in every row, in case the market is wrong.
#
# The area under the ROC curve (AUC) measures how well a method ranks the rows by risk, and higher is better. The
# search's AUC is {glue:text}`auc` with the pooled generalist and {glue:text}`auc_distilled` with the distilled one,
# against {glue:text}`auc_pooled` for the best pooled rival and {glue:text}`auc_local` for the best local one.
#
# ## Are the intervals honest?
#
# A search gives two kinds of 90% interval: a prediction interval for each row's target, and an interval for its own
# mean loss on new rows. An interval's *coverage* is how often it contains the true value, which should be about 90% of
# the time. We measure the coverage of the distilled search on two sets of rows:
#
# - The *test rows* come from later days or other blocks than the labels, except for the cars and the crashes.
# - The *same period* is the rest of the rows from which the labels were drawn. Those rows are exchangeable with the
#   labelled ones, with two exceptions. A station's first hours are not a random sample, and PPG-DaLiA's rows overlap
#   the labelled windows.
#
# In the table, the two "predictions" columns give the share of rows whose target lies in its prediction interval. The
# "constant interval" is a baseline with the same centre and one width for all rows, set by conformal prediction from
# the held-out errors. The two "loss" columns give the share of draws in which the measured loss lies in the interval
# for the loss. The last column is the mean width of our prediction intervals as a percentage of the constant
# interval's. Covertype and the crashes are classification tasks, so they have no prediction intervals.

# %% tags=["hide-input"]
covers = pd.DataFrame(
    {
        "predictions: same period": ours.get("same_period_covered"),
        "predictions: test rows": ours.get("covered"),
        "constant interval: test rows": ours.get("constant_covered"),
        "loss: same period": ours["same_period_loss"].between(
            ours["low"], ours["high"]
        ),
        "loss: test rows": ours["loss"].between(ours["low"], ours["high"]),
    }
).astype(float)
coverage = covers.groupby(ours["data"], sort=False).mean()
widths = (
    ours.reindex(columns=["width", "constant_width"]).groupby(ours["data"]).mean()
)
coverage["width over the constant one's"] = (
    widths["width"] / widths["constant_width"]
)
plots.show(coverage, ".0%")
record("coverage", coverage.reset_index())
record("loss_coverage", covers["loss: test rows"].mean(), ".0%")
record("width", (ours["high"] / ours["low"]).median(), ".1f")
if run.as_written:
    dependent = ["PPG-DaLiA", "Air, first hours"]
    exchangeable = coverage["predictions: same period"].drop(dependent).dropna()
    assert exchangeable.between(0.87, 0.93).all(), (
        "Intervals miss 90% on exchangeable rows."
    )
    assert (
        coverage["predictions: test rows"].dropna().between(0.86, 0.94).all()
    ), "Intervals are far from 90% on test rows."
    assert coverage["loss: test rows"].idxmin() == "Air, first hours", (
        "The loss's interval fails most elsewhere."
    )
    assert coverage["loss: same period"].idxmin() == "PPG-DaLiA", (
        "The same period misleads most elsewhere."
    )
    wider = coverage["width over the constant one's"].dropna()
    assert wider.between(0.9, 1.3).all(), "Intervals are of another width."
    assert set(wider.index[wider > 1.1]) == {"M5", "PFS", *dependent}, (
        "Intervals are wider on other data sets."
    )

# %% [markdown]
# **Prediction intervals.** On the test rows, their coverage is within four points of 90% on every data set. In the same
# period it is within three points wherever the rows are exchangeable, which leaves out a station's first hours and
# PPG-DaLiA. On PPG-DaLiA the intervals are too cautious for the same period, and cover nearly every row.
#
# Our intervals are never much narrower than the constant interval, though. On the flights, the air and the cars they
# are about as wide. On the sales (M5 and PFS), PPG-DaLiA and a station's first hours, they are up to three tenths wider
# on average.
#
# **The interval for the loss** contains the loss on the test rows in {glue:text}`loss_coverage` of all draws. It
# achieves that by being wide: its upper end is typically {glue:text}`width` times its lower end. Its coverage varies
# much more between data sets than that of the prediction intervals. It is too low on Covertype, and far too low in two
# cases. For a station's first hours, 80 hours of one kind of weather say little about the next season's errors. On
# PPG-DaLiA, rows of the same period overlap the labelled windows, so they are far easier to predict than the held-out
# groups from which the loss is estimated.
#
# ## Ablation
#
# Each column of the table changes one thing in the distilled search, for every second
# [reported user](table2_markets.ipynb#the-users) and one draw. An entry is the changed search's loss over the unchanged
# one's, so 1.10 means that the change raises the loss by 10%. [The chapter on the prior](prior.ipynb) describes the
# parts that are taken out.
#
# | Column | The change |
# |---|---|
# | no generalist | The market has no generalist. |
# | unlabelled rows | The search is also given the test rows' inputs, without their labels. |
# | budget 10, budget 20 | The search may run only 10 or 20 models. |
# | no learned prior | Wide default variances replace those that the market learned from its sites. |
# | no adaptation | The variances are not adapted to the user's labels. |
# | no learnwares' differences | The covariance has no features for the learnwares, the patterns, the generalist or the within-site model. |
# | no local part | The covariance leaves out the site's own function $u$. |
# | no wild labels | Outliers among the labels keep their full weight. |
# | no unusual sites | The search never starts from wider variances for a site that is unlike the known ones. |
# | no choice by labels | The labels cannot choose the learnwares of the prior mean. |
# | no blur | Blurred gates are not sharpened, and do not raise the generalist's weight. |

# %% tags=["hide-input"]
variants = summary.by_data(run.table(auto.DefaultAblation))
variants = (variants / variants.loc["default"]).drop("default")
plots.show(variants.T, ".2f")
record("ablation", variants.reset_index())
if run.as_written:
    worth = np.exp(np.log(variants).mean(axis=1)).nlargest(3)
    assert set(worth.index) == {
        "no generalist",
        "no local part",
        "no learned prior",
    }, f"These matter most: {list(worth.index)}."
    assert 1.02 < variants.loc["no learned prior"].max() < 1.04, (
        "Learning the prior matters more, or less."
    )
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
# The generalist, the local part and the learned prior matter most. Without the learned prior, the loss is up to 3%
# higher. The sharpening of blurred gates matters only on PPG-DaLiA.
#
# The learnwares' differences gain little here, and so does adapting the variances. The same holds for the rules for
# wild labels, unusual sites and choice by labels. Those three serve cases that these data sets lack: a mistyped label,
# a site unlike all known ones, and tasks that differ only in their labelling. A budget of ten models would also be
# enough here.
#
# ## Certified search
#
# A search by anchors skips whole clusters, so it can miss the best learnware without any warning. `method="certified"`
# returns exactly the $k$ learnwares that traversal would, which are those with the best [scores](score.ipynb). It skips
# a learnware only if the following bound proves that its score is too high. Here $h_i$ is learnware $i$'s score, where
# lower is better, and $\rho_i$ is the distance from its specification $\mu_i$ to the user's reweighted rows.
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
# The search takes $m$ to be a cluster's anchor. The market stores the distance from each member's specification to its
# anchor's, and the largest such distance in each cluster. So computing $\rho_m$ once, for the anchor, bounds the scores
# of the whole cluster without reading any member's specification. Computing $\rho_m$ is a minimisation, so an inexact
# solver can only overstate it. The search therefore subtracts the solver's duality gap to keep the bound valid. At each
# step it examines the cluster or learnware with the least bound, and stops when that bound exceeds the $k$-th best
# score so far.
#
# The table gives the share of traversal's work that the certified search skips. Its first two rows count the models not
# run and the specifications not read, at the tuned $U$. Its last two count the models not run for one user with
# $k = 6$, at the default $U$ and at 16 times that.

# %% tags=["hide-input"]
if papers:
    exact, certified = (
        theirs[theirs["method"] == m].set_index("data")
        for m in ("Ours-traversal", "Certified")
    )
    assert (exact["loss"].to_numpy() == certified["loss"].to_numpy()).all(), (
        "Certified search differs from traversal."
    )
    work = ["models_run", "specs_read"]
    skipped = (
        1
        - certified[work].groupby("data", sort=False).sum()
        / exact[work].groupby("data", sort=False).sum()
    )
    skipped.columns = [
        "models skipped, tuned U",
        "specifications skipped, tuned U",
    ]
    for factor, own in run.table(CertifiedSkips).groupby("U_factor"):
        name = f"models skipped, one user, U × {factor}, k = 6"
        skipped[name] = own.set_index("data")["skipped"]
    plots.show(skipped.T, ".0%")
    record("skipped", skipped.reset_index())
if run.as_written:
    assert skipped.iloc[:, 0].median() < 0.5, "Certified search saves much."
    assert (skipped.iloc[:, 3] >= skipped.iloc[:, 2]).all(), (
        "A larger U skips less."
    )

# %% [markdown]
# The certified search has the same loss as traversal in every draw. How much work it skips depends on $U$. The bound
# uses only distances and knows nothing of the models' losses, so it excludes learnwares only when distance dominates
# the score. Nor can it separate models that share a specification. At the tuned settings it saves little on most data
# sets. Use the certified search when you need its guarantee, and the default search when you want to save work.
#
# ## Exercise
#
# Among a thousand models, some fit 80 rows by luck. Why does that hardly mislead the default search?
#
# :::{dropdown} Solution
# The weights of the prior mean come from the inputs and the developers' own losses. Labels may bring a lucky model in
# as a candidate, but it gains a large weight only if that makes the labels clearly more probable. The same rows did
# help to find it, so the estimated loss can still be a little too low.
# :::

# %% tags=["hide-input", "solution"]
noise = np.random.default_rng(0).permutation(labelled["air_time"])
misled = market.search(labelled, noise)  # any model that fits these fits by luck
assert misled.verdict == "train-locally", f"The verdict is {misled.verdict}."
