"""Array types, seeds and blocks of rows, which every module shares."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .checks import check_count

Array = NDArray[Any]
Sparse = Any  # a CSR matrix of SciPy, which has no type information
Seed = int | np.random.Generator | np.random.RandomState | None

BLOCK_ROWS = 2048
_MISSING = {"None", "nan", "<NA>"}  # as `repr` writes the gaps in a column of objects

NUMBERS_IN_CACHE = 2**15  # a block of this many numbers fits in the processor's cache


def blocks(n_rows: int, size: int = BLOCK_ROWS) -> Iterator[slice]:
    """Slices that cover the rows, so that temporary arrays stay small."""
    return (slice(start, start + size) for start in range(0, n_rows, size))


def as_matrix(values: ArrayLike, what: str) -> Array:
    """The values as a non-empty, finite, numeric matrix. Numeric arrays are not copied."""
    try:
        matrix = np.asarray(values)
        if matrix.dtype.kind not in "fiub":
            matrix = matrix.astype(float)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"{what} must hold numbers only ({error}). "
            "For a table with text or dates, use Market.specify."
        ) from error
    if matrix.ndim != 2:
        raise ValueError(f"{what} must have rows and columns, but its shape is {matrix.shape}.")
    if matrix.size == 0:
        raise ValueError(f"{what} is empty: its shape is {matrix.shape}.")
    for block in blocks(len(matrix)):
        finite = np.isfinite(matrix[block])
        if not finite.all():
            row, column = np.argwhere(~finite)[0]
            raise ValueError(
                f"{what} has a missing or infinite value in row {block.start + row}, "
                f"column {column}."
            )
    return matrix


def per_row(given: ArrayLike, n_rows: int, what: str) -> Array:
    """Outputs or labels, checked to be complete, as (N,) or, for several columns, (N, K)."""
    values = np.asarray(given)
    if values.ndim not in (1, 2):
        raise ValueError(f"{what} must have a value for each row, but its shape is {values.shape}.")
    if len(values) != n_rows:
        raise ValueError(f"{what} has {len(values)} values for {n_rows} rows.")
    is_finite = values.dtype.kind != "f" or np.isfinite(values).all()
    if not is_finite or (values.dtype == object and {*map(repr, values.flat)} & _MISSING):
        raise ValueError(f"{what} has a missing or infinite value.")
    if values.dtype == object:  # as pandas gives text, and sometimes numbers
        values = np.array(values.tolist())
    return values[:, 0] if values.shape[1:] == (1,) else values


def as_seed(random_state: Seed) -> int:
    """An integer seed that NumPy, scikit-learn, LightGBM and torch all accept."""
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(2**31 - 1))
    if random_state is None or isinstance(random_state, np.random.Generator):
        return int(np.random.default_rng(random_state).integers(2**31 - 1))
    return check_count(random_state, "random_state", least=0) % (2**31 - 1)


def sample_rows(X: Array, most: int, seed: int) -> Array:
    """All rows, or `most` of them drawn without replacement."""
    if len(X) <= most:
        return X
    return X[np.sort(np.random.default_rng(seed).choice(len(X), most, replace=False))]


def resolution(values: Array) -> float:
    """The size against which a difference between such values counts as negligible.

    It is their largest magnitude, unless they lie close together far from 0, as times since 1970
    do. Then it is 1,000 times their range, so that their origin does not matter.
    """
    size = float(np.abs(values).max(initial=0.0))
    return min(size, 1000 * float(np.ptp(values)) or size) if size else 0.0
