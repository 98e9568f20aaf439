"""The variables of a draft: their terms and ranges, and how each output becomes a number."""

import math
from dataclasses import dataclass, replace

import numpy as np

from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.formats.languages._draft import FAR, Draft, Section, Spellings, at, quoted
from fuzzyctl.formats.languages._rule_reader import Names
from fuzzyctl.formats.languages._terms import extent, read_numbers, read_term, singleton, through
from fuzzyctl.formats.languages._words import meaning
from fuzzyctl.fuzzy import Consequent, FuzzySet, Mamdani, Sugeno, Variable
from fuzzyctl.fuzzy.tsukamoto import check_invertible

WEIGHTED = Sugeno.choices["defuzzifier"]
_KINDS_OF_AVERAGE = ("automatic", "takagisugeno", "tsukamoto")  # After the defuzzifier's name; they agree on constants.

Term = FuzzySet | Consequent


@dataclass(frozen=True)
class Output:
    """An output as the file defines it. Its `default` may be NaN."""

    section: Section
    variable: Variable
    defuzzifier: str
    default: float

    @property
    def is_tsukamoto(self) -> bool:
        """Whether it is a weighted average or sum of sets."""
        return self.defuzzifier in WEIGHTED and bool(self.variable.sets)

    def as_singletons(self) -> "Output":
        """An average of constants as the centroid of singletons, which is the same and can stand beside sets."""
        terms = self.variable.consequents
        if self.defuzzifier == "wtsum" or any(any(term.coefficients) for term in terms.values()):
            raise FuzzyctlError(
                f"line {self.section.line_of('defuzzifier')}: beside Mamdani outputs, only a weighted average of "
                f"constants is supported. Put {self.section.name!r} in a file of its own."
            )
        places = [*self.variable.range, *(term.offset for term in terms.values())]
        sets = {name: singleton(term.offset) for name, term in terms.items()}
        return replace(self, variable=Variable(self.variable.name, _hull(places), sets), defuzzifier="centroid")


def names_of(draft: Draft, section: Section) -> Names:
    """How rules refer to a variable and its terms."""
    written = Spellings([term.label for term in section.terms])
    notes = draft.notes
    return Names(notes.names.get(section.name, section.name), written, notes.terms.get(section.name, {}))


def _hull(places: list[float]) -> tuple[float, float]:
    low = min(places, default=0.0)
    high = max(places, default=1.0)
    return (low, high) if low < high else (low - max(1.0, abs(low)), high + max(1.0, abs(high)))


def _stated_range(section: Section) -> list[float]:
    """Its ends may be `FAR`, and are if there is no range."""
    with section.at("range"):
        text = section.word("range", "-inf inf")
        ends = read_numbers(text.replace("..", " ").strip("()[] "))
        if ends == [0, 0]:  # MATLAB's mark for a range that does not matter
            return [-FAR, FAR]
        if len(ends) != 2 or ends[0] >= ends[1]:
            raise FuzzyctlError(f"a range is two numbers with the lower one first, not {quoted(text)}.")
        return ends


def _variable(draft: Draft, section: Section, terms: dict[str, Term], places: list[float]) -> Variable:
    """`places` are what the range takes in where the file leaves an end open."""
    if not section.flag("enabled", default=True):
        raise FuzzyctlError(f"line {section.line_of('enabled')}: a disabled variable is not supported; remove it.")
    low, high = _stated_range(section)
    if abs(low) == FAR or abs(high) == FAR:
        if section.flag("lock-range"):
            raise FuzzyctlError(f"line {section.line_of('lock-range')}: lock-range needs a range with two finite ends.")
        within = [place for place in (*places, low, high) if low <= place <= high and abs(place) < FAR]
        guess = _hull(within)
        low = guess[0] if abs(low) == FAR else low
        high = guess[1] if abs(high) == FAR else high
    names = names_of(draft, section)
    with section.at("range"):
        return Variable(names.real, (low, high), {names.real_terms.get(name, name): t for name, t in terms.items()})


def _as_set(draft: Draft, term: Term) -> FuzzySet:
    """Where a set is needed, a number is a singleton to the standard, and to fuzzylite a degree that never changes."""
    if isinstance(term, FuzzySet):
        return term
    if term.coefficients:
        raise FuzzyctlError("a formula is supported only on an output with a weighted average or sum.")
    if draft.dialect == "iec" or (draft.dialect == "fcl" and not 0 <= term.offset <= 1):
        return singleton(term.offset)
    if not 0 <= term.offset <= 1:
        raise FuzzyctlError("here a constant is a degree, from 0 to 1. For a value, use WeightedAverage.")
    return through([(-FAR, term.offset), (FAR, term.offset)])


