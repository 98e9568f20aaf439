"""The c-means family. Each member is one choice of constants in the same objective."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.distance import pdist
from sklearn.utils import check_random_state

from fuzzyctl._checks import non_negative, positive, whole
from fuzzyctl._jit import Array, Indices
from fuzzyctl._notices import warn
from fuzzyctl.cluster._cmeans_solver import EUCLIDEAN, GAUSSIAN, TANH, Objective, descend, seeded, swarm
from fuzzyctl.cluster.estimator import Clusterer, Seed, checked_rows
from fuzzyctl.errors import ClusterWarning, FuzzyctlError


def _exponent(name: str, value: float) -> float:
    if positive(name, value) <= 1:
        raise FuzzyctlError(f"{name} must be greater than 1, not {value!r}.")
    return float(value)


@dataclass(repr=False, eq=False)
class FCM(Clusterer):
    """Fuzzy c-means: minimise the sum of u^m d^2, where each point's memberships u sum to 1.

    Distances are Euclidean in the data's own units, so scale columns that differ in kind.

    Parameters
    ----------
    n_clusters : how many
    m : the fuzzifier, above 1
    max_iter, tol : stop after so many iterations, or when no centre moves by `tol` times the data's spread
    n_init : k-means++ starts to try, on a sample of the points
    random_state : seeds the starts

    Attributes
    ----------
    cluster_centers_, labels_
    membership_ : (points, clusters)
    objective_ : J at each iteration, for data scaled to unit spread; it never rises
    n_iter_ : iterations made

    Examples
    --------
    >>> X = np.random.default_rng(0).normal([[0, 0]] * 40 + [[5, 5]] * 40, 0.3)
    >>> np.bincount(FCM(2, random_state=0).fit(X).labels_)
    array([40, 40])
    """

    n_clusters: int = 3
    _: KW_ONLY
    m: float = 2.0
    max_iter: int = 300
    tol: float = 1e-8
    n_init: int = 4
    random_state: Seed = None

    scaling = "standard"
    consequents = "local"

    def _start(self, x: Array, random: np.random.RandomState) -> Array:
        return seeded(x, self.n_clusters, _exponent("m", self.m), whole("n_init", self.n_init), random)

    def _descend(
        self, objective: Objective, x: Array, centres: Array, adapt: bool = False
    ) -> tuple[Objective, Array, list[float]]:
        limits = whole("max_iter", self.max_iter), non_negative("tol", self.tol)
        return descend(objective, x, centres, *limits, adapt)

    def _solve(self, x: Array, random: np.random.RandomState) -> tuple[Objective, Array, list[float]]:
        start = self._start(x, random)
        return self._descend(Objective(float(self.m)), x, start)

    def fit(self, X: ArrayLike, y: None = None) -> Self:
        """Cluster the rows of X."""
        rows = checked_rows(self, X, reset=True)
        if len(rows) < whole("n_clusters", self.n_clusters):
            raise FuzzyctlError(f"n_samples={len(rows)} is fewer than n_clusters={self.n_clusters}; ask for fewer.")
        self._origin = rows.mean(axis=0)
        x = rows - self._origin
        largest = np.abs(x).max() or 1.0
        self._scale = largest * float(np.sqrt(np.mean((x / largest) ** 2))) or 1.0
        x /= self._scale
        self._objective, self._centres, history = self._solve(x, check_random_state(self.random_state))
        self.cluster_centers_ = self._origin + self._scale * self._centres
        self.objective_ = np.array(history)
        self.n_iter_ = len(history)
        detail = self._objective.detail(x, self._centres)
        self.membership_ = detail[0].copy()
        self.labels_ = self._nearest(x, detail)
        if self._objective.b:
            self.typicality_ = detail[1].copy()
        radius = np.median(np.linalg.norm(x[:1000] - self._centres[self.labels_[:1000]], axis=1))
        if self.n_clusters > 1 and pdist(self._centres).min() <= 0.1 * radius:
            message = "two centres have merged. Ask for fewer clusters or, for a possibilistic method, lower kg."
            warn(message, ClusterWarning)
        return self

    def _nearest(self, x: Array, detail: Array | None = None) -> Indices:
        """By distance, since memberships under a bounded kernel are all equal far from the centres."""
        if detail is None or self._objective.kind != EUCLIDEAN:
            detail = replace(self._objective, kind=EUCLIDEAN, b=0.0).detail(x, self._centres)
        return detail[3].argmin(axis=1)

    def _scaled(self, X: ArrayLike) -> Array:
        return np.clip((checked_rows(self, X, reset=False) - self._origin) / self._scale, -1e100, 1e100)

    def predict(self, X: ArrayLike) -> Indices:
        """The nearest centre to each row."""
        return self._nearest(self._scaled(X))

    def membership(self, X: ArrayLike) -> Array:
        """Each row's membership of each cluster.

        Returns
        -------
        (rows, clusters); each row sums to 1
        """
        return self._objective.detail(self._scaled(X), self._centres)[0]

    def rule_weights(self, X: Array) -> tuple[Array, Array]:
        u, _, g, _ = self._objective.detail(self._scaled(X), self._centres)
        return u, g

    def rule_widths(self, X: Array) -> Array:
        """Each cluster's deviation along each column, weighted by u^m G."""
        u, g = self.rule_weights(X)
        pairs = zip(self.cluster_centers_, (u**self.m * g + 1e-300).T, strict=True)
        return np.sqrt([np.average((X - centre) ** 2, axis=0, weights=weights) + 1e-6 for centre, weights in pairs])


