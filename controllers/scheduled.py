"""A PID whose gains follow the output."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from itertools import pairwise
from types import SimpleNamespace

import numpy as np
from numpy.typing import ArrayLike

from fuzzyctl.design import Linear, Log, Parameter, Parameters, SearchSpace, move_fields, move_parameters, move_starts
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.formula import Value, clip, named, total, where
from fuzzyctl.loop import Array, Law, finite, non_negative
from fuzzyctl.loop.parts import Constants, Tick, difference, feedforward, integral
from fuzzyctl.task import Kind, Scales

_POINTS = 5  # of a tuned one
_TABLES = ("kp", "ki", "kd")


@dataclass(frozen=True)
class ScheduledPID(Law):
    """A `PID` whose `kp`, `ki` and `kd` are interpolated in y between rising `points`, and held beyond them.

    It sums ki(y) e, so that a change of gain does not scale what has been summed. The weight `b` acts likewise, on
    each change of the reference. The other fields are those of `PID`.
    """

    points: Sequence[float]
    kp: Sequence[float]
    ki: Sequence[float]
    kd: Sequence[float]
    _: KW_ONLY
    tf: float = 0.0
    b: float = 1.0
    c: float = 0.0
    kv: float = 0.0
    ka: float = 0.0
    bias: float = 0.0

    adjustable = _TABLES

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("points", *_TABLES):
            object.__setattr__(self, name, tuple(finite(name, value) for value in getattr(self, name)))
        if not len(self.points) == len(self.kp) == len(self.ki) == len(self.kd) > 1 or min(np.diff(self.points)) <= 0:
            raise FuzzyctlError("give two or more rising points, and one kp, ki and kd for each.")
        for name in ("b", "c", "kv", "ka", "bias"):
            finite(name, getattr(self, name))
        non_negative("tf", self.tf)

    @property
    def integrates(self) -> bool:
        return any(self.ki)

    def rest_command(self) -> Array:
        return np.array([self.bias])

    def constants(self) -> Constants:
        lag = self.tf + self.dt
        factors = {"points": 1.0, "kp": 1.0, "ki": self.dt, "kd": 1 / self.dt}
        tables = {
            f"{name.upper()}{i}": factor * value
            for name, factor in factors.items()
            for i, value in enumerate(getattr(self, name))
        }
        others = {"KV": self.kv / self.dt, "KA": self.ka / self.dt**2, "POLE": self.tf / lag, "SHARE": self.dt / lag}
        return {**super().constants(), **tables, **others, "B": self.b, "C": self.c, "BIAS": self.bias}

    def equations(self, tick: Tick) -> list[Value]:
        k = tick.k
        (r,) = tick.r
        (y,) = tick.y

        def table(name: str) -> list[Value]:
            return [getattr(k, f"{name.upper()}{i}") for i in range(len(self.points))]

        ramps = [
            named("ramp", clip((y - low) * (1 / (high - low)), 0.0, 1.0)) for low, high in pairwise(table("points"))
        ]

        def interpolated(name: str) -> Value:
            rises = (ramp * (high - low) for ramp, (low, high) in zip(ramps, pairwise(table(name)), strict=True))
            return named(name, table(name)[0] + total(rises))

        (kp, ki, kd) = map(interpolated, _TABLES)
        e = named("e", r - y)
        dr = r - tick.recall("r", start=y)
        # On a turning shaft this sum and the integral would grow against each other, so each turn merges them.
        merged = where(tick.turned[0], tick.recall("withheld"), 0.0)
        withheld = tick.keep("withheld", named("withheld", tick.recall("withheld") - merged + (1 - k.B) * kp * dr))
        rest = named("rest", k.BIAS + kp * e - withheld + kd * difference(tick) + feedforward(tick))
        return [rest + integral(tick, ki * e - merged, rest)]

    @classmethod
    def search_space(cls, scales: Scales) -> SearchSpace:
        """One PID, scaled by the plant's gain at each point, and each point's departure from that."""
        if not scales.schedule:
            raise FuzzyctlError("a ScheduledPID is tuned over a range, so its task needs setpoints.")
        points, gains = scales.operating_points(_POINTS)
        declared: dict[str, Parameter] = {
            "gain": Log(),
            "ti": Log(),
            "td": Log(),
            "filter_share": Log(),
            **move_parameters(scales),
        }
        declared |= {f"log_{name}": Linear(0.2, size=_POINTS) for name in _TABLES}
        weights = ("b", "c") if Kind.STEP in scales.kinds else ()
        parameters = Parameters(**declared, **dict.fromkeys(weights, Linear(0.5, 0, 1)))

        def fields(p: SimpleNamespace) -> dict[str, object]:
            kp = scales.sign * np.multiply.outer(1 / gains, p.gain) * np.exp(p.log_kp)
            found = {"kp": kp, "ki": kp / p.ti * np.exp(p.log_ki), "kd": kp * p.td * np.exp(p.log_kd)}
            return {
                **found,
                "tf": p.filter_share * p.td,
                **move_fields(scales, p),
                **{name: getattr(p, name) for name in weights},
            }

        plain = {"filter_share": 0.1, "b": 1, "c": 0, **move_starts(scales), **{f"log_{name}": 0 for name in _TABLES}}
        starts: list[dict[str, ArrayLike]] = [
            {"gain": 0.3 * gain, "ti": ti * time, "td": td * time, **plain}
            for time, gain in scales.horizons
            for ti, td in ((2.0, 0.2), (10.0, 1.0), (3.0, 1.0))
        ]
        ones = [1.0] * _POINTS
        template = cls(points.tolist(), ones, ones, ones, dt=scales.dt, limits=scales.limits, bias=scales.bias)
        return replace(SearchSpace.over(template, parameters, fields, starts), scheduled=True)
