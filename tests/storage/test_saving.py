import datetime
import json
import pickle
import shutil
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
import pytest
import torch
from sklearn import calibration, compose, ensemble, impute, linear_model, neighbors, svm
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from toys import Linear, assert_same_numbers, files_in, plane, planes, shop_table

import anchorware as aw
from anchorbook.insides import catalogue_of, schema_of
from anchorware._util.values import from_json, to_json

RELEASED = Path(__file__).parents[1] / "saved"
pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


@pytest.fixture(scope="module", params=["regression", "classification"])
def shops(request):
    table = shop_table(450)
    if request.param == "classification":
        table["sales"] = np.where(table["sales"] > 2, "=high", "<low>")
    quiet = {"n_jobs": 1, "progress": False}
    return aw.Market.from_table(table, "sales", "shop", request.param, 3, **quiet), table


@pytest.mark.parametrize("method", ["auto", "anchor", "certified"])
def test_a_saved_market_and_a_saved_predictor_answer_the_same(shops, method, tmp_path):
    market, table = shops
    market.save(tmp_path / "market")
    opened = aw.Market.open(tmp_path / "market")
    before, after = (m.search(table[:60], table["sales"][:60], method) for m in (market, opened))
    pd.testing.assert_frame_equal(before.table, after.table)
    pd.testing.assert_frame_equal(market.table, opened.table)
    after.predictor.save(tmp_path / "predictor")
    shutil.rmtree(tmp_path / "market")
    loaded = aw.Predictor.load(tmp_path / "predictor")
    predict = "predict" if market.task == "regression" else "predict_proba"
    assert_same_numbers(getattr(loaded, predict)(table), getattr(before, predict)(table))


@pytest.mark.parametrize("method", ["auto", "local"])
def test_a_predictor_with_local_trees_can_be_saved(method, tmp_path):
    X = np.random.default_rng(0).normal(size=(300, 8))
    market = aw.Market(X, "regression", spec_size=5)
    market.add(linear_model.Ridge().fit(X, X[:, 1]), X)
    found = market.search(X, 9.0 * (X[:, 0] > 0) * (X[:, 2] > 0) + X[:, 1], method)
    found.predictor.save(tmp_path / "p")
    assert found.predictor._model.helpers
    assert_same_numbers(aw.Predictor.load(tmp_path / "p").predict(X), found.predict(X))


def columns_then(model):
    numbers = make_pipeline(impute.SimpleImputer(), FunctionTransformer(np.tanh), StandardScaler())
    columns = compose.make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), ["colour"]),
        (numbers, compose.make_column_selector(dtype_include="number")),
    )
    return make_pipeline(columns, model)


@pytest.mark.parametrize(
    "model",
    [
        linear_model.LogisticRegression(),
        ensemble.RandomForestClassifier(3),
        ensemble.GradientBoostingClassifier(n_estimators=3),
        ensemble.HistGradientBoostingClassifier(max_iter=3),
        calibration.CalibratedClassifierCV(svm.SVC(), cv=2),
        neighbors.KNeighborsClassifier(),
        MLPClassifier(5, max_iter=5),
        lightgbm.LGBMClassifier(n_estimators=3, verbose=-1),
        ensemble.HistGradientBoostingRegressor(max_iter=3),
        ensemble.GradientBoostingRegressor(n_estimators=3),
        lightgbm.LGBMRegressor(n_estimators=3, verbose=-1),
    ],
    ids=lambda model: type(model).__name__,
)
def test_common_pipelines_need_no_trust(model, tmp_path):
    table, classify = shop_table(120), hasattr(model, "predict_proba")
    X, y = table[["price", "colour", "rating"]], table["sales"] > 2 if classify else table["sales"]
    market = aw.Market(X, "classification" if classify else "regression", spec_size=5)
    market.add(pipeline := columns_then(model).fit(X, y), X)
    market.save(tmp_path)
    found = aw.Market.open(tmp_path).search(X, y, "one-best")
    assert_same_numbers(found.predict(X), pipeline.predict(X))


