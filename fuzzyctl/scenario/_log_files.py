"""Logs as commands and scenarios take them: the file, the signals in it, and the plant that they identify."""

from __future__ import annotations

import re
import warnings
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Self, TypeVar

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from fuzzyctl.errors import FuzzyctlError, ModelWarning
from fuzzyctl.formats import Sampled, read_log, recordings
from fuzzyctl.formats.files import naming
from fuzzyctl.formats.validation import Table
from fuzzyctl.loop import Array, Plant
from fuzzyctl.scenario._job import Job

if TYPE_CHECKING:
    import pandas as pd  # It takes long to import, and most scenarios have no log.

    from fuzzyctl.identify import NARX


_Rows = TypeVar("_Rows", "pd.DataFrame", NDArray[np.bool_])
_REFERENCE = re.compile(r"(r|ref|reference|sp|set[ _-]?point)( *[(\[].*)?", re.IGNORECASE)
_SAME_PERIOD = 0.01  # Clocks differ by less.


@dataclass(frozen=True)
class LogFile:
    """A file, and how to read it; see `read_log`."""

    path: Path
    decimal: str | None = None
    separator: str | None = None
    header: int | bool | None = None
    encoding: str | None = None
    sheet: str | None = None
    skip_broken: bool = False
    date_order: str | None = None

    def read(self) -> pd.DataFrame:
        """Its columns, as `read_log` gives them."""
        return read_log(**asdict(self))


class MissingDataError(FuzzyctlError):
    """The scenario's data file was not given."""


class DataFile(Table):
    """`columns` names the columns of a copy that has no header. `date_order` is that of `read_log`."""

    file: str
    source: str = ""
    columns: tuple[str, ...] = ()
    date_order: str | None = None

    def read(self, job: Job, *, only: bool = True) -> pd.DataFrame:
        """The table, from --data or beside the scenario. If it is the `only` one, --data may have any name."""
        path = job.data or job.folder
        if job.data and not job.data.exists():
            raise FuzzyctlError(f"--data {job.data} does not exist; check the path.")
        if path.is_dir() or not (only or path.name.lower() == self.file.lower()):
            path = (path if path.is_dir() else path.parent) / self.file
        if not path.exists():
            raise MissingDataError(
                f"it needs the file {self.file}, with the columns {', '.join(self.columns) or 'that it names'}. "
                f"Give that file, or its folder, with --data PATH. {self.source}".rstrip()
            )
        log = read_log(path, date_order=self.date_order)
        if not log.attrs["has_header"] and log.shape[1] == len(self.columns):
            log.columns = self.columns
        return log


class Columns(NamedTuple):
    """Which columns of a log to use, and how to put them on an even grid; see `recordings`."""

    inputs: Sequence[str]
    outputs: Sequence[str]
    references: Sequence[str] = ()
    time: str | None = None
    time_unit: str | None = None
    dt: float | None = None
    input_before: Sequence[float] = ()


def _usual_references(log: pd.DataFrame, columns: Columns) -> list[str]:
    """A column with the name of a set-point, unless the user has given it another part."""
    taken = {name.lower() for name in (*columns.inputs, *columns.outputs)}
    matches = (match for name in log.select_dtypes("number") if (match := _REFERENCE.fullmatch(str(name))))
    return [m[0] for m in matches if not taken & {m[0].lower(), m[1].lower()} and log[m[0]].iloc[:1].notna().all()]


def _recordings(
    name: str, log: pd.DataFrame, columns: Columns, references: Sequence[str], split: bool
) -> list[Sampled]:
    """Those of one file."""
    if columns.input_before and len(columns.input_before) != len(columns.inputs):
        raise FuzzyctlError(
            f"input_before (--input-before) has {len(columns.input_before)} value(s), for {len(columns.inputs)} "
            "input(s). Give one for each, in their order."
        )
    with naming(name):
        parts = recordings(
            log,
            [*columns.inputs, *references],
            columns.outputs,
            time=columns.time,
            unit=columns.time_unit,
            dt=columns.dt,
            input_before=columns.input_before,
            split=split,
        )
    if skipped := log.attrs.get("skipped"):
        parts[0].notes.append(f"{skipped} broken line(s) of the log were skipped, as asked.")
    return parts


def _check_alike(first_name: str, first: Sampled, name: str, other: Sampled) -> None:
    if abs(other.dt / first.dt - 1) > _SAME_PERIOD:
        raise FuzzyctlError(
            f"the recordings have different sample times: {first.dt:g} s in {first_name} and "
            f"{other.dt:g} s in {name}. Give dt (--dt) to resample them all to one."
        )
    if list(other.signals) != list(first.signals):
        raise FuzzyctlError(
            f"the recordings have different columns: {', '.join(first.signals)} in {first_name}, and "
            f"{', '.join(other.signals)} in {name}. Give them the same names and units."
        )


