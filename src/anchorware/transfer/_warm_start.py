"""From users' tables to an ordinary torch network, ready to train."""

from typing import Any

import numpy as np

from .._arrays import Array, Seed, as_seed
from ._mapping import map_tables
from ._table import Table
from ._trainer import train
from ._weights import initialise, split, transfer

_SOURCE_EPOCHS = 2000


def warm_start(
    X_source: Any,
    y_source: Any,
    X_target: Any,
    y_target: Any,
    method: str = "spearman",
    *,
    one_to_one: bool = False,
    random_state: Seed = 0,
    device: Any = "cpu",
) -> Any:
    """Train a network on the source table, and return its weights arranged for the target's.

    The arguments are those of `map_variables`, and a torch `device`.

    Returns
    -------
    torch.nn.Sequential
        Ten logistic hidden units, not yet trained on the target. It takes the target's rows in
        their own units and returns a column in the units of `y_target`: its first and last layers
        are the fixed scalers.

    Examples
    --------
    >>> import torch
    >>> x = np.linspace(-1, 1, 30)[:, None]
    >>> network = warm_start(x, x[:, 0] ** 3, 10 * x, np.sinh(x[:, 0]))
    >>> network(torch.zeros(4, 1)).shape
    torch.Size([4, 1])
    """
    source, target = Table.of(X_source, y_source, "source"), Table.of(X_target, y_target, "target")
    seed = as_seed(random_state)
    mapping = map_tables(source, target, method, one_to_one, seed)
    return _as_module(transfer(_train_source(source, seed, device), mapping), target, device)


def _train_source(table: Table, seed: int, device: Any) -> Array:
    start = initialise("normal", 1, table.X.shape[1], np.random.default_rng(seed))
    return train(start, table.X, table.y, _SOURCE_EPOCHS, device=device).weights[:, 0]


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
