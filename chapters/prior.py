# ---
# jupyter:
#   jupytext:
#     formats: ipynb,py:percent
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # The market as a prior
#
# A few labels say little about a new task, while a market holds a great deal of evidence about tasks like it. So the
# library's default search, `market.search(X, y)`, starts from the market and corrects it with your labels.
#
# In this chapter a *site* is one source of rows, such as a shop. The market's learnwares were trained at known sites,
# and you, the user, are a new site. The learnwares' predictions say what your task probably looks like. The differences
# between the known sites show how far, and in which ways, a new site is likely to depart from those predictions. Your
# labels then move the predictions only as far as their evidence justifies. This is Gaussian-process regression
# {cite:p}`rasmussen2006`, with a prior that is learned from the market.

# %% tags=["parameters"]
n_sites = 8
seed = 1

# %% tags=["hide-input"]
import textwrap

import numpy as np
import pandas as pd
from scipy.optimize import minimize

import anchorware as aw
from anchorbook import plots
from anchorbook.insides import fitted_numbers
from anchorbook.notebooks.records import record
from anchorbook.notebooks.run import Run

plots.use_style()
run = Run.of("prior", globals())

# %% [markdown]
# ## Two markets
#
# Our example is synthetic, with one input column so that we can draw it. At every site the target is the same sine
# wave, plus a constant that we call the site's *level*, plus noise with a standard deviation of 0.5. In the first
# market the sites differ in level, and in the second they are all alike. Printing `market.prior` shows what each market
# has learned about its sites.

# %%
rng = np.random.default_rng(seed)


def site_rows(level, n_rows, site="new"):
    x = rng.uniform(0, 6, n_rows)
    y = 10 + level + 2 * np.sin(x) + rng.normal(0, 0.5, n_rows)
    return pd.DataFrame({"site": site, "x": x, "y": y})


def market_of(table):
    options = {"families": ["lightgbm"], "n_jobs": 1, "progress": False}
    return aw.Market.from_table(
        table, "y", "site", "regression", 1, link="identity", **options
    )


tables = {
    name: pd.concat(
        site_rows(level, 500, site)
        for site, level in enumerate(np.linspace(-most, most, n_sites))
    )
    for name, most in {"levels differ": 2.5, "sites alike": 0.0}.items()
}
markets = {name: market_of(table) for name, table in tables.items()}

# %% tags=["nbval-ignore-output"]
for name, market in markets.items():
    print(textwrap.fill(f"{name}: {market.prior}", 80), end="\n\n")

# %% [markdown]
# Now give both markets the same user, whose level lies 1.5 above the average. The figure has a column for each market,
# and a row each for 0, 2 and 20 labels. Each panel's title gives the root mean squared error (RMSE) of the prediction
# against the user's true curve.

# %% tags=["hide-input"] caption="One user in two markets, with 90% intervals for a new label. Where levels differ, the interval with no labels is wide, and two labels move the whole curve. Where sites are alike, two labels are taken for noise: they widen the interval but hardly move the curve. Twenty labels overrule the market." alt="Six panels of a wave with a shaded band. In the left column the band starts wide and the green prediction meets the dashed true curve after two labels. In the right column the band starts narrow and the prediction meets the truth only after twenty."
user, grid = site_rows(1.5, 20), pd.DataFrame({"x": np.linspace(0, 6, 200)})
x, truth = grid["x"], 11.5 + 2 * np.sin(grid["x"])
results = {
    (name, n): market.search(user[["x"]][:n], user["y"][:n], X_unlabelled=grid)
    for n in (0, 2, 20)
    for name, market in markets.items()
}
figure, axes = plots.panels(2, 3, height=2.2, sharex=True, sharey=True)
errors = {}
for axis, ((name, n), result) in zip(axes, results.items(), strict=True):
    predicted, view = result.predict(grid), markets[name].examine(grid, truth)
    errors[name, n] = np.mean((predicted - truth) ** 2) ** 0.5
    for each in view.names:
        axis.plot(x, view.outputs(each), color="0.75", lw=0.6, label="learnwares")
    low, high = result.predict_interval(grid).T
    axis.fill_between(
        x, low, high, color=plots.GREEN, alpha=0.2, lw=0, label="90% interval"
    )
    axis.plot(x, predicted, color=plots.GREEN, label="prediction")
    axis.plot(x, truth, "--", color=plots.BLACK, lw=1, label="the user's truth")
    axis.scatter("x", "y", data=user[:n], s=16, color=plots.RED, label="labels")
    title = f"{name}, {n} labels: RMSE {errors[name, n]:.2f}"
    axis.set(title=title, xlabel="x", ylabel="y")
    axis.label_outer()
