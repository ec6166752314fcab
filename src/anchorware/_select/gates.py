"""Gates: how typical a row is of a learnware's training data, judged by its specification alone."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

import numpy as np
from scipy.special import log_softmax

from .._util import Array
from ..core import RKME
from .log_embeddings import log_embeddings_at

# Where specifications overlap, gates a little flatter than densities average away more error.
_OVERLAPPING_POWER, _SHARPER_POWERS = 0.75, (1.0, 2.0, 4.0, 8.0, 16.0)
_TOLD_APART, _NEGLIGIBLE_GAIN, _POINTS_TRIED = 0.95, 0.005, 12
# A row is foreign to a specification whose embedding there is under this share of its usual value.
_FOREIGN = 0.05


@dataclass(frozen=True, eq=False, repr=False)
class PartialSpec(RKME):
    """A specification on only the shared columns, which lie at `coordinates` in the user's rows.

    Under a Gaussian kernel, dropping coordinates gives a specification of the remaining columns.
    Gates in fewer dimensions are higher, which `log_offset` makes up for.
    """

    coordinates: Array | None = None
    log_offset: float = 0.0


def coordinates_of(spec: RKME) -> Array:
    """The positions of a specification's coordinates in the user's encoded rows."""
    if isinstance(spec, PartialSpec) and spec.coordinates is not None:
        return spec.coordinates
    return np.arange(spec.points.shape[1])


def log_offsets(specs: Sequence[RKME]) -> Array:
    return np.array([spec.log_offset if isinstance(spec, PartialSpec) else 0.0 for spec in specs])


def users_points(specs: Sequence[RKME], width: int) -> Array:
    """All the specifications' points in the user's coordinates, with NaN in any that one lacks."""
    parts = [np.full((len(spec.points), width), np.nan) for spec in specs]
    for part, spec in zip(parts, specs, strict=True):
        part[:, coordinates_of(spec)] = spec.points
    return np.vstack(parts)


def on_common_coordinates(specs: Sequence[RKME]) -> tuple[Array, list[RKME]]:
    """The coordinates that all specifications share, and each restricted to them. May be empty."""
    common = np.array(sorted(set.intersection(*(set(coordinates_of(s)) for s in specs))), int)
    plain = {
        spec: RKME(spec.points[:, np.isin(coordinates_of(spec), common)], spec.weights, spec.gamma)
        for spec in specs
        if len(common)
    }
    return common, [plain[spec] for spec in specs if plain]


def gates_at(specs: Sequence[RKME], X: Array) -> Array:
    """The log gates, log((embedding at x / its norm)^2), as (specifications, rows)."""
    if not any(isinstance(spec, PartialSpec) for spec in specs):
        return _gates_at(specs, X)
    alike: dict[tuple[int, ...], list[int]] = {}
    for position, spec in enumerate(specs):
        alike.setdefault(tuple(coordinates_of(spec).tolist()), []).append(position)
    gates = np.empty((len(specs), len(X)))
    for coordinates, at in alike.items():
        gates[at] = _gates_at([specs[i] for i in at], np.ascontiguousarray(X[:, coordinates]))
    return gates + log_offsets(specs)[:, None]


def _gates_at(specs: Sequence[RKME], X: Array) -> Array:
    gamma = cast(float, specs[0].gamma)  # a market has no other kernel
    gates = log_embeddings_at(X, [(spec.points, spec.weights) for spec in specs], gamma)
    return 2 * gates - _log_squared_norms(specs)[:, None]


def gate_power(specs: Sequence[RKME]) -> float:
    """The power to raise these gates to, which is high if the kernel blurs well-separated tasks.

    Reduced points stand in for rows, and each is scored without its own term in the embedding.
    """
    if isinstance(specs[0], PartialSpec) and not (specs := on_common_coordinates(specs)[1]):
        return _OVERLAPPING_POWER
    heaviest = [np.argsort(-spec.weights, kind="stable")[:_POINTS_TRIED] for spec in specs]
    points = np.vstack([spec.points[at] for spec, at in zip(specs, heaviest, strict=True)])
    weights = np.concatenate([spec.weights[at] for spec, at in zip(specs, heaviest, strict=True)])
    home = np.repeat(np.arange(len(specs)), [len(at) for at in heaviest])
    own, norms = (home, np.arange(len(home))), _log_squared_norms(specs)[home]
    gates = gates_at(specs, points)
    from_others = np.exp((gates[own] + norms) / 2) - weights
    gates[own] = 2 * np.log(np.maximum(from_others, 1e-12)) - norms
    if np.mean(gates.argmax(axis=0) == home) < _TOLD_APART:
        return _OVERLAPPING_POWER
    fits = np.array([log_softmax(power * gates, axis=0)[own].mean() for power in _SHARPER_POWERS])
    return _SHARPER_POWERS[np.argmax(fits > fits.max() - _NEGLIGIBLE_GAIN)]


def foreign_rows(specs: Sequence[RKME], log_gates: Array) -> Array:
    """A mask of the rows that are unlike every specification.

    On its own rows an embedding averages its squared norm, so that serves as its usual value.
    """
    usual = _log_squared_norms(specs) + log_offsets(specs)
    return ((log_gates - usual[:, None]) / 2).max(axis=0) < np.log(_FOREIGN)


def _log_squared_norms(specs: Sequence[RKME]) -> Array:
    return np.log([max(spec.inner(spec), 1e-300) for spec in specs])
