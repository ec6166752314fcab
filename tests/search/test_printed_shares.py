"""What a printed result says of who makes the prediction."""

import re

import numpy as np
import pandas as pd
import pytest

import anchorware as aw


@pytest.mark.parametrize("n_labels", [0, 60])
def test_the_printed_shares_add_up_and_agree_with_the_table(n_labels):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"site": np.repeat(list("abcde"), 200), "x": rng.uniform(0, 6, 1000)})
    bend = (rows["site"] == "e") * np.cos(3 * rows["x"]) / 2
    rows["y"] = 2 * np.sin(rows["x"]) + bend + rng.normal(0, 0.2, 1000)
    options = {"families": ["lightgbm"], "n_jobs": 1, "progress": False}
    market = aw.Market.from_table(rows[:800], "y", "site", "regression", 1, **options)
    new = rows[800:]
    found = market.search(new[["x"]][:n_labels], new["y"][:n_labels], X_unlabelled=new[["x"]])

    headline, _, _, _, *lines = repr(found).splitlines()
    said = {who: int(n) for n, who in re.findall(r"(\d+)% from (the|\d+|a)\b", headline)}
    assert sum(said.values()) == 100 and said["the"] >= 30
    assert ("a" in said) == bool(n_labels)
    in_table = sum(float(re.search(r"([\d.]+)%", line)[1]) for line in lines)
    assert in_table == pytest.approx(said[str(len(found.table))], abs=1.5)
