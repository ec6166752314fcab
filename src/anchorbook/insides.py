"""Markets and searches taken apart, as the experiments need and no user would.

Experiments build markets from learnwares that are already trained, and swap their generalists.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from filelock import FileLock
from scipy.special import expit

from anchorware import Market, SearchResult
from anchorware._api.market import contents_of, market_around
from anchorware._api.predictor import model_of
from anchorware._api.searching import search
from anchorware._catalog import (
    Catalogue,
    Clustering,
    Divergences,
    Learnware,
    Page,
    Space,
    Upkeep,
    recluster,
)
from anchorware._data import Dataset, Roles, Schema, rows_by_site, sites_by
from anchorware._gp import OWN_FUNCTION, Identity
from anchorware._model import Generalist
from anchorware._select import View, align, checked_options
from anchorware._train import Plan, Training, pool, space_of_tables, stocked, with_prior_of_rows
from anchorware._train import distilled as distil
from anchorware._util import Array, one_thread

from .cache import cached, models_folder

_MOST_PAIRED_TO_SAVE = 50


def catalogue_of(market: Market) -> Catalogue:
    return contents_of(market)[0]


def space_of(market: Market) -> Space:
    return catalogue_of(market).space


def schema_of(market: Market) -> Schema:
    return space_of(market).schema


def schema_for(table: pd.DataFrame, task: str, embed: Any) -> Schema:
    """The schema that `from_table` would give these public rows, which have a "y" and a "site"."""
    roles = Roles(target="y", split=("site",))
    training = Training(task, roles, Plan([], 1), embed=embed, min_rows=1)
    return space_of_tables(*training.prepared(table), training).schema


def read(market: Market, X: Any) -> Dataset:
    """Rows in all of the market's columns."""
    return Dataset.read(schema_of(market), X)


def partitions_of(rows: pd.DataFrame) -> dict[str, Array]:
    """The positions of each partition's rows, if it has enough to train on."""
    return rows_by_site(sites_by(rows[["partition"]]))


def view_of(market: Market, X: object, y: object) -> View:
    return align(catalogue_of(market), X, y)


def with_learnwares(empty: Market, learnwares: Sequence[Learnware]) -> Market:
    """A market with the columns and the kernel of an empty one, and these learnwares."""
    return market_around(stocked(space_of(empty), learnwares))


def learnwares_of(market: Market) -> list[Learnware]:
    return catalogue_of(market).learnwares()


def cached_models(key: Any, empty: Market, train: Callable[[], list[Learnware]]) -> list[Learnware]:
    """Learnwares that are trained once, and kept as a saved market, which any later code opens."""
    (folder := models_folder(key)).mkdir(parents=True, exist_ok=True)
    with FileLock(folder.with_suffix(".lock")):  # the runs of a sweep may all want them at once
        if not (folder / "market.json").exists():
            catalogue = _holding(empty, train())
            recluster(catalogue, most_paired=_MOST_PAIRED_TO_SAVE)  # any anchors will do
            market_around(catalogue).save(folder)
    # They are read now, so that they no longer depend on the folder.
    return [
        replace(
            each,
            schema=schema_of(empty).only(each.schema.names),
            model_page=Page(each.model),
            spec_page=Page(each.spec, each.spec_page.key),
        )
        for each in learnwares_of(Market.open(folder))
    ]


def clustered(empty: Market, learnwares: Sequence[Learnware], n_anchors: int | None) -> Market:
    """As `with_learnwares`, but with no generalist."""
    recluster(catalogue := _holding(empty, learnwares), Clustering(n_anchors))
    return market_around(catalogue)


def _holding(empty: Market, learnwares: Sequence[Learnware]) -> Catalogue:
    catalogue = Catalogue(space_of(empty), upkeep=Upkeep(taught=len(learnwares)))  # none is due
    for learnware in learnwares:
        catalogue.put(learnware)
    return catalogue


def reclustered(market: Market, n_anchors: int) -> Market:
    """A clone with other anchors. Unlike `Market.recluster`, this distils no generalist."""
    recluster(other := catalogue_of(market).copy(), Clustering(n_anchors))
    return market_around(other)


