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
# Suppose that you open a new shop, and want to predict its sales. Other shops have each trained a sales model. They
# will share their models, but not their data. You have only a few dozen labelled rows of your own. You could *train
# locally*, on those rows alone. Or you could search the collection of shared models, called a *market*, for some that
# suit your shop. But running every model of a large market on your rows is expensive.
#
# {cite:t}`xie2023` attach to each model a *specification*, which is a small summary of its training inputs, and call
# the pair a *learnware*. Their search gives each learnware a score on the user's rows. To avoid scoring them all, it
# groups similar learnwares into clusters, and first scores one representative of each cluster, called its *anchor*.
# This book explains [their paper](https://doi.org/10.3233/FAIA230585) and tests its claims. It also tests an idea of
# {cite:t}`felix2016` for when no model suits you: that a neural network trains faster if it starts from weights that
# were learned on an unrelated table.
#
# The book's library adds a search of its own, the *default search*, which you call as `market.search(X, y)`. It starts
# from a mixture of the models that were trained on rows like yours, and corrects that mixture with your labels. The
# size of the correction depends on how much the market's *sites* differ, where a site is one source of rows, such as a
# shop. The search learns those differences from the market, so you have nothing to tune. **[Get started](start.md)**
# shows how to install the library, and has a ten-line example and an introduction to the command line.
#
# We test the search on [public data](reference/data.md): shop sales (M5 and PFS), heart rates (PPG-DaLiA), forest cover
# (Covertype), New York's flights, Beijing's air, road crashes and the prices of used cars. The air data appear twice:
# in "Air, first hours", a new measuring station has labels for only its first 80 hours. In each data set, several
# [test users](table2_markets.ipynb#the-users) play the part of the new shop, and we average their losses. The figure
# compares the search with training locally, and with *pooling*, which trains one model on all sites' rows and so is
# possible only if the sites share their data. The "best pooled model" is the best of several variants, most of which
# are also corrected with the user's labels.

# %% tags=["parameters", "remove-input"]
folder = ""  # of the other chapters; by default this one, or else the project's

# %% tags=["hide-input"] caption="Each method's loss divided by that of the best model trained locally, on the user's 50 to 120 labelled rows. A bar that ends left of the dashed line beats training locally. For each data set, the top bar needs only the other sites' models, and the two lower bars need their rows." alt="Three horizontal bars for each of nine data sets: the default search from models alone, the default search with pooled rows, and the best pooled model. All end left of the dashed line."
import pandas as pd

from anchorbook import plots
from anchorbook.notebooks.records import find_chapter, read_values, record

results, cover, suite = (
    read_values(find_chapter(f"{n}.ipynb", folder))
    for n in ("table4_results", "cover", "many_tables")
)
losses = cover["loss"].set_index("method")
local = losses.loc[
    ["Constant", "Ridge", "Forest", "LightGBM", "Gaussian process"]
].min()
bars = {
    "the default search, from models alone": losses.loc["Default search"],
    "the default search, with pooled rows": losses.loc["Default search, pooled"],
    "the best pooled model": losses[losses.index.str.startswith("Pooled")].min(),
}
relative = pd.DataFrame(bars).div(local, axis=0)

plots.use_style()
figure, axis = plots.plt.subplots(
    figsize=(3.9, 6.2)
)  # narrow, to read on a phone
colours = ["#8fd6c1", plots.GREEN, plots.ORANGE]
relative.plot.barh(ax=axis, color=colours, width=0.85, legend=False)
blank = {"facecolor": "white", "linewidth": 0, "pad": 0}
for drawn in axis.containers:
    axis.bar_label(drawn, fmt="%.2f", fontsize=9, padding=2, bbox=blank)
axis.axvline(1, ls="--", lw=0.8, color=plots.BLACK, zorder=0)
axis.set(xlabel="loss / best local loss", ylabel="", xlim=(0, 1.25))
axis.invert_yaxis()
plots.legend_below(figure, 1)
plots.plt.show()

# %% tags=["remove-input"]
record("relative", relative.rename_axis("data").reset_index())
for name in ("least_examined", "most_examined"):
    record(name, results[name], ".0%")
