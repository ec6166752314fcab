"""Distilling a predictor, which holds its labelled rows, into a model that holds none."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from .._catalog import Catalogue, Learnware, Page, Space
from .._data import Classes, Dataset, Schema, people_of
from .._model import Recoded, strictly
from .._select import SiteModel
from .._util import Array, one_thread
from .distilling import points_like
from .site_models import site_models

_DRAWN_ROWS = 6000
_KINDS = ("linear", 2), ("lightgbm", 0), ("lightgbm", 2)


def imitation(catalogue: Catalogue, teacher: Learnware, fitted: Any, X_train: Any) -> Learnware:
    """The learnware with a built-in model, trained on its answers to made-up rows like its own.

    `fitted` is the site's model that the `teacher` calls.
    """
    space = catalogue.space
    schema, rng = teacher.schema, np.random.default_rng(space.seed)
    rows = None if X_train is None else Dataset.read(schema, X_train, "X_train")
    if schema.content_columns and rows is None:
        raise ValueError("To add a predictor that reads text or images, give X_train and not spec.")
    frame, facts = _made_up(space, teacher, rows, rng)
    data, classes = Dataset.read(schema, frame), space.classes(teacher.labels)
    with one_thread():
        outputs = strictly(teacher.model, data, classes)
        y = outputs[:, 0]
        if classes is not None:
            y = classes.drawn((outputs + 1e-12) * _may_name(classes, fitted, catalogue), rng)
        # On a scale of its own, the model does not depend on the market's, which may change.
        plain = {c.name: frame[c.name] for c in schema.columns if c not in schema.content_columns}
        own = Schema.of_columns(plain, True, True).grown(schema.content_columns)
        own = replace(own, named=schema.named, names=schema.names)
        data = replace(Dataset.read(own, frame), y=y, facts=facts)
        students = site_models(space, data, _KINDS, 0, space.seed).values()
    best = min(students, key=lambda each: each.loss or 0.0).model
    return replace(teacher, model_page=Page(Recoded(best, own)), labels=best.labels)


def _made_up(
    space: Space, teacher: Learnware, rows: Dataset | None, rng: np.random.Generator
) -> tuple[pd.DataFrame, dict[str, Array]]:
    """Rows drawn around the specification. Only their texts and images, if any, are real."""
    schema = teacher.schema
    points = points_like(teacher.spec, schema, _DRAWN_ROWS, rng)
    if rows is None:
        return schema.decode(points), {}
    # A few reduced points say little of the rows' spread, which their covariance makes up for.
    people = people_of(rows.frame, space.min_rows)
    X = people.tamed(rows.without_outliers().X)
    normal = rng.multivariate_normal(X.mean(axis=0), np.atleast_2d(np.cov(X.T)), len(points))
    low, high = np.array([people.likely_range(column, reach=3.0) for column in X.T]).T
    points = np.where(rng.random((len(points), 1)) < 0.8, normal.clip(low, high), points)
    frame, at = schema.decode(points), rng.integers(len(rows), size=len(points))
    for column in schema.content_columns:
        frame[column.name] = rows.frame[column.name].array[at]
    has_people = schema.content_columns and not people.are_public
    return frame, {"person": 1.0 * people.codes[at]} if has_people else {}


def _may_name(classes: Classes, fitted: Any, catalogue: Catalogue) -> Array:
    """A mask of the classes, without those that are known only from a few of the site's rows."""
    if len(classes) <= 2:
        return np.ones(len(classes), bool)
    # A predictor of format 1 or 2 cannot say which labels it has, so any class may be a rare one.
    y = fitted.data.y if isinstance(fitted, SiteModel) else classes.labels
    counts = np.bincount(classes.columns(y), minlength=len(classes))
    is_known = np.isin(np.arange(len(classes)), classes.columns(catalogue.labels))
    may_name = is_known | (counts == 0) | (counts >= catalogue.space.min_rows)
    if not may_name.any():
        raise ValueError("The predictor has no class that the market knows, or enough rows have.")
    return may_name
