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
# # Words, dates and images
#
# A market can also use product codes, descriptions, dates and photos. This chapter gives a small example of each kind,
# and then measures the default search on larger tables. [A reference page](reference/columns.md) says how each kind of
# column is turned into features.

# %% tags=["parameters"]
datasets = ["clothing_reviews", "product_reviews", "till_lines", "photos"]
draws = 2
recompute = False  # run the experiment, even if its tables are stored

# %% tags=["hide-input"]
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image
from sklearn.datasets import load_digits

import anchorware as aw
from anchorbook import plots
from anchorbook.content import rivals, stages
from anchorbook.content.tables import till_lines
from anchorbook.evaluation.methods import LocalProcess, LocalRivals, Searches
from anchorbook.evaluation.scenario import Trial
from anchorbook.evaluation.sites import MODELS_ONLY, WITH_ROWS, PooledRivals
from anchorbook.evaluation.users import REPORTED
from anchorbook.notebooks.execution import as_list
from anchorbook.notebooks.records import record
from anchorbook.notebooks.run import Run
from anchorbook.suite import summary
from anchorbook.suite.tables import SuiteTable

plots.use_style()
datasets = as_list(datasets)
warnings.filterwarnings("ignore", "The models predict well below 0")
quick = dict(models_per_group=1, families=["lightgbm"], n_jobs=1, progress=False)

# %% [markdown]
# ## Products and their descriptions
#
# A *till line* is one line of a grocer's receipt, and we want to predict the amount paid. The market is trained on
# three stores, and predicts for a fourth that has no labels. We build it three times: with only the quantity, then also
# with the product's type, and then also with its description in words.

# %% tags=["nbval-ignore-output"]
lines = till_lines().sample(frac=1, random_state=0).groupby("site").head(3000)
stores = sorted(lines["site"].unique())[:4]
known, new = (
    lines[lines["site"].isin(stores[1:])],
    lines[lines["site"] == stores[0]],
)

errors = []
for count in (1, 2, 3):
    columns = ["quantity", "product_type", "description"][:count]
    table = known[[*columns, "site", "y"]]
    market = aw.Market.from_table(table, "y", "site", "regression", **quick)
    predicted = market.search(new[columns]).predict(new)
    errors.append(np.abs(predicted - new["y"]).mean())
    print(f"With {columns[-1]}: off by ${errors[-1]:.2f} on average")
assert errors[0] > errors[1] > errors[2], "A column does not help."

# %% [markdown]
# ## A date
#
# This example predicts the daily riders at a new train station in Chicago, from 20 labelled days. The only feature is
# the date, from which the market [derives the weekday and the season](reference/columns.md#dates). The three days that
# the search overestimates most were all public holidays.

# %% tags=["hide-input", "nbval-ignore-output"] caption="Predicted against true daily riders on a new station's test days, from the date alone. On the dashed line the two agree. The search tells weekdays from weekends. It knows no holidays, so it overestimates some of them, and it underestimates a few other weekdays by as much." alt="Predicted against true riders. Weekends form a cloud at the lower left and weekdays one at the upper right, both near the diagonal. A few weekdays lie far above it on the left."
riders = stages.RidersByDate()
known = riders.data.known[["date", "site", "y"]]
market = aw.Market.from_table(known, "y", "site", "regression", **quick)
station = Trial(riders, riders.users(REPORTED)[0], n_labels=20)
found = market.search(station.X, station.y)
tested = station.tested.assign(predicted=found.predict(station.X_test))

figure, (axis,) = plots.panels(height=3.2)
is_weekend = tested["date"].dt.dayofweek >= 5
for name, days, mark in [
    ("weekdays", ~is_weekend, "o"),
    ("weekends", is_weekend, "^"),
]:
    axis.plot(
        *tested.loc[days, ["y", "predicted"]].T.to_numpy(), mark, ms=3, label=name
    )
axis.axline((0, 0), slope=1, ls="--", lw=0.8, color=plots.BLACK)
axis.set(
    xlabel="true riders, in thousands", ylabel="predicted riders, in thousands"
)
plots.legend_below(figure)

# %% tags=["hide-input", "nbval-ignore-output"]
missed = (tested["predicted"] - tested["y"]).nlargest(3).index
assert not is_weekend[missed].any(), "A weekend is missed most."
print(
    "Most overestimated:",
    ", ".join(tested["date"][missed].dt.strftime("%d %B %Y")),
)

