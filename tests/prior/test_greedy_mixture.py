import numpy as np
import pytest

from anchorware._select.mixture_weights import _grow


def grown_plainly(outputs, gates, y):
    def loss(chosen):
        return np.mean((np.average(outputs[chosen], axis=0, weights=gates[chosen]) - y) ** 2)

    chosen = []
    while len(chosen) < 30:
        best = min(([*chosen, i] for i in range(len(outputs))), key=loss)
        if chosen and loss(best) >= 0.99 * loss(chosen):
            break
        chosen = best
    return np.bincount(chosen, minlength=len(outputs)) / len(chosen)


@pytest.mark.parametrize("seed", range(5))
def test_the_compiled_cover_takes_the_plain_greedy_steps(seed):
    rng = np.random.default_rng(seed)
    outputs, gates, y = rng.normal(size=(12, 40)), rng.exponential(size=(12, 40)), np.zeros(40)
    errors = (outputs - y)[:, None].copy()
    weights, _ = _grow(np.zeros(0, np.int64), gates, errors)
    np.testing.assert_allclose(weights, grown_plainly(outputs, gates, y))
    assert (weights > 0).sum() > 1