def _check_averaged(draft: Draft, section: Section, term: Term, first: Term) -> None:
    """The terms of a weighted average are all numbers and formulas, or all the sets of a Tsukamoto output."""
    if isinstance(term, FuzzySet) != isinstance(first, FuzzySet):
        raise FuzzyctlError("a weighted average of both numbers and sets is not supported; use one kind.")
    if not isinstance(term, FuzzySet):
        return
    if draft.dialect == "iec" or "takagisugeno" in section.word("defuzzifier"):
        raise FuzzyctlError("a weighted average of sets is supported only as fuzzylite's Tsukamoto output.")
    check_invertible(term)


def _terms(draft: Draft, section: Section, as_sets: bool) -> dict[str, Term]:
    terms: dict[str, Term] = {}
    inputs = Spellings([own.name for own in draft.inputs])
    for line, name, text in section.terms:
        with at(line):
            term = read_term(text, inputs, draft.dialect == "fll")
            if not as_sets:
                _check_averaged(draft, section, term, next(iter(terms.values()), term))
            if name not in terms:
                terms[name] = _as_set(draft, term) if as_sets else term
            elif draft.dialect == "iec":
                raise FuzzyctlError(f"{section.name!r} has two terms named {quoted(name)}; rename one.")
            else:
                draft.remarks.append((line, f"{quoted(name)} names an earlier term, which counts, as in fuzzylite"))
    return terms


def with_sets(draft: Draft, section: Section) -> Variable:
    """An input, or a Mamdani output. Without a range, it spans its sets."""
    terms = _terms(draft, section, as_sets=True)
    places = [place for term in terms.values() if isinstance(term, FuzzySet) for place in extent(term)]
    return _variable(draft, section, terms, places)


def _defuzzifier(draft: Draft, section: Section) -> str:
    """A resolution after the name is not needed, as our result is the limit of a fine grid."""
    with section.at("defuzzifier"):
        name, *details = section.word("defuzzifier", "cog" if draft.dialect == "iec" else "").split() or ["none"]
        if name == "none":
            raise FuzzyctlError(f"the output {section.name!r} has no defuzzifier (METHOD); give it one.")
        method = meaning("defuzzifier", name, (*Mamdani.choices["defuzzifier"], *WEIGHTED), draft.dialect)
        for detail in details:
            if not (detail in _KINDS_OF_AVERAGE if method in WEIGHTED else detail.isdecimal()):
                raise FuzzyctlError(f"the defuzzifier's parameter {quoted(detail)} is not supported.")
    if method == "mom" and draft.dialect != "iec" and section.name not in draft.notes.mean_of_all_maxima:
        return "first_mom"  # fuzzylite looks no further than the first plateau.
    return method


def _default(section: Section) -> float:
    with section.at("default"):
        if (text := section.word("default", "nan")).lstrip("+-") == "nan":
            return math.nan
        if len(values := read_numbers(text)) != 1 or abs(values[0]) == FAR:
            raise FuzzyctlError(f"a default is one finite number or nan, not {quoted(text)}.")
        return values[0]


def _span(term: Consequent, inputs: list[Variable]) -> list[float]:
    """The least and the greatest value within the inputs' ranges."""
    if not term.coefficients:
        return [term.offset] * 2
    with np.errstate(all="ignore"):
        ends = np.array([variable.range for variable in inputs]) * np.array(term.coefficients)[:, None]
        return (np.sort(ends).sum(axis=0) + term.offset).tolist()


def _with_numbers(draft: Draft, section: Section, inputs: list[Variable], defuzzifier: str) -> Variable:
    terms = _terms(draft, section, as_sets=False)
    places = [place for term in terms.values() if isinstance(term, Consequent) for place in _span(term, inputs)]
    places += [place for term in terms.values() if isinstance(term, FuzzySet) for place in extent(term)]
    is_unbounded = defuzzifier == "wtsum" or any(
        getattr(t, "shape", "") in ("sigmf", "concavemf") for t in terms.values()
    )
    low, high = _stated_range(section)
    if section.flag("lock-range") and (is_unbounded or not all(low <= place <= high for place in places)):
        raise FuzzyctlError(
            f"line {section.line_of('lock-range')}: lock-range is not supported on an output that can leave its "
            "range. Turn it off, and limit the result, as a controller's limits do."
        )
    return _variable(draft, section, terms, places)


def read_output(draft: Draft, section: Section, inputs: list[Variable]) -> Output:
    """Without a range, it spans its sets or the values of its conclusions."""
    defuzzifier = _defuzzifier(draft, section)
    default = _default(section)
    if defuzzifier == "wtaver" and any(term.text.lower().startswith("singletons") for term in section.terms):
        defuzzifier = "centroid"
    is_weighted = defuzzifier in WEIGHTED
    variable = _with_numbers(draft, section, inputs, defuzzifier) if is_weighted else with_sets(draft, section)
    if section.flag("lock-range"):
        low, high = _stated_range(section)
        default = float(np.clip(default, low, high))
    return Output(section, variable, defuzzifier, default)
