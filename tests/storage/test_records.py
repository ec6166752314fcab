"""The lists of stored fields are written by hand, so a new field could be lost in silence."""

import dataclasses

import pytest

from anchorware._io.pickles import PICKLED_RECORDS
from anchorware._io.records import RECORDS

# These are worked out again after loading, or are refused before saving.
NOT_STORED = {
    "site model": {"without", "held_out", "summary"},
    "specification": {"kernel"},
    "partial specification": {"n_rows", "fingerprint", "trained_on", "kernel"},
    "rows": {"make_frame"},
    "process": {"is_robust"},
    "page": {"read"},
}
ONLY_IN_PICKLES = {"embedder": {"function", "progress"}, "specification": {"trained_on"}}


@pytest.mark.parametrize("name", PICKLED_RECORDS)
def test_a_record_lists_every_field_of_its_class(name):
    kind, stored = PICKLED_RECORDS[name]
    fields = getattr(kind, "_fields", None) or [field.name for field in dataclasses.fields(kind)]
    assert set(stored.split()) == set(fields) - NOT_STORED.get(name, set())
    if name in RECORDS:
        assert set(RECORDS[name][1].split()) == {*stored.split()} - {*ONLY_IN_PICKLES.get(name, ())}
