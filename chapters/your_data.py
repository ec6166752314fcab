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
# # Your own data
#
# This chapter shows how to use Anchorware on your own files. A *site* is one source of rows, such as a store. You need
# a table with the rows of some known sites, and you want predictions for new sites that have few labelled rows or none.
#
# `pip install .` installs the command `anchorware`. Its subcommand `backtest` tells you whether the known sites can
# help a new one, and `run` makes the predictions. Once the true values are in, `check` says whether the run kept its
# word. Another `run` then updates the predictions. It needs all labelled files again, since a market keeps no labels.
#
# ```sh
# anchorware backtest --table sales.csv --target sales --split store
# anchorware run --table sales.csv --target sales --split store \
#     --labelled new_store.csv --predict next_month.csv
# anchorware check --predictions output/predictions.csv --actual sold.csv
# anchorware run --market output/market --predict month_after.csv \
#     --labelled new_store.csv --labelled sold.csv
# ```
#
# Here `--target` names the column to predict, and `--split` names the column that says which site a row belongs to.
# If your rows have a date, name its column with `--time`.
# Each subcommand writes a report that can be read without knowing this book. [The command line](reference/commands.md)
# lists all the options.
#
# This chapter is a notebook that calls the same function as `anchorware run`, and has the same parameters. So you can
# also run it on your files with papermill, a tool that executes a notebook with the parameters that you give:
#
# ```sh
# .venv/bin/papermill chapters/your_data.ipynb run.ipynb \
#     -p table sales.csv -p target sales -p split store \
#     -p labelled new_store.csv -p predict next_month.csv
# ```
#
# With `-p`, papermill converts any value that looks like a number. To pass such a value as text, such as a column named
# `007`, use `-r` in place of `-p`.
#
# If you give no files, the notebook runs on an example: New York's flights. The known sites are destinations, and the
# target is a flight's time in the air, in minutes. The new site is an airline that the market has never seen, with 80
# labelled flights.

# %% tags=["parameters"]
table = ""  # a file with the rows of all known sites, or a list of files
target = ""  # the column to predict
split = ""  # the column that names the site; several, with commas between
ignore = ""  # columns that are not features, with commas between
labelled = ""  # optional: the new sites' file with the target, or a list of files
predict = ""  # optional: the file to predict
market = ""  # a saved market's folder or URL, in place of table and split
task = ""  # "regression" or "classification"; by default, from the target
time = ""  # optional: the column that orders the rows
groups = ""  # optional: the column by which rows belong together
weight = ""  # optional: the column that says how much a row counts
exposure = ""  # optional: the column that the target is proportional to
embed = ""  # a column, an equals sign, and a pretrained model's name or folder
method = "market"  # or "pooled", "adapted", "local" or "constant"
quantiles = ""  # such as "0.5,0.95"
suggest = 0  # rows of each site to list for labelling
positive = ""  # the class that the report is about
replace = False  # whether table may train a site of market again
no_pooling = False  # whether to train no model on several sites' rows
min_rows = 10  # nothing in the market rests on fewer rows; 1 for public data
seed = 0
models_per_group = 3
jobs = -1  # worker processes; -1 uses every core
read_options = ""  # such as "{'decimal': ',', 'labelled': {'sheet': 'May'}}"
output = "output"  # the folder to write to
predictions_format = "csv"  # or "xlsx" or "parquet"

# %% tags=["hide-input"]
import pandas as pd
from IPython.display import display

import anchorware as aw
from anchorbook import own_data, plots
from anchorbook.datasets import flights
from anchorbook.notebooks.execution import check_injected_parameters
from anchorbook.notebooks.records import record

check_injected_parameters()
plots.use_style()
job = own_data.job_of(
    table=table,
    target=target,
    split=split,
    ignore=ignore,
    labelled=labelled,
    predict=predict,
    market=market,
    task=task,
    time=time,
    groups=groups,
    weight=weight,
    exposure=exposure,
    embed=embed,
    method=method,
    quantiles=quantiles,
    suggest=suggest,
    positive=positive,
    replace=replace,
    no_pooling=no_pooling,
    min_rows=min_rows,
    seed=seed,
    models_per_group=models_per_group,
    jobs=jobs,
    read_options=read_options,
    output=output,
    predictions_format=predictions_format,
)

