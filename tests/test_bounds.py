"""Each bound is tested on data that truly meets its premises."""

import numpy as np
import pytest

import anchorware as aw
from anchorbook.theory import Bumps, Normal
from anchorware import bounds


def random_spec(rng, gamma):
    return aw.RKME(rng.normal(rng.normal(), 1, (6, 1)), rng.dirichlet(np.ones(6)), gamma)


def test_the_square_of_a_bump_sum_has_the_stated_form():
    rng = np.random.default_rng(0)
    residual, x = Bumps(rng.normal(size=(4, 1)), rng.normal(size=4), 0.35), rng.normal(size=(50, 1))
    assert residual.squared().gamma == 0.7
    np.testing.assert_allclose(residual.squared()(x), residual(x) ** 2, atol=1e-12)


def test_the_normal_embedding_matches_a_large_sample():
    rng, normal = np.random.default_rng(0), Normal(0.5, 0.8)
    sample, loss = normal.sample(4000, rng), Bumps(np.array([[0.0], [1.0]]), np.ones(2), 0.7)
    assert normal.distance(aw.RKME(sample, np.full(4000, 1 / 4000), 0.7)) < 0.02
    assert normal.mean_of(loss) == pytest.approx(loss(sample).mean(), abs=0.02)


def test_proposition_1():
    rng, slack = np.random.default_rng(0), []
    for _ in range(300):
        spec, X = random_spec(rng, 1.0), rng.normal(size=(12, 1))
        loss = Bumps(rng.normal(size=(2, 1)), rng.normal(size=2), 0.5).squared()
        weights, distance = aw.reweight(spec, X)
        bound = bounds.score(distance, weights @ loss(X), loss.norm)
        slack.append(spec.weights @ loss(spec.points) / bound)
    assert 0.9 < max(slack) <= 1


def test_proposition_2_under_absolute_loss():
    rng = np.random.default_rng(0)
    for _ in range(300):
        specs = [random_spec(rng, 1.0) for _ in range(2)]
        # The truth is zero and the models are not negative, so each model is its own loss.
        f, g = models = [Bumps(rng.normal(size=(2, 1)), rng.random(2), 1.0) for _ in range(2)]
        apart = min(s.weights @ np.abs(f(s.points) - g(s.points)) for s in specs)
        divergence = max(f.norm, g.norm) * specs[0].distance(specs[1]) + apart
        anchor, member = (s.weights @ m(s.points) for s, m in zip(specs, models, strict=True))
        low, high = bounds.member_loss(anchor, divergence)
        assert low <= member <= high


@pytest.mark.parametrize("n", [20, 400])
def test_lemmas_1_and_2(n):
    rng, normal = np.random.default_rng(0), Normal(0, 2)
    samples = [normal.sample(n, rng) for _ in range(30)]
    errors = [normal.distance(aw.RKME(X, np.full(n, 1 / n), 1.0)) for X in samples]
    assert 0.25 < max(errors) / bounds.embedding_error(n) < 1
    assert max(normal.distance(aw.RKME.fit(X, 9, 1.0)) for X in samples) < bounds.rkme_error(n, 9)


@pytest.mark.parametrize("exact", [False, True])
def test_rows_from_a_component(exact):
    counts = np.random.default_rng(0).binomial(120, 1 / 6, 20_000)
    assert (counts < bounds.rows_from_component(120, 1 / 6, exact=exact)).mean() <= 0.05


def test_theorem_1():
    rng, own, other = np.random.default_rng(0), Normal(-2, 1), Normal(2, 1)
    loss = Bumps(np.array([[1.0]]), np.ones(1), 0.5).squared()
    theta = bounds.threshold(own.mean_of(loss), loss.norm, 500, 20, 100, 0.5)
    for _ in range(20):
        X = np.where(rng.random((100, 1)) < 0.5, own.sample(100, rng), other.sample(100, rng))
        weights, distance = aw.reweight(aw.RKME.fit(own.sample(500, rng), 20, 1.0), X)
        score = bounds.score(distance, weights @ loss(X), loss.norm)
        assert score <= theta
        assert own.mean_of(loss) <= bounds.helpful_loss(score, loss.norm, 500, 20, 1)


def test_theorem_1_at_the_papers_best_case():
    # Worked by hand: 6 sqrt(0.02) + 2 (1 + 2.448) / sqrt(120 - 13.41), each event at 0.05.
    assert bounds.threshold(0, 1, 10**18, 100, 120, 1, delta=0.15) == pytest.approx(
        1.5164, abs=1e-3
    )


def test_theorem_2():
    rng = np.random.default_rng(0)
    source, losses = rng.integers(2, size=5000), rng.random((2, 5000))
    losses[source, np.arange(5000)] *= 0.1
    routed = np.where(rng.random(5000) < 0.2, 1 - source, source)
    own, reused = (losses[choice, np.arange(5000)].mean() for choice in (source, routed))
    assert own < reused <= bounds.reuse_loss(own, (routed != source).mean(), lipschitz=1.0)


@pytest.mark.parametrize("arguments", [(0, 0.5, 0.05), (9, 1.5, 0.05), (9, 0.5, 1.0)])
def test_bad_arguments_are_refused(arguments):
    with pytest.raises(ValueError, match="must"):
        bounds.rows_from_component(*arguments)
