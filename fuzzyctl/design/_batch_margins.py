"""The disk margins of a whole population of candidates, on grids of frequencies that suit the plant."""

from collections.abc import Sequence
from functools import cache, partial
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np

from fuzzyctl._jit import Array
from fuzzyctl.design._family import Candidates, Family
from fuzzyctl.design._margin_kernels import BLOCK, FrequencyGrid, in_line, levelled, mimo_margins, siso_margins
from fuzzyctl.formula import symbols
from fuzzyctl.formula.routine import Routine, call_rows
from fuzzyctl.loop.controller_linearisation import (
    Origin,
    kernel_systems,
    law_system,
    linear_rules,
    linearise_controller,
    resting_rules,
    tangent_rules,
)
from fuzzyctl.loop.plant_linearisation import LinearisedPlant, first_alike
from fuzzyctl.loop.state_space import Response, blocks
from fuzzyctl.loop.tick import Consult
from fuzzyctl.task.operating_points import Point
from fuzzyctl.task.problem import Near, Problem

MAX_STATES = 64  # of a controller whose margin the search watches
_MANY_POINTS = 70
_WATCHED = 8  # of those
_ORIGIN = 1  # among the arrays of a regime's routine
_RINGING = 0.8  # No pole may lie between minus this and -1: the command would alternate from sample to sample.
_SLOWEST = 1e-6  # rad per sample. A pole closer to 1 than this counts as not stable.
_SLOW = 1e-3  # Few loops cross over below this, so it gets fewer points.
_AROUND_A_MODE = np.array([0.0, 0.4, 0.8, 1.4, 2.2, 3.5, 6.0, 12.0])  # in half-widths of its peak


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
    angles = np.unique(np.clip(np.concatenate(parts), _SLOWEST, np.pi))
    # A part of a block takes longer than a whole one, so the widest gaps get further points.
    widest = np.argsort(-np.diff(np.log(angles)), kind="stable")[: (-1 - angles.size) % BLOCK]
    return np.union1d(angles, np.sqrt(angles[widest] * angles[widest + 1]))


def _dead_samples(plant: LinearisedPlant) -> int:
    """With several channels, dead time may also lie among the states, where it has nothing on the diagonal."""
    a, _, c, _ = blocks(plant.system, plant.n_inputs)
    return plant.delay + (int(np.count_nonzero(np.diag(a) == 0)) if plant.n_inputs * len(c) > 1 else 0)


def _grid(plants: Sequence[LinearisedPlant], fineness: int) -> FrequencyGrid:
    responses = [Response(plant.system, plant.n_inputs) for plant in plants]
    # With dead time the loop has many poles near the circle, which hardly show in the command.
    ringing = -(_RINGING ** (1 / (1 + max(map(_dead_samples, plants)))))
    z = np.append(np.exp(1j * _angles(plants, responses, fineness)) * (1 + 1e-13), ringing)
    denominators = np.array([np.prod(1 - response.poles[:, None] / z, axis=0) for response in responses])
    denominators[:, -1] = np.abs(denominators[:, -1])  # The plant's own poles there are not the controller's doing.
    gains = np.array(
        [own.matrices(z).transpose(1, 2, 0) * z**-plant.delay for plant, own in zip(plants, responses, strict=True)]
    )
    orders = np.arange(MAX_STATES + 1)[:, None]
    parts = (z, z**-orders, (z - 1) ** orders[::-1], gains * denominators[:, None, None], denominators)
    grid = FrequencyGrid(*(in_line(np.stack([part.real, part.imag], axis=-2)) for part in parts))
    return levelled(grid) if gains.shape[1:3] == (1, 1) else grid


class Grids(NamedTuple):
    """A problem's points on a coarse grid, for each generation, and on a fine one, for choosing a winner."""

    coarse: FrequencyGrid
    fine: FrequencyGrid
    points: Sequence[Point]
    rows: Sequence[int]  #: of each point in the grids. Those with the same linearisation share one.

    @classmethod
    def of(cls, points: Sequence[Point]) -> "Grids":
        firsts, rows = np.unique(first_alike([point.plant for point in points]), return_inverse=True)
        plants = [points[first].plant for first in firsts]
        return cls(_grid(plants, 1), _grid(plants, 8), points, rows.tolist())

    def by_origin(
        self, grid: FrequencyGrid, origins: Sequence[Origin | None], every: int
    ) -> list[tuple[Origin, FrequencyGrid]]:
        """For every so many of the points' `origins`, and the last, the part of a grid that lies there."""
        distinct = sorted({origin for origin in origins if origin is not None})
        found = []
        for origin in dict.fromkeys([*distinct[::every], distinct[-1]]):
            rows = sorted({row for row, own in zip(self.rows, origins, strict=True) if own == origin})
            found.append((origin, grid.of_variants(rows)))
        return found


class _Regime(NamedTuple):
    """From a candidate's constants and the outputs at rest to the entries of its system, which has this shape."""

    routine: Routine
    address: float
    shape: tuple[int, int]


