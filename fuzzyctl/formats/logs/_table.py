"""The one table into which every layout of a log is reshaped."""

from dataclasses import dataclass

import pandas as pd

from fuzzyctl.formats.logs._clocks import DAY, EXCEL_DAYS, SHORT_CLOCK, read_short_clocks
from fuzzyctl.formats.logs._columns import Column, ColumnReader, Values, mostly
from fuzzyctl.formats.logs._long_form import find_long_form, pivoted
from fuzzyctl.formats.logs._names import RECEIVED, names_date, names_time, unit_in_name

_SAMPLED_CELLS = 20
_EXCEL_EPOCH = "1899-12-30"


@dataclass(frozen=True)
class Source:
    """Cells and their columns. `stamps` is the time of each row, if that stands outside the columns."""

    reader: ColumnReader
    columns: list[Column]
    has_header: bool = True
    stamps: Values | None = None


def as_table(source: Source, tags: str | None) -> pd.DataFrame:
    """The table, without the lines that the reader then holds as broken. `tags` picks some of a log in long form."""
    reader = source.reader
    named = dict(zip(_distinct_names(source.columns), source.columns, strict=True))
    readers = {name: reader.apart() for name in named}
    columns = {}
    for name, column in named.items():
        values = readers[name].column(column.position, name)
        if column.name or not source.has_header or values.series.notna().any():
            unit = values.unit or column.unit or unit_in_name(name)
            columns[name] = Values(values.series.rename(name), unit, values.is_local_time)
    columns = _with_one_stamp(_with_stamps(columns, source.stamps))
    form = find_long_form(columns)
    for name, own in readers.items():
        if form is None or name != form.value:
            reader.rows.broken.update({**own.rows.broken, **reader.rows.broken})
    records = None
    if form is not None:
        position = named[form.value].position
        columns, records = pivoted(columns, form, reader, position, tags)
    frame = pd.DataFrame({name: values.series for name, values in columns.items()}, copy=False)
    if reader.rows.broken and form is None:
        frame = frame[~frame.index.isin(list(reader.rows.broken))]
    frame.index = pd.RangeIndex(len(frame))
    frame.attrs = {
        "units": {name: values.unit for name, values in columns.items() if values.unit},
        "local_times": [name for name, values in columns.items() if values.is_local_time],
        "has_header": source.has_header,
        "skipped": len(reader.rows.broken),
    }
    if records is not None:
        frame.attrs["tags"] = records
    return frame


def _distinct_names(columns: list[Column]) -> list[str]:
    names: dict[str, None] = {}
    for column in columns:
        number = column.position + 1
        name = column.name or f"column{number}"
        while name in names:
            name = f"{name}.{number}"
        names[name] = None
    return list(names)


def _with_stamps(columns: dict[str, Values], stamps: Values | None) -> dict[str, Values]:
    """A device's own clock is the better one, so a terminal's stamps are the time only where there is no other."""
    if stamps is None:
        return columns
    if not stamps.is_local_time and stamps.unit:  # a scope's time base
        return columns if "time" in columns else columns | {"time": stamps}
    has_clock = any(names_time(name) and values.series.is_monotonic_increasing for name, values in columns.items())
    return {RECEIVED if has_clock or "time" in columns else "time": stamps} | columns


def _dates(name: str, values: Values) -> pd.Series | None:
    """Timestamps, if a column holds dates, or Excel's count of days under a name for them."""
    series = values.series
    is_count = series.dtype.kind in "iuf" and not values.is_local_time
    if is_count and names_date(name) and series.between(*EXCEL_DAYS).all():
        return pd.to_datetime(series, unit="D", origin=_EXCEL_EPOCH)
    return series if series.dtype.kind == "M" else None


def _time_of_day(values: Values) -> pd.Series | None:
    """Seconds, if a column holds clock times. Beside a date, 11:50 is hours and minutes."""
    series = values.series
    if values.is_local_time and series.dtype.kind == "f":
        return series
    if series.dtype.kind == "O" and mostly(SHORT_CLOCK.fullmatch, series.iloc[:_SAMPLED_CELLS].dropna().tolist()):
        return read_short_clocks(series, has_hours=True)
    return None


def _with_one_stamp(columns: dict[str, Values]) -> dict[str, Values]:
    """A column of dates and one of clock times as one of timestamps, under the name of the second."""
    dated = {name: days for name, values in columns.items() if (days := _dates(name, values)) is not None}
    if len(dated) != 1:
        return columns
    ((date_name, dates),) = dated.items()
    clocks = {name: seconds for name, values in columns.items() if (seconds := _time_of_day(values)) is not None}
    if not clocks:
        return columns
    dates = dates.ffill()  # Some write the date only when it changes.
    if not dates.equals(dates.dt.normalize()):
        return columns
    order = list(columns)
    name = min(clocks, key=lambda clock: abs(order.index(clock) - order.index(date_name) - 1 / 2))
    seconds = clocks[name]
    if dates.nunique() > 1:  # Otherwise it is the day on which the log began.
        is_end_of_day = (seconds % DAY == 0) & (seconds.diff() > 0) & (dates == dates.shift())
        seconds = seconds % DAY + DAY * is_end_of_day
    stamps = Values(dates + pd.to_timedelta(seconds, unit="s").dt.round("us"), is_local_time=True)
    return {own: stamps if own == name else values for own, values in columns.items() if own != date_name}
