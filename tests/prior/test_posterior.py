"""The posterior and its fitting, against scikit-learn, brute force and finite differences."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import approx_fprime, minimize
from scipy.stats import multivariate_t
from sklearn.gaussian_process import GaussianProcessClassifier, GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, DotProduct, Matern

from anchorware._gp import (
    WIDE_VARIANCES,
    Design,
    GaussianProcess,
    Identity,
    Kernel,
    Log,
    Logit,
    at_score,
    scores_of,
)
from anchorware._gp.marginal import kernel_from, marginal_cost, parameters_of
from anchorware._gp.process import _MARGIN, TAILS

condition = GaussianProcess.condition

N = 24
NUMBERS = Identity(unit=1.0, lowest=0.0, usual=1.0)
WEIGHTS = np.array([0.8, 0.3])
# These two are the same covariance.
OURS = Kernel(
    {"level": 0.7, "linear": 0.3, "smooth": 2.0, "rough": 0.5, "noise": 0.2},
    column_weights=WEIGHTS,
    column_shares=np.ones(2) / 2,
    growth=np.zeros(3),
    pull=0.0,
)
THEIRS = (
    ConstantKernel(0.7) + 0.3 * DotProduct(0) + 2 * Matern(1, nu=0.5) + 0.5 * Matern(1 / 3, nu=0.5)
)


def facts(n, time=np.nan, groups=np.nan, weights=1.0):
    return (np.full(n, values, float) for values in (time, groups, weights))


def rows_of(X, mean, **known):
    level, means = {"level": np.ones((1, len(X), 1))}, np.tile(mean, (len(X), 1))
    return Design(means, level, X, 0 * X, np.zeros(len(X)), *facts(len(X), **known))


def wave(seed):
    """Labelled rows, their labels, and new rows within their range."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(N, 2))
    return X, np.sin(2 * X[:, 0]) + 0.3 * rng.normal(size=N), 0.6 * X[:7]


@pytest.mark.parametrize("seed", range(3))
def test_numbers_are_scikit_learns_gaussian_process(seed):
    X, y, new = wave(seed)
    weights = np.linspace(0.5, 3, N)
    ours = condition(NUMBERS, OURS, rows_of(X, [0.0], weights=weights), y[:, None])
    oracle = GaussianProcessRegressor(THEIRS, alpha=0.2 / weights, optimizer=None)
    mean, deviation = oracle.fit(X * WEIGHTS, y).predict(new * WEIGHTS, return_std=True)
    np.testing.assert_allclose(ours.predict(rows_of(new, [0.0]))[:, 0], mean, atol=1e-6)
    np.testing.assert_allclose(ours.variances(rows_of(new, [0.0])), deviation**2, atol=1e-6)


def test_the_cost_is_that_of_students_distribution():
    X, y, _ = wave(0)
    shape = THEIRS(X * WEIGHTS) + 0.2 * np.eye(N)
    oracle = multivariate_t(shape=shape, df=TAILS)
    costs = [condition(NUMBERS, OURS, rows_of(X, [0.0]), c * y[:, None]).cost for c in (0, 1)]
    assert costs[1] - costs[0] == pytest.approx(oracle.logpdf(0 * y) - oracle.logpdf(y))


@pytest.mark.parametrize("seed", range(3))
def test_classes_are_scikit_learns_gaussian_process(seed):
    X, y, new = wave(seed)
    link, even = Logit(1.0, np.array([1]), 0.0, np.ones(2) / 2), [0.5, 0.5]
    ours = condition(link, OURS, rows_of(X, even), np.eye(2)[1 * (y > 0)])
    oracle = GaussianProcessClassifier(THEIRS, optimizer=None).fit(X * WEIGHTS, y > 0)
    mean = oracle.latent_mean_and_variance(new * WEIGHTS)[0]
    np.testing.assert_allclose(ours.shifts(rows_of(new, even)).sum(axis=0)[0], mean, atol=1e-3)
    assert ours.cost == pytest.approx(-oracle.log_marginal_likelihood(), abs=0.01)


