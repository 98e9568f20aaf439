"""The cases of a sweep, each a pure function of the seed and its index, and how a chunk of them is scored."""

import dataclasses
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, TypedDict

import numpy as np
from numpy.typing import ArrayLike

from fuzzyctl._checks import assign, choice, finite_array, interval, non_negative, whole
from fuzzyctl._jit import Array, is_compiled
from fuzzyctl.analysis._evaluate import judged
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.loop import Controller, Plant, Timing, Trace
from fuzzyctl.loop.batch import count_samples
from fuzzyctl.loop.kernels import controller_kernel, own_kernel
from fuzzyctl.loop.metrics import diverged, overshoot, settling_time
from fuzzyctl.task import Goal, Kind, Task
from fuzzyctl.task.cases import Stream, episodes_of
from fuzzyctl.task.reach import Reach
from fuzzyctl.task.runs import Bench, Runs
from fuzzyctl.task.sampling import Spread, draw_cases, kinds_of
from fuzzyctl.task.variants import changeable, changed, variants_of

WORST = 10
MAX_CASES = 1_000_000_000
_OF_AN_EPISODE = ("step", "gain", "load", "noise")


@dataclass(frozen=True, kw_only=True)
class Spec:
    """A case passes if it settles within `settling_time` seconds, with at most `overshoot` percent."""

    settling_time: float = math.inf
    overshoot: float = math.inf

    def __post_init__(self) -> None:
        if not (self.settling_time > 0 and self.overshoot >= 0):
            raise FuzzyctlError("a specification needs a settling_time above 0 and an overshoot of 0 or more.")


class Outcome(NamedTuple):
    """How one case went."""

    passed: bool
    settling_time: float
    overshoot: float
    case: int

    def rank(self) -> tuple[bool, float, float, int]:
        """The worst comes first."""
        return self.passed, -self.settling_time, -self.overshoot, self.case


class Tally(TypedDict):
    """What is kept of a chunk. `counts` is of its cases, and of those that passed, settled and diverged."""

    chunk: int
    counts: list[int]
    total_time: float
    worst: list[Outcome]


