"""The model of a site that the market was trained on. It needs none of the site's rows."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.special import logit

from .._catalog import Catalogue, Course, Learnware, Profile, Site
from .._data import Classes, Dataset, Schema
from .._gp import (
    DRIFTS,
    OWN_FUNCTION,
    WIDE_VARIANCES,
    Identity,
    Kernel,
    Likelihood,
    Log,
    Logit,
    SitePrior,
)
from .._model import (
    Generalist,
    Levelled,
    Model,
    Recoded,
    Scaled,
    Trained,
    has_been_negative,
    strictly,
)
from .._util import Array, resolution
from .choice import fit_site
from .mixture import BasePredictions, Mixture
from .mixture_weights import trust_in
from .panels import panel_outputs, trusted
from .selection import in_other_columns
from .site_model import SiteModel
from .starting import ONCE_CHOSEN, importance_in

# In a known site's intervals, the market's held-out residuals count as this many later labels.
_WORTH_OF_ERRORS = 100
# Of a known site's squared error, this share is noise. The rest can be learned from new labels.
_NOISE = 0.9
# Where nothing could be measured, a partner is taken to know this share of a site's squared error.
_KNOWN_TO_GENERALIST, _KNOWN_TO_TREES = 0.15, 1.0
_PROBES = 200
_LEAST_SPREAD_OF_POINTS = 0.25  # as a share of the deviation of their rows


def known_site(catalogue: Catalogue, site: Site) -> SiteModel:
    """A known site's own learnwares, blended with its partner if it has one."""
    space, learnwares = catalogue.space, [catalogue.as_made(name) for name in site.learnwares]
    spec, schema = learnwares[0].spec, learnwares[0].schema
    partner, profile = _partner_of(catalogue, site, learnwares)
    if (course := site.course) and course.partners is None:
        partner = None  # the site's level was measured without one
    never_negative = not space.classify and not (
        (partner and partner.has_been_negative)
        or any(has_been_negative(each.model, spec, schema) for each in learnwares)
    )
    learnwares = learnwares if partner is None and course is None else trusted(learnwares)
    own_losses, count = np.array([each.own_loss for each in learnwares], float), len(learnwares)
    mixture = Mixture(
        schema,
        [each.name for each in learnwares],
        [Levelled(e.model, course.levels[e.kind]) if course else e.model for e in learnwares],
        [spec] * count,
        own_losses,
        known=np.full(count, float(partner is not None)),
        base=BasePredictions(*[np.zeros(0)] * 3),
        log_weights=np.log(np.maximum(trust_in(own_losses), 1e-12)),
        penalty=0.0,  # the learnwares are as good as chosen, at no cost
    )
    labels, prior = [label for each in learnwares for label in each.labels], None
    if partner is not None and profile is not None:
        labels += partner.model.labels
        narrow = _narrow_prior(partner, profile)
        importance, prior = in_other_columns(partner, narrow, schema, 1 / profile.factor)
        odds = float(logit(np.clip((course or profile).share, 1e-6, 1 - 1e-6)))
        other = partners_model(partner, profile, schema)
        other = Levelled(other, course.partners) if course and course.partners else other
        mixture = replace(mixture, generalist=other, importance=importance, generalist_odds=odds)
    roles, step = space.roles, partner.time_step if partner else space.roles.time_step
    if course:
        prior, step = _prior_ahead(course, importance_in(mixture, schema.width)), course.step
    if course and site.origin:  # contributors may differ in their time
        own = site.origin.content.space.roles
        roles = replace(
            roles, time=own.time, time_step=own.time_step, time_is_date=own.time_is_date
        )

    # The specification's points stand in for the site's rows, which set the columns' scales.
    points, classes = Dataset.near(schema, spec.points), space.classes(labels)
    model = SiteModel(
        replace(mixture, base=mixture.run(points, classes, False, {})),
        prior,
        classes,
        roles,
        space.loss,
        space.seed,
        link=space.link,
        usual_variance=_variance_of_rows(learnwares[0]),
        time_step=step,
        known_until=float(course.levels[learnwares[0].kind].times[-1]) if course else None,
        never_negative=never_negative,
    )
    return fit_site(model, points).to_keep(schema.widened(spec.points))


def _variance_of_rows(learnware: Learnware) -> Array:
    """Each coordinate's variance at a site, as its reduced points or else its model shows it.

    The points are means of ten people or more. If there are only a few, they may lie close together
    by chance. Every ordinary row would then look like an outlier, and get a very wide interval.
    """
    of_points, of_rows = learnware.spec.points.var(axis=0), learnware.spread_of_rows() ** 2
    is_huddled = (of_points > 0) & (of_points < _LEAST_SPREAD_OF_POINTS**2 * of_rows)
    return np.where(is_huddled, of_rows, of_points)


def _partner_of(
    catalogue: Catalogue, site: Site, learnwares: Sequence[Learnware]
) -> tuple[Generalist | None, Profile | None]:
    partner, profile = site.partner.content if site.partner else None, site.profile
    general = catalogue.generalist if site.origin and not catalogue.space.mixed_units else None
    # A generalist must not rule out a class that this site has.
    if general and set(learnwares[0].labels) <= set(general.model.labels):
        partner, profile = replace(general, site_trees=None), Profile(np.nan, 0.0)
    if partner and profile and np.isnan(profile.share):
        profile = _estimated(partner, profile, trusted(learnwares))
    return partner, profile


