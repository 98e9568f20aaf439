"""Takagi-Sugeno models from clusters."""

from dataclasses import KW_ONLY, dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClusterMixin
from sklearn.utils import check_random_state
from threadpoolctl import threadpool_limits

from fuzzyctl._checks import choice, positive, whole
from fuzzyctl._jit import Array
from fuzzyctl._notices import announced
from fuzzyctl.cluster import Clusterer, KDEClustering
from fuzzyctl.cluster.estimator import Seed, seeded_copy
from fuzzyctl.cluster.points import nearest, spread
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.fuzzy import Sugeno
from fuzzyctl.identify import _consequents as consequents
from fuzzyctl.identify._refine import MAX_PARAMETERS, RIDGES, GaussianRules, refine, refit
from fuzzyctl.identify._table import FuzzyRegressor, ScaledData

_SEARCH_ROWS = 4000


def _cells(x: Array, centres: Array) -> tuple[Array, Array]:
    """Centres moved to the middle of their nearest points, and wide sets, which generalise better than tight ones."""
    for _ in range(3):
        labels = nearest(x, centres)
        centres = np.array([x[labels == label].mean(axis=0) for label in np.unique(labels)])
    deviation = np.sqrt(((x - centres[nearest(x, centres)]) ** 2).mean(axis=0))
    return centres, np.tile(np.maximum(2.6 * deviation, 0.4), (len(centres), 1))


