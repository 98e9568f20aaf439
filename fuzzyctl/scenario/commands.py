"""The commands that try a saved controller on a scenario: sweep, prove and export."""

import tempfile
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TypeVar

from pydantic import TypeAdapter, ValidationError

from fuzzyctl.analysis import prove, sweep
from fuzzyctl.analysis.verdict import SweepSettings
from fuzzyctl.codegen import Verification
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.formats import load, save
from fuzzyctl.formats.files import before_reading, checksum, naming, plain_contents
from fuzzyctl.formats.writing import backup_of, edited_error, locked, make_folders, write_files, writing_to
from fuzzyctl.loop import Controller
from fuzzyctl.report.model_notes import on_model
from fuzzyctl.report.page import timed_in
from fuzzyctl.report.proof import proof_page
from fuzzyctl.report.sweep import sweep_page
from fuzzyctl.scenario._control import ControlScenario
from fuzzyctl.scenario._folder import reserve_checkpoint
from fuzzyctl.scenario._job import Job, Outcome, Stages, silent, traces_as_csv
from fuzzyctl.scenario._rules_only import rules_alone
from fuzzyctl.scenario._run import deliver, locate, read_toml
from fuzzyctl.scenario._study import Study
from fuzzyctl.scenario.saved import check_differs
from fuzzyctl.scenario.user_code import users_errors

T = TypeVar("T")

_RECORD = ".fuzzyctl-exports.json"
_UNSEALED = (".json", ".fis", ".fcl", ".fll", ".fmu")  # Source code needs no record: it ends with its own checksum.
_CHECKSUMS = TypeAdapter(dict[str, str])  # by the name of the file


def with_scenario(scenario: str, file: Path, job: Job) -> tuple[Study, Controller]:
    """Read and check both."""
    if not isinstance(controller := load(file), Controller):
        raise FuzzyctlError(f"{file} does not hold a controller; give one from the controllers folder of a run.")
    with naming(scenario), users_errors():
        return ControlScenario(read_toml(locate(scenario)), job).study, controller


def _read(scenario: str, file: Path, job: Job, cases: int | None) -> tuple[Study, Controller, SweepSettings]:
    study, controller = with_scenario(scenario, file, job)
    how = study.sweep or {}
    return study, controller, how if cases is None else {**how, "cases": cases}


def replay_case(
    scenario: str, file: Path, index: int, *, seed: int, cases: int | None, data: Path | None = None
) -> str:
    """One case of a sweep, as CSV."""
    job = Job("sweep", locate(scenario).parent, seed, data, silent)
    study, controller, how = _read(scenario, file, job, cases)
    with users_errors():
        trace = study.sweep_plan(how).replay(controller, index)
    return traces_as_csv(["case"], {(index,): trace}, study.problem.channels).decode()


def sweep_scenario(
    scenario: str,
    file: Path,
    out: Path | None,
    stage: Stages,
    *,
    seed: int,
    cases: int | None,
    jobs: int | None = None,
    cluster: str | None = None,
    data: Path | None = None,
) -> tuple[Outcome, Path]:
    """Sweep and report. Until the report is written, a checkpoint beside it lets the same command resume."""
    path = locate(scenario)
    job = Job(f"sweep-{path.stem}", path.parent, seed, data, stage)
    inputs: list[Path] = []
    with before_reading(inputs.append):
        study, controller, how = _read(scenario, file, job, cases)

    def work(job: Job) -> Outcome:
        result = sweep(
            study.problem,
            controller,
            study.problem.task,
            **how,
            jobs=jobs,
            cluster=cluster,
            seed=seed,
            checkpoint=checkpoint,
            progress=stage("sweep"),
        )
        traces = {index: result.replay(index) for index in (int(case["index"]) for case in result.worst)}
        with timed_in(study.units.time):
            page = sweep_page(f"{file.stem} swept over {path.stem}", file.stem, result, traces)
        table = traces_as_csv(["case"], {(index,): run for index, run in traces.items()}, study.problem.channels)
        return Outcome(on_model(page, study.problem.plant), {"sweep": result.summary()}, table)

    with reserve_checkpoint(job, out, f"{job.name}-{file.stem}", inputs) as checkpoint:
        return deliver(job, checkpoint.parent, work, inputs=inputs)


def prove_scenario(
    scenario: str,
    file: Path,
    out: Path | None,
    stage: Stages,
    *,
    seconds: float,
    noise: float | None = None,
    data: Path | None = None,
) -> tuple[Outcome, Path]:
    """Prove and report."""
    path = locate(scenario)
    inputs: list[Path] = []
    job = Job(f"prove-{path.stem}-{file.stem}", path.parent, 0, data, stage)
    with before_reading(inputs.append):
        study, controller = with_scenario(scenario, file, job)

    def work(job: Job) -> Outcome:
        problem = study.problem
        with naming(file):
            proof = prove(problem, controller, problem.task, seconds=seconds, noise=noise, progress=stage("prove"))
        runs = study.examples(controller, proof)
        with timed_in(study.units.time):
            page = proof_page(f"{file.stem} over all of {path.stem}", file.stem, proof, problem, runs)
        table = traces_as_csv(["case"], {(name,): run for name, run in runs.items()}, problem.channels)
        return Outcome(on_model(page, problem.plant), {"proof": proof.summary()}, table)

    return deliver(job, out, work, inputs=inputs)


def _recorded(record: Path) -> dict[str, str]:
    with suppress(ValidationError):
        return _CHECKSUMS.validate_json(plain_contents(record) or b"")
    return {}


def _write(target: Path, data: bytes) -> None:
    record = target.with_name(_RECORD)
    make_folders([target])
    with locked(record):
        checksums = _recorded(record)
        earlier = plain_contents(target)
        files = {target: data}
        if earlier is not None and checksum(earlier) not in (checksum(data), checksums.get(target.name)):
            if target.name in checksums:
                raise edited_error(target)
            files[backup_of(target)] = earlier
        checksums[target.name] = checksum(data)
        write_files({record: _CHECKSUMS.dump_json(checksums, indent=2) + b"\n", **files})


def export_through(save: Callable[[Path], T], target: Path) -> T:
    """Put what `save` writes in place of an earlier export, unless that was edited. Any other file gets a backup."""
    with writing_to(target), tempfile.TemporaryDirectory() as scratch:
        draft = Path(scratch, target.name)
        try:
            result = save(draft)
        except FuzzyctlError as error:
            raise FuzzyctlError(str(error).replace(str(draft), str(target))) from None
        _write(target, draft.read_bytes())
    return result


def export_file(
    file: Path,
    target: Path,
    *,
    precision: str,
    span: tuple[float, float] | None,
    ranges: Mapping[str, tuple[float, float]],
    tunable: bool,
    rules_only: bool,
    scenario: str | None,
    data: Path | None,
) -> Verification | None:
    """Save a saved model, or just its fuzzy system, in the target's format."""
    model: object = load(file)
    problem = None
    check_differs(target, file)
    if scenario is not None:
        problem = with_scenario(scenario, file, Job(target.stem, locate(scenario).parent, 0, data, silent))[0].problem
    if rules_only:
        model = rules_alone(model, file)
    task = problem.task if problem else None
    saved = partial(
        save, model, precision=precision, span=span, ranges=ranges, tunable=tunable, plant=problem, task=task
    )
    with users_errors():
        return export_through(saved, target) if target.suffix.lower() in _UNSEALED else saved(target)
