"""What a plant and a controller must offer. Both are immutable values whose state is passed in and out."""

from __future__ import annotations

import math
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from html import escape
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from fuzzyctl._checks import assign, finite_array, interval, non_negative, positive
from fuzzyctl._jit import Array
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.fuzzy import FuzzySystem
from fuzzyctl.loop._own_names import make_room, own_names, uncover_members
from fuzzyctl.loop.channels import Channels, as_names, in_order_of, measured_names
from fuzzyctl.loop.relay import TIMES, Relay

if TYPE_CHECKING:
    from control import NonlinearIOSystem, StateSpace

    from fuzzyctl.loop._running import RunningBatch, RunningController
    from fuzzyctl.loop.law import Law

Limits = tuple[float, float] | tuple[tuple[float, float], ...]
UNLIMITED = (-math.inf, math.inf)
MAX_DELAY_SAMPLES = 10_000_000
SafeCommand = float | str | tuple[float | str, ...]
HOLD = "hold"
PerChannel = float | tuple[float, ...]
ACTUATOR_KEYS = ("deadband", "backlash", *TIMES)
HARDWARE = ("resolution", *ACTUATOR_KEYS)  #: the fields of a plant that the loop applies around its equations


def checked_limits(name: str, limits: object) -> Limits:
    """One (low, high) for all channels, or one for each. None means no limit."""
    if limits is None:
        return UNLIMITED
    if np.ndim(np.array(limits, dtype=object)) == 2:
        return tuple(interval(name, pair, endless=True) for pair in np.array(limits, dtype=object).tolist())
    return interval(name, limits, endless=True)


def checked_rates(limits: Limits | None) -> Limits:
    """As `checked_limits`, for how fast a command may fall and rise."""
    rates = checked_limits("rate_limits", limits)
    if not all(down < 0 < up for down, up in np.reshape(rates, (-1, 2))):
        raise FuzzyctlError(f"rate_limits is (down, up) per second, such as (-2, 2), and not {limits!r}.")
    return rates


def checked_safe_command(given: object, n_commands: int) -> SafeCommand:
    """A finite number or "hold", or a tuple with one of those for each command."""

    def entry(value: object) -> float | str:
        value = value.item() if isinstance(value, np.generic) else value
        if isinstance(value, str) and value == HOLD:
            return HOLD
        if isinstance(value, int | float) and not isinstance(value, bool) and abs(value) <= sys.float_info.max:
            return float(value)
        raise FuzzyctlError(f'safe_command must be a finite number, one for each command, or "hold"; not {given!r}.')

    plain = given.tolist() if isinstance(given, np.ndarray) else given
    if not isinstance(plain, list | tuple):
        return entry(plain)
    if len(plain) != n_commands:
        raise FuzzyctlError(
            f"safe_command has {len(plain)} entries for {n_commands} command(s); give one for each, or one for all."
        )
    return tuple(map(entry, plain))


