"""Algorithm 1 for learnwares in memory: cluster them, submit more, and search."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache, partial

from numpy.typing import ArrayLike

from .._util import Array, check_count, check_number, check_real
from .anchors import Node, grow, insert, pam
from .divergences import Terms, balance
from .learnwares import Learnware, Loss, check_learnwares
from .rkme import rows_for
from .scoring import projection_of, score
from .searches import Keep, certified, through_anchors


@dataclass(eq=False, repr=False)
class AnchorIndex:
    """Learnwares in clusters, each with an anchor that speaks for it. Make one with `build`.

    It holds the `learnwares` by name, and the `U` and `loss` of their divergence. `root` is the
    tree: each node has an `anchor`, and `children` or `members`. `join_within` is for `submit`.
    """

    learnwares: dict[str, Learnware]
    root: Node
    U: float
    loss: str | Loss
    join_within: float

    @classmethod
    def build(
        cls,
        learnwares: Mapping[str, Learnware],
        n_anchors: int | None = None,
        U: float | None = 1.0,
        loss: str | Loss = "squared",
        *,
        levels: int = 1,
    ) -> "AnchorIndex":
        """Eq. 6: choose anchors M by PAM, to minimise ``sum_i min_{m in M} divergence(i, m)``.

        Parameters
        ----------
        learnwares : dict of Learnware, by name
            The learnwares to cluster.
        n_anchors : int, optional
            The clusters at each split. For C learnwares it defaults to C ** (1 / (levels + 1)).
        U, loss
            As in `divergence`. ``U=None`` gives the divergence's two terms equal medians.
        levels : int
            The depth of the tree. Above 1, clusters of over `n_anchors` members are split again.
        """
        if not isinstance(learnwares, Mapping):
            raise TypeError(f"learnwares must be a dict by name; got {type(learnwares).__name__}.")
        size, levels = len(check_learnwares(learnwares.values())), check_count(levels, "levels")
        n_anchors = round(size ** (1 / (levels + 1))) if n_anchors is None else n_anchors
        ways, names = check_count(n_anchors, "n_anchors"), list(learnwares)
        terms = Terms.among(learnwares, loss)
        U = balance(*terms.between(names, names)) if U is None else U
        U, root = check_number(U, "U", allow_zero=True), Node()

        def choose(names: list[str]) -> tuple[Array, Array, Array]:
            distance, disagreement = terms.between(names, names)
            medoids = pam(divergence := U * distance + disagreement, ways)
            return medoids, distance[:, medoids], divergence[:, medoids]

        return cls(dict(learnwares), root, U, loss, grow(root, names, choose, levels, ways))

    @property
    def clusters(self) -> dict[str, list[str]]:
        """Each anchor's name, with its members' names, its own included. In a tree, the leaves'."""
        return {leaf.anchor: list(leaf.members) for leaf in self.root.leaves()}

    def submit(self, name: str, learnware: Learnware) -> str:
        """Add a learnware, as Algorithm 1's submitting stage does, and return its anchor's name.

        The `learnware` is stored under the `name`. It joins its nearest anchor if their divergence
        is at most `join_within`, and otherwise starts a cluster. `build` sets that limit to the
        largest divergence of a member from its anchor. The paper then runs PAM again; for that,
        call `build` with `learnwares`.
        """
        if name in self.learnwares:
            raise ValueError(f"The index already has a learnware named {name!r}.")
        check_learnwares([next(iter(self.learnwares.values())), learnware])
        terms = Terms.among(self.learnwares | {name: learnware}, self.loss)
        divergences = partial(terms.divergences, U=self.U)
        leaf = insert(self.root, name, divergences, terms.distances, self.join_within)[-1]
        self.learnwares[name] = learnware
        return leaf.anchor

    def search(
        self,
        criterion: Callable[[Learnware], float],
        k: int | None = None,
        n_open: int | None = None,
        *,
        threshold: float | None = None,
        per_cluster: int | None = None,
    ) -> list[str]:
        """Algorithm 1's deploying stage: the names of the best learnwares found, best first.

        It judges the anchors, and then the members of the best anchors' clusters. Algorithm 1 uses
        a threshold, and the paper's experiments use `k` and `n_open`. `per_cluster` is our own.

        Parameters
        ----------
        criterion : function
            Gives a number for a learnware, such as its `score`. Lower is better. Infinity marks a
            failure: that learnware is never kept, and if it is an anchor, its cluster is opened.
        k, n_open : int, optional
            How many learnwares to keep, and how many clusters to open at each level. The defaults
            are 6 and 3, or no limit if you give `threshold`.
        threshold : float, optional
            Keep a learnware, or open its cluster, only if its criterion is at most this.
        per_cluster : int, optional
            The most to keep from one cluster, so that near copies leave room for others.
        """
        if not callable(criterion):
            raise TypeError(f"criterion must be a function of a learnware; got {criterion!r}.")
        judge = cache(lambda n: check_real(criterion(self.learnwares[n]), f"{n!r}'s criterion"))
        leaf_of = {name: leaf for leaf in self.root.leaves() for name in leaf.members}
        keep = Keep(k, threshold, per_cluster, leaf_of.get)
        return through_anchors(self.root, judge, keep, n_open)

    def certified_search(
        self, X: ArrayLike, y: ArrayLike, k: int | None = None, *, threshold: float | None = None
    ) -> list[str]:
        """The names with the best `score` on (X, y) of all, under this index's `U` and `loss`.

        `X` and `y` are the user's rows and their labels. This search is not in the paper. Unlike
        `search`, it skips a learnware only where a lower bound proves that its score is too high.
        `k` and `threshold` are as in `search`.
        """
        held, U, keep = self.learnwares, self.U, Keep(k, threshold)
        rows = rows_for(next(iter(held.values())).spec, X)
        solved = cache(lambda name: projection_of(held[name].spec, rows))
        return certified(self.root, solved, lambda n: score(held[n], X, y, U, self.loss), U, keep)
