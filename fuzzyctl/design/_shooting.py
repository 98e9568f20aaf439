"""A task's optimal control problem over one horizon, by direct multiple shooting, for IPOPT."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from fuzzyctl._jit import Array
from fuzzyctl.design._casadi_model import Dynamics, casadi
from fuzzyctl.task.problem import Problem

if TYPE_CHECKING:
    from casadi import SX, Function

MAX_INTERVALS = 130
_PRICE_OF_CHANGE = 0.05  # of a large command, squared; against an error of the case's size for one sample
_SMOOTHING = 1e-6  # the same price beside a quadratic cost, which may leave the commands free
_PRICE_OF_UNREST = 1e3  # likewise, of each scaled error and motion at the end, squared
_EXPANDED = 60_000  # operations, up to which the whole problem is written out
_IPOPT = {"print_level": 0, "sb": "yes", "max_iter": 80, "tol": 1e-6, "mu_strategy": "adaptive"}
_IPOPT |= {"mumps_permuting_scaling": 0, "mumps_scaling": 0, "mumps_pivot_order": 0, "mumps_mem_percent": 100}
_IPOPT |= {"min_refinement_steps": 0, "acceptable_tol": 1e-3, "acceptable_iter": 5, "acceptable_constr_viol_tol": 1e-6}


@dataclass(frozen=True, eq=False)
class Course:
    """All that one solve knows. Its clock starts when the first command has passed the dead time.

    Attributes
    ----------
    x0, last : the state then, and the command before
    r, load, d : by sample; the last row holds from then on
    rest_input, rest_state : from which the gain acts, and the cost counts
    limits, rates, bounds : (low, high) of each command, of its change in a sample, and of each output and state
    sizes : of a typical error of each output; inf for one that need not come to rest
    state_sizes : of a typical move of each state
    """

    dynamics: Dynamics
    x0: Array
    last: Array
    gain: float
    r: Array
    load: Array
    d: Array
    rest_input: Array
    rest_state: Array
    limits: Array
    rates: Array
    bounds: Array
    sizes: Array
    state_sizes: Array

    def simulated(self, u: Array) -> tuple[Array, Array]:
        """The states and outputs after each of some commands."""
        n = len(u)
        applied = self.rest_input + self.gain * (u + held(self.load, n) - self.rest_input)
        x, y = self.dynamics.step.mapaccum(n)(self.x0, applied.T, held(self.d, n).T, self.dynamics.numbers)
        return x.full().T, y.full().T


class Path(NamedTuple):
    """For each sample, the command, and the state after it."""

    u: Array
    x: Array


class Solution(NamedTuple):
    """A path with its outputs, and the objective."""

    u: Array
    x: Array
    y: Array
    cost: float


def held(rows: Array, n: int) -> Array:
    """So many rows, with the last one repeated if need be."""
    return rows[np.minimum(np.arange(n), len(rows) - 1)]


class Shooting:
    """The nonlinear program for one formula and at least `n_samples`.

    Over `MAX_INTERVALS`, an interval has `stride` samples. The commands then ramp across it, and errors and bounds
    count at its end.
    """

    def __init__(self, problem: Problem, step: Function, n_samples: int) -> None:
        self._problem = problem
        self._step = step
        self.stride = -(-n_samples // MAX_INTERVALS)
        self.n_intervals = -(-n_samples // self.stride)
        self.n_samples = self.stride * self.n_intervals
        task = problem.task
        plant = problem.plant
        self._commands = np.array(problem.scales.commands)
        self._resting = list(range(plant.n_outputs) if task.starts else problem.channels.tracked)
        self._n_slacks = 0 if task.weights else len(self._resting)
        names = [*problem.channels.outputs, *plant.state_names]
        swinging = problem.channels.tracked if task.overshoot or task.undershoot else ()
        self._bounded = sorted({*swinging, *map(names.index, task.bounds)})
        self._has_rates = any(np.isfinite(own.rate_limits).any() for own in problem.plants)
        self._build()

    def _errors(self, r: SX, y: SX) -> SX:
        """By the short way."""
        ca = casadi()
        pairs = zip((r - y).elements(), self._problem.plant.wrap_periods, strict=True)
        return ca.vertcat(*(e - period * ca.floor(e / period + 0.5) if period else e for e, period in pairs))

    def _build(self) -> None:
        ca = casadi()
        problem = self._problem
        n_x, n_u, n_d, n_p = (self._step.size1_in(i) for i in range(4))
        n_y = self._step.size1_out(1)
        fixed = [ca.SX.sym("c", size) for size in (n_x, n_u, 1, n_u, n_x, n_y, n_x, 1, n_p)]
        x0, last, gain, rest_input, rest_state, per_size, state_sizes, per_cost, numbers = fixed
        before = ca.SX.sym("before", n_u + n_x + self._n_slacks)
        after = ca.SX.sym("after", before.numel())
        r = ca.SX.sym("r", n_y)
        load = ca.SX.sym("load", n_u, self.stride)
        d = ca.SX.sym("d", n_d, self.stride)

        def unscaled(node: SX) -> tuple[SX, SX]:
            return last + self._commands * node[:n_u], x0 + state_sizes * node[n_u : n_u + n_x]

        def advanced(x: SX, u: SX, k: int) -> list[SX]:
            return list(self._step.call([x, rest_input + gain * (u + load[:, k] - rest_input), d[:, k], numbers]))

        u_before, x = unscaled(before)
        u_after, x_after = unscaled(after)
        samples = []
        for k in range(self.stride):
            u = u_before + (u_after - u_before) * ((k + 1) / self.stride)
            x, y = advanced(x, u, k)
            samples.append((u, x, y))
        errors = self._errors(r, y)
        change = after[:n_u] - before[:n_u]
        rows = [(x - x_after) / state_sizes, ca.vertcat(y, x_after)[self._bounded, 0]]
        rows += [u_after - u_before] if self._has_rates else []
        if weights := problem.task.weights:
            names = [*problem.channels.outputs, *problem.channels.inputs, *problem.plant.state_names]
            away = ca.vertcat(errors, u_after - rest_input, x_after - rest_state)
            cost = per_cost * self.stride * sum(own * away[names.index(name)] ** 2 for name, own in weights.items())
            cost += _SMOOTHING * ca.sumsqr(change)
        else:
            slacks = after[n_u + n_x :]
            scaled = (errors * per_size)[self._resting]
            rows += [slacks - scaled, slacks + scaled]
            cost = ca.sum1(slacks) + (_PRICE_OF_CHANGE + problem.task.effort) * ca.sumsqr(change)
        x_beyond, y_beyond = advanced(x_after, u_after, self.stride - 1)
        motion = self.n_samples * (x_beyond - x_after) / state_sizes
        unrest = _PRICE_OF_UNREST * (ca.sumsqr(self._errors(r, y_beyond) * per_size) + ca.sumsqr(motion) / 10)

        arguments = [before, after, ca.vertcat(r, ca.vec(load), ca.vec(d)), ca.vertcat(*fixed)]
        interval = ca.Function("interval", arguments, [cost, ca.vertcat(*rows)])
        nodes = ca.MX.sym("nodes", after.numel(), self.n_intervals)
        signals = ca.MX.sym("signals", arguments[2].numel(), self.n_intervals)
        constants = ca.MX.sym("constants", arguments[3].numel())
        given = ca.horzcat(ca.MX.zeros(after.numel()), nodes[:, :-1]), nodes, signals, constants
        costs, constraints = interval.map(self.n_intervals)(*given)
        at_end = ca.Function("unrest", arguments[1:], [unrest])(nodes[:, -1], signals[:, -1], constants)
        w = ca.vec(nodes)
        p = ca.vertcat(ca.vec(signals), constants)
        options = {"print_time": False, "show_eval_warnings": False, "calc_lam_p": False, "ipopt": _IPOPT}
        options["expand"] = interval.n_instructions() * self.n_intervals <= _EXPANDED
        program = {"x": w, "p": p, "f": ca.sum2(costs) + at_end, "g": ca.vec(constraints)}
        self._solver = ca.nlpsol("mpc", "ipopt", program, options)
        by_sample = ca.Function("samples", arguments, [ca.horzcat(*signal) for signal in zip(*samples, strict=True)])
        self._samples = ca.Function("path", [w, p], by_sample.map(self.n_intervals)(*given))

    def _per_cost(self, course: Course) -> float:
        """Makes the quadratic cost of a typical sample about 1."""
        problem = self._problem
        names = [*problem.channels.outputs, *problem.channels.inputs, *problem.plant.state_names]
        sizes = np.concatenate([np.nan_to_num(course.sizes, posinf=0), 0.1 * self._commands, course.state_sizes])
        return 1 / (sum(own * sizes[names.index(name)] ** 2 for name, own in problem.task.weights.items()) or 1.0)

    def solve(self, course: Course, guess: Path) -> Solution | None:
        """The local optimum from a guess, or None if IPOPT finds none."""
        n = self.n_samples
        ends = slice(self.stride - 1, None, self.stride)
        n_x = course.x0.size
        streams = (
            held(own, n).reshape(self.n_intervals, self.stride * own.shape[1]) for own in (course.load, course.d)
        )
        signals = np.hstack([held(course.r, n + 1)[1:][ends], *streams])
        fixed: list[Array | float] = [
            course.x0,
            course.last,
            course.gain,
            course.rest_input,
            course.rest_state,
            1 / course.sizes,
        ]
        p = np.hstack([signals.ravel(), *fixed, course.state_sizes, self._per_cost(course), course.dynamics.numbers])
        u = (held(guess.u, n)[ends] - course.last) / self._commands
        x = (held(guess.x, n)[ends] - course.x0) / course.state_sizes
        limits = (course.limits - course.last[:, None]) / self._commands[:, None]
        free = np.tile([-np.inf, np.inf], (n_x + self._n_slacks, 1))
        rows = [np.zeros((n_x, 2)), course.bounds[self._bounded]]
        rows += [self.stride * course.rates] if self._has_rates else []
        rows.append(np.tile([0, np.inf], (2 * self._n_slacks, 1)))
        lbx, ubx = np.tile(np.vstack([limits, free]).T, self.n_intervals)
        lbg, ubg = np.tile(np.vstack(rows).T, self.n_intervals)
        start = np.hstack([u, x, np.ones((self.n_intervals, self._n_slacks))]).ravel()
        if not (np.isfinite(p).all() and np.isfinite(start).all() and (lbg <= ubg).all()):
            return None
        found = self._solver(x0=start, p=p, lbx=lbx, ubx=ubx, lbg=lbg, ubg=ubg)
        if not self._solver.stats()["success"]:
            return None
        u, x, y = (signal.full().T for signal in self._samples(found["x"], p))
        return Solution(np.clip(u, *course.limits.T), x, y, float(found["f"]))
