"""Making LightGBM's trees fit to publish: no leaf of too few people, and no column's range.

LightGBM's own `min_data_in_leaf` will not do. It estimates a leaf's rows from their Hessians, so
it is exact only for an unweighted squared loss, and it cannot count groups.
"""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from .._util import Array, People

_TREE = re.compile(r"(?<=\n)Tree=\d+\n(.*?)\n\n", re.DOTALL)
_OF_SPLITS = ("split_feature", "split_gain", "threshold", "decision_type")


class _Node(NamedTuple):
    """A leaf or, with `children`, the tree's split number `split`.

    `few` has the people of a leaf that has too few, and is otherwise None.
    """

    value: float
    weight: float
    n_rows: int
    few: set[int] | None = None
    split: int = -1
    children: tuple["_Node", ...] = ()


def publishable(booster: Any, X: Array, people: People) -> Any:
    """A booster that was trained on the rows X of these people, with its small leaves removed."""
    import lightgbm

    # The header lists each column's least and largest value, and each tree's length in bytes.
    text = re.sub(r"tree_sizes=.*\n", "", booster.model_to_string(), count=1)
    text = re.sub(r"feature_infos=.*", "feature_infos=" + " ".join(["none"] * X.shape[1]), text)
    leaves = iter(booster.predict(X, pred_leaf=True, num_threads=1).reshape(len(X), -1).T)
    surely_enough = people.rows_that_hold(people.least)

    def pruned(tree: re.Match[str]) -> str:
        of_rows = next(leaves)
        in_doubt = np.flatnonzero(np.bincount(of_rows) < surely_enough).tolist()
        whose = {leaf: set(people.codes[of_rows == leaf].tolist()) for leaf in in_doubt}
        if not (few := {leaf: own for leaf, own in whose.items() if len(own) < people.least}):
            return tree[0]
        fields = {k: v.split() for k, _, v in (line.partition("=") for line in tree[1].split("\n"))}
        if fields["num_leaves"] == ["1"]:
            return tree[0]
        return tree[0].replace(tree[1], _written(_without(few, fields, 0, people.least), fields))

    return lightgbm.Booster(model_str=_TREE.sub(pruned, text))


def _without(
    few: Mapping[int, set[int]], fields: Mapping[str, list[str]], at: int, least: int
) -> _Node:
    """The subtree `at`, where a split that has a small leaf gives way to its other side."""
    if at < 0:  # LightGBM writes leaf number n as ~n
        own = [fields[f"leaf_{name}"][~at] for name in ("value", "weight", "count")]
        return _Node(float(own[0]), float(own[1]), int(own[2]), few.get(~at))
    left, right = (
        _without(few, fields, int(fields[side][at]), least)
        for side in ("left_child", "right_child")
    )
    weight, n_rows = left.weight + right.weight, left.n_rows + right.n_rows
    value = (left.weight * left.value + right.weight * right.value) / (weight or 1.0)
    if left.few is None and right.few is None:
        return _Node(value, weight, n_rows, None, at, (left, right))
    if left.children or right.children:
        return left if left.children else right
    both = None if left.few is None or right.few is None else left.few | right.few
    return _Node(value, weight, n_rows, both if both is not None and len(both) < least else None)


def _written(root: _Node, fields: Mapping[str, list[str]]) -> str:
    """The tree in LightGBM's text. Its splits' totals are those of the leaves that are left."""
    splits, leaves, children = list[_Node](), list[_Node](), dict[int, list[int]]()

    def number(node: _Node) -> int:
        if not node.children:
            leaves.append(node)
            return -len(leaves)
        own = len(splits)
        splits.append(node)
        children[own] = [number(child) for child in node.children]
        return own

    number(root)
    new: dict[str, list[Any]] = {"num_leaves": [len(leaves)]}
    new |= {name: [fields[name][node.split] for node in splits] for name in _OF_SPLITS}
    for side, name in enumerate(("left_child", "right_child")):
        new[name] = [children[at][side] for at in range(len(splits))]
    for kind, nodes in {"leaf": leaves, "internal": splits}.items():
        for at, name in enumerate(("value", "weight", "count")):
            new[f"{kind}_{name}"] = [node[at] for node in nodes]
    if not splits:
        new["num_cat"] = [0]
    return "\n".join(f"{name}={' '.join(map(str, own))}" for name, own in {**fields, **new}.items())
