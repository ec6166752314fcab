"""The core with a researcher's own kernel and loss, against formulas written out in full."""

import pickle
from functools import partial

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.metrics.pairwise import laplacian_kernel, polynomial_kernel, rbf_kernel

import anchorware as aw
from anchorware import core

KERNELS = {
    "laplacian": partial(laplacian_kernel, gamma=0.5),
    "unbounded": partial(polynomial_kernel, degree=3),
    "tiny": lambda A, B: 1e-9 * rbf_kernel(A, B),
}
RNG = np.random.default_rng(0)
TRAIN, X, Y = RNG.normal(1, 1, (300, 2)), RNG.normal(size=(25, 2)), RNG.normal(size=25)
SPEC = core.RKME.fit(TRAIN, 12, 0.5)
PLANE = core.Learnware(lambda X: X @ [1, -1], SPEC)


def distance(kernel, A, a, B, b):
    points, signed = np.vstack([A, B]), np.concatenate([a, -b])
    return np.sqrt(signed @ kernel(points, points) @ signed)


def eq_2(kernel, spec):
    gram, weights = kernel(X, X), cp.Variable(len(X), nonneg=True)
    cross, unit = kernel(X, spec.points) @ spec.weights, gram.max()
    objective = cp.quad_form(weights, cp.psd_wrap(gram / unit)) - 2 * cross / unit @ weights
    problem = cp.Problem(cp.Minimize(objective), [cp.sum(weights) == 1])
    problem.solve(cp.CLARABEL, tol_gap_abs=1e-12, tol_gap_rel=1e-12)
    return weights.value, distance(kernel, X, weights.value, spec.points, spec.weights)


def huber(outputs, y):
    errors = np.abs(outputs - y)
    return np.where(errors < 1, errors**2 / 2, errors - 0.5)


def test_the_core_has_the_librarys_own_specification():
    assert core.RKME is aw.RKME and core.reweight is aw.reweight and aw.core is core


@pytest.mark.parametrize("kernel", KERNELS.values(), ids=KERNELS)
def test_points_under_another_kernel_beat_random_rows(kernel):
    spec, equal = core.RKME.fit(TRAIN, 20, kernel=kernel, min_rows=1), np.full(300, 1 / 300)
    fitted = distance(kernel, spec.points, spec.weights, TRAIN, equal)
    samples = TRAIN.reshape(15, 20, 2)
    assert fitted < min(distance(kernel, s, np.full(20, 0.05), TRAIN, equal) for s in samples)
    assert spec.points.shape == (20, 2) and spec.weights.min() >= 0
    assert spec.weights.sum() == pytest.approx(1)
    whole = core.RKME(TRAIN, equal, kernel=kernel)
    assert spec.distance(whole) == pytest.approx(fitted, rel=1e-4, abs=1e-6)


@pytest.mark.parametrize("loss", ["squared", "absolute", huber])
@pytest.mark.parametrize("name", ["gaussian", "laplacian", "tiny"])
def test_the_score_is_eq_4(name, loss):
    kernel = KERNELS.get(name, partial(rbf_kernel, gamma=0.5))
    spec = core.RKME.fit(TRAIN, 12, kernel=kernel) if name in KERNELS else SPEC
    weights, rho = eq_2(kernel, spec)
    errors = PLANE.model(X) - Y
    losses = {"squared": errors**2, "absolute": abs(errors), huber: huber(errors, 0)}[loss]
    found = core.score(core.Learnware(PLANE.model, spec), X, Y, U=2.5, loss=loss)
    assert found == pytest.approx(2.5 * rho + weights @ losses, rel=1e-5)


@pytest.mark.parametrize("name", ["gaussian", "laplacian"])
def test_the_divergence_is_eq_5(name):
    kernel = KERNELS.get(name, partial(rbf_kernel, gamma=0.5))
    how = {"kernel": kernel} if name in KERNELS else {"gamma": 0.5}
    a = core.Learnware(PLANE.model, s := core.RKME.fit(TRAIN, 12, **how))
    b = core.Learnware(lambda X: X[:, 0] ** 2, t := core.RKME.fit(X, 7, **how))
    apart = min(u.weights @ huber(a.model(u.points), b.model(u.points)) for u in (s, t))
    expected = 0.7 * distance(kernel, s.points, s.weights, t.points, t.weights) + apart
    assert [core.divergence(*pair, 0.7, huber) for pair in [(a, b), (b, a)]] == pytest.approx(
        [expected] * 2
    )
    assert core.divergence(a, core.Learnware(a.model, pickle.loads(pickle.dumps(s)))) == 0


