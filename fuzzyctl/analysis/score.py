"""Score a controller on cases that no design step has seen."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from fuzzyctl._checks import choice, whole
from fuzzyctl._display import Displayed
from fuzzyctl._jit import Array, Indices
from fuzzyctl._notices import announced
from fuzzyctl.loop import Controller, Relay, Status, Timing
from fuzzyctl.loop.channels import SINGLE, Channels
from fuzzyctl.loop.hardware import switched_inputs
from fuzzyctl.loop.metrics import STANDARD, peak_error, recovery_time, smooth_chatter, switching, travel, weighted
from fuzzyctl.loop.parts import Figure
from fuzzyctl.loop.simulation import ControllerLike
from fuzzyctl.task import Goal, Kind, Task
from fuzzyctl.task.cases import Cases, Stream
from fuzzyctl.task.problem import Problem, ProblemLike
from fuzzyctl.task.reach import LeftOut
from fuzzyctl.task.runs import Runs

_SAMPLES_AT_ONCE = 1_000_000
STARTS = "start_"  #: and the name of a state, as a figure
NATURAL = dict.fromkeys(Kind, "settling_time") | {Kind.UPSET: "iae", Kind.MOVE: "peak_error"}


@dataclass(frozen=True, eq=False, repr=False)
class Score(Displayed):
    """A controller's results on a task. Each array has an entry for each case.

    Attributes
    ----------
    figures : those of `Metrics` and of the task's goals, by name; also "kind", "start", "step", "gain", "load",
        "disturbance" (the name of the one that changes), "change", "start_NAME" for each state in `starts`,
        "settled", "diverged", "no_rule_fired", "peak_error", "travel", and "chatter":
        the command's RMS change per sample at the end, as a share of a large command. With several tracked
        outputs each figure is the worst one's, but "iae" and "itae" are sums; "output" is the place of the one that
        moves, and "interaction" the largest error of the others, in percent of its step. An on/off actuator
        has no chatter; "switches" counts how often it goes on or off.
    relative : whether the plant states its minimum time, so that `slowness` is relative to it
    left_out : what the actuator rules out of the task, and is not among the cases
    variants : in words, for each value of the figure "variant"; empty for the plant itself
    """

    figures: Mapping[str, Array]
    minimum_time: Array
    relative: bool
    goals: Sequence[Goal] = ()
    channels: Channels = SINGLE
    left_out: Sequence[LeftOut] = ()
    variants: Sequence[str] = ("",)

    def __len__(self) -> int:
        return len(self.minimum_time)

    def column(self, name: str) -> Array:
        """One of the figures."""
        return self.figures[choice("figure", name, self.figures)]

    @property
    def chatter(self) -> Array:
        """The figure "chatter" of each case."""
        return self.figures["chatter"]

    @property
    def all_settled(self) -> bool:
        """Whether every case settled."""
        return bool(self.column("settled").all())

    @property
    def any_diverged(self) -> bool:
        """Whether any case diverged."""
        return bool(self.column("diverged").any())

    @property
    def kinds(self) -> list[Kind]:
        """Of its cases."""
        return [Kind(kind) for kind in np.unique(self.column("kind"))]

    def of(self, *kinds: Kind) -> "Score":
        """The cases of some kinds."""
        own = np.isin(self.column("kind"), kinds)
        return replace(
            self,
            figures={name: values[own] for name, values in self.figures.items()},
            minimum_time=self.minimum_time[own],
        )

    def _over(self, reduce: Callable[[Array], float], name: str, *kinds: Kind) -> float:
        """A figure over the cases of some kinds; NaN if there are none."""
        values = self.of(*kinds).column(name)
        return float(reduce(values)) if values.size else np.nan

    @property
    def settling_ratio(self) -> float:
        """The mean over the steps of settling time / minimum time; inf unless every case settled."""
        steps = self.of(Kind.STEP)
        if not len(steps):
            return np.nan
        return float(np.mean(steps.column("settling_time") / steps.minimum_time)) if self.all_settled else np.inf

    def mean(self, kind: Kind) -> float:
        """The natural figure of one kind: IAE for upsets, the following error for moves, and else settling."""
        if kind is Kind.STEP and self.relative:
            return self.settling_ratio
        return self._over(np.mean, NATURAL[kind], kind)

    @property
    def mean_cost(self) -> float:
        """By the task's `weights`; NaN if it has none."""
        return float(self.figures["cost"].mean()) if "cost" in self.figures else np.nan

    @property
    def slowness(self) -> float:
        """What controllers are ranked by: the `mean_cost`, or else the geometric mean of each kind's `mean`.

        It is inf unless every case settled.
        """
        means = [self.mean_cost] if "cost" in self.figures else [self.mean(kind) for kind in self.kinds]
        return math.prod(means) ** (1 / len(means)) if self.all_settled else np.inf

    @property
    def worst_overshoot(self) -> float:
        """Of steps and moves, in percent."""
        return self._over(np.max, "overshoot", Kind.STEP, Kind.MOVE)

    @property
    def worst_undershoot(self) -> float:
        """Likewise, of how far they go the wrong way."""
        return self._over(np.max, "undershoot", Kind.STEP, Kind.MOVE)

    @property
    def peak_errors(self) -> dict[str, float]:
        """For each disturbance that changes, the worst."""
        names = self.column("disturbance")
        return {str(name): float(self.column("peak_error")[names == name].max()) for name in np.unique(names) if name}

    def worst(self, goal: Goal) -> float:
        """A goal's largest figure, over the cases in which it counts."""
        return self._over(np.max, goal.name, *goal.kinds)

    @property
    def missed(self) -> list[Goal]:
        """The required goals that some case misses, or that no case tried."""
        return [goal for goal in self.goals if not self.worst(goal) <= goal.at_most]

    def summary(self) -> dict[str, float]:
        """The figures that a comparison shows."""
        moved = self.of(Kind.STEP, Kind.RETARGET, Kind.MOVE)
        offsets = np.abs(moved.column("steady_state_error") / moved.column("step"))
        found = {
            "cases": len(self),
            **{name: int(self.column(name).sum()) for name in ("settled", "diverged", "no_rule_fired")},
            "settling_ratio": self.settling_ratio,
            "mean_settling_time": self._over(np.mean, "settling_time", Kind.STEP, Kind.START),
            "worst_settling_time": self._over(np.max, "settling_time", Kind.STEP, Kind.START),
            "worst_overshoot": self.worst_overshoot,
            "worst_undershoot": self.worst_undershoot,
            "worst_offset": float(100 * offsets.max()) if offsets.size else np.nan,
            "worst_chatter": float(100 * self.chatter.max()),
            "mean_control_effort": float(self.column("control_effort").mean()),
            "mean_travel": float(self.column("travel").mean()),
        }
        if "cost" in self.figures:
            found["mean_cost"] = self.mean_cost
        if "switches" in self.figures:
            found["mean_switches"] = float(self.column("switches").mean())
        if "interaction" in self.figures and len(steps := self.of(Kind.STEP)):
            found["mean_iae_per_step"] = float(np.mean(steps.column("iae") / np.abs(steps.column("step"))))
            found["worst_interaction"] = float(steps.column("interaction").max())
        if Kind.UPSET in self.kinds:
            found |= {
                "mean_iae": self.mean(Kind.UPSET),
                "worst_peak_error": self._over(np.max, "peak_error", Kind.UPSET),
            }
        found |= {f"peak_error_{name}": peak for name, peak in self.peak_errors.items()}
        if Kind.MOVE in self.kinds:
            found["mean_following_error"] = self.mean(Kind.MOVE)
            found["worst_following_error"] = self._over(np.max, "peak_error", Kind.MOVE)
        return found | {f"worst_{goal.name}": self.worst(goal) for goal in self.goals}

    def _table(self) -> Mapping[str, float]:
        return self.summary()

    def _headline(self) -> str:
        parts = [f"{self.column('settled').sum()} of {len(self)} settled"]
        if Kind.STEP in self.kinds:
            parts.append(
                f"mean {self.settling_ratio:.3g} x the minimum time, worst overshoot {self.worst_overshoot:.3g}%"
            )
        parts += [f"mean {NATURAL[kind]} {self.mean(kind):.3g}" for kind in self.kinds if kind >= Kind.UPSET]
        if "cost" in self.figures:
            parts.append(f"mean cost {self.mean_cost:.4g}")
        parts += [f"without {part}" for part in self.left_out]
        return ", ".join(parts)


