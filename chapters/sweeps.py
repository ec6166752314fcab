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
# # Sweeps
#
# Nearly every chapter has a cell of parameters near its top. A *sweep* runs one chapter once for each combination of
# parameter values in a grid, and gathers the results of all runs into one table.
#
# As an example, we ask how much [the paper's search](table4_results.ipynb) depends on its five settings: the weight $U$
# of the distance, the kernel's $\gamma$, the number of anchors, the size of a specification, and the number $k$ of
# learnwares kept. We use the flights, which need no download. The grid is a YAML file, which names the chapter and the
# values to try.

# %% tags=["parameters"]
values = {
    "U_factor": [0.1, 10],
    "gamma_factor": [1, 4],
    "n_anchors": [10, 150],
    "spec_size": [5, 25],
    "k": [6, 18],
}
small = False  # a few groups of three models, which take seconds to train
folder = ""  # of the other chapters; by default this one, or else the project's
scheduler = None  # a Dask scheduler's address; by default, this machine's cores

# %% tags=["hide-input", "nbval-ignore-output"]
import tempfile
from pathlib import Path

import yaml

from anchorbook import plots
from anchorbook.cache import cache_folder
from anchorbook.notebooks import sweep, sweep_plot
from anchorbook.notebooks.records import find_chapter, record
from anchorbook.notebooks.run import Run

plots.use_style()
run = Run.of("sweeps", globals())

# %% tags=["hide-input"]
chapters = find_chapter("table4_results.py", folder).parent
scratch = tempfile.TemporaryDirectory()
grid_file = Path(scratch.name, "settings.yml")
usual = {"datasets": "flights", **({"small": True} if small else {})}
content = {
    "chapter": "table4_results",
    "parameters": [usual, *(usual | {name: values[name]} for name in values)],
    "plot": ["loss/Ours-anchor/Flights", "examined/Flights/share"],
}
grid_file.write_text(
    yaml.safe_dump(content, default_flow_style=None, sort_keys=False)
)
print(grid_file.read_text())

# %% [markdown]
# That is the whole grid file. `parameters` is one block of parameters or, as here, a list of blocks. A block makes a run
# for every combination of its lists, and a single value holds for all of its runs. So our first block runs the tuned
# settings, and each of the others changes one setting. `plot` is optional, and names the results to draw. This command
# runs the sweep on all cores, and shows a progress bar:
#
# ```sh
# make sweep GRID=settings.yml
# ```
#
# It writes the table `results.csv`, the figure `results.png` and the finished notebooks to `sweeps/settings/`. The cell
# below does the same work from Python. The results for these values are stored, so it is quick. Any other value takes a
# few minutes.

# %%
grid = sweep.Grid.read(grid_file, chapters)
output = cache_folder() / "sweeps" / "settings"
results = sweep.sweep(grid, output, scheduler=scheduler, progress=False)

losses = results[results["result"] == "loss/Ours-anchor/Flights"]
shown = losses[[*values, "result", "value"]].reset_index(drop=True)
plots.show(shown.astype({"value": float}), ".3g")

# %% [markdown]
# The table is *long*: it has a column for each parameter, and a row for each run and result. Above are its rows for one
# result, the anchor search's RMSE in minutes. A dash means that the parameter kept its default. The table also has the
# number of each `run`, its `notebook`, its `status`, and the `error` if it failed. A failed run does not stop the others.
#
# A chapter saves its results with the function `record`. Each cell of a recorded table is a result too, named after the
# table, the row and the column. A chapter's prose describes its default parameters, so with other values the chapter
# says that its prose may not apply, and skips the assertions that check it.
#
# ## What the sweep found

# %% tags=["hide-input"] caption="The anchor search on the flights, with one setting changed at a time. The dashed lines are the tuned settings: U × 1, gamma × 16, 38 anchors, 100 points and k = 48. The upper row is the RMSE in minutes, and the lower one the share of the market that the search examined." alt="Ten small charts: the loss and the share examined, each against five settings, with a dashed line for the tuned settings."
sweep_plot.draw(results, grid.parameters, grid.plotted)

