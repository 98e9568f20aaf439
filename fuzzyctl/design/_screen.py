"""The disk margins of a whole population, in closed form.

With the plant as Pn / Pd and the controller, from y to u, as Kn / Kd, the loop's characteristic function is
F = Kd Pd - Kn Pn. In powers of 1/z it has no poles outside the unit circle, so the loop is stable if F does not wind
round 0 as z goes round the circle. The disk margin is the least of 2 |F| / |Kd Pd + Kn Pn| there.
"""

import math
from collections.abc import Sequence
from functools import partial
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np

from fuzzyctl._jit import Array, Indices, compiled, inner
from fuzzyctl.analysis import (
    LinearisedPlant,
    Point,
    Problem,
    Response,
    has_equations,
    kernel_systems,
    law_system,
    linear_answers,
    on_path,
    resting_rules,
)
from fuzzyctl.design._family import Candidates, Family
from fuzzyctl.formula import Routine, call_rows, unknowns
from fuzzyctl.loop.internals import Consult

MAX_STATES = 64  # of a controller whose margin the search watches
_RINGING = 0.8  # No pole may lie between minus this and -1: the command would alternate from sample to sample.
_SLOWEST = 1e-6  # rad per sample. A pole closer to 1 than this counts as not stable.
_SLOW = 1e-3  # Few loops cross over below this, so it gets fewer points.
_AROUND_A_MODE = np.array([0.0, 0.4, 0.8, 1.4, 2.2, 3.5, 6.0, 12.0])  # in half-widths of its peak


class _Grid(NamedTuple):
    """Points z, up the unit circle and then one at the ringing pole; and at each, Pn and Pd of each variant."""

    z: Array
    inverse_powers: Array
    numerators: Array
    denominators: Array


def _angles(plants: Sequence[LinearisedPlant], responses: Sequence[Response], fineness: int) -> Array:
    longest = max(plant.delay + len(plant.system) for plant in plants)
    parts = [
        np.geomspace(_SLOWEST, _SLOW, 15 * fineness),
        np.geomspace(_SLOW, np.pi, 50 * fineness),
        np.linspace(0, np.pi, (32 + 3 * longest) * fineness),
    ]
    poles = np.concatenate([response.poles for response in responses])
    for pole in poles[(poles.imag > 1e-6) & (np.abs(np.log(np.abs(poles) + 1e-300)) < 0.1 * np.angle(poles))]:
        width = max(abs(1 - abs(pole)), 1e-5)
        offsets = np.interp(np.arange(0, _AROUND_A_MODE.size, 1 / fineness), range(_AROUND_A_MODE.size), _AROUND_A_MODE)
        spacing = 2.0 ** np.floor(np.log2(0.5 * width / fineness))  # The modes of similar variants share their points.
        parts.append(np.round((np.angle(pole) + width * np.append(offsets, -offsets)) / spacing) * spacing)
    return np.unique(np.clip(np.concatenate(parts), _SLOWEST, np.pi))


def _grid(plants: Sequence[LinearisedPlant], fineness: int) -> _Grid:
    responses = [Response(plant.system) for plant in plants]
    # With dead time the loop has many poles near the circle, which hardly show in the command.
    ringing = -(_RINGING ** (1 / (1 + max(plant.delay for plant in plants))))
    z = np.append(np.exp(1j * _angles(plants, responses, fineness)) * (1 + 1e-13), ringing)
    denominators = np.array([np.prod(1 - response.poles[:, None] / z, axis=0) for response in responses])
    denominators[:, -1] = np.abs(denominators[:, -1])  # The plant's own poles there are not the controller's doing.
    gains = np.array([response(z) * z**-plant.delay for plant, response in zip(plants, responses, strict=True)])
    parts = (z, z ** -np.arange(MAX_STATES + 1)[:, None], gains * denominators, denominators)
    return _Grid(*(np.ascontiguousarray(np.stack([part.real, part.imag], axis=-2)) for part in parts))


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
def _evaluate(coefficients: Array, order: int, grid: _Grid, out: Array) -> None:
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
def _margin(kn: Array, kd: Array, pn: Array, pd: Array, work: Array) -> tuple[float, float]:
    """The disk margin, made negative if the loop is not stable; and how far a ringing pole is past its bound."""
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
    bits, turns = squares.view(np.int64), 0  # Squares order as their bits do.
    least = bits[0]
    for g in range(n):
        least = min(least, bits[g])
    for g in range(n - 2):  # F is real at the last point of the circle, so its side there says nothing.
        below, across = imaginary[g] < 0, real[g] * imaginary[g + 1] - real[g + 1] * imaginary[g]
        crosses_left_of_zero = (below != (imaginary[g + 1] < 0)) & ((across < 0) == below)
        turns += (1 if below else -1) if crosses_left_of_zero else 0
    stable = turns == 0 and real[0] > abs(imaginary[0]) and real[n - 1] > 0
    disk = min(2 * math.sqrt(np.int64(least).view(np.float64)), 2.0)
    return disk if stable else -disk, min(max(-real[n] / abs(real[n - 1]), 0.0), 1.0)


