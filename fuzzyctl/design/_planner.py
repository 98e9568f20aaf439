"""The best plan for a case: which horizon, and which first guesses."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache

import numpy as np

from fuzzyctl._jit import Array
from fuzzyctl.design._casadi_model import Formulas
from fuzzyctl.design._shooting import Course, Path, Shooting, Solution, held
from fuzzyctl.loop.contracts import limit_rows
from fuzzyctl.loop.hardware import input_range
from fuzzyctl.loop.kernels import output_of
from fuzzyctl.task.cases import Cases, Kind
from fuzzyctl.task.problem import Problem

_SHARES = (0.125, 0.25, 0.42, 0.65, 1.0)  # of a run: the horizons
_SHORTEST = 20  # samples
_AT_REST = 0.1  # of the horizon: its last part, in which a plan must be still
_STILL = 0.02  # of each state's largest move in a sample
_NEAR = 0.004  # of a typical error
_INSIDE = 1e-3  # of a bound's range, or of what a swing may be: room for what happens between samples
_SWING = 0.12  # of the horizon
_ARRIVAL = 0.5  # of the horizon


class Planner:
    """Solves a problem's cases. Each nonlinear program is built at its first use, and then kept."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.formulas = Formulas(problem)
        self.shooting = cache(lambda step, n_samples: Shooting(problem, step, n_samples))

    def _bounds(self, case: Cases, origin: Array, r: Array, n_states: int) -> Array:
        problem = self.problem
        task = problem.task
        names = [*problem.channels.outputs, *problem.plant.state_names]
        bounds = np.tile([-np.inf, np.inf], (origin.size + n_states, 1))
        for name, (low, high) in task.bounds.items():
            room = _INSIDE * (high - low) if np.isfinite(high - low) else 0.0
            bounds[names.index(name)] = low + room, high - room
        if case.kind[0] in (Kind.STEP, Kind.MOVE):
            output = case.output[0]
            moved = r[:, output] - origin[output]
            under, over = ((1 - _INSIDE) * (percent or np.inf) / 100 for percent in (task.undershoot, task.overshoot))
            ends = np.sort(origin[output] + moved[np.abs(moved).argmax()] * np.array([-under, 1 + over]))
            bounds[output] = max(bounds[output, 0], ends[0]), min(bounds[output, 1], ends[1])
        return bounds

    def course(self, case: Cases) -> Course:
        """One case, from its first sample on."""
        problem = self.problem
        variant = int(case.variant[0])
        plant = problem.plants[variant]
        dynamics = self.formulas[variant]
        n = case.n_samples
        signals = problem.signals(case.quiet())
        r = held(signals.reference[0], n)
        d = np.zeros((n, len(problem.disturbances)))
        for column, name in zip(d.T, problem.disturbances, strict=True):
            late = dynamics.delay if name in dynamics.held else 0
            column[:] = held(problem.values(case, name)[0], n)[np.maximum(np.arange(n) - late, 0)]
        x0 = problem.states(case)[0]
        origin = problem.origins(case)[0]
        sizes = np.full(plant.n_outputs, np.inf)
        sizes[list(problem.channels.tracked)] = np.abs(r - origin)[:, case.output[0]].max() or problem.scales.steps[0]
        if case.kind[0] == Kind.START:
            sizes = np.array([size or np.inf for size in problem.scales.excursions])
        course = Course(
            dynamics=dynamics,
            x0=x0,
            last=plant.rest_input(),
            gain=float(case.gain[0]),
            r=r,
            load=held(signals.load[0], n),
            d=d,
            rest_input=plant.rest_input(),
            rest_state=np.ravel(plant.initial_state()),
            limits=input_range(plant),
            rates=limit_rows(plant.rate_limits, plant.n_inputs) * plant.dt,
            bounds=self._bounds(case, origin, r, x0.size),
            sizes=sizes,
            state_sizes=np.ones(x0.size),
        )
        return replace(course, state_sizes=self._state_sizes(course))

    def _state_sizes(self, course: Course) -> Array:
        """How far each state goes under large commands, until an output has moved by a typical error."""
        n = len(course.r)
        found = np.abs(course.x0 - course.rest_state)
        origin = (
            output_of(self.problem.plant, course.x0) if course.x0.size == self.problem.plant.n_states else course.r[0]
        )
        for push in np.diag(self.problem.scales.commands):
            x, y = course.simulated(np.tile(course.last + push, (n, 1)))
            with np.errstate(all="ignore"):
                moved = np.maximum.accumulate(np.nan_to_num(np.abs(y - origin) / course.sizes, nan=1).max(axis=1))
                k = min(int(np.searchsorted(moved, 1.0)), n - 1)
                found = np.fmax(found, np.fmax.reduce(np.abs(x[: k + 1] - course.x0)) / max(moved[k], 1.0))
        return np.where(np.isfinite(found) & (found > 0), found, 1.0)

    def _targets(self, course: Course) -> list[Array]:
        """The states at rest that lie either way round, if an output that wraps is far from its reference."""
        plant = self.problem.plant
        if not plant.wrap or course.x0.size != np.size(plant.initial_state()):
            return []
        for output in np.flatnonzero(periods := plant.wrap_periods):
            rest = course.rest_state
            nudged = np.array([output_of(plant, rest + 1e-6 * unit) for unit in np.eye(rest.size)])
            slopes = (plant.unwrapped(nudged, output_of(plant, rest)) - output_of(plant, rest))[:, output] / 1e-6
            if slopes.any() and np.isfinite(course.sizes[output]):
                turn = periods[output] * slopes / (slopes @ slopes)
                turns = (course.x0 - rest) @ turn / (turn @ turn)
                if abs(turns - round(turns)) > _NEAR:
                    return [
                        rest + whole * turn
                        for whole in sorted(np.floor(turns) + np.arange(2), key=lambda own: abs(own - turns))
                    ]
        return []

    def guesses(self, course: Course, n: int) -> Iterator[Path]:
        """Standing still; or for each way round, a swing either way and then a straight line to rest."""
        if not (targets := self._targets(course)):
            yield Path(course.last[None], course.x0[None])
        n_swing = max(round(_SWING * n), 1)
        shares = np.linspace(0, 1, round(_ARRIVAL * n))[:, None]
        for target in targets:
            for way in (1, -1):
                push = np.clip(course.last + way * np.array(self.problem.scales.commands), *course.limits.T)
                u = np.tile(push, (n_swing, 1))
                x, _ = course.simulated(u)
                yield Path(np.vstack([u, course.last]), np.vstack([x, x[-1] + shares * (target - x[-1])]))

    def _rests(self, course: Course, found: Solution) -> bool:
        """Whether a plan has come to rest before the end of its horizon forced it to."""
        n = max(round(_AT_REST * len(found.x)), 2)
        moves = np.abs(np.diff(np.vstack([course.x0, found.x]), axis=0)) / course.state_sizes
        errors = np.abs(self.problem.plant.unwrapped(found.y[-n:], course.r[-1]) - course.r[-1]) / course.sizes
        return bool(errors.max() <= _NEAR and moves[-n:].max() <= _STILL * moves.max() + 1e-9)

    def horizons(self, course: Course) -> list[int]:
        """Those that reach beyond the last change of a signal, from the shortest."""
        n = len(course.r) - 1
        signals = np.hstack([course.r, course.load, course.d])
        changing = np.flatnonzero((signals != signals[-1]).any(axis=1)).max(initial=0)
        least = max(_SHORTEST, (changing + 1) / (1 - 2 * _AT_REST))
        if self._targets(course):  # There must be time to swing.
            least = max(least, _SHARES[1] * n + 1)
        return [*(own for share in _SHARES[:-1] if (own := round(share * n)) >= least), n]

    def solve(self, course: Course) -> Solution | None:
        """The cheapest plan over the shortest horizon in which it comes to rest; None if there is none."""
        best = None
        for n in self.horizons(course):
            shooting = self.shooting(course.dynamics.step, n)
            best = best and shooting.solve(course, Path(best.u, best.x))
            if best is None:
                found = (shooting.solve(course, guess) for guess in self.guesses(course, n))
                best = min(filter(None, found), key=lambda own: own.cost, default=None)
            if best and self._rests(course, best):
                break
        return best


def after_dead_time(course: Course, waiting: Array) -> tuple[Course, Array, Array]:
    """The course from when the commands that are `waiting` have acted, and the states and outputs until then."""
    if not (n := len(waiting)):
        return course, np.zeros((0, course.x0.size)), np.zeros((0, course.r.shape[1]))
    x, y = course.simulated(waiting)
    r, load, d = (own[min(n, len(own) - 1) :] for own in (course.r, course.load, course.d))
    return replace(course, x0=x[-1], r=r, load=load, d=d), x, y
