"""The controller that wraps a fuzzy system: named signals, then rules, then a command."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from fuzzyctl._checks import assign, choice, finite, finite_array, non_negative
from fuzzyctl._jit import Array
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.formula import Number, Value, clip, least, most, named, total, where
from fuzzyctl.formula.value import is_zero
from fuzzyctl.fuzzy import FuzzySystem
from fuzzyctl.loop.channels import widest_ranges
from fuzzyctl.loop.law import Adjustment, Constants, Inner, Law, as_inner, unchecked
from fuzzyctl.loop.tick import Tick


def _e(tick: Tick) -> Value:
    return named("e", tick.r[0] - tick.y[0])


def difference(tick: Tick) -> Value:
    """The change of C r - y over one sample, through a filter with the constants POLE and SHARE."""
    k = tick.k
    y = tick.keep("y", tick.y[0])
    change = k.C * _dr(tick) + (tick.recall("y", start=y) - y)
    return tick.keep("change", named("change", k.POLE * tick.recall("change") + k.SHARE * change))


def feedforward(tick: Tick) -> Value:
    """The constant KV times the reference's change over one sample, and KA times the change of that."""
    dr = tick.keep("dr", _dr(tick))
    return tick.k.KV * dr + tick.k.KA * (dr - tick.recall("dr"))


def _de(tick: Tick) -> Value:
    return named("de", difference(tick) + tick.k.CU * tick.recall("u_prev"))


def _dr(tick: Tick) -> Value:
    return named("dr", tick.keep("r", tick.r[0]) - tick.recall("r", start=tick.y[0]))


#: What can feed an input of the rules. A new signal is one more function here.
SIGNALS: dict[str, Callable[[Tick], Value]] = {
    "e": _e,
    "de": _de,
    "de_dt": lambda tick: named("de_dt", _de(tick) / tick.k.DT),
    "ie": lambda tick: named("ie", tick.recall("ie") + _e(tick) * tick.k.DT),
    "u_prev": lambda tick: tick.recall("u_prev"),
    "dr": _dr,
    "r": lambda tick: tick.r[0],
    "y": lambda tick: tick.y[0],
}
PID_GAINS = ("kp", "ki", "kd")
ROLES = ("u", "du", *PID_GAINS)
_SETTINGS = ("kp", "ki", "kd", "kr", "c", "cu", "bias", "origin", "kv", "ka")


def integral(tick: Tick, change: Number, rest: Value) -> Number:
    """The running sum of `change`. Against windup, it does not grow past where `rest` plus it reaches a limit."""
    if is_zero(change):
        return 0.0
    before = tick.recall("integral")
    held = named("held", rest + before)
    allowed = clip(change, least(tick.k.LOW - held, 0.0), most(tick.k.HIGH - held, 0.0))
    return tick.keep("integral", named("integral", before + allowed))


def command(tick: Tick, base: Value, direct: Number, change: Number) -> Value:
    """`base`, plus the `integral` of `change`, plus `direct`. What the limits leave of `direct` is the next u_prev."""
    summed = integral(tick, change, base + direct)
    wanted = named("wanted", base + summed + direct)
    tick.keep("u_prev", clip(wanted, tick.k.LOW, tick.k.HIGH) - base - summed)
    return wanted


def derivative_filter(tf: float, dt: float) -> dict[str, float]:
    """The constants of `difference`, for a first-order filter with the time constant `tf`."""
    return {"POLE": tf / (tf + dt), "SHARE": dt / (tf + dt)}


def _factors(name: str, values: ArrayLike, count: int) -> tuple[float, ...]:
    return tuple(finite_array(name, values).ravel().tolist()) or (1.0,) * count


