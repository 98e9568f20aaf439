"""The shapes of fuzzylite and jFuzzyLogic, to and from ours."""

import math
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from fuzzyctl.errors import FuzzyctlError, unknown
from fuzzyctl.formats.languages._draft import FAR, Spellings, quoted
from fuzzyctl.formats.languages._formulas import read_formula
from fuzzyctl.fuzzy import Consequent, FuzzySet, constant, sigmf, trimf

_NUMBER = re.compile(r"[-+]?(?:(?:\d+(?:\.\d*)?|\.\d+)(?:e[-+]?\d+)?|inf(?:inity)?)", re.IGNORECASE)
_POINT = re.compile(r"\(([^(),]*),([^(),]*)\)\s*,?\s*")
_NEGLIGIBLE = 1e-6  # of a degree
# How far jFuzzyLogic lets a curved set reach: in widths, or down to a degree of 1 / (1 + odds).
_GAUSS_REACH = 4
_SIGMOID_REACH = 9
_BELL_ODDS = 999


class _Shape(NamedTuple):
    ours: str
    order: tuple[int, ...]  # where each of our parameters stands among theirs


_FUZZYLITE = {
    "Triangle": _Shape("trimf", (0, 1, 2)),
    "Trapezoid": _Shape("trapmf", (0, 1, 2, 3)),
    "Rectangle": _Shape("rectmf", (0, 1)),
    "SShape": _Shape("smf", (0, 1)),
    "ZShape": _Shape("zmf", (0, 1)),
    "PiShape": _Shape("pimf", (0, 1, 2, 3)),
    "Gaussian": _Shape("gaussmf", (1, 0)),
    "GaussianProduct": _Shape("gauss2mf", (1, 0, 3, 2)),
    "Bell": _Shape("gbellmf", (1, 2, 0)),
    "Sigmoid": _Shape("sigmf", (1, 0)),
    "SigmoidDifference": _Shape("dsigmf", (1, 0, 2, 3)),
    "SigmoidProduct": _Shape("psigmf", (1, 0, 2, 3)),
    "Concave": _Shape("concavemf", (0, 1)),
    "Cosine": _Shape("cosinemf", (0, 1)),
    "Spike": _Shape("spikemf", (0, 1)),
    "Arc": _Shape("arcmf", (0, 1)),
    "SemiEllipse": _Shape("semiellipsemf", (0, 1)),
}
_JFUZZYLOGIC = {
    "TRIAN": _Shape("trimf", (0, 1, 2)),
    "TRAPE": _Shape("trapmf", (0, 1, 2, 3)),
    "GAUSS": _Shape("gaussmf", (1, 0)),
    "GAUSS2": _Shape("gauss2mf", (1, 0, 3, 2)),
    "GBELL": _Shape("gbellmf", (0, 1, 2)),
    "SIGM": _Shape("sigmf", (0, 1)),
}
_OTHERS = ("Ramp", "Binary", "Discrete", "Constant", "Linear", "Function", "DSIGM", "SINGLETONS")
_NAMES = {name.lower(): name for name in (*_FUZZYLITE, *_JFUZZYLOGIC, *_OTHERS)}


def read_numbers(text: str) -> list[float]:
    """Numbers between spaces. An infinite one becomes `FAR`."""
    words = re.sub(r"([-+])\s+", r"\1", text).split()
    for word in words:
        if not _NUMBER.fullmatch(word):
            hint = " Parameters that are variables are not supported." if word.isidentifier() else ""
            raise FuzzyctlError(f"expected a number with a decimal point, but found {quoted(word)}.{hint}")
    return [math.copysign(FAR, value) if math.isinf(value) else value for value in map(float, words)]


def _exactly(count: int, shape: str, p: list[float]) -> list[float]:
    if len(p) != count:
        raise FuzzyctlError(f"{shape} takes {count} number(s), not {len(p)}.")
    return p


def _points(text: str) -> list[float]:
    """x and degree of each of `(x, degree) (x, degree) ...`."""
    if rest := _POINT.sub("", text).strip():
        raise FuzzyctlError(f"expected points like (0, 1) (4, 0), but found {quoted(rest)}.")
    return [
        _exactly(1, "each half of a point", read_numbers(half))[0] for pair in _POINT.findall(text) for half in pair
    ]


