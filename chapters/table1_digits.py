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

# %% tags=["hide-input"]
import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from lightgbm import LGBMClassifier
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split

import anchorware as aw
from anchorware.experiments import paper, plots
from anchorware.experiments.records import record

plots.use_style()

# %% [markdown]
# ## The market
#
# The images are scikit-learn's copy of the UCI digits {cite:p}`alpaydin1998`, 8 by 8 pixels each. The
# paper does not say how it splits them. We give 60% to the developers and keep the rest for the user,
# so no model has seen a user's image. The paper's $\gamma = 10$ depends on a scaling that it does not state,
# so we take $\gamma$ from the data.

# %%
images, digits = load_digits(return_X_y=True)
images = images / 16


def ten_models(seed):
    quiet = {"verbose": -1, "n_jobs": 1, "random_state": seed}
    yield from (
        LogisticRegression(C=C, max_iter=500) for C in (0.03, 0.1, 1, 10, 100)
    )
    yield from (
        LGBMClassifier(n_estimators=10 * n, num_leaves=2 * n, **quiet)
        for n in range(1, 6)
    )


def build(X, y, seed):
    market = aw.Market(X, task="classification", scale=False, random_state=seed)
    for first in range(10):
        pair = [first, (first + 1) % 10]
        rows = np.isin(y, pair)
        for number, model in enumerate(ten_models(seed), 1):
            name = f"{pair[0]}{pair[1]}-{number}"
            market.add(model.fit(X[rows], y[rows]), X[rows], name)
    market.recluster(10)
    return market


# %% [markdown]
# ## The search
#
# The paper's user opens the two best clusters and keeps one model from each. Asking for the best
# two learnwares is not the same thing: models of one task score almost alike, so both may come from
# one cluster. We measure both readings, and the library's default search beside them.


# %% tags=["hide-input"]
def experiment(seed):
    X, X_user, y, y_user = train_test_split(
        images, digits, test_size=0.4, stratify=digits, random_state=seed
    )
    market = build(X, y, seed)
    X_user, y_user = X_user[y_user <= 2], y_user[y_user <= 2]
    labelled, new = (
        (X_user[:n_labels], y_user[:n_labels]),
        (X_user[n_labels:], y_user[n_labels:]),
    )

    def accuracy(predictor):
        return (predictor.predict(new[0]) == new[1]).mean()

    anchor_of = market.table.set_index("name")["anchor"]
    found = market.search(*labelled, method="anchor", n_open=2, k=2)
    scores = found.examined.set_index("name").sort_values("score")
    accuracies = {
        "best single model": accuracy(
            market.search(*labelled, method="one-best")
        ),
        "best two learnwares": accuracy(found),
        "default search": accuracy(market.search(*labelled)),
        "logistic regression, no market": accuracy(
            LogisticRegression().fit(*labelled)
        ),
    }
    # The paper's choice: the best model in each of the two open clusters.
    pair = scores.groupby(anchor_of).head(1).index[:2]
    for name in anchor_of.index.difference(pair):
        market.retire(name)
    accuracies["best of each open cluster"] = accuracy(
        market.search(*labelled, method="traversal")
    )
    return anchor_of, scores, found.models_run, accuracies


runs = Parallel(n_jobs=-1)(delayed(experiment)(seed) for seed in range(n_seeds))

# %% [markdown]
# ## Clusters and anchors
#
# A learnware's name starts with its two digits, so the clusters equal the tasks exactly when every
# learnware shares those with its anchor. Here is Table 1 for the first seed.

# %% tags=["hide-input"]
recovered = sum(
    (anchors.index.str[:2] == anchors.str[:2]).all() for anchors, *_ in runs
)
assert recovered == n_seeds and all(examined == 28 for _, _, examined, _ in runs)

anchor_of, scores, examined, _ = runs[0]
table_1 = scores.loc[
    sorted(anchor_of.unique()), ["score", "distance", "reweighted_loss"]
]
table_1["score in the paper"] = paper.DIGITS_SCORES
plots.show(table_1, ".2f")

assert set(table_1["score"].nsmallest(2).index.str[:2]) == {"01", "12"}
agreement = table_1["score"].corr(table_1["score in the paper"])

# %% tags=["remove-input"]
record("recovered", int(recovered), rel=0)
record("n_seeds", n_seeds, rel=0)
record("examined", examined, rel=0)
record("scores", table_1.reset_index(drop=True), rel=0.1, abs=0.05)
record("agreement", agreement, ".2f")

# %% [markdown]
# The clusters equal the tasks for {glue:text}`recovered` of {glue:text}`n_seeds` seeds, and the search
# examines {glue:text}`examined` learnwares: ten anchors and nine more in each of two clusters. The
# anchors for 0–1 and 1–2 score best, as in the paper.
#
# The scores themselves are on another scale. An error rate is at most 1 and a distance at most
# $\sqrt2$, so the paper must have used a large $U$ that it does not report. The two sets of scores
# have a correlation of {glue:text}`agreement`.
#
# ## Accuracy

# %% tags=["hide-input"] caption="Accuracy on the user's unlabelled images, one dot a seed. One model from each cluster does as the paper says; the best two learnwares overall know only two digits between them." alt="A dot plot of accuracy for five methods, with a dashed line at the paper's 93 percent."
accuracies = pd.DataFrame([run[3] for run in runs])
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
assert mean["best of each open cluster"] > 0.9 > 0.75 > mean["best single model"]
assert accuracies["best two learnwares"].max() < 0.75
assert mean["logistic regression, no market"] > 0.9
record("accuracy", mean["best of each open cluster"], ".1%", rel=0.03)
record("best_two", mean["best two learnwares"], ".1%")
record("default", mean["default search"], ".1%", rel=0.03)
record("local", mean["logistic regression, no market"], ".1%", rel=0.03)

# %% [markdown]
# With one model from each cluster the mean accuracy is {glue:text}`accuracy`, beside the paper's
# 93.06%. So the claim holds: two models together do what neither can.
#
# Two cautions come with it. Taking the best two scores gives only {glue:text}`best_two`, because near
# copies fill both places; [the chapter on covering](cover.ipynb) returns to that. And this task is so
# easy that a logistic regression on the user's labelled images reaches {glue:text}`local` with no
# market at all. The default search reaches {glue:text}`default`.
#
# ## Exercise
#
# Why do the anchors for 2–3 and 9–0 score between the best two and the rest?
#
# :::{dropdown} Solution
# Half of each one's specification, the digit 2 or the digit 0, can be imitated by the user's images,
# and its model is right on those. The other half cannot, which leaves a middling distance.
# :::
