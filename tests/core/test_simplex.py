import cvxpy as cp
import numpy as np
import pytest
from sklearn.metrics.pairwise import rbf_kernel

import anchorware as aw
from anchorware._select import convex_weights


def oracle(gram, cross, norm):
    weights = cp.Variable(len(cross), nonneg=True)
    objective = cp.quad_form(weights, cp.psd_wrap(gram)) - 2 * cross @ weights + norm
    problem = cp.Problem(cp.Minimize(objective), [cp.sum(weights) == 1])
    return problem.solve(cp.CLARABEL, tol_gap_abs=1e-11, tol_gap_rel=1e-11, tol_feas=1e-11)


@pytest.mark.filterwarnings("ignore:Solution may be inaccurate")
@pytest.mark.parametrize("gamma", [1e-9, 1e-4, 0.3, 5.0, 1e4], ids="gamma={}".format)
@pytest.mark.parametrize("rows", ["plain", "duplicates", "near duplicates", "one", "the points"])
def test_reweighting_matches_cvxpy(gamma, rows):
    for seed in range(6):
        rng = np.random.default_rng(seed)
        width, n = rng.integers(1, 6), rng.integers(2, 60)
        spec = aw.RKME(rng.normal(size=(15, width)), rng.dirichlet(np.ones(15)), gamma)
        X = rng.normal(rng.normal(), 1, (n, width))
        X = {
            "plain": X,
            "duplicates": X[rng.integers(n // 2, size=n)],
            "near duplicates": np.vstack([X, X + 1e-8]),
            "one": X[:1],
            "the points": np.vstack([X, spec.points]),
        }[rows]
        gram = np.exp(-gamma * ((X[:, None] - X) ** 2).sum(axis=2))
        cross = np.exp(-gamma * ((X[:, None] - spec.points) ** 2).sum(axis=2)) @ spec.weights
        norm = spec.weights @ rbf_kernel(spec.points, gamma=gamma) @ spec.weights

        weights, distance, gap = aw.reweight(spec, X, return_gap=True)

        assert weights.min() >= 0 and weights.sum() == pytest.approx(1, abs=1e-12)
        value = weights @ gram @ weights - 2 * cross @ weights + norm
        assert distance**2 == pytest.approx(value, abs=1e-10)
        assert value == pytest.approx(oracle(gram, cross, norm), abs=1e-8)
        slopes = 2 * (gram @ weights - cross)
        assert gap == pytest.approx(weights @ slopes - slopes.min(), abs=1e-12)
        assert gap < 1e-11


@pytest.mark.parametrize("unit", [1e-6, 1.0, 1e6])
def test_stack_with_more_models_than_rows_matches_cvxpy(unit):
    rng = np.random.default_rng(0)
    outputs, targets = rng.normal(1, 1, (80, 20, 1)), rng.normal(size=(20, 1))
    weights = convex_weights(unit * outputs, unit * targets)
    gram = (outputs - targets)[..., 0] @ (outputs - targets)[..., 0].T
    assert weights @ gram @ weights == pytest.approx(oracle(gram, np.zeros(80), 0), rel=1e-7)


@pytest.mark.parametrize("seed", range(20))
def test_a_stack_with_twins_and_exact_fits_matches_cvxpy(seed):
    rng = np.random.default_rng(seed)
    n_models, n_rows = rng.integers(1, 30), rng.integers(1, 8)
    errors = rng.integers(-1, 3, (n_models, n_rows)).astype(float)
    weights, gram = convex_weights(errors, np.zeros(1)), errors @ errors.T
    assert weights.min() >= 0 and weights.sum() == pytest.approx(1)
    assert weights @ gram @ weights == pytest.approx(oracle(gram, 0 * weights, 0), abs=1e-8)


def test_reweight_names_what_is_wrong():
    spec = aw.RKME([[0.0, 0.0]], [1.0], 1.0)
    with pytest.raises(ValueError, match="3 columns, but the specification has 2"):
        aw.reweight(spec, np.zeros((4, 3)))
    with pytest.raises(ValueError, match="row 1, column 0"):
        aw.reweight(spec, [[0, 0], [np.nan, 0]])
    with pytest.raises(ValueError, match="at most 10,000"):
        aw.reweight(spec, np.zeros((10_001, 2)))
