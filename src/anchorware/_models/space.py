"""What a market fixes when it is made, and all its learnwares share."""

import hashlib
from dataclasses import dataclass, replace

import numpy as np

from .._encoding import Encoder
from .._maths import RKME
from .._util import Array


@dataclass(frozen=True)
class Space:
    task: str
    loss: str
    encoder: Encoder
    gamma: float
    spec_size: int
    seed: int

    @property
    def classify(self) -> bool:
        return self.task == "classification"

    def specify(self, encoded: Array) -> RKME:
        spec = RKME.fit(_sorted_rows(encoded), self.spec_size, self.gamma, self.seed)
        return replace(spec, fingerprint=self.encoder.fingerprint)


def rows_key(encoded: Array) -> bytes:
    return hashlib.sha256(_sorted_rows(encoded).tobytes()).digest()


def _sorted_rows(encoded: Array) -> Array:
    """So that the same rows in any order get the same specification."""
    return encoded[np.lexsort(encoded.T)]
