"""The library's warnings, kept for the report."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from .._util import WORKER_REPLACED


@contextmanager
def noting(notes: list[str]) -> Iterator[None]:
    """Add each distinct warning to the notes, in place of showing it."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("ignore")
        warnings.simplefilter("always", UserWarning)
        warnings.filterwarnings("ignore", WORKER_REPLACED)
        try:
            yield
        finally:
            texts = dict.fromkeys(str(warning.message) for warning in caught)
            notes += [text for text in texts if text not in notes]
