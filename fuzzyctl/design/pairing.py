"""Which outputs each actuator's PID loops should read."""

import numpy as np

from fuzzyctl._jit import Array
from fuzzyctl.task.coupling import Coupling

_REVERSED = 100.0  # the price of a pair whose gain changes its sign once the other loops close


def relative_gains(gain: Array) -> Array:
    """Bristol's relative gain array, by [output][input]."""
    return gain * np.linalg.pinv(gain).T


def summed_inputs(coupling: Coupling) -> list[int]:
    """Those that get an integral: one for each tracked output. A further sum would be a mode that nothing holds."""
    return [place for place, chain in enumerate(chains(coupling)) if chain]


def chains(coupling: Coupling) -> list[list[int]]:
    """For each input, the places of its outputs from the outer loop inwards; none if it is left at rest.

    Tracked outputs are paired so that their relative gains are nearest to 1. An output that is only measured becomes
    the inner loop of a paired input, the one that moves it most.
    """
    from scipy.optimize import linear_sum_assignment

    channels = coupling.channels
    array = relative_gains(coupling.gain)
    misfits = np.where(array > 0, np.abs(np.log(np.maximum(array, np.finfo(float).tiny))), _REVERSED - array)
    rows, paired = linear_sum_assignment(misfits)
    found: list[list[int]] = [[] for _ in channels.inputs]
    for row, place in zip(rows, paired, strict=True):
        found[place].append(channels.tracked[row])
    effects = np.abs(coupling.responses).max(axis=0)[np.ix_(channels.untracked, paired)]
    shares = effects / np.maximum(effects.max(axis=1, keepdims=True, initial=0), np.finfo(float).tiny)
    for row, column in zip(*linear_sum_assignment(shares, maximize=True), strict=True):
        if effects[row, column]:
            found[paired[column]].append(channels.untracked[row])
    return found
