"""Conditioning, against scikit-learn's Gaussian processes and against brute force."""

import numpy as np
import pytest
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import DotProduct, Matern

from anchorware._gp.regression import given_only, left_out_gain, left_out_mean, regress

KERNEL = 2 * Matern(1.5, nu=0.5) + 0.3 * DotProduct()
SEEDS = pytest.mark.parametrize("seed", range(3))


def case(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(25, 2))
    return X, np.sin(2 * X[:, 0]) + 0.3 * rng.normal(size=25), rng.uniform(0.05, 0.5, 25)


@SEEDS
def test_regression_is_scikit_learns(seed):
    X, y, noise = case(seed)
    oracle = GaussianProcessRegressor(KERNEL, alpha=noise, optimizer=None).fit(X, y)
    coefficients, precision, log_determinant = regress(KERNEL(X) + np.diag(noise), y)
    new = X[:7] + 0.4
    mean, deviation = oracle.predict(new, return_std=True)
    k = KERNEL(new, X)
    np.testing.assert_allclose(k @ coefficients, mean)
    np.testing.assert_allclose(KERNEL.diag(new) - np.diag(k @ precision @ k.T), deviation**2)
    cost = (log_determinant + y @ coefficients + len(y) * np.log(2 * np.pi)) / 2
    assert cost == pytest.approx(-oracle.log_marginal_likelihood())


@SEEDS
def test_leaving_rows_out_equals_fitting_again(seed):
    X, y, noise = case(seed)
    part, K = Matern(1.5, nu=0.5)(X), KERNEL(X) + np.diag(noise)
    fit = regress(K, y)
    means, gains = left_out_mean(part, *fit[:2]), left_out_gain(part, fit[1])
    for row in range(25):
        rest = np.arange(25) != row
        solved = np.linalg.solve(K[rest][:, rest], part[row, rest])
        assert (means[row], gains[row]) == pytest.approx(
            (solved @ y[rest], solved @ part[row, rest])
        )
    kept = X[:, 0] > 0
    weights, precision = given_only(kept, *fit[:2])
    np.testing.assert_allclose(precision, np.linalg.inv(K[kept][:, kept]), atol=1e-10)
    np.testing.assert_allclose(weights, precision @ y[kept])
