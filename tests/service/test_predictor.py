"""What a predictor does after its search: update, check, suggest, quantiles and explanations."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures
from toys import assert_same_numbers, covered, from_sites, rmse, shop_table, sites_that_differ

import anchorware as aw
from anchorware._api.predictor import model_of
from anchorware._data import Dataset, single_row
from anchorware._gp import GaussianProcess, most_informative

TABLE = sites_that_differ([-3, 0, 3, 1, -1, 2, 4], n_rows=300)
TABLE["y"] += TABLE["site"] % 3 * TABLE["b"]
KNOWN, NEW = TABLE[TABLE["site"] < 6], TABLE[TABLE["site"] == 6]


def as_classes(table):
    return table.assign(y=np.where(table["y"] > 3, "yes", "no"))


@pytest.fixture(scope="module")
def market():
    return from_sites(KNOWN)


@pytest.fixture(scope="module")
def classifier():
    return from_sites(as_classes(KNOWN), "classification")


@pytest.fixture(scope="module")
def found(market):
    return market.search(NEW[:40], NEW["y"][:40])


def test_an_update_is_as_good_as_a_fresh_search_and_needs_no_market(market, tmp_path):
    first = market.search(NEW).predictor
    before, predictor = first.predict(NEW), first
    for part in (NEW[:1], NEW[1:10], NEW[10:60]):
        predictor.update(part, part["y"]).save(tmp_path / "predictor")
        predictor = aw.Predictor.load(tmp_path / "predictor")
    fresh, later = market.search(NEW[:60], NEW["y"][:60]), NEW[60:]
    assert rmse(predictor.predict(later), later["y"]) < 1.02 * rmse(
        fresh.predict(later), later["y"]
    )
    assert covered(predictor.predict_interval(later), later["y"]) > 0.82
    assert_same_numbers(first.predict(NEW), before)


def test_updates_in_steps_equal_one_update(market):
    first = market.search(NEW).predictor
    in_steps = first.update(NEW[:20], NEW["y"][:20]).update(NEW[20:40], NEW["y"][20:40])
    at_once = first.update(NEW[:40], NEW["y"][:40])
    np.testing.assert_allclose(in_steps.predict(NEW), at_once.predict(NEW), atol=1e-6)


def test_an_update_can_turn_the_market_down_and_go_on_alone(market):
    rows = NEW.assign(y=10 * np.abs(NEW["b"]))
    alone = market.search(rows).predictor.update(rows[:60], rows["y"][:60])
    newer = alone.update(rows[60:120], rows["y"][60:120])
    assert rmse(newer.predict(rows[120:]), rows["y"][120:]) < 0.2 * rows["y"].std()


def test_an_update_learns_a_new_class_and_a_new_category(classifier):
    rows = as_classes(NEW).assign(y=lambda t: t["y"].mask(t["b"] > 0.5, "maybe").str.upper())
    newer = classifier.search(rows).predictor.update(rows[:120], rows["y"][:120])
    assert newer.classes_.tolist() == ["MAYBE", "NO", "YES"]
    assert (newer.predict(rows[120:]) == rows["y"][120:]).mean() > 0.8

    market = from_sites(KNOWN.assign(colour=np.resize(["red", "blue"], len(KNOWN))))
    rows = NEW.assign(colour=np.resize(["red", "blue", "gold"], len(NEW)))
    rows["y"] += 4 * (rows["colour"] == "gold")
    predictor = market.search(rows[:45], rows["y"][:45]).predictor
    newer = predictor.update(rows[45:47], rows["y"][45:47])  # neither of them is gold
    assert rmse(newer.predict(rows[47:]), rows["y"][47:]) < 1.4


def test_an_update_fits_the_users_local_model_again(market):
    rows = NEW.assign(y=NEW["y"] + 20 * NEW["a"] * NEW["b"])
    exact = make_pipeline(PolynomialFeatures(), LinearRegression())
    first = market.search(rows[:20], rows["y"][:20], local=exact).predictor
    newer = first.update(rows[20:40], rows["y"][20:40])
    assert rmse(newer.predict(rows[40:]), rows["y"][40:]) < 0.2 * rows["y"].std()


@pytest.mark.parametrize("n_old", [150, 1500])
def test_with_a_time_old_labels_fade(market, n_old):
    rows = sites_that_differ([4], n_rows=n_old + 130, seed=1)
    rows["y"] += 6 * (rows.index >= n_old)
    old, recent, later = rows[:n_old], rows[n_old : n_old + 30], rows[n_old + 30 :]
    timed = market.search(old, old["y"], time=old.index).predictor
    untimed = market.search(old[:150], old["y"][:150]).predictor
    assert rmse(timed.update(recent, recent["y"], recent.index).predict(later), later["y"]) < 2.5
    assert rmse(untimed.update(recent, recent["y"]).predict(later), later["y"]) > 4
    with pytest.raises(ValueError, match="these need one too"):
        timed.update(recent, recent["y"])
    with pytest.raises(ValueError, match="earlier labels had no time"):
        untimed.update(recent, recent["y"], recent.index)


def test_a_predictor_keeps_no_text_of_its_labelled_rows():
    words = np.array([f"word{number}" for number in range(90)])
    texts = pd.Series(np.random.default_rng(0).choice(words, (len(TABLE), 3)).tolist()).str.join(
        " "
    )
    table = TABLE.assign(note=texts.mask(texts.index == NEW.index[0], "Zebediah called"))
    rows, prose = table.loc[NEW.index], " one two three four five six seven eight nine ten"
    market = from_sites(table.loc[KNOWN.index].assign(note=lambda t: t["note"] + prose))
    predictor = market.search(rows[:20], rows["y"][:20]).predictor.update(
        rows[20:40], rows["y"][20:40]
    )
    assert rmse(predictor.predict(rows[40:]), rows["y"][40:]) < 1.4
    assert b"Zebediah" not in pickle.dumps(predictor)


def test_a_check_tells_the_error_and_a_drift(found):
    later, predictor = NEW[40:], found.predictor
    calm = predictor.check(later, later["y"])
    assert calm.loss == pytest.approx(rmse(found.predict(later), later["y"]))
    assert calm.coverage == covered(found.predict_interval(later), later["y"])
    assert calm.expected == pytest.approx(calm.loss, rel=0.3) and not calm.drifted
    assert str(calm).startswith("No drift shows. In 260 rows, the predictions were about 1")
    lower = predictor.check(later, later["y"] - 8)
    assert lower.drifted and "in all 260 rows, the truth averaged" in str(lower)
    assert not predictor.check(later[:4], later["y"][:4] + 99).drifted


def test_a_halving_is_noticed_though_noisy_rows_stay_inside_their_intervals():
    table = sites_that_differ([0] * 6, n_rows=200)
    table["y"] = np.random.default_rng(0).gamma(3, 10, len(table))
    predictor = from_sites(table[table["site"] > 0]).site(3)
    assert covered(predictor.predict_interval(table), table["y"]) == pytest.approx(0.9, abs=0.06)
    periods = [table[start : start + 14] for start in range(0, 196, 14)]
    real, halved = ([predictor.check(p, s * p["y"]) for p in periods] for s in (1, 0.5))
    assert sum(c.drifted for c in real) <= 1 and sum(c.drifted for c in halved) >= 12
    assert np.mean([c.coverage for c in halved]) > 0.7


def test_a_check_of_classes(classifier):
    rows = as_classes(NEW)
    predictor, later = classifier.search(rows[:80], rows["y"][:80]).predictor, rows[80:]
    assert not predictor.check(later, later["y"]).drifted
    fewer = later["y"].mask(np.arange(len(later)) % 3 > 0, "no")
    assert predictor.check(later, fewer).drifted
    assert "'other' happened in 220 rows" in str(predictor.check(later, ["other"] * 220))


def test_the_chosen_rows_are_those_that_lower_the_variance_most(found):
    """The oracle conditions the posterior on each candidate in turn."""
    model, expected = model_of(found.predictor), []
    process, n = model.process, len(model.data)
    both = Dataset.join([model.data, Dataset.read(model.schema, NEW[40:65])])
    rows = model.design(both, {}).held_near(process.labelled, 0.5)
    targets, new = (
        np.vstack([process.targets, process.predict(rows)[n:]]),
        rows.take(slice(n, None)),
    )

    def variance_left(chosen):
        at = np.r_[:n, n + np.array(chosen)]
        given = GaussianProcess.condition(process.link, process.kernel, rows.take(at), targets[at])
        return given.variances(new).sum()

    for _ in range(3):
        others = [at for at in range(25) if at not in expected]
        expected.append(min(others, key=lambda at: variance_left([*expected, at])))
    assert most_informative(process, new, 3, 1.0).tolist() == expected


def test_suggest_gives_distinct_positions_for_numbers_and_classes(market, classifier):
    for result in (market.search(NEW), classifier.search(NEW[:9], as_classes(NEW)["y"][:9])):
        chosen = result.suggest(NEW, 10)
        assert len(set(chosen)) == 10 and chosen[:4].tolist() == result.suggest(NEW, 4).tolist()
    assert sorted(result.suggest(NEW[9:15], 99)) == list(range(6))
    with pytest.raises(ValueError, match="n must be a whole number"):
        result.suggest(NEW, 0)


def test_the_estimate_allows_for_labelled_rows_that_are_harder_than_most():
    table = sites_that_differ([0] * 9, noise=0.0, n_rows=400)
    table["y"] += np.exp(table["a"] / 1.5) * np.random.default_rng(0).normal(size=len(table))
    market, pool = from_sites(table[table["site"] > 0]), table[table["site"] == 0]
    hard = pool[pool["a"] > 0.8]
    found = market.search(hard, hard["y"], X_unlabelled=pool)
    seen, plain = rmse(found.predict(pool), pool["y"]), market.search(hard, hard["y"])
    assert found.estimates.loc["found", "loss"] ** 0.5 == pytest.approx(seen, rel=0.3)
    assert plain.estimates.loc["found", "loss"] ** 0.5 > 1.5 * seen


def test_quantiles_hold_their_share_and_agree_with_the_interval(found, classifier):
    later = NEW[40:]
    quantiles = found.predict_quantiles(later, [0.05, 0.5, 0.95])
    held = (later["y"].to_numpy()[:, None] <= quantiles).mean(axis=0)
    assert held == pytest.approx([0.05, 0.5, 0.95], abs=0.12)
    np.testing.assert_allclose(quantiles[:, ::2], found.predict_interval(later))
    for bad in ([95], [], "high", [0.5, 1.0]):
        with pytest.raises(ValueError, match="between 0 and 1"):
            found.predict_quantiles(later, bad)
    with pytest.raises(ValueError, match="for regression"):
        classifier.search(NEW).predict_quantiles(NEW, [0.5])


def test_an_explanation_adds_up_and_finds_the_level(market, classifier):
    rows = NEW.assign(y=NEW["y"] + 20)
    found = market.search(rows[:40], rows["y"][:40])
    parts = found.explain(rows)
    assert list(parts) == ["market", "level", "labels"] and parts.index.equals(rows.index)
    np.testing.assert_allclose(parts.sum(axis=1), found.predict(rows))
    assert parts["level"].mean() == pytest.approx(24 - KNOWN["y"].mean(), abs=1.5)
    assert np.abs(parts["labels"]).mean() < 1
    assert not market.search(rows).explain(rows)[["level", "labels"]].round(9).any(axis=None)

    found = classifier.search(NEW[:40], as_classes(NEW)["y"][:40])
    for label, column in ((None, 1), ("no", 0)):
        total = found.explain(NEW, label).sum(axis=1)
        np.testing.assert_allclose(total, found.predict_proba(NEW)[:, column])


def test_exposure_scales_quantiles_explanations_and_intervals_with_no_labels():
    table, rng = sites_that_differ([0] * 7, n_rows=300), np.random.default_rng(0)
    table["days"] = rng.integers(10, 60, len(table))
    table["y"] = rng.poisson(table["days"] * np.exp(table["a"] / 3))
    market, new = from_sites(table[table["site"] > 0], exposure="days"), table[table["site"] == 0]
    shares = []
    for predictor in (market.search(new).predictor, *map(market.site, range(1, 7))):
        shares.append(covered(predictor.predict_interval(new), new["y"]))
        np.testing.assert_allclose(predictor.explain(new).sum(axis=1), predictor.predict(new))
        newer = predictor.update(new[:30], new["y"][:30])
        assert np.mean(new["y"] <= newer.predict_quantiles(new, 0.8)[:, 0]) == pytest.approx(
            0.8, abs=0.1
        )
    assert [shares[0], np.mean(shares[1:])] == pytest.approx([0.9, 0.9], abs=0.06)


def test_a_dict_or_a_list_of_dicts_is_predicted_as_a_table_is():
    table = shop_table(450).rename(columns={"shop": "site", "sales": "y"})
    predictor, rows = from_sites(table, time="day").site("north"), table[:30]
    expected, records = predictor.predict_interval(rows), rows.to_dict("records")
    as_text = [record | {"day": record["day"].strftime("%Y-%m-%d")} for record in records]
    for each in (records, as_text):
        np.testing.assert_allclose(predictor.predict_interval(each), expected)
        np.testing.assert_allclose([predictor.predict_interval(r)[0] for r in each], expected)
    np.testing.assert_allclose(predictor.predict_interval(rows.to_dict("list")), expected)

    model = model_of(predictor)
    quick = [single_row(model.schema, model.roles, record) for record in as_text]
    assert [row is None for row in quick] == rows["rating"].isna().tolist()
    ordinary = next(record for record, row in zip(as_text, quick, strict=True) if row)
    for change in ({"price": 1e6}, {"colour": "gold"}):
        with pytest.warns(aw.AnchorwareWarning, match="Check the data"):
            predictor.predict(ordinary | change)


@pytest.mark.parametrize("method", ["update", "check", "suggest", "explain"])
def test_a_result_of_the_papers_methods_says_what_it_lacks(market, method):
    predictor = market.search(NEW[:9], NEW["y"][:9], "validate").predictor
    with pytest.raises(ValueError, match=f"{method} needs a predictor from method='auto'"):
        getattr(predictor, method)(NEW, *[NEW["y"]] * (method in ("update", "check")))
