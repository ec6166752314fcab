"""Rows and labels mean what the user meant, or the user is told."""

import threading
import tracemalloc
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars
import pyarrow
import pytest
from sklearn.ensemble import VotingClassifier, VotingRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import cross_val_predict, cross_val_score
from sklearn.utils import get_tags
from toys import assert_same_numbers, from_sites, holding, rmse, site_table

import anchorware as aw
from anchorware._data import find_columns, matches
from anchorware._data.columns import outliers

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

ABC = ["a", "b", "c"]


def regions(n, seed):
    table = site_table(n, seed, 0.1)
    is_north = table.index % 8 < 4
    return table.assign(
        region=np.where(is_north, "North", "South"),
        height=np.random.default_rng(seed).uniform(150, 200, n),
        y=table["y"] + 20 * is_north,
    )


TABLE, USER, NEW = regions(400, 0), regions(60, 1), regions(300, 2)


@pytest.fixture(scope="module")
def market():
    return from_sites(TABLE)


@pytest.fixture(scope="module")
def found(market):
    return market.search(USER, USER["y"])


@pytest.mark.parametrize(
    "convert",
    [
        pyarrow.Table.from_pandas,
        pyarrow.RecordBatch.from_pandas,
        polars.from_pandas,
        lambda table: polars.from_pandas(table).lazy(),
    ],
)
def test_other_libraries_tables_are_matched_by_name(convert, found):
    market, user = from_sites(convert(TABLE)), convert(USER.iloc[:, ::-1])
    for y in (polars.from_pandas(USER["y"]), pyarrow.chunked_array([USER["y"]])):
        predicted = market.search(user, y).predict(convert(NEW.iloc[:, ::-1]))
        np.testing.assert_allclose(predicted, found.predict(NEW))


def test_names_match_without_case_spaces_or_underscores():
    for spelling in ("engine_size", "Engine Size", " ENGINESIZE"):
        assert find_columns(["engineSize"], ["n", spelling], "X") == [spelling]
    with pytest.raises(ValueError, match="several columns"):
        find_columns(["engineSize"], ["engine_size", "Engine Size"], "X")
    with pytest.raises(ValueError, match="lacks"):
        find_columns(["x_1_1"], ["x_11"], "X")


@pytest.mark.parametrize(
    "values, known, expected",
    [
        ([" north", "SOUTH", "east"], ["North", "South"], {" north": "North", "SOUTH": "South"}),
        (["1", "2.0", "TRUE"], [1, 2], {"1": 1, "2.0": 2, "TRUE": 1}),
        ([1234, 7.0, True], ["01234", "7", "true"], {1234: "01234", 7.0: "7", True: "true"}),
        (["A ", "1.10", 1], ["a", "A", "1.1", "01", "001"], {}),
    ],
)
def test_values_match_only_where_that_is_unambiguous(values, known, expected):
    assert matches(values, known) == expected


def test_categories_in_another_spelling_change_nothing(found):
    shouted = NEW.assign(region=NEW["region"].str.upper() + " ")
    assert_same_numbers(found.predict(shouted), found.predict(NEW))


@pytest.mark.parametrize("method", ["auto", "anchor"])
@pytest.mark.parametrize(
    "markets, users",
    [
        ([0, 1, 2], ["0", "1", "2"]),
        (["1", "2", "3"], [1, 2, 3]),
        (["a", "b", "c"], ["A", " b", "c"]),
    ],
)
def test_labels_in_another_spelling_come_back_in_the_users(markets, users, method, tmp_path):
    X, codes = TABLE[ABC], np.digitize(TABLE["a"], [-0.5, 1.5])
    model = LogisticRegression(C=100).fit(X, np.array(markets)[codes])
    y, some = np.array(users)[codes], np.flatnonzero(codes < 2)[:50]
    found = holding(model, X, "classification").search(X.iloc[some], y[some], method)
    found.predictor.save(tmp_path / "found")
    for each in (found, aw.Predictor.load(tmp_path / "found")):
        assert set(each.classes_) == set(users) and (each.predict(X) == y).mean() > 0.9


