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
# # A market in service
#
# A search gives a new site its first predictions, but the work does not end there. New labels arrive every week, the
# site may change, and in time it has enough rows to join the market with models of its own.
#
# This chapter shows each of those steps for one station of Chicago's trains, whose daily riders we predict through the
# first half of 2013. It does so first with the command, and then in Python. It then measures the steps on many more
# sites.

# %% tags=["parameters"]
station = "Quincy_Wells"
tables = [
    "baseball",
    "covid",
    "diamonds",
    "films",
    "jobs",
    "pharmacy",
    "rodents",
    "texas",
    "votes",
    "computers",
    "incomes",
    "lectures",
    "rates",
    "riders",
    "species",
    "storms",
    "strikes",
    "vocabulary",
]
series = ["riders", "takings", "departures"]
calendars = ["m5", "pfs", "riders", "texas"]
draws = 2
recompute = False  # run the experiment, even if its tables are stored

# %% tags=["hide-input"]
import textwrap

import pandas as pd
from matplotlib.dates import DateFormatter

import anchorware as aw
from anchorbook import plots
from anchorbook.evaluation.scenario import AUTO
from anchorbook.notebooks.execution import as_list
from anchorbook.notebooks.records import record
from anchorbook.notebooks.run import Run
from anchorbook.notebooks.shell import Shell
from anchorbook.service import ahead, over_time
from anchorbook.service import tables as stages
from anchorbook.service.series import riders
from anchorbook.suite.pooled import WITH_SITE
from anchorbook.suite.summary import geometric_mean, losses
from anchorbook.suite.tables import RECIPES

plots.use_style()
tables, series, calendars = map(as_list, (tables, series, calendars))


def say(text):
    print(textwrap.fill(str(text), 80))


# %% [markdown]
# ## Run, check and update
#
# We have three years of daily riders at 19 stations, in `past.csv`. The only input column is the date, from which the
# library derives the weekday and the season. Our station is new, and has counted its riders for two weeks.

# %% tags=["hide-input"]
days = riders().rename(columns={"y": "riders"}).sort_values("date", kind="stable")
days = days[days["date"] >= "2010-01-01"]
past = days[(days["site"] != station) & (days["date"] < "2013-01-07")]
own = days[(days["site"] == station) & (days["date"] >= "2013-01-07")]
command = Shell()
files = {
    "past": past,
    "first_weeks": own[:14],
    "next_weeks": own[14:42].drop(columns="riders"),
    "counted": own[14:42],
    "later_weeks": own[42:56].drop(columns="riders"),
}
for name, rows in files.items():
    rows.to_csv(command.home / f"{name}.csv", index=False)

# %% [markdown]
# `run` builds the market, predicts the next four weeks, and promises an error.

# %% tags=["nbval-ignore-output"]
command(
    "anchorware run --table past.csv --target riders --split site --time date "
    "--labelled first_weeks.csv --predict next_weeks.csv --models-per-group 2"
)

# %% [markdown]
# Four weeks later the counts are in. `check` sets the outcome beside the promise, and beside a simple guess.

# %% tags=["nbval-ignore-output"]
command(
    "anchorware check --predictions output/predictions.csv --actual counted.csv"
)

# %% [markdown]
# To update, run again with the saved market and the new counts. A market keeps no labels, so give the first file too.

# %% tags=["nbval-ignore-output"]
command(
    "anchorware run --market output/market --labelled first_weeks.csv "
    "--labelled counted.csv --predict later_weeks.csv"
)

# %% [markdown]
# ## Known sites
#
# The rest of the chapter works in Python, with a market of the same 19 stations. A *known* site is one whose rows
# helped to build the market. It needs no search: `market.site(name)` returns its predictor, which blends the site's own
# models with a model of all sites. Here are the predictions of three known stations for one Tuesday.

# %% tags=["nbval-ignore-output"]
market = aw.Market.from_table(
    past,
    target="riders",
    split="site",
    task="regression",
    time="date",
    models_per_group=2,
    families=["linear", "lightgbm"],
    n_jobs=1,
    progress=False,
)
tuesday = {"date": pd.Timestamp("2013-01-08")}
for name in market.sites[:3]:
    print(f"{name}: {market.site(name).predict(tuesday)[0]:,.0f} riders")

