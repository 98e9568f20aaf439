"""One tuner for every controller."""

import math
import warnings
from dataclasses import dataclass, replace

from fuzzyctl._display import Displayed, margin
from fuzzyctl._jit import one_thread
from fuzzyctl.analysis import Case
from fuzzyctl.analysis.robustness import least_disk
from fuzzyctl.analysis.worst_case_search import worst_cases
from fuzzyctl.design._cost import Objective, task_objective
from fuzzyctl.design._filtering import starting_filters, with_filters
from fuzzyctl.design._repair import REPAIR_SHARE, repaired
from fuzzyctl.design._search import Found, search, workshop
from fuzzyctl.design._space import SearchSpace, Tunable, gain_space
from fuzzyctl.errors import FuzzyctlError, MarginWarning, ModelWarning, NoiseWarning, UnstableError
from fuzzyctl.identify import LearntPlant
from fuzzyctl.loop import Controller, FuzzyController
from fuzzyctl.loop.parallel import Progress
from fuzzyctl.task import Task
from fuzzyctl.task.problem import Problem, ProblemLike


@dataclass(frozen=True, repr=False)
class Tuned(Displayed):
    """A tuned controller, the least cost on the design cases, and how many candidates were simulated.

    `disk` is its least disk margin on the plant and its listed variants; NaN if one of them cannot be linearised.
    """

    controller: Controller
    cost: float
    evaluations: int
    disk: float = math.nan

    def _headline(self) -> str:
        return f"{type(self.controller).__name__}, cost {self.cost:.3g}, disk margin {margin(self.disk)}"

    def _table(self) -> dict[str, object]:
        return vars(self)


def default_budget(problem: Problem) -> int:
    """How many candidates the built-in controllers get."""
    return workshop(problem).effort().budget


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
        warnings.warn(message, NoiseWarning, stacklevel=4)


def handed_over(problem: Problem, controller: Controller, strict: bool) -> float:
    """The controller's least disk margin. If `strict`, an unstable loop is an error, and other faults warn."""
    disk, wanted = least_disk(problem, controller), problem.task.margin
    if strict and isinstance(plant := problem.plant, LearntPlant) and plant.quality and not plant.quality.passed:
        message = f"the plant's model failed its own validation. {' '.join(plant.quality.faults)}"
        warnings.warn(message, ModelWarning, stacklevel=3)
    if strict and disk == 0:
        raise UnstableError(
            "design found no controller whose loop is stable at rest. Give it a larger budget, notches for a "
            "resonance, or a shorter sample time. With strict=False you get its best try."
        )
    if strict and disk < wanted:
        message = f"design reached a disk margin of {disk:.3f}, and the task asks for {wanted:g}."
        warnings.warn(
            f"{message} If this plant cannot have more, lower the task's margin.", MarginWarning, stacklevel=3
        )
    return disk


@one_thread()
def tune(
    plant: ProblemLike,
    family: Tunable | FuzzyController | SearchSpace,
    task: Task,
    *,
    notches: int = 0,
    reference_filter: bool = False,
    seed: int = 0,
    budget: int | None = None,
    progress: Progress | None = None,
    strict: bool = True,
    dt: float | None = None,
) -> Tuned:
    """Find the controller of a family that does the task best, with the task's margin.

    If it then fails in the task's worst case, it is refined on that, up to three times.

    Parameters
    ----------
    family : a controller class with a `search_space(scales)` class method, such as `PID` or `LinearRule`; a
        `FuzzyController`, whose gains are tuned; or a `SearchSpace`
    notches, reference_filter : how many notches to put on the command, and whether to put a low-pass filter on the
        reference. They are tuned with the controller, which comes back as a `Filtered`.
    budget : about the most candidates to simulate; the search ends sooner once it stops improving.
        By default 40,000, or fewer if the runs are long or the plant cannot be compiled.
    progress : called now and then with the share of the budget spent
    strict : raise `UnstableError` if the best loop is unstable, and give a `MarginWarning` if it misses the margin
    dt : the sample time in seconds, for a continuous python-control system
    """
    problem = Problem.of(plant, task, dt, [family])
    warn_of_noise(problem, strict)
    space = with_filters(
        space_of(family, problem), starting_filters(problem, notches, reference_filter), problem.plant.dt
    )
    searches = [search(problem, space, task_objective(problem), seed, budget, progress)]
    controller, vector, cost, _ = searches[0]

    def refine(around: SearchSpace, objective: Objective) -> Found:
        searches.append(
            search(problem, around, objective, seed, math.ceil(REPAIR_SHARE * (budget or default_budget(problem))))
        )
        return searches[-1]

    def counterexample_to(law: Controller) -> Case | None:
        return case if (case := worst_cases(problem, law).case).finding else None

    controller = repaired(problem, controller, replace(space, starts=[vector]), refine, counterexample_to)
    evaluations = sum(found.evaluations for found in searches)
    return Tuned(controller, cost, evaluations, handed_over(problem, controller, strict))
