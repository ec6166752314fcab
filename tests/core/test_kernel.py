import numpy as np
import pytest
from scipy.spatial.distance import cdist
from scipy.special import logsumexp

import anchorware as aw
from anchorware._select import gates_at
from anchorware.core.kernels import gaussian


@pytest.mark.parametrize("width", [1, 2, 7])
@pytest.mark.parametrize("gamma", [1e-6, 0.3, 50.0])
def test_the_compiled_kernels_match_scipy_even_far_from_the_origin(width, gamma):
    rng = np.random.default_rng(width)
    A, B = 1e6 + rng.normal(size=(13, width)), 1e6 + rng.normal(size=(9, width))
    a, b = rng.dirichlet(np.ones(13)), rng.dirichlet(np.ones(9))
    exponents = -gamma * cdist(A, B, "sqeuclidean")
    np.testing.assert_allclose(gaussian(A, B, gamma), np.exp(exponents), rtol=1e-11, atol=1e-300)
    assert abs(aw.RKME(A, a, gamma).inner(aw.RKME(B, b, gamma)) - a @ np.exp(exponents) @ b) < 1e-15

    a[3] = 0
    specs = [aw.RKME(A, a, gamma), aw.RKME(B, b, gamma)] * 20
    for spec, gate in zip(specs, gates_at(specs, B + 3), strict=True):
        at = logsumexp(-gamma * cdist(B + 3, spec.points, "sqeuclidean"), axis=1, b=spec.weights)
        norm = spec.weights @ np.exp(-gamma * cdist(spec.points, spec.points) ** 2) @ spec.weights
        np.testing.assert_allclose(gate, 2 * at - np.log(norm), rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("spread", [0.1, 1.0, 1.5, 30.0, 1e6])
def test_inner_products_keep_their_digits_for_compact_points_and_scattered_ones(spread):
    rng = np.random.default_rng(0)
    A = spread * rng.normal(size=(60, 12))
    B, (a, b) = A + 0.1 * rng.normal(size=A.shape), rng.dirichlet(np.ones(60), 2)
    exact = a @ np.exp(-0.7 * cdist(A, B, "sqeuclidean")) @ b
    assert aw.RKME(A, a, 0.7).inner(aw.RKME(B, b, 0.7)) == pytest.approx(exact, abs=1e-15, rel=0)