def test_boosters_and_torch_layers_need_no_trust_and_no_pickle(tmp_path, monkeypatch):
    X = np.random.default_rng(0).normal(size=(80, 2))
    nn = torch.nn
    inner = nn.Sequential(nn.Linear(2, 4), nn.BatchNorm1d(4), nn.LeakyReLU(0.3), nn.Dropout())
    network = nn.Sequential(inner, nn.LayerNorm(4), nn.Linear(4, 1, bias=False)).double()
    network(torch.tensor(X))  # moves the running statistics
    market = aw.Market(X, "regression", spec_size=5)
    market.add(network, X)
    market.add(lightgbm.train({"verbose": -1}, lightgbm.Dataset(X, X[:, 0]), 5), X)
    market.add(linear_model.Ridge().fit(X, X[:, 0]), X)
    market.save(tmp_path)
    for name in ("load", "loads", "Unpickler"):
        monkeypatch.delattr(pickle, name)
    opened = aw.Market.open(tmp_path).search(X, X[:, 1], "validate").table
    pd.testing.assert_frame_equal(opened, market.search(X, X[:, 1], "validate").table)
    assert len(opened) == 3


class Marks(Linear):
    """Leaves a file behind when it is unpickled."""

    def __setstate__(self, state):
        vars(self).update(state)
        Path(self.mark).touch()


class Doubles(torch.nn.Linear):
    def forward(self, X):
        return 2 * super().forward(X)


@pytest.mark.parametrize(
    "model",
    [
        Linear([1, 1]),
        lambda X: X[:, 0],
        Doubles(2, 1),
        make_pipeline(FunctionTransformer(lambda X: X), plane(0)[0]),
    ],
    ids=["class", "function", "module", "pipeline with a function"],
)
def test_any_other_model_is_refused_unless_trusted(model, tmp_path):
    market, (_, X, y) = planes(2), plane(0)
    market.save(tmp_path)
    market.add(model, X, name="mine")
    with pytest.raises(TypeError, match="'mine'.*trust=True"):
        market.save(tmp_path)
    assert len(aw.Market.open(tmp_path)) == 2
    market.save(tmp_path, trust=True)
    found = aw.Market.open(tmp_path, trust=True).search(X, y, "validate")
    pd.testing.assert_frame_equal(found.table, market.search(X, y, "validate").table)


def test_a_pickle_is_never_loaded_without_trust_even_when_copied(tmp_path):
    market, (_, X, y), model = planes(2), plane(0), Marks([1, 1])
    model.mark = str(tmp_path / "ran")
    market.add(model, X, name="mine")
    market.save(tmp_path / "a", trust=True)
    market.search(X, y, "validate").predictor.save(tmp_path / "p", trust=True)
    (tmp_path / "ran").unlink()  # saving with trust has checked that the pickle opens
    aw.Market.open(tmp_path / "a").save(tmp_path / "b")
    with pytest.warns(UserWarning, match="'mine' was not loaded: it is a pickle"):
        found = aw.Market.open(tmp_path / "b").search(X, y, "validate")
    with pytest.raises(ValueError, match="trust=True"):
        aw.Predictor.load(tmp_path / "p")
    assert len(found.table) == 2 and not (tmp_path / "ran").exists()
    aw.Predictor.load(tmp_path / "p", trust=True)
    assert (tmp_path / "ran").exists()


def test_a_skops_file_with_an_unlisted_type_is_not_loaded(tmp_path, monkeypatch):
    market, (_, X, y), model = planes(2), plane(0), Marks([1, 1])
    model.mark = str(tmp_path / "ran")
    market.add(model, X, name="mine")
    with monkeypatch.context() as careless:
        careless.setattr("anchorware._io.safe_models._of_trusted_types", lambda data: data)
        careless.setattr("anchorware._io.safe_models._load_safely", lambda *parts: None)
        careless.setattr("anchorware._io.packing.stored_difference", lambda *models: None)
        market.save(tmp_path / "m")
    with pytest.warns(UserWarning, match="it holds test_saving.Marks"):
        aw.Market.open(tmp_path / "m").search(X, y, "validate")
    assert not (tmp_path / "ran").exists()


@pytest.fixture(scope="module")
def saved_planes(tmp_path_factory):
    market = planes(64)
    market.recluster(levels=2)
    market.save(folder := tmp_path_factory.mktemp("planes"))
    return folder


@pytest.fixture
def folder(saved_planes, tmp_path):
    return shutil.copytree(saved_planes, tmp_path / "market")


