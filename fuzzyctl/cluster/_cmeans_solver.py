"""Alternating optimisation, starts and particle swarm search for the c-means family.

Points are taken in blocks, so that the inner loops vectorise.
"""

import math
from dataclasses import dataclass, field, replace

import numpy as np
from sklearn.cluster import kmeans_plusplus

from fuzzyctl._jit import Array, compiled, contiguous, inner

EUCLIDEAN, GAUSSIAN, TANH = range(3)
_BLOCK = 256

_NONE = np.empty((0, 0, 0))
_START_POINTS = 1500


@inner
def _raise(values: Array, exponent: float) -> None:
    if exponent == 2.0:
        for k in range(values.size):
            values[k] *= values[k]
    elif exponent != 1.0:
        for k in range(values.size):
            values[k] **= exponent


@inner
def _squared_distances(columns: Array, centre: Array, metric: Array, along: Array, q: Array) -> None:
    for k in range(q.size):
        q[k] = 1e-300
    for j in range(centre.size):
        if metric.size:
            for k in range(q.size):
                along[k] = 0.0
            for other in range(centre.size):
                for k in range(q.size):
                    along[k] += metric[j, other] * (columns[other, k] - centre[other])
            for k in range(q.size):
                q[k] += along[k] * along[k]
        else:
            column = columns[j]
            middle = centre[j]
            for k in range(q.size):
                q[k] += (column[k] - middle) ** 2


@compiled
def sweep(
    x: Array, centres: Array, metric: Array, gamma: Array, kind: int, settings: Array, detail: Array
) -> tuple[Array, float]:
    """Memberships u and typicalities t at these centres; returns the next centres and the objective

        J = sum (a u^m + b t^eta) D + sum gamma (1 - t)^eta.

    D is the squared distance q, or a kernel's bounded function of it, and G is proportional to dD/dq.
    `settings` is (a, b, m, eta, sigma). `metric` holds a matrix for each cluster that is applied to differences,
    or is empty. `detail` is (4, clusters, points) and receives u, t, G and D, or is empty.
    """
    a = settings[0]
    b = settings[1]
    m = settings[2]
    eta = settings[3]
    sigma = settings[4]
    c, n = centres.shape
    sums = np.zeros((c, n + 1))
    objective = np.zeros(_BLOCK)
    plain = np.empty((0, 0))
    for first in range(0, len(x), _BLOCK):
        size = min(_BLOCK, len(x) - first)
        columns = np.ones((n + 1, size))
        least = np.full(size, np.inf)
        total = np.zeros(size)
        d = np.empty((c, size))
        g = np.ones((c, size))
        w = np.empty((c, size))
        t = np.zeros(size)
        for k in range(size):
            for j in range(n):
                columns[j, k] = x[first + k, j]
        for i in range(c):
            di = d[i]
            _squared_distances(columns, centres[i], metric[i] if metric.size else plain, w[i], di)
            for k in range(size if kind != EUCLIDEAN else 0):
                z = di[k] / (sigma * sigma)
                half = -math.expm1(-z) if kind == GAUSSIAN else math.tanh(z)
                di[k] = max(2.0 * half, 1e-300)
                g[i, k] = 1.0 - half if kind == GAUSSIAN else 1.0 - half * half
            for k in range(size):
                least[k] = min(least[k], di[k])
        for i in range(c):
            wi = w[i]
            di = d[i]
            for k in range(size):
                wi[k] = least[k] / di[k]
            _raise(wi, 1.0 / (m - 1.0))
            for k in range(size):
                total[k] += wi[k]
        for i in range(c):
            wi = w[i]
            di = d[i]
            gi = g[i]
            for k in range(size):
                wi[k] /= total[k]
            if b > 0.0:
                for k in range(size):
                    t[k] = b * di[k] / gamma[i]
                _raise(t, 1.0 / (eta - 1.0))
                for k in range(size):
                    t[k] = 1.0 / (1.0 + t[k])
            for k in range(size if detail.size else 0):
                at = first + k
                detail[0, i, at] = wi[k]
                detail[1, i, at] = t[k]
                detail[2, i, at] = gi[k]
                detail[3, i, at] = di[k]
            _raise(wi, m)
            if b > 0.0:
                for k in range(size):
                    least[k] = 1.0 - t[k]
                _raise(t, eta)
                _raise(least, eta)
                for k in range(size):
                    objective[k] += gamma[i] * least[k]
            for k in range(size):
                weight = a * wi[k] + b * t[k]
                objective[k] += weight * di[k]
                wi[k] = weight * gi[k]
        sums += w @ columns.T
    moved = centres.copy()
    for i in range(c):
        for j in range(n if sums[i, n] > 0.0 else 0):  # A centre whose weights all vanish stays put.
            moved[i, j] = sums[i, j] / sums[i, n]
    return moved, objective.sum()


