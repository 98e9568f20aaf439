"""Nonlinear python-control systems as plants."""

from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NoReturn

import numpy as np
from numpy.typing import ArrayLike

from fuzzyctl._checks import assign
from fuzzyctl._jit import Array
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.loop._nonlinear import ODEPlant
from fuzzyctl.loop.contracts import Plant
from fuzzyctl.loop.linear import own_names, sample_time
from fuzzyctl.loop.named_values import ParametrisedPlant, is_number

if TYPE_CHECKING:
    from control import NonlinearIOSystem
else:
    NonlinearIOSystem = object  # python-control takes seconds to import.

_PROBES = 8  # states and inputs at which a new plant is tried


class _ReadsTime(BaseException):
    """Not an `Exception`, so that it passes through the system's own handlers."""


class _NoTime:
    """Given as the time to a system that is taken not to read it."""

    def _refuse(self, *others: object) -> NoReturn:
        raise _ReadsTime

    __getattr__ = __float__ = __int__ = __index__ = __bool__ = __hash__ = __format__ = __round__ = _refuse
    __lt__ = __le__ = __gt__ = __ge__ = __eq__ = __ne__ = __neg__ = __abs__ = __pow__ = __rpow__ = _refuse
    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __truediv__ = __rtruediv__ = _refuse
    __mod__ = __rmod__ = __floordiv__ = __rfloordiv__ = __divmod__ = _refuse


def _check_sizes(system: NonlinearIOSystem) -> None:
    """python-control lets them be left out, and finds them from the arrays of a simulation."""
    sizes = {"inputs": system.ninputs, "outputs": system.noutputs, "states": system.nstates}
    if unknown := [key for key, size in sizes.items() if size is None]:
        raise FuzzyctlError(
            f"this system does not give its {', '.join(unknown)}. Pass their number or their names to control.nlsys, "
            f"as in {', '.join(f'{key}=1' for key in unknown)}."
        )


@dataclass(frozen=True)
class ControlPlant(ParametrisedPlant):
    """A discrete python-control `nlsys`. Its output must not depend directly on its input.

    If it reads the time, a clock in samples follows its own states, and starts at 0 in each run.
    """

    system: NonlinearIOSystem
    has_clock: bool = field(default=False, init=False, repr=False)

    def __post_init__(self) -> None:
        _check_sizes(self.system)
        super().__post_init__()
        x = Plant.initial_state(self)[: self.system.nstates]
        u = self.rest_input()
        rng = np.random.default_rng(0)
        sizes = np.geomspace(0.01, 100, _PROBES)
        probes = [
            (x, u + 1),
            *((x + size * rng.normal(size=x.size), u + size * rng.normal(size=u.size)) for size in sizes),
        ]
        with np.errstate(all="ignore"):
            assign(self, has_clock=any(self._reads_time(*probe) for probe in probes))
            for state, push in probes:
                self.refuse_feed_through(self.whole_state(state), push, probing=True)

    @classmethod
    def from_control(cls, system: NonlinearIOSystem, *, dt: float | None = None, **settings: object) -> "ControlPlant":
        """From a discrete or continuous `nlsys`; the second needs `dt`. `settings` are the fields of a `Plant`."""
        _check_sizes(system)
        kind = ContinuousControlPlant if system.isctime() else cls
        labels = system.state_labels
        states = {} if labels == [f"x[{i}]" for i in range(len(labels))] else {"state_names": tuple(labels)}
        fields = {**own_names(system), **states, **settings}
        return kind(system, dt=sample_time(system, dt), **fields)  # type: ignore[arg-type]

    @property
    def default_params(self) -> dict[str, float]:
        """With those of the parts of an interconnected system."""
        systems = [*getattr(self.system, "syslist", ()), self.system]
        return {name: value for own in systems for name, value in own.params.items() if is_number(value)}

    def _reads_time(self, x: Array, u: Array) -> bool:
        try:
            with suppress(Exception):  # A probe may lie outside the system's domain.
                self.system.dynamics(_NoTime(), x, u, self.params or None)
                self.system.output(_NoTime(), x, u, self.params or None)
        except _ReadsTime:
            return True
        return False

    def _call(self, function: str, x: Array, u: Array) -> Array:
        time = x[self.system.nstates] * self.dt if self.has_clock else _NoTime()
        try:
            return np.ravel(getattr(self.system, function)(time, x[: self.system.nstates], u, self.params or None))
        except _ReadsTime:
            raise FuzzyctlError(
                "this system reads the time t, but only far from its start, so it was given no clock. "
                "Read t at the top of its update function, for instance as t = t + 0."
            ) from None

    def refuse_feed_through(self, x: Array, u: Array, *, probing: bool = False) -> None:
        """Raise an error if the output at a state depends on the input."""
        same = True
        with suppress(*[Exception] if probing else []):
            same = np.array_equal(self.output(x), self._call("output", x, u), equal_nan=True)
        if not same and np.isfinite(x).all():
            raise FuzzyctlError(
                "this system's output depends directly on its input, which makes an algebraic loop. "
                "Add a state for the actuator or the sensor."
            )

    @property
    def n_states(self) -> int:
        return int(self.system.nstates) + self.has_clock

    @property
    def n_inputs(self) -> int:
        return int(self.system.ninputs)

    @property
    def n_outputs(self) -> int:
        return int(self.system.noutputs)

    def whole_state(self, given: Array) -> Array:
        return np.append(given, 0.0) if self.has_clock and given.size == self.system.nstates else given

    def output(self, x: Array) -> ArrayLike:
        return self._call("output", x, self.rest_input())

    def update(self, x: Array, u: Array) -> Array:
        """The system's update function, and then the clock's."""
        own = self._call("dynamics", x, u)
        if not self.has_clock:
            return own
        return np.append(own, 1 / self.dt if self.is_continuous else x[-1] + 1)

    def step(self, x: Array, u: Array) -> ArrayLike:
        following = self.update(x, u)
        self.refuse_feed_through(following, u)
        return following


@dataclass(frozen=True)
class ContinuousControlPlant(ControlPlant, ODEPlant):
    """A continuous python-control `nlsys`."""

    derivative = ControlPlant.update
    step = ODEPlant.step

    def state_after(self, x: Array, u: Array, time: float) -> Array:
        following = super().state_after(x, u, time)
        self.refuse_feed_through(following, u)
        return following
