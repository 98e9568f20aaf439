"""The one cost that every controller is tuned on."""

import math

import numpy as np

from fuzzyctl._jit import Array, compiled

OVERSHOOT_WEIGHT = 0.5  # for each percent beyond the band
WORST_WEIGHT = 0.3


@compiled
def case_costs(y: Array, start: float, steps: Array, band: float, yardsticks: Array) -> Array:
    """Cost of each response in `y`, which is (laws, cases, samples, 1): a smooth settling time, plus overshoot.

    Let z be the largest error from a sample onwards, in units of the band. The true settling time counts
    the samples with z > 1. This counts z^4 / (1 + z^4) instead, and a little of log z, so that it still
    slopes where nothing has settled. The count is divided by the case's yardstick, in samples.
    """
    costs = np.empty(y.shape[:2])
    for c in range(y.shape[0]):
        for n in range(y.shape[1]):
            scale = 1.0 / (band * steps[n])
            envelope = share = count = beyond = last = 0.0
            for k in range(y.shape[2] - 1, -1, -1):
                z = (y[c, n, k, 0] - start - steps[n]) * scale
                z = z if abs(z) < 1e12 else 1e12
                beyond = max(beyond, z)
                if abs(z) > envelope:
                    envelope = abs(z)
                    share = envelope**4 / (1.0 + envelope**4)
                count += share
                if 8 * k >= 7 * y.shape[2]:
                    last = envelope
            excess = max(beyond - 1.0, 0.0) * band * 100.0
            unsettled = math.log1p(last * last) * y.shape[2] / 8
            costs[c, n] = (count + unsettled) / yardsticks[n] + OVERSHOOT_WEIGHT * min(excess, 100 + math.log1p(excess))
    return costs


def overall(costs: Array) -> Array:
    """The mean over the cases, plus a share of the worst."""
    return costs.mean(axis=-1) + WORST_WEIGHT * costs.max(axis=-1)
