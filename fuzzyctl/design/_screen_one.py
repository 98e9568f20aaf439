"""The disk margins of a whole population on one channel, in closed form.

With the plant as Pn / Pd and the controller, from y to u, as Kn / Kd, the loop's characteristic function is
F = Kd Pd - Kn Pn. In powers of 1/z it has no poles outside the unit circle, so the loop is stable if F does not wind
round 0 as z goes round the circle. The disk margin is the least of 2 |F| / |Kd Pd + Kn Pn| there.
"""

import math

import numpy as np

from fuzzyctl._jit import Array, Indices, compiled, inner
from fuzzyctl.design._grids import Grid
from fuzzyctl.loop.state_space import on_path


@inner
def _polynomials(system: Array, kept: Indices, numerator: Array, denominator: Array, work: Array) -> None:
    """Kn and Kd in falling powers of z - 1, which keeps slow poles accurate (Faddeev-LeVerrier)."""
    n, last = kept.size - 1, len(system) - 1
    adjugate, product = work[0], work[1]
    for i in range(n):
        for j in range(n):
            adjugate[i, j] = 1.0 if i == j else 0.0
    numerator[0], denominator[0] = system[last, last], 1.0
    for order in range(1, n + 1):
        through = trace = 0.0
        for i in range(n):
            for j in range(n):
                through += system[last, kept[i]] * adjugate[i, j] * system[kept[j], last]
                product[i, j] = -adjugate[i, j]
            for m in range(n):
                entry = system[kept[i], kept[m]]
                if entry != 0:
                    for j in range(n):
                        product[i, j] += entry * adjugate[m, j]
            trace += product[i, i]
        denominator[order] = -trace / order
        numerator[order] = through + system[last, last] * denominator[order]
        adjugate, product = product, adjugate
        for i in range(n):
            adjugate[i, i] += denominator[order]


@inner
def _evaluate(coefficients: Array, order: int, grid: Grid, out: Array) -> None:
    """A polynomial in z - 1, over z^order, at every point: real parts, and then imaginary parts."""
    real, imaginary, z, power = out[0], out[1], grid.z, grid.inverse_powers[order]
    for g in range(real.size):
        real[g], imaginary[g] = coefficients[0], 0.0
    for i in range(1, order + 1):
        for g in range(real.size):
            a, b, c, d = real[g], imaginary[g], z[0, g] - 1.0, z[1, g]
            real[g], imaginary[g] = a * c - b * d + coefficients[i], a * d + b * c
    for g in range(real.size):
        a, b, c, d = real[g], imaginary[g], power[0, g], power[1, g]
        real[g], imaginary[g] = a * c - b * d, a * d + b * c


@inner
def _one_loop(kn: Array, kd: Array, pn: Array, pd: Array, work: Array) -> float:
    """The disk margin, were the loop stable. F goes to the first two rows of `work`."""
    real, imaginary, squares, n = work[0], work[1], work[2], work.shape[1] - 1
    for g in range(n + 1):
        open_real, open_imaginary = kd[0, g] * pd[0, g] - kd[1, g] * pd[1, g], kd[0, g] * pd[1, g] + kd[1, g] * pd[0, g]
        fed_real, fed_imaginary = kn[0, g] * pn[0, g] - kn[1, g] * pn[1, g], kn[0, g] * pn[1, g] + kn[1, g] * pn[0, g]
        a, b, c, d = (
            open_real - fed_real,
            open_imaginary - fed_imaginary,
            open_real + fed_real,
            open_imaginary + fed_imaginary,
        )
        real[g], imaginary[g], squares[g] = a, b, (a * a + b * b) / (c * c + d * d)
    # Integers, unlike floats, may be compared and summed in any order, and so in vector lanes.
    bits = squares.view(np.int64)  # Squares order as their bits do.
    least = bits[0]
    for g in range(n):
        least = min(least, bits[g])
    return 2 * math.sqrt(np.int64(least).view(np.float64))


@inner
def signed(disk: float, real: Array, imaginary: Array) -> tuple[float, float]:
    """From F: the margin, made negative if the loop is not stable; and how far a ringing pole is past its bound."""
    n, turns = real.size - 1, 0
    for g in range(n - 2):  # F is real at the last point of the circle, so its side there says nothing.
        below, across = imaginary[g] < 0, real[g] * imaginary[g + 1] - real[g + 1] * imaginary[g]
        crosses_left_of_zero = (below != (imaginary[g + 1] < 0)) & ((across < 0) == below)
        turns += (1 if below else -1) if crosses_left_of_zero else 0
    stable = turns == 0 and real[0] > abs(imaginary[0]) and real[n - 1] > 0
    return min(disk, 2.0) if stable else -min(disk, 2.0), min(max(-real[n] / abs(real[n - 1]), 0.0), 1.0)


@compiled
def states_on_path(systems: Array, n_states: int) -> Indices:
    """Those that matter in any of the systems."""
    found = np.zeros(systems.shape[1:])
    for system in systems:
        for i in range(len(found)):
            for j in range(len(found[i])):
                if abs(system[i, j]) > 0:
                    found[i, j] = 1.0
    return np.flatnonzero(on_path(found, n_states))


@compiled
def screen_one(systems: Array, grid: Grid, disks: Array, ringing: Array) -> None:
    """Lower `disks` and raise `ringing` to the worst on a grid."""
    numerator, denominator = np.empty(systems.shape[1]), np.empty(systems.shape[1])
    kn, kd, work = np.empty_like(grid.z), np.empty_like(grid.z), np.empty((3, grid.z.shape[1]))
    kept = np.append(states_on_path(systems, systems.shape[1] - 1), systems.shape[1] - 1)
    order, matrices = kept.size - 1, np.empty((2, kept.size, kept.size))
    for c in range(len(systems)):
        _polynomials(systems[c], kept, numerator, denominator, matrices)
        _evaluate(numerator, order, grid, kn)
        _evaluate(denominator, order, grid, kd)
        for variant in range(len(grid.numerators)):
            disk = _one_loop(kn, kd, grid.numerators[variant, 0, 0], grid.denominators[variant], work)
            disk, past = signed(disk, work[0], work[1])
            disks[c], ringing[c] = min(disks[c], disk), max(ringing[c], past)
