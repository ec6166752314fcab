"""Measuring known sites on their held-out rows, to make their profiles.

A known site is predicted by a blend of two models. One is the mixture of its own learnwares. The
other is the site trees or, where rows could not be pooled, the generalist. Their shares and the
size of the residuals come from the rows held out when the site's learnwares were trained.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri, stdtrit

from .._catalog import Learnware, Profile, Space
from .._data import Blocks, Classes, Dataset, as_targets
from .._gp import Identity, Log, SitePrior, quantiles_of, scores_of
from .._model import MOST_FITTED_ROWS, Generalist, SiteTrees, strictly
from .._select import link_at, noise_power, trust_in, trusted
from .._util import Array, one_thread, resolution, sample_rows
from .episodes import as_in_future
from .priors import inputs_of, relative_weights
from .sites import held_out_rows

# The prior guess at the partner's share, and the standard deviation of that share across sites.
_FIRST_GUESS, _SPREAD_OF_SHARES = 0.7, 0.15
# Fewer held-out rows, or groups, do not show the shape of the residuals. Student's t stands in.
_ROWS_FOR_SHAPE = 20


class _Test(NamedTuple):
    """What a site's `own` learnwares and the `other` model said of its held-out `targets`.

    Rows with the same one of `codes` are of one group, and so count as one piece of evidence.
    """

    own: Array
    other: Array
    targets: Array
    weights: Array
    codes: Array


def profiles_of(
    generalist: Generalist,
    space: Space,
    sites: Mapping[str, Dataset],
    wide: Sequence[Dataset],
    factors: Mapping[str, float],
    learnwares: Sequence[Learnware],
    pools: bool,
    code: float = np.nan,
) -> tuple[Generalist, dict[str, Profile]]:
    """Each site's profile. `wide` has the sites' rows in the generalist's schema and unit.

    If it `pools` their rows, the generalist gains the site trees and what all sites have in common.
    Otherwise each profile rests on its own site's rows, and the site has this `code` in any trees.
    """
    classes = Classes(generalist.model.labels) if space.classify else None
    own: dict[str | None, list[Learnware]] = {name: [] for name in sites}
    for learnware in sorted(learnwares, key=lambda each: each.weakness):
        own[learnware.site].append(learnware)
    held_out, drafts = held_out_rows(space, sites), []
    for number, (name, data, rows) in enumerate(zip(sites, wide, held_out, strict=True)):
        # For classes, a site's mean is the frequency of the last class.
        mean = np.average(
            as_targets(data.y, classes)[~rows, -1], weights=relative_weights(data, space)[~rows]
        )
        if classes is not None and classes.labels[-1] not in own[name][0].labels:
            mean = 0.0  # the site may have a few such rows, which it must not give away
        drafts.append(Profile(float(number if pools else code), float(mean), factors[name]))

    trees, tests = generalist.site_trees, {}
    with one_thread():
        if pools and any(rows.any() for rows in held_out):
            seen, unseen = (
                _examples(space, wide, drafts, masks, classes)
                for masks in ([~rows for rows in held_out], held_out)
            )
            link = generalist.prior.link.name if generalist.prior else space.link or "identity"
            trees, final = SiteTrees.fit(
                seen, unseen, generalist.schema.dates, link, space.min_rows
            )
            generalist = replace(generalist, site_trees=final)
        for name, data, rows, draft in zip(sites, wide, held_out, drafts, strict=True):
            if rows.sum() < 2:
                continue
            # The rows to predict will come later, so no model may use what it knows of a date.
            later, panel = as_in_future(data.take(rows)), trusted(own[name])
            other = (
                generalist.model.of_inputs
                if trees is None
                else replace(trees, code=draft.code, mean=draft.mean)
            )
            outputs = [
                strictly(each.model, as_in_future(sites[name].take(rows)), classes)
                for each in panel
            ]
            tests[name] = (
                draft,
                _Test(
                    draft.factor
                    * np.tensordot(trust_in([each.own_loss for each in panel]), outputs, 1),
                    other(inputs_of(later)),
                    as_targets(later.y, classes),
                    relative_weights(later, space),
                    Blocks(len(later), groups=later.facts.get("groups")).codes,
                ),
            )
    generalist, profiles = _measured(generalist, tests, pools)
    for (name, data), rows, draft in zip(sites.items(), held_out, drafts, strict=True):
        if not data.people(space.min_rows)[rows].are_enough:
            profiles[name] = draft
    return generalist, profiles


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


def _examples(
    space: Space,
    sites: Sequence[Dataset],
    drafts: Sequence[Profile],
    masks: Sequence[Array],
    classes: Classes | None,
) -> tuple[Array, ...]:
    share, parts = MOST_FITTED_ROWS / sum(map(len, sites)), []
    for data, draft, mask in zip(sites, drafts, masks, strict=True):
        at = sample_rows(np.flatnonzero(mask), int(np.ceil(share * mask.sum())), space.seed)
        rows = inputs_of(data), as_targets(data.y, classes), relative_weights(data, space)
        parts.append(
            [
                *(each[at] for each in rows),
                np.full(len(at), draft.code),
                np.full(len(at), draft.mean),
                data.fact("person", 0)[at].astype(np.int64),
            ]
        )
    return tuple(map(np.concatenate, zip(*parts, strict=True)))


def _measured(
    generalist: Generalist, tests: Mapping[str, tuple[Profile, _Test]], pools: bool
) -> tuple[Generalist, dict[str, Profile]]:
    best = {name: _best_share(test) for name, (_, test) in tests.items()}
    if pools:
        # This is the sites' precision-weighted mean, in which the prior guess is one more site.
        shares, variances = np.array([*best.values(), (_FIRST_GUESS, 0.0)]).T
        usual = np.average(shares, weights=1 / (variances + _SPREAD_OF_SHARES**2))
        generalist = replace(generalist, usual_share=float(usual.clip(0, 1)))
    profiles, scores, n_pieces = {}, list[Array](), 0
    for name, (draft, test) in tests.items():
        share, variance = best[name]
        trust = _SPREAD_OF_SHARES**2 / (_SPREAD_OF_SHARES**2 + variance)
        share = float(np.clip(trust * share + (1 - trust) * generalist.usual_share, 0, 1))
        profiles[name], count = replace(draft, share=share), test.codes.max() + 1
        if test.targets.shape[1] == 1:
            link, own = _errors(test, test.own + share * (test.other - test.own), generalist.prior)
            has_own = not pools and generalist.quantiles is None and count >= _ROWS_FOR_SHAPE
            quantiles = quantiles_of(own) if has_own else None
            profiles[name] = replace(
                profiles[name], link=link, widening=_student(count), quantiles=quantiles
            )
            scores, n_pieces = [*scores, own], n_pieces + count * bool(len(own))
    if pools and n_pieces >= _ROWS_FOR_SHAPE:
        generalist = replace(generalist, quantiles=quantiles_of(np.hstack(scores)))
    return generalist, profiles


def _best_share(test: _Test) -> tuple[float, float]:
    """The other model's share by least squares, and the variance of that estimate."""
    root = np.sqrt(test.weights)[:, None]
    gaps, errors = root * (test.other - test.own), root * (test.targets - test.own)
    if not (size := (gaps**2).sum()):
        return 0.5, np.inf
    # A few rows can fit some share by chance, so their noise is taken from the better model.
    left = min(errors, errors - gaps, key=lambda each: (each**2).sum())
    variance = (np.bincount(test.codes, (gaps * left).sum(axis=1)) ** 2).sum() / size**2
    return float((gaps * errors).sum() / size), float(
        max(variance, (left**2).sum() / len(left) / size)
    )


