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
# You have one big table of sites, and a new site with a few labelled rows. This chapter trains a market on
# the table, searches it for the new site, and writes three things to the folder `output`: a report, the
# predictions and the market. One command runs it on your files:
#
# ```sh
# .venv/bin/papermill chapters/your_data.ipynb run.ipynb \
#     -p table sales.csv -p target sales -p split store \
#     -p labelled new_store.csv -p predict next_month.csv
# ```
#
# With no files it runs on New York's flights. The sites are destinations, the target is the time in the air,
# and the newcomer is an airline that the market has never seen.

# %% tags=["parameters"]
table = ""  # a file with the rows of all known sites
target = ""  # the column to predict
split = ""  # the column that names the site; several, with commas between
ignore = ""  # columns that are not features, with commas between
labelled = ""  # the new site's file, with the target
predict = ""  # optional: the file to predict
market = ""  # a saved market's folder or URL, in place of table and split
task = ""  # "regression" or "classification"; by default, from the target
models_per_group = 3
read_options = ""  # such as "{'decimal': ',', 'labelled': {'sheet': 'May'}}"
output = "output"  # the folder to write to
predictions_format = "csv"  # or "xlsx" or "parquet"

# %% tags=["hide-input"]
from IPython.display import display

import anchorware as aw
from anchorbook import own_data, plots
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
    read_options=read_options,
    output=output,
    predictions_format=predictions_format,
)

# %% [markdown]
# ## The files
#
# Each file goes through `aw.read_table`, which takes CSV, TSV, Excel and Parquet
# [as people really save them](reference/tables.md). If a file could mean two things, the run stops with the
# cell in question and the option that settles it; pass that in `read_options`. The small files are read
# first, so that a fault in them costs no training.

# %%
X, y = job.labelled_rows()
X_new = job.read("predict") if job.predict else None
plots.show(X.head(3))

# %% [markdown]
# ## The market
#
# `Market.from_table` trains a few models for each site, and gives each site a specification.

# %%
with own_data.noting(job.notes):
    if job.market:
        learnwares = aw.Market.open(job.market)
    else:
        sites, task = job.training_table(also_in=[X, X_new])
        learnwares = aw.Market.from_table(
            sites, job.target, job.split, task, models_per_group, progress=False
        )
        job.save(learnwares)
learnwares

# %% [markdown]
# ## The search
#
# The [default search](prior.ipynb) has nothing to tune. Its verdict says whether to reuse, to blend with a
# local model, or to train locally and forget the market.

# %% tags=["nbval-ignore-output"]
with own_data.noting(job.notes):
    X, y = job.labelled_rows(learnwares)
    found = learnwares.search(X, y, X_unlabelled=X_new)
found

# %% [markdown]
# Both estimates below are cross-validated on the labelled rows. With so few rows the intervals are wide, and
# where they overlap much, neither way is clearly better.

# %% tags=["hide-input"]
plots.show(own_data.comparison(found))

# %% tags=["hide-input"] caption="Left, if any learnware was chosen: which one serves each labelled row. Right: the estimated loss with the market and without it." alt="A heat map of learnwares against labelled rows, beside two estimates of loss with their intervals."
figures = {"Who serves which rows": found.plot()}
display(*figures.values())

# %% [markdown]
# ## The predictions
#
# The file holds the rows to predict, in their own order, with the prediction in a new column. In CSV, text
# that a spreadsheet would run as a formula gets an apostrophe in front; the other two formats need none.

# %%
if X_new is not None:
    written = job.write_predictions(found, X_new)
    plots.show(written.head(3))

# %% tags=["hide-input"] caption="The labelled targets beside the predictions. If the two differ much, the labelled rows may not be like those to predict." alt="Bars that compare the spread of the labelled targets with that of the predictions."
if X_new is not None:
    classify = learnwares.task == "classification"
    spread = own_data.spread_figure(y, written.iloc[:, X_new.shape[1]], classify)
    display(figures.setdefault("Targets and predictions", spread))

# %% [markdown]
# ## What was left out
#
# Nothing is dropped in silence. These notes also end `report.html`, which holds all of the above in one file.

# %% tags=["hide-input"]
own_data.write_report(
    job.output / "report.html", job.target, found, figures, job.notes
)
display(
    {
        "text/html": own_data.notes_html(job.notes),
        "text/plain": "\n".join(job.notes),
    },
    raw=True,
)

# %% tags=["remove-input"]
record("verdict", found.verdict, rel=None)
record("estimate", found.estimates.loc["found", "loss"], rel=0.01)
record("local_estimate", found.estimates.loc["local", "loss"], rel=0.01)
record("models_run", found.models_run)
if job.is_example:
    error = (written["predicted air_time"] - written["air_time"]).abs().mean()
    assert error < 0.3 * written["air_time"].std()

# %% [markdown]
# ## Models that you have already fitted
#
# A market also takes other people's models. Here three of New York's airports each bring their own kind: a
# scikit-learn `pipeline`, a LightGBM `booster` and a torch `network`, fitted on the rows `ewr`, `jfk` and `lga`.

# %% tags=["hide-input"]
import lightgbm
import torch
from sklearn.compose import make_column_transformer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import SplineTransformer

from anchorbook.datasets import flights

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
# An empty market needs a sample of rows, which fixes the columns and their scale. Each model then comes with
# its training rows. It goes on seeing rows just as it was trained on them.

# %%
airports = aw.Market(rows[["miles", "month"]], task="regression", spec_size=20)
airports.add(pipeline, ewr, name="EWR")
airports.add(booster, jfk, name="JFK")
airports

# %% [markdown]
# An owner who will not hand over rows makes the specification at home, with a copy of the market, and sends
# only that and the model. `RKME.save` and `RKME.load` carry it as a small JSON file.

# %%
spec, known = airports.specify(lga), minutes[lga.index]
airports.add(network, spec=spec, name="LGA")
airports

# %% tags=["remove-input"]
ranking = airports.search(lga[:80], known[:80], method="validate").table
assert len(ranking) == 3 and ranking["loss"].max() < 0.2 * known.var()

# %% [markdown]
# For a classifier that has no `classes_`, such as a torch network, pass `classes`. XGBoost and CatBoost
# models are added in the same way. All of these can be saved [without pickles](reference/format.md), and
# [the next chapter](sharing.ipynb) publishes a market.

# %%
import tempfile

with tempfile.TemporaryDirectory() as folder:
    airports.save(folder)
    again = aw.Market.open(folder).search(lga[:80], known[:80], method="validate")
again.table["name"].tolist()

# %% tags=["remove-input"]
assert again.table.equals(ranking), "The saved models give other losses."