for name in ("over_local", "over_pooled"):
    record(name, cover[name], ".2f")
record("most_run", cover["most_run"])
for name in ("over_pooled", "over_with_site"):
    record(f"suite_{name}", suite[name], ".2f")
loss = results["loss"].set_index("method")
record(
    "most_lost",
    (loss.loc["Ours-anchor"] / loss.loc["Ours-traversal"]).max() - 1,
    ".0%",
)
over_paper = loss.loc["Default search"] / loss.loc["Ours-anchor"]
assert list(over_paper.index[over_paper > 0.98]) == ["PFS"], "It ties elsewhere."
assert over_paper.max() < 1.01, "The paper's search wins somewhere."
assert (relative.iloc[:, 0] < 0.95).all(), "The search is near local training."

# %% [markdown]
# Our main findings are these:
#
# - **Anchors save most of the work of a search.** The paper's anchor search runs only {glue:text}`least_examined` to
#   {glue:text}`most_examined` of a market's models. Its loss is at most {glue:text}`most_lost` higher than that of a
#   search that scores every model. On most data sets, though, scoring the same number of models, picked at random, does
#   as well.
# - **The paper's score is the weak part of its method.** It ranks the models one by one, so the top places can all go
#   to near copies of one model, which may suit only some of your rows. The result can be far worse than training
#   locally.
# - **The default search does better than the paper's search**, except on PFS, where they tie. It also works with few
#   labels or none, and it runs at most {glue:text}`most_run` models on the data sets above. With only the other sites'
#   models, its loss is {glue:text}`over_local` times that of the best locally trained model. With their rows too, its
#   loss is {glue:text}`over_pooled` times that of the best pooled model. Both ratios are geometric means over the data
#   sets, and the best rival is chosen in hindsight for each data set.
#
# We also test the default search on [nine more tables](many_tables.ipynb), with 5 to 80 labels and with the other
# sites' rows. There its loss is {glue:text}`suite_over_pooled` times that of one pooled LightGBM model, which does not
# use the labels. The strongest rival is a LightGBM model that has the site as a column, and is trained again whenever
# new labels arrive. The search ties with that rival, at a ratio of {glue:text}`suite_over_with_site`.
#
# Other chapters go beyond a first search on a plain table:
#
# - A market [stays useful after the search](in_service.ipynb). It predicts for the sites that it already knows, learns
#   from new labels, and notices when a site has changed.
# - The search accepts [text, dates and images](text_and_images.ipynb) as inputs, and can use
#   [models whose columns differ from yours](other_columns.ipynb).
# - With its anchors arranged in a tree, [a market of 100,000 learnwares](scale.ipynb) can be searched in a fraction of
#   a second.
# - Starting a network from weights that were learned on an unrelated table
#   [does not reliably speed up training](source_selection.ipynb).
#
# ## How to read on
#
# To understand the method
# : Read the chapters on [specifications](rkme.ipynb), [the score](score.ipynb) and [anchors](anchors.ipynb), in that
#   order. Each writes its idea out in plain code, and then checks that the library gives the same result. The page
#   [Notation](reference/notation.md) lists the symbols.
#
# To use the library
# : Begin with [Get started](start.md), and try the search on [your own data](your_data.ipynb). Then read
#   [how the default search works](prior.ipynb) and [how well it does](many_tables.ipynb). The reference describes
#   [the library's calls](reference/api.md) and [its limits](reference/limits.md).
#
# To check or extend the papers
# : Start from [the list of their claims](claims.ipynb), which links to [the theory](bounds.ipynb) and
#   [the experiments](table4_results.ipynb) that test them. You can add [your own method or data set](extend.ipynb) to
#   those, and [sweep](sweeps.ipynb) any chapter over other settings.
#
# Every chapter is a notebook that you can download and run in the project's environment, without fetching any data set.
# If a chapter's experiment takes a long time, the chapter reads its results from [stored tables](reference/results.md),
# and says how to compute them again. Wherever we quote a number from one of the papers, we say so.