plots.legend_below(figure, 5)
if run.as_written:
    assert errors["levels differ", 2] < 0.5 * errors["sites alike", 2], (
        "Two labels should go further where levels differ."
    )
    assert errors["sites alike", 20] < 0.4, "Twenty labels should overrule it."
record("errors", pd.Series(errors, name="RMSE").reset_index(), abs=0.05)

# %% [markdown]
# The rest of this chapter writes the Gaussian process out: its mean, its covariance, and the posterior that they give.
# The code takes the trained models from the library. It also takes the numbers that a search has fitted, such as the
# weights of the mixture, and calls them `set_to`.
#
# ## The mean
#
# The prior mean is the prediction before any label is seen. It starts from a mixture of the learnwares' predictions
# $f_i(x)$, in which a learnware counts most where its training inputs lay.
#
# Each learnware has a *gate* $g_i(x) = (\mu_i(x) / \lVert \mu_i \rVert)^2$, where $\mu_i$ is its
# [specification](rkme.ipynb). The gate is large where $x$ resembles the learnware's training inputs. The search treats
# the gates as the densities of a mixture model, and fits the mixture's weights $w_i$ to the user's inputs. That needs
# no labels.
#
# Models that were trained on the same rows share one specification, and so they share its weight. Each model's *own
# loss* is its loss on rows that its developer held out. The model's weight is multiplied by (least own loss / own
# loss)$^4$, and the results are rescaled to add up to the specification's weight. For example, two models with own
# losses of 1 and 2 get factors of 1 and 1/16, so they take 16/17 and 1/17 of the weight.
#
# The gated mixture is
#
# $$
# F(x) = \sum_i s_i(x) f_i(x), \qquad s_i(x) \propto w_i \, g_i(x)^p .
# $$
#
# Here $s_i(x)$ is learnware $i$'s *share* of the prediction at $x$, and the shares sum to 1. A larger power $p$ gives
# more of a row to the learnware with the largest gate. The power is 0.75 if the specifications overlap, and rises to at
# most 16 if they lie apart.
#
# Each learnware has seen only one site's rows, so it captures that site's details but has a high variance. The
# *generalist* $G$ is one LightGBM model of the whole market, which misses such details but has a lower variance. There
# are two kinds:
#
# - A *pooled* generalist is trained on all sites' rows. `Market.from_table` has those rows, and trains this kind.
# - A *distilled* generalist needs no one's rows. The market draws points from each specification, labels them with that
#   specification's own models, and trains the generalist on the result.
#
# The prior mean is a weighted average of the mixture and the generalist,
#
# $$
# m(x) = F(x) + b \, \big(G(x) - F(x)\big),
# $$
#
# where the generalist's weight $b$ is 0.6 if it is pooled and 0.45 if it is distilled. The weight is 0.9 if the rows
# hold [words or images](text_and_images.ipynb). It falls to 0 in rows whose inputs are covered only by learnwares that
# were added after the generalist was trained.
#
# The search also raises $b$ if $F$ and $G$ differ by far more than the models' own errors. Such a gap means that the
# gates are *blurred*: they mix models of different tasks in one row. In that case the search sharpens the gates too, by
# favouring the models that agree with the generalist. It multiplies each gate by $\exp(-(f_i - G)^2 / (4v))$, where $v$
# is the models' own held-out squared error.
#
# A generalist can mistake differences between the sites' levels for effects of the columns. If large shops both charge
# more and sell more, it learns that a high price raises sales. So the market also trains a *within-site model* $H$,
# which takes each site's level as an offset and so learns only the effects that hold inside a site. The prediction
# moves from $m$ toward $H$ by a learned fraction $q$ of the gap $H - m$, or by half of that fraction when the user has
# no labels. Each known site departs from $H$ in its own way. The market keeps the principal components of those
# departures, which we call *patterns* $P_j$. In the code, `set_to.H` returns $H$ followed by the patterns.
#
# ## The covariance
#
# The covariance says how a new site might differ from the mean. We describe each possible difference by a *feature*
# $\phi_j(x)$ times an unknown coefficient $c_j \sim \mathcal{N}(0, a_j)$. The larger the variance $a_j$, the more sites
# are expected to differ in that way. In the table, a *centred* feature has had its average over the user's rows
# subtracted.
#
# | Part | Feature | It describes a site whose target |
# |---|---|---|
# | level, size | $1$ and $m$ | is higher or lower by a constant amount (level), or by a constant factor (size) |
# | slope | $m$, centred | rises and falls more strongly than the market predicts, or less strongly |
# | generalist, within sites | $G - F$ and $H - m$, centred | is nearer to the generalist, or to the within-site model |
# | learnwares, patterns | $\sqrt{s_i}\,(f_i - F)$ and $P_j$ | is like that of one known site, or departs from $H$ as known sites do |


