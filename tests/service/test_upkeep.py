"""A market's life: no change loses anything, or harms a site that it did not touch."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression
from toys import QUICK, assert_same_numbers, covered, from_sites, rmse, sites_that_differ

import anchorware as aw

pytestmark = pytest.mark.filterwarnings("ignore::anchorware.AnchorwareWarning")
COLUMNS = ["a", "b"]


def rows_of(site, n_rows=100, seed=0):
    """A wave that a site's linear model misses, and that the model of all sites learns."""
    level = np.random.default_rng(site).normal(0, 3)
    rows = sites_that_differ([level], noise=0.5, n_rows=n_rows, seed=[site, seed])
    return rows.assign(site=str(site), y=rows["y"] + 3 * np.sin(2 * rows["b"]))


def guest(seed):
    rows = rows_of(500 + seed, 40)
    return LinearRegression().fit(rows[COLUMNS], rows["y"]), rows[COLUMNS]


def predictions(market, site):
    return market.site(site).predict(rows_of(int(site), 60, seed=1))


def error(market, site):
    return rmse(predictions(market, site), rows_of(int(site), 60, seed=1)["y"])


@pytest.fixture(scope="module")
def stored():
    table = pd.concat(map(rows_of, range(5)), ignore_index=True)
    return pickle.dumps(aw.Market.from_table(table, "y", "site", "regression", **QUICK))


@pytest.fixture
def market(stored):
    return pickle.loads(stored)


class Life:
    """A market, and what it must hold. Each operation returns the site that it touched, if any."""

    def __init__(self, market, folder, rng):
        self.market, self.folder, self.rng, self.count = market, folder, rng, 10
        self.sites = {site: market.learnwares_of(site) for site in market.sites}
        self.guests, self.has_withdrawn = {}, False

    def fresh(self):
        self.count += 1
        return self.count

    def add(self, name=None, market=None):
        model, rows = guest(self.fresh())
        name = name or f"guest {self.count}"
        (market or self.market).add(model, rows, name, replace=name in self.guests)
        self.guests[name] = model

    def new_version(self):
        self.add("guest")

    def retire_guest(self):
        for name in list(self.guests)[:1]:
            self.market.retire(name)
            del self.guests[name]

    def join(self, site=None):
        site = site or str(self.fresh())
        self.market.add_site(rows_of(int(site), 60, self.fresh()), site, replace=site in self.sites)
        self.sites[site] = self.market.learnwares_of(site)
        return site

    def replace_site(self):
        return self.join(self.any_site())

    def retire_one(self):
        site = self.any_site()
        self.market.retire(self.sites[site].pop())
        if not self.sites[site]:
            del self.sites[site]
            self.has_withdrawn = True
        return site

    def recluster(self):
        self.market.recluster()

    def pickled(self):
        self.market = pickle.loads(pickle.dumps(self.market))

    def reopen(self):
        self.market.save(self.folder)
        self.market = aw.Market.open(self.folder)

    def tidy(self):
        self.market.save(self.folder, tidy=True)

    def two_writers(self):
        self.market.save(self.folder)
        self.add(market=(other := aw.Market.open(self.folder)))
        other.save(self.folder)
        site = self.join()
        self.reopen()
        return site

    def any_site(self):
        return str(self.rng.choice(list(self.sites)))


OPERATIONS = (
    *(Life.add, Life.new_version, Life.retire_guest, Life.join, Life.replace_site, Life.retire_one),
    *(Life.recluster, Life.pickled, Life.reopen, Life.tidy, Life.two_writers),
)


@pytest.mark.parametrize("seed", range(6))
def test_random_operations_lose_nothing_and_harm_no_other_site(market, tmp_path, seed):
    life = Life(market, tmp_path, rng := np.random.default_rng(seed))
    rows, has_ever_withdrawn = rows_of(99, 10)[COLUMNS], False
    before = {site: predictions(market, site) for site in market.sites}
    for number in rng.integers(len(OPERATIONS), size=16):
        life.has_withdrawn = False
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            touched = OPERATIONS[number](life)
        market, codes = life.market, {getattr(each.message, "code", None) for each in caught}
        has_ever_withdrawn |= life.has_withdrawn

        assert {site: market.learnwares_of(site) for site in market.sites} == life.sites
        assert set(market.table["name"]) == {*life.guests, *sum(life.sites.values(), [])}
        for name, model in life.guests.items():
            assert_same_numbers(market.model(name).predict(rows), model.predict(rows))
        assert has_ever_withdrawn or (market.generalist, market.prior.source) == ("pooled", "rows")
        after = {site: predictions(market, site) for site in market.sites}
        if "withdrawn" in codes:  # the one change that may cost other sites something
            assert life.has_withdrawn and max(error(market, site) for site in after) < 3.0
        else:
            for site in (before.keys() & after.keys()) - {touched}:
                assert_same_numbers(after[site], before[site])
        before = after


def test_retiring_a_sites_weaker_model_keeps_its_profile(market):
    before = error(market, "0")
    market.retire("0/linear-1")
    assert error(market, "0") < 1.1 * before and market.generalist == "pooled"


