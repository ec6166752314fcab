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
# You need a table with the rows of some known *sites*, such as stores, and a file of rows to predict. The command
# `anchorware` then takes four steps:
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
# `backtest` says whether the known sites can help a new one, and `run` makes the predictions and records the error to
# expect. Once the true values are in, `check` compares the real error with that. Another `run` then updates the
# predictions. It needs all labelled files again, since a market keeps no labels.
#
# `--target` names the column to predict, and `--split` the one that says which site a row belongs to. If your rows have
# a date, name it with `--time`. [The command line](reference/commands.md) lists all the options.
#
# This chapter calls the same function as `anchorware run`, so you can also run it on your files with
# [papermill](sweeps.ipynb#one-run-with-papermill). That needs the book's packages, which `pip install .` leaves out:
#
# ```sh
# pip install -r requirements.txt -e .
# papermill chapters/your_data.ipynb run.ipynb \
#     -p table sales.csv -p target sales -p split store \
#     -p labelled new_store.csv -p predict next_month.csv
# ```
#
# With no files, it runs on an example. The known sites are destinations of New York's flights, and the target is the
# time in the air. The new site is an airline with 80 labelled flights.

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
models_per_group = 3  # how many models to train for each site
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
# The run first [reads each file](reference/tables.md). If a file could be read in two ways, it stops, and names the
# option to pass in `read_options`.
#
# It then builds a market with three models for each known site. In Python, `Market.from_table` trains 15 by default. A
# new site is predicted by [the default search](prior.ipynb), and a known site by
# [a blend of its own models and one of all sites](in_service.ipynb#known-sites). The folder `predictors` that the run
# writes contains your labelled rows, so keep it as private as they are.

# %% tags=["wrap-output"]
done = own_data.run(job)
for site in done.sites:
    print(f"{site.title}: {site.advice.headline}. {site.advice.reason}")
[path.name for path in done.written]

# %% [markdown]
# The advice for a new site comes from cross-validation on its labelled rows. The table gives those errors for the
# predictor that the search "found", for a "local" model of the site's rows alone, and for a "constant". The typical
# error is the root mean squared error, and "low" and "high" are its 90% interval. Here the first two intervals overlap
# much. So the search is probably the better way, as the advice says, but the size of its gain is uncertain.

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
# The predictions file has your rows, followed by the prediction and its 90% interval, or by the probability of each
# class. The example also has the true `air_time`, which your own file does not need.

# %%
if (written := done.predictions) is not None:
    plots.show(written.head(3))

# %% [markdown]
# ## What was left out
#
# The run tells you whenever it leaves out a row, a column or a site, here and in `report.html`. Some notes come from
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
# A *back-test* treats each known site in turn as new, and compares the search with
# [four simpler methods](reference/commands.md#a-back-test). Its table calls the search "market". "Pooled" is one model
# of the other sites' rows, and "adapted pooled" is that model, corrected with the site's labels.
#
# This section always uses the flights, but with six airlines as the sites, so it does not test the run above. For them
# the answer is no, because one pooled model does as well and is simpler.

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
# A market can also hold models that were trained elsewhere. The hidden cell fits a scikit-learn `pipeline` on Newark's
# flights, `ewr`, a LightGBM `booster` on `jfk`, and a torch `network` on `lga`.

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
# To create an empty market, give it a sample of rows, from which it learns the columns and their scales. Then add each
# model together with its training rows, which the market summarises as a [specification](rkme.ipynb). Each model still
# gets unscaled rows, as it did in training.

# %%
airports = aw.Market(rows[["miles", "month"]], task="regression", spec_size=20)
airports.add(pipeline, ewr, name="EWR")
airports.add(booster, jfk, name="JFK")
airports

# %% [markdown]
# An owner who keeps the training rows calls `specify` on a copy of the market, and sends only that specification and
# the model.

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
# These models, and those of XGBoost and CatBoost, are saved [without pickles](reference/format.md#models), so opening
# the market runs no code from its files. The last cell opens it again, and lists the models by their loss on 80 of
# LaGuardia's flights, best first. The routes are much alike, so another airport's model can win.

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
