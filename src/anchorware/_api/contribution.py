"""A contribution: what one site gives a market, in place of its rows."""

from collections.abc import Hashable, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from .._catalog import Offer
from .._io import as_state, load_offer, result_from, save_offer
from .._train import Plan, Training, offer_of
from .._util import MIN_ROWS, Seed, as_seed, counted
from .descriptions import columns_table, roles_of
from .disclosure import Disclosure, disclosure_of


class Contribution:
    """One site's models and specification, made at that site with no market at hand.

    It holds no row. `Market.from_contributions` and `Market.add_site` take it into a market.

    Examples
    --------
    >>> import numpy as np
    >>> age = np.random.default_rng(0).uniform(20, 90, 200)
    >>> rows = pd.DataFrame({"age": age, "stay": 2 + age / 10})
    >>> Contribution.fit(rows, "stay", "regression", "north", families=["linear"])
    Contribution(site='north', target='stay', 3 models)
    """

    __module__ = "anchorware"  # so that a pickle names the class as users do

    def __init__(self, offer: Offer) -> None:
        self._offer = offer

    @classmethod
    def fit(
        cls,
        rows: pd.DataFrame,
        target: Hashable,
        task: str,
        site: Any,
        models_per_group: int = 3,
        random_state: Seed = 0,
        *,
        min_rows: int = MIN_ROWS,
        families: Sequence[str] | None = None,
        split: Hashable | list[Hashable] = None,
        link: str | None = None,
        time: Hashable = None,
        groups: Hashable = None,
        weight: Hashable = None,
        exposure: Hashable = None,
        ignore: Sequence[Hashable] = (),
    ) -> "Contribution":
        """Train a site's models on its own rows, as `Market.from_table` does for each site.

        Parameters
        ----------
        rows : DataFrame
            At least 20 rows. Every column that no argument names is a feature.
        target : column name
            The column to predict. All sites of a market must give it the same name and unit.
        task : {"classification", "regression"}
            Whether the target holds classes or numbers.
        site : str
            The site's name in the market.
        models_per_group : int
            How many models to train.
        min_rows : int
            Nothing in the contribution rests on fewer people than this.
        groups : column name, optional
            The column that says whose each row is, such as a patient's number. Give it whenever a
            person can have several rows, since each row otherwise counts as a person.
        split : column name, optional
            The column that names the site. By default it is any that holds `site` in every row.
        random_state, families, link, time, weight, exposure, ignore
            As for `Market.from_table`.
        """
        if site is None or not str(site).strip():
            raise ValueError(f"A site's name must not be empty; got {site!r}.")
        plan = Plan(families, models_per_group).checked()
        roles = roles_of(target, split, time, groups, weight, exposure, ignore)
        training = Training(task, roles, plan, link, None, as_seed(random_state), min_rows)
        return cls(offer_of(rows, str(site).strip(), training))

    def save(self, path: str | PathLike[str]) -> None:
        """Write one file at `path`, which runs no code when it is opened."""
        save_offer(Path(path).expanduser(), self._offer)

    @classmethod
    def load(cls, path: str | PathLike[str]) -> "Contribution":
        """Read the file that `save` wrote at `path`. A damaged one is refused by its name."""
        return cls(load_offer(Path(path).expanduser()))

    @property
    def site(self) -> str:
        """The site's name."""
        return self._offer.site

    @property
    def made(self) -> pd.Timestamp:
        """When it was fitted. Of two contributions of one site, a market keeps the newer."""
        return pd.Timestamp(self._offer.origin.made)

    @property
    def min_rows(self) -> int:
        """The fewest people that anything in it rests on."""
        return self._offer.origin.space.min_rows

    @property
    def columns(self) -> pd.DataFrame:
        """The columns that its models read, as in `Market.columns`."""
        return columns_table(self._offer.origin.space.schema)

    @property
    def disclosure(self) -> Disclosure:
        """All that it discloses, in plain words, with the measured membership AUCs."""
        return disclosure_of(self._offer)

    def __repr__(self) -> str:
        target, models = self._offer.origin.space.roles.target, len(self._offer.models)
        return f"Contribution(site={self.site!r}, target={target!r}, {counted(models, 'model')})"

    def __getstate__(self) -> dict[str, Any]:
        return as_state(vars(self))

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(result_from(state))


def offer_in(contribution: Contribution) -> Offer:
    if not isinstance(contribution, Contribution):
        raise TypeError(
            f"Expected a Contribution, such as Contribution.load gives; got {contribution!r}."
        )
    return contribution._offer


__test__ = {"Contribution": Contribution}  # doctest finds a class by its `__module__`
