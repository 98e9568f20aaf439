"""One iteration of the whole c-means family. Points are taken in blocks, so that the inner loops vectorise."""

import math

import numpy as np

from fuzzyctl._jit import Array, compiled, inner

EUCLIDEAN, GAUSSIAN, TANH = range(3)
_BLOCK = 256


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
            column, middle = columns[j], centre[j]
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
    a, b, m, eta, sigma = settings[0], settings[1], settings[2], settings[3], settings[4]
    c, n = centres.shape
    sums, objective, plain = np.zeros((c, n + 1)), np.zeros(_BLOCK), np.empty((0, 0))
    for first in range(0, len(x), _BLOCK):
        size = min(_BLOCK, len(x) - first)
        columns, least, total = np.ones((n + 1, size)), np.full(size, np.inf), np.zeros(size)
        d, g, w, t = np.empty((c, size)), np.ones((c, size)), np.empty((c, size)), np.zeros(size)
        for k in range(size):
            for j in range(n):
                columns[j, k] = x[first + k, j]
        for i in range(c):
            di = d[i]
            _squared_distances(columns, centres[i], metric[i] if metric.size else plain, w[i], di)
            for k in range(size if kind != EUCLIDEAN else 0):
                z = di[k] / (sigma * sigma)
                half = -math.expm1(-z) if kind == GAUSSIAN else math.tanh(z)
                di[k], g[i, k] = max(2.0 * half, 1e-300), 1.0 - half if kind == GAUSSIAN else 1.0 - half * half
            for k in range(size):
                least[k] = min(least[k], di[k])
        for i in range(c):
            wi, di = w[i], d[i]
            for k in range(size):
                wi[k] = least[k] / di[k]
            _raise(wi, 1.0 / (m - 1.0))
            for k in range(size):
                total[k] += wi[k]
        for i in range(c):
            wi, di, gi = w[i], d[i], g[i]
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
                detail[0, i, at], detail[1, i, at], detail[2, i, at], detail[3, i, at] = wi[k], t[k], gi[k], di[k]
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
