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
# # The claims, one by one
#
# This chapter compares the claims of the two papers with what we measured. We call {cite:t}`xie2023` *the anchor
# paper*, and {cite:t}`felix2016` *the transfer paper*. Each table has four columns:
#
# - **Claim** states the claim, and links to the section with our evidence. Where a claim needs a threshold, the rule
#   that we judge it by is in brackets.
# - **The paper** gives the paper's figure or, where there is none, says how the paper supports the claim.
# - **Ours** gives our figure, which is read from the other chapters' stored results.
# - **Verdict** is "reproduced" if our figure meets the rule, and "contradicted" if it fails it. It is "inconclusive" if
#   our 95% interval includes values on both sides of the threshold, so that it decides nothing. A claim that needs the
#   paper's own data and features is "not testable here".
#
# Three of our four data sets for the anchor paper are subsets or derived tables, and the paper's features and splits
# are not published. "Contradicted" therefore means that the claim failed with
# [our data, features and splits](table2_markets.ipynb), and not that the paper's own runs were wrong.

# %% tags=["parameters", "remove-input"]
folder = ""  # of the other chapters; by default this one, or else the project's

# %% tags=["hide-input"]
import pandas as pd

from anchorbook import paper, plots
from anchorbook.notebooks.records import find_chapter, read_values, record

digits, theory, methods, results, shared = (
    read_values(find_chapter(f"{name}.ipynb", folder))
    for name in (
        "table1_digits",
        "bounds",
        "table3_methods",
        "table4_results",
        "rkme",
    )
)
intervals = results["intervals"].set_index(["pair", "data"])
examined = results["examined"].set_index("data")["share"][paper.DATA]
speed_up = results["speed_up"].set_index("data")["ratio"][paper.DATA]


def listed(values, style=".2f"):
    return ", ".join(format(value, style) for value in values)


def verdict(holds):
    holds = pd.Series(holds)
    if holds.all():
        return "reproduced"
    return (
        f"contradicted on {', '.join(holds.index[~holds])}"
        if holds.any()
        else "contradicted"
    )


def under(limit, low, high):
    """The verdict on "at most this limit", from intervals. One that spans it decides nothing."""
    low, high = pd.Series(low), pd.Series(high)
    words = pd.Series("inconclusive", low.index)
    words[high <= limit], words[low > limit] = "reproduced", "contradicted"
    if words.nunique() == 1:
        return words.iloc[0]
    groups = words.index.groupby(words).items()
    return "; ".join(f"{word} on {', '.join(data)}" for word, data in groups)


def paired(claim, method, rival, limit):
    ours = intervals.loc[f"{method} / {rival}"].loc[paper.DATA]
    return (
        f"[{claim}](table4_results.ipynb#paired-comparisons)",
        listed(paper.LOSS.loc[method] / paper.LOSS.loc[rival]),
        listed(ours["ratio"]),
        under(limit, ours["low"], ours["high"]),
    )


def beats(rival):
    claim = f"Traversal beats {rival} (loss ratio under 1)"
    return paired(claim, "Ours-traversal", rival, limit=1)


def claims(rows):
    table = pd.DataFrame(rows, columns=["Claim", "The paper", "Ours", "Verdict"])
    plots.show_with_links(table)
    return table.set_axis(table.columns.str.lower(), axis=1)


# %% [markdown]
# ## The anchor paper's experiments
#
# The paper has two searches. *Traversal* [scores](score.ipynb) every learnware in the market, while the search by
# *anchors* scores one learnware from each cluster and then looks inside only the best clusters.
# [The chapter on Table 3](table3_methods.ipynb) defines their five rivals, from Random to Validate.
#
# The first three rows are about the paper's example with handwritten digits, for which it reports one run. Where a cell
# has four figures, they are for [the data sets](table2_markets.ipynb#the-data) M5, PFS, PPG-DaLiA and Covertype, in
# that order. We leave out our fifth data set, the flights, where anchors examine just over a quarter of the market. The
# row on speed divides traversal's time by that of the search by anchors. The paper's Table 3 says what each method
# examines and needs, and we count how many of its cells agree with our implementations.
#
# A loss ratio divides the loss of the method named first by that of the other, so 0.9 for "Traversal beats Random"
# would mean that traversal's loss is 10% lower. We computed the paper's ratios from its Table 4.
#
# The verdicts on loss ratios use their 95% intervals, which the linked section prints. For example, a ratio under 1 is
# still "inconclusive" against a threshold of 1 if its interval reaches above 1. If an interval ends very near its
# threshold, a run on [another processor](reference/results.md) can change the verdict.

