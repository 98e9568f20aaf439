"""The one cost that every controller is tuned on."""

import math

import numpy as np

from fuzzyctl._jit import Array, compiled

OVERSHOOT_WEIGHT = 0.5  # for each percent beyond the band
WORST_WEIGHT = 0.3
TARGET, STEP, BAND, YARDSTICK, OVERSHOOT = range(5)


@compiled
def case_costs(y: Array, u: Array, cases: Array, command: float, chatter: float, effort: float, offset: float) -> Array:
    """Cost of each response, from `y` and `u` of shape (laws, cases, samples, 1): mostly a smooth settling time.

    Let z be the largest error from a sample onwards, in units of the band. The true settling time counts the
    samples with z > 1. This counts z^4 / (1 + z^4) instead, and divides by the case's yardstick, in samples. The
    last eighth of the run adds log terms for not having settled, for an offset and for chatter, which still slope
    where the count is flat. A row of `cases` is (target, step, band, yardstick, weight of overshoot).
    """
    costs, n_samples = np.empty(y.shape[:2]), y.shape[2]
    tail = max(n_samples // 8, 1)
    for c in range(y.shape[0]):
        for n in range(y.shape[1]):
            scale = math.copysign(1.0 / cases[n, BAND], cases[n, STEP])
            envelope = share = count = beyond = last = mean = jitter = travel = 0.0
            for k in range(n_samples - 1, -1, -1):
                z = (y[c, n, k, 0] - cases[n, TARGET]) * scale
                z = z if abs(z) < 1e12 else 1e12
                beyond = max(beyond, z)
                if abs(z) > envelope:
                    envelope = abs(z)
                    share = envelope**4 / (1.0 + envelope**4)
                count += share
                move = min(abs(u[c, n, k, 0] - u[c, n, max(k - 1, 0), 0]) / command, 1e12)
                travel += move
                if k >= n_samples - tail:
                    last, mean, jitter = envelope, mean + z / tail, jitter + move * move / tail
            excess = max(beyond - 1.0, 0.0) * 100.0 / abs(scale * cases[n, STEP])
            late = math.log1p(last * last) + offset * math.log1p((mean / 0.05) ** 2)
            late += 2.0 * max(math.log(jitter / chatter**2 + 1e-300), 0.0)
            costs[c, n] = (count + late * n_samples / 8) / cases[n, YARDSTICK] + effort * min(travel, 1e3)
            costs[c, n] += cases[n, OVERSHOOT] * min(excess, 100 + math.log1p(excess))
    return costs


def overall(costs: Array) -> Array:
    """The mean over the cases, plus a share of the worst."""
    return costs.mean(axis=-1) + WORST_WEIGHT * costs.max(axis=-1)
