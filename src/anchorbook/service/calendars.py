"""Four real tables of sites over time, with "site", "date", "y" and what is known beforehand."""

from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..datasets import m5, pfs
from ..suite.tables import SuiteTable, source_of
from .series import riders

_LEAST_WEEKLY_UNITS = 10


def weekly_m5() -> pd.DataFrame:
    """Units by store, department and week, with the days of food stamps and of events."""
    series, sales, _, calendar = m5.load()
    n_weeks = sales.shape[1] // 7

    def weekly(daily: np.ndarray) -> np.ndarray:
        return daily[: 7 * n_weeks].reshape(n_weeks, 7).sum(axis=1)

    parts = [
        pd.DataFrame(
            {
                "site": f"{store}-{department}",
                "date": pd.to_datetime(calendar["date"].to_numpy()[: 7 * n_weeks : 7]),
                "snap": weekly(calendar[f"snap_{str(store)[:2]}"].to_numpy()),
                "events": weekly(calendar["event_name_1"].notna().to_numpy()),
                "y": weekly(sales[cell.index].sum(axis=0)),
            }
        )
        for (store, department), cell in series.groupby(["store_id", "dept_id"])
    ]
    return pd.concat(parts, ignore_index=True)


def _pfs_paths() -> list[Path]:
    return [*pfs.paths(), pfs.categories_path()]


def weekly_pfs() -> pd.DataFrame:
    """Units by shop, department and week, for those that sold in every week.

    A department is the first word of a category's name, such as that for games or for books.
    """
    sales, items, categories = map(pd.read_csv, _pfs_paths())
    words = categories.set_index("item_category_id")["item_category_name"].str.split().str[0]
    departments = pd.Series(pd.factorize(words)[0], words.index)
    of_items = items.set_index("item_id")["item_category_id"].map(departments)
    days = pd.to_datetime(sales["date"], format="%d.%m.%Y")
    sites = sales["shop_id"].astype(str) + "-" + sales["item_id"].map(of_items).astype(str)
    weeks = days.dt.to_period("W").dt.start_time.rename("date")
    units = sales["item_cnt_day"].groupby([sites.rename("site"), weeks]).sum().unstack()
    units = units.iloc[:, 1:-1].dropna()  # the first and the last week are not whole
    table = (
        units[units.mean(axis=1) >= _LEAST_WEEKLY_UNITS].clip(0).stack().rename("y").reset_index()
    )
    return table.assign(day_of_month=table["date"].dt.day)


def monthly_texas() -> pd.DataFrame:
    rows = source_of("texas").dropna(subset="sales")
    dates = pd.to_datetime(rows[["year", "month"]].assign(day=1))
    return pd.DataFrame({"site": rows["city"], "date": dates, "y": rows["sales"]})


class Calendar(NamedTuple):
    """A table, with the number of its steps that make about a `month`, and a `year`."""

    title: str
    read: Callable[[], pd.DataFrame]
    paths: Callable[[], list[Path]]
    month: int
    year: int


CALENDARS = {
    "m5": Calendar("M5", cache(weekly_m5), m5.paths, 4, 52),
    "pfs": Calendar("PFS", cache(weekly_pfs), _pfs_paths, 4, 52),
    "riders": Calendar(
        "riders",
        lambda: riders().query("date >= '2011-01-01'"),
        SuiteTable("riders").paths,
        28,
        364,
    ),
    "texas": Calendar("texas", cache(monthly_texas), SuiteTable("texas").paths, 1, 12),
}