@dataclass(frozen=True, eq=False)
class Objective:
    """The constants of the objective; see `sweep`."""

    m: float
    a: float = 1.0
    b: float = 0.0
    eta: float = 2.0
    kind: int = EUCLIDEAN
    sigma: float = 1.0
    gamma: Array = field(default_factory=lambda: np.empty(0))
    metric: Array = field(default_factory=lambda: _NONE)

    def step(self, x: Array, centres: Array, detail: Array = _NONE) -> tuple[Array, float]:
        """The next centres, and the objective at these."""
        settings = np.array([self.a, self.b, self.m, self.eta, self.sigma])
        return sweep(
            x, contiguous(centres), contiguous(self.metric), contiguous(self.gamma), self.kind, settings, detail
        )

    def detail(self, x: Array, centres: Array) -> Array:
        """u, t, G and D, each (points, clusters)."""
        out = np.empty((4, len(centres), len(x)))
        self.step(x, centres, out)
        return out.transpose(0, 2, 1)

    def with_gamma(self, x: Array, centres: Array, kg: float) -> "Objective":
        """With each cluster's gamma set to `kg` times its mean D, weighted by u^m."""
        u, _, _, d = replace(self, b=0.0).detail(x, centres)
        weights = u**self.m + 1e-300
        return replace(self, gamma=np.maximum(kg * (weights * d).sum(axis=0) / weights.sum(axis=0), 1e-300))

    def with_metric(self, x: Array, centres: Array) -> "Objective":
        """With Gustafson and Kessel's norm of unit volume, from each cluster's fuzzy covariance."""
        metric = []
        for centre, weights in zip(centres, self.detail(x, centres)[0].T ** self.m + 1e-300, strict=True):
            values, vectors = np.linalg.eigh((weights[:, None] * (x - centre)).T @ (x - centre) / weights.sum())
            values = np.maximum(values, max(1e-6 * values.max(), 1e-100))  # A flat cluster keeps some thickness.
            metric.append((vectors * np.sqrt(np.exp(np.log(values).mean()) / values)).T)
        return replace(self, metric=np.array(metric, order="C"))


def descend(
    objective: Objective, x: Array, centres: Array, max_iter: int, tol: float, adapt: bool = False
) -> tuple[Objective, Array, list[float]]:
    """Iterate until no centre moves by `tol`. Returns the objective (its metric may adapt), centres, and each J."""
    history = []
    for _ in range(max_iter):
        if adapt:
            objective = objective.with_metric(x, centres)
        before = centres
        centres, value = objective.step(x, centres)
        history.append(value)
        if np.abs(centres - before).max() < tol and not (adapt and len(history) == 1):
            break
    return objective, centres, history


def seeded(x: Array, n_clusters: int, m: float, n_init: int, random: np.random.RandomState) -> Array:
    """The best of some short FCM runs from k-means++ seeds, on a sample of the points."""
    size = max(_START_POINTS, 5 * n_clusters)
    sample = x if len(x) <= size else x[random.choice(len(x), size, replace=False)]
    runs = []
    for _ in range(n_init):
        seeds = kmeans_plusplus(sample, n_clusters, random_state=random)[0]
        # A seed that sits on a lone point would keep all of that point's membership for ever.
        runs.append(descend(Objective(m), sample, 0.9 * seeds + 0.1 * sample.mean(axis=0), 15, 1e-3))
    return min(runs, key=lambda run: run[2][-1])[1]


def swarm(
    objective: Objective, x: Array, known: Array, n_particles: int, n_steps: int, random: np.random.RandomState
) -> Array:
    """The best centres that a particle swarm finds. One particle starts at `known`, so none worse is returned."""
    low = x.min(axis=0)
    high = x.max(axis=0)
    position = random.uniform(low, high, (n_particles, *known.shape))
    position[0] = known
    velocity = np.zeros_like(position)
    best = position.copy()
    lowest = np.full(n_particles, np.inf)
    for inertia in np.linspace(0.9, 0.4, n_steps):
        values = np.array([objective.step(x, centres)[1] for centres in position])
        best[values < lowest] = position[values < lowest]
        lowest = np.minimum(values, lowest)
        own, common = 2.05 * random.random_sample((2, *position.shape))
        pull = own * (best - position) + common * (best[lowest.argmin()] - position)
        velocity = np.clip(0.7298 * (inertia * velocity + pull), (low - high) / 2, (high - low) / 2)
        position = np.clip(position + velocity, low, high)
    return best[lowest.argmin()]
