"""What a market learns of its sites, against a mixed-effects model and against known variances."""

import numpy as np
import pandas as pd
import pytest
from statsmodels.regression.mixed_linear_model import MixedLM
from toys import from_sites, holding, rmse, sites_that_differ

import anchorware as aw
from anchorware._gp import Design, GaussianProcess, Identity, Kernel
from anchorware._gp.fitting import fit


def test_the_variances_and_the_effects_are_those_of_a_mixed_model(monkeypatch):
    rng, n_sites, n_rows = np.random.default_rng(0), 30, 20
    x = rng.normal(size=(n_sites, n_rows))
    y = rng.normal(0, 1.5, (n_sites, 1)) + rng.normal(0, 0.6, (n_sites, 1)) * x
    y += rng.normal(0, 0.8, y.shape)
    site, effects = np.repeat(np.arange(n_sites), n_rows), np.dstack([0 * x + 1, x])
    model = MixedLM(y.ravel(), np.ones(y.size), site, effects.reshape(-1, 2))
    independent = model.fit(reml=False).params_object.from_components(np.ones(1), np.eye(2))
    oracle = model.fit(reml=False, free=independent)

    monkeypatch.setattr("anchorware._gp.fitting._OF_GROWTH", 0.0)
    monkeypatch.setattr("anchorware._gp.fitting._LEAST_GAIN", 1e-6)
    # So many degrees of freedom make the process Gaussian, and so much freedom a flat prior.
    for module in ("process", "marginal", "fitting"):
        monkeypatch.setattr(f"anchorware._gp.{module}.TAILS", 1e7)
    start = Kernel(
        dict.fromkeys(["level", "slope", "noise"], 1.0), *np.ones((2, 1)), np.zeros(2), 0
    )

    def given(kernel, number):
        features = {"level": effects[None, number, :, :1], "slope": effects[None, number, :, 1:]}
        blank, mean = np.zeros((n_rows, 1)), np.full((n_rows, 1), oracle.fe_params[0])
        rows = Design(
            mean,
            features,
            blank,
            blank,
            blank[:, 0],
            *np.full((2, n_rows), np.nan),
            np.ones(n_rows),
        )
        link = Identity(1.0, mean[0, 0] - 1, mean[0, 0])
        return GaussianProcess.condition(link, kernel, rows, y[number, :, None], is_robust=False)

    posteriors = [given(start, number) for number in range(n_sites)]
    kernel = fit(start, posteriors, of_variance=30.0, of_pull=0.0, steps=60)[0]
    expected = [*np.diag(oracle.cov_re), oracle.scale]
    assert list(kernel.variances.values()) == pytest.approx(expected, rel=0.01)
    departure = effects[3] @ np.asarray(oracle.random_effects[3])
    np.testing.assert_allclose(given(kernel, 3).mode[0], departure, atol=0.01)


@pytest.mark.parametrize("pooled", [True, False])
@pytest.mark.parametrize(("level", "noise"), [(4.0, 1.0), (1.0, 2.0)])
def test_known_variances_come_back(level, noise, pooled):
    levels = np.random.default_rng(0).normal(size=20)
    table = sites_that_differ(level * (levels - levels.mean()) / levels.std(), noise=noise)
    prior = from_sites(table, pooled=pooled).prior
    assert (prior.link, prior.source) == ("identity", "rows" if pooled else "models")
    deviations = prior.table["deviation"]
    assert deviations[["level", "noise"]].tolist() == pytest.approx([level, noise], rel=0.3)
    assert prior.table["share"].sum() == pytest.approx(1)


def test_sites_of_different_sizes_get_the_log_link_and_three_labels_give_a_size():
    table, sizes = sites_that_differ([30] * 13, noise=0.5), np.geomspace(1, 100, 13)
    table["y"] *= sizes[table["site"]]
    market, new = from_sites(table[table["site"] != 9]), table[table["site"] == 9]
    assert market.prior.link == "log" and "in level by a factor of about" in repr(market.prior)
    assert rmse(market.search(new[:3], new["y"][:3]).predict(new) / new["y"], 1) < 0.05
    assert from_sites(table, link="identity").prior.link == "identity"
    with pytest.raises(ValueError, match="link"):
        from_sites(table.assign(y=table["y"] - 100), link="log")


def test_labels_do_no_harm_where_sites_are_alike():
    table = sites_that_differ([0] * 16, noise=3.0, n_rows=200)
    market, errors = from_sites(table[table["site"] < 10]), []
    for _, new in table[table["site"] >= 10].groupby("site"):
        results = [market.search(new[:n], new["y"][:n], X_unlabelled=new) for n in (0, 5)]
        errors.append([rmse(found.predict(new[5:]), new["y"][5:]) for found in results])
    without, with_five = np.mean(errors, axis=0)
    assert with_five < 1.02 * without and market.prior.table.loc["noise", "share"] > 0.85


@pytest.mark.parametrize("role", ["time", "groups"])
def test_noise_that_rows_share_is_learned(role):
    table = sites_that_differ([0] * 8, noise=0.5, n_rows=240)
    table["when"] = table.groupby("site").cumcount()
    shared = pd.Series(np.random.default_rng(1).normal(0, 2, len(table)))
    if role == "groups":
        table["when"] //= 6
        shared = shared.groupby([table["site"], table["when"]]).transform("first")
    else:
        shared = 4 * shared.ewm(alpha=0.1).mean()
    plain, dependent = (
        from_sites(table.assign(y=table["y"] + more), **{role: "when"}).prior.table
        for more in (0, shared)
    )
    assert plain.loc[role, "deviation"] < 0.25
    assert dependent.loc[role, "deviation"] == pytest.approx(shared.std(), rel=0.35)


def test_the_prior_goes_with_a_retired_site_and_few_sites_have_the_default(tmp_path):
    market = from_sites(sites_that_differ([0, 0, 0, 0, 0, 40]))
    assert market.prior.table.loc["level", "deviation"] > 5
    with pytest.warns(UserWarning, match="generalist and its prior"):
        market.retire("5/linear-1")
    assert market.prior.source == "default" and "has not learned" in repr(market.prior)
    market.save(tmp_path)
    prior = aw.Market.open(tmp_path).prior
    assert prior.source == "models" and prior.table.loc["level", "deviation"] < 1
    assert from_sites(sites_that_differ([0, 1, 2])).prior.source == "default"
    assert holding(lambda X: X[:, 0], np.eye(30)).prior.source == "default"
