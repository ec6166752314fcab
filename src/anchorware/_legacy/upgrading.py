"""From old records of columns, models and priors to today's objects."""

from collections.abc import Callable
from dataclasses import fields
from typing import Any

import numpy as np

from .._data import (
    Category,
    Classes,
    Content,
    Embedder,
    Quantity,
    Roles,
    Schema,
    Vocabulary,
    Weighting,
)
from .._gp import Identity, Kernel, Log, Logit, SitePrior
from .._model import (
    ContentModel,
    External,
    Imputed,
    Input,
    Model,
    Network,
    Package,
    Recoded,
    Scaled,
    SiteTrees,
    Trained,
    Trees,
    WithinSites,
)
from .._select import BasePredictions, Helper, PartialSpec
from ..core import RKME
from .dated import Dated
from .forest import Forest
from .old import Old

# These records have kept their fields' names. A field that was added since has a default.
_ALIKE: dict[str, type] = {
    "category": Category,
    "content": Content,
    "dated": Dated,
    "embedder": Embedder,
    "encoder": Schema,
    "forest": Forest,
    "helper": Helper,
    "identity": Identity,
    "input": Input,
    "kernel": Kernel,
    "log": Log,
    "logit": Logit,
    "network": Network,
    "opinions": BasePredictions,
    "package": Package,
    "partial specification": PartialSpec,
    "quantity": Quantity,
    "roles": Roles,
    "score": ContentModel,
    "site model": SiteTrees,
    "specification": RKME,
    "trees": Trees,
    "vocabulary": Vocabulary,
    "weighting": Weighting,
    "within sites": WithinSites,
}


class Upgrader:
    """Upgrades all the records in a value, each once. One that has no successor stays `Old`."""

    def __init__(self, predictor: Callable[[Any], Any] | None = None) -> None:
        """`predictor` upgrades the parts of a predictor that was stored as a learnware's model."""
        self._predictor, self._done = predictor, dict[Old, Any]()

    def __call__(self, value: Any) -> Any:
        if type(value) in (list, tuple):
            return type(value)(map(self, value))
        if type(value) is dict:
            return {key: self(item) for key, item in value.items()}
        if not isinstance(value, Old):
            return value
        if value not in self._done:
            self._done[value] = self._upgraded(value)
        return self._done[value]

    def _upgraded(self, old: Old) -> Any:
        if old.record in _ALIKE:
            names = [field.name for field in fields(_ALIKE[old.record]) if field.name in old.fields]
            return _ALIKE[old.record](**{name: self(old.fields[name]) for name in names})
        match old.record:
            case "classes":
                return Classes(old.labels)
            case "model":
                return self._model(old)
            case "learned prior":
                return self._prior(old)
            case "predictor" if self._predictor:
                return self._predictor(old.tuple)
        return Old(old.record, self(old.fields))

    def trained(self, old: Old, labels: tuple[Any, ...]) -> Trained:
        core = self(old.core)
        if isinstance(core, Old):  # a local model, which knew only the classes at its columns
            core, labels = core.core, tuple(labels[at] for at in core.columns if labels)
        content, share = self(old.get("score")), old.get("score_share", 0.0)
        return Trained(core, old.centre, old.spread, old.target_scale, labels, content, share)

    def filled(self, model: Model, filler: Old | None) -> Model:
        """A model behind an old filler, which took the coordinates `shared` from the `sources`."""
        if filler is None:
            return model
        schema = self(filler.encoder)
        if np.isnan(filler.offset).any():
            return Recoded(model, schema)
        starts = [at.start for column, at in schema.places if column.name not in filler.copied]
        mapped = np.array([filler.shared, filler.sources])[:, np.isin(filler.shared, starts)]
        return Imputed(
            model,
            schema,
            mapped,
            filler.shared,
            filler.matrix,
            filler.offset,
            filler.low,
            filler.high,
        )

    def _model(self, old: Old) -> Model:
        model: Model
        labels = tuple(old.get("labels", ()))
        if isinstance(old.fitted, Old) and old.fitted.record == "scaled":
            model = self.trained(old.fitted, labels)
        else:
            inputs = self(old.get("inputs"))
            if inputs is None and old.get("columns") is not None:  # as version 1 named them
                inputs = tuple(Input(name, own, None) for name, own in old.columns)
            flags = ("as_array", "as_sparse", "gives_chances", "gives_logits")
            model = External(self(old.fitted), labels, inputs, *(old.get(f, False) for f in flags))
        model = self.filled(model, old.get("filler"))
        factor, reach = old.get("factor", 1.0), old.get("reach", np.inf)
        return model if factor == 1 and reach == np.inf else Scaled(model, factor, reach)

    def _prior(self, old: Old) -> SitePrior:
        return SitePrior(
            self(old.link),
            self(old.kernel).shrunk(old.caution),
            old.n_sites,
            brief_shrinkage=old.caution_if_brief / old.caution,
            usual_gap=old.usual_gap,
            usual_spread=old.usual_spread,
            sizes=old.sizes,
            scores=old.scores,
        )
