"""All that a site's file discloses, in plain words."""

from typing import Any

import numpy as np
import pandas as pd

from .._catalog import Course, Offer, Space, Tested
from .._data import Category, Column, Quantity, Roles
from .._model import Network, Trained, Trees, cores_of
from .._train import MOST_AUC
from .._util import counted, three_digits

_LIMITS = (
    "This is disclosure control, and not differential privacy. Someone who knows all the other "
    "rows, or has two of this site's files that differ by a few rows, can learn about those rows."
)
_MEANING_OF_AUC = (
    "An AUC is the chance that a row of this site looks more familiar than a similar row that was "
    f"held out. 0.5 is a coin toss, and 1 is certainty. A model over {MOST_AUC} is not published."
)


class Disclosure(str):
    """All that a `Contribution` discloses, as text to print.

    Attributes
    ----------
    table : DataFrame
        The same statements, one to a row. `part` is the part of the file that a `statement` is
        about, such as "Columns".
    auc : dict
        The membership AUC of each model by its name, and of the "specification".
    """

    __module__ = "anchorware"
    table: pd.DataFrame
    auc: dict[str, float]

    def __repr__(self) -> str:
        return str(self)


def disclosure_of(offer: Offer) -> Disclosure:
    space, spec = offer.origin.space, offer.origin.spec
    auc = {name: tested.auc for name, tested in offer.models.items()}
    auc["specification"] = offer.spec_auc
    columns = space.schema.by_name
    parts = {
        "Rule": [_rule(space.min_rows, space.roles), _LIMITS],
        "Site": [
            f"Its name, {offer.site!r}, and when the file was made: {offer.origin.made[:16]} UTC.",
            f"That it has {spec.n_rows:,} rows, which count as {offer.n_people:,} people.",
        ],
        "Question": _question(offer),
        "Columns": [
            f"{name!r}{', read as codes' * (name in offer.origin.codes)}: {_column(columns[name])}."
            for name in space.schema.names
        ],
        "Specification": [
            f"{counted(len(spec.points), 'point')} in those columns, "
            + (
                "each the mean of some rows, with its share of the rows."
                if space.min_rows > 1
                else "each with a weight. A point may be a copy of a row."
            )
        ],
        "Models": [f"{name}: {_model(own)}" for name, own in offer.models.items()],
        **({"Level": _level(offer.course, offer.origin.space)} if offer.course else {}),
        "Membership": [
            *(f"{name}: AUC {value:.2f}." for name, value in auc.items() if not np.isnan(value)),
            _MEANING_OF_AUC if space.min_rows > 1 else _MEANING_OF_AUC.rpartition(" A model")[0],
        ],
    }
    lines = (f"{part}\n" + "\n".join(f"- {text}" for text in of) for part, of in parts.items())
    found = Disclosure("\n".join([f"What the file of {offer.site!r} discloses", *lines]))
    rows = [(part, text) for part, of in parts.items() for text in of]
    found.table, found.auc = pd.DataFrame(rows, columns=["part", "statement"]), auc
    return found


def _rule(min_rows: int, roles: Roles) -> str:
    if min_rows == 1:
        return (
            "The rows were treated as public, so the file may hold single rows, values and names."
        )
    person = "a row, and exact copies of a row count once"
    if roles.groups is not None:
        person = f"a value of {roles.groups!r}, and those values are not in the file"
    return (
        f"The file holds no row. Every point, leaf, range, category and word in it rests on at "
        f"least {min_rows} people. Here a person is {person}."
    )


