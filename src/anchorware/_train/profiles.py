"""Measuring known sites on their held-out rows, to make their profiles.

A known site is predicted by a blend of two models. One is the mixture of its own learnwares. The
other is the site trees or, where rows could not be pooled, the generalist. Their shares and the
size of the residuals come from the rows held out when the site's learnwares were trained.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from math import ceil

import numpy as np

from .._catalog import Learnware, Profile, Space
from .._data import Blocks, Classes, Dataset, as_targets
from .._gp import quantiles_of, student_quantiles
from .._model import MOST_FITTED_ROWS, Core, Examples, Generalist, SiteTrees
from .._select import by_site, panel_outputs, trust_in, trusted
from .._util import Array, one_thread, sample_rows
from .blending import ROWS_FOR_SHAPE, Test, errors_of, shares_of, student
from .courses import latest_rows, sound_times
from .priors import examples_of, inputs_of, relative_weights
from .sites import held_out_rows
from .smoothing import without_trend


def profiles_of(
    generalist: Generalist,
    space: Space,
    sites: Mapping[str, Dataset],
    wide: Mapping[str, Dataset],
    factors: Mapping[str, float],
    learnwares: Sequence[Learnware],
    pools: bool,
    code: float = np.nan,
) -> tuple[Generalist, dict[str, Profile], dict[str, Profile]]:
    """Each site's profile. `wide` has the sites' rows in the generalist's schema and unit.

    If it `pools` their rows, the generalist gains the site trees and what all sites have in common.
    Otherwise each profile rests on its own site's rows, and the site has this `code` in any trees.
    Too few held-out rows may leave a site with no profile, so every site's draft is returned too.
    """
    classes = space.classes(generalist.model.labels)
    own = by_site(sorted(learnwares, key=lambda each: each.weakness))
    held_out, drafts = held_out_rows(space, sites), {}
    for number, (name, data) in enumerate(wide.items()):
        seen, weights = ~held_out[name], relative_weights(data, space)
        # For classes, a site's mean is the frequency of the last class.
        mean = np.average(as_targets(data.y, classes)[seen, -1], weights=weights[seen])
        if classes is not None and classes.labels[-1] not in own[name][0].labels:
            mean = 0.0  # the site may have a few such rows, which it must not give away
        drafts[name] = Profile(float(number if pools else code), float(mean), factors[name])

    trees, tests = generalist.site_trees, {}
    with one_thread():
        if pools and any(rows.any() for rows in held_out.values()):
            examples, is_held_out = _for_site_trees(space, wide, held_out, classes)
            means = np.array([draft.mean for draft in drafts.values()])
            link = generalist.prior.link.name if generalist.prior else space.link or "identity"
            over_time = classes is None and bool(latest_rows(space, sites))
            trees, final = SiteTrees.fit(
                examples, is_held_out, means, generalist.schema.dates, link, over_time
            )
            generalist = replace(generalist, site_trees=final)
        for name, draft in drafts.items():
            if (rows := held_out[name]).sum() < 2:
                continue
            other: Core = generalist.model.of_inputs
            if trees is not None:
                other = replace(trees, code=draft.code, mean=draft.mean)
            tested = wide[name].take(rows)
            tests[name] = Test(
                draft.factor * panel_outputs(trusted(own[name]), sites[name].take(rows), classes),
                other(inputs_of(tested)),
                as_targets(tested.y, classes),
                relative_weights(tested, space),
                Blocks(len(tested), groups=tested.facts.get("groups")).codes,
            )
    few = [
        n for n, data in sites.items() if not data.people(space.min_rows)[held_out[n]].are_enough
    ]
    generalist, profiles = _measured(generalist, drafts, tests, few, pools)
    for name in few:
        # Such a site's error is that of its models, which were cross-validated on all its people.
        own_shape = student_quantiles(sites[name].people(space.min_rows).count - 1)
        needs_shape = classes is None and generalist.quantiles is None
        profiles[name] = replace(drafts[name], quantiles=own_shape if needs_shape else None)
    return generalist, profiles, drafts


def without_latest_rows(
    generalist: Generalist,
    space: Space,
    wide: Mapping[str, Dataset],
    profiles: Mapping[str, Profile],
    late: Mapping[str, Array],
) -> Generalist:
    """The generalist, with any site trees grown again on all but the sites' `late` rows."""
    if generalist.site_trees is None:
        return generalist
    classes = space.classes(generalist.model.labels)
    early = {name: data.take(~late[name]) if name in late else data for name, data in wide.items()}
    none = {name: np.zeros(len(data), bool) for name, data in early.items()}
    rows = _for_site_trees(space, early, none, classes)[0]
    means = np.array([profiles[name].mean for name in wide])
    with one_thread():
        return replace(generalist, site_trees=generalist.site_trees.refitted(rows, means))