def _polyline(p: Sequence[float]) -> FuzzySet:
    if len(p) == 0:
        raise FuzzyctlError("a set of points needs at least one.")
    return FuzzySet("discretemf", tuple(p) if len(p) > 2 else (*p, *p))


def corners(term: FuzzySet) -> list[tuple[float, float]]:
    """(x, degree) of the points through which a straight-sided set runs."""
    if term.shape == "discretemf":
        return list(zip(term.params[::2], term.params[1::2], strict=True))
    points = zip(term.record()[-4:], (0.0, 1.0, 1.0, 0.0), strict=True)
    return list(dict.fromkeys(p for p in points if math.isfinite(p[0]))) if term.knots.size > 1 else _upright(term)


def _upright(term: FuzzySet) -> list[tuple[float, float]]:
    degrees = {"linsmf": (0.0, 1.0), "linzmf": (1.0, 0.0)}.get(term.shape, (0.0, 1.0, 0.0))
    return [(term.params[0], degree) for degree in degrees]


def through(points: Iterable[tuple[float, float]]) -> FuzzySet:
    """The set of straight lines through points."""
    return _polyline([value for point in points for value in point])


def with_height(term: FuzzySet, height: float) -> FuzzySet:
    """A set scaled in its degrees."""
    if height == 1:
        return term
    if not term.is_linear:
        raise FuzzyctlError(f"a height other than 1 (here {height:g}) is supported only for straight-sided sets.")
    return through((x, height * degree) for x, degree in corners(term))


def _fuzzylite_set(shape: str, p: list[float]) -> FuzzySet:
    """Any of its shapes may have a height as a further number."""
    count = len(p) - len(p) % 2 if shape == "Discrete" else len(_FUZZYLITE.get(shape, _Shape("", (0, 1))).order)
    height = p.pop() if len(p) == count + 1 else 1.0
    _exactly(count, shape, p)
    if shape == "Discrete":
        term = _polyline(p)
    elif shape == "Binary":
        term = FuzzySet("linsmf" if p[1] > p[0] else "linzmf", (p[0], p[0]))
    elif shape == "Ramp" and p[0] == p[1]:
        term = _polyline([p[0], 0.0])
    elif shape == "Ramp":
        term = FuzzySet("linsmf" if p[0] < p[1] else "linzmf", tuple(sorted(p)))
    else:
        term = FuzzySet(_FUZZYLITE[shape].ours, tuple(p[i] for i in _FUZZYLITE[shape].order))
    return with_height(term, height)


def _sigmoid_difference(p: list[float]) -> FuzzySet:
    """jFuzzyLogic cuts off a negative difference, where we take its size."""
    term = FuzzySet("dsigmf", tuple(p))
    if (sigmf(*p[2:])(term.knots) - sigmf(*p[:2])(term.knots)).max() > _NEGLIGIBLE:
        raise FuzzyctlError("a DSIGM whose second sigmoid rises above its first is not supported; give equal slopes.")
    return term


def read_term(text: str, inputs: Spellings, is_fll: bool) -> FuzzySet | Consequent:
    """What follows a term's name. A lone number is a constant."""
    if text.startswith("("):
        return _polyline(_points(text))
    if not (found := re.match(r"[^\W\d]\w*", text)):
        return constant(*_exactly(1, "a singleton", read_numbers(text)))
    if (shape := _NAMES.get(found[0].lower(), "")) == "":
        raise unknown("or unsupported shape", found[0][:60], _NAMES.values())
    rest = text[found.end() :].strip()
    if shape == "Function":
        return read_formula(rest, inputs)
    if shape == "SINGLETONS":
        p = _points(rest)
        return through((x, y) for x, top in sorted(zip(p[::2], p[1::2], strict=True)) for y in (0.0, top, 0.0))
    p = read_numbers(rest)
    if shape == "Constant":
        return constant(*_exactly(1, shape, p))
    if shape == "Linear":
        n = len(list(inputs))
        *coefficients, offset = [*p, 0.0] if len(p) == n else _exactly(n + 1, shape, p)
        return Consequent(tuple(coefficients), offset)
    if shape == "DSIGM":
        return _sigmoid_difference(_exactly(4, shape, p))
    if shape == "Cosine" and found[0] != shape and not is_fll:  # jFuzzyLogic's COSINE
        half_width, centre = _exactly(2, found[0], p)
        return FuzzySet("cosinemf", (centre, 2 * half_width))
    if shape in _JFUZZYLOGIC:
        ours, order = _JFUZZYLOGIC[shape]
        return FuzzySet(ours, tuple(_exactly(len(order), shape, p)[i] for i in order))
    return _fuzzylite_set(shape, p)


