"""The commands that start from a log: identify a plant, or distil a controller."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from fuzzyctl._checks import positive, whole
from fuzzyctl.analysis.verdict import assess_imitation
from fuzzyctl.design import imitate
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.formats import load
from fuzzyctl.formats.files import naming
from fuzzyctl.identify import NARX, LearntPlant
from fuzzyctl.identify.dynamics.bad_samples import screened
from fuzzyctl.identify.dynamics.learnt_plant import ARX_MARGIN, FIRST_ROWS
from fuzzyctl.identify.dynamics.model_plots import model_plots
from fuzzyctl.identify.dynamics.recordings import MIN_ROWS, Recordings, moving
from fuzzyctl.identify.dynamics.residuals import normalised_rmse
from fuzzyctl.identify.dynamics.validation import loop_error
from fuzzyctl.loop import Array, Plant
from fuzzyctl.loop.parallel import Progress
from fuzzyctl.report.identified_model import Identified, narx_page
from fuzzyctl.report.imitation import imitation_page
from fuzzyctl.report.model_notes import on_model
from fuzzyctl.scenario._comparison import controller_file
from fuzzyctl.scenario._control import read_task
from fuzzyctl.scenario._job import MODEL_FILE, Job, Outcome, Stages, as_csv, numbers_as_csv
from fuzzyctl.scenario._log_files import Columns, LogFile, LoggedSignals, fitted
from fuzzyctl.scenario._plants import read_plant
from fuzzyctl.scenario._run import deliver, read_toml
from fuzzyctl.task import Task

__all__ = ["Columns", "LogFile", "distill_log", "identify_logs"]

MAX_TRACE_ROWS = 200_000
_RULES_FILE = controller_file("distilled")
_MOST_PLOTTED = 4
_EXACT = 1e-4  # of the outputs' spread
_PLAIN_WINS = (
    "This is plain ARX of order 5. On the held-out rows it misses by {:.1%} of the output's spread, and the search's "
    "own choice by {:.1%}. Those rows chose it, so that figure flatters it a little."
)


def _splits(whole_log: Recordings, held_out: float) -> list[int] | None:
    """Where each log's test begins. None if the rows before are too few to fit, or nothing moves in those after."""
    splits = [int(len(part.u) * (1 - held_out)) for part in whole_log.parts]
    if min(splits) < MIN_ROWS:
        return None
    span = np.ptp(whole_log.u, axis=0)
    pairs = list(zip(whole_log.parts, splits, strict=True))
    before = Recordings([part.cut(0, split) for part, split in pairs], whole_log.input_names, whole_log.output_names)
    is_each_fitted = np.any([moving(part.u, span) for part in before.parts], axis=0).all()
    is_tested = any(moving(part.u[split - 1 :], span).any() for part, split in pairs)
    return splits if is_each_fitted and is_tested and not before.is_step_test else None


