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
# # Sharing models without rows
#
# In the paper, a market never sees anyone's rows. This chapter builds such a market for five clinics. Each clinic
# trains its own models, and sends one file. The clinics then test whether the market helps them, and one of them
# leaves.
#
# ## The rule of ten rows
#
# A model can give a person away, although it is not a table. A decision tree may have a leaf for one patient, and a
# column's largest value is somebody's income. So the library follows one rule by default: **nothing that it trains or
# summarises rests on fewer than ten people.** The rule holds for a site's file, and also for a market that `from_table`
# trains.
#
# Each row counts as a person. Identical rows usually count as one person. They count as more if the columns have so few
# values that different people would often match, as in a table of only sex and ward. If a person can have several rows
# that differ, name the column that says whose each row is with `groups`. The rule then counts groups.
#
# | What is published | What the rule does |
# |---|---|
# | A point of a [specification](rkme.ipynb) | It is the mean of the rows nearest to it, which come from at least ten people. If few of those have a value in some column, several points share one mean there. |
# | A leaf of a tree | It has at least ten people. So each threshold has ten or more on either side. |
# | A column's range | It is estimated without the nine most extreme people at each end. An end that ten people share, such as 0, is exact. |
# | A mean, a spread or a coefficient | Extreme values are capped first. A column in which fewer than ten people differ from the rest is taken as constant. A target is not: if it differs for so few people, as with rare events, their differences from the rest are rounded to one significant digit before training. |
# | Any mean over a site's rows | If one person has over a fifth of a site's rows, only a sample of their rows is used, with a warning. |
# | A model of rows that have `groups` | A model can learn a person with many rows by heart. So each person's rows are limited to three times the number of the person with the tenth most rows, or to three times the median if the site has under twenty people. A warning counts the rows left out. |
# | A category or a word | It is left out unless ten people have it. |
# | A class | It is left out unless ten people have it. A site's own models name it only if ten people at that site do. Of two classes, both are always named. |
# | A site's model | It is tested for whether it knows its own rows by heart, as described next. |
#
# A model usually errs less on its training rows than on others. So someone who has a person's row can use the model's
# error to guess whether that person was at the site. The *membership AUC* is the chance that a training row has a lower
# error than a held-out row. 0.5 is a coin toss, and 1 is certainty. A model whose AUC is over 0.7 is trained again with
# more regularisation, up to three times, and is then left out. If that leaves a site with no model, it publishes its
# mean.
#
# `min_rows=` in Python, and `--min-rows` at the command line, change the ten. With 1, there is no rule and no test. Use
# that only if everyone who gets the market may see the rows.
# [Eighteen tables](many_tables.ipynb#what-the-files-give-away) measures how far the rule lowers the AUC.
#
# **This is disclosure control, and not differential privacy.** It has no formal guarantee.
# [The last section](sharing.ipynb#what-the-rule-does-not-cover) says what it leaves open.

# %% tags=["parameters"]
clinics = {
    "emergency": "emergency dept",
    "intensive": "picu",
    "network": "care ntwk",
    "oncology": "oncology day hosp",
    "laboratory": "clinical lab",
}
seed = 0

# %% tags=["hide-input"]

import numpy as np
import pandas as pd

import anchorware as aw
from anchorbook import plots
from anchorbook.notebooks.records import record
from anchorbook.notebooks.run import Run
from anchorbook.notebooks.shell import Shell
from anchorbook.server import serving
from anchorbook.suite.tables import source_of

plots.use_style()
run = Run.of("sharing", globals())
command = Shell()
home = command.home

# %% [markdown]
# ## Five clinics
#
# The data are COVID-19 tests from a children's hospital in 2020, which Amrom E. Obstfeld anonymised for the R package
# `medicaldata`. The task is to predict whether a test is positive. The data are public, but we treat each clinic's rows
# as private, and put them in a folder of their own. Many patients were tested more than once, and the column
# `subject_id` says whose each test is.

# %% tags=["hide-input"]
columns = (
    "subject_id gender pan_day age drive_thru_ind orderset payor_group result"
)
tests = dict(list(source_of("covid").groupby("clinic_name")))
for site, clinic in clinics.items():
    (home / site).mkdir()
    tests[clinic][columns.split()].to_csv(home / site / "own.csv", index=False)

sizes = {
    site: {
        "tests": len(tests[clinic]),
        "patients": tests[clinic]["subject_id"].nunique(),
        "positive tests": (tests[clinic]["result"] == "positive").sum(),
    }
    for site, clinic in clinics.items()
}
plots.show(pd.DataFrame(sizes).T, ",.0f")

