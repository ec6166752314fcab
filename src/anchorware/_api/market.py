"""The market: what users call to submit learnwares and to search them."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace as changed
from os import PathLike
from pathlib import Path
from threading import Lock
from typing import Any

import pandas as pd
from cachetools import LRUCache

from .. import _train
from .._catalog import (
    SPEC_SIZE,
    Branch,
    Catalogue,
    Clustering,
    Divergences,
    Learnware,
    Site,
    Space,
    as_branch,
    as_tags,
    find_anchors,
    recluster,
)
from .._data import (
    TASKS,
    Dataset,
    Roles,
    Schema,
    as_frame,
    as_pandas,
    as_trained_on,
    loss_name,
    outlying_cells,
    text_doubts,
    warn_of,
)
from .._io import History, attributes_but, market_from, market_state, write_package
from .._model import External, innermost
from .._select import Routed, align, by_owner, checked_options, known_site
from .._train import Plan, Submission, Training
from .._util import (
    MIN_ROWS,
    Array,
    Seed,
    as_seed,
    check_choice,
    check_count,
    check_number,
    counted,
    one_thread,
)
from ..core import RKME
from ..core.kernels import gamma_from
from .backtesting import backtest_at_site
from .contribution import Contribution, offer_in
from .descriptions import columns_table, roles_of
from .market_prior import MarketPrior, market_prior
from .market_view import MarketView
from .predictor import Predictor, model_of
from .result import SearchResult
from .searching import is_a_fit, search
from .standings import Backtest

_RECENT_SPECS, _MOST_NAMED = 256, 20
_MOST_IN_DIVERGENCES = 10_000


class Market:
    """A searchable collection of learnwares for one task. They may read different columns.

    Parameters
    ----------
    X_reference : DataFrame or array
        A sample of rows, which sets the market's initial columns, their scaling and the default
        `gamma`. The market does not keep the rows.
    task : {"classification", "regression"}
        Whether the target holds classes or numbers.
    scale : bool
        Whether to standardise numbers for the kernel. Models always see them as given.
    gamma : float, optional
        The kernel is ``exp(-gamma * |x - z|**2)``. By default gamma is 4 over the median squared
        distance between rows.
    spec_size : int
        The most points in a specification.
    loss : {"zero-one", "log", "brier", "squared", "absolute"}, optional
        The default loss of searches. By default it is "zero-one" for classification and "squared"
        for regression. The divergence between learnwares (Eq. 5) uses it too for regression, and
        always uses "zero-one" for classification.
    random_state : int, Generator or None
        Seeds the random choices, so that the same call gives the same result.
    embed : dict, optional
        As in `from_table`. Models that you `add` still get the original texts or paths, not their
        embeddings.
    min_rows : int
        No specification, range or category that the market publishes rests on fewer rows than this.
        A model that you `add` is stored as it is.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.linear_model import LinearRegression
    >>> x = np.linspace(0, 2, 200)[:, None]
    >>> y = np.abs(x[:, 0] - 1)
    >>> market = Market(x, task="regression", spec_size=10)
    >>> for name, rows in {"left": slice(100), "right": slice(100, 200)}.items():
    ...     _ = market.add(LinearRegression().fit(x[rows], y[rows]), x[rows], name)
    >>> found = market.search(x[120::4], y[120::4], method="traversal", k=1)
    >>> found.table["name"].tolist()
    ['right']
    """

    __module__ = "anchorware"  # so that a pickle names the class as users do
    _catalogue: Catalogue
    _history: History

    def __init__(
        self,
        X_reference: Any,
        task: str,
        *,
        scale: bool = True,
        gamma: float | None = None,
        spec_size: int = SPEC_SIZE,
        loss: str | None = None,
        random_state: Seed = 0,
        embed: Mapping[Any, Any] | None = None,
        min_rows: int = MIN_ROWS,
    ) -> None:
        loss = loss_name(loss, check_choice(task, "task", TASKS))
        X_reference = as_pandas(X_reference)
        schema = Schema.of(X_reference, scale, embed, check_count(min_rows, "min_rows"))
        rows = Dataset.read(schema, X_reference)
        warn_of(outlying_cells(rows) + text_doubts(rows.frame))
        gamma = check_number(gamma_from(rows.X) if gamma is None else gamma, "gamma")
        settings = gamma, check_count(spec_size, "spec_size"), as_seed(random_state)
        space = Space(task, loss, schema, *settings, tuple(schema.names), min_rows=min_rows)
        self._hold(Catalogue(space), History())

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
        scheduler: str | None = None,
        pooled: bool = True,
        link: str | None = None,
        time: Hashable = None,
        groups: Hashable = None,
        weight: Hashable = None,
        exposure: Hashable = None,
        ignore: Sequence[Hashable] = (),
        embed: Mapping[Any, Any] | None = None,
        min_rows: int = MIN_ROWS,
    ) -> "Market":
        """Train models on each site's rows of a table, and make a market of them.

        Every column that no argument names is a feature. Sites with under 20 rows, rows without a
        target and columns of identifiers are left out with a warning. Learnwares are named
        ``site/family-number``, such as ``north/linear-1``.

        The market remembers the columns named by `time`, `groups`, `weight` and `exposure`. A
        search uses any of them that its rows have.

        Parameters
        ----------
        table : DataFrame
            The rows of all known sites.
        target : column name
            The column to predict.
        split : column name, or a list of them
            The column that says which site each row comes from.
        task : {"classification", "regression"}
            Whether the target holds classes or numbers.
        models_per_group : int
            How many models to train for each site. They are shared evenly among the `families`,
            each of which has five settings.
        random_state : int, Generator or None
            Seeds the random choices, so that the same call gives the same result.
        families : sequence of {"linear", "lightgbm", "mlp"}, optional
            By default all three or, where torch is not installed, the first two.
        n_jobs : int
            Worker processes; -1 uses every core. The result does not depend on it.
        progress : bool
            Whether to show a progress bar.
        scheduler : str, optional
            The address of a Dask scheduler, whose workers then train the models.
        pooled : bool
            Whether the market's `generalist` and `prior` are learned from all sites' rows.
            Otherwise they are learned from the learnwares alone, and so reveal nothing more than
            the learnwares do.
        link : {"identity", "log"}, optional
            Whether a site's differences add to a prediction or multiply it. By default the market
            keeps whichever predicts its own sites better.
        time : column name, optional
            A column of dates or numbers. A known site's predictions then carry on from its recent
            level, and its intervals widen with the horizon. The prior learns how strongly the noise
            is correlated between rows that are close in time. Without a time or groups, the first
            column of dates serves. Dates that cover a daily, weekly or yearly cycle
            often enough are also a feature.
        groups : column name, optional
            Within a site, rows with the same value in this column have correlated noise, such as
            the visits of one patient. The prior learns how strong the correlation is. It may be
            given together with `time`.
        weight : column name, optional
            A row of weight 2 counts like two independent rows, and one of weight 0 is left out.
        exposure : column name, optional
            What the target is proportional to, such as days open. Rows to predict need it too.
        ignore : list of column names, optional
            Columns that no model is to read. The market remembers them, so that no search reads
            them either.
        embed : dict, optional
            Maps a column of texts or image paths to its embedder. That is the name of a pretrained
            model on the Hugging Face hub, the folder of such a model, or a function that turns a
            list of cells into an array with one row for each. A pretrained model needs the "embed"
            extra to be installed. Free text also works without an embedder.
        min_rows : int
            Nothing that the market publishes rests on fewer rows than this or, with `groups`, on
            fewer groups. Exact copies of a row count once. Rarer categories, words and classes are
            left out, and so is a model that gives its training rows away. Pass 1 for public data.
        """
        plan = Plan(families, models_per_group, n_jobs, scheduler, progress, pooled).checked()
        roles = roles_of(target, split, time, groups, weight, exposure, ignore)
        training = Training(task, roles, plan, link, embed, as_seed(random_state), min_rows)
        prepared = training.prepared(as_frame(table, "The table"))
        return market_around(_train.market_of(*prepared, training), cls)

    @classmethod
    def from_tables(
        cls,
        tables: Mapping[str, pd.DataFrame],
        target: Hashable,
        task: str,
        models_per_group: int = 15,
        random_state: Seed = 0,
        split: Hashable | list[Hashable] = None,
        *,
        families: Sequence[str] | None = None,
        n_jobs: int | None = -1,
        progress: bool = True,
        scheduler: str | None = None,
        pooled: bool = True,
        link: str | None = None,
        time: Hashable = None,
        groups: Hashable = None,
        weight: Hashable = None,
        exposure: Hashable = None,
        ignore: Sequence[Hashable] = (),
        embed: Mapping[Any, Any] | None = None,
        min_rows: int = MIN_ROWS,
    ) -> "Market":
        """Train a market, as `from_table` does, on several tables whose columns may differ.

        `tables` is a dict of DataFrames by name. Each table is one site, unless it has the `split`
        columns. A table's learnwares read only that table's columns, and have its name as their tag
        "table". Columns with the same name must have the same unit, and a warning names those that
        seem not to. The targets may have different units.

        `target`, `task`, `models_per_group`, `random_state`, `families`, `n_jobs`, `progress`,
        `scheduler`, `pooled`, `link`, `time`, `groups`, `weight`, `exposure`, `ignore`, `embed` and
        `min_rows` are as in `from_table`.
        """
        if not isinstance(tables, Mapping):
            raise ValueError("tables must be a dict of tables by name, such as {'north': table}.")
        plan = Plan(families, models_per_group, n_jobs, scheduler, progress, pooled).checked()
        roles = roles_of(target, split, time, groups, weight, exposure, ignore)
        training = Training(task, roles, plan, link, embed, as_seed(random_state), min_rows)
        return market_around(_train.market_of(*training.prepared(tables), training), cls)

    @classmethod
    def from_contributions(cls, contributions: Iterable[Contribution]) -> "Market":
        """Make a market of sites' contributions, without anyone's rows.

        `contributions` holds each site's `Contribution`. Their order does not matter, and their
        columns may differ. They must have one target and one task. Of two from one site, the newer
        counts. The `generalist` and the `prior` are learned from the sites' models.
        """
        if not (offers := [offer_in(each) for each in contributions]):
            raise ValueError("There are no contributions. At least one is needed.")
        return market_around(_train.merged(offers), cls)

    @classmethod
    def open(
        cls,
        location: str | PathLike[str],
        *,
        trust: bool = False,
        cache: str | PathLike[str] | None = None,
        storage_options: Mapping[str, Any] | None = None,
        embed: Mapping[Any, Any] | None = None,
    ) -> "Market":
        """Open a saved market. Its files are read, and checked, only as a search needs them.

        Parameters
        ----------
        location : folder or URL
            Any URL that fsspec reads, such as ``https://`` or, with s3fs, ``s3://``.
        trust : bool
            Whether to load pickled models, which can run any code. Without it, a search skips
            them with a warning.
        cache : folder, optional
            Where downloads are kept; by default in the system's cache folder.
        storage_options : dict, optional
            For fsspec, such as credentials.
        embed : dict, optional
            As in `from_table`. Functions are not saved, so give any embedding function again. Give
            a pretrained model again only if its folder has moved.
        """
        market = cls.__new__(cls)
        market._hold(*History.open(location, trust, cache, storage_options))
        market._space.schema.attach(embed)
        return market

    def save(
        self,
        folder: str | PathLike[str],
        *,
        trust: bool = False,
        overwrite: bool = False,
        tidy: bool = False,
    ) -> None:
        """Save the market to a folder.

        Only new files are written, and the folder then switches to the new version in one step. If
        someone else has saved to the folder since you opened it or last saved to it, their changes
        and yours are merged, both in the folder and in this market. If you add or replace a site
        or a learnware that they have added or replaced too, the save is refused and names it.

        Parameters
        ----------
        folder : path
            Where to save. It is created if it does not exist.
        trust : bool
            Whether to pickle the models that have no safe format, instead of refusing.
        overwrite : bool
            Whether to replace whatever market the folder holds, instead of refusing or merging.
        tidy : bool
            Whether to delete the files of older versions, including retired models, and to forget
            the columns that only retired models read. Anyone who still has an older version open
            must then open the market again. After a site has withdrawn, this is always done.
        """
        if "://" in str(folder):
            raise ValueError("save needs a local folder. Publish that folder to serve the market.")
        path = Path(folder).expanduser()
        self._history.save(self._catalogue, self._adopt, path, trust, overwrite, tidy)

    @property
    def task(self) -> str:
        """Either "classification" or "regression"."""
        return self._space.task

    @property
    def id(self) -> str:
        """A random identifier that all saved versions and copies of one market share."""
        return self._history.identity

    @property
    def classes(self) -> list[Any]:
        """The labels that the learnwares know; empty for regression."""
        return self._catalogue.labels

    @property
    def columns(self) -> pd.DataFrame:
        """The columns that the learnwares read, by name.

        `kind` is "number", "boolean", "date", "day", "duration", "clock", "category", "content" or,
        for a column that has never had a value, "empty". `cycles` lists those that are read from a
        date, and `embedder` names any model that embeds the column.
        """
        return columns_table(self._catalogue.schema)

    @property
    def roles(self) -> dict[str, Any]:
        """The columns that `from_table` was told of, under the names of its arguments.

        The keys are those of "target", "split", "ignore", "time", "groups", "weight" and "exposure"
        that were given. "split" and "ignore" have lists.
        """
        roles = self._space.roles
        named = {"target": roles.target, "split": list(roles.split), "ignore": list(roles.ignored)}
        return {role: of for role, of in named.items() if of is not None and of != []} | roles.names

    @property
    def gamma(self) -> float:
        """The parameter of the Gaussian kernel that all specifications share."""
        return self._space.gamma

    @property
    def generalist(self) -> str | None:
        """The kind of the market's generalist, which is "pooled", "distilled" or None.

        The generalist is one model of the whole market, which the default search averages with the
        learnwares. A pooled one is trained on all sites' rows, and a distilled one on the
        learnwares' predictions. A market without a pooled one distils one in `recluster`, and
        whenever it has doubled in size. Distilling needs at least two distinct specifications,
        targets in one unit, and no column of free text, images or very many categories.
        """
        generalist = self._up_to_date().generalist
        return generalist.kind if generalist else None

    @property
    def prior(self) -> MarketPrior:
        """How the market's sites differ. It is learned, and removed, with the `generalist`."""
        generalist = self._up_to_date().generalist
        link = "logit" if self._space.classify else self._space.link or "identity"
        return market_prior(generalist.prior if generalist else None, link)

    @property
    def sites(self) -> list[str]:
        """The names of the sites that the market was trained on, and of those that joined it."""
        return list(self._catalogue.sites)

    @property
    def table(self) -> pd.DataFrame:
        """Each learnware's `name`, its cluster's `anchor` and its tags, in order of arrival.

        If the learnwares' columns differ, it also lists each one's `columns`.
        """
        catalogue, rows = self._anchored(), []
        anchors = {name: leaf.anchor for leaf in catalogue.root.leaves() for name in leaf.members}
        has_other_columns = catalogue.has_other_columns
        for learnware in catalogue.learnwares():
            row = dict[str, Any](name=learnware.name, anchor=anchors[learnware.name])
            if has_other_columns:
                row["columns"] = list(learnware.schema.names)
            rows.append(row | dict(learnware.tags))
        return pd.DataFrame(rows, columns=None if rows else ["name", "anchor"])

    @property
    def tree(self) -> Branch:
        """The anchors and their clusters, from the root down."""
        return as_branch(self._anchored().root)

    def __len__(self) -> int:
        return len(self._catalogue)

    def __repr__(self) -> str:
        anchors = counted(len(self._anchored().root.children), "anchor")
        return f"Market({counted(len(self), 'learnware')}, {anchors}, task={self.task!r})"

    def encode(self, X: Any) -> Array:
        """Encode the rows `X` as the numbers that the kernel and the specifications work with."""
        X = as_pandas(X)
        return Dataset.read(self._space.schema_of(X), X).X

    def specify(self, X: Any, groups: Any = None) -> RKME:
        """The specification of the training rows `X`, in those of the market's columns that X has.

        `groups` says whose each row is, so that each point stands for `min_rows` groups or more. By
        default it is the market's column of groups, if X has that.
        """
        X = as_trained_on(X)
        schema, groups = self._space.schema_of(X), _train.groups_in(self._space, X, groups)
        spec = _train.specified(self._space, schema, X, self._recent_specs, groups)
        return spec if self._space.min_rows == 1 else _train.without_rare_categories(spec, schema)

    def audit(self, X: Any) -> pd.DataFrame:
        """Check whether the specification of the training rows `X` copies any of them.

        The result is that of `RKME.audit`, with distances measured after `encode`.
        """
        return self.specify(X).audit(self.encode(X))

    def add(
        self,
        model: Any,
        X_train: Any = None,
        name: str | None = None,
        *,
        spec: RKME | None = None,
        classes: Sequence[Any] | None = None,
        columns: Mapping[Hashable, Hashable] | None = None,
        tags: Mapping[str, Any] | None = None,
        replace: bool = False,
    ) -> str:
        """Submit a fitted model with its training rows or their specification; return its name.

        The model joins the cluster of its nearest anchor, or starts a new cluster if no anchor is
        near (Algorithm 1). From time to time, adding a model also reclusters the market; see
        `every` in `recluster`. With over 200 learnwares, that clustering uses a sample of them. A
        market of up to 100 learnwares puts this work off until its anchors are needed.

        Parameters
        ----------
        model : object
            Anything with ``predict``, a torch module, or a function of the rows. It is stored as it
            is, with any rows or names that it holds. The exception is a `Predictor` of the default
            search, which holds its labelled rows. The market stores a model that imitates it.
        X_train : DataFrame, array or sparse matrix, optional
            The training rows, as the model saw them. The market passes all later rows to the model
            with these columns and dtypes. It refuses a model whose predictions then differ from
            those of a direct call. The rows may lack some of the market's columns. Any new column
            that the model reads is added to the market.
        name : str, optional
            The learnware's name in the market. By default the market makes one up.
        spec : RKME, optional
            From `specify`, in place of `X_train`.
        classes : sequence, optional
            The labels that a classifier without ``classes_`` can return, in the order of its
            output columns if it returns probabilities or logits.
        columns : dict, optional
            Maps the model's name for a column to the market's, such as ``{"km": "mileage"}``.
        tags : dict, optional
            Named texts or numbers, such as ``{"year": 2024}``. They appear in `table`, and a search
            can filter on them with `where`.
        replace : bool
            Whether to replace a learnware of this name. Its tags are kept unless you give `tags`.
        """
        if (X_train is None) == (spec is None):
            raise ValueError("Give either X_train or spec, and not both.")
        if not isinstance(columns or {}, Mapping):
            raise TypeError(f"columns must map the model's names to the market's; got {columns!r}.")
        submission = Submission(self._name_to_add(name, replace), model, columns or {}, classes)
        if spec is None:
            learnware = submission.with_rows(
                _train.space_in_use(self._catalogue), X_train, self._recent_specs
            )
        else:
            learnware = submission.with_spec(self._space, spec, self._catalogue.schemas)
        if (fitted := _fitted_site_in(model)) is not None:
            renames = columns and X_train is not None
            X = as_pandas(X_train).rename(columns=columns) if renames else X_train
            learnware = _train.imitation(self._catalogue, learnware, fitted, X)
        return self._admit(learnware, tags, is_named=name is not None)

    def site(self, name: Any) -> Predictor:
        """The predictor for the known site of this `name`, which is one of `sites`.

        It blends the site's own learnwares with a model of all sites, using the weights that did
        best on rows held out in training. With a time those were its latest rows, and it carries on
        from its recent level. The market stores none of those rows. To learn from the
        site's new labels, call the predictor's `update`.
        """
        with one_thread():
            site = self._site_named(name)
            return Predictor(
                known_site(self._up_to_date() if site.origin else self._catalogue, site)
            )

    def learnwares_of(self, site: Any) -> list[str]:
        """The names of the learnwares that were trained on this `site`, one of `sites`."""
        return list(self._site_named(site).learnwares)

    def add_site(self, rows: Any, name: Any = None, *, replace: bool = False) -> None:
        """Add one more site, from its `Contribution` or from its rows.

        From rows, the market trains models of the kinds that the other sites have. A site's models
        read its own columns and categories, also those that the market lacks. A pooled generalist
        is not trained again. If you replace a site, that generalist keeps what it learned from the
        earlier rows until you `withdraw` the site.

        Parameters
        ----------
        rows : Contribution or DataFrame
            A table needs at least 20 rows of one site, with the target and any columns that have a
            role. A contribution replaces any older one of its site.
        name : str
            The name of the site whose rows these are. A contribution has its own.
        replace : bool
            Whether rows may replace a site of this name. If so, give all of its rows, old and new.
            For a contribution, whether it may replace a newer one.
        """
        if self._space.roles.target is None:
            raise ValueError(
                "add_site needs a market that from_table, from_tables or from_contributions built, "
                "since only that knows its target column. For any other market, train a model "
                "yourself, and pass it to add."
            )
        if isinstance(rows, Contribution):
            if name is not None and str(name) != rows.site:
                raise ValueError(f"The contribution is that of {rows.site!r}, and not of {name!r}.")
            with self._changing() as draft:
                _train.accept(draft, offer_in(rows), even_if_older=replace)
            return
        if (name := self._catalogue.site_name(name)) in self._catalogue.sites and not replace:
            raise ValueError(f"The market already has a site named {name!r}. Pass replace=True.")
        with self._changing() as draft:
            if draft.is_merged:
                _train.accept(draft, _train.offer_like(draft, rows, name), even_if_older=True)
            else:
                _train.renew_if_due(draft)
                learnwares, site = _train.trained_site(draft, rows, name)
                _train.join(draft, site, learnwares)

    def withdraw(self, site: Any) -> None:
        """Remove this `site`, with its learnwares and all that was learned from them.

        The next `save` deletes the site's files from that folder, with all older versions. A market
        of contributions is then what it would be had the site never joined, except that names may
        keep that site's spelling. A market that was trained on a table keeps its columns' means,
        spreads and ranges, to which the site added.
        """
        name = self._site_named(site).name
        with self._changing() as draft:
            lost = _train.withdraw(draft, name)
            _train.schedule_if_removed(draft)
        _train.warn_of_losses(name, lost)

    def backtest(
        self,
        rows: Any,
        site: Any,
        n_labels: Iterable[int] = (0, 5, 20, 80),
        random_state: Seed = 0,
        *,
        time: Hashable = None,
        groups: Hashable = None,
    ) -> Backtest:
        """Test whether the other sites' models help one site, on that site's own rows.

        The site is treated as new, and searches a copy of the market from which it has withdrawn.
        The result's `table` holds only losses. `Backtest.combine` joins those of several sites.

        Parameters
        ----------
        rows : DataFrame
            The site's rows, with the target.
        site : str
            Its name. If the market has no such site, the market is tested as it is, with a warning.
        n_labels, random_state
            As for `anchorware.backtest`.
        time, groups : column name, optional
            With a time, the site labels its first rows and is tested on later ones. With only
            groups, no group is both labelled and tested. By default they are the market's, if the
            rows have them.
        """
        return backtest_at_site(
            self._catalogue, rows, site, n_labels, as_seed(random_state), time, groups
        )

    def add_package(
        self,
        path: str | PathLike[str],
        columns: Sequence[Hashable] | None = None,
        name: str | None = None,
        *,
        trust: bool = False,
        classes: Sequence[Any] | None = None,
        tags: Mapping[str, Any] | None = None,
        replace: bool = False,
    ) -> str:
        """Add a model from a zip file in the format of the ``learnware`` package; return its name.

        Parameters
        ----------
        path : file
            The zip file.
        columns : list
            The names of the model's inputs, in order, since the file does not record them. All
            inputs must be numbers. Omit this if the market was made from an array.
        trust : bool
            Must be True, because the file holds Python code. Saving and opening the market then
            need ``trust=True`` too.
        name, classes, tags, replace
            As in `add`.
        """
        if not trust:
            raise ValueError(
                "A package is Python code, which can do anything. If you trust its author, pass "
                "trust=True."
            )
        package, spec, space = _train.read_package(Path(path).expanduser(), self._space, columns)
        submission = Submission(self._name_to_add(name, replace), package, {}, classes)
        return self._admit(submission.with_spec(space, spec), tags, is_named=name is not None)

    def export(self, name: str, path: str | PathLike[str]) -> None:
        """Write the learnware `name` to `path`, as a zip file for the ``learnware`` package.

        The file works without Anchorware.
        """
        write_package(self._catalogue.as_made(name), Path(path).expanduser())

    def model(self, name: str) -> Any:
        """The fitted model of the learnware `name`, as it was given to `add`.

        A model that the market trained itself is returned as a `Predictor`.
        """
        learnware = self._catalogue.as_made(name)
        if isinstance(own := innermost(learnware.model), External):
            return own.fitted
        roles = Roles(exposure=self._space.roles.exposure)
        return Predictor(Routed.alone(learnware.schema, roles, name, learnware.model))

    def retire(self, name: str) -> None:
        """Remove the learnware `name`. Results of earlier searches keep working.

        A site withdraws when its last learnware is retired. That is as in `withdraw`. A distilled
        generalist also goes with any learnware that it learned from. The next `save` or `recluster`
        distils a new generalist.
        """
        with self._changing() as draft:
            lost = _train.retire(draft, name)
        _train.warn_of_losses(name, lost)

    def recluster(
        self,
        n_anchors: int | None = None,
        *,
        levels: int | None = None,
        U: float | None = None,
        join_within: float | None = None,
        every: int | None = None,
    ) -> None:
        """Cluster the learnwares again and choose new anchors, by PAM (k-medoids, Eq. 6).

        The market keeps these settings for when it reclusters itself. If learnwares have been added
        since the generalist was distilled, it is distilled again.

        Parameters
        ----------
        n_anchors : int, optional
            The number of clusters at each split of the tree. By default it is the market's size to
            the power 1 / (levels + 1), so 100 learnwares in one level get 10 anchors.
        levels : int, optional
            The depth of the tree of anchors (the paper's appendix D). For up to 2,000 learnwares
            the default is 1, as in the paper's experiments. A larger market is split 16 ways, again
            and again, until no cluster has over 100 learnwares, and PAM runs on samples.
        U : float, optional
            The weight of the distance between specifications in the divergence (Eq. 5). The default
            gives the divergence's two terms equal medians. With over 2,000 learnwares and the
            default `levels`, it is up to 16 times as large.
        join_within : float, optional
            A new learnware starts its own cluster if its divergence from every anchor exceeds this.
            The default is the largest divergence of any present member from its anchor.
        every : int, optional
            Recluster after this many uploads; by default when the market has grown by a quarter.
        """
        settings = Clustering(
            None if n_anchors is None else check_count(n_anchors, "n_anchors"),
            None if levels is None else check_count(levels, "levels"),
            None if U is None else check_number(U, "U", allow_zero=True),
            None
            if join_within is None
            else check_number(join_within, "join_within", allow_zero=True),
            None if every is None else check_count(every, "every"),
        )
        with self._changing() as draft:
            recluster(draft, settings)
            find_anchors(draft)
            _train.renew(draft)
        self._history.note_clustering(settings)

    def divergences(self) -> pd.DataFrame:
        """The divergence (Eq. 5) of every pair of learnwares, with the U of the last clustering."""
        if len(self) > _MOST_IN_DIVERGENCES:
            raise ValueError(
                f"divergences compares all pairs, so it takes at most {_MOST_IN_DIVERGENCES:,} "
                "learnwares."
            )
        names, U = self._catalogue.names(), self._anchored().upkeep.U
        values = Divergences(self._catalogue).terms.divergences(names, names, U) if names else None
        return pd.DataFrame(values, index=names, columns=names)

    def search(
        self,
        X: Any,
        y: Any = None,
        method: str | Callable[[MarketView], Iterable[str]] = "auto",
        *,
        k: int | None = None,
        U: float | None = None,
        threshold: float | None = None,
        n_open: int | None = None,
        per_cluster: int | None = None,
        loss: str | None = None,
        X_unlabelled: Any = None,
        budget: int | None = None,
        groups: Any = None,
        time: Any = None,
        sample_weight: Any = None,
        local: Any = None,
        where: Mapping[str, Any] | None = None,
        map_columns: str | Callable[..., Any] | None = None,
        random_state: Seed = 0,
    ) -> SearchResult:
        """Find the learnwares that help with the rows X, and fit a predictor from them.

        Parameters
        ----------
        X : DataFrame or array
            The user's rows, which may lack some of the market's columns. "auto" fills in the
            missing ones, and may also use columns that only X has. The other methods use only the
            learnwares whose columns are all in X.
        y : array, optional
            A label for each row. "auto" takes any number of rows, and also works without labels.
        method : str or function
            "auto", the default search, treats the market as a prior and has nothing to tune. The
            others are the paper's methods, or variants of them. A method warns of any option that
            it does not use.

            - "traversal" ranks every learnware by its score (Eq. 4).
            - "certified" gives the same answer as "traversal", with less work.
            - "anchor" scores the anchors, then opens the best anchors' clusters and scores their
              members (Algorithm 1).
            - "anchors-only" scores only the top-level anchors.
            - "validate" ranks every learnware by its loss on the labelled rows.
            - "one-best" uses that loss to choose one cluster, and then one learnware.
            - Your own function gets a `MarketView` of X and y, and returns the names of the
              learnwares to keep. They are reused by a selector, as in the paper.

            Four more are the simpler ways to predict a site that `backtest` compares "auto" with.
            They take its options, and give the same kind of result.

            - "constant" predicts an average, and "pooled" uses the generalist as it is.
            - "adapted" corrects the generalist with the labels.
            - "local" uses the labels alone.
        k : int, optional
            How many learnwares to keep. The default is 6, or no limit if you give `threshold`.
        U : float, optional
            The weight of the distance in the score (Eq. 4). The default gives the score's two terms
            equal medians over the top-level anchors.
        threshold : float, optional
            Keep a learnware, or open an anchor's cluster, only if its score is at most this. For
            "validate", the limit applies to the loss.
        n_open : int, optional
            How many clusters to open at each level. For "anchor", the default is 3, or no limit if
            you give `threshold`.
        per_cluster : int, optional
            Keep at most so many learnwares from one cluster, so that near copies leave room for
            others. It applies to "anchor", "traversal", "certified" and "validate".
        loss : {"zero-one", "log", "brier", "squared", "absolute"}, optional
            The loss by which learnwares are judged; by default the market's. For "auto", it changes
            the reported losses but not the predictions, with one exception: a classifier's own
            decision threshold is used only with "zero-one".
        X_unlabelled : DataFrame or array, optional
            More of the user's rows, which help "auto" to match specifications. It uses a sample of
            200.
        budget : int, optional
            The most models that "auto" runs, counting the generalist. The default is 5% of the
            market, but at least 40 and at most 100.
        groups : array, optional
            A value for each row. "auto" treats rows with the same value as having correlated noise,
            and holds them out together in cross-validation.
        time : array, optional
            A date or number for each row. "auto" treats rows that are close in time as having
            correlated noise, and validates only on later rows. By default it uses a date column of
            X, if the rows span only a small part of that column's range in the market.
        sample_weight : array, optional
            For "auto", a row of weight 2 counts like two independent rows. If the market was
            trained with a column of weights, groups or times, and X has that column, it is the
            default for `sample_weight`, `groups` or `time`.
        local : estimator, optional
            Any scikit-learn estimator. "auto" fits it to the labelled rows, and chooses its weight
            in the prediction by cross-validation. The estimator gets the rows as a table or, if it
            cannot take that, encoded as numbers.
        where : dict, optional
            Use only the learnwares with these tags, such as ``{"year": [2023, 2024]}``, where a
            list means any of its values. The generalist is then not used.
        map_columns : {"spearman", "pearson", "kendall", "kl", "random"} or function, optional
            Let X's other numeric columns stand in for the market's columns that X lacks. They are
            paired one to one by this method of `transfer.map_variables`, whose target is the side
            with fewer such columns. The result is seldom better than training on the labelled rows
            alone.
        random_state : int, Generator or None
            Seeds the random choices, so that the same call gives the same result.

        Returns
        -------
        SearchResult
            It predicts, lists the chosen learnwares in its `table`, and prints a summary. From
            "auto" it also has a `verdict`, `estimates` of the loss, and intervals.
        """
        options = checked_options(
            method,
            k=k,
            U=U,
            threshold=threshold,
            n_open=n_open,
            per_cluster=per_cluster,
            X_unlabelled=X_unlabelled,
            budget=budget,
            groups=groups,
            time=time,
            sample_weight=sample_weight,
            local=local,
            map_columns=map_columns,
        )
        fills, seed = is_a_fit(method), as_seed(random_state)
        catalogue = self._up_to_date() if fills else self._catalogue
        if not fills or map_columns is not None or by_owner(catalogue, budget) is None:
            catalogue = self._anchored()
        with one_thread():
            view = align(catalogue, X, y, options, fills=fills, loss=loss, where=where, seed=seed)
            return search(view, method, options, seed)

    def examine(self, X: Any, y: Any, *, loss: str | None = None) -> MarketView:
        """A `MarketView`, which runs and scores single learnwares on the rows `X` with labels `y`.

        `loss` is as in `search`.
        """
        with one_thread():
            return MarketView(align(self._anchored(), X, y, loss=loss))

    def __getstate__(self) -> dict[str, Any]:
        others = attributes_but(self, "_catalogue", "_history", "_recent_specs", "_catching_up")
        return market_state(self._catalogue, self._history) | {"attributes": others}

    def __setstate__(self, state: dict[str, Any]) -> None:
        catalogue, history, attributes = market_from(state)
        self._hold(catalogue, history)
        vars(self).update(attributes)

    @property
    def _space(self) -> Space:
        return self._catalogue.space

    def _hold(self, catalogue: Catalogue, history: History) -> None:
        self._catalogue, self._history = catalogue, history
        self._recent_specs: LRUCache[bytes, RKME] = LRUCache(_RECENT_SPECS)
        self._catching_up = Lock()  # threads that search at once may all find some work due

    def _adopt(self, catalogue: Catalogue) -> None:
        self._catalogue = catalogue

    @contextmanager
    def _changing(self) -> Iterator[Catalogue]:
        """A draft to change. It becomes the market's contents only if nothing interrupts that."""
        yield (draft := self._catalogue.copy())
        self._adopt(draft)

    def _up_to_date(self) -> Catalogue:
        """The contents, after distilling any generalist that is due."""
        with self._catching_up:
            if self._catalogue.upkeep.due:
                with self._changing() as draft:
                    _train.renew_if_due(draft)
        return self._catalogue

    def _anchored(self) -> Catalogue:
        """The contents, after any clustering that was put off."""
        with self._catching_up:
            if self._catalogue.to_cluster is not None:
                with self._changing() as draft:
                    find_anchors(draft)
        return self._catalogue

    def _site_named(self, name: Any) -> Site:
        name, sites = self._catalogue.site_name(name), self._catalogue.sites
        if name not in sites:
            some = f"{list(sites)[:_MOST_NAMED]}{' and more' * (len(sites) > _MOST_NAMED)}"
            raise KeyError(f"The market has no site named {name!r}; it has {some}.")
        return sites[name]

    def _name_to_add(self, name: str | None, may_replace: bool) -> str:
        if name is None and may_replace:
            raise ValueError("replace=True needs the name of the learnware to replace.")
        name = self._catalogue.free_name() if name is None else name
        if not isinstance(name, str) or not name:
            raise ValueError(f"name must be non-empty text; got {name!r}.")
        if name in self._catalogue and not may_replace:
            raise ValueError(
                f"The market already has a learnware named {name!r}. Pass replace=True."
            )
        return name

    def _admit(self, learnware: Learnware, tags: Mapping[str, Any] | None, is_named: bool) -> str:
        """Add a checked learnware, in place of any learnware of the same name."""
        name, catalogue = learnware.name, self._catalogue
        kept = catalogue.look_up(name).tags if name in catalogue else ()
        learnware = changed(learnware, tags=kept if tags is None else as_tags(tags))
        with self._changing() as draft:
            lost = _train.add(draft, _train.in_markets_spelling(learnware, catalogue.labels))
        self._history.unnamed += [draft[name].arrival] * (not is_named)
        _train.warn_of_losses(name, lost)
        return name


def _fitted_site_in(model: Any) -> Any:
    """What the default search fitted, if this is its predictor, result or estimator."""
    found = getattr(model, "found_", model)
    predictor = found.predictor if isinstance(found, SearchResult) else found
    fitted = model_of(predictor) if isinstance(predictor, Predictor) else None
    return None if isinstance(fitted, Routed) else fitted


def market_around(catalogue: Catalogue, kind: type[Market] = Market) -> Market:
    """A market with these contents, which has never been saved."""
    market = kind.__new__(kind)
    market._hold(catalogue, History())
    return market


def contents_of(market: Market) -> tuple[Catalogue, History]:
    """A market taken apart, for the book's experiments."""
    return market._anchored(), market._history


__test__ = {"Market": Market}  # doctest finds a class by its `__module__`
