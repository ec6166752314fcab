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
# # How the default search works
#
# A few labels say little about a new task, while a market holds a great deal of evidence about tasks like it. So the
# library's *default search*, `market.search(X, y)`, starts from the market and corrects it with your labels.
#
# A market holds *learnwares*, each of which is a trained model with a [specification](rkme.ipynb), a small summary of
# its training inputs. They were trained at known *sites*, such as shops, and you are a new site. The learnwares'
# predictions say what your task probably looks like. The differences between the known sites show how far, and in which
# ways, a new site is likely to depart from those predictions. This is Gaussian-process regression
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
# Now give both markets the same user, whose level lies 1.5 above the average. Each panel's title gives the root mean
# squared error (RMSE) of the prediction against the user's true curve.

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
# The rest of this chapter writes the search out. Its code takes the trained models from the library. It also takes the
# numbers that a search has fitted, and calls them `set_to`.
#
# ## Which models to run
#
# A search has a *budget*: it may run 5% of a market's models, but at least 40 and at most 100. Reading a specification
# costs far less than running a model, so the search starts with the specifications.
#
# 1. It runs the best models of those specifications that match the user's inputs.
# 2. It runs the [anchors](anchors.ipynb) of the clusters from which it has not yet run a model.
# 3. It finds which of the models so far fit the labelled rows *together*. It spends the rest of the budget on their
#    *neighbours*, the other models of the same specification or cluster.
#
# ## The mean
#
# The prior mean is the prediction before any label is seen. It starts from a mixture of the learnwares' predictions
# $f_i(x)$. A specification is a function $\mu_i(x)$ that is large where $x$ resembles the learnware's training inputs.
# From it we make the learnware's *gate*, $g_i(x) = (\mu_i(x) / \lVert \mu_i \rVert)^2$. The mixture is
#
# $$
# F(x) = \sum_i s_i(x) f_i(x), \qquad s_i(x) \propto w_i \, g_i(x)^p ,
# $$
#
# where the shares $s_i(x)$ sum to 1. The weights $w_i$ are fitted to the user's inputs, which needs no labels. Models
# that share a specification divide its weight, in favour of those with a low held-out loss. The power $p$ is 0.75 if
# the specifications overlap, and rises to at most 16 if they lie apart.
#
# Each learnware captures one site's details, but has a high variance. The *generalist* $G$ is one LightGBM model of the
# whole market, which has a lower variance. How it is trained depends on the kind of market:
#
# - A market **with rows** has seen the known sites' rows, and trains a *pooled* generalist on all of them.
#   `Market.from_table` makes this kind by default.
# - A market **without rows** has only the sites' models and specifications. It draws points from each specification,
#   labels them with that specification's models, and trains a *distilled* generalist on the result.
#
# The search is the same in both, and the book calls it the *search with rows* or the *search without rows*. The
# market's prediction is
#
# $$
# m(x) = F(x) + b \, \big(G(x) - F(x)\big),
# $$
#
# where $b$ is usually 0.6 for a pooled generalist and 0.45 for a distilled one. Sometimes sites have similar inputs but
# different targets, so that the gates cannot tell their models apart. We call such gates *blurred*. The search notices
# that when $F$ and $G$ differ by far more than the models' own errors. It then raises $b$, and favours the models that
# agree with the generalist.
#
# A generalist can mistake differences between the sites' levels for effects of the columns. If large shops both charge
# more and sell more, it learns that a high price raises sales. So the market also trains a *within-site model* $H$,
# which learns only the effects that hold inside a site. It knows no level for a new site, so the gap $H - m$ is
# *centred*, which means that its average over the user's rows is subtracted. The prior mean is $m$ plus a learned
# fraction $q$ of that centred gap. Each known site departs from $H$ in its own way, and the *patterns* $P_j$ are the
# principal components of those departures. In the code, `set_to.H` returns $H$ followed by the patterns.
#
# ## The covariance
#
# The covariance says how a new site might differ from the mean. We describe each possible difference by a *feature*
# $\phi_j(x)$ times an unknown coefficient $c_j \sim \mathcal{N}(0, a_j)$. The larger the variance $a_j$, the more sites
# are expected to differ in that way.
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
# y = m(x) + q \, \big(H(x) - m(x)\big)_\text{centred} + \sum_j c_j \, \phi_j(x) + u(x) + \text{noise}.
# $$
#
# All the unknown terms are normal and independent. So the features' terms and $u$ add up to a Gaussian process with
# covariance
#
# $$
# \kappa(x, x') = \sum_j a_j \, \phi_j(x) \, \phi_j(x') + \kappa_u(x, x').
# $$
#
# Here $\kappa_u$, the covariance of $u$, is a sum of five kernels, each with its own variance. Four are functions of
# the standardised columns $z$, which the code weights by `stretch`. The fifth, "bend", lets a site's target be a curved
# function of the market's prediction.
#
# The noise need not be equal in all rows. Its variance is multiplied by a factor $N(x)$, which may grow with a column
# or with the prediction.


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
# The table gives the standard deviations of the sites' levels and of the noise in one row. Both the code above and the
# library come near the true noise of 0.5, and near the spread of the sites' means.
#
# In the same optimisation, the library also fits $q$, the columns' weights and $N$. A market without rows makes its
# episodes from points that it draws from each specification. A market of fewer than four sites uses wide default
# variances instead.
#
# ## The posterior
#
# A search first adapts the market's variances to the user's own labels, by the same likelihood, so that an unusual site
# can overrule its market. It also tries much wider variances, which suit a site that is unlike all known ones, or a
# target in another unit.
#
# The rest is standard Gaussian-process regression. Let $A = C^{-1}$ on the labelled rows $X$, and let $e$ be those
# rows' errors after the mean has moved toward $H$. The prediction at $x$ is that moved mean plus $\kappa(x, X) \, A e$.
# The same matrix gives the leave-one-out error of row $r$ as $(A e)_r / A_{rr}$.
#
# To keep $u$ from extrapolating far, each column is clipped half a standard deviation beyond the range of the labelled
# rows. The code below repeats the search with 20 labels in the first market, where `set_to.pull` is $q$.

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
# used to adapt the variances.
#
# Here is the library's result. Its first line says who makes how much of the prediction. The table lists only the
# learnwares, so its column `makes` adds up to their part. Their losses on the labels differ greatly, but their shares
# are nearly equal. That is because all sites here have the same inputs, and the labels correct the level afterwards.
# [The reference](reference/api.md#markets) describes the other columns, under `SearchResult`.

