"""Read FuzzyLite Language: a `key: value` on each line."""

from fuzzyctl.errors import FuzzyctlError, unknown
from fuzzyctl.formats.languages._assemble import assemble
from fuzzyctl.formats.languages._draft import Draft, Section, Statement, at, notes_in, plain_lines, quoted
from fuzzyctl.formats.languages._words import WORDS
from fuzzyctl.fuzzy import FuzzySystem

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
    """The system in a .fll file."""
    text = plain_lines(text)
    draft = Draft(1, "", "fll", notes_in(text))
    heading = "engine"
    section = Section(1, "")
    engines: list[Section] = []
    groups = dict(zip(_KEYS, (engines, draft.inputs, draft.outputs, draft.blocks), strict=True))
    for number, line in enumerate(text.split("\n"), 1):
        label, colon, value = (part.strip() for part in line.partition("#")[0].partition(":"))
        if not (label or colon) or label.lower() == "description":
            continue
        with at(number):
            if not colon:
                raise FuzzyctlError(f"expected 'key: value', but found {quoted(label)}. Start a comment with #.")
            if label.lower() not in groups:
                _add(section, heading, Statement(number, label, value))
                continue
            heading = label.lower()
            section = Section(number, value)
            groups[heading].append(section)
            if len(engines) > 1:
                raise FuzzyctlError("a second Engine is not supported; put each in a file of its own.")
    if engines:
        draft.line = engines[0].line
        draft.name = engines[0].name
    return assemble(draft)
