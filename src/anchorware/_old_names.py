"""Pickles name a class by its module, so the modules that releases had must still import."""

import sys
from importlib import import_module

# Each module that held a class in version 0.1, such as `anchorware._rkme`, by its folder now.
# `auto` must go on importing Outcome, which was pickled under its name.
_MOVED_TO = {
    "_maths": ("rkme",),
    "_encoding": ("columns", "encoder", "targets"),
    "_models": ("learnware", "space", "zoo"),
    "_index": ("anchors", "clustering", "divergence", "store"),
    "_reuse": ("blend", "cover", "local", "selector"),
    "_search": ("auto", "predictor", "result"),
}


def keep_old_modules_importable() -> None:
    for folder, modules in _MOVED_TO.items():
        for module in modules:
            sys.modules[f"anchorware._{module}"] = import_module(f"anchorware.{folder}.{module}")
