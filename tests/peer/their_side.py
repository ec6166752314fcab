"""Runs in `learnware`'s environment, and calls only its local market."""

import pickle
import sys
from pathlib import Path

import numpy as np
from learnware.market import BaseUserInfo, instantiate_learnware_market
from learnware.specification import generate_rkme_table_spec, generate_semantic_spec
from learnware.tests.templates import LearnwareTemplate, PickleModelTemplate, StatSpecTemplate
from sklearn.linear_model import Ridge

folder = Path(sys.argv[1])
rows = np.load(folder / "rows.npy")
spec = generate_rkme_table_spec(rows, cuda_idx=-1)
market = instantiate_learnware_market(market_id="check", name="easy")

packages = sorted(folder.glob("ours-*.zip"))
for path in packages:
    expected = np.load(path.with_suffix(".npy"))
    about = generate_semantic_spec(
        name=path.stem,
        description="wine",
        data_type="Table",
        task_type=path.stem.split("-")[1].title(),
        library_type="Others",
        scenarios="Others",
        license="Others",
        input_description={"Dimension": rows.shape[1], "Description": {}},
        output_description={"Dimension": expected.shape[1], "Description": {}},
    )
    key, status = market.add_learnware(str(path), about)
    assert status == 1, f"Its checks do not find {path.name} usable."
    given = market.get_learnware_by_ids(key).predict(rows).reshape(expected.shape)
    np.testing.assert_allclose(given, expected, rtol=1e-5, atol=1e-6, err_msg=path.name)
user = BaseUserInfo(semantic_spec=generate_semantic_spec(), stat_info={spec.type: spec})
assert market.search_learnware(user).get_single_results(), "Its search finds none of ours."
print(f"learnware accepted, ran and searched {len(packages)} of our packages.")

model = Ridge().fit(rows, rows[:, 0] * rows[:, 1])
(folder / "model.pkl").write_bytes(pickle.dumps(model))
spec.save(str(folder / "stat.json"))
shapes = {"input_shape": (rows.shape[1],), "output_shape": (1,), "predict_method": "predict"}
LearnwareTemplate.generate_learnware_zipfile(
    str(folder / "theirs.zip"),
    PickleModelTemplate(shapes, str(folder / "model.pkl")),
    StatSpecTemplate(str(folder / "stat.json"), spec.type),
)
np.save(folder / "theirs.npy", model.predict(rows))
