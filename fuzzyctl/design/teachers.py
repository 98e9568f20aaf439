"""What can teach: a controller, an optimiser, a function such as a neural policy, a python-control system, a log."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, TypeAlias, cast

import numpy as np
from numpy.typing import ArrayLike

from fuzzyctl._checks import finite_array
from fuzzyctl._jit import Array
from fuzzyctl.design._filtering import Filters
from fuzzyctl.design.mpc import MPC
from fuzzyctl.design.optimal_control import plans
from fuzzyctl.design.samples import Recording, recorded, transients
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.loop import Controller, Trace
from fuzzyctl.loop.channels import Channels
from fuzzyctl.loop.contracts import same_period
from fuzzyctl.loop.hardware import rest_command
from fuzzyctl.loop.simulation import ControllerLike, as_controller, is_lti
from fuzzyctl.task.cases import Stream
from fuzzyctl.task.problem import Problem

if TYPE_CHECKING:
    from control import NonlinearIOSystem
    from pandas import DataFrame

Log: TypeAlias = "Trace | DataFrame"
TeacherLike: TypeAlias = "ControllerLike | Callable[..., ArrayLike] | Log | Sequence[Log]"

_TRACED_CASES = 96
_PLANNED_CASES = 48
_OVERFLOWED = 1e30


@dataclass(frozen=True, kw_only=True)
class _Foreign(Controller):
    """Someone else's law. It sees an output that wraps within half a turn of its reference or its rest."""

    channels: Channels
    origin: tuple[float, ...]

    @property
    def n_measurements(self) -> int:
        return len(self.channels.outputs)

    @property
    def n_commands(self) -> int:
        return len(self.channels.inputs)

    @property
    def named_channels(self) -> Channels:
        return self.channels

    def answer(self, x: Array, r: Array, y: Array, measured: dict[str, float]) -> tuple[ArrayLike, ArrayLike]:
        """The next state and the command."""
        raise NotImplementedError

    def step(self, x: Array, r: Array, y: Array, **measured: float) -> tuple[ArrayLike, ArrayLike]:
        if self.wrap:
            targets = np.array(self.origin)
            targets[list(self.channels.tracked)] = r
            periods = self.wrap_periods
            y = y + periods * np.round((targets - y) / np.where(periods, periods, np.inf))
        if np.abs(y).max() > _OVERFLOWED:
            return x, np.zeros(self.n_commands)
        try:
            following, answer = self.answer(x, r, y, measured)
            command = np.array(answer, dtype=np.float64).ravel()
        except Exception as error:
            fault = f"raised {type(error).__name__}: {error}"
            raise FuzzyctlError(f"at r = {r}, y = {y} the teacher {fault}. {self._remedy}") from error
        if command.size != self.n_commands or not np.isfinite(command).all():
            raise FuzzyctlError(f"at r = {r}, y = {y} the teacher gave {answer!r}. {self._remedy}")
        return following, command

    @property
    def _remedy(self) -> str:
        return f"It must give a finite {' and '.join(self.channels.inputs)} wherever the loop may go."


@dataclass(frozen=True)
class _Function(_Foreign):
    """u = function(r, y), where a lone reference or output is a plain number."""

    function: Callable[..., ArrayLike]

    n_states = 0

    def answer(self, x: Array, r: Array, y: Array, measured: dict[str, float]) -> tuple[ArrayLike, ArrayLike]:
        return x, self.function(*(own.item() if own.size == 1 else own for own in (r, y)), **measured)


@dataclass(frozen=True)
class _Block(_Foreign):
    """A sampled or static python-control system. Its inputs are r and then y, or else the errors."""

    system: "NonlinearIOSystem"

    @property
    def n_states(self) -> int:
        return int(self.system.nstates)

    def answer(self, x: Array, r: Array, y: Array, measured: dict[str, float]) -> tuple[ArrayLike, ArrayLike]:
        inputs = r - y[list(self.channels.tracked)] if self.system.ninputs == r.size else np.append(r, y)
        return self.system.dynamics(0, x, inputs) if x.size else x, self.system.output(0, x, inputs)


def _measured_by(function: Callable[..., ArrayLike], names: Sequence[str]) -> tuple[str, ...]:
    """Those of the measured disturbances that a function takes by name."""
    try:
        parameters = inspect.signature(function).parameters
    except ValueError:
        return ()
    takes_any = any(own.kind is own.VAR_KEYWORD for own in parameters.values())
    return tuple(name for name in names if takes_any or name in parameters)


