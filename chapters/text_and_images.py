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
# Real tables hold more than numbers: they have product codes, descriptions, dates and photos. A market can use such
# columns too. This chapter first gives small examples with words, with a date and with images. It then measures the
# default search on larger tables of those kinds. [A reference page](reference/columns.md) says exactly how each kind of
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
# A *till line* is one line of a grocer's receipt: a product, its quantity and the amount paid. We want to predict the
# amount, which depends on which of thousands of products was bought. The market below is trained on three stores, and
# predicts for a fourth store that has no labels.
#
# We build the market three times. The first market has only the quantity. The second also has the product's type, which
# is a category with many values. The third also has a description of the product in words. The code prints each
# market's mean absolute error at the fourth store. To save time, the options in `quick` train only one LightGBM model
# for each store.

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
# Each added column lowers the error. The market's models are LightGBM trees, which cope badly with one feature for each
# word. So the library first fits a linear model to the words, and gives that model's prediction to the trees as one
# more feature.
#
# For the table below, we keep one of the fourth store's lines for each description. It shows the third market's three
# best predictions on those lines, and then its three worst. `quantity` is the number of items bought, `paid` is the
# true amount in dollars, and `predicted` is the market's prediction of it. In each of the worst lines, either the true
# or the predicted amount is over three times the store's average. A description says what kind of item was bought, but
# little about how expensive it is.

# %% tags=["hide-input", "nbval-ignore-output"]
shown = new[["description", "quantity"]].assign(
    paid=new["y"], predicted=predicted
)
shown = shown.drop_duplicates("description").set_index("description")
by_error = np.argsort(np.abs(shown["paid"] - shown["predicted"]).to_numpy())
examples = shown.iloc[[*by_error[:3], *by_error[-3:]]]
plots.show(examples.rename(index=str.capitalize))
larger = examples[["paid", "predicted"]].max(axis=1)
assert (larger[3:] > 3 * new["y"].mean()).all(), "A cheap item is worst."

# %% [markdown]
# ## A date
#
# This example predicts the daily number of riders at a train station in Chicago, where each station is a site. The
# stations have far fewer riders at weekends. The only feature is the date, from which the market
# [derives the weekday and the season](reference/columns.md#dates) by itself. The user is a new station that has labels
# for 20 random days. Below the figure are the three days that the search overestimates most, all of which were public
# holidays.

# %% tags=["hide-input", "nbval-ignore-output"] caption="Predicted against true daily riders on a new station's test days, from the date alone. On the dashed line the two agree. The search tells weekdays from weekends, but it misses holidays: those are the weekdays far above the line, which have as few riders as a weekend." alt="Predicted against true riders. Weekends form a cloud at the lower left and weekdays one at the upper right, both near the diagonal. A few weekdays lie far above it on the left."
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
axis.set(xlabel="true riders, in thousands", ylabel="predicted riders")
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
# gives it a function that returns an image's pixels.
#
# The images are 800 of scikit-learn's handwritten digits. They do not come from different sites, so we divide them into
# four sites of 200 images. The market is trained on three of those sites, and the fourth is a user with no labels.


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
# We measure the search on four data sets. Three have columns of words, and one has photos. The loss is the root mean
# squared error (RMSE) for a numeric target, and the log loss for classes.
#
# | [Data](reference/data.md) | Sites | Target and loss | Features | Most rows from one known site |
# |---|---|---|---|---|
# | Clothing reviews | kinds of garment | the review's rating; RMSE | the review's text, its title and the writer's age | 2,000 |
# | Product reviews | 16 domains, such as books | whether the review is positive; log loss | the review's text | 1,000 |
# | Till lines | 16 stores | the amount paid, leaving out fuel; RMSE | the quantity, and the product's department, brand, type and description | 3,000 |
# | Photos | the people who took the photos | which of 17 kinds of garment is shown; log loss | the photo at 112 pixels, embedded by the pretrained model DINOv2 small | 1,000 |
#
# In each data set, five sites are the [reported users](table2_markets.ipynb#the-users), whose results we show. Two more
# are [tuning users](table2_markets.ipynb#the-users), which were set aside for choosing the search's settings. The
# remaining sites are the *known sites*, and each of them gives the market one linear model and one LightGBM model. The
# table's last column is the limit on the training rows that we take from each known site.
#
# A user has 0, 20 or 80 labelled rows, and is tested on up to 500 other rows. The search also sees the features of
# those test rows. With 20 or 80 labels, we sample the labelled rows twice, and call each sample a *draw*. Every loss
# below is a geometric mean over the users and draws.
#
# The search has three rivals:
#
# Pooled linear
# : This is a ridge or logistic regression that is trained on all the known sites' rows. It reads a text as the TF-IDF
#   weights of its words and pairs of words. It reads a photo as the same embedding that the search uses.
#
# Pooled LightGBM
# : This is LightGBM, trained on the same rows and TF-IDF weights. We do not run it on the photos.
#
# Local
# : This is trained on the user's labelled rows alone. Its variants are a constant, ridge regression, a random forest,
#   LightGBM and a Gaussian process, on the same features as the search.
#
# The hyperparameters of both pooled rivals are tuned on held-out known sites. When the users have labels, the pooled
# rivals are trained again with the labelled rows of all five users added, and with the site as a column. Where a rival
# has several variants, we report the best one for each data set and number of labels. That is a choice in hindsight,
# which favours the rivals.

