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
import threading
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fuzzyctl._jit import Array, Indices, aligned, compiled, in_any_order, inlined, inner
from fuzzyctl.analysis.mimo_disk_margin import structured_peak
from fuzzyctl.loop.state_space import on_path

BLOCK = 16  #: points that vector instructions take at once. A grid has a whole number of blocks.
_CANDIDATES = 32  # whose polynomials are found side by side
_TINY = 1e-300
_INFINITE_BITS = np.float32(np.inf).view(np.int32)


class FrequencyGrid(NamedTuple):
    """Points z, up the unit circle and then one at the ringing pole; and at each, Pn and Pd of each variant.

    The powers are those of 1/z, rising from 0, and those of z - 1, falling to 0.
    The last two axes are (real and imaginary part, point). `numerators` starts with (variant, output, input).
    """

    z: Array
    inverse_powers: Array
    shifted_powers: Array
    numerators: Array
    denominators: Array

    def of_variants(self, rows: Sequence[int]) -> "FrequencyGrid":
        """Some of them, laid out for vector lanes."""
        numerators, denominators = (in_line(part[rows]) for part in (self.numerators, self.denominators))
        return self._replace(numerators=numerators, denominators=denominators)


def in_line(values: Array) -> Array:
    """An `aligned` copy."""
    copy = aligned(values.shape, values.dtype)
    copy[...] = values
    return copy


def levelled(grid: FrequencyGrid) -> FrequencyGrid:
    """That of one loop, as `siso_margins` takes it."""
    sizes = np.abs(grid.numerators[:, 0, 0]).sum(axis=1) + np.abs(grid.denominators).sum(axis=1) + _TINY
    sizes[:, -1] = sizes[:, -2]  # Ringing is the ratio of these two.
    numerators = grid.numerators / sizes[:, None, None, None]
    denominators = grid.denominators / sizes[:, None]
    return grid._replace(numerators=numerators.astype(np.float32), denominators=denominators.astype(np.float32))


@inlined
def _level(values: Array, power: Array, g: int, like: int, out: Array) -> None:
    """The same for Kn and Kd at point `g`, with the factor of the point `like`; and times a `power` of 1/z."""
    size = abs(values[0, 0, like]) + abs(values[0, 1, like]) + abs(values[1, 0, like]) + abs(values[1, 1, like])
    share = 1 / (size + _TINY)
    real = share * power[0, g]
    imaginary = share * power[1, g]
    for i in range(2):
        out[i, 0, g] = values[i, 0, g] * real - values[i, 1, g] * imaginary
        out[i, 1, g] = values[i, 0, g] * imaginary + values[i, 1, g] * real


class _Polynomials(NamedTuple):
    """Room for the controllers of a block of candidates, which lie along each last axis.

    Attributes
    ----------
    systems : [[A - I, B], [C, D]]
    is_used : where any of them is not 0
    coefficients : of Kn and Kd, in falling powers of z - 1, which keeps slow poles accurate
    work : two matrices
    """

    systems: Array
    is_used: NDArray[np.bool_]
    coefficients: Array
    work: Array


@inner
def _gather(systems: Array, first: int, kept: Indices, block: _Polynomials) -> None:
    """The candidates from the `first` on. The last one fills any room that is left."""
    for i in range(kept.size):
        for j in range(kept.size):
            shift = 1.0 if i == j < kept.size - 1 else 0.0
            is_used = False
            for c in range(block.systems.shape[2]):
                block.systems[i, j, c] = systems[min(first + c, len(systems) - 1), kept[i], kept[j]] - shift
                is_used |= block.systems[i, j, c] != 0
            block.is_used[i, j] = is_used


@in_any_order
def _expand(block: _Polynomials) -> None:
    """Find the coefficients, by the method of Faddeev and LeVerrier."""
    systems = block.systems
    coefficients = block.coefficients
    work = block.work
    n = len(systems) - 1
    width = systems.shape[2]
    for order in range(n + 1):
        new = order % 2  # The other matrix is the last coefficient of the adjugate.
        for i in range(n + 1):
            row = work[new, i]
            for j in range(n):
                for c in range(width):
                    row[j, c] = 0.0
            for m in range(n if order else 0):
                for j in range(n if block.is_used[i, m] else 0):
                    for c in range(width):
                        row[j, c] += systems[i, m, c] * work[1 - new, m, j, c]
        for c in range(width):
            trace = through = 0.0
            for i in range(n):
                trace += work[new, i, i, c]
                through += work[new, n, i, c] * systems[i, n, c]
            coefficients[1, order, c] = -trace / order if order else 1.0
            coefficients[0, order, c] = through + systems[n, n, c] * coefficients[1, order, c]
            for i in range(n):
                work[new, i, i, c] += coefficients[1, order, c]


@in_any_order
def _evaluate(coefficients: Array, c: int, powers: Array, values: Array) -> None:
    """Kn and Kd of candidate `c` at every point, from `powers` that end with those of its terms."""
    first = len(powers) - coefficients.shape[1]
    for part in range(2):
        for g in range(values.shape[2]):
            values[0, part, g] = 0.0
            values[1, part, g] = 0.0
        for term in range(coefficients.shape[1]):
            of_kn = coefficients[0, term, c]
            of_kd = coefficients[1, term, c]
            for g in range(values.shape[2]):
                values[0, part, g] += of_kn * powers[first + term, part, g]
                values[1, part, g] += of_kd * powers[first + term, part, g]


