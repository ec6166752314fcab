"""The feature map: from a site's rows, and what the market says of them, to a `Design`."""

from dataclasses import dataclass, field, replace

import numpy as np

from .._data import (
    CYCLES,
    DECIMALS,
    Category,
    Dataset,
    Quantity,
    Roles,
    Schema,
    Weighting,
    as_category,
    usual_step,
)
from .._gp import Design, Identity, Likelihood, Log
from .._util import Array
from .mixture import BasePredictions, Mixture
from .mixture_weights import mix

# Standardised columns are clipped here, so that no linear trend extrapolates far.
_MOST_DEVIATIONS = 3.0
# In a column's variance, that of similar sites counts as this many of the site's rows.
_ROWS_FOR_SPREAD = 3.0
# An amount is above 0 in all but the first share of rows. Before its logarithm is taken, it is
# raised to the second share of its mean.
_MOST_ZEROS, _LEAST_OF_MEAN = 0.1, 0.01
# Standardised values are rounded, so a 0 comes back as less than this share of the amount's mean.
_ROUNDED_ZERO = 10.0 ** (1 - DECIMALS)
# Labelled rows that span at most this share of a date's range in the market are one short period.
_SLIVER = 0.2


@dataclass(frozen=True)
class FeatureMap:
    """How one site's rows are standardised, timed and weighted, and the market's features centred.

    Attributes
    ----------
    centre, scale
        They standardise the coordinates. A scale of 0 leaves a coordinate out.
    categories, weighting
        Codings for the site's values that the market lacks, and the features of any content.
    own, variation
        The coordinates that none of the market's models reads. For each that is a positive amount,
        such as a price, its deviation as a share of its mean, and for any other 0.
    flags_placeholders
        Whether amounts of 0 and below have flags. A stored process may have been fitted without.
    step, date, now
        Time is counted in multiples of `step`, or not at all if that is 0. It comes from the
        coordinate `date`, or else from the rows' facts. A row with no time has the time `now`.
    plain_weight, usual_weight
        A row with no weight has the first. The prior knows weights as multiples of the second.
    centres
        The means of some features on the site's rows. Centred, those change the shape of its
        predictions, and leave the level to the feature of that name.
    spread, damping
        The deviation of the latent mean, and a factor on the within-site model's gap.
    constant
        The prior mean if there is no market.
    """

    centre: Array
    scale: Array
    categories: tuple[Category, ...] = ()
    weighting: Weighting | None = None
    own: Array = field(default_factory=lambda: np.zeros(0, int))
    step: float = 0.0
    date: int | None = None
    now: float = np.nan
    plain_weight: float = 1.0
    usual_weight: float = 1.0
    centres: dict[str, Array] = field(default_factory=dict)
    spread: float = 1.0
    damping: float = 1.0
    constant: Array | None = None
    variation: Array | None = None
    flags_placeholders: bool = False

    @classmethod
    def standardising(cls, X: Array, usual_variance: Array, is_flag: Array) -> "FeatureMap":
        """A map that standardises by `X`, with each variance shrunk toward the usual one."""
        worth = _ROWS_FOR_SPREAD
        variance = (len(X) * X.var(axis=0) + worth * usual_variance) / (len(X) + worth)
        varies = np.where(is_flag, np.ptp(X, axis=0) > 0, variance > 1e-20)
        # A rare flag would otherwise set its few rows far apart from all others.
        spread = np.maximum(np.sqrt(variance), np.where(is_flag, 0.5, 1e-10))
        return cls(X.mean(axis=0), varies / spread)

    @classmethod
    def of(cls, data: Dataset, usual_variance: Array, roles: Roles, step: float) -> "FeatureMap":
        """The map for a site's rows. `step` is the one in which its market counts time, or 0."""
        labelled, categories = data.labelled, _unseen_categories(data.labelled)
        X = _with_categories(data, categories)
        is_flag = np.append(data.schema.is_flag, [True] * (X.shape[1] - data.schema.width))
        usual = np.pad(usual_variance, (0, X.shape[1] - len(usual_variance)))
        plain, brief = cls.standardising(X, usual, is_flag), brief_dates(labelled)
        # Within a short period a date only marks neighbours, and no new row will be a neighbour.
        plain.scale[brief + _unfinished_cycles(labelled)] = 0.0
        step, date = _clock(labelled, brief, step, roles.time is not None)
        weight = labelled.facts["weight"].mean() if "weight" in labelled.facts else None
        return replace(
            plain,
            categories=categories,
            # Only the labelled rows' tokens can matter.
            weighting=Weighting.of(labelled.contents) if labelled.contents else None,
            step=step,
            date=date,
            plain_weight=float(weight or (roles.usual_weight if roles.exposure is None else 1.0)),
            usual_weight=roles.usual_weight,
            variation=_variation(data, plain),
            flags_placeholders=True,
        )

    def around(
        self, mixture: Mixture, link: Likelihood, largest_gap: float = np.inf
    ) -> "FeatureMap":
        """The map with the features of this mixture, whose within-site gap is held to a deviation.

        A site that mixes rows of several known sites has a wide gap. Pulling it toward the
        within-site model would erase real differences between its rows.
        """
        outputs, features = _from_market(mixture, link, mixture.base)
        weights = np.maximum(link.sensitivity(outputs)[..., None], 1e-300)
        centres = {
            name: (weights * values).sum(axis=1, keepdims=True) / weights.sum(axis=1, keepdims=True)
            for name, values in features.items()
            if name in ("slope", "generalist", "within sites")
        }
        gap = features["within sites"].std() if "within sites" in features else 0.0
        return replace(
            self,
            own=np.arange(mixture.schema.width, len(self.centre)),
            centres=centres,
            spread=float(np.hypot(features["slope"].std(), 1.0)),
            damping=largest_gap / gap if gap > largest_gap else 1.0,
        )

    def design(
        self, data: Dataset, link: Likelihood, mixture: Mixture | None, base: BasePredictions | None
    ) -> Design:
        """The design of these rows, of which the mixture's models say `base`."""
        position, features = np.zeros(len(data)), dict[str, Array]()
        if mixture is None or base is None:
            assert self.constant is not None
            mean = np.tile(self.constant, (len(data), 1))
        else:
            mean, features = _from_market(mixture, link, base)
            features |= {name: features[name] - centre for name, centre in self.centres.items()}
            if len(features["slope"]) == 1:
                position = features["slope"][0, :, 0] / self.spread
            if "within sites" in features:
                features["within sites"] *= self.damping
        standard = (self.coordinates(data) - self.centre) * self.scale
        columns = standard.clip(-_MOST_DEVIATIONS, _MOST_DEVIATIONS)
        level = np.ones((len(link.latent(mean[:1])), len(data), 1))
        if len(self.own):
            own = columns[:, self.own]
            if isinstance(link, Log) and self.variation is not None:
                amounts = standard[:, self.own], self.variation[self.own]
                own = _logarithms(*amounts, with_flags=self.flags_placeholders)
            features["own columns"] = level * own
        weights = data.every_weight(self.plain_weight)
        return Design(
            mean,
            {"level": level} | features,
            columns,
            standard - columns,
            position,
            self.time(data),
            data.fact("groups"),
            np.where(weights > 0, weights / self.usual_weight, 1.0),
            None if self.weighting is None else self.weighting(data.contents, len(data)),
        )

    def coordinates(self, data: Dataset) -> Array:
        return _with_categories(data, self.categories)

    def time(self, data: Dataset) -> Array:
        """Each row's time in steps, or NaN where it is unknown."""
        time = data.fact("time") if self.date is None else data.X[:, self.date]
        steps = time / self.step if self.step else np.full(len(data), np.nan)
        return np.where(np.isnan(steps), self.now, steps)

    def in_steps(self, time: float, schema: Schema) -> float:
        """A time, which is in seconds if it is a date, as `time` would count it."""
        for column, place in schema.date_places:
            time = (time - column.centre) / column.spread if place.start == self.date else time
        return time / self.step


