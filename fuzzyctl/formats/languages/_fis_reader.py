"""Read MATLAB's .fis format, with MATLAB's meaning, and with what Octave and fuzzylite add to it."""

import json
import math
import re
from collections.abc import Collection

from fuzzyctl._checks import choice
from fuzzyctl.errors import FisWarning, FuzzyctlError
from fuzzyctl.formats.languages._draft import FAR, Draft, Notes, Section, Statement, at, plain_lines, quoted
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
_RULE = re.compile(r"([^,(]*),([^(]*)\(([^)]*)\)\s*:\s*(\S+)")

_Names = list[tuple[str, list[str]]]  # each variable, with its terms


def read_list(text: str) -> list[float]:
    """The numbers of a MATLAB list."""
    try:
        values = [float(word) for word in re.split(r"[\s,;]+", text.strip("[] \t")) if word]
    except ValueError:
        values = [math.nan]
    if any(map(math.isnan, values)):
        raise FuzzyctlError(f"expected numbers with a decimal point, but found {quoted(text)}.")
    return values


def _sections(lines: list[str]) -> tuple[dict[str, Section], dict[int, str]]:
    """By their titles in lower case; and by line, the real name that a comment above it gives."""
    sections: dict[str, Section] = {}
    real_names: dict[int, str] = {}
    section = real_name = None
    for number, line in enumerate(lines, 1):
        if re.fullmatch(re.escape(REAL_NAME) + r'"(?:[^"\\\x00-\x1f]|\\["\\bfnrt]|\\u[0-9a-f]{4})*"', line):
            real_name = json.loads(line.removeprefix(REAL_NAME))
        if not line or line.startswith(("%", "#", "//")):
            continue
        if heading := re.fullmatch(r"\[\s*(System|Rules|Input\d{1,6}|Output\d{1,6})\s*\]", line, re.IGNORECASE):
            if heading[1].lower() in sections:
                raise FuzzyctlError(f"line {number}: the section {line} appears twice; keep one.")
            section = sections[heading[1].lower()] = Section(number, heading[1])
        elif section and section.name.lower() == "rules":
            section.rules.append(Statement(number, "", re.split("[%#]", line)[0].strip()))
        elif section and "=" in line:
            key, value = (part.strip() for part in line.split("=", 1))
            if key.lower() in section.settings:
                raise FuzzyctlError(f"line {number}: {key[:40]} appears twice in [{section.name}]; keep one.")
            section.settings[key.lower()] = Statement(number, key, value)
            real_names[number] = real_name or ""
            real_name = None
        elif section or line.startswith("["):  # Before [System], a line of plain text is a title.
            raise FuzzyctlError(f"line {number}: expected a [Section] or Key=value, but found {quoted(line)}.")
    for needed in ("System", "Rules"):
        if needed.lower() not in sections:
            raise FuzzyctlError(f"line {number}: the file ends without a [{needed}] section. It may be truncated.")
    if section and not section.rules and re.fullmatch(r"""\w+\s*=\s*(['"][^'"]*|\[[^\]]*)?""", lines[-1]):
        raise FuzzyctlError(f"line {number}: the file ends within {quoted(lines[-1])}. It may be truncated.")
    return sections, real_names


def read_set(shape: str, p: list[float]) -> FuzzySet:
    """A type-1 set, with MATLAB's meaning."""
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
    if not found or (found[2] and (n_inputs is not None or len(read_list(found[2])) != 1)):
        raise FuzzyctlError(f"expected [numbers], or for a type-2 set [numbers],[scale],[lag]; not {quoted(lists)}.")
    if n_inputs is not None:
        return _consequent(shape, read_list(found[1]), n_inputs)
    upper = read_set(shape, read_list(found[1]))
    return type2(upper, scale=read_list(found[2])[0], lag=read_list(found[3])) if found[2] else upper