def test_labels_that_share_nothing_or_are_spelled_twice():
    X, y = TABLE[ABC], np.where(TABLE["a"] > 0, "yes", "no")
    market = holding(LogisticRegression().fit(X, y), X, "classification")
    with pytest.warns(UserWarning, match=r"knows none of your classes: y has \[0, 1\]"):
        market.search(X, (y == "yes").astype(int), "anchor")
    untidy = np.where(X.index % 5 == 0, np.char.upper(y), y)
    assert market.search(X, untidy, "anchor").classes_.tolist() == ["no", "yes"]
    with pytest.warns(UserWarning, match="target 'y' has both"):
        from_sites(TABLE.assign(y=untidy), "classification")
    with pytest.warns(UserWarning, match="taken to be the market's"):
        market.add(LogisticRegression().fit(X, np.char.upper(y)), X)
    assert market.search(X, y, "validate").table["loss"].max() < 0.02


@pytest.mark.parametrize(
    "change, message",
    [
        ({"region": "West"}, "'region' has values that the market does not know, such as 'West'"),
        ({"region": None}, "'region' is empty in"),
        ({"b": np.nan}, "'b' is empty in"),
        ({"height": lambda t: t["height"] / 100}, "'height' is typically 1.7.* change of unit"),
        ({"height": lambda t: t["height"] * 10, "c": np.nan}, "(?=.*'height')(?=.*'c')"),
        (
            {"a": lambda t: t["a"].mask(t.index == 7, 999999)},
            "'a' has the wild value 999,999 in row 7",
        ),
    ],
)
def test_one_warning_names_the_columns_in_doubt(change, message, market, found):
    for use in (found.predict, lambda rows: market.search(rows, rows["y"])):
        with pytest.warns(UserWarning, match=message) as caught:
            use(NEW[:60].assign(**change))
        assert len(caught) == 1 and "anchorware" not in caught[0].filename.split("/")[-2]


def test_a_column_in_doubt_is_named_once_for_labelled_and_unlabelled_rows(market):
    rows = NEW.assign(height=NEW["height"] / 100)
    with pytest.warns(UserWarning, match="change of unit") as caught:
        market.search(rows[:30], rows["y"][:30], X_unlabelled=rows[30:])
    assert [str(warning.message).count("'height'") for warning in caught] == [1]


def test_what_the_market_or_the_labels_have_seen_draws_no_warning(market):
    user = USER.assign(region="West")
    with pytest.warns(UserWarning, match="West"):
        found = market.search(user, user["y"])
    found.predict(user)
    named = TABLE.assign(name=[f"person {n}" for n in range(400)])
    with pytest.warns(UserWarning, match="Left out the column 'name'"):
        without_names = from_sites(named)
    without_names.search(USER.assign(name="someone new"), USER["y"])
    far = TABLE[ABC] + 100
    wider = holding(Ridge().fit(TABLE[ABC], TABLE["y"]), TABLE[ABC])
    with pytest.warns(UserWarning, match="change of unit"):
        wider.add(Ridge().fit(far, TABLE["y"]), far)
    wider.search(far, TABLE["y"]).predict(far)


@pytest.mark.parametrize("method", ["auto", "anchor"])
def test_a_wild_cell_is_named_and_flattens_no_column(method, market):
    def spoiled(table):
        return table.assign(a=table["a"].mask(table.index == 0, 999999))

    with pytest.warns(UserWarning, match="'a' has the wild value 999,999 in row 0"):
        for found in (
            from_sites(spoiled(TABLE)).search(USER, USER["y"], method),
            market.search(spoiled(USER), USER["y"], method),
        ):
            assert rmse(found.predict(NEW), NEW["y"]) < 0.5


def test_a_wild_label_is_named(market):
    with pytest.warns(UserWarning, match="the target has the wild value 1,000,000,000 in row 3"):
        market.search(USER, USER["y"].mask(USER.index == 3, 1e9))
    with (
        pytest.warns(UserWarning, match="Capped or rounded 1 extreme target"),
        pytest.warns(UserWarning, match="target 'y' has the wild value -9,999 in row 3"),
    ):
        from_sites(TABLE.assign(y=TABLE["y"].mask(TABLE.index == 3, -9999)))


@pytest.mark.parametrize("n", [3, 8, 80, 5000])
def test_skewed_and_sparse_numbers_are_seldom_wild(n):
    rng = np.random.default_rng(0)
    samples = [rng.lognormal(0, 1.5, n) * (rng.random(n) < share) for share in [1, 0.2] * 100]
    assert np.mean([outliers(sample).any() for sample in samples]) <= 0.01


