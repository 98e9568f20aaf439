"""Records of a plant's inputs and outputs, checked and named."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from fuzzyctl._checks import finite_array, floats
from fuzzyctl._jit import Array
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.identify._labels import labels_of, usual_names

Signals: TypeAlias = ArrayLike | Sequence[ArrayLike]

MIN_ROWS = 40
MAX_CHANNELS = 12
MAX_RECORDINGS = 200
_FEWEST_READINGS = 10
BLOCKS = 8  # into which a record is cut for cross-validation
FOLDS = 4  # Each holds out every fourth block.
_BUSY_BLOCKS = 4  # with fewer in which the inputs move, a record is a step test
_CLEAR_MOVE = 0.2  # of an input's range
_SMALL_MOVE = 0.02
_STEP_IT = "Step it while you record. If the log starts at the step, give input_before (--input-before)."
_WAIT = "The log may be shorter than the plant's response: record until the output has answered the input."


def each_recording(values: Signals) -> list[ArrayLike]:
    """A list of signals is several recordings. A list of numbers, or of short rows, is one."""
    if isinstance(values, list | tuple) and values and np.ndim(values[0]) and len(values[0]) > MAX_CHANNELS:
        return list(values)
    return [values]  # type: ignore[list-item]


def interpolated(table: Array, missing: Array) -> Array:
    """With a straight line across the missing values of each column, unless it has no others."""
    filled = table.copy()
    for column, mask in zip(filled.T, missing.T, strict=True):
        if mask.any() and not mask.all():
            column[mask] = np.interp(np.flatnonzero(mask), np.flatnonzero(~mask), column[~mask])
    return filled


def _table(name: str, values: ArrayLike, may_miss: bool) -> tuple[Array, list[str]]:
    array = floats(name, values)
    finite_array(name, np.where(np.isnan(array), 0.0, array) if may_miss else array)
    if array.ndim not in (1, 2) or not array.size or array.size > MAX_CHANNELS * len(array):
        raise FuzzyctlError(f"{name} needs one row for each sample and 1 to {MAX_CHANNELS} columns, not {array.shape}.")
    array = array.reshape(len(array), -1)
    given = [*getattr(values, "columns", [getattr(values, "name", None)] * array.shape[1])]
    usual = usual_names(name, len(given))
    return array, [own if isinstance(own, str) and own else plain for own, plain in zip(given, usual, strict=True)]


def _tables(name: str, values: Signals, *, may_miss: bool = False) -> tuple[list[Array], list[str]]:
    """Each recording's columns in the order of the first one's, and their names."""
    parts = each_recording(values)
    if len(parts) > MAX_RECORDINGS:
        raise FuzzyctlError(f"{name} has {len(parts)} recordings; give at most {MAX_RECORDINGS}.")
    first, names = _table(name, parts[0], may_miss)
    tables = [first]
    for number, part in enumerate(parts[1:], 2):
        table, own = _table(name, part, may_miss)
        if len(own) != len(names) or (labels_of(part) and set(own) != set(names)):
            raise FuzzyctlError(
                f"the recordings have different columns: {name} has {', '.join(names)} in the first, and "
                f"{', '.join(own)} in number {number}. Give the same signals from each."
            )
        tables.append(table[:, [own.index(column) for column in names]] if set(own) == set(names) else table)
    return tables, names


def moving(part: Array, span: Array) -> Array:
    """For each column of part of a record, whether it moves by more than noise. `span` is its range in the whole."""
    size = np.ptp(part, axis=0)
    is_smooth = part.var(axis=0) > np.diff(part, axis=0).var(axis=0)  # For noise, it is half as much.
    return (size > _CLEAR_MOVE * span) | (is_smooth & (size > _SMALL_MOVE * span))


class Recording(NamedTuple):
    """Inputs, outputs and references, each (samples, channels). There may be no references.

    `missing` is true where an output was not measured, or was false. There `y` is filled in, and counts in no error.
    """

    u: Array
    y: Array
    r: Array
    missing: Array

    def cut(self, start: int, end: int) -> "Recording":
        """Some of its rows."""
        return Recording(*(table[start:end] for table in self))


@dataclass(frozen=True, eq=False)
class Recordings:
    """One or more recordings of the same signals, at the same sample time."""

    parts: Sequence[Recording]
    input_names: Sequence[str]
    output_names: Sequence[str]

    @classmethod
    def of(cls, u: Signals, y: Signals, reference: Signals | None = None) -> Self:
        """From a user's arrays, Series or DataFrames, or lists of them. An output that is NaN is missing."""
        inputs, input_names = _tables("u", u)
        outputs, output_names = _tables("y", y, may_miss=True)
        references = [table[:, :0] for table in inputs] if reference is None else _tables("reference", reference)[0]
        if not len(inputs) == len(outputs) == len(references):
            raise FuzzyctlError("u, y and any reference must each have the same number of recordings.")
        masks = [np.isnan(table) for table in outputs]
        outputs = [interpolated(own, mask) if mask.any() else own for own, mask in zip(outputs, masks, strict=True)]
        parts = [Recording(*tables) for tables in zip(inputs, outputs, references, masks, strict=True)]
        for number, part in enumerate(parts, 1):
            where = f"in recording {number}, " if len(parts) > 1 else ""
            if len(part.u) != len(part.y) or len(part.u) < MIN_ROWS:
                raise FuzzyctlError(
                    f"{where}u has {len(part.u)} rows and y has {len(part.y)}. They must be equal, and at least "
                    f"{MIN_ROWS}; record for longer."
                )
            if len(part.r) != len(part.u):
                raise FuzzyctlError(f"{where}the reference has {len(part.r)} rows, and needs {len(part.u)}, as u has.")
            for name, count in zip(output_names, np.sum(~part.missing, axis=0), strict=True):
                if count < _FEWEST_READINGS:
                    raise FuzzyctlError(
                        f"{where}the output {name!r} has {count} reading(s) that are not missing, and needs "
                        f"{_FEWEST_READINGS}. Check its sensor, and record again."
                    )
        found = cls(parts, input_names, output_names)
        found.check_signals()
        return found

    def check_signals(self) -> None:
        """Refuse a signal that never moves, and two of one name."""
        names = [*self.output_names, *self.input_names]
        for kind, own, tables, remedy in (
            ("input", self.input_names, [part.u for part in self.parts], _STEP_IT),
            ("output", self.output_names, [part.y for part in self.parts], _WAIT),
        ):
            for name, span in zip(own, np.max([np.ptp(table, axis=0) for table in tables], axis=0), strict=True):
                if span == 0:
                    raise FuzzyctlError(f"the {kind} {name!r} is constant, so it shows nothing of the plant. {remedy}")
        if len(set(names)) < len(names):
            raise FuzzyctlError(f"each input and output needs its own name, but they are {', '.join(names)}.")

    @cached_property
    def u(self) -> Array:
        """The inputs of all recordings, end to end."""
        return self.parts[0].u if len(self.parts) == 1 else np.vstack([part.u for part in self.parts])

    @cached_property
    def y(self) -> Array:
        """Likewise, the outputs."""
        return self.parts[0].y if len(self.parts) == 1 else np.vstack([part.y for part in self.parts])

    @cached_property
    def missing(self) -> Array:
        """Likewise, which outputs are missing."""
        return np.vstack([part.missing for part in self.parts])

    @property
    def n_paths(self) -> int:
        """From an input to an output."""
        return len(self.input_names) * len(self.output_names)

    @cached_property
    def is_two_level(self) -> bool:
        """Whether each input is only ever at its lowest or its highest, as under a relay."""
        return bool(np.all((self.u == self.u.min(axis=0)) | (self.u == self.u.max(axis=0))))

    @cached_property
    def is_step_test(self) -> bool:
        """Whether the inputs move so seldom that a held-out part would validate nothing."""
        length = len(self.u) // BLOCKS
        span = np.ptp(self.u, axis=0)
        busy = 0
        for part in self.parts:
            count = max(round(len(part.u) / length), 1)
            ends = np.linspace(0, len(part.u), count + 1).astype(int)
            blocks = (part.u[max(start - 1, 0) : end] for start, end in pairwise(ends))
            busy += sum(bool(moving(block, span).any()) for block in blocks)
        return busy < _BUSY_BLOCKS


def ranges(table: Array) -> tuple[tuple[float, float], ...]:
    """(low, high) of each column."""
    return tuple(zip(table.min(axis=0).tolist(), table.max(axis=0).tolist(), strict=True))


def averaged(part: Recording, factor: int) -> Recording:
    """Means of blocks. Those of the inputs start where those of the outputs have their middle."""
    if factor == 1:
        return part
    count = (len(part.u) - factor // 2) // factor
    u, y, r = (
        table[first : first + count * factor].reshape(count, factor, table.shape[1]).mean(axis=1)
        for table, first in ((part.u, factor // 2), (part.y, 0), (part.r, factor // 2))
    )
    return Recording(u, y, r, part.missing[: count * factor].reshape(count, factor, -1).min(axis=1))
