"""The export command: a saved model in another format, checked on a scenario's loop if one is named."""

from functools import partial
from pathlib import Path

from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.formats import load, save
from fuzzyctl.formats.firmware import Verification
from fuzzyctl.scenario._exported import export_through
from fuzzyctl.scenario._job import Job, silent
from fuzzyctl.scenario._run import locate
from fuzzyctl.scenario._saved_controller import with_scenario
from fuzzyctl.scenario._user_code import users_errors
from fuzzyctl.scenario.saved import check_differs, rules_in


def export_file(
    file: Path,
    target: Path,
    *,
    precision: str,
    span: tuple[float, float] | None,
    tunable: bool,
    rules_only: bool,
    scenario: str | None,
    data: Path | None,
) -> Verification | None:
    """Save a saved model, or just its fuzzy system, in the target's format."""
    model, problem = load(file), None
    check_differs(target, file)
    if scenario is not None:
        problem = with_scenario(scenario, file, Job(target.stem, locate(scenario).parent, 0, data, silent))[0].problem
    if rules_only and (model := rules_in(model)) is None:
        raise FuzzyctlError(f"{file} holds no fuzzy system.")
    task = problem.task if problem else None
    saved = partial(save, model, precision=precision, span=span, tunable=tunable, plant=problem, task=task)
    with users_errors():
        return saved(target) if target.suffix.lower() == ".c" else export_through(saved, target)