# %% [markdown]
# ## The run
#
# The run first reads each file with `aw.read_table`, which takes CSV, TSV, Excel and Parquet files, and understands
# [many ways of writing numbers and dates](reference/tables.md). If a file could be read in two ways, the run stops
# before it trains anything. The error message shows the ambiguous cell, and names the option that says how to read it.
# Pass that option in the parameter `read_options`.
#
# `Market.from_table` then builds a *market*, which is a collection of models. By default it trains three for each known
# site. For each new site, the [default search](prior.ipynb) chooses and combines the models that suit it, and has
# nothing for you to tune. The rows of a known site are predicted by
# [that site's own models](in_service.ipynb#known-sites).
#
# The cell below does all of this. It prints its advice for each site, and lists the files and folders that it wrote.

# %% tags=["wrap-output"]
done = own_data.run(job)
for site in done.sites:
    print(f"{site.title}: {site.advice.headline}. {site.advice.reason}")
[path.name for path in done.written]

# %% [markdown]
# The advice for a new site comes from cross-validation: its labelled rows are predicted while they are held out. The
# table shows those held-out errors. If the run has several sites, it shows the first that could be cross-validated. It
# has a row for each way to predict:
#
# - "found" is the predictor that the search found.
# - "local" is a model that is trained on the site's labelled rows alone.
# - "constant" always predicts the average of the site's labels.
#
# The column "typical error" is the root mean squared error, in the target's unit. The columns "low" and "high" are the
# ends of its 90% confidence interval, which is not computed for "constant". The advice above compares only the typical
# errors, so look at the intervals too: if those of "found" and "local" overlap much, neither is clearly better. For a
# classification task, the columns are instead the log loss, the area under the ROC curve ("auc") and the accuracy
# ("right").

# %% tags=["hide-input"]
checked = [site for site in done.sites if site.check]
for site in checked[:1]:
    scores = pd.DataFrame(site.check.scores.values(), site.check.scores)
    scores = scores.rename(columns={"error": site.check.measure})
    plots.show(scores.dropna(axis=1, how="all"))

# %% tags=["hide-input"] caption="The held-out predictions for the same site, against the true values. Each vertical line is a 90% prediction interval, and is orange if it misses the true value. For a classification task, the figure is a calibration curve instead." alt="Points with vertical intervals along a diagonal line."
for site in checked[:1]:
    display(own_data.figure_of(site.check))

# %% [markdown]
# ## The predictions
#
# The predictions file has the rows that you asked to predict, in their original order and with their original columns.
# The prediction follows in a new column. After it come the lower and upper bounds of a 90% prediction interval or, for
# classification, the probability of each class. Here are the first three rows. In the example they also have the true
# `air_time`, which your own file does not need.

# %%
if (written := done.predictions) is not None:
    plots.show(written.head(3))

# %% [markdown]
# ## What was left out
#
# The run tells you whenever it leaves out a row, a column or a site. Those notes are listed below with any other
# warnings, and they are also in `report.html`. Some come from
# [the rule of ten rows](sharing.ipynb#the-rule-of-ten-rows), which keeps rare values out of the market.

# %% tags=["hide-input"]
own_data.show_warnings(done)

# %% tags=["remove-input"]
for site in [site for site in done.sites if not site.problem][:1]:
    record("verdict", site.verdict, rel=None)
    record("models_run", site.models_run)
    if site.check:
        record("estimate", site.estimates.loc["found", "loss"], rel=0.01)
        record("local_estimate", site.estimates.loc["local", "loss"], rel=0.01)
if job.is_example:
    error = (written["predicted air_time"] - written["air_time"]).abs().mean()
    assert error < 0.3 * written["air_time"].std(), (
        "The example is predicted badly."
    )

# %% [markdown]
# ## Is it worth it?
#
# A *back-test* tells you whether a market would help on your data, and it needs no new site. It treats each known site
# in turn as if it were new, and compares the search with simpler methods. `aw.backtest` does in Python what
# `anchorware backtest` does on the command line. This section always uses the flights, with six airlines as the sites.
#
# The back-test answers for each number of labels that a new site might have, here 0 and 20. It then prints
# each method's typical error, with a column for each number of labels:
#
# - "market" is the default search.
# - "constant" predicts the same average for every row.
# - "pooled" is one LightGBM model, trained on all the other sites' rows.
# - "local" is trained on the site's labelled rows alone, so it has no result with 0 labels.
# - "adapted pooled" is the pooled model, corrected with the site's labels. It too needs labels.
#
# For these airlines the answer is no, because one pooled model does at least as well as the search and is simpler.
# [The reference](reference/commands.md#a-back-test) gives the rules for each answer.