# %% tags=["hide-input"]
experiments = claims(
    [
        (
            "[Clustering recovers the digit tasks](table1_digits.ipynb#clusters-and-anchors)",
            "in one run",
            f"{digits['recovered']} of {digits['n_seeds']} seeds",
            verdict(digits["recovered"] == digits["n_seeds"]),
        ),
        (
            "[The digit search examines 28 of 100](table1_digits.ipynb#clusters-and-anchors)",
            "28",
            str(digits["examined"]),
            verdict(digits["examined"] == 28),
        ),
        (
            "[Two models tell three digits apart (over 90%)](table1_digits.ipynb#accuracy)",
            f"{paper.DIGITS_ACCURACY:.2%}",
            f"{digits['accuracy']:.1%}",
            verdict(digits["accuracy"] > 0.9),
        ),
        (
            "[Anchors examine a small share (under a quarter)](table4_results.ipynb#cost)",
            listed(paper.EXAMINED, ".1%"),
            listed(examined, ".1%"),
            verdict(examined < 0.25),
        ),
        (
            "[Anchors are faster than traversal (times)](table4_results.ipynb#cost)",
            listed(
                paper.SECONDS.loc["Ours-traversal"]
                / paper.SECONDS.loc["Ours-anchor"],
                ".1f",
            ),
            listed(speed_up, ".1f"),
            verdict(speed_up > 1),
        ),
        paired(
            "Anchors keep traversal's loss (ratio at most 1.1)",
            "Ours-anchor",
            "Ours-traversal",
            limit=1.1,
        ),
        *map(
            beats,
            ["Random", "From-scratch", "RKME-task", "RKME-instance", "Validate"],
        ),
        (
            "[Table 3 describes the methods](table3_methods.ipynb#against-the-papers-table)",
            f"{methods['cells']} cells",
            f"{methods['agreeing']} match our code",
            "contradicted in two cells",
        ),
        (
            "[The losses of Table 4](table4_results.ipynb#loss)",
            "losses of seven methods",
            "other data and features",
            "not testable here",
        ),
    ]
)
assert methods["cells"] - methods["agreeing"] == 2, (
    "Another number of cells differs."
)
record("experiments", experiments)

# %% [markdown]
# ## The anchor paper's theory
#
# Proposition 1 says that a learnware's score is an upper bound on its loss on the points of its own
# [specification](rkme.ipynb). It needs the loss to lie in the kernel's reproducing kernel Hilbert space (RKHS), with a
# norm of at most $U$. Proposition 2 bounds how far a learnware's loss can differ from its anchor's. Lemmas 1 and 2
# bound how far a developer's rows and specification lie from the true distribution. Theorem 1 gives a threshold under
# which a helpful learnware's score falls with high probability, and Theorem 2 bounds the loss of the chosen learnwares
# when they are used together.
#
# For a bound, "reproduced" means that it held in our numerical tests, and "contradicted" means that we have a
# counterexample. Theorem 1 shows that errors are small only if its threshold is under $U$, because a loss of norm $U$
# never exceeds $U$ anyway. The last row is about privacy: it counts the points of a specification that copy a training
# row, when the paper's own solver computes them.

# %% tags=["hide-input"]
theorems = claims(
    [
        (
            "[Proposition 1, for a loss in the RKHS](bounds.ipynb#testing-the-propositions)",
            "proved",
            f"{theory['violations_1']} violations in {theory['n_trials']} trials (the evidence is a plot)",
            verdict(theory["violations_1"] == 0),
        ),
        (
            "[Proposition 1, when U bounds only the loss's values](bounds.ipynb#real-losses-are-not-in-the-rkhs)",
            "assumed",
            f"score {theory['step_score']:.2f} for a loss of 1",
            verdict(theory["step_score"] >= 1),
        ),
        (
            "[Proposition 2, for absolute loss](bounds.ipynb#testing-the-propositions)",
            "proved",
            f"{theory['violations_2']} violations in {theory['n_trials']} trials (the evidence is a plot)",
            verdict(theory["violations_2"] == 0),
        ),
        (
            "[Proposition 2, for squared loss](bounds.ipynb#proposition-2-is-false-for-squared-loss)",
            "stated for any loss",
            f"loss {theory['member_loss']:.0f} against a bound of {theory['promised']:.0f}",
            verdict(theory["member_loss"] <= theory["promised"]),
        ),
        (
            "[Lemmas 1 and 2 and Theorem 1 hold](bounds.ipynb#testing-the-lemmas-and-theorem-1)",
            "proved",
            f"the theorem's bound is {theory['least_slack']:.0f} times the score, or more (the evidence is a plot)",
            verdict(theory["least_slack"] >= 1),
        ),
        (
            "[Theorem 1 shows that the errors are small](bounds.ipynb#theorem-1-says-nothing-at-the-papers-sizes)",
            "stated",
            f"threshold at least {theory['best_theta']:.2f} U at the paper's sizes",
            verdict(theory["best_theta"] < 1),
        ),
        (
            "[Theorem 2 bounds the loss after reuse](bounds.ipynb#testing-theorem-2)",
            "proved",
            f"{theory['reuse_error']:.3f} against a bound of {theory['reuse_bound']:.3f}",
            verdict(theory["reuse_error"] <= theory["reuse_bound"]),
        ),
        (
            "[A specification leaks no data (no point copies a row)](rkme.ipynb#do-specifications-copy-rows)",
            "asserted",
            f"with its solver, {shared['paper_copies']} of {shared['paper_points']} points lie on or very near a row, in tables of 178 and 300 rows",
            verdict(shared["paper_copies"] == 0),
        ),
    ]
)
record("theorems", theorems)

