"""fuzzyctl's own file format: versioned JSON that holds data only."""

import dataclasses
import json
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from fuzzyctl import identify, plugins
from fuzzyctl.errors import FuzzyctlError, unknown
from fuzzyctl.formats._files import naming
from fuzzyctl.formats._validate import Table, construct, validated
from fuzzyctl.fuzzy import Consequent, FuzzySet, Mamdani, MamdaniType2, Rule, Sugeno, SugenoType2, Type2Set, Variable
from fuzzyctl.loop import Filter, LinearPlant

VERSION = 3
_READABLE = (1, 2, 3)  # Each version only added keys and a signal. Where a key is absent, it takes its default.
MAX_DEPTH = 32

_CORE = {cls.__name__: cls for cls in (Mamdani, MamdaniType2, Sugeno, SugenoType2, Variable, LinearPlant, Filter)}
# These are in `identify`.
_LEARNT = ("NARXModel", "ProcessModel", "TwoStageModel", "Process", "Quality", "RecurrentSystem", "GSETSK")


class _Term(Table):
    shape: str
    params: tuple[float, ...]


class _Type2Term(_Term):
    scale: float
    lag: tuple[float, float]
    lower: _Term | None = None


def _class_named(name: Any) -> type:
    """A name selects only among the core and installed plugins; it is never imported or run."""
    if isinstance(name, str) and name in _CORE:
        return _CORE[name]
    if name in _LEARNT:
        return identify.Snapshot if name == "GSETSK" else getattr(identify, name)
    for group in ("controllers", "plants"):
        if name in plugins.names(group):
            return plugins.find(group, name)
    error = unknown("type", name, [*_CORE, *_LEARNT, *plugins.names("controllers"), *plugins.names("plants")])
    raise FuzzyctlError(f"{error} If it is a plugin's, install that plugin.")


def _name_of(cls: type) -> str:
    if _CORE.get(cls.__name__) is cls or (cls.__name__ in _LEARNT and getattr(identify, cls.__name__) is cls):
        return cls.__name__
    if name := plugins.name_of("controllers", cls) or plugins.name_of("plants", cls):
        return name
    raise FuzzyctlError(
        f"a {cls.__name__} cannot be saved: files hold fuzzy systems (a regressor's system_, a NARX's plant_), "
        "and plants and "
        "controllers that are built in or installed (entry-point groups fuzzyctl.plants, fuzzyctl.controllers)."
    )


def _encode(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, float):
        return value if math.isfinite(value) else str(value)
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, Rule):
        return str(value)
    if isinstance(value, Type2Set):
        return _encode(value.upper) | {"scale": value.scale, "lag": value.lag, "lower": _encode(value.lower)}
    if isinstance(value, FuzzySet):
        return {"shape": value.shape, "params": value.params}
    if isinstance(value, Consequent):
        return {"shape": "linear" if value.coefficients else "constant", "params": [*value.coefficients, value.offset]}
    if isinstance(value, tuple | list):
        return [_encode(item) for item in value]
    if isinstance(value, Mapping):
        return {key: _encode(item) for key, item in value.items()}
    name = _name_of(type(value))
    value = identify.Snapshot.of(value) if name == "GSETSK" else value
    return {"type": name} | {f.name: _encode(getattr(value, f.name)) for f in dataclasses.fields(value) if f.init}


def _term(data: Any) -> FuzzySet | Consequent:
    if isinstance(data, dict) and data.keys() & {"scale", "lag", "lower"}:
        band = validated(_Type2Term, data)
        lower = FuzzySet(band.lower.shape, band.lower.params) if band.lower else None
        return Type2Set(band.shape, band.params, band.scale, band.lag, lower)
    term = validated(_Term, data)
    if term.shape not in ("constant", "linear"):
        return FuzzySet(term.shape, term.params)
    if not term.params:
        raise FuzzyctlError("params is empty; it needs at least the offset.")
    return Consequent(term.params[:-1], term.params[-1])


def _decode(value: Any, depth: int) -> Any:
    if depth > MAX_DEPTH:
        raise FuzzyctlError(f"it is nested more than {MAX_DEPTH} deep.")
    if isinstance(value, list):
        return [_decode(item, depth + 1) for item in value]
    if not isinstance(value, dict) or "type" not in value:
        return value
    cls = _class_named(value["type"])
    settings: dict[str, Any] = {}
    for key, item in value.items():
        with naming(key):
            if cls is Variable and key == "terms" and isinstance(item, dict):
                settings[key] = {}
                for name, term in item.items():
                    with naming(name):
                        settings[key][name] = _term(term)
            elif cls in (Mamdani, Sugeno) and key in ("defaults", "per_output"):
                settings[key] = item  # Their keys are users' names, of which "type" may be one.
            elif key != "type":
                settings[key] = _decode(item, depth + 1)
    model: Any = construct(cls, settings)
    return model.restore() if value["type"] == "GSETSK" else model


def _layout(value: Any, indent: str = "") -> str:
    """JSON with each short list or table on one line."""
    flat = json.dumps(value, ensure_ascii=False, allow_nan=False)
    if len(flat) <= 110 or not isinstance(value, dict | list):
        return flat
    inner = indent + "  "
    if isinstance(value, list):
        return "[\n" + ",\n".join(inner + _layout(item, inner) for item in value) + f"\n{indent}]"
    return "{\n" + ",\n".join(f"{inner}{_layout(k)}: {_layout(v, inner)}" for k, v in value.items()) + f"\n{indent}}}"


def to_json(model: Any) -> bytes:
    """A system, controller or plant as the bytes of a file. Floats keep every bit."""
    _name_of(type(model))
    return (_layout({"format": "fuzzyctl", "version": VERSION, "model": _encode(model)}) + "\n").encode()


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    table: dict[str, Any] = {}
    for key, value in pairs:
        if key in table:
            raise FuzzyctlError(f"the key {key!r} is given twice; keep one.")
        table[key] = value
    return table


def from_json(data: bytes) -> Any:
    """The model in a file's bytes."""
    try:
        document = json.loads(data, object_pairs_hook=_unique)
    except json.JSONDecodeError as error:
        raise FuzzyctlError(
            f"line {error.lineno}, column {error.colno}: not valid JSON ({error.msg}). "
            "The file may be truncated; restore it or save it again."
        ) from None
    except RecursionError:
        raise FuzzyctlError(f"it is nested more than {MAX_DEPTH} deep.") from None
    except UnicodeDecodeError as error:
        raise FuzzyctlError(f"byte {error.start} is not UTF-8 text; save the file as UTF-8.") from None
    except ValueError as error:
        raise FuzzyctlError(str(error)) from None
    if not isinstance(document, dict) or document.get("format") != "fuzzyctl":
        raise FuzzyctlError('this is not a saved fuzzyctl model: it lacks "format": "fuzzyctl".')
    version, model = document.get("version"), document.get("model")
    if isinstance(version, int) and version > VERSION:
        raise FuzzyctlError(
            f"it has format version {version}, newer than this fuzzyctl reads ({VERSION}). Upgrade fuzzyctl."
        )
    if version not in _READABLE or not isinstance(model, dict) or "type" not in model:
        raise FuzzyctlError(f'it needs "version": {VERSION} and a "model" with a "type"; restore it or save it again.')
    return _decode(model, 0)
