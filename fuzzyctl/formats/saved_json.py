"""fuzzyctl's own file format: versioned JSON that holds data only."""

import dataclasses
import json
import math
from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from fuzzyctl import identify, plugins
from fuzzyctl._checks import choice
from fuzzyctl.errors import FuzzyctlError, unknown
from fuzzyctl.formats._upgrade import MAX_DEPTH, VERSION, Json, too_deep, upgrade
from fuzzyctl.formats.files import naming
from fuzzyctl.formats.validation import Table, construct, validated
from fuzzyctl.fuzzy import (
    Consequent,
    FuzzySet,
    FuzzyTree,
    IntervalConsequent,
    Mamdani,
    MamdaniType2,
    Rule,
    Sugeno,
    SugenoType2,
    Tsukamoto,
    Type2Set,
    Variable,
)
from fuzzyctl.loop import Feedforward, Filter, GainTable, LinearPlant, Relay

if TYPE_CHECKING:
    from fuzzyctl.identify.saved_learner import SavedLearner

_CORE = {
    cls.__name__: cls
    for cls in (
        FuzzyTree,
        Mamdani,
        MamdaniType2,
        Sugeno,
        SugenoType2,
        Tsukamoto,
        Variable,
        LinearPlant,
        Filter,
        Feedforward,
        GainTable,
        Relay,
    )
}
# These are in `identify`.
_LEARNT = ("NARXModel", "ProcessModel", "TwoStageModel", "Process", "Quality", "RecurrentSystem", "GSETSK")


class _Term(Table):
    shape: str
    params: tuple[float, ...]


class _Type2Term(_Term):
    scale: float
    lag: tuple[float, float]
    lower: _Term | None = None


class _IntervalTerm(Table):
    left: _Term
    width: _Term


def _saved_learner() -> "type[SavedLearner]":
    """Imported at its first use, since it needs scikit-learn."""
    from fuzzyctl.identify.saved_learner import SavedLearner

    return SavedLearner


def _class_named(name: Json) -> type:
    """A name selects only among the core and installed plugins; it is never imported or run."""
    if isinstance(name, str) and name in _CORE:
        return _CORE[name]
    if isinstance(name, str) and name in _LEARNT:
        return _saved_learner() if name == "GSETSK" else getattr(identify, name)
    for group in ("controllers", "plants"):
        if isinstance(name, str) and name in plugins.names(group):
            if getattr(found := plugins.find(group, name), "is_native", False):
                raise FuzzyctlError(f"a {name} runs native code, which no saved file may load. Name it in a scenario.")
            return found
    error = unknown("type", name, [*_CORE, *_LEARNT, *plugins.names("controllers"), *plugins.names("plants")])
    raise FuzzyctlError(f"{error} If it is a plugin's, install that plugin.")


def _name_of(cls: type) -> str:
    if getattr(cls, "is_native", False):
        raise FuzzyctlError(f"{cls.__name__} runs native code, so it cannot be saved; name its file in a scenario.")
    if _CORE.get(cls.__name__) is cls or (cls.__name__ in _LEARNT and getattr(identify, cls.__name__) is cls):
        return cls.__name__
    if name := plugins.name_of("controllers", cls) or plugins.name_of("plants", cls):
        return name
    raise FuzzyctlError(
        f"a {cls.__name__} cannot be saved: files hold fuzzy systems (a regressor's system_, a NARX's plant_), "
        "and plants and "
        "controllers that are built in or installed (entry-point groups fuzzyctl.plants, fuzzyctl.controllers)."
    )


def _encode_set(term: FuzzySet) -> dict[str, Json]:
    if not isinstance(term, Type2Set):
        return {"shape": term.shape, "params": list(term.params)}
    return _encode_set(term.upper) | {"scale": term.scale, "lag": list(term.lag), "lower": _encode(term.lower)}


def _encode(value: object) -> Json:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, float):
        return value if math.isfinite(value) else str(value)
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, Rule):
        return str(value)
    if isinstance(value, FuzzySet):
        return _encode_set(value)
    if isinstance(value, IntervalConsequent):
        return {"left": _encode(value.left), "width": _encode(value.width)}
    if isinstance(value, Consequent):
        return {"shape": "linear" if value.coefficients else "constant", "params": [*value.coefficients, value.offset]}
    if isinstance(value, tuple | list):
        return [_encode(item) for item in value]
    if isinstance(value, Mapping):
        return {key: _encode(item) for key, item in value.items()}
    name = _name_of(type(value))
    if name == "GSETSK" and isinstance(value, identify.GSETSK):  # The first test spares the import of scikit-learn.
        value = _saved_learner().of(value)
    assert dataclasses.is_dataclass(value)
    return {"type": name, **{f.name: _encode(getattr(value, f.name)) for f in dataclasses.fields(value) if f.init}}


