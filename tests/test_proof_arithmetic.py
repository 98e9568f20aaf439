"""A form holds the value of each function at each point of its box, by mpmath; and a fault in that would show."""

import math

import mpmath as mp
import numpy as np
import pytest
from enclosures import Enclosed, in_python
from scipy.special import eval_chebyt

from fuzzyctl.analysis.proof import _kinks
from fuzzyctl.analysis.proof._kinks import _KINK_IDENTITIES
from fuzzyctl.analysis.proof._polynomials import polynomials, products
from fuzzyctl.formula import apply, clip, least, most, where
from fuzzyctl.formula.value import entry

TABLE = np.array([3.0, -1.0, 4.0, 1.5, -9.0])
PI = math.pi


def of(name):
    return lambda *x: apply(name, *x)


# name: the formula, the exact function, its domain, and the places that are hard
FUNCTIONS = {
    "sin": (of("sin"), mp.sin, (-1e9, 1e9), [0, PI / 2, PI, -PI / 2, 1e6 * PI]),
    "cos": (of("cos"), mp.cos, (-1e9, 1e9), [0, PI / 2, PI, 1e6 * PI]),
    "tan": (of("tan"), mp.tan, (-1.5707, 1.5707), [0, 1.5707, -1.5707]),
    "exp": (of("exp"), mp.exp, (-800, 130), [0, 130, -745, -708]),
    "log": (of("log"), mp.log, (1e-300, 1e50), [1e-300, 1, 1e-8, 1e50]),
    "sqrt": (of("sqrt"), mp.sqrt, (0, 1e50), [0, 1, 1e-300, 1e50]),
    "tanh": (of("tanh"), mp.tanh, (-1e4, 1e4), [0, 0.658, 19, -19, 400, -1e4]),
    "sinh": (of("sinh"), mp.sinh, (-100, 100), [0, 100]),
    "cosh": (of("cosh"), mp.cosh, (-100, 100), [0, -100]),
    "atan": (of("atan"), mp.atan, (-1e20, 1e20), [0, 0.577, 1, -1e20]),
    "asin": (of("asin"), mp.asin, (-1, 1), [0, 1, -1]),
    "acos": (of("acos"), mp.acos, (-1, 1), [0, 1, -1]),
    "reciprocal": (lambda x: 1 / x, lambda x: 1 / x, (-1e20, -1e-20), [-1, -1e-20]),
    "power 1.5": (lambda x: x**1.5, lambda x: x**1.5, (0, 1e9), [0, 1]),
    "power 0.25": (lambda x: x**0.25, lambda x: x**0.25, (0, 1e9), [0, 1]),
    "power -2.5": (lambda x: x**-2.5, lambda x: x**-2.5, (1e-9, 1e9), [1e-9, 1]),
    "power 3": (lambda x: apply("pow", x, 3.0), lambda x: x**3, (-1e6, 1e6), [0, -1, 1e-100]),
    "power 3.5": (lambda x: x**3.5, lambda x: x**3.5, (0, 1e6), [0, 1]),
    "power 5": (lambda x: x**5, lambda x: x**5, (-1e6, 1e6), [0, -1]),
    "power 6": (lambda x: x**6.0, lambda x: x**6, (-1e6, 1e6), [0, -1]),
    "power -3": (lambda x: x**-3, lambda x: x**-3, (-1e6, -1e-6), [-1]),
    "ten to the power": (lambda x: 10.0**x, lambda x: mp.mpf(10) ** x, (-40, 40), [0, -14]),
    "x to the power": (lambda x: x**x, lambda x: x**x, (1e-3, 20), [1, 0.368]),
    "atan2, right": (lambda x: apply("atan2", x, 0.7), lambda x: mp.atan2(x, 0.7), (-1e3, 1e3), [0, 0.7]),
    "atan2, left": (lambda x: apply("atan2", x, -0.7), lambda x: mp.atan2(x, -0.7), (-1e3, 1e3), [0, 0.7, -0.7]),
    "atan2, above": (lambda x: apply("atan2", 2.0, x), lambda x: mp.atan2(2, x), (-1e3, 1e3), [0, 2, -2]),
    "floor": (of("floor"), mp.floor, (-1e6, 1e6), [0, 1, -7]),
    "size": (abs, abs, (-1e6, 1e6), [0]),
    "copysign": (lambda x: apply("copysign", 2.0, x), lambda x: math.copysign(2, x), (-9, 9), [0]),
    "table": (lambda x: entry(TABLE, apply("floor", x)), lambda x: TABLE[min(max(int(x), 0), 4)], (-9, 9), [0, 2, 4]),
    "branch": (lambda x: where(x < 1, x * x, 3 - x), lambda x: x * x if x < 1 else 3 - x, (-9, 9), [1]),
    "root of a limit": (lambda x: apply("sqrt", 2 * most(x, 0.0)), lambda x: mp.sqrt(2 * max(x, 0)), (-9, 9), [0]),
}


