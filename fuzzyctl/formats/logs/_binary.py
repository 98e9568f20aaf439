"""Logs in Excel workbooks, Parquet and NI's TDMS files; and signals that each have their own time, as one table."""

import csv
import datetime
import io
import warnings
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import pandas as pd

from fuzzyctl._jit import Array
from fuzzyctl._notices import warn
from fuzzyctl.errors import FuzzyctlError, LogWarning, unknown
from fuzzyctl.formats.logs._columns import Column, ColumnReader, Rows, Values
from fuzzyctl.formats.logs._lines import check_size
from fuzzyctl.formats.logs._names import PICK, listed
from fuzzyctl.formats.logs._table import Source, as_table

_SAME_TIME = 1e-6  # of a usual step: times that differ by less do so by rounding

_UNNAMED_INDEX = "__index_level_0__"  # as pandas saves it

_MAX_UNPACKED = 2_000_000_000  # bytes
_EPOCH_YEARS = (1900, 1904)  # in which a count of a few days falls


@dataclass(frozen=True, eq=False)
class Timeseries:
    """`values` has a row for each of the `seconds`. A signal that `is_held` keeps each value until the next."""

    seconds: Array
    values: Array
    is_held: bool
    unit: str

    @property
    def rounding(self) -> float:
        """The largest difference between two times that are the same."""
        return _SAME_TIME * abs(float(np.median(np.diff(self.seconds))))

    def has_times(self, seconds: Array) -> bool:
        """Whether these are its times."""
        return seconds.shape == self.seconds.shape and bool(np.abs(seconds - self.seconds).max() <= self.rounding)

    def covers(self, seconds: Array) -> bool:
        """Whether it starts with these times, and ends within one of its steps of their end."""
        steps = np.diff(self.seconds)
        start, end = np.abs(self.seconds[[0, -1]] - seconds[[0, -1]])
        return bool(steps.min() >= 0 and start <= self.rounding and end <= steps.max() + self.rounding)

    def at(self, seconds: Array) -> Array:
        """Its rows at other times, by its own kind of interpolation."""
        if self.is_held:
            return self.values[np.maximum(np.searchsorted(self.seconds, seconds + self.rounding, "right") - 1, 0)]
        return np.column_stack([np.interp(seconds, self.seconds, column) for column in self.values.T])


def on_one_time(signals: Mapping[str, Timeseries]) -> tuple[Timeseries, dict[str, Array]]:
    """The signal with the most samples, and every signal's rows at its times."""
    densest = max(signals, key=lambda name: len(signals[name].seconds))
    seconds = signals[densest].seconds
    others = [name for name, signal in signals.items() if not signal.has_times(seconds)]
    if not all(signals[name].covers(seconds) for name in others):
        spans = [f"{name} from {s.seconds[0]:g} to {s.seconds[-1]:g} s" for name, s in signals.items()]
        raise FuzzyctlError(
            f"its timeseries cover different times ({listed(spans)}). Pick those of one record with {PICK}; or "
            "synchronize them in MATLAB."
        )
    if others:
        counts = [f"{name} ({len(signals[name].seconds)} samples)" for name in others]
        warn(
            f"{listed(counts)}: interpolated at the {len(seconds)} times of {densest}. To leave signals out, pick the "
            f"others with {PICK}.",
            LogWarning,
        )
    return signals[densest], {name: s.at(seconds) if name in others else s.values for name, s in signals.items()}


def of_one_length(columns: Mapping[str, Array], noun: str, remedy: str) -> pd.DataFrame:
    """Some signals as a table, unless their lengths differ."""
    if len({len(values) for values in columns.values()}) > 1:
        sizes = listed([f"{name} {len(values)}" for name, values in columns.items()])
        raise FuzzyctlError(f"its {noun} differ in length ({sizes}). {remedy}")
    return pd.DataFrame(columns)


@contextmanager
def _reading(kind: str, package: str) -> Iterator[None]:
    """Name the extra if the package is absent, and the format if the package refuses the file."""
    try:
        yield
    except ImportError:
        raise FuzzyctlError(
            f'{kind} files need {package}. Install the extra: pip install "fuzzyctl[{kind.lower()}]".'
        ) from None
    except FuzzyctlError:
        raise
    except Exception as error:  # Both packages raise many kinds.
        raise FuzzyctlError(f"not a readable {kind} file ({error}). Save it again, or as CSV.") from None


def _check_size(n_rows: int, n_columns: int) -> None:
    if not n_rows or not n_columns:
        raise FuzzyctlError("it holds no values. Check that the recording was saved.")
    check_size(n_columns, n_rows, f"columns of {n_rows:,} rows", "Save a part of it.")


def parse_parquet(data: bytes, tags: str | None, date_order: str | None) -> pd.DataFrame:
    """The columns of a Parquet file, with any index first. Lists and structures are left out."""
    with _reading("Parquet", "pyarrow"):
        import pyarrow as pa
        from pyarrow import parquet

        file = parquet.ParquetFile(io.BytesIO(data))
        _check_size(file.metadata.num_rows, file.metadata.num_columns)
        table = file.read([field.name for field in file.schema_arrow if not pa.types.is_nested(field.type)])
        frame = table.to_pandas(ignore_metadata=True)
        index = (file.schema_arrow.pandas_metadata or {}).get("index_columns", [])
    for stored in index:
        if isinstance(stored, dict) and stored["name"]:  # A range is saved as its ends.
            frame.insert(0, stored["name"], stored["start"] + stored["step"] * np.arange(len(frame)))
        elif isinstance(stored, str) and stored in frame:
            values = frame.pop(stored)
            if stored != _UNNAMED_INDEX:
                frame.insert(0, stored, values)
            elif values.dtype.kind in "mM":
                frame.insert(0, "time", values, allow_duplicates=True)
    return _as_log(frame, {}, None, tags, date_order)


