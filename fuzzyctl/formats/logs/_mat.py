"""Logs in MATLAB files. Of an object, only the saved numbers and names are looked at; nothing is run."""

import io
import warnings
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Protocol, runtime_checkable

import numpy as np
import pandas as pd
from scipy.io import loadmat

from fuzzyctl._jit import Array
from fuzzyctl._notices import warn
from fuzzyctl.errors import FuzzyctlError, LogWarning, unknown
from fuzzyctl.formats.logs._binary import Timeseries, of_one_length, on_one_time
from fuzzyctl.formats.logs._names import PICK, SECONDS_IN, listed, time_unit

_WEEK = 7 * SECONDS_IN["d"]
_AS_ARRAYS = "In MATLAB, save its Time and Data as plain arrays."
_SIMULATION_DATA = "Simulink.SimulationData."

_MAX_DEPTH = 8
_OBJECTS_AT = slice(116, 124)  # in the header
_VERSION = slice(124, 128)
_VERSION_5 = (b"\x00\x01IM", b"\x01\x00MI")
_VERSION_73 = (b"\x00\x02IM", b"\x02\x00MI")


# Importing mat-io switches this on for the whole process, after which pandas 2 needs pyarrow for any table.
_PANDAS_OPTION = "future.infer_string"
_NO_STRUCTURES = ("MatlabFunction", "MatlabObject")  # Both readers give these as arrays with fields, of such a class.


@runtime_checkable
class _Object(Protocol):
    """An object of a MATLAB class, as mat-io gives it."""

    classname: str
    properties: object


def _fields(value: object) -> Mapping[str, object]:
    """Those of one object or one structure. A class that saves itself as a structure has that under "any"."""
    if isinstance(value, _Object) and isinstance(value.properties, dict):
        saved = value.properties.get("any")
        return _fields(saved) if isinstance(saved, np.ndarray) else value.properties
    if isinstance(value, np.ndarray) and value.dtype.names and value.size == 1:
        return {name: value.flat[0][name] for name in value.dtype.names}
    return {}


def _text(value: object) -> str:
    return "".join(value.flat).strip() if isinstance(value, np.ndarray) and value.dtype.kind == "U" else ""


def _numbers(value: object) -> Array:
    is_real = isinstance(value, np.ndarray) and value.dtype.kind in "biuf"
    return np.asarray(value, dtype=np.float64) if is_real else np.empty(0)


def _times(fields: Mapping[str, object], n_values: int) -> Array:
    """Even times are stored as a start, a step and a count."""
    info = _fields(fields.get("TimeInfo"))
    for stored in (fields.get("Time_"), info.get("Time_")):
        if (times := _numbers(stored)).size:
            return times.ravel()
    start, step, count = (_numbers(info.get(key)).ravel() for key in ("Start_", "Increment_", "Length"))
    if start.size == step.size == count.size == 1 and 0 < count[0] <= n_values:
        return start[0] + step[0] * np.arange(int(count[0]))
    return np.empty(0)


def is_timeseries(value: object) -> bool:
    """Whether a value is one `timeseries`."""
    return isinstance(value, _Object) and value.classname == "timeseries"


