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
# # Weights from an unrelated table
#
# A market helps when some model shares your columns. When none does, can a trained network still be of use?
# {cite:t}`felix2016` copy the weights of a network trained on one table, the *source*, into a network for a quite
# different table, the *target*. They report that training then finishes sooner than from random weights in up to 65% of
# runs. In this chapter and the next, "the paper" is theirs.
#
# That figure is for the best of 13 sources, picked after seeing the results. This chapter repeats the
# experiment, and adds the control that such a figure needs.

# %% tags=["parameters"]
small = False  # six tasks, four repeats and 200 epochs
device = "cpu"  # where to train, if the experiment is run
recompute = False  # run the experiment, even if its tables are stored

# %% tags=["hide-input"]
import copy

import numpy as np
import pandas as pd
import torch

from anchorbook import paper, plots
from anchorbook.notebooks.records import record
from anchorbook.notebooks.run import Run
from anchorbook.transfer import examples, selection, stages, study
from anchorware.transfer import map_variables, warm_start

plots.use_style()
design = study.Design.of(small, device)

# %% [markdown]
# ## The method
#
# Every network has ten logistic hidden units and one linear output, so only the input layer differs between tables. The
# paper's Algorithm 1 copies the biases and the output layer as they are. Each input column of the target table then
# takes the ten weights of the source column that is most like it.
#
# A *mapping* is a rule for matching the columns, and there are five. Three match columns that have a similar
# correlation (Pearson's, Spearman's or Kendall's) with the `y` of their own table. The fourth compares the columns'
# histograms by KL divergence, and the fifth matches them at random. A source column may serve several target columns,
# unless you ask for `one_to_one`.

# %%
X_source, y_source = examples.flights_task("arr_delay")
X_target, y_target = examples.wine_task()

source_r, target_r = (
    X.corrwith(y, method="spearman").to_numpy()
    for X, y in [(X_source, y_source), (X_target, y_target)]
)
mapping = np.abs(target_r[:, None] - source_r).argmin(axis=1)
assert (mapping == map_variables(X_source, y_source, X_target, y_target)).all(), (
    "The library maps otherwise."
)

network = warm_start(X_source, y_source, X_target, y_target)
network

# %% [markdown]
# `warm_start` returns an ordinary torch module, to train as you like. Its first layer standardises the inputs, and its
# last converts the output back to the units of `y`. Neither is trained.

# %% tags=["hide-input"] caption="The source predicts a flight's delay on arrival, and the target a wine's alcohol. Each wine column takes the weights of the flight column with the nearest correlation (left), so the new input layer repeats some rows (right)." alt="Lines from twelve target correlations to four source correlations, beside a heat map of weights in which several rows are identical."
figure, axes = plots.panels(2)
for j, i in enumerate(mapping):
    axes[0].plot([0, 1], [source_r[i], target_r[j]], color=plots.GREY, lw=0.8)
axes[0].scatter(0 * source_r, source_r, color=plots.ORANGE, zorder=3)
axes[0].scatter(1 + 0 * target_r, target_r, color=plots.BLUE, zorder=3)
axes[0].set_xticks([0, 1], ["source", "target"])
axes[0].set(
    xlabel="table", ylabel="correlation with own target", xlim=(-0.3, 1.3)
)
weights = network[1].weight.detach().numpy().T
assert len(np.unique(weights, axis=0)) == len(set(mapping)) < len(mapping), (
    "No row of weights repeats."
)
limit = np.abs(weights).max()
figure.colorbar(
    axes[1].imshow(weights, cmap="PuOr", vmin=-limit, vmax=limit), label="weight"
)
axes[1].set(xlabel="hidden unit", ylabel="target column")
plots.plt.show()

# %% [markdown]
# The experiment counts the epochs needed to reach a given training loss, once from the transferred weights and once
# from random ones. Here is one such comparison.


