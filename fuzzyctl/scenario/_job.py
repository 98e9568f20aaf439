"""What every kind of scenario is given and returns."""

import csv
import io
import json
import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol, TypeVar, runtime_checkable

import numpy as np

from fuzzyctl import __version__
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.formats.saved_json import to_json
from fuzzyctl.formats.validation import Table
from fuzzyctl.loop import Array, Trace
from fuzzyctl.loop.channels import Channels
from fuzzyctl.loop.parallel import Progress
from fuzzyctl.report.page import Page

Stages = Callable[[str], Progress]
_Key = TypeVar("_Key", bound=tuple[str | int, ...])

MODEL_FILE = "model.json"  #: where an identified plant is saved among the results


class ScenarioFile(Table):
    """The keys that every scenario file may have."""

    kind: str = "control"
    title: str = ""
    description: str = ""


@runtime_checkable
class PlannedStages(Protocol):
    """`Stages` that estimate the time left of the whole run."""

    def expect(self, weights: Mapping[str, float]) -> None:
        """The stages to come, each with about its share of the time."""

    def show(self) -> None:
        """Make sure that the present stage is seen, however brief it is."""


def silent(label: str) -> Progress:
    """A stage that shows nothing."""
    return lambda share: None


@dataclass(frozen=True)
class Job:
    """One run of a scenario. `stage(label)` opens a progress bar, and returns the function that advances it."""

    name: str
    folder: Path
    seed: int
    data: Path | None
    stage: Stages


def _strict_json(value: object) -> object:
    """Strict JSON has no infinity or NaN, so they become null; a status beside them says why."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, Mapping):
        return {key: _strict_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_strict_json(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


@dataclass(frozen=True)
class Outcome:
    """The report, the figures for results.json, traces.csv, and the models to save by relative path."""

    page: Page
    results: Mapping[str, object]
    traces: bytes
    models: Mapping[str, object] = field(default_factory=dict)

    def files(self, job: Job) -> dict[str, bytes]:
        """The contents of each file, by its relative path."""
        heading = {"scenario": job.name, "fuzzyctl": __version__, "seed": job.seed, "passed": self.page.passed}
        results = _strict_json({**heading, "verdict": self.page.verdict, **self.results})
        return {
            "report.html": self.page.html().encode(),
            "results.json": (json.dumps(results, indent=2, allow_nan=False) + "\n").encode(),
            "traces.csv": self.traces,
        } | {name: to_json(model) for name, model in self.models.items()}


def check_names(names: Iterable[str]) -> None:
    """Refuse names that could not each be a file of their own."""
    seen = set()
    for name in names:
        if not re.fullmatch(r"\w[\w-]{0,63}", name) or name.lower() in seen:
            raise FuzzyctlError(
                f"the name {name!r} becomes a file name, so it must be up to 64 letters, digits, _ and -, "
                "and differ from the others by more than letter case."
            )
        seen.add(name.lower())


def trace_rows(trace: Trace) -> list[list[float]]:
    """t, r, y and u of each sample."""
    return np.column_stack([trace.t, trace.r, trace.y, trace.u]).tolist()


def traces_as_csv(header: Sequence[str], traces: Mapping[_Key, Trace], channels: Channels) -> bytes:
    """Each row starts with its trace's key, whose parts the `header` names."""
    signals = [label for labels in channels.labels for label in labels]
    return as_csv([*header, "t", *signals], ((*key, *row) for key, run in traces.items() for row in trace_rows(run)))


def numbers_as_csv(header: Sequence[str], table: Array) -> bytes:
    """A long table of numbers, to ten digits. This is several times quicker than `as_csv`."""
    out = io.BytesIO()
    out.write(as_csv(header, []))
    np.savetxt(out, table, fmt="%.10g", delimiter=",")
    return out.getvalue()


def as_csv(header: Sequence[str], rows: Iterable[Sequence[object]]) -> bytes:
    """A CSV file. Text that a spreadsheet would run as a formula gets an apostrophe in front."""

    def inert(cell: object) -> object:
        return f"'{cell}" if isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r")) else cell

    out = io.StringIO()
    csv.writer(out, lineterminator="\n").writerows(map(inert, row) for part in ([header], rows) for row in part)
    return out.getvalue().encode()