# %% [markdown]
# ### The present level
#
# A station that has grown should not be predicted at the mean of its history. So if the rows have a time, the market
# compares each model's outputs with the site's targets, and corrects later predictions by their recent ratio or
# difference. We call that the site's *level*. For example, if the station has lately had 10% more riders than a model
# says, that model's predictions are raised by 10%.
#
# A row's weight in the level halves after some number of steps, which is the *half-life*. The level may also go on
# along its recent slope for a while, or turn back toward older levels. The half-life is never so short that the level
# would be worth [fewer than ten rows](sharing.ipynb#the-rule-of-ten-rows).
#
# The market learns all this in a rehearsal. It trains its models again without the last quarter of each site's rows,
# and predicts those rows from up to 24 starting points, or *origins*. The errors decide the half-life, the slope, and
# each site's blend of models. They also show how errors grow with the distance from the origin, which is the *horizon*,
# and the intervals widen accordingly.
#
# A new site has no level in the market. Its recent labels play that part, since
# [rows that are near in time share their errors](prior.ipynb#other-kinds-of-data).

# %% [markdown]
# ## No labels
#
# Our station is new to the market, and we pretend that nobody has counted its riders yet. Without labels, the search
# knows only how busy stations are in general. So its 90% prediction interval for the same Tuesday is very wide.

# %% tags=["nbval-ignore-output"]
january, spring, summer = own[:28], own[28:175], own[175:203]
predictor = market.search(january[["date"]]).predictor
low, high = predictor.predict_interval(tuesday)[0]
print(f"Between {low:,.0f} and {high:,.0f} riders")

# %% [markdown]
# ## Which days to count
#
# Suppose that we can afford to count riders on only five of the next 28 days. `suggest` chooses the five days whose
# labels would remove the most uncertainty about all 28, although on many tables random rows do as well. We then pass those days' counts to `update`, which returns a
# new predictor that has learned from them. A predictor keeps the models that the search chose, so you can update it
# without the market.

# %% tags=["nbval-ignore-output"]
chosen = january.iloc[predictor.suggest(january[["date"]], n=5)]
predictor = predictor.update(chosen[["date"]], chosen["riders"])
print(", ".join(chosen["date"].dt.strftime("%a %d %b")))

# %% [markdown]
# The table shows the updated predictor's forecasts for the first week after those 28 days. Its first three columns come
# from `explain`, and add up to the prediction:
#
# - `market` is what the market expects of any station on that day.
# - `level` is how far this station's labels lie from the market's predictions, on average.
# - `labels` is the rest of what the labels taught. Here they show that the station is busier on weekdays, and quieter
#   at weekends, than its level alone would suggest.
#
# The column `quantile` is the predicted 95% quantile: the count should exceed it on only one day in twenty. The column
# `truth` is the real count.

# %% tags=["nbval-ignore-output"]
week = spring[:7].set_axis(spring["date"][:7].dt.strftime("%a %d %b"))
plots.show(
    predictor.explain(week[["date"]]).assign(
        prediction=predictor.predict(week[["date"]]),
        quantile=predictor.predict_quantiles(week[["date"]], [0.95])[:, 0],
        truth=week["riders"],
    ),
    ",.0f",
)

# %% [markdown]
# ## Week by week
#
# From now on, riders are counted every day. At the end of each week we call `check`, which compares the predictions
# with the counts. It reports a *drift* if the site has changed more than the predictions allowed for, and we call such
# a report an *alarm*. We then call `update` with the same week's counts.
#
# Always check before you update. A predictor fits the rows that it has already learned from, so a check on those rows
# would look better than it should.
#
# The code prints the checks that raised an alarm. In their text, the number before "off" is the root mean squared error
# (RMSE), and "expected" is the RMSE that the predictor expected of itself. The "90% ranges" are the prediction
# intervals.