def parse_tdms(data: bytes, group: str | None, date_order: str | None) -> pd.DataFrame:
    """The channels of one group of a TDMS file, scaled, with a column "time" if they are waveforms."""
    with _reading("TDMS", "npTDMS"):
        from nptdms import TdmsFile

        groups = TdmsFile.read_metadata(io.BytesIO(data)).groups()
        lengths = {own.name: [len(channel) for channel in own.channels()] for own in groups}
        _check_size(max((n for own in lengths.values() for n in own), default=0), max(map(len, lengths.values())))
        filled = [name for name, own in lengths.items() if max(own, default=0) > 1]
        if group is not None and group not in filled:
            raise unknown("group", group, filled)
        if group is None and len(filled) != 1:
            raise FuzzyctlError(
                f"{len(filled)} groups hold signals: {listed(filled)}. Choose one with sheet= (--sheet)."
            )
        channels = [own for own in TdmsFile.read(io.BytesIO(data))[group or filled[0]].channels() if len(own) > 1]
        columns = {channel.name: channel[:] for channel in channels}
        units = {channel.name: str(channel.properties.get("unit_string", "")) for channel in channels}
        waveforms = {
            channel.name: Timeseries(
                channel.properties.get("wf_start_offset", 0.0) + step * np.arange(len(channel)),
                columns[channel.name][:, None],
                is_held=columns[channel.name].dtype.kind != "f",
                unit=units[channel.name],
            )
            for channel in channels
            if (step := channel.properties.get("wf_increment"))
        }
    seconds = None
    if waveforms and not any(values.dtype.kind == "M" for values in columns.values()):
        clock, tables = on_one_time(waveforms)
        columns |= {name: table[:, 0] for name, table in tables.items()}
        seconds = clock.seconds
    frame = of_one_length(columns, "channels", "Save those of one record as a group of their own.")
    return _as_log(frame, units, seconds, None, date_order)


def _as_log(
    frame: pd.DataFrame, units: dict[str, str], seconds: np.ndarray | None, tags: str | None, date_order: str | None
) -> pd.DataFrame:
    """A typed table as a log. Its text is read as that of any other; its rows count as lines, from 1."""
    frame.index = pd.RangeIndex(1, len(frame) + 1)
    numbers = {}
    text = {}
    columns = []
    for position, (name, cells) in enumerate(frame.items()):
        unit = units.get(str(name), "")
        if isinstance(cells.dtype, pd.DatetimeTZDtype):
            cells = cells.dt.tz_convert(None)
        elif cells.dtype.kind == "m":
            cells = cells.dt.total_seconds()
            unit = "s"
        elif cells.dtype.kind not in "biufM":
            text[position] = cells.dropna().astype(str).astype(object)
            cells = pd.Series(np.nan, index=frame.index)
        numbers[position] = cells
        columns.append(Column(position, str(name), unit))
    rows = Rows(pd.DataFrame(numbers, copy=False), text, {})
    stamps = None if seconds is None else Values(pd.Series(seconds, index=frame.index), "s")
    log = as_table(Source(ColumnReader(rows, ".", True, date_order), columns, stamps=stamps), tags)
    if rows.broken:
        row = min(rows.broken)
        raise FuzzyctlError(f"row {row}: {rows.broken[row]}. Mend or delete it.")
    return log


def _as_text(cell: object, decimal: str) -> str:
    if isinstance(cell, float):
        return str(cell).replace(".", decimal)
    if isinstance(cell, datetime.datetime) and cell.year in _EPOCH_YEARS:  # the format h:mm:ss, past midnight
        from openpyxl.utils.datetime import MAC_EPOCH, WINDOWS_EPOCH, to_excel

        cell = datetime.timedelta(days=to_excel(cell, MAC_EPOCH if cell.year == MAC_EPOCH.year else WINDOWS_EPOCH))
        cell = pd.Timedelta(cell).round("ms").to_pytimedelta()
    if isinstance(cell, datetime.timedelta):  # the format [h]:mm:ss
        minutes, seconds = divmod(cell.total_seconds(), 60)
        hours, minutes = divmod(int(minutes), 60)
        return f"{hours}:{minutes:02}:{seconds:09.6f}"
    return " ".join(str(cell).split())


def sheet_as_text(data: bytes, sheet: str | None, decimal: str) -> str:
    """A worksheet as comma-separated text, with one line for each row and `decimal` as the mark in its numbers."""
    try:
        if sum(item.file_size for item in zipfile.ZipFile(io.BytesIO(data)).infolist()) > _MAX_UNPACKED:
            raise ValueError("it unpacks to more than 2 GB")
        with warnings.catch_warnings(action="ignore"):
            book = pd.read_excel(io.BytesIO(data), sheet_name=None, header=None, dtype=object, na_filter=False)
    except Exception as error:  # openpyxl and its XML parser raise many kinds.
        raise FuzzyctlError(f"not a readable .xlsx workbook ({error}). Save it again, or as CSV.") from None
    filled = [name for name, cells in book.items() if any(not isinstance(cell, str) for cell in cells.to_numpy().flat)]
    if sheet is not None and sheet not in book:
        raise unknown("sheet", sheet, book)
    if sheet is None and len(filled) > 1:
        raise FuzzyctlError(f"several sheets hold numbers: {', '.join(filled)}. Choose one with sheet= (--sheet).")
    out = io.StringIO()
    rows = book[sheet or (filled or list(book))[0]].to_numpy()
    csv.writer(out).writerows([_as_text(cell, decimal) for cell in row] for row in rows)
    return out.getvalue()