@dataclass(frozen=True, eq=False)
class LoggedSignals:
    """Inputs, outputs and any references of each recording, at one sample time and under the first log's names.

    A gap splits a log, so there may be more recordings than logs. `missing` has the shape of each `y`, and is true
    where a value was filled in and not measured. `stale` is true in the rows where an input or a reference was.
    """

    u: list[pd.DataFrame]
    y: list[pd.DataFrame]
    r: list[pd.DataFrame] | None
    dt: float
    notes: list[str]
    missing: list[NDArray[np.bool_]]
    stale: list[NDArray[np.bool_]]
    other_columns: Sequence[Callable[[], dict[str, Array]]]

    @classmethod
    def of(cls, logs: Sequence[tuple[str, pd.DataFrame]], columns: Columns, *, split: bool = True) -> Self:
        """From logs by the names of their files. `split` is that of `recordings`."""
        import pandas as pd

        usual = [_usual_references(log, columns) for _, log in logs]
        references = columns.references or [name for name in usual[0] if all(name in own for own in usual)]
        parts: list[Sampled] = []
        notes: list[str] = []
        for name, log in logs:
            for part in _recordings(name, log, columns, references, split):
                parts.append(part)
                _check_alike(logs[0][0], parts[0], name, part)
                notes += [f"{name}: {note}" if len(logs) > 1 else note for note in part.notes]
        tables = [pd.DataFrame(part.signals) for part in parts]
        n_inputs = len(columns.inputs)
        n_held = n_inputs + len(references)
        return cls(
            u=[table.iloc[:, :n_inputs] for table in tables],
            y=[table.iloc[:, n_held:] for table in tables],
            r=[table.iloc[:, n_inputs:n_held] for table in tables] if references else None,
            dt=parts[0].dt,
            notes=list(dict.fromkeys(notes)),
            missing=[part.missing for part in parts],
            stale=[part.stale for part in parts],
            other_columns=[part.others for part in parts],
        )

    @property
    def readings(self) -> list[pd.DataFrame]:
        """The outputs, with NaN where they are missing."""
        return [table.mask(mask) if mask.any() else table for table, mask in zip(self.y, self.missing, strict=True)]

    def others(self) -> list[pd.DataFrame]:
        """For each recording, the other columns of numbers that all have, held like inputs and with no holes.

        They are put on the grid by this call. The time, the references and quality columns are not among them.
        """
        import pandas as pd

        found = [columns() for columns in self.other_columns]
        shared = [name for name in found[0] if all(name in own for own in found)]
        return [
            pd.DataFrame({name: own[name][: len(y)] for name in shared}, index=y.index)
            for own, y in zip(found, self.y, strict=True)
        ]

    def until(self, ends: Sequence[int]) -> LoggedSignals:
        """The first rows of each recording."""

        def cut(tables: list[_Rows]) -> list[_Rows]:
            return [table[:end] for table, end in zip(tables, ends, strict=True)]

        r = self.r and cut(self.r)
        return replace(self, u=cut(self.u), y=cut(self.y), r=r, missing=cut(self.missing), stale=cut(self.stale))


class Learnt(NamedTuple):
    """A model, and what a report must say of it and of the rows that were left out."""

    plant: Plant
    notes: list[str]


def fitted(signals: LoggedSignals, max_rules: int, progress: Callable[[float], None] = lambda share: None) -> NARX:
    """With no warning of its faults, since the report gives them."""
    from fuzzyctl.identify import NARX

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ModelWarning)
        model = NARX(max_rules=max_rules, dt=signals.dt)
        return model.fit(signals.u, signals.readings, progress, reference=signals.r, others=signals.others)


class PlantLog(DataFile):
    """The table [plant.log]. Its keys are those of `fuzzyctl identify`."""

    inputs: tuple[str, ...] = Field(min_length=1)
    outputs: tuple[str, ...] = Field(min_length=1)
    references: tuple[str, ...] = ()
    time: str | None = None
    time_unit: str | None = None
    dt: float | None = None
    input_before: float | tuple[float, ...] = ()
    max_rules: int = 8

    def identified(self, job: Job) -> Learnt:
        """A model of the whole log."""
        before = self.input_before if isinstance(self.input_before, tuple) else (self.input_before,)
        columns = Columns(self.inputs, self.outputs, self.references, self.time, self.time_unit, self.dt, before)
        signals = LoggedSignals.of([(self.file, self.read(job))], columns)
        with naming(self.file):
            model = fitted(signals, self.max_rules)
        saved = f"The model of {self.file} is saved as model.json. {self.source}".rstrip()
        return Learnt(model.plant_, [saved, *signals.notes, *model.quality_.notes])
