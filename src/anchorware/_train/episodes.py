"""Episodes: some rows of a known site, with the mixture that the other sites would offer them."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from math import ceil

import numpy as np

from .._catalog import Learnware
from .._data import Classes, Dataset, Schema
from .._model import Imputed, ModelError, reading, strictly
from .._select import BasePredictions, Mixture, gate_power, gates_at, match_inputs
from .._util import Array, sample_rows
from ..core import RKME

# These bound the cost of learning a prior, however large the market is.
_EPISODE_ROWS, _MOST_EPISODES, _MOST_SITES, _MOST_SITES_FOR_CLASSES = 80, 36, 24, 12
_MOST_NEIGHBOURS_SEEN, _NEIGHBOURS, _ROWS_TO_MATCH, _MODELS_EACH = 300, 8, 16, 2
_JUST_AFTER = 0.001  # in standard deviations of the date column
# A site's number, and the rows of one episode. The first half play labelled rows, the second new.
Visit = tuple[int, Dataset]


def visits_to(
    sites: Sequence[Dataset], step: float, has_many_classes: bool, seed: int
) -> list[Visit]:
    """Episodes at a sample of the sites. Time matters only if there is a `step` to count it in."""
    rng = np.random.default_rng(seed)
    most_sites = _MOST_SITES_FOR_CLASSES if has_many_classes else _MOST_SITES
    chosen = sample_rows(np.arange(len(sites)), most_sites, seed)
    each = ceil(_MOST_EPISODES * most_sites / _MOST_SITES / len(chosen))
    return [
        (site, sites[site].take(rows))
        for site in chosen.tolist()
        for rows in _samples(sites[site], step, each, rng)
    ]


def _samples(data: Dataset, step: float, most: int, rng: np.random.Generator) -> Iterator[Array]:
    n_rows, half = len(data), min(_EPISODE_ROWS, len(data)) // 2
    count, order = min(n_rows // (2 * half), most), rng.permutation(n_rows)
    if step and np.isfinite(time := data.fact("time")).all():
        order = order[np.argsort(time[order], kind="stable")]
        order = order[-max(n_rows // 3, 4 * half) :]  # the recent past is most like the future
        for start in rng.integers(max(len(order) // 2 - half, 1), size=count):
            later = rng.choice(order[start + half :], half, replace=False)
            yield np.append(order[start : start + half], later)
        return
    for block in np.array_split(order, count):
        if (groups := data.facts.get("groups")) is not None:  # few groups, so that rows share one
            turns = rng.permutation(int(groups.max()) + 1)[groups.astype(int)]
            block = order[np.argsort(turns[order], kind="stable")][: 8 * half]
            block = block[np.sort(rng.permutation(len(block))[: 2 * half])]
        yield block[: 2 * half]


def as_in_future(data: Dataset) -> Dataset:
    """The rows with each date just past the market's last, where a newcomer's rows usually lie."""
    is_date = np.isin(np.arange(data.schema.width), data.schema.dates)
    X = np.where(is_date & ~np.isnan(data.X), data.schema.limits[1] + _JUST_AFTER, data.X)
    return replace(data, X=X, make_frame=None)


def mixtures_without_own_site(
    visits: Sequence[Visit],
    panels: Sequence[Sequence[Learnware]],
    generals: Sequence[Array],
    classes: Classes | None,
    generalist_share: float,
    seed: int,
) -> dict[int, Mixture]:
    """By a visit's number, the mixture of its nearest other sites, if any of their models answers.

    `generals` has, for each visit, the outputs of a generalist that never saw its site.
    """
    wide = visits[0][1].schema
    schemas = [wide.only(panel[0].schema.names) for panel in panels]
    specs = [
        own.carried_spec(of[0].spec, of[0].schema) for of, own in zip(panels, schemas, strict=True)
    ]
    rows = [as_in_future(data).coded_as(schemas[site]) for site, data in visits]
    others = sample_rows(np.arange(len(panels)), _MOST_NEIGHBOURS_SEEN, seed).tolist()
    near = [
        _neighbours(own, [other for other in others if other != site], schemas, specs)
        for (site, _), own in zip(visits, rows, strict=True)
    ]
    said: dict[int, list[tuple[Learnware, RKME, Array, Array]]] = {
        n: [] for n in range(len(visits))
    }
    for other in others:  # each model runs only once, on all the visits that it is near to
        if numbers := [number for number, sites in enumerate(near) if other in sites]:
            for number, answer in _answers(
                panels[other], schemas[other], specs[other], {n: rows[n] for n in numbers}, classes
            ):
                said[number].append(answer)

    first = near[0] or [0]
    power = gate_power([specs[site] for site in first if schemas[site] is schemas[first[0]]])
    mixtures = {}
    for number, answers in ((number, answers) for number, answers in said.items() if answers):
        learnwares, own_specs, outputs, log_gates = map(list, zip(*answers, strict=True))
        mixture = Mixture(
            wide,
            [each.name for each in learnwares],
            [each.model for each in learnwares],
            own_specs,
            np.array([each.own_loss for each in learnwares], float),
            known=np.ones(len(answers)),
            base=BasePredictions(np.array(outputs), np.array(log_gates), generals[number]),
        )
        mixtures[number] = mixture.fit(power, generalist_share)
    return mixtures


def _neighbours(
    rows: Dataset, others: list[int], schemas: Sequence[Schema], specs: Sequence[RKME]
) -> list[int]:
    """The other sites whose specifications best explain these rows, as in a search."""
    shared = {other: len(set(rows.schema.names) & set(schemas[other].names)) for other in others}
    able = [other for other in others if shared[other]]
    alike = [other for other in able if schemas[other].key == rows.schema.key]
    if len(alike) <= _NEIGHBOURS:
        return sorted(able, key=lambda other: (other not in alike, -shared[other]))[:_NEIGHBOURS]
    weights = match_inputs(gates_at([specs[other] for other in alike], rows.X[:_ROWS_TO_MATCH]))[0]
    return [alike[at] for at in np.argsort(-weights.round(9), kind="stable")[:_NEIGHBOURS]]


def _answers(
    panel: Sequence[Learnware],
    schema: Schema,
    spec: RKME,
    asked: dict[int, Dataset],
    classes: Classes | None,
) -> Iterator[tuple[int, tuple[Learnware, RKME, Array, Array]]]:
    """Yield a visit's number with a learnware, its specification, its outputs and its log gates."""
    parts = []
    for rows in asked.values():
        wrapper = reading(panel[0].model, schema, rows.schema, [(spec, schema, 1.0)])
        filled = wrapper.filled(rows) if isinstance(wrapper, Imputed) else rows.coded_as(schema)
        parts.append(Dataset(schema, filled.X, contents=filled.contents))
    data, ends = Dataset.join(parts).without_frame(), np.cumsum([len(part) for part in parts])[:-1]
    gates = np.split(gates_at([spec], data.X)[0], ends)
    for learnware in panel[:_MODELS_EACH]:
        model = reading(
            learnware.model, learnware.schema, schema, [(learnware.spec, learnware.schema, 1.0)]
        )
        with suppress(ModelError):  # a search reports the models that fail
            outputs = np.split(strictly(model, data, classes), ends)
            for number, own, log_gates in zip(asked, outputs, gates, strict=True):
                yield number, (learnware, spec, own, log_gates)