def escapes(name, n_boxes, prover=None):
    """How many values lie outside their enclosure; how many boxes gave none; and in how many it followed the curve."""
    formula, exact, (least_x, most_x), hard = FUNCTIONS[name]
    enclosed, rng = Enclosed(formula, 1), np.random.default_rng(list(name.encode()))
    outside = lost = narrow = 0
    for i in range(n_boxes):
        middle = rng.choice(hard) if i % 2 else np.clip(rng.normal(0, 2), least_x, most_x)
        reach = (abs(middle) or 1) * 10 ** rng.uniform(-14 if i % 3 else -2, 0.5, 2) * (rng.random(2) < 0.85)
        low, high = np.clip([middle - reach[0], middle + reach[1]], least_x, most_x)
        points = np.clip(np.array([low, high, middle, *rng.uniform(low, high, 9)]), low, high)
        bounds = np.transpose(enclosed([(low, high)], points[:, None], *filter(None, [prover])))
        if not np.isfinite(bounds).all():
            lost += 1
            continue
        with mp.workdps(60):
            values = [exact(mp.mpf(x)) for x in points.tolist()]
            outside += sum(not a <= value <= b for value, (a, b) in zip(values, bounds.tolist(), strict=True))
        narrow += np.ptp(bounds, axis=1).max() <= max(0.1 * float(max(values) - min(values)), 1e-9)
    return outside, lost, narrow


@pytest.mark.parametrize("name", FUNCTIONS)
def test_an_enclosure_holds_the_exact_value_also_at_extremes_and_the_ends_of_the_domain(name):
    outside, lost, narrow = escapes(name, 300)
    assert outside == 0 and narrow > 60
    assert lost <= (75 if "tan" in name else 0)  # A quotient of wide forms may have a pole.


@pytest.mark.parametrize(
    ("formula", "box"),
    [
        (of("sqrt"), (-1e-12, 1)),
        (of("log"), (0, 1)),
        (of("asin"), (0.9, 1 + 1e-12)),
        (of("tan"), (1.5, 1.6)),
        (of("exp"), (1, 710)),
        (lambda x: 1 / x, (-1, 2)),
        (lambda x: x**1.5, (-1e-9, 1)),
        (lambda x: x**-2.0, (-1, 1)),
        (lambda x: most(apply("sqrt", x), 5.0), (-1, 1)),
        (lambda x: where(apply("log", x) < 9, 1.0, 2.0), (-1, 1)),
        (lambda x: entry(np.array([1, np.nan, 2]), apply("floor", x)), (0, 2)),
    ],
)
def test_a_box_that_leaves_a_domain_has_no_bounds(formula, box):
    assert np.isnan(Enclosed(formula, 1)([box], np.array([[box[1]]]))).all()


