"""Chiu's subtractive clustering."""

from dataclasses import KW_ONLY, dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from fuzzyctl._checks import positive, whole
from fuzzyctl._jit import Array, Indices
from fuzzyctl.cluster.estimator import Clusterer, checked_rows
from fuzzyctl.cluster.points import condense, density, nearest, unit_range

_MAX_POINTS = 5000


@dataclass(repr=False, eq=False)
class Subtractive(Clusterer):
    """Take the point of highest potential as a centre, subtract its influence, and repeat (Chiu 1994).

    Each column is scaled onto [0, 1]. A point's potential is the sum of exp(-4 d^2 / radius^2) over all points.
    More than 5,000 points are first condensed to that many.

    Parameters
    ----------
    radius : a cluster's reach, as a share of each column's range
    squash : a centre lowers potentials within `squash * radius`; 1.25 is MATLAB's default
    accept, reject : a candidate is taken above the first share of the highest potential, and the search ends
        below the second. In between it is taken only if far enough from the centres so far.
    max_clusters : stop at this many

    Examples
    --------
    >>> X = np.random.default_rng(0).normal([[0, 0]] * 40 + [[5, 5]] * 40, 0.3)
    >>> np.bincount(Subtractive(radius=0.5).fit(X).labels_)
    array([40, 40])
    """

    radius: float = 0.5
    _: KW_ONLY
    squash: float = 1.25
    accept: float = 0.5
    reject: float = 0.15
    max_clusters: int | None = None

    def fit(self, X: ArrayLike, y: None = None) -> Self:
        """Cluster the rows of X. Sets `cluster_centers_` and `labels_`."""
        rows = checked_rows(self, X, reset=True)
        radius, squash, accept, reject = (
            positive(name, getattr(self, name)) for name in ("radius", "squash", "accept", "reject")
        )
        budget = len(rows) if self.max_clusters is None else whole("max_clusters", self.max_clusters)
        origin, self.scale_ = unit_range(rows)
        points, weights, _ = condense((rows - origin) / self.scale_, _MAX_POINTS)
        potential = density(points * np.sqrt(8) / radius, weights)
        highest = potential.max()
        apart = np.full(len(points), np.inf)
        chosen = list[int]()
        while not chosen or (len(chosen) < budget and potential.max() >= reject * highest):
            best = int(potential.argmax())
            share = potential[best] / highest
            if share > accept or apart[best] / radius + share >= 1:
                chosen.append(best)
                distance = np.linalg.norm(points - points[best], axis=1)
                apart = np.minimum(apart, distance)
                potential -= potential[best] * np.exp(-4 * (distance / (squash * radius)) ** 2)
            potential[best] = 0.0
        self.cluster_centers_ = origin + self.scale_ * points[chosen]
        self.labels_ = self._nearest(rows)
        return self

    def _nearest(self, rows: Array) -> Indices:
        return nearest(rows / self.scale_, self.cluster_centers_ / self.scale_)

    def predict(self, X: ArrayLike) -> Indices:
        """The nearest centre to each row."""
        return self._nearest(checked_rows(self, X, reset=False))

    def rule_widths(self, X: Array) -> Array:
        """Chiu's sets, exp(-4 d^2 / radius^2)."""
        return np.tile(self.radius * self.scale_ / np.sqrt(8), (len(self.cluster_centers_), 1))
