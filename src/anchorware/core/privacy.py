"""How near reduced points lie to training rows, and how to move those that copy one."""

import numpy as np

from .._util import AnchorwareWarning, Array, nearest_rows, warn

# A point copies a row if it is nearer than this share of the way to that row's nearest neighbour.
COPY_RATIO = 0.25
# A row repeated this often holds real mass: a point cannot leave it without misdescribing the data.
COMMON_ROW = 5


class CopiedRowsWarning(AnchorwareWarning):
    """A specification reveals some training rows, because the data leaves no way to avoid that."""


def audit(points: Array, rows: Array) -> dict[str, Array]:
    """For each point: its nearest row, how far that is, and whether the point copies it."""
    row, distance, repeats = nearest_rows(points, rows)
    _, spacing, _ = nearest_rows(rows[row], rows, skip_equal=True)
    copy = distance < COPY_RATIO * spacing
    return {"row": row, "distance": distance, "spacing": spacing, "repeats": repeats, "copy": copy}


def move_off_rows(points: Array, rows: Array) -> tuple[Array, Array]:
    """Move each point that copies a rare row in among its neighbours; mark the copies left."""
    report = audit(points, rows)
    movable = report["copy"] & (report["repeats"] < COMMON_ROW) & np.isfinite(report["spacing"])
    if movable.any():
        copied = rows[report["row"][movable]]
        neighbour = rows[nearest_rows(copied, rows, skip_equal=True)[0]]
        halfway = (copied + neighbour) / 2  # no row can be nearer to it than these two
        # A third row, mixed in, keeps either of the pair from giving the other away.
        mixed = (copied + neighbour + [_third_nearest(row, rows) for row in copied]) / 3
        points = points.copy()
        still_copies = audit(mixed, rows)["copy"]
        points[movable] = np.where(still_copies[:, None], halfway, mixed)
    return points, report["copy"] & ~movable


def warn_of_copies(is_copy: Array) -> None:
    if is_copy.any():
        copies = f"{is_copy.sum()} of {len(is_copy)} reduced points copy a row of X"
        why = "X has one row or rows that repeat many times"
        warn("copied-rows", f"{copies}, because {why}.", CopiedRowsWarning)


def _third_nearest(row: Array, rows: Array) -> Array:
    offsets = rows - row
    squared = np.einsum("ij,ij->i", offsets, offsets)
    closest = squared[squared > 0].min()
    return rows[np.where(squared > closest, squared, np.inf).argmin()]