# %% tags=["nbval-ignore-output"]
weeks, alarms = [], {}
for start in range(0, len(spring), 7):
    week = spring[start : start + 7]
    X, y = week[["date"]], week["riders"]
    low, high = predictor.predict_interval(X).T
    weeks.append(week.assign(predicted=predictor.predict(X), low=low, high=high))
    checked = predictor.check(X, y)
    if checked.drifted:
        alarms[week["date"].iloc[-1]] = checked
    predictor = predictor.update(X, y)

for day, checked in alarms.items():
    say(f"{day:%d %B}: {checked}")

# %% tags=["hide-input"] caption="The station's daily riders, with their predictions and 90% intervals. Each week was predicted before any of its counts were known. A triangle marks the end of each week whose check raised an alarm." alt="A weekly zigzag that the predictions follow closely. It drops by more than half for a week in March, and again in May. Triangles mark the alarms."
shown = pd.concat(weeks).set_index("date")
figure, (axis,) = plots.panels()
figure.set_size_inches(8, 3.2)
axis.fill_between(
    shown.index, shown["low"], shown["high"], alpha=0.25, label="90% interval"
)
axis.plot(shown["predicted"], linewidth=1, label="Prediction")
axis.plot(shown["riders"], ".", color="black", markersize=4, label="Count")
top = 1.5 * shown["riders"].max()
axis.plot(list(alarms), [0.95 * top] * len(alarms), "v", label="Alarm")
axis.set(ylabel="Riders", ylim=(-0.03 * top, top))
axis.xaxis.set_major_formatter(DateFormatter("%d %b"))
plots.legend_below(figure)

# %% [markdown]
# Twice that spring, the station lost more than half of its riders for about a week, and both weeks raised an alarm. We
# updated the predictor with the low counts anyway, so its predictions for the following week were too low. They soon
# recovered, because older labels count for less than recent ones. If you know that an event will not recur, leave its
# rows out of the update. The two counts near zero at the end of June raised no alarm, because the rest of that week was
# normal.
#
# ## Joining the market
#
# By July the station has enough rows to become a known site. `add_site` trains models for it in the way that
# `from_table` trained the other stations' models, and leaves the rest of the market unchanged. We then check the
# station's new predictor on the next four weeks.

# %% tags=["nbval-ignore-output"]
market.add_site(spring, station)
say(market.site(station).check(summer[["date"]], summer["riders"]))

# %% [markdown]
# ## On many sites
#
# One station is only an example. So we now measure three of these steps on
# [the eighteen tables](many_tables.ipynb#the-experiment). As in that chapter, each table has known sites, from which
# the market is built, and *users*, which are new to the market. The loss is the RMSE, or the log loss for two classes.
# We designed the methods on the nine *development* tables, and ran them on the nine *reported* tables afterwards.

# %% tags=["hide-input", "nbval-ignore-output"]
run = Run.of("in_service", globals())

# %% [markdown]
# There are three experiments:
#
# Known sites
# : We hold out a random fifth of each known site's rows from the market, and test `market.site` on them. The rival is
#   one LightGBM model that is trained on the same rows as the market, with the site as a column.
#
# Chosen labels
# : Up to six users of each table split their rows into a pool, which they may label, and test rows. A user labels
#   either the ten rows that `suggest` chose from the pool, or 10 or 20 random rows of the pool. We repeat this with two
#   random splits.
#
# Updates
# : A user's predictor starts with no labels, and is updated until it has 5, then 20, then 80. At each step we compare
#   it with a fresh search that is given the same labels.
#
# In the table, the first four columns are ratios of losses, so a ratio under 1 favours the method that is named first.
#
# - "Known site / rival" divides the loss of `market.site` by that of the LightGBM model.
# - "10 chosen / 10 random" and "10 chosen / 20 random" divide the loss with ten chosen labels by the loss with random
#   ones.
# - "Updated / fresh" divides the updated predictor's loss by the fresh search's, averaged over the three steps.
# - "Coverage" is the share of the known sites' test rows that lie inside their 90% intervals, so it should be near
#   0.90. A dash marks a table with two classes, which has no intervals.
#
# The first two rows are geometric means over the development tables (`baseball` to `votes`) and over the reported
# tables (`computers` to `vocabulary`).

