"""What every kind of scenario is given and returns."""

import csv
import io
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from fuzzyctl.analysis import Progress
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.formats import Table
from fuzzyctl.loop import Array, Trace
from fuzzyctl.loop.channels import Channels
from fuzzyctl.report.page import Page

Stages = Callable[[str], Progress]


class Heading(Table):
    """The keys that every scenario file may have."""

    kind: str = "control"
    title: str = ""
    description: str = ""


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


@dataclass(frozen=True)
class Outcome:
    """The report, the figures for results.json, traces.csv, and the models to save by relative path."""

    page: Page
    results: Mapping[str, Any]
    traces: bytes
    models: Mapping[str, Any] = field(default_factory=dict)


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


def trace_header(channels: Channels) -> list[str]:
    """For `trace_rows`."""
    return ["t", *(label for labels in channels.labels for label in labels)]


def trace_rows(trace: Trace) -> list[list[float]]:
    """t, r, y and u of each sample."""
    return np.column_stack([trace.t, trace.r, trace.y, trace.u]).tolist()


def numbers_as_csv(header: Sequence[str], table: Array) -> bytes:
    """A long table of numbers, to ten digits. This is several times quicker than `as_csv`."""
    out = io.BytesIO()
    out.write(as_csv(header, []))
    np.savetxt(out, table, fmt="%.10g", delimiter=",")
    return out.getvalue()


def as_csv(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> bytes:
    """A CSV file. Text that a spreadsheet would run as a formula gets an apostrophe in front."""

    def inert(cell: Any) -> Any:
        return f"'{cell}" if isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r")) else cell

    out = io.StringIO()
    csv.writer(out, lineterminator="\n").writerows(map(inert, row) for part in ([header], rows) for row in part)
    return out.getvalue().encode()
