"""The optimal commands over a horizon, by multiple shooting with CasADi and IPOPT."""

from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from fuzzyctl._jit import Array
from fuzzyctl.formula.in_casadi import casadi, expressions
from fuzzyctl.loop.closed_loop import Actuator, PlantModel
from fuzzyctl.task.problem import Problem

if TYPE_CHECKING:
    from casadi import SX, Function

_CHANGE_PRICE = 0.02  # on the square of a command's change over a large command, beside errors over the case's size
_TRACE_PRICE = 1e-7  # the same beside a quadratic cost, which may leave a command free
_ROUNDED_CORNER = 0.03  # of the case's size: within this, the absolute error of an output that wraps is smoothed
_STILLNESS = 30.0  # for each sample of the horizon, on the last error and the last move of each state, over their sizes
_INSIDE = 1e-5  # of a bound's range or value, since the solver meets it only so exactly
_PROBING_SAMPLES = 8
_OPTIONS = {
    "print_time": False,
    "error_on_fail": False,
    "show_eval_warnings": False,
    "calc_lam_p": False,
    "ipopt": {"print_level": 0, "sb": "yes", "max_iter": 150, "tol": 1e-4, "mu_init": 1e-3},
}


class Situation(NamedTuple):
    """All that one solve knows. Signals have a row for each sample of the horizon, and for the one after it.

    Attributes
    ----------
    state, sent : the plant's state; and the commands that are still in its dead time, or else the last one
    r : each output's reference or rest
    low, high : the bounds of each output
    rests : of the commands and of the states
    size : of the error, against which the absolute error is weighed
    others : for each output without a reference, the weight of its absolute error
    """

    model: PlantModel
    state: Array
    sent: Array
    gain: float
    r: Array
    load: Array
    disturbances: Array
    low: Array
    high: Array
    rests: tuple[Array, Array]
    size: float
    others: Array

    @property
    def limits(self) -> Array:
        """The lowest and the highest of each command, as two rows."""
        actuators = Actuator(*self.model.actuators.T)
        return np.array([actuators.low, actuators.high])

    @property
    def rates(self) -> Array:
        """Likewise, of its change in a sample."""
        actuators = Actuator(*self.model.actuators.T)
        return np.array([actuators.down, actuators.up])


class Plan(NamedTuple):
    """The states after each sample, the outputs there, the commands, and their cost: inf if the solve failed."""

    x: Array
    y: Array
    u: Array
    cost: float


def stretched(rows: Array, n: int) -> Array:
    """So many rows, of which the last is repeated if need be."""
    return rows[np.minimum(np.arange(n), len(rows) - 1)]


def sample_function(model: PlantModel, n_states: int) -> "Function":
    """From the state, the inputs, the disturbances and the model's numbers to the next state and its output."""
    ca = casadi()
    sizes = n_states, len(model.actuators), len(model.disturbances), len(model.program.numbers)
    x, u, d, p = arguments = [ca.SX.sym(name, size) for name, size in zip("xudp", sizes, strict=True)]
    found = expressions(model.program, ca.vertcat(x, u, d).elements(), p.elements())
    return ca.Function("sample", arguments, [ca.vertcat(*found[:n_states]), ca.vertcat(*found[n_states:])])