def _variation(data: Dataset, plain: FeatureMap) -> Array:
    """Each coordinate's deviation as a share of its mean, or 0 unless it is a positive amount."""
    variation = np.zeros(len(plain.centre))
    for column, place in data.schema.places:
        if (
            isinstance(column, Quantity)
            and column.kind == "number"
            and plain.scale[at := place.start]
        ):
            zero = -column.centre / column.spread
            if (
                min(np.quantile(data.X[:, at], _MOST_ZEROS), plain.centre[at])
                > zero + 10.0**-DECIMALS
            ):
                variation[at] = 1 / (plain.scale[at] * (plain.centre[at] - zero))
    return variation


def _logarithms(standard: Array, variation: Array, with_flags: bool) -> Array:
    """Standardised columns with each amount replaced by its logarithm, with one slope at the mean.

    Under the log link, the target then follows a power of the amount. A straight line there would
    be an exponential, by which a car of twice the price sells for ten times as much.

    A price of 0 may be a gift, or stand for an unknown price, as -1 does. So 0 starts as the least
    amount, and a negative value as the mean. Each also gets a flag that reaches from there to any
    other amount, by which the labels can say otherwise without bending the power.
    """
    ratios = 1 + variation * standard
    are_zero, are_negative = np.abs(ratios) < _ROUNDED_ZERO, ratios <= -_ROUNDED_ZERO
    ratios = np.where(are_negative & with_flags, 1.0, np.maximum(ratios, _LEAST_OF_MEAN))
    logs = np.divide(np.log(ratios), variation, out=standard.copy(), where=variation > 0)
    flagged = (variation > 0) & with_flags
    flags = (_MOST_DEVIATIONS * each[:, flagged] for each in (2 * are_zero, are_negative))
    return np.hstack([logs.clip(-_MOST_DEVIATIONS, _MOST_DEVIATIONS), *flags])


