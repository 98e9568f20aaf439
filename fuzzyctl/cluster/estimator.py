"""What the scikit-learn estimators share: the checks of their data, and the base of the clusterers."""

from collections.abc import Hashable
from typing import ClassVar, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClusterMixin, clone
from sklearn.utils.validation import check_is_fitted, validate_data

from fuzzyctl._checks import finite_array
from fuzzyctl._jit import Array, Indices
from fuzzyctl.errors import FuzzyctlError

Seed: TypeAlias = int | np.random.RandomState | None  # as scikit-learn's `random_state`


def _check_labels(estimator: BaseEstimator, labels: list[Hashable]) -> None:
    """Refuse columns other than the fitted ones. scikit-learn compares labels only if all of them are text."""
    fitted = list(getattr(estimator, "feature_names_in_", getattr(estimator, "_column_labels", ())))
    if not fitted or not labels or labels == fitted:
        return
    positions = list(range(len(fitted)))
    if set(labels) != set(fitted) and positions in (labels, fitted):  # pandas' default labels name nothing.
        return
    raise FuzzyctlError(
        f"X has the columns {labels}, but the model was fitted on {fitted}. Pass those, in that order: X[{fitted}]."
    )


def checked_rows(estimator: BaseEstimator, X: ArrayLike, *, reset: bool) -> Array:
    """scikit-learn's checks of X, except that a NaN is refused with its row and column."""
    labels = list(getattr(X, "columns", ()))
    if reset:
        estimator._column_labels = labels
    else:
        plain = (
            type(X) is np.ndarray and X.dtype == np.float64 and X.size and not hasattr(estimator, "feature_names_in_")
        )
        if plain and np.shape(X)[1:] == (getattr(estimator, "n_features_in_", None),):
            return finite_array("X", X)  # scikit-learn's checks take far longer than one sample of a stream.
        check_is_fitted(estimator)
        _check_labels(estimator, labels)
    return finite_array(
        "X", validate_data(estimator, X, reset=reset, dtype=np.float64, order="C", ensure_all_finite=False)
    )


class Clusterer(ClusterMixin, BaseEstimator):
    """A scikit-learn clusterer that also knows how its paper turns clusters into Takagi-Sugeno rules."""

    cluster_centers_: Array
    labels_: Indices

    #: Whether the paper clusters inputs and outputs together, or the inputs alone.
    sees_outputs: ClassVar[bool] = True
    #: How the paper scales each column first: "unit" (onto [0, 1]) or "standard" (mean 0, deviation 1).
    scaling: ClassVar[str] = "unit"
    #: The paper's least squares: "global", "local" or "robust".
    consequents: ClassVar[str] = "global"

    def for_rules(self) -> Self:
        """An unfitted copy, with the defaults that suit identification."""
        return clone(self)

    def rule_widths(self, X: Array) -> Array:
        """The sigma of each cluster's Gaussian set along each column, given the fitted data."""
        raise NotImplementedError

    def rule_weights(self, X: Array) -> tuple[Array, Array] | None:
        """Each point's membership of each cluster and its trust (low for outliers), if the method has them."""
        return None


def seeded_copy(clusterer: ClusterMixin, seed: Seed) -> ClusterMixin:
    """An unfitted copy of a clusterer, set up for making rules, with `seed` unless it has its own."""
    if not hasattr(clusterer, "fit_predict") or isinstance(clusterer, type):
        raise FuzzyctlError(f"clusterer must be an instance such as FCM(n_clusters=4), not {clusterer!r}.")
    model = clusterer.for_rules() if isinstance(clusterer, Clusterer) else clone(clusterer)
    return model.set_params(random_state=seed) if model.get_params().get("random_state", 0) is None else model
