import datetime

import numpy as np
import pandas as pd
import pytest
from toys import shop_table

from anchorware._data import Dataset, Schema


def encoded(reference, rows):
    return Dataset.read(Schema.of(reference), rows).X


@pytest.fixture
def table():
    table = shop_table(200)
    return table.assign(
        size=pd.Categorical(table["stock"] // 20),
        count=table["stock"].astype("Int64").mask(table["offer"]),
        small=table["stock"].astype("uint8"),
        local=table["day"].dt.tz_localize("Asia/Tokyo"),
        date=table["day"].dt.date,
        wait=pd.to_timedelta(table["stock"], "h"),
        note=table["colour"].mask(table["offer"]),
        maybe=table["offer"].astype("boolean").mask(table["stock"] < 5),
    )


@pytest.mark.parametrize("scale", [True, False])
def test_rows_come_back_with_their_names_and_dtypes(table, scale):
    schema = Schema.of(table, scale)
    back = schema.decode(Dataset.read(schema, table).X)
    pd.testing.assert_frame_equal(back, table, atol=1e-4)


def test_any_point_decodes_to_a_valid_row(table):
    schema = Schema.of(table)
    back = schema.decode(3 * np.random.default_rng(0).normal(size=(50, schema.width)))
    assert (back.dtypes == table.dtypes).all()
    assert set(back["colour"]) <= set(table["colour"])
    assert (back["day"] == back["day"].dt.normalize()).all()
    assert isinstance(back["date"][0], datetime.date)


def test_units_and_column_order_do_not_change_kernel_space(table):
    other = table.assign(price=1.8 * table["price"] + 32, constant=0.007)[table.columns[::-1]]
    np.testing.assert_array_equal(encoded(table, table), encoded(other, other))


def test_unseen_categories_and_new_gaps_are_encoded(table):
    other = table.assign(colour="mauve", price=np.nan, extra=1)
    assert np.isfinite(encoded(table, other)).all()


@pytest.mark.parametrize(
    "change, message",
    [
        (lambda t: t.drop(columns="price"), r"lacks the columns \['price'\]"),
        (lambda t: t.assign(price="cheap"), "'price' must hold numbers"),
        (lambda t: t.assign(price=np.inf), "'price' has an infinite value in row 0"),
        (lambda t: t.assign(day=3), "'day' must hold dates"),
        (lambda t: t.assign(day="01/02/2024"), "'day' must hold dates"),
        (lambda t: t.head(0), "empty"),
        (lambda t: np.zeros((3, 2)), "has 2 columns, but the market has"),
        (lambda t: pd.concat([t, t["price"]], axis=1), "repeats the columns"),
    ],
)
def test_wrong_columns_are_named(table, change, message):
    with pytest.raises(ValueError, match=message):
        encoded(table, change(table))
