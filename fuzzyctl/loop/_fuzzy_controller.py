"""The controller that wraps a fuzzy system."""

import math
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from fuzzyctl._checks import assign, choice, finite, finite_array, non_negative
from fuzzyctl._jit import Array, compiled, index
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.fuzzy import FuzzySystem, infer, midpoint
from fuzzyctl.loop._contracts import CLaw, Controller, limit_rows
from fuzzyctl.loop._engine import BAD_COMMAND, NO_RULE

SIGNALS = ("e", "de", "de_dt", "ie", "u_prev", "r", "y")
ROLES = ("u", "du", "kp", "ki", "kd")
_N_SIGNALS = len(SIGNALS)

# Parameters. Then (signal, gain) for each input, (role, gain) for each output, and the packed system.
_LOW, _HIGH, _DT, _KP, _KI, _KD, _KR, _TF, _C, _BIAS, _ORIGIN, _N_INPUTS, _N_OUTPUTS, _WIRES = range(14)
_SETTINGS = ("kp", "ki", "kd", "kr", "tf", "c", "bias", "origin")
_STARTED, _LAST, _DE, _IE, _U_PREV, _INTEGRAL, _N_STATES = range(7)


def _factors(name: str, values: Any, count: int) -> tuple[float, ...]:
    return tuple(finite_array(name, values).ravel().tolist()) or (1.0,) * count


