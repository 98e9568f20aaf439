"""Compiled membership functions and fuzzy operators."""

import math

from fuzzyctl._jit import Array, compiled, inlined, inner

# Every other shape is stored as one of these.
TRAPEZOID, GAUSS, GAUSS2, BELL, SIGMOID, SIGMOID_DIFFERENCE, SIGMOID_PRODUCT, PI = range(8)

# A stored set: shape code, 1 if complemented, then the shape's parameters.
SHAPE, NEGATED, PARAMETERS = range(3)

OPERATORS = ("min", "prod", "max", "probor", "sum")
MIN, PROD, MAX, PROBOR, SUM = range(5)


@inlined
def combine(operator: int, a: float, b: float) -> float:
    """Apply one of `OPERATORS`, by its index."""
    if operator == MIN:
        return min(a, b)
    if operator == MAX:
        return max(a, b)
    if operator == PROD:
        return a * b
    if operator == SUM:
        return a + b
    return a + b - a * b


@inlined
def _gauss(x: float, sigma: float, centre: float) -> float:
    return math.exp(-0.5 * ((x - centre) / sigma) ** 2)


@inlined
def _sigmoid(x: float, slope: float, centre: float) -> float:
    return 1.0 / (1.0 + math.exp(-slope * (x - centre)))


@inlined
def _trapezoid(x: float, side: float, a: float, b: float, c: float, d: float) -> float:
    if side < b:
        return (x - a) / (b - a) if side > a else 0.0
    if side > c:
        return (d - x) / (d - c) if side < d else 0.0
    return 1.0


@inlined
def _spline(t: float) -> float:
    return 2.0 * t * t if t < 0.5 else 1.0 - 2.0 * (1.0 - t) ** 2


@inner
def _curved(p: Array, at: int, x: float, side: float) -> float:
    shape = int(p[at + SHAPE])
    a, b, c, d = p[at + PARAMETERS], p[at + PARAMETERS + 1], p[at + PARAMETERS + 2], p[at + PARAMETERS + 3]
    if shape == GAUSS:
        return _gauss(x, a, b)
    if shape == GAUSS2:
        return _gauss(min(x, b), a, b) * _gauss(max(x, d), c, d)
    if shape == BELL:
        return 1.0 / (1.0 + abs((x - c) / a) ** (2.0 * b))
    if shape == SIGMOID:
        return _sigmoid(x, a, b)
    if shape == SIGMOID_DIFFERENCE:
        return abs(_sigmoid(x, a, b) - _sigmoid(x, c, d))
    if shape == SIGMOID_PRODUCT:
        return _sigmoid(x, a, b) * _sigmoid(x, c, d)
    rise = _trapezoid(x, side, a, b, math.inf, math.inf)
    fall = _trapezoid(x, side, -math.inf, -math.inf, c, d)
    return _spline(rise) * _spline(fall)


@inlined
def degree(p: Array, at: int, x: float, side: float) -> float:
    """Membership of `x` in the set stored at `p[at]`.

    The formula is that of the piece which holds `side`. With `side = x` this is the plain degree; with
    `side` inside an interval it is the limit from that interval, which differs at a vertical edge.
    """
    if p[at + SHAPE] == TRAPEZOID:
        q = at + PARAMETERS
        value = _trapezoid(x, side, p[q], p[q + 1], p[q + 2], p[q + 3])
    else:
        value = _curved(p, at, x, side)
    return 1.0 - value if p[at + NEGATED] else value


@compiled
def degrees(record: Array, x: Array, out: Array) -> None:
    """`degree` of every value of `x` in one stored set."""
    for i in range(x.size):
        out[i] = x[i] if math.isnan(x[i]) else degree(record, 0, x[i], x[i])
