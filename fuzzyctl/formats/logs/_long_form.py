"""Logs in long form, with a time, a tag and a value in each row, as a column for each tag."""

import re
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from fuzzyctl._jit import Array
from fuzzyctl.errors import unknown
from fuzzyctl.formats.logs._columns import ColumnReader, Values
from fuzzyctl.formats.logs._lines import check_size
from fuzzyctl.formats.logs._names import PICK, Mask, names_time, split_unit, unit_in_name
from fuzzyctl.formats.logs._readings import TagRecord, flags_of, is_logged_on_change, listed_rows

_TAG = re.compile(
    r"_?(tag|entity|variable|var|signal|channel|sensor|metric|topic|point|item|parameter|field|node|series|key|label"
    r"|measurement|messstelle|kanal)[ _]?(name|id|path|index)?|name",
    re.IGNORECASE,
)
_VALUE = re.compile(r"_?(\w+[ _]|var|tag|mess|float|num)?(value|val|wert|valeur|valor)|state|reading|payload", re.I)
_UNIT = re.compile(r"(eng\w*[ _]?)?units?(_of_measurement)?|uom|einheit", re.IGNORECASE)
_MIN_PERIODIC = 10  # readings
_JITTER = 0.25  # of the period
_ON_TIME = 0.8  # the share of a periodic tag's readings that come within the jitter
_DUE = 0.95  # periods, after which a reading is due
_MISSED = 1.5  # likewise, after which one has been missed


class LongForm(NamedTuple):
    """The names of the three columns."""

    time: str
    tag: str
    value: str


def _is_time(name: str, values: Values) -> bool:
    kind = values.series.dtype.kind
    return kind == "M" or values.is_local_time or (kind in "iuf" and names_time(name))


def find_long_form(columns: dict[str, Values]) -> LongForm | None:
    """The columns of a log in long form, or None for any other table.

    Two of three signs must show it: the name of the tags, the name of the values, and time that does not rise from row
    to row. Tags that are numbers need all three. Values with no telling name must be the only numbers.
    """
    times = [name for name, values in columns.items() if _is_time(name, values)]
    rest = {name: values.series for name, values in columns.items() if name not in times}
    named_tags = [name for name in rest if _TAG.fullmatch(name)]
    if not times or not (named_tags or any(series.dtype.kind == "O" for series in rest.values())):
        return None
    rest = {name: series for name, series in rest.items() if not _UNIT.fullmatch(name)}
    named_values = [name for name in rest if _VALUE.fullmatch(split_unit(name)[0])]
    rest = {name: series for name, series in rest.items() if name in named_values or flags_of(series) is None}
    numeric = [name for name, series in rest.items() if series.dtype.kind in "iuf" and name not in named_tags]
    values = [name for name in named_values if name in numeric] or named_values or numeric
    words = [name for name, series in rest.items() if series.dtype.kind == "O" and name not in values]
    tags = [name for name in named_tags or words if name in rest and 1 < rest[name].nunique() < len(rest[name])]
    if len(values) != 1 or not tags or (not named_tags and numeric not in (values, [])):
        return None
    stamps = columns[times[0]].series.dropna()
    is_unordered = not (stamps.is_monotonic_increasing and stamps.is_unique)
    signs = bool(named_tags) + bool(named_values) + is_unordered
    if rest[tags[0]].dtype.kind != "O":
        return LongForm(times[0], tags[0], values[0]) if named_tags and named_values and is_unordered else None
    is_all_there_is = len(rest) == len((tags[0], values[0]))
    return LongForm(times[0], tags[0], values[0]) if signs + is_all_there_is > 1 else None


def _lines_by_tag(tags: pd.Series, picked: str | None) -> dict[str, pd.Index]:
    groups = tags.groupby(tags, sort=False).groups
    lines = {tag if isinstance(tag, str) else f"{tags.name}{tag:g}": own for tag, own in groups.items()}
    wanted = list(lines) if picked is None else [tag.strip() for tag in picked.split(",")]
    for tag in wanted:
        if tag not in lines:
            raise unknown("tag", tag, lines)
    return {tag: lines[tag] for tag in wanted}


def _check_size(n_tags: int, n_times: int) -> None:
    check_size(n_tags, n_times, f"tags at {n_times:,} times", f"Pick those that you need with {PICK}.")


