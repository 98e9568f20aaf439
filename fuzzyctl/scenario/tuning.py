"""`fuzzyctl tune`: from a saved system or controller to a tuned one, and the lines that say what changed."""

import tempfile
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import cast

import numpy as np

from fuzzyctl._checks import choice
from fuzzyctl._jit import Array
from fuzzyctl.design import tune, tune_system
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.formats import load, save
from fuzzyctl.formats.files import naming
from fuzzyctl.fuzzy import FuzzySystem
from fuzzyctl.loop import FuzzyController
from fuzzyctl.scenario._control import ControlScenario
from fuzzyctl.scenario._job import Job, Stages
from fuzzyctl.scenario._recipes import wired
from fuzzyctl.scenario._run import locate, read_toml
from fuzzyctl.scenario.commands import export_through
from fuzzyctl.scenario.saved import TableFile, check_differs, rules_in
from fuzzyctl.scenario.user_code import import_object, users_errors

Cost = Callable[[FuzzySystem], float]

_SUFFIXES = (".json", ".fis", ".fcl", ".fll")
_FREE = ("sets", "rules")


def load_system(file: Path) -> FuzzySystem:
    """The fuzzy system that a file is or holds."""
    if (system := rules_in(load(file))) is None:
        raise FuzzyctlError(f"{file} holds no fuzzy system.")
    return system


def users_cost(reference: str, folder: Path) -> Cost:
    """The function that "module:name" refers to."""
    with users_errors():
        return cast(Cost, import_object(reference, folder))


@dataclass(frozen=True)
class Tuning:
    """What to tune and where to write it. The other fields are those of `tune_system`."""

    file: Path
    target: Path
    free: Sequence[str]
    symmetric: bool | None
    prune: bool
    budget: int | None
    seed: int

    def _check_target(self, system: FuzzySystem) -> None:
        """Before the long work, see that its format can hold such a system."""
        check_differs(self.target, self.file)
        choice("suffix of the target,", self.target.suffix.lower(), _SUFFIXES)
        with tempfile.TemporaryDirectory() as scratch, warnings.catch_warnings():
            warnings.simplefilter("ignore")  # The result will give them.
            try:
                save(system, Path(scratch, self.target.name))
            except FuzzyctlError as error:
                raise FuzzyctlError(
                    str(error).replace(str(Path(scratch, self.target.name)), str(self.target))
                ) from None

    def _tune(self, system: FuzzySystem, x: Array | None, y: Array | None, cost: Cost | None) -> list[str]:
        self._check_target(system)
        found = tune_system(
            system,
            x,
            y,
            cost=cost,
            free=self.free or _FREE,
            symmetric=self.symmetric,
            prune=self.prune,
            seed=self.seed,
            budget=self.budget,
            full_output=True,
        )
        export_through(partial(save, found.system), self.target)
        return [found.summary, *found.changes]

    def on_table(self, table: TableFile) -> list[str]:
        """Against data whose columns are named as the variables are, or stand in their order."""
        system = load_system(self.file)
        check_differs(self.target, table.path)
        columns = table.columns([variable.name for variable in (*system.inputs, *system.outputs)])
        x, y = np.split(columns, [len(system.inputs)], axis=1)
        return self._tune(system, x, y, None)

    def on_cost(self, reference: str) -> list[str]:
        """Against the function "module:name"."""
        return self._tune(load_system(self.file), None, None, users_cost(reference, self.file.parent))

    def in_loop(
        self, scenario: str, signals: Sequence[str], roles: Sequence[str], data: Path | None, stage: Stages
    ) -> list[str]:
        """On a scenario's plant and task. A .json gets the controller, and a rule file only its system."""
        path = locate(scenario)
        with naming(scenario), users_errors():
            problem = ControlScenario(
                read_toml(path), Job(path.stem, path.parent, self.seed, data, stage)
            ).study.problem
        law: object = load(self.file)
        if isinstance(law, FuzzySystem):
            with naming("--signal and --role"):
                law = wired(law, {"signals": list(signals), "roles": list(roles)}, problem)
        elif signals or roles:
            raise FuzzyctlError(f"{self.file} is wired already; leave out --signal and --role.")
        if not isinstance(law, FuzzyController):
            raise FuzzyctlError(f"{self.file} must hold a fuzzy system or a FuzzyController, for a SISO plant.")
        self._check_target(law.system)
        with users_errors():
            found = tune(
                problem,
                law,
                problem.task,
                free=self.free or ("gains", *_FREE),
                symmetric=self.symmetric is not False,
                prune=self.prune,
                seed=self.seed,
                budget=self.budget,
                progress=stage("tune"),
            )
        lines = [repr(found).strip("<>"), *found.changes]
        if self.target.suffix.lower() == ".json":
            export_through(partial(save, found.controller), self.target)
            return lines
        export_through(partial(save, found.controller.fuzzy_system), self.target)
        return [*lines, "A rule file holds no gains. For the whole controller, write a .json."]
