"""Read MATLAB's .fis format, with MATLAB's meaning, and with what Octave and fuzzylite add to it."""

import json
import math
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from fuzzyctl._checks import choice
from fuzzyctl.errors import FisWarning, FuzzyctlError
from fuzzyctl.formats.files import naming
from fuzzyctl.fuzzy import (
    Clause,
    Consequent,
    FuzzySet,
    FuzzySystem,
    Mamdani,
    MamdaniType2,
    Rule,
    Sugeno,
    SugenoType2,
    Type2Set,
    Variable,
    constant,
    type2,
)
from fuzzyctl.fuzzy.sets import SHAPES

FAR = 1e30  # stands for an infinite corner
REAL_NAME = "% real name: "  # a comment above a name that other programs could not read as it is
# The comment in a file that was written from a Sugeno system in which a rule is silent on an output.
SILENT_RULES = "% fuzzyctl: a rule does not count for an output on which it is silent."
_OPERATORS = {"algebraic_product": "prod", "algebraic_sum": "probor", "minimum": "min", "maximum": "max"}
SETTINGS = {
    "AndMethod": "and_method", "OrMethod": "or_method", "ImpMethod": "implication", "AggMethod": "aggregation",
    "DefuzzMethod": "defuzzifier",
}  # fmt: skip
_HEDGES = {0: 1.0, 5: 0.5}  # Octave's; any other hundredths are ten times the power
_QUOTES = ("'", '"')
_QUOTED = re.compile(r"""(['"])(.*)\1(?:\s*[%#;].*)?""")
_TERM = re.compile(r"""(?P<name>.*):\s*(?P<shape>['"]?\w+['"]?)\s*,\s*(?P<numbers>\[.*[\]\d])""")
_LISTS = re.compile(r"\[([^\[\]]*)\](?:\s*,\s*(\[[^\[\]]*\]|[^\[\],]+),\s*(\[[^\[\]]*\]|[^\[\],]+))?")
_REDUCTIONS = ("karnikmendel", "ekm", "iasc", "eiasc")  # MATLAB's ways to the same centroid
CURVED_LAG = "a curved set has a LowerLag, whose edge is (degree - lag) / (1 - lag); MATLAB's may have another shape"
_MAX_ODDITIES = 10  # in a warning
_RULE = re.compile(r"([^,(]*),([^(]*)\(([^)]*)\)\s*:\s*(\S+)")

_Names = list[tuple[str, list[str]]]  # each variable, with its terms


@dataclass
class _Section:
    """`entries` holds (line, value, real name) by lower-case key; `rows` holds the lines of [Rules].

    `oddities` collects (line, what was read in spite of it) for the whole file.
    """

    title: str
    line: int
    oddities: list[tuple[int, str]]
    entries: dict[str, tuple[int, str, str | None]] = field(default_factory=dict)
    rows: list[tuple[int, str]] = field(default_factory=list)

    @contextmanager
    def raw(self, key: str) -> Iterator[str]:
        """The text of an entry. An error within the block gets the entry's line."""
        if key.lower() not in self.entries:
            raise FuzzyctlError(f"line {self.line}: [{self.title}] lacks {key}; add it.")
        line, text, _ = self.entries[key.lower()]
        with naming(f"line {line}"):
            yield text

    @contextmanager
    def value(self, key: str) -> Iterator[str]:
        """As `raw`, without the quotes."""
        with self.raw(key) as text:
            yield self.unquoted(key, text)

    def note(self, key: str, oddity: str) -> None:
        """Record an oddity of an entry."""
        self.oddities.append((self.entries[key.lower()][0], oddity))

    def unquoted(self, key: str, text: str) -> str:
        """A part of an entry without its quotes, of which one may be missing."""
        if quoted := _QUOTED.fullmatch(text):
            return quoted[2]
        bare = text[1:] if text.startswith(_QUOTES) else text
        bare = bare[:-1] if bare.endswith(_QUOTES) else bare
        if bare != text:
            self.note(key, f"{key} has an unclosed quote, and was read as {bare[:60]!r}")
        return bare

    def count(self, key: str, found: int, what: str) -> None:
        """Compare a stated number with what the file holds, which is what counts."""
        with self.value(key) as text:
            if len(stated := _numbers(text)) != 1:
                raise FuzzyctlError(f"{key} must be one number, not {text[:60]!r}; the file has {found} {what}.")
        if stated[0] != found:
            doubt = "the count is stale, or the file is truncated" if stated[0] > found else "all were read"
            self.note(key, f"{key} is {text}, but the file has {found} {what}; {doubt}")

    def name(self, key: str, written: str, taken: Any) -> str:
        """The real name of an entry, made distinct from those taken."""
        name = stem = self.entries[key.lower()][2] or written or "unnamed"
        for copy in range(2, 2 + len(taken)):
            if name not in taken:
                break
            name = f"{stem} ({copy + len(taken) * (copy > 20)})"
        return name