class _ValidationRuns:
    """Runs over the rows from each split on, which start from the rows before it; with no splits, over all rows."""

    def __init__(self, log: Recordings, splits: Sequence[int] | None, dead_samples: int) -> None:
        self._log = log
        self._splits = splits
        self._lead = FIRST_ROWS + 2 * dead_samples
        starts = splits or [0] * len(log.parts)
        self.rows = np.concatenate([np.arange(len(p.y)) >= start for p, start in zip(log.parts, starts, strict=True)])

    def _stretches(self) -> Iterator[tuple[Array, Array, int, int]]:
        """Inputs and outputs, how many of those are given, and how many are not part of the test."""
        for i, (u, y, *_) in enumerate(self._log.parts):
            if self._splits is None:
                yield u, y, min(FIRST_ROWS, len(y) // 4), 0
            else:
                lead = min(self._lead, self._splits[i])
                yield u[self._splits[i] - lead :], y[self._splits[i] - lead :], lead, lead

    def free_run(self, plant: LearntPlant) -> Array:
        return np.vstack([plant.run(u, y[:given])[skipped:] for u, y, given, skipped in self._stretches()])

    def rmse(self, run: Array) -> float:
        """Over the outputs' spread, and averaged over them."""
        errors = np.where(self._log.missing[self.rows], 0.0, run - self._log.y[self.rows])
        return float(np.mean(np.sqrt(np.mean(errors**2, axis=0)) / self._log.y.std(axis=0)))

    def last_readings(self, steps: int) -> Array:
        """The prediction that nothing changes."""
        return np.vstack(
            [y[np.maximum(np.arange(skipped, len(y)) - steps, 0)] for _, y, _, skipped in self._stretches()]
        )

    def prediction(self, model: NARX, steps: int) -> Array:
        return np.vstack(
            [model.predict(u, y, steps, first=given)[skipped:] for u, y, given, skipped in self._stretches()]
        )


def _arx_wins(model: NARX, plain: NARX, error: float, plain_error: float) -> bool:
    """Whether plain ARX is clearly better. It is blind to feedback and to other causes, so it saves no failed model."""
    is_open_to_choice = model.quality_.passed and not model.quality_.in_loop and plain.quality_.passed
    return is_open_to_choice and ARX_MARGIN * plain_error + _EXACT < error


def _identified(signals: LoggedSignals, max_rules: int, held_out: float, steps: int, progress: Progress) -> Identified:
    log, left_out = screened(Recordings.of(signals.u, signals.readings, signals.r), signals.dt)
    if left_out:
        inputs = [pd.DataFrame(part.u, columns=signals.u[0].columns) for part in log.parts]
        signals = replace(signals, u=inputs, missing=[part.missing for part in log.parts])
    splits = _splits(log, held_out)
    seen = signals.until(splits) if splits else signals
    model = fitted(seen, max_rules, progress)
    test = _ValidationRuns(log, splits, model.plant_.dead_samples)
    notes = left_out
    if model.plant_.needs_feedback:
        runs = {"NARX": test.prediction(model, steps), "last reading": test.last_readings(steps)}
        predictions = runs
    else:
        plain = NARX(order=5, lag=1, max_rules=1, refine=False, dt=signals.dt).fit(seen.u, seen.readings)
        plants = {"NARX": model.plant_, "best linear": model.linear_, "linear ARX": plain.plant_}
        runs = {name: test.free_run(plant) for name, plant in plants.items()}
        if splits and _arx_wins(model, plain, *(test.rmse(runs[name]) for name in ("NARX", "linear ARX"))):
            notes = [*notes, _PLAIN_WINS.format(test.rmse(runs["linear ARX"]), test.rmse(runs["NARX"]))]
            model = plain
            runs["NARX"] = runs["linear ARX"]
        predictions = {"NARX": test.prediction(model, steps), "linear ARX": test.prediction(plain, steps)}
    quality = replace(model.quality_, notes=(*notes, *model.quality_.notes))
    if splits and quality.in_loop:
        quality = quality.tested(loop_error(model.plant_, log), "the loop's answer to its set-point in the whole log")
    elif splits:
        error = normalised_rmse(runs["NARX"] - log.y[test.rows], log.y, log.missing[test.rows])
        quality = quality.tested(error, "the held-out rows")
    known = replace(log, parts=[part.cut(0, len(y)) for part, y in zip(log.parts, seen.y, strict=True)])
    return Identified(
        model=model.plant_.replace(quality=quality),
        quality=quality,
        log=log,
        tested=test.rows,
        runs=runs,
        steps=steps,
        predictions=predictions,
        plots=[model_plots(model.plant_, known, j) for j in range(min(len(log.input_names), _MOST_PLOTTED))],
        validation=model.validation_,
        notes=signals.notes,
    )


def _traces(result: Identified) -> bytes:
    log = result.log
    rows = np.flatnonzero(result.tested)[:MAX_TRACE_ROWS]
    runs = {} if result.model.needs_feedback else dict(result.runs)
    runs |= {f"{name} {result.steps}-step": run for name, run in result.predictions.items()}
    header = ["t", *log.input_names, *log.output_names, *(f"{name} {y}" for name in runs for y in log.output_names)]
    measured = np.where(log.missing[rows], np.nan, log.y[rows])
    table = np.column_stack([rows * result.model.dt, log.u[rows], measured, *(r[: len(rows)] for r in runs.values())])
    return numbers_as_csv(header, table)


def identify_logs(
    files: Sequence[LogFile], columns: Columns, out: Path | None, stage: Stages,
    *, max_rules: int = 8, held_out: float = 0.25, steps: int = 10,
) -> tuple[Outcome, Path]:  # fmt: skip
    """Fit a model to the first part of each log, and test it on the rest, freely and `steps` samples ahead."""

    def work(job: Job) -> Outcome:
        if positive("the held-out share", held_out) > 0.8:
            raise FuzzyctlError(f"the held-out share must be at most 0.8, not {held_out}.")
        ahead = whole("the steps ahead", steps)
        signals = LoggedSignals.of([(str(file.path), file.read()) for file in files], columns)
        with naming(", ".join(str(file.path) for file in files)):
            result = _identified(signals, max_rules, held_out, ahead, stage("identify"))
        stage("report")
        page = narx_page(f"A model of {', '.join(file.path.name for file in files)}", result)
        return Outcome(page, result.results(), _traces(result), {MODEL_FILE: result.model})

    return deliver(Job(f"identify-{files[0].path.stem}", files[0].path.parent, 0, None, stage), out, work, [MODEL_FILE])


def _plant_and_task(path: Path) -> tuple[Plant, Task | None]:
    if path.suffix.lower() != ".toml":
        if not isinstance(plant := load(path), Plant):
            raise FuzzyctlError(f"{path} holds no plant; give a saved model, or a scenario file.")
        return plant, None
    with naming(path):
        document = read_toml(path)
        if not isinstance(plant_table := document.get("plant"), dict):
            raise FuzzyctlError("it needs a [plant] table.")
        task = None
        if isinstance(task_table := document.get("task"), dict):
            if not isinstance(timing := document.get("timing"), dict | None):
                raise FuzzyctlError("timing must be a table.")
            task = read_task(task_table, timing, path.parent)
        return read_plant(plant_table, path.parent), task


def distill_log(
    source: LogFile, columns: Columns, out: Path | None, stage: Stages,
    *, plant_file: Path | None = None, max_rules: int = 9, seed: int = 0,
) -> tuple[Outcome, Path]:  # fmt: skip
    """Fit a few rules to the reference, output and input of a log, and try them in closed loop if there is a plant."""

    def work(job: Job) -> Outcome:
        plant, task = _plant_and_task(plant_file) if plant_file else (None, None)
        sampled = LoggedSignals.of([(str(source.path), source.read())], columns, split=False)
        r, y, u = (tables[0].to_numpy()[:, 0] for tables in (sampled.r or [], sampled.y, sampled.u))
        if plant and abs(plant.dt / sampled.dt - 1) > 0.01:
            raise FuzzyctlError(
                f"mismatched sample times: the log's is {sampled.dt:g} s and the plant's {plant.dt:g} s. Change "
                "one with dt."
            )
        missing = sampled.missing[0][:, 0] | sampled.stale[0]
        stage("distil")
        with naming(source.path):
            done = imitate(r, y, u, plant.dt if plant else sampled.dt, max_rules=max_rules, seed=seed, missing=missing)
        if plant:
            stage("closed loop")
        verdict = assess_imitation(done.controller, done.fit[1], r, y, plant, task, seed)
        page, results = imitation_page(f"Rules from {source.path.name}", done, (r, y, u), verdict, sampled.notes)
        rows = np.column_stack([np.arange(len(r)) * sampled.dt, r, y, u, done.command])[:MAX_TRACE_ROWS].tolist()
        traces = as_csv(["t", "r", "y", "u", "distilled u"], rows)
        return Outcome(on_model(page, plant), results, traces, {_RULES_FILE: done.controller})

    return deliver(Job(f"distill-{source.path.stem}", source.path.parent, seed, None, stage), out, work, [_RULES_FILE])
