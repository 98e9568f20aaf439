"""The fields of the page: what each number of a model is called, and what a text in its place means."""

import dataclasses
import itertools
import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeVar, cast

from fuzzyctl.design.partition import FAR
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.explore._glossary import meaning_of
from fuzzyctl.explore._shapes import Span, Term
from fuzzyctl.fuzzy import Consequent, FuzzySet, FuzzySystem, Variable
from fuzzyctl.fuzzy.sets import SHAPES
from fuzzyctl.loop import Controller, Feedforward, Filtered, GainTable

T = TypeVar("T")
Key = str | int

MAX_FIELDS = 10_000
MAX_RULES = 10_000

_STEP_AT_ZERO = 0.01  # of a gain, or as a share of a variable's range
_SCALE_OF_GAINS = 1e-3  # They have no range. One that is below 1e-15 is taken for a rounding error.
_TIMES = ("lead", "lag")  # From 0 they step by about a sample.
_OPEN_ENDED = ("trapmf", "pimf", "rectmf")  # A side of these may be infinitely far.
_CORNER_DEGREES = (0.0, 1.0, 1.0, 0.0)
# The parameters of a curved set that are places; and those that are widths, with their centre and a factor.
_PLACES = {"gaussmf": (1,), "gauss2mf": (1, 3), "gbellmf": (2,), "sigmf": (1,), "dsigmf": (1, 3), "psigmf": (1, 3)}
_PLACES |= dict.fromkeys(("concavemf", "arcmf", "semiellipsemf"), (0, 1)) | dict.fromkeys(("cosinemf", "spikemf"), (0,))
_WIDTHS = {
    ("gaussmf", 0): (1, 1.0),
    ("gauss2mf", 0): (1, -1.0),
    ("gauss2mf", 2): (3, 1.0),
    ("gbellmf", 0): (2, 1.0),
    ("cosinemf", 1): (0, 0.25),
    ("spikemf", 1): (0, 0.1),
}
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


def numbers_in(
    value: object, without: object = None, way: tuple[Accessor, ...] = ()
) -> Iterator[tuple[tuple[Accessor, ...], float]]:
    """Each finite float, with the way to it, but for those within one part."""
    if isinstance(value, float):
        if math.isfinite(value):
            yield way, value
    elif value is not without:
        for key, part in _parts(value).items():
            yield from numbers_in(part, without, (*way, Accessor(value, key)))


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
    return cast(T, _with_parts(value, {key: with_numbers(parts[key], own) for key, own in within.items()}))


def read_number(label: str, text: str, *, may_be_infinite: bool = False) -> float:
    """The number that was typed. An infinite corner is as far away as a file's."""
    try:
        number = float(text.replace("\N{MINUS SIGN}", "-").replace("\N{INFINITY}", "inf"))
    except ValueError:
        number = math.nan
    if may_be_infinite and math.isinf(number):
        return math.copysign(FAR, number)
    if not math.isfinite(number):
        raise FuzzyctlError(f"{label} must be a finite number such as -1.5 or 2e-3, not {text!r}.")
    return number


class Handle(NamedTuple):
    """Where a number is dragged in a chart: at `origin` + `factor` times it. It may go from `low` to `high`."""

    degree: float
    origin: float = 0.0
    factor: float = 1.0
    low: float = -math.inf
    high: float = math.inf


@dataclass(frozen=True)
class Field:
    """One number to edit.

    Attributes
    ----------
    keys : those that lead to it from its term, or from the controller
    step : what an arrow key adds
    scale : the size beside which a rounding error is shown as 0
    group, row, meaning : where a gain stands on the page, and what it does
    """

    keys: tuple[Key, ...]
    label: str
    value: float
    step: float
    scale: float = 0.0
    handle: Handle | None = None
    may_be_infinite: bool = False
    group: str = ""
    row: str = ""
    meaning: str = ""


def typed_numbers(fields: Sequence[Field], texts: Mapping[int, str]) -> dict[tuple[Key, ...], float]:
    """By their keys, the numbers that differ from those in the fields. The texts go by the fields' places."""
    numbers = {}
    for place, text in texts.items():
        field = at(fields, place)
        number = read_number(field.label, text, may_be_infinite=field.may_be_infinite)
        if number != field.value:
            numbers[field.keys] = number
    return numbers


def at(parts: Sequence[T], place: int) -> T:
    """The part that the page means."""
    if not 0 <= place < len(parts):
        raise FuzzyctlError("the model no longer has that part.")
    return parts[place]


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


def _handle(term: FuzzySet, place: int) -> Handle | None:
    shape = SHAPES[term.shape]
    params = term.params
    if (term.shape, place) in _WIDTHS:
        centre, factor = _WIDTHS[term.shape, place]
        return Handle(term(params[centre] + factor * params[place]), params[centre], factor)
    if place in _PLACES.get(term.shape, ()):
        return Handle(term(params[place]))
    if shape.corners:
        degree = max(own for corner, own in zip(shape.corners, _CORNER_DEGREES, strict=True) if corner == place)
        run = next(run for run in shape.ordered if place in run)
    elif term.shape == "discretemf" and place % 2 == 0:
        degree = params[place + 1]
        run = tuple(range(max(place - 2, 0), min(place + 3, len(params)), 2))
    else:
        return None
    low = max((params[other] for other in run if other < place), default=-math.inf)
    high = min((params[other] for other in run if other > place), default=math.inf)
    return Handle(degree, low=low, high=high)


