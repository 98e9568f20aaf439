"""PID with a filtered derivative, set-point weights and anti-windup."""

from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np

from fuzzyctl.design import Linear, Log, Parameter, Parameters, SearchSpace, move_fields, move_parameters, move_starts
from fuzzyctl.formula import Value, named
from fuzzyctl.loop import Array, Law, finite, non_negative
from fuzzyctl.loop.parts import Constants, Tick, difference, feedforward, integral
from fuzzyctl.task import Kind, Scales


@dataclass(frozen=True)
class PID(Law):
    """u = bias + kp (b r - y) + ki integral of (r - y) + kd s / (tf s + 1) (c r - y) + kv s r + ka s^2 r.

    The integral and the derivative use backward differences: s = (1 - 1/z) / dt. Before the first sample
    the loop is taken to have been at rest with r = y. Against windup, the integral stops where the command
    reaches its limit.

    Parameters
    ----------
    kp, ki, kd : gains, with ki per second and kd in seconds; all negative for a reverse-acting plant
    tf : time constant of the derivative's filter, in seconds
    b, c : set-point weights of the proportional and derivative terms
    kv, ka : feedforward from the reference's speed and acceleration
    bias, origin : the command and the output at the operating point, from which r and y are measured
    """

    kp: float
    ki: float = 0.0
    kd: float = 0.0
    tf: float = 0.0
    b: float = 1.0
    c: float = 0.0
    bias: float = 0.0
    origin: float = 0.0
    kv: float = 0.0
    ka: float = 0.0

    adjustable = ("kp", "ki", "kd", "b", "c")

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("kp", "ki", "kd", "b", "c", "bias", "origin", "kv", "ka"):
            finite(name, getattr(self, name))
        non_negative("tf", self.tf)

    @property
    def integrates(self) -> bool:
        return bool(self.ki)

    def rest_command(self) -> Array:
        return np.array([self.bias])

    def constants(self) -> Constants:
        lag = self.tf + self.dt
        gains = {"KP": self.kp, "KI_DT": self.ki * self.dt, "KD": self.kd / self.dt, "C": self.c}
        gains["WITHHELD"] = self.kp * (1 - self.b)
        gains |= {"KV": self.kv / self.dt, "KA": self.ka / self.dt**2, "POLE": self.tf / lag, "SHARE": self.dt / lag}
        return {**super().constants(), **gains, "BIAS": self.bias, "ORIGIN": self.origin}

    def equations(self, tick: Tick) -> list[Value]:
        k = tick.k
        (r,) = tick.r
        (y,) = tick.y
        e = named("e", r - y)
        base = named("base", k.BIAS - k.WITHHELD * (r - k.ORIGIN))
        rest = named("rest", base + k.KP * e + k.KD * difference(tick) + feedforward(tick))
        return [rest + integral(tick, k.KI_DT * e + k.WITHHELD * tick.turned[0], rest)]

    @classmethod
    def search_space(cls, scales: Scales) -> SearchSpace:
        """The gain, the derivative time and its filter; and what the task needs of ti, b, c, kv and ka.

        A plant with several channels gets a `MultiPID`.
        """
        if scales.coupling:
            from fuzzyctl.controllers.multi_pid import MultiPID

            return MultiPID.search_space(scales)
        declared: dict[str, Parameter] = {"gain": Log(), "td": Log(), "filter_share": Log(), **move_parameters(scales)}
        if scales.needs_integral:
            declared["ti"] = Log()
        weights = ["c", "b"] if scales.needs_integral else ["c"]
        weights = weights if Kind.STEP in scales.kinds else []
        parameters = Parameters(**declared, **dict.fromkeys(weights, Linear(0.5, 0, 1)))

        def fields(p: SimpleNamespace) -> dict[str, object]:
            kp = scales.sign * p.gain
            found = {"kp": kp, "kd": kp * p.td, "tf": p.filter_share * p.td, **move_fields(scales, p)}
            found |= {name: getattr(p, name) for name in weights}
            return found | {"ki": kp / p.ti} if scales.needs_integral else found

        plain = {"filter_share": 0.1, "b": 1, "c": 1 if Kind.MOVE in scales.kinds else 0, **move_starts(scales)}
        starts = [
            {"gain": 0.3 * gain, "ti": ti * time, "td": td * time, **plain}
            for time, gain in scales.horizons
            for ti, td in ((2.0, 0.2), (10.0, 1.0), (3.0, 1.0))
        ]
        return SearchSpace.over(cls(1.0, **scales.setting()), parameters, fields, starts)
