"""The disk margins of a whole population, in closed form.

With the plant as Pn / Pd and the controller, from y to u, as Kn / Kd, the loop's characteristic function is
F = Kd Pd - Kn Pn. In powers of 1/z it has no poles outside the unit circle, so the loop is stable if F does not wind
round 0 as z goes round the circle. The disk margin is the least of 2 |F| / |Kd Pd + Kn Pn| there.

With several channels Pn and Kn are matrices, and F is Kd Pd det(I - K P).
"""

import math
from typing import NamedTuple

import numpy as np

from fuzzyctl._jit import Array, Indices, compiled, inlined, inner
from fuzzyctl.analysis import on_path, structured_peak
from fuzzyctl.design._grids import Grid


@inner
def _polynomials(system: Array, kept: Indices, numerators: Array, denominator: Array, work: Array) -> None:
    """Kn and Kd in falling powers of z - 1, which keeps slow poles accurate (Faddeev-LeVerrier).

    `kept` lists the states that matter, and `numerators` is (commands, measurements, powers).
    """
    n, (n_commands, n_measurements, _) = kept.size, numerators.shape
    first, adjugate, product = len(system) - n_commands, work[0], work[1]
    for i in range(n):
        for j in range(n):
            adjugate[i, j] = 1.0 if i == j else 0.0
    denominator[0] = 1.0
    for u in range(n_commands):
        for y in range(n_measurements):
            numerators[u, y, 0] = system[first + u, first + y]
    for order in range(1, n + 1):
        trace = 0.0
        for i in range(n):
            for j in range(n):
                product[i, j] = -adjugate[i, j]
            for m in range(n):
                entry = system[kept[i], kept[m]]
                if entry != 0:
                    for j in range(n):
                        product[i, j] += entry * adjugate[m, j]
            trace += product[i, i]
        denominator[order] = -trace / order
        for u in range(n_commands):
            for y in range(n_measurements):
                through = 0.0
                for j in range(n):
                    if system[kept[j], first + y] != 0:
                        for i in range(n):
                            through += system[first + u, kept[i]] * adjugate[i, j] * system[kept[j], first + y]
                numerators[u, y, order] = through + numerators[u, y, 0] * denominator[order]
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


@inlined
def _add_product(total: Array, sign: float, a: Array, b: Array) -> None:
    """total += sign a b, for complex numbers at every point."""
    for g in range(total.shape[1]):
        real, imaginary = a[0, g] * b[0, g] - a[1, g] * b[1, g], a[0, g] * b[1, g] + a[1, g] * b[0, g]
        total[0, g] += sign * real
        total[1, g] += sign * imaginary


@inlined
def _multiply(a: Array, b: Array) -> None:
    """a *= b."""
    for g in range(a.shape[1]):
        a[0, g], a[1, g] = a[0, g] * b[0, g] - a[1, g] * b[1, g], a[0, g] * b[1, g] + a[1, g] * b[0, g]


@inlined
def _reciprocal(a: Array, out: Array) -> None:
    for g in range(a.shape[1]):
        share = 1 / (a[0, g] * a[0, g] + a[1, g] * a[1, g])
        out[0, g], out[1, g] = a[0, g] * share, -a[1, g] * share


@inlined
def _fill(a: Array, value: float) -> None:
    for g in range(a.shape[1]):
        a[0, g], a[1, g] = value, 0.0


@inner
def _invert(matrix: Array, determinant: Array, spare: Array) -> None:
    """In place at every point, by Gauss-Jordan elimination. `determinant` is multiplied by the matrix's."""
    n = len(matrix)
    for i in range(n):
        _multiply(determinant, matrix[i, i])
        _reciprocal(matrix[i, i], spare)
        _fill(matrix[i, i], 1.0)
        for j in range(n):
            _multiply(matrix[i, j], spare)
        for row in range(n):
            if row == i:
                continue
            for j in range(n):
                if j != i:
                    _add_product(matrix[row, j], -1.0, matrix[row, i], matrix[i, j])
            _fill(spare, 0.0)
            _add_product(spare, -1.0, matrix[row, i], matrix[i, i])
            _fill(matrix[row, i], 1.0)
            _multiply(matrix[row, i], spare)


class _Room(NamedTuple):
    """What `_several_loops` works in: a matrix and a number at every point, and two complex matrices."""

    matrices: Array
    spare: Array
    squares: Array