# %% tags=["remove-input"]
assert (results["status"] == "done").all(), (
    f"A run failed: {results['error'].max()}"
)
numbers = results.pivot(index="run", columns="result", values="value")
numbers.index = [
    "".join(f"{name}={each[name]}" for name in values if name in each) or "tuned"
    for each in grid.settings
]
loss, share = (numbers[name].astype(float) for name in grid.plotted)
record("tuned_loss", loss["tuned"], ".1f")
record("worst_loss", loss.max(), ".1f")
if run.as_written:
    over = loss / loss["tuned"]
    worst = list(over.nlargest(3).index)
    assert worst == ["k=6", "gamma_factor=1", "spec_size=5"], (
        f"{worst} hurt most."
    )
    assert list(over.index[over < 1]) == ["n_anchors=150"], "Others beat tuning."
    harmless = over[["n_anchors=10", "n_anchors=150", "spec_size=25"]]
    assert harmless.between(0.95, 1.03).all(), "They change the loss."
    for rival in ("Random subset", "From-scratch"):
        beats = numbers[f"loss/{rival}/Flights"] < loss
        assert beats.all(), f"The search beats {rival}."
    record("scratch_loss", numbers["loss/From-scratch/Flights"].iloc[0], ".1f")
    for name in ("n_anchors=10", "n_anchors=150"):
        record(f"share_{name.partition('=')[2]}", share[name], ".0%")

# %% [markdown]
# **Only more anchors do better than the tuned settings,** whose RMSE is {glue:text}`tuned_loss` minutes. Keeping only
# six learnwares hurts most, and raises it to {glue:text}`worst_loss`. Next come the default $\gamma$, and a
# specification of five points. A specification of 25 points does nearly as well as one of 100.
#
# **The number of anchors changes the cost far more than the loss.** The search examines {glue:text}`share_10` of the
# market with 10 anchors, and {glue:text}`share_150` with 150. Both losses are within 5% of the tuned one.
#
# **No setting makes the search good on the flights.** In every run, it loses to the same criterion on a random subset of
# the market, of the size that it examined. It also loses to a model trained on the user's own rows, whose RMSE is
# {glue:text}`scratch_loss`.
#
# These are means over the reported users of one data set, so a difference of a few per cent may be chance. Do not
# choose settings from such a sweep and then report the same users. [`compare`](extend.ipynb) chooses them on other users.
#
# ## One run with papermill
#
# To run a chapter just once with other parameters, call papermill, the notebook runner that a sweep uses. This example
# runs the chapter `table4_results` on the flights alone, with a small market, and writes the executed notebook to
# `out.ipynb`.
#
# ```sh
# .venv/bin/papermill chapters/table4_results.ipynb out.ipynb \
#     -p datasets flights -p small True
# ```
#
# If the run has tables to compute, it prints its progress in the terminal.
#
# papermill has three options for setting a parameter.
#
# | Option | Use it for | Example |
# |---|---|---|
# | `-p` | a number, `True`, `False` or a plain name. If the chapter expects a list, give one name, or several separated by commas | `-p datasets flights,cars` |
# | `-r` | text that must stay text. With `-p`, the name `007` would become the number 7 | `-r target 007` |
# | `-y` | a list or a mapping, written as YAML | `-y "sizes: [300, 600]"` |
#
# In a grid file, a list means one run for each of its values. So `datasets: [flights, cars]` makes two runs, with one
# data set each. For one run with both data sets, nest the list: `datasets: [[flights, cars]]`.
#
# ## Mistakes and reruns
#
# If you mistype a parameter's name, papermill itself only gives a warning, so the book checks the names. A chapter that
# you run with papermill stops with an error, and a sweep refuses to start. Here the grid says `anchors` instead of
# `n_anchors`.

# %%
grid_file.write_text("{chapter: table4_results, parameters: {anchors: [4, 8]}}")
try:
    sweep.Grid.read(grid_file, chapters)
except ValueError as error:
    print(error)

# %% [markdown]
# A sweep does not repeat a run that has already finished. So you can resume an interrupted sweep by giving the same
# command again, and if you add values to the grid, only the new combinations run. Failed runs are always tried again.
#
# A finished run is repeated only if something that it may depend on has changed: the chapter, the source code in
# `src/`, a stored table, or a file that one of its parameters names.
#
# Some chapters, such as [your own data](your_data.ipynb), write files to the folder in their parameter `output`. A
# sweep gives each run of such a chapter its own folder, so that the runs do not overwrite each other's files.
#
# ## On a cluster
#
# If you give the address of a [Dask](https://distributed.dask.org) scheduler, the sweep sends its runs to that
# scheduler's workers. Each worker needs this project's Python environment, and any data that the chapter reads. If a
# worker dies, the other workers take over its runs.
#
# ```sh
# make sweep GRID=settings.yml SCHEDULER=tcp://127.0.0.1:8786
# ```
#
# You can train a market on a cluster too. `Market.from_table(..., scheduler=address)` sends each site's training to a
# worker, and gives the same market as it would on one machine.