def test_counts_have_the_mode_of_a_poisson_process():
    X, y, _ = wave(0)
    counts = np.random.default_rng(0).poisson(4 * np.exp(y))
    # A relative variance of 1 / mean is Poisson's.
    kernel = replace(OURS, variances=OURS.variances | {"noise": 1.0}, growth=np.array([-1.0, 0, 0]))
    ours = condition(Log(1.0, 1e-3, 1.0), kernel, rows_of(X, [4.0]), 1.0 * counts[:, None])
    root = np.linalg.cholesky(THEIRS(X * WEIGHTS))

    def cost(normal):
        return (4 * np.exp(root @ normal) - counts * (root @ normal)).sum() + normal @ normal / 2

    np.testing.assert_allclose(ours.mode[0], root @ minimize(cost, np.zeros(N)).x, atol=2e-3)


def test_a_weight_of_two_is_two_independent_rows():
    X, y, new = wave(0)
    twice = np.r_[:N, :5]
    weighted = rows_of(X, [0.0], weights=np.bincount(twice))
    one = condition(NUMBERS, OURS, weighted, y[:, None])
    other = condition(NUMBERS, OURS, rows_of(X[twice], [0.0]), y[twice, None])
    for call in (GaussianProcess.predict, GaussianProcess.variances):
        a, b = (call(posterior, rows_of(new, [0.0])) for posterior in (one, other))
        np.testing.assert_allclose(a, b, atol=1e-6)


def site_with_market(name, **known):
    """A link, a kernel with every part, and N labelled rows with their targets."""
    rng = np.random.default_rng(0)
    width = {"logit": 2, "three classes": 3}.get(name, 1)
    if width == 1:
        outputs = rng.uniform(1, 3, (5, N, 1))
        targets = outputs.mean(axis=0) * np.exp(0.3 * rng.normal(size=(N, 1)))
        link = Identity(0.6, 0.0, 2.0) if name == "identity" else Log(0.3, 0.01, 2.0)
    else:
        outputs = rng.dirichlet([2] * width, (5, N))
        targets = np.eye(width)[rng.integers(width, size=N)]
        link = Logit.of(outputs[0], targets)
    mean, X = outputs.mean(axis=0), rng.normal(size=(N, 3))
    level = np.ones((len(link.latent(mean)), N, 1))
    widths = {"slope": 1, "generalist": 1, "learnwares": 4, "within sites": 1, "patterns": 2}
    features = {name: level * rng.normal(size=(N, width)) for name, width in widths.items()}
    rows = Design(mean, {"level": level} | features, X, 0 * X, X[:, 0], *facts(N, **known))
    kernel = Kernel.starting(link, [rows], np.array([0.6, 0.3, 0.1]), WIDE_VARIANCES)
    return link, replace(kernel, pull=0.3), rows, targets


LINKS = pytest.mark.parametrize("name", ["identity", "log", "logit", "three classes"])


@LINKS
def test_the_gradient_of_the_marginal_likelihood(name):
    known = {"time": np.arange(N) * 2.0, "groups": np.arange(N) // 3 * 1.0}
    link, kernel, rows, targets = site_with_market(name, **known)
    cost = marginal_cost(condition(link, kernel, rows, targets), is_alone=False)
    at = parameters_of(kernel) + 0.3 * np.random.default_rng(0).normal(
        size=len(parameters_of(kernel))
    )
    numeric = approx_fprime(at, lambda vector: cost(kernel_from(vector, kernel))[0], 1e-6)
    np.testing.assert_allclose(cost(kernel_from(at, kernel))[1], numeric, atol=1e-3)
    assert np.abs(numeric).max() > 0.1


def test_leaving_one_out_equals_fitting_again():
    link, kernel, rows, targets = site_with_market("identity")
    shifts, variances = condition(link, kernel, rows, targets).left_out()
    for row in range(N):
        rest = np.arange(N) != row
        slow, one = (
            condition(link, kernel, rows.take(rest), targets[rest]),
            rows.take(~rest),
        )
        assert variances[row] == pytest.approx(slow.variances(one)[0], abs=1e-6)
        # A prediction, unlike this shortcut, stops at the edge of the labelled rows.
        if np.array_equal(one.held_near(slow.labelled, _MARGIN).columns, one.columns):
            np.testing.assert_allclose(shifts[..., [row]], slow.shifts(one), atol=1e-6)
    assert np.abs(shifts).max() > 0.05


@pytest.mark.parametrize("link", [NUMBERS, Log(0.5, 0.01, 1.0)])
def test_a_score_leads_back_to_its_label(link):
    y, predicted, deviations, offsets = np.random.default_rng(0).uniform(0.1, 3, (4, 20))
    scores = scores_of(link, y, predicted, deviations, offsets)
    np.testing.assert_allclose(at_score(link, scores, predicted, deviations, offsets), y)
