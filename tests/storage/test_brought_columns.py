"""Columns that learnwares bring: from two writers at once, and after their learnware has gone."""

import numpy as np
import pytest
from sklearn.compose import make_column_transformer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from toys import site_table

import anchorware as aw

pytestmark = pytest.mark.filterwarnings("ignore:X lacks")

TABLE = site_table(120, 0)
X, Y = TABLE[["a", "b"]], TABLE["y"]


def bring(market, name, column, values):
    """Add a model that reads one more column. Returns its rows and its own answers."""
    rows = X.assign(**{column: np.resize(values, len(X))})
    encoder = (OneHotEncoder(handle_unknown="ignore"), [column])
    steps = make_column_transformer(encoder, remainder="passthrough")
    model = make_pipeline(steps, Ridge()).fit(rows, Y + np.arange(len(X)) % 2)
    market.add(model, rows, name)
    return rows, model.predict(rows)


def assert_answers(market, name, rows, expected):
    np.testing.assert_allclose(market.examine(rows, Y).outputs(name).ravel(), expected)
    assert np.isfinite(market.search(rows, Y).predict(rows)).all()


def holds(folder, text):
    return any(text.encode() in path.read_bytes() for path in folder.rglob("*") if path.is_file())


@pytest.fixture
def market(tmp_path):
    market = aw.Market(X, "regression", spec_size=10)
    market.add(Ridge().fit(X, Y), X, "plain")
    market.save(tmp_path)
    return market


def test_two_writers_spellings_of_a_new_column_are_one_column(market, tmp_path):
    other = aw.Market.open(tmp_path)
    bring(market, "first", "Floor Type", ["oak", "tile"])
    rows, expected = bring(other, "second", "floor_type", ["Tile", "Oak", "Tile"])
    market.save(tmp_path)
    other.save(tmp_path)
    merged = aw.Market.open(tmp_path)
    assert merged.table["columns"].tolist()[1:] == [["a", "b", "Floor Type"]] * 2
    assert_answers(merged, "second", rows, expected)


def test_two_writers_columns_are_checked_as_if_added_in_turn(market, tmp_path):
    other, third = aw.Market.open(tmp_path), aw.Market.open(tmp_path)
    bring(market, "metres", "floor area", [50.0, 60.0, 70.0])
    bring(other, "words", "floor_area", ["small", "large"])
    bring(third, "centimetres", "FloorArea", [5e5, 6e5, 7e5])
    market.save(tmp_path)
    with pytest.raises(FileExistsError, match="nothing was saved.* another kind of value"):
        other.save(tmp_path)
    with pytest.warns(aw.AnchorwareWarning, match="floor area.*unit"):
        third.save(tmp_path)


@pytest.mark.parametrize("reopens", [False, True])
def test_tidy_removes_a_retired_models_column_and_its_values_in_a_shared_one(
    market, reopens, tmp_path
):
    bring(market, "private", "client", ["Client A", "Client B"])
    bring(market, "secret", "project", ["Apollo", "Gemini"])
    rows, expected = bring(market, "public", "client", ["Client B", "Client C"])
    market.save(tmp_path)
    market = aw.Market.open(tmp_path) if reopens else market
    market.retire("private")
    market.retire("secret")
    market.save(tmp_path, tidy=True)
    assert not any(holds(tmp_path, text) for text in ("Client A", "Apollo", "project"))
    for each in (market, aw.Market.open(tmp_path)):
        assert_answers(each, "public", rows, expected)
        assert_answers(each, "again", *bring(each, "again", "project", ["Mercury", "Skylab"]))
        each.recluster()


@pytest.mark.filterwarnings("ignore:The pooled generalist")
def test_tidy_removes_a_retired_tables_column(tmp_path):
    tables = {
        "north": TABLE[["a", "b", "y"]].assign(client=np.resize(["Client A", "Client B"], 120)),
        "south": site_table(120, 1)[["a", "b", "y"]],
        "west": site_table(120, 2)[["a", "y"]],
    }
    market = aw.Market.from_tables(tables, "y", "regression", 1, n_jobs=1, progress=False)
    view = market.examine(X, Y)
    before = {name: view.outputs(name) for name in view.names}
    market.retire(market.table["name"][0])
    market.save(tmp_path, tidy=True)
    assert not holds(tmp_path, "client") and not holds(tmp_path, "Client A")
    for each in (market, aw.Market.open(tmp_path)):
        assert each.generalist == "distilled"
        for name in each.table["name"]:
            np.testing.assert_allclose(each.examine(X, Y).outputs(name), before[name])
        assert np.isfinite(each.search(X[:20], Y[:20]).predict(X)).all()