def limit_rows(limits: Limits, channels: int) -> Array:
    """Limits as an array of shape (channels, 2)."""
    rows = np.array(limits, dtype=np.float64).reshape(-1, 2)
    if len(rows) not in (1, channels):
        raise FuzzyctlError(f"there are {len(rows)} pairs of limits for {channels} inputs; give one for each.")
    return np.repeat(rows, channels // len(rows), axis=0)


def _checked_sizes(name: str, given: object) -> PerChannel:
    if not isinstance(given, list | tuple | np.ndarray) or np.ndim(np.array(given, dtype=object)) == 0:
        return non_negative(name, given)
    return tuple(non_negative(name, size) for size in given)


def _checked_wrap(given: object) -> PerChannel:
    """It is 0 if no output wraps."""
    periods = _checked_sizes("wrap", given)
    return periods if np.any(periods) else 0.0


def _for_each(name: str, given: PerChannel, count: int, kind: str) -> Array:
    values = np.array(given, ndmin=1)
    if values.size not in (1, count):
        raise FuzzyctlError(f"{name} has {values.size} numbers for {count} {kind}(s); give one, or one for each.")
    return values.repeat(count // values.size)


def loop_keys(plant: Plant) -> list[str]:
    """Those of `HARDWARE` that the plant's own code does not apply."""
    cls: type = type(plant)
    own = own_names(cls, HARDWARE)
    return [name for name in HARDWARE if name not in own]


def hardware_keys(plant: Plant) -> dict[str, PerChannel]:
    """Those of its `loop_keys` that are not 0, with their values."""
    values = {name: getattr(plant, name) for name in loop_keys(plant)}
    return {name: value for name, value in values.items() if (any(value) if isinstance(value, tuple) else value)}


def by_channel(plant: Plant, name: str) -> Array:
    """One of `HARDWARE`, for each input or output."""
    kind, count = ("input", plant.n_inputs) if name in ACTUATOR_KEYS else ("output", plant.n_outputs)
    return _for_each(name, hardware_keys(plant).get(name, 0.0), count, kind)


def relays_of(plant: Plant) -> tuple[Relay, ...]:
    """A plant's on/off actuators."""
    if hardware_keys(plant).keys().isdisjoint(TIMES):
        return ()
    times = np.column_stack([by_channel(plant, name) for name in TIMES])
    limits = limit_rows(plant.input_limits, plant.n_inputs)
    places = np.flatnonzero(times.any(axis=1)).tolist()
    if not np.isfinite(limits[places]).all():
        raise FuzzyctlError("an on/off actuator switches between its input_limits; give them, such as (0, 100).")
    if (by_channel(plant, "deadband") + by_channel(plant, "backlash"))[places].any():
        raise FuzzyctlError("an on/off actuator has no deadband or backlash; make them 0 for that input.")
    return tuple(Relay(tuple(limits[i]), command=i, **dict(zip(TIMES, times[i], strict=True))) for i in places)


def same_period(a: float, b: float) -> bool:
    """Whether two sample times differ by rounding at most."""
    return math.isclose(a, b, rel_tol=1e-9)


def split_delay(delay: float, dt: float) -> tuple[int, float]:
    """A dead time as whole samples and the seconds that remain."""
    if delay / dt > MAX_DELAY_SAMPLES:
        raise FuzzyctlError(f"a delay of {delay:g} s is over {MAX_DELAY_SAMPLES} samples; use a longer dt.")
    samples = math.floor(delay / dt + 1e-9)
    rest = delay - samples * dt
    return samples, rest if rest > 1e-9 * dt else 0.0


def _sized(name: str, values: Array, size: int) -> Array:
    if values.size != size:
        raise FuzzyctlError(f"{name} must have {size} number(s), not {values.size}.")
    return values


@dataclass(frozen=True, kw_only=True)
class _Block:
    dt: float

    kernel: ClassVar[Any] = None

    def __post_init__(self) -> None:
        assign(self, dt=positive("dt", self.dt))

    @property
    def n_states(self) -> int:
        """The length of the state."""
        return 0

    @property
    def work_size(self) -> int:
        """How many floats of scratch memory the kernel gets after the state, in the same array."""
        return 0

    @property
    def fuzzy_system(self) -> FuzzySystem | None:
        """The fuzzy system that it holds as its `system`, if any."""
        system = getattr(self, "system", None)
        return system if isinstance(system, FuzzySystem) else None

    def initial_state(self) -> Array:
        """The state at the start of a run; zeros unless overridden."""
        return np.zeros(self.n_states)

    def parameters(self) -> Array:
        """The flat array that the kernel gets as its first argument."""
        return np.zeros(0)

    def replace(self, **changes: object) -> Self:
        """A copy with some fields changed."""
        return replace(self, **changes)  # type: ignore[arg-type]


@dataclass(frozen=True, kw_only=True)
class Plant(_Block):
    """A sampled plant. Subclass it as a frozen dataclass, with `n_states` and `output`, and either:

    - `step(x, u)`, in plain Python, which returns the next state; or
    - `parameters()` and `kernel(p, x, u, y)`, a `@compiled` static method that advances `x` in place by one
      sample under the held input `u`, writes the output at the new state to `y`, and returns 0.

    Parameters
    ----------
    dt : the sample time, in seconds
    input_limits : the actuator's (low, high), or one such pair for each input
    delay : dead time at the input, in seconds
    x0, u0 : the state at the start, and the input that holds it there; zeros by default. `trim` finds them.
    rate_limits : how fast the command can fall and rise, per second: (down, up), such as (-2, 2)
    wrap : the period of an output that wraps round, such as 360 for a heading; 0 if it does not. One number for all
        outputs, or one for each.
    output_names, input_names : by default "y" and "u", or "y1", "y2" and so on where there are several
    state_names : of its first states, so that a task can put bounds on them
    resolution : the sensor rounds each reading to a multiple of this
    deadband : a command within this distance of 0 does nothing, and a larger one acts less this much
    backlash : the whole width of the play: after a reversal, the command moves this far before the input follows
    cycle_time, min_on_time, min_off_time : in seconds. With any of them the actuator is a `Relay`, which is either
        at its low limit or at its high one.

    Each of the last six is one number, or one for each channel. The loop applies them, so `step` and `u0` have the
    input behind them. A subclass may declare one to give it a default. If its code reads it too, that code is taken
    to apply it, and the loop does not.
    """

    input_limits: Limits = UNLIMITED
    delay: float = 0.0
    x0: tuple[float, ...] = ()
    u0: tuple[float, ...] = ()
    rate_limits: Limits = UNLIMITED
    wrap: PerChannel = 0.0
    output_names: tuple[str, ...] = ()
    input_names: tuple[str, ...] = ()
    state_names: tuple[str, ...] = ()
    # A factory leaves no class attribute, which a subclass's field of the same name would take as its default.
    resolution: PerChannel = field(default_factory=float)
    deadband: PerChannel = field(default_factory=float)
    backlash: PerChannel = field(default_factory=float)
    cycle_time: PerChannel = field(default_factory=float)
    min_on_time: PerChannel = field(default_factory=float)
    min_off_time: PerChannel = field(default_factory=float)

    #: Whether `step` or the kernel itself applies the part of `delay` that is less than one sample.
    fractional_delay: ClassVar[bool] = False
    #: Whether its kernel calls machine code from elsewhere, which cannot be traced and which no saved file may load.
    is_native: ClassVar[bool] = False

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        make_room(cls, HARDWARE)

    def __post_init__(self) -> None:
        super().__post_init__()
        uncover_members(self, HARDWARE)
        assign(
            self,
            input_limits=checked_limits("input_limits", self.input_limits),
            delay=non_negative("delay", self.delay),
            rate_limits=checked_rates(self.rate_limits),
            wrap=_checked_wrap(self.wrap),
            output_names=as_names(self.output_names),
            input_names=as_names(self.input_names),
            state_names=as_names(self.state_names),
            x0=tuple(finite_array("x0", self.x0).ravel().tolist()),
            u0=tuple(finite_array("u0", self.u0).ravel().tolist()),
            **{name: _checked_sizes(name, getattr(self, name)) for name in loop_keys(self)},
        )
        if split_delay(self.delay, self.dt)[1] and not self.fractional_delay:
            raise FuzzyctlError(
                f"{type(self).__name__} can only be delayed by whole samples: "
                f"make delay ({self.delay:g} s) a multiple of dt ({self.dt:g} s)."
            )

    @property
    def n_inputs(self) -> int:
        """The length of u."""
        return 1

    @property
    def n_outputs(self) -> int:
        """The length of y."""
        return 1

    @property
    def named_channels(self) -> Channels:
        """The names of its outputs and inputs."""
        return Channels.of(self.n_outputs, self.n_inputs, self.output_names, self.input_names)

    def initial_state(self) -> Array:
        """The state at the start of a run."""
        return _sized("x0", self.whole_state(np.array(self.x0)), self.n_states) if self.x0 else np.zeros(self.n_states)

    def whole_state(self, given: Array) -> Array:
        """A state as a user gives it, with anything that the plant adds to it."""
        return given

    def rest_input(self) -> Array:
        """The input that holds the plant at its initial state."""
        return _sized("u0", np.array(self.u0), self.n_inputs) if self.u0 else np.zeros(self.n_inputs)

    @property
    def wrap_periods(self) -> Array:
        """The period of each output, or 0 for one that does not wrap."""
        return _for_each("wrap", self.wrap, self.n_outputs, "output")

    def unwrapped(self, y: Array, near: Array | float, outputs: Sequence[int] | None = None) -> Array:
        """Outputs that wrap, moved by whole periods to lie nearest to some others.

        The last axis has all outputs, or those at the places `outputs`.
        """
        if not self.wrap:
            return y
        periods = self.wrap_periods if outputs is None else self.wrap_periods[list(outputs)]
        return np.where(periods, y + periods * np.round((near - y) / np.where(periods, periods, 1.0)), y)

    def unwrap_in_time(self, y: Array) -> None:
        """Remove in place the jumps of the outputs that wrap, from an array of (..., samples, outputs)."""
        for i, period in enumerate(self.wrap_periods):
            if period:
                y[..., i] = np.unwrap(y[..., i], period=period)

    def output(self, x: Array) -> ArrayLike:
        """The output at state `x`."""
        raise FuzzyctlError(f"{type(self).__name__} needs a method output(self, x).")

    def step(self, x: Array, u: Array) -> ArrayLike:
        """The state one sample later, under the held input `u`, after any whole samples of dead time."""
        if self.kernel is None:
            raise FuzzyctlError(f"{type(self).__name__} needs a method step(self, x, u), or a kernel.")
        state = np.concatenate([x, np.zeros(self.work_size)])
        self.kernel(self.parameters(), state, np.array(u, dtype=np.float64, ndmin=1), np.empty(self.n_outputs))
        return state[: len(x)]

    def _probed(self, x: Array, u: Array) -> ArrayLike:
        """What the check of purity calls: the part of a step that the user wrote."""
        return self.step(x, u)

    @property
    def is_continuous(self) -> bool:
        """Whether `state_after` takes any span of time, which lets the event engine look between samples."""
        return False

    def state_after(self, x: Array, u: Array, time: float) -> Array:
        """The state after `time` under a held input, without any dead time. By default, whole samples of `step`."""
        for _ in range(round(time / self.dt)):
            x = np.array(self.step(x.copy(), u.copy()), dtype=np.float64).ravel()
        return x

    def minimum_time(self, steps: Array) -> Array | None:
        """The least time in which the actuator can move the output by each of `steps` and stop, if it is known."""
        return None

    def drawing(self, y: Array) -> list[Array]:
        """How the plant looks at some outputs, for a report: lines, each an array of (across, up) points."""
        return []


@dataclass(frozen=True, kw_only=True)
class Controller(_Block):
    """A sampled controller. Subclass it as a frozen dataclass, with `n_states`, and either:

    - `step(x, r, y)`, in plain Python, which returns the next state and the command; or
    - `parameters()` and `kernel(p, x, ry, u)`, a `@compiled` static method that reads the references and
      then the measurements from `ry`, updates `x` in place, writes the command to `u`, and returns `Status` bits.

    Whoever runs it holds the command within `limits`, and never passes it a value that is not finite.

    Parameters
    ----------
    dt : the sample time, in seconds
    limits : the actuator's (low, high), or one such pair for each command. With none, a simulation gives it the
        plant's.
    rate_limits, wrap : as a plant's, and likewise taken from it. A `Law` keeps to them; any other controller
        must do so itself.
    safe_command : what is sent at once, within the limits, while a signal or the result is not finite: a number, or
        "hold" for the last command; or one of those for each command
    measured : the names of the measured disturbances that it is given. They go to `step` by name, and follow the
        measurements in `ry`.
    relays : its on/off actuators, likewise taken from the plant. Whoever runs it turns those commands into on and off.
    """

    limits: Limits = UNLIMITED
    rate_limits: Limits = UNLIMITED
    wrap: PerChannel = 0.0
    safe_command: SafeCommand = 0.0
    measured: tuple[str, ...] = ()
    relays: Sequence[Relay] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        assign(self, limits=checked_limits("limits", self.limits), rate_limits=checked_rates(self.rate_limits))
        assign(self, wrap=_checked_wrap(self.wrap), measured=measured_names(self.measured))
        if isinstance(self.wrap, tuple):
            _for_each("wrap", self.wrap, self.n_measurements, "output")
        n_commands = self.n_commands if isinstance(self.safe_command, list | tuple | np.ndarray) else 1
        assign(self, safe_command=checked_safe_command(self.safe_command, n_commands))
        if not isinstance(self.relays, list | tuple) or not all(isinstance(relay, Relay) for relay in self.relays):
            raise FuzzyctlError(f"relays is a list of Relay, not {self.relays!r}.")
        assign(self, relays=tuple(self.relays))

    @property
    def n_measurements(self) -> int:
        """The length of y."""
        return 1

    @property
    def n_commands(self) -> int:
        """The length of u."""
        return 1

    @property
    def named_channels(self) -> Channels:
        """The names of its signals, and which measurements have a reference in r: all, unless overridden."""
        return Channels.of(self.n_measurements, self.n_commands)

    @property
    def wrap_periods(self) -> Array:
        """The period of each measurement, or 0 for one that does not wrap."""
        return _for_each("wrap", self.wrap, self.n_measurements, "output")

    @property
    def measured_ranges(self) -> dict[str, tuple[float, float]]:
        """The (low, high) of each measured disturbance that its tables or its rules cover."""
        return {}

    @property
    def measured_origins(self) -> dict[str, float]:
        """The usual value of each that has one: the `origin` of its feedforward, or else the middle of its range."""
        return {name: (low + high) / 2 for name, (low, high) in self.measured_ranges.items()}

    @property
    def unfiltered(self) -> Controller:
        """The controller within any notch or low-pass filters."""
        return self

    @property
    def feedback_part(self) -> Controller:
        """The controller without its feedforward from disturbances, which no margin depends on."""
        return self

    @property
    def as_law(self) -> Law | None:
        """Itself, if it is a `Law` whose equations no subclass has replaced with a step or a kernel."""
        return None

    @property
    def has_equations(self) -> bool:
        """Whether it runs as a `Law` that consults nothing but its fuzzy system."""
        return False

    def placed(self, plant: Plant) -> Controller:
        """The controller with the plant's limits, rate limits, wrap and relays, where it has none of its own."""
        offered = {
            "limits": plant.input_limits,
            "rate_limits": plant.rate_limits,
            "wrap": plant.wrap,
            "relays": relays_of(plant),
        }
        unset = (UNLIMITED, 0.0, ())
        taken = {name: value for name, value in offered.items() if getattr(self, name) in unset and value not in unset}
        return self.replace(**taken) if taken else self

    def unlimited(self) -> Controller:
        """A copy without limits or relays."""
        return self.replace(limits=UNLIMITED, rate_limits=UNLIMITED, relays=())

    @property
    def starts_anywhere(self) -> bool:
        """Whether a simulation has it take over from the command that holds the plant at its operating point."""
        return False

    def taking_over(self, commands: Array) -> Array:
        """The state from which the first command, at r == y, is the given one."""
        raise FuzzyctlError(f"a {type(self).__name__} cannot take over from a given command; write it as a Law.")

    def carrying_on(self, other: Controller, state: Array, commands: Array) -> Array:
        """The state from which to replace another controller, whose next `commands` would have been these."""
        if type(other) is not type(self) or state.size != np.size(self.initial_state()):
            raise FuzzyctlError(f"a {type(self).__name__} can only carry on from one with the same states.")
        return state.copy()

    def following(self, state: Array, commands: Array) -> Array:
        """The state from which the next step gives commands that come from elsewhere, and tracks them."""
        raise FuzzyctlError(f"a {type(self).__name__} cannot follow a given command; write it as a Law.")

    @property
    def state_places(self) -> dict[str, int]:
        """Where in a kernel's state each one is that has a name.

        Those that are named `parts.MISSED` and `parts.FORCED` are told of each bad sample, which the kernel never
        sees. The first counts up to `parts.LONG_FAILURE` until the kernel clears it, and the second gets what was sent.
        """
        return {}

    def rest_command(self) -> Array:
        """The commands at the operating point, at which it starts: zeros, unless it has a bias."""
        method = type(self).safe_command  # A subclass may give it as a method, which then serves for both.
        return np.array(method(self), dtype=np.float64) if callable(method) else np.zeros(self.n_commands)

    @property
    def safe_commands(self) -> Array:
        """`safe_command` with an entry for each command, before the limits. NaN stands for "hold"."""
        if callable(type(self).safe_command) and self.safe_command == 0:
            return Controller.rest_command(self)
        entries = self.safe_command if isinstance(self.safe_command, tuple) else [self.safe_command] * self.n_commands
        return np.array([math.nan if entry == HOLD else entry for entry in entries], dtype=np.float64)

    def step(self, x: Array, r: Array, y: Array, **measured: float) -> tuple[ArrayLike, ArrayLike]:
        """The next state and the command. It must not change `x` or `self`."""
        if self.kernel is None:
            raise FuzzyctlError(f"{type(self).__name__} needs a method step(self, x, r, y), or a kernel.")
        state = np.concatenate([x, np.zeros(self.work_size)])
        u = np.empty(self.n_commands)
        signals = np.hstack([r, y, in_order_of(self.measured, measured)], dtype=np.float64)
        self.kernel(self.parameters(), state, signals, u)
        return state[: len(x)], u

    def _repr_html_(self) -> str:
        rules = self.fuzzy_system
        return f"<code>{escape(repr(self))}</code>{rules._repr_html_() if rules else ''}"

    def start(self, u: ArrayLike | None = None) -> RunningController:
        """A fresh state for someone else's loop: call `.step(r, y)` on it once every `dt`.

        With `u` it takes over from manual: at r == y, that is its first command. Measured disturbances go to `step` by
        name, as in `.step(r, y, vin=24.0)`.
        """
        from fuzzyctl.loop._running import RunningController

        return RunningController(self, u)

    def start_batch(self, n_loops: int, u: ArrayLike | None = None) -> RunningBatch:
        """As `start`, for many loops that one call steps together, as in a vectorised simulator.

        `u` is one command for all of them, or one for each.
        """
        from fuzzyctl.loop._running import RunningBatch

        return RunningBatch(self, n_loops, u)

    def to_control(self, name: str | None = None, *, u: ArrayLike | None = None) -> NonlinearIOSystem:
        """The controller as a block for `control.interconnect`, with its limits and its nonlinearity.

        Parameters
        ----------
        name : of the python-control system
        u : the command from which it takes over, as in `start`

        Returns
        -------
        A discrete python-control `nlsys` with inputs r and y, output u, and named states. Named channels keep the
        plant's names, with "r_" before those of the references. Each measured disturbance is a further input, by its
        name. Its zero state is `start(u)`. That is before the first sample and no equilibrium, so use
        `control.linearize` at an operating point, or else `linearize`.

        Examples
        --------
        >>> from fuzzyctl.controllers import PID
        >>> PID(2.0, 0.5, dt=0.1).to_control().input_labels
        ['r', 'y']
        """
        from fuzzyctl.loop._control_systems import as_nlsys

        return as_nlsys(self.start(u), name)

    def linearize(
        self, y: ArrayLike | None = None, *, measured: Mapping[str, float] | None = None, name: str | None = None
    ) -> StateSpace:
        """The controller's linear model at rest, without its limits. `margins` measures the same model.

        At a kink, as a Mamdani table has at rest, each gain of the rules is the mean of its two slopes.

        Parameters
        ----------
        y : the operating point: each output, with its reference equal to it. By default the controller's `origin`.
        measured : the measured disturbances there, by name. By default their `measured_origins`.
        name : of the python-control system

        Returns
        -------
        A discrete python-control `StateSpace` from r, y and any measured disturbances to u, as deviations from that
        point. Its signals are named as in `to_control`, and its states are those that an input moves and u shows.

        Examples
        --------
        >>> from fuzzyctl.controllers import PID
        >>> linear = PID(2.0, 0.5, b=0.5, dt=0.1).linearize()
        >>> linear.state_labels, linear.D.tolist()
        (['integral'], [[1.05, -2.05]])
        """
        from fuzzyctl.loop._control_systems import linearised

        return linearised(self, y, measured or {}, name)
