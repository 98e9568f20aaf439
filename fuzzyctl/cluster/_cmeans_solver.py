"""Alternating optimisation, starts and particle swarm search for the c-means family."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from sklearn.cluster import kmeans_plusplus

from fuzzyctl._jit import Array
from fuzzyctl.cluster._cmeans_kernel import EUCLIDEAN, sweep

_NONE = np.empty((0, 0, 0))
_START_POINTS = 1500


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
        return sweep(x, centres, self.metric, self.gamma, self.kind, settings, detail)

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
        (centres, value), before = objective.step(x, centres), centres
        history.append(value)
        if np.abs(centres - before).max() < tol and not (adapt and len(history) == 1):
            break
    return objective, centres, history


def seeded(x: Array, n_clusters: int, m: float, n_init: int, random: Any) -> Array:
    """The best of some short FCM runs from k-means++ seeds, on a sample of the points."""
    size = max(_START_POINTS, 5 * n_clusters)
    sample = x if len(x) <= size else x[random.choice(len(x), size, replace=False)]
    runs = []
    for _ in range(n_init):
        seeds = kmeans_plusplus(sample, n_clusters, random_state=random)[0]
        # A seed that sits on a lone point would keep all of that point's membership for ever.
        runs.append(descend(Objective(m), sample, 0.9 * seeds + 0.1 * sample.mean(axis=0), 15, 1e-3))
    return min(runs, key=lambda run: run[2][-1])[1]


def swarm(objective: Objective, x: Array, known: Array, n_particles: int, n_steps: int, random: Any) -> Array:
    """The best centres that a particle swarm finds. One particle starts at `known`, so none worse is returned."""
    low, high = x.min(axis=0), x.max(axis=0)
    position = random.uniform(low, high, (n_particles, *known.shape))
    position[0] = known
    velocity, best, lowest = np.zeros_like(position), position.copy(), np.full(n_particles, np.inf)
    for inertia in np.linspace(0.9, 0.4, n_steps):
        values = np.array([objective.step(x, centres)[1] for centres in position])
        best[values < lowest], lowest = position[values < lowest], np.minimum(values, lowest)
        own, common = 2.05 * random.random_sample((2, *position.shape))
        pull = own * (best - position) + common * (best[lowest.argmin()] - position)
        velocity = np.clip(0.7298 * (inertia * velocity + pull), (low - high) / 2, (high - low) / 2)
        position = np.clip(position + velocity, low, high)
    return best[lowest.argmin()]
