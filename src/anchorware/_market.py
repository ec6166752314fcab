"""The market: what users call to submit learnwares and to search them."""

import hashlib
from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import partial
from itertools import count
from typing import Any

import numpy as np
import pandas as pd

from ._anchors import AnchorKeeper, Clustering
from ._arrays import Array, Seed, as_seed, check_choice, check_count, check_number
from ._divergence import Divergences
from ._encoder import Encoder, Rows, as_frame
from ._groups import available_families, split_groups, train_groups
from ._kernel import gamma_from
from ._learnware import Learnware, Model
from ._result import SearchResult
from ._rkme import RKME, check_same_space
from ._score import Examination
from ._search import Request, search
from ._store import Store
from ._targets import TASKS, check_target, loss_name
from ._threads import one_thread


class Market:
    """Learnwares that share their columns and their task, arranged under anchors.

    Parameters
    ----------
    X_reference : DataFrame or array
        A sample of rows. It fixes the columns, their scale and `gamma`, and is not kept.
    task : {"classification", "regression"}
    scale : bool
        Whether to standardise numbers for the kernel. Models always see them as given.
    gamma : float, optional
        The kernel's width; by default 4 over the median squared distance between rows.
    spec_size : int
        The most points in a specification.
    loss : {"zero-one", "squared", "absolute"}, optional
        The loss in Eq. 5 and the default for searches; zero-one or squared, by task.
    random_state : int, Generator or None

    Examples
    --------
    >>> from sklearn.linear_model import LinearRegression
    >>> x = np.linspace(0, 2, 200)[:, None]
    >>> y = np.abs(x[:, 0] - 1)
    >>> market = Market(x, task="regression", spec_size=10)
    >>> market.add(LinearRegression().fit(x[:100], y[:100]), x[:100], name="left")
    'left'
    >>> market.add(LinearRegression().fit(x[100:], y[100:]), x[100:], name="right")
    'right'
    >>> market.search(x[120::4], y[120::4], method="traversal", k=1).table["name"].tolist()
    ['right']
    """

    def __init__(
        self,
        X_reference: Any,
        task: str,
        *,
        scale: bool = True,
        gamma: float | None = None,
        spec_size: int = 100,
        loss: str | None = None,
        random_state: Seed = 0,
    ) -> None:
        self._task = check_choice(task, "task", TASKS)
        self._loss = loss_name(loss, task)
        self._seed = as_seed(random_state)
        self._encoder = Encoder(X_reference, scale)
        if gamma is None:
            gamma = gamma_from(self._encoder.rows(X_reference).encoded)
        self._gamma = check_number(gamma, "gamma")
        self._spec_size = check_count(spec_size, "spec_size")
        self._store = Store()
        self._keeper = AnchorKeeper(Divergences(self._store, self._encoder, self._loss))
        self._specs_by_rows: dict[bytes, RKME] = {}

    @classmethod
    def from_table(
        cls,
        table: pd.DataFrame,
        target: Hashable,
        split: Hashable | list[Hashable],
        task: str,
        models_per_group: int = 15,
        random_state: Seed = 0,
        *,
        families: Sequence[str] | None = None,
        n_jobs: int | None = -1,
        progress: bool = True,
    ) -> "Market":
        """Train models on each group of a table's rows, and make a market of them.

        Every column but `target` and `split` is a feature. Groups of under 20 rows are left
        out, with a warning that names them. Learnwares are named ``group/family-number``.

        Parameters
        ----------
        table : DataFrame
        target : column name
        split : column name, or a list of them
        task : {"classification", "regression"}
        models_per_group : int
            The families take turns, each in five sizes.
        random_state : int, Generator or None
        families : sequence of {"linear", "lightgbm", "mlp"}, optional
            By default all three or, where torch is not installed, the first two.
        n_jobs : int
            Worker processes; -1 uses every core. The result does not depend on it.
        progress : bool
            Whether to show a progress bar.
        """
        table = as_frame(table, "The table")
        keys = split if isinstance(split, list) else [split]
        if absent := [name for name in [target, *keys] if name not in table.columns]:
            raise ValueError(f"The table lacks the columns {absent}; it has {list(table.columns)}.")
        if target in keys:
            raise ValueError(f"{target!r} cannot be both the target and the split.")
        X = table.drop(columns=[target, *keys])
        if X.empty:
            raise ValueError("The table has no feature columns beside the target and the split.")
        check_choice(task, "task", TASKS)
        y = check_target(table[target], len(table), task, f"The target {target!r}")
        check_count(models_per_group, "models_per_group")
        families, groups = available_families(families), split_groups(table[keys])
        market = cls(X, task, random_state=random_state)
        market._stock(market._train(X, y, groups, families, models_per_group, n_jobs, progress))
        return market

    @property
    def task(self) -> str:
        """Either "classification" or "regression"."""
        return self._task

    @property
    def gamma(self) -> float:
        """The width of the kernel that all specifications share."""
        return self._gamma

    @property
    def table(self) -> pd.DataFrame:
        """One row a learnware, in order of arrival: its `name` and its cluster's `anchor`."""
        anchors = {name: leaf.anchor for leaf in self._store.root.leaves() for name in leaf.members}
        rows = [(name, anchors[name]) for name in self._store.entries]
        return pd.DataFrame(rows, columns=["name", "anchor"])

    def __len__(self) -> int:
        return len(self._store.entries)

    def __repr__(self) -> str:
        n_anchors = len(self._store.root.children)
        return f"Market({len(self)} learnwares, {n_anchors} anchors, task={self.task!r})"

    def specify(self, X: Any) -> RKME:
        """The specification of training rows, in this market's kernel space."""
        encoded = self._encoder.rows(X, "X_train").encoded
        key = hashlib.sha256(_sorted_rows(encoded).tobytes()).digest()
        if key not in self._specs_by_rows:
            self._specs_by_rows[key] = self._specifier()(encoded)
        return self._specs_by_rows[key]

    def add(
        self,
        model: Any,
        X_train: Any = None,
        name: str | None = None,
        *,
        spec: RKME | None = None,
        classes: Sequence[Any] | None = None,
    ) -> str:
        """Submit a fitted model with its training rows or their specification; return its name.

        The model joins the cluster of its nearest anchor, or founds one (Algorithm 1).

        Parameters
        ----------
        model : object
            Anything with ``predict``, a torch module, or a function of the rows.
        X_train : DataFrame or array, optional
        name : str, optional
        spec : RKME, optional
            From `specify`, in place of `X_train`.
        classes : sequence, optional
            The labels that a classifier without ``classes_`` can return, in the order of its
            output columns if it returns probabilities or, from torch, logits.
        """
        if (X_train is None) == (spec is None):
            raise ValueError("Give either X_train or spec, and not both.")
        taken = self._store.entries
        if name is None:
            name = next(n for i in count(len(self)) if (n := f"learnware-{i}") not in taken)
        if not isinstance(name, str) or not name:
            raise ValueError(f"name must be non-empty text; got {name!r}.")
        if name in taken:
            raise ValueError(f"The market already has a learnware named {name!r}.")
        if not (hasattr(model, "predict") or callable(model)):
            raise TypeError(f"A {type(model).__name__} has no `predict` and cannot be called.")
        spec = self.specify(X_train) if spec is None else spec
        check_same_space(spec, self.gamma, self._encoder.width, self._encoder.fingerprint)
        wrapped = Model(name, model, columns=self._columns_read(model, X_train))
        own_points = self._encoder.decode(spec.points)
        if self.task == "classification":
            wrapped = _with_labels(wrapped, classes, own_points)
        wrapped.raw_outputs(own_points, classify=bool(wrapped.labels))  # refuses a broken model
        self._store.put(Learnware(wrapped, spec))
        try:
            with one_thread():
                self._keeper.insert(name)
        except BaseException:
            self._keeper.remove(name)  # a refused upload leaves the market as it was
            raise
        return name

    def retire(self, name: str) -> None:
        """Remove a learnware. Results of earlier searches keep working."""
        if name not in self._store.entries:
            raise KeyError(f"The market has no learnware named {name!r}.")
        self._keeper.remove(name)

    def recluster(
        self,
        n_anchors: int | None = None,
        *,
        levels: int = 1,
        U: float | None = None,
        join_within: float | None = None,
        every: int | None = None,
    ) -> None:
        """Choose anchors afresh by PAM (Eq. 6), and keep these settings for later uploads.

        Parameters
        ----------
        n_anchors : int, optional
            Clusters at each split; by default the market's size to the power 1 / (levels + 1).
        levels : int
            The depth of the tree of anchors (appendix D). The paper's experiments use 1.
        U : float, optional
            The weight of distance in Eq. 5; by default its two terms get equal medians.
        join_within : float, optional
            An upload further than this from every anchor founds a cluster. By default, the
            largest divergence of any present member from its anchor.
        every : int, optional
            Recluster after this many uploads; by default when the market has grown by a quarter.
        """
        self._keeper.settings = Clustering(
            None if n_anchors is None else check_count(n_anchors, "n_anchors"),
            check_count(levels, "levels"),
            None if U is None else check_number(U, "U", allow_zero=True),
            None
            if join_within is None
            else check_number(join_within, "join_within", allow_zero=True),
            None if every is None else check_count(every, "every"),
        )
        with one_thread():
            self._keeper.recluster()

    def divergences(self) -> pd.DataFrame:
        """Eq. 5 for every pair of learnwares, with the U of the last clustering."""
        names = list(self._store.entries)
        values = self._keeper.divergences.between(names, names, self._keeper.U) if names else None
        return pd.DataFrame(values, index=names, columns=names)

    def search(
        self,
        X: Any,
        y: Any,
        method: str = "auto",
        *,
        k: int | None = None,
        U: float | None = None,
        threshold: float | None = None,
        n_open: int | None = None,
        loss: str | None = None,
        X_unlabelled: Any = None,
        budget: int | None = None,
        groups: Any = None,
        time: Any = None,
        random_state: Seed = 0,
    ) -> SearchResult:
        """Find the learnwares that help with the labelled rows (X, y), ready to predict.

        Parameters
        ----------
        X : DataFrame or array
        y : array
        method : str
            "auto" covers the task with few models and has nothing to tune. The paper's methods
            are "traversal" (Eq. 4 for all), "anchor" (Algorithm 1), "anchors-only", "one-best"
            and "validate" (plain loss for all). "certified" gives traversal's answer with less
            work. A method warns of an option that it does not use.
        k : int, optional
            How many learnwares to keep: 6, or all under `threshold` if that is given.
        U : float, optional
            The weight of distance in Eq. 4; by default the top anchors' terms get equal medians.
        threshold : float, optional
            Keep learnwares, and open clusters, whose criterion is at most this.
        n_open : int, optional
            How many clusters to open at each level: 3, or all under `threshold` if that is given.
        loss : {"zero-one", "squared", "absolute"}, optional
            "auto" fits its mixtures by squared error, and reports in this loss.
        X_unlabelled : DataFrame or array, optional
            More of the user's rows, which help "auto" to match specifications.
        budget : int, optional
            The most models that "auto" runs; by default 5% of the market, within 40 to 100.
        groups : array, optional
            A value for each row. "auto" cross-validates with equal values kept together.
        time : array, optional
            A date or number for each row. "auto" then validates only on later rows.
        random_state : int, Generator or None
        """
        request = Request(
            method,
            k,
            U,
            threshold,
            n_open,
            X_unlabelled,
            budget,
            groups,
            time,
            as_seed(random_state),
        )
        with one_thread():
            return search(self._examine(X, y, loss), self._encoder, request)

    def _examine(self, X: Any, y: Any, loss: str | None = None) -> Examination:
        if not len(self):
            raise ValueError("The market is empty: add a learnware before searching.")
        rows = self._encoder.rows(X)
        target = check_target(y, len(rows), self.task)
        loss = self._loss if loss is None else loss_name(loss, self.task)
        return Examination(
            self._store, rows, target, self.gamma, loss, self.task == "classification"
        )

    def _specifier(self) -> partial[RKME]:
        """What a worker needs to make specifications, without the whole market."""
        return partial(_specify, self._spec_size, self.gamma, self._seed, self._encoder.fingerprint)

    def _train(
        self,
        X: pd.DataFrame,
        y: Array,
        groups: dict[str, Array],
        families: Sequence[str],
        models_per_group: int,
        n_jobs: int | None,
        progress: bool,
    ) -> list[Learnware]:
        encoded = self._encoder.rows(X).encoded
        return train_groups(
            {name: (encoded[rows], y[rows]) for name, rows in groups.items()},
            self._specifier(),
            classify=self.task == "classification",
            families=families,
            models_per_group=models_per_group,
            seed=self._seed,
            n_jobs=n_jobs,
            progress=progress,
        )

    def _stock(self, learnwares: Sequence[Learnware]) -> None:
        """Take many learnwares at once, and cluster only at the end."""
        for learnware in learnwares:
            self._store.put(learnware)
        with one_thread():
            self._keeper.recluster()

    def _columns_read(self, model: Any, X_train: Any) -> tuple[Hashable, ...] | None:
        """The market's columns as the model was trained on them, if that differs."""
        names = self._encoder.names
        for columns in (getattr(model, "feature_names_in_", ()), getattr(X_train, "columns", ())):
            if self._encoder.named and len(columns) and set(columns) <= set(names):
                return None if list(columns) == names else tuple(columns)
        return None


def _sorted_rows(encoded: Array) -> Array:
    return encoded[np.lexsort(encoded.T)]


def _specify(size: int, gamma: float, seed: int, fingerprint: str | None, encoded: Array) -> RKME:
    # Sorted, so that the same rows in any order get the same specification.
    return replace(RKME.fit(_sorted_rows(encoded), size, gamma, seed), fingerprint=fingerprint)


def _with_labels(model: Model, classes: Sequence[Any] | None, own_points: Rows) -> Model:
    """Record which classes a classifier knows: as told, as it says, or as it shows."""
    labels = getattr(model.fitted, "classes_", None) if classes is None else classes
    if labels is None:
        raw = model.raw_outputs(own_points, classify=True)
        labels = pd.unique(raw) if raw.ndim == 1 else range(raw.shape[1])
    return replace(model, labels=tuple(labels))
