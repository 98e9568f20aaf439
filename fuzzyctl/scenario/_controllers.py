"""The [controllers.NAME] tables of a scenario: each says how one controller is made."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import ConfigDict, Field

from fuzzyctl import plugins
from fuzzyctl._checks import choice
from fuzzyctl.design import TEXTBOOK, Clusterer, Tunable, process_model
from fuzzyctl.errors import FuzzyctlError, unknown
from fuzzyctl.formats import Table, construct, load, naming, validated
from fuzzyctl.fuzzy import FuzzySystem
from fuzzyctl.loop import Controller, FuzzyController, LTIController, MultiFuzzyController
from fuzzyctl.loop.contracts import SafeCommand, checked_safe_command
from fuzzyctl.loop.parts import MultiLaw
from fuzzyctl.report.comparison import Origin
from fuzzyctl.scenario._job import check_names
from fuzzyctl.scenario._plants import TransferFunction
from fuzzyctl.scenario._settings import read_clusterer, split_type
from fuzzyctl.task.problem import Problem

_ON_SEVERAL_CHANNELS = {
    "PID": "One loop for each pair by the relative gain array, in cascade where there is a sensor to spare. ",
    "LinearRule": "One linear law on the same signals as the rules, started from LQR designs. ",
    "PDFLC": "Single-input rule modules: seven rules bend each tracked error, before a linear law on all signals. ",
}


def _default_tables(problem: Problem) -> dict[str, dict[str, Any]]:
    """The controllers of a file that names none. A process loop also gets the rivals that an engineer would try."""
    task, tables = problem.task, {"pid_tuned": {"tune": "PID"}}
    if (task.upsets or task.setpoints) and process_model(problem):
        tables |= {f"pid_{name.lower()}": {"textbook": name} for name in TEXTBOOK}
    if task.setpoints and not np.allclose([gain for _, gain in problem.scales.schedule], 1, rtol=0.01):
        tables["pid_scheduled"] = {"tune": "ScheduledPID"}
    return tables | {
        "linear_tuned": {"tune": "LinearRule"},
        "pd_flc": {"tune": "PDFLC"},
        "distilled": {"distill": "pd_flc"},
    }


@dataclass(frozen=True)
class Recipe:
    """How to make one controller: as `given`, or by tuning a `family`, or from a `teacher`."""

    origin: Origin
    about: str
    published: Mapping[str, float] = field(default_factory=dict)
    given: Controller | None = None
    family: Tunable | FuzzyController | None = None
    teacher: str = ""
    max_rules: int = 9
    clusterer: Clusterer | None = None
    safe_command: SafeCommand | None = None

    def finished(self, controller: Controller) -> Controller:
        """A controller that was made by it, with the safe command that its table asks for."""
        return controller if self.safe_command is None else controller.replace(safe_command=self.safe_command)


class _Published(Table):
    rules: int | None = None
    rmse: float | None = None
    settling_time: float | None = None
    overshoot: float | None = None


class _Common(Table):
    model_config = ConfigDict(extra="allow")
    about: str = ""
    published: _Published = _Published()
    safe_command: object = None


class _Tune(Table):
    tune: str


class _Distill(Table):
    distill: str
    max_rules: int = Field(default=9, ge=1, le=64)
    clusterer: dict[str, Any] | None = None


class _Textbook(Table):
    textbook: str


class _OneStep(Table):
    distill_one_step: str


class _File(Table):
    model_config = ConfigDict(extra="allow")
    file: str


class _TransferFunctionController(TransferFunction):
    method: str = "zoh"


def _family(name: str) -> Tunable:
    family = plugins.find("controllers", name)
    if not hasattr(family, "search_space"):
        raise FuzzyctlError(f"{name} cannot be tuned, because it has no search_space. Give its settings with type.")
    return family


def _placed(cls: type[Controller], settings: dict[str, Any], problem: Problem) -> Controller:
    """A controller whose sample time, limits and operating point default to the plant's."""
    unset = getattr(cls, "__dataclass_fields__", {}).keys() - map(str.lower, settings)
    scales = problem.scales
    if scales.coupling and "bias" in unset and not issubclass(cls, MultiLaw):
        raise FuzzyctlError(f"a {cls.__name__} is for one input and one output; give a MultiPID, or tune one.")
    placing = scales.coupling.setting if scales.coupling else scales.setting()
    return construct(cls, {key: value for key, value in placing.items() if key in unset} | settings)


def _with_loops(settings: dict[str, Any], dt: float) -> dict[str, Any]:
    """Each table among the `loops` of a `MultiPID` is a PID's."""
    tables = settings.get("loops")
    if not (isinstance(tables, list) and all(isinstance(table, dict) for table in tables)):
        return settings
    with naming("loops"):
        return settings | {"loops": [construct(plugins.find("controllers", "PID"), {"dt": dt} | own) for own in tables]}