@inner
def _peak_at(g: int, room: _Room, known: float) -> float:
    matrix, m = room.squares[0], len(room.matrices)
    for i in range(m):
        for j in range(m):
            matrix[i, j] = complex(room.matrices[i, j, 0, g], room.matrices[i, j, 1, g])
    return structured_peak(matrix, room.squares[1], known)


@inner
def _several_loops(kn: Array, kd: Array, pn: Array, pd: Array, work: Array, room: _Room) -> float:
    """As `_one_loop`, for all loops together."""
    matrices, closed, sizes, m = room.matrices, work[:2], work[2], len(kn)
    _fill(closed, 0.0)
    _add_product(closed, 1.0, kd, pd)
    _reciprocal(closed, room.spare)
    for i in range(m):
        for j in range(m):
            _fill(matrices[i, j], 0.0)
            for y in range(len(pn)):
                _add_product(matrices[i, j], -1.0, kn[i, y], pn[y, j])
            _multiply(matrices[i, j], room.spare)
        for g in range(sizes.size):
            matrices[i, i, 0, g] += 1.0
    _invert(matrices, closed, room.spare)
    sizes[:] = 0.0
    for i in range(m):
        for g in range(sizes.size):
            matrices[i, i, 0, g] -= 0.5
        for j in range(m):
            for g in range(sizes.size):
                sizes[g] += matrices[i, j, 0, g] ** 2 + matrices[i, j, 1, g] ** 2
    # The sum of squares bounds the square of mu, so few points need more than that.
    peak = _peak_at(int(np.argmax(sizes[:-1])), room, 0.0)
    for g in range(sizes.size - 1):
        if sizes[g] > peak * peak:
            peak = _peak_at(g, room, peak)
    return 1 / peak


@inner
def _signed(disk: float, real: Array, imaginary: Array) -> tuple[float, float]:
    """From F: the margin, made negative if the loop is not stable; and how far a ringing pole is past its bound."""
    n, turns = real.size - 1, 0
    for g in range(n - 2):  # F is real at the last point of the circle, so its side there says nothing.
        below, across = imaginary[g] < 0, real[g] * imaginary[g + 1] - real[g + 1] * imaginary[g]
        crosses_left_of_zero = (below != (imaginary[g + 1] < 0)) & ((across < 0) == below)
        turns += (1 if below else -1) if crosses_left_of_zero else 0
    stable = turns == 0 and real[0] > abs(imaginary[0]) and real[n - 1] > 0
    return min(disk, 2.0) if stable else -min(disk, 2.0), min(max(-real[n] / abs(real[n - 1]), 0.0), 1.0)


@compiled
def _pattern(systems: Array) -> Array:
    """1 where any of the systems has an entry."""
    found = np.zeros(systems.shape[1:])
    for system in systems:
        for i in range(len(found)):
            for j in range(len(found[i])):
                if abs(system[i, j]) > 0:
                    found[i, j] = 1.0
    return found


@compiled
def screen(systems: Array, grid: Grid, disks: Array, ringing: Array) -> None:
    """Lower `disks` and raise `ringing` to the worst on a grid."""
    (p, m), n_points = grid.numerators[0, :, :, 0, 0].shape, grid.z.shape[1]
    kept = np.flatnonzero(on_path(_pattern(systems), systems.shape[1] - m))
    numerators, denominator = np.empty((m, p, kept.size + 1)), np.empty(kept.size + 1)
    kn, kd, work = np.empty((m, p, 2, n_points)), np.empty((2, n_points)), np.empty((3, n_points))
    matrices = np.empty((2, kept.size, kept.size))
    room = _Room(np.empty((m, m, 2, n_points)), np.empty((2, n_points)), np.empty((2, m, m), np.complex128))
    for c in range(len(systems)):
        _polynomials(systems[c], kept, numerators, denominator, matrices)
        _evaluate(denominator, kept.size, grid, kd)
        for u in range(m):
            for y in range(p):
                _evaluate(numerators[u, y], kept.size, grid, kn[u, y])
        for variant in range(len(grid.numerators)):
            pn, pd = grid.numerators[variant], grid.denominators[variant]
            if m == p == 1:
                disk = _one_loop(kn[0, 0], kd, pn[0, 0], pd, work)
            else:
                disk = _several_loops(kn, kd, pn, pd, work, room)
            disk, past = _signed(disk, work[0], work[1])
            disks[c], ringing[c] = min(disks[c], disk), max(ringing[c], past)