def test_labels_in_another_order_than_their_rows(market):
    shuffled = USER["y"].sample(frac=1, random_state=0)
    with pytest.warns(UserWarning, match="y has the same index as X in another order"):
        market.search(USER, shuffled)
    market.search(USER[10:], USER["y"][10:].reset_index(drop=True))


def test_booleans_mixed_with_text_are_categories():
    flag = (TABLE["c"] > 0).astype(object).mask(TABLE["c"] > 1, "unknown")
    table = TABLE.assign(flag=flag, other=(TABLE["b"] > 0).astype("category"))
    assert (
        rmse(from_sites(table).search(table[:60], table["y"][:60]).predict(table), table["y"]) < 0.4
    )


@pytest.fixture(scope="module")
def sizes():
    table = site_table(400, 0, 0.1)
    labels = np.array(["low", "mid", "top"])[np.digitize(table["y"], [-1, 1])]
    return from_sites(table.assign(y=labels), "classification"), table[ABC], labels


def test_a_classifiers_classes_are_those_of_y(sizes):
    market, X, y = sizes
    classifier, X, y = aw.MarketClassifier(market), X[y != "mid"], y[y != "mid"]
    assert (
        cross_val_score(classifier, X, y, cv=2, scoring="roc_auc", error_score="raise").min() > 0.9
    )
    with pytest.warns(UserWarning, match=r"codes for the market's classes \['low', 'top'\]"):
        probabilities = cross_val_predict(classifier, X[:30], y[:30], cv=2, method="predict_proba")
    assert (
        probabilities.shape == (30, 2) and ((probabilities[:, 1] > 0.5) == (y[:30] == "top")).all()
    )
    assert classifier.fit(X, y).classes_.tolist() == ["low", "top"]
    assert set(classifier.predict(0 * X)) <= {"low", "top"}
    assert len(classifier.fit(X[y == "low"], y[y == "low"]).classes_) == 3
    assert get_tags(classifier).input_tags.allow_nan


@pytest.mark.parametrize("voting", ["soft", "hard"])
def test_a_market_votes_in_an_ensemble(voting, sizes):
    market, X, y = sizes
    voters = VotingClassifier([("market", aw.MarketClassifier(market))], voting=voting)
    with pytest.warns(UserWarning, match="taken to be codes for the market's classes"):
        assert voters.fit(X[:10], y[:10]).score(X, y) > 0.85


def test_an_array_has_the_columns_that_were_fitted_on(market):
    columns = ["height", "region", "c", "b", "a"]
    fitted = VotingRegressor([("market", aw.MarketRegressor(market))]).fit(USER[columns], USER["y"])
    assert fitted.feature_names_in_.tolist() == columns
    assert rmse(fitted.predict(NEW[columns].to_numpy()), NEW["y"]) < 0.2
    with pytest.raises(ValueError, match="expecting 5 features"):
        fitted.predict(NEW[ABC].to_numpy())
    with pytest.warns(UserWarning, match="search had them in another order"):
        market.search(USER[columns], USER["y"]).predict(NEW.drop(columns=["site", "y"]).to_numpy())


def test_searches_in_threads_leave_the_warning_filters_alone():
    both_inside, first_is_out = threading.Barrier(2), threading.Event()

    def overlapping(rows):
        if len(rows) in (7, 8):  # the first one in is the first one out
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                both_inside.wait(10)
                if len(rows) == 8:
                    first_is_out.wait(10)
        return rows["a"]

    def search(n):
        while n == 8 and not both_inside.n_waiting:
            first_is_out.wait(0.01)
        market.search(TABLE[:n], TABLE["y"][:n], "validate")
        first_is_out.set()

    market, before = holding(overlapping, TABLE[ABC]), list(warnings.filters)
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(search, [7, 8]))
    assert warnings.filters == before


@pytest.mark.parametrize("method", ["auto", "traversal"])
def test_predicting_many_classes_takes_little_more_memory_than_the_answer(method):
    rng = np.random.default_rng(0)
    centres, y = rng.normal(size=(200, 3)), np.arange(400) % 200
    market = aw.Market(centres, "classification", spec_size=5)
    for scale in range(1, 7):
        market.add(lambda rows, scale=scale: scale * rows @ centres.T, centres)
    found, rows = market.search(centres[y[:30]], y[:30], method), centres[rng.choice(200, 20_000)]
    tracemalloc.start()
    size = found.predict_proba(rows).nbytes
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert size == 32e6 and peak < 4 * size
