"""What a catalogue lists: learnwares, and the sites that own them, with what those offered."""

import hashlib
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from math import inf, nan
from numbers import Real
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from .._data import Schema
from .._gp import Identity, Log
from .._model import Generalist, Level, Model, Recoded, Trained, innermost
from .._util import Array
from ..core import RKME
from ..core.rkme import content_of
from .pages import Page
from .space import Space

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

    def spread_of_rows(self) -> Array:
        """Each coordinate's standard deviation at the site, if its model records that, or 0."""
        model, trained = self.model, innermost(self.model)
        own = model.schema if isinstance(model, Recoded) else self.schema
        if self.site is None or len(trained.spread) < own.width:
            return np.zeros(self.schema.width)
        # A flag for gaps changes how its column is rescaled, so flags take no step here.
        steps = np.array([np.zeros(own.width), trained.spread[: own.width] * ~own.is_flag])
        return np.ptp(self.schema.carried(steps, own), axis=0) + 0.5 * self.schema.is_flag

    @property
    def kind(self) -> str:
        """What follows its site's name in its own, such as "linear-1"."""
        return self.name.rpartition("/")[2]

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
    are the site's own or else the partner's, multiplied by `widening`. If too few people were held
    out to measure anything, the share is NaN, and it and the link are estimated when they are
    needed.
    """

    code: float
    mean: float
    factor: float = 1.0
    share: float = nan
    link: Identity | Log | None = None
    widening: float = 1.0
    quantiles: Array | None = None


@dataclass(frozen=True)
class Fading:
    """How a level is found: as a ratio if it `multiplies`, and otherwise as a difference.

    A row's weight in it halves every `half_life` steps into the past. The level goes on along this
    share, `trend`, of its recent slope. A negative share leads it back toward older levels.
    """

    multiplies: bool
    half_life: float
    trend: float


@dataclass(frozen=True)
class Course:
    """How a site with a time is predicted from its latest rows on. It overrules the site's profile.

    Attributes
    ----------
    levels, partners, share
        The level of each of its learnwares by kind, that of any partner, and the partner's share.
    step, fading
        The usual step from one time to the next, and how the levels were found.
    variances
        The shares of the squared error that are noise, and that each drift adds in the long run.
    link, power, quantiles
        For regression: the link, whose unit is the typical residual; the exponent with which the
        noise grows with the prediction; and any quantiles of standardised residuals.
    """

    levels: dict[str, Level]
    partners: Level | None
    share: float
    step: float
    fading: Fading
    variances: dict[str, float]
    link: Identity | Log | None = None
    power: float = 0.0
    quantiles: Array | None = None


@dataclass(frozen=True, eq=False)
class Origin:
    """How a site that contributed a file describes itself: in its own `space`, by its own `spec`.

    `made` is when the file was made, in UTC, as ISO 8601 text. If the site has two classes, and too
    few people have one of them, `only_common_class` is the position of the other. `codes` are
    the columns of whole numbers that the site reads as text, and that others may read as numbers.
    """

    space: Space
    spec: RKME
    made: str
    only_common_class: int | None = None
    codes: tuple[Hashable, ...] = ()


@dataclass(frozen=True)
class Site:
    """A contributor, with the names of its learnwares. They all have the site's own schema.

    Its `partner` is the generalist that its `profile` was measured with. The site keeps that one
    when the market gets another, since its rows are not there to measure again. A site that
    contributed a file has an `origin`, and is blended with whichever generalist the market has. A
    site whose rows have a time, or a date, has a `course`.
    """

    name: str
    learnwares: tuple[str, ...] = ()
    partner: Page[Generalist] | None = None
    profile: Profile | None = None
    origin: Page[Origin] | None = None
    course: Course | None = None

    def without_partner(self) -> "Site":
        course = self.course and replace(self.course, partners=None)
        return replace(self, partner=None, profile=None, course=course)


@dataclass(frozen=True)
class Tested:
    """A built-in model with its `loss` on held-out rows, and its membership `auc`.

    That is the chance that it errs less on one of its training rows than on a held-out row.
    """

    model: Trained
    loss: float | None
    auc: float


@dataclass(frozen=True, eq=False)
class Offer:
    """All that a site's file holds. `models` are by their kinds, such as "linear-1".

    `spec_auc` is as a model's `auc`, with a row's distance from the specification as its error.
    """

    site: str
    origin: Origin
    models: dict[str, Tested]
    n_people: int
    spec_auc: float
    course: Course | None = None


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
