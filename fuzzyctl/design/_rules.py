"""Readable rules: one partition of one signal, and a local linear law in each of its sets."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np

from fuzzyctl._jit import Array
from fuzzyctl.design._parameters import rounded
from fuzzyctl.design._space import RuleFormula
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.formula import Number, Value, apply, clip, total
from fuzzyctl.fuzzy import Clause, FuzzySet, Rule, Sugeno, Variable, linear, trapmf, trimf
from fuzzyctl.loop import Controller, FuzzyController
from fuzzyctl.loop.controller_linearisation import consequents
from fuzzyctl.loop.parts import Constants
from fuzzyctl.task.scales import Setting

SIGNALS = ("e", "de", "u_prev", "dr")  # what every consequent reads
TERMS = (*SIGNALS, "offset", "du")  # the numbers of a consequent: u's gains and offset, and du's gain on e
MAX_LEVELS = 4
KNOT_RATIO = 1.5  # Closer knots would make a switch, not a blend.
FLAT_TOP = 1.05  # times the task's smallest step, so that it still holds that step once rounded
FAR = 1e30  # the outer corners of the outermost sets, which so hold beyond the range too

_SIZES = {1: ["large"], 2: ["medium", "large"], 3: ["medium", "large", "very large"]}
_SIZES[4] = ["fairly small", *_SIZES[3]]
_HEIGHTS = {1: ["{}"], 2: ["{}", "very {}"], 3: ["fairly {}", "{}", "very {}"]}
_HEIGHTS[4] = ["slightly {}", *_HEIGHTS[3]]


class NamedSet(NamedTuple):
    """A set of a partition, the law that holds in it, and the sign of that law's offset. A lone rule has no shape."""

    name: str
    shape: FuzzySet | None
    law: int
    sign: float