def cached_market(kind: str, key: Any, compute: Callable[[], Market]) -> Market:
    """`cached` for a market, with its divergences, which a pickle of the market leaves out."""
    return market_around(cached(kind, ("contents", key), lambda: catalogue_of(compute())))


def spec_distances(market: Market, names: Sequence[str]) -> Array:
    """Between these learnwares' specifications. The market remembers them from its clustering."""
    return Divergences(catalogue_of(market)).distances(names, names)


def without(market: Market, names: Iterable[str]) -> Market:
    """A clone with no generalist and fresh anchors, so that these learnwares leave no trace."""
    rest = catalogue_of(with_generalist(market, None)).copy()  # it shares the divergences
    for name in names:
        rest.remove(name)
    recluster(rest)
    return market_around(rest)


def with_generalist(market: Market, generalist: Generalist | None) -> Market:
    page = None if generalist is None else Page(generalist)
    return market_around(replace(catalogue_of(market), generalist_page=page))


def distilled(market: Market) -> Generalist | None:
    """The generalist that the market would distil now."""
    catalogue = catalogue_of(with_generalist(market, None))
    return distil(catalogue, catalogue.arrivals)


def pooled(market: Market, X: Any, y: Array, sites: Mapping[str, Dataset]) -> Generalist | None:
    """The generalist of these rows, with the prior of their `sites`."""
    space, learnwares = space_of(market), learnwares_of(market)
    generalist = pool(space, replace(read(market, X), y=y), learnwares)
    return generalist and with_prior_of_rows(generalist, space, sites, {}, learnwares)


def held_out_errors(found: SearchResult, y: Array) -> Array:
    """The absolute errors on labelled rows that a regression's intervals are calibrated on."""
    held_out = found.predictor.validation
    assert held_out is not None
    return np.abs(held_out.predictions[:, 0] - y[held_out.rows])


class FittedNumbers(NamedTuple):
    """Of a search with one column under the identity link, in the terms of the chapter `prior`.

    `G` is the generalist, `H` the within-site model followed by its patterns, `z` the standardised
    column, and `N` the factor on the noise. Variances are in the target's unit, as is `unit`.
    """

    weights: Array
    power: float
    generalist_share: float
    G: Callable[[pd.DataFrame], Array]
    H: Callable[[pd.DataFrame], Array]
    z: Callable[[pd.DataFrame], Array]
    N: Callable[[pd.DataFrame, Array], Array]
    unit: float
    variances: dict[str, float]
    stretch: float
    pull: float


def fitted_numbers(found: SearchResult) -> FittedNumbers:
    model = model_of(found.predictor)
    mean, features, link, kernel = (
        model.mixture,
        model.features,
        model.process.link,
        model.process.kernel,
    )
    assert isinstance(link, Identity)

    def G(rows: pd.DataFrame) -> Array:
        return mean.generalist.predict(Dataset.read(model.schema, rows), None)[:, 0]

    def H(rows: pd.DataFrame) -> Array:
        """A market of too few sites has no such model, and the generalist stands in."""
        if mean.within is None:
            return G(rows)[None]
        return mean.within.predict(Dataset.read(model.schema, rows), None).T

    def z(rows: pd.DataFrame) -> Array:
        return model.design(Dataset.read(model.schema, rows), {}).columns[:, 0]

    def N(rows: pd.DataFrame, m: Array) -> Array:
        return np.exp(kernel.growth @ [link.log_height(m[:, None], m), z(rows)])

    # The other parts multiply features that already have the target's unit.
    with_unit = ("level", "noise", *OWN_FUNCTION)
    return FittedNumbers(
        np.exp(mean.log_weights),
        mean.power,
        float(expit(mean.generalist_odds) * mean.known.max()),
        G,
        H,
        z,
        N,
        link.unit,
        {name: v * link.unit ** (2 * (name in with_unit)) for name, v in kernel.variances.items()},
        float(kernel.column_weights[0]),
        kernel.pull * features.damping,
    )


def search_without(
    parts: Iterable[str], market: Market, X: Any, y: Any, **options: Any
) -> SearchResult:
    """The default search without some parts or rules. The market's prior stays as it is."""
    loss, options = options.pop("loss", None), checked_options("auto", **options)
    with one_thread():
        view = align(catalogue_of(market), X, y, options, fills=True, loss=loss)
        return search(view, "auto", options, 0, frozenset(parts))
