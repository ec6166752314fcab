"""Small fixed cases of every method. Their answers are stored in `expected/answers.json`."""

from functools import cache, partial
from unittest import mock

import numpy as np
import pandas as pd
from toys import Regions, shop_table

import anchorware as aw
from anchorware.transfer import map_variables, select_source, warm_start

PAPERS_METHODS = ["anchor", "anchors-only", "one-best", "traversal", "validate", "certified"]
FIT = aw.RKME.fit
NORTH = shop_table(600, 2).query("shop == 'north'")
QUIET = {"n_jobs": 1, "progress": False}


def sampled_specifications():
    """Fitted points differ by 1e-3 between processors, which can tip any later choice.

    So in these markets a specification is a weighted sample of rows. Fitting has its own cases.
    """

    def sample(X, size, gamma, seed, **rule):
        points = X[:: len(X) // size + 1]
        weights = np.linspace(1, 2, len(points))
        return aw.RKME(points, weights / weights.sum(), gamma, len(X))

    return mock.patch.object(aw.RKME, "fit", sample)


def shops(task, n=900, seed=0):
    table = shop_table(n, seed)
    if task == "classification":
        noisy = table["sales"] + 3 * np.random.default_rng(seed).normal(size=n)
        table["sales"] = pd.cut(noisy, [-99, 0, 5, 99], labels=False)
    return table


@cache
def shop_market(task):
    table = shops(task).assign(part=np.arange(900) % 3)
    split, families = ["shop", "part"], ["linear", "lightgbm"]
    return aw.Market.from_table(table, "sales", split, task, 6, families=families, **QUIET)


def answer(found, X_new):
    predict = found.predict_proba if hasattr(found, "classes_") else found.predict
    result = {
        "chosen": list(found.table["name"]),
        "models_run": found.models_run,
        "specs_read": found.specs_read,
        "predictions": predict(X_new).ravel().tolist(),
    }
    if found.verdict is not None:
        result["verdict"] = found.verdict
        if not hasattr(found, "classes_"):
            result["intervals"] = found.predict_interval(X_new).ravel().tolist()
        result["estimates"] = found.estimates.fillna(-1).to_numpy().ravel().tolist()
        result["weights"] = found.experts["weight"].tolist()
    if found.U is not None:
        result["U"], result["scores"] = found.U, found.table["score"].tolist()
    return result


def search_shops(task, method="auto", change=None, **options):
    rows = shops(task, 70, seed=1)
    y = rows["sales"][:60] if change is None else change(rows[:60])
    options = {name: o(rows[:60]) if callable(o) else o for name, o in options.items()}
    return answer(shop_market(task).search(rows[:60], y, method, **options), rows[60:])


def search_regions(n_sites, per_site, method="auto", levels=None, gamma=None, **options):
    toy = Regions(n_sites, per_site, gamma=gamma)
    toy.market.recluster(levels=levels)
    X, y = toy.rows([1, 2, 5], 70)
    return answer(toy.market.search(X[:60], y[:60], method, **options), X[60:])


def search_past_all_pairs():
    """Over 2,000 learnwares, so the tree is deep and grown from samples."""
    rng = np.random.default_rng(0)
    site = np.repeat(np.arange(210), 20)
    X = 8 * rng.normal(size=(210, 2))[site] + rng.normal(size=(len(site), 2))
    table = pd.DataFrame(X, columns=["a", "b"]).assign(site=site, y=X[:, 0] * np.sin(X[:, 1] / 4))
    market = aw.Market.from_table(
        table, "y", "site", "regression", 10, families=["linear"], **QUIET
    )
    user = table[:60].assign(a=table["a"][:60] + 0.3)
    found = market.search(user, user["y"])
    return answer(found, user[::6]) | {"leaves": market.table["anchor"].nunique()}


def networks():
    table = shop_table(300)
    market = aw.Market.from_table(
        table, "sales", "shop", "regression", 1, families=["mlp"], **QUIET
    )
    losses = market.search(table, table["sales"], "validate").table.set_index("name")["loss"]
    return losses.sort_index().to_dict()


def uploads():
    toy = Regions(6, 3)
    for site in (0, 3):
        toy.market.add(toy.models[f"{site}/0"], toy.rows([site, 1], 80)[0], f"new {site}")
    toy.market.retire(toy.market.table["anchor"][0])
    return {
        "anchors": list(toy.market.table["anchor"]),
        "divergences": toy.market.divergences().iloc[-1].tolist(),
    }


def specification(method):
    X = np.random.default_rng(0).normal(size=(300, 2))
    spec = FIT(X, 6, method=method, min_rows=1)
    weights, distance = aw.reweight(spec, X[:12])
    return {
        "gamma": spec.gamma,
        "points": spec.points.ravel().tolist(),
        "weights": spec.weights.tolist(),
        "reweighted": [*weights.tolist(), distance],
    }


def weight_transfer():
    import torch

    rng = np.random.default_rng(0)
    source, target = rng.normal(size=(80, 3)), rng.gamma(2, size=(60, 4))
    tables = source, source @ [1.0, -0.5, 0.1], target, target @ [-1.0, 0.2, 2.0, 0.5]
    with torch.no_grad():
        outputs = warm_start(*tables)(torch.tensor(target[:8]).float())
    return {
        "mappings": [map_variables(*tables, method=m).tolist() for m in ("spearman", "kl")],
        "outputs": outputs.ravel().tolist(),
        "ratios": select_source({"s": tables[:2]}, *tables[2:]).table["epochs_ratio"].tolist(),
    }


def heavy_noise(rows):
    return rows["sales"] + np.random.default_rng(0).standard_t(1.5, len(rows))


CASES = {
    **{
        f"{method}, {task}": partial(search_shops, task, method)
        for task in ("regression", "classification")
        for method in ["auto", *PAPERS_METHODS]
    },
    "anchor, absolute loss": partial(search_shops, "regression", "anchor", loss="absolute"),
    "anchor, by threshold": partial(search_regions, 8, 3, "anchor", U=5.0, threshold=2.0),
    "anchor, one a cluster": partial(search_shops, "regression", "anchor", per_cluster=1),
    "anchor, two levels": partial(search_regions, 9, 4, "anchor", levels=2),
    "auto, heavy noise": partial(search_shops, "regression", change=heavy_noise),
    "auto, shifted": partial(search_shops, "regression", change=lambda r: 2 * r["sales"] + 9),
    "auto, unrelated": partial(search_shops, "regression", change=lambda r: r["stock"] % 20),
    "auto, groups": partial(search_shops, "regression", groups=lambda r: r["stock"] // 5),
    "auto, time": partial(search_shops, "regression", time=lambda r: r["day"]),
    "auto, weights": partial(
        search_shops, "regression", sample_weight=lambda r: 1 + r["stock"] % 3
    ),
    "auto, budget": partial(search_shops, "regression", budget=8),
    "auto, unlabelled": partial(search_shops, "regression", budget=8, X_unlabelled=NORTH),
    "auto, no labels": lambda: answer(shop_market("regression").search(NORTH), NORTH[:10]),
    "auto, log loss": partial(search_shops, "classification", loss="log"),
    "auto, wide kernel": partial(search_regions, 12, 1, gamma=0.3),
    "auto, past all pairs": search_past_all_pairs,
    "networks": networks,
    "uploads": uploads,
    "specification": partial(specification, "lbfgs"),
    "specification, the paper's": partial(specification, "paper"),
    "weight transfer": weight_transfer,
}


def answer_to(case):
    with sampled_specifications():
        return CASES[case]()
