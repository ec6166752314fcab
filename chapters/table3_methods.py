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
# # Table 3: what each method needs
#
# The paper compares seven methods, and its Table 3 says what each one examines and needs. Here we
# define them, and check that table by counting what our versions really do.
#
# From-scratch
# : trains LightGBM on the user's labelled rows, and ignores the market.
#
# Random
# : takes one learnware at random. Its loss is the mean over the market.
#
# RKME-task
# : takes the learnware whose specification is nearest to that of the user's unlabelled rows
#   {cite:p}`wu2023`.
#
# RKME-instance
# : finds the weighted mixture of all specifications that is nearest to the user's specification {cite:p}`wu2023`. It
#   combines the mixture's learnwares with a [selector](score.ipynb#reusing-specialists), a classifier that
#   decides which of them should predict each row.
#
# Validate
# : keeps the $k$ models with the least loss on the labelled rows.
#
# Ours-traversal
# : [scores](score.ipynb) every learnware, and keeps the best $k$.
#
# Ours-anchor
# : scores the [anchors](anchors.ipynb), then the clusters of the three best anchors, and keeps the best $k$.
#
# The last three also combine their $k$ models with a selector. "Ours" is the paper's name for its own two methods.
# Neither is this library's [default search](prior.ipynb).

# %% tags=["parameters"]
k = 4
seed = 0

# %% tags=["hide-input"]
import numpy as np
import pandas as pd
from lightgbm import LGBMRegressor

import anchorware as aw
from anchorbook import plots
from anchorbook.datasets import flights
from anchorbook.notebooks.records import record
from anchorbook.notebooks.run import Run
from anchorbook.study import baselines

run = Run.of("table3_methods", globals())
rng = np.random.default_rng(seed)

# %% [markdown]
# ## Counting
#
# A small market of real flights is enough. Each method works through its own view of the market, from `market.examine`.
# The view counts the specifications that the method reads and the models that it runs. We also count the learnwares
# that the method chooses. Then we run it again with the labels shuffled: if its result changes, it needs labels.

# %%
table = flights.load().dropna(subset="air_time")
table = table[table["dest"].isin(table["dest"].value_counts().index[:30])]
columns = [*flights.FEATURES, "dest", "air_time"]
past = table[table["month"] < 12].sample(9000, random_state=seed)[columns]
market = aw.Market.from_table(
    past,
    "air_time",
    "dest",
    "regression",
    4,
    families=["linear", "lightgbm"],
    n_jobs=1,
    progress=False,
)
user = table.query("month == 12 and carrier == 'AA'").sample(
    80, random_state=seed
)
user_spec = market.specify(user)


def from_scratch(view):
    model = LGBMRegressor(verbose=-1, n_jobs=1).fit(
        market.encode(user), view.targets[:, 0]
    )
    return [], model.booster_.model_to_string()


choosers = {
    "Random": lambda view: [
        np.random.default_rng(seed).choice(market.table["name"])
    ],
    "RKME-task": lambda view: baselines.rkme_task(view, user_spec)[:1],
    "RKME-instance": lambda view: list(
        baselines.rkme_instance(view, user_spec, market)
    ),
    "Validate": lambda view: view.identify("validate", k=k),
    "Ours-traversal": lambda view: view.identify("traversal", k=k),
    "Ours-anchor": lambda view: view.identify("anchor", k=k),
}


# %% tags=["hide-input"]
def count(method):
    view, shuffled = (
        market.examine(user, y)
        for y in (user["air_time"], rng.permutation(user["air_time"]))
    )
    choose = (
        from_scratch
        if method == "From-scratch"
        else lambda v: (choosers[method](v), None)
    )
    result = choose(view)
    return (
        view.specs_read,
        view.models_run,
        len(result[0]),
        choose(shuffled) != result,
    )


methods = ["From-scratch", *choosers]
counted = pd.DataFrame(
    map(count, methods),
    methods,
    ["specifications read", "models run", "chosen", "needs labels"],
)
plots.show(counted)

# %% tags=["remove-input"]
n_specs = past["dest"].nunique()
record("counted", counted.reset_index(), rel=0.1)
record("market_size", len(market))
record("n_specs", n_specs)

# %% [markdown]
# The market has {glue:text}`market_size` learnwares and {glue:text}`n_specs` distinct specifications.
#
# ## Against the paper's table
#
# The paper's table gives words in place of counts, so we convert ours. A learnware is "examined" if its specification
# is read or its model is run. Where our word differs from the paper's, the cell shows both.


# %% tags=["hide-input"]
def in_words(row):
    share = max(
        row["specifications read"] / n_specs, row["models run"] / len(market)
    )
    return [
        {0: "None", 1: "All"}.get(share, "Several"),
        {0: "None", 1: "One", len(market): "All"}.get(row["chosen"], "Several"),
        "Yes" if row["specifications read"] else "No",
        "Yes" if row["needs labels"] else "No",
    ]


headings = ["examined", "selected", "needs RKME", "needs labels"]
ours = pd.DataFrame(
    [in_words(row) for _, row in counted.iterrows()], methods, headings
)
printed = [
    "None None No Yes",
    "All One No No",
    "All One Yes No",
    "All All Yes No",
]
printed += [
    "All Several No Yes",
    "All Several Yes Yes",
    "Several Several Yes Yes",
]
theirs = pd.DataFrame([row.split() for row in printed], methods, headings)
plots.show(ours.where(ours == theirs, ours + " (paper: " + theirs + ")"))

differing = (ours != theirs).stack()
if run.as_written:
    assert list(differing[differing].index) == [
        ("Random", "examined"),
        ("RKME-instance", "selected"),
    ], "Other cells differ from the paper's."
record("agreeing", int((~differing).sum()))
record("cells", len(differing))

# %% [markdown]
# {glue:text}`agreeing` of the {glue:text}`cells` cells agree. Random examines nothing, so the paper's "All" is a slip.
# RKME-instance considers every learnware, but some get a weight of exactly zero, and our version leaves those out of
# the selector.
#
# "All" in the "examined" column covers very different costs. The two RKME methods read every specification and run no
# model, which is cheap. Validate runs every model.
#
# ## A sceptic's baselines
#
# [Table 4](table4_results.ipynb) adds the methods that someone who doubts the paper would try first.
#
# | Method | What it does |
# |---|---|
# | Constant | the mean or the commonest class of the labelled rows |
# | Ridge, Forest | a linear model (logistic, for classes) and a random forest on the labelled rows |
# | Mean of best k | averages the predictions of the $k$ models with the least loss on the labelled rows |
# | Stack | a weighted average of the best $k$ models, or of all, with non-negative weights that sum to 1, fitted on the labelled rows |
# | Random subset | scores as many random learnwares as Ours-anchor examined, and combines the best $k$ with a selector |
# | Pooled model | one LightGBM model on all developers' rows (up to 100,000), which a market cannot have |
# | Best single (hindsight) | the one model with the least test loss, which no user can know |
#
# ## Exercise
#
# Which baseline tells us whether *anchors* matter, as opposed to the score?
#
# :::{dropdown} Solution
# Random subset. It has the same score, the same reuse and the same cost as Ours-anchor, and differs only
# in which learnwares it looks at.
# :::

# %% tags=["hide-input", "solution"]
by_anchors, at_random = (market.examine(user, user["air_time"]) for _ in range(2))
by_anchors.identify("anchor", k=k)
subset = rng.choice(at_random.names, by_anchors.models_run, replace=False)
chosen = sorted(
    subset, key=lambda name: at_random.score(name, by_anchors.balanced_U())
)[:k]
assert at_random.models_run == by_anchors.models_run, "The costs differ."
