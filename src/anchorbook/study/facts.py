"""Table 2: the size of each market, and of its clusters."""

from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from ..evaluation.loop import ScenarioStage
from ..evaluation.users import REPORTED, TUNING
from ..stages.stage import Rows
from .markets import Study
from .users import MIXED, WITHHELD


@dataclass(frozen=True)
class Facts(ScenarioStage[Study]):
    """One row: the data used, and counts of its learnwares, users and labels."""

    name, version, unit = "facts", 3, ()

    def tasks(self, *needed: pd.DataFrame) -> Sequence[None]:
        return [None]

    def rows(self, task: None, *needed: pd.DataFrame) -> Rows:
        study = self.scenario
        data, market, users = study.data, study.market(), study.users(REPORTED)
        n_labels = [len(user.draw(0)) for user in users]
        facts = {
            "data used": data.source,
            "loss": data.metric,
            "features": ", ".join(data.features),
            "training rows": len(data.known),
            "learnwares": len(market),
            "anchors": market.table["anchor"].nunique(),
            "mixed users": sum(user.kind == MIXED for user in users),
            "withheld users": sum(user.kind == WITHHELD for user in users),
            "tuning users": len(study.users(TUNING)),
            "fewest labels": min(n_labels),
            "most labels": max(n_labels),
        }
        return [facts]


@dataclass(frozen=True)
class Clusters(ScenarioStage[Study]):
    """One row a cluster, the largest first."""

    name, version, unit = "clusters", 3, ()

    def tasks(self, *needed: pd.DataFrame) -> Sequence[None]:
        return [None]

    def rows(self, task: None, *needed: pd.DataFrame) -> Rows:
        sizes = self.scenario.market().table["anchor"].value_counts()
        return [{"cluster": rank, "learnwares": size} for rank, size in enumerate(sizes, 1)]