# %% tags=["hide-input"]
service = run.table(stages.InService)
loss = losses(service).unstack("labels").dropna(axis=1, how="all")
known, ten_chosen = loss[stages.KNOWN, 0], loss[stages.CHOSEN, 10]
of_known = service[service["method"] == stages.KNOWN].groupby("data")
updated = loss[stages.UPDATED] / loss[stages.FRESH]
ratios = pd.DataFrame(
    {
        "Known site": known / loss[WITH_SITE, 0],
        "Chosen over 10 random": ten_chosen / loss[stages.RANDOM, 10],
        "Chosen over 20 random": ten_chosen / loss[stages.MORE_RANDOM, 20],
        "Updated": geometric_mean(updated.T),
        "Covered": of_known["covered"].mean(),
    }
).loc[tables]
part = ratios.index.map(lambda name: f"All {RECIPES[name].part}")
means = ratios.groupby(part).agg(geometric_mean)
headings = {
    "Known site": "Known site / rival",
    "Chosen over 10 random": "10 chosen / 10 random",
    "Chosen over 20 random": "10 chosen / 20 random",
    "Updated": "Updated / fresh",
    "Covered": "Coverage",
}
plots.show(pd.concat([means, ratios]).rename(columns=headings), ".2f")

# %% tags=["remove-input"]
reported = means.iloc[-1]
by_table = service.groupby(["method", "data"])["estimate"].agg(geometric_mean)
estimates, of_chosen = (
    by_table.groupby("method").agg(geometric_mean),
    by_table[stages.CHOSEN],
)
record("ratios", ratios.reset_index(), rel=0.02)
for name, value in {
    "known_over_stranger": geometric_mean(known / loss[stages.STRANGER, 0]),
    "known_over_rival": geometric_mean(ratios["Known site"]),
    "over_ten": reported["Chosen over 10 random"],
    "over_twenty": reported["Chosen over 20 random"],
    "estimate_chosen": estimates[stages.CHOSEN],
    "estimate_random": estimates[stages.RANDOM],
    "estimate_lowest": of_chosen.min(),
    "estimate_highest": of_chosen.max(),
}.items():
    record(name, value, ".2f", rel=0.05)
if run.as_written:
    behind = set(ratios.index[ratios["Known site"] > 1.05])
    assert behind == {"jobs", "riders", "storms"}, f"It is behind on {behind}."
    assert ratios["Covered"].dropna().between(0.87, 0.94).all(), "Intervals miss."
    assert (
        reported["Chosen over 10 random"] < 1 < reported["Chosen over 20 random"]
    ), "Chosen labels are worth something else."
    assert (
        ratios.loc[part == means.index[-1], "Chosen over 10 random"] > 0.98
    ).mean() > 0.5, "Chosen labels help on most tables."
    assert (updated - 1).abs().max(axis=None) < 0.03, "An update is far off."
    assert len(alarms) == 2, "The station has other alarms."

# %% [markdown]
# **Knowing a site helps a great deal.** Over all eighteen tables, a known site's loss is
# {glue:text}`known_over_stranger` times what it would be if we searched for that site with no labels, as if it were
# new. The known site's loss is {glue:text}`known_over_rival` times that of the LightGBM rival. The two roughly tie on
# most tables, but the rival is clearly better on `jobs`, `riders` and `storms`.
#
# **Ten chosen labels are worth a little more than ten random ones, and less than twenty.** On the reported tables, the
# loss with ten chosen labels is {glue:text}`over_ten` times the loss with ten random ones, and {glue:text}`over_twenty`
# times the loss with twenty. The gain comes from a few tables whose sites differ greatly. On most of the reported
# tables, chosen rows are no better than random ones.
#
# A search also estimates its own loss from the labelled rows. Chosen rows are harder to predict than most, so the
# search corrects for that, and estimates the loss on the whole pool. On average over all eighteen tables, the estimate
# is {glue:text}`estimate_chosen` times the true loss with ten chosen labels, and {glue:text}`estimate_random` times
# with ten random ones. But ten labels give only a rough estimate. With chosen labels, it ranges over the tables from
# {glue:text}`estimate_lowest` to {glue:text}`estimate_highest` times the true loss.
#
# **An update is as good as a fresh search.** Their losses are within 2% of each other on every table.
#
# ### A month ahead
#
# We test the level on four tables: weekly units of [M5 and PFS](reference/data.md) by store and department, daily
# `riders` from 2011 on, and the homes sold each month in the cities of `texas`. Each has at most 70 sites, of which a
# fifth are kept out of the market as new ones. From each of six origins near the table's end, we build the market again
# and predict the next month. A new site has only its last month as labels, or its last four rows. The method was
# designed on origins a year earlier or, for PFS, on other sites.
#
# The known sites have three rivals. "Recent mean" is the site's mean over its last month, or its last four rows. "A
# year earlier" is its value then; PFS is too short for that, and uses the recent mean. "LightGBM with lags" is a
# forecaster: one model of all sites, which reads each site's last values, its moving means and its values of earlier
# years.
#
# The first three columns divide our loss by each rival's, where a loss is the mean of the known sites' RMSEs. "Covered"
# is the share of rows inside their 90% intervals. "Promised / real" divides the error that `run` would print by the
# real one, as a median over the sites.

