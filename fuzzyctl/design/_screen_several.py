"""The disk margins of a whole population on several channels.

As for one channel, the loop is stable if F = Kd Pd det(I - K P) does not wind round 0. The controller's K is found by
elimination at each point, since with several integrals its polynomials would cancel near z = 1. A complex number is two
rows, real and imaginary, with a column for each point.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fuzzyctl._jit import Array, Indices, compiled, inlined, inner
from fuzzyctl.analysis.mimo_disk_margin import structured_peak
from fuzzyctl.design._grids import Grid
from fuzzyctl.design._screen_one import signed, states_on_path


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
    """What `_joint_disk` works in: a matrix and a number at every point, and two complex matrices."""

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
def _joint_disk(both: Array, kd: Array, pn: Array, pd: Array, work: Array, room: _Room) -> float:
    """The margin of all loops together, were they stable. `both` ends with K, and F goes to the top of `work`."""
    matrices, closed, sizes, m = room.matrices, work[:2], work[2], len(room.matrices)
    first = len(both) - m
    _fill(closed, 0.0)
    _add_product(closed, 1.0, kd, pd)
    _reciprocal(pd, room.spare)
    for i in range(m):
        for j in range(m):
            _fill(matrices[i, j], 0.0)
            for y in range(len(pn)):
                _add_product(matrices[i, j], -1.0, both[first + i, first + y], pn[y, j])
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
def _lay_out(system: Array, rows: Indices, columns: Indices, grid: Grid, both: Array, used: NDArray[np.bool_]) -> None:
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
def _eliminate(both: Array, used: NDArray[np.bool_], n_states: int, grid: Grid, kd: Array, spare: Array) -> None:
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


@compiled
def screen_several(systems: Array, grid: Grid, disks: Array, ringing: Array) -> None:
    """As `screen_one`."""
    (p, m), n_points = grid.numerators[0, :, :, 0, 0].shape, grid.z.shape[1]
    first = systems.shape[1] - m
    kept = states_on_path(systems, first)
    rows, columns = np.append(kept, np.arange(first, first + m)), np.append(kept, np.arange(first, first + p))
    both, used = np.empty((rows.size, columns.size, 2, n_points)), np.empty((rows.size, columns.size), np.bool_)
    kd, work = np.empty((2, n_points)), np.empty((3, n_points))
    room = _Room(np.empty((m, m, 2, n_points)), np.empty((2, n_points)), np.empty((2, m, m), np.complex128))
    for c in range(len(systems)):
        _lay_out(systems[c], rows, columns, grid, both, used)
        _eliminate(both, used, kept.size, grid, kd, room.spare)
        for variant in range(len(grid.numerators)):
            disk = _joint_disk(both, kd, grid.numerators[variant], grid.denominators[variant], work, room)
            disk, past = signed(disk, work[0], work[1])
            disks[c], ringing[c] = min(disks[c], disk), max(ringing[c], past)
