"""KDE gradient clustering (Kowalski, Łukasik, Charytanowicz and Kulczycki)."""

from dataclasses import KW_ONLY, dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from fuzzyctl._checks import positive, whole
from fuzzyctl._jit import Array, Indices
from fuzzyctl.cluster.density_peaks import Condensed, Level, published, search
from fuzzyctl.cluster.estimator import Clusterer, checked_rows
from fuzzyctl.cluster.points import nearest, spread
from fuzzyctl.errors import FuzzyctlError

MAX_POINTS = 5000


@dataclass(repr=False, eq=False)
class KDEClustering(Clusterer):
    """Clusters as the peaks of a kernel density estimate. The result does not depend on the columns' units.

    Each column's bandwidth is its Sheather-Jones bandwidth times one common factor.

    Parameters
    ----------
    bandwidth_factor : float, optional
        With a factor, the method is the paper's: points move by h^2 / 3 grad f / f until the sum of their
        distances changes by 0.1% or less, and are then linked if closer than the first minimum of the density
        of distances. The number of clusters is then very sensitive to the factor.
        Without one, points climb all the way to their peaks and the factor is searched: for the number of
        clusters that lasts longest as the bandwidth grows, or to meet `max_clusters`.
    max_clusters : int, optional
        A rule budget: widen the bandwidth until there are at most this many clusters. With a given factor,
        keep the largest ones instead.
    min_share : float
        In a search, a peak with a smaller share of the points joins the nearest larger one.
    max_points : int
        A larger sample is condensed to this many weighted points, so that time is linear in its size.

    Attributes
    ----------
    cluster_centers_, labels_ : largest cluster first
    bandwidth_ : one for each column, in its units
    bandwidth_factor_ : the factor used
    center_path_ : the centres at each bandwidth that was tried, narrowest first

    Examples
    --------
    >>> X = np.random.default_rng(0).normal([[0, 0]] * 40 + [[5, 5]] * 40, 0.3)
    >>> np.bincount(KDEClustering().fit(X).labels_)
    array([40, 40])
    """

    bandwidth_factor: float | None = None
    _: KW_ONLY
    max_clusters: int | None = None
    min_share: float = 0.005
    max_points: int = 800

    def fit(self, X: ArrayLike, y: None = None) -> Self:
        """Cluster the rows of X."""
        rows = checked_rows(self, X, reset=True)
        if whole("max_points", self.max_points) > MAX_POINTS:
            raise FuzzyctlError(f"max_points is at most {MAX_POINTS}: the method's cost grows with its square.")
        origin = rows.mean(axis=0)
        scale = spread(rows)
        points = Condensed.of((rows - origin) / scale, self.max_points)
        sample, weights, bandwidth, cells = points
        if self.bandwidth_factor is None:
            budget = None if self.max_clusters is None else whole("max_clusters", self.max_clusters)
            level, tried = search(points, budget, positive("min_share", self.min_share))
        else:
            factor = positive("bandwidth_factor", self.bandwidth_factor)
            level = published(sample, weights, bandwidth, factor)
            tried = [level]
            if self.max_clusters is not None:
                largest = np.argsort(-np.bincount(level.labels, weights), kind="stable")
                kept = level.centres[largest[: whole("max_clusters", self.max_clusters)]]
                level = Level(factor, kept, nearest(level.centres, kept)[level.labels])
        self.center_path_ = [origin + scale * step.centres for step in tried]
        order = np.argsort(-np.bincount(level.labels, weights), kind="stable")
        self.labels_ = np.argsort(order)[level.labels][cells]
        self.cluster_centers_ = origin + scale * level.centres[order]
        self.bandwidth_factor_ = level.factor
        self.bandwidth_ = level.factor * bandwidth * scale
        self._sample = origin + scale * sample
        self._sample_labels = np.argsort(order)[level.labels]
        return self

    def predict(self, X: ArrayLike) -> Indices:
        """The cluster of the nearest fitted point."""
        rows = checked_rows(self, X, reset=False)
        return self._sample_labels[nearest(rows / self.bandwidth_, self._sample / self.bandwidth_)]

    def rule_widths(self, X: Array) -> Array:
        """The paper's sets, exp(-4 d^2 / r^2) with r = 1 / clusters."""
        return np.full(self.cluster_centers_.shape, 1 / (len(self.cluster_centers_) * np.sqrt(8)))