def _of_consequent(way: Sequence[Accessor], value: float, width: float, inputs: Sequence[Variable]) -> Field:
    last = way[-1].key
    prefix = "width, " if way[0].key == "width" else ""
    if isinstance(last, int):
        low, high = inputs[last].range
        scale = width / (high - low)
        step = _step(max(abs(value), _STEP_AT_ZERO * scale) if value else 0.0, _STEP_AT_ZERO * scale)
        return Field(_keys(way), prefix + inputs[last].name, value, step, scale)
    term = way[0].owner
    handle = Handle(1.0) if type(term) is Consequent and not any(term.coefficients) else None
    return Field(_keys(way), f"{prefix}constant", value, _step(0.0, _STEP_AT_ZERO * width), width, handle)


def _of_set(way: Sequence[Accessor], value: float, width: float) -> Field:
    if len(way) < 2 or way[-2].key != "params":  # the scale or a lag of a type-2 set
        meaning = meaning_of(way[0].owner, str(way[0].key))
        return Field(_keys(way), " ".join(_words(way)), value, _STEP_AT_ZERO, 1.0, meaning=meaning)
    edge = way[-2].owner
    place = way[-1].key
    assert isinstance(edge, FuzzySet) and isinstance(place, int)
    is_upper = edge is way[0].owner
    label = _parameter(edge, place) if is_upper else f"lower {_parameter(edge, place)}"
    if (handle := _handle(edge, place)) is None:  # a slope or a degree
        return Field(_keys(way), label, value, _step(value, _STEP_AT_ZERO), min(1.0, 1 / width))
    is_outer = edge.shape in _OPEN_ENDED or abs(value) >= FAR
    step = _step(0.0, _STEP_AT_ZERO * width)
    return Field(_keys(way), label, value, step, width, handle if is_upper else None, is_outer)


def fields_of(term: Term, span: Span, inputs: Sequence[Variable]) -> list[Field]:
    """Every parameter of a set or a consequent, with steps that suit the span in which it is shown."""
    width = span[1] - span[0]
    if isinstance(term, Consequent):
        return [_of_consequent(way, value, width, inputs) for way, value in numbers_in(term)]
    return [_of_set(way, value, width) for way, value in numbers_in(term)]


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
    row = ""
    column = label = str(way[-1].key)
    if isinstance(table := way[-2].owner, GainTable):
        row = f"Table{_ordinal(term.tables, int(way[-3].key))} over {table.signal}"
        column = str(way[-2].key).removesuffix("s")
        label = f"{column} {int(way[-1].key) + 1}"
    step = _step(value, law.dt if column in _TIMES else _STEP_AT_ZERO)
    if isinstance(table, GainTable) and column == "point":
        nudge = _STEP_AT_ZERO * (table.points[-1] - table.points[0])
        step = _step(value, nudge, most=nudge)
    return Field(_keys(way), label, value, step, group=group, row=row)


def _ordinal(parts: Sequence[Feedforward | GainTable], place: int) -> str:
    """The number of a part, if its signal does not tell it from the others."""
    return f" {place + 1}" if sum(part.signal == parts[place].signal for part in parts) > 1 else ""


def _gain(way: Sequence[Accessor], value: float) -> Field:
    for place, link in enumerate(way):
        if isinstance(link.owner, Feedforward) and isinstance(law := way[place - 2].owner, Filtered):
            return _of_feedforward(way, value, law, place)
    *row, label = _words(way)
    return Field(_keys(way), label, value, _step(value, _STEP_AT_ZERO), group="Gains", row=" ".join(row))


def gains_of(controller: Controller) -> list[Field]:
    """Every number of a controller that is not in its rules."""
    gains = []
    for way, value in numbers_in(controller, without=controller.fuzzy_system):
        owner, name = next(link for link in reversed(way) if isinstance(link.key, str))
        gains.append(
            dataclasses.replace(_gain(way, value), scale=_SCALE_OF_GAINS, meaning=meaning_of(owner, str(name)))
        )
    return gains


def check_size(model: FuzzySystem | Controller) -> None:
    """Refuse what is too large for a page."""
    system = model if isinstance(model, FuzzySystem) else model.fuzzy_system
    count = sum(1 for _ in itertools.islice(numbers_in(model, without=system), MAX_FIELDS + 1))
    for variable in (*system.inputs, *system.outputs) if system else ():
        count += sum(len(term.params) for term in variable.sets.values())
        count += sum(len(term.coefficients) + 1 for term in variable.consequents.values())
    if count > MAX_FIELDS:
        raise FuzzyctlError(f"it has more than {MAX_FIELDS:,} knots and gains, too many for a page; use fuzzyctl plot.")
    if system and system.n_rules > MAX_RULES:
        raise FuzzyctlError(f"it has more than {MAX_RULES:,} rules, too many for a page; use fuzzyctl plot.")