def random_formula(rng):
    """Of three numbers, for formulas and for floats alike. It has a limit behind an anti-windup, and twice."""
    a, b = rng.normal(size=(2, 3)).tolist()

    def formula(x, y, z, clip=clip, least=least, most=most):
        held = a[0] * x + a[1] * y * z + a[2]
        change = b[0] * (x + y) * (y - z) + b[1] * z
        wanted = held + clip(change, least(-1 - held, 0.0), most(1 - held, 0.0))
        near = 9 * (most(x - y + 0.01 * z, 0.0) - most(x - y, 0.0))
        near += 9e3 * (most(x + z + 1e-4 * y, 0.0) - most(x + z, 0.0))
        return near + clip(wanted, -1.0, 1.0) + b[2] * clip(wanted + 0.01 * x, -1.0, 1.0) * y - most(1 - wanted, 0.0)

    return formula


def escapes_of_products(seed, prover=None):
    rng = np.random.default_rng(seed)
    formula, middle = random_formula(rng), rng.normal(size=3)
    reach = rng.choice([1e-3, 0.05, 0.3]) * rng.random(3)
    points = middle + reach * np.clip(rng.uniform(-1.5, 1.5, (200, 3)), -1, 1)
    low, high = Enclosed(formula, 3)(np.column_stack([middle - reach, middle + reach]), points, *filter(None, [prover]))
    values = formula(*points.T, np.clip, np.minimum, np.maximum)
    return np.count_nonzero((values < low) | (values > high))


def test_products_and_kinks_of_several_numbers_are_enclosed_at_each_point():
    assert not any(map(escapes_of_products, range(400)))


@pytest.mark.parametrize(("a", "b", "c", "e"), _KINK_IDENTITIES)
def test_each_identity_of_kinks_holds_on_both_sides(a, b, c, e):
    assert all(max(a * d + b * max(d, 0), 0) == c * d + e * max(d, 0) for d in (-1, 1))


def test_a_limit_adds_no_error_to_that_of_its_anti_windup():
    def wanted(held):
        return held + least(2.0, most(1 - held, 0.0))

    def looseness(formula):
        return np.ptp(Enclosed(formula, 1)([(-1.2, -0.8)], np.array([[-1.0]])))

    assert looseness(lambda held: least(wanted(held), 1.0)) < 1.001 * looseness(wanted) < 0.11


FAULTS_IN_FUNCTIONS = {
    "the remainder is dropped": ("error += fourth * reach**4 / 24 + ", "error += ", "sin"),
    "the library is taken as exact": ("ROUNDING = 2.0**-44", "ROUNDING = 0.0", "exp"),
    "the bounds are not rounded outwards": ("least - ROUNDING * abs(least)", "least", "log"),
    "the reciprocal's remainder is taken at the far end": ("24 / near**5", "24 / far**5", "reciprocal"),
    "the root's": ("np.sqrt(low) ** 7", "np.sqrt(high) ** 7", "sqrt"),
    "the logarithm's": ("6 / near**4", "6 / far**4", "log"),
    "the exponential's": ("value, np.exp(high))", "value, value)", "exp"),
    "a power's": ("far if exponent >= 4 else near", "far", "power -2.5"),
    "the hyperbolic tangent's": ("np.cosh(near)", "np.cosh(9 * far)", "tanh"),
    "the arc tangent's": ("(1 + near * near)", "(2 + far * far)", "atan"),
    "the arc sine's": ("15 / np.sqrt((1 - far) * (1 + far)) ** 7", "1.0", "asin"),
    "the cosine bends the wrong way": ("slope, -value, -slope", "slope, value, -slope", "cos"),
    "the third degree is left out": ("bend, third / 6, a, a)", "bend, 0.0, a, a)", "exp"),
    "an even power has no minimum": ("and low < 0 < high else", "and False else", "power 6"),
    "the floor is the nearest number": ("0.0, a, -0.5), 0.5", "0.0, a, 0.0), 0.5", "floor"),
    "a table has only its ends": ("range(first + 1, last + 1)", "[last]", "table"),
    "an open branch is guessed": ("        between(f, out, a, b, test)", "        copy(f, out, f, a)", "branch"),
    "a square has no constant part": ("f.centres[out] += weight * (one + other)", "pass", "power 5"),
}