def _numbers(text: str) -> list[float]:
    try:
        values = [float(word) for word in re.split(r"[\s,;]+", text.strip("[] \t")) if word]
    except ValueError:
        values = [math.nan]
    if any(map(math.isnan, values)):
        raise FuzzyctlError(f"expected numbers with a decimal point, but found {text[:60]!r}.")
    return values


def _lines(text: str) -> list[str]:
    return [line.strip(" \t\x00\x1a\ufeff\u00a0") for line in re.split(r"\r*\n|\r", text)]


def _sections(lines: list[str], oddities: list[tuple[int, str]]) -> dict[str, _Section]:
    sections: dict[str, _Section] = {}
    section = real_name = None
    for number, line in enumerate(lines, 1):
        if re.fullmatch(re.escape(REAL_NAME) + r'"(?:[^"\\\x00-\x1f]|\\["\\bfnrt]|\\u[0-9a-f]{4})*"', line):
            real_name = json.loads(line.removeprefix(REAL_NAME))
        if not line or line.startswith(("%", "#", "//")):
            continue
        if heading := re.fullmatch(r"\[\s*(System|Rules|Input\d{1,6}|Output\d{1,6})\s*\]", line, re.IGNORECASE):
            if heading[1].lower() in sections:
                raise FuzzyctlError(f"line {number}: the section {line} appears twice; keep one.")
            section = sections[heading[1].lower()] = _Section(heading[1], number, oddities)
        elif section and section.title.lower() == "rules":
            section.rows.append((number, re.split("[%#]", line)[0].strip()))
        elif section and "=" in line:
            key, value = (part.strip() for part in line.split("=", 1))
            if key.lower() in section.entries:
                raise FuzzyctlError(f"line {number}: {key[:40]} appears twice in [{section.title}]; keep one.")
            section.entries[key.lower()], real_name = (number, value, real_name), None
        elif section or line.startswith("["):  # Before [System], a line of plain text is a title.
            raise FuzzyctlError(f"line {number}: expected a [Section] or Key=value, but found {line[:60]!r}.")
    for needed in ("System", "Rules"):
        if needed.lower() not in sections:
            raise FuzzyctlError(f"line {number}: the file ends without a [{needed}] section. It may be truncated.")
    if section and not section.rows and re.fullmatch(r"""\w+\s*=\s*(['"][^'"]*|\[[^\]]*)?""", lines[-1]):
        raise FuzzyctlError(f"line {number}: the file ends within {lines[-1][:60]!r}. It may be truncated.")
    return sections


def _set(shape: str, p: list[float]) -> FuzzySet:
    if shape == "rampmf" and len(p) >= 2:
        return FuzzySet("linsmf" if p[0] < p[1] else "linzmf", tuple(sorted(p[:2])))
    if shape not in SHAPES:
        raise FuzzyctlError(
            f"{shape!r} is not a standard shape, and custom functions cannot be read. Use one of: {', '.join(SHAPES)}."
        )
    p = [
        min(max(value, -FAR), FAR) for value in (p if shape == "discretemf" else p[: len(SHAPES[shape].names.split())])
    ]
    for i in range(0, len(p) - 1, 2) if shape in ("smf", "zmf", "pimf") else ():
        if p[i] > p[i + 1]:  # MATLAB reads this as a step half way.
            p[i] = p[i + 1] = (p[i] + p[i + 1]) / 2
    return FuzzySet(shape, tuple(p))


def _consequent(shape: str, p: list[float], n_inputs: int) -> Consequent:
    needed = 1 if choice("Sugeno output shape", shape, ("constant", "linear")) == "constant" else n_inputs + 1
    if len(p) < needed:
        raise FuzzyctlError(f"a {shape} output needs {needed} number(s), not {len(p)}.")
    return Consequent(tuple(p[: needed - 1]), p[needed - 1])


def has_curved_lag(term: Type2Set) -> bool:
    """MATLAB's manual says where a lower edge starts to rise, which fixes its shape only for a straight set."""
    return any(term.lag) and not term.is_linear