def _sampled_block(system: "NonlinearIOSystem", problem: Problem) -> "NonlinearIOSystem":
    import control

    dt = problem.plant.dt
    n_tracked = len(problem.channels.tracked)
    sizes = n_tracked, n_tracked + problem.plant.n_outputs
    if is_lti(system):
        system = control.ss(system.sample(dt) if system.isctime(strict=True) else system)
    if system.nstates is None:
        raise FuzzyctlError("the teacher does not say how many states it has; give states= to control.nlsys.")
    is_sampled = not system.nstates or system.dt is True or same_period(system.dt or 0.0, dt)
    if system.ninputs not in sizes or not is_sampled:
        raise FuzzyctlError(
            f"a python-control system as the teacher needs dt = {dt:g}, and as its inputs the errors "
            f"({sizes[0]}), or the references and then the outputs ({sizes[1]})."
        )
    return system


def _as_controller(given: TeacherLike, problem: Problem) -> Controller:
    channels = problem.channels
    dt = problem.plant.dt
    origin = tuple(problem.rest_outputs[0].tolist())
    if hasattr(given, "isctime"):
        system = cast("NonlinearIOSystem", given)
        if not (is_lti(system) and system.ninputs == len(channels.tracked) == len(channels.outputs)):
            return _Block(_sampled_block(system, problem), dt=dt, channels=channels, origin=origin)
    elif callable(given) and not isinstance(given, type | Controller):
        measured = _measured_by(given, problem.task.measured)
        return _Function(given, dt=dt, channels=channels, origin=origin, measured=measured)
    return as_controller(given, dt)


def _logged(log: Log, problem: Problem) -> Recording:
    """One run, which begins at rest unless the task has starts."""
    frame = log.to_frame() if isinstance(log, Trace) else log
    labels = problem.channels.labels
    names = [*labels.r, *labels.y, *labels.u, *problem.task.measured]
    if missing := [name for name in names if name not in frame]:
        raise FuzzyctlError(f"the teacher's log has no column {missing[0]}; it needs {', '.join(names)}.")
    if "t" in frame and not same_period(period := float(np.median(np.diff(frame["t"]))), problem.plant.dt):
        raise FuzzyctlError(f"the teacher's log has a row every {period:g} s; resample it to {problem.plant.dt:g} s.")
    r, y, u = (finite_array("the teacher's log", frame[list(own)].to_numpy()) for own in labels)
    measured = {name: finite_array(name, frame[name].to_numpy()) for name in problem.task.measured}
    rest = (rest_command(problem.plant), problem.rest_outputs[0]) if problem.task.starts else (u[0], y[0])
    return Recording(r, y, u, measured, *rest)


class Teacher:
    """What a distillation asks of any teacher.

    Attributes
    ----------
    controller : None for a log
    n_failed : how many of an optimiser's solves failed, and were left out
    """

    def __init__(self, given: TeacherLike, problem: Problem, seed: int) -> None:
        self._problem = problem
        self._seed = seed
        logs = list(given) if isinstance(given, list | tuple) else [given]
        is_log = bool(logs) and all(isinstance(own, Trace) or hasattr(own, "columns") for own in logs)
        self._logs = [_logged(log, problem) for log in logs] if is_log else []
        self.controller = None if is_log else _as_controller(given, problem)
        self.n_failed = 0

    @property
    def rival(self) -> Controller | None:
        """The controller, unless it is too slow to run in every case."""
        return None if self.is_optimiser else self.controller

    @property
    def is_optimiser(self) -> bool:
        """Whether its runs are planned."""
        return isinstance(self.controller, MPC)

    @property
    def filters(self) -> Filters:
        """Those around its law."""
        return Filters.of(self.controller) if self.controller else Filters()

    @cached_property
    def recordings(self) -> list[Recording]:
        """Its runs, each until it has settled, since the rest would swamp the density."""
        problem = self._problem
        if self.controller is None:
            return self._logs
        rng = np.random.default_rng([self._seed, Stream.TRACES])
        cases = problem.draw(_PLANNED_CASES if self.is_optimiser else _TRACED_CASES, rng, Stream.DESIGN).quiet()
        if self.is_optimiser:
            planned = plans(problem, cases)
            self.n_failed = planned.n_failed
            found = transients(problem, planned.cases, planned.runs)
        else:
            found = transients(problem, cases, problem.run(self.controller, cases), self.controller.measured)
        if not found:
            raise FuzzyctlError("the teacher diverges or does nothing in every case of the task; tune it first.")
        return found

    def within_filters(self) -> list[Recording]:
        """The references that its law saw, and the commands that that gave, inside any filters and relays."""
        if self.rival is None:
            return self.recordings
        placed = self._problem.placed(self.rival)
        if not (any(self.filters) or placed.relays):
            return self.recordings
        law = placed.unfiltered.replace(relays=())
        found = []
        for run in self.recordings:
            start = run.y[0, list(placed.named_channels.tracked)]
            moved = run.r - start
            for section in self.filters.reference:
                moved = section.response(moved, placed.dt)
            found.append(recorded(law, replace(run, r=start + moved)))
        return found