@dataclass(frozen=True, eq=False)
class Plan:
    """Everything but the controller that decides a sweep's results. See `sweep`."""

    plant: Plant
    task: Task
    reach: Reach
    spec: Spec
    uniform: Mapping[str, ArrayLike]
    grid: Mapping[str, ArrayLike]
    cases: int  #: at each point of the grid
    seed: int
    ranges: Mapping[str, tuple[float, float]] = field(init=False)
    levels: Mapping[str, Array] = field(init=False)

    def __post_init__(self) -> None:
        names = [*_OF_AN_EPISODE, *(f"timing.{f.name}" for f in dataclasses.fields(Timing))]
        names += [f"plant.{name}" for name in changeable(self.plant)]
        assign(
            self,
            ranges={choice("parameter", k, names): interval(k, v, point=True) for k, v in self.uniform.items()},
            levels={choice("parameter", k, names): finite_array(k, v).ravel() for k, v in self.grid.items()},
        )
        whole("the number of cases", self.cases)
        if not 0 < self.n_cases <= MAX_CASES or self.ranges.keys() & self.levels.keys():
            raise FuzzyctlError(
                f"a sweep has 1 to {MAX_CASES:,} cases, and a parameter is either uniform or on the grid."
            )
        whole("seed", self.seed, 0)
        low, high = self.ranges.get("step", (1, 1))
        if "step" in (*self.ranges, *self.levels) and self.task.kinds != [Kind.STEP]:
            raise FuzzyctlError("a sweep can set the step only in a task of steps alone; change the task instead.")
        if low <= 0 <= high or 0 in self.levels.get("step", ()):
            raise FuzzyctlError("step must not be 0, or range across it.")
        varied: list[tuple[str, ArrayLike]] = [*self.ranges.items(), *self.levels.items()]
        for end in (np.min, np.max):  # A bad value shows now, not an hour into the sweep.
            self._setup(self.case(0) | {name: float(end(values)) for name, values in varied})

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "_bench"}

    @cached_property
    def _bench(self) -> Bench:
        """Without threads, since the sweep shares out whole chunks."""
        return Bench(variants_of(self.plant, self.task).plants, track=self.task.track, threads=False)

    @property
    def _goals(self) -> list[Goal]:
        return self.task.all_goals(self._bench.channels)

    @property
    def n_cases(self) -> int:
        """Over all points of the grid."""
        return self.cases * math.prod(map(len, self.levels.values()))

    @property
    def n_samples(self) -> int:
        """Of each run."""
        return count_samples(self.task.duration, self.plant.dt, 10)

    @property
    def one_by_one(self) -> bool:
        """Whether each case needs a plant or an event engine of its own."""
        return self.task.timing is not None or any("." in name for name in (*self.ranges, *self.levels))

    def is_compiled(self, controller: Controller) -> bool:
        """Whether whole chunks run in compiled code, which threads can share."""
        return (
            not self.one_by_one and is_compiled(own_kernel(self.plant)) and is_compiled(controller_kernel(controller))
        )

    @property
    def chunk_size(self) -> int:
        """It depends on the plan alone, so results do not depend on how the work is shared."""
        return 100 if self.one_by_one else max(1, min(4000, 400_000 // self.n_samples))

    def columns(self, chunk: int) -> dict[str, Array]:
        """Every parameter of the cases of one chunk."""
        index = np.arange(chunk * self.chunk_size, min((chunk + 1) * self.chunk_size, self.n_cases))
        rng, variants = np.random.default_rng([self.seed, Stream.SWEEP, chunk]), np.arange(len(self._bench.plants))
        bench = self._bench
        drawn = draw_cases(self.task, bench.channels, variants, self.reach, index.size, rng, Spread.INDEPENDENT)
        columns = {"index": index, **drawn}
        columns |= {name: rng.uniform(low, high, index.size) for name, (low, high) in self.ranges.items()}
        for name, values in reversed(list(self.levels.items())):
            index, place = np.divmod(index, len(values))
            columns[name] = values[place]
        return columns

    def case(self, index: int) -> dict[str, float]:
        """Every parameter of one case."""
        if whole("the case's index", index, 0) >= self.n_cases:
            raise FuzzyctlError(f"the sweep has the cases 0 to {self.n_cases - 1}, not {index}.")
        chunk, place = divmod(index, self.chunk_size)
        return {name: values[place].item() for name, values in self.columns(chunk).items()}

    def _setup(self, case: Mapping[str, float]) -> tuple[Plant, Timing | None]:
        def changes(prefix: str) -> dict[str, float]:
            return {name.removeprefix(prefix): value for name, value in case.items() if name.startswith(prefix)}

        plant, timing = self._bench.plants[int(case["variant"])], self.task.timing
        if changes("plant."):
            plant = changed(plant, changes("plant."), self.task.track)
        if changes("timing."):
            timing = dataclasses.replace(timing or Timing(), **changes("timing."))  # type: ignore[arg-type]
        if timing:
            timing.check(plant)
        non_negative("noise", case["noise"])
        return plant, timing

    def _alone(self, controller: Controller, case: Mapping[str, float]) -> Runs:
        plant, timing = self._setup(case)
        own = {name: np.array([value]) for name, value in case.items() if name != "variant" and "." not in name}
        episode = episodes_of(self.task, self.plant.dt, self.n_samples, own, self._bench.channels)
        bench = Bench([plant], track=self.task.track, copies=False)  # For one run, a copy saves nothing.
        return bench.run(controller.placed(self.plant), episode, timing)

    def replay(self, controller: Controller, index: int) -> Trace:
        """The run of one case."""
        return self._alone(controller, self.case(index)).trace(0)

    def _figures(self, controller: Controller, columns: Mapping[str, Array]) -> dict[str, Array]:
        figures = [diverged, settling_time, overshoot, *(goal.figure for goal in self._goals)]
        bands, kinds = self.task.bands(columns["step"]), kinds_of(columns)
        if not self.one_by_one:
            episodes = episodes_of(self.task, self.plant.dt, self.n_samples, columns, self._bench.channels)
            return judged(self._bench.run(controller, episodes), kinds, bands, figures)
        cases = [{name: values[i].item() for name, values in columns.items()} for i in range(len(bands))]
        parts = [judged(self._alone(controller, case), kinds[[i]], bands[[i]], figures) for i, case in enumerate(cases)]
        return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}

    def run(self, controller: Controller, chunk: int) -> Tally:
        """Counts and the worst cases of one chunk. No trace outlives the call."""
        columns = self.columns(chunk)
        found = self._figures(controller, columns)
        times, overshoots, settled = found["settling_time"], found["overshoot"], found["settled"]
        passed = settled & (times <= self.spec.settling_time * (1 + 1e-9)) & (overshoots <= self.spec.overshoot)
        for goal in self._goals:
            passed &= (found[goal.name] <= goal.at_most) | ~np.isin(kinds_of(columns), goal.kinds)
        worst = np.lexsort((columns["index"], -overshoots, -times, passed))[:WORST]
        return {
            "chunk": chunk,
            "counts": [passed.size, *(int(count.sum()) for count in (passed, settled, found["diverged"]))],
            "total_time": float(times[settled].sum()),
            "worst": [
                Outcome(*(column[i].item() for column in (passed, times, overshoots, columns["index"]))) for i in worst
            ],
        }