def test_a_withdrawal_says_what_goes_with_it(market):
    market.retire("0/linear-1")
    with pytest.warns(aw.AnchorwareWarning, match="pooled generalist") as caught:
        market.retire("0/lightgbm-1")
    assert [each.message.code for each in caught] == ["withdrawn"]
    assert caught[0].message.fields == {"learnware": "0/lightgbm-1"}
    assert market.sites == ["1", "2", "3", "4"] and len(market) == 8


@pytest.mark.parametrize("call", [1, 2, 3, 4, 5])
def test_an_interrupted_replacement_changes_nothing(market, call):
    (model, rows), calls = guest(0), iter(range(1, 99))

    def interrupted(X):
        if next(calls) == call:
            raise KeyboardInterrupt
        return model.predict(X)

    table, before = market.table, predictions(market, "0")
    try:
        market.add(interrupted, rows, "0/linear-1", replace=True)
    except KeyboardInterrupt:
        pd.testing.assert_frame_equal(market.table, table)
        assert_same_numbers(predictions(market, "0"), before)
    else:
        assert call > 2 and market.model("0/linear-1") is interrupted


@pytest.mark.parametrize("first_does", ["replace", "retire"])
def test_a_stale_writer_neither_overwrites_nor_revives_a_site(market, tmp_path, first_does):
    market.save(tmp_path)
    stale = aw.Market.open(tmp_path)
    if first_does == "replace":
        market.add_site(rows_of(1, seed=5), "1", replace=True)
    else:
        for name in market.learnwares_of("1"):
            market.retire(name)
    stale.add_site(rows_of(7), "1", replace=True)
    market.save(tmp_path)
    with pytest.raises(FileExistsError, match="'1'"):
        stale.save(tmp_path)
    saved = aw.Market.open(tmp_path)
    assert saved.sites == market.sites
    assert first_does == "retire" or error(saved, "1") == pytest.approx(error(market, "1"))


def with_extras(site, n_rows, seed=0):
    rng, rows = np.random.default_rng(seed), rows_of(site, n_rows, seed)
    kind, boost = rng.choice(["usual", "special"], n_rows), rng.normal(size=n_rows)
    return rows.assign(kind=kind, boost=boost, y=rows["y"] + 20 * (kind == "special") + 10 * boost)


@pytest.mark.parametrize("pooled", [True, False])
def test_a_site_that_joins_brings_its_own_column_and_category(pooled, tmp_path):
    table = pd.concat(rows_of(site).assign(kind=["usual", "plain"] * 50) for site in range(4))
    market, later = from_sites(table, pooled=pooled), with_extras(9, 200, seed=1)
    market.add_site(with_extras(9, 200), "9")
    market.save(tmp_path)
    for each in (market, aw.Market.open(tmp_path)):
        assert rmse(each.site("9").predict(later), later["y"]) < 2.5
        assert list(each.site("0").columns) == ["a", "b", "kind"]


def test_an_update_learns_a_column_as_a_search_does(market):
    errors = []
    for site in (9, 10, 11):
        rows = with_extras(site, 300).drop(columns="site")
        X, y = rows.drop(columns="y"), rows["y"]
        updated = market.search(X[:3], y[:3]).predictor.update(X[3:100], y[3:100])
        at_once = market.search(X[:100], y[:100])
        errors.append([rmse(each.predict(X[100:]), y[100:]) for each in (updated, at_once)])
    updated, at_once = np.mean(errors, axis=0)
    assert updated < 1.3 * at_once < 4


def test_a_market_that_grew_from_one_site_gets_a_generalist_and_a_prior():
    market = from_sites(rows_of(0))
    for site in range(1, 6):
        market.add_site(rows_of(site), site)
    assert market.generalist is not None and market.prior.source == "models"


def test_a_known_sites_intervals_hold_for_new_groups():
    def visits(site, n_people, seed):
        rng, who = np.random.default_rng([site, seed]), np.repeat(np.arange(n_people), 15)
        (a, b, own), noise = rng.normal(size=(3, n_people))[:, who], rng.normal(size=len(who))
        return pd.DataFrame(
            {"site": site, "who": who, "a": a, "b": b, "y": a + 2 * own + noise / 4}
        )

    table = pd.concat(visits(site, 25, 0) for site in range(6))
    market = aw.Market.from_table(table, "y", "site", "regression", groups="who", **QUICK)
    later = [visits(site, 100, 1) for site in range(6)]
    shares = [covered(market.site(n).predict_interval(r), r["y"]) for n, r in enumerate(later)]
    assert 0.83 < np.mean(shares) < 0.97


def test_a_third_class_in_a_market_of_two_is_learned():
    table = sites_that_differ([0] * 6)
    market = from_sites(table.assign(y=np.where(table["y"] > 0, "up", "down")), "classification")
    rows = sites_that_differ([0], n_rows=300, seed=1)
    y = np.where(rows["b"] > 0.5, "aside", np.where(rows["y"] > 0, "up", "down"))
    found, few = (market.search(rows[COLUMNS][:n], y[:n]) for n in (100, 1))
    known = market.site(0).update(rows[COLUMNS][:100], y[:100])
    for each in (found, known, few.predictor.update(rows[COLUMNS][1:100], y[1:100])):
        assert np.mean(each.predict(rows[100:]) == y[100:]) > 0.75