def judged(runs: Runs, kinds: Indices, bands: Array, figures: Sequence[Figure]) -> dict[str, Array]:
    """Some figures of each run, which include `diverged` and `settling_time`. A run that diverged has only inf."""
    found = runs.figures(figures, bands)
    if (is_upset := kinds == Kind.UPSET).any():
        recovered = runs.figures([recovery_time], bands)["recovery_time"]
        found["settling_time"] = np.where(is_upset, recovered, found["settling_time"])
    for name in found.keys() & {"overshoot", "undershoot"}:
        found[name] = np.where(np.isin(kinds, (Kind.STEP, Kind.MOVE)), found[name], 0.0)
    diverged = found.pop("diverged") > 0
    found = {name: np.where(diverged, np.inf, values) for name, values in found.items()}
    return found | {"diverged": diverged, "settled": np.isfinite(found["settling_time"])}


def _interaction(runs: Runs, cases: Cases) -> Array:
    peaks = np.nan_to_num(np.abs(runs.errors).max(axis=1), nan=np.inf, posinf=np.inf)
    held = np.where(cases.output[:, None] == runs.tracked, 0.0, peaks).max(axis=1)
    return 100 * np.divide(held, np.abs(cases.step), out=np.zeros(len(held)), where=cases.step != 0)


