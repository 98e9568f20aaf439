"""A saved controller together with the scenario that a command tries it on."""

from pathlib import Path

from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.formats import load, naming
from fuzzyctl.loop import Controller
from fuzzyctl.scenario._control import ControlScenario
from fuzzyctl.scenario._job import Job
from fuzzyctl.scenario._run import locate, read_toml
from fuzzyctl.scenario._user_code import users_errors


def with_scenario(scenario: str, file: Path, job: Job) -> tuple[ControlScenario, Controller]:
    """Read and check both."""
    if not isinstance(controller := load(file), Controller):
        raise FuzzyctlError(f"{file} does not hold a controller; give one from the controllers folder of a run.")
    with naming(scenario), users_errors():
        return ControlScenario(read_toml(locate(scenario)), job), controller