# %% [markdown]
# ## Each clinic contributes
#
# `contribute` runs at a site, on that site's own file. It needs no market, and nothing from any other site. The sites
# need only agree on the target, and give a column the same name and unit wherever they have it.
#
# `--models-per-group 2` trains two models for the clinic, and has nothing to do with `--groups`. The helper `command`
# runs each line as a separate process, in that clinic's folder. Here is all that the intensive care unit is told.

# %% tags=["nbval-ignore-output"]
for site in clinics:
    command(
        f"anchorware contribute --table own.csv --target result --site {site} "
        f"--groups subject_id --models-per-group 2 --seed {seed} --output ../{site}.site",
        at=site,
        quiet=site != "intensive",
    )

# %% [markdown]
# The command writes the file to send, and beside it the same account as a web page for a privacy officer. Opening the
# file runs no code.
#
# The account has these parts. The last column is for someone who inspects the file itself, and gives their names in
# [its format](reference/format.md#a-sites-file).
#
# | Part of the file | What it discloses | Records |
# |---|---|---|
# | Rule | The fewest people that anything rests on, and the settings of the training. | `space` |
# | Site | The site's name, its numbers of rows and of people, and when the file was made. | `offer`, `origin` |
# | Question | The task, and the names of the target and of any columns that have a role or are ignored. The classes or, for a number, the target's mean, spread and likely range. | `roles` |
# | Columns | Each column's name, type and share of empty cells. A number's mean, spread and likely range. A text's common values, and the hashes of its common words. Which columns of numbers are read as codes. | `schema`, `quantity`, `category`, `content`, `weighting`, `vocabulary` |
# | Specification | Up to 100 means of rows, each with its share of the rows. | `specification` |
# | Models | Their coefficients or trees, and their held-out losses. | `trained`, `network`, `trees`, `held`, `content model` |
# | Level | Only if the rows have a time or a date: each model's mean error in successive periods, each of which covers at least ten people. Also the approximate time of the last row, the trend at that time, and the size of the latest errors. | `course`, `level`, `fading`, `identity` |
# | Membership | The AUC of each model, and that of the distance to the specification. | `tested` |
#
# ## Anyone merges the files
#
# `merge` makes a market from such files, or extends one. Their order does not matter, and their columns may differ.

# %%
files = [f"{site}.site" for site in clinics]
command(f"anchorware merge {' '.join(files[:2])} --market hub", quiet=True)
command(f"anchorware merge {' '.join(files[2:])} --market hub")

# %% [markdown]
# From the sites' models and specifications alone, the market has learned [two things](prior.ipynb). Its *generalist* is
# one model for all sites. Its *prior*, which the command prints, says how much sites differ from that, and so how far
# to trust a few labels.
#
# When a clinic has more rows, it contributes again, and its newer file replaces the older one.
#
# ## Does the market help?
#
# No one has all the rows, so each clinic runs its own [back-test](reference/commands.md#a-back-test). The command
# leaves that clinic's models out of the market, and treats the clinic as new. It writes a file that holds only losses.
# Anyone can then combine those files into one verdict.

# %% tags=["nbval-ignore-output"]
for site in clinics:
    command(
        f"anchorware backtest --market ../hub --table own.csv --site {site} "
        f"--n-labels 20 --seed {seed}",
        at=site,
        quiet=True,
    )
losses = [f"--losses {site}/backtest/losses.csv" for site in clinics]
command(f"anchorware backtest {' '.join(losses)}")

# %% tags=["hide-input"]
together = pd.read_csv(home / "backtest" / "losses.csv")
means = (
    aw.Backtest.combine([together], "classification")
    .by_method()["loss"]
    .droplevel(1)
)
assert (
    means["market"] < means["constant"] < means["local"] or not run.as_written
), "The other clinics do not help."
record("over_constant", means["market"] / means["constant"], ".2f", abs=0.05)
record("over_pooled", means["market"] / means["adapted pooled"], ".2f", abs=0.05)

# %% [markdown]
# With 20 labelled tests, the market's log loss is {glue:text}`over_constant` times that of a constant guess, which
# beats a model of those 20 tests alone. It is {glue:text}`over_pooled` times that of the generalist, once that is
# adapted to the 20 tests. The output calls the generalist "pooled", although no rows were pooled to make it.
#
# ## Publishing the market
#
# A market is [a folder of files](reference/format.md), so any web server can publish it. A user downloads the
# specifications and models that their search needs, and runs them on their own machine. Here a sixth clinic searches
# with 60 of its tests, while the helper `serving` logs the requests.