def _question(offer: Offer) -> list[str]:
    space, model = offer.origin.space, next(iter(offer.models.values())).model
    roles, told = (
        space.roles,
        [f"The target's name, {space.roles.target!r}, and the task, {space.task}."],
    )
    if model.target_scale is None:
        exception = " Of two classes, both are named, however rare one is." * (
            len(model.labels) <= 2
        )
        labels = pd.Series(model.labels).tolist()
        told.append(f"The classes {labels}. The models show how common each is.{exception}")
    else:
        mean, deviation, low, high = map(three_digits, model.target_scale)
        told.append(
            f"The target's mean, {mean}, its standard deviation, {deviation}, and the range of "
            f"predictions, {low} to {high}. That range shows whether it is ever zero or negative."
        )
    named = {role: [name] for role, name in roles.names.items()}
    named |= {"site": list(roles.split), "ignored": list(roles.ignored)}
    if listed := "; ".join(f"{role} {names}" for role, names in named.items() if names):
        told.append(f"The names of the columns that have a role, or are ignored: {listed}.")
    if roles.weight is not None or roles.exposure is not None:
        told.append(f"The mean weight of a row, {three_digits(roles.usual_weight)}.")
    if roles.time is not None:
        step: Any = pd.Timedelta(seconds=roles.time_step) if roles.time_is_date else roles.time_step
        told.append(f"The usual step from one time to the next, {step}.")
    return told


def _column(column: Column) -> str:
    blank = ""
    if column.flags_missing or column.usual_blank_share:
        share = (
            f"{column.usual_blank_share:.0%}" if column.usual_blank_share >= 0.01 else "Under 1%"
        )
        blank = f". {share} of its cells are empty"
    if isinstance(column, Quantity):
        return _quantity(column) + blank
    blank += ", or too rare to name" * bool(blank)
    values = pd.Series(column.values, dtype=object).tolist()
    if isinstance(column, Category):
        return f"the values {values}{blank}"
    return (
        f"the hashes of {counted(len(column.directions), 'word')} or phrases, by which a guess can "
        f"be tested, with how common each is{f', and the values {values}' * bool(values)}{blank}"
    )


def _quantity(column: Quantity) -> str:
    def shown(number: float) -> str:
        if column.is_date:
            return str(np.datetime64(round(number), "s").astype("datetime64[D]"))
        return three_digits(number) + " seconds" * (column.kind in ("duration", "clock"))

    low, high = map(shown, column.limits)
    if column.limits[0] == column.limits[1]:
        return f"that it is {low} in all or nearly all rows"
    if column.kind == "boolean":
        return "that it is yes or no, and how often"
    spread = f"{column.spread / 86_400:,.0f} days" if column.is_date else shown(column.spread)
    moments = f"its mean, {shown(column.centre)}, its standard deviation, {spread}"
    return f"{moments}, and a likely range, {low} to {high}"


def _level(course: Course, space: Space) -> list[str]:
    level = next(iter(course.levels.values()))
    last: Any = three_digits(level.times[-1])
    if level.date is not None or space.roles.time_is_date:
        last = np.datetime64(round(level.times[-1]), "s").astype("datetime64[D]")
    rows = f", each of {space.min_rows} people or more" * (space.min_rows > 1)
    return [
        f"How far the target lay above or below each model, on average, in "
        f"{counted(len(level.times), 'period')}{rows}. The last ends at about {last}. Also the "
        "trend at that time, and the size of the errors on the latest rows."
    ]


def _model(tested: Tested) -> str:
    model: Trained = tested.model
    cores = cores_of(model.core)
    if isinstance(cores[0], Trees):
        trees = sum(core.booster.num_trees() for core in cores)
        held = f"{counted(trees, 'decision tree')}, with their thresholds and their leaves"
    else:
        layers = [layer for core in cores if isinstance(core, Network) for layer in core.layers]
        held = counted(sum(weight.size + bias.size for weight, bias in layers), "coefficient")
    if model.content is not None:
        held += (
            f", and {counted(model.content.weights.size, 'coefficient')} of a model of hashed words"
        )
    if tested.loss is None:
        return f"{held}."
    if model.labels:
        brier = tested.loss / (2 if len(model.labels) == 2 else 1)  # as the loss of that name
        return f"{held}. Also its Brier score on held-out rows, {three_digits(brier)}."
    error = three_digits(tested.loss**0.5)
    return f"{held}. Also its root mean squared error on held-out rows, {error}."