@compiled
def _pattern(systems: Array) -> Array:
    """1 where any of the systems has an entry."""
    found = np.zeros(systems.shape[1:])
    for system in systems:
        for i in range(len(found)):
            for j in range(len(found)):
                if abs(system[i, j]) > 0:
                    found[i, j] = 1.0
    return found


@compiled
def _screen(systems: Array, grid: _Grid, disks: Array, ringing: Array) -> None:
    """Lower `disks` and raise `ringing` to the worst on a grid."""
    numerator, denominator = np.empty(systems.shape[1]), np.empty(systems.shape[1])
    kn, kd, work = np.empty_like(grid.z), np.empty_like(grid.z), np.empty((3, grid.z.shape[1]))
    kept = np.flatnonzero(on_path(_pattern(systems)))
    order, matrices = kept.size - 1, np.empty((2, kept.size, kept.size))
    for c in range(len(systems)):
        _polynomials(systems[c], kept, numerator, denominator, matrices)
        _evaluate(numerator, order, grid, kn)
        _evaluate(denominator, order, grid, kd)
        for variant in range(len(grid.numerators)):
            disk, past = _margin(kn, kd, grid.numerators[variant], grid.denominators[variant], work)
            disks[c], ringing[c] = min(disks[c], disk), max(ringing[c], past)


class Grids(NamedTuple):
    """A problem's points on a coarse grid, for each generation, and on a fine one, for choosing a winner."""

    coarse: _Grid
    fine: _Grid
    origins: Array
    size: float  #: a small change in y

    @classmethod
    def of(cls, points: Sequence[Point]) -> "Grids":
        plants = [point.plant for point in points]
        return cls(_grid(plants, 1), _grid(plants, 8), np.array([point.origin for point in points]), plants[0].size)

    def by_origin(self, grid: _Grid, every: int) -> list[tuple[float, _Grid]]:
        """For every so many of the outputs at which the plant rests, the part of a grid that lies there."""
        members = {float(origin): self.origins == origin for origin in np.unique(self.origins)[::every]}
        return [
            (origin, grid._replace(numerators=grid.numerators[own], denominators=grid.denominators[own]))
            for origin, own in members.items()
        ]


class Screen:
    """Measures the margins of a family's candidates."""

    def __init__(self, problem: Problem, family: Family, grids: Grids) -> None:
        self._family, self._size = family, grids.size
        self._routines = self._written(problem.scales.origin) if family.law and has_equations(family.example) else []
        self._coarse, self._fine = ([(problem.scales.origin, grid)] for grid in (grids.coarse, grids.fine))
        if problem.task.setpoints and (family.space.scheduled or not self._routines):
            self._coarse, self._fine = grids.by_origin(grids.coarse, 2), grids.by_origin(grids.fine, 1)

    def _written(self, nominal: float) -> list[Routine]:
        """For each regime, the routine from a candidate's constants and the output at rest to its system."""
        family, rules, (origin,) = self._family, self._family.space.rules, unknowns(1)
        (constants, varying), law = family.symbols(), family.example
        assert has_equations(law)
        answers: list[Consult]
        if rules and family.space.scheduled:
            answers = [partial(outputs, SimpleNamespace(**constants)) for outputs in rules.scheduled or [rules.outputs]]
        elif rules:
            answers = [linear_answers(gains) for gains in rules.regimes(SimpleNamespace(**constants))]
        else:
            rows = resting_rules(law, nominal).matrix if law.inner else np.zeros((0, 1))
            answers = [linear_answers(rows[:, :-1], rows[:, -1])]
        at = origin if family.space.scheduled else nominal
        systems = (law_system(law, constants, at, consult, [*varying, origin]) for consult in answers)
        return [
            Routine.of([varying, [origin]], {(3, i): entry for i, entry in enumerate(system)}) for system in systems
        ]

    def _systems(self, candidates: Candidates, origin: float) -> list[Array]:
        family, found = self._family, []
        for routine in self._routines:
            entries, constants = np.empty((len(candidates.vectors), len(routine.writes))), candidates.constants
            call_rows(routine.address, constants, np.array([[origin]]), constants, entries)
            found.append(entries.reshape(len(entries), math.isqrt(entries.shape[1]), -1))
        if found:
            return found
        if family.is_compiled:
            return [kernel_systems(family.example, candidates.parameters, origin, self._size)]
        laws = candidates.controllers
        return [np.vstack([kernel_systems(law, law.parameters()[None], origin, self._size) for law in laws])]

    def __call__(self, candidates: Candidates, *, fine: bool = False) -> tuple[Array, Array]:
        """Each candidate's least disk margin, negative if it is not stable; and how much it rings, from 0 to 1."""
        disks, ringing = np.full(len(candidates.vectors), 2.0), np.zeros(len(candidates.vectors))
        for origin, grid in self._fine if fine else self._coarse:
            for systems in self._systems(candidates, origin):
                _screen(systems, grid, disks, ringing)
        return disks, ringing
