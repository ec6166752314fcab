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
# # Table 1: three digits from models that know two
#
# The paper's first experiment is small enough to check by eye. Ten tasks each hold two neighbouring
# handwritten digits: 0 and 1, 1 and 2, and so on round to 9 and 0. Ten models are trained on each
# task. A user then wants to tell 0, 1 and 2 apart, which no model in the market can do.
#
# The paper makes three claims: clustering recovers the ten tasks, the search examines 28 of the 100
# learnwares, and two reused models reach an accuracy of 93.06%.

# %% tags=["parameters"]
n_seeds = 10
n_labels = 60
recompute = False  # run the experiment, even if its table is stored

# %% tags=["hide-input"]
import numpy as np
import pandas as pd

from anchorbook import paper, plots
from anchorbook.notebooks.records import record
from anchorbook.notebooks.run import Run
from anchorbook.study import digits
from anchorware import core

plots.use_style()

# %% [markdown]
# ## The market
#
# The images are scikit-learn's copy of the UCI digits {cite:p}`alpaydin1998`, 8 by 8 pixels each. The
# paper does not say how it splits them. We give 60% to the developers and keep the rest for the user,
# so no model has seen a user's image. The paper's $\gamma = 10$ depends on a scaling that it does not state,
# so we take the kernel's $\gamma$ [from the data](rkme.ipynb#one-kernel-for-a-whole-market). Each task gets five
# logistic regressions and five LightGBM models. A learnware named `12-3` is model 3 for the digits 1 and 2.
#
# The paper gives no $U$ for this experiment, and elsewhere chooses it so that the two terms have the same size. With
# `U=None`, the index does that for the divergence.

# %%
developers, labelled, new = digits.split(seed=0, n_labels=n_labels)

gamma = core.RKME.fit(developers.X, min_rows=1).gamma

learnwares = {}
for first in range(10):
    pair = [first, (first + 1) % 10]
    X, y = (part[np.isin(developers.y, pair)] for part in developers)
    # Sorted, as a `Market` does it, so that the order of the images cannot matter.
    spec = core.RKME.fit(X[np.lexsort(X.T)], size=100, gamma=gamma, min_rows=1)
    for number, model in enumerate(digits.ten_models(seed=0), 1):
        name = f"{pair[0]}{pair[1]}-{number}"
        learnwares[name] = core.Learnware(model.fit(X, y).predict, spec)
index = core.AnchorIndex.build(learnwares, n_anchors=10, U=None, loss="zero-one")

# %% [markdown]
# ## The search
#
# The paper's user [scores the anchors](anchors.ipynb#the-search), opens the clusters of the best two, and keeps one
# model from each. A [score](score.ipynb) is $U$ times a distance, plus a reweighted loss. We choose $U$ so that those
# two terms have the same median over the anchors, leaving out losses of zero. The output names the kept learnwares.

# %%
anchors = sorted(index.clusters)
table_1 = pd.DataFrame(index=pd.Index(anchors, name="name"))
table_1["distance"] = [
    core.reweight(learnwares[a].spec, labelled.X)[1] for a in anchors
]
table_1["reweighted_loss"] = [
    core.score(learnwares[a], *labelled, U=0, loss="zero-one") for a in anchors
]
medians = table_1[table_1 > 0].median()
U = medians["reweighted_loss"] / medians["distance"]

scores = {}


def score(learnware):
    scores[learnware] = core.score(learnware, *labelled, U, loss="zero-one")
    return scores[learnware]


kept = index.search(score, k=2, n_open=2, per_cluster=1)
selector = core.Selector.fit([learnwares[name] for name in kept])
kept

# %% [markdown]
# Without `per_cluster=1`, both models may come from one cluster, since models of one task score almost alike. The
# experiment measures both ways, and the library's [default search](prior.ipynb) beside them, for several seeds.
# It uses a `Market`, which calls the same core, because the default search needs one.

# %% tags=["hide-input", "nbval-ignore-output"]
run = Run.of("table1_digits", globals())

# %% [markdown]
# ## Clusters and anchors
#
# We say that the clusters equal the tasks if every learnware was trained on the same two digits as its anchor. Here is
# the paper's Table 1 for the market above, with one row for each anchor. The last column is the paper's score for its
# own anchor of that task.

# %% tags=["hide-input"]
results = run.table(digits.Digits)
papers_way = results[results["method"] == "best of each open cluster"]
recovered, examined = papers_way["recovered"].sum(), len(scores)

table_1.insert(0, "score", [scores[learnwares[name]] for name in anchors])
table_1["score in the paper"] = [
    paper.DIGITS_SCORES[int(name[0])] for name in anchors
]
plots.show(table_1, ".2f")

