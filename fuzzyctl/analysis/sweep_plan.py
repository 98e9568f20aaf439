"""The cases of a sweep, each a pure function of the seed and its index, and how a chunk of them is scored."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, TypedDict

import numpy as np
from numpy.typing import ArrayLike

from fuzzyctl._checks import assign, choice, finite_array, interval, non_negative, whole
from fuzzyctl._jit import Array, Indices, is_compiled
from fuzzyctl.analysis.score import STARTS, joined, judged
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.loop import Controller, Plant, Timing, Trace
from fuzzyctl.loop.batch import count_samples
from fuzzyctl.loop.changed_plant import changed
from fuzzyctl.loop.kernels import controller_kernel, own_kernel
from fuzzyctl.loop.metrics import diverged, overshoot, settling_time
from fuzzyctl.loop.named_values import changeable, unheld
from fuzzyctl.task import Goal, Kind, Task
from fuzzyctl.task.cases import Cases, Sampler, Spread, Stream
from fuzzyctl.task.reach import Reach
from fuzzyctl.task.runs import Bench, Runs
from fuzzyctl.task.sampling import CaseSet
from fuzzyctl.task.variants import variants_of

WORST = 10
MAX_CASES = 1_000_000_000
_OF_A_CASE = ("step", "gain", "load", "noise")


@dataclass(frozen=True, kw_only=True)
class Spec:
    """What a case of a sweep must do to pass, beside settling.

    Parameters
    ----------
    settling_time : the most, in seconds
    overshoot : the most, in percent of the step

    Examples
    --------
    >>> Spec(settling_time=0.005).overshoot
    inf
    """

    settling_time: float = math.inf
    overshoot: float = math.inf

    def __post_init__(self) -> None:
        if not (self.settling_time > 0 and self.overshoot >= 0):
            raise FuzzyctlError("a specification needs a settling_time above 0 and an overshoot of 0 or more.")


class CaseResult(NamedTuple):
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
    worst: list[CaseResult]


@dataclass(frozen=True, eq=False)
class _Chunk:
    """Some cases with their numbers in the sweep, and their values of "plant.FIELD" and "timing.FIELD"."""

    index: Indices
    cases: Cases
    fields: dict[str, Array]

    def take(self, places: Indices) -> "_Chunk":
        fields = {name: own[places] for name, own in self.fields.items()}
        return _Chunk(self.index[places], self.cases.take(places), fields)

    def alike(self) -> list[Indices]:
        """The places of the cases that share their variant and their fields."""
        _, kinds = np.unique(np.column_stack([self.cases.variant, *self.fields.values()]), axis=0, return_inverse=True)
        return [np.flatnonzero(kinds == kind) for kind in range(kinds.max() + 1)]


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
        names = [*_OF_A_CASE, *(f"timing.{f.name}" for f in dataclasses.fields(Timing))]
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
            extreme = {name: float(end(values)) for name, values in varied}
            non_negative("noise", extreme.get("noise", 0.0))
            self._setup(self._one(0).cases.variant[0], extreme)

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "_bench"}

    @cached_property
    def _bench(self) -> Bench:
        """Without threads, since the sweep shares out whole chunks."""
        return self._bench_of(variants_of(self.plant, self.task).plants, threads=False)

    def _bench_of(self, plants: Sequence[Plant], *, threads: bool = True) -> Bench:
        return Bench(
            plants,
            track=self.task.track,
            disturbances=self.task.changing,
            n_watched=self.task.n_watched(self.plant),
            rest_bands=self.reach.rest_bands,
            threads=threads,
        )

    @property
    def _goals(self) -> list[Goal]:
        return self.task.all_goals(self.plant)

    @property
    def n_cases(self) -> int:
        """Over all points of the grid."""
        return self.cases * math.prod(map(len, self.levels.values()))

    @property
    def n_samples(self) -> int:
        """Of each run."""
        return count_samples(self.task.duration, self.plant.dt, 10)

    @property
    def has_own_setups(self) -> bool:
        """Whether cases have a timing, or may need a plant of their own."""
        return self.task.timing is not None or any("." in name for name in (*self.ranges, *self.levels))

    def is_compiled(self, controller: Controller) -> bool:
        """Whether whole chunks run in compiled code, which threads can share."""
        return (
            not self.has_own_setups
            and is_compiled(own_kernel(unheld(self.plant)))
            and is_compiled(controller_kernel(controller))
        )

    @property
    def chunk_size(self) -> int:
        """It depends on the plan alone, so results do not depend on how the work is shared."""
        return max(1, min(100 if self.has_own_setups else 4000, 400_000 // self.n_samples))

    def _chunk(self, number: int) -> _Chunk:
        index = np.arange(number * self.chunk_size, min((number + 1) * self.chunk_size, self.n_cases))
        rng = np.random.default_rng([self.seed, Stream.SWEEP, number])
        variants = np.arange(len(self._bench.plants))
        case_set = CaseSet(
            self.task, self.n_samples, self._bench.channels, variants, self.reach, self.plant.state_names
        )
        cases = case_set.draw(Sampler(index.size, rng, Spread.INDEPENDENT))
        swept = {name: rng.uniform(low, high, index.size) for name, (low, high) in self.ranges.items()}
        rest = index
        for name, values in reversed(list(self.levels.items())):
            rest, place = np.divmod(rest, len(values))
            swept[name] = values[place]
        columns = {name: swept.pop(name) for name in _OF_A_CASE if name in swept}
        return _Chunk(index, cases.replace(**columns), swept)

    def _one(self, index: int) -> _Chunk:
        if whole("the case's index", index, 0) >= self.n_cases:
            raise FuzzyctlError(f"the sweep has the cases 0 to {self.n_cases - 1}, not {index}.")
        number, place = divmod(index, self.chunk_size)
        return self._chunk(number).take(np.array([place]))

    def case(self, index: int) -> dict[str, float]:
        """Every parameter of one case in which the task's cases can differ."""
        names = [
            *(["kind", "first"] if self.task.kinds != [Kind.STEP] else []),
            *(["switch"] if Kind.RETARGET in self.task.kinds else []),
            *_OF_A_CASE,
            *(["disturbance", "change"] if self.task.changing else []),
            "variant",
            "seed",
            *([] if self._bench.channels.is_single else ["output", "input"]),
        ]
        one = self._one(index)
        columns = {name: getattr(one.cases, name) for name in names} | one.fields
        if one.cases.kind[0] == Kind.START:
            columns |= {
                STARTS + name: one.cases.state[:, self.plant.state_names.index(name)] for name in self.task.starts
            }
        return {"index": index} | {name: values.item() for name, values in columns.items()}

    def _setup(self, variant: int, fields: Mapping[str, float]) -> tuple[Plant, Timing | None]:
        def changes(prefix: str) -> dict[str, float]:
            return {name.removeprefix(prefix): value for name, value in fields.items() if name.startswith(prefix)}

        plant = self._bench.plants[variant]
        timing = self.task.timing
        if changes("plant."):
            plant = changed(plant, changes("plant."), self.task.track)
        if changes("timing."):
            timing = dataclasses.replace(timing or Timing(), **changes("timing."))  # type: ignore[arg-type]
        if timing:
            timing.check(plant)
        return plant, timing

    def _in_setup(self, controller: Controller, alike: _Chunk) -> Runs:
        """Some cases that share their plant and their timing."""
        cases = alike.cases
        plant, timing = self._setup(cases.variant[0], {name: values[0].item() for name, values in alike.fields.items()})
        bench = self._bench_of([plant])
        return bench.run(controller.placed(self.plant), cases.replace(variant=np.zeros(len(cases), np.int64)), timing)

    def replay(self, controller: Controller, index: int) -> Trace:
        """The run of one case."""
        return self._in_setup(controller, self._one(index)).trace(0)

    def _figures(self, controller: Controller, chunk: _Chunk) -> dict[str, Array]:
        def measured(runs: Runs, cases: Cases) -> dict[str, Array]:
            return judged(runs, cases.kind, self.task.bands(cases.step), figures)

        figures = [diverged, settling_time, overshoot, *(goal.figure for goal in self._goals)]
        if not self.has_own_setups:
            return measured(self._bench.run(controller, chunk.cases), chunk.cases)
        groups = chunk.alike()
        found = joined([measured(self._in_setup(controller, own), own.cases) for own in map(chunk.take, groups)])
        order = np.argsort(np.concatenate(groups))
        return {name: values[order] for name, values in found.items()}

    def run(self, controller: Controller, chunk: int) -> Tally:
        """Counts and the worst cases of one chunk. No trace outlives the call."""
        own = self._chunk(chunk)
        found = self._figures(controller, own)
        times = found["settling_time"]
        overshoots = found["overshoot"]
        settled = found["settled"]
        passed = settled & (times <= self.spec.settling_time * (1 + 1e-9)) & (overshoots <= self.spec.overshoot)
        for goal in self._goals:
            passed &= (found[goal.name] <= goal.at_most) | ~np.isin(own.cases.kind, goal.kinds)
        worst = np.lexsort((own.index, -overshoots, -times, passed))[:WORST]
        return {
            "chunk": chunk,
            "counts": [passed.size, *(int(count.sum()) for count in (passed, settled, found["diverged"]))],
            "total_time": float(times[settled].sum()),
            "worst": [
                CaseResult(*(column[i].item() for column in (passed, times, overshoots, own.index))) for i in worst
            ],
        }
