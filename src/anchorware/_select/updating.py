"""New rows for a fitted model: reading them, and fitting it again with their labels added."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from .._data import (
    GROUP_HASH,
    Classes,
    Dataset,
    as_frame,
    as_pandas,
    checked_labels,
    column_doubts,
    label_facts,
    matches,
    outlying_labels,
    present_columns,
    single_row,
    warn_if_reordered,
    warn_of,
)
from .._model import External, Failures, warn_of_failures
from .._util import warn
from .alignment import unlabelled_sample
from .choice import fit_site
from .own_columns import usable_extras, with_helpful_columns
from .site_model import SiteModel


def rows_to_predict(model: Any, X: Any) -> Dataset:
    """X as a fitted model's rows, with a warning for any column that looks wrong."""
    if (row := single_row(model.schema, model.roles, X)) is not None:
        return row
    data = Dataset.read(model.schema, X := as_pandas(X))
    data = replace(data, facts=model.roles.facts_of(X, "X"))
    doubts = column_doubts(model.schema, [data], model.categories)
    if model.schema.order_is_in_doubt and not isinstance(X, pd.DataFrame):
        doubts.append(
            f"an array is read as the columns {model.schema.names}, though the search "
            "had them in another order"
        )
    warn_of(doubts)
    return data


def updated(
    earlier: SiteModel, X: Any, y: Any, passed: Mapping[str, Any], X_unlabelled: Any
) -> SiteModel:
    """The model fitted again, with the same mixture, to its earlier labels and these new ones."""
    as_frame(X := as_pandas(X), "X")
    warn_if_reordered(X, y, "y")
    taken = [getattr(each, "name", None) for each in (y, *passed.values())]
    task = "regression" if earlier.classes is None else "classification"
    roles, X, y, values = checked_labels(earlier.roles, task, X, y, passed, are_all=False)
    new = replace(rows_to_predict(earlier, X), y=y, facts=label_facts(values)).without_outliers()
    if earlier.classes is None:
        warn_of(
            outlying_labels(new, X.index if isinstance(X, pd.DataFrame) else None, "the target")
        )
    others, tables = [], [X]
    if (unlabelled := as_pandas(X_unlabelled)) is not None:
        what, seed = "X_unlabelled", earlier.seed
        some, at = unlabelled_sample(earlier.schema, roles, unlabelled, what, seed)
        warn_of(column_doubts(earlier.schema, [some], earlier.categories))
        others.append(some.without_outliers())
        tables.append(unlabelled.iloc[at] if isinstance(unlabelled, pd.DataFrame) else unlabelled)
    data = _with_groups_reunited(Dataset.join([*_with_like_facts(earlier.data, new), *others]))

    classes, mixture = earlier.classes, earlier.mixture
    # A time that was passed may have another origin than the one in which a site's level is known.
    is_foreign = "time" in values and roles.time is None
    if classes is not None:
        spelling = matches(y, earlier.data.y)
        labels = pd.Series([*earlier.data.y, *(spelling.get(label, label) for label in y)])
        data, classes = replace(data, y=labels.to_numpy()), Classes.joined(labels, classes.labels)
    if mixture is not None:
        # The earlier rows' texts were not kept, so what the models said of them was.
        failures: Failures = {}
        added, decide = Dataset.join([new, *others]), earlier.loss == "zero-one"
        if is_foreign:
            added = replace(added, facts={r: of for r, of in added.facts.items() if r != "time"})
        base = mixture.base.followed_by(mixture.run(added, earlier.classes, decide, failures))
        mixture = replace(mixture, base=base).for_classes(earlier.classes, classes)
        warn_of_failures(failures, len(added))
    blank = replace(
        earlier,
        mixture=mixture,
        classes=classes,
        roles=roles,
        known_until=None if is_foreign else earlier.known_until,
        time_step=earlier.time_step * roles.counts_time_of(values),
        never_negative=earlier.never_negative and not (data.y < 0).any(),
    )
    cells = _other_columns(earlier, tables)
    spare = usable_extras(cells, y, [*earlier.roles.not_features, *taken])
    fit = partial(fit_site, blank, estimator=_users_estimator(earlier))
    model = with_helpful_columns(fit, data, spare, cells.set_axis(cells.index + len(earlier.data)))
    return _following(model, new).to_keep(model.schema)


def _with_like_facts(old: Dataset, new: Dataset) -> list[Dataset]:
    """Both, with the same roles. By default a row has its own group and an average weight."""
    if not len(old):
        return [new]
    if "time" in old.facts and "time" not in new.facts:
        raise ValueError("The earlier labels came with a time, so these need one too: pass time.")
    if "time" in new.facts and "time" not in old.facts:
        raise ValueError(
            "The earlier labels had no time, so these cannot be placed after them. Leave the time "
            "out, or search again with a time for every label."
        )
    either, parts = {**old.facts, **new.facts}, []
    for part in (old, new):
        usual = {"groups": 1.0 * np.arange(len(part))} if "groups" in either else {}
        if "weight" in either:
            usual["weight"] = np.full(len(part), either["weight"].mean())
        parts.append(replace(part, facts={**usual, **part.facts}))
    return parts


def _with_groups_reunited(data: Dataset) -> Dataset:
    """Joined rows, in which a group that has returned has the code of its earlier rows again."""
    if GROUP_HASH not in data.facts:
        return data
    groups = pd.Series(data.facts["groups"])
    first = groups.groupby(data.facts[GROUP_HASH]).transform("first").fillna(groups)
    return replace(data, facts={**data.facts, "groups": first.to_numpy()})


def _other_columns(earlier: SiteModel, tables: list[Any]) -> pd.DataFrame:
    """The columns of the new rows that the model does not read yet, and that all of them have."""
    if not earlier.schema.named or not all(isinstance(table, pd.DataFrame) for table in tables):
        return pd.DataFrame()
    read = present_columns(earlier.schema.names, tables[0].columns, "X").values()
    parts = [tables[0].drop(columns=list(read)), *tables[1:]]
    return pd.concat(parts, join="inner", ignore_index=True)


def _users_estimator(earlier: SiteModel) -> Any:
    """The estimator that was passed as `local`, if it got any weight and can be fitted again."""
    for helper in earlier.helpers:
        if isinstance(helper.model, External):
            if not (helper.reads_table and earlier.schema.content_columns):
                return helper.model.fitted
            warn(
                "unused-option",
                "The update leaves out your local model, since a predictor does not keep the texts "
                "of its labelled rows. Search again to use it.",
                option="local",
            )
    return None


def _following(model: SiteModel, new: Dataset) -> SiteModel:
    """The model, set to put rows with no time mid-way through the next period like `new`."""
    time = model.features.time(new)
    if not np.isfinite(time).all():
        return model
    now = np.nanmax(model.process.labelled.time) + 1 + np.ptp(time) / 2
    return replace(model, features=replace(model.features, now=float(now)))
