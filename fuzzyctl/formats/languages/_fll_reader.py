"""Read FuzzyLite Language: a `key: value` on each line."""

from dataclasses import replace

from fuzzyctl.errors import FuzzyctlError, unknown
from fuzzyctl.formats.languages._assemble import are_chained, assemble, chain
from fuzzyctl.formats.languages._draft import Draft, Notes, Section, Statement, at, notes_in, plain_lines, quoted
from fuzzyctl.formats.languages._words import WORDS
from fuzzyctl.fuzzy import FuzzySystem
from fuzzyctl.fuzzy.tree import MAX_PARTS

_OF_VARIABLES = ("enabled", "range", "lock-range", "term")
_KEYS = {
    "engine": (),
    "inputvariable": _OF_VARIABLES,
    "outputvariable": (*_OF_VARIABLES, "aggregation", "defuzzifier", "default", "lock-previous"),
    "ruleblock": ("enabled", "conjunction", "disjunction", "implication", "activation", "rule"),
}
_BEFORE_RELEASE_6 = {"accumulation": "aggregation", "lock-valid": "lock-previous"}
_OPERATORS = {words.fll for words in WORDS.values()}


def _add(section: Section, heading: str, statement: Statement) -> None:
    key = _BEFORE_RELEASE_6.get(statement.label.lower(), statement.label.lower())
    if key == "activation" and statement.text in _OPERATORS:  # its name for the implication before release 6
        key = "implication"
    if key not in _KEYS[heading]:
        raise unknown(f"or unsupported key of this {heading},", statement.label[:60], _KEYS[heading])
    if key == "rule":
        section.rules.append(statement)
    elif key != "term":
        section.set(key, statement)
    elif len(parts := statement.text.split(maxsplit=1)) == 2:
        section.terms.append(Statement(statement.line, *parts))
    else:
        raise FuzzyctlError(f"expected 'term: name Shape numbers', but found {quoted(statement.text)}.")


def from_fll(text: str) -> FuzzySystem:
    """The system in a .fll file. Engines that feed each other make a tree."""
    text = plain_lines(text)
    draft = Draft(1, "", "fll", notes_in(text))
    heading = "engine"
    section = Section(1, "")
    engines: list[Draft] = []
    for number, line in enumerate(text.split("\n"), 1):
        label, colon, value = (part.strip() for part in line.partition("#")[0].partition(":"))
        if not (label or colon) or label.lower() == "description":
            continue
        with at(number):
            if not colon:
                raise FuzzyctlError(f"expected 'key: value', but found {quoted(label)}. Start a comment with #.")
            if label.lower() not in _KEYS:
                _add(section, heading, Statement(number, label, value))
                continue
            heading = label.lower()
            section = Section(number, value)
            if heading != "engine":
                groups = {"inputvariable": draft.inputs, "outputvariable": draft.outputs, "ruleblock": draft.blocks}
                groups[heading].append(section)
                continue
            if len(engines) == MAX_PARTS:
                raise FuzzyctlError(f"a chain has at most {MAX_PARTS} engines.")
            draft = Draft(number, value, "fll", Notes()) if engines else replace(draft, line=number, name=value)
            engines.append(draft)
    if len(engines) < 2:
        return assemble(draft)
    if not are_chained(engines):
        raise FuzzyctlError(
            f"line {engines[1].line}: a second Engine is supported only in a chain, where an output of one is named "
            "as an input of another. Put each in a file of its own."
        )
    return chain(engines)
