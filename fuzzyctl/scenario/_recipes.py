"""How each controller of a comparison is made: given, tuned, by a textbook rule, or distilled."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np

from fuzzyctl import plugins
from fuzzyctl._checks import choice
from fuzzyctl.design import Clusterer, SearchSpace, Tunable
from fuzzyctl.design.textbook import TEXTBOOK, fit_fopdt
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.formats.validation import construct
from fuzzyctl.fuzzy import FuzzySystem
from fuzzyctl.loop import Controller, FuzzyController, MultiFuzzyController
from fuzzyctl.loop.contracts import SafeCommand
from fuzzyctl.loop.parts import MultiLaw
from fuzzyctl.loop.simulation import ControllerLike, as_controller
from fuzzyctl.report.comparison import Origin
from fuzzyctl.task.problem import Problem

Contender: TypeAlias = "ControllerLike | Tunable | SearchSpace"

_MIMO_FORMS = {
    "PID": "One loop for each pair by the relative gain array, in cascade where there is a sensor to spare. ",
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
    family: Tunable | FuzzyController | SearchSpace | None = None
    teacher: str = ""
    max_rules: int = 9
    clusterer: Clusterer | None = None
    safe_command: SafeCommand | None = None

    def finished(self, controller: Controller) -> Controller:
        """A controller that was made by it, with the safe command that it asks for."""
        return controller if self.safe_command is None else controller.replace(safe_command=self.safe_command)


def for_plant(cls: type[Controller], settings: Mapping[str, object], problem: Problem) -> Controller:
    """A controller whose sample time, limits and operating point default to the plant's."""
    unset = getattr(cls, "__dataclass_fields__", {}).keys() - map(str.lower, settings)
    scales = problem.scales
    if scales.coupling and "bias" in unset and not issubclass(cls, MultiLaw):
        raise FuzzyctlError(f"a {cls.__name__} is for one input and one output; give a MultiPID, or tune one.")
    defaults = scales.coupling.setting if scales.coupling else scales.setting()
    return construct(cls, {key: value for key, value in defaults.items() if key in unset} | dict(settings))


def wired(system: FuzzySystem, wiring: Mapping[str, object], problem: Problem) -> Controller:
    """A bare fuzzy system as a controller of the problem's plant."""
    cls = MultiFuzzyController if problem.scales.coupling else FuzzyController
    return for_plant(cls, {"system": system, **wiring}, problem)


def family_named(name: str) -> Tunable:
    """A built-in or installed kind of controller that can be tuned."""
    family = plugins.find("controllers", name)
    if not hasattr(family, "search_space"):
        raise FuzzyctlError(f"{name} cannot be tuned, because it has no search_space. Give its settings with type.")
    return family


def given(controller: Controller, problem: Problem) -> Recipe:
    """A controller as it is, with the plant's limits if it has none."""
    return Recipe("given", "As given.", given=problem.placed(controller))


def tuned(family: Tunable | SearchSpace, problem: Problem) -> Recipe:
    """The best of a family. One that does not suit the task says so now, before any long work."""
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
    if isinstance(contender, SearchSpace) or hasattr(contender, "search_space"):
        return tuned(contender, problem)
    raise FuzzyctlError(f"{contender.__name__} cannot be tuned, because it has no search_space. Give an instance.")


def default_recipes(problem: Problem) -> dict[str, Recipe]:
    """PID, one linear rule, the teacher and its rules. A process loop also gets the rivals that an engineer tries."""
    task = problem.task
    recipes = {"pid_tuned": tuned(family_named("PID"), problem)}
    if (task.upsets or task.setpoints) and fit_fopdt(problem):
        recipes |= {f"pid_{name.lower()}": textbook(name, problem) for name in TEXTBOOK}
    if task.setpoints and not np.allclose([gain for _, gain in problem.scales.schedule], 1, rtol=0.01):
        recipes["pid_scheduled"] = tuned(family_named("ScheduledPID"), problem)
    return recipes | {
        "linear_tuned": tuned(family_named("LinearRule"), problem),
        "pd_flc": tuned(family_named("PDFLC"), problem),
        "distilled": distilled("pd_flc"),
    }
