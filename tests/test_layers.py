"""Imports point one way: mathematics, learnwares, search, storage, the market, experiments."""

from graphlib import TopologicalSorter

from anchorware.experiments.cache import PACKAGE, _parse

MATHEMATICS = {"_arrays", "_atomic", "_threads", "_kernel", "_simplex", "_reduction", "_privacy"}
MATHEMATICS |= {"_rkme", "bounds"}


def name_of(path):
    return path.relative_to(PACKAGE).with_suffix("").as_posix()


IMPORTS = {name_of(path): set(map(name_of, _parse(path)[1])) for path in PACKAGE.rglob("*.py")}


def importers(prefix):
    return {name for name, used in IMPORTS.items() if any(u.startswith(prefix) for u in used)}


def test_no_import_goes_round_in_a_circle():
    order = list(TopologicalSorter(IMPORTS).static_order())
    assert order.index("_kernel") < order.index("_learnware") < order.index("_market")


def test_mathematics_imports_only_mathematics():
    assert set().union(*(IMPORTS[name] for name in MATHEMATICS)) <= MATHEMATICS


def test_the_library_needs_no_experiment_and_the_market_is_its_top():
    experiments = {name for name in IMPORTS if name.startswith("experiments/")}
    assert importers("experiments/") <= experiments
    assert importers("_market") - experiments == {"__init__", "_estimators"}