def candidate_sets(x: Array, y: Array, max_rules: int) -> list[tuple[Array, Array]]:
    """Centres and widths for ever more rules, from KDE clusters at ever narrower bandwidths. Data are standardised."""
    found = {1: np.zeros((1, x.shape[1]))}
    most = min(max_rules, len(x) // (x.shape[1] + 2), MAX_PARAMETERS // (3 * x.shape[1] + 1)) if x.shape[1] else 1
    if most > 1:
        path = KDEClustering(max_clusters=most, max_points=400).fit(np.hstack([x, y])).center_path_
        for count in np.unique(np.rint(most / 1.5 ** np.arange(12)).clip(2).astype(int)).tolist():
            # The widest bandwidth that has enough peaks; where it has more, those with most points are kept.
            peaks = next((centres for centres in reversed(path) if len(centres) >= count), max(path, key=len))
            sizes = np.bincount(nearest(np.hstack([x, y]), peaks), minlength=len(peaks))
            found[min(count, len(peaks))] = peaks[np.argsort(-sizes, kind="stable")[:count], : x.shape[1]]
    return [_cells(x, centres) if count > 1 else (centres, np.ones_like(centres)) for count, centres in found.items()]


@dataclass(repr=False, eq=False)
class TSKRegressor(FuzzyRegressor):
    """A first-order Takagi-Sugeno model with one Gaussian rule for each cluster. The result is free of units.

    With no arguments it tries KDE clusters at several bandwidths, refines each set of rules, and chooses the rule
    count and the regularisation by leave-one-out validation. It keeps one linear rule if more do not help.

    Parameters
    ----------
    clusterer : optional
        Any method of `fuzzyctl.cluster`, or a scikit-learn clusterer. It is fitted on scaled data.
    max_rules : the most rules that the default search tries
    refine : whether centres and widths are then tuned. With a clusterer, False gives its paper's sets.
    consequents : "global", "local", "robust" or "recursive" least squares. By default a clusterer's paper decides.
        Refined rules are fitted globally unless "local" is asked for; "robust" leaves out the outliers it finds.
    scaling : of each column for a clusterer: "unit" (onto 0 to 1), "standard" (mean 0, deviation 1), or "none", with
        which the result does depend on the units. By default the clusterer decides.
    ridge : the weight of the regularisation; by default 1e-6 for a paper's method, and else chosen by validation
    random_state : seeds a clusterer that has no seed, and the choice of 4,000 rows to refine on where there are more

    Attributes
    ----------
    system_ : the `Sugeno` system, in the data's units and with its column names
    clusterer_ : the fitted clusterer, if one was given
    ridge_ : the regularisation used
    validation_ : for the default search, the leave-one-out MSE over the variance of y, by number of rules

    Examples
    --------
    >>> x = np.linspace(-1, 1, 50)[:, None]
    >>> model = TSKRegressor(max_rules=3).fit(x, x[:, 0] ** 2)
    >>> round(float(model.predict([[0.5]])[0]), 2)
    0.25
    """

    clusterer: ClusterMixin | None = None
    _: KW_ONLY
    max_rules: int = 16
    refine: bool = True
    consequents: str | None = None
    scaling: str | None = None
    ridge: float | None = None
    random_state: Seed = 0

    @announced("fitting rules")
    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        method = self.consequents or getattr(self.clusterer, "consequents", "global")
        choice("kind of consequents", method, ("global", "local", "robust", "recursive"))
        if self.scaling is not None and self.clusterer is None:
            raise FuzzyctlError("scaling is for a clusterer; give one, or leave scaling out.")
        scaling = self.scaling or getattr(self.clusterer, "scaling", "standard")
        data = self._scaled(X, y, choice("scaling", scaling, ("unit", "standard", "none")))
        self.ridge_ = 1e-6 if self.ridge is None else positive("ridge", self.ridge)
        with threadpool_limits(1):  # The matrices are small, and the result must not depend on the cores.
            if self.clusterer is None or not data.x.shape[1]:
                self.system_ = self._search(data, method)
            else:
                self.system_ = self._from_clusters(data, method)
        return self

    def _sample(self, n_rows: int) -> Array:
        return np.sort(check_random_state(self.random_state).permutation(n_rows)[:_SEARCH_ROWS])

    def _ridges(self) -> Array:
        return RIDGES if self.ridge is None else np.array([self.ridge])

    def _finish(self, data: ScaledData, weights: Array, rules: GaussianRules) -> Sugeno:
        if self.consequents == "local":
            shares = consequents.gaussian_shares(data.x, *rules.premises)
            return data.system(*rules.premises, consequents.fit_local(shares, data.x, data.y, self.ridge_))
        self.ridge_ = rules.ridge
        return data.system(*rules.premises, refit(data.x, data.y, weights, rules))

    def _search(self, data: ScaledData, method: str) -> Sugeno:
        rows = self._sample(len(data.x))
        weights = np.ones(len(data.x))
        x = data.x[rows]
        y = data.y[rows]
        candidates = candidate_sets(x, y, whole("max_rules", self.max_rules))
        if method == "robust":
            weights = self._trust(data, consequents.gaussian_shares(data.x, *candidates[len(candidates) // 2]))
        self.validation_: dict[int, float] = {}
        best = None
        misses = 0
        for centres, widths in candidates:
            rules = refine(x, y, weights[rows], centres, widths, self._ridges(), self.refine)
            self.validation_[len(centres)] = rules.error
            better = best is None or rules.score < best.score
            best, misses = (rules, 0) if better else (best, misses + 1)
            if misses == 3 or rules.error < 1e-12:
                break
        assert best is not None
        return self._finish(data, weights, best)

    def _trust(self, data: ScaledData, weights: Array) -> Array:
        """For each row, the root of its weight in a global fit: 0 for an outlier."""
        kept = consequents.fit_robust(weights, data.x, data.y, self.ridge_)[1]
        return np.sqrt(kept.sum(axis=1))

    def _cluster(self, data: ScaledData) -> tuple[Array, Array, tuple[Array, Array] | None]:
        """Centres and widths on the inputs, and the clusterer's own weights if it has any."""
        model = self.clusterer_ = seeded_copy(self.clusterer, self.random_state)
        n = data.x.shape[1]
        z = np.hstack([data.x, data.y]) if getattr(model, "sees_outputs", True) else data.x
        if isinstance(model, Clusterer):
            return model.fit(z).cluster_centers_[:, :n], model.rule_widths(z)[:, :n], model.rule_weights(z)
        labels = model.fit_predict(z)
        members = [data.x[labels == label] for label in np.unique(labels[labels >= 0])] or [data.x]
        return np.array([m.mean(axis=0) for m in members]), np.maximum([m.std(axis=0) for m in members], 0.1), None

    def _from_clusters(self, data: ScaledData, method: str) -> Sugeno:
        centres, widths, own = self._cluster(data)
        shares = consequents.gaussian_shares(data.x, centres, widths)
        membership, trust = own or (shares, np.ones_like(shares))
        if self.refine:
            weights = self._trust(data, membership * trust) if method == "robust" else np.ones(len(shares))
            return self._refined(data, weights, centres, widths)
        if method == "robust":
            coefficients = consequents.fit_robust(membership * trust, data.x, data.y, self.ridge_)[0]
        elif method == "local":
            coefficients = consequents.fit_local(membership, data.x, data.y, self.ridge_)
        else:
            fit = consequents.fit_global if method == "global" else consequents.fit_recursive
            coefficients = fit(shares, data.x, data.y, self.ridge_)
        return data.system(centres, widths, coefficients)

    def _refined(self, data: ScaledData, weights: Array, centres: Array, widths: Array) -> Sugeno:
        if (size := len(centres) * (3 * data.x.shape[1] + 1)) > 2 * MAX_PARAMETERS:
            raise FuzzyctlError(
                f"{len(centres)} rules have {size} parameters, and refinement takes {2 * MAX_PARAMETERS} at most. "
                "Use fewer clusters, or refine=False."
            )
        standard = data.standardised()
        rows = self._sample(len(data.x))
        mean = data.x.mean(axis=0)
        deviation = spread(data.x)
        sets = (centres - mean) / deviation, widths / deviation
        rules = refine(standard.x[rows], standard.y[rows], weights[rows], *sets, self._ridges(), True)
        return self._finish(standard, weights, rules)