# %%
newcomer = tests["line clinical lab-"][columns.split()].sample(
    frac=1, random_state=seed
)
labelled, rest = newcomer[:60], newcomer[60:]
with serving(home / "hub") as (url, log):
    remote = aw.Market.open(url, cache=home / "downloads")
    found = remote.search(labelled, labelled["result"])

# %% tags=["hide-input"]
at_home = aw.Market.open(home / "hub").search(labelled, labelled["result"])
assert np.allclose(found.predict_proba(rest), at_home.predict_proba(rest)), (
    "The published market answers otherwise."
)
asked = [request.line.split()[1] for request in log]
assert all((home / "hub" / name[1:]).is_file() for name in asked), (
    "A request named no published file."
)
usual = log[1].headers
assert (
    all(request.line.startswith("GET ") for request in log)
    and log[0].headers == usual | {"Cache-Control": "no-cache"}
    and all(request.headers == usual for request in log[1:])
), "A request could have carried data."
record("n_requests", len(log), abs=4)

# %% [markdown]
# The server got {glue:text}`n_requests` requests. Each was a plain `GET` for a published file, with fixed headers and
# no body. So none of the clinic's rows or labels reached the server. It does see which files were fetched, which
# [can reveal something](sharing.ipynb#what-the-rule-does-not-cover) about them.
#
# ## A clinic withdraws

# %%
command("anchorware withdraw oncology --market hub")

# %% tags=["hide-input"]
stay = [file for file in files if file != "oncology.site"]
command(f"anchorware merge {' '.join(stay)} --market never", quiet=True)
after, never = (
    {
        path.name
        for path in (home / folder).glob("*/*/*")
        if path.parts[-3] != "index"
    }
    for folder in ("hub", "never")
)
assert after == never, "The market differs from one that the clinic never joined."
assert not any(
    b"oncology" in p.read_bytes() for p in (home / "hub").glob("*/*/*")
), "A file still names the clinic."

# %% [markdown]
# The market has deleted the clinic's files, and all its own older versions. Its models, specifications and generalist
# are now, byte for byte, those of a market that the clinic never joined.
#
# ## What the rule does not cover
#
# - **Facts about ten people or more are published.** If all twelve patients of one ward had the same outcome, a model
#   can say so. Words are stored as hashes, but anyone can test a guess against those.
# - **A rare outcome still shows.** If only three people had an event, or the rarer of two classes, the models learn
#   that it is rare, and roughly how large such an event is.
# - **Differences can single a person out.** Two files of one site that differ by a few rows reveal something of those
#   rows. So can two leaves that differ by one person, to someone who knows who is in each.
# - **People do not count equally.** The more rows a person has, the more a model's prediction for them shows of their
#   own targets. Without `groups`, the copies of one row can be up to a fifth of a site's rows.
#   The newest person can make up a fifth of a site's [present level](in_service.ipynb#the-present-level).
# - **A model that you `add` is stored as it is.** A nearest-neighbour model or a support vector machine holds training
#   rows. An encoder or a pandas categorical holds every category, however rare. If you add a search's predictor, which
#   holds labelled rows, the market stores [a model that imitates it](reference/format.md#models) instead.
# - **A saved predictor contains your labelled rows**, with their labels, and the hashes of their words or their
#   embeddings. Its [Gaussian process](prior.ipynb#the-posterior) predicts by comparing new rows with them. It also has
#   a hash of each group's name, so that `update` can join new rows to their earlier group. Protect it as you would
#   those rows.
# - **A market from `from_table` has seen every site's rows.** Its pooled models obey the rule, but they can show things
#   that no one site's model does. With `pooled=False`, or `run --no-pooling`, only the columns' scales and categories
#   come from all sites. After a withdrawal, such a market keeps each column's mean, spread and range.
# - **Copies outlive a withdrawal.** It cannot reach a market that someone has downloaded, or a predictor made from it.
# - **The server sees which files a search fetches.** In a large market, that tells it roughly where the user's inputs
#   lie, and which models fitted the labels. To hide both, download the whole market with
#   `aw.Market.open(url).save(folder)`, and search that copy.
#
# ## Exercise
#
# Suppose that the intensive care unit had left out `--groups subject_id`. What could its file then have disclosed?
#
# :::{dropdown} Solution
# Each test would have counted as a person. Some of the unit's patients were tested ten times or more, so a leaf or a
# point could have rested on one child, and shown that child's age and results.
# :::

# %% tags=["hide-input", "solution"]
most_tests = tests["picu"]["subject_id"].value_counts().max()
assert most_tests >= 10, "No patient has enough tests to fill a leaf."
