"""How a market gets its generalist, and that a retired group leaves nothing in it."""

import pickle
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge
from toys import Linear, assert_same_numbers, files_in, plane, rmse

import anchorware as aw
from anchorware._train import distilling

RNG = np.random.default_rng(0)
TABLE = pd.DataFrame({"x": RNG.normal(size=900), "site": np.repeat(["a", "b", "odd"], 300)})
TABLE["y"] = TABLE.x + 0.1 * RNG.normal(size=900) + 1000 * (TABLE.site == "odd")


def market_of(**options):
    quiet = {"families": ["linear"], "n_jobs": 1, "progress": False}
    return aw.Market.from_table(TABLE, "y", "site", "regression", 2, **quiet, **options)


def test_it_is_no_learnware_and_counts_as_one_model_run():
    pooled, distilled = market_of(), market_of(pooled=False)
    assert (pooled.generalist, distilled.generalist) == ("pooled", "distilled")
    assert len(pooled) == 6 and pooled.table.equals(distilled.table)
    found = pooled.search(TABLE[["x"]])
    assert found.models_run == len(found.examined) + 1 and "pooled generalist" in repr(found)
    assert pooled.search(TABLE, TABLE.y, "traversal").models_run == 6


@pytest.mark.parametrize("pooled", [True, False])
@pytest.mark.parametrize("reopened", [True, False])
def test_a_retired_group_leaves_no_influence_and_no_file(pooled, reopened, tmp_path, recwarn):
    market = market_of(pooled=pooled)
    market.save(tmp_path)
    (before,) = tmp_path.glob("generalist/*/*")
    market = aw.Market.open(tmp_path) if reopened else market
    market.retire("odd/linear-1")
    assert market.generalist == ("pooled" if pooled else None)
    market.retire("odd/linear-2")
    assert market.generalist is None
    assert any("pooled generalist" in str(warning.message) for warning in recwarn) == pooled
    market.save(tmp_path, tidy=True)
    assert not before.exists() and len(list(tmp_path.glob("generalist/*/*"))) == 1
    for each in (market, aw.Market.open(tmp_path)):
        assert each.generalist == "distilled"
        assert rmse(each.search(TABLE).predict(TABLE), TABLE.x) < 0.1


def test_two_writers_who_each_retire_half_a_group_remove_it(tmp_path):
    market_of().save(tmp_path)
    writers = [aw.Market.open(tmp_path) for _ in range(2)]
    for number, writer in enumerate(writers, 1):
        writer.retire(f"odd/linear-{number}")
        writer.save(tmp_path)
    assert aw.Market.open(tmp_path).generalist == "distilled"


def test_it_has_no_say_where_only_newer_learnwares_are_at_home():
    market, far = market_of(), pd.DataFrame({"x": 30 + RNG.normal(size=50)})
    market.add(Linear([-1.0]), far)
    assert market.generalist == "pooled"
    assert rmse(market.search(far).predict(far), -far.x) < 0.01


def test_a_run_of_uploads_distils_once_and_runs_a_bounded_number_of_models(monkeypatch):
    taught, teach = [], distilling.with_prior

    def counted(generalist, space, lessons, panels, from_rows):
        taught.append(sum(map(len, panels)))
        return teach(generalist, space, lessons, panels, from_rows)

    monkeypatch.setattr(distilling, "_MOST_TEACHERS", 10)
    monkeypatch.setattr(distilling, "with_prior", counted)
    market = aw.Market(plane(0)[1], "regression", spec_size=5)
    for number in range(32):
        market.add(*plane(number)[:2])
    assert not taught
    assert market.generalist == "distilled" and market.generalist == "distilled"
    assert taught == [10]


def test_a_generalist_is_the_same_however_late_it_is_first_used():
    _, X, y = plane(0)
    watched, unwatched = (aw.Market(X, "regression", spec_size=5) for _ in range(2))
    for number in range(11):
        for market in (watched, unwatched):
            market.add(*plane(number)[:2])
        assert watched.generalist or not number
    expected = watched.search(X[:5], y[:5]).predict(X)
    for market in (pickle.loads(pickle.dumps(unwatched)), unwatched):
        assert_same_numbers(market.search(X[:5], y[:5]).predict(X), expected)


def test_a_generalist_stays_if_the_market_doubles_and_none_can_be_distilled(tmp_path):
    table = TABLE.assign(product=[f"p{number % 100}" for number in range(900)])
    market = aw.Market.from_table(
        table, "y", "site", "regression", 1, n_jobs=1, families=["linear"]
    )
    for number in range(5):
        rows = table[["x"]] + number
        market.add(Ridge().fit(rows, table["y"]), rows)
    market.save(tmp_path)
    market.recluster()
    assert market.generalist == aw.Market.open(tmp_path).generalist == "pooled"
    market.retire("a/linear-1")  # the last model of rows that it learned from
    assert market.generalist is None


def test_saving_again_writes_nothing_new(tmp_path):
    market_of().save(tmp_path)
    before, opened = files_in(tmp_path), aw.Market.open(tmp_path)
    opened.search(TABLE[:9], TABLE.y[:9])
    opened.save(tmp_path, tidy=True)
    assert files_in(tmp_path) == before


def test_a_market_of_version_1_works_without_one_until_it_is_reclustered(tmp_path):
    saved = Path(__file__).parents[1] / "saved" / "version-1"
    shutil.copytree(saved / "regression" / "market", folder := tmp_path / "market")
    market, rows = aw.Market.open(folder), aw.read_table(saved / "rows.csv")
    found = market.search(rows)
    assert market.generalist is None and found.models_run == len(found.examined)
    market.recluster()
    market.save(folder)
    assert aw.Market.open(folder).generalist == "distilled"


def test_a_site_beyond_the_reference_rows_is_distilled_where_it_lies():
    near, far = (RNG.normal(centre, 1, (200, 1)) for centre in (0, 50))
    market = aw.Market(near, "regression", spec_size=20)
    market.add(Linear([1.0]), near)
    market.add(Linear([0.0], 500), far)
    assert market.generalist == "distilled"
    assert np.abs(market.search(near).predict(near) - near[:, 0]).max() < 1


def test_a_site_does_not_overwrite_a_model_that_was_added_under_its_name():
    market, own = market_of(), Ridge().fit(TABLE[["x"]], TABLE["y"])
    market.add(own, TABLE[["x"]], "a/linear-1", replace=True)
    with pytest.raises(ValueError, match=r"already has the learnwares \['a/linear-1'\]"):
        market.add_site(TABLE[TABLE["site"] == "a"], "a", replace=True)
    assert market.model("a/linear-1") is own and len(market) == len(market.table) == 6


@pytest.mark.filterwarnings("error:The market has removed")
def test_a_warning_that_raises_loses_no_learnware():
    market, own = market_of(), Ridge().fit(TABLE[["x"]], TABLE["y"])
    market.retire("a/linear-2")
    with pytest.raises(aw.AnchorwareWarning):
        market.add(own, TABLE[["x"]], "a/linear-1", replace=True)
    assert market.model("a/linear-1") is own
