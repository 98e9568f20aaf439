"""The sweep command: a saved controller over many cases of a scenario."""

from pathlib import Path

from fuzzyctl.analysis import Plan, sweep
from fuzzyctl.formats import before_reading
from fuzzyctl.loop import Controller, Trace
from fuzzyctl.loop.channels import Channels
from fuzzyctl.report import on_model, sweep_page
from fuzzyctl.scenario._checkpoint import reserve_checkpoint
from fuzzyctl.scenario._control import ControlScenario
from fuzzyctl.scenario._job import Job, Outcome, Stages, as_csv, silent, trace_header, trace_rows
from fuzzyctl.scenario._run import deliver_to, locate
from fuzzyctl.scenario._saved_controller import with_scenario
from fuzzyctl.scenario._tasks import SweepSettings
from fuzzyctl.scenario._user_code import users_errors


def _csv(traces: dict[int, Trace], channels: Channels) -> bytes:
    rows = ((i, *row) for i, run in traces.items() for row in trace_rows(run))
    return as_csv(["case", *trace_header(channels)], rows)


def _read(scenario: str, file: Path, job: Job, cases: int | None) -> tuple[ControlScenario, Controller, SweepSettings]:
    setting, controller = with_scenario(scenario, file, job)
    return setting, controller, setting.sweep if cases is None else {**setting.sweep, "cases": cases}


def replay_case(
    scenario: str, file: Path, index: int, *, seed: int, cases: int | None, data: Path | None = None
) -> str:
    """One case of a sweep, as CSV."""
    job = Job("sweep", locate(scenario).parent, seed, data, silent)
    setting, controller, how = _read(scenario, file, job, cases)
    with users_errors():
        trace = Plan(setting.problem.plant, setting.task, setting.problem.reach, **how, seed=seed).replay(
            controller, index
        )
    return _csv({index: trace}, setting.problem.channels).decode()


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
        setting, controller, how = _read(scenario, file, job, cases)

    def work(job: Job) -> Outcome:
        result = sweep(
            setting.problem,
            controller,
            setting.task,
            **how,
            jobs=jobs,
            cluster=cluster,
            seed=seed,
            checkpoint=checkpoint,
            progress=stage("sweep"),
        )
        traces = {index: result.replay(index) for index in (int(case["index"]) for case in result.worst)}
        page = sweep_page(f"{file.stem} swept over {path.stem}", file.stem, result, traces, setting.units.time)
        page = on_model(page, setting.problem.plant)
        return Outcome(page, {"sweep": result.summary()}, _csv(traces, setting.problem.channels))

    with reserve_checkpoint(job, out, f"{job.name}-{file.stem}", inputs) as (destination, checkpoint):
        return deliver_to(destination, work)
