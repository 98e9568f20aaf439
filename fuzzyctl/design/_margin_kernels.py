"""Stability and the disk margin of many controllers at the points of a grid, by the Nyquist criterion.

With the plant as Pn / Pd and the controller, from y to u, as K = Kn / Kd, the loop's characteristic function is
F = Kd Pd det(I - K P). In powers of 1/z it has no poles outside the unit circle, so the loop is stable if F does not
wind round 0 as z goes round the circle. A complex number is two rows, real and imaginary, with a column for each point.

`mimo_margins` takes any loop. It finds K by elimination at each point, since with several integrals its polynomials
would cancel near z = 1. `siso_margins` has the closed form for one loop, 2 |F| / |Kd Pd + Kn Pn|, which takes a third
of the time. Its plants come in single precision, `levelled`: a positive factor at a point changes neither that ratio
nor the winding.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fuzzyctl._jit import Array, Indices, compiled, index, inlined, inner
from fuzzyctl.analysis.mimo_disk_margin import structured_peak
from fuzzyctl.loop.state_space import on_path

_TINY = 1e-300


class FrequencyGrid(NamedTuple):
    """Points z, up the unit circle and then one at the ringing pole; and at each, Pn and Pd of each variant.

    The last two axes are (real and imaginary part, point). `numerators` starts with (variant, output, input).
    """

    z: Array
    inverse_powers: Array
    numerators: Array
    denominators: Array


def levelled(grid: FrequencyGrid) -> FrequencyGrid:
    """That of one loop, as `siso_margins` takes it."""
    sizes = np.abs(grid.numerators[:, 0, 0]).sum(axis=1) + np.abs(grid.denominators).sum(axis=1) + _TINY
    sizes[:, -1] = sizes[:, -2]  # Ringing is the ratio of these two.
    numerators = grid.numerators / sizes[:, None, None, None]
    denominators = grid.denominators / sizes[:, None]
    return grid._replace(numerators=numerators.astype(np.float32), denominators=denominators.astype(np.float32))


@inner
def _level(kn: Array, kd: Array, out: Array) -> None:
    """The same for a controller."""
    for g in range(kn.shape[1]):
        share = 1 / (abs(kn[0, g]) + abs(kn[1, g]) + abs(kd[0, g]) + abs(kd[1, g]) + _TINY)
        out[0, 0, g] = share * kn[0, g]
        out[0, 1, g] = share * kn[1, g]
        out[1, 0, g] = share * kd[0, g]
        out[1, 1, g] = share * kd[1, g]
    share = 1 / (abs(kn[0, -2]) + abs(kn[1, -2]) + abs(kd[0, -2]) + abs(kd[1, -2]) + _TINY)
    for part in range(2):
        out[0, part, -1] = share * kn[part, -1]
        out[1, part, -1] = share * kd[part, -1]


@inner
def _polynomials(system: Array, kept: Indices, numerator: Array, denominator: Array, work: Array) -> None:
    """Kn and Kd in falling powers of z - 1, which keeps slow poles accurate (Faddeev-LeVerrier)."""
    n = kept.size - 1
    last = len(system) - 1
    adjugate = work[0]
    product = work[1]
    inputs = work[0, n]
    for i in range(n):
        inputs[i] = system[kept[i], last]
        for j in range(n):
            adjugate[i, j] = 1.0 if i == j else 0.0
    numerator[0] = system[last, last]
    denominator[0] = 1.0
    for order in range(1, n + 1):
        through = trace = 0.0
        for i in range(n):
            row = system[kept[i]]
            reached = 0.0
            for j in range(n):
                reached += adjugate[i, j] * inputs[j]
                product[i, j] = -adjugate[i, j]
            through += system[last, kept[i]] * reached
            for m in range(n):
                entry = row[index(kept[m])]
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
def _evaluate(coefficients: Array, order: int, grid: FrequencyGrid, out: Array) -> None:
    """A polynomial in z - 1, over z^order, at every point: real parts, and then imaginary parts."""
    real = out[0]
    imaginary = out[1]
    z = grid.z
    power = grid.inverse_powers[order]
    for g in range(real.size):
        real[g] = coefficients[0]
        imaginary[g] = 0.0
    for i in range(1, order + 1):
        for g in range(real.size):
            a = real[g]
            b = imaginary[g]
            c = z[0, g] - 1.0
            d = z[1, g]
            real[g] = a * c - b * d + coefficients[i]
            imaginary[g] = a * d + b * c
    for g in range(real.size):
        a = real[g]
        b = imaginary[g]
        c = power[0, g]
        d = power[1, g]
        real[g] = a * c - b * d
        imaginary[g] = a * d + b * c


@inner
def _one_loop(kn: Array, kd: Array, pn: Array, pd: Array, work: Array) -> float:
    """The disk margin, were the loop stable. F goes to the first two rows of `work`."""
    real = work[0]
    imaginary = work[1]
    squares = work[2]
    n = work.shape[1] - 1
    for g in range(n + 1):
        open_real = kd[0, g] * pd[0, g] - kd[1, g] * pd[1, g]
        open_imaginary = kd[0, g] * pd[1, g] + kd[1, g] * pd[0, g]
        fed_real = kn[0, g] * pn[0, g] - kn[1, g] * pn[1, g]
        fed_imaginary = kn[0, g] * pn[1, g] + kn[1, g] * pn[0, g]
        a = open_real - fed_real
        b = open_imaginary - fed_imaginary
        c = open_real + fed_real
        d = open_imaginary + fed_imaginary
        real[g] = a
        imaginary[g] = b
        squares[g] = (a * a + b * b) / (c * c + d * d)
    # Integers, unlike floats, may be compared and summed in any order, and so in vector lanes.
    bits = squares.view(np.int32)  # Squares order as their bits do.
    least = bits[0]
    for g in range(n):
        least = np.int32(min(least, bits[g]))
    return 2 * math.sqrt(np.int32(least).view(np.float32))


@inner
def _signed(disk: float, real: Array, imaginary: Array) -> tuple[float, float]:
    """From F: the margin, made negative if the loop is not stable; and how far a ringing pole is past its bound."""
    n = real.size - 1
    turns = np.int32(0)
    for g in range(n - 2):  # F is real at the last point of the circle, so its side there says nothing.
        below = imaginary[g] < 0
        across = real[g] * imaginary[g + 1] - real[g + 1] * imaginary[g]
        crosses_left_of_zero = (below != (imaginary[g + 1] < 0)) & ((across < 0) == below)
        turns = np.int32(turns + ((1 if below else -1) if crosses_left_of_zero else 0))
    stable = turns == 0 and real[0] > abs(imaginary[0]) and real[n - 1] > 0
    return min(disk, 2.0) if stable else -min(disk, 2.0), min(max(-real[n] / abs(real[n - 1]), 0.0), 1.0)


@lru_cache(maxsize=256)
def _on_path(links: bytes, shape: tuple[int, int], n_states: int) -> tuple[Indices, Indices]:
    states = on_path(np.frombuffer(links, np.bool_).reshape(shape), n_states)
    return np.append(states, np.arange(n_states, shape[0])), np.append(states, np.arange(n_states, shape[1]))


def _kept(systems: Array, n_commands: int) -> tuple[Indices, Indices]:
    """The rows and the columns that matter in any of the systems. They seldom change between generations."""
    links = np.asarray((np.abs(systems) > 0).any(axis=0))
    return _on_path(links.tobytes(), links.shape, len(links) - n_commands)


def siso_margins(systems: Array, grid: FrequencyGrid, disks: Array, ringing: Array) -> None:
    """Lower `disks` and raise `ringing` to the worst on a grid."""
    kept, _ = _kept(systems, 1)
    memory = np.empty((2, kept.size)), np.empty((2, kept.size, kept.size)), np.empty((2, 2, grid.z.shape[1]))
    _siso_margins(systems, kept, grid, disks, ringing, *memory, np.empty((3, 3, grid.z.shape[1]), np.float32))


@compiled
def _siso_margins(
    systems: Array,
    kept: Indices,
    grid: FrequencyGrid,
    disks: Array,
    ringing: Array,
    polynomials: Array,
    matrices: Array,
    rows: Array,
    singles: Array,
) -> None:
    numerator = polynomials[0]
    denominator = polynomials[1]
    kn = rows[0]
    kd = rows[1]
    work = singles[2]
    order = kept.size - 1
    for c in range(len(systems)):
        _polynomials(systems[c], kept, numerator, denominator, matrices)
        _evaluate(numerator, order, grid, kn)
        _evaluate(denominator, order, grid, kd)
        _level(kn, kd, singles)
        for variant in range(len(grid.numerators)):
            disk = _one_loop(singles[0], singles[1], grid.numerators[variant, 0, 0], grid.denominators[variant], work)
            disk, past = _signed(disk, work[0], work[1])
            disks[c] = min(disks[c], disk)
            ringing[c] = max(ringing[c], past)


@inlined
def _add_product(total: Array, sign: float, a: Array, b: Array) -> None:
    """total += sign a b, for complex numbers at every point."""
    for g in range(total.shape[1]):
        real = a[0, g] * b[0, g] - a[1, g] * b[1, g]
        imaginary = a[0, g] * b[1, g] + a[1, g] * b[0, g]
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
        out[0, g] = a[0, g] * share
        out[1, g] = -a[1, g] * share


@inlined
def _fill(a: Array, value: float) -> None:
    for g in range(a.shape[1]):
        a[0, g] = value
        a[1, g] = 0.0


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


class _Scratch(NamedTuple):
    """What `_joint_disk` works in: a matrix and a number at every point, and two complex matrices."""

    matrices: Array
    spare: Array
    squares: Array


@inner
def _peak_at(g: int, scratch: _Scratch, known: float) -> float:
    matrix = scratch.squares[0]
    m = len(scratch.matrices)
    for i in range(m):
        for j in range(m):
            matrix[i, j] = complex(scratch.matrices[i, j, 0, g], scratch.matrices[i, j, 1, g])
    return structured_peak(matrix, scratch.squares[1], known)


@inner
def _joint_disk(both: Array, kd: Array, pn: Array, pd: Array, work: Array, scratch: _Scratch) -> float:
    """The margin of all loops together, were they stable. `both` ends with K, and F goes to the top of `work`."""
    matrices = scratch.matrices
    closed = work[:2]
    sizes = work[2]
    m = len(scratch.matrices)
    first = len(both) - m
    _fill(closed, 0.0)
    _add_product(closed, 1.0, kd, pd)
    _reciprocal(pd, scratch.spare)
    for i in range(m):
        for j in range(m):
            _fill(matrices[i, j], 0.0)
            for y in range(len(pn)):
                _add_product(matrices[i, j], -1.0, both[first + i, first + y], pn[y, j])
            _multiply(matrices[i, j], scratch.spare)
        for g in range(sizes.size):
            matrices[i, i, 0, g] += 1.0
    _invert(matrices, closed, scratch.spare)
    sizes[:] = 0.0
    for i in range(m):
        for g in range(sizes.size):
            matrices[i, i, 0, g] -= 0.5
        for j in range(m):
            for g in range(sizes.size):
                sizes[g] += matrices[i, j, 0, g] ** 2 + matrices[i, j, 1, g] ** 2
    # The sum of squares bounds the square of mu, so few points need more than that.
    peak = _peak_at(int(np.argmax(sizes[:-1])), scratch, 0.0)
    for g in range(sizes.size - 1):
        if sizes[g] > peak * peak:
            peak = _peak_at(g, scratch, peak)
    return 1 / peak


@inner
def _lay_out(
    system: Array, rows: Indices, columns: Indices, grid: FrequencyGrid, both: Array, used: NDArray[np.bool_]
) -> None:
    """Fill `both` with [[A - z I, B], [C, D]], and `used` with where that is not 0."""
    n = rows.size - grid.numerators.shape[2]
    for i in range(rows.size):
        for j in range(columns.size):
            _fill(both[i, j], system[rows[i], columns[j]])
            used[i, j] = system[rows[i], columns[j]] != 0
    for i in range(n):
        for g in range(grid.z.shape[1]):
            both[i, i, 0, g] -= grid.z[0, g]
            both[i, i, 1, g] -= grid.z[1, g]


@inner
def _eliminate(
    both: Array, used: NDArray[np.bool_], n_states: int, grid: FrequencyGrid, kd: Array, spare: Array
) -> None:
    """Take out the states, which leaves K in the last block of `both`."""
    _fill(kd, -1.0 if n_states % 2 else 1.0)
    _multiply(kd, grid.inverse_powers[n_states])
    for state in range(n_states):
        _multiply(kd, both[state, state])
        _reciprocal(both[state, state], spare)
        for i in range(state + 1, used.shape[0]):
            if used[i, state]:
                _multiply(both[i, state], spare)
                for j in range(state + 1, used.shape[1]):
                    if used[state, j]:
                        _add_product(both[i, j], -1.0, both[i, state], both[state, j])
                        used[i, j] = True


def mimo_margins(systems: Array, grid: FrequencyGrid, disks: Array, ringing: Array) -> None:
    """As `siso_margins`."""
    m = grid.numerators.shape[2]
    n_points = grid.z.shape[1]
    rows, columns = _kept(systems, m)
    both = np.empty((rows.size, columns.size, 2, n_points))
    used = np.empty((rows.size, columns.size), np.bool_)
    scratch = _Scratch(np.empty((m, m, 2, n_points)), np.empty((2, n_points)), np.empty((2, m, m), np.complex128))
    _mimo_margins(systems, rows, columns, grid, disks, ringing, both, used, np.empty((2, 3, n_points)), scratch)


@compiled
def _mimo_margins(
    systems: Array,
    rows: Indices,
    columns: Indices,
    grid: FrequencyGrid,
    disks: Array,
    ringing: Array,
    both: Array,
    used: NDArray[np.bool_],
    memory: Array,
    scratch: _Scratch,
) -> None:
    n_states = rows.size - grid.numerators.shape[2]
    kd = memory[0, :2]
    work = memory[1]
    for c in range(len(systems)):
        _lay_out(systems[c], rows, columns, grid, both, used)
        _eliminate(both, used, n_states, grid, kd, scratch.spare)
        for variant in range(len(grid.numerators)):
            disk = _joint_disk(both, kd, grid.numerators[variant], grid.denominators[variant], work, scratch)
            disk, past = _signed(disk, work[0], work[1])
            disks[c] = min(disks[c], disk)
            ringing[c] = max(ringing[c], past)
