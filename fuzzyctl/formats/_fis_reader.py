"""Read MATLAB's .fis format, with MATLAB's meaning, and with what Octave and fuzzylite add to it."""

import json
import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from fuzzyctl._checks import choice
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.formats._files import naming
from fuzzyctl.fuzzy import SHAPES, Clause, Consequent, FuzzySet, FuzzySystem, Mamdani, Rule, Sugeno, Variable

FAR = 1e30  # stands for an infinite corner
REAL_NAME = "% real name: "  # a comment above a name that other programs could not read as it is
_OPERATORS = {"algebraic_product": "prod", "algebraic_sum": "probor", "minimum": "min", "maximum": "max"}
SETTINGS = {
    "AndMethod": "and_method", "OrMethod": "or_method", "ImpMethod": "implication", "AggMethod": "aggregation",
    "DefuzzMethod": "defuzzifier",
}  # fmt: skip
_HEDGES = {0: 1.0, 5: 0.5}  # Octave's; any other hundredths are ten times the power
_TERM = re.compile(r"""['"](.*)['"]\s*:\s*['"](\w+)['"]\s*,\s*(\[.*\])""")
_RULE = re.compile(r"([^,(]*),([^(]*)\(([^)]*)\)\s*:\s*(\S+)")


@dataclass
class _Section:
    """`entries` holds (line, value, real name) by lower-case key; `rows` holds the lines of [Rules]."""

    title: str
    line: int
    entries: dict[str, tuple[int, str, str | None]] = field(default_factory=dict)
    rows: list[tuple[int, str]] = field(default_factory=list)

    @contextmanager
    def value(self, key: str) -> Iterator[str]:
        """The text of an entry. An error within the block gets the entry's line."""
        if key.lower() not in self.entries:
            raise FuzzyctlError(f"line {self.line}: [{self.title}] lacks {key}; add it.")
        line, text, _ = self.entries[key.lower()]
        with naming(f"line {line}"):
            yield text[1:-1] if len(text) > 1 and text[0] == text[-1] in "'\"" else text

    def count(self, key: str, found: int, what: str) -> None:
        """Check a stated number against what the file holds."""
        with self.value(key) as text:
            if _numbers(text) != [found]:
                raise FuzzyctlError(f"{key} is {text}, but the file has {found} {what}. It may be truncated.")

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


def _sections(text: str) -> dict[str, _Section]:
    sections: dict[str, _Section] = {}
    section = real_name = None
    for number, raw in enumerate(re.split(r"\r*\n|\r", text), 1):
        line = raw.strip(" \t\x00\x1a\ufeff\u00a0")
        if re.fullmatch(re.escape(REAL_NAME) + r'"(?:[^"\\\x00-\x1f]|\\["\\bfnrt]|\\u[0-9a-f]{4})*"', line):
            real_name = json.loads(line.removeprefix(REAL_NAME))
        if not line or line.startswith(("%", "#", "//")):
            continue
        if heading := re.fullmatch(r"\[\s*(System|Rules|Input\d{1,6}|Output\d{1,6})\s*\]", line, re.IGNORECASE):
            if heading[1].lower() in sections:
                raise FuzzyctlError(f"line {number}: the section {line} appears twice; keep one.")
            section = sections[heading[1].lower()] = _Section(heading[1], number)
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


def _variable(section: _Section, taken: set[str], n_inputs: int | None) -> Variable:
    """`n_inputs` is given for a Sugeno output."""
    keys, terms = [key for key in section.entries if re.fullmatch(r"mf\d+", key)], dict[str, Any]()
    section.count("NumMFs", len(keys), f"sets in [{section.title}]")
    for key in section.entries.keys() - {"name", "range", "nummfs", *keys}:
        with section.value(key):
            raise FuzzyctlError(f"{key[:40]!r} is not a key of a type-1 variable; type-2 sets are not supported.")
    for i in range(1, len(keys) + 1):
        with section.value(f"MF{i}") as text:
            found = _TERM.fullmatch(text) if len(text) < 100_000 and text.count(":") < 50 else None
            if not found or found[3].count("[") > 1:
                raise FuzzyctlError(f"expected 'name':'shape',[numbers] for a type-1 set, but found {text[:60]!r}.")
            shape, p = found[2].lower(), _numbers(found[3])
            term = _set(shape, p) if n_inputs is None else _consequent(shape, p, n_inputs)
        terms[section.name(f"MF{i}", found[1], terms)] = term
    with section.value("Name") as written:
        name = section.name("Name", written, taken)
    taken.add(name)
    with section.value("Range") as text:
        return Variable(name, _numbers(text), terms)  # type: ignore[arg-type]


def _clauses(text: str, variables: list[tuple[str, list[str]]], what: str) -> tuple[Clause, ...]:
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


def _rule(text: str, inputs: list[tuple[str, list[str]]], outputs: list[tuple[str, list[str]]]) -> Rule:
    found = _RULE.fullmatch(text)
    if not found or len(weight := _numbers(found[3])) != 1 or (connective := _numbers(found[4])) not in ([1], [2]):
        raise FuzzyctlError(f"expected a rule like '1 2, 3 (1) : 1', but found {text[:60]!r}.")
    premises, conclusions = _clauses(found[1], inputs, "input"), _clauses(found[2], outputs, "output")
    # With nothing to join, AND gives 1 and OR gives 0.
    return Rule(
        premises, conclusions, "and" if connective == [1] else "or", weight[0] * bool(premises or connective == [1])
    )


def from_fis(text: str) -> FuzzySystem:
    """The system in a .fis file. Inputs outside their range are not clamped, as in MATLAB."""
    sections = _sections(text)
    head, taken, groups = sections["system"], set[str](), list[list[Variable]]()
    with head.value("Type") as kind:
        sugeno = (
            choice("Type (type-2 systems are not supported)", kind.lower(), ("mamdani", "sugeno", "tsk")) != "mamdani"
        )
    for role in ("Input", "Output"):
        count = sum(key.startswith(role.lower()) for key in sections)
        head.count(f"Num{role}s", count, f"[{role}] sections")
        if missing := [i for i in range(1, max(count, 1) + 1) if f"{role.lower()}{i}" not in sections]:
            raise FuzzyctlError(f"line {head.line}: the file lacks the section [{role}{missing[0]}].")
        n_inputs = len(groups[0]) if sugeno and groups else None
        groups.append([_variable(sections[f"{role.lower()}{i}"], taken, n_inputs) for i in range(1, count + 1)])
    head.count("NumRules", len(sections["rules"].rows), "rules")
    rules, (inputs, outputs) = [], ([(v.name, list(v.terms)) for v in group] for group in groups)
    for line, row in sections["rules"].rows:
        with naming(f"line {line}"):
            rules.append(_rule(row, inputs, outputs))
    cls, settings = Sugeno if sugeno else Mamdani, dict[str, Any](outside="extend")
    for key, name in SETTINGS.items():
        if name in cls.choices:
            with head.value(key) as value:
                if value:  # fuzzylite leaves an operator empty if no rule needs it.
                    settings[name] = choice(key, _OPERATORS.get(value.lower(), value.lower()), cls.choices[name])
    if "name" in head.entries:
        with head.value("Name") as value:
            settings["name"] = head.name("Name", value, ())
    with naming(f"line {sections['rules'].line}"):
        return cls(groups[0], groups[1], rules, **settings)
