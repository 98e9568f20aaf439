"""The disk margin of several loops that change together, each in its own way.

It is 1 / max mu(S - I/2), where S is the sensitivity at the plant's inputs and mu the structured singular value for a
diagonal of complex numbers. mu is taken as the least norm of D M / D over diagonal D, as python-control and MATLAB
take it. That is exact for up to three loops, and on the safe side for more.
"""

import math

import numpy as np

from fuzzyctl._jit import Array, compiled, inner

_BALANCING_SWEEPS = 6
_SQUARINGS = 7
_TINY = 1e-150


@inner
def _square(value: complex) -> float:
    return value.real * value.real + value.imag * value.imag


@inner
def _balance(m: Array) -> None:
    """Scale a matrix to the least sum of squares, which nearly gives the least norm (Osborne's method)."""
    n = len(m)
    for _ in range(_BALANCING_SWEEPS):
        for i in range(n):
            row = column = _TINY
            for j in range(n):
                if j != i:
                    row = row + _square(m[i, j])
                    column = column + _square(m[j, i])
            factor = math.sqrt(math.sqrt(column / row))
            for j in range(n):
                if j != i:
                    m[i, j] *= factor
                    m[j, i] *= 1 / factor


@inner
def _norm(m: Array, work: Array) -> float:
    """The largest singular value, from above: the root of the trace of a high power of M* M."""
    n = len(m)
    norm = 1.0
    exponent = 0.5
    for _ in range(_SQUARINGS):
        trace = _TINY
        for i in range(n):
            for j in range(n):
                entry = 0j
                for k in range(n):
                    entry += m[k, i].conjugate() * m[k, j]
                work[i, j] = entry
            trace += work[i, i].real
        for i in range(n):
            for j in range(n):
                m[i, j] = work[i, j] * (1 / trace)
        norm = norm * trace**exponent
        exponent = exponent / 2
    return norm


@inner
def structured_peak(m: Array, work: Array, known: float) -> float:
    """The larger of `known` and mu of a matrix, which is overwritten. From three loops on, it may be 1% too high."""
    n = len(m)
    squares = 0.0
    for i in range(n):
        for j in range(n):
            squares += _square(m[i, j])
    if squares <= known * known:
        return known
    if n == 1:
        return math.sqrt(squares)
    if n == 2:
        squares = _square(m[0, 0]) + _square(m[1, 1]) + 2 * math.sqrt(_square(m[0, 1] * m[1, 0]))
        determinant = _square(m[0, 0] * m[1, 1] - m[0, 1] * m[1, 0])
        return max(math.sqrt((squares + math.sqrt(max(squares * squares - 4 * determinant, 0.0))) / 2), known)
    _balance(m)
    return max(_norm(m, work), known)


@compiled
def _write_bounds(matrices: Array, work: Array, found: Array) -> None:
    for i in range(len(matrices)):
        found[i] = structured_peak(matrices[i], work, 0.0)


def _bounds(matrices: Array) -> Array:
    found = np.empty(len(matrices))
    _write_bounds(matrices.copy(), np.empty_like(matrices[0]), found)
    return found


def _least_norm(matrix: Array) -> float:
    from scipy.optimize import minimize

    def norm(logs: Array) -> float:
        scale = np.exp(np.append(0.0, logs))
        return float(np.linalg.norm(scale[:, None] * matrix / scale, 2))

    return float(
        minimize(norm, np.zeros(len(matrix) - 1), method="L-BFGS-B", bounds=[(-40, 40)] * (len(matrix) - 1)).fun
    )


def joint_disk(sensitivities: Array) -> float:
    """From S at many frequencies: (points, loops, loops)."""
    n = sensitivities.shape[1]
    centred = np.ascontiguousarray(sensitivities - np.eye(n) / 2, dtype=complex)
    if n == 1:
        return float(1 / np.abs(centred).max())
    bounds = _bounds(centred)
    peak = 0.0
    for i in np.argsort(-bounds).tolist():
        if bounds[i] <= peak:
            break
        peak = max(peak, bounds[i] if n <= 2 else min(bounds[i], _least_norm(centred[i])))
    return float(1 / peak)