def test_every_form_of_a_classifiers_outputs_and_labels():
    codes = np.digitize(X[:, 0], [-0.5, 0.5])
    model = LogisticRegression().fit(TRAIN - 1, np.digitize(TRAIN.sum(axis=1), [1.5, 2.5]))
    weights, words = core.reweight(SPEC, X)[0], np.array(["low", "mid", "top"], object)
    wrong = weights @ (model.predict(X) != codes)
    assert 0 < wrong < 1
    for function, y in [
        (model.predict, codes),
        (model.predict, 1.0 * codes[:, None]),
        (model.predict_proba, list(codes)),
        (model.predict_proba, np.eye(3)[codes]),
        (lambda X: words[model.predict(X)], pd.Series(words[codes])),
    ]:
        found = core.score(core.Learnware(function, SPEC), X, y, 0, "zero-one")
        assert found == pytest.approx(wrong)
    found = core.score(core.Learnware(model.predict_proba, SPEC), X, codes, 0, "log")
    assert found == pytest.approx(log_loss(codes, model.predict_proba(X), sample_weight=weights))


def test_a_column_of_outputs_and_a_model_that_edits_its_rows_give_the_same_score():
    def editing(rows):
        outputs = PLANE.model(rows)[:, None]
        rows[:] = 0
        return outputs

    found = core.score(core.Learnware(editing, SPEC), X, Y, loss=huber)
    assert X.any() and found == pytest.approx(core.score(PLANE, X, Y, loss=huber))


def test_kernels_are_the_same_if_their_values_are():
    a, b, c = (
        core.RKME.fit(TRAIN, 5, kernel=partial(laplacian_kernel, gamma=g)) for g in (1, 1, 2)
    )
    assert a.distance(b) == pytest.approx(0, abs=1e-7)
    for other in (c, SPEC):
        with pytest.raises(ValueError, match="kernels differ"):
            a.distance(other)


def test_another_kernel_is_never_taken_for_the_gaussian(tmp_path):
    spec = core.RKME.fit(TRAIN, 5, kernel=laplacian_kernel)
    with pytest.raises(ValueError, match="only a Gaussian kernel"):
        spec.save(tmp_path / "spec.json")
    with pytest.raises(ValueError, match="kernels differ: your own kernel against gamma"):
        aw.Market(TRAIN, "regression", scale=False).add(PLANE.model, spec=spec)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "options, message",
    [
        ({"kernel": cdist}, "positive semi-definite"),
        ({"kernel": lambda A, B: A.sum(axis=1)}, "kernel gave shape"),
        ({"kernel": lambda A, B: np.nan * (A @ B.T)}, "missing or infinite"),
        ({"kernel": "laplacian"}, "must be a function"),
        ({"kernel": rbf_kernel, "gamma": 1.0}, "not both"),
        ({"kernel": rbf_kernel, "method": "paper"}, "gradient"),
    ],
)
def test_a_bad_kernel_is_named(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        core.RKME.fit(TRAIN, 5, **options)


@pytest.mark.parametrize(
    "change, message",
    [
        ({"learnware": PLANE.model}, "Expected a Learnware"),
        ({"X": np.ones((25, 3))}, "3 columns, but the specification has 2"),
        ({"y": Y[:5]}, "y has 5 values for 25 rows"),
        ({"y": np.nan * Y}, "y has a missing"),
        ({"y": ["a", None] + ["b"] * 23}, "y has a missing"),
        ({"y": ["a"] * 25}, "Labels need loss='zero-one'"),
        ({"U": -1}, "U must be"),
        ({"loss": "0-1"}, "must be one of 'zero-one'"),
        ({"loss": "zero-one"}, "cannot compare"),
        ({"loss": "log"}, "a column for each class"),
        ({"loss": lambda f, y: np.mean((f - y) ** 2)}, "a number for each row"),
        ({"loss": lambda f, y: f - y}, "negative"),
        ({"model": lambda X: X[:3, 0]}, "model's output has 3 values"),
        ({"model": lambda X: np.inf * X[:, 0]}, "model's output has a missing"),
        ({"model": LogisticRegression()}, "such as fitted.predict"),
        ({"model": lambda X: np.ones(25, int), "y": ["1"] * 25, "loss": "zero-one"}, "compare"),
        ({"model": lambda X: np.ones((25, 2)) / 2, "y": [2] * 25, "loss": "log"}, "from 0"),
    ],
)
def test_a_bad_argument_of_the_score_is_named(change, message):
    given = {"model": PLANE.model, "X": X, "y": Y, **change}
    with pytest.raises((TypeError, ValueError), match=message):
        core.score(**{"learnware": core.Learnware(given.pop("model"), SPEC), **given})