def _term(shape: str, lists: str, n_inputs: int | None) -> FuzzySet | Consequent:
    """After the parameters, a type-2 set has its LowerScale and its LowerLag."""
    found = _LISTS.fullmatch(lists)
    if not found or (found[2] and (n_inputs is not None or len(_numbers(found[2])) != 1)):
        raise FuzzyctlError(f"expected [numbers], or for a type-2 set [numbers],[scale],[lag]; not {lists[:60]!r}.")
    if n_inputs is not None:
        return _consequent(shape, _numbers(found[1]), n_inputs)
    upper = _set(shape, _numbers(found[1]))
    return type2(upper, scale=_numbers(found[2])[0], lag=_numbers(found[3])) if found[2] else upper


def _variable(section: _Section, taken: set[str], n_inputs: int | None) -> Variable:
    """`n_inputs` is given for a Sugeno output."""
    keys, terms = [key for key in section.entries if re.fullmatch(r"mf\d+", key)], dict[str, Any]()
    section.count("NumMFs", len(keys), f"sets in [{section.title}]")
    for key in section.entries.keys() - {"name", "range", "nummfs", *keys}:
        with section.raw(key):
            raise FuzzyctlError(f"{key[:40]!r} is not a key of a variable in MATLAB's .fis format; remove it.")
    for i in range(1, len(keys) + 1):
        with section.raw(f"MF{i}") as text:
            found = _TERM.fullmatch(text) if len(text) < 100_000 and text.count(":") < 50 else None
            if not found:
                raise FuzzyctlError(f"expected 'name':'shape',[numbers], but found {text[:60]!r}.")
            label, shape = (section.unquoted(f"MF{i}", found[part].strip()) for part in ("name", "shape"))
            term = _term(shape.lower(), found["numbers"], n_inputs)
            if isinstance(term, Type2Set) and has_curved_lag(term):
                section.note(f"MF{i}", CURVED_LAG)
        terms[section.name(f"MF{i}", label, terms)] = term
    with section.value("Name") as written:
        name = section.name("Name", written, taken)
    taken.add(name)
    with section.value("Range") as text:
        return Variable(name, _numbers(text), terms)  # type: ignore[arg-type]


def _clauses(text: str, variables: _Names, what: str) -> tuple[Clause, ...]:
    if len(indices := _numbers(text)) != len(variables):
        raise FuzzyctlError(f"the rule has {len(indices)} {what} indices, but the system has {len(variables)}.")
    clauses = []
    for value, (name, terms) in zip(indices, variables, strict=True):
        if value and not 1 <= abs(value) < len(terms) + 1:
            raise FuzzyctlError(f"the rule uses set {value:g} of {name!r}, which has {len(terms)}.")
        if value:
            hedge = round(100 * (abs(value) % 1))
            clauses.append(Clause(name, terms[int(abs(value)) - 1], value < 0, _HEDGES.get(hedge, hedge / 10)))
    return tuple(clauses)


def _rule(text: str, inputs: _Names, outputs: _Names, unsaid: dict[str, str]) -> Rule | None:
    """The rule in a row, or None if it concludes nothing. `unsaid` has the term that an index of 0 stands for."""
    found = _RULE.fullmatch(text)
    if not found or len(weight := _numbers(found[3])) != 1 or (connective := _numbers(found[4])) not in ([1], [2]):
        raise FuzzyctlError(f"expected a rule like '1 2, 3 (1) : 1', but found {text[:60]!r}.")
    premises, conclusions = _clauses(found[1], inputs, "input"), _clauses(found[2], outputs, "output")
    if unsaid:
        said = {clause.variable: clause for clause in conclusions}
        conclusions = tuple(said.get(output, Clause(output, term)) for output, term in unsaid.items())
    if not conclusions:
        return None
    if connective == [1]:
        return Rule(premises, conclusions, "and", weight[0])
    return Rule(premises, conclusions, "or", weight[0] if premises else 0.0)  # With nothing to join, OR gives 0.


def _rules(section: _Section, inputs: list[Variable], outputs: list[Variable], unsaid: dict[str, str]) -> list[Rule]:
    before, after = ([(v.name, list(v.terms)) for v in group] for group in (inputs, outputs))
    rules = []
    for line, row in section.rows:
        with naming(f"line {line}"):
            rule = _rule(row, before, after, unsaid)
        if rule is None:
            section.oddities.append((line, "the rule concludes nothing, and was left out"))
        else:
            rules.append(rule)
    return rules


