"""The fields of the page: what each number of a model is called, and what a text in its place means."""

import dataclasses
import itertools
import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from typing import NamedTuple, TypeVar, cast

from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.formats.files import naming
from fuzzyctl.fuzzy import Consequent, FuzzySet, FuzzySystem, Variable
from fuzzyctl.fuzzy.sets import SHAPES
from fuzzyctl.loop import Feedforward, Filtered, GainTable

T = TypeVar("T")
Key = str | int

MAX_FIELDS = 10_000

_STEP_AT_ZERO = 0.01  # of a gain, or as a share of a variable's range
_TIMES = ("lead", "lag")  # From 0 they step by about a sample.
_CORNERS = ("trimf", "trapmf", "linsmf", "linzmf", "smf", "zmf", "pimf", "rectmf")  # Each parameter is a knot.
# For a sequence in a controller, the field beside it that names its entries.
_NAMED_BY = {"gains": "signals", "output_gains": "roles", "bias": "input_names", "origin": "output_names"}
# What belongs to the plant or to the structure of the rules, and is neither a knot nor a gain.
_FIXED = frozenset({"dt", "limits", "rate_limits", "wrap", "relays", "safe_command", "range", "rules", "defaults"})


class Accessor(NamedTuple):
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


def numbers_in(value: object, way: tuple[Accessor, ...] = ()) -> Iterator[tuple[tuple[Accessor, ...], float]]:
    """Each finite float, with the way to it."""
    if isinstance(value, float) and math.isfinite(value):
        yield way, value
    for key, part in _parts(value).items():
        yield from numbers_in(part, (*way, Accessor(value, key)))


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
    parts = _parts(value)
    changed = {}
    for key, own in within.items():
        with naming(key) if isinstance(value, Mapping) else nullcontext():  # A shared knot may upset another set.
            changed[key] = with_numbers(parts[key], own)
    return cast(T, _with_parts(value, changed))


@dataclass(frozen=True)
class Field:
    """One number to edit.

    Attributes
    ----------
    keys : those that lead to it from the model
    group, row, label : where it stands on the page, from the outside in
    step : what an arrow key adds
    is_knot : whether it is a corner of a set, which the sets beside it may share
    """

    keys: tuple[Key, ...]
    group: str
    row: str
    label: str
    value: float
    step: float
    is_knot: bool = False

    def read(self, text: str) -> float:
        """The number that was typed."""
        try:
            number = float(text)
        except ValueError:
            number = math.nan
        if not math.isfinite(number):
            raise FuzzyctlError(f"{self.label} must be a finite number such as -1.5 or 2e-3, not {text!r}.")
        return number


def _step(value: float, at_zero: float, most: float = math.inf) -> float:
    """One in the second digit."""
    size = min(abs(value) / 10, most) or at_zero
    return 10.0 ** math.floor(math.log10(size))


def _keys(way: Sequence[Accessor]) -> tuple[Key, ...]:
    return tuple(link.key for link in way)


def _parameter(term: FuzzySet, place: int) -> str:
    """Its name, and its number too if names repeat, as along a polyline."""
    names = SHAPES[term.shape].names.split()
    repeat, own = divmod(place, len(names))
    return names[own] if len(names) == len(term.params) else f"{names[own]} {repeat + 1}"


def _of_term(way: Sequence[Accessor], value: float, system: FuzzySystem, place: int) -> Field:
    """`way[place]` leads from a variable to its terms."""
    variable = way[place].owner
    name = way[place + 1].key
    term = way[place + 2].owner
    last = way[-1].key
    assert isinstance(variable, Variable)
    group = f"{'Input' if way[place - 2].key == 'inputs' else 'Output'} {variable.name}"
    nudge = _STEP_AT_ZERO * (variable.range[1] - variable.range[0])
    if isinstance(term, Consequent):
        label = system.inputs[last].name if isinstance(last, int) else "constant"
        return Field(_keys(way), group, str(name), label, value, _step(value, _STEP_AT_ZERO))
    assert isinstance(term, FuzzySet)
    row = f"{name} ({term.shape})"
    edge = way[-2].owner
    if way[-2].key != "params":  # the scale or a lag of a type-2 set
        return Field(_keys(way), group, row, " ".join(_words(way[place + 2 :])), value, _STEP_AT_ZERO)
    assert isinstance(edge, FuzzySet) and isinstance(last, int)
    label = _parameter(edge, last)
    step = _step(value, nudge, most=nudge)
    if edge is not term:
        return Field(_keys(way), group, row, f"lower {label}", value, step)
    return Field(_keys(way), group, row, label, value, step, is_knot=term.shape in _CORNERS)


def _words(way: Sequence[Accessor]) -> list[str]:
    """Each field on the way, and the name or the number of each entry of a sequence."""
    words = []
    for before, link in itertools.pairwise([Accessor(None, ""), *way]):
        if isinstance(link.key, str):
            words.append(link.key)
        else:
            names = getattr(before.owner, _NAMED_BY.get(str(before.key), ""), ())
            words.append(names[link.key] if names else str(link.key + 1))
    return words


def _of_feedforward(way: Sequence[Accessor], value: float, law: Filtered, place: int) -> Field:
    """`way[place]` leads from a term of the law's feedforward to one of its fields."""
    position = int(way[place - 1].key)
    term = law.feedforward[position]
    group = f"Feedforward{_ordinal(law.feedforward, position)} from {term.signal}"
    if law.n_commands > 1:
        group += f" to {law.named_channels.inputs[term.command]}"
    if isinstance(table := way[-2].owner, GainTable):
        row = f"Table{_ordinal(term.tables, int(way[-3].key))} over {table.signal}"
        entry = int(way[-1].key) + 1
        if (column := str(way[-2].key).removesuffix("s")) != "point":
            at_zero = law.dt if column in _TIMES else _STEP_AT_ZERO
            return Field(_keys(way), group, row, f"{column} {entry}", value, _step(value, at_zero))
        nudge = _STEP_AT_ZERO * (table.points[-1] - table.points[0])
        return Field(_keys(way), group, row, f"point {entry}", value, _step(value, nudge, most=nudge))
    label = str(way[-1].key)
    return Field(_keys(way), group, "", label, value, _step(value, law.dt if label in _TIMES else _STEP_AT_ZERO))


def _ordinal(parts: Sequence[Feedforward | GainTable], place: int) -> str:
    """The number of a part, if its signal does not tell it from the others."""
    return f" {place + 1}" if sum(part.signal == parts[place].signal for part in parts) > 1 else ""


def _field(way: Sequence[Accessor], value: float) -> Field:
    owners = [link.owner for link in way]
    for place, owner in enumerate(owners):
        if isinstance(owner, Feedforward) and isinstance(law := owners[place - 2], Filtered):
            return _of_feedforward(way, value, law, place)
        if isinstance(owner, Variable) and isinstance(system := owners[place - 2], FuzzySystem):
            return _of_term(way, value, system, place)
    *row, label = _words(way)
    return Field(_keys(way), "Gains", " ".join(row), label, value, _step(value, _STEP_AT_ZERO))


def fields_of(model: object) -> list[Field]:
    """Every knot and gain of a system or a controller."""
    numbers = list(itertools.islice(numbers_in(model), MAX_FIELDS + 1))
    if len(numbers) > MAX_FIELDS:
        raise FuzzyctlError(f"it has more than {MAX_FIELDS:,} knots and gains, too many for a page; use fuzzyctl plot.")
    return [_field(way, value) for way, value in numbers]