# %%
def market_terms(market, found, rows):
    """The mean, and each part's features as (features, rows)."""
    set_to, names = fitted_numbers(found), found.table["name"]
    view, points = market.examine(rows, np.zeros(len(rows))), market.encode(rows)
    f = np.array([view.outputs(name)[:, 0] for name in names])
    specs = map(view.spec, names)
    gates = np.array([mu.evaluate(points) ** 2 / mu.inner(mu) for mu in specs])
    s = set_to.weights[:, None] * gates**set_to.power
    s /= s.sum(axis=0)
    F, G, H = (s * f).sum(axis=0), set_to.G(rows), set_to.H(rows)
    m = F + set_to.generalist_share * (G - F)
    centred = {"slope": m, "generalist": G - F, "within sites": H[0] - m}
    return m, {
        "level": np.ones((1, len(rows))),
        "size": m[None],
        **{name: (v - v.mean())[None] for name, v in centred.items()},
        "learnwares": np.sqrt(s) * (f - F),
        "patterns": H[1:],
    }


# %% [markdown]
# A site may also differ in ways that no feature describes. So we add an unknown function $u$ that belongs to the site
# alone, and noise. The whole model of a label is
#
# $$
# y = m(x) + q \, \big(H(x) - m(x)\big) + \sum_j c_j \, \phi_j(x) + u(x) + \text{noise}.
# $$
#
# All the unknown terms are normal and independent. So the features' terms and $u$ add up to a Gaussian process with
# covariance
#
# $$
# \kappa(x, x') = \sum_j a_j \, \phi_j(x) \, \phi_j(x') + \kappa_u(x, x').
# $$
#
# Here $\kappa_u$, the covariance of $u$, is a sum of five kernels, each with its own variance. Four of them are
# functions of the standardised input columns $z$. The "linear", "smooth" and "rough" kernels first multiply each column
# by a learned weight, which the code calls `stretch`, and the "additive" kernel has one term for each column. The fifth
# kernel, "bend", is a function of $m$, so it lets a site's target be a curved function of the market's prediction.
#
# The noise need not be equal in all rows. Its variance is multiplied by a factor $N(x)$. This factor lets the noise
# grow with a column or with the prediction: $\log N$ is linear in the columns and in $\log(m - m_0)$. Here $m_0$ is 0,
# or the lowest target if some are negative.