class Shooting:
    """One nonlinear program, for every situation with the same formula and horizon.

    Its last sample stands for all later ones, and so must be at rest.
    """

    def __init__(self, problem: Problem, like: Situation, horizon: int) -> None:
        self._problem = problem
        self.horizon = horizon
        self.sample = sample_function(like.model, like.state.size)
        self._like = like
        self.commands = np.array(problem.scales.commands)
        self._is_bounded = np.isfinite([like.low, like.high]).any(axis=0)
        # An absolute error is the least of the ceilings over it and its negative. That of a wrapped one is smoothed.
        counted = range(len(like.low)) if problem.task.starts else problem.channels.tracked
        self._ceiled = [i for i in counted if not (problem.task.weights or problem.plant.wrap_periods[i])]
        self._is_rated = np.isfinite(like.rates).any(axis=0)

    @cached_property
    def state_sizes(self) -> Array:
        """How far each state moves in a few samples of a large command, or starts from rest."""
        like = self._like
        rest_u, rest_x = like.rests
        x = rest_x
        sizes = np.zeros(x.size)
        for name, ends in self._problem.task.starts.items():
            place = self._problem.plant.state_names.index(name)
            sizes[place] = np.abs(np.subtract(ends, rest_x[place])).max()
        for _ in range(max(_PROBING_SAMPLES, self.horizon // _PROBING_SAMPLES)):
            x = self.sample(x, rest_u + 0.5 * self.commands, like.disturbances[0], like.model.program.numbers)[
                0
            ].full()[:, 0]
            sizes = np.fmax(sizes, np.abs(x - rest_x))
        return np.where((sizes > 0) & np.isfinite(sizes), sizes, 1.0)

    def _stage_costs(self, errors: "SX", ceilings: "SX", u: "SX", x: "SX", size: "SX", others: "SX") -> "SX":
        """A row over the samples. Commands and states are counted from their rests."""
        ca = casadi()
        problem = self._problem
        channels = problem.channels
        if not problem.task.weights:
            weights = others + np.isin(range(len(channels.outputs)), channels.tracked) / size
            absolute = ca.sqrt(errors**2 + (_ROUNDED_CORNER * size) ** 2)
            absolute[self._ceiled, :] = size * ceilings
            return (weights + _TRACE_PRICE / size).T @ absolute
        names = [*channels.outputs, *channels.inputs, *problem.plant.state_names]
        signals = ca.vertcat(errors, u, x)
        costs = sum(weight * signals[names.index(name), :] ** 2 for name, weight in problem.task.weights.items())
        return costs / (max(problem.task.weights.values()) * size**2)

    @cached_property
    def _solver(self) -> tuple["Function", "Function"]:
        """And the function from its variables and parameters to the outputs."""
        ca = casadi()
        like = self._like
        n = self.horizon
        delay = like.model.delay
        given = [ca.SX.sym("given", *np.atleast_2d(own).T.shape) for own in self._parameters(like)]
        numbers, state, sent, gain, r, load, d, rest_u, rest_x, size, others = given
        scaled_x = ca.SX.sym("x", like.state.size, n)
        scaled_u = ca.SX.sym("u", self.commands.size, n)
        ceilings = ca.SX.sym("ceilings", len(self._ceiled), n)
        from_rest_x = ca.diag(self.state_sizes) @ scaled_x
        from_rest_u = ca.diag(self.commands) @ scaled_u
        x = ca.horzcat(state, from_rest_x + rest_x)
        u = ca.horzcat(sent, from_rest_u + rest_u)
        arriving = u[:, :n] if delay else u[:, 1:]
        following, y = self.sample.map(n)(
            x[:, :n], rest_u + gain * (arriving + load[:, :n] - rest_u), d[:, :n], numbers
        )
        errors = y - r[:, 1:]
        for i, period in enumerate(self._problem.plant.wrap_periods):
            if period:
                errors[i, :] -= period * ca.floor(errors[i, :] / period + 0.5)
        changes = u[:, -n:] - u[:, -n - 1 : -1]
        price = _TRACE_PRICE if self._problem.task.weights else _CHANGE_PRICE
        cost = ca.sum2(self._stage_costs(errors, ceilings, from_rest_u, from_rest_x, size, others))
        cost += price * ca.sumsqr(ca.diag(1 / self.commands) @ changes)
        last = self.sample(x[:, n], rest_u + gain * (u[:, -1] + load[:, n] - rest_u), d[:, n], numbers)[0]
        cost += _STILLNESS * n * ca.sumsqr((last - x[:, n]) / self.state_sizes)
        cost += _STILLNESS * n * ca.sumsqr(errors[list(self._problem.channels.tracked), -1] / size)
        gaps = ca.diag(1 / self.state_sizes) @ (following - x[:, 1:])
        rows = ca.vertcat(
            gaps, y[np.flatnonzero(self._is_bounded).tolist(), :], changes[np.flatnonzero(self._is_rated).tolist(), :]
        )
        rows = ca.vertcat(rows, *(ceilings + way * errors[self._ceiled, :] / size for way in (1, -1)))
        variables = ca.vec(ca.vertcat(scaled_u, scaled_x, ceilings))
        parameters = ca.vertcat(*map(ca.vec, given))
        program = {"x": variables, "p": parameters, "f": cost, "g": ca.vec(rows)}
        return ca.nlpsol("plan", "ipopt", program, _OPTIONS), ca.Function("outputs", [variables, parameters], [y])

    def _parameters(self, now: Situation) -> list[Array]:
        signals = (own[: self.horizon + 1] for own in (now.r, now.load, now.disturbances))
        given = now.model.program.numbers, now.state, now.sent, now.gain, *signals, *now.rests, now.size, now.others
        return [np.asarray(own, dtype=np.float64) for own in given]

    def _state_bounds(self, n_states: int) -> Array:
        names = self._problem.plant.state_names
        found = np.tile([[-np.inf], [np.inf]], n_states)
        for name, ends in self._problem.task.bounds.items():
            if name not in self._problem.channels.outputs:
                found[:, names.index(name)] = ends
        return found

    def solve(self, now: Situation, x: Array, u: Array) -> Plan:
        """From a guess of the states and the commands, which need not agree."""
        solver, outputs = self._solver
        n = self.horizon
        ceilings = np.ones(len(self._ceiled))
        rests = np.concatenate([*now.rests, 0 * ceilings])
        sizes = np.concatenate([self.commands, self.state_sizes, ceilings])
        ends = np.hstack(
            [now.limits, _inside(self._state_bounds(now.state.size)), np.outer([-np.inf, np.inf], ceilings)]
        )
        rows = np.hstack(
            [
                np.zeros((2, now.state.size)),
                _inside(np.array([now.low, now.high]))[:, self._is_bounded],
                now.rates[:, self._is_rated],
                np.tile([[0.0], [np.inf]], 2 * ceilings.size),
            ]
        )
        parameters = np.concatenate([own.ravel() for own in self._parameters(now)])
        lowest, highest = np.tile((ends - rests) / sizes, n)
        found = solver(
            x0=np.ravel((stretched(np.hstack([u, x, np.tile(ceilings, (len(u), 1))]), n) - rests) / sizes),
            p=parameters,
            lbx=lowest,
            ubx=highest,
            lbg=np.tile(rows[0], n),
            ubg=np.tile(rows[1], n),
        )
        u, x, _ = np.split(
            found["x"].full().reshape(n, -1) * sizes + rests, np.cumsum([u.shape[1], x.shape[1]]), axis=1
        )
        cost = float(found["f"]) if solver.stats()["success"] else np.inf
        return Plan(x, outputs(found["x"], parameters).full().T, np.clip(u, now.limits[0], now.limits[1]), cost)


def _inside(ends: Array) -> Array:
    """(low, high) rows, drawn in a little."""
    sizes = np.where(np.isfinite(ends), np.abs(ends), 0.0).max(axis=0)
    return ends + _INSIDE * sizes * [[1], [-1]]
