"""Every method still gives its stored answers. If a change is meant, run `make expected`."""

import json

import pinned
import pytest

from anchorbook.notebooks.records import compare

# Between SSE, AVX2 and AVX-512 code, most answers differ by 1e-9 or less. The few that are fitted
# in single precision, or badly conditioned, differ by about a fifth of their own tolerance.
TOLERANCE = 1e-7
TOLERANCES = {
    "networks": 2e-2,
    "specification": 5e-3,
    "specification, the paper's": 1e-6,
    "weight transfer": 2e-2,
}


@pytest.mark.xdist_group("pinned")  # the cases share their markets
@pytest.mark.parametrize("case", pinned.CASES)
def test_the_answer_is_the_stored_one(case, root):
    stored = json.loads((root / "tests" / "expected" / "answers.json").read_text())
    tolerance = TOLERANCES.get(case, TOLERANCE)
    assert compare(case, stored[case], pinned.answer_to(case), tolerance, tolerance) == []
