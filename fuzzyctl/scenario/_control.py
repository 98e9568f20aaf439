"""A closed-loop scenario's file, read into the arguments of a comparison."""

import math
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import cast

from numpy.typing import ArrayLike
from pydantic import Field, JsonValue

from fuzzyctl._jit import one_thread
from fuzzyctl.analysis import Following, Spec
from fuzzyctl.analysis.verdict import SweepSettings
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.formats.files import naming
from fuzzyctl.formats.validation import Table, construct, validated
from fuzzyctl.loop import Timing
from fuzzyctl.loop.channels import Channels
from fuzzyctl.report.comparison import Units
from fuzzyctl.scenario._comparison import controller_file
from fuzzyctl.scenario._controllers import read_recipes
from fuzzyctl.scenario._job import MODEL_FILE, Job, Outcome, PlannedStages, ScenarioFile
from fuzzyctl.scenario._log_files import PlantLog
from fuzzyctl.scenario._plants import read_plant
from fuzzyctl.scenario._recipes import DesignSettings, default_recipes, judged
from fuzzyctl.scenario._study import StepSettings, Study
from fuzzyctl.task import Moves, Task
from fuzzyctl.task.disturbances import checked_disturbances
from fuzzyctl.task.problem import Problem
from fuzzyctl.task.profile import checked_profile


class _UnitsTable(Table):
    output: str | tuple[str, ...] = ""
    input: str | tuple[str, ...] = ""
    time: str = ""

    def of(self, channels: Channels) -> Units:
        """One unit serves all channels."""
        found = []
        for key, names in (("output", channels.outputs), ("input", channels.inputs)):
            given = getattr(self, key)
            found.append((given,) * len(names) if isinstance(given, str) else given)
            if len(found[-1]) != len(names):
                raise FuzzyctlError(f"[units] {key} needs one unit, or one for each of {', '.join(names)}.")
        outputs, inputs = found
        return Units(outputs[channels.tracked[0]], inputs[0], self.time, outputs, inputs)


class ControlFile(ScenarioFile):
    """The whole file. The tables that are left as dicts have readers of their own."""

    plant: dict[str, object]
    task: dict[str, object]
    controllers: dict[str, dict[str, object]] = Field(default={}, max_length=64)
    timing: dict[str, object] | None = None
    following: dict[str, object] | None = None
    sweep: dict[str, object] | None = None
    step: StepSettings | None = None
    units: _UnitsTable = _UnitsTable()
    design: DesignSettings = DesignSettings()


class _SweepTable(Table):
    cases: int = 1000
    settling_time: float = math.inf
    overshoot: float = math.inf
    uniform: dict[str, JsonValue] = Field(default={})
    grid: dict[str, JsonValue] = Field(default={})


def _task_of(table: Mapping[str, object], folder: Path) -> Task:
    """A profile's file is looked for in the `folder`."""
    settings = dict(table)
    for key, value in table.items():
        if key.lower() == "disturbances":
            settings[key] = checked_disturbances(cast(Mapping[str, object], value))
        elif key.lower() == "profile":
            settings[key] = checked_profile(folder / value if isinstance(value, str) else cast(ArrayLike, value))
    return construct(Task, settings, without=("variants", "goals"))


def read_task(table: Mapping[str, object], timing: Mapping[str, object] | None, folder: Path) -> Task:
    """The task. Each of its `variants` is a table like [plant]."""
    with naming("[task]"):
        plain = {key: value for key, value in table.items() if key.lower() != "variants"}
        plain |= {k: [v] for k, v in plain.items() if k.lower() == "track" and isinstance(v, str)}
        with naming("moves"):
            plain |= {k: construct(Moves, v) for k, v in plain.items() if k.lower() == "moves" and isinstance(v, dict)}
        task = _task_of(plain, folder)
        tables = next((value for key, value in table.items() if key.lower() == "variants"), [])
        if not (isinstance(tables, list) and all(isinstance(variant, dict) for variant in tables)):
            raise FuzzyctlError("variants must be tables like [plant], each under the heading [[task.variants]].")
        task = replace(task, variants=tuple(read_plant(variant, folder, track=task.track) for variant in tables))
    with naming("[timing]"):
        return task if timing is None else replace(task, timing=construct(Timing, timing))


def _dotted(table: Mapping[str, JsonValue]) -> dict[str, ArrayLike]:
    """TOML reads `plant.mass = ...` as a table within a table."""
    nested = {f"{key}.{k}": v for key, value in table.items() if isinstance(value, dict) for k, v in value.items()}
    plain = {key: value for key, value in table.items() if not isinstance(value, dict)}
    return cast(dict[str, ArrayLike], plain | nested)  # The sweep checks each.


def read_sweep(table: Mapping[str, object]) -> SweepSettings:
    """The [sweep] table."""
    given = validated(_SweepTable, table)
    spec = Spec(settling_time=given.settling_time, overshoot=given.overshoot)
    return {"spec": spec, "cases": given.cases, "uniform": _dotted(given.uniform), "grid": _dotted(given.grid)}


class ControlScenario:
    """Checks the whole file when built; `run` does the long work."""

    @one_thread()
    def __init__(self, document: Mapping[str, object], job: Job) -> None:
        file = validated(ControlFile, document)
        task = read_task(file.task, file.timing, job.folder)
        with naming("[plant]"):
            table = dict(file.plant)
            if unit := next((own for own in table.values() if str(own).lower().endswith(".fmu")), None):
                job.stage(f"loading {unit!r}, which runs its native code")
                if isinstance(job.stage, PlannedStages):
                    job.stage.show()
            elif ":" in (kind := str(table.get("type"))):
                job.stage(f"loading {kind!r}, which runs its module")
            with naming("log"):
                learnt = validated(PlantLog, table.pop("log")).identified(job) if "log" in table else None
            plant = read_plant(table, job.folder, learnt.plant if learnt else None, task.track)
        with naming("[task]"):
            problem = Problem(plant, task)
        with naming("[following]"):
            following = None if file.following is None else construct(Following, file.following)
        with naming("[sweep]"):
            sweep = None if file.sweep is None else read_sweep(file.sweep)
        self.study = Study(
            problem=problem,
            asked=task,
            title=file.title or job.name,
            description=file.description,
            units=file.units.of(problem.channels),
            design=file.design,
            step=file.step,
            following=following,
            sweep=sweep,
            notes=learnt.notes if learnt else [],
            seed=job.seed,
            stage=job.stage,
        )
        self._recipes = read_recipes(file.controllers, problem, job.folder) or default_recipes(problem)
        if not self.study.step_size and any(recipe.origin == "one step" for recipe in self._recipes.values()):
            raise FuzzyctlError("distill_one_step needs a [step] table, or steps in the task.")
        self._plants = {MODEL_FILE: plant} if learnt else {}
        self.model_files = [*map(controller_file, judged(self._recipes)), *self._plants]

    @one_thread()
    def run(self) -> Outcome:
        """Design, judge and report."""
        result = self.study.run(self._recipes)
        self.study.stage("report")
        outcome = result.outcome()
        return replace(outcome, models={**outcome.models, **self._plants})
