"""The one fitted thing: the market's mixture as a prior mean, corrected by a site's own labels."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from .._data import Blocks, Category, Classes, Content, Dataset, Roles, Schema, as_targets
from .._gp import (
    DRIFTS,
    Design,
    GaussianProcess,
    SitePrior,
    adapted,
    at_score,
    score_at,
)
from .._model import Failures
from .._util import Array, warn
from .cross_validation import CrossValidation, copies_among
from .features import FeatureMap, brief_dates
from .helpers import Helper, helper_columns, toward_helpers
from .methods import MARKET
from .mixture import Mixture
from .starting import left_out_by, start_alone, start_with_market


@dataclass(frozen=True)
class Alone:
    """The process of a site's labels with no market, and its `weight` beside the market's."""

    features: FeatureMap
    process: GaussianProcess
    weight: float

    def predict(self, data: Dataset) -> Array:
        return self.process.predict(self.features.design(data, self.process.link, None, None))


@dataclass(frozen=True)
class SiteModel:
    """A site's predictions: a Gaussian process around a `mixture`, or around a constant if None.

    A search, an update, a known site and each simpler method all make one of these, and `fit` it.

    Attributes
    ----------
    prior
        What the market has learned of how its sites differ. With None, a wide prior is used.
    classes, roles, loss, seed
        The site's classes, the columns with a role, the loss to report, and the seed of the folds.
    method, link, without
        The search's method, any link that was asked for, and what an ablation leaves out.
    usual_variance, time_step
        Each coordinate's variance at similar sites, and the step in which the prior counts time.
    never_negative
        Whether the target has never been below 0. If so, no prediction is.
    known_until
        For a known site, the time up to which the mixture has followed its level.
    """

    mixture: Mixture | None
    prior: SitePrior | None
    classes: Classes | None
    roles: Roles = Roles()
    loss: str = "squared"
    seed: int = 0
    method: str = MARKET
    link: str | None = None
    without: frozenset[str] = frozenset()
    usual_variance: Array = field(default_factory=lambda: np.zeros(0))
    time_step: float = 0.0
    never_negative: bool = False
    known_until: float | None = None

    # `fit` sets these: the labelled rows, which an update needs again, and what predicts.
    data: Dataset = None  # type: ignore[assignment]
    features: FeatureMap = None  # type: ignore[assignment]
    process: GaussianProcess = None  # type: ignore[assignment]
    # `fit_site` adds any local models to blend with. For intervals, it adds the quantiles of
    # standardised residuals, and the latent variance that a row gains from each empty cell.
    alone: Alone | None = None
    helpers: tuple[Helper, ...] = ()
    helper_weight: float = 0.0
    quantiles: Array | None = None
    blank_variances: dict[Hashable, float] = field(default_factory=dict)
    # These describe the fit, and are not stored. The second is a `Summary`.
    held_out: CrossValidation = None  # type: ignore[assignment]
    summary: Any = None

    def fit(self, data: Dataset) -> "SiteModel":
        """A copy that has learned from these rows. The mixture's `base` must be of them too."""
        targets, mixture = as_targets(data.y, self.classes), self.mixture
        without = self.without | left_out_by(self.method, len(targets))
        features = FeatureMap.of(data, self.usual_variance, self.roles, self.time_step)
        origin = -np.inf
        if self.known_until is not None and mixture is not None:
            features = (
                features if features.step else replace(features, step=self.time_step, date=None)
            )
            origin = features.in_steps(self.known_until, data.schema)
            features = replace(features, now=origin + DRIFTS["medium drift"])
        if mixture is None:
            features, rows, prior = start_alone(features, data, targets, self.classes)
        else:
            learned = None if "learning" in without else self.prior
            mixture, features, rows, prior = start_with_market(
                mixture, learned, features, data, targets, self.classes, self.link
            )
        prior = replace(prior, kernel=replace(prior.kernel.without(without), origin=origin))

        # Copies of a row are merged, and their weights summed.
        copy_of = copies_among(features.coordinates(data), rows, targets)
        firsts = np.unique(copy_of, return_index=True)[1]
        weights = np.bincount(copy_of, rows.weights[: len(targets)]).astype(float)
        distinct = replace(rows.take(firsts), weights=weights)
        repeats = len(targets) / max(len(firsts), 1)

        blocks = _blocks(data.labelled, features)
        # Without a market there is nothing but the labels to go by, however short their period.
        is_brief = mixture is not None and spans_briefly(blocks)
        process, used, penalty, n_learned = adapted(
            prior, distinct, targets[firsts], repeats, is_brief, without
        )
        penalty += (mixture and mixture.penalty) or 0.0
        held_out = CrossValidation(
            data,
            rows,
            targets,
            blocks,
            copy_of,
            distinct,
            prior,
            process,
            used,
            penalty,
            n_learned,
            self.floor,
            self.seed,
        )
        return replace(
            self,
            mixture=mixture,
            data=data.labelled,
            features=features,
            process=process,
            alone=None,
            helpers=(),
            helper_weight=0.0,
            held_out=held_out,
        )

    def to_keep(self, schema: Schema) -> "SiteModel":
        """A copy with only what predicting and updating need. It reads rows by this schema."""
        mixture = self.mixture
        if mixture is not None:
            base = mixture.base.take(slice(len(self.data)))
            mixture = replace(mixture, schema=schema.only(mixture.schema.names), base=base)
        data = replace(self.data.for_keeping(), schema=schema)
        return replace(self, mixture=mixture, data=data, held_out=None)  # type: ignore[arg-type]

    @property
    def schema(self) -> Schema:
        return self.data.schema

    @property
    def labels(self) -> Array | None:
        return None if self.classes is None else self.classes.labels

    @property
    def categories(self) -> tuple[Category, ...]:
        return self.features.categories

    @property
    def n_models(self) -> int:
        return 0 if self.mixture is None else len(self.mixture.models) + 1

    @property
    def holds_rows(self) -> bool:
        return len(self.data) > 0

    @property
    def floor(self) -> float:
        return 0.0 if self.never_negative else -np.inf

    def design(self, data: Dataset, failures: Failures, decide: bool = False) -> Design:
        """Run the market's models on new rows, and turn what they say into a design."""
        base = None
        if self.mixture is not None:
            # Labels were fitted to the models' own decisions or to their probabilities, not both.
            decide = self.loss == "zero-one" if len(self.data) else decide
            base = self.mixture.run(data, self.classes, decide, failures)
        return self.features.design(data, self.process.link, self.mixture, base)

    def outputs(self, data: Dataset, failures: Failures, decide: bool = False) -> Array:
        """Predictions per unit of exposure, or each class's probability, as (rows, columns)."""
        rows = self.design(data, failures, decide)
        outputs = self._helped(self.process.predict(rows), rows, data, failures)
        # A fit to counts may dip a little below 0, but a dip beyond the noise may be real.
        if self.never_negative and (n_cut := (outputs < -self.process.typical_noise).sum()):
            warn(
                "raised-to-zero",
                f"The models predict well below 0 in {n_cut:,} of {len(data):,} rows. These were "
                "raised to 0, since no target so far was negative. If the target can be "
                "negative, label one of those rows and search again.",
            )
        return np.maximum(outputs, self.floor)

    def stages(self, data: Dataset, failures: Failures) -> Array:
        """The prediction in three stages: the market's, with the site's level added, and final.

        The result is (rows, 3, columns). Without a market, the first stage is zeros.
        """
        rows, link = self.design(data, failures), self.process.link
        shift = self.process.kernel.expected_shift(rows)
        market = link.outputs(rows.mean, shift) * (self.mixture is not None)
        levelled = link.outputs(rows.mean, shift + self.process.level)
        final = self._helped(self.process.predict(rows), rows, data, failures)
        return np.maximum(np.stack([market, levelled, final], axis=1), self.floor)

    def interval(self, data: Dataset, failures: Failures, level: float) -> Array:
        """The lower and upper bound of each row's prediction interval."""
        return self.ends(*self._spread(data, failures), level)

    def at_quantiles(
        self, data: Dataset, failures: Failures, probabilities: Sequence[float]
    ) -> Array:
        """Each row's predictive quantiles, as (rows, probabilities)."""
        return self._at(self._scores(probabilities), *self._spread(data, failures))

    def ends(self, predicted: Array, deviations: Array, offsets: Array, level: float) -> Array:
        """Interval bounds that enclose the prediction, from the arrays of `process.spread`."""
        low, high = self._scores([(1 - level) / 2, (1 + level) / 2])
        return self._at([min(low, 0), max(high, 0)], predicted, deviations, offsets)

    def variance_of_blanks(self, data: Dataset) -> Array:
        """What each row's empty cells add to its latent variance. Unknown content is as empty."""
        if not len(data):
            return np.zeros(0)
        is_blank = data.frame.isna().to_numpy(bool, copy=True)
        for column, at in data.schema.places:
            if isinstance(column, Content):
                directions = data.X[:, at.start : at.stop - column.flags_missing]
                is_blank[:, data.frame.columns.get_loc(column.name)] = ~directions.any(axis=1)
        return is_blank @ np.array([self.blank_variances[name] for name in data.frame.columns])

    def _spread(self, data: Dataset, failures: Failures) -> tuple[Array, Array, Array]:
        """The predictions, followed by the two arrays of `GaussianProcess.spread`."""
        rows, process = self.design(data, failures), self.process
        shift = process.shifts(rows).sum(axis=0)
        predicted = self._helped(process.link.outputs(rows.mean, shift), rows, data, failures)
        variances = process.variances(rows) + self.variance_of_blanks(data) / process.scale
        return predicted[:, 0], *process.spread(rows, shift, variances)

    def _scores(self, probabilities: Sequence[float]) -> list[float]:
        assert self.quantiles is not None
        return [score_at(self.quantiles, each) for each in probabilities]

    def _at(self, scores: Sequence[float], predicted: Array, *spread: Array) -> Array:
        link, middle = self.process.link, np.maximum(predicted, self.floor)
        values = [at_score(link, score, middle, *spread) for score in scores]
        return np.maximum(np.column_stack(values), self.floor)

    def _helped(self, main: Array, rows: Design, data: Dataset, failures: Failures) -> Array:
        """Blend `main` with the local models. Helpers ignore time, so drift is left as it is."""
        drift: Array | float = 0.0
        if self.helpers and self.classes is None and rows.are_dependent:
            drift = main - self.process.predict(rows.independent())
        if self.alone is not None:
            main = main + self.alone.weight * (self.alone.predict(data) - main)
        if not self.helpers:
            return main
        columns = helper_columns(rows)
        step = toward_helpers(main - drift, self.helpers, data, columns, self.classes, failures)
        return main + self.helper_weight * step


def _blocks(labelled: Dataset, features: FeatureMap) -> Blocks:
    """The labelled rows' time, if validation must follow their order, and their groups."""
    is_ordered = "time" in labelled.facts or features.date in brief_dates(labelled)
    time, groups = features.time(labelled), labelled.facts.get("groups")
    return Blocks(
        len(labelled),
        time if is_ordered and np.ptp(time) > 0 else None,
        groups if groups is not None and np.ptp(groups) else None,
    )


def spans_briefly(blocks: Blocks) -> bool:
    """Whether the labels are in time order, and span less than the slowest drift's scale."""
    return blocks.time is not None and np.ptp(blocks.time) < max(DRIFTS.values())