if run.as_written:
    assert recovered == n_seeds and {examined, *papers_way["models_run"]} == {
        28
    }, "The clusters are not the tasks."
    assert set(table_1["score"].nsmallest(2).index.str[:2]) == {"01", "12"}, (
        "Other anchors score best."
    )
    assert (selector.predict(new.X) == new.y).mean() > 0.9, (
        "The two models do not tell three digits apart."
    )
agreement = table_1["score"].corr(table_1["score in the paper"])

# %% tags=["remove-input"]
record("recovered", int(recovered))
record("n_seeds", n_seeds)
record("examined", examined)
record("scores", table_1.reset_index(drop=True), abs=0.005)
record("agreement", agreement, ".2f", abs=0.001)

# %% [markdown]
# The clusters equal the tasks for {glue:text}`recovered` of {glue:text}`n_seeds` seeds, and the search
# examines {glue:text}`examined` learnwares: ten anchors and nine more in each of two clusters. The
# anchors for 0–1 and 1–2 score best, as in the paper.
#
# The paper's scores are much larger than ours. A score is $U$ times a distance of at most $\sqrt2$, plus an error rate
# of at most 1. So the paper must have used a large $U$, or rescaled its scores, and it reports neither for this
# experiment. The two sets of scores have a correlation of {glue:text}`agreement`.
#
# ## Accuracy
#
# "Best of each open cluster" is the search above, and "best two learnwares" is that search without `per_cluster`.
# "Best single model" keeps one learnware, chosen by its unweighted error rate. The table gives the mean and the range
# of the accuracy over seeds.

# %% tags=["hide-input"] caption="Accuracy on the user's unlabelled images, one dot a seed. Keeping one model from each open cluster exceeds the paper's figure. The two best-scoring learnwares come from one task, so they know only two digits." alt="A dot plot of accuracy for five methods, with a dashed line at the paper's 93 percent."
accuracies = results.pivot(index="seed", columns="method", values="accuracy")
accuracies = accuracies[accuracies.mean().sort_values().index]
figure, (axis,) = plots.panels(height=2.8)
colours = {
    "default search": plots.GREEN,
    "logistic regression, no market": plots.GREY,
}
for row, name in enumerate(accuracies):
    spread = np.linspace(-0.2, 0.2, n_seeds)
    axis.scatter(
        accuracies[name], row + spread, s=14, color=colours.get(name, plots.BLUE)
    )
axis.axvline(
    paper.DIGITS_ACCURACY, ls="--", color=plots.BLACK, label="the paper's figure"
)
axis.set_yticks(range(len(accuracies.columns)), accuracies.columns)
axis.set(xlabel="accuracy on digits 0, 1 and 2", ylabel="method")
plots.legend_below(figure)

# %% tags=["hide-input"]
plots.show(accuracies.agg(["mean", "min", "max"]).T, ".1%")
mean = accuracies.mean()
if run.as_written:
    assert (
        mean["best of each open cluster"] > 0.9 > 0.75 > mean["best single model"]
    ), "Two models are not clearly better than one."
    assert accuracies["best two learnwares"].max() < 0.75, (
        "The best two scores serve well."
    )
    assert mean["logistic regression, no market"] > 0.9, (
        "The task is not easy without a market."
    )
record("accuracy", mean["best of each open cluster"], ".1%")
record("best_two", mean["best two learnwares"], ".1%")
record("default", mean["default search"], ".1%")
record("local", mean["logistic regression, no market"], ".1%")

# %% [markdown]
# With one model from each cluster the mean accuracy is {glue:text}`accuracy`, beside the paper's
# 93.06%. So the claim holds: two models together do what neither can.
#
# Two cautions come with it. Keeping the two best scores gives only {glue:text}`best_two`, because both models come from
# one task. [A later chapter](cover.ipynb#why-the-best-scores-are-not-enough) returns to that. And this task is so easy
# that a logistic regression on the user's labelled images reaches {glue:text}`local` with no market at all. The default
# search, which here has only the models, reaches {glue:text}`default`.
#
# ## Exercise
#
# Why do the anchors for 2–3 and 9–0 score between the best two and the rest?
#
# :::{dropdown} Solution
# Each shares one digit with the user: 2 or 0. The user's images can imitate that half of its specification, and its
# model is right on them. They cannot imitate the other half, which leaves a middling distance and reweighted loss.
# :::

# %% tags=["hide-input", "solution"]
order = table_1["distance"].sort_values().index.str[:2]
assert set(order[2:4]) == {"23", "90"} or not run.as_written, (
    f"The distances rank as {list(order)}."
)
