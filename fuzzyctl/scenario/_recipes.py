"""How each controller of a comparison is made: given, tuned, by a textbook rule, or distilled."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import takewhile
from typing import Annotated, NamedTuple, TypeAlias

import numpy as np
from pydantic import Field

from fuzzyctl import plugins
from fuzzyctl._checks import choice
from fuzzyctl.analysis import Score
from fuzzyctl.analysis.verdict import PROOF_WORK
from fuzzyctl.design import (
    MPC,
    Clusterer,
    Distillation,
    LinearRule,
    SearchSpace,
    Tunable,
    Tuned,
    distill,
    distill_one_step,
    tune,
)
from fuzzyctl.design.feedforward import feedforward_for, with_feedforward
from fuzzyctl.design.optimal_control import can_plan, planner_of
from fuzzyctl.design.textbook import TEXTBOOK, fit_fopdt
from fuzzyctl.design.trials import default_budget, forget_rounding
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.formats.validation import Table, construct
from fuzzyctl.fuzzy import FuzzySystem
from fuzzyctl.loop import Controller, FuzzyController, MultiFuzzyController
from fuzzyctl.loop.contracts import SafeCommand
from fuzzyctl.loop.parts import MultiLaw
from fuzzyctl.loop.simulation import ControllerLike, as_controller
from fuzzyctl.report.comparison import Origin
from fuzzyctl.scenario._job import Stages
from fuzzyctl.task import Task
from fuzzyctl.task.problem import Problem

Contender: TypeAlias = "ControllerLike | Tunable | SearchSpace"

_MOST_SCHEDULED = 3  # signals, which are as many as distillation tries
_MIMO_FORMS = {
    "PID": "One loop for each pair by the relative gain array, in cascade where an output is not tracked. ",
    "LinearRule": "One linear law on the same signals as the rules, started from LQR designs. ",
    "PDFLC": "Single-input rule modules: seven rules bend each tracked error, before a linear law on all signals. ",
}


@dataclass(frozen=True)
class Recipe:
    """How to make one controller: as `given`, or by tuning a `family`, or from a `teacher`."""

    origin: Origin
    about: str
    published: Mapping[str, float] = field(default_factory=dict)
    given: Controller | None = None
    family: Tunable | FuzzyController | SearchSpace | type[MPC] | None = None
    teacher: str = ""
    faithful: bool = False
    max_rules: int = 9
    clusterer: Clusterer | None = None
    safe_command: SafeCommand | None = None
    free: Sequence[str] = ("gains",)
    symmetric: bool = True
    prune: bool = False

    @property
    def is_yardstick(self) -> bool:
        """Whether it gives an optimiser, which is measured but not judged."""
        return self.family is MPC

    def finished(self, controller: Controller) -> Controller:
        """A controller that was made by it, with the safe command that it asks for."""
        return controller if self.safe_command is None else controller.replace(safe_command=self.safe_command)


def judged(recipes: Mapping[str, Recipe]) -> dict[str, Recipe]:
    """Those that get a verdict."""
    found = {name: recipe for name, recipe in recipes.items() if not recipe.is_yardstick}
    if not found or len(recipes) > len(found) + 1:
        raise FuzzyctlError(
            "MPC is a yardstick: name it once, beside a controller to judge, such as one distilled from it."
        )
    return found


def lineage(recipes: Mapping[str, Recipe]) -> list[str]:
    """The names of the students, their teachers and any yardstick, which take longest. If there are none, the first."""
    teachers = {recipe.teacher for recipe in recipes.values()}
    found = [name for name, recipe in recipes.items() if recipe.teacher or name in teachers or recipe.is_yardstick]
    return found or [*recipes][:1]


def linear_before(name: str, recipes: Mapping[str, Recipe]) -> str | None:
    """The first linear rule that is tuned before a recipe. A student starts from it."""
    earlier = takewhile(name.__ne__, recipes)
    return next((other for other in earlier if recipes[other].family is LinearRule), None)


_PLAIN = Recipe("tuned", "")


def for_plant(cls: type[Controller], settings: Mapping[str, object], problem: Problem) -> Controller:
    """A controller whose sample time, limits and operating point default to the plant's."""
    unset = getattr(cls, "__dataclass_fields__", {}).keys() - map(str.lower, settings)
    scales = problem.scales
    if scales.coupling and "bias" in unset and not issubclass(cls, MultiLaw):
        raise FuzzyctlError(f"a {cls.__name__} is for one input and one output (SISO); give a MultiPID, or tune one.")
    defaults = scales.coupling.setting if scales.coupling else scales.setting()
    return construct(cls, {key: value for key, value in defaults.items() if key in unset} | dict(settings))


def wired(system: FuzzySystem, wiring: Mapping[str, object], problem: Problem) -> Controller:
    """A bare fuzzy system as a controller of the problem's plant, with the measured disturbances that it reads."""
    cls = MultiFuzzyController if problem.scales.coupling else FuzzyController
    read = wiring.get("signals") or [variable.name for variable in system.inputs]
    measured = [name for name in problem.task.measured if isinstance(read, Sequence) and name in read]
    return for_plant(cls, {"system": system, "measured": measured, **wiring}, problem)


