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
# # Anchorware
#
# **Given a thousand trained models and 80 labelled rows, which models help, and how do you reuse them?**
#
# Say that you open a new shop. Other shops have each trained a sales model, and will share it, but not their
# data. You have a few dozen labelled rows. You could train on those alone. Or you could search the *market* of
# models for some that fit, if you could afford to try them.
#
# {cite:t}`xie2023` attach a small description of its training inputs to each model, and call the pair a
# *learnware*. They score learnwares with the user's rows, and group them under *anchors* so that a search need
# not examine them all. This book explains that method, tests its claims, and builds a search that needs no
# tuning and runs fewer models. It then asks, with {cite:t}`felix2016`, whether a network trained on an
# unrelated table can at least make training faster.

# %% tags=["parameters", "remove-input"]
folder = ""  # of the other chapters; by default this one, or else the project's

# %% tags=["hide-input"] caption="Loss relative to a model trained on the user's rows alone (the dashed line). Lower is better, and bars stop at 2. The paper's search is tuned for each data set, and the default search is not." alt="Grouped bars for five data sets, comparing validation of every model, the paper's anchor search and the default search."
from anchorbook import plots
from anchorbook.notebooks.records import find_chapter, read_values, record

results, cover = (
    read_values(find_chapter(f"{n}.ipynb", folder))
    for n in ("table4_results", "cover")
)
loss = results["loss"].set_index("method")
relative = (loss / loss.loc["Local model"]).loc[
    ["Validate", "Ours-anchor", "Default search"]
]

plots.use_style()
figure, axis = plots.plt.subplots(figsize=(7.6, 3.4))
plots.method_bars(axis, relative.clip(upper=2))
for bars, (_, values) in zip(axis.containers, relative.iterrows(), strict=True):
    axis.bar_label(
        bars,
        [f"{value:.2f}↑" if value > 2 else f"{value:.2f}" for value in values],
        fontsize=8,
        padding=1.5,
        bbox={"fc": "white", "ec": "none", "pad": 0.2},
    )
axis.axhline(1, ls="--", lw=0.8, color=plots.BLACK, zorder=0)
axis.set(xlabel="data set", ylabel="loss over training locally")
names = [
    "validate every model",
    "the paper's anchor search",
    "the default search",
]
figure.legend(axis.containers, names, loc="outside lower center", ncols=3)
plots.plt.show()

# %% tags=["remove-input"]
record("relative", relative.reset_index())
for name, source in [
    ("least_examined", results),
    ("most_examined", results),
    ("least_share", cover),
    ("most_share", cover),
]:
    record(name, source[name], ".0%")
record(
    "most_lost",
    (loss.loc["Ours-anchor"] / loss.loc["Ours-traversal"]).max() - 1,
    ".0%",
)
assert 0.95 < relative.loc["Default search", "Flights"] < 1
assert (relative.loc["Default search"] < relative.loc["Ours-anchor"]).all()
assert list(relative.columns[relative.loc["Default search"] > 1]) == ["PPG-DaLiA"]

# %% [markdown]
# The short answer has three parts.
#
# - **Anchors work as a shortcut.** They examine {glue:text}`least_examined` to {glue:text}`most_examined` of a market, at a loss at most
#   {glue:text}`most_lost` above that of scoring all of it. On most data sets, though, a random subset does as well.
# - **The paper's score is the weak link.** It ranks models one by one, so near copies crowd out the rest, and it can
#   do far worse than no market at all.
# - **Choosing a set that covers the task does better**, running {glue:text}`least_share` to {glue:text}`most_share` of the models.
#   It matches or beats the paper's search on all five data sets, and beats training locally on three. On the flights
#   it ties with training locally, and on heart rates (PPG-DaLiA) it loses.
#
# Through a tree of anchors, the same search serves [a market of 100,000](scale.ipynb) in about a second. Weights from an unrelated table
# [do not reliably save training](source_selection.ipynb).
#
# ## How to read on
#
# To understand the method
# : read [specifications](rkme.ipynb), [the score](score.ipynb) and [anchors](anchors.ipynb), in that order. Each
#   writes its idea out in plain code, then checks the library against it. [Notation](reference/notation.md) lists the symbols.
#
# To use it
# : start with [your own data](your_data.ipynb), which runs on your files with one command. Then read
#   [the default search](cover.ipynb), [the reference](reference/api.md) and its [limits](reference/limits.md).
#
# To check or extend the papers
# : start from [the claims](claims.ipynb), which lead to [the theory](bounds.ipynb) and
#   [the experiments](table4_results.ipynb). [Sweeps](sweeps.ipynb) rerun any chapter with other settings.
#
# Every chapter is a notebook that you can download and run in the project's environment, with no data set to fetch.
# A long experiment's chapter reads [stored tables](reference/results.md), and says how to compute them again. The
# papers' numbers are marked as theirs.