# %% tags=["nbval-ignore-output"]
found

# %% [markdown]
# ## Intervals
#
# A *standardised error* is an error divided by the standard deviation that the posterior predicted for it.
# `predict_interval` needs the quantiles of such errors, and averages them from three sources: the market's episodes,
# the user's held-out labels, and Student's t distribution. The episodes calibrate an interval even before the user's
# first label.
#
# ## The market, or the site's own model
#
# The market may not help a site at all. So the search also considers a Gaussian process with no market, and weights it
# by the probability that it is the better one. Before any label, the odds against it are 20 to 1. The labels change
# those odds, by how well each process fits them.
#
# The *verdict* sums this up. The *local* part of a prediction is that process together with the site's own function
# $u$. The verdict is "reuse" if the local part makes under a quarter of the prediction, "train-locally" if it makes all
# of it, and otherwise "blend".
#
# ## Other kinds of data
#
# Sizes and counts
# : A *link* is the scale on which a site departs from the market. The examples above use the "identity" link. Under the
#   *log link*, departures are added to the logarithm of the prediction, so a level is a factor, and is printed as a
#   percentage. A market whose target is never negative keeps the log link if that predicts its episodes clearly better.
#
# Classes
# : A site's departures are added to the log odds of each class. The posterior then has no exact formula, so the library
#   uses Laplace's approximation.
#
# Time and groups
# : Rows with the same value of `groups` share part of their noise, and so do rows that are near each other in `time`.
#   The search then measures its errors by holding out whole groups, or later rows.
#
# Labels from a short period
# : Within a short period, such as 80 hours of hourly rows, a lasting feature of the site looks the same as a passing
#   one. So the search does not adapt the variances to such labels, and needs much more evidence to turn the market
#   down.
#
# Outliers
# : A label with a very large residual gets a larger noise variance, so that a typing error moves the fit little.
#
# Tasks that differ only in their labelling
# : If all sites have similar inputs but label them differently, $m$ is a useless average of different tasks. So the
#   search also tries a prior mean of the few learnwares that fit the labels best. It does not if the labels all lie in
#   one region and many of your other rows in another, where other learnwares may be needed.
#
# Many labels
# : With 200 labels or more, the search also mixes in a LightGBM model of the user's rows, as far as cross-validation
#   shows that it helps.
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