def family_named(name: str) -> Tunable:
    """A built-in or installed kind of controller that can be tuned."""
    family = plugins.find("controllers", name)
    if not (family is MPC or hasattr(family, "search_space")):
        raise FuzzyctlError(f"{name} cannot be tuned, because it has no search_space. Give its settings with type.")
    return family


def given(controller: Controller, problem: Problem) -> Recipe:
    """A controller as it is, with the plant's limits if it has none."""
    return Recipe("given", "As given.", given=problem.placed(controller))


def tuned(family: Tunable | SearchSpace | type[MPC], problem: Problem) -> Recipe:
    """The best of a family. One that does not suit the task says so now, before any long work."""
    if isinstance(family, type) and issubclass(family, MPC):
        planner_of(problem)
        return Recipe("tuned", "An optimiser.", family=MPC)
    if not isinstance(family, SearchSpace):
        family.search_space(problem.scales)
    form = _MIMO_FORMS.get(getattr(family, "__name__", ""), "") if problem.scales.coupling else ""
    return Recipe("tuned", f"{form}Tuned on the task.", family=family)


def distilled(teacher: str) -> Recipe:
    """A few rules from an earlier controller of the comparison."""
    return Recipe("distilled", f"Distilled from {teacher} and refined on the task.", teacher=teacher)


def textbook(name: str, problem: Problem) -> Recipe:
    """A PID by a tuning rule for a first-order plus dead time (FOPDT) model."""
    rule = TEXTBOOK[choice("textbook rule", name.upper(), TEXTBOOK)]
    if (model := fit_fopdt(problem)) is None:
        raise FuzzyctlError(f"{name} needs a plant that a first-order model with dead time fits, and none does.")
    about = (
        f"By {name.upper()}, for a gain of {model.gain:.3g}, a lag of {model.lag:.3g} s and a dead time of "
        f"{model.dead_time:.3g} s, which fit the task's most sensitive point."
    )
    pid = for_plant(plugins.find("controllers", "PID"), rule(model), problem)
    return Recipe("textbook", about, given=pid.placed(problem.plant))


def recipe_of(contender: Contender, problem: Problem) -> Recipe:
    """A class or a search space is tuned, and anything else is taken as it is."""
    if not isinstance(contender, type | SearchSpace):
        return given(as_controller(contender, problem.plant.dt), problem)
    if isinstance(contender, SearchSpace) or contender is MPC or hasattr(contender, "search_space"):
        return tuned(contender, problem)
    raise FuzzyctlError(f"{contender.__name__} cannot be tuned, because it has no search_space. Give an instance.")


def default_recipes(problem: Problem) -> dict[str, Recipe]:
    """PID, one linear rule, the teacher and its rules. A process loop also gets the rivals that an engineer tries.

    The teacher is an optimiser where the task has starts; and with weights or bounds on states, if it can plan those.
    """
    task = problem.task
    recipes = {"pid_tuned": tuned(family_named("PID"), problem)}
    if (task.upsets or task.setpoints or task.changing) and fit_fopdt(problem):
        recipes |= {f"pid_{name.lower()}": textbook(name, problem) for name in TEXTBOOK}
    scheduled = plugins.find("controllers", "ScheduledPID")
    is_constrained = task.weights or task.bounds.keys() & set(problem.plant.state_names)
    teacher, family = ("mpc", "MPC") if task.starts or (is_constrained and can_plan(problem)) else ("pd_flc", "PDFLC")
    n_scheduled = 1 if family == "MPC" and problem.scales.coupling else _MOST_SCHEDULED  # Each is a long search there.
    for place, signal in enumerate(problem.scales.scheduling_signals[:n_scheduled]):
        name = f"pid_scheduled_{place + 1}" if place else "pid_scheduled"
        recipes[name] = tuned(scheduled.search_space(problem.scales, signal), problem)
    recipes["linear_tuned"] = tuned(family_named("LinearRule"), problem)
    return recipes | {teacher: tuned(family_named(family), problem), "distilled": distilled(teacher)}


class DesignSettings(Table):
    """[design]: the effort and the filters that every controller gets."""

    budget: int | None = Field(default=None, ge=1, le=100_000_000)
    held_out: int = Field(default=400, ge=1, le=100_000)
    notches: int = Field(default=0, ge=0, le=16)
    reference_filter: bool = False
    margins: list[Annotated[float, Field(ge=0, lt=2)]] = Field(default=[], max_length=12)


class Designed(NamedTuple):
    """A controller, and what its design left behind."""

    controller: Controller
    evaluations: int = 0
    tuned: Tuned | None = None
    distillation: Distillation | None = None


Designs = Mapping[str, Callable[[], Designed]]  #: by name, each made when it is first asked for


