"""One tuner for every controller."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from fuzzyctl._checks import finite_array, whole
from fuzzyctl._display import Displayed, margin
from fuzzyctl._jit import Array, one_thread
from fuzzyctl._notices import announced, warn
from fuzzyctl.analysis.robustness import least_disk
from fuzzyctl.design._cost import Objective
from fuzzyctl.design._filtering import starting_filters
from fuzzyctl.design._own_controller import free_names, tune_own, unless_beaten
from fuzzyctl.design._search import search
from fuzzyctl.design._space import SearchSpace, Tunable, gain_space
from fuzzyctl.design._stages import best_member
from fuzzyctl.design.feedforward import feedforward_for
from fuzzyctl.design.mpc import MPC
from fuzzyctl.errors import FuzzyctlError, MarginWarning, ModelWarning, NoiseWarning, UnstableError
from fuzzyctl.formula import Memory, Value, apply, where
from fuzzyctl.identify import LearntPlant
from fuzzyctl.loop import Controller, FuzzyController
from fuzzyctl.loop.named_values import unheld
from fuzzyctl.loop.parallel import Progress
from fuzzyctl.loop.parts import Sample
from fuzzyctl.loop.simulation import PlantLike, sampled_plant
from fuzzyctl.task import Task
from fuzzyctl.task.cases import Cases, Kind, Stimulus
from fuzzyctl.task.problem import Problem, ProblemLike

_SCATTERED = 800  # starts of `tune_tracking`


@dataclass(frozen=True, repr=False)
class Tuned(Displayed):
    """A tuned controller, the least cost on the design cases, and how many candidates were simulated.

    `disk` is its least disk margin on the plant and its listed variants; NaN if one of them cannot be linearised.
    `changes` has a line for each gain, set and rule in which a given `FuzzyController` now differs.
    """

    controller: Controller
    cost: float
    evaluations: int
    disk: float = math.nan
    changes: tuple[str, ...] = ()

    def _headline(self) -> str:
        return f"{type(self.controller).__name__}, cost {self.cost:.3g}, disk margin {margin(self.disk)}"

    def _table(self) -> dict[str, object]:
        return vars(self)


def space_of(family: Tunable | FuzzyController | SearchSpace, problem: Problem) -> SearchSpace:
    """Any kind of family as a search space."""
    if isinstance(family, SearchSpace):
        return family
    if isinstance(family, FuzzyController):
        return gain_space(family, problem.scales)
    if not hasattr(family, "search_space"):
        raise FuzzyctlError(f"{family!r} cannot be tuned: it needs a class method search_space(scales).")
    return family.search_space(problem.scales)


def warn_of_noise(problem: Problem, strict: bool) -> None:
    """Before any long work, name noise that exceeds the band. If no loop could filter it out, that is an error."""
    if (message := problem.noise_warning) and strict:
        warn(message, NoiseWarning)


def handed_over(problem: Problem, controller: Controller, strict: bool) -> float:
    """The controller's least disk margin. If `strict`, an unstable loop is an error, and other faults warn."""
    disk = least_disk(problem, controller)
    wanted = problem.task.margin
    if (
        strict
        and isinstance(plant := unheld(problem.plant), LearntPlant)
        and plant.quality
        and not plant.quality.passed
    ):
        message = f"the plant's model failed its own validation. {' '.join(plant.quality.faults)}"
        warn(message, ModelWarning)
    if strict and disk == 0:
        raise UnstableError(
            "design found no controller whose loop is stable at rest. Give it a larger budget, notches for a "
            "resonance, or a shorter sample time. With strict=False you get its best try."
        )
    if strict and disk < wanted:
        message = f"design reached a disk margin of {disk:.3f}, and the task asks for {wanted:g}."
        warn(f"{message} If this plant cannot have more, lower the task's margin.", MarginWarning)
    return disk