def singleton(place: float) -> FuzzySet:
    """A set of no width."""
    return trimf(place, place, place)


def extent(term: FuzzySet) -> list[float]:
    """Places that the range of a variable with this set takes in, where a file gives none."""
    p = np.array(term.params)
    with np.errstate(all="ignore"):
        if term.shape in ("gaussmf", "gauss2mf"):
            places = np.array([p[1] - _GAUSS_REACH * abs(p[0]), p[-1] + _GAUSS_REACH * abs(p[-2])])
        elif term.shape in ("sigmf", "dsigmf", "psigmf"):
            places = p[1::2] + np.outer([-1, 1], _SIGMOID_REACH / p[::2])
        elif term.shape == "gbellmf":
            places = p[2] + np.array([-1, 1]) * p[0] * _BELL_ODDS ** (0.5 / p[1])
        elif term.shape in ("cosinemf", "spikemf"):
            places = p[0] + np.array([-0.5, 0.5]) * p[1]
        else:
            places = p[::2] if term.shape == "discretemf" else p
    return places[np.abs(places) < FAR].tolist()


def number(value: float) -> str:
    """With every bit, and a decimal point."""
    return re.sub(r"^(-?\d+)e", r"\1.0e", repr(float(value)))


def _named(shape: str, values: Iterable[float]) -> str:
    return " ".join([shape, *map(number, values)])


def _in_table(term: FuzzySet, table: dict[str, _Shape]) -> str | None:
    for name, (ours, order) in table.items():
        if ours == term.shape:
            return _named(name, (term.params[order.index(i)] for i in range(len(order))))
    return None


def _as_points(term: FuzzySet) -> str:
    return " ".join(f"({number(x)}, {number(degree)})" for x, degree in corners(term))


def fuzzylite_text(term: FuzzySet | Consequent, is_fll: bool) -> str:
    """A term as fuzzylite writes it."""
    if isinstance(term, Consequent):
        if term.coefficients:
            return _named("Linear", [*term.coefficients, term.offset])
        return _named("Constant", [term.offset]) if is_fll else number(term.offset)
    if term.shape in ("linsmf", "linzmf"):
        start, end = term.params if term.shape == "linsmf" else term.params[::-1]
        if start == end:
            return _named("Binary", [start, math.inf if term.shape == "linsmf" else -math.inf])
        return _named("Ramp", [start, end])
    return _in_table(term, _FUZZYLITE) or (_named("Discrete", term.params) if is_fll else _as_points(term))


def jfuzzylogic_text(term: FuzzySet | Consequent, inputs: Sequence[str]) -> str:
    """A term as jFuzzyLogic writes it."""
    if isinstance(term, Consequent):
        products = [f"({number(c)} * {name})" for c, name in zip(term.coefficients, inputs, strict=False) if c]
        return f"FUNCTION {' + '.join([*products, f'({number(term.offset)})'])}" if products else number(term.offset)
    if term.shape == "cosinemf":
        return _named("COSINE", [abs(term.params[1]) / 2, term.params[0]])
    is_crossed = term.shape == "gauss2mf" and term.params[1] > term.params[3]
    if (text := _in_table(term, _JFUZZYLOGIC)) and not is_crossed:
        return text
    if not term.is_linear:
        raise FuzzyctlError(f"it has no shape for {term!r}")
    return _as_points(term)
