"""Dates' cycles, and times and numbers that come in other forms."""

import datetime
import warnings

import numpy as np
import pandas as pd
import pytest
from toys import QUICK, assert_same_numbers, plain_sites, rmse

import anchorware as aw
from anchorware._data import Dataset, Schema, cycles_in


def market_of(table, **options):
    return aw.Market.from_table(table, "y", "site", "regression", **QUICK | options)


@pytest.mark.parametrize(
    "step, count, cycles",
    [
        ("h", 48, ()),
        ("h", 100, ("hour",)),
        ("h", 600, ("hour", "weekday")),
        ("D", 15, ()),
        ("B", 100, ("weekday",)),
        ("D", 600, ("weekday", "season")),
        ("W", 100, ("season",)),
        ("MS", 40, ("month",)),
        ("MS", 12, ()),
        ("YS", 30, ()),
    ],
)
@pytest.mark.parametrize("zone", [None, "Europe/Berlin"])
def test_dates_give_the_cycles_that_they_span_and_resolve(step, count, cycles, zone):
    dates = pd.Series(pd.date_range("2023-01-02", periods=count, freq=step, tz=zone))
    assert cycles_in(dates) == cycles


def test_cycles_follow_the_local_clock_through_summer_time():
    hours = pd.DataFrame({"at": pd.date_range("2024-03-01", periods=1500, freq="h", tz="CET")})
    points = pd.DataFrame(Dataset.read(Schema.of(hours), hours).X[:, 1:3])
    assert (points.groupby(hours["at"].dt.hour).nunique() == 1).all(axis=None)


@pytest.mark.parametrize("form", ["feature", "time", "text", "period"])
def test_a_weekly_pattern_carries_into_the_future(form):
    table = plain_sites(4, 210)
    days = pd.Series(np.tile(pd.date_range("2023-01-02", periods=210), 4))
    table["y"] += 10 * (days.dt.dayofweek >= 5)
    forms = {"text": days.dt.strftime("%Y-%m-%d"), "period": days.dt.to_period("D")}
    table["day"] = forms.get(form, days)
    is_early, is_new = table.index % 210 < 170, table["site"] == 0
    market = market_of(table[is_early & ~is_new], time="day" if form == "time" else None)
    later = table[~is_early & is_new]
    assert rmse(market.search(later.drop(columns="y")).predict(later), later["y"]) < 1


@pytest.mark.parametrize("family", ["linear", "lightgbm", "mlp"])
def test_no_model_follows_a_trend_beyond_its_dates(family):
    table = plain_sites(2, 100).assign(
        day=np.tile(pd.date_range("2020", periods=100, freq="7D"), 2)
    )
    table["y"] += 0.05 * (table.index % 100)
    market = market_of(table, families=[family], models_per_group=1)
    model, rows = market.model(f"0/{family}-1"), table[:50]
    # A whole number of weeks and, nearly, of years keeps the place in every cycle.
    soon, late = (rows.assign(day=rows["day"] + pd.Timedelta(weeks=w)) for w in (1461, 2922))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # that the dates are wild
        assert rmse(model.predict(soon), model.predict(late)) < 0.05
        assert abs(model.predict(late).mean() - table["y"].mean()) < 2


