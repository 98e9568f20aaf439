"""Compiled membership functions and fuzzy operators."""

import math
import sys

from fuzzyctl._jit import Array, inlined, inner, tiered

# Every other shape is stored as one of these.
TRAPEZOID, GAUSS, GAUSS2, BELL, SIGMOID, SIGMOID_DIFFERENCE, SIGMOID_PRODUCT, PI = range(8)
CONCAVE, COSINE, SPIKE, POLYLINE, ARC, SEMI_ELLIPSE = range(8, 14)

DEGREE_STEPS = 2  # microseconds that a degree takes in plain Python
_LARGEST_EXPONENT = math.log(sys.float_info.max)
LEAST_SHORTFALL = 2.0**-53  # of a degree below 1

# A stored set: shape code, 1 if complemented, an exponent, then the shape's parameters.
SHAPE, NEGATED, POWER, PARAMETERS = range(4)

OPERATORS = (
    "min", "prod", "max", "probor", "sum", "einstein_product", "einstein_sum", "hamacher_product", "hamacher_sum",
    "bounded_difference", "bounded_sum", "drastic_product", "drastic_sum", "nilpotent_minimum", "nilpotent_maximum",
)  # fmt: skip
MIN, PROD, MAX, PROBOR, SUM, EINSTEIN_PRODUCT, EINSTEIN_SUM, HAMACHER_PRODUCT, HAMACHER_SUM = range(9)
BOUNDED_DIFFERENCE, BOUNDED_SUM, DRASTIC_PRODUCT, DRASTIC_SUM, NILPOTENT_MIN, NILPOTENT_MAX = range(9, 15)

HEDGES = ("not", "very", "somewhat", "extremely", "indeed", "seldom")
NOT, VERY, SOMEWHAT, EXTREMELY, INDEED, SELDOM = range(6)


@inlined
def square(value: float) -> float:
    """Python's `** 2` may round otherwise than compiled code does."""
    return value * value


@inner
def _combine_rarely(operator: int, a: float, b: float) -> float:
    least = min(a, b)
    most = max(a, b)
    if operator == HAMACHER_PRODUCT:
        return a * b / (a + b - a * b) if least > 0.0 else 0.0
    if operator == HAMACHER_SUM:
        return most + least * square(1.0 - most) / (1.0 - a * b) if most < 1.0 else 1.0
    if operator == BOUNDED_DIFFERENCE:
        return max(least - (1.0 - most), 0.0)
    if operator == BOUNDED_SUM:
        return min(a + b, 1.0)
    if operator == DRASTIC_PRODUCT:
        return least if most == 1.0 else 0.0
    if operator == DRASTIC_SUM:
        return most if least == 0.0 else 1.0
    if operator == NILPOTENT_MIN:
        return least if least > 1.0 - most else 0.0
    return most if least < 1.0 - most else 1.0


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
    if operator == PROBOR:
        return a + b - a * b
    if operator == EINSTEIN_PRODUCT:
        return a * b / (2.0 - a - b + a * b)
    return (a + b) / (1.0 + a * b) if operator == EINSTEIN_SUM else _combine_rarely(operator, a, b)


@inner
def apply_hedge(hedge: int, value: float) -> float:
    """Apply one of `HEDGES`, by its index."""
    value = min(max(value, 0.0), 1.0)  # An operator may have rounded it past an end.
    if hedge == NOT:
        return 1.0 - value
    if hedge == VERY:
        return value * value
    if hedge == SOMEWHAT:
        return math.sqrt(value)
    if hedge == EXTREMELY:
        return value * value * value
    if hedge == INDEED:
        return _spline(value)
    return math.sqrt(0.5 * value) if value <= 0.5 else 1.0 - math.sqrt(0.5 * (1.0 - value))


@inlined
def corners(p: Array, at: int) -> tuple[float, float, float, float]:
    """The four parameters of a stored set. Of a trapezoid or a pi, they are its corners."""
    return p[at + PARAMETERS], p[at + PARAMETERS + 1], p[at + PARAMETERS + 2], p[at + PARAMETERS + 3]


@inlined
def _gauss(x: float, sigma: float, centre: float) -> float:
    return math.exp(-0.5 * square((x - centre) / sigma))


@inlined
def _sigmoid(x: float, slope: float, centre: float) -> float:
    exponent = -slope * (x - centre)
    return 0.0 if exponent > _LARGEST_EXPONENT else 1.0 / (1.0 + math.exp(exponent))


@inlined
def _trapezoid(x: float, side: float, a: float, b: float, c: float, d: float) -> float:
    if side < b:
        return (x - a) / (b - a) if side > a else 0.0
    if side > c:
        return (d - x) / (d - c) if side < d else 0.0
    return 1.0


@inlined
def _spline(t: float) -> float:
    return 2.0 * t * t if t < 0.5 else 1.0 - 2.0 * square(1.0 - t)


@inlined
def _circle(t: float) -> float:
    """The height of a unit circle at `t` from its edge."""
    return math.sqrt(t * (2.0 - t)) if t > 0.0 else 0.0