@dataclass(frozen=True)
class FuzzyController(Controller):
    """A fuzzy system in a loop, as a PD, PI or PID controller or as the scheduler of one.

        u = bias + kr (r - origin) + I + [u] + (kp + [kp]) e + (kd + [kd]) de_dt
        I grows at each sample by [du] + (ki + [ki]) e dt, but not past where u reaches a limit

    [role] is the system's output of that role times its gain, or 0. With the defaults, u = system(signals).
    If no rule fires, an output is the middle of its range, and the status says so.

    Parameters
    ----------
    system : a `Mamdani` or `Sugeno` system
    signals : what feeds each input of the system; by default the inputs' own names. One of
        "e" (r - y); "de" (the change of c r - y over one sample, filtered; 0 at rest); "de_dt" (that per second);
        "ie" (the integral of e, held while u is at a limit); "u_prev" (the last command, less the first three
        terms above); "r"; "y".
    gains : a factor for each input; 1 by default
    roles : for each output, "u", "du", "kp", "ki" or "kd"; by default its own name, or "u" for a lone output
    output_gains : a factor for each output; 1 by default
    kp, ki, kd : a plain PID in parallel
    kr : feedforward from the reference
    tf : the time constant of the filter on de, in seconds
    c : the weight of the reference in de. At 0, a reference step gives no kick.
    bias, origin : the command and the output at the operating point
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
    bias: float = 0.0
    origin: float = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.system, FuzzySystem):
            raise FuzzyctlError(f"a FuzzyController needs a Mamdani or Sugeno system, not {self.system!r}.")
        inputs, outputs = ([v.name for v in group] for group in (self.system.inputs, self.system.outputs))
        usual = ["u"] if len(outputs) == 1 and outputs[0] not in ROLES else [name.lower() for name in outputs]
        assign(
            self,
            signals=tuple(choice("entry of signals,", name, SIGNALS) for name in tuple(self.signals) or inputs),
            gains=_factors("gains", self.gains, len(inputs)),
            roles=tuple(choice("entry of roles,", name, ROLES) for name in tuple(self.roles) or usual),
            output_gains=_factors("output_gains", self.output_gains, len(outputs)),
            **{name: finite(name, getattr(self, name)) for name in _SETTINGS},
        )
        non_negative("tf", self.tf)
        if not len(self.signals) == len(self.gains) == len(inputs):
            raise FuzzyctlError(f"give one signal and one gain for each of the system's inputs: {', '.join(inputs)}.")
        if not len(self.roles) == len(self.output_gains) == len(outputs):
            raise FuzzyctlError(f"give one role and one gain for each of the system's outputs: {', '.join(outputs)}.")

    @property
    def n_states(self) -> int:
        return _N_STATES

    @property
    def work_size(self) -> int:
        return _N_SIGNALS + len(self.signals) + len(self.roles) + self.system.work_size

    def safe_command(self) -> Array:
        return np.array([self.bias])

    def wiring(self, **changes: float) -> Array:
        """The kernel's parameters up to the packed system, which follows them. `changes` replace settings."""
        settings = [changes.get(name, getattr(self, name)) for name in _SETTINGS]
        wires = [
            *zip(map(SIGNALS.index, self.signals), self.gains, strict=True),
            *zip(map(ROLES.index, self.roles), self.output_gains, strict=True),
        ]
        sizes = len(self.signals), len(self.roles)
        return np.array([*limit_rows(self.limits, 1)[0], self.dt, *settings, *sizes, *sum(wires, ())])

    def parameters(self) -> Array:
        return np.concatenate([self.wiring(), self.system.packed])

    def to_c(self) -> CLaw:
        """The kernel below in C, where `evaluate` is the system. The compiler drops the terms that are 0."""
        gains = {f"GAIN{i}": gain for i, gain in enumerate((*self.gains, *self.output_gains))}
        constants = {name.upper(): getattr(self, name) for name in ("dt", *_SETTINGS)} | gains
        signals = {"u_prev": "s->u_prev"}
        inputs = ", ".join(f"GAIN{i} * {signals.get(name, name)}" for i, name in enumerate(self.signals))
        sums = {role: role.upper() if role.startswith("k") else "0" for role in ROLES}
        for o, role in enumerate(self.roles):
            sums[role] = f"{sums[role]} + GAIN{len(self.signals) + o} * out[{o}]".removeprefix("0 + ")
        body = f"""
            const real e = r - y, watched = C * r - y;
            const real change = watched - (s->started != 0 ? s->last : C * y - y);
            const real de = TF > 0 ? (TF * s->de + DT * change) / (TF + DT) : change;
            const real de_dt = de / DT, ie = s->ie + e * DT;
            const real in[{len(self.signals)}] = {{{inputs}}};
            real out[{len(self.roles)}];
            next.status = evaluate(in, out);
            const real base = BIAS + KR * (r - ORIGIN);
            const real direct = {sums["u"]} + ({sums["kp"]}) * e + ({sums["kd"]}) * de_dt;
            /* The integral stops where the command reaches a limit. */
            next.integral = s->integral + ({sums["du"]}) + ({sums["ki"]}) * e * DT;
            next.integral = most(next.integral, least(s->integral, LOW - base - direct));
            next.integral = least(next.integral, most(s->integral, HIGH - base - direct));
            u = base + next.integral + direct;
            next.started = 1;
            next.last = watched;
            next.de = de;
            next.u_prev = least(most(u, LOW), HIGH) - base - next.integral;
            next.ie = (LOW <= u && u <= HIGH) || MATH(fabs)(ie) < MATH(fabs)(s->ie) ? ie : s->ie;
        """
        return CLaw(constants, ("started", "last", "de", "ie", "u_prev", "integral"), body)

    @staticmethod
    @compiled
    def kernel(p: Array, x: Array, ry: Array, u: Array) -> int:
        n, m, dt, r, y = index(p[_N_INPUTS]), index(p[_N_OUTPUTS]), p[_DT], ry[0], ry[1]
        s, work = x[_N_STATES : _N_STATES + _N_SIGNALS], x[_N_STATES + _N_SIGNALS :]
        e, watched = r - y, p[_C] * r - y
        de = watched - (x[_LAST] if x[_STARTED] else p[_C] * y - y)
        if p[_TF] > 0.0:
            de = (p[_TF] * x[_DE] + dt * de) / (p[_TF] + dt)
        rate, ie = de / dt, x[_IE] + e * dt
        s[0], s[1], s[2], s[3], s[4], s[5], s[6] = e, de, rate, ie, x[_U_PREV], r, y
        for i in range(n):
            work[i] = p[_WIRES + 2 * i + 1] * s[index(p[_WIRES + 2 * i])]
            if not math.isfinite(work[i]):
                return BAD_COMMAND
        system, status = p[_WIRES + 2 * (n + m) :], 0
        infer(system, work[:n], work[n : n + m], work[n + m :])
        s[0], s[1], s[2], s[3], s[4] = 0.0, 0.0, p[_KP], p[_KI], p[_KD]  # by role
        for o in range(m):
            if math.isnan(work[n + o]):
                work[n + o], status = midpoint(system, o), NO_RULE
            s[index(p[_WIRES + 2 * (n + o)])] += p[_WIRES + 2 * (n + o) + 1] * work[n + o]
        base, direct = p[_BIAS] + p[_KR] * (r - p[_ORIGIN]), s[0] + s[2] * e + s[4] * rate
        before, room_below, room_above = x[_INTEGRAL], p[_LOW] - base - direct, p[_HIGH] - base - direct
        integral = min(max(before + s[1] + s[3] * e * dt, min(before, room_below)), max(before, room_above))
        wanted = base + integral + direct
        if not math.isfinite(wanted):
            return BAD_COMMAND
        u[0] = min(max(wanted, p[_LOW]), p[_HIGH])
        x[_STARTED], x[_LAST], x[_DE], x[_U_PREV], x[_INTEGRAL] = 1.0, watched, de, u[0] - base - integral, integral
        if u[0] == wanted or abs(ie) < abs(x[_IE]):
            x[_IE] = ie
        return status
