"""The two things that a catalogue lists: learnwares, and the sites that own them."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from math import inf
from numbers import Real
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from .._data import Schema
from .._gp import Identity, Log
from .._model import Generalist, Model
from .._util import Array
from ..core import RKME
from ..core.rkme import content_of
from .pages import Page

Tags = tuple[tuple[str, Any], ...]
_RESERVED = ("name", "anchor", "columns")  # in `Market.table`
_KEYS: WeakKeyDictionary[RKME, str] = WeakKeyDictionary()


@dataclass(frozen=True, eq=False)
class Learnware:
    """A model with its specification, both in the coordinates of its own `schema`.

    `own_loss` is its loss on rows that were held out from its training. A model that a user
    submitted has none, and no `site`. `arrival` counts the learnwares that were added before it.
    """

    name: str
    schema: Schema
    model_page: Page[Model]
    spec_page: Page[RKME]
    labels: tuple[Any, ...] = ()
    own_loss: float | None = None
    site: str | None = None
    tags: Tags = ()
    arrival: int = 0

    @classmethod
    def of(cls, name: str, schema: Schema, model: Model, spec: RKME, **more: Any) -> "Learnware":
        return cls(name, schema, Page(model), Page(spec, key_of(spec)), model.labels, **more)

    @property
    def model(self) -> Model:
        return self.model_page.content

    @property
    def spec(self) -> RKME:
        return self.spec_page.content

    @cached_property
    def spec_id(self) -> tuple[str, str]:
        """What learnwares of the same rows share. Equal points in other columns mean other data."""
        return self.spec_page.key, self.schema.key

    @property
    def weakness(self) -> float:
        """The held-out loss to rank by, which is infinite for a learnware without one."""
        return inf if self.own_loss is None else self.own_loss


@dataclass(frozen=True)
class Profile:
    """The few numbers, measured on a site's held-out rows, with which it is blended with a partner.

    The partner has this `share`, and the site's own learnwares the rest. `code` and `mean` are as
    in `SiteTrees`. Multiplying the site's targets by `factor` puts them in the partner's unit. For
    regression, the unit of `link` is the typical residual. The quantiles of standardised residuals
    are the site's own or else the partner's, multiplied by `widening`.
    """

    code: float
    mean: float
    factor: float = 1.0
    share: float = 0.5
    link: Identity | Log | None = None
    widening: float = 1.0
    quantiles: Array | None = None


@dataclass(frozen=True)
class Site:
    """A contributor, with the names of its learnwares. They all have the site's own schema.

    Its `partner` is the generalist that its `profile` was measured with. The site keeps that one
    when the market gets another, since its rows are not there to measure again.
    """

    name: str
    learnwares: tuple[str, ...] = ()
    partner: Page[Generalist] | None = None
    profile: Profile | None = None


def key_of(spec: RKME) -> str:
    """The checksum of the specification's file in a saved market."""
    if (key := _KEYS.get(spec)) is None:
        key = _KEYS[spec] = hashlib.sha256(content_of(spec)).hexdigest()
    return key


def as_tags(tags: Mapping[str, Any]) -> Tags:
    if not isinstance(tags, Mapping):
        raise TypeError(f"tags must be a dict, such as {{'region': 'north'}}; got {tags!r}.")
    plain = {key: v.item() if isinstance(v, np.generic) else v for key, v in tags.items()}
    for key, value in plain.items():
        if not isinstance(key, str) or key in _RESERVED:
            raise ValueError(f"A tag's name must be text, and none of {_RESERVED}; got {key!r}.")
        if not isinstance(value, str | Real):
            raise ValueError(f"The tag {key!r} must be text, a number or a boolean; got {value!r}.")
    return tuple(plain.items())