# %% tags=["hide-input"]
forecasts = run.table(ahead.Ahead, ahead.Forecasters)
if len(forecasts):
    month = ahead.summary(forecasts)
    shown = {
        **{f"Over: {rival}": ratio for rival, ratio in month["loss"].items()},
        **{f"Covered, {kind}": share for kind, share in month["covered"].items()},
        **{
            f"Promised / real, {kind}": ratio
            for kind, ratio in month["expected"].items()
        },
    }
    plots.show(pd.DataFrame(shown), ".2f")
    record(
        "over_lags",
        geometric_mean(month["loss", ahead.WITH_LAGS]),
        ".2f",
        rel=0.03,
    )
if run.as_written:
    assert (month["loss"].drop(columns=ahead.WITH_LAGS) < 1).all(axis=None), (
        "A simple rival wins."
    )
    behind = month.index[month["loss", ahead.WITH_LAGS] > 1]
    assert list(behind) == ["M5", "texas"], f"The forecaster wins on {behind}."
    assert month["covered", "known"].between(0.86, 0.94).all(), "Intervals miss."
    narrow = month.index[month["covered", "new"] < 0.86]
    assert list(narrow) == ["M5", "texas"], f"They are too narrow on {narrow}."
    is_fair = month["expected"].stack().between(0.8, 1.25).unstack().all(axis=1)
    assert list(month.index[~is_fair]) == ["PFS"], "Other promises are off."
    assert month.loc["PFS", "expected"].between(1.25, 1.5).all(), "PFS differs."

# %% [markdown]
# **Known sites beat both simple rivals on every table.** The forecaster is better on M5 and `texas`, and worse on the
# other two. Our loss is {glue:text}`over_lags` times its loss, as a geometric mean.
#
# Known sites' intervals cover about 90% of their rows. Those of new sites are too narrow on M5 and `texas`. The
# promised error is within a quarter of the real one, except on PFS, where it is too cautious.
#
# ### Alarms
#
# For a numeric target, `check` reports a drift in any of three cases:
#
# - At least half of the targets lie above their 90% intervals, or at least half lie below them.
# - At least 60% of the targets lie outside their intervals, on either side.
# - The targets' total differs from the predicted total by more than a factor of 1.4, and by far more than noise can
#   explain. For example, if 1,000 riders were predicted, the total must be over 1,400 or under about 710. This case
#   applies only if no target or prediction is negative. It also notices rare events that stop, or halve.
#
# For classes, `check` compares the count of each class, and the log loss, with what the predicted probabilities imply.
#
# We test the alarms on three daily series: `riders` at Chicago's stations, the `takings` (money spent) at a grocer's
# stores, and `departures` from New York to each destination. In each series we test four known sites, and four new
# sites that start with 28 labelled days. The rules above were chosen on other sites. We check and then update each
# site's predictor every 14 days, twelve times, so each series has 48 checks of each kind of site.
#
# - "False alarms" is the share of checks on the real targets that raised an alarm. We count every such alarm as false,
#   although some mark real changes.
# - "Halvings noticed" is the share of the same checks that raised an alarm when we halved the targets, to imitate a
#   sudden drop.

