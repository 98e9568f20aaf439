"""PID controllers: one loop, one with gain scheduling, and several side by side or in cascade."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from types import SimpleNamespace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from fuzzyctl.design import (
    Gains,
    Linear,
    Log,
    Parameter,
    Parameters,
    SearchSpace,
    Signed,
    chains,
    linear_starts,
    move_fields,
    move_parameters,
    pid_fields,
    pid_parameters,
    pid_starts,
    weighs_reference,
)
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.formula import Value, as_value, clip, named, where
from fuzzyctl.fuzzy.symbolic import blend
from fuzzyctl.loop import Array, Law, finite, non_negative
from fuzzyctl.loop.parts import (
    Adjustment,
    Constants,
    MultiLaw,
    Tick,
    derivative_filter,
    difference,
    feedforward,
    integral,
    unchecked,
    widest_ranges,
)
from fuzzyctl.task import Kind, Scales

_POINTS = 5  # of a tuned gain schedule
_TABLES = ("kp", "ki", "kd")
_SMALLEST_GAIN = 1e-9
_SHORTEST_TD = 0.05  # samples


@dataclass(frozen=True)
class PID(Law):
    """u = bias + kp (b r - y) + ki integral of (r - y) + kd s / (tf s + 1) (c r - y) + kv s r + ka s^2 r.

    The integral and the derivative use backward differences: s = (1 - 1/z) / dt. Before the first sample
    the loop is taken to have been at rest with r = y. For anti-windup, the integral stops where the command
    reaches its limit.

    Parameters
    ----------
    kp, ki, kd : gains, in command per unit of output, with ki also per second and kd times seconds; all negative for a
        reverse-acting plant
    tf : time constant of the derivative filter, in seconds
    b, c : set-point weights of the proportional and derivative terms
    kv, ka : feedforward from the reference's speed and acceleration
    bias, origin : the command and the output at the operating point, from which r and y are measured

    Examples
    --------
    >>> running = PID(2.0, ki=0.5, dt=0.5, limits=(-5, 5)).start()
    >>> [running.step(1.0, y) for y in (0.0, 0.5)]
    [2.25, 1.375]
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
        gains = {"KP": self.kp, "KI_DT": self.ki * self.dt, "KD": self.kd / self.dt, "C": self.c}
        gains["WITHHELD"] = self.kp * (1 - self.b)
        gains |= {"KV": self.kv / self.dt, "KA": self.ka / self.dt**2, **derivative_filter(self.tf, self.dt)}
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
    def search_space(cls, scales: Scales, *, derivative: bool = True) -> SearchSpace:
        """The gain, the derivative time and its filter; and what the task needs of ti, b, c, kv and ka.

        Without the `derivative` it is a PI. A MIMO plant gets a `MultiPID`.
        """
        if scales.coupling:
            return _Loops(scales).space()
        parameters = Parameters(**pid_parameters(scales, derivative=derivative))
        starts = pid_starts(scales, c=1 if Kind.MOVE in scales.kinds else 0)
        return SearchSpace.over(cls(1.0, **scales.setting()), parameters, partial(pid_fields, scales), starts)