# %% tags=["nbval-ignore-output"]
def epochs_to(goal, network, cap=500):
    X, y = (
        torch.tensor(part.to_numpy(), dtype=torch.float32)
        for part in (X_target, y_target)
    )
    optimiser = torch.optim.Rprop(
        p for p in network.parameters() if p.requires_grad
    )
    for epoch in range(cap):
        optimiser.zero_grad()
        loss = ((network(X)[:, 0] - y) ** 2).mean() / y.var()
        if loss < goal:
            return epoch
        loss.backward()
        optimiser.step()
    return cap


torch.manual_seed(0)
fresh = copy.deepcopy(network)
for parameter in fresh.parameters():
    if parameter.requires_grad:
        torch.nn.init.normal_(parameter)
print(f"From the flights' weights: {epochs_to(0.3, network)} epochs")
print(f"From random weights: {epochs_to(0.3, fresh)} epochs")

# %% [markdown]
# One comparison says nothing, since another seed gives other counts. The rest of this chapter reads the stored results
# of many.

# %% tags=["hide-input", "nbval-ignore-output"]
run = Run.of("weight_transfer", globals())

# %% [markdown]
# ## The data
#
# These are the paper's 14 regression tasks (its Table 1), from [UCI's files](reference/data.md). Tasks that share their
# rows or their columns, such as red and white wine, form a *family*. We hold out a fifth of each task's rows for
# testing. Duplicate rows stay on the same side of that split, as do all the rows of a Parkinsons subject. Scalers and
# mappings are fitted on the training rows only.
#
# The paper measures the time to convergence, but does not define convergence. We count the epochs until the training
# loss falls to a *goal*. A constant prediction has a mean squared error of 1, since `y` is standardised. The goal lies
# 90% of the way from there to the median loss of separate runs from random weights after 2,000 epochs. If those runs
# end at 0.2, for example, the goal is 0.28. Every run is capped at 2,000 epochs, and one that misses the goal counts as
# slower than any that reaches it.

# %% tags=["hide-input"]
table_1 = run.table(stages.Tasks).set_index("task")
plots.show(table_1[["family", "rows", "inputs", "goal"]], ".2f")

# %% [markdown]
# ## The experiment
#
# The paper names no optimiser or initialisation. We use full-batch Rprop and standard normal initial weights, as R's
# `neuralnet` does. We run each of the 14 targets with each of the 13 other tasks as its source, under each of the five
# mappings. Each combination has 20 *repeats*, with source networks trained from different seeds. In each repeat the
# target is also trained from random weights, its *random start*. A transfer *wins* if it reaches the goal in fewer
# epochs than that repeat's random start.
#
# The trainer runs hundreds of networks side by side, as one matrix product, and drops each as it finishes.

# %% tags=["hide-input"]
runs = run.table(stages.RunsToGoal)
of_kind = dict(list(runs.groupby("kind")))
transfers, baseline = (
    of_kind["transfer"],
    of_kind["fresh"].query("method == 'normal'"),
)

per_epoch = run.table(stages.Speed).set_index("target")[["batched", "loop"]]
epochs_run = (
    transfers["epochs_95"]
    .clip(upper=design.cap)
    .groupby(transfers["target"])
    .sum()
)
batched, looped = per_epoch.mul(epochs_run, axis=0).sum()
record("n_runs", len(transfers))
record("minutes", transfers["seconds"].sum() / 120, ".1f", rel=None)
record("with_controls", runs["seconds"].sum() / 120, ".1f", rel=None)
record("mapping_seconds", transfers["mapping_seconds"].sum(), ".1f", rel=None)
record("device", " and ".join(transfers["device"].unique()), rel=None)
record("faster", looped / batched, ".0f", rel=None)
record("censored", np.isinf(transfers["epochs"]).mean(), ".0%")