def timeseries(name: str, value: object) -> Timeseries | None:
    """A `timeseries` with its time in seconds; None for a constant, which Simulink logs as one sample."""
    fields = _fields(value)
    time_info = _fields(fields.get("TimeInfo"))
    data_info = _fields(fields.get("DataInfo"))
    if _numbers(time_info.get("Length")).ravel().tolist() in ([0], [1]):
        return None
    data = _numbers(fields.get("Data_"))
    if not data.size:
        raise FuzzyctlError(f"the timeseries {name} holds no real numbers that can be read. {_AS_ARRAYS}")
    if not _numbers(fields.get("IsTimeFirst_")).all():
        data = np.moveaxis(data, -1, 0)
    times = _times(fields, data.size)
    if len(times) != len(data) or len(times) < 2 or not np.isfinite(times).all():
        raise FuzzyctlError(f"the timeseries {name} lacks a time for each of its {len(data)} samples. {_AS_ARRAYS}")
    stated = _text(time_info.get("Units")) or "seconds"
    scale = _WEEK if stated == "weeks" else SECONDS_IN.get(time_unit(stated) or "")
    if scale is None:
        raise FuzzyctlError(f"the timeseries {name} counts time in {stated!r}; set its TimeInfo.Units to 'seconds'.")
    return Timeseries(
        times * scale,
        data.reshape(len(data), -1, order="F"),
        is_held=_text(_fields(data_info.get("Interpolation")).get("Name")) == "zoh",
        unit=_text(data_info.get("Units")) or _text(_fields(data_info.get("Units")).get("Name")),
    )


def _dataset(name: str, fields: Mapping[str, object]) -> dict[str, object]:
    """The elements by their names; by their numbers where a name is missing or repeated."""
    elements = _fields(fields["Storage"]).get("Elements") if "Storage" in fields else fields.get("Elements")
    if not isinstance(elements, np.ndarray):
        raise FuzzyctlError(
            f"the Dataset {name} is stored in a form that cannot be read. In MATLAB, save it with -v7, or save its "
            "signals as timeseries."
        )
    labels = [_text(_fields(element).get("Name")) for element in elements.flat]
    uses = Counter(labels)
    found = {}
    for number, (label, element) in enumerate(zip(labels, elements.flat, strict=True), 1):
        key = label if label and uses[label] == 1 else f"{label}_{number}".lstrip("_")
        found[key] = element if is_timeseries(element) else _fields(element).get("Values")
    return found


def opened(name: str, value: object) -> object:
    """A container as a dict or a list, and numbers without spare dimensions, as scipy's `simplify_cells` has them."""
    if isinstance(value, _Object):
        if value.classname == _SIMULATION_DATA + "Dataset":
            return _dataset(name, _fields(value))
        if value.classname == "Simulink.SimulationOutput":
            return dict(_fields(_fields(value).get("Data")))
        if value.classname == _SIMULATION_DATA + "Signal":
            values = _fields(value).get("Values")
            return values if is_timeseries(values) else dict(_fields(values))
    if not isinstance(value, np.ndarray) or type(value).__name__ in _NO_STRUCTURES:
        return value
    if value.dtype.names:
        items = [{field: item[field] for field in value.dtype.names} for item in value.flat]
        return items[0] if len(items) == 1 else items
    return list(value.flat) if value.dtype.hasobject else np.squeeze(value)


def _variables(file: Path, data: bytes) -> dict[str, object]:
    """scipy reads neither objects nor -v7.3; mat-io reads those."""
    has_objects = data[_VERSION] in _VERSION_5 and bool(data[_OBJECTS_AT].strip(b"\0 "))
    try:
        if has_objects or data[_VERSION] in _VERSION_73:
            with (
                warnings.catch_warnings(action="ignore"),  # They are about objects of no use here.
                pd.option_context(_PANDAS_OPTION, pd.get_option(_PANDAS_OPTION)),
            ):
                from matio import load_from_mat

                return dict(load_from_mat(str(file), raw_data=True))
        return dict(loadmat(io.BytesIO(data), simplify_cells=True))
    except ImportError:
        raise FuzzyctlError(
            "a MATLAB file with objects such as timeseries, or saved with -v7.3, needs mat-io. Install the extra: "
            'pip install "fuzzyctl[mat]", and in a notebook restart the kernel. Or save plain arrays, with -v7.'
        ) from None
    except Exception as error:  # Both readers raise many kinds for a damaged file.
        raise FuzzyctlError(
            f"not a readable MATLAB file ({error}). In MATLAB, save only its vectors or timeseries, with -v7."
        ) from None


def _is_within(name: str, outer: str) -> bool:
    return f"{name}.".startswith(f"{outer}.")


