"""Notch and low-pass filters in series with any controller, and feedforward beside it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Self, cast

import numpy as np

from fuzzyctl._checks import assign, non_negative, positive
from fuzzyctl._jit import Array
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.formula import Number, Value, clip, named, total, where
from fuzzyctl.fuzzy import FuzzySystem
from fuzzyctl.loop.channels import Channels, measured_names, widest_ranges
from fuzzyctl.loop.contracts import UNLIMITED, Controller, Limits, PerChannel, Plant, SafeCommand
from fuzzyctl.loop.feedforward import Feedforward
from fuzzyctl.loop.kernels import controller_kernel
from fuzzyctl.loop.law import Adjustment, Constants, Inner, Law, unchecked
from fuzzyctl.loop.relay import Relay
from fuzzyctl.loop.tick import Tick, tracked_outputs

MAX_FILTERS = 32


@dataclass(frozen=True)
class Filter:
    """A second-order section with a gain of 1 at rest. Build one with `notch` or `lowpass`.

    It is (s^2 + 2 depth damping w s + w^2) / (s^2 + 2 damping w s + w^2) with w = 2 pi `frequency`, or without
    `depth`, w^2 over the same. It is sampled by Tustin's method, warped to keep `frequency` exact.
    """

    frequency: float
    damping: float
    depth: float | None = None

    def __post_init__(self) -> None:
        assign(self, frequency=positive("frequency", self.frequency), damping=positive("damping", self.damping))
        assign(self, depth=None if self.depth is None else non_negative("depth", self.depth))

    def _warped(self, dt: float) -> float:
        """w dt / 2, with w warped."""
        if not isinstance(self.frequency, np.ndarray) and self.frequency * dt >= 0.5:  # A search keeps its own below.
            raise FuzzyctlError(
                f"a filter at {self.frequency:g} Hz is not below half the sampling rate ({0.5 / dt:g} Hz); "
                "put it at the frequency that the resonance is aliased to."
            )
        return np.tan(math.pi * self.frequency * dt)

    def coefficients(self, dt: float) -> list[float]:
        """b0, b1, b2, a1, a2 of its transfer function."""
        w = self._warped(dt)

        def quadratic(damping: float) -> list[float]:
            return [1 + 2 * damping * w + w * w, 2 * w * w - 2, 1 - 2 * damping * w + w * w]

        a = quadratic(self.damping)
        b = [w * w, 2 * w * w, w * w] if self.depth is None else quadratic(self.depth * self.damping)
        return [value / a[0] for value in (*b, *a[1:])]

    def response(self, signals: Array, dt: float) -> Array:
        """To some signals, (samples, channels), from rest at 0."""
        from scipy.linalg import solve_banded  # scipy.signal takes half a second to import.

        b0, b1, b2, a1, a2 = self.coefficients(dt)
        padded = np.pad(signals, ((2, 0), (0, 0)))
        forcing = b0 * signals + b1 * padded[1:-1] + b2 * padded[:-2]
        return solve_banded((2, 0), np.outer([1, a1, a2], np.ones(len(signals))), forcing)

    def constants(self, dt: float) -> dict[str, float]:
        """Those of the two integrators in a loop that it runs as."""
        w = self._warped(dt)
        drag = 2 * self.damping + w
        found = {"STEP": w, "DRAG": drag, "PULL": w / (1 + drag * w)}
        return found if self.depth is None else found | {"CUT": 2 * self.damping * (1 - self.depth)}


def notch(frequency: float, depth: float = 0.05, width: float = 0.3) -> Filter:
    """A notch filter, for `Filtered`.

    Parameters
    ----------
    frequency : in Hz, below half the sampling rate
    depth : the gain at that frequency
    width : the damping ratio of its poles

    Returns
    -------
    Filter

    Examples
    --------
    >>> notch(50.0, depth=0.1)
    Filter(frequency=50.0, damping=0.3, depth=0.1)
    """
    return Filter(frequency, width, depth)


def lowpass(frequency: float, damping: float = 1.0) -> Filter:
    """A second-order low-pass filter, for `Filtered`.

    Parameters
    ----------
    frequency : its corner, in Hz, below half the sampling rate
    damping : the damping ratio of its poles

    Returns
    -------
    Filter

    Examples
    --------
    >>> lowpass(5.0)
    Filter(frequency=5.0, damping=1.0, depth=None)
    """
    return Filter(frequency, damping)


def _through(tick: Tick, signal: str, channel: int, filters: Sequence[Filter], resting: Value, value: Value) -> Value:
    """One channel of "r" or "u" through its filters, which were `resting` at some value before the first sample.

    Each is a state-variable filter. Its gain at rest is 1 however its constants are rounded, whereas the coefficients
    of a slow filter's transfer function cancel to nothing in single precision.
    """
    for i, section in enumerate(filters):
        k = tick.part(f"{signal}{i}", (), (), UNLIMITED).k
        name = f"{signal}{i}_{channel}" if channel else f"{signal}{i}"
        level = named(f"{name}_level", tick.recall(f"{name}_level", start=resting))
        rate = tick.recall(f"{name}_rate")
        half_gained = named("half_gained", k.PULL * ((value - level) - k.DRAG * rate))
        mean_rate = named("mean_rate", rate + half_gained)
        half_moved = named("half_moved", k.STEP * mean_rate)
        tick.keep(f"{name}_rate", rate + 2 * half_gained)
        tick.keep(f"{name}_level", level + 2 * half_moved)
        value = named(f"{name}_out", level + half_moved if section.depth is None else value - k.CUT * mean_rate)
    return value


@dataclass(frozen=True)
class Filtered(Law):
    """A controller with filters on its reference and on its command, and with feedforward from measured disturbances.

    It takes its `dt` and limits from that one. The feedforward joins the command before its filters, and the
    anti-windup of a `Law` within allows for it.

    The reference's filters start at the first measurement, and the command's where it was resting. The command is
    limited before and after its filters. A `safe_command` replaces that of the controller within. In a MIMO loop every
    reference and every command has the same filters, since a resonance has the same frequency from each input.
    """

    controller: Controller
    command: Sequence[Filter] = ()
    reference: Sequence[Filter] = ()
    feedforward: Sequence[Feedforward] = ()
    measured: tuple[str, ...] = field(default=(), init=False)
    dt: float = field(default=1.0, init=False)
    limits: Limits = field(default=UNLIMITED, init=False)
    rate_limits: Limits = field(default=UNLIMITED, init=False)
    wrap: PerChannel = field(default=0.0, init=False)
    relays: Sequence[Relay] = field(default=(), init=False)
    safe_command: SafeCommand | None = field(default=None, kw_only=True)  # type: ignore[assignment]

    def __post_init__(self) -> None:
        inner = self.controller
        if not isinstance(inner, Controller) or isinstance(inner, Filtered):
            raise FuzzyctlError("Filtered needs a controller that has no filters yet.")
        if self.safe_command is not None:
            inner = inner.replace(safe_command=self.safe_command)
        assign(self, controller=inner, safe_command=inner.safe_command, relays=inner.relays)
        assign(self, dt=inner.dt, limits=inner.limits, rate_limits=inner.rate_limits, wrap=inner.wrap)
        assign(self, command=tuple(self.command), reference=tuple(self.reference))
        assign(self, feedforward=tuple(self.feedforward))
        n_filters = len(self.reference) + len(self.command)
        if not (self.feedforward or n_filters) or n_filters > MAX_FILTERS:
            raise FuzzyctlError(f"give 1 to {MAX_FILTERS} filters, made with notch() or lowpass(); or feedforward.")
        if not all(isinstance(term, Feedforward) and term.command < inner.n_commands for term in self.feedforward):
            raise FuzzyctlError(f"feedforward is a list of Feedforward, for the commands 0 to {inner.n_commands - 1}.")
        read = (name for term in self.feedforward for name in term.measured)
        assign(self, measured=measured_names([*inner.measured, *read]))
        self.filter_constants(self.command, self.reference, self.feedforward, self.dt)

    @staticmethod
    def filter_constants(
        command: Sequence[Filter], reference: Sequence[Filter], feedforward: Sequence[Feedforward], dt: float
    ) -> Constants:
        """What some filters add to the constants of a law."""
        groups: dict[str, Sequence[Filter | Feedforward]] = {"R": reference, "U": command, "FF": feedforward}
        return {
            f"{signal}{i}_{name}": value
            for signal, filters in groups.items()
            for i, section in enumerate(filters)
            for name, value in section.constants(dt).items()
        }

    @property
    def system(self) -> FuzzySystem | None:
        """The controller's fuzzy system, if it has one."""
        return self.controller.fuzzy_system

    @property
    def unfiltered(self) -> Controller:
        return self.controller

    @cached_property
    def feedback_part(self) -> Controller:
        if not self.feedforward:
            return self
        return self.replace(feedforward=()) if self.command or self.reference else self.controller

    @property
    def n_measurements(self) -> int:
        return self.controller.n_measurements

    @property
    def n_commands(self) -> int:
        return self.controller.n_commands

    @property
    def named_channels(self) -> Channels:
        return self.controller.named_channels

    @property
    def measured_ranges(self) -> dict[str, tuple[float, float]]:
        tables = [(table.signal, table.points) for term in self.feedforward for table in term.tables]
        ranges = widest_ranges([*self.controller.measured_ranges.items(), *tables])
        return {name: ranges[name] for name in self.measured if name in ranges}

    @property
    def measured_origins(self) -> dict[str, float]:
        ranges = self.measured_ranges
        origins = {
            term.signal: float(np.clip(term.origin, *ranges.get(term.signal, UNLIMITED))) for term in self.feedforward
        }
        return super().measured_origins | self.controller.measured_origins | origins

    @property
    def integrates(self) -> bool:
        law = self.controller.as_law
        return law is not None and law.integrates

    def placed(self, plant: Plant) -> Controller:
        within = self.controller.placed(plant)
        return self if within is self.controller else self.replace(controller=within)

    def unlimited(self) -> Controller:
        return self.replace(controller=self.controller.unlimited())

    def replace(self, **changes: object) -> Self:
        """A copy with some fields changed. Another controller brings its own safe command, `dt` and limits."""
        if placing := {own.name: changes.pop(own.name) for own in fields(self) if not own.init and own.name in changes}:
            changes["controller"] = cast(Controller, changes.get("controller", self.controller)).replace(**placing)
        return super().replace(**{"safe_command": None, **changes})

    def rest_command(self) -> Array:
        return self.controller.rest_command()

    @property
    def safe_commands(self) -> Array:
        return self.controller.safe_commands

    def adjusted(self, change: Adjustment) -> Self:
        law = self.controller.as_law
        terms = [
            unchecked(term, gain=change(f"feedforward{place}", term.gain))
            for place, term in enumerate(self.feedforward, 1)
        ]
        return unchecked(self, controller=law.adjusted(change) if law else self.controller, feedforward=terms)

    @cached_property
    def inner(self) -> Inner | None:
        law = self.controller
        if law.as_law:
            return law.as_law.inner
        parameters, state = (np.ravel(values).astype(np.float64) for values in (law.parameters(), law.initial_state()))
        return Inner(controller_kernel(law), parameters, state, law.work_size, law.n_commands)

    def constants(self) -> Constants:
        law = self.controller.as_law
        own = law.constants() if law else super().constants()
        filters = self.filter_constants(self.command, self.reference, self.feedforward, self.dt)
        return {**own, **filters}

    def _fed_forward(self, tick: Tick, term_of: Callable[[Feedforward, Tick], Value]) -> list[Number]:
        """For each command, the sum of its terms."""
        parts = [(term, tick.part(f"ff{i}", tick.r, (), UNLIMITED)) for i, term in enumerate(self.feedforward)]
        return [total(term_of(term, part) for term, part in parts if term.command == j) for j in range(self.n_commands)]

    def static_feedforward(self, tick: Tick) -> list[Number]:
        return self._fed_forward(tick, Feedforward.static)

    def equations(self, tick: Tick) -> list[Value]:
        pairs = enumerate(zip(tracked_outputs(self, tick.y), tick.r, strict=True))
        references = [_through(tick, "r", i, self.reference, y, r) for i, (y, r) in pairs]
        law = self.controller.as_law
        within = tick.with_reference(references)
        added = self._fed_forward(within, Feedforward.added)
        measured = [tick.w[name] for name in self.controller.measured]
        own = law.equations(within.before_adding(added)) if law else tick.consult([*references, *tick.y, *measured])
        commands = []
        for j, (feedback, feedforward) in enumerate(zip(own, added, strict=True)):
            u = feedback + feedforward
            limits = (tick.k.LOW, tick.k.HIGH) if self.named_channels.is_single else tick.limits_of(j)
            limited = where(abs(u) < math.inf, clip(u, *limits), u)
            commands.append(_through(tick, "u", j, self.command, tick.before(j, limited), limited))
        return commands
