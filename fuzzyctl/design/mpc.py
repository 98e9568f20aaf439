"""Model predictive control: at each sample it estimates the state, plans the commands to come, and sends the first."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from fuzzyctl._checks import whole
from fuzzyctl._jit import Array
from fuzzyctl.design._guesses import output_slopes
from fuzzyctl.design._shooting import Situation
from fuzzyctl.design.optimal_control import planner_of
from fuzzyctl.formula.in_casadi import casadi
from fuzzyctl.loop import Controller
from fuzzyctl.loop.channels import Channels, in_order_of
from fuzzyctl.loop.kernels import output_of
from fuzzyctl.task.cases import Cases, Kind
from fuzzyctl.task.problem import Problem

if TYPE_CHECKING:
    from casadi import Function

_HORIZON = 0.5  # of the task's duration
_QUIET = 1e-4  # of the task's largest error: the least noise that the estimator assumes
_LOAD_DRIFT = 0.02  # of a large command, in a sample
_STATE_DRIFT = 1e-4  # of a state's size
_FIRST_UPDATES = 4


class _Memory(NamedTuple):
    """The controller's state, in parts.

    Attributes
    ----------
    estimate, covariance : of the plant's state, and then of the load on each input, before this sample's measurement
    sent : as in `Situation`
    x, u : the last plan, from this sample on
    """

    has_started: Array
    estimate: Array
    covariance: Array
    sent: Array
    x: Array
    u: Array


@dataclass(frozen=True, eq=False)
class MPC(Controller):
    """A model predictive controller, with the task's cost, limits and bounds. `fz.tune(plant, MPC, task)` gives one.

    An extended Kalman filter estimates the state, and a load where the task needs an integral. If a solve fails, the
    last plan goes on. It needs the extra `mpc` and a plant that can be traced. It has no margin, and cannot be saved.

    Parameters
    ----------
    problem : the plant and the task
    horizon : in samples

    Examples
    --------
    >>> import control
    >>> from fuzzyctl import Task, tune
    >>> task = Task(steps=(1, 2), duration=20)
    >>> plant = control.tf(1, [1, 0])
    >>> round(tune(plant, MPC, task, dt=1.0).controller.start().step(1.0, 0.0), 1)
    1.0
    """

    problem: Problem = field(repr=False)
    horizon: int

    def __post_init__(self) -> None:
        super().__post_init__()
        whole("horizon", self.horizon, 2)

    @classmethod
    def of(cls, problem: Problem) -> Self:
        """With a horizon of half the task's duration."""
        planner = planner_of(problem)
        horizon = min(own for own in planner.horizons if own >= _HORIZON * problem.n_samples)
        measured = tuple(name for name in problem.task.measured if name in problem.disturbances)
        return cls(problem, horizon, dt=problem.plant.dt, measured=measured)

    @property
    def n_measurements(self) -> int:
        return self.problem.plant.n_outputs

    @property
    def n_commands(self) -> int:
        return self.problem.plant.n_inputs

    @property
    def named_channels(self) -> Channels:
        return self.problem.channels

    def rest_command(self) -> Array:
        return self.problem.plant.rest_input()

    @cached_property
    def _at_rest(self) -> Situation:
        problem = self.problem
        case = Cases.of(self.horizon, problem.task.from_start) if problem.task.from_start else problem.cases(Kind.UPSET)
        return planner_of(problem).situation(case.lasting(self.horizon))

    @cached_property
    def _sizes(self) -> Array:
        """Of each state, and then of each load."""
        program = planner_of(self.problem).program(self._at_rest, self.horizon)
        return np.append(
            program.state_sizes, np.multiply(self.problem.scales.commands, self.problem.scales.needs_integral)
        )

    @cached_property
    def _first_memory(self) -> _Memory:
        rest_u, rest_x = self._at_rest.rests
        estimate = np.append(rest_x, np.zeros(rest_u.size))
        plan = (np.tile(own, (self.horizon, 1)) for own in (rest_x, rest_u))
        doubts = self._sizes * np.where(np.arange(estimate.size) < rest_x.size, 1.0, _LOAD_DRIFT)
        if not (self.problem.task.starts or self.problem.task.setpoints):
            doubts[: rest_x.size] *= _STATE_DRIFT
        return _Memory(np.zeros(1), estimate, np.diag(doubts**2), self._at_rest.sent, *plan)

    @property
    def n_states(self) -> int:
        return sum(part.size for part in self._first_memory)

    def initial_state(self) -> Array:
        return np.concatenate([part.ravel() for part in self._first_memory])

    @cached_property
    def _slopes(self) -> "Function":
        """The next estimate, and its Jacobian."""
        ca = casadi()
        now = self._at_rest
        sample = planner_of(self.problem).program(now, self.horizon).sample
        x, load, u, d = (ca.SX.sym("z", own.size) for own in (now.state, now.load[0], now.load[0], now.disturbances[0]))
        estimate = ca.vertcat(x, load)
        following = ca.vertcat(sample(x, u + load, d, now.model.program.numbers)[0], load)
        return ca.Function("predicted", [estimate, u, d], [following, ca.jacobian(following, estimate)])

    def _corrected(self, memory: _Memory, y: Array) -> tuple[Array, Array]:
        """The estimate and its covariance, with a measurement. The first is iterated, since it may be far off."""
        plant = self.problem.plant
        n = self._at_rest.state.size
        noise = max(self.problem.task.noise, _QUIET * self.problem.scales.steps[1]) ** 2 * np.eye(y.size)
        estimate = memory.estimate
        for _ in range(1 if memory.has_started else _FIRST_UPDATES):
            seen = output_of(plant, estimate[:n])
            slopes = np.pad(output_slopes(plant, estimate[:n], self._sizes[:n]), ((0, 0), (0, self.n_commands)))
            gain = np.linalg.solve(slopes @ memory.covariance @ slopes.T + noise, slopes @ memory.covariance).T
            estimate = memory.estimate + gain @ (
                plant.unwrapped(y, seen) - seen + slopes @ (estimate - memory.estimate)
            )
        kept = np.eye(estimate.size) - gain @ slopes
        return estimate, kept @ memory.covariance @ kept.T + gain @ noise @ gain.T

    def step(self, x: Array, r: Array, y: Array, **measured: float) -> tuple[ArrayLike, ArrayLike]:
        first = self._first_memory
        parts = np.split(x, np.cumsum([part.size for part in first])[:-1])
        memory = _Memory(*(part.reshape(like.shape) for part, like in zip(parts, first, strict=True)))
        estimate, covariance = self._corrected(memory, np.asarray(y))
        rest = self._at_rest
        state, load = np.split(estimate, [rest.state.size])
        references = rest.r.copy()
        references[:, list(self.named_channels.tracked)] = r
        known = dict(zip(self.measured, in_order_of(self.measured, measured), strict=True))
        values = [known.get(name, own) for name, own in zip(rest.model.disturbances, rest.disturbances[0], strict=True)]
        now = rest._replace(
            state=state,
            sent=memory.sent,
            r=references,
            load=rest.load + load,
            disturbances=0 * rest.disturbances + values,
        )
        planner = planner_of(self.problem)
        guesses = [(memory.x, memory.u)] if memory.has_started else planner.guesses(now)
        plan = min((planner.program(now, self.horizon).solve(now, *own) for own in guesses), key=lambda own: own.cost)
        states, commands = (plan.x, plan.u) if plan.cost < math.inf else (memory.x, memory.u)
        sent = np.vstack([memory.sent, commands[:1]])
        following, slopes = (own.full() for own in self._slopes(estimate, sent[0 if rest.model.delay else -1], values))
        drift = self._sizes * np.where(np.arange(estimate.size) < state.size, _STATE_DRIFT, _LOAD_DRIFT)
        shifted = (np.vstack([own[1:], own[-1:]]) for own in (states, commands))
        memory = _Memory(np.ones(1), following, slopes @ covariance @ slopes.T + np.diag(drift**2), sent[1:], *shifted)
        return np.concatenate([part.ravel() for part in memory]), commands[0]
