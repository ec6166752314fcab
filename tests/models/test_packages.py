"""The zip files of `learnware`. `make peer` checks both ways against the package itself."""

import json
import zipfile

import numpy as np
import pandas as pd
import pytest
from real_models import as_trained, cars, fitted
from toys import site_table

import anchorware as aw
from anchorware._model import Package

X, Y = site_table(300, 0)[["a", "b", "c"]] * [1, 1, 2], site_table(300, 0)["y"]
CODE = """
from pathlib import Path
import numpy as np
from learnware.model import BaseModel

class Plane(BaseModel):
    def __init__(self, shape):
        super().__init__(input_shape=shape, output_shape=(1,))
        assert isinstance(shape, tuple)

    def predict(self, X):
        return X @ np.loadtxt(Path(__file__).parent / "weights.txt")
"""
SETTINGS = """
model: {class_name: Plane, kwargs: {shape: !!python/tuple [3]}}
stat_specifications:
  - {module_path: learnware.specification, class_name: RKMETableSpecification, file_name: s.json}
"""


def package(folder, inside="", settings=SETTINGS):
    aw.RKME.fit(X[["c", "b", "a"]], 60, gamma=0.1, min_rows=1).save(folder / "s.json")
    with zipfile.ZipFile(path := folder / "model.zip", "w") as archive:
        archive.write(folder / "s.json", f"{inside}s.json")
        for name, text in {
            "__init__.py": CODE,
            "learnware.yaml": settings,
            "weights.txt": "0 -1 3",
        }.items():
            archive.writestr(inside + name, text)
    return path


@pytest.mark.parametrize("inside", ["", "folder/"])
def test_a_package_joins_a_market_and_is_stored_as_untrusted(inside, tmp_path):
    market = aw.Market(X[["a", "b"]], "regression", min_rows=1)
    market.add_package(package(tmp_path, inside), ["c", "b", "a"], "theirs", trust=True)
    spec = market.examine(X, Y).spec("theirs")
    assert spec.distance(market.specify(X)) < 0.5 * spec.distance(market.specify(X + 1))
    with pytest.raises(TypeError, match="no safe format"):
        market.save(tmp_path / "market")
    market.save(tmp_path / "market", trust=True)
    found = aw.Market.open(tmp_path / "market", trust=True).search(X, Y, "anchor")
    np.testing.assert_allclose(found.predict(X), 3 * X["a"] - X["b"])


def test_a_package_is_refused_with_the_cause(tmp_path):
    market, path = aw.Market(X, "regression"), package(tmp_path)
    with pytest.raises(ValueError, match="trust=True"):
        market.add_package(path, list(X))
    with pytest.raises(ValueError, match="name the package's 3 inputs"):
        market.add_package(path, ["a"], trust=True)
    with pytest.raises(ValueError, match="not a package of learnware"):
        market.add_package(tmp_path / "s.json", list(X), trust=True)
    with pytest.raises(ValueError, match="could not determine a constructor"):
        calling = package(tmp_path, settings="model: !!python/object/apply:os.getcwd []")
        market.add_package(calling, list(X), trust=True)
    assert not len(market)


def exported_answers(market, name, rows, path):
    market.export(name, path)
    about = json.loads(zipfile.ZipFile(path).read("columns.json"))
    numbers = [
        pd.Index(c["values"]).get_indexer(rows[c["name"]]) if "values" in c else rows[c["name"]]
        for c in about["columns"]
    ]
    exported = Package(path.read_bytes())
    assert exported.spec.points.shape[1] == len(numbers)
    return exported.predict(np.column_stack(numbers)).reshape(len(rows), -1)


@pytest.mark.parametrize("n_classes", [0, 3])
def test_an_exported_model_answers_as_it_does_in_its_market(n_classes, tmp_path):
    (table, y), (rows, _) = cars(300, 0), cars(40, 1)
    y, task = (np.digitize(y, [6, 12]), "classification") if n_classes else (y, "regression")
    market = aw.Market.from_tables(
        {"all": table.assign(y=y)}, "y", task, 3, n_jobs=1, progress=False
    )
    for kind in ("pipeline", "lightgbm booster", "xgboost", "catboost"):
        market.add(fitted(kind, as_trained(table), y, n_classes)[0], as_trained(table), kind)
    view = market.examine(rows, y[:40], loss="log" if n_classes else None)
    for name in view.names:
        given = exported_answers(market, name, rows, tmp_path / "model.zip")
        np.testing.assert_allclose(given, view.outputs(name), rtol=1e-5, atol=1e-7, err_msg=name)


@pytest.mark.parametrize("task", ["regression", "classification"])
def test_an_exported_model_keeps_its_calendar_and_its_many_categories(task, tmp_path):
    rng, days = np.random.default_rng(0), pd.date_range("2024", periods=600, freq="5h", tz="CET")
    codes = np.where(np.arange(600) % 2, rng.integers(5, size=600), rng.integers(5, 99, 600))
    table = pd.DataFrame({"day": days, "product": [f"P{code}" for code in codes]})
    y = (days.dayofweek >= 5) + codes % 2 + rng.normal(0, 0.1, 600)
    y = y.round() if task == "classification" else y
    market = aw.Market.from_tables({"all": table.assign(y=y)[:500]}, "y", task, 3, n_jobs=1)
    rows = table[401::2]  # common products, before and after the last date
    numbers = rows.assign(day=(rows["day"] - pd.Timestamp(0, tz="UTC")).dt.total_seconds())
    view = market.examine(rows, y[401::2], loss="log" if task == "classification" else None)
    for name in view.names:
        given = exported_answers(market, name, numbers, tmp_path / "model.zip")
        np.testing.assert_allclose(given, view.outputs(name), atol=1e-4, err_msg=name)