# %% tags=["hide-input", "nbval-ignore-output"]
run = Run.of("text_and_images", globals())

# %% [markdown]
# In the first table of results, the market has the known sites' rows, as the pooled rivals do. It uses them to train
# its *generalist*, one model of all the sites, and to learn [its prior](prior.ipynb).
#
# The table has a row for each data set and number of labels. The first column is the search's loss. Each other column
# is the search's loss divided by that rival's, so a figure under 1 means that the search is better. A dash means that
# the rival was not run.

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
    titled = with_rows.rename(columns={"loss": "Search's loss"})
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
# **On the three data sets with words, the search is at least as good as the better pooled rival**, and far better than
# training locally. Labels change its loss little there, since a word means much the same at every site. Its lead on the
# till lines is partly due to a weak rival: the amount paid is a price times a quantity, and a linear model cannot
# represent that product.
#
# **On the photos, the pooled logistic regression is better than the search**, with any number of labels. That rival
# is not bound by [the rule of ten rows](sharing.ipynb#the-rule-of-ten-rows), which costs much here. Most people took
# only a few photos of each kind of garment, so their models may not name those kinds. A person with no kind of ten
# photos is left out altogether.
#
# ### Without anyone's rows
#
# If the known sites keep their rows private, the market has only their models and specifications. We build such a
# market with `pooled=False`, and compare its search with two simpler ways to reuse the same models:
#
# - "Best single model" is the one model that has the least loss on a user's test rows. It is chosen in hindsight, which
#   no real user could do.
# - "Average of all models" is the unweighted mean of all the models' predictions.
#
# Neither rival is trained on the user's labels, so we measure each once, on the test rows of the first draw. This table
# therefore uses only that draw for the search too. Each figure is again the search's loss divided by the rival's.

# %% tags=["hide-input"]
if datasets:
    first = summary.losses(rows[rows["draw"] == 0]).sort_index()
    plain = first.xs(0, level="labels")[[stages.SINGLE, stages.AVERAGE]]
    models_only = plain.rdiv(first[MODELS_ONLY], axis=0, level="data")
    titled = models_only.rename(index="{} labels".format, level="labels")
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
# **Without the sites' rows, the search gains little over these simple rivals**, except on the photos with labels.
#
# - On the clothing reviews, it beats the average of all models. It is within 4% of the best single model.
# - On the photos, it beats both rivals once it has labels. With no labels, it is far behind the best single model.
# - On the product reviews, it is behind both rivals with no labels, and ahead of both with 80.
# - On the till lines, it is more than 5% behind both once it has labels.
#
# A market with words or images [cannot learn a prior from its models alone](reference/columns.md#without-pooled-rows).
# So the search does not know that the sites are alike, and it trusts a few labels too much. On the till lines,
# its loss is higher with 20 labels than with none.
#
# ### A date in place of four columns
#
# Does it matter whether you split a date into parts yourself? The table of Chicago's riders is one of
# [the eighteen tables](many_tables.ipynb), and there it has four features: the year, month, day and weekday. We run the
# search once with those four columns, and once with a single date column in their place. The table gives its RMSE in
# thousands of riders, with a column for each number of labels.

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
# Neither way is better with every number of labels, and their RMSEs differ by {glue:text}`largest_gap` at most. So you
# do not have to split a date into parts.
#
# ## How `learnware` does it
#
# The Python package `learnware` has a separate kind of specification for each kind of data. For text, it embeds each
# document with a multilingual MiniLM model, and then reduces those vectors to a few weighted points, as it does with a
# table's rows. For images, it optimises a few synthetic images to stand in for the real ones, under a kernel that it
# computes with random convolutional networks. That is too slow without a GPU, so we did not run it.
#
# Anchorware instead treats a text or an image as one more column of a table, and one specification describes all the
# columns together.