def _errors(test: _Test, outputs: Array, prior: SitePrior | None) -> tuple[Identity | Log, Array]:
    """The site's link, and each residual standardised by the typical size of other groups' ones."""
    y, link = test.targets[:, 0], link_at(outputs, prior)
    no_shift = np.zeros((1, len(y)))
    predicted = link.outputs(outputs, no_shift)

    def spread(link: Identity | Log) -> tuple[Array, Array]:
        """What `GaussianProcess.spread` would give if the noise were all of the variance."""
        noise = np.exp(noise_power(link, prior) * link.log_height(outputs, no_shift)) / test.weights
        sensitivity = link.sensitivity(predicted)[0]
        return np.sqrt(noise) * sensitivity, noise * link.unit * sensitivity

    least = 1e-6 * (1.0 if isinstance(link, Log) else resolution(y) or 1.0)
    if isinstance(link, Identity):  # its noise model depends on the unit, so guess that first
        link = replace(link, unit=max(float((y - predicted[:, 0]).std()), least))
    squares = (link.unit * (y - predicted[:, 0]) / spread(link)[0]) ** 2 + least**2
    link = replace(link, unit=float(squares.mean() ** 0.5))
    if not test.codes.any():
        return link, np.zeros(0)
    in_group, n_others = np.bincount(test.codes, squares), len(y) - np.bincount(test.codes)
    of_others = (np.maximum(squares.sum() - in_group, least**2) / n_others)[test.codes]
    scores = scores_of(link, y, predicted[:, 0], *spread(link)) * link.unit / np.sqrt(of_others)
    return link, scores / _student(test.codes.max())


def _student(count: int) -> float:
    """The factor that widens a 90% interval whose deviation rests on `count` rows or groups."""
    return float(stdtrit(count, 0.95) / ndtri(0.95))