def _consequent(term: _Term) -> Consequent:
    choice("shape of a consequent", term.shape, ("constant", "linear"))
    if not term.params:
        raise FuzzyctlError("params is empty; it needs at least the offset.")
    return Consequent(term.params[:-1], term.params[-1])


def _term(data: Json) -> FuzzySet | Consequent:
    if isinstance(data, dict) and "left" in data:
        ends = validated(_IntervalTerm, data)
        left = _consequent(ends.left)
        return IntervalConsequent(left.coefficients, left.offset, _consequent(ends.width))
    if isinstance(data, dict) and data.keys() & {"scale", "lag", "lower"}:
        band = validated(_Type2Term, data)
        lower = FuzzySet(band.lower.shape, band.lower.params) if band.lower else None
        return Type2Set(band.shape, band.params, band.scale, band.lag, lower)
    term = validated(_Term, data)
    return _consequent(term) if term.shape in ("constant", "linear") else FuzzySet(term.shape, term.params)


def _terms(table: dict[str, Json]) -> dict[str, FuzzySet | Consequent]:
    terms = {}
    for name, term in table.items():
        with naming(name):
            terms[name] = _term(term)
    return terms


def _decode(value: Json, depth: int) -> object:
    if depth > MAX_DEPTH:
        raise too_deep()
    if isinstance(value, list):
        return [_decode(item, depth + 1) for item in value]
    if not isinstance(value, dict) or "type" not in value:
        return value
    cls = _class_named(value["type"])
    settings: dict[str, object] = {}
    for key, item in value.items():
        with naming(key):
            if cls is Variable and key == "terms" and isinstance(item, dict):
                settings[key] = _terms(item)
            elif cls in (Mamdani, Sugeno, Tsukamoto) and key in ("defaults", "per_output"):
                settings[key] = item  # Their keys are users' names, of which "type" may be one.
            elif key != "type":
                settings[key] = _decode(item, depth + 1)
    if value["type"] == "GSETSK":
        return construct(_saved_learner(), settings).restore()
    return construct(cls, settings)


def _layout(value: Json, indent: str = "") -> str:
    """JSON with each short list or table on one line."""
    flat = json.dumps(value, ensure_ascii=False, allow_nan=False)
    if len(flat) <= 110 or not isinstance(value, dict | list):
        return flat
    inner = indent + "  "
    if isinstance(value, list):
        return "[\n" + ",\n".join(inner + _layout(item, inner) for item in value) + f"\n{indent}]"
    return "{\n" + ",\n".join(f"{inner}{_layout(k)}: {_layout(v, inner)}" for k, v in value.items()) + f"\n{indent}}}"


def to_json(model: object) -> bytes:
    """A system, controller or plant as the bytes of a file. Floats keep every bit."""
    _name_of(type(model))
    return (_layout({"format": "fuzzyctl", "version": VERSION, "model": _encode(model)}) + "\n").encode()


def _unique(pairs: list[tuple[str, Json]]) -> dict[str, Json]:
    table: dict[str, Json] = {}
    for key, value in pairs:
        if key in table:
            raise FuzzyctlError(f"the key {key!r} is given twice; keep one.")
        table[key] = value
    return table


def from_json(data: bytes) -> object:
    """The model in a file's bytes."""
    try:
        document = json.loads(data, object_pairs_hook=_unique)
    except json.JSONDecodeError as error:
        raise FuzzyctlError(
            f"line {error.lineno}, column {error.colno}: not valid JSON ({error.msg}). "
            "The file may be truncated; restore it or save it again."
        ) from None
    except RecursionError:
        raise too_deep() from None
    except UnicodeDecodeError as error:
        raise FuzzyctlError(f"byte {error.start} is not UTF-8 text; save the file as UTF-8.") from None
    except ValueError as error:
        raise FuzzyctlError(str(error)) from None
    return _decode(upgrade(document)["model"], 0)