# %% tags=["wrap-output", "nbval-ignore-output"]
every = flights.load().dropna(subset="air_time").sample(frac=1, random_state=0)
six = every[every["carrier"].isin(["AA", "B6", "DL", "EV", "UA", "WN"])]
trial = aw.backtest(
    six.groupby("carrier").head(500)[["carrier", *flights.FEATURES, "air_time"]],
    target="air_time",
    split="carrier",
    task="regression",
    n_labels=(0, 20),
    families=["linear", "lightgbm"],
    progress=False,
)
print(trial)

# %% [markdown]
# ## Models that you have already fitted
#
# A market can also hold models that were trained elsewhere. In this example, each of New York's three airports brings a
# different kind of model, which predicts air time from a flight's distance and month. The hidden cell takes a sample of
# flights called `rows`, and fits the three models:
#
# - `pipeline` is a scikit-learn pipeline, fitted on Newark's rows, `ewr`.
# - `booster` is a LightGBM model, fitted on JFK's rows, `jfk`.
# - `network` is a torch network, fitted on LaGuardia's rows, `lga`.

# %% tags=["hide-input"]
import lightgbm
import torch
from sklearn.compose import make_column_transformer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import SplineTransformer

rows = flights.load().dropna(subset="air_time").sample(3000, random_state=0)
rows, minutes = rows.assign(miles=rows["distance"] / 1000), rows["air_time"]
ewr, jfk, lga = (part[["miles", "month"]] for _, part in rows.groupby("origin"))

seasons = make_column_transformer(
    (SplineTransformer(), ["month"]), remainder="passthrough"
)
pipeline = make_pipeline(seasons, Ridge()).fit(ewr, minutes[ewr.index])
booster = lightgbm.train(
    {"verbose": -1}, lightgbm.Dataset(jfk, minutes[jfk.index])
)

network = torch.nn.Linear(2, 1).double()
optimiser = torch.optim.LBFGS(network.parameters(), line_search_fn="strong_wolfe")


def loss():
    optimiser.zero_grad()
    errors = network(torch.tensor(lga.to_numpy()))[:, 0] - torch.tensor(
        minutes[lga.index].to_numpy()
    )
    (value := errors.square().mean()).backward()
    return value


_ = optimiser.step(loss)

# %% [markdown]
# To create an empty market, give it a sample of rows, from which it learns the columns and how to scale them. Then add
# each model together with its training rows. The market summarises those rows as a [specification](rkme.ipynb), which
# here has 20 weighted points. A model together with its specification is a *learnware*.
#
# The market's scaling does not affect your models. Each model still gets unscaled rows, as it did in training. A
# printed market shows its number of learnwares, and how many of them are [anchors](anchors.ipynb), which each represent
# a cluster of similar learnwares.

# %%
airports = aw.Market(rows[["miles", "month"]], task="regression", spec_size=20)
airports.add(pipeline, ewr, name="EWR")
airports.add(booster, jfk, name="JFK")
airports

# %% [markdown]
# A model's owner may not want to share the training rows. In that case the owner calls `specify` on their own copy of
# the market, and sends only the resulting specification and the model. `spec.save` writes a specification to a small
# JSON file, and `aw.RKME.load` reads it back. The cell below adds LaGuardia's network with only its specification.

# %%
spec, known = airports.specify(lga), minutes[lga.index]
airports.add(network, spec=spec, name="LGA")
airports

# %% tags=["remove-input"]
ranking = airports.search(lga[:80], known[:80], method="validate").table
assert len(ranking) == 3 and ranking["loss"].max() < 0.2 * known.var(), (
    "One of the three models fails or errs."
)

# %% [markdown]
# You can add XGBoost and CatBoost models in the same way. If a classifier has no attribute `classes_`, as is the case
# for a torch network, also pass the list of its classes to `add` as `classes`.
#
# The three models above, and those of XGBoost and CatBoost, can be saved [without pickles](reference/format.md#models),
# so opening the market runs no code from its files. The cell below saves the market and opens it again. It then
# searches with 80 of LaGuardia's flights, whose air times are in `known`. With `method="validate"`, the search runs
# every model on those rows, and lists the models from the lowest loss to the highest.
# [The chapter on sharing](sharing.ipynb) shows how to publish a saved market.

# %%
import tempfile

with tempfile.TemporaryDirectory() as folder:
    airports.save(folder)
    again = aw.Market.open(folder).search(lga[:80], known[:80], method="validate")
again.table["name"].tolist()

# %% tags=["remove-input"]
assert list(again.table["name"]) == list(ranking["name"]), "The ranking differs."
assert (again.table["loss"] / ranking["loss"] - 1).abs().max() < 1e-7, (
    "The saved models give other losses."
)
