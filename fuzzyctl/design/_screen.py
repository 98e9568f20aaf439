"""The disk margins of a whole population of candidates."""

from functools import partial
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np

from fuzzyctl._jit import Array
from fuzzyctl.design._family import Candidates, Family
from fuzzyctl.design._grids import Grids
from fuzzyctl.design._screen_one import screen_one
from fuzzyctl.design._screen_several import screen_several
from fuzzyctl.formula import Routine, call_rows, symbols
from fuzzyctl.loop.controller_linearisation import (
    Origin,
    kernel_systems,
    law_system,
    linear_rules,
    linearise_controller,
    resting_rules,
    tangent_rules,
)
from fuzzyctl.loop.tick import Consult
from fuzzyctl.task.problem import Problem


class _Regime(NamedTuple):
    """From a candidate's constants and the outputs at rest to the entries of its system, which has this shape."""

    routine: Routine
    shape: tuple[int, int]


class Screen:
    """Measures the margins of a family's candidates."""

    def __init__(self, problem: Problem, family: Family, grids: Grids) -> None:
        self._family, self._size = family, grids.size
        self._screen = screen_one if problem.channels.is_single else screen_several
        nominal = tuple(problem.rest_outputs[0].tolist())
        self._regimes = self._written(nominal) if family.law and family.example.has_equations else []
        self._has_own_rules = not family.law and family.example.fuzzy_system and family.example.has_equations
        self._coarse, self._fine = ([(nominal, grid)] for grid in (grids.coarse, grids.fine))
        if problem.task.setpoints and (family.space.scheduled or not self._regimes):
            self._coarse, self._fine = grids.by_origin(grids.coarse, 2), grids.by_origin(grids.fine, 1)

    def _written(self, nominal: Origin) -> list[_Regime]:
        family, rules, origin = self._family, self._family.space.rules, symbols(len(nominal))
        constants, varying = family.symbols()
        law = family.example.as_law
        assert law is not None
        planes: list[Consult]
        if rules and family.space.scheduled:
            planes = [partial(outputs, SimpleNamespace(**constants)) for outputs in rules.scheduled or [rules.outputs]]
        elif rules and rules.regimes:
            planes = [linear_rules(gains) for gains in rules.regimes(SimpleNamespace(**constants))]
        elif rules:
            planes = [tangent_rules(law, constants, nominal, partial(rules.outputs, SimpleNamespace(**constants)))]
        else:
            rows = resting_rules(law, nominal).matrix
            planes = [linear_rules(rows[:, :-1], rows[:, -1])]
        at = origin if family.space.scheduled else nominal
        found = []
        for system in (law_system(law, constants, at, consult, [*varying, *origin]) for consult in planes):
            entries = {(3, i): entry for i, entry in enumerate(entry for row in system for entry in row)}
            found.append(_Regime(Routine.of([varying, origin], entries), (len(system), len(system[0]))))
        return found

    def _systems(self, candidates: Candidates, origin: Origin) -> list[Array]:
        family, found = self._family, []
        for routine, shape in self._regimes:
            entries, constants = np.empty((len(candidates.vectors), len(routine.writes))), candidates.constants
            call_rows(routine.address, constants, np.array([origin]), constants, entries)
            found.append(entries.reshape(len(entries), *shape))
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
            if self._has_own_rules:
                for i, law in enumerate(candidates.controllers):
                    system = linearise_controller(law, origin, self._size).matrix
                    self._screen(system[None], grid, disks[i : i + 1], ringing[i : i + 1])
                continue
            for systems in self._systems(candidates, origin):
                self._screen(systems, grid, disks, ringing)
        return disks, ringing
