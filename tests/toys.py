"""Small synthetic markets whose right answers are known."""

import numpy as np
import pandas as pd
from sklearn.linear_model import LinearRegression

import anchorware as aw


class Linear:
    """A fixed model that counts its calls."""

    def __init__(self, slope, intercept=0.0):
        self.slope, self.intercept, self.calls, self.fault = np.array(slope), intercept, 0, None

    def predict(self, X):
        self.calls += 1
        if self.fault == "raise":
            raise RuntimeError("out of order")
        return np.asarray(X, float) @ self.slope + (np.nan if self.fault else self.intercept)


class Regions:
    """Sites around a circle, each with its own inputs and its own linear truth."""

    def __init__(self, n_sites=8, per_site=4, seed=0, radius=6.0, **options):
        self.rng = rng = np.random.default_rng(seed)
        angles = 2 * np.pi * np.arange(n_sites) / n_sites
        self.centres = radius * np.column_stack([np.cos(angles), np.sin(angles)])
        self.slopes = 2 * rng.normal(size=(n_sites, 2))
        self.intercepts = 5 * rng.normal(size=n_sites) - (self.slopes * self.centres).sum(axis=1)
        reference = self.rows(range(n_sites), 400)[0]
        self.market = aw.Market(reference, "regression", **{"spec_size": 12, **options})
        self.models = {}
        for site in range(n_sites):
            X = self.rows([site], 120)[0]
            for i in range(per_site):
                model = Linear(self.slopes[site], self.intercepts[site] + 0.1 * rng.normal())
                self.models[self.market.add(model, X, name=f"{site}/{i}")] = model
        self.market.recluster()

    def reseeded(self):
        """So that a test's rows do not depend on which tests ran before it."""
        self.rng = np.random.default_rng(1)
        return self

    def rows(self, sites, n, noise=0.3):
        site = self.rng.choice(list(sites), n)
        X = self.centres[site] + 0.7 * self.rng.normal(size=(n, 2))
        y = (X * self.slopes[site]).sum(axis=1) + self.intercepts[site]
        return X, y + noise * self.rng.normal(size=n)

    def called(self, action):
        """What `action` returns, and the names of the models that it really ran."""
        for model in self.models.values():
            model.calls = 0
        result = action()
        return result, {name for name, model in self.models.items() if model.calls}


def sites_of(found):
    return {int(name.split("/")[0]) for name in found.table["name"]}


def shop_table(n=900, seed=0):
    """Every kind of column, with a numeric and a text target."""
    rng = np.random.default_rng(seed)
    shop = rng.integers(3, size=n)
    table = pd.DataFrame(
        {
            "shop": np.array(["north", "south", "east"])[shop],
            "price": rng.gamma(4, 1, n) + 4 * shop,
            "stock": rng.integers(0, 50, n),
            "colour": rng.choice(["red", "green", "blue"], n),
            "offer": rng.random(n) < 0.3,
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 300, n), "D"),
            "rating": np.where(rng.random(n) < 0.2, np.nan, rng.normal(3, 1, n)),
            "constant": 7.0,
        }
    )
    sales = (shop - 1) * table["price"] + 3 * (table["colour"] == "red") + 2 * table["offer"]
    table["sales"] = sales + 0.3 * rng.normal(size=n)
    return table


def assert_same_numbers(first, second):
    """Equal but for the last digits, which depend on the processor and on where an array lies."""
    np.testing.assert_allclose(first, second, rtol=1e-7, atol=1e-9, equal_nan=False)


def rmse(a, b):
    return float(np.sqrt(np.mean((np.asarray(a) - np.asarray(b)) ** 2)))


def plane(site):
    """A model that is quick to save, with its site's rows and targets."""
    rng = np.random.default_rng(site)
    X = 10 * rng.normal(size=2) + rng.normal(size=(30, 2))
    y = X @ rng.normal(size=2)
    return LinearRegression().fit(X, y), X, y


def planes(n_sites):
    market = aw.Market(np.zeros((1, 2)), "regression", scale=False, gamma=0.05, spec_size=5)
    for site in range(n_sites):
        market.add(*plane(site)[:2], name=str(site))
    market.recluster()
    return market


def files_in(folder):
    """Each file's size and time of last change."""
    paths = (path for path in folder.rglob("*") if path.is_file() and path.name != ".lock")
    return {
        p.relative_to(folder).as_posix(): (p.stat().st_size, p.stat().st_mtime_ns) for p in paths
    }


def holding(model, X, task="regression"):
    market = aw.Market(X, task, spec_size=10)
    market.add(model, X)
    return market


def from_sites(table, task="regression", **options):
    quiet = {"n_jobs": 1, "progress": False, "families": ["linear"]}
    return aw.Market.from_table(table, "y", "site", task, 1, **quiet | options)


def site_table(n, seed, noise=0.3):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(n, 3)), columns=["a", "b", "c"])
    return table.assign(site=np.arange(n) % 4, y=3 * table.a - table.b + noise * rng.normal(size=n))


def sites_that_differ(levels, noise=1.0, n_rows=120, seed=0):
    """One plane for all sites, to which each adds its own level."""
    rng, site = np.random.default_rng(seed), np.repeat(np.arange(len(levels)), n_rows)
    table = pd.DataFrame(rng.normal(size=(len(site), 2)), columns=["a", "b"]).assign(site=site)
    errors = noise * rng.normal(size=len(site))
    return table.assign(y=3 * table.a - table.b + np.asarray(levels)[site] + errors)


def covered(ends, y):
    return float(np.mean((ends[:, 0] <= y) & (y <= ends[:, 1])))


QUICK = {"models_per_group": 2, "families": ["linear", "lightgbm"], "n_jobs": 1, "progress": False}


def plain_sites(n_sites, n_rows=120, seed=0):
    """Sites that are all alike. The noise is 0.5, so a good prediction errs by about that."""
    rng, site = np.random.default_rng(seed), np.repeat(np.arange(n_sites), n_rows)
    price, depth = rng.uniform(0, 1, len(site)), rng.uniform(0, 10, len(site)).round(3)
    y = 30 + 5 * price + depth + rng.normal(0, 0.5, len(site))
    return pd.DataFrame({"site": site, "price": price, "depth": depth, "y": y})
