"""Predict Future Sales: 1C's monthly sales of an item in a shop, partitioned by shop."""

from decimal import ROUND_HALF_UP, Decimal
from pathlib import Path

import numpy as np
import pandas as pd

from . import files, subsets
from .recipe import LABEL, MARKET, TEST, Prepared, cap_rows

TITLE = "PFS"
_PAGE = "https://www.kaggle.com/c/competitive-data-science-predict-future-sales/data"
_FOLDERS = ["pfs", "pfs_10_months", "pfs_25_shops"]
_OFFICIAL_ROWS = 2_935_849
_OUR_MONTHS, _OUR_ROWS, _PRICE_DIGITS = 10, 1_027_579, 10
_SUBSET_SHA256 = "d7b425e3bccdc5189fb58c325567d5bcb85264215947cda857b3fce94098213d"
_MOST_SALES = 20  # the competition's own limit


def paths() -> list[Path]:
    names = ["sales_train.csv", "items.csv"]
    sales, items = files.from_kaggle("Predict Future Sales", _PAGE, _FOLDERS, names)
    return [subsets.our_part(sales, _our_months, _SUBSET_SHA256), items]


def categories_path() -> Path:
    return files.from_kaggle("Predict Future Sales", _PAGE, _FOLDERS, ["item_categories.csv"])[0]


def _our_months(path: Path) -> pd.DataFrame | None:
    """Our copy lacks the one sale at a price of -1, and a spreadsheet has rounded its prices."""
    daily = pd.read_csv(path, float_precision="round_trip")
    daily = daily[(daily["date_block_num"] < _OUR_MONTHS) & (daily["item_price"] >= 0)]
    if len(daily) < _OUR_ROWS:
        return None
    rounded = {price: _as_a_spreadsheet_shows(price) for price in set(daily["item_price"])}
    daily = daily.assign(
        item_price=daily["item_price"].map(rounded),
        item_cnt_day=daily["item_cnt_day"].astype(float),
        day=pd.to_datetime(daily["date"], format="%d.%m.%Y"),
    )
    order = ["day", "shop_id", "item_id", "item_price", "item_cnt_day"]
    return daily.sort_values(order).drop(columns="day")


def _as_a_spreadsheet_shows(price: float) -> float:
    last_digit = Decimal(10) ** (len(str(int(price))) - _PRICE_DIGITS)
    return float(Decimal(str(price)).quantize(last_digit, ROUND_HALF_UP))


def load() -> pd.DataFrame:
    """The daily sales, with each item's category."""
    sales_path, items_path = paths()
    columns = ["date_block_num", "shop_id", "item_id", "item_price", "item_cnt_day"]
    categories = pd.read_csv(items_path, index_col="item_id")["item_category_id"]
    daily = pd.read_csv(sales_path, usecols=columns)
    return daily.assign(category=daily["item_id"].map(categories))


def prepare() -> Prepared:
    daily = load()
    shop, shops = pd.factorize(daily["shop_id"], sort=True)
    item, items = pd.factorize(daily["item_id"], sort=True)
    month = daily["date_block_num"].to_numpy()
    n_months = month.max() + 1
    # Three empty months in front give every month its lags.
    sales = np.zeros((n_months + 3, len(shops), len(items)), np.float32)
    np.add.at(sales, (month + 3, shop, item), daily["item_cnt_day"].to_numpy())
    sales = sales.clip(0, _MOST_SALES)
    is_open = sales.any(axis=2)
    across_shops = sales.sum(axis=1) / np.maximum(is_open.sum(axis=1), 1)[:, None]
    prices = daily["item_price"].groupby([month, item]).median().unstack()
    prices = prices.reindex(range(n_months)).ffill().to_numpy()
    category = daily["category"].groupby(item).first().to_numpy()
    first_sold = pd.Series(month).groupby(item).min().to_numpy()
    # An item's months depend on each other, so all its rows, in every shop, have one role.
    role = np.random.default_rng(0).choice([MARKET, LABEL, TEST], len(items), p=[0.6, 0.2, 0.2])

    parts = []
    for now in range(4, n_months + 3):
        stocked = sales[now - 3 : now].any(axis=0) & (is_open[now] & is_open[now - 1])[:, None]
        s, i = np.nonzero(stocked)
        part = pd.DataFrame({f"lag_{lag}": sales[now - lag, s, i] for lag in (1, 2, 3)})
        parts.append(
            part.assign(
                all_shops_1=across_shops[now - 1, i],
                all_shops_2=across_shops[now - 2, i],
                category_1=part["lag_1"].groupby([s, category[i]]).transform("mean"),
                months_on_sale=np.minimum(now - 3 - first_sold[i], 4),
                log_price=np.log1p(prices[now - 4, i].clip(0)),
                y=sales[now, s, i].astype(float),
                role=role[i],
                partition=shops[s],
            )
        )
    table = cap_rows(pd.concat(parts, ignore_index=True))
    features = [name for name in table if name not in ("y", "role", "partition")]
    table["partition"] = table["group"] = table["partition"].map("shop-{:02d}".format)
    share = "the whole file" if len(daily) == _OFFICIAL_ROWS else "a subset"
    source = f"{share}, {len(daily):,} sales in {n_months} months and {len(shops)} shops"
    return Prepared(source, "regression", "RMSE", table, features)