def test_files_are_read_only_when_needed(folder, monkeypatch):
    read, original = [], Path.read_bytes
    monkeypatch.setattr(Path, "read_bytes", lambda path: read.append(path) or original(path))
    market = aw.Market.open(folder)
    assert (len(market), market.task) == (64, "regression") and len(read) == 2
    found = market.search(*plane(7)[1:], "anchor", n_open=1, k=1)
    kinds = [path.parent.parent.name for path in read]
    assert found.table["name"][0] == "7" and kinds.count("index") == 4
    assert kinds.count("models") == found.models_run < 20


@pytest.mark.parametrize("change", ["add", "retire a member", "retire an anchor"])
def test_a_change_writes_one_path_and_touches_no_old_file(change, folder):
    before, market = files_in(folder), aw.Market.open(folder)
    if change == "add":
        market.add(*plane(99)[:2], name="new")
    else:
        table = aw.Market.open(folder).table
        member = table["name"][table["name"] != table["anchor"]].iloc[0]
        market.retire(
            member if "member" in change else catalogue_of(market).root.children[0].anchor
        )
    market.save(folder)
    after = files_in(folder)
    assert {name for name in before if before[name] != after[name]} == {"market.json"}
    assert len(after) - len(before) <= 8  # three nodes, two of the directory, and the manifest
    pd.testing.assert_frame_equal(aw.Market.open(folder).table, market.table)


def test_tidying_removes_a_retired_model_and_nothing_of_the_users(folder):
    market, earlier = aw.Market.open(folder), aw.Market.open(folder)
    (folder / "models" / "notes.txt").write_text("mine")
    market.retire("7")
    market.save(folder)
    assert earlier.search(*plane(7)[1:], "traversal", k=1).table["name"][0] == "7"
    market.save(folder, tidy=True)
    assert len(list(folder.glob("models/*/*"))) == 63 and (folder / "models/notes.txt").exists()
    assert aw.Market.open(folder).search(*plane(7)[1:], "traversal").models_run == 63


def test_another_market_is_replaced_only_on_request(folder):
    with pytest.raises(FileExistsError, match="overwrite=True"):
        planes(2).save(folder)
    assert len(aw.Market.open(folder)) == 64
    planes(2).save(folder, overwrite=True)
    assert len(aw.Market.open(folder)) == len(list(folder.glob("models/*/*"))) == 2


def test_a_market_outlives_the_folder_that_it_was_saved_to(tmp_path):
    market = planes(5)
    for name in "aba":
        market.save(tmp_path / name)
        market.add(*plane(len(market))[:2])
        assert len(aw.Market.open(tmp_path / name).divergences()) == len(market) - 1
        shutil.rmtree(tmp_path / name)


