"""A panel: learnwares that were trained on the same rows, and are averaged by their losses."""

from collections.abc import Iterable, Sequence

import numpy as np

from .._catalog import Learnware
from .._data import Classes, Dataset
from .._model import strictly
from .._util import Array
from .mixture_weights import trust_in

# A learnware with a smaller share of its site's mixture is not worth running.
_LEAST_TRUST = 0.02


def by_site(learnwares: Iterable[Learnware]) -> dict[str | None, list[Learnware]]:
    """Each site's panel, with its learnwares in the order given."""
    panels: dict[str | None, list[Learnware]] = {}
    for learnware in learnwares:
        panels.setdefault(learnware.site, []).append(learnware)
    return panels


def panel_outputs(panel: Sequence[Learnware], data: Dataset, classes: Classes | None) -> Array:
    outputs = [strictly(each.model, data, classes) for each in panel]
    return np.tensordot(trust_in([each.own_loss for each in panel]), outputs, 1)


def trusted(learnwares: Sequence[Learnware]) -> list[Learnware]:
    """Those of a site's learnwares that are worth blending with its partner."""
    trust = trust_in([each.own_loss for each in learnwares])
    kept = [each for each, share in zip(learnwares, trust, strict=True) if share > _LEAST_TRUST]
    return kept or [min(learnwares, key=lambda each: each.weakness)]
