"""Fuzzy min-max clustering: Simpson's FMNN, and the CFMN of Hou et al. (2018).

`boxes` is (capacity, 2, columns): the min and the max point of each.
"""

from dataclasses import KW_ONLY, dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from fuzzyctl._checks import positive, whole
from fuzzyctl._jit import Array, Indices, compiled, inlined, inner
from fuzzyctl._notices import warn
from fuzzyctl.cluster.estimator import Clusterer, checked_rows
from fuzzyctl.cluster.points import condense, density, nearest, unit_range
from fuzzyctl.errors import ClusterWarning, FuzzyctlError

MAX_BOXES = 5000


@inlined
def _simpson(boxes: Array, j: int, x: Array, gamma: float) -> float:
    total = 0.0
    for i in range(x.size):
        total += 1.0 - min(max(gamma * max(x[i] - boxes[j, 1, i], boxes[j, 0, i] - x[i]), 0.0), 1.0)
    return total / x.size


@inlined
def _squared_to_centre(boxes: Array, j: int, x: Array) -> float:
    total = 0.0
    for i in range(x.size):
        total += (x[i] - 0.5 * (boxes[j, 0, i] + boxes[j, 1, i])) ** 2
    return total


@inlined
def _can_expand(boxes: Array, j: int, x: Array, theta: float) -> bool:
    size = 0.0
    for i in range(x.size):
        size += max(boxes[j, 1, i], x[i]) - min(boxes[j, 0, i], x[i])
    return size <= x.size * theta


@inlined
def _overlap(vj: float, wj: float, vk: float, wk: float) -> bool:
    """The four cases as Hou et al. correct them, so that one interval may share an end with the one around it."""
    return vj < vk < wj < wk or vk < vj < wk < wj or vj <= vk <= wk <= wj or vk <= vj <= wj <= wk


@inner
def contract(boxes: Array, j: int, k: int) -> None:
    """If two boxes overlap in every dimension, remove the overlap in each (equations 7 to 10)."""
    for i in range(boxes.shape[2]):
        if not _overlap(boxes[j, 0, i], boxes[j, 1, i], boxes[k, 0, i], boxes[k, 1, i]):
            return
    for i in range(boxes.shape[2]):
        vj = boxes[j, 0, i]
        wj = boxes[j, 1, i]
        vk = boxes[k, 0, i]
        wk = boxes[k, 1, i]
        if vj < vk < wj < wk:
            boxes[j, 1, i] = boxes[k, 0, i] = 0.5 * (vk + wj)
        elif vk < vj < wk < wj:
            boxes[j, 0, i] = boxes[k, 1, i] = 0.5 * (vj + wk)
        else:
            outer, within = (j, k) if vj <= vk and wk <= wj else (k, j)
            if boxes[within, 1, i] - boxes[outer, 0, i] < boxes[outer, 1, i] - boxes[within, 0, i]:
                boxes[outer, 0, i] = boxes[within, 1, i]
            else:
                boxes[outer, 1, i] = boxes[within, 0, i]


@compiled
def present(points: Array, boxes: Array, count: int, theta: float, gamma: float, typical: float, novel: float) -> int:
    """Show every point once. Returns the new number of boxes, or -1 if there is no room for another.

    With `gamma` > 0 this is FMNN. Otherwise it is CFMN, in which a box grows only for a point within a squared
    distance of `typical` from its centre, and only a point at least `novel` from every centre starts a box.
    """
    for h in range(len(points)):
        x = points[h]
        best = -1
        best_score = -1e308
        is_novel = True
        for j in range(count):
            score = _simpson(boxes, j, x, gamma) if gamma > 0.0 else -_squared_to_centre(boxes, j, x)
            is_novel = is_novel and (gamma > 0.0 or -score >= novel)
            if score > best_score and (gamma > 0.0 or -score <= typical) and _can_expand(boxes, j, x, theta):
                best = j
                best_score = score
        if best >= 0:
            grew = False
            for i in range(x.size):
                grew = grew or not boxes[best, 0, i] <= x[i] <= boxes[best, 1, i]
                boxes[best, 0, i] = min(boxes[best, 0, i], x[i])
                boxes[best, 1, i] = max(boxes[best, 1, i], x[i])
            for k in range(count if grew else 0):
                if k != best:
                    contract(boxes, best, k)
        elif is_novel:
            if count == len(boxes):
                return -1
            for i in range(x.size):
                boxes[count, 0, i] = boxes[count, 1, i] = x[i]
            count += 1
    return count


@compiled
def simpson_labels(points: Array, boxes: Array, gamma: float, labels: Array) -> None:
    """The box of highest membership for each point."""
    for h in range(len(points)):
        best = -1.0
        for j in range(len(boxes)):
            score = _simpson(boxes, j, points[h], gamma)
            if score > best:
                best = score
                labels[h] = j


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
        boxes = np.empty((min(4 * len(points), MAX_BOXES), 2, points.shape[1]))
        count = 0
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

    def fit(self, X: ArrayLike, y: None = None) -> Self:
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
            warn(message, ClusterWarning)
        self.min_points_, self.max_points_ = self.origin_ + self.scale_ * boxes.transpose(1, 0, 2)
        self.cluster_centers_ = (self.min_points_ + self.max_points_) / 2
        self._boxes = boxes
        self.labels_ = self._assign(points, boxes)
        return self

    def predict(self, X: ArrayLike) -> Indices:
        """The hyperbox of highest membership for each row."""
        return self._assign((checked_rows(self, X, reset=False) - self.origin_) / self.scale_, self._boxes)

    def rule_widths(self, X: Array) -> Array:
        """Gaussians that fall to 0.5 at a distance of delta * theta (equations 18 and 25; delta = 1 for FMNN)."""
        sigma = getattr(self, "delta", 1.0) * self.theta / np.sqrt(2 * np.log(2))
        return np.tile(sigma * self.scale_, (len(self.cluster_centers_), 1))


@dataclass(repr=False, eq=False)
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

    Examples
    --------
    >>> X = np.random.default_rng(0).normal([[0, 0]] * 40 + [[5, 5]] * 40, 0.3)
    >>> np.bincount(FMNN(theta=0.4).fit(X).labels_)
    array([40, 40])
    """

    theta: float = 0.3
    gamma: float = 4.0
    _: KW_ONLY
    normalize: bool | None = None
    max_iter: int = 200

    def _settings(self) -> tuple[float, float, float]:
        return positive("gamma", self.gamma), 0.0, 0.0

    def _assign(self, points: Array, boxes: Array) -> Indices:
        labels = np.zeros(len(points), dtype=np.int64)
        simpson_labels(points, boxes, float(self.gamma), labels)
        return labels


@dataclass(repr=False, eq=False)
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

    Examples
    --------
    >>> X = np.random.default_rng(0).normal([[0, 0]] * 40 + [[5, 5]] * 40, 0.3)
    >>> np.bincount(CFMN(theta=0.4).fit(X).labels_)
    array([40, 40])
    """

    theta: float = 0.4
    phi: float = 0.93
    delta: float = 1.0
    _: KW_ONLY
    relearn: bool = False
    normalize: bool | None = None
    max_iter: int = 200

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
        labels = self._assign(points, self._learn(points))
        densities = np.empty(len(points))
        for label in np.unique(labels):
            sample, weights, cells = condense(points[labels == label] * 20 / self.theta, 3000)
            densities[labels == label] = density(sample, weights)[cells]
        return points[np.lexsort((-densities, labels))]
