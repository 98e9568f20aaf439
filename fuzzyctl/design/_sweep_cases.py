"""The cases of a sweep, each a pure function of the seed and its index, and how a chunk of them is scored."""

import dataclasses
import hashlib
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fuzzyctl._checks import assign, choice, finite_array, interval, positive, whole
from fuzzyctl._jit import Array, compiled
from fuzzyctl.design._task import Task
from fuzzyctl.design._variants import changeable, changed, variants_of
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.loop import (
    Controller,
    Loop,
    Plant,
    Signals,
    Timing,
    Trace,
    accelerated,
    count_samples,
    respond,
    traces_of,
)  # fmt: skip

WORST = 10
MAX_CASES = 1_000_000_000


@compiled
def _figures(y: Array, start: float, steps: Array, bands: Array) -> Array:
    """(settling sample or inf, overshoot in percent or inf if diverged) for each row, as `Trace.metrics` has them."""
    figures, n = np.empty((len(y), 2)), y.shape[1]
    for c in range(len(y)):
        last, visit, peak, before, late = -1, 0, 0.0, 0.0, 0.0
        for k in range(n):
            error = (y[c, k] - start) / steps[c] - 1.0
            error = error if math.isfinite(error) else math.inf
            if abs(error) * abs(steps[c]) >= bands[c]:
                last, visit = k, max(visit, k - last - 1)
            peak = max(peak, error)
            before, late = (
                (max(before, abs(error)), late) if k < n - max(n // 4, 1) else (before, max(late, abs(error)))
            )
        diverged, stay = late == math.inf or (late > 100.0 and late > 1.2 * before), n - 1 - last
        settled = not diverged and (stay > visit + 1 or stay >= max(n / 10, 2))
        figures[c, 0], figures[c, 1] = last + 1 if settled else math.inf, math.inf if diverged else 100.0 * peak
    return figures


@dataclass(frozen=True, kw_only=True)
class Spec:
    """A case passes if it settles within `settling_time` seconds, with at most `overshoot` percent."""

    settling_time: float = math.inf
    overshoot: float = math.inf

    def __post_init__(self) -> None:
        if not (self.settling_time > 0 and self.overshoot >= 0):
            raise FuzzyctlError("a specification needs a settling_time above 0 and an overshoot of 0 or more.")


@dataclass(frozen=True, eq=False)
class Plan:
    """Everything that decides a sweep's results. See `sweep`."""

    plant: Plant
    controller: Controller
    task: Task
    spec: Spec
    uniform: Mapping[str, Any]
    grid: Mapping[str, Any]
    cases: int  #: at each point of the grid
    seed: int
    variants: list[Plant] = field(init=False)

    def __post_init__(self) -> None:
        names = ["step", "gain", "load", "noise", *(f"timing.{f.name}" for f in dataclasses.fields(Timing))]
        names += [f"plant.{name}" for name in changeable(self.plant)]
        assign(
            self,
            uniform={choice("parameter", k, names): interval(k, v, point=True) for k, v in self.uniform.items()},
            grid={choice("parameter", k, names): finite_array(k, v).ravel() for k, v in self.grid.items()},
            variants=variants_of(self.plant, self.task)[0],
        )
        if (
            not 0 < whole("the number of cases", self.cases) * self.grid_size <= MAX_CASES
            or self.uniform.keys() & self.grid.keys()
        ):
            raise FuzzyctlError(
                f"a sweep has 1 to {MAX_CASES:,} cases, and a parameter is either uniform or on the grid."
            )
        whole("seed", self.seed, 0)
        Loop(self.plant, self.controller)  # Checks sample times and sizes.
        ends = {name: (min(values), max(values)) for name, values in (*self.uniform.items(), *self.grid.items())}
        if ends.get("step", (1, 1))[0] <= 0 <= ends.get("step", (1, 1))[1] and 0 in self.grid.get("step", [0]):
            raise FuzzyctlError("step must not be 0, or range across it.")
        for end in (0, 1):  # A bad value shows now, not an hour into the sweep.
            self._setup(self.case(0) | {name: pair[end] for name, pair in ends.items()})

    @property
    def grid_size(self) -> int:
        return math.prod(map(len, self.grid.values()))

    @property
    def n_cases(self) -> int:
        return self.cases * self.grid_size

    @property
    def one_by_one(self) -> bool:
        """Whether each case needs a plant or an event engine of its own."""
        return self.task.timing is not None or any("." in name for name in (*self.uniform, *self.grid))

    @property
    def is_plain(self) -> bool:
        """Whether whole chunks run in one compiled call."""
        return not self.one_by_one and Loop(accelerated(self.plant), self.controller).is_compiled

    @property
    def chunk_size(self) -> int:
        """It depends on the plan alone, so results do not depend on how the work is shared."""
        if self.one_by_one:
            return 100
        return max(1, min(4000, 400_000 // count_samples(self.task.duration, self.plant.dt, 10)))

    def fingerprint(self) -> str:
        """Tells whether a checkpoint belongs to this plan."""
        grid = {name: values.tolist() for name, values in self.grid.items()}
        text = repr((self.plant, self.controller, self.task, self.spec, self.uniform, grid, self.cases, self.seed))
        return hashlib.sha256(
            text.encode() + np.append(self.plant.parameters(), self.controller.parameters()).tobytes()
        ).hexdigest()

    def columns(self, chunk: int) -> dict[str, Array]:
        """Every parameter of the cases of one chunk."""
        index = np.arange(chunk * self.chunk_size, min((chunk + 1) * self.chunk_size, self.n_cases))
        rng, task = np.random.default_rng([self.seed, 3, chunk]), self.task
        size = task.steps[0] * (task.steps[1] / task.steps[0]) ** rng.random(index.size)
        columns = {
            "index": index,
            "step": size * rng.choice(task.directions, index.size),
            "gain": rng.uniform(*task.gain, index.size),
            "load": rng.uniform(-task.load, task.load, index.size),
            "noise": np.full(index.size, task.noise),
            "variant": rng.integers(len(self.variants), size=index.size),
        } | {name: rng.uniform(low, high, index.size) for name, (low, high) in self.uniform.items()}
        places = np.unravel_index(index % self.grid_size, [*map(len, self.grid.values())]) if self.grid else ()
        return columns | {name: values[place] for (name, values), place in zip(self.grid.items(), places, strict=True)}

    def case(self, index: int) -> dict[str, Any]:
        """Every parameter of one case."""
        if whole("the case's index", index, 0) >= self.n_cases:
            raise FuzzyctlError(f"the sweep has the cases 0 to {self.n_cases - 1}, not {index}.")
        return {
            name: values[index % self.chunk_size].item()
            for name, values in self.columns(index // self.chunk_size).items()
        }

    def _setup(self, case: Mapping[str, Any]) -> tuple[Plant, Timing | None]:
        plant, timing = (
            {k.split(".")[1]: v for k, v in case.items() if k.startswith(p)} for p in ("plant.", "timing.")
        )
        variant = changed(self.variants[case["variant"]], plant) if plant else self.variants[case["variant"]]
        faults = dataclasses.replace(self.task.timing or Timing(), **timing) if timing else self.task.timing
        if faults:
            faults.check(variant)
        if case["noise"]:
            positive("noise", case["noise"])
        return variant, faults

    def _signals(self, plant: Plant, columns: Mapping[str, Array]) -> tuple[Signals, float]:
        n, start = count_samples(self.task.duration, plant.dt), float(respond(plant, plant.rest_input())[0])
        noise = np.zeros((1, 1, 1))
        if columns["noise"].any():
            pairs = zip(columns["index"].tolist(), columns["noise"], strict=True)
            noise = np.array(
                [np.random.default_rng([self.seed, 4, i]).normal(0, spread, (n, 1)) for i, spread in pairs]
            )
        reference, load = (np.reshape(column, (-1, 1, 1)) for column in (start + columns["step"], columns["load"]))
        return Signals(n, columns["gain"], reference, load, noise), start

    def replay(self, case: Mapping[str, Any]) -> Trace:
        """The run of one case."""
        plant, timing = self._setup(case)
        signals, _ = self._signals(plant, {k: np.array([v]) for k, v in case.items()})
        return traces_of(Loop(plant, self.controller), signals, timing, [[self.seed, 5, case["index"]]])[0]

    def _measured(self, columns: Mapping[str, Array]) -> Array:
        """Settling time and overshoot of each case."""
        figures, bands = np.empty((len(columns["step"]), 2)), self.task.bands(columns["step"])
        if self.one_by_one:
            for i in range(len(figures)):
                metrics = self.replay({k: v[i].item() for k, v in columns.items()}).metrics(tolerance=bands[i])
                figures[i] = metrics.settling_time, metrics.overshoot
            return figures
        for variant in np.unique(columns["variant"]):
            own, plant = columns["variant"] == variant, accelerated(self.variants[variant])
            signals, start = self._signals(plant, {name: values[own] for name, values in columns.items()})
            y = Loop(plant, self.controller).rollouts(self.controller.parameters()[None], signals).y[0, :, :, 0]
            figures[own] = _figures(y, start, columns["step"][own], bands[own]) * [plant.dt, 1]
        return figures

    def run(self, chunk: int) -> dict[str, Any]:
        """Counts and the worst cases of one chunk. No trace outlives the call."""
        columns = self.columns(chunk)
        settling, overshoot = self._measured(columns).T
        settled = np.isfinite(settling)
        passed = settled & (settling <= self.spec.settling_time * (1 + 1e-9)) & (overshoot <= self.spec.overshoot)
        worst = np.lexsort((columns["index"], -overshoot, -settling, passed))[:WORST]
        return {
            "chunk": chunk,
            "counts": [int(a.sum()) for a in (np.ones_like(passed), passed, settled, np.isinf(overshoot))],
            "total_time": float(settling[settled].sum()),
            "worst": [
                [bool(passed[i]), float(settling[i]), float(overshoot[i]), int(columns["index"][i])] for i in worst
            ],
        }