# %% [markdown]
# Of the {glue:text}`n_runs` transfers, {glue:text}`censored` hit the cap before the goal. Training them took
# {glue:text}`minutes` minutes on each of two workers (device: {glue:text}`device`), or {glue:text}`with_controls`
# minutes with the controls below. Computing the mappings took {glue:text}`mapping_seconds` seconds in all.
#
# On one processor core, the trainer is {glue:text}`faster` times as fast as a plain `torch.optim.Rprop` loop. That
# estimate comes from timing a sample of each target's runs, and scaling up to the whole experiment.
#
# ## The paper's Table 2 and Figure 4
#
# For each target the paper takes the source with the most wins, and averages that source's share of wins over the
# targets. The table has a row for each mapping, with the paper's figure first. Ours follow, for the 90% goal and for an
# easier (80%) and a harder (95%) one. The "gradient" column uses `neuralnet`'s stopping rule instead: every component
# of the gradient is under 0.01 in size. Few targets ever meet that rule, so the column covers only those on which at
# least half of the random starts do.


# %% tags=["hide-input"]
def best_of_sources(runs, baseline, value="epochs"):
    return (
        selection.win_rates(runs, baseline, value)
        .groupby(["target", "method"])
        .max()
        .unstack()
    )


by_gradient = run.table(stages.RunsToFlatGradient)
gradient_baseline = by_gradient.query("kind == 'fresh' and method == 'normal'")
table_2 = pd.DataFrame(
    {
        "the paper's": paper.TRANSFER_WINS,
        **{
            f"{n}% goal": best_of_sources(
                transfers, baseline, f"epochs_{n}"
            ).mean()
            for n in study.LEVELS
        },
        "gradient": best_of_sources(
            by_gradient.query("kind == 'transfer'"), gradient_baseline
        ).mean(),
    }
)
table_2 = table_2.loc[paper.TRANSFER_WINS.index.union(table_2.index, sort=False)]
plots.show(table_2, ".1%")

assert (
    not run.as_written
    or table_2["90% goal"].idxmin() == "random"
    and table_2["90% goal"]["spearman"] > 0.7
), "The mappings rank otherwise."
record("table_2", table_2.reset_index())
record("spearman", table_2["90% goal"]["spearman"], ".1%")
record("random", table_2["90% goal"]["random"], ".1%")
record("n_stopping", by_gradient["target"].nunique())

# %% [markdown]
# Matching columns by similarity beats matching them at random, as the paper says. At the 90% goal, Spearman's mapping
# wins {glue:text}`spearman` of repeats and the random mapping {glue:text}`random`. The last column covers
# {glue:text}`n_stopping` targets, all of them small.

# %% tags=["hide-input"] caption="The paper's Figure 4, from our runs: the best source's share of wins for each target and mapping, and how those shares are spread. Most are high, but each is the best of 13 in hindsight." alt="A heat map of fourteen targets by five mappings, and a histogram with most of its mass at high shares."
best = best_of_sources(transfers, baseline).loc[list(design.tasks), table_2.index]
figure, axes = plots.panels(2, height=3.6)
figure.colorbar(
    axes[0].imshow(best, cmap="Blues", vmin=0, vmax=1, aspect="auto"),
    label="share of wins",
)
axes[0].set_yticks(range(len(best)), best.index)
axes[0].set(xlabel="mapping", ylabel="target")
axes[0].set_xticks(range(best.shape[1]), best.columns, rotation=40, ha="right")
axes[1].hist(
    best.to_numpy().ravel(), np.linspace(0, 1, 11) + 1e-9, color=plots.BLUE
)
axes[1].set(xlabel="share of wins", ylabel="pairs of target and mapping")
plots.plt.show()

# %% [markdown]
# ## The control
#
# Suppose that transfer did nothing at all. Each source would win half its repeats on average, but the best of
# 13 would win more, by luck alone. How much more is easy to simulate.

# %%
rng = np.random.default_rng(0)
# Axes: study, target, source, repeat. All sources race one random start.
no_effect = rng.random((2000, 14, 13, 20)) < rng.random((2000, 14, 1, 20))
by_luck = no_effect.mean(axis=3).max(axis=2).mean(axis=1)

# %% tags=["remove-input"]
assert abs(by_luck.mean() - 0.65) < 0.005, (
    "Luck does not give the paper's figure."
)
record("luck", by_luck.mean(), ".1%")
for name, quantile in [("luck_low", 0.025), ("luck_high", 0.975)]:
    record(name, np.quantile(by_luck, quantile), ".0%")