def clock(minutes):
    return [datetime.time(m // 60, m % 60) for m in minutes]


@pytest.mark.parametrize(
    "write",
    [
        clock,
        lambda minutes: [f"{m // 60}:{m % 60:02}" for m in minutes],
        lambda minutes: pd.Period("2020-01", "M") + minutes.to_numpy(),
    ],
)
def test_clock_times_and_periods_keep_their_order(write, tmp_path):
    table = plain_sites(4)
    table["depth"] = write((table["depth"] * 143).astype(int))
    new = table[table["site"] == 0]
    market_of(table[table["site"] > 0]).save(tmp_path)
    found = aw.Market.open(tmp_path).search(new[["price", "depth"]])
    assert rmse(found.predict(new), new["y"]) < 1


def test_decimals_held_as_text_are_read_as_numbers():
    table = plain_sites(4)
    new, known = table[table["site"] == 0], table[table["site"] > 0]
    texts = known["depth"].astype(str).mask(known.index % 50 == 0, " ")
    with pytest.warns(UserWarning, match="'depth' is text.* read as numbers"):
        market = market_of(known.assign(depth=texts))
    assert rmse(market.search(new[["price", "depth"]]).predict(new), new["y"]) < 1


@pytest.mark.parametrize(
    "pattern, look",
    [("{}", "numbers"), ("{},5", "numbers"), ("${}.00", "numbers"), ("{} kg", "numbers")]
    + [("{}/03/2024", "times"), ("{}.3.2024", "times"), ("{} Mar 2024", "times")],
)
def test_text_with_two_readings_draws_a_message(pattern, look):
    table = plain_sites(2, 60)
    table["other"] = [pattern.format(1 + at % 28) for at in table.index]
    with pytest.warns(UserWarning, match=f"'other' is text that looks like {look}"):
        market_of(table)
    with pytest.warns(UserWarning, match=f"'other' is text that looks like {look}"):
        aw.Market(table[["other"]], "regression")


@pytest.mark.filterwarnings("error")
def test_codes_draw_no_message():
    numbers = np.arange(280) % 28
    codes = pd.DataFrame({"zip": [f"{n:05}" for n in numbers], "kind": numbers.astype(str)})
    codes["weight"] = np.arange(280.0)
    assert aw.Market(codes.astype({"kind": "category"}), "regression").encode(codes).shape[1] == 57


@pytest.mark.parametrize("trained, given", [(None, "Europe/Berlin"), ("America/Chicago", None)])
def test_a_zone_on_one_side_only_means_the_local_clock(trained, given):
    def model(rows):
        return 10.0 * (rows["day"].dt.dayofweek >= 5)

    days = pd.date_range("2024-01-01", periods=140)
    X, rows = (pd.DataFrame({"day": days.tz_localize(zone)}) for zone in (trained, given))
    market = aw.Market(X, "regression", spec_size=10)
    market.add(model, X)
    assert_same_numbers(market.encode(rows), market.encode(X))
    with pytest.warns(UserWarning, match="'day' has .*time zone"):
        np.testing.assert_allclose(market.search(rows).predict(rows), model(rows), atol=1e-6)


@pytest.mark.parametrize("trained, given", [("Asia/Kolkata", "UTC"), ("UTC", "America/Lima")])
def test_utc_and_a_named_zone_mean_the_same_instant(trained, given):
    X = pd.DataFrame({"at": pd.date_range("2024", periods=900, freq="h", tz=trained)})
    market = aw.Market(X, "regression")
    elsewhere = X.assign(at=X["at"].dt.tz_convert(given))
    assert_same_numbers(market.encode(elsewhere), market.encode(X))


def mornings(site, zone, first, days):
    at = pd.date_range(first, periods=24 * days, freq="h", tz=zone)
    y = 30.0 * (at.hour == 8) + np.random.default_rng(0).normal(0, 0.5, len(at))
    return pd.DataFrame({"site": site, "at": at, "y": y})


@pytest.mark.filterwarnings("ignore:.*both are taken to show the local")
@pytest.mark.parametrize("time", [None, "at"])
@pytest.mark.parametrize("form", ["file", "text", "frame"])
@pytest.mark.parametrize(
    "zones, first",
    [
        (["Europe/Berlin"] * 2, "2024-03-10"),
        (["Europe/London"] * 2, "2024-03-10"),
        (["Europe/Berlin"] * 2, "2024-03-24"),
        (["America/New_York", "Asia/Kolkata"], "2024-03-03"),
    ],
)
def test_a_morning_peak_follows_each_rows_own_clock(zones, first, form, time, read, tmp_path):
    def given(rows):
        if form == "file":
            return read(rows.to_csv(index=False))
        return rows.astype({"at": str}) if form == "text" else rows

    known = pd.concat([mornings(n, zone, first, 14) for n, zone in enumerate(zones)])
    market_of(given(known.reset_index(drop=True)), time=time).save(tmp_path / "market")
    for site, zone in enumerate(zones):
        later = given(mornings(site, zone, "2024-04-08", 2))
        predictor = aw.Market.open(tmp_path / "market").site(site)
        assert rmse(predictor.predict(later), later["y"]) < 2.5
        assert predictor.predict(later.iloc[8].to_dict()) > 20


@pytest.mark.parametrize("zone", [None, "+09:00", "Europe/Berlin"])
def test_an_afternoon_has_the_weekday_of_its_own_day(zone):
    days = pd.date_range("2024-03-01", periods=60)
    market = aw.Market(pd.DataFrame({"day": days.tz_localize(zone)}), "regression")
    early, late = (
        market.encode(pd.DataFrame({"day": (days + pd.Timedelta(hours=h)).tz_localize("-05:00")}))
        for h in (0, 23)
    )
    assert_same_numbers(late[:, 1:], early[:, 1:])
    assert_same_numbers(early, market.encode(pd.DataFrame({"day": days})))


def test_a_users_model_of_winter_hours_gets_summers_as_they_are_written():
    X, summer = (mornings(0, zone, "2024-03-10", 5)[["at"]] for zone in ("+01:00", "+02:00"))
    market = aw.Market(X, "regression", spec_size=10)
    market.add(lambda rows: 1.0 * rows["at"].dt.hour, X)
    found = market.search(summer, summer["at"].dt.hour, "validate")
    assert found.predict(summer).tolist() == summer["at"].dt.hour.tolist()


def test_utc_beside_an_offset_draws_a_message():
    X, rows = (mornings(0, zone, "2024-03-10", 5)[["at"]] for zone in ("UTC", "+02:00"))
    market = aw.Market(X, "regression", spec_size=10)
    market.add(lambda rows: np.zeros(len(rows)), X)
    with pytest.warns(UserWarning, match="is in UTC\\+02:00 and the market's was in UTC"):
        market.search(rows)


def test_a_backtest_takes_two_zones_and_refuses_two_kinds_of_time():
    first, second = (own for _, own in plain_sites(2, 60).groupby("site"))
    days = [pd.date_range("2024", periods=60, tz=zone) for zone in ("UTC", "Asia/Kolkata")]
    table = pd.concat([first.assign(at=days[0]), second.assign(at=days[1])])
    assert len(aw.backtest(table, "y", "site", "regression", [0], "at", **QUICK).table) == 6
    tables = {"a": first.assign(at=days[0]), "b": second.assign(at=range(60))}
    with pytest.raises(ValueError, match="'at' holds dates in one table and numbers"):
        aw.backtest(tables, "y", "site", "regression", [0], "at", **QUICK)


@pytest.mark.parametrize("value", ["radio", pd.Timestamp("2024-05-01"), 3.0])
def test_a_column_that_no_site_filled_takes_any_value_and_is_named(value):
    table = plain_sites(4).assign(campaign=np.nan)
    new = table[table["site"] == 0]
    found = market_of(table[table["site"] > 0]).search(new.drop(columns="y"))
    with pytest.warns(UserWarning, match="'campaign' was empty in all"):
        predicted = found.predict(new.assign(campaign=value))
    assert rmse(predicted, new["y"]) < 1
