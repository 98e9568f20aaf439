"""Notch and low-pass filters in series with any controller."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from fuzzyctl._checks import assign, non_negative, positive
from fuzzyctl._jit import Array
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.formula import Number, Value, clip, named, where
from fuzzyctl.fuzzy import FuzzySystem
from fuzzyctl.loop._contracts import UNLIMITED, CLaw, Controller, Limits, Plant, rules_of
from fuzzyctl.loop._kernels import controller_kernel
from fuzzyctl.loop._law import Constants, Inner, Law, is_law
from fuzzyctl.loop._tick import Tick

MAX_FILTERS = 32
_COEFFICIENTS = ("B0", "B1", "B2", "A1", "A2")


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

    def coefficients(self, dt: float) -> list[float]:
        """b0, b1, b2, a1, a2."""
        if np.max(self.frequency) * dt >= 0.5:
            raise FuzzyctlError(
                f"a filter at {self.frequency:g} Hz is not below half the sampling rate ({0.5 / dt:g} Hz); "
                "put it at the frequency that the resonance is aliased to."
            )
        w = np.tan(math.pi * self.frequency * dt)

        def quadratic(damping: float) -> list[float]:
            return [1 + 2 * damping * w + w * w, 2 * w * w - 2, 1 - 2 * damping * w + w * w]

        a = quadratic(self.damping)
        b = [w * w, 2 * w * w, w * w] if self.depth is None else quadratic(self.depth * self.damping)
        return [value / a[0] for value in (*b, *a[1:])]


def notch(frequency: float, depth: float = 0.05, width: float = 0.3) -> Filter:
    """Lets through `depth` of a signal at `frequency` (Hz). `width` is the damping of its poles."""
    return Filter(frequency, width, depth)


def lowpass(frequency: float, damping: float = 1.0) -> Filter:
    """A second-order low-pass filter with its corner at `frequency` (Hz)."""
    return Filter(frequency, damping)


def _through(tick: Tick, signal: str, count: int, origin: Number, value: Value) -> Value:
    """A value through the filters of a signal, in transposed direct form. They rest while it is at `origin`."""
    for i in range(count):
        b0, b1, b2, a1, a2 = (getattr(tick.k, f"{signal.upper()}{i}_{name}") for name in _COEFFICIENTS)
        first, second = f"{signal}{i}_1", f"{signal}{i}_2"
        before = named(f"{signal}{i}_in", value - origin)
        after = named(f"{signal}{i}_out", b0 * before + tick.recall(first))
        tick.keep(first, b1 * before - a1 * after + tick.recall(second))
        tick.keep(second, b2 * before - a2 * after)
        value = origin + after
    return value


@dataclass(frozen=True)
class Filtered(Law):
    """A controller with filters on its reference and on its command. It takes its `dt` and limits from that one.

    The reference's filters start at the first measurement, and the command's where it was resting. The command is
    limited before and after its filters.
    """

    controller: Controller
    command: Sequence[Filter] = ()
    reference: Sequence[Filter] = ()
    dt: float = field(default=1.0, init=False)
    limits: Limits = field(default=UNLIMITED, init=False)
    rate_limits: Limits = field(default=UNLIMITED, init=False)
    wrap: float = field(default=0.0, init=False)

    def __post_init__(self) -> None:
        inner = self.controller
        if (
            not isinstance(inner, Controller)
            or isinstance(inner, Filtered)
            or inner.n_commands * inner.n_measurements > 1
        ):
            raise FuzzyctlError("Filtered needs a controller with one measurement and one command, and no filters yet.")
        assign(self, dt=inner.dt, limits=inner.limits, rate_limits=inner.rate_limits, wrap=inner.wrap)
        assign(self, command=tuple(self.command), reference=tuple(self.reference))
        if not 0 < len(self.reference) + len(self.command) <= MAX_FILTERS:
            raise FuzzyctlError(f"give 1 to {MAX_FILTERS} filters, made with notch() or lowpass().")
        self.filter_constants(self.command, self.reference, self.dt)

    @staticmethod
    def filter_constants(command: Sequence[Filter], reference: Sequence[Filter], dt: float) -> Constants:
        """What some filters add to the constants of a law."""
        return {
            f"{signal}{i}_{name}": value
            for signal, filters in (("R", reference), ("U", command))
            for i, section in enumerate(filters)
            for name, value in zip(_COEFFICIENTS, section.coefficients(dt), strict=True)
        }

    @property
    def system(self) -> FuzzySystem | None:
        """The controller's fuzzy system, if it has one."""
        return rules_of(self.controller)

    @property
    def integrates(self) -> bool:
        return is_law(self.controller) and self.controller.integrates

    def placed(self, plant: Plant) -> Controller:
        within = self.controller.placed(plant)
        return self if within is self.controller else self.replace(controller=within)

    def unlimited(self) -> Controller:
        return self.replace(controller=self.controller.unlimited())

    def safe_command(self) -> Array:
        return self.controller.safe_command()

    @cached_property
    def inner(self) -> Inner | None:
        law = self.controller
        if is_law(law):
            return law.inner
        parameters, state = (np.ravel(values).astype(np.float64) for values in (law.parameters(), law.initial_state()))
        return Inner(controller_kernel(law), parameters, state, law.work_size, 1)

    def constants(self) -> Constants:
        own = self.controller.constants() if is_law(self.controller) else super().constants()
        filters = self.filter_constants(self.command, self.reference, self.dt)
        return {**own, **filters}

    def equations(self, tick: Tick) -> list[Value]:
        y, k = tick.y[0], tick.k
        start = tick.keep("start", named("start", tick.recall("start", start=y)))
        r = _through(tick, "r", len(self.reference), start, tick.r[0])
        (u,) = self.controller.equations(tick.with_reference([r])) if is_law(self.controller) else tick.consult([r, y])
        limited = where(abs(u) < math.inf, clip(u, k.LOW, k.HIGH), u)
        rest = tick.keep("rest", named("rest", tick.recall("rest", start=tick.before(limited))))
        return [_through(tick, "u", len(self.command), rest, limited)]

    def to_c(self) -> CLaw | None:
        return super().to_c() if is_law(self.controller) else None


def unfiltered(controller: Controller) -> Controller:
    """The controller within any filters."""
    return controller.controller if isinstance(controller, Filtered) else controller