def test_every_damaged_or_missing_file_is_named(tmp_path):
    planes(3).save(tmp_path)
    for path in (tmp_path / name for name in files_in(tmp_path)):
        whole = path.read_bytes()
        for damage in (whole[: len(whole) // 2], whole[:30] + b"\x01" + whole[31:], None):
            path.unlink() if damage is None else path.write_bytes(damage)
            with pytest.raises((ValueError, FileNotFoundError), match=path.name):
                market = aw.Market.open(tmp_path)
                market.search(*plane(0)[1:], "traversal")
                market.retire("0")
        path.write_bytes(whole)


def test_a_learnware_whose_files_are_damaged_can_be_retired(folder):
    market = aw.Market.open(folder)
    name = catalogue_of(market).root.children[0].anchor
    entry = catalogue_of(market)[name]
    for key in (entry.spec_page.key, entry.model_page.key):
        next(folder.glob(f"*/*/{key}")).write_bytes(b"")
    market.retire(name)
    market.save(folder)
    assert aw.Market.open(folder).search(*plane(0)[1:], "traversal").models_run == 63


def test_a_later_format_and_a_damaged_predictor_are_named(folder, tmp_path):
    aw.Market.open(folder).search(*plane(0)[1:], "one-best").predictor.save(path := tmp_path / "p")
    path.write_bytes(path.read_bytes()[:-1])
    with pytest.raises(ValueError, match="p is damaged"):
        aw.Predictor.load(path)
    head = json.loads((folder / "market.json").read_text())
    (folder / "market.json").write_text(json.dumps(head | {"version": 5}))
    with pytest.raises(ValueError, match="version 4.*Upgrade"):
        aw.Market.open(folder)


def test_names_are_never_file_names(tmp_path):
    market, names = planes(0), ["../../x", "CON", "a/b\\c", "A", "a", "名前\n" * 200]
    for site, name in enumerate(names):
        market.add(*plane(site)[:2], name=name)
    market.save(tmp_path / "m")
    assert aw.Market.open(tmp_path / "m").table["name"].tolist() == names
    assert [path.name for path in tmp_path.iterdir()] == ["m"]


def test_an_empty_market_can_be_saved_and_filled_later(tmp_path):
    planes(0).save(tmp_path)
    market = aw.Market.open(tmp_path)
    market.add(*plane(0)[:2])
    market.save(tmp_path)
    assert len(aw.Market.open(tmp_path).table) == 1


def test_every_kind_of_column_and_label_comes_back(tmp_path):
    days = pd.date_range("2024-03-01", periods=40, freq="D")
    X = pd.DataFrame(
        {
            0: pd.cut(np.arange(40), 3),
            ("a", 1): pd.array([1, None] * 20, dtype="Int32"),
            "zoned": days.tz_localize("Europe/Berlin"),
            "offset": days.tz_localize(datetime.timezone(datetime.timedelta(hours=2))),
            "date": days.date,
            "month": days.to_period("M"),
            "span": days - days[0],
            "text": pd.array(["x", None] * 20, dtype="string"),
            "arrow": pd.array([0.5, 1.5] * 20, dtype="double[pyarrow]"),
        }
    )
    market = aw.Market(X, "classification", spec_size=5)
    market.save(tmp_path)
    opened, spec = aw.Market.open(tmp_path), market.specify(X)
    assert opened.specify(X).distance(spec) == 0
    before, after = (schema_of(m).decode(spec.points) for m in (market, opened))
    pd.testing.assert_frame_equal(before, after)
    for label in (np.int8(1), np.True_, np.str_("a"), -np.inf, days[0], b"x", (1, "a")):
        assert from_json(json.loads(json.dumps(to_json(label), allow_nan=False))) == label


@pytest.mark.parametrize("task", ["regression", "classification"])
def test_what_version_1_saved_still_opens(task):
    """Never regenerate these files: they stand for what users have stored."""
    saved = RELEASED / "version-1" / task
    expected = json.loads((saved / "expected.json").read_text())
    rows = aw.read_table(RELEASED / "version-1" / "rows.csv")
    market = aw.Market.open(saved / "market")
    losses = market.search(rows, expected["y"], "traversal", U=1.0).examined.set_index("name")
    assert losses["score"].to_dict() == pytest.approx(expected["scores"], rel=1e-5)
    assert len(market) == len(market.table) == len(expected["scores"])
    for name, outputs in expected["predictors"].items():
        predictor = aw.Predictor.load(saved / f"{name}.predictor")
        predict = predictor.predict if task == "regression" else predictor.predict_proba
        np.testing.assert_allclose(predict(rows), outputs, atol=1e-4)


@pytest.mark.parametrize("task", ["regression", "classification"])
def test_what_version_2_saved_still_opens(task):
    """Never regenerate these files either."""
    saved = RELEASED / "version-2" / task
    expected = json.loads((saved / "expected.json").read_text())
    rows = aw.read_table(RELEASED / "version-2" / "rows.csv")
    market = aw.Market.open(saved / "market")
    losses = market.search(rows, expected["y"], "validate").examined.set_index("name")["loss"]
    assert losses.to_dict() == pytest.approx(expected["losses"], rel=1e-5)
    assert f"{expected['generalist']} generalist" in repr(market.search(rows))
    for name, outputs in expected["predictors"].items():
        predictor = aw.Predictor.load(saved / f"{name}.predictor")
        predict = predictor.predict_interval if task == "regression" else predictor.predict_proba
        np.testing.assert_allclose(predict(rows), outputs, atol=1e-6)


def test_what_version_2_saved_of_other_columns_and_tags_still_opens():
    """Nor these."""
    saved = RELEASED / "version-2" / "own-columns"
    expected = json.loads((saved / "expected.json").read_text())
    rows, market = aw.read_table(saved / "rows.csv"), aw.Market.open(saved / "market")
    table = market.table.set_index("name")
    assert list(table.index) == expected["names"] and table.loc["guest", "region"] == "east"
    assert table.loc["west/linear-1", "columns"] == ["miles", "fuel"]
    guest = market.model("guest")
    np.testing.assert_allclose(guest.predict(rows[["age", "size"]]), expected["guest"])
    predictor = aw.Predictor.load(saved / "filled.predictor")
    np.testing.assert_allclose(predictor.predict_interval(rows), expected["intervals"], atol=1e-6)