# %%
def kernels(features, set_to, z, z_labelled):
    """Each part's covariance of all rows with the first ones, which are labelled."""
    n, slope = len(z_labelled), features["slope"][0]
    apart = np.abs(z[:, None] - z_labelled)
    position = slope / np.hypot(slope.std(), set_to.unit)
    return {
        **{name: phi.T @ phi[:, :n] for name, phi in features.items()},
        "linear": set_to.stretch**2 * np.outer(z, z_labelled),
        "smooth": np.exp(-set_to.stretch * apart),
        "rough": np.exp(-3 * set_to.stretch * apart),
        "additive": np.exp(-apart),  # with more columns, a sum over them
        "bend": np.exp(-np.abs(position[:, None] - position[:n])),
    }


def covariance(parts, variances):
    return sum(variances.get(name, 0) * part for name, part in parts.items())


# %% [markdown]
# ## Learning the variances
#
# The variances say how much sites differ in each way, and the market can estimate them by cross-validation over its own
# sites. Split the sites into four folds, and treat each site as a new user of a market that was built without its fold.
# Eighty of that site's rows, with their errors $e = y - m$, make an *episode*.
#
# Some sites have larger errors than others in all their rows. So we let each site multiply its whole covariance matrix
# $C$, noise included, by an unknown factor with an inverse gamma distribution. The $n$ errors of an episode then follow
# a multivariate Student's t distribution with $\nu = 4$ degrees of freedom. Their negative log likelihood is
#
# $$
# \tfrac12 \log \det C + \tfrac{n + \nu}{2} \log\left(1 + e^\top C^{-1} e \,/\, \nu\right)
# $$
#
# up to a constant. The learned variances minimise the sum of this expression over the episodes, under a weak prior on
# their logarithms. This is empirical Bayes, as in a mixed-effects model.


# %%
def episodes_of(table):
    for _, fold in table.groupby(table["site"] % 4):
        market = market_of(table[~table["site"].isin(fold["site"])])
        for _, rows in fold.groupby("site").head(80).groupby("site"):
            found = market.search(rows[["x"]])
            m, features = market_terms(market, found, rows[["x"]])
            set_to = fitted_numbers(found)
            parts = kernels(features, set_to, set_to.z(rows), set_to.z(rows))
            yield parts | {"noise": np.eye(len(rows))}, rows["y"].to_numpy() - m


def learn(episodes):
    """Each part's deviation in a typical row."""
    sizes = pd.DataFrame(
        {name: part.diagonal().mean() for name, part in parts.items()}
        for parts, _ in episodes
    ).mean()
    start = 0.05 / (sizes + 0.05)

    def cost(logs):
        variances, total = dict(start * np.exp(logs)), (logs**2).sum() / 2 / 2**2
        for parts, e in episodes:
            C = covariance(parts, variances)
            misfit = np.log1p(e @ np.linalg.solve(C, e) / 4)
            total += np.linalg.slogdet(C)[1] / 2 + (len(e) + 4) / 2 * misfit
        return total

    best = minimize(cost, np.zeros(len(start)), method="L-BFGS-B", tol=1e-5)
    return np.sqrt(start * np.exp(best.x) * sizes)


learned = {name: learn(list(episodes_of(t))) for name, t in tables.items()}

# %% tags=["hide-input"]
deviations = {}
for name, ours in learned.items():
    level = tables[name].groupby("site")["y"].mean().std()
    deviations[name, "sites' means"] = {"level": level}
    deviations[name, "this code"] = {
        "level": np.hypot(ours["level"], ours["size"]),
        "noise": ours["noise"],
    }
    deviations[name, "the library"] = markets[name].prior.table["deviation"]
