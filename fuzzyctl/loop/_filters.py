"""Notch and low-pass filters in series with any controller."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from textwrap import dedent
from typing import Any

import numpy as np

from fuzzyctl._checks import assign, non_negative, positive
from fuzzyctl._jit import Array
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.loop._contracts import UNLIMITED, CLaw, Controller, Limits
from fuzzyctl.loop._engine import controller_kernel, guard_of, guarded_step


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
        if self.frequency * dt >= 0.5:
            raise FuzzyctlError(
                f"a filter at {self.frequency:g} Hz is not below half the sampling rate ({0.5 / dt:g} Hz); "
                "put it at the frequency that the resonance is aliased to."
            )
        w = math.tan(math.pi * self.frequency * dt)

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


def filter_parameters(filters: Sequence[Filter], dt: float) -> Array:
    """The part of a `Filtered`'s kernel parameters that comes before its controller's."""
    return np.array([value for section in filters for value in section.coefficients(dt)])


@dataclass(frozen=True)
class Filtered(Controller):
    """A controller with filters on its reference and on its command. It takes its `dt` and `limits` from that one.

    The reference's filters start at the first measurement, and the command's at the safe command. The command is
    limited before and after its filters.
    """

    controller: Controller
    command: Sequence[Filter] = ()
    reference: Sequence[Filter] = ()
    dt: float = field(default=1.0, init=False)
    limits: Limits = field(default=UNLIMITED, init=False)

    def __post_init__(self) -> None:
        inner = self.controller
        if (
            not isinstance(inner, Controller)
            or isinstance(inner, Filtered)
            or inner.n_commands * inner.n_measurements > 1
        ):
            raise FuzzyctlError("Filtered needs a controller with one measurement and one command, and no filters yet.")
        assign(self, dt=inner.dt, limits=inner.limits, command=tuple(self.command), reference=tuple(self.reference))
        if not 0 < len(self.reference + self.command) <= 32:  # type: ignore[operator]
            raise FuzzyctlError("give 1 to 32 filters, made with notch() or lowpass().")
        filter_parameters([*self.reference, *self.command], self.dt)

    @property
    def sections(self) -> tuple[int, int]:
        return len(self.reference), len(self.command)

    @property
    def core(self) -> Controller:
        return self.controller

    @property
    def system(self) -> Any:
        """The controller's fuzzy system, if it has one."""
        return getattr(self.controller, "system", None)

    @property
    def n_states(self) -> int:
        return len(self.initial_state())

    @property
    def work_size(self) -> int:
        return self.controller.work_size

    def initial_state(self) -> Array:
        """Whether it has started, the first measurement, two values for each section, then the controller's."""
        return np.append(np.zeros(2 + 2 * sum(self.sections)), self.controller.initial_state())

    def unlimited(self) -> Controller:
        return self.replace(controller=self.controller.unlimited())

    def safe_command(self) -> Array:
        return self.controller.safe_command()

    def parameters(self) -> Array:
        return np.append(filter_parameters([*self.reference, *self.command], self.dt), self.controller.parameters())

    def step(self, x: Array, r: Array, y: Array) -> tuple[Any, Any]:
        state, u = np.append(x, np.zeros(self.work_size)), np.empty(1)
        guarded_step(
            controller_kernel(self), self.parameters(), state, np.hstack([r, y], dtype=float), u, guard_of(self)
        )
        return state[: len(x)], u

    def to_c(self) -> CLaw | None:
        if (law := self.controller.to_c()) is None:
            return None
        constants, states, blocks = dict(law.constants), [*law.states, "filtering", "start"], []
        for signal, origin, filters in (("r", "next.start", self.reference), ("u", "REST", self.command)):
            lines = []
            for i, section in enumerate(filters):
                z, k = f"{signal}{i}_", f"{signal.upper()}{i}_"
                constants |= {
                    k + name: v
                    for name, v in zip(("B0", "B1", "B2", "A1", "A2"), section.coefficients(self.dt), strict=True)
                }
                states += [f"{z}1", f"{z}2"]
                lines += [
                    f"{{ /* {'low-pass' if section.depth is None else 'notch'} at {section.frequency:.5g} Hz */",
                    f"    const real before = {signal} - {origin}, after = {k}B0 * before + s->{z}1;",
                    f"    next.{z}1 = {k}B1 * before - {k}A1 * after + s->{z}2;",
                    f"    next.{z}2 = {k}B2 * before - {k}A2 * after;",
                    f"    {signal} = {origin} + after;",
                    "}",
                ]
            blocks.append(lines)
        constants |= {"REST": float(self.safe_command()[0])} if self.command else {}
        head = ["next.start = s->filtering != 0 ? s->start : y;", "next.filtering = 1;", *blocks[0]]
        tail = ["if (isfinite(u)) u = least(most(u, LOW), HIGH);", *blocks[1]]
        return CLaw(constants, tuple(states), "\n".join([*head, dedent(law.body).strip(), *tail]))