def _estimated(partner: Generalist, profile: Profile, learnwares: Sequence[Learnware]) -> Profile:
    """The profile of a site that no held-out rows have measured, from its models' own losses.

    The further the partner lies from those models, the less it counts. So it cannot add much error.
    """
    spec, schema = learnwares[0].spec, learnwares[0].schema
    classes = Classes(partner.model.labels) if partner.model.labels else None
    # Reduced points are means, and two models differ most at the outlying rows around them.
    rng, losses = np.random.default_rng(0), np.array([e.own_loss for e in learnwares], float)
    around = spec.points[rng.choice(len(spec.points), _PROBES, p=spec.weights / spec.weights.sum())]
    around += rng.normal(size=around.shape) * learnwares[0].spread_of_rows()
    points = Dataset.near(schema, around.clip(*schema.widened(spec.points).limits))
    own, loss = panel_outputs(learnwares, points, classes), float(trust_in(losses) @ losses)
    other = strictly(partners_model(partner, profile, schema), points, classes)
    gap = ((other - own) ** 2).sum(axis=1).mean()
    # Site trees have learned from this site's own rows too, so they know more of it.
    known = _KNOWN_TO_GENERALIST if partner.site_trees is None else _KNOWN_TO_TREES
    share = min(known * loss / (gap or 1.0), partner.usual_share)
    if classes is not None:
        return replace(profile, share=share)
    outputs, no_shift = profile.factor * own, np.zeros((1, len(own)))
    link = link_at(outputs, partner.prior)
    deviation = profile.factor * loss**0.5 + 1e-6 * (resolution(outputs) or 1.0)
    if isinstance(link, Identity):  # its noise model depends on the unit, so guess that first
        link = replace(link, unit=deviation)
    noise = np.exp(noise_power(link, partner.prior) * link.log_height(outputs, no_shift))
    variance = np.mean(noise * link.sensitivity(link.outputs(outputs, no_shift))[0] ** 2)
    return replace(
        profile, share=share, link=replace(link, unit=link.unit * deviation / variance**0.5)
    )


def link_at(outputs: Array, prior: SitePrior | None) -> Identity | Log:
    """The market's link, with the unit 1, for a site that has these predictions."""
    usual = float(outputs.mean())
    link = Identity(1.0, min(float(outputs.min()), 0.0), usual) if prior is None else prior.link
    assert isinstance(link, Identity | Log)
    return replace(link, unit=1.0, usual=max(usual, link.least) if isinstance(link, Log) else usual)


def noise_power(link: Likelihood, prior: SitePrior | None) -> float:
    """The exponent with which a known site's noise variance grows with the prediction's size."""
    return link.powers[0] if prior is None else float(prior.kernel.growth[0])


def partners_model(partner: Generalist, profile: Profile, schema: Schema) -> Model:
    """The site trees or, without them, the generalist, in this site's columns and unit."""
    model: Model = partner.model
    if partner.site_trees is not None:
        core = replace(partner.site_trees, code=profile.code, mean=profile.mean)
        model = replace(Trained.around(core, labels=model.labels), content=partner.model.content)
    if schema.key != partner.schema.key:  # a column that a site lacked was missing in training too
        model = Recoded(model, partner.schema)
    return model if profile.factor == 1 else Scaled(model, 1 / profile.factor)


def _narrow_prior(partner: Generalist, profile: Profile) -> SitePrior:
    """Little is left to learn of a known site. The variances sum to about its typical error."""
    link = profile.link or Logit(1.0, np.zeros(0, int), 0.0, np.zeros(0))
    market = {} if partner.prior is None else partner.prior.kernel.variances
    noises = {n: market[n] for n in ("noise", "groups", *DRIFTS) if n in market} or {"noise": 1.0}
    total = sum(noises.values()) / _NOISE if profile.link else 1.0
    variances = {name: ONCE_CHOSEN * WIDE_VARIANCES[name] for name in OWN_FUNCTION}
    variances |= {name: variance / total for name, variance in noises.items()}
    kernel = Kernel.of_importance(variances, partner.importance, noise_power(link, partner.prior))
    quantiles = partner.quantiles if profile.quantiles is None else profile.quantiles
    scores = None if quantiles is None else profile.widening * np.array([quantiles, quantiles])
    return SitePrior(link, kernel, _WORTH_OF_ERRORS, from_rows=True, scores=scores)


def _prior_ahead(course: Course, importance: Array) -> SitePrior:
    """As `_narrow_prior`, but from errors on later rows, so that they grow with the horizon."""
    link = course.link or Logit(1.0, np.zeros(0, int), 0.0, np.zeros(0))
    variances = {name: ONCE_CHOSEN * WIDE_VARIANCES[name] for name in OWN_FUNCTION}
    variances |= course.variances | {"noise": _NOISE * course.variances["noise"]}
    kernel = Kernel.of_importance(variances, importance, course.power)
    scores = None if course.quantiles is None else np.array([course.quantiles] * 2)
    return SitePrior(link, kernel, _WORTH_OF_ERRORS, from_rows=True, scores=scores)