# %% tags=["hide-input"]
checks = run.table(over_time.Alarms)
if len(checks):
    names = {"alarm": "False alarms", "noticed": "Halvings noticed"}
    rates = checks.groupby(["data", "kind"], sort=False)[list(names)].mean()
    rates.index = [f"{name}, {kind} sites" for name, kind in rates.index]
    rates.loc["All"] = checks[list(names)].mean()
    plots.show(rates.rename(columns=names), ".0%")
if run.as_written:
    assert rates.at["All", "alarm"] < 0.1 and rates.at["All", "noticed"] > 0.9, (
        "The alarms are wrong too often."
    )
    assert rates["noticed"].idxmin().startswith("takings"), (
        "Another series is hardest."
    )
    assert set(checks.query("alarm == 1")["data"]) == {"departures"}, (
        "The false alarms are not all in the departures."
    )
    assert set(checks.query("noticed == 0")["data"]) == {"takings"}, (
        "The missed halvings are not all in the takings."
    )

# %% [markdown]
# All the false alarms are in the departures, and all the missed halvings are in the takings. The takings come from a
# small sample of households, so one day's total is very noisy, and a drop can be mistaken for noise.
#
# ### Stock levels
#
# A store that wants enough stock in 19 weeks out of 20 should stock the 95% quantile of its weekly sales. We test
# `predict_quantiles` for that purpose on the weekly units sold of 32 products in the same grocer's stores, with prices
# and promotions among the inputs.
#
# The market is built from the first 39 weeks of ten stores. It then predicts the 95% quantile for the rest of the year,
# in four of those known stores and in four new ones. Each new store labels 0, 80 or 400 random rows of its first 39
# weeks, which gives the table's first three rows. The last row is for the known stores.
#
# The usual loss for a quantile is the *pinball loss*. Here it charges 0.95 for each unit that the stock falls short,
# and 0.05 for each unit that is left over. For example, a stock of 10 costs 1.9 if customers want 12 units, and 0.1 if
# they want 8. The rival is a LightGBM model that minimises this loss, with the store as a column. It is trained again
# with each new store's labels.
#
# - "Enough stock" is the share of test rows in which sales did not exceed our quantile. It should be near 95%.
# - "Enough stock, rival" is the same share for the rival's quantile.
# - "Pinball loss / rival's" divides our mean pinball loss by the rival's, so a ratio under 1 means that ours is better.

# %% tags=["hide-input"]
stock = run.table(over_time.Quantiles, over_time.QuantileRival)
cases = (
    stock["labels"]
    .map("{} labels".format)
    .where(stock["kind"] == "new", "known site")
)
stock = stock.groupby(["method", cases.rename("case")], sort=False)[
    ["held", "loss"]
].mean()
ours, rival = stock.loc[AUTO], stock.loc[over_time.QUANTILE_RIVAL]
over_rival = ours["loss"] / rival["loss"]
plots.show(
    pd.DataFrame(
        {
            "Enough stock": ours["held"].map("{:.1%}".format),
            "Enough stock, rival": rival["held"].map("{:.1%}".format),
            "Pinball loss / rival's": over_rival,
        }
    ),
    ".2f",
)
record("held", ours["held"].reset_index(), abs=0.01)
if run.as_written:
    ours_off, rivals_off = ((each["held"] - 0.95).abs() for each in (ours, rival))
    assert (ours_off < rivals_off).drop("known site").all(), (
        "The rival is nearer."
    )
    assert max(ours_off["known site"], rivals_off["known site"]) < 0.01, (
        "One misses known sites."
    )
    assert (over_rival - 1).between(0, 0.07).all(), "The pinball losses differ."

# %% [markdown]
# For a new store, our quantile comes nearer to the promised 95% than the rival's does. For a known one, both are within
# a point of it. With no labels, though, ours is too cautious, and the stock is enough more often than it needs to be.
# The rival's pinball loss is lower in every case, by up to 6%.
