"""Every method still gives its stored answers. If a change is meant, run `make expected`."""

import json

import pinned
import pytest

from anchorbook.notebooks.records import compare

# What processors' different rounding needs. Networks train in single precision.
TOLERANCE = 1e-6
TOLERANCES = {"validate, networks": 1e-3, "weight transfer": 1e-3}


@pytest.mark.xdist_group("pinned")  # the cases share their markets
@pytest.mark.parametrize("case", pinned.CASES)
def test_the_answer_is_the_stored_one(case, root):
    stored = json.loads((root / "tests" / "expected" / "answers.json").read_text())
    tolerance = TOLERANCES.get(case, TOLERANCE)
    assert compare(case, stored[case], pinned.answer_to(case), tolerance, tolerance) == []
