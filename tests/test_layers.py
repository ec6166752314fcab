"""The folders are the architecture: each imports only from those before it."""

import ast
import re
import subprocess
import sys
from collections import Counter
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

import anchorware

SOURCE = Path(anchorware.__file__).parents[1]
LIBRARY = SOURCE / "anchorware"
PAPERS = ["core", "bounds", "transfer"]
LAYERS = [
    *("_util", *PAPERS, "_gp", "_data", "_tables", "_model", "_catalog", "_select", "_train"),
    *("_legacy", "_io", "_api", "_app", "__main__", "__init__"),
]


def imports(path):
    """The dotted names that a file imports, inside functions too, with relative ones resolved."""
    package = path.relative_to(SOURCE).parts[:-1] if path.is_relative_to(SOURCE) else ()
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (tuple(alias.name.split(".")) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            start = package[: len(package) - node.level + 1] if node.level else ()
            module = node.module.split(".") if node.module else []
            yield from ((*start, *module, alias.name) for alias in node.names)


def layer_of(path):
    return path.relative_to(LIBRARY).with_suffix("").parts[0]


def private_attributes(path):
    """Those that a file reads of other objects, and that no class in that file has."""
    tree = ast.parse(path.read_text(encoding="utf-8"))
    attributes = [node for node in ast.walk(tree) if isinstance(node, ast.Attribute)]
    own = {"_replace", "_asdict"}  # of named tuples
    own |= {node.attr for node in attributes if ast.unparse(node.value) in ("self", "cls")}
    for kind in (node for node in tree.body if isinstance(node, ast.ClassDef)):
        own |= {getattr(m, "name", None) or ast.unparse(m).partition(":")[0] for m in kind.body}
    return [
        f"{path.name}: {ast.unparse(node)}"
        for node in attributes
        if re.match("_[^_]", node.attr) and node.attr not in own
    ]


def test_every_folder_has_a_place_and_says_what_it_is_for():
    assert {layer_of(path) for path in LIBRARY.rglob("*.py")} == set(LAYERS)
    for folder in {path.parent for path in SOURCE.rglob("*.py")}:
        assert ast.get_docstring(ast.parse((folder / "__init__.py").read_text())), folder


@pytest.mark.parametrize("layer", LAYERS)
def test_a_layer_imports_only_what_earlier_ones_export(layer):
    for path in (path for path in LIBRARY.rglob("*.py") if layer_of(path) == layer):
        for name in imports(path):
            assert name[0] != "anchorbook", path
            is_public = layer == "_app" and name[-1] in (*anchorware.__all__, "__version__")
            if name[0] == "anchorware" and name[1] != layer and not is_public:
                assert name[1] in LAYERS[: LAYERS.index(layer)], (path, name)
                # The core's __init__ has only its public names, and _util's avoids pandas. The
                # entry points load as little as they can.
                is_open = name[1] in ("_util", "core") or layer.startswith("__")
                assert is_open or len(name) <= 3, f"{path} reaches past the __init__ of {name[1]}"


def files_of_the_papers():
    return [path for path in LIBRARY.rglob("*.py") if layer_of(path) in PAPERS]


def test_the_papers_import_nothing_of_ours_but_util():
    for path in files_of_the_papers():
        ours = {name[1] for name in imports(path) if name[0] == "anchorware"}
        assert ours <= {layer_of(path), "_util"}, path


@pytest.mark.parametrize("package", PAPERS)
def test_importing_a_paper_loads_nothing_else_of_ours(package):
    code = f"import sys, anchorware.{package}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    ours = {name.split(".")[1] for name in loaded if name.startswith("anchorware.")}
    assert ours == {package, "_util"}
    assert package == "transfer" or not {"pandas", "numba", "sklearn"} & set(loaded)


def test_the_papers_are_small_enough_to_read():
    lines = (path.read_text(encoding="utf-8").splitlines() for path in files_of_the_papers())
    assert sum(map(len, lines)) <= 2120


def test_chapters_use_no_private_name(root):
    for path in (root / "chapters").glob("*.py"):
        assert private_attributes(path) == []
        assert not [name for name in imports(path) if any(p.startswith("_") for p in name)], path


def test_no_file_reads_the_private_attributes_of_another(root):
    paths = [*SOURCE.rglob("*.py"), *(root / "benchmarks").rglob("*.py")]
    # These read inside torch, scikit-learn, `os` and `learnware`, which offer no other way.
    of_other_libraries = {"safe_models.py", "recipes.py", "parallel.py", "their_specifications.py"}
    assert {path.name for path in paths if private_attributes(path)} == of_other_libraries


def test_no_two_files_of_the_library_share_a_name():
    names = Counter(path.name.lstrip("_") for path in LIBRARY.rglob("*.py"))
    assert [name for name, count in names.items() if count > 1] == ["init__.py"]


def test_the_command_reaches_markets_only_through_public_calls():
    for path in (LIBRARY / "_app").glob("*.py"):
        ours = {name[1] for name in imports(path) if name[0] == "anchorware"}
        assert not ours & {"_gp", "_model", "_catalog", "_select", "_train", "_io"}, path


def test_no_files_import_each_other_in_a_circle():
    """Imports inside functions count. A name is traced to the file or package that exports it."""
    paths = {path.relative_to(SOURCE).with_suffix("").parts: path for path in LIBRARY.rglob("*.py")}
    paths = {tuple(part for part in name if part != "__init__"): p for name, p in paths.items()}
    graph = {
        module: {name if name in paths else name[:-1] for name in imports(path)} - {module}
        for module, path in paths.items()
        if len(module) > 1  # the top imports on first use
    }
    assert len(list(TopologicalSorter(graph).static_order())) > len(paths)


def test_the_book_patches_nothing():
    for path in (SOURCE / "anchorbook").rglob("*.py"):
        assert not [name for name in imports(path) if "mock" in name], path