# %% [markdown]
# By luck alone, the best source wins {glue:text}`luck` of repeats (in 95% of simulated studies, {glue:text}`luck_low`
# to {glue:text}`luck_high`). The paper's best figure is 65.00%, so its table is no evidence that transfer helps.
#
# ### Three trained controls
#
# Our figure is higher than the paper's, so we compare it with three controls that are really trained:
#
# - *Restarts:* 13 more random starts in place of the 13 sources.
# - *Shuffled:* the source's weights, shuffled within each layer. They keep their size and lose their meaning.
# - *Glorot:* one random start with Glorot's initialisation, whose weights are scaled to the layer's size.
#
# The table gives the share of wins at the 90% goal, with Spearman's mapping. Its columns are three ways to pick the
# source. "A source at random" is the mean over sources. "Best in hindsight" is the paper's way. "Chosen on other seeds"
# removes the luck: it picks the source on ten repeats, and counts its wins on the other ten.


# %% tags=["hide-input"]
def fair_wins(candidates):
    guide, judge = (
        selection.win_rates(half, baseline).droplevel("method")
        for half in selection.halves(candidates)
    )
    return judge[guide.groupby("target").idxmax()].droplevel("source")


def controlled(candidates):
    return [
        selection.win_rates(candidates, baseline).mean(),
        best_of_sources(candidates, baseline).mean().item(),
        fair_wins(candidates).mean(),
    ]


spearman = transfers[transfers["method"] == "spearman"]
outside = selection.unrelated(spearman)
rows = {
    "transfer, any source": spearman,
    "transfer, other families": spearman[outside],
    "transfer, own family": spearman[~outside],
    "restarts": of_kind["restart"],
    "shuffled": of_kind["shuffled"],
    "Glorot": of_kind["fresh"].query("method == 'glorot'"),
}
columns = ["a source at random", "best in hindsight", "chosen on other seeds"]
controls = pd.DataFrame(map(controlled, rows.values()), rows, columns)
plots.show(controls, ".0%")

fair = controls["chosen on other seeds"]
lead = fair_wins(spearman[outside]) - fair_wins(of_kind["restart"])
_, lead_low, lead_high = selection.family_interval(lead, np.mean)
assert (
    not run.as_written
    or fair["transfer, any source"]
    > fair["transfer, other families"]
    > fair["restarts"]
), "Sources and restarts rank otherwise."
assert not run.as_written or (
    lead_low < 0 < lead_high and fair["shuffled"] < 0.4
), "The lead is clear, or shuffling does no harm."
record("lead_low", 100 * lead_low, "+.0f")
record("lead_high", 100 * lead_high, "+.0f")
record("fair_any", fair["transfer, any source"], ".0%")
at_random = controls["a source at random"]
record("any_shuffled", at_random["shuffled"], ".0%")
record("any_unshuffled", at_random["transfer, any source"], ".0%")
record("fair_shuffled", fair["shuffled"], ".0%")
assert (
    not run.as_written
    or controls.loc["transfer, other families", "a source at random"] < 0.5
), "A random source does no harm."
record("controls", controls.reset_index())
record("restarts", controls.loc["restarts", "best in hindsight"], ".1%")
record("fair", fair["transfer, other families"], ".0%")
record("fair_restarts", fair["restarts"], ".0%")
record(
    "any_source",
    controls.loc["transfer, other families", "a source at random"],
    ".0%",
)

# %% [markdown]
# Real restarts win {glue:text}`restarts` in hindsight, as the simulation said, and fall to {glue:text}`fair_restarts`
# when chosen on other seeds. A source chosen in that way from all 13 still wins {glue:text}`fair_any`. But it is often
# from the target's own family and has the same columns, whereas the paper's claim is about different tables.
#
# **A source chosen from the other families wins {glue:text}`fair`, which is not clearly better than restarts.** Its
# lead over them has a 95% interval of {glue:text}`lead_low` to {glue:text}`lead_high` percentage points, from
# resampling families. A source taken at random from the other families does harm: it wins only {glue:text}`any_source`.
# Trained weights do carry some information: a source taken at random from any family wins {glue:text}`any_unshuffled`,
# against {glue:text}`any_shuffled` when its weights are shuffled. But Glorot's random weights win more often than
# either.
#
# ## Learning curves

