"""The numbers inside a model, wherever they are nested, and copies of it with some of them changed."""

import dataclasses
import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import nullcontext
from typing import NamedTuple, TypeVar, cast

from fuzzyctl.formats.files import naming

T = TypeVar("T")
Key = str | int

# What belongs to the plant or to the structure of the rules, and is neither a knot nor a gain.
_FIXED = frozenset({"dt", "limits", "rate_limits", "wrap", "safe_command", "range", "rules", "defaults"})


class Link(NamedTuple):
    """One step inwards: a field of a dataclass, a key of a mapping or a place in a sequence."""

    owner: object
    key: Key


def _parts(value: object) -> dict[Key, object]:
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, tuple | list):
        return dict(enumerate(value))
    if dataclasses.is_dataclass(value):
        names = (field.name for field in dataclasses.fields(value) if field.init and field.name not in _FIXED)
        return {name: getattr(value, name) for name in names}
    return {}


def _with_parts(value: object, changed: Mapping[Key, object]) -> object:
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return dataclasses.replace(value, **{str(name): part for name, part in changed.items()})
    parts = {**_parts(value), **changed}
    return parts if isinstance(value, Mapping) else tuple(parts.values())


def numbers_in(value: object, way: tuple[Link, ...] = ()) -> Iterator[tuple[tuple[Link, ...], float]]:
    """Each finite float, with the way to it."""
    if isinstance(value, float) and math.isfinite(value):
        yield way, value
    for key, part in _parts(value).items():
        yield from numbers_in(part, (*way, Link(value, key)))


def with_numbers(value: T, numbers: Mapping[tuple[Key, ...], float]) -> T:
    """A copy with other numbers, by the keys that lead to each.

    Each part is built once, with all its changes, and so is checked as when it is read from a file.
    """
    if not numbers:
        return value
    if () in numbers:
        return cast(T, numbers[()])
    within: dict[Key, dict[tuple[Key, ...], float]] = defaultdict(dict)
    for keys, number in numbers.items():
        within[keys[0]][keys[1:]] = number
    parts, changed = _parts(value), {}
    for key, own in within.items():
        with naming(key) if isinstance(value, Mapping) else nullcontext():  # A shared knot may upset another set.
            changed[key] = with_numbers(parts[key], own)
    return cast(T, _with_parts(value, changed))