# %% [markdown]
# ## The transfer paper
#
# This paper starts the training of a neural network from the weights of a network that was trained on another table,
# the *source*. A *mapping* decides which of the source's columns gives its weights to each new column. A transfer
# *wins* if it reaches a set training loss in fewer epochs than a start from random weights. The paper does not state
# its optimiser or its stopping rule, so these verdicts rest on
# [our own choices for them](weight_transfer.ipynb#the-experiment).
#
# - The first row gives the best source's share of wins, averaged over the target tables, first with columns mapped by
#   Spearman's correlation and then with columns mapped at random. Our best source is often a related table with the
#   same columns, so our shares are high.
# - The second row asks whether the paper's share is more than the best of its sources would win by luck, in a
#   simulation where transfer has no effect. *Restarts* are a control, with further random starts in place of the
#   sources.
# - The third row uses only unrelated sources. It chooses the source on some random seeds and judges it on others. The
#   *lead* is its share of wins minus that of the restarts, in percentage points, with a 95% interval.
# - The fourth row divides the held-out error after transfer by that after a random start. The paper makes this claim,
#   but gives no figure for it.
# - The last row is about *metalearning*, here learning to choose the source before training, which the paper leaves to
#   future work. "Not achieved" means that our best way of choosing did not save 25% of the epochs. Another way still
#   might.

# %% tags=["hide-input"]
moved, chosen = (
    read_values(find_chapter(f"{n}.ipynb", folder))
    for n in ("weight_transfer", "source_selection")
)
theirs = paper.TRANSFER_WINS
transfer = claims(
    [
        (
            "[Mapping by similarity wins more often than mapping at random](weight_transfer.ipynb#the-papers-table-2-and-figure-4)",
            listed(theirs[["spearman", "random"]], ".1%"),
            listed([moved["spearman"], moved["random"]], ".1%"),
            verdict(moved["spearman"] > moved["random"]),
        ),
        (
            "[The best source's share of wins is evidence of a gain](weight_transfer.ipynb#the-control)",
            f"{theirs.max():.1%}",
            f"luck alone gives {moved['luck']:.1%}, and random restarts {moved['restarts']:.1%}",
            verdict(theirs.max() > moved["luck_high"]),
        ),
        (
            "[A well-chosen, unrelated source speeds training (interval of its lead above 0)](weight_transfer.ipynb#three-trained-controls)",
            "chosen in hindsight",
            f"wins {moved['fair']:.0%} when chosen on other seeds, against {moved['fair_restarts']:.0%} for restarts; "
            f"lead {moved['lead_low']:+.0f} to {moved['lead_high']:+.0f} points",
            "inconclusive"
            if moved["lead_low"] < 0 < moved["lead_high"]
            else verdict(moved["lead_low"] > 0),
        ),
        (
            "[Accuracy does not suffer (error ratio at most 1.1)](weight_transfer.ipynb#held-out-error)",
            "no figure given",
            f"{moved['held_out']:.2f}",
            under(1.1, moved["held_out_low"], moved["held_out_high"]),
        ),
        (
            "[Metalearning could choose the source (25% fewer epochs)](source_selection.ipynb#results)",
            "future work",
            f"our best way needs {chosen['ranker']:.2f} times the epochs of no transfer",
            "reproduced" if chosen["ranker"] <= 0.75 else "not achieved",
        ),
    ]
)
record("transfer", transfer)
