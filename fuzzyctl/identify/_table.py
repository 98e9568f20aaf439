"""Training data, checked, named and scaled; and the way back from scaled rules to a system in the data's units."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils import Tags, check_array, check_consistent_length

from fuzzyctl._checks import finite_array
from fuzzyctl._jit import Array
from fuzzyctl.cluster.estimator import checked_rows
from fuzzyctl.cluster.points import spread, unit_range
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.fuzzy import Sugeno, Variable
from fuzzyctl.identify._labels import as_fitted, labels_of, usual_names


def variable(name: str, values: Array) -> Variable:
    """A variable whose range is that of the values."""
    low = float(values.min())
    high = float(values.max())
    margin = 0.0 if high > low else max(abs(low), 1.0)
    return Variable(name, (low - margin, high + margin))


def checked_targets(X: Array, y: ArrayLike) -> Array:
    """y as (rows,) or (rows, outputs), finite and as long as X."""
    if y is None:
        raise FuzzyctlError("fit requires y to be passed, but the target y is None.")
    if type(y) is np.ndarray and y.dtype == np.float64 and y.shape == (len(X),):
        return finite_array("y", y)
    targets = finite_array("y", check_array(y, ensure_2d=False, dtype=np.float64, ensure_all_finite=False))
    check_consistent_length(X, targets)
    return targets


def column_names(estimator: BaseEstimator, y: ArrayLike, n_outputs: int) -> tuple[list[str], list[str]]:
    """Names from a DataFrame or Series where there are any, made distinct."""
    inputs = [*getattr(estimator, "feature_names_in_", (f"x{i + 1}" for i in range(estimator.n_features_in_)))]
    outputs = [*getattr(y, "columns", [getattr(y, "name", None)] * n_outputs)]
    usual = usual_names("y", n_outputs)
    names: list[str] = []
    for name in (*inputs, *(o if isinstance(o, str) else plain for o, plain in zip(outputs, usual, strict=True))):
        while not name or name in names:
            name += "'"
        names.append(name)
    return names[: len(inputs)], names[len(inputs) :]


@dataclass(frozen=True, eq=False)
class ScaledData:
    """Inputs `x` and outputs `y` after (value - origin) / scale. Constant inputs are left out of `x`."""

    x: Array
    y: Array
    inputs: list[Variable]
    outputs: list[Variable]
    varying: Array
    origin: Array
    scale: Array

    @classmethod
    def of(cls, X: Array, Y: Array, names: tuple[list[str], list[str]], scaling: str) -> Self:
        """Scale each column onto [0, 1] ("unit"), to mean 0 and deviation 1 ("standard"), or not ("none")."""
        inputs, outputs = ([*map(variable, group, data.T)] for group, data in zip(names, (X, Y), strict=True))
        varying = np.ptp(X, axis=0) > 1e-14 * np.abs(X).max(axis=0)
        both = np.hstack([X[:, varying], Y])
        origin, scale = unit_range(both) if scaling == "unit" else (both.mean(axis=0), spread(both))
        if scaling == "none":
            origin = np.zeros_like(origin)
            scale = np.ones_like(scale)
        x, y = np.split((both - origin) / scale, [varying.sum()], axis=1)
        return cls(np.ascontiguousarray(x), np.ascontiguousarray(y), inputs, outputs, varying, origin, scale)

    def standardised(self) -> Self:
        """The same data with mean 0 and deviation 1."""
        x_mean = self.x.mean(axis=0)
        y_mean = self.y.mean(axis=0)
        x_spread = spread(self.x)
        y_spread = spread(self.y)
        return replace(
            self,
            x=(self.x - x_mean) / x_spread,
            y=(self.y - y_mean) / y_spread,
            origin=self.origin + self.scale * np.append(x_mean, y_mean),
            scale=self.scale * np.append(x_spread, y_spread),
        )

    def coefficients(self, scaled: Array) -> Array:
        """Consequents (rules, outputs, inputs + 1) in the data's units."""
        n = self.x.shape[1]
        out = np.zeros((*scaled.shape[:2], len(self.inputs) + 1))
        slopes = scaled[..., :n] * self.scale[n:, None] / self.scale[:n]
        out[..., np.flatnonzero(self.varying)] = slopes
        out[..., -1] = self.origin[n:] + self.scale[n:] * scaled[..., n] - slopes @ self.origin[:n]
        return out

    def system(self, centres: Array, widths: Array, coefficients: Array) -> Sugeno:
        """Gaussian rules on the scaled data, as a system in the data's units. A lone rule needs no sets."""
        n = self.x.shape[1]
        shape = (len(centres), len(self.inputs))
        middles = np.zeros(shape)
        sigmas = np.full(shape, np.inf)
        if len(centres) > 1:
            middles[:, self.varying] = self.origin[:n] + self.scale[:n] * centres
            sigmas[:, self.varying] = self.scale[:n] * widths
        return Sugeno.from_gaussians(self.inputs, self.outputs, middles, sigmas, self.coefficients(coefficients))


class FuzzyRegressor(RegressorMixin, BaseEstimator):
    """A scikit-learn regressor whose fitted model is the Takagi-Sugeno system `system_`."""

    system_: Sugeno

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def _scaled(self, X: ArrayLike, y: ArrayLike, scaling: str) -> ScaledData:
        rows = checked_rows(self, X, reset=True)
        targets = checked_targets(rows, y)
        self._target_shape = targets.shape[1:]
        self._target_labels = labels_of(y)
        targets = targets.reshape(len(rows), -1)
        return ScaledData.of(rows, targets, column_names(self, y, targets.shape[1]), scaling)

    @abstractmethod
    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Fit the rules.

        Parameters
        ----------
        X : (rows, inputs), an array or a DataFrame, whose column names the rules take
        y : (rows,) or (rows, outputs)

        Returns
        -------
        this estimator
        """

    def predict(self, X: ArrayLike) -> Array:
        """The system's output for each row, shaped like the y that was fitted."""
        rows = checked_rows(self, X, reset=False)
        return np.reshape(self.system_(rows), (len(rows), *self._target_shape))

    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """The coefficient of determination. The columns of y are matched by name to those that were fitted."""
        return float(super().score(X, self._targets_as_fitted(y), sample_weight))

    def _targets_as_fitted(self, y: ArrayLike) -> ArrayLike:
        return as_fitted("y", y, getattr(self, "_target_labels", ()))
