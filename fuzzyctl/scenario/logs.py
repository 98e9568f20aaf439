"""The commands that start from a log: identify a plant, or distil a controller."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fuzzyctl.analysis.verdict import assess_imitation
from fuzzyctl.design import imitate
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.formats import Sampled, load, resample
from fuzzyctl.formats.files import naming
from fuzzyctl.loop import Plant
from fuzzyctl.loop.parallel import Progress
from fuzzyctl.report.imitation import imitation_page
from fuzzyctl.report.model_notes import on_model
from fuzzyctl.scenario._control import read_task
from fuzzyctl.scenario._identify_logs import MAX_TRACE_ROWS, identify_logs
from fuzzyctl.scenario._job import Job, Outcome, as_csv
from fuzzyctl.scenario._log_file import LogFile
from fuzzyctl.scenario._logged_signals import Columns
from fuzzyctl.scenario._plants import read_plant
from fuzzyctl.scenario._run import deliver, read_toml
from fuzzyctl.task import Task

__all__ = ["Columns", "LogFile", "LogSource", "distill_log", "identify_logs"]


@dataclass(frozen=True)
class LogSource(LogFile):
    """A log, and how to put it on an even grid; see `resample`."""

    time: str | None = None
    time_unit: str | None = None
    dt: float | None = None

    def sampled(self, held: Sequence[str], smooth: Sequence[str]) -> Sampled:
        """Some columns, on an even grid."""
        log = self.read()
        with naming(self.path):
            sampled = resample(log, held, smooth, time=self.time, unit=self.time_unit, dt=self.dt)
        if skipped := log.attrs.get("skipped"):
            sampled.notes.append(f"{skipped} broken line(s) of the log were skipped, as asked.")
        return sampled


def _plant_and_task(path: Path) -> tuple[Plant, Task | None]:
    if path.suffix.lower() != ".toml":
        if not isinstance(plant := load(path), Plant):
            raise FuzzyctlError(f"{path} holds no plant; give a saved model, or a scenario file.")
        return plant, None
    with naming(path):
        document = read_toml(path)
        if not isinstance(document.get("plant"), dict):
            raise FuzzyctlError("it needs a [plant] table.")
        task = (
            read_task(document["task"], document.get("timing"), path.parent)
            if isinstance(document.get("task"), dict)
            else None
        )
        return read_plant(document["plant"], path.parent), task


def distill_log(
    source: LogSource, columns: tuple[str, str, str], out: Path | None, stage: Callable[[str], Progress],
    *, plant_file: Path | None = None, max_rules: int = 9, seed: int = 0,
) -> tuple[Outcome, Path]:  # fmt: skip
    """Fit a few rules to the columns (r, y, u) of a log, and try them in closed loop if there is a plant."""

    def work(job: Job) -> Outcome:
        plant, task = _plant_and_task(plant_file) if plant_file else (None, None)
        sampled = source.sampled([columns[0], columns[2]], [columns[1]])
        r, u, y = sampled.signals.values()
        if plant and abs(plant.dt / sampled.dt - 1) > 0.01:
            raise FuzzyctlError(
                f"mismatched sample times: the log's is {sampled.dt:g} s and the plant's {plant.dt:g} s. Change "
                "one with dt."
            )
        stage("distil")
        with naming(source.path):
            done = imitate(r, y, u, plant.dt if plant else sampled.dt, max_rules=max_rules, seed=seed)
        if plant:
            stage("closed loop")
        verdict = assess_imitation(done.controller, done.fit[1], r, y, plant, task, seed)
        page, results = imitation_page(f"Rules from {source.path.name}", done, (r, y, u), verdict, sampled.notes)
        rows = np.column_stack([np.arange(len(r)) * sampled.dt, r, y, u, done.command])[:MAX_TRACE_ROWS].tolist()
        traces = as_csv(["t", "r", "y", "u", "distilled u"], rows)
        return Outcome(on_model(page, plant), results, traces, {"controllers/distilled.json": done.controller})

    return deliver(Job(f"distill-{source.path.stem}", source.path.parent, seed, None, stage), out, work)