def _leaves(name: str, value: object, picked: Sequence[str], depth: int) -> Iterator[tuple[str, object]]:
    """All that is no container, by its dotted name; if any names are `picked`, only what lies within those."""
    if depth > _MAX_DEPTH:
        raise FuzzyctlError(f"{name} is nested more than {_MAX_DEPTH} deep.")
    is_picked = not picked or any(_is_within(name, outer) for outer in picked)
    if not is_picked and not any(_is_within(inner, name) for inner in picked):
        return
    value = opened(name, value)
    if isinstance(value, dict | list) and value:
        for key, item in value.items() if isinstance(value, dict) else enumerate(value, 1):
            yield from _leaves(f"{name}.{key}", item, picked, depth + 1)
    elif is_picked:
        yield name, value


def _columns(name: str, table: Array) -> dict[str, Array]:
    if table.shape[1] == 1:
        return {name: table[:, 0]}
    return {f"{name}_{i}": column for i, column in enumerate(table.T, 1)}


def _vectors(name: str, value: object) -> dict[str, Array]:
    if not (isinstance(value, np.ndarray) and value.dtype.kind in "biuf" and value.size > 1):
        return {}
    if value.ndim > 2:
        raise FuzzyctlError(f"{name} has {value.ndim} dimensions; save it as vectors, or pick others with {PICK}.")
    table = np.asarray(value, dtype=np.float64).reshape(len(value), -1)
    return _columns(name, table if table.shape[0] >= table.shape[1] else table.T)


def _timed(signals: Mapping[str, Timeseries], vectors: Mapping[str, Array]) -> tuple[dict[str, Array], dict[str, str]]:
    """The time, the signals, and the plain vectors that are as long; and their units."""
    clock, tables = on_one_time(signals)
    columns = {name: vector for name, vector in vectors.items() if len(vector) == len(clock.seconds)}
    if left_out := [name for name in vectors if name not in columns]:
        warn(
            f"{listed(left_out)}: left out, as the timeseries have another length ({len(clock.seconds)}). To read "
            f"those instead, pick them with {PICK}.",
            LogWarning,
        )
    units: dict[str, str] = {}
    for name, table in tables.items():
        own = _columns(name, table)
        columns |= own
        if signals[name].unit:
            units |= dict.fromkeys(own, signals[name].unit)
    # Simulink's tout, or a logged clock, must not seem a rival time for its rounding.
    clocks = {name: clock.seconds for name, column in columns.items() if clock.has_times(column)}
    time = "time" if "time" not in columns or "time" in clocks else "timeseries.time"
    return {time: clock.seconds} | columns | clocks, units | {time: "s"}


def parse_mat(file: Path, data: bytes, sheet: str | None) -> pd.DataFrame:
    """The vectors and timeseries of a MATLAB file, whose bytes are `data`, as columns. `sheet` picks some by name."""
    variables = {name: value for name, value in _variables(file, data).items() if not name.startswith("__")}
    picked = [] if sheet is None else [name.strip() for name in sheet.split(",")]
    leaves = dict(leaf for name, value in variables.items() for leaf in _leaves(name, value, picked, 1))
    for wanted in picked:
        if not any(_is_within(name, wanted) for name in leaves):
            raise unknown("variable", wanted, variables)
    signals = {name: s for name, value in leaves.items() if is_timeseries(value) and (s := timeseries(name, value))}
    columns = {label: column for name, value in leaves.items() for label, column in _vectors(name, value).items()}
    units: dict[str, str] = {}
    if signals:
        columns, units = _timed(signals, columns)
    if not columns:
        raise FuzzyctlError("it holds no numeric vectors or timeseries. Save tables and timetables as plain arrays.")
    frame = of_one_length(columns, "vectors", f"Pick those of one record with {PICK}.")
    frame.attrs = {"units": units, "has_header": True}
    return frame
