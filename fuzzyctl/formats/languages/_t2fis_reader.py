"""Read the .t2fis files of Taskin and Kumbasar's interval type-2 toolbox for MATLAB.

They are .fis files of Sugeno systems. A set has a line for its upper edge and one for its lower, each with a height
as its last number, and a conclusion has the two ends of an interval.
"""

import re

import numpy as np

from fuzzyctl._checks import choice
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.formats.languages._draft import Section, Statement, at, quoted
from fuzzyctl.formats.languages._fis_reader import FisReader, read_list, read_set
from fuzzyctl.formats.languages._terms import through, with_height
from fuzzyctl.fuzzy import (
    Consequent,
    FuzzySet,
    FuzzySystem,
    IntervalConsequent,
    Rule,
    SugenoType2,
    Type2Set,
    Variable,
    type2,
)
from fuzzyctl.fuzzy.sets import SHAPES

_REDUCTIONS = ("karnik-mendel", "km", "ekm", "iasc", "eiasc", "eods")  # ways to the same centroid
_PROBES = 1001
_ROUNDING = 1e-9


def _edge(shape: str, lists: str) -> tuple[FuzzySet, float]:
    """A set and its height."""
    p = read_list(lists)
    term = read_set(shape, p)
    if shape not in SHAPES or len(p) != len(term.params) + 1 or not 0 < p[-1] <= 1:
        raise FuzzyctlError(f"expected the parameters of {shape} and then a height up to 1, but found {quoted(lists)}.")
    return term, p[-1]


def _beneath(upper: FuzzySet, lower: FuzzySet, low: float, high: float) -> FuzzySet:
    """The lesser of two straight-sided sets, which is the lower one from `low` to `high`."""
    x = np.union1d(upper.knots, lower.knots)
    excess = lower(x) - upper(x)
    k = np.flatnonzero(excess[:-1] * excess[1:] < 0)
    x = np.union1d(x, x[k] + (x[k + 1] - x[k]) * excess[k] / (excess[k] - excess[k + 1]))
    lesser = through(zip(x.tolist(), np.minimum(lower(x), upper(x)).tolist(), strict=True))
    probes = lower.outline(low, high, _PROBES)[0]
    if (misses := np.abs(lesser(probes) - lower(probes))).max() > _ROUNDING:
        raise FuzzyctlError(f"the lower edge is above the upper at {probes[misses.argmax()]:g}; narrow it.")
    return lesser


def _interval(shape: str, p: list[float], n_inputs: int) -> Consequent:
    size = 1 if choice("Sugeno output shape", shape, ("constant", "linear")) == "constant" else n_inputs + 1
    if len(p) not in (size, 2 * size):
        raise FuzzyctlError(f"a {shape} output needs {size} number(s) for each of its two ends, not {len(p)} in all.")
    return IntervalConsequent.between(*(Consequent(tuple(end[:-1]), end[-1]) for end in (p[:size], p[-size:])))


class _Reader(FisReader):
    def __init__(self, text: str) -> None:
        super().__init__(text)
        self._word("Type", ("sugeno",))
        self._lower: dict[int, Statement] = {}  # by the line of the upper edge
        for section in self.draft.inputs:
            for key in dict.fromkeys(key[:-1] for key in section.settings if re.fullmatch(r"mf\d+[ul]", key)):
                upper, lower = (self._entry(section, key.upper() + end) for end in "UL")
                del section.settings[f"{key}u"], section.settings[f"{key}l"]
                section.settings[key] = upper
                self._lower[upper.line] = lower
        for section in self.draft.outputs:
            section.settings.pop("crispinterval", None)  # It only sets up the toolbox's editor.

    def _read_term(self, section: Section, entry: Statement, n_inputs: int | None) -> tuple[str, FuzzySet | Consequent]:
        with at(entry.line):
            label, shape, lists = self._parts(entry)
            if n_inputs is not None:
                return label, _interval(shape, read_list(lists), n_inputs)
            if entry.line not in self._lower:
                raise FuzzyctlError(f"a set of a .t2fis has two lines, {entry.label}U and {entry.label}L.")
            base, height = _edge(shape, lists)
            upper = with_height(base, height)
        line, _, ends = self._value(section, "Range")
        with at(line):
            span = Variable("range", read_list(ends)).range  # type: ignore[arg-type]
        with at(self._lower[entry.line].line):
            lower, scale = _edge(*self._parts(self._lower[entry.line])[1:])
            return label.removesuffix("U") or label, self._band(upper, lower, scale, span, entry.line)

    def _band(self, upper: FuzzySet, lower: FuzzySet, scale: float, span: tuple[float, float], line: int) -> Type2Set:
        try:
            return type2(upper, None if lower == upper else lower, scale=scale)
        except FuzzyctlError:
            if not (upper.is_linear and lower.is_linear):
                raise
        band = type2(upper, _beneath(upper, with_height(lower, scale), *span))
        self.draft.remarks.append((line, "beyond the range the lower edge is above the upper, and was cut off at it"))
        return band

    def _class(self, variables: list[Variable], is_sugeno: bool) -> type[FuzzySystem]:
        if "typeredmethod" in self._head.settings:
            self._word("TypeRedMethod", _REDUCTIONS)
        return SugenoType2

    def _rules(self, inputs: list[Variable], outputs: list[Variable], unsaid: dict[str, str]) -> list[Rule]:
        rules = super()._rules(inputs, outputs, unsaid)
        is_product = self._value(self._head, "AndMethod").text.lower() == "prod"
        facts = {
            "'not' was read as the complement, where the toolbox takes a reciprocal": any(
                clause.negated for rule in rules for clause in rule.clauses
            ),
            "weights, 'or' and AndMethod were read as stated, where the toolbox always takes the plain product": any(
                rule.weight != 1 or (len(rule.clauses) > 1 and (rule.connective == "or" or not is_product))
                for rule in rules
            ),
        }
        self.draft.remarks += [(self._body.line, fact) for fact, holds in facts.items() if holds]
        return rules


def from_t2fis(text: str) -> FuzzySystem:
    """The `SugenoType2` in a .t2fis file."""
    return _Reader(text).system()