def wired(system: FuzzySystem, wiring: Mapping[str, object], problem: Problem) -> Controller:
    """A bare fuzzy system as a controller of the problem's plant."""
    cls = MultiFuzzyController if problem.scales.coupling else FuzzyController
    return _placed(cls, {"system": system, **wiring}, problem)


def _given(settings: dict[str, Any], problem: Problem, folder: Path) -> Controller:
    plant = problem.plant
    if "file" in map(str.lower, settings):
        table = validated(_File, settings)
        found, wiring = load(folder / table.file), table.model_extra or {}
        if isinstance(found, FuzzySystem):
            return wired(found, wiring, problem)
        if not isinstance(found, Controller) or wiring:
            raise FuzzyctlError("the file must hold a fuzzy system, or else a controller, which takes no other keys.")
        return found
    kind, settings = split_type(settings)
    if kind.lower() == "transfer_function":
        given = validated(_TransferFunctionController, settings)
        return LTIController.from_control(given.system(), dt=plant.dt, limits=plant.input_limits, method=given.method)
    cls = plugins.find("controllers", kind)
    if not issubclass(cls, Controller):
        raise FuzzyctlError(f'{kind} has no settings to give; write tune = "{kind}".')
    return _placed(cls, _with_loops(settings, plant.dt), problem)


def _by_the_book(name: str, about: str, problem: Problem) -> Recipe:
    rule, model = TEXTBOOK[choice("textbook rule", name.upper(), TEXTBOOK)], process_model(problem)
    if model is None:
        raise FuzzyctlError(f"{name} needs a plant that a first-order model with dead time fits, and none does.")
    about = about or (
        f"By {name.upper()}, for a gain of {model.gain:.3g}, a lag of {model.lag:.3g} s and a dead time of "
        f"{model.dead_time:.3g} s, which fit the task's most sensitive point."
    )
    pid = _placed(plugins.find("controllers", "PID"), dict(rule(model)), problem)
    return Recipe("textbook", about, given=pid.placed(problem.plant))


def _recipe(table: Mapping[str, Any], earlier: list[str], problem: Problem, folder: Path) -> Recipe:
    common = validated(_Common, table)
    settings, published = dict(common.model_extra or {}), common.published.model_dump(exclude_none=True)
    keys = {key.lower() for key in settings}
    if "file" in keys and isinstance(settings.get("tune"), bool) and settings.pop("tune"):
        if not isinstance(law := _given(settings, problem, folder), FuzzyController):
            raise FuzzyctlError("tune = true needs a file with a fuzzy system or a FuzzyController.")
        return Recipe("tuned", common.about or "The file's rules, with gains tuned on the task.", published, family=law)
    if "tune" in keys and "file" not in keys:
        name = validated(_Tune, settings).tune
        family, on_several = _family(name), _ON_SEVERAL_CHANNELS.get(name, "") if problem.scales.coupling else ""
        family.search_space(problem.scales)  # One that does not suit the task says so before any long work.
        return Recipe("tuned", common.about or f"{on_several}Tuned on the task.", published, family=family)
    if "distill" in keys:
        how = validated(_Distill, settings)
        if how.distill not in earlier:
            raise FuzzyctlError(f"{unknown('teacher', how.distill, earlier)} A teacher must stand above its student.")
        about = common.about or f"Distilled from {how.distill} and refined on the task."
        clusterer = None if how.clusterer is None else read_clusterer(how.clusterer)
        return Recipe("distilled", about, published, teacher=how.distill, max_rules=how.max_rules, clusterer=clusterer)
    if "distill_one_step" in keys:
        if problem.scales.coupling:
            raise FuzzyctlError("distill_one_step is for a plant with one input and one output; use distill.")
        family = _family(validated(_OneStep, settings).distill_one_step)
        return Recipe("one step", common.about or "Fitted to one step response.", published, family=family)
    if "textbook" in keys:
        return _by_the_book(validated(_Textbook, settings).textbook, common.about, problem)
    if not keys & {"type", "file"}:
        raise FuzzyctlError("it needs one of the keys tune, distill, distill_one_step, textbook, type or file.")
    controller = _given(settings, problem, folder)
    problem.check(controller)
    controller = controller.placed(problem.plant)
    return Recipe("given", common.about or "As given.", published, given=controller)


def _with_safe_command(recipe: Recipe, table: Mapping[str, object], problem: Problem) -> Recipe:
    if (given := validated(_Common, table).safe_command) is None:
        return recipe
    recipe = replace(recipe, safe_command=checked_safe_command(given, problem.plant.n_inputs))
    return recipe if recipe.given is None else replace(recipe, given=recipe.finished(recipe.given))


def read_recipes(tables: Mapping[str, Mapping[str, Any]], problem: Problem, folder: Path) -> dict[str, Recipe]:
    """Check every table. Files are relative to `folder`."""
    recipes: dict[str, Recipe] = {}
    for name, table in (tables or _default_tables(problem)).items():
        with naming(f"[controllers.{name}]"):
            check_names([*recipes, name])
            recipes[name] = _with_safe_command(_recipe(table, list(recipes), problem, folder), table, problem)
    return recipes