class GustafsonKessel(FCM):
    """`FCM` in which each cluster learns its own norm, of unit volume, so that clusters may be long and tilted."""

    def _solve(self, x: Array, random: np.random.RandomState) -> tuple[Objective, Array, list[float]]:
        """The better of two runs: from round clusters, and from clusters shaped like the whole cloud."""
        start = self._start(x, random)
        plain = Objective(float(self.m))
        whiten = plain.with_metric(x, np.zeros((1, x.shape[1]))).metric[0]
        shaped = replace(plain, metric=np.tile(whiten, (self.n_clusters, 1, 1)))
        other = np.ascontiguousarray(np.linalg.solve(whiten, self._start(x @ whiten.T, random).T).T)
        runs = self._descend(plain, x, start, adapt=True), self._descend(shaped, x, other, adapt=True)
        return min(runs, key=lambda run: run[2][-1])


@dataclass(repr=False, eq=False, kw_only=True)
class PCM(FCM):
    """Possibilistic c-means: typicalities t replace memberships, so that an outlier can belong to no cluster.

    It starts from `FCM`, whose parameters and attributes it has, with `typicality_` too.

    Parameters
    ----------
    eta : the exponent of t, above 1
    kg : scales each cluster's reach. By default 1, and 0.1 inside a `TSKRegressor`, where centres would else merge.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal([[0, 0]] * 40 + [[5, 5]] * 40, 0.3)
    >>> model = PCM(2, random_state=0).fit(np.vstack([X, [2.5, 2.5]]))
    >>> bool(model.typicality_[-1].max() < 0.1)
    True
    """

    eta: float = 2.0
    kg: float | None = None

    def for_rules(self) -> Self:
        return super().for_rules().set_params(kg=0.1 if self.kg is None else self.kg)

    def _constants(self, x: Array) -> Objective:
        return Objective(float(self.m), 0.0, 1.0, _exponent("eta", self.eta))

    def _fuzzy_start(self, objective: Objective, x: Array, random: np.random.RandomState) -> tuple[Array, Array]:
        """FCM's centres, and the points that they were found from."""
        return super()._solve(x, random)[1], x

    def _solve(self, x: Array, random: np.random.RandomState) -> tuple[Objective, Array, list[float]]:
        objective = self._constants(x)
        centres, points = self._fuzzy_start(objective, x, random)
        kg = 1.0 if self.kg is None else positive("kg", self.kg)
        return self._descend(objective.with_gamma(points, centres, kg), x, centres)


@dataclass(repr=False, eq=False, kw_only=True)
class PFCM(PCM):
    """Possibilistic fuzzy c-means (Pal et al. 2005): points weigh `a` u^m + `b` t^eta. Otherwise as `PCM`."""

    a: float = 1.0
    b: float = 1.0

    def _constants(self, x: Array) -> Objective:
        return replace(super()._constants(x), a=non_negative("a", self.a), b=positive("b", self.b))


@dataclass(repr=False, eq=False, kw_only=True)
class KPFCM(PFCM):
    """`PFCM` with the bounded distance 2 (1 - exp(-d^2 / sigma^2)), under which a gross outlier pulls on nothing.

    A remote point can capture a centre of the FCM start. So FCM also runs without the points beyond three
    median distances, and the start with the lower kernel objective is used.

    Parameters
    ----------
    sigma : in the data's units. By default, twice the median distance of the points from their median.
    """

    sigma: float | None = None

    consequents = "robust"
    _kind: ClassVar[int] = GAUSSIAN

    def _constants(self, x: Array) -> Objective:
        usual = 2 * float(np.median(_from_median(x))) or 1.0
        sigma = usual if self.sigma is None else positive("sigma", self.sigma) / self._scale
        return replace(super()._constants(x), kind=self._kind, sigma=sigma)

    def _fuzzy_start(self, objective: Objective, x: Array, random: np.random.RandomState) -> tuple[Array, Array]:
        distances = _from_median(x)
        core = x[distances <= 3 * np.median(distances)]
        starts = [super()._fuzzy_start(objective, x, random)]
        if self.n_clusters <= len(core) < len(x):
            starts.append(super()._fuzzy_start(objective, core, random))
        return min(starts, key=lambda start: replace(objective, a=1.0, b=0.0).step(x, start[0])[1])


def _from_median(x: Array) -> Array:
    return np.linalg.norm(x - np.median(x, axis=0), axis=1)


class RKPFCM(KPFCM):
    """After Bouzbida, Hassine and Chaari (2017): `KPFCM` with the hyper-tangent distance 2 tanh(d^2 / sigma^2)."""

    _kind = TANH


@dataclass(repr=False, eq=False, kw_only=True)
class RKPFCMPSO(RKPFCM):
    """`RKPFCM`, then a particle swarm over all centres, then `RKPFCM` again: never worse in the objective."""

    n_particles: int = 30
    n_steps: int = 100

    def _solve(self, x: Array, random: np.random.RandomState) -> tuple[Objective, Array, list[float]]:
        objective, centres, first = super()._solve(x, random)
        sizes = whole("n_particles", self.n_particles), whole("n_steps", self.n_steps)
        objective, centres, second = self._descend(objective, x, swarm(objective, x, centres, *sizes, random))
        return objective, centres, first + second
