"""What a saved market holds, as `anchorware info` prints it."""

from collections import Counter
from collections.abc import Iterable

from .._encoding import Category
from .._market import Market
from .._models import group_of

_MOST_NAMED = 20


def site_names(market: Market) -> list[str]:
    return list(Counter(map(group_of, market._store.names())))


def description(market: Market) -> str:
    space, sites = market._space.with_all(market._store.layouts), site_names(market)
    kinds = {c.name: "text" if isinstance(c, Category) else c.kind for c in space.encoder.columns}
    facts = {
        "Task": market.task,
        "Target": _listed(space.roles[:1]),
        "Split by": _listed(space.roles[1:]),
        "Classes": _listed(market._store.labels),
        "Learnwares": f"{len(market):,}",
        "Sites": f"{len(sites):,}: {_listed(sites)}",
        "Columns": ", ".join(f"{name} ({kinds[name]})" for name in space.encoder.names),
        "Generalist": market.generalist or "none",
    }
    return "\n".join(f"{name + ':':<12}{value}" for name, value in facts.items() if value)


def _listed(names: Iterable[object]) -> str:
    texts = [str(name) for name in names]
    return ", ".join(texts[:_MOST_NAMED]) + (", and more" if len(texts) > _MOST_NAMED else "")