deviations = pd.DataFrame(deviations).loc[["level", "noise"]].T
plots.show(deviations, ".2f")
record("deviations", deviations.reset_index(), abs=0.1)
if run.as_written:
    fitted = deviations.drop("sites' means", level=1)
    assert fitted["noise"].between(0.4, 0.65).all(), "The noise is not found."
    assert fitted.loc["levels differ", "level"].between(1.3, 2.4).all(), (
        "The levels' spread is not found."
    )
    assert (fitted.loc["sites alike", "level"] < 0.2).all(), "Alike sites differ."

# %% [markdown]
# For each market, the column "level" gives the standard deviation of the sites' levels, and "noise" gives that of the
# noise in one row. The row "sites' means" measures the spread of levels directly, from each site's mean target. The
# other two rows are the estimates of the code above and of the library. In each market, both come near the true noise
# of 0.5 and the measured spread of levels.
#
# The library does a little more than the code above. In the same optimisation it fits the fraction $q$, the columns'
# weights and the noise factor $N$. It uses Newton's method, which needs only a few steps.
#
# A market that holds no one's rows makes its episodes from points that it draws from each specification. That
# specification's own models label the points, and the market adds noise as large as those models' held-out error. With
# rows or without them, at most 24 sites supply episodes, so the cost of learning is bounded however large the market
# is. A market of fewer than four sites, or one that was saved without a prior, uses wide default variances instead.
#
# ## The posterior
#
# A search first adapts the market's variances to the user's own labels, by the same likelihood, so that an unusual site
# can overrule its market. The fit normally starts from the market's variances. But the search also tries two other
# starting points: the wide default variances, and a much larger variance for the level. It uses one of those if that
# makes the labels at least 20 times as probable. It then tries a much larger variance for the size as well, which suits
# a target in another unit, such as euros in a market of cents.
#
# The rest is standard Gaussian-process regression. Let $A = C^{-1}$ on the labelled rows $X$, and let $e$ be those
# rows' errors after the mean has moved toward $H$. The prediction at $x$ is that moved mean plus $\kappa(x, X) \, A e$.
# The same matrix gives the leave-one-out error of row $r$ as $(A e)_r / A_{rr}$, with no further fit.
#
# To keep the site's own function $u$ from extrapolating far, each standardised column is clipped half a standard
# deviation beyond the range of the labelled rows. For example, if those rows run from −1 to 1, a new row at 3 is
# treated as if it were at 1.5. The code below repeats the search with 20 labels in the first market, where
# `set_to.pull` is $q$.

# %%
market, found = markets["levels differ"], results["levels differ", 20]
set_to, n = fitted_numbers(found), len(user)
rows = pd.concat([user[["x"]], grid])

m, features = market_terms(market, found, rows)
z = set_to.z(rows)
z = z.clip(z[:n].min() - 0.5, z[:n].max() + 0.5)
K = covariance(kernels(features, set_to, z, z[:n]), set_to.variances)
noise = set_to.variances["noise"] * set_to.N(user, m[:n])
A = np.linalg.inv(K[:n] + np.diag(noise))

expected = m + set_to.pull * features["within sites"][0]
e = user["y"].to_numpy() - expected[:n]
predicted, left_out = expected + K @ A @ e, A @ e / np.diag(A)

gap = np.abs(predicted - found.predict(rows)).max()
assert gap < 1e-5 or not run.as_written, f"The library differs by {gap}."

# %% tags=["hide-input"]
plain, reported = np.mean(left_out**2), found.estimates.loc["found", "loss"]
if run.as_written:
    assert plain < reported < 2 * plain, (
        "The estimate should be a little above the plain one."
    )
record("left_out", plain, ".3f", abs=0.03)
record("estimate", reported, ".3f", abs=0.03)