def _zero_names(outputs: list[Variable]) -> dict[str, str]:
    """For each Sugeno output, a free name for the constant 0 that a rule concludes if it is silent on that output.

    MATLAB divides by the strength of all rules, so for it silence is a vote for 0.
    """
    names = {}
    for output in outputs:
        name = "silent"
        while name in output.terms:
            name += "_"
        names[output.name] = name
    return names


def _with_zeros(outputs: list[Variable], rules: list[Rule], zeros: dict[str, str]) -> list[Variable]:
    """The outputs with those of the `zeros` that rules conclude."""
    needing = {c.variable for rule in rules for c in rule.conclusions if c.term == zeros.get(c.variable)}
    return [v.with_term(zeros[v.name], constant(0.0)) if v.name in needing else v for v in outputs]


def _variables(sections: dict[str, _Section], role: str, taken: set[str], n_inputs: int | None) -> list[Variable]:
    head, count = sections["system"], sum(key.startswith(role.lower()) for key in sections)
    head.count(f"Num{role}s", count, f"[{role}] sections")
    if missing := [i for i in range(1, max(count, 1) + 1) if f"{role.lower()}{i}" not in sections]:
        raise FuzzyctlError(f"line {head.line}: the file lacks the section [{role}{missing[0]}]. It may be truncated.")
    return [_variable(sections[f"{role.lower()}{i}"], taken, n_inputs) for i in range(1, count + 1)]


def _settings(head: _Section, choices: dict[str, tuple[str, ...]]) -> dict[str, Any]:
    settings = {"outside": "extend"}
    for key, name in SETTINGS.items():
        if name in choices:
            with head.value(key) as written:
                value = _OPERATORS.get(written.lower(), written.lower())
                if key == "DefuzzMethod" and value == "centroid_integral":
                    value = "centroid"
                    head.note(key, f"{written!r} is Octave's name, and was read as 'centroid'")
                if value:  # fuzzylite leaves an operator empty if no rule needs it.
                    settings[name] = choice(key, value, choices[name])
    if "name" in head.entries:
        with head.value("Name") as written:
            settings["name"] = head.name("Name", written, ())
    return settings


def _class_of(head: _Section, variables: list[Variable], is_sugeno: bool) -> type[FuzzySystem]:
    if has_reduction := "typereductionmethod" in head.entries:
        with head.value("TypeReductionMethod") as method:
            choice("TypeReductionMethod", method.lower(), _REDUCTIONS)
    if has_reduction or any(isinstance(term, Type2Set) for variable in variables for term in variable.terms.values()):
        return SugenoType2 if is_sugeno else MamdaniType2
    return Sugeno if is_sugeno else Mamdani


def _report(oddities: list[tuple[int, str]]) -> None:
    sentences = [f"line {line}: {oddity}." for line, oddity in sorted(oddities)[:_MAX_ODDITIES]]
    if len(oddities) > _MAX_ODDITIES:
        sentences.append(f"There are {len(oddities) - _MAX_ODDITIES} more oddities.")
    if sentences:
        warnings.warn(f"in the .fis file, {' '.join(sentences)}", FisWarning, stacklevel=4)


def from_fis(text: str) -> FuzzySystem:
    """The system in a .fis file. Inputs outside their range are not clamped, as in MATLAB."""
    lines, oddities = _lines(text), list[tuple[int, str]]()
    sections = _sections(lines, oddities)
    head, body, taken = sections["system"], sections["rules"], set[str]()
    with head.value("Type") as kind:
        is_sugeno = choice("Type", kind.lower(), ("mamdani", "sugeno", "tsk")) != "mamdani"
    inputs = _variables(sections, "Input", taken, None)
    outputs = _variables(sections, "Output", taken, len(inputs) if is_sugeno else None)
    cls = _class_of(head, [*inputs, *outputs], is_sugeno)
    head.count("NumRules", len(body.rows), "rules")
    zeros = _zero_names(outputs) if is_sugeno and SILENT_RULES not in lines else {}
    choices = dict(cls.choices)
    if is_sugeno:
        choices.pop("aggregation", None)  # MATLAB sums, whatever AggMethod says.
    rules, settings = _rules(body, inputs, outputs, zeros), _settings(head, choices)
    with naming(f"line {body.line}"):
        system = cls(inputs, _with_zeros(outputs, rules, zeros), rules, **settings)
    _report(oddities)
    return system