@dataclass(frozen=True)
class FuzzyController(Law):
    """A fuzzy system in a loop, as a PD, PI or PID controller or as the scheduler of one.

        u = bias + kr (r - origin) + kv r' + ka r'' + I + [u] + (kp + [kp]) e + (kd + [kd]) de_dt
        I grows at each sample by [du] + (ki + [ki]) e dt, but not past where u reaches a limit

    [role] is the system's output of that role times its gain, or 0. With the defaults, u = system(signals).
    If no rule fires, an output is its default or the middle of its range, and the status says so.

    Parameters
    ----------
    system : a `Mamdani` or `Sugeno` system
    signals : what feeds each input of the system; by default the inputs' own names. One of
        "e" (r - y); "de" (the change of c r - y over one sample, filtered; 0 at rest); "de_dt" (that per second);
        "ie" (the integral of e, held while u is at a limit); "u_prev" (the last command, less the terms
        up to I); "dr" (the change of r over one sample; r - y at the first); "r"; "y"; or one of `measured`.
    gains : a factor for each input; 1 by default
    roles : for each output, "u", "du", "kp", "ki" or "kd"; by default its own name, or "u" for a lone output
    output_gains : a factor for each output; 1 by default
    kp, ki, kd : a plain PID in parallel
    kr, kv, ka : feedforward from the reference, and from its speed and acceleration by backward differences
    tf : the time constant of the filter on de, in seconds
    c : the weight of the reference in de. At 0, a reference step gives no kick.
    cu : de also gets this much of u_prev. A difference lags the true rate by half a sample, which this can correct.
    bias, origin : the command and the output at the operating point

    Examples
    --------
    >>> from fuzzyctl.fuzzy import Sugeno, Variable
    >>> e = Variable.triangles("e", (-1, 1), ["low", "high"])
    >>> system = Sugeno([e], [Variable("u", (-4, 4))], ["if e is low then u = -4", "if e is high then u = 4"])
    >>> FuzzyController(system, dt=0.1).start().step(r=1.0, y=0.5)
    2.0
    """

    system: FuzzySystem
    signals: Sequence[str] = ()
    gains: Sequence[float] = ()
    roles: Sequence[str] = ()
    output_gains: Sequence[float] = ()
    _: KW_ONLY
    kp: float = 0.0
    ki: float = 0.0
    kd: float = 0.0
    kr: float = 0.0
    tf: float = 0.0
    c: float = 0.0
    cu: float = 0.0
    bias: float = 0.0
    origin: float = 0.0
    kv: float = 0.0
    ka: float = 0.0

    adjustable = ("kp", "ki", "kd", "kr")

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.system, FuzzySystem):
            raise FuzzyctlError(f"a FuzzyController needs a Mamdani or Sugeno system, not {self.system!r}.")
        inputs, outputs = ([v.name for v in group] for group in (self.system.inputs, self.system.outputs))
        usual = ["u"] if len(outputs) == 1 and outputs[0] not in ROLES else [name.lower() for name in outputs]
        known = [*SIGNALS, *self.measured]
        assign(
            self,
            signals=tuple(choice("entry of signals,", name, known) for name in tuple(self.signals) or inputs),
            gains=_factors("gains", self.gains, len(inputs)),
            roles=tuple(choice("entry of roles,", name, ROLES) for name in tuple(self.roles) or usual),
            output_gains=_factors("output_gains", self.output_gains, len(outputs)),
            tf=non_negative("tf", self.tf),
            **{name: finite(name, getattr(self, name)) for name in _SETTINGS},
        )
        if not len(self.signals) == len(self.gains) == len(inputs):
            raise FuzzyctlError(f"give one signal and one gain for each of the system's inputs: {', '.join(inputs)}.")
        if not len(self.roles) == len(self.output_gains) == len(outputs):
            raise FuzzyctlError(f"give one role and one gain for each of the system's outputs: {', '.join(outputs)}.")

    @property
    def integrates(self) -> bool:
        schedules_ki = any(gain for role, gain in zip(self.roles, self.output_gains, strict=True) if role == "ki")
        return bool(self.ki) or schedules_ki or "du" in self.roles or "ie" in self.signals

    @property
    def schedules_pid(self) -> bool:
        """Whether the rules only add to the gains of the PID."""
        return set(self.roles) <= set(PID_GAINS)

    @property
    def measured_ranges(self) -> dict[str, tuple[float, float]]:
        inputs = zip(self.signals, self.gains, self.system.inputs, strict=True)
        return widest_ranges(
            (name, [end / gain for end in variable.range])
            for name, gain, variable in inputs
            if gain and name in self.measured
        )

    def rest_command(self) -> Array:
        return np.array([self.bias])

    def adjusted(self, change: Adjustment) -> Self:
        """The factors on the system's inputs and outputs are named after their signals and roles."""

        def factors(names: Sequence[str], values: Sequence[float]) -> list[Number]:
            return [change(f"gain_{name}", value) for name, value in zip(names, values, strict=True)]

        gains = factors(self.signals, self.gains)
        output_gains = factors(self.roles, self.output_gains)
        return unchecked(super().adjusted(change), gains=gains, output_gains=output_gains)

    @cached_property
    def inner(self) -> Inner:
        return as_inner(self.system)

    def constants(self) -> Constants:
        return {
            **super().constants(),
            "DT": self.dt,
            **derivative_filter(self.tf, self.dt),
            **{name.upper(): getattr(self, name) for name in _SETTINGS},
            **{f"GAIN{i}": gain for i, gain in enumerate((*self.gains, *self.output_gains))},
            "KV": self.kv / self.dt,
            "KA": self.ka / self.dt**2,
        }

    def equations(self, tick: Tick) -> list[Value]:
        k = tick.k
        n = len(self.signals)
        gains = [getattr(k, f"GAIN{i}") for i in range(n + len(self.roles))]
        signals = [tick.w[name] if name in self.measured else SIGNALS[name](tick) for name in self.signals]
        rule_outputs = tick.consult([gain * signal for gain, signal in zip(gains, signals, strict=False)])
        scaled = list(zip(self.roles, gains[n:], rule_outputs, strict=True))
        rules = {role: total(gain * answer for own, gain, answer in scaled if own == role) for role in ROLES}

        e, rate, ie = (SIGNALS[name](tick) for name in ("e", "de_dt", "ie"))
        base = named("base", k.BIAS + k.KR * (tick.r[0] - k.ORIGIN) + feedforward(tick))
        direct = named("direct", rules["u"] + (k.KP + rules["kp"]) * e + (k.KD + rules["kd"]) * rate)
        wanted = command(tick, base, direct, rules["du"] + (k.KI + rules["ki"]) * k.DT * e - k.KR * tick.turned[0])

        may_move = ((wanted >= k.LOW) & (wanted <= k.HIGH)) | (abs(ie) < abs(tick.recall("ie")))
        tick.keep("ie", where(may_move, ie, tick.recall("ie")))
        return [wanted]
