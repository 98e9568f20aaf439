"""The signals from which a plant is identified, read from one or more logs."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.formats import Sampled, recordings
from fuzzyctl.formats.files import naming
from fuzzyctl.loop import Array

_REFERENCE = re.compile(r"(r|ref|reference|sp|set[ _-]?point)( *[(\[].*)?", re.IGNORECASE)
_SAME_PERIOD = 0.01  # Clocks differ by less.


class Columns(NamedTuple):
    """Which columns of a log to use, and how to put them on an even grid; see `resample`."""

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
    return [m[0] for m in matches if not taken & {m[0].lower(), m[1].lower()} and pd.notna(log[m[0]].iloc[0])]


def _recordings(name: str, log: pd.DataFrame, columns: Columns, references: Sequence[str]) -> list[Sampled]:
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
    where a value was filled in and not measured.
    """

    u: list[pd.DataFrame]
    y: list[pd.DataFrame]
    r: list[pd.DataFrame] | None
    dt: float
    notes: list[str]
    missing: list[NDArray[np.bool_]]
    other_columns: Sequence[Callable[[], dict[str, Array]]]

    @classmethod
    def of(cls, logs: Sequence[tuple[str, pd.DataFrame]], columns: Columns) -> Self:
        """From logs by the names of their files."""
        usual = [_usual_references(log, columns) for _, log in logs]
        references = columns.references or [name for name in usual[0] if all(name in own for own in usual)]
        parts: list[Sampled] = []
        notes: list[str] = []
        for name, log in logs:
            for part in _recordings(name, log, columns, references):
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
            other_columns=[part.others for part in parts],
        )

    def others(self) -> list[pd.DataFrame]:
        """For each recording, the other columns of numbers that all have, held like inputs and with no holes.

        They are put on the grid by this call. The time, the references and quality columns are not among them.
        """
        found = [columns() for columns in self.other_columns]
        shared = [name for name in found[0] if all(name in own for own in found)]
        return [
            pd.DataFrame({name: own[name][: len(y)] for name in shared}, index=y.index)
            for own, y in zip(found, self.y, strict=True)
        ]

    def until(self, ends: Sequence[int]) -> "LoggedSignals":
        """The first rows of each recording."""

        def cut(tables: list[pd.DataFrame]) -> list[pd.DataFrame]:
            return [table[:end] for table, end in zip(tables, ends, strict=True)]

        missing = [mask[:end] for mask, end in zip(self.missing, ends, strict=True)]
        return replace(self, u=cut(self.u), y=cut(self.y), r=self.r and cut(self.r), missing=missing)
