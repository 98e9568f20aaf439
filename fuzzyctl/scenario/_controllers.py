"""The [controllers.NAME] tables of a scenario: each says how one controller is made."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from pydantic import ConfigDict, Field

from fuzzyctl import plugins
from fuzzyctl.errors import FuzzyctlError, unknown
from fuzzyctl.formats import load
from fuzzyctl.formats.files import naming
from fuzzyctl.formats.validation import Table, construct, validated
from fuzzyctl.fuzzy import FuzzySystem
from fuzzyctl.fuzzy.freedoms import checked_names, names_in
from fuzzyctl.loop import Controller, FuzzyController, LTIController
from fuzzyctl.loop.contracts import checked_safe_command
from fuzzyctl.scenario._job import check_names
from fuzzyctl.scenario._plants import TransferFunction
from fuzzyctl.scenario._recipes import Recipe, distilled, family_named, for_plant, given, textbook, tuned, wired
from fuzzyctl.scenario._settings import read_clusterer, split_type
from fuzzyctl.task.problem import Problem


class _QuotedFigures(Table):
    rules: int | None = None
    rmse: float | None = None
    settling_time: float | None = None
    overshoot: float | None = None


class _ControllerTable(Table):
    model_config = ConfigDict(extra="allow")
    about: str = ""
    published: _QuotedFigures = _QuotedFigures()
    safe_command: object = None


class _Tune(Table):
    tune: str


class _Free(Table):
    free: list[str] = Field(default=["gains"], min_length=1)
    symmetric: bool = True
    prune: bool = False


class _Distill(Table):
    distill: str
    max_rules: int = Field(default=9, ge=1, le=64)
    clusterer: dict[str, object] | None = None
    faithful: bool = False


class _Textbook(Table):
    textbook: str


class _OneStep(Table):
    distill_one_step: str


class _FromFile(Table):
    model_config = ConfigDict(extra="allow")
    file: str


class _TransferFunctionController(TransferFunction):
    method: str = "zoh"


def _with_loops(settings: dict[str, object], dt: float) -> dict[str, object]:
    """Each table among the `loops` of a `MultiPID` is a PID's, or with `points` a `ScheduledPID`'s."""
    tables = settings.get("loops")
    if not (isinstance(tables, list) and all(isinstance(table, dict) for table in tables)):
        return settings
    kinds = (plugins.find("controllers", "ScheduledPID" if "points" in own else "PID") for own in tables)
    with naming("loops"):
        loops = [construct(kind, {"dt": dt} | own) for kind, own in zip(kinds, tables, strict=True)]
    return settings | {"loops": loops}


def _controller(settings: dict[str, object], problem: Problem, folder: Path) -> Controller:
    plant = problem.plant
    if "file" in map(str.lower, settings):
        table = validated(_FromFile, settings)
        found = load(folder / table.file)
        wiring = table.model_extra or {}
        if isinstance(found, FuzzySystem):
            return wired(found, wiring, problem)
        if not isinstance(found, Controller) or wiring:
            raise FuzzyctlError("the file must hold a fuzzy system, or else a controller, which takes no other keys.")
        return found
    kind, settings = split_type(settings)
    if kind.lower() == "transfer_function":
        tf = validated(_TransferFunctionController, settings)
        return LTIController(*tf.realisation().sampled(plant.dt, tf.method), dt=plant.dt, limits=plant.input_limits)  # type: ignore[arg-type]
    cls = plugins.find("controllers", kind)
    if not issubclass(cls, Controller):
        raise FuzzyctlError(f'{kind} has no settings to give; write tune = "{kind}".')
    return for_plant(cls, _with_loops(settings, plant.dt), problem)


def _recipe(settings: dict[str, object], earlier: list[str], problem: Problem, folder: Path) -> Recipe:
    keys = {key.lower() for key in settings}
    if "file" in keys and isinstance(settings.get("tune"), bool) and settings.pop("tune"):
        own = validated(_Free, {key: settings.pop(key) for key in list(settings) if key.lower() in _Free.model_fields})
        if not isinstance(law := _controller(settings, problem, folder), FuzzyController):
            raise FuzzyctlError("tune = true needs a file with a fuzzy system or a FuzzyController.")
        free = checked_names(own.free, ["gains", *names_in(law.system)])
        about = f"The file's rules, with {', '.join(free)} tuned on the task."
        return Recipe("tuned", about, family=law, free=free, symmetric=own.symmetric, prune=own.prune)
    if "tune" in keys and "file" not in keys:
        return tuned(family_named(validated(_Tune, settings).tune), problem)
    if "distill" in keys:
        how = validated(_Distill, settings)
        if how.distill not in earlier:
            raise FuzzyctlError(f"{unknown('teacher', how.distill, earlier)} A teacher must stand above its student.")
        clusterer = None if how.clusterer is None else read_clusterer(how.clusterer)
        recipe = distilled(how.distill)
        if how.faithful:
            recipe = replace(recipe, about=f"A faithful copy of {how.distill}.", faithful=True)
        return replace(recipe, max_rules=how.max_rules, clusterer=clusterer)
    if "distill_one_step" in keys:
        if problem.scales.coupling:
            raise FuzzyctlError("distill_one_step is for a plant with one input and one output; use distill.")
        family = family_named(validated(_OneStep, settings).distill_one_step)
        return Recipe("one step", "Fitted to one step response.", family=family)
    if "textbook" in keys:
        return textbook(validated(_Textbook, settings).textbook, problem)
    if not keys & {"type", "file"}:
        raise FuzzyctlError("it needs one of the keys tune, distill, distill_one_step, textbook, type or file.")
    return given(_controller(settings, problem, folder), problem)


def _with_common_keys(recipe: Recipe, common: _ControllerTable, problem: Problem) -> Recipe:
    recipe = replace(
        recipe, about=common.about or recipe.about, published=common.published.model_dump(exclude_none=True)
    )
    if common.safe_command is None:
        return recipe
    recipe = replace(recipe, safe_command=checked_safe_command(common.safe_command, problem.plant.n_inputs))
    return recipe if recipe.given is None else replace(recipe, given=recipe.finished(recipe.given))


def read_recipes(tables: Mapping[str, Mapping[str, object]], problem: Problem, folder: Path) -> dict[str, Recipe]:
    """Check every table. Files are relative to `folder`."""
    recipes: dict[str, Recipe] = {}
    for name, table in tables.items():
        with naming(f"[controllers.{name}]"):
            check_names([*recipes, name])
            common = validated(_ControllerTable, table)
            recipe = _recipe(dict(common.model_extra or {}), list(recipes), problem, folder)
            recipes[name] = _with_common_keys(recipe, common, problem)
    return recipes
