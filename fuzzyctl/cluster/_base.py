"""What the clusterers share."""

from typing import Any

import numpy as np
from scipy.spatial import KDTree
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from fuzzyctl._checks import finite_array
from fuzzyctl._jit import Array, Indices


def checked_rows(estimator: Any, X: Any, *, reset: bool) -> Array:
    """scikit-learn's checks of X, except that a NaN is refused with its row and column."""
    if not reset:
        check_is_fitted(estimator)
    return finite_array("X", validate_data(estimator, X, reset=reset, dtype=np.float64, ensure_all_finite=False))


def spread(X: Array) -> Array:
    """Each column's standard deviation, or 1 where the column is constant."""
    size = np.abs(X).max(axis=0)
    size[size == 0] = 1.0
    deviation = (X / size).std(axis=0)
    return np.where(deviation > 1e-14, deviation * size, 1.0)


def nearest(points: Array, centres: Array) -> Indices:
    """The index of the nearest centre to each point."""
    return np.asarray(KDTree(centres).query(np.clip(points, -1e150, 1e150))[1], dtype=np.int64)


def group_means(points: Array, weights: Array, groups: Indices) -> tuple[Array, Array]:
    """The weighted mean and the total weight of groups 0, 1, ..., none of which is empty."""
    totals = np.bincount(groups, weights)
    sums = np.column_stack([np.bincount(groups, weights * column) for column in points.T])
    return sums / totals[:, None], totals


class Clusterer(ClusterMixin, BaseEstimator):
    """A scikit-learn clusterer with `cluster_centers_` and `labels_`."""

    cluster_centers_: Array
    labels_: Indices