@dataclass(frozen=True)
class ScheduledPID(Law):
    """A `PID` with gain scheduling: its gains are interpolated in a signal between some points, and held beyond them.

    It sums ki e, so that a change of gain does not scale what has been summed. The weight `b` acts likewise, on
    each change of the reference. The other fields are those of `PID`.

    Parameters
    ----------
    points : two or more rising values of the signal
    kp, ki, kd : the gains at each point, in the units of `PID`
    signal : "y" for the output, or the name of a measured disturbance

    Examples
    --------
    >>> ScheduledPID([0, 10], kp=[1, 3], ki=[0, 0], kd=[0, 0], dt=0.1).start().step(6.0, 5.0)
    2.0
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
    signal: str = "y"

    adjustable = _TABLES

    def __post_init__(self) -> None:
        object.__setattr__(self, "measured", () if self.signal == "y" else (self.signal,))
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

    @property
    def measured_ranges(self) -> dict[str, tuple[float, float]]:
        return dict.fromkeys(self.measured, (self.points[0], self.points[-1]))

    def rest_command(self) -> Array:
        return np.array([self.bias])

    def constants(self) -> Constants:
        factors = {"points": 1.0, "kp": 1.0, "ki": self.dt, "kd": 1 / self.dt}
        tables = {
            f"{name.upper()}{i}": factor * value
            for name, factor in factors.items()
            for i, value in enumerate(getattr(self, name))
        }
        others = {"KV": self.kv / self.dt, "KA": self.ka / self.dt**2, **derivative_filter(self.tf, self.dt)}
        return {**super().constants(), **tables, **others, "B": self.b, "C": self.c, "BIAS": self.bias}

    def equations(self, tick: Tick) -> list[Value]:
        k = tick.k
        (r,) = tick.r
        (y,) = tick.y

        def table(name: str) -> list[Value]:
            return [getattr(k, f"{name.upper()}{i}") for i in range(len(self.points))]

        signal = tick.w[self.signal] if self.measured else y
        kp, ki, kd = (named(name, blend(table("points"), signal, table(name))) for name in _TABLES)
        e = named("e", r - y)
        dr = r - tick.recall("r", start=y)
        # On a turning shaft this sum and the integral would grow against each other, so each turn merges them.
        merged = where(tick.turned[0], tick.recall("withheld"), 0.0)
        withheld = tick.keep("withheld", named("withheld", tick.recall("withheld") - merged + (1 - k.B) * kp * dr))
        rest = named("rest", k.BIAS + kp * e - withheld + kd * difference(tick) + feedforward(tick))
        return [rest + integral(tick, ki * e - merged, rest)]

    @classmethod
    def search_space(cls, scales: Scales, signal: str = "") -> SearchSpace:
        """One PID, scaled by the plant's gain at each point, and each point's departure from that.

        The `signal` is by default the one on which that gain depends most. A MIMO plant gets a `MultiPID`, each of
        whose outer loops is scheduled on it, or on its own output.
        """
        signal = signal or next(iter(scales.scheduling_signals), "y")
        if not scales.schedule_on(signal):
            raise FuzzyctlError(
                "a ScheduledPID is tuned over a range, so its task needs setpoints, or a measured disturbance that "
                "changes the plant's gain."
            )
        if scales.coupling:
            return _Loops(scales, signal).space()
        points, gains = scales.operating_points(_POINTS, signal)
        declared: dict[str, Parameter] = {
            "gain": Log(),
            "ti": Log(),
            "td": Log(),
            "filter_share": Log(),
            **move_parameters(scales),
        }
        declared |= {f"log_{name}": Linear(0.2, size=_POINTS) for name in _TABLES}
        weights = ("b", "c") if weighs_reference(scales) else ()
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

        starts = pid_starts(scales, **{f"log_{name}": 0 for name in _TABLES})
        ones = [1.0] * _POINTS
        template = cls(
            points.tolist(), ones, ones, ones, dt=scales.dt, limits=scales.limits, bias=scales.bias, signal=signal
        )
        return replace(SearchSpace.over(template, parameters, fields, starts), scheduled=True)


@dataclass(frozen=True)
class MultiPID(MultiLaw):
    """For each input, a chain of PID loops. The first follows a reference, and each sets the next one's set-point.

    The loops work on changes from `origin` and `bias`, so they need none of their own.

    Parameters
    ----------
    chains : for each input, the outputs that its loops read, from the outer to the inner. With none, it stays at rest.
    loops : a `PID` or a `ScheduledPID` for each of those, in the same order. Points on y count from `origin`.
    spans : for each loop, how far from the origin it may put the next one's set-point; no limit by default

    Examples
    --------
    >>> loops = [PID(2.0, dt=1.0), PID(-1.0, dt=1.0)]
    >>> names = {"output_names": ("top", "bottom"), "input_names": ("reflux", "steam")}
    >>> MultiPID((("top",), ("bottom",)), loops, dt=1.0, **names).start().step([1, 1], [0, 0]).tolist()
    [2.0, -1.0]
    """

    chains: tuple[tuple[str, ...], ...]
    loops: Sequence[Law]
    spans: tuple[float, ...] = ()

    def __post_init__(self) -> None:
        object.__setattr__(self, "measured", [name for pid in self.loops for name in getattr(pid, "measured", ())])
        super().__post_init__()
        read = [name for chain in self.chains for name in chain]
        if len(self.chains) != self.n_commands or not set(read) <= set(self.output_names):
            raise FuzzyctlError(f"chains needs a list for each input, of some of {', '.join(self.output_names)}.")
        are_pids = all(isinstance(pid, PID | ScheduledPID) and pid.dt == self.dt for pid in self.loops)
        if len(self.loops) != len(read) or not are_pids:
            raise FuzzyctlError(f"loops needs a PID with dt = {self.dt:g} for each of the {len(read)} names in chains.")
        if any(pid.safe_command != 0 for pid in self.loops):
            raise FuzzyctlError("the loops take no safe_command; give it to the MultiPID, with one for each input.")
        if self.spans and (len(self.spans) != len(read) or not min(self.spans) > 0):
            raise FuzzyctlError("spans needs a number above 0 for each loop.")

    @property
    def integrates(self) -> bool:
        return any(pid.integrates for pid in self.loops)

    @property
    def measured_ranges(self) -> dict[str, tuple[float, float]]:
        return widest_ranges(entry for pid in self.loops for entry in pid.measured_ranges.items())

    def adjusted(self, change: Adjustment) -> Self:
        """A loop's gains are named after the output that it reads."""

        def on(output: str) -> Adjustment:
            return lambda name, value: change(f"{name}_{output}", value)

        read = (output for chain in self.chains for output in chain)
        return unchecked(self, loops=[pid.adjusted(on(output)) for pid, output in zip(self.loops, read, strict=True)])

    def constants(self) -> Constants:
        found = dict(super().constants())
        for n, (pid, span) in enumerate(zip(self.loops, self.spans or [math.inf] * len(self.loops), strict=True)):
            own = {name: value for name, value in pid.constants().items() if name not in ("LOW", "HIGH")}
            found |= {f"LOOP{n}_{name}": value for name, value in own.items()} | {f"SPAN{n}": span}
        return found

    def equations(self, tick: Tick) -> list[Value]:
        k = vars(tick.k)
        references = dict(zip(self.named_channels.tracked, tick.r, strict=True))
        loops = enumerate(self.loops)
        commands = []
        for j, chain in enumerate(self.chains):
            places = [self.output_names.index(name) for name in chain]
            low, high = tick.limits_of(j)
            wanted = as_value(0.0)
            if places and places[0] in references:
                wanted = references[places[0]] - k[f"ORIGIN{places[0]}"]
            for depth, (place, (n, pid)) in enumerate(zip(places, loops, strict=False), 1):
                is_last = depth == len(places)
                span = k[f"SPAN{n}"]
                limits = (low - k[f"BIAS{j}"], high - k[f"BIAS{j}"]) if is_last else (-span, span)
                laps = tick.laps[place]
                part = tick.part(f"loop{n}", [wanted + laps], [tick.y[place] - k[f"ORIGIN{place}"]], limits)
                part.k.ORIGIN = getattr(part.k, "ORIGIN", 0.0) + laps
                if depth == 1 and place in references:
                    part.turned = [tick.turned[place]]
                (wanted,) = pid.equations(part)
                if not is_last:
                    wanted = named("set_point", clip(wanted, *limits))
            commands.append(k[f"BIAS{j}"] + wanted)
        return commands

    @classmethod
    def search_space(cls, scales: Scales) -> SearchSpace:
        """One loop for each pair by the relative gain array, with an inner loop where there is a sensor to spare."""
        if not scales.coupling:
            raise FuzzyctlError("a MultiPID is for a plant with several inputs or outputs; tune PID.")
        return _Loops(scales).space()