# %% [markdown]
# ## Images
#
# The argument `embed` says how to turn a column of texts or image paths into vectors, called *embeddings*. You would
# usually give it the name of a pretrained model, such as `facebook/dinov2-small`. To avoid a download, this example
# gives it a function that returns an image's pixels. We divide 800 of scikit-learn's handwritten digits into four
# sites, of which one is a user with no labels.


# %% tags=["nbval-ignore-output"]
def pixels(paths):
    return [np.asarray(Image.open(path)).ravel() for path in paths]


digits = load_digits()
with tempfile.TemporaryDirectory() as folder:
    paths = [str(Path(folder, f"{number}.png")) for number in range(800)]
    for path, image in zip(paths, digits.images, strict=False):
        Image.fromarray(image.astype(np.uint8)).save(path)
    table = pd.DataFrame({"image": paths, "digit": digits.target[:800]})
    known, new = table[:600].assign(site=np.arange(600) // 200), table[600:]

    market = aw.Market.from_table(
        known, "digit", "site", "classification", embed={"image": pixels}, **quick
    )
    read = market.search(new[["image"]]).predict(new)
is_right = read == new["digit"].to_numpy()
print(f"{is_right.mean():.0%} of the new site's digits are read correctly")

# %% tags=["hide-input", "nbval-ignore-output"] caption="Four of the user's digits that were classified correctly (top), and four that were not (bottom). Each title gives the predicted digit and then the true one." alt="Eight coarse images of handwritten digits in two rows."
chosen = [*np.flatnonzero(is_right)[:4], *np.flatnonzero(~is_right)[:4]]
figure, axes = plots.plt.subplots(2, 4, figsize=(4.6, 2.8))
for axis, at in zip(axes.ravel(), chosen, strict=True):
    axis.imshow(digits.images[600 + at], cmap="gray_r")
    axis.set_title(f"{read[at]}, truly {digits.target[600 + at]}", fontsize=10)
    axis.axis("off")
plots.plt.show()

# %% [markdown]
# ## The experiment
#
# | [Data](reference/data.md) | Sites | Target and loss | Features | Limit on a known site's rows |
# |---|---|---|---|---|
# | Clothing reviews | kinds of garment | the review's rating; RMSE | the review's text, its title and the writer's age | 2,000 |
# | Product reviews | 16 domains, such as books | whether the review is positive; log loss | the review's text | 1,000 |
# | Till lines | 16 stores | the amount paid, leaving out fuel; RMSE | the quantity, and the product's department, brand, type and description | 3,000 |
# | Photos | the people who took the photos | which of 17 kinds of garment is shown; log loss | the photo at 112 pixels, embedded by DINOv2 small | 1,000 |
#
# The experiment follows [that of the eighteen tables](many_tables.ipynb#the-experiment). In each data set, five sites
# are the reported users, and two more were set aside for tuning. We sample their labelled rows twice.
#
# The pooled rivals are a linear model and LightGBM, trained on all known sites' rows. They read a text as the TF-IDF
# weights of its words and pairs of words, and a photo as the same embedding that the search uses. When the users have
# labels, these rivals are trained again with them, and with the site as a column. "Local" is the best of the local
# models.

# %% tags=["hide-input", "nbval-ignore-output"]
run = Run.of("text_and_images", globals())

# %% [markdown]
# The first column is the loss of the [search with rows](prior.ipynb#the-mean), whose market was trained on the known
# sites' rows. Each other column divides that by a rival's, so a ratio under 1 means that the search is better. A dash
# means that the rival was not run.

# %% tags=["hide-input"]
LOCAL = "Local"
if datasets:
    local = run.table(LocalRivals, LocalProcess)
    local = local.assign(variant=local["method"], method=LOCAL)
    rest = run.table(Searches, PooledRivals, stages.PlainReuse)
    rows = pd.concat([local, rest], ignore_index=True).query(
        "dataset in @datasets"
    )
    loss = summary.losses(rows).sort_index()
    others = loss.reindex(columns=[rivals.LINEAR, rivals.TREES, LOCAL])
    over = others.rdiv(loss[WITH_ROWS], axis=0)
    with_rows = pd.concat([loss[WITH_ROWS].rename("loss"), over], axis=1)
    titled = with_rows.rename(
        columns={
            "loss": "Search's loss",
            **{name: f"Search / {name}" for name in over},
        }
    )
    plots.show(titled.rename(index="{} labels".format, level="labels"), ".2f")
    record("with_rows", with_rows.reset_index())
if run.as_written:
    of_words = over.drop("Photos")
    assert (of_words.drop(columns=LOCAL) < 1.02).all(axis=None), (
        "A pooled model wins."
    )
    assert of_words[LOCAL].max() < 0.85, "Training locally comes near."
    assert (over.loc["Photos", rivals.LINEAR] > 1).all(), (
        "The search wins on photos."
    )
    by_labels = loss[WITH_ROWS].drop("Photos").unstack("labels")
    assert (by_labels[80] / by_labels[0] - 1).abs().max() < 0.04, "Labels matter."

# %% [markdown]
# **With words, the search with rows is about as good as the better pooled rival**, and far better than training
# locally. Its lead on the till lines is partly due to a weak rival, since a linear model cannot multiply a price by a
# quantity.
#
# **On the photos, the pooled linear model is better.** It is not bound by
# [the rule of ten rows](sharing.ipynb#the-rule-of-ten-rows), which costs much here. Most people took only a few photos
# of each kind of garment, so their models may not name those kinds.
#
# ### Without anyone's rows
#
# Now the market has only the sites' models and specifications. The table divides the search's loss by that of two
# simpler ways to reuse the same models. The best single model is chosen in hindsight, on the user's test rows.

# %% tags=["hide-input"]
if datasets:
    first = summary.losses(rows[rows["draw"] == 0]).sort_index()
    plain = first.xs(0, level="labels")[[stages.SINGLE, stages.AVERAGE]]
    models_only = plain.rdiv(first[MODELS_ONLY], axis=0, level="data")
    titled = models_only.add_prefix("Search / ")
    titled = titled.rename(index="{} labels".format, level="labels")
    plots.show(titled, ".2f")
    record("models_only", models_only.reset_index())
if run.as_written:
    wins = (models_only < 1).all(axis=1).unstack("labels")
    clothing = models_only.loc["Clothing reviews"]
    assert (clothing[stages.AVERAGE] < 1).all(), "The average wins on clothing."
    assert ((clothing[stages.SINGLE] - 1).abs() < 0.04).all(), (
        "No tie on clothing."
    )
    assert wins.loc["Photos", [20, 80]].all(), "Labels do not help on photos."
    assert models_only.loc["Photos", 0].max() > 1.2, (
        "No photo's model is far ahead."
    )
    reviews, tills = (
        models_only.loc["Product reviews"],
        models_only.loc["Till lines"],
    )
    assert reviews.loc[0].min() > 1 > reviews.loc[80].max(), (
        "Labels do not tip it."
    )
    assert (tills.loc[[20, 80]] > 1.05).all(axis=None), (
        "It keeps up on till lines."
    )
    on_tills = first.loc["Till lines", MODELS_ONLY]
    assert on_tills[20] > on_tills[0], "Twenty labels help."

# %% [markdown]
# **Without rows, the search is no clear gain over these simple rivals.** It roughly ties on the reviews, and is behind
# on the till lines. On the photos it is far ahead with labels, and far behind with none. A market with words or images
# [cannot learn a prior from its models alone](reference/columns.md#without-pooled-rows), so the search trusts a few
# labels too much. On the till lines, its loss is higher with 20 labels than with none.
#
# ### A date in place of four columns
#
# Should you split a date into parts yourself? Here is the RMSE of the search with rows on Chicago's riders, in
# thousands, with the date in either form.

# %% tags=["hide-input"]
ONLY_DATE, FOUR_COLUMNS = "only the date", "year, month, day and weekday"
calendar = pd.concat(
    run.table(kind).assign(data=name)
    for name, kind in {
        ONLY_DATE: stages.RidersByDate,
        FOUR_COLUMNS: SuiteTable,
    }.items()
)
calendar = calendar.query("method == @WITH_ROWS and draw < @draws")
by_columns = summary.losses(calendar)[WITH_ROWS].unstack("labels")
plots.show(by_columns.rename(columns="{} labels".format))
lost = by_columns.loc[ONLY_DATE] / by_columns.loc[FOUR_COLUMNS] - 1
record("largest_gap", lost.abs().max(), ".0%", abs=0.05)
if run.as_written:
    assert lost.min() < 0 < lost.max(), "One way is always better."

# %% [markdown]
# Neither way is better with every number of labels, and they differ by {glue:text}`largest_gap` at most.