@pytest.mark.parametrize("fault", FAULTS_IN_FUNCTIONS)
def test_a_fault_in_a_function_lets_a_value_escape(fault):
    *change, name = FAULTS_IN_FUNCTIONS[fault]
    assert escapes(name, 150, in_python(change))[0]


FAULTS_IN_PRODUCTS = {
    "a product errs only in its polynomial": ("* OUTWARD - kept)", "* 0)"),
    "a cross product is counted once": ("k] += weight * (one + other)", "k] += weight * one"),
    "any product is a square": ("    if a == b:\n        low", "    if True:\n        low"),
    "a sum's bounds ignore the sign": ("wb * f.highs[b]) if wb > 0", "wb * f.highs[b]) if True"),
    "a sum ends with its last whole vector": ("(length + _LANES - 1) & -_LANES", "length & -_LANES"),
    "a kink is taken as straight": ("gap = max((1 - share) * f.highs[d], -share * f.lows[d])", "gap = 0.0"),
    "a near kink is taken as the same": ("known - 1, 0.0), apart, d, d, True)", "known - 1, 0.0), 0.0, d, d, True)"),
    "a known kink is read wrongly": ("set_line(f, out, c, known, e,", "set_line(f, out, a, known, b,"),
}


@pytest.mark.parametrize("fault", FAULTS_IN_PRODUCTS)
def test_a_fault_in_a_product_or_a_kink_lets_a_value_escape(fault):
    prover = in_python(FAULTS_IN_PRODUCTS[fault])
    assert any(escapes_of_products(seed, prover) for seed in range(400))


@pytest.mark.parametrize("n", range(1, 9))
def test_the_table_of_products_is_true_of_the_polynomials(n):
    table, point = products(8), np.random.default_rng(n).uniform(-1, 1, n)
    values = np.append(eval_chebyt(polynomials(n), point).prod(axis=1), 1.0)
    count, rows = table.counts[n], slice(*table.edges[n : n + 2])
    (i, j, k), own = table.symbols[rows].T, table.weights[rows]
    sums, weights = np.zeros((2, count, count))
    np.add.at(sums, (i, j), own * values[k])
    np.add.at(weights, (i, j), own)
    assert values[:n].tolist() == point.tolist() and (weights + weights.T)[:n, :n].all()
    assert set((weights + weights.T).ravel().tolist()) <= {0, 1}
    np.testing.assert_allclose(sums, weights * np.outer(values[:-1], values[:-1]), atol=1e-14)


def braking(kp, kd):
    """A sample of a mass under a limited force with a high gain: its next state, and what the checks look at."""

    def sample(state, gain, load, clip=clip):
        position, speed = state
        force = gain * clip(-kp * position - kd * speed, -1.0, 1.0) + load
        return [position + speed + force / 2, speed + force], position + clip(speed, -5.0, -4.0) - abs(speed + 2)

    return sample


def escapes_of_braking(seed, prover=None):
    """Of values from their enclosure, and of states from the bounds that the kinks give them in some directions.

    Where errors are pooled, there is room for only a few of them.
    """
    rng = np.random.default_rng(seed)
    sample, n_samples = braking(rng.uniform(0.1, 0.5), rng.uniform(0.9, 1.5)), rng.integers(2, 10)
    middle, reach = np.array([rng.uniform(-12, 12), 1, 0]), 10 ** rng.uniform(-1, 0, 3) * [4, 0.03, 0.1]
    points = middle + reach * np.clip(rng.uniform(-1.5, 1.5, (300, 3)), -1, 1)
    enclosed = Enclosed.repeated(sample, n_samples, kept=rng.choice([1, 2, 4, 99]))
    low, high = enclosed(np.column_stack([middle - reach, middle + reach]), points, *filter(None, [prover]))
    state = points[:, 0], 0.0
    for _ in range(n_samples):
        state, values = sample(state, *points.T[1:], np.clip)
    outside = np.count_nonzero((values < low) | (values > high))
    (room,), kinks, stage = enclosed.rooms.values(), prover or _kinks, enclosed.tape.later
    for weights in rng.normal(size=(20, 2)) * [0.3, 1]:
        kinks.set_sum(room.run, stage.past, weights[0], stage.states[0], weights[1], stage.states[1])
        room.run.centres[stage.past] -= (weights @ state).min()
        outside += kinks._bound_below(room.run, 1.0, stage.past) > 1e-9
    return outside