@dataclass(frozen=True)
class Partition:
    """A middle set with a flat top, where the loop rests, and `levels` further sets on each side. They sum to 1.

    Parameters
    ----------
    signal : "e", "de" or "dr", which rest at 0; or "y" or "r", whose sets lie around `centre`
    mirrored : whether the two sides share their knots and their laws, with opposite offsets
    """

    signal: str = "e"
    levels: int = 0
    mirrored: bool = True
    centre: float = 0.0

    @property
    def is_level(self) -> bool:
        """Whether the signal is the operating point."""
        return self.signal in ("y", "r")

    @property
    def has_offsets(self) -> bool:
        """On e they shape a braking curve, and on dr they make up for friction."""
        return self.signal in ("e", "dr") and self.levels > 0

    @property
    def n_rules(self) -> int:
        return 1 + 2 * self.levels

    @property
    def n_sides(self) -> int:
        """How many sides have numbers of their own. The upper one comes first."""
        return 0 if not self.levels else 1 if self.mirrored else 2

    @property
    def n_laws(self) -> int:
        """The middle one, and then each side's from the inside out."""
        return 1 + self.n_sides * self.levels

    @property
    def inputs(self) -> tuple[str, ...]:
        return SIGNALS if self.signal in SIGNALS or not self.levels else (*SIGNALS, self.signal)

    def laws_of(self, side: int) -> list[int]:
        """Which laws hold from the middle outwards, on the upper side (0) or the lower (1)."""
        first = 1 if self.mirrored else 1 + side * self.levels
        return [0, *range(first, first + self.levels)]

    @property
    def laws_in_order(self) -> list[int]:
        """Which law holds in each set, from the lowest."""
        return [*reversed(self.laws_of(1)), *self.laws_of(0)[1:]]

    def names(self, side: int) -> list[str]:
        """Of the sets from the middle outwards."""
        if self.is_level:
            return ["middle", *(name.format(("high", "low")[side]) for name in _HEIGHTS[self.levels])]
        return ["small", *(f"{name} {('positive', 'negative')[side]}" for name in _SIZES[self.levels])]

    def shares(self, knots: Array, values: Array) -> tuple[Array, Array]:
        """For each value, each law's degree: (values, laws); and its side's sign. `knots` is as in `RuleTable`."""
        distance, found = values - self.centre, np.zeros((len(values), self.n_laws))
        signs = np.where(distance < 0, -1.0, 1.0)
        if not self.levels:
            return found + 1, signs
        for side, sign in enumerate((1.0, -1.0)):
            here = signs == sign
            for law, peak in zip(self.laws_of(side), np.eye(self.levels + 1), strict=True):
                found[here, law] = np.interp(np.abs(distance[here]), knots[min(side, len(knots) - 1)], peak)
        return found, signs

    def sets(self, knots: Array) -> list[NamedSet]:
        """From the lowest. `knots` is as in `RuleTable`."""
        if not self.levels:
            return [NamedSet("always", None, 0, 0.0)]
        upper, lower = (
            [*(float(rounded(self.centre + sign * knot)) for knot in own), sign * FAR]
            for sign, own in ((1, knots[0]), (-1, knots[-1]))
        )
        sides = []
        for side, points in enumerate((upper, lower)):
            shapes = [trimf(*sorted(points[level - 1 : level + 2])) for level in range(1, self.levels)]
            shapes.append(trapmf(*sorted([*points[-3:], points[-1]])))
            named = zip(self.names(side)[1:], shapes, self.laws_of(side)[1:], strict=True)
            sides.append([NamedSet(*entry, (1.0, -1.0)[side]) for entry in named])
        middle = trapmf(lower[1], lower[0], upper[0], upper[1])
        return [*reversed(sides[1]), NamedSet(self.names(0)[0], middle, 0, 0.0), *sides[0]]

    def formula(self, has_integral: bool) -> RuleFormula:
        """The rules as arithmetic on `RuleTable.constants`: each law takes over from the one before along a ramp."""

        def number(k: SimpleNamespace, term: str, law: int) -> Number:
            return getattr(k, f"{term.upper()}_{law}")

        def outputs(k: SimpleNamespace, inputs: Sequence[Value]) -> list[Value]:
            distance = inputs[self.inputs.index(self.signal)] - self.centre
            terms = {term: number(k, term, 0) for term in TERMS}
            for side in range(self.n_sides):
                size = abs(distance) if self.mirrored else (distance, -distance)[side]
                laws = self.laws_of(side)
                for level in range(self.levels):
                    low, high = (getattr(k, f"KNOT{side}_{level + i}") for i in (0, 1))
                    ramp = clip((size - low) * (1 / (high - low)), 0.0, 1.0)
                    for term in TERMS:
                        terms[term] += ramp * (number(k, term, laws[level + 1]) - number(k, term, laws[level]))
            u = total(terms[name] * signal for name, signal in zip(SIGNALS, inputs, strict=False))
            u += terms["offset"] * apply("copysign", 1.0, distance)
            return [u, terms["du"] * inputs[0]] if has_integral else [u]

        def regimes(k: SimpleNamespace) -> list[list[list[Number]]]:
            unread = [0.0] * (len(self.inputs) - len(SIGNALS))
            found = []
            for law in range(self.n_laws):
                u, du = [number(k, name, law) for name in SIGNALS], [number(k, "du", law), 0.0, 0.0, 0.0]
                found.append([u + unread, du + unread] if has_integral else [u + unread])
            return found

        return RuleFormula(outputs, regimes)


class Frame(NamedTuple):
    """What rules need of their loop: its setting, whether they sum du, and how large each signal and u may get.

    They weigh the reference if they must follow `steps`. For `moves`, the pair is `Scales.feedforward`.
    """

    setting: Setting
    has_integral: bool
    reach: Mapping[str, float]
    steps: bool = True
    moves: tuple[float, float] | None = None
    setpoints: tuple[float, float] | None = None


