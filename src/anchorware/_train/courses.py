"""Known sites over time: a rehearsal on their latest rows, from which each one's `Course` follows.

Models are trained again without the last quarter of each site's rows. Those rows are then predicted
from many origins, each time with the level that was known at that origin. The errors decide how
fast the past fades, each site's blend, and how its intervals widen with the horizon.
"""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._catalog import Course, Learnware, Profile, Space
from .._data import Classes, Dataset, usual_step
from .._gp import Log
from .._model import Generalist, Level, Model, strictly, times_of
from .._select import by_site, panel_outputs, partners_model, trusted
from .._util import Array, one_thread
from .episodes import as_in_future
from .priors import relative_weights
from .rehearsing import best_fading, measured_courses, rehearsal_of
from .sites import train_sites
from .smoothing import History
from .training import Plan

_TESTED_SHARE = 0.25


class Partner(NamedTuple):
    """The `generalist` that sites are blended with, and its `rehearsal` without the latest rows."""

    generalist: Generalist
    rehearsal: Generalist
    profiles: Mapping[str, Profile]


def date_of(space: Space, data: Dataset) -> Hashable:
    """The column that serves as the time where none was named: the first of dates, or None."""
    if space.roles.time is not None or "groups" in data.facts or not data.schema.dates:
        return None
    return data.schema.date_places[0][0].name


def sound_times(space: Space, data: Dataset) -> Array:
    """Each row's time, or NaN where it has none or a wild one, such as a mistyped year."""
    times = times_of(data, date_of(space, data))
    if np.isnan(times).all():
        return times
    early, late = np.nanquantile(times, [0.05, 0.95])
    return np.where(np.maximum(early - times, times - late) > late - early, np.nan, times)


def latest_rows(space: Space, sites: Mapping[str, Dataset]) -> dict[str, Array]:
    """For each site that can be tested on later rows than it learns from, a mask of those rows."""
    masks = {}
    for name, data in sites.items():
        times, people = sound_times(space, data), data.people(space.min_rows)
        if len(known := np.sort(times[np.isfinite(times)])):
            least = 2 if people.are_public else people.rows_that_hold(people.least)
            start = known[-min(max(int(_TESTED_SHARE * len(known)), least), len(known))]
            if (times < start).sum() >= 2 and people[times < start].are_enough:
                masks[name] = times >= start
    return masks


def courses_of(
    space: Space,
    sites: Mapping[str, Dataset],
    learnwares: Sequence[Learnware],
    plan: Plan,
    partner: Partner | None = None,
    like: Course | None = None,
) -> dict[str, Course]:
    """The course of each site that can have one. All else that they share is learned from them all.

    A site that joins a market takes that from a course of the market's, `like`.
    """
    labels = [label for each in learnwares for label in each.labels]
    if not (late := latest_rows(space, sites)) or len(set(labels)) == 1:
        return {}
    early = {name: sites[name].take(~rows) for name, rows in late.items()}
    final = by_site(learnwares)
    drafts = by_site(train_sites(space, early, replace(plan, progress=False), labels))
    dates = {name: date_of(space, sites[name]) for name in late}
    times, ordered = {}, {}
    for name in late:
        own = sound_times(space, sites[name])
        order = np.argsort(own, kind="stable")[: np.isfinite(own).sum()]
        times[name], ordered[name] = own[order], sites[name].take(order)
    step = like.step if like else usual_step(list(times.values()))

    def history(name: str, classes: Classes | None) -> History:
        data = ordered[name]
        targets = data.y[:, None]
        if classes is not None:  # a row of a class that may not be named counts for none
            targets = 1.0 * (classes.columns(data.y)[:, None] == np.arange(len(classes)))
        rows = targets, relative_weights(data, space)
        return History.of(times[name], *rows, data.people(space.min_rows), step)

    def partner_of(name: str, of: Generalist) -> Model:
        assert partner is not None
        return partners_model(of, partner.profiles[name], sites[name].schema)

    with one_thread():
        rehearsals = {}
        for name, data in ordered.items():
            panel = trusted(drafts[name])
            partners = partner.generalist.model.labels if partner else ()
            classes = space.classes([*labels, *panel[0].labels, *partners])
            said = [panel_outputs(panel, data, classes)]
            if partner is not None:
                # A generalist has learned from other sites at the same dates, and must not use it.
                said.append(
                    strictly(partner_of(name, partner.rehearsal), as_in_future(data), classes)
                )
            rehearsals[name] = rehearsal_of(
                history(name, classes), said, len(data) - int(late[name].sum()), space.seed
            )
        fading = like.fading if like else best_fading(list(rehearsals.values()), space.seed)
        # The market's link suits only targets of its own unit and sign.
        prior = None if partner is None or space.mixed_units else partner.generalist.prior
        if prior and isinstance(prior.link, Log) and min(d.y.min() for d in ordered.values()) < 0:
            prior = None
        measured = measured_courses(rehearsals, fading, prior, like, space.roles.time is None)

        def level_of(name: str, model: Model) -> Level:
            classes = space.classes(model.labels)
            return history(name, classes).level(
                strictly(model, ordered[name], classes), fading, dates[name]
            )

        return {
            name: replace(
                course,
                levels={each.kind: level_of(name, each.model) for each in final[name]},
                partners=partner and level_of(name, partner_of(name, partner.generalist)),
            )
            for name, course in measured.items()
        }