# %% [markdown]
# The library's predictions agree with these to five decimals. The mean squared leave-one-out error is
# {glue:text}`left_out`. The library reports a little more, {glue:text}`estimate`, because the same labels were also
# used to adapt the variances, which makes the leave-one-out errors too optimistic.
#
# Here is the library's result. It gives the verdict, which the next section explains, and the estimated loss on new
# rows with the market and without it. Its table has one row for each learnware in use:
#
# - `name` is the learnware's site and model.
# - `share` is its average share of the predictions. The generalist has no row, so its weight $b$, which the summary
#   reports, is divided among the learnwares.
# - `why` says in a few words how it helps.
# - `found_by` says how [the search came to run it](cover.ipynb#which-models-to-run): by its specification, as a
#   cluster's [anchor](anchors.ipynb), or as a neighbour of a helpful model.
# - `rows` counts the labelled rows in which it has the largest share.
# - `loss_where_used` is its loss on the labelled rows, with each row weighted by the learnware's share of it.
# - `loss` is its plain mean loss on the labelled rows.

# %% tags=["nbval-ignore-output"]
found

# %% [markdown]
# ## Intervals and the verdict
#
# **Intervals.** A *standardised error* is an error divided by the standard deviation that the posterior predicted for
# it. `predict_interval` needs the quantiles of such errors, and averages them from three sources: the market's
# episodes, the user's held-out labels, and Student's t distribution. The episodes calibrate an interval even before the
# user's first label. The errors keep their signs, so skewed errors give an asymmetric interval.
#
# An interval is wider for a row that lies far from the others. It is also wider for a row with a missing value,
# especially if the predictions depend strongly on that column.
#
# **The verdict.** The verdict says how much the predictions rely on the market. It comes from `found.experts`, which
# divides the model into five parts. The column `weight` says how far each part moves the predictions, as a share of the
# total. The column `loss` is the held-out loss of the prior mean with only that part added, except in the row "local",
# where it is the loss of a model trained without the market.

# %% tags=["nbval-ignore-output"]
found.experts.round(2)