@dataclass(frozen=True, eq=False)
class RuleTable:
    """The numbers of some rules. In a search, each has a last axis for the candidates.

    Attributes
    ----------
    knots : (sides, levels + 1): how far from the centre the flat top ends, and each further set peaks
    terms : for each of `TERMS`, its value in each law. An offset is added above the centre, and taken off below.
    kr, ka : the feedforward from the reference, and from its acceleration
    """

    partition: Partition
    knots: Array
    terms: Mapping[str, Array]
    kr: float | Array = 0.0
    ka: float | Array = 0.0

    @classmethod
    def of_one_rule(cls, law: Controller) -> "RuleTable":
        """The numbers of a controller that was made from a table with one rule."""
        if not (isinstance(law, FuzzyController) and isinstance(law.system, Sugeno) and law.signals == SIGNALS):
            raise FuzzyctlError("linear must be what tune() gives for LinearRule on this task.")
        u, *du = consequents(law.system, 0)
        terms = dict(zip((*SIGNALS, "offset"), u[:, None], strict=True)) | {"du": du[0][:1] if du else np.zeros(1)}
        return cls(Partition(), np.zeros((0, 1)), terms, law.kr, law.ka)

    def rounded(self) -> "RuleTable":
        """With three significant digits in every number that the rules show."""
        centre, knots = self.partition.centre, rounded(self.knots)
        if centre:
            knots = np.stack([rounded(centre + self.knots[0]) - centre, centre - rounded(centre - self.knots[1])])
        terms = dict(zip(self.terms, rounded(list(self.terms.values())), strict=True))
        return RuleTable(self.partition, knots, terms, rounded(self.kr), rounded(self.ka))

    def constants(self, dt: float) -> Constants:
        """For `Partition.formula`."""
        found = {f"KNOT{side}_{i}": knot for side, knots in enumerate(self.knots) for i, knot in enumerate(knots)}
        found |= {f"{term.upper()}_{law}": value for term in TERMS for law, value in enumerate(self.terms[term])}
        return {**found, "KR": self.kr, "KA": self.ka / dt**2}

    def controller(self, frame: Frame) -> FuzzyController:
        """The rules as a controller."""
        partition = self.partition
        sets = partition.sets(self.knots)
        unread = [0.0] * (len(partition.inputs) - len(SIGNALS))
        terms = {term: [float(rounded(value)) + 0.0 for value in values] for term, values in self.terms.items()}
        conclusions = {
            "u": {
                n: linear([*(terms[s][law] for s in SIGNALS), *unread], sign * terms["offset"][law] + 0.0)
                for n, _, law, sign in sets
            }
        }
        if frame.has_integral:
            conclusions["du"] = {n: linear([terms["du"][law], 0.0, 0.0, 0.0, *unread]) for n, _, law, _ in sets}

        def variable(name: str) -> Variable:
            centre, reach = partition.centre if name in ("y", "r") else 0.0, frame.reach[name]
            own = {label: shape for label, shape, _, _ in sets if shape and name == partition.signal}
            reach = max(reach, 1.25 * self.knots.max()) if own else reach
            return Variable(name, (float(rounded(centre - reach)), float(rounded(centre + reach))), own)

        reach = float(rounded(frame.reach["u"]))
        rules = [
            Rule(
                (Clause(partition.signal, name),) if shape else (),
                tuple(Clause(output, name) for output in conclusions),
            )
            for name, shape, _, _ in sets
        ]
        outputs = [Variable(output, (-reach, reach), own) for output, own in conclusions.items()]
        system = Sugeno(
            [variable(name) for name in partition.inputs], outputs, rules, name="distilled", outside="extend"
        )
        return FuzzyController(system, kr=float(rounded(self.kr)), ka=float(rounded(self.ka)), **frame.setting)


class LocalPID(NamedTuple):
    """The PID that one rule is: Kp, and Ti and Td in seconds. What does not exist is NaN."""

    kp: float
    ti: float
    td: float


def local_pid(system: Sugeno, rule: int, dt: float) -> LocalPID:
    """For a readable rule, u = a e + b de + c u_prev plus the sum of du. c is the pole of the derivative's filter."""
    u, *du = consequents(system, rule).tolist()
    a, b, c = (u[SIGNALS.index(name)] for name in ("e", "de", "u_prev"))
    if not a or not c < 1:
        return LocalPID(np.nan, np.nan, np.nan)
    kp, rate = a / (1 - c), du[0][SIGNALS.index("e")] if du else 0.0
    return LocalPID(kp, kp * dt / rate if rate else np.nan, dt * (b - kp * c) / a)
