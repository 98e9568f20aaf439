"""Logs in Parquet and in NI's TDMS files, through packages that are optional."""

import io
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import pandas as pd

from fuzzyctl.errors import FuzzyctlError, unknown
from fuzzyctl.formats.logs._columns import ColumnReader, Values
from fuzzyctl.formats.logs._layout import Column
from fuzzyctl.formats.logs._rows import Rows
from fuzzyctl.formats.logs._shape import MAX_CELLS, MAX_COLUMNS
from fuzzyctl.formats.logs._table import Source, as_table
from fuzzyctl.formats.logs._timeseries import Timeseries, listed, on_one_time

_UNNAMED_INDEX = "__index_level_0__"  # as pandas saves it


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
    if n_columns > MAX_COLUMNS or n_rows * n_columns > MAX_CELLS:
        raise FuzzyctlError(
            f"it has {n_rows:,} rows of {n_columns:,} columns; the limits are {MAX_COLUMNS:,} columns and "
            f"{MAX_CELLS:,} cells. Save a part of it."
        )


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
    if len({len(values) for values in columns.values()}) > 1:
        sizes = listed([f"{name} {len(values)}" for name, values in columns.items()])
        raise FuzzyctlError(
            f"its channels differ in length ({sizes}). Save those of one record as a group of their own."
        )
    return _as_log(pd.DataFrame(columns), units, seconds, None, date_order)


def _as_log(
    frame: pd.DataFrame, units: dict[str, str], seconds: np.ndarray | None, tags: str | None, date_order: str | None
) -> pd.DataFrame:
    """A typed table as a log. Its text is read as that of any other; its rows count as lines, from 1."""
    frame.index = pd.RangeIndex(1, len(frame) + 1)
    numbers, text, columns = {}, {}, []
    for position, (name, cells) in enumerate(frame.items()):
        unit = units.get(str(name), "")
        if isinstance(cells.dtype, pd.DatetimeTZDtype):
            cells = cells.dt.tz_convert(None)
        elif cells.dtype.kind == "m":
            cells, unit = cells.dt.total_seconds(), "s"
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