@announced("tuning a controller")
@one_thread()
def tune(
    plant: ProblemLike,
    family: Tunable | FuzzyController | SearchSpace | type[MPC],
    task: Task,
    *,
    free: str | Iterable[str] = ("gains",),
    symmetric: bool = True,
    prune: bool = False,
    notches: int = 0,
    reference_filter: bool = False,
    seed: int = 0,
    budget: int | None = None,
    progress: Progress | None = None,
    strict: bool = True,
    dt: float | None = None,
) -> Tuned:
    """Find the controller of a family that does the task best, with the task's margin.

    If it then fails in the task's worst case, it is refined on that, up to three times. Where the task has
    measured disturbances, it comes back as a `Filtered`, with the feedforward that every family gets.

    Parameters
    ----------
    plant : a `Plant`, or a python-control system
    family : a controller class with a `search_space(scales)` class method, such as `PID` or `LinearRule`; a
        `FuzzyController`, which never comes back worse; a `SearchSpace`; or `MPC`, which takes the task's cost as it is
    task : what the controller must do
    free : what to tune of a `FuzzyController`: "gains", and any name that `tune_system` takes, such as "sets",
        "rules" and "weights". The gains come first, and a second search then moves all that is free. Each search
        gets the budget, and its winner is kept only if it is better.
    symmetric : whether sets and rules that mirror each other go on doing so
    prune : drop rules that leave no gap, and together raise the cost by under 1%
    notches, reference_filter : how many notches to put on each command, and whether to put a low-pass filter on each
        reference. They are tuned with the controller, which comes back as a `Filtered`.
    seed : of the cases and of the search; the same seed gives the same controller
    budget : about the most candidates to simulate; the search ends sooner once it stops improving.
        By default 40,000, or fewer if the runs are long or the plant cannot be compiled. Rules that schedule a PID
        start from the tuned PID, and take about a third more.
    progress : called now and then with the share of the budget spent
    strict : raise `UnstableError` if the best loop is unstable, and give a `MarginWarning` if it misses the margin
    dt : the sample time in seconds, for a continuous python-control system

    Returns
    -------
    Tuned
        The `controller`, with its cost and its least disk margin.

    Examples
    --------
    >>> from fuzzyctl.controllers import PID
    >>> from fuzzyctl.plants import HDDServo
    >>> tuned = tune(HDDServo(), PID, Task(steps=(1, 10), duration=0.01), budget=1000)
    >>> tuned.disk >= 0.5
    True
    """
    problem = Problem.of(plant, task, dt, [family])
    warn_of_noise(problem, strict)
    if isinstance(family, type) and issubclass(family, MPC):
        return Tuned(family.of(problem), math.nan, 0)
    filters = starting_filters(problem, notches, reference_filter)
    changes: tuple[str, ...] = ()
    if isinstance(family, FuzzyController):
        names = free_names(family, free)
        filters = filters._replace(feedforward=feedforward_for(problem, seed))
        found, changes = tune_own(
            problem,
            family,
            filters,
            free=names,
            symmetric=symmetric,
            prune=prune,
            seed=seed,
            budget=budget,
            progress=progress,
        )
    else:
        if free not in ("gains", ("gains",), ["gains"]) or prune:
            raise FuzzyctlError("free and prune need a FuzzyController, such as FuzzyPID(dt=...), and not a family.")
        own = space_of(family, problem)
        filters = filters._replace(feedforward=feedforward_for(problem, seed))
        found = best_member(problem, own, filters, seed, budget, progress)
        if own is family and np.size(own.starts) == np.shape(own.starts)[-1]:
            vector = np.ravel(own.starts).astype(float)
            found = unless_beaten(problem, filters.around(own.build(vector)), vector, found, seed)
    disk = handed_over(problem, found.controller, strict)
    return Tuned(found.controller, found.cost, found.evaluations, disk, changes)


@dataclass(frozen=True, eq=False, kw_only=True)
class _Given(Stimulus):
    """A reference that is given sample by sample."""

    kind = Kind.MOVE
    path: Array

    def reference(self, cases: Cases, t: Array) -> Array:
        return self.path[None]


def tune_tracking(
    plant: PlantLike,
    family: Tunable | FuzzyController | SearchSpace,
    references: ArrayLike,
    *,
    scored: slice = slice(None),
    seed: int = 0,
    budget: int | None = None,
    progress: Progress | None = None,
    dt: float | None = None,
) -> Tuned:
    """As `tune`, but the cost is the RMS tracking error on given reference signals, with no margin.

    Parameters
    ----------
    references : (runs, samples), in the output's units
    scored : the samples that count

    Returns
    -------
    Tuned
        The `controller`, and its RMSE as the `cost`.
    """
    rows = np.atleast_2d(finite_array("references", references))
    plant = sampled_plant(plant, dt, [family])
    size = 0.1 * float(np.ptp(rows)) or 1.0
    n_samples = rows.shape[1]
    problem = Problem(plant, Task(steps=(size, size), duration=(n_samples - 1) * plant.dt, directions=(1,)))
    cases = Cases.of(n_samples, np.array([_Given(path=row - problem.scales.origin) for row in rows]))
    first, last, _ = scored.indices(n_samples)

    def rmse(now: Sample, past: Memory) -> Value:
        return apply("sqrt", past.total(where((now.k >= first) & (now.k < last), now.error**2, 0.0)) / (last - first))

    objective = Objective((rmse,), lambda _: lambda found: found["rmse"], lambda n, rng: cases, True, 0.0, None)
    space = space_of(family, problem)
    if hasattr(family, "search_space"):
        # One probing step says little about a plant that is far from linear, so starts are also scattered widely.
        starts = np.atleast_2d(space.starts)
        scattered = np.resize(starts, (_SCATTERED, starts.shape[1]))
        scattered = scattered + 3 * np.random.default_rng(whole("seed", seed, 0)).standard_normal(scattered.shape)
        space = replace(space, starts=np.vstack([starts, scattered]))
    found = search(problem, space, objective, seed, budget, progress)
    return Tuned(found.controller, found.cost, found.evaluations)