def without_a_learnware(
    profile: Profile, before: Sequence[Learnware], after: Sequence[Learnware]
) -> Profile:
    """The profile of a site that has lost a learnware, and whose rows are not there to test again.

    If its own mixture's loss has grown, the share and the error follow as they would in the best
    blend of two models with independent errors.
    """
    old, new = (
        trust_in(losses) @ losses
        for losses in (np.array([e.weakness for e in of]) for of in (before, after))
    )
    if not 0 < old < new < np.inf:
        return profile
    ratio = float(new / old)
    total = profile.share * ratio + 1 - profile.share
    link = profile.link and replace(profile.link, unit=profile.link.unit * (ratio / total) ** 0.5)
    return replace(profile, share=profile.share * ratio / total, link=link)


def _for_site_trees(
    space: Space,
    wide: Mapping[str, Dataset],
    held_out: Mapping[str, Array],
    classes: Classes | None,
) -> tuple[Examples, Array]:
    """A sample of the sites' rows without their trends, and a mask of those that were held out."""
    share, parts, masks = MOST_FITTED_ROWS / sum(map(len, wide.values())), [], []
    for name, data in wide.items():
        sides = np.flatnonzero(~held_out[name]), np.flatnonzero(held_out[name])
        at = np.hstack([sample_rows(side, ceil(share * len(side)), space.seed) for side in sides])
        times = sound_times(space, data)
        if classes is None and np.fmin.reduce(times) < np.fmax.reduce(times):
            data = without_trend(data, np.nan_to_num(times, nan=float(np.nanmedian(times))))
        parts.append(data.take(at))
        masks.append(held_out[name][at])
    return examples_of(parts, classes, space), np.hstack(masks)


def _measured(
    generalist: Generalist,
    drafts: Mapping[str, Profile],
    tests: Mapping[str, Test],
    few: Collection[str],
    pools: bool,
) -> tuple[Generalist, dict[str, Profile]]:
    """The sites with too `few` people held out get no profile, and do not shape the residuals.

    Their scores would be shrunk to allow for their small samples, and nothing would undo that.
    """
    usual, shares = shares_of(tests, None if pools else generalist.usual_share)
    generalist = replace(generalist, usual_share=usual)
    profiles, scores, n_pieces = {}, list[Array](), 0
    for name in (name for name in tests if name not in few):
        test, share = tests[name], shares[name]
        profiles[name], count = replace(drafts[name], share=share), test.codes.max() + 1
        if test.targets.shape[1] == 1:
            link, own = errors_of(
                test, test.own + share * (test.other - test.own), generalist.prior
            )
            has_own = not pools and generalist.quantiles is None and count >= ROWS_FOR_SHAPE
            quantiles = quantiles_of(own) if has_own else None
            profiles[name] = replace(
                profiles[name], link=link, widening=student(count), quantiles=quantiles
            )
            scores, n_pieces = [*scores, own], n_pieces + count * bool(len(own))
    if pools and n_pieces >= ROWS_FOR_SHAPE:
        generalist = replace(generalist, quantiles=quantiles_of(np.hstack(scores)))
    return generalist, profiles