def test_a_blank_time_changes_no_other_rows_prediction():
    table = sites_that_differ([0] * 6).assign(t=np.arange(720.0) % 120)
    table["y"] += np.random.default_rng(0).normal(size=(6, 120)).cumsum(axis=1).ravel()
    new = table[table["site"] == 5]
    found = from_sites(table[table["site"] < 5], time="t").search(new[:100], new["y"][:100])
    holed = new[100:].assign(t=new["t"].where(new["t"] < 119))
    assert_same_numbers(found.predict(holed)[:-1], found.predict(new[100:])[:-1])


def test_the_targets_origin_does_not_matter_to_a_known_site():
    table, later = pd.concat(map(rows_of, range(5))), rows_of(0, seed=1)
    near, far = (from_sites(table.assign(y=table["y"] + o), link="identity") for o in (-50, 1.7e9))
    np.testing.assert_allclose(
        far.site(0).predict_interval(later) - 1.7e9,
        near.site(0).predict_interval(later) + 50,
        atol=0.25,
    )


def withdraw(market, site):
    for name in market.learnwares_of(site):
        market.retire(name)


@pytest.mark.parametrize("who", ["first", "second"])
def test_no_merge_brings_back_what_a_withdrawn_site_taught(market, tmp_path, who):
    market.save(tmp_path)
    pooled = next(tmp_path.glob("generalist/*/*"))
    writers = {"first": market, "second": aw.Market.open(tmp_path)}
    for name, writer in writers.items():
        if name == who:
            withdraw(writer, "0")
        writer.add_site(rows_of(0, seed=3), "0" if name == who else "8")
        writer.search(rows_of(0))
    market.save(tmp_path)
    writers["second"].save(tmp_path, tidy=True)
    merged = aw.Market.open(tmp_path)
    assert merged.generalist == "distilled" and len(merged.sites) == 6 and not pooled.exists()


def test_two_writers_who_withdraw_a_site_between_them_are_told(market, tmp_path):
    market.save(tmp_path)
    other = aw.Market.open(tmp_path)
    market.retire("0/linear-1")
    other.retire("0/lightgbm-1")
    market.save(tmp_path)
    with pytest.warns(aw.AnchorwareWarning, match="pooled generalist"):
        other.save(tmp_path)


def test_an_emptied_market_takes_a_site_again(market):
    for site in market.sites:
        withdraw(market, site)
    market.add_site(rows_of(7, 300), "7")
    assert error(market, "7") < 1.5


@pytest.mark.parametrize("kinds", [("text", "numbers"), ("numbers", "text")])
def test_a_retired_column_leaves_its_name_free(market, kinds):
    def with_column(site, kind, seed=0):
        rows = with_extras(site, 200, seed)
        own = rows["boost"] if kind == "numbers" else rows["kind"]
        effect = 10 * rows["boost"] if kind == "text" else 20 * (rows["kind"] == "special")
        return rows[COLUMNS].assign(own=own, y=rows["y"] - effect)

    market.add_site(with_column(8, kinds[0]), "8")
    withdraw(market, "8")
    market.add_site(with_column(9, kinds[1]), "9")
    later = with_column(9, kinds[1], seed=1)
    assert rmse(market.site("9").predict(later), later["y"]) < 3


def test_tidy_forgets_a_category_that_only_a_withdrawn_site_had(market, tmp_path):
    for site, rare in (("8", "stays"), ("9", "leaves")):
        market.add_site(rows_of(int(site)).assign(own=["shared", rare] * 50), site)
    withdraw(market, "9")
    market.save(tmp_path, tidy=True)
    index = b"".join(path.read_bytes() for path in tmp_path.glob("index/*/*"))
    assert b'"stays"' in index and b'"leaves"' not in index


def test_a_site_far_smaller_than_the_others_joins_under_the_log_link():
    def counts(site, size, seed=0):
        rows = rows_of(site, 150, seed)
        return rows.assign(y=size * np.random.default_rng(seed).poisson(30 * np.exp(rows["a"] / 2)))

    market = from_sites(pd.concat(counts(site, 1.0) for site in range(4)), link="log")
    market.add_site(counts(9, 0.01), "9")
    later = counts(9, 0.01, seed=1)
    assert rmse(market.site("9").predict(later), later["y"]) < 0.7 * later["y"].std()


def test_a_new_class_does_not_keep_a_market_from_learning_its_prior():
    def classes(site, high="up"):
        return rows_of(site).assign(y=lambda rows: np.where(rows["a"] > 0, high, "down"))

    market = from_sites(pd.concat(map(classes, range(3))), "classification")
    market.add_site(classes(9, "aside"), "9")
    market.add_site(classes(8), "8")
    assert market.prior.source == "models"