def _figures(problem: Problem, controller: Controller, cases: Cases, timing: Timing | None) -> dict[str, Array]:
    return _figures_of(problem, problem.run(controller, cases, timing), cases, controller.relays)


def _figures_of(problem: Problem, runs: Runs, cases: Cases, relays: Sequence[Relay]) -> dict[str, Array]:
    bands = problem.task.bands(cases.step)
    weights = problem.scales.command_weights
    switched = switched_inputs([*problem.relays, *relays])
    of_commands = runs.at_samples().figures([smooth_chatter(weights, switched), weighted(travel, weights)], bands)
    found = judged(runs, cases.kind, bands, [*STANDARD, peak_error, *(goal.figure for goal in problem.goals)])
    if switched:
        found |= runs.figures([switching(switched)], bands)
    if len(runs.tracked) > 1:
        found["interaction"] = _interaction(runs, cases)
    found |= {f"{STARTS}{name}": values for name, values in problem.starts(cases).items()}
    return found | {
        "kind": cases.kind,
        "variant": cases.variant,
        "output": cases.output,
        "start": problem.origins(cases)[np.arange(len(cases)), cases.output],
        "step": cases.step,
        "gain": cases.gain,
        "load": cases.load,
        "disturbance": cases.disturbance,
        "change": cases.change,
        "chatter": of_commands["chatter"] / problem.scales.command,
        "travel": of_commands["travel"],
        "no_rule_fired": np.bitwise_or.reduce(runs.status, axis=1) & Status.NO_RULE.value > 0,
    }


def joined(parts: Sequence[Mapping[str, Array]]) -> dict[str, Array]:
    """The figures of several batches of cases, in order."""
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def _score(problem: Problem, parts: Sequence[Mapping[str, Array]]) -> Score:
    figures = joined(parts)
    minimum_times = problem.minimum_times(figures["step"], figures["output"])
    relative = problem.knows_minimum_time
    return Score(
        figures, minimum_times, relative, problem.goals, problem.channels, problem.reach.left_out, problem.names
    )


def score_on(problem: Problem, controller: Controller, cases: Cases, timing: Timing | None = None) -> Score:
    """The controller's results on some cases."""
    return _score(problem, [_figures(problem, controller, cases, timing)])


def score_of(problem: Problem, runs: Runs, cases: Cases) -> Score:
    """The results of some runs that are known already."""
    return _score(problem, [_figures_of(problem, runs, cases, ())])


def held_out_cases(problem: Problem, n_cases: int, seed: int) -> Iterator[Cases]:
    """Those of `evaluate`, in batches that fit in memory."""
    rng = np.random.default_rng([whole("seed", seed, 0), Stream.HELD_OUT])
    at_once = max(_SAMPLES_AT_ONCE // problem.n_samples, 1)
    sizes = (min(at_once, n_cases - first) for first in range(0, whole("n_cases", n_cases), at_once))
    return (problem.draw(n, rng, Stream.HELD_OUT) for n in sizes)


@announced("scoring a controller")
def evaluate(
    plant: ProblemLike,
    controller: ControllerLike,
    task: Task,
    *,
    n_cases: int = 400,
    seed: int = 0,
    dt: float | None = None,
) -> Score:
    """Run held-out cases. One seed gives every controller the same cases, from a stream that design never uses.

    Parameters
    ----------
    plant : a `Plant` or a python-control system
    controller : a `Controller`, or a linear python-control system that acts on the error
    task : the cases to draw from
    n_cases, seed : how many, and the seed from which they are drawn
    dt : the sample time in seconds, needed only if plant and controller are both continuous

    Returns
    -------
    A `Score`, with the metrics of each case.

    Examples
    --------
    >>> import control
    >>> from fuzzyctl.controllers import PID
    >>> lag = control.tf(2, [5, 1])
    >>> pi = PID(2.0, 0.4, dt=0.1)
    >>> task = Task(steps=(1, 2), gain=(0.8, 1.2), duration=20)
    >>> score = evaluate(lag, pi, task, n_cases=20)
    >>> score.all_settled, round(score.worst_overshoot)
    (True, 0)
    """
    problem, controller = Problem.with_controller(plant, controller, task, dt)
    parts = held_out_cases(problem, n_cases, seed)
    return _score(problem, [_figures(problem, controller, cases, task.timing) for cases in parts])
