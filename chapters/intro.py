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
# will share their models, but not their data. You could *train locally*, on your few dozen labelled rows. Or you could
# search the collection of shared models, called a *market*, for some that suit your shop.
#
# The book has two halves, for two kinds of reader.
#
# The papers
# : Read this half if you want to understand, check or extend the research. It explains and tests two papers.
#   {cite:t}`xie2023` give each model a small summary of its training inputs, and search a large market by first trying
#   one *anchor* from each cluster of similar models. {cite:t}`felix2016` start a neural network from weights that were
#   learned on an unrelated table. Begin with [the method](rkme.ipynb), or with
#   [the list of the papers' claims](claims.ipynb).
#
# The market in practice
# : Read this half if you have a table of several *sites*, such as shops or hospitals, and want predictions. It uses the
#   library's own *default search*, which works with few labels or none, and has nothing to tune. Begin with
#   [your own data](your_data.ipynb), or with [sharing models without rows](sharing.ipynb).
#
# [Get started](start.md) shows how to install the library, and has a short example for each half.
#
# ## What we found about the papers

# %% tags=["parameters", "remove-input"]
folder = ""  # of the other chapters; by default this one, or else the project's

# %% tags=["hide-input"] caption="Each search's loss, divided by that of the best of five models that are trained on the user's 50 to 120 labelled rows. A bar that ends left of the dashed line beats that model. The data are shops' sales (M5 and PFS), heart rates (PPG-DaLiA), forests (Covertype) and flights. The loss is the squared error for PPG-DaLiA, the error rate for Covertype, and otherwise the root mean squared error." alt="Three horizontal bars for each of five data sets. The paper's two searches have about the same loss, which is far above the dashed line on PPG-DaLiA and the flights. The default search ends left of it on all five."
import pandas as pd

from anchorbook import plots
from anchorbook.notebooks.records import find_chapter, read_values, record

results, cover, suite = (
    read_values(find_chapter(f"{n}.ipynb", folder))
    for n in ("table4_results", "cover", "many_tables")
)
loss = results["loss"].set_index("method")
local = loss.loc[
    ["From-scratch", "Constant", "Ridge", "Forest", "Gaussian process"]
].min()
bars = {
    "Ours-traversal": "the paper's search of every model",
    "Ours-anchor": "the paper's search by anchors",
    "Default search": "our default search, from models alone",
}
relative = pd.DataFrame(
    {title: loss.loc[name] / local for name, title in bars.items()}
)

plots.use_style()
figure, axis = plots.plt.subplots(figsize=(4.2, 4.4))  # narrow, for a phone
colours = [plots.METHOD_COLOURS[name] for name in bars]
relative.plot.barh(ax=axis, color=colours, width=0.85, legend=False)
blank = {"facecolor": "white", "linewidth": 0, "pad": 0}
for drawn in axis.containers:
    axis.bar_label(drawn, fmt="%.2f", fontsize=9, padding=2, bbox=blank)
axis.axvline(1, ls="--", lw=0.8, color=plots.BLACK, zorder=0)
axis.set(xlabel="loss / best local loss", ylabel="")
axis.margins(x=0.15)
axis.invert_yaxis()
plots.legend_below(figure, 1)
plots.plt.show()

# %% tags=["remove-input"]
record("relative", relative.rename_axis("data").reset_index())
for name in ("least_examined", "most_examined"):
    record(name, results[name], ".0%")
over_local = cover["ratios"]["without rows / best local rival"]
record("least_over_local", over_local.min(), ".2f")
record("most_over_local", over_local.max(), ".2f")
for name in ("over_with_site", "without_rows"):
    record(f"suite_{name}", suite[name], ".2f")
over_traversal = loss.loc["Ours-anchor"] / loss.loc["Ours-traversal"]
record("most_lost", over_traversal.max() - 1, ".0%")
assert (relative.iloc[:, 2] < 1).all(), "Training locally wins somewhere."
assert relative.iloc[:, 0].max() > 1.5, "The paper's search is never far behind."

# %% [markdown]
# - **Anchors save most of the work of a search.** [The anchor search](table4_results.ipynb) runs only
#   {glue:text}`least_examined` to {glue:text}`most_examined` of a market's models. Its mean loss was at most
#   {glue:text}`most_lost` higher than that of a search that scores every model. On most data sets, though, scoring as
#   many models at random does as well.
# - **The paper's score is the weak part of its method.** It ranks the models one by one, so the top places can all go
#   to near copies of one model. The result can be far worse than training locally.
# - **Weights from an unrelated table [do not reliably speed up training](weight_transfer.ipynb).** Luck in choosing the
#   best of 13 source tables is enough to explain the paper's figure.
#
# ## What the market gives in practice
#
# - **With only the other sites' models, the default search beats training locally.** On
#   [nine large markets](cover.ipynb), its loss is {glue:text}`least_over_local` to {glue:text}`most_over_local` times
#   that of the best local model.
# - **With their rows too, it ties with the strongest rival**, which is one LightGBM model of all rows that has the site
#   as a column. On [nine other tables](many_tables.ipynb), with 5 to 80 labels, its loss is
#   {glue:text}`suite_over_with_site` times that rival's. If the search has only the sites' models, the ratio is
#   {glue:text}`suite_without_rows`.
#
# Every chapter is a notebook that you can download and run without fetching any data set. Long experiments are read
# from [stored tables](reference/results.md). Wherever we quote a number from one of the papers, we say so.
