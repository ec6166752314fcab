"""Markets whose learnwares have different columns, and users with any overlapping set."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import stats
from sklearn.linear_model import LinearRegression
from sklearn.metrics.pairwise import rbf_kernel
from toys import assert_same_numbers, from_sites, rmse

import anchorware as aw
from anchorbook.insides import catalogue_of, schema_of
from anchorbook.server import serving
from anchorware._data import describe
from anchorware._select.own_columns import f_test, that_explain

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

QUIET = {"n_jobs": 1, "progress": False, "families": ["linear"]}
LAYOUTS = {
    "north": ["age", "miles", "size"],
    "south": ["age", "size", "power"],
    "west": ["miles", "fuel"],
}


def cars(n, seed):
    """Miles follow age closely, and power follows size."""
    rng = np.random.default_rng(seed)
    age, size, boost = rng.normal(size=(3, n))
    table = pd.DataFrame(
        {
            "age": age,
            "miles": 5e4 + 1e4 * (age + 0.2 * rng.normal(size=n)),
            "size": size,
            "power": 100 + 20 * (size + 0.2 * rng.normal(size=n)),
            "fuel": rng.choice(["petrol", "diesel"], n),
            "boost": boost,
        }
    )
    return table.assign(
        y=40 - table["miles"] / 4e3 + table["power"] / 10 + 0.1 * rng.normal(size=n)
    )


TABLE, USER, NEW = cars(600, 0), cars(30, 1), cars(300, 2)
FOUR = ["age", "miles", "size", "power"]


def lacking(match="lacks the columns"):
    return pytest.warns(UserWarning, match=match)


@pytest.fixture(scope="module")
def whole():
    return from_sites(TABLE[[*FOUR, "y"]].assign(site=np.arange(600) % 3))


@pytest.fixture(scope="module")
def mixed():
    tables = {name: cars(300, n + 3)[[*own, "y"]] for n, (name, own) in enumerate(LAYOUTS.items())}
    return aw.Market.from_tables(tables, "y", "regression", 2, **QUIET)


@pytest.mark.parametrize("n_labels", [0, 3, 30])
def test_missing_inputs_are_filled_from_what_they_follow(n_labels, whole, tmp_path):
    X = USER[["size", "age"]]
    with lacking(r"\['miles', 'power'\], so they are filled"):
        found = whole.search(X[:n_labels], USER["y"][:n_labels], X_unlabelled=X)
    # The best possible is 0.65, and the mean in their place gives 3.2.
    assert rmse(found.predict(NEW), NEW["y"]) < 0.9 and "filled: miles, power" in repr(found)
    found.predictor.save(tmp_path / "found")
    again = aw.Predictor.load(tmp_path / "found")
    assert_same_numbers(again.predict_interval(NEW), found.predict_interval(NEW))
    with pytest.raises(ValueError, match=r"lacks the columns \['age'\]"):
        found.predict(NEW[["size"]])


def test_a_fill_is_the_regression_on_the_weighted_points():
    seen = []
    market = aw.Market(TABLE[FOUR], "regression")
    market.add(lambda rows: seen.append(rows) or rows["miles"], TABLE[FOUR])
    with lacking():
        market.search(NEW[["age", "size"]][:200])
    given = max(seen, key=len)
    line = LinearRegression().fit(TABLE[["age", "size"]], TABLE["miles"])
    assert (
        rmse(given["miles"], line.predict(NEW[["age", "size"]][:200])) < 0.1 * TABLE["miles"].std()
    )
    assert list(given) == FOUR and (given["age"] == NEW["age"][:200]).all()


def test_dropping_coordinates_gives_the_specification_of_fewer_columns(whole):
    spec = aw.RKME.fit(whole.encode(TABLE[::3]), gamma=whole.gamma, min_rows=1)
    rows = whole.encode(TABLE[::3][["age", "size"]])
    kept = [any((c == own).all() for own in rows.T) for c in whole.encode(TABLE[::3]).T]
    dropped = aw.RKME(spec.points[:, kept], spec.weights, spec.gamma)
    exact = rbf_kernel(rows, gamma=spec.gamma).mean(axis=0)
    assert np.abs(dropped.evaluate(rows) - exact).max() < 0.03 * exact.max()


def test_a_typing_error_is_suggested_and_not_applied(whole):
    with lacking("perhaps {'mile': 'miles'}"):
        found = whole.search(USER[[*FOUR, "y"]].rename(columns={"miles": "mile"}), USER["y"])
    uses = found.columns.fillna("").to_numpy().tolist()
    assert uses[-3:] == [
        ["miles", "", "filled", "mile"],
        ["", "mile", "extra", ""],
        ["", "y", "unused", ""],
    ]
    with pytest.raises(ValueError, match="No learnware shares a column"):
        whole.search(USER[["boost"]], USER["y"])


def test_the_local_part_reads_extra_columns_but_no_copy_of_the_target(whole):
    def boosted(table):
        y = table["y"] + 4 * table["boost"]
        return table.assign(y=y, log_y=np.log(y), row=range(len(y)), code=y.astype(str))

    user, new = boosted(cars(60, 1)), boosted(NEW)
    with lacking():
        found = whole.search(user.drop(columns="power"), user["y"].to_numpy())
    assert set(found.columns.query("use == 'extra'")["yours"]) == {"fuel", "boost"}
    assert rmse(found.predict(new), new["y"]) < 1.2
    with pytest.warns(UserWarning, match=r"does not have the columns \['boost'\]"):
        found = whole.search(user, user["y"])
    assert rmse(found.predict(new), new["y"]) < 1
    for without in (new[FOUR], new[FOUR].to_numpy()):
        with pytest.warns(UserWarning, match="'boost' is empty"):
            assert rmse(found.predict(without), NEW["y"]) < 1


def test_extra_columns_that_explain_nothing_change_nothing(whole):
    with_more, without = (whole.search(X, USER["y"]) for X in (USER, USER[FOUR]))
    assert_same_numbers(with_more.predict(NEW[FOUR]), without.predict(NEW[FOUR]))
    assert repr(with_more) == repr(without)


def test_tables_that_differ_make_one_market(mixed):
    assert mixed.table.groupby("table")["columns"].first().map(set).to_dict() == {
        name: set(own) for name, own in LAYOUTS.items()
    }
    view = mixed.examine(USER, USER["y"])
    assert [view.spec(f"{name}/linear-1").points.shape[1] for name in LAYOUTS] == [3, 3, 3]
    assert mixed.generalist == "pooled" and np.isfinite(mixed.divergences()).all(axis=None)
    assert rmse(mixed.search(USER, USER["y"]).predict(NEW), NEW["y"]) < 0.6
    with lacking("leaves out 2 learnwares"):
        found = mixed.search(USER[["age", "size"]], USER["y"])
    assert rmse(found.predict(NEW), NEW["y"]) < 0.9


@pytest.mark.parametrize(
    "method", ["anchor", "traversal", "certified", "validate", "one-best", "anchors-only"]
)
def test_the_papers_methods_use_the_learnwares_whose_columns_the_user_has(method, mixed, tmp_path):
    with lacking("leaves out 2 learnwares"):
        found = mixed.search(USER[FOUR], USER["y"], method)
    assert found.left_out == 2 and "leaves out 2" in repr(found)
    assert not found.examined["name"].str.startswith("west").any()
    assert rmse(found.predict(NEW), NEW["y"]) < 0.8
    found.predictor.save(tmp_path / "found")
    assert_same_numbers(aw.Predictor.load(tmp_path / "found").predict(NEW), found.predict(NEW))
    with pytest.raises(ValueError, match="Every learnware needs one of them"):
        mixed.search(USER[["age"]], USER["y"], method)


def test_such_a_market_is_saved_and_read_from_a_url(mixed, tmp_path):
    mixed.save(tmp_path / "market")
    with serving(tmp_path / "market") as (url, log):
        opened = aw.Market.open(url, cache=tmp_path / "cache")
        assert len(log) == 2
        expected, given = (m.search(USER, USER["y"]).predict(NEW) for m in (mixed, opened))
        pd.testing.assert_frame_equal(opened.table, mixed.table)
    np.testing.assert_allclose(given, expected)


def fitted(columns, table=TABLE):
    return LinearRegression().fit(table[columns], table["y"])


def test_add_takes_fewer_more_and_renamed_columns(tmp_path):
    market = aw.Market(TABLE[["age", "miles"]], "regression", spec_size=20)
    own = TABLE.rename(columns={"miles": "km"})
    network = torch.nn.Linear(2, 1).double()
    models = {
        "first": (fitted(["miles", "age"]), TABLE, None),
        "fewer": (fitted(["age"]), TABLE[["age"]], None),
        "more": (fitted(["power", "miles"]), TABLE, None),
        "renamed": (fitted(["size", "km"], own), own[["size", "km"]], {"km": "miles"}),
        "nameless": (network, TABLE[["boost", "age"]], None),
    }
    for name, (model, X, columns) in models.items():
        market.add(model, X, name, columns=columns)
    market.specify(TABLE[["size"]]).save(tmp_path / "spec.json")
    market.add(fitted(["size"]), spec=aw.RKME.load(tmp_path / "spec.json"), name="by file")
    assert market.table["columns"].map(" ".join).tolist() == [
        *("age miles", "age", "miles power", "miles size", "age boost", "size")
    ]
    market.save(tmp_path / "market")
    for each in (market, aw.Market.open(tmp_path / "market")):
        view, rows = each.examine(NEW, NEW["y"]), NEW.assign(km=NEW["miles"])
        for name in ("first", "fewer", "more", "renamed", "by file"):
            model = each.model(name)
            np.testing.assert_allclose(
                view.outputs(name)[:, 0], model.predict(rows[model.feature_names_in_])
            )
        expected = network(torch.tensor(NEW[["boost", "age"]].to_numpy().copy())).detach()
        np.testing.assert_allclose(view.outputs("nameless"), expected)
        assert each.search(USER, USER["y"]).table["name"][0] == "more"


def test_a_refused_model_brings_no_column_and_a_doubtful_one_a_warning():
    market = aw.Market(TABLE[["age", "miles"]], "regression", spec_size=10)
    with pytest.raises(ValueError, match="failed"):
        market.add(LinearRegression(), TABLE[["age", "size"]])
    market.add(fitted(["age", "miles"]), TABLE)
    assert market.search(USER, USER["y"], "anchor").columns["market"].count() == 2
    own = TABLE.rename(columns={"miles": "mileage"})
    with pytest.warns(UserWarning, match="columns={'mileage': 'miles'}"):
        market.add(fitted(["age", "mileage"], own), own)
    own = TABLE.assign(miles=TABLE["miles"] / 1000)
    with pytest.warns(UserWarning, match="'miles' is typically 49.* change of unit"):
        market.add(fitted(["miles"], own), own[["miles"]])


def test_two_writers_bring_the_same_new_column(tmp_path):
    first = aw.Market(TABLE[["age"]], "regression", spec_size=20, min_rows=1)
    first.add(fitted(["age"]), TABLE[["age"]])
    first.save(tmp_path)
    second, strong = aw.Market.open(tmp_path), TABLE[TABLE["power"] > 110]
    first.add(fitted(["size", "power"]), TABLE, "ours")
    second.add(fitted(["power", "miles"], strong), strong, "theirs", tags={"kind": "strong"})
    first.save(tmp_path)
    second.save(tmp_path)
    merged = aw.Market.open(tmp_path)
    assert merged.table["kind"].notna().tolist() == [False, False, True]
    theirs, again = catalogue_of(merged)["theirs"], merged.specify(strong[["power", "miles"]])
    points = schema_of(merged).only(["power", "miles"]).carried(theirs.spec.points, theirs.schema)
    assert replace(again, points=points, weights=theirs.spec.weights).distance(again) < 0.1
    assert rmse(merged.search(USER, USER["y"]).predict(NEW), NEW["y"]) < 0.3


def test_targets_in_other_currencies_are_recalibrated_from_a_few_labels():
    rates = {"pounds": 1, "rupees": 100, "lakhs": 1e-3}
    tables = {
        name: cars(300, n)[[*FOUR, "y"]].eval(f"y = y * {rate}")
        for n, (name, rate) in enumerate(rates.items())
    }
    with pytest.warns(UserWarning, match="target is about 0.03.* in 'lakhs'"):
        market = aw.Market.from_tables(tables, "y", "regression", 1, **QUIET)
    found = market.search(USER[FOUR][:4], 5000 * USER["y"][:4])
    assert rmse(found.predict(NEW) / 5000, NEW["y"]) < 0.5
    with pytest.warns(UserWarning, match="several units"):
        market.search(USER)


def test_tables_are_split_and_their_columns_checked():
    north = TABLE[["miles", "fuel", "y"]].assign(shop=np.arange(600) % 2)
    south = NEW[["miles", "fuel", "y"]].assign(
        miles=NEW["miles"] / 1000, fuel=NEW["fuel"].str.title()
    )
    tables = {"north": north, "south": south.rename(columns=str.upper)}
    with pytest.warns(UserWarning, match="'miles' runs from about 3.* in 'south', but"):
        market = aw.Market.from_tables(tables, "y", "regression", 1, split="shop", **QUIET)
    assert market.table["name"].tolist() == [
        "north/0/linear-1",
        "north/1/linear-1",
        "south/linear-1",
    ]
    assert market.encode(north).shape[1] == 3
    with pytest.raises(ValueError, match=r"The table 'south' lacks the columns \['y'\]"):
        aw.Market.from_tables({"south": NEW[FOUR]}, "y", "regression")


def test_classes_with_other_columns():
    def graded(table):
        return table.assign(y=np.where(table["y"] > 37.5, "dear", "cheap"))

    tables = {
        name: graded(cars(300, n + 3))[[*own, "y"]] for n, (name, own) in enumerate(LAYOUTS.items())
    }
    market, user = aw.Market.from_tables(tables, "y", "classification", 1, **QUIET), graded(USER)
    with lacking():
        found = market.search(user[["power", "miles", "boost"]][:8], user["y"][:8])
    assert (found.predict(NEW) == graded(NEW)["y"]).mean() > 0.85


def test_columns_of_other_names_are_mapped_by_their_correlations(whole):
    def foreign(table):
        return pd.DataFrame({"p": table["power"] / 7, "q": table["miles"] * 1.6})

    with lacking():
        found = whole.search(foreign(USER), USER["y"], map_columns="spearman")
    pairs = found.columns.query("use == 'mapped'").set_index("yours")["market"]
    assert pairs["p"] in ("power", "size") and pairs["q"] in ("miles", "age")
    assert rmse(found.predict(foreign(NEW)), NEW["y"]) < 0.6


def test_columns_are_mapped_by_your_own_function(whole):
    def mismatch(X_source, y_source, X_target, y_target):
        source, target = (
            pd.DataFrame(X).corrwith(pd.Series(y)).to_numpy()
            for X, y in [(X_source, y_source), (X_target, y_target)]
        )
        return np.abs(target[:, None] - source)

    def pairs(method):
        foreign = pd.DataFrame({"p": USER["power"], "q": USER["miles"]})
        with lacking():
            found = whole.search(foreign, USER["y"], map_columns=method)
        return found.columns.query("use == 'mapped'").set_index("yours")["market"].to_dict()

    assert pairs(mismatch) == pairs("pearson") != pairs(lambda *tables: -mismatch(*tables))


def test_the_catalogue(tmp_path):
    market = aw.Market(TABLE[FOUR], "regression", spec_size=10)
    for number, region in enumerate(["north", "south", "south", "west"]):
        part = TABLE[number::4]
        market.add(
            fitted(FOUR, part), part, f"m{number}", tags={"region": region, "year": 2020 + number}
        )
    market.recluster(2)
    market.save(tmp_path)
    for method in ("auto", "anchor", "certified"):
        where = {"region": ["south", "west"], "year": [2020, 2022, 2023]}
        found = aw.Market.open(tmp_path).search(USER, USER["y"], method, where=where)
        assert set(found.examined["name"]) == {"m2", "m3"} and found.models_run == 2
    with pytest.raises(ValueError, match="No learnware has the tags .*'north', 'south'"):
        market.search(USER, USER["y"], where={"region": "North"})
    with pytest.raises(ValueError, match="failed"):
        market.add(LinearRegression(), TABLE[FOUR], "m1", replace=True)
    assert market.model("m1").n_features_in_ == 4
    market.add(newer := fitted(["age"]), TABLE[["age"]], "m1", replace=True)
    market.save(tmp_path)
    opened = aw.Market.open(tmp_path)
    assert market.model("m1") is newer and opened.model("m1").n_features_in_ == 1
    assert len(opened) == 4 and opened.table.set_index("name")["region"]["m1"] == "south"


def test_a_model_that_the_market_trained_predicts_from_its_own_columns(mixed):
    assert rmse(mixed.model("north/linear-1").predict(NEW[LAYOUTS["north"]]), NEW["y"]) < 0.5


def test_a_decisive_extra_column_is_found_behind_the_noise_of_poor_models():
    size, outputs, noise = np.random.default_rng(0).normal(size=(3, 12, 1))
    table, targets = pd.DataFrame({"size": size[:, 0]}), size + 0.2 * noise
    column = describe(table["size"], scale=True)
    assert that_explain([column], table, targets, 5 * outputs) == [column]
    assert that_explain([column], table, 5 * outputs + noise, 5 * outputs) == []


def test_the_f_test_of_a_column_agrees_with_the_t_test_of_its_partial_correlation():
    column, given, noise = np.random.default_rng(1).normal(size=(3, 20))
    errors = 0.4 * column + given + noise
    rest = [v - np.polyval(np.polyfit(given, v, 1), given) for v in (column, errors)]
    r = np.corrcoef(rest)[0, 1]
    chance = f_test(column[:, None], errors[:, None], given[:, None])
    assert chance == pytest.approx(2 * stats.t.sf(abs(r) * (17 / (1 - r**2)) ** 0.5, 17))


@pytest.mark.parametrize("effect", [lambda t: (t / 10) ** 2, lambda t: -abs(t / 5)])
def test_an_extra_column_is_used_if_its_effect_dips_or_peaks_in_the_middle(effect):
    """Heating and cooling both use power, so a line in the temperature explains nothing."""

    def homes(seed, n):
        rng = np.random.default_rng(seed)
        rows = pd.DataFrame({"site": seed, "area": rng.normal(size=n)})
        rows["temperature"] = rng.uniform(0, 40, n)
        return rows.assign(y=2 * rows.area + effect(rows.temperature - 20) + rng.normal(0, 0.3, n))

    table = pd.concat(homes(site, 200) for site in range(5)).drop(columns="temperature")
    market = aw.Market.from_table(table, "y", "site", "regression", 1, **QUIET)
    for user in (homes(seed, 400) for seed in range(40, 45)):
        with pytest.warns(aw.AnchorwareWarning, match="explain some of its errors"):
            found = market.search(user[:80], user.y[:80])
        assert rmse(found.predict(user[80:]), user.y[80:]) < 0.6  # 1.2 without it, and 0.3 at best


def resales(seed, n):
    """Resale prices are proportional to the price when new, which only the user has."""
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame({"site": seed, "age": rng.uniform(0, 10, n)})
    rows["new"] = rng.lognormal(2, 0.8, n)
    return rows.assign(y=rows.new * np.exp(-0.1 * rows.age + rng.normal(0, 0.05, n)))


@pytest.fixture(scope="module")
def dealers():
    table = pd.concat(resales(site, 200) for site in range(5)).drop(columns="new")
    return aw.Market.from_table(table, "y", "site", "regression", 1, link="log", **QUIET)


def with_the_price(market, labelled, **options):
    with pytest.warns(aw.AnchorwareWarning, match="explain some of its errors"):
        return market.search(labelled, labelled.y, **options)


@pytest.mark.parametrize("unit", [1, 1000])
@pytest.mark.parametrize("placeholder", [0, -1])
def test_a_placeholder_for_an_unknown_amount_does_not_bend_its_power(dealers, placeholder, unit):
    def loss(user):
        return rmse(with_the_price(dealers, user[:80]).predict(user[80:]), user.y[80:])

    for user in (resales(seed, 500).eval(f"new = new * {unit}") for seed in range(40, 45)):
        assert loss(user.assign(new=user.new.mask(user.index == 0, placeholder))) < 1.25 * loss(
            user
        )


@pytest.mark.parametrize("placeholder", [0, -1])
def test_the_interval_of_a_placeholder_that_no_label_had_holds_the_target(dealers, placeholder):
    user = resales(40, 300)
    found, is_unknown = (
        with_the_price(dealers, user[:40]),
        (user.index >= 40) & (user.index % 4 == 0),
    )
    rows = user.assign(new=user.new.mask(is_unknown, placeholder))
    assert rows.y.between(*found.predict_interval(rows).T)[is_unknown].mean() > 0.9
    if placeholder < 0:  # no amount is negative, so it is as good as an empty cell
        if_empty = found.predict(user.assign(new=user.new.mask(is_unknown)))
        assert found.predict(rows) == pytest.approx(if_empty, rel=0.2)


def test_a_saved_predictor_reads_placeholders_as_the_search_did(dealers, tmp_path):
    user = resales(40, 120)
    user.loc[[0, 100], "new"], user.loc[[1, 101], "new"] = 0, -1
    (found := with_the_price(dealers, user[:80])).predictor.save(tmp_path / "saved")
    assert aw.Predictor.load(tmp_path / "saved").predict(user) == pytest.approx(found.predict(user))


def test_under_the_log_link_an_extra_amount_acts_as_a_power(dealers):
    for seed in range(10, 15):
        user = resales(seed, 500)
        user.loc[0, ["new", "y"]] *= seed % 2  # a gift is no reason to read prices otherwise
        found = with_the_price(dealers, user[:20], X_unlabelled=user)
        ratios = found.predict(user[1:]) / user.y[1:]
        assert ratios.min() > 1 / 2.5 and ratios.max() < 2.5
