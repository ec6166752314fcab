"""Any library's table or column as one of pandas."""

from typing import Any

import narwhals.stable.v1 as narwhals
import numpy as np
import pandas as pd
from scipy.sparse import issparse


def as_pandas(data: Any) -> Any:
    """Tables and columns of Polars, Arrow and the like are converted; all else stays as it is."""
    if data is None or isinstance(data, pd.DataFrame | pd.Series | np.ndarray | list):
        return data
    if hasattr(data, "__arrow_c_stream__") and hasattr(data, "column_names"):
        import pyarrow

        data = pyarrow.table(data)  # narwhals takes no RecordBatch
    wrapped = narwhals.from_native(data, pass_through=True, allow_series=True)
    if isinstance(wrapped, narwhals.LazyFrame):
        wrapped = wrapped.collect()
    return data if wrapped is data else wrapped.to_pandas()


def as_frame(X: Any, what: str) -> pd.DataFrame:
    """A non-empty DataFrame with distinct column names."""
    if issparse(X):
        raise TypeError(f"{what} is sparse; pass {what}.toarray().")
    X = as_pandas(X)
    if not isinstance(X, pd.DataFrame):
        if np.ndim(X) != 2:
            raise ValueError(f"{what} must have rows and columns, but its shape is {np.shape(X)}.")
        X = pd.DataFrame(X)
    if X.empty:
        raise ValueError(f"{what} is empty: it has {len(X)} rows and {X.shape[1]} columns.")
    if X.columns.has_duplicates:
        raise ValueError(f"{what} repeats the columns {list(X.columns[X.columns.duplicated()])}.")
    return X