@in_any_order
def _one_loop(k: Array, grid: FrequencyGrid, variant: int, closed: Array) -> np.float32:
    """The square of half the disk margin, were the loop stable. `k` is Kn and Kd, and F goes to `closed`."""
    pn = grid.numerators[variant, 0, 0]
    pd = grid.denominators[variant]
    on_circle = np.int32(pd.shape[1] - 1)
    # Integers, unlike floats, may be compared in any order, and so in vector lanes. Squares order as their bits do.
    least = _INFINITE_BITS
    for g in range(pd.shape[1]):
        open_real = k[1, 0, g] * pd[0, g] - k[1, 1, g] * pd[1, g]
        open_imaginary = k[1, 0, g] * pd[1, g] + k[1, 1, g] * pd[0, g]
        fed_real = k[0, 0, g] * pn[0, g] - k[0, 1, g] * pn[1, g]
        fed_imaginary = k[0, 0, g] * pn[1, g] + k[0, 1, g] * pn[0, g]
        a = open_real - fed_real
        b = open_imaginary - fed_imaginary
        c = open_real + fed_real
        d = open_imaginary + fed_imaginary
        closed[0, g] = a
        closed[1, g] = b
        bits = np.float32((a * a + b * b) / (c * c + d * d)).view(np.int32)
        least = np.int32(min(least, bits if np.int32(g) < on_circle else _INFINITE_BITS))
    return np.int32(least).view(np.float32)


@inlined
def _sign_bits(value: float) -> np.int32:
    """-1 for a negative number, and else 0. In vector lanes that is quicker than a comparison."""
    return np.int32(np.float32(value).view(np.int32) >> 31)


@inner
def _signed(disk: float, closed: Array, n: int) -> tuple[float, float]:
    """From F: the margin, made negative if the loop is not stable; and how far a ringing pole is past its bound.

    Of the points, the first `n` lie on the circle. The count is quickest if `closed` has whole blocks and one more.
    """
    n_steps = min(closed.shape[1] - 1, n + 1)
    for g in range(n - 1, n_steps + 1):  # F is real at the last point of the circle, so its side there says nothing.
        closed[1, g] = closed[1, n - 2]
    turns = np.int32(0)
    for g in range(n_steps):
        below = _sign_bits(closed[1, g])
        across = _sign_bits(closed[0, g] * closed[1, g + 1] - closed[0, g + 1] * closed[1, g])
        is_left_of_zero = ~(across ^ below)
        turns = np.int32(turns + ((_sign_bits(closed[1, g + 1]) - below) & is_left_of_zero))
    stable = turns == 0 and closed[0, 0] > abs(closed[1, 0]) and closed[0, n - 1] > 0
    ringing = min(max(-closed[0, n] / abs(closed[0, n - 1]), 0.0), 1.0)
    return min(disk, 2.0) if stable else -min(disk, 2.0), ringing


@lru_cache(maxsize=256)
def _on_path(links: bytes, shape: tuple[int, int], n_states: int) -> tuple[Indices, Indices]:
    states = on_path(np.frombuffer(links, np.bool_).reshape(shape), n_states)
    return np.append(states, np.arange(n_states, shape[0])), np.append(states, np.arange(n_states, shape[1]))


def _kept(systems: Array, n_commands: int) -> tuple[Indices, Indices]:
    """The rows and the columns that matter in any of the systems. They seldom change between generations."""
    links = np.asarray((np.abs(systems) > 0).any(axis=0))
    return _on_path(links.tobytes(), links.shape, len(links) - n_commands)


@lru_cache(maxsize=16)
def _room(thread: int, size: int, width: int, n_points: int) -> tuple[_Polynomials, Array, Array, Array]:
    """For one thread's calls of `_siso_margins`, which may be quicker than laying this out."""
    block = _Polynomials(
        aligned((size, size, width)),
        np.empty((size, size), np.bool_),
        aligned((2, size, width)),
        aligned((2, size, size, width)),
    )
    values = aligned((2, 2, n_points))
    return block, values, aligned(values.shape, np.float32), aligned((2, n_points + BLOCK), np.float32)


def siso_margins(systems: Array, grid: FrequencyGrid, disks: Array, ringing: Array) -> None:
    """Lower `disks` and raise `ringing` to the worst on a grid."""
    kept, _ = _kept(systems, 1)
    room = _room(threading.get_ident(), kept.size, min(len(systems), _CANDIDATES), grid.z.shape[1])
    _siso_margins(systems, kept, grid, disks, ringing, *room)


@compiled
def _siso_margins(
    systems: Array,
    kept: Indices,
    grid: FrequencyGrid,
    disks: Array,
    ringing: Array,
    block: _Polynomials,
    values: Array,
    k: Array,
    closed: Array,
) -> None:
    power = grid.inverse_powers[kept.size - 1]
    n = power.shape[1] - 1
    width = block.systems.shape[2]
    for c in range(len(systems)):
        if c % width == 0:
            _gather(systems, c, kept, block)
            _expand(block)
        _evaluate(block.coefficients, c % width, grid.shifted_powers, values)
        for g in range(n + 1):
            _level(values, power, g, g, k)
        _level(values, power, n, n - 1, k)
        for variant in range(len(grid.numerators)):
            disk, past = _signed(2 * math.sqrt(_one_loop(k, grid, variant, closed)), closed, n)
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
            disk, past = _signed(disk, work, work.shape[1] - 1)
            disks[c] = min(disks[c], disk)
            ringing[c] = max(ringing[c], past)
