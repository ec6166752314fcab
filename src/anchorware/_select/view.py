"""The market as one user sees it. It reads each specification, and runs each model, only once."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd

from .._catalog import Catalogue
from .._data import Classes, Column, Dataset, Roles, Schema, as_targets
from .._model import (
    Model,
    ModelError,
    Scaled,
    answers,
    failure,
    has_been_negative,
    mapped_coordinates,
    reading,
    stand_ins,
)
from .._util import Array, sample_rows
from ..core import RKME
from ..core.learnwares import LOSSES
from .gates import PartialSpec, users_points
from .matching import Matching

# Targets, or values of one column, that differ in size by this factor are taken to differ in unit.
OTHER_UNIT = 8.0
# It takes this many non-zero labels to show the unit of the target.
LABELS_FOR_UNIT = 2
# An output over this many times the largest label counts as a failure, whatever its unit.
_REACH = 1e9
_ROWS_FOR_OFFSETS = 200


@dataclass(eq=False)
class View:
    """A catalogue with one user's rows. Its models and specifications come in the user's columns.

    Attributes
    ----------
    parts
        The user's tables as they were read. `data` has them all, without outliers.
    fills
        Whether the search imputes columns that the user lacks, and converts the target's unit.
    is_whole, left_out
        Whether the catalogue is the whole market, and how many learnwares the columns ruled out.
    counts_time
        Whether the rows' time is of the market's kind, be that a date or a number.
    spare
        The usable columns that only the user has, and their cells for each row of `data`.
    header
        The user's first table with no rows, which shows the order of its columns.
    skipped, lacking
        The error of each model that failed. For one that failed on some rows, those and the cause.
    """

    catalogue: Catalogue
    parts: list[Dataset]
    matching: Matching
    roles: Roles
    loss: str
    fills: bool
    is_whole: bool
    left_out: int
    counts_time: bool
    spare: tuple[list[Column], pd.DataFrame]
    header: pd.DataFrame | None
    specs_read: dict[tuple[str, str], RKME] = field(default_factory=dict)
    models_run: dict[str, Array] = field(default_factory=dict)
    ran_generalist: bool = False
    skipped: dict[str, str] = field(default_factory=dict)
    failed_rows: dict[str, tuple[Array, str]] = field(default_factory=dict)
    _models: dict[str, Model] = field(default_factory=dict)
    _factors: dict[str, float] = field(default_factory=dict)
    _losses: dict[str, Array] = field(default_factory=dict)
    _log_offsets: dict[bytes, float] = field(default_factory=dict)

    @property
    def schema(self) -> Schema:
        return self.matching.schema

    @cached_property
    def data(self) -> Dataset:
        return Dataset.join([part.without_outliers() for part in self.parts])

    @cached_property
    def classes(self) -> Classes | None:
        """The classes of the user and of the whole market."""
        classify = self.catalogue.space.classify
        return Classes.joined(self.data.y, self.catalogue.labels) if classify else None

    @cached_property
    def targets(self) -> Array:
        """The labels in the shape of a model's outputs: (rows, 1), or (rows, classes)."""
        return as_targets(self.data.y, self.classes)

    @property
    def decides(self) -> bool:
        """Whether classifiers apply their own decision thresholds, as they do for zero-one loss."""
        return self.loss == "zero-one"

    @cached_property
    def is_as_built(self) -> bool:
        """Whether every learnware has just the user's coordinates."""
        return list(self.catalogue.schema_counts) == [self.schema.key]

    @cached_property
    def reach(self) -> float:
        """An output this large counts as a failure. Without a label to go by, none does."""
        if self.classes is not None:
            return np.inf
        return _REACH * np.abs(self.data.y).max(initial=0) or np.inf

    def spec(self, name: str) -> RKME:
        learnware = self.catalogue[name]
        if learnware.spec_id not in self.specs_read:
            spec = learnware.spec
            self.specs_read[learnware.spec_id] = (
                spec if self.is_as_built else self._on_shared_columns(spec, learnware.schema)
            )
        return self.specs_read[learnware.spec_id]

    def model(self, name: str) -> Model:
        """A learnware's model for the user's columns and, once it has been run, their unit."""
        if name not in self._models:
            learnware = self.catalogue[name]
            self._models[name] = self.reader(learnware.model, learnware.schema, {name: 1.0})
        factor, model = self._factors.get(name, 1.0), self._models[name]
        return Scaled(model, factor, self.reach) if self.reach < np.inf else model

    def reader(self, model: Model, own: Schema, near: Mapping[str, float]) -> Model:
        """A model of the schema `own`, with lacking columns imputed from the learnwares `near`."""
        if own.key == self.schema.key:
            return model
        sources = [(self.catalogue[n].spec, self.catalogue[n].schema, w) for n, w in near.items()]
        return reading(model, own, self.schema, sources, self.matching.mapped)

    def factor_for(self, outputs: Array) -> float:
        """What brings a model's outputs to the labels' size, if they seem to be in another unit."""
        y = self.data.y
        if not self._converts_units:
            return 1.0
        own, users = np.abs(outputs[: len(y)]).mean(), np.abs(y).mean()
        return float(users / own) if own and not 1 / OTHER_UNIT < users / own < OTHER_UNIT else 1.0

    @cached_property
    def _converts_units(self) -> bool:
        # Where each table may have its own unit, one fitted slope cannot correct all the models.
        may_differ = self.catalogue.space.mixed_units or self.catalogue.has_other_columns
        shows_unit = self.classes is None and np.count_nonzero(self.data.y) >= LABELS_FOR_UNIT
        return self.fills and may_differ and shows_unit

    def outputs(self, name: str) -> Array:
        """A model's outputs on all the user's rows; NaN if it fails."""
        if name not in self.models_run:
            try:
                outputs = self._run(name)
                self._factors[name] = self.factor_for(outputs)
                self.models_run[name] = self._factors[name] * outputs
            except ModelError as error:
                self.skipped[name] = str(error)
                self.models_run[name] = np.full(self.targets.shape, np.nan)
        return self.models_run[name]

    def on_labelled(self, name: str) -> Array:
        return self.outputs(name)[: len(self.targets)]

    def works(self, name: str) -> bool:
        """Whether a model answers the user's rows. It is run now, if it has not been yet."""
        self.outputs(name)
        return name not in self.skipped

    def working(self) -> list[str]:
        """The learnwares whose models were run and did not fail."""
        return [name for name in self.models_run if name not in self.skipped]

    def own_loss(self, name: str) -> float | None:
        loss = self.catalogue[name].own_loss
        return None if loss is None else loss * self._factors.get(name, 1.0) ** 2

    def has_been_negative(self, name: str) -> bool:
        learnware = self.catalogue[name]
        return has_been_negative(learnware.model, learnware.spec, learnware.schema)

    def row_losses(self, name: str) -> Array:
        if name not in self._losses:
            self._losses[name] = LOSSES[self.loss](self.on_labelled(name), self.targets)
        return self._losses[name]

    def mean_loss(self, name: str) -> float:
        if not self.works(name):
            return np.inf
        return float(self.row_losses(name).mean()) if len(self.targets) else np.nan

    def table(self, names: Sequence[str]) -> pd.DataFrame:
        """Each learnware's name, and its mean loss on the labelled rows."""
        losses = [self.mean_loss(name) for name in names]
        return pd.DataFrame({"name": pd.Series(names, dtype=str), "loss": losses})

    def to_predict_with(self, schema: Schema) -> Schema:
        """A schema for the predictor. Its limits hold the specifications of the models that ran."""
        tasks = {self.catalogue[name].spec_id for name in self.models_run}
        if specs := [spec for task, spec in self.specs_read.items() if task in tasks]:
            schema = schema.widened(users_points(specs, schema.width))
        return replace(schema, order_is_in_doubt=schema.is_reordered(self.header))

    def _run(self, name: str) -> Array:
        """A model's outputs. Where it fails on some rows, the nearest ordinary row stands in."""
        model, data = self.model(name), self.data
        outputs, cause = answers(model, data, self.classes, self.decides)
        if (is_lacking := np.isnan(outputs[:, 0])).any():
            if is_lacking.all():
                raise failure(name, cause)
            nearby = stand_ins(model, data.take(is_lacking), self.classes, self.decides)
            outputs[is_lacking] = np.where(
                np.isnan(nearby), outputs[~is_lacking].mean(axis=0), nearby
            )
            self.failed_rows[name] = is_lacking, cause
        return outputs

    def _on_shared_columns(self, spec: RKME, own: Schema) -> PartialSpec:
        points = self.schema.carried(spec.points, own).copy()
        theirs, ours = mapped_coordinates(own, self.schema, self.matching.mapped)
        points[:, ours] = spec.points[:, theirs]
        shared = np.flatnonzero(~np.isnan(points[0]))
        if shared.tobytes() not in self._log_offsets:
            # This is minus the log gate that the user's own rows have on these coordinates.
            X = sample_rows(np.vstack([part.X for part in self.parts]), _ROWS_FOR_OFFSETS, seed=0)
            users = RKME(X[:, shared], np.full(len(X), 1 / len(X)), spec.gamma)
            self._log_offsets[shared.tobytes()] = -float(np.log(users.inner(users)))
        offset = self._log_offsets[shared.tobytes()]
        return PartialSpec(
            points[:, shared], spec.weights, spec.gamma, coordinates=shared, log_offset=offset
        )
