"""The covariance and its fitting, against scikit-learn, brute force and finite differences."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import approx_fprime
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import DotProduct, Matern, PairwiseKernel

from anchorware._reuse import (
    Axes,
    Dependence,
    Fitting,
    Fold,
    LogOdds,
    Numbers,
    Opinions,
    Prior,
    PriorMean,
    revision,
    scales,
)
from anchorware._reuse.dependence import tail_weight

N = 24


def opinions_of(rng, width):
    outputs = (
        rng.normal(size=(5, N + 6, 1)) if width == 1 else rng.dirichlet([1] * width, (5, N + 6))
    )
    return Opinions(outputs[:4], rng.normal(size=(4, N + 6)), outputs[4])


def fitting_of(width, dependence=None):
    """N labelled rows and six more, with one column of numbers or `width` classes."""
    rng = np.random.default_rng(width)
    X, opinions = rng.normal(size=(N + 6, 3)), opinions_of(rng, width)
    mean = PriorMean(rng.normal(size=4), 0.8, 0.2, np.array([1.0, 1, 0, 1]))
    outputs = mean(opinions)
    if width == 1:
        targets = (outputs + np.sin(X[:, :1]) + 0.3 * rng.normal(size=outputs.shape))[:N]
        link = Numbers.of(outputs, targets, 0.6)
    else:
        targets = np.eye(width)[rng.integers(width, size=N)]
        link = LogOdds.of(outputs, targets)
    axes = Axes.of(X, N, np.ones(3), np.zeros(3, bool), np.array([0.6, 0.3, 0.1]))
    prior = Prior.of(mean, link, axes, outputs[:N])
    rows = prior.design(opinions, X)
    return Fitting(prior, rows, targets, dependence or Dependence(), 0), rows, targets


def test_the_posterior_is_scikit_learns_with_the_same_kernel():
    fitting, rows, targets = fitting_of(1)
    posterior, unit = fitting.posterior, fitting.prior.link.unit
    covariance, points = posterior.covariance, rows.columns * posterior.covariance.weights
    linear, smooth, rough, additive = covariance.local
    local = linear * DotProduct(0)(points) + smooth * Matern(1, nu=0.5)(points)
    local += rough * Matern(1 / 3, nu=0.5)(points)
    for column, share in zip(rows.columns.T, covariance.additive_shares, strict=True):
        local += additive * share * Matern(1, nu=0.5)(column[:, None])
    size = covariance.size(rows)
    K = DotProduct(0)(rows.features[0] * covariance.market**0.5) + local * np.outer(size, size)

    errors, noise = (targets - rows.mean[:N])[:, 0] / unit, posterior.noise * size**2
    kernel = PairwiseKernel(metric=lambda a, b, gamma: K[int(a[0]), int(b[0])])
    alpha, numbers = noise[:N] * tail_weight(errors) ** 1.75, np.arange(N + 6.0)[:, None]
    oracle = GaussianProcessRegressor(kernel, alpha=alpha, optimizer=None).fit(numbers[:N], errors)
    mean, deviation = oracle.predict(numbers, return_std=True)
    np.testing.assert_allclose(posterior.outputs(rows), rows.mean + unit * mean[:, None], atol=1e-6)
    within = replace(rows, beyond=0 * rows.beyond)
    np.testing.assert_allclose(posterior.variances(within), deviation**2 + noise, atol=1e-6)


@pytest.mark.parametrize("width", [1, 2, 3])
def test_leaving_one_out_equals_a_fold_for_each_row(width):
    fitting = fitting_of(width, Dependence(groups=np.arange(N) // 3))[0]
    every = np.arange(N)
    slow = fitting.held_out([Fold(np.delete(every, row), every[[row]]) for row in every])
    for quick, brute in zip(fitting.held_out(None), slow, strict=True):
        np.testing.assert_allclose(quick, brute, atol=1e-8)
    assert np.abs(slow.shifts).max() > 0.05


def gradients_agree(module, monkeypatch, action):
    """Run `action`, and check every cost that the module minimises, away from its optimum."""
    minimise, checked = module.most_probable, []

    def checking(cost, deviations, *rest):
        at = 0.5 * deviations * np.random.default_rng(0).normal(size=len(deviations))
        numeric = approx_fprime(at, lambda values: cost(values)[0], 1e-6)
        np.testing.assert_allclose(cost(at)[1], numeric, atol=1e-3)
        checked.append(np.abs(numeric).max())
        return minimise(cost, deviations, *rest)

    monkeypatch.setattr(module, "most_probable", checking)
    action()
    return bool(checked) and min(checked) > 0.05


@pytest.mark.parametrize("width", [1, 2, 3])
def test_the_gradient_of_the_marginal_likelihood(width, monkeypatch):
    monkeypatch.setattr(scales, "_ROUGH_MODE", 1e-11)
    in_time = Dependence(time=np.arange(N))
    assert gradients_agree(scales, monkeypatch, lambda: fitting_of(width, in_time))


@pytest.mark.parametrize("width", [1, 3])
def test_the_gradient_of_the_revision(width, monkeypatch):
    fitting, _, targets = fitting_of(width)
    opinions = opinions_of(np.random.default_rng(0), width).of_rows(slice(N))
    evidence = revision.Evidence(opinions, targets, width > 1, 0.5, 1.2)
    mean = fitting.prior.mean
    assert gradients_agree(revision, monkeypatch, lambda: revision._reweighted(mean, evidence))
