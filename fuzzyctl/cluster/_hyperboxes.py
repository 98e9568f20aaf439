"""Fuzzy min-max clustering: Simpson's FMNN, and the CFMN of Hou et al. (2018)."""

import warnings
from typing import Any, Self

import numpy as np

from fuzzyctl._checks import positive, whole
from fuzzyctl._jit import Array, Indices
from fuzzyctl.cluster._ascent import density
from fuzzyctl.cluster._base import Clusterer, checked_rows, unit_range
from fuzzyctl.cluster._hyperbox_kernels import present, simpson_labels
from fuzzyctl.cluster._points import condense, nearest
from fuzzyctl.errors import ClusterWarning, FuzzyctlError

MAX_BOXES = 5000


class _Hyperboxes(Clusterer):
    """Presents the points again and again, in order, until the boxes repeat."""

    sees_outputs = False
    theta: float
    normalize: bool | None
    max_iter: int

    def _settings(self) -> tuple[float, float, float]:
        """(gamma, typical, novel) for `present`."""
        raise NotImplementedError

    def _assign(self, points: Array, boxes: Array) -> Indices:
        raise NotImplementedError

    def _learn(self, points: Array) -> Array:
        boxes, count = np.empty((min(4 * len(points), MAX_BOXES), 2, points.shape[1])), 0
        seen: dict[int, int] = {}
        self.period_ = self.n_iter_ = 0
        while not self.period_ and self.n_iter_ < whole("max_iter", self.max_iter):
            self.n_iter_ += 1
            count = present(points, boxes, count, float(self.theta), *self._settings())
            if count < 0:
                raise FuzzyctlError(f"theta = {self.theta} makes more than {len(boxes)} hyperboxes; raise it.")
            self.period_ = self.n_iter_ - seen.setdefault(hash(boxes[:count].round(12).tobytes()), self.n_iter_)
        return boxes[:count]

    def _arrange(self, points: Array) -> Array:
        """The order in which the points are presented."""
        return points

    def fit(self, X: Any, y: Any = None) -> Self:
        """Cluster the rows of X, in the order given."""
        rows = checked_rows(self, X, reset=True)
        theta = positive("theta", self.theta)
        scaled = theta < 1 if self.normalize is None else self.normalize
        ranges: tuple[Array, Array] = unit_range(rows) if scaled else (np.zeros(rows.shape[1]), np.ones(rows.shape[1]))
        self.origin_, self.scale_ = ranges
        points = (rows - self.origin_) / self.scale_
        boxes = self._learn(self._arrange(points))
        if not self.period_:
            message = f"the hyperboxes were still changing after {self.max_iter} passes; raise max_iter."
            warnings.warn(message, ClusterWarning, stacklevel=2)
        self.min_points_, self.max_points_ = self.origin_ + self.scale_ * boxes.transpose(1, 0, 2)
        self.cluster_centers_ = (self.min_points_ + self.max_points_) / 2
        self._boxes, self.labels_ = boxes, self._assign(points, boxes)
        return self

    def predict(self, X: Any) -> Indices:
        """The hyperbox of highest membership for each row."""
        return self._assign((checked_rows(self, X, reset=False) - self.origin_) / self.scale_, self._boxes)

    def rule_widths(self, X: Array) -> Array:
        """Gaussians that fall to 0.5 at a distance of delta * theta (equations 18 and 25; delta = 1 for FMNN)."""
        sigma = getattr(self, "delta", 1.0) * self.theta / np.sqrt(2 * np.log(2))
        return np.tile(sigma * self.scale_, (len(self.cluster_centers_), 1))


class FMNN(_Hyperboxes):
    """Simpson's fuzzy min-max network, with the overlap test and contraction as Hou et al. correct them.

    The box of highest membership that has room grows to take each point, and overlaps are then contracted.
    The boxes may cycle for ever instead of coming to rest; learning stops at the first repeat.

    Parameters
    ----------
    theta : the largest mean side of a box
    gamma : how fast membership falls outside a box
    normalize : whether each column is first scaled onto [0, 1]. By default it is when theta < 1, which then
        is a share of the range; a larger theta is in the data's own units.
    max_iter : the most passes over the data

    Attributes
    ----------
    min_points_, max_points_, cluster_centers_, labels_
    n_iter_ : passes made
    period_ : 1 if the boxes came to rest, the length of their cycle if more, and 0 if they never repeated
    """

    def __init__(
        self, theta: float = 0.3, gamma: float = 4.0, *, normalize: bool | None = None, max_iter: int = 200
    ) -> None:
        self.theta = theta
        self.gamma = gamma
        self.normalize = normalize
        self.max_iter = max_iter

    def _settings(self) -> tuple[float, float, float]:
        return positive("gamma", self.gamma), 0.0, 0.0

    def _assign(self, points: Array, boxes: Array) -> Indices:
        labels = np.zeros(len(points), dtype=np.int64)
        simpson_labels(points, boxes, float(self.gamma), labels)
        return labels


class CFMN(_Hyperboxes):
    """The contribution-factor fuzzy min-max network: a box grows only for points that are typical of it.

    Membership is a Gaussian of the distance to a box's centre, 0.5 at delta * theta. A point whose highest
    membership is 0.5 or less starts a box; one that is neither novel nor typical changes nothing.

    Parameters
    ----------
    theta : the largest mean side of a box
    phi : the membership from which a point is typical; the paper advises 0.84 to 1
    delta : the least distance between centres, in units of theta
    relearn : for data whose order means nothing: cluster once, then again with each cluster's densest points first
    normalize, max_iter : as for `FMNN`, whose attributes it has too
    """

    def __init__(
        self,
        theta: float = 0.4,
        phi: float = 0.93,
        delta: float = 1.0,
        *,
        relearn: bool = False,
        normalize: bool | None = None,
        max_iter: int = 200,
    ) -> None:
        self.theta = theta
        self.phi = phi
        self.delta = delta
        self.relearn = relearn
        self.normalize = normalize
        self.max_iter = max_iter

    def _settings(self) -> tuple[float, float, float]:
        if not 0.5 < positive("phi", self.phi) <= 1:
            raise FuzzyctlError(f"phi is a membership above 0.5 and at most 1, not {self.phi!r}.")
        novel = (positive("delta", self.delta) * self.theta) ** 2
        return 0.0, float(-np.log2(self.phi) * novel), novel

    def _assign(self, points: Array, boxes: Array) -> Indices:
        return nearest(points, boxes.mean(axis=1))

    def _arrange(self, points: Array) -> Array:
        if not self.relearn:
            return points
        labels, densities = self._assign(points, self._learn(points)), np.empty(len(points))
        for label in np.unique(labels):
            sample, weights, cells = condense(points[labels == label] * 20 / self.theta, 3000)
            densities[labels == label] = density(sample, weights)[cells]
        return points[np.lexsort((-densities, labels))]
