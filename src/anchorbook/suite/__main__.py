"""`make suite`: measure the present search beside the stored rivals. Nothing is stored."""

import argparse

import pandas as pd

from ..catalogue import stages_of
from ..evaluation.methods import LocalProcess, Searches
from ..evaluation.sites import WITH_ROWS
from ..notebooks.records import PROJECT
from ..stages.gathering import gather
from ..stages.tables import Results
from . import summary
from .tables import DRAWS, RECIPES


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", help=f"any of {', '.join(RECIPES)}")
    names = tuple(parser.parse_args().tables or RECIPES)
    try:
        stages = stages_of("many_tables", {"tables": names, "draws": DRAWS})
    except ValueError as error:
        parser.error(str(error))
    results = Results(PROJECT / "chapters" / "results")
    gathered = gather(stages, results, lambda stage: isinstance(stage, Searches | LocalProcess))
    tables = {stage: table.assign(**stage.labels) for stage, table, _ in gathered}

    rows = pd.concat([tables[stage] for stage in stages], ignore_index=True)
    loss = summary.losses(rows)
    ratios = summary.over_best_rival(loss)
    ratios.loc["geometric mean"] = summary.geometric_mean(ratios)
    ours = rows[rows["method"] == WITH_ROWS].astype({"labels": int})
    shown = {
        "The search's loss": loss[WITH_ROWS].unstack("labels").loc[list(names)],
        "Over each table's best rival": ratios,
        "Over each other method": summary.over_each_rival(loss),
        "Coverage of 90% intervals": ours.pivot_table("covered", "data", "labels", sort=False),
    }
    for title, table in shown.items():
        print(f"\n{title}\n{table.to_string(float_format='{:.4g}'.format)}")


if __name__ == "__main__":
    main()
