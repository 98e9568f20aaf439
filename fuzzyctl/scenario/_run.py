"""Find a scenario, check it, run it, and write its results."""

import os
import tomllib
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from fuzzyctl import plugins
from fuzzyctl._checks import choice, whole
from fuzzyctl._notices import announced
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.formats.files import PathLike, before_reading, naming, read_bytes
from fuzzyctl.formats.writing import write_files
from fuzzyctl.loop.parallel import n_cores
from fuzzyctl.scenario._control import ControlScenario
from fuzzyctl.scenario._folder import Destination
from fuzzyctl.scenario._job import Job, Outcome, Stages, silent
from fuzzyctl.scenario.experiments.runner import KINDS, ExperimentScenario
from fuzzyctl.scenario.user_code import users_errors


def read_toml(path: Path) -> dict[str, object]:
    """A scenario file's tables. The names of the tables may be in any letter case."""
    try:
        document = tomllib.loads(read_bytes(path, 4).decode("utf-8-sig"))
    except UnicodeDecodeError as error:
        raise FuzzyctlError(f"byte {error.start} is not UTF-8 text, which TOML requires; save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise FuzzyctlError(f"not valid TOML: {error}. Numbers take a decimal point, and text takes quotes.") from None
    except RecursionError:
        raise FuzzyctlError("it is nested too deeply to be a scenario.") from None
    lowered = {key.lower(): value for key, value in document.items()}
    return lowered if len(lowered) == len(document) else document


def list_scenarios() -> dict[str, str]:
    """The built-in and installed scenarios.

    Returns
    -------
    The title of each, by its name.

    Examples
    --------
    >>> "hdd_servo" in list_scenarios()
    True
    """
    return {name: str(read_toml(locate(name)).get("title", "")) for name in plugins.names("scenarios")}


def locate(scenario: PathLike) -> Path:
    """The file of a scenario that is given by name or by path."""
    path = Path(scenario)
    is_file = path.suffix or len(path.parts) > 1
    return path if is_file else Path(plugins.find("scenarios", path.name))


def prepare(document: Mapping[str, object], job: Job) -> ControlScenario | ExperimentScenario:
    """Check a scenario's whole file.

    The result's `run()` does the long work and returns an `Outcome`, whose models are named in its `model_files`.
    """
    kind = choice("kind", str(document.get("kind", "control")), ("control", *KINDS))
    if kind in KINDS:
        return ExperimentScenario(kind, document, job)
    return ControlScenario(document, job)


def deliver(
    job: Job,
    out: PathLike | None,
    work: Callable[[Job], Outcome],
    model_files: Sequence[str] = (),
    inputs: Sequence[Path] = (),
) -> tuple[Outcome, Path]:
    """Check that the results can be written, do the work, and write them. No file that the work reads is replaced.

    `model_files` are those that the work will give, and `inputs` the files that were read before it.
    """
    destination = Destination(job, None if out is None else Path(out), model_files, list(inputs))
    destination.check()
    n_cores()
    with users_errors(), before_reading(destination.protect):
        outcome = work(job)
    return outcome, destination.write(outcome.files(job))


@announced("running a scenario")
def run_scenario(
    scenario: PathLike,
    out: PathLike | None = None,
    *,
    seed: int = 0,
    data: PathLike | None = None,
    stage: Stages = silent,
) -> tuple[Outcome, Path]:
    """Run a scenario and write its results, as `fuzzyctl run` does.

    Parameters
    ----------
    scenario : a name from `list_scenarios`, or a .toml file
    out : the folder for the results; by default the first of out, out/NAME, out/NAME-2, ... that is free
    seed : the same seed gives the same results
    data : the data file, for a scenario that needs one
    stage : called with the name of each stage; returns the function that is told the share of it that is done

    Returns
    -------
    The `Outcome`, and the folder that it was written to.
    """
    path = locate(scenario)
    job = Job(path.stem, path.parent, whole("the seed", seed, 0), None if data is None else Path(data), stage)
    inputs: list[Path] = []
    with naming(scenario), users_errors(), before_reading(inputs.append):
        prepared = prepare(read_toml(path), job)

    def work(job: Job) -> Outcome:
        with naming(scenario), users_errors():
            return prepared.run()

    return deliver(job, out, work, prepared.model_files, inputs)


def write_template(path: Path) -> None:
    """Write a commented scenario to start from. An existing file is never replaced."""
    if os.path.lexists(path) or path.suffix != ".toml":
        raise FuzzyctlError(f"{path} must be a new file whose name ends in .toml; choose another name.")
    write_files({path: (Path(__file__).parent / "templates" / "new.toml").read_bytes()})
