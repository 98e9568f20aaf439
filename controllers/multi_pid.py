"""PID loops for a plant with several channels: side by side, or in cascade."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from fuzzyctl.controllers.pid import PID
from fuzzyctl.design import Gains, Linear, Log, Parameter, Parameters, SearchSpace, Signed, chains, linear_starts
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.formula import Value, as_value, clip, named
from fuzzyctl.loop import Array
from fuzzyctl.loop.parts import Adjustment, Constants, MultiLaw, Tick, unchecked
from fuzzyctl.task import Scales

_SMALLEST_GAIN = 1e-9
_SHORTEST_TD = 0.05  # samples


@dataclass(frozen=True)
class MultiPID(MultiLaw):
    """For each input, a chain of PID loops. The first follows a reference, and each sets the next one's set-point.

    The loops work on changes from `origin` and `bias`, so they need none of their own.

    Parameters
    ----------
    chains : for each input, the outputs that its loops read, from the outer to the inner. With none, it stays at rest.
    loops : a `PID` for each of those, in the same order
    spans : for each loop, how far from the origin it may put the next one's set-point; no limit by default
    """

    chains: tuple[tuple[str, ...], ...]
    loops: Sequence[PID]
    spans: tuple[float, ...] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        read = [name for chain in self.chains for name in chain]
        if len(self.chains) != self.n_commands or not set(read) <= set(self.output_names):
            raise FuzzyctlError(f"chains needs a list for each input, of some of {', '.join(self.output_names)}.")
        if len(self.loops) != len(read) or not all(isinstance(pid, PID) and pid.dt == self.dt for pid in self.loops):
            raise FuzzyctlError(f"loops needs a PID with dt = {self.dt:g} for each of the {len(read)} names in chains.")
        if any(pid.safe_command != 0 for pid in self.loops):
            raise FuzzyctlError("the loops take no safe_command; give it to the MultiPID, with one for each input.")
        if self.spans and (len(self.spans) != len(read) or not min(self.spans) > 0):
            raise FuzzyctlError("spans needs a number above 0 for each loop.")

    @property
    def integrates(self) -> bool:
        return any(pid.integrates for pid in self.loops)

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
        targets = self.targets(tick)
        loops = enumerate(self.loops)
        commands = []
        for j, chain in enumerate(self.chains):
            places = [self.output_names.index(name) for name in chain]
            (low, high) = tick.limits_of(j)
            wanted = as_value(targets[places[0]] - k[f"ORIGIN{places[0]}"] if places else 0.0)
            for depth, (place, (n, pid)) in enumerate(zip(places, loops, strict=False), 1):
                is_last = depth == len(places)
                span = k[f"SPAN{n}"]
                limits = (low - k[f"BIAS{j}"], high - k[f"BIAS{j}"]) if is_last else (-span, span)
                part = tick.part(f"loop{n}", [wanted], [tick.y[place] - k[f"ORIGIN{place}"]], limits)
                if depth == 1:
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
    """Each loop's gain, derivative time, filter and weight c; and an outer one's integral time, weight b and span."""

    def __init__(self, scales: Scales) -> None:
        assert scales.coupling is not None
        self.scales = scales
        self.coupling = scales.coupling
        self.chains = chains(scales.coupling)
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
        self.parameters = Parameters(**declared)
        names = tuple(tuple(self.coupling.channels.outputs[i] for i in chain) for chain in self.chains)
        self.template = MultiPID(
            names, [PID(1.0, float(scales.needs_integral), dt=scales.dt)] * n, **self.coupling.setting
        )

    def _fields(self, p: SimpleNamespace) -> Iterator[dict[str, Array | float]]:
        for n, is_outer in enumerate(self.is_outer):
            found = {"kp": p.kp[n], "ki": 0.0, "kd": p.kp[n] * p.td[n], "tf": p.filter_share[n] * p.td[n], "c": p.c[n]}
            if is_outer and self.scales.needs_integral:
                outer = sum(self.is_outer[:n])
                found |= {"ki": p.kp[n] / p.ti[outer], "b": p.b[outer]}
            yield found

    def _spans(self, p: SimpleNamespace) -> tuple[float, ...]:
        spans = iter(p.spans)
        return tuple(math.inf if is_last else next(spans) for is_last in self.is_last)

    def _build(self, vector: Array) -> MultiPID:
        p = self.parameters.values(vector)
        loops = [self.template.loops[0].replace(**{k: float(v) for k, v in own.items()}) for own in self._fields(p)]
        return self.template.replace(loops=tuple(loops), spans=tuple(map(float, self._spans(p))))

    def _constants(self, vectors: Array) -> Constants:
        p = self.parameters.values(vectors)
        loops = [unchecked(self.template.loops[0], **own) for own in self._fields(p)]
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
        return {**found, "filter_share": 0.1, "c": 0.0, "b": 1.0}

    def space(self) -> SearchSpace:
        starts = [self.parameters.vector(self._start(law)) for law in linear_starts(self.scales)]
        return SearchSpace(starts, self._build, constants=self._constants)