def _period(t: Array, readings: pd.Series) -> float:
    """The seconds between the readings of a tag that is logged by the clock; 0 for one that is logged on change."""
    intervals = np.diff(t)
    steps = intervals[intervals > 0]
    if len(steps) < _MIN_PERIODIC or readings.dtype.kind != "f":
        return 0.0
    step = float(np.median(steps))
    is_read = readings.notna().to_numpy()
    if np.mean(np.abs(steps - step) <= _JITTER * step) < _ON_TIME:
        return 0.0
    return 0.0 if is_logged_on_change(t[is_read], readings.to_numpy()[is_read]) else step


def _is_overdue(seconds: Array, t: Array, period: float) -> Mask:
    """At which `seconds` a reading should have followed the last of those at the times `t`, and never did."""
    last = np.searchsorted(t, seconds, "right") - 1
    return (seconds - t[last] > _DUE * period) & (np.diff(t, append=np.inf)[last] > _MISSED * period)


def pivoted(
    columns: dict[str, Values], form: LongForm, reader: ColumnReader, position: int, picked: str | None
) -> tuple[dict[str, Values], dict[str, TagRecord]]:
    """The time and a column for each tag, held between its readings; and how each tag was logged.

    A reading that is missing or flagged is missing until the next. `position` is that of the values for the `reader`.
    """
    time = columns[form.time]
    is_sound = time.series.notna() & ~time.series.index.isin(list(reader.rows.broken))
    lines = _lines_by_tag(columns[form.tag].series[is_sound], picked)
    _check_size(len(lines), 0)
    others = {name: values.series for name, values in columns.items() if name not in form}
    is_flagged = pd.Series(False, index=time.series.index)
    for cells in others.values():
        if (flags := flags_of(cells)) is not None:
            is_flagged |= flags
    readings = {tag: reader.column(position, tag, own) for tag, own in lines.items()}
    stamps = pd.concat({tag: time.series.loc[own] for tag, own in lines.items()}, names=["tag", "line"])
    events = stamps.rename("stamp").reset_index()
    events = events[~events["line"].isin(list(reader.rows.broken))].sort_values("stamp", kind="stable")
    events["repeat"] = events.groupby(["tag", "stamp"]).cumcount()  # A tag's readings with one stamp each keep a row.
    _check_size(len(lines), events["stamp"].nunique())
    latest = events.pivot(index=["stamp", "repeat"], columns="tag", values="line").ffill()
    stamps = pd.Series(latest.index.get_level_values("stamp"))
    seconds = _seconds(stamps, stamps)

    table = {form.time: replace(time, series=stamps)}
    records = {}
    units = next((cells for name, cells in others.items() if _UNIT.fullmatch(name)), None)
    for tag, own in events.groupby("tag", sort=False):
        series = readings[tag].series.loc[own["line"]]
        series = series if series.dtype.kind == "O" else series.astype(float)
        series = series.mask(is_flagged.loc[series.index])
        t = _seconds(own["stamp"], stamps)
        period = _period(t, series)
        repeats = bool(period and (series.diff() == 0).any())
        held = series.reindex(latest[tag].to_numpy()).reset_index(drop=True)
        if repeats:  # Then silence does not mean that nothing changed.
            held = held.mask(_is_overdue(seconds, t, period))
        unit = units.loc[series.index[0]] if units is not None else None
        name = tag if tag != form.time else f"{tag}.value"
        table[name] = Values(held, readings[tag].unit or (unit if isinstance(unit, str) else unit_in_name(tag)))
        records[name] = TagRecord(period=period, repeats=repeats, missing=_missing_lines(series))
    return {name: table[name] for name in (form.time, *lines, *table) if name in table}, records


def _seconds(stamps: pd.Series, all_stamps: pd.Series) -> Array:
    """Since the first of all, or in the log's own unit if they are numbers."""
    if stamps.dtype.kind == "M":
        return (stamps - all_stamps.min()).dt.total_seconds().to_numpy()
    return (stamps - all_stamps.min()).to_numpy(float)


def _missing_lines(readings: pd.Series) -> str:
    by_line = readings.sort_index()
    if not by_line.hasnans:
        return ""
    return listed_rows(by_line.set_axis(by_line.index - 1), by_line.isna().to_numpy(), "line")
