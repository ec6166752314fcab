import json
import tracemalloc

import numpy as np
import pytest
import torch
from scipy.spatial.distance import cdist
from sklearn.metrics.pairwise import rbf_kernel

import anchorware as aw
from anchorbook.datasets import files
from anchorware.core.reduction import Embedding, objective


def mmd(spec, X):
    points = np.vstack([spec.points, X])
    signed = np.concatenate([spec.weights, np.full(len(X), -1 / len(X))])
    return np.sqrt(signed @ rbf_kernel(points, gamma=spec.gamma) @ signed)


@pytest.fixture
def X():
    rng = np.random.default_rng(0)
    return rng.normal(size=(1500, 4)) + 3 * rng.integers(2, size=(1500, 1))


@pytest.mark.parametrize("seed", range(4))
def test_gradient_matches_autograd(seed):
    rng = np.random.default_rng(seed)
    rows, points, gamma = rng.normal(size=(700, 3)), rng.normal(size=(9, 3)), rng.uniform(0.1, 2)
    _, value, gradient, weights, _ = objective(Embedding(rows, gamma, float), points)

    z, x, beta = torch.tensor(points, requires_grad=True), torch.tensor(rows), torch.tensor(weights)
    own = torch.exp(-gamma * ((z[:, None] - z) ** 2).sum(2))
    cross = torch.exp(-gamma * ((z[:, None] - x) ** 2).sum(2)).mean(1)
    loss = beta @ own @ beta - 2 * beta @ cross
    loss.backward()
    assert value == pytest.approx(loss.item(), abs=1e-12)
    np.testing.assert_allclose(gradient, z.grad.numpy(), atol=1e-12)


def test_points_are_optimised_and_weights_lie_on_the_simplex(X):
    fitted, paper = (
        aw.RKME.fit(X, 30, 0.2, method=method, min_rows=1) for method in ("lbfgs", "paper")
    )
    for spec in (fitted, paper):
        assert spec.points.shape == (30, 4) and spec.weights.min() >= 0
        assert spec.weights.sum() == pytest.approx(1)
    assert mmd(fitted, X) < 0.6 * mmd(paper, X)
    assert (fitted.points >= X.min(0) - 1e-9).all() and (fitted.points <= X.max(0) + 1e-9).all()


def test_distance_is_the_root_of_the_kernel_sum(X):
    a, b = aw.RKME.fit(X[:700], 10, 0.2), aw.RKME.fit(X[700:] + 1, 14, 0.2)
    signed = np.concatenate([a.weights, -b.weights])
    squared = signed @ rbf_kernel(np.vstack([a.points, b.points]), gamma=0.2) @ signed
    assert a.distance(b) == pytest.approx(np.sqrt(squared)) == b.distance(a)
    assert a.distance(a) == 0


@pytest.mark.parametrize("offset, unit", [(1e7, 1.0), (0.0, 1e6), (0.0, 1e-6)])
def test_quality_does_not_depend_on_origin_or_unit(X, offset, unit):
    moved = aw.RKME.fit(offset + unit * X, 20)
    back = aw.RKME((moved.points - offset) / unit, moved.weights, moved.gamma * unit**2)
    assert mmd(back, X) == pytest.approx(mmd(aw.RKME.fit(X, 20), X), rel=0.1)


def test_memory_does_not_grow_with_the_rows():
    X = np.random.default_rng(0).normal(size=(600_000, 5)).astype(np.float32)
    aw.RKME.fit(X[:500], 10)
    peaks = []
    for n in (60_000, 600_000):
        tracemalloc.start()
        aw.RKME.fit(X[:n], 50)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.2 * peaks[0] < 30e6


def test_other_kernels_and_widths_are_refused(X):
    spec = aw.RKME.fit(X, 5, 0.1)
    with pytest.raises(ValueError, match="kernels differ"):
        spec.distance(aw.RKME.fit(X, 5, 0.2))
    with pytest.raises(ValueError, match="widths differ"):
        spec.distance(aw.RKME.fit(X[:, :2], 5, 0.1))


@pytest.mark.parametrize(
    "rows, options, message",
    [
        (np.empty((0, 2)), {}, "empty"),
        ([1.0, 2.0], {}, "rows and columns"),
        ([["a"], ["b"]], {}, "numbers only"),
        ([[1.0], [np.inf]], {}, "row 1, column 0"),
        ([[1.0], [2.0]], {"size": 0}, "size"),
        ([[1.0], [2.0]], {"gamma": -1}, "gamma"),
        ([[1.0], [2.0]], {"method": "adam"}, "method"),
    ],
)
def test_bad_input_is_named(rows, options, message):
    with pytest.raises(ValueError, match=message):
        aw.RKME.fit(rows, **options)


def test_a_saved_specification_is_the_same_and_keeps_its_encoding(X, tmp_path):
    market = aw.Market(X, "regression", spec_size=8)
    spec = market.specify(X)
    spec.save(tmp_path / "spec.json")
    loaded = aw.RKME.load(tmp_path / "spec.json")
    assert loaded.distance(spec) == 0 and loaded.n_rows == len(X)
    assert {"z", "beta", "gamma", "num_points", "type"} < set(
        json.loads((tmp_path / "spec.json").read_text())
    )


@pytest.mark.parametrize("text", ["", "[1]", '{"z": [[1]]}', '{"type": "RKMEImageSpecification"}'])
def test_a_file_that_is_no_specification_is_named(tmp_path, text):
    (tmp_path / "bad.json").write_text(text)
    with pytest.raises(ValueError, match="bad.json is not a specification"):
        aw.RKME.load(tmp_path / "bad.json")


def test_files_of_the_learnware_package_give_its_values():
    index = files.locate(["../peer_specs"], "expected.json")
    if index is None:
        raise files.MissingData("peer_specs/ is not beside $ANCHORWARE_DATA.")
    compared = 0
    for pair in json.loads(index.read_text())["pairs"]:
        a, b = (aw.RKME.load(index.parent / pair[side]) for side in "ab")
        if (a.gamma, a.points.shape) == (b.gamma, b.points.shape):
            assert a.distance(b) ** 2 == pytest.approx(pair["dist"], abs=1e-9)
            assert a.inner(b) == pytest.approx(pair["inner_prod"], abs=1e-9)
            compared += 1
    assert compared >= 4


def test_points_copy_rows_only_if_those_are_public():
    X = np.random.default_rng(0).normal(size=(120, 8))
    # The kernel is so narrow that the best points are the rows themselves.
    private, public = (aw.RKME.fit(X, gamma=2.0, min_rows=least).points for least in (10, 1))
    spacing = np.sort(cdist(X, X), axis=1)[:, 1]
    assert (cdist(private, X) / spacing).min() >= 0.25 > (cdist(public, X) / spacing).min()
