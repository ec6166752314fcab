"""Reduced points that each stand for ten people or more, and how near points lie to rows."""

import numpy as np

from .._util import Array, People, nearest_rows

# A point copies a row if it is nearer than this share of the way to that row's nearest neighbour.
COPY_RATIO = 0.25


def audit(points: Array, rows: Array) -> dict[str, Array]:
    """For each point: its nearest row, how far that is, and whether the point copies it."""
    row, distance, repeats = nearest_rows(points, rows)
    _, spacing, _ = nearest_rows(rows[row], rows, skip_equal=True)
    copy = distance < COPY_RATIO * spacing
    return {"row": row, "distance": distance, "spacing": spacing, "repeats": repeats, "copy": copy}


def as_means(points: Array, rows: Array, people: People) -> tuple[Array, Array]:
    """Each point moved to the mean of its nearest rows, and weighted by its share of the rows."""
    means = people.means(rows, _cells(points, rows, people))
    # Moving the points has moved the borders between them.
    kept, counts = np.unique(_cells(means, rows, people), return_counts=True)
    return means[kept], counts / len(rows)


def _cells(points: Array, rows: Array, people: People) -> Array:
    """Each row's nearest point, once those with too few people are dropped, the smallest first."""
    kept, cells = np.arange(len(points)), nearest_rows(rows, points)[0]
    while (counts := people.in_each(cells, len(points))[kept]).min() < people.least:
        orphans, kept = cells == kept[counts.argmin()], np.delete(kept, counts.argmin())
        cells[orphans] = kept[nearest_rows(rows[orphans], points[kept])[0]]
    return cells