def test_a_run_along_a_limit_is_enclosed_at_each_point():
    assert not any(map(escapes_of_braking, range(400)))


def test_a_limited_value_is_known_to_keep_to_its_limit_in_later_kinks():
    def looseness(formula):
        return np.ptp(Enclosed(formula, 1)([(-1, 1)], np.array([[0.0]])))

    assert looseness(lambda x: most(2 * most(x, 0.0) - x + 0.1, 0.0) - 2 * most(x, 0.0)) < 1e-9


FAULTS_IN_CONSTRAINTS = {
    "a slope is above 1": ("best == half else 1.0", "best == half else 1.5"),
    "a constraint is added": ("on_the_way, weight * slope, d)", "on_the_way, -weight * slope, d)"),
    "the bound is for the wrong side": (
        "least if sign > 0 else -np.inf, np.inf if sign > 0 else -least",
        "least, np.inf",
    ),
    "a sum reads beyond a form's terms": ("masked(terms[b, j], j < n_b)", "terms[b, j]"),
    "pooling leaves the kinks their old symbols": ("work = _renumber_kinks(f, z.weights)", "work = 0"),
}


@pytest.mark.parametrize("fault", FAULTS_IN_CONSTRAINTS)
def test_a_fault_in_the_constraints_of_kinks_lets_a_value_escape(fault):
    prover = in_python(FAULTS_IN_CONSTRAINTS[fault])
    prover._NEW_ERRORS = -9
    assert any(escapes_of_braking(seed, prover) for seed in range(400))


@pytest.mark.parametrize(
    "fault",
    [
        ("", ""),
        ("dropped += abs(f.terms[place, j])", "pass"),
        ("forget_kink(f, kink)\n    f.counts[N_KINKS] = n_kinks", "pass"),
    ],
    ids=["none", "a kink loses its pooled errors", "the checks' kinks outlive their symbols"],
)
def test_only_with_a_fault_does_a_kept_kink_lose_its_range_or_have_symbols_that_are_free_again(fault):
    prover, is_sound = in_python(fault), True
    prover._NEW_ERRORS = -9
    for n_samples in range(3, 12):
        enclosed = Enclosed.repeated(braking(0.3, 1.2), n_samples, kept=2)
        enclosed([(6, 12), (0.95, 1.05), (-0.1, 0.1)], np.array([[9, 1, 0]]), prover)
        f = enclosed.rooms[prover].run
        for kink in prover.latest_kinks(f, prover.KINKS_KEPT):
            for place in (prover.kink_place(f, kink), prover.kink_place(f, kink) - 1):
                radius = np.abs(f.terms[place, : f.lengths[place]]).sum() + f.slacks[place]
                is_sound &= radius >= (1 - 1e-9) * f.radii[place] and f.lengths[place] <= f.counts[prover.N_SYMBOLS]
    assert is_sound == (not fault[0])


def test_the_uncompiled_arithmetic_without_a_fault_lets_none_escape():
    prover = in_python()
    assert not any(escapes(name, 150, prover)[0] for name in {fault[2] for fault in FAULTS_IN_FUNCTIONS.values()})
    assert not any(escapes_of_products(seed, prover) for seed in range(40))
    prover._NEW_ERRORS = -9
    assert not any(escapes_of_braking(seed, prover) for seed in range(40))