class _Loops:
    """Each loop's gain, derivative time, filter and weight c; and an outer one's integral time, weight b and span.

    With a `signal` to schedule on, the outer loops' gains follow the plant's, with a departure from that at each point.
    """

    def __init__(self, scales: Scales, signal: str = "") -> None:
        assert scales.coupling is not None
        self.scales = scales
        self.coupling = scales.coupling
        self.chains = chains(scales.coupling)
        self.schedule = scales.operating_points(_POINTS, signal) if signal else None
        self.is_outer = [depth == 0 for chain in self.chains for depth in range(len(chain))]
        self.is_last = [depth == len(chain) - 1 for chain in self.chains for depth in range(len(chain))]
        n = len(self.is_outer)
        n_outer = sum(self.is_outer)
        declared: dict[str, Parameter] = {
            "kp": Signed(_SMALLEST_GAIN, size=n),
            "td": Log(size=n),
            "filter_share": Log(size=n),
            "c": Linear(0.5, 0, 1, size=n),
            "spans": Log(size=n - n_outer),
        }
        if scales.needs_integral:
            declared |= {"ti": Log(size=n_outer), "b": Linear(0.5, 0, 1, size=n_outer)}
        loops: list[Law] = [PID(1.0, float(scales.needs_integral), dt=scales.dt)] * n
        if self.schedule:
            declared |= {f"log_{name}": Linear(0.2, size=n_outer * _POINTS) for name in _TABLES}
            ones = [1.0] * _POINTS
            points = self.schedule[0] - (scales.origin if signal == "y" else 0.0)
            outer = ScheduledPID(points.tolist(), ones, ones, ones, dt=scales.dt, signal=signal)
            loops = [outer if is_outer else inner for is_outer, inner in zip(self.is_outer, loops, strict=True)]
        self.parameters = Parameters(**declared)
        names = tuple(tuple(self.coupling.channels.outputs[i] for i in chain) for chain in self.chains)
        self.template = MultiPID(names, loops, **self.coupling.setting)

    def _fields(self, p: SimpleNamespace) -> Iterator[tuple[Law, dict[str, Array | float]]]:
        """Each loop's template, and its fields."""
        for n, (is_outer, template) in enumerate(zip(self.is_outer, self.template.loops, strict=True)):
            found = {"kp": p.kp[n], "ki": 0.0, "kd": p.kp[n] * p.td[n], "tf": p.filter_share[n] * p.td[n], "c": p.c[n]}
            outer = sum(self.is_outer[:n])
            if is_outer and self.scales.needs_integral:
                found |= {"ki": p.kp[n] / p.ti[outer], "b": p.b[outer]}
            if is_outer and self.schedule:
                _, gains = self.schedule
                departures = {name: np.exp(getattr(p, f"log_{name}")[outer * _POINTS :][:_POINTS]) for name in _TABLES}
                found |= {name: (factors.T / gains).T * found[name] for name, factors in departures.items()}
            yield template, found

    def _spans(self, p: SimpleNamespace) -> tuple[float, ...]:
        spans = iter(p.spans)
        return tuple(math.inf if is_last else next(spans) for is_last in self.is_last)

    def _build(self, vector: Array) -> MultiPID:
        p = self.parameters.values(vector)
        loops = [
            pid.replace(**{name: np.asarray(value).tolist() for name, value in own.items()})
            for pid, own in self._fields(p)
        ]
        return self.template.replace(loops=tuple(loops), spans=tuple(map(float, self._spans(p))))

    def _constants(self, vectors: Array) -> Constants:
        p = self.parameters.values(vectors)
        loops = [unchecked(pid, **own) for pid, own in self._fields(p)]
        return unchecked(self.template, loops=loops, spans=self._spans(p)).constants()

    def _start(self, law: Gains) -> dict[str, ArrayLike]:
        """The loops that have the law's own gains along each chain, and none of its others."""
        dt = self.scales.dt
        tracked = self.coupling.channels.tracked
        step = self.scales.steps[1]
        found: dict[str, list[float]] = {"kp": [], "td": [], "ti": [], "spans": []}
        for j, chain in enumerate(self.chains):
            gains = np.where(law.kp[j, chain] == 0, _SMALLEST_GAIN, law.kp[j, chain])
            own = gains / np.append(gains[1:], 1.0)
            found["kp"] += own.tolist()
            found["td"] += (dt * np.maximum(law.kd[j, chain] / gains, _SHORTEST_TD)).tolist()
            found["ti"] += [dt * abs(gains[0] / (law.du[j, tracked.index(i)] or _SMALLEST_GAIN)) for i in chain[:1]]
            found["spans"] += [
                min(self.coupling.bounds[i], 2 * abs(kp) * step) for i, kp in zip(chain[1:], own, strict=False)
            ]
        return {**found, "filter_share": 0.1, "c": 0.0, "b": 1.0, **{f"log_{name}": 0.0 for name in _TABLES}}

    def space(self) -> SearchSpace:
        starts = [self.parameters.vector(self._start(law)) for law in linear_starts(self.scales)]
        return SearchSpace(starts, self._build, constants=self._constants, scheduled=self.schedule is not None)