# %% [markdown]
# The five rows hold these terms of the model:
#
# - "cover" holds the features of the learnwares and the patterns.
# - "stack" holds the features of the generalist and the within-site model.
# - "input match" is the prior mean $m$ itself. Its weight measures how much $m$ varies between rows.
# - "recalibrated" holds the level, the size and the slope. Here it lowers the loss most, because this user differs from
#   the market in level.
# - "local" is the site's own function $u$.
#
# The verdict is "reuse" if the weight of "local" is under a quarter, and otherwise "blend".
#
# The third verdict, "train-locally", means that no learnware is used. The next section says when it is given.
#
# ## The market, or the site's own model
#
# The market may not help a site at all. So the search can also fit a Gaussian process with no market, and mix the two
# predictions. The weight of the process with no market is the probability that it is the better one. Before any label,
# the odds against it are 20 to 1. The labels then multiply the odds in its favour by the largest of three likelihood
# ratios:
#
# - how much lower its errors on held-out rows are, of which only the square root counts, since those errors are noisy;
# - how much more probable it makes the labels, by the marginal likelihood above;
# - how much better a constant fits the labels than the market's predictions do, unless the two are correlated.
#
# A model with no market needs two labels to set its level and its scale, so with $n$ labels the ratio is raised to the
# power $1 - 2/n$. A probability under 10% gives a weight of 0, and one over 90% gives a weight of 1, which is the
# verdict "train-locally". In between, the weight rises in a straight line.
#
# Often the market plainly helps: it predicts the held-out labels much better than a constant, and the weight of "local"
# is under a quarter. The search then fits the process with no market only if you read `found.estimates` or
# `found.experts`, as printing the result does.
#
# ## Other kinds of data
#
# So far the target was a number with additive errors, and the rows were independent. The same model serves other data
# with these changes.
#
# Sizes and counts
# : Under the *log link*, the site's departures are added to $\log m$ instead of $m$, so they multiply the prediction. A
#   market whose target is never negative fits its prior both with the log link and without it, and keeps the log link
#   if that predicts the episodes clearly better. A market that holds no one's rows tries the log link only if no target
#   was 0. Pass `link=` to make the choice yourself.
#
# Labels that are equal
# : Twenty days with no sale say nothing about how large a sale is. So labels that repeat the commonest value are no
#   evidence about the noise, or against the market. They still move the level, as far as the events that were due
#   justify.
#
# Classes
# : The site's departures are added to the log odds of $m$, for each class against the rest. The posterior then has no
#   exact formula, so the library uses Laplace's approximation, as it does under the log link. The models' probabilities
#   are mixed before the logarithm is taken, so models that know different classes still work together, and no
#   probability is 0.
#
# Time and groups
# : Rows with the same value of `groups` share part of their noise. So do rows that are near each other in `time`. That
#   shared noise has three components, which fade over 3, 30 and 300 *steps*, where a step is the usual time between
#   rows. A market that was given a column of groups or times learns these variances too. The search then measures its
#   errors by holding out whole groups, or later rows. If the labelled rows span under a fifth of a date column's range
#   in the market, that column serves as `time`.
#
# Labels from a short period
# : Labels that span under 300 steps, such as 80 hours of hourly rows, are one *spell*. Within one spell, a lasting
#   feature of the site looks the same as a passing one. So the search does not adapt the variances to such labels, and
#   does not use their errors to set the intervals. It also takes much more evidence to call the site unusual, or to
#   turn the market down. Only held-out errors count against the market, and only as far as they exceed three times both
#   the local model's squared error and the one that the market expected.
#
# Weights and exposure
# : The variance of a label's noise is divided by the row's weight, so a row of weight 2 has half the variance. With an
#   exposure, such as the time over which events were counted, the models predict a rate, and the exposure counts as a
#   weight too. Identical labelled rows are merged into one row of greater weight, so they are held out together.
#
# Wild labels
# : A label is *wild*, or an outlier, if its residual is over four times the upper quartile of the residuals' sizes. The
#   variance of its noise is multiplied by the square of the residual's ratio to that limit. For example, a residual at
#   three times the limit gets nine times the variance, so that label moves the fit much less. The limit is higher if
#   many labels are equal, so that a rare event is not an outlier.
#
# Tasks that differ only in their labelling
# : If all sites have similar inputs but label them differently, the inputs cannot tell the learnwares apart, and $m$ is
#   a useless average of different tasks. So the search also tries a second prior mean, made of the one learnware or the
#   few that fit the labels best. It keeps that mean if the labels are clearly more probable under it.
#
# Many labels
# : With 200 labels or more, or if the process with no market has over half of the weight, the search also
#   cross-validates LightGBM on the user's rows. It mixes that into the prediction as far as it helps. If you pass an
#   estimator as `local`, that takes LightGBM's place, from five labels on.
#
# [The next chapter](many_tables.ipynb) measures the default search on real tables.
#
# ## Exercise
#
# A user gives a single label, which differs from the market's prediction for that row. In the first market, what share
# of that gap does the search close? And in the second?
#
# :::{dropdown} Solution
# About the share of one row's variance that is not noise. The level has a standard deviation of 1.7 and the noise one
# of 0.5, so that is $1.7^2 / (1.7^2 + 0.5^2)$, or over nine tenths. Where sites are alike, nearly all of the variance
# is noise, and the label corrects little.
# :::

# %% tags=["hide-input", "solution"]
first, shares = user[["x"]][:1], []
for market in markets.values():
    before = market.search(first, X_unlabelled=grid).predict(first)[0]
    after = market.search(first, user["y"][:1], X_unlabelled=grid).predict(first)
    shares.append((after[0] - before) / (user["y"][0] - before))
assert shares[0] > 0.85 > 0.25 > shares[1] or not run.as_written, (
    f"The curves move by {shares} of the way."
)
