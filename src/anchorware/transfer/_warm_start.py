"""From users' tables to an ordinary torch network, ready to train."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from .._util import Array, Seed, as_seed
from ._mapping import METHODS, map_variables
from ._networks import Rprop, initialise, split, transfer
from ._ranker import Description, pair_features, shipped_ranker
from ._table import Table

_SOURCE_EPOCHS = 2000


def warm_start(
    X_source: Any,
    y_source: Any,
    X_target: Any,
    y_target: Any,
    method: str | Callable[..., Any] = "spearman",
    *,
    one_to_one: bool = False,
    random_state: Seed = 0,
    device: Any = "cpu",
) -> Any:
    """Train a network on the source table, and rearrange its weights for the target's columns.

    `X_source`, `y_source`, `X_target`, `y_target`, `method` and `one_to_one` are as in
    `map_variables`. `random_state` also seeds the first weights. `device` is the torch device to
    train on, such as "cuda".

    Returns
    -------
    torch.nn.Sequential
        A network with ten logistic hidden units, not yet trained on the target. It takes the
        target's rows in their own units and returns a column in the units of `y_target`: its first
        and last layers are the fixed scalers.

    Examples
    --------
    >>> import torch
    >>> x = np.linspace(-1, 1, 30)[:, None]
    >>> network = warm_start(x, x[:, 0] ** 3, 10 * x, np.sinh(x[:, 0]))
    >>> network(torch.zeros(4, 1)).shape
    torch.Size([4, 1])
    """
    seed, given = as_seed(random_state), (X_source, y_source, X_target, y_target)
    mapping = map_variables(*given, method, one_to_one=one_to_one, random_state=seed)
    source, target = Table.of(X_source, y_source, "source"), Table.of(X_target, y_target, "target")
    return _as_module(transfer(_train_source(source, seed, device), mapping), target, device)


@dataclass(frozen=True, repr=False)
class SourceChoice:
    """The source table and the mapping that `select_source` chose, with the resulting network.

    Attributes
    ----------
    source : name or None
        The chosen source, or None for "do not transfer".
    method : str or None
        The `method` of `map_variables` that matches its columns to the target's.
    network : torch.nn.Sequential
        As from `warm_start` or, with no source, from Glorot's initialisation.
    table : DataFrame
        One row for each `source` and `method`. `epochs_ratio` is the predicted number of epochs,
        divided by the number from random weights. A ratio under 1 favours transfer.
    """

    source: Hashable | None
    method: str | None
    network: Any
    table: pd.DataFrame

    def __repr__(self) -> str:
        ratio = f"predicted to need {self.table['epochs_ratio'].min():.2f} times the epochs"
        if self.method is None:
            return f"Do not transfer: the best source is {ratio} of a random start."
        return f"Transfer from {self.source!r} by {self.method}: {ratio} of a random start."


def select_source(
    sources: Mapping[Hashable, tuple[Any, Any]],
    X: Any,
    y: Any,
    *,
    random_state: Seed = 0,
    device: Any = "cpu",
) -> SourceChoice:
    """Choose the source table to warm-start from, or choose none.

    `sources` maps names to pairs ``(X, y)``. A ranker, learned from fourteen UCI tasks, predicts
    how many epochs the target would need with each source and mapping. The function trains a
    network on each source, but none on the target. In our tests its choice tied with random weights
    at the median, and on some targets it was several times slower. `X` and `y` are the target
    table. `random_state` and `device` are as in `warm_start`.

    Examples
    --------
    >>> x = np.linspace(-1, 1, 30)[:, None]
    >>> choice = select_source({"cube": (x, x[:, 0] ** 3)}, x, np.sinh(x[:, 0]))
    >>> list(choice.table.columns)
    ['source', 'method', 'epochs_ratio']
    """
    if not isinstance(sources, Mapping) or not sources:
        raise ValueError("sources must map at least one name to a pair (X, y).")
    target, seed = Table.of(X, y, "target"), as_seed(random_state)
    tables = {name: Table.of(*pair, role=f"source {name!r}") for name, pair in sources.items()}
    networks = {name: _train_source(table, seed, device) for name, table in tables.items()}
    wanted = Description.of(target)
    described = {name: Description.of(table) for name, table in tables.items()}
    candidates = [(name, method) for name in tables for method in METHODS]
    features = [pair_features(described[n], wanted, networks[n], m, seed) for n, m in candidates]
    ratios = np.exp(shipped_ranker().predict(pd.DataFrame(features)))
    table = pd.DataFrame(candidates, columns=["source", "method"]).assign(epochs_ratio=ratios)
    table = table.sort_values("epochs_ratio", kind="stable", ignore_index=True)
    if ratios.min() >= 1:
        fresh = initialise("glorot", 1, target.X.shape[1], np.random.default_rng(seed))
        return SourceChoice(None, None, _as_module(fresh, target, device), table)
    name, method = candidates[ratios.argmin()]
    weights = transfer(networks[name], described[name].costs(wanted, method, seed).argmin(axis=1))
    return SourceChoice(name, method, _as_module(weights, target, device), table)


def _train_source(table: Table, seed: int, device: Any) -> Array:
    start = initialise("normal", 1, table.X.shape[1], np.random.default_rng(seed))
    rprop = Rprop(start, table.X, table.y, device)
    for _ in range(_SOURCE_EPOCHS):
        rprop.step(rprop.backpropagate()[1])
    return rprop.weights.cpu().numpy()


def _as_module(weights: Array, table: Table, device: Any) -> Any:
    import torch

    def layer(weight: Array, bias: Array, learns: bool = True) -> Any:
        linear = torch.nn.utils.skip_init(torch.nn.Linear, *weight.shape[::-1])
        linear.load_state_dict({"weight": torch.tensor(weight), "bias": torch.tensor(bias)})
        return linear.requires_grad_(learns)

    (hidden,), output = split(weights)
    x, y = table.x_scale, table.y_scale
    return torch.nn.Sequential(
        layer(np.diag(1 / x.spread), -x.centre / x.spread, learns=False),
        layer(hidden[:, :-1], hidden[:, -1]),
        torch.nn.Sigmoid(),
        layer(output[:, :-1], output[:, -1]),
        layer(np.reshape(y.spread, (1, 1)), np.reshape(y.centre, 1), learns=False),
    ).to(device)
