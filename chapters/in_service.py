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
# After a site's first predictions, new labels arrive, the site may change, and in time it has enough rows to join the
# market. This chapter follows one station of Chicago's trains through those steps, and then measures them on many more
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
# We have three years of daily riders at 19 stations, in `past.csv`. The only input is the date. Our station is new, and
# has counted its riders for two weeks.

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
# `run` builds the market, predicts the next four weeks, and promises an error. Where it says how far "off" the
# predictions are, that is the root mean squared error (RMSE).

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
# The rest of the chapter works in Python. A *known* site is one whose rows helped to build the market. It needs no
# search: `market.site(name)` returns its predictor, which blends the site's own models with a model of all sites.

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
# corrects each model by its recent errors at the site. We call that correction the site's *level*. For example, if the
# station has lately had 10% more riders than a model says, that model's predictions are raised by 10%.
#
# The market learns in a rehearsal how fast old rows fade from the level, and whether a trend helps. It trains its
# models again without the last quarter of each site's rows, and predicts those rows from up to 24 starting points, or
# *origins*. The rehearsal also shows how errors grow with the distance from the origin, and the intervals widen
# accordingly.
#
# The market stores a level only for known sites. A new site's level is learned from its labels.

# %% [markdown]
# ## Choosing rows to label
#
# Suppose that nobody has counted our station's riders yet. The search then knows only how busy stations are in general,
# so its 90% interval is very wide.

# %% tags=["nbval-ignore-output"]
january, spring, summer = own[:28], own[28:175], own[175:203]
predictor = market.search(january[["date"]]).predictor
low, high = predictor.predict_interval(tuesday)[0]
print(f"Between {low:,.0f} and {high:,.0f} riders")

# %% [markdown]
# We can afford to count on five of the next 28 days. `suggest` chooses the days whose labels would remove the most
# uncertainty. `update` then returns a predictor that has learned from them, and needs no market.

# %% tags=["nbval-ignore-output"]
chosen = january.iloc[predictor.suggest(january[["date"]], n=5)]
predictor = predictor.update(chosen[["date"]], chosen["riders"])
print(", ".join(chosen["date"].dt.strftime("%a %d %b")))

# %% [markdown]
# `explain` divides each prediction into three parts. `market` is what the market expects of any station, `level` is how
# far this station lies from that on average, and `labels` is the rest of what the labels taught. The column `quantile`
# should be exceeded on only one day in twenty.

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
# From now on, riders are counted every day. Each week we call `check`, which raises an *alarm* if the site has
# *drifted*, or changed more than the predictions allowed for. We call `update` every week too, but after the check,
# since rows that a predictor has learned from would flatter it. The code prints the alarms.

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
# updated with the low counts anyway, so the following week's predictions were too low. If you know that an event will
# not recur, leave its rows out of the update. The two counts near zero in late June raised no alarm, because the rest
# of that week was normal.
#
# ## Joining the market
#
# By July the station has enough rows to become a known site. `add_site` trains its models, and we check its new
# predictor on the next four weeks. We keep the unusual days among its rows, which makes the expected error large.

# %% tags=["nbval-ignore-output"]
market.add_site(spring, station)
say(market.site(station).check(summer[["date"]], summer["riders"]))

# %% [markdown]
# ## On many sites
#
# We measure three of these steps on [the eighteen tables](many_tables.ipynb#the-experiment), in markets that were
# trained on the known sites' rows. We designed the methods on the nine *development* tables, `baseball` to `votes`, and
# then ran them on the nine *reported* ones.

# %% tags=["hide-input", "nbval-ignore-output"]
run = Run.of("in_service", globals())

# %% [markdown]
# The first four columns are ratios of losses, so a ratio under 1 favours the method that is named first. The top two
# rows are geometric means, and a dash marks a table of classes, which has no intervals.
#
# Known site / rival
# : We hold out a random fifth of each known site's rows, and predict them with `market.site`. The rival is LightGBM
#   with the site. "Coverage" is the share of those rows inside their 90% intervals.
#
# Chosen / random
# : A new site labels either ten rows that `suggest` chose, or 10 or 20 random ones.
#
# Updated / fresh
# : A predictor starts with no labels, and is updated to 5, 20 and 80. We compare it with a fresh search on the same
#   labels.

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
# **A known site roughly ties with the rival**, at {glue:text}`known_over_rival` over all tables, though the rival is
# clearly better on `jobs`, `riders` and `storms`. **Chosen labels are worth only a little more than random ones.** On
# most of the reported tables, they gain nothing. **An update is as good as a fresh search.**
#
# ### A month ahead
#
# We test the level on weekly units of [M5 and PFS](reference/data.md) by store and department, on daily `riders`, and
# on the homes sold each month in `texas`. From each of six origins near a table's end, we build the market again and
# predict the next month. A fifth of the sites are new, and have only their last month as labels, or their last four
# rows. The method was designed on earlier origins or, for PFS, on other sites.
#
# The known sites have three rivals: their mean over that last month, their value a year earlier, and a forecaster. PFS
# is too short for the second, and uses the first in its place. The forecaster is one LightGBM model of all sites, which
# reads each site's last values, moving means and values of earlier years.
#
# The first three columns divide the known sites' mean RMSE by each rival's. "Promised / real" divides the error that
# `run` would print by the real one, as a median over the sites.

# %% tags=["hide-input"]
forecasts = run.table(ahead.Ahead, ahead.Forecasters)
if len(forecasts):
    month = ahead.summary(forecasts)
    shown = {
        **{f"Ours / {rival}": ratio for rival, ratio in month["loss"].items()},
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
    assert month.loc["riders", ("expected", "new")] < 0.9, "It is not too low."

# %% [markdown]
# **Known sites beat both simple rivals on every table.** The forecaster is better on M5 and `texas`, and our loss is
# {glue:text}`over_lags` times its loss as a geometric mean. New sites' intervals are too narrow on those two tables,
# and the promised error is over a quarter too high on PFS. It is somewhat too low for new stations of `riders`.
#
# ### Alarms
#
# For a numeric target, `check` reports a drift in any of three cases:
#
# - At least half of the targets lie above their 90% intervals, or at least half lie below them.
# - At least 60% of the targets lie outside their intervals.
# - The targets' total differs from the predicted total by more than a factor of 1.4, and by far more than noise can
#   explain. This applies only if no value is negative.
#
# For classes, it compares the count of each class, and the log loss, with what the probabilities imply.
#
# We test the alarms on three daily series: `riders`, a grocer's `takings`, and `departures` from New York. Four known
# and four new sites of each are checked and updated every 14 days, twelve times. The rules were chosen on other sites.
# Every alarm on the real targets counts as false. We also repeat each check with halved targets, which it should
# notice.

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
# The takings come from a small sample of households, so a drop there can be mistaken for noise.
#
# ### Stock levels
#
# A store that wants enough stock in 19 weeks out of 20 should stock the 95% quantile of its sales. We test
# `predict_quantiles` on the weekly units of 32 products. The market has the first 39 weeks of ten stores, and predicts
# the rest of the year for four of those and four new ones.
#
# The *pinball loss* charges 0.95 for each unit that the stock falls short, and 0.05 for each that is left over. The
# rival is LightGBM with the site, trained to minimise that loss.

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
# For a new store, our stock comes nearer to the promised 95% than the rival's does. But the rival's pinball loss is
# lower in every case, by up to 6%.
