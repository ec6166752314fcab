"""The design: all that a Gaussian process needs to know of some rows."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from .._util import Array, Sparse


@dataclass(frozen=True)
class Design:
    """The inputs of the mean, the kernel and the noise, for n rows.

    There is one latent function for numbers or two classes, and otherwise one for each class.

    Attributes
    ----------
    mean : (n, outputs)
        The prior mean: a number, or a probability for each class.
    features : dict of (functions, n, p)
        The directions in which a site may depart from that mean, by the name of their part.
    columns, beyond : (n, coordinates)
        The standardised and clipped columns, and what clipping removed from them.
    position : (n,)
        The standardised latent mean, or zeros where there are several functions.
    time, groups, weights : (n,)
        Time is in steps, and groups are codes. Both are NaN where unknown. A label's noise
        variance is divided by its weight.
    content : sparse (n, tokens), or None
        The rows' words, products or embeddings.
    """

    mean: Array
    features: dict[str, Array]
    columns: Array
    beyond: Array
    position: Array
    time: Array
    groups: Array
    weights: Array
    content: Sparse | None = None

    def __len__(self) -> int:
        return len(self.mean)

    def take(self, rows: Array | slice) -> "Design":
        by_row = self.columns, self.beyond, self.position, self.time, self.groups, self.weights
        columns, beyond, position, time, groups, weights = (values[rows] for values in by_row)
        features = {name: values[:, rows] for name, values in self.features.items()}
        content = None if self.content is None else self.content[rows]
        return Design(
            self.mean[rows], features, columns, beyond, position, time, groups, weights, content
        )

    @property
    def are_dependent(self) -> bool:
        """Whether any row has a time or a group, and so may share noise with others."""
        return bool(np.isfinite(self.time).any() or np.isfinite(self.groups).any())

    def independent(self) -> "Design":
        """The same rows with no times or groups, so that they share noise with no other row."""
        unknown = np.full(len(self), np.nan)
        return replace(self, time=unknown, groups=unknown)

    def held_near(self, labelled: "Design", margin: float) -> "Design":
        """These rows, clipped to the range of the `labelled` ones, so that no trend extrapolates.

        The columns may pass that range by `margin`. The slope feature is clipped only if the
        labelled rows have times or groups, since an independent sample does show how it continues.
        """
        if not len(labelled):
            return self
        columns, features = labelled.columns, dict(self.features)
        if "slope" in features and labelled.are_dependent:
            seen = labelled.features["slope"]
            low, high = seen.min(axis=1, keepdims=True), seen.max(axis=1, keepdims=True)
            features["slope"] = features["slope"].clip(low, high)
        columns = self.columns.clip(columns.min(axis=0) - margin, columns.max(axis=0) + margin)
        return replace(self, features=features, columns=columns)

    @cached_property
    def all_features(self) -> Array:
        return np.dstack(list(self.features.values()))

    @property
    def widths(self) -> list[int]:
        return [values.shape[2] for values in self.features.values()]

    @property
    def within_gap(self) -> Array:
        """The within-site model's departure from the mean, as (functions, n). 0 without one."""
        return self.features.get("within sites", 0 * self.features["level"])[..., 0]
