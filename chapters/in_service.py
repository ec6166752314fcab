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
# first half of 2013. It then measures the steps on many more sites.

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
from anchorbook.service import over_time
from anchorbook.service import tables as stages
from anchorbook.service.series import riders
from anchorbook.suite.pooled import WITH_SITE
from anchorbook.suite.summary import geometric_mean, losses
from anchorbook.suite.tables import RECIPES

plots.use_style()
tables, series = as_list(tables), as_list(series)


def say(text):
    print(textwrap.fill(str(text), 80))


# %% [markdown]
# ## Known sites
#
# We build a market from 19 other stations, using their daily riders in the three years before. The only input column is
# the date, from which the library derives the weekday and the season.
#
# A *known* site is one whose rows helped to build the market. It needs no search: `market.site(name)` returns its
# predictor, which blends the site's own models with a model of all sites. Here are the predictions of three known
# stations for one Tuesday.

# %% tags=["nbval-ignore-output"]
days = riders().rename(columns={"y": "riders"}).sort_values("date", kind="stable")
days = days[days["date"] >= "2010-01-01"]
past = days[(days["site"] != station) & (days["date"] < "2013-01-07")]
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
# ## No labels
#
# Our station is new to the market, and we pretend that nobody has counted its riders yet. Without labels, the search
# knows only how busy stations are in general. So its 90% prediction interval for the same Tuesday is very wide.

# %% tags=["nbval-ignore-output"]
own = days[(days["site"] == station) & (days["date"] >= "2013-01-07")]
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
# updated the predictor with the low counts anyway, so its predictions for the following week were too low, and in
# March that raised a second alarm. They soon recovered, because older labels count for less than recent ones. If you
# know that an event will not recur, leave its rows out of the update. The two counts near zero at the end of June
# raised no alarm, because the rest of that week was normal.
#
# ## Joining the market
#
# By July the station has enough rows to become a known site. `add_site` trains models for it in the way that
# `from_table` trained the other stations' models, and leaves the rest of the market unchanged. We then check the
# station's new predictor on the next four weeks. A higher RMSE than expected is not by itself a drift: the rules for an
# alarm, given below, look at the intervals and at the total count.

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
    assert len(alarms) == 3, "The station has other alarms."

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
# ### Alarms
#
# For a numeric target, `check` reports a drift in any of three cases:
#
# - At least half of the targets lie above their 90% intervals, or at least half lie below them.
# - At least 60% of the targets lie outside their intervals, on either side.
# - The targets' total differs from the predicted total by more than a factor of 1.4, and by far more than noise can
#   explain. For example, if 1,000 riders were predicted, the total must be over 1,400 or under about 710. This case
#   applies only if no target or prediction is negative.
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
    assert (over_rival - 1).abs().max() < 0.05, "The pinball losses differ."

# %% [markdown]
# For a new store, our quantile comes nearer to the promised 95% than the rival's does. For a known one, both are within
# a point of it. With no labels, though, ours is too cautious, and the stock is enough more often than it needs to be.
# The two methods' pinball losses are within 5% of each other.