def _from_market(
    mixture: Mixture, link: Likelihood, base: BasePredictions
) -> tuple[Array, dict[str, Array]]:
    """The prior mean's outputs, and the market's features, along which a site may depart."""
    shares = mixture.shares(base)
    mixed, outputs = mix(shares, base.outputs), mixture.mean(base, shares)
    latent, known = link.latent(outputs)[..., None], (mixture.known @ shares)[:, None]
    # Differences are taken halfway and doubled, so that an output of 0 has a bounded logarithm.
    halfway = (np.array([base.generalist, *base.outputs]) + mixed) / 2
    differences = np.moveaxis(2 * (link.latent(halfway) - link.latent(mixed)), 0, -1)
    features = {
        "slope": latent,
        "generalist": known * differences[..., :1],
        "learnwares": np.sqrt(shares.T) * differences[..., 1:],
    }
    if isinstance(link, Identity):
        features["size"] = latent
    if base.within is not None:
        within = base.within[None] / link.unit
        features["within sites"] = known * (within[..., :1] - latent)
        features["patterns"] = known * within[..., 1:]
    return outputs, features


def _unseen_categories(data: Dataset) -> tuple[Category, ...]:
    """Codings for the values in these rows that have no coordinate in their schema."""
    codings = []
    for column, place in data.schema.places:
        if isinstance(column, Category) and (unseen := ~data.X[:, place].any(axis=1)).any():
            codings.append(as_category(data.frame[column.name][unseen].dropna()))
    return tuple(codings)


def _with_categories(data: Dataset, categories: tuple[Category, ...]) -> Array:
    return np.hstack([data.X, *(coding.encode(data.frame[coding.name]) for coding in categories)])


def _clock(
    labelled: Dataset, brief: list[int], markets_step: float, has_role: bool
) -> tuple[float, int | None]:
    """The step in which time is counted, and the coordinate of any date that serves as the time.

    A date does so if the labels span a short period of it, or if the market learned it as its time.
    """
    if "time" in labelled.facts:
        return markets_step or usual_step([labelled.facts["time"]]), None
    if has_role and markets_step and not len(labelled):
        return markets_step, None
    if not labelled.schema.dates or "groups" in labelled.facts:
        return 0.0, None
    column, place = labelled.schema.date_places[0]
    if brief and (place.start not in brief or not markets_step):
        date = max(brief, key=lambda at: np.ptp(labelled.X[:, at]) > 0)
        return usual_step([labelled.X[:, date]]), date
    return markets_step / column.spread, place.start


def brief_dates(labelled: Dataset) -> list[int]:
    """The coordinates of date columns in which new rows will lie outside the labelled period.

    That is assumed if the labels span a small part of the market's range, or mostly follow it.
    """
    if not len(labelled) or not labelled.schema.dates:
        return []
    spans = np.ptp(labelled.X, axis=0)
    are_later = np.median(labelled.X, axis=0) > labelled.schema.limits[1]
    return [
        place.start
        for column, place in labelled.schema.date_places
        if spans[place.start] * column.spread <= _SLIVER * np.ptp(column.limits)
        or are_later[place.start]
    ]


def _unfinished_cycles(labelled: Dataset) -> list[int]:
    """The coordinates of cycles that the labels span less than half of, such as one winter."""
    return [
        place.start + 1 + 2 * number + part
        for column, place in (labelled.schema.date_places if len(labelled) else ())
        for number, name in enumerate(column.cycles)
        if np.ptp(labelled.X[:, place.start]) * column.spread < CYCLES[name].length / 2
        for part in (0, 1)
    ]