def _clauses(text: str, variables: _Names, what: str) -> tuple[Clause, ...]:
    if len(indices := read_list(text)) != len(variables):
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
    if not found or len(weight := read_list(found[3])) != 1 or (connective := read_list(found[4])) not in ([1], [2]):
        raise FuzzyctlError(f"expected a rule like '1 2, 3 (1) : 1', but found {quoted(text)}.")
    premises = _clauses(found[1], inputs, "input")
    conclusions = _clauses(found[2], outputs, "output")
    if unsaid:
        said = {clause.variable: clause for clause in conclusions}
        conclusions = tuple(said.get(output, Clause(output, term)) for output, term in unsaid.items())
    if not conclusions:
        return None
    if connective == [1]:
        return Rule(premises, conclusions, "and", weight[0])
    return Rule(premises, conclusions, "or", weight[0] if premises else 0.0)  # With nothing to join, OR gives 0.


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


class FisReader:
    """The draft of a file, and MATLAB's meaning of it. Its blocks are [System], with the operators, and [Rules]."""

    def __init__(self, text: str) -> None:
        lines = [line.strip(" \t") for line in plain_lines(text).split("\n")]
        sections, self._real_names = _sections(lines)
        self._head = sections["system"]
        self._body = sections["rules"]
        self._silence_is_zero = SILENT_RULES not in lines
        self._taken: set[str] = set()
        self.draft = Draft(self._head.line, "", "fis", Notes(), blocks=[self._head, self._body])
        for role, found in (("Input", self.draft.inputs), ("Output", self.draft.outputs)):
            count = sum(title.startswith(role.lower()) for title in sections)
            self._count(self._head, f"Num{role}s", count, f"[{role}] sections")
            for title in (f"{role}{i}" for i in range(1, max(count, 1) + 1)):
                if title.lower() not in sections:
                    raise FuzzyctlError(
                        f"line {self._head.line}: the file lacks the section [{title}]. It may be truncated."
                    )
                found.append(sections[title.lower()])

    @staticmethod
    def _entry(section: Section, key: str) -> Statement:
        if key.lower() not in section.settings:
            raise FuzzyctlError(f"line {section.line}: [{section.name}] lacks {key}; add it.")
        return section.settings[key.lower()]._replace(label=key)

    def _unquoted(self, entry: Statement, text: str) -> str:
        """A part of an entry without its quotes, of which one may be missing."""
        if found := _QUOTED.fullmatch(text):
            return found[2]
        bare = text[1:] if text.startswith(_QUOTES) else text
        bare = bare[:-1] if bare.endswith(_QUOTES) else bare
        if bare != text:
            self.draft.remarks.append(
                (entry.line, f"{entry.label} has an unclosed quote, and was read as {quoted(bare)}")
            )
        return bare

    def _value(self, section: Section, key: str) -> Statement:
        entry = self._entry(section, key)
        return entry._replace(text=self._unquoted(entry, entry.text))

    def _word(self, key: str, valid: Collection[str]) -> str:
        line, _, text = self._value(self._head, key)
        with at(line):
            return choice(key, text.lower(), valid)

    def _count(self, section: Section, key: str, found: int, what: str) -> None:
        """Compare a stated number with what the file holds, which is what counts."""
        line, _, text = self._value(section, key)
        with at(line):
            if len(stated := read_list(text)) != 1:
                raise FuzzyctlError(f"{key} must be one number, not {quoted(text)}; the file has {found} {what}.")
        if stated[0] != found:
            doubt = "the count is stale, or the file is truncated" if stated[0] > found else "all were read"
            self.draft.remarks.append((line, f"{key} is {text}, but the file has {found} {what}; {doubt}"))

    def _name(self, entry: Statement, taken: Collection[str]) -> str:
        """The real name of an entry, made distinct from those taken."""
        name = stem = self._real_names[entry.line] or entry.text or "unnamed"
        for copy in range(2, 2 + len(taken)):
            if name not in taken:
                break
            name = f"{stem} ({copy + len(taken) * (copy > 20)})"
        return name

    def _parts(self, entry: Statement) -> tuple[str, str, str]:
        """The name, shape and lists of a term."""
        found = _TERM.fullmatch(entry.text) if len(entry.text) < 100_000 and entry.text.count(":") < 50 else None
        if not found:
            raise FuzzyctlError(f"expected 'name':'shape',[numbers], but found {quoted(entry.text)}.")
        label, shape = (self._unquoted(entry, found[part].strip()) for part in ("name", "shape"))
        return label, shape.lower(), found["numbers"]

    def _read_term(self, section: Section, entry: Statement, n_inputs: int | None) -> tuple[str, FuzzySet | Consequent]:
        with at(entry.line):
            label, shape, lists = self._parts(entry)
            return label, _term(shape, lists, n_inputs)

    def _variable(self, section: Section, n_inputs: int | None = None) -> Variable:
        """`n_inputs` is given for a Sugeno output."""
        keys = [key for key in section.settings if re.fullmatch(r"mf\d+", key)]
        self._count(section, "NumMFs", len(keys), f"sets in [{section.name}]")
        for key in section.settings.keys() - {"name", "range", "nummfs", *keys}:
            with section.at(key):
                raise FuzzyctlError(f"{key[:40]!r} is not a key of a variable in MATLAB's .fis format; remove it.")
        terms: dict[str, FuzzySet | Consequent] = {}
        for entry in (self._entry(section, f"MF{i}") for i in range(1, len(keys) + 1)):
            label, term = self._read_term(section, entry, n_inputs)
            if isinstance(term, Type2Set) and has_curved_lag(term):
                self.draft.remarks.append((entry.line, CURVED_LAG))
            terms[self._name(entry._replace(text=label), terms)] = term
        name = self._name(self._value(section, "Name"), self._taken)
        self._taken.add(name)
        line, _, ends = self._value(section, "Range")
        with at(line):
            return Variable(name, read_list(ends), terms)  # type: ignore[arg-type]

    def _rules(self, inputs: list[Variable], outputs: list[Variable], unsaid: dict[str, str]) -> list[Rule]:
        self._count(self._head, "NumRules", len(self._body.rules), "rules")
        before, after = ([(v.name, list(v.terms)) for v in group] for group in (inputs, outputs))
        rules = []
        for line, _, row in self._body.rules:
            with at(line):
                rule = _rule(row, before, after, unsaid)
            if rule is None:
                self.draft.remarks.append((line, "the rule concludes nothing, and was left out"))
            else:
                rules.append(rule)
        return rules

    def _settings(self, choices: dict[str, tuple[str, ...]]) -> dict[str, str]:
        settings = {"outside": "extend"}
        for key, name in ((key, name) for key, name in SETTINGS.items() if name in choices):
            line, _, written = self._value(self._head, key)
            value = _OPERATORS.get(written.lower(), written.lower())
            if key == "DefuzzMethod" and value == "centroid_integral":
                value = "centroid"
                self.draft.remarks.append((line, f"{written!r} is Octave's name, and was read as 'centroid'"))
            if value:  # fuzzylite leaves an operator empty if no rule needs it.
                with at(line):
                    settings[name] = choice(key, value, choices[name])
        if "name" in self._head.settings:
            settings["name"] = self._name(self._value(self._head, "Name"), ())
        return settings

    def _class(self, variables: list[Variable], is_sugeno: bool) -> type[FuzzySystem]:
        if has_reduction := "typereductionmethod" in self._head.settings:
            self._word("TypeReductionMethod", _REDUCTIONS)
        if has_reduction or any(isinstance(term, Type2Set) for v in variables for term in v.terms.values()):
            return SugenoType2 if is_sugeno else MamdaniType2
        return Sugeno if is_sugeno else Mamdani

    def system(self) -> FuzzySystem:
        """With a warning of the oddities that it was read in spite of."""
        is_sugeno = self._word("Type", ("mamdani", "sugeno", "tsk")) != "mamdani"
        inputs = [self._variable(section) for section in self.draft.inputs]
        outputs = [self._variable(section, len(inputs) if is_sugeno else None) for section in self.draft.outputs]
        cls = self._class([*inputs, *outputs], is_sugeno)
        zeros = _zero_names(outputs) if is_sugeno and self._silence_is_zero else {}
        rules = self._rules(inputs, outputs, zeros)
        choices = dict(cls.choices)
        if is_sugeno:
            choices.pop("aggregation", None)  # MATLAB sums, whatever AggMethod says.
        settings = self._settings(choices)
        with at(self._body.line):
            system = cls(inputs, _with_zeros(outputs, rules, zeros), rules, **settings)  # type: ignore[arg-type]
        self.draft.warn(FisWarning, "in the .fis file, ")
        return system


def from_fis(text: str) -> FuzzySystem:
    """The system in a .fis file. Inputs outside their range are not clamped, as in MATLAB."""
    return FisReader(text).system()