class BatchMargins:
    """Measures the margins of a family's candidates."""

    def __init__(self, problem: Problem, family: Family, grids: Grids, near: Near = None) -> None:
        self._family = family
        self._size = grids.points[0].plant.size
        self._kernel = siso_margins if problem.channels.is_single else mimo_margins
        is_written = bool(family.law and family.example.has_equations)
        self._controller = family.example.feedback_part if is_written else family.example
        nominal = grids.points[0].origin_for(self._controller)
        self._regimes = self._written(nominal) if is_written else []
        self._has_own_rules = not family.law and family.example.fuzzy_system and family.example.has_equations
        is_read = self._reads(problem, len(nominal))
        origins = [
            tuple(np.where(is_read, point.origin_for(self._controller), nominal).tolist())
            if not near or near[1][0] <= point.measured[near[0]] <= near[1][1]
            else None
            for point in grids.points
        ]
        self._coarse = grids.by_origin(grids.coarse, origins, 2)
        self._fine = self._everywhere = grids.by_origin(grids.fine, origins, 1)
        self._grids = grids
        self._origins = origins
        self._watched: list[int] = []
        if sum(len(grid.numerators) for _, grid in self._fine) > _MANY_POINTS and not self._has_own_rules:
            places = np.flatnonzero([origin is not None for origin in origins])
            self._watch(places[np.linspace(0, places.size - 1, _WATCHED // 2, dtype=int)].tolist())

    def _watch(self, places: Sequence[int]) -> None:
        self._watched = list(dict.fromkeys([*places, *self._watched]))[:_WATCHED]
        origins = [origin if place in self._watched else None for place, origin in enumerate(self._origins)]
        self._coarse, self._fine = (self._grids.by_origin(grid, origins, 1) for grid in self._grids[:2])

    def watch_worst(self, candidates: Candidates) -> bool:
        """Of very many points, a search sees only those at which good candidates have had least margin.

        It tells whether these candidates add any.
        """
        if not self._watched:
            return False
        grid = self._grids.coarse
        systems = cache(partial(self._systems, candidates))
        disks = np.full((len(self._origins), len(candidates.vectors)), 2.0)
        for own, row, origin in zip(disks, self._grids.rows, self._origins, strict=True):
            at_point = grid._replace(
                numerators=grid.numerators[row : row + 1], denominators=grid.denominators[row : row + 1]
            )
            for system in () if origin is None else systems(origin):
                self._kernel(system, at_point, own, np.zeros(own.size))
        worst = disks.argmin(axis=0).tolist()
        are_new = not set(worst) <= set(self._watched)
        self._watch(worst)
        return are_new

    def _reads(self, problem: Problem, size: int) -> list[bool]:
        """For each entry of an origin, whether the family's linearisation may depend on it."""
        n_outputs = problem.plant.n_outputs
        measures = bool(self._controller.measured)
        reads_outputs = bool(problem.task.setpoints) and (self._family.space.scheduled or not self._regimes)
        if measures and self._regimes:
            read = {slot for regime in self._regimes for slot in regime.routine.read_slots}
            reads_outputs &= any((_ORIGIN, place) in read for place in range(n_outputs))
        return [reads_outputs] * n_outputs + [True] * (size - n_outputs)

    def _written(self, nominal: Origin) -> list[_Regime]:
        family = self._family
        rules = self._family.space.rules
        origin = symbols(len(nominal))
        constants, varying = family.symbols()
        law = self._controller.as_law
        assert law is not None
        planes: list[Consult]
        is_scheduled = family.space.scheduled or bool(law.measured)
        if rules and is_scheduled:
            planes = [partial(outputs, SimpleNamespace(**constants)) for outputs in rules.scheduled or [rules.outputs]]
        elif rules and rules.regimes:
            planes = [linear_rules(gains) for gains in rules.regimes(SimpleNamespace(**constants))]
        elif rules:
            planes = [tangent_rules(law, constants, nominal, partial(rules.outputs, SimpleNamespace(**constants)))]
        elif law.measured and law.fuzzy_system:
            planes = [law.rule_formula]
        else:
            rows = resting_rules(law, nominal).matrix
            planes = [linear_rules(rows[:, :-1], rows[:, -1])]
        at = origin if is_scheduled else nominal
        found = []
        for system in (law_system(law, constants, at, consult, [*varying, *origin]) for consult in planes):
            entries = {(3, i): entry for i, entry in enumerate(entry for row in system for entry in row)}
            routine = Routine.of([varying, origin], entries)
            found.append(_Regime(routine, routine.address, (len(system), len(system[0]))))
        return found

    def _systems(self, candidates: Candidates, origin: Origin) -> list[Array]:
        family = self._family
        found = []
        for routine, address, shape in self._regimes:
            entries = np.empty((len(candidates.vectors), len(routine.writes)))
            constants = candidates.constants
            call_rows(address, constants, np.array([origin]), constants, entries)
            found.append(entries.reshape(len(entries), *shape))
        if found:
            return found
        if family.is_compiled:
            return [kernel_systems(family.example, candidates.parameters, origin, self._size)]
        laws = candidates.controllers
        return [np.vstack([kernel_systems(law, law.parameters()[None], origin, self._size) for law in laws])]

    def __call__(self, candidates: Candidates, *, fine: bool = False, everywhere: bool = False) -> tuple[Array, Array]:
        """Each candidate's least disk margin, negative if it is not stable; and how much it rings, from 0 to 1."""
        disks = np.full(len(candidates.vectors), 2.0)
        ringing = np.zeros(len(candidates.vectors))
        for origin, grid in self._everywhere if everywhere else self._fine if fine else self._coarse:
            if self._has_own_rules:
                for i, law in enumerate(candidates.controllers):
                    system = linearise_controller(law, origin, self._size, exactly=fine).matrix
                    self._kernel(system[None], grid, disks[i : i + 1], ringing[i : i + 1])
                continue
            for systems in self._systems(candidates, origin):
                self._kernel(systems, grid, disks, ringing)
        return disks, ringing