# %% tags=["hide-input"] caption="Median training loss over ten repeats, for six targets. Sources come from other families, and the chosen source was picked on the other ten repeats. The dashed line is the 90% goal. Runs stop at the 95% goal, after which a curve is flat." alt="Six panels of loss against epochs for a random start, Glorot's start, a chosen source and a random source."
guide, judge = selection.halves(spearman[outside])
picks = {
    target: selection.best_candidate(own)
    for target, own in guide.groupby("target")
}
chosen = pd.concat(
    selection.runs_of(own, picks[target])
    for target, own in judge.groupby("target")
)
lines = {
    "random start": (selection.halves(baseline)[1], plots.BLACK),
    "Glorot": (selection.halves(rows["Glorot"])[1], plots.GREY),
    "a source at random": (judge, plots.ORANGE),
    "chosen source": (chosen, plots.BLUE),
}
epochs = [epoch for epoch in study.CURVE_EPOCHS if 0 < epoch <= design.cap]
figure, axes = plots.panels(3, 2, height=2.3)
shown = (
    design.tasks
    if small
    else ["concrete", "wine red", "slump", "parkinsons motor", "airfoil", "yacht"]
)
for axis, target in zip(axes, shown, strict=True):
    for label, (some, colour) in lines.items():
        curve = some.loc[
            some["target"] == target, [f"loss_{e}" for e in epochs]
        ].median()
        axis.loglog(epochs, curve, color=colour, label=label)
    axis.axhline(table_1.loc[target, "goal"], ls="--", lw=0.8, color=plots.GREEN)
    axis.set(title=target, xlabel="epoch", ylabel="training loss")
    axis.minorticks_off()
    plots.plain_log_ticks(axis.yaxis, (1, 2, 5))
    axis.xaxis.set_major_formatter("{x:g}")
plots.legend_below(figure)

# %% [markdown]
# ## Held-out error
#
# The paper's abstract says that accuracy does not suffer, but the paper reports no accuracy. We measure the held-out
# error when a run reaches the goal or the cap, and divide it by the random start's, so under 1 is better. The table
# gives the median over targets. "Low" and "high" are the ends of a 95% interval, from resampling families.

# %% tags=["hide-input"]
errors = pd.DataFrame(
    {
        label: some.groupby("target")["held_out"].median()
        for label, (some, _) in lines.items()
    }
)
relative = errors.drop(columns="random start").div(errors["random start"], axis=0)
held_out = (
    relative.apply(selection.family_interval)
    .set_axis(["median", "low", "high"])
    .T
)
plots.show(held_out, ".2f")
assert (
    not run.as_written
    or held_out.loc["chosen source", "low"]
    <= 1
    <= held_out.loc["chosen source", "high"]
), "Transfer changes the held-out error."
record("held_out", held_out.loc["chosen source", "median"], ".2f")
record("held_out_low", held_out.loc["chosen source", "low"], ".2f")
record("held_out_high", held_out.loc["chosen source", "high"], ".2f")

# %% [markdown]
# With the chosen source the ratio is {glue:text}`held_out`, and its interval includes 1. What remains is to
# choose that source without first training from all of them, which is [the next chapter](source_selection.ipynb).
#
# ## Exercise
#
# Suppose that the best source were picked afresh in every repeat. What would luck alone score?
#
# :::{dropdown} Solution
# With no real effect, the 13 transfers and the random start are equally likely to be the fastest. Some transfer would
# therefore win 13 times in 14, or 93%.
# :::

# %% tags=["hide-input", "solution"]
epochs_taken = rng.random((100_000, 14))  # the random start's come first
won = (epochs_taken.argmin(axis=1) > 0).mean()
assert abs(won - 13 / 14) < 0.005, f"Luck wins {won:.1%}."