@inlined
def _polyline(p: Array, at: int, x: float, side: float) -> float:
    """`p[at]` is the number of points; x and the degree of each follow. Three at one x can make a singleton."""
    first = at + 1
    last = at + 2 * int(p[at]) - 1
    singleton = 0.0
    for q in range(first, last, 2):
        if side < p[q + 2]:
            if side < p[q]:
                return p[first + 1]
            return max(singleton, p[q + 1] + (p[q + 3] - p[q + 1]) * (x - p[q]) / (p[q + 2] - p[q]))
        if side == p[q + 2] and q > first and side == p[q - 2]:
            singleton = max(singleton, p[q + 1])
    return max(singleton, p[last + 1])


@inner
def _curved(p: Array, at: int, x: float, side: float) -> float:
    shape = int(p[at + SHAPE])
    a, b, c, d = corners(p, at)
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
    if shape == CONCAVE:
        return (b - a) / (2.0 * b - a - x) if (side < b if a <= b else side > b) else 1.0
    if shape == COSINE:
        return 0.5 + 0.5 * math.cos(2.0 * math.pi * (x - a) / b) if abs(side - a) < 0.5 * abs(b) else 0.0
    if shape == SPIKE:
        return math.exp(-abs(10.0 * (x - a) / b))
    if shape == ARC:
        return _circle(min((x - a) / (b - a), 1.0))
    if shape == SEMI_ELLIPSE:
        return _circle(2.0 * min((x - a) / (b - a), (b - x) / (b - a)))
    if shape == POLYLINE:
        return _polyline(p, at + PARAMETERS, x, side)
    rise = _trapezoid(x, side, a, b, math.inf, math.inf)
    fall = _trapezoid(x, side, -math.inf, -math.inf, c, d)
    return _spline(rise) * _spline(fall)


@inlined
def _hedged(p: Array, at: int, value: float) -> float:
    if p[at + POWER] != 1.0:
        value = max(value, 0.0) ** p[at + POWER]
    return 1.0 - value if p[at + NEGATED] else value


@inlined
def degree(p: Array, at: int, x: float, side: float) -> float:
    """Membership of `x` in the set stored at `p[at]`.

    The formula is that of the piece which holds `side`. With `side = x` this is the plain degree; with
    `side` inside an interval it is the limit from that interval, which differs at a vertical edge.
    """
    if p[at + SHAPE] == TRAPEZOID:
        a, b, c, d = corners(p, at)
        value = _trapezoid(x, side, a, b, c, d)
    elif p[at + SHAPE] == GAUSS:
        value = _gauss(x, p[at + PARAMETERS], p[at + PARAMETERS + 1])
    else:
        value = _curved(p, at, x, side)
    return _hedged(p, at, value)


@inlined
def trapezoid_at(x: float, a: float, b: float, c: float, d: float) -> float:
    """It has no branch, which a changing input would mispredict."""
    # NaN on a vertical edge and for an open side, where it is 1.
    rise = (x - a) / (b - a)
    fall = (d - x) / (d - c)
    value = min(rise if rise < 1.0 else 1.0, fall if fall < 1.0 else 1.0)
    return value if value > 0.0 else 0.0


@inlined
def pi_at(x: float, a: float, b: float, c: float, d: float) -> float:
    """As `trapezoid_at`, with splines for its sides."""
    rise = trapezoid_at(x, a, b, math.inf, math.inf)
    fall = trapezoid_at(x, -math.inf, -math.inf, c, d)
    return _spline(rise) * _spline(fall)


@inlined
def degree_at(p: Array, at: int, x: float) -> float:
    """`degree` at `x` itself."""
    if p[at + SHAPE] == TRAPEZOID:
        a, b, c, d = corners(p, at)
        return _hedged(p, at, trapezoid_at(x, a, b, c, d))
    return degree(p, at, x, x)


@inner
def inverse_at(p: Array, at: int, level: float) -> float:
    """Where the monotonic set stored at `p[at]` has a degree, which is above 0 and at most 1."""
    shape = int(p[at + SHAPE])
    a, b, c, d = corners(p, at)
    if shape == SIGMOID:
        return b + math.log(level / max(1.0 - level, LEAST_SHORTFALL)) / a
    if shape == CONCAVE:
        return 2.0 * b - a - (b - a) / level
    if shape == ARC:
        return b - (b - a) * _circle(1.0 - level)
    t = level if shape == TRAPEZOID else apply_hedge(SELDOM, level)  # That hedge is the inverse of the spline.
    return a + t * (b - a) if c == math.inf else d - t * (d - c)


@tiered(lambda record, x, out: DEGREE_STEPS * x.size)
def degrees(record: Array, x: Array, out: Array) -> None:
    """`degree` of every value of `x` in one stored set."""
    for i in range(x.size):
        out[i] = x[i] if math.isnan(x[i]) else degree(record, 0, x[i], x[i])