@dataclass
class Designer:
    """Follows recipes, with the same budget and filters for each.

    Attributes
    ----------
    asked : the task as it was given, before the problem took in what is feasible and what a model adds
    step : the size of the single step, for controllers that are designed on that alone
    """

    problem: Problem
    asked: Task
    settings: DesignSettings
    step: float | None
    seed: int
    stage: Stages

    @property
    def budget(self) -> int:
        """Of every search. It falls if the plant's compiled copy is given up."""
        return self.settings.budget or default_budget(self.problem)

    @cached_property
    def _one_step(self) -> Problem:
        """The single step, on the plant as it is."""
        size = self.step
        assert size is not None
        task = self.asked.only(steps=(abs(size), abs(size)), directions=(int(np.sign(size)),), setpoints=None)
        task = replace(task, gain=(1, 1), load=0, noise=0, variants=(), vary={}, timing=None)
        return Problem(self.problem.plant, task)

    def _tune(
        self,
        name: str,
        family: Tunable | FuzzyController | SearchSpace | type[MPC],
        problem: Problem,
        design: DesignSettings,
        recipe: Recipe = _PLAIN,
    ) -> Tuned:
        forget_rounding(problem)
        return tune(
            problem,
            family,
            problem.task,
            free=recipe.free,
            symmetric=recipe.symmetric,
            prune=recipe.prune,
            notches=design.notches,
            reference_filter=design.reference_filter,
            seed=self.seed,
            budget=self.budget,
            progress=self.stage(name),
            strict=False,
        )

    def _distill(self, name: str, recipe: Recipe, teacher: Designed, linear: Tuned | None) -> Distillation:
        forget_rounding(self.problem)
        return distill(
            self.problem,
            teacher.controller,
            self.problem.task,
            max_rules=recipe.max_rules,
            faithful=recipe.faithful,
            clusterer=recipe.clusterer,
            n_cases=self.settings.held_out,
            seed=self.seed,
            budget=self.budget,
            progress=self.stage(name),
            strict=False,
            linear=linear if teacher.tuned else None,  # A given teacher may have other filters.
            contrast=True,
            proof_work=PROOF_WORK,
        )

    def _make(self, name: str, recipes: Mapping[str, Recipe], designs: Designs) -> Designed:
        recipe = recipes[name]
        if recipe.given is not None:
            is_textbook = recipe.origin == "textbook"
            return Designed(with_feedforward(self.problem, recipe.given, self.seed) if is_textbook else recipe.given)
        if recipe.teacher:
            linear = linear_before(name, recipes)
            done = self._distill(name, recipe, designs[recipe.teacher](), designs[linear]().tuned if linear else None)
            return Designed(done.controller, done.evaluations, distillation=done)
        assert recipe.family is not None
        if recipe.origin == "one step":
            assert self.step and hasattr(recipe.family, "search_space")
            # The paper's rules read only e and de, so its teacher must do with those.
            space = recipe.family.search_space(replace(self._one_step.scales, signals=("e", "de")))
            tuned = self._tune(name, space, self._one_step, DesignSettings())
            rules = distill_one_step(self.problem.plant, tuned.controller, self.step)
            return Designed(rules, tuned.evaluations)
        tuned = self._tune(name, recipe.family, self.problem, self.settings, recipe)
        return Designed(tuned.controller, tuned.evaluations, tuned)

    def prepare(self, recipes: Mapping[str, Recipe]) -> None:
        """Design the feedforward, if any of the recipes shares it."""
        is_shared = any(recipe.origin in ("tuned", "textbook", "distilled") for recipe in judged(recipes).values())
        if is_shared and self.problem.task.measured:
            self.stage("feedforward")
            feedforward_for(self.problem, self.seed)

    def make(self, name: str, recipes: Mapping[str, Recipe], designs: Designs) -> Designed:
        """Follow one of some recipes. It depends only on those of the `designs` that it asks for."""
        done = self._make(name, recipes, designs)
        return done._replace(controller=recipes[name].finished(done.controller))

    def linear_for_one_step(self, name: str) -> Designed:
        """One linear rule, tuned on the single step alone."""
        tuned = self._tune(name, LinearRule, self._one_step, self.settings)
        return Designed(tuned.controller, tuned.evaluations)

    def margin_trade_off(self, recipe: Recipe, teacher: Controller) -> dict[float, tuple[Score, Score]]:
        """The scores of the linear rule and of the distilled rules, designed again for each of the `margins`."""
        found = {}
        for margin in sorted(self.settings.margins):
            scores = distill(
                self.problem,
                teacher,
                replace(self.problem.task, margin=margin),
                max_rules=recipe.max_rules,
                n_cases=self.settings.held_out,
                seed=self.seed,
                budget=self.budget,
                progress=self.stage(f"margin {margin:g}"),
                strict=False,
                proof_work=0,
            ).scores
            found[margin] = scores["linear"], scores["refined"]
        return found
