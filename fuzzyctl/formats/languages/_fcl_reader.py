"""Read Fuzzy Control Language, as the standard, jFuzzyLogic and fuzzylite write it."""

import re
from functools import cache

from lark import Lark, Token, Tree, UnexpectedInput, UnexpectedToken

from fuzzyctl._checks import choice
from fuzzyctl.errors import FuzzyctlError, unknown
from fuzzyctl.formats.languages._assemble import are_chained, assemble, chain
from fuzzyctl.formats.languages._draft import (
    Draft,
    Notes,
    Section,
    Spellings,
    Statement,
    at,
    notes_in,
    plain_lines,
    quoted,
)
from fuzzyctl.fuzzy import FuzzySystem
from fuzzyctl.fuzzy.tree import MAX_PARTS
from fuzzyctl.fuzzy.variables import MAX_VARIABLES

MAX_SECTIONS = 5000

_HEADING = (
    r"(?:END_)?(?:FUNCTION_BLOCK|VAR(?:_INPUT|_OUTPUT)?|(?:DE)?FUZZIFY|RULEBLOCK|OPTIONS?)\b(?![ \t]*(?:[:,]|IS\b))"
)
_OPENING = r"(?:TERM|RULE)\s+[^\s:]+\s*:|(?:RANGE|METHOD|DEFAULT|ACCU|ACT|AND|OR|LOCK|ENABLED)\s*:"
_TITLE = rf"\b(?:[ \t]+(?!{_HEADING}|{_OPENING})[^\s;]+)*"
# fuzzylite ends no rule with a semicolon, so a statement also ends where a heading or another statement opens.
_GRAMMAR = rf"""
start: function_block+
function_block: FUNCTION_BLOCK (declarations | variable | rules)* "END_FUNCTION_BLOCK"i
declarations: VAR STATEMENT* "END_VAR"i
variable: FUZZIFY STATEMENT* "END_FUZZIFY"i | DEFUZZIFY STATEMENT* "END_DEFUZZIFY"i
rules: RULEBLOCK STATEMENT* "END_RULEBLOCK"i
FUNCTION_BLOCK: /FUNCTION_BLOCK{_TITLE}/i
VAR: /VAR(?:_INPUT|_OUTPUT)?\b/i
FUZZIFY: /FUZZIFY{_TITLE}/i
DEFUZZIFY: /DEFUZZIFY{_TITLE}/i
RULEBLOCK: /RULEBLOCK{_TITLE}/i
STATEMENT.-1: /(?!{_HEADING})[^\s;]+(?:\s+(?!{_HEADING}|{_OPENING})[^\s;]+)*(?:\s*;)?/i
%ignore /[\s;]+/
"""
_COMMENT = re.compile(r"(?://|#)[^\n]*|/\*.*?(?P<c>\*/|\Z)|\(\*.*?(?P<pascal>\*\)|\Z)", re.DOTALL)
_STATEMENT = re.compile(r"(?P<key>\w+)\s*(?P<label>[^\s:(]*)\s*(?::=?)?(?P<text>.*)", re.DOTALL)
_NUMERIC_TYPES = ("REAL", "LREAL", "INT", "SINT", "DINT", "LINT", "UINT", "USINT", "UDINT", "ULINT")
_OF_VARIABLES = {"TERM": "term", "RANGE": "range", "ENABLED": "enabled", "LOCK": "lock"}
_KEYS = {
    "FUZZIFY": _OF_VARIABLES,
    "DEFUZZIFY": _OF_VARIABLES | {"METHOD": "defuzzifier", "DEFAULT": "default", "ACCU": "aggregation"},
    "RULEBLOCK": {
        "RULE": "rule", "AND": "conjunction", "OR": "disjunction", "ACT": "implication", "ACCU": "aggregation",
        "ENABLED": "enabled",
    },
}  # fmt: skip
_LOCKS = {"NC": "lock-previous", "PREVIOUS": "lock-previous", "RANGE": "lock-range"}


@cache
def _parser() -> Lark:
    return Lark(_GRAMMAR, parser="lalr")


def _without_comments(text: str) -> str:
    def blank(comment: re.Match[str]) -> str:
        if "" in (comment["c"], comment["pascal"]):
            line = text.count("\n", 0, comment.start()) + 1
            raise FuzzyctlError(f"line {line}: the comment that starts here is never closed.")
        return " " + "\n" * comment[0].count("\n")

    return _COMMENT.sub(blank, text)


def _parse(text: str) -> Tree[Token]:
    try:
        return _parser().parse(text)
    except UnexpectedInput as error:
        expected = error.accepts if isinstance(error, UnexpectedToken) else getattr(error, "allowed", ())
        wanted = " or ".join(sorted(name for name in expected if name.isupper() and name[0].isalpha()))
        wanted = wanted.replace("STATEMENT", "a statement").replace(" VAR", " VAR_INPUT or VAR_OUTPUT")
        if isinstance(error, UnexpectedToken) and error.token.type == "$END":
            line = text.rstrip().count("\n") + 1
            raise FuzzyctlError(f"line {line}: the file ends before {wanted}. It may be truncated.") from None
        found = text[error.pos_in_stream :].partition("\n")[0]
        raise FuzzyctlError(f"line {error.line}: expected {wanted}, but found {quoted(found)}.") from None


def _heading(token: Token) -> tuple[str, Section]:
    keyword, *name = token.split()
    return keyword.upper(), Section(token.line or 1, " ".join(name))


def _add(section: Section, keyword: str, token: Token) -> None:
    if not (found := _STATEMENT.fullmatch(token.rstrip("; \t\n"))):
        raise FuzzyctlError(f"expected a statement like 'KEY : value;', but found {quoted(token)}.")
    label = found["key"].upper()
    line = token.line or 1
    text = found["text"].strip()
    if label not in _KEYS[keyword]:
        raise unknown(f"or unsupported statement in {keyword},", found["key"][:60], _KEYS[keyword])
    key = _KEYS[keyword][label]
    if key in ("term", "rule"):
        if not found["label"]:
            raise FuzzyctlError(f"{label} needs a name before its colon.")
        (section.terms if key == "term" else section.rules).append(Statement(line, found["label"], text))
        return
    for part in (part.strip() for part in f"{found['label']} {text}".split("|")):
        if key == "lock" or (key == "default" and part.upper() == "NC"):
            section.set(_LOCKS[choice(label, part.upper(), _LOCKS)], Statement(line, label, "true"))
        else:
            section.set(key, Statement(line, label, part))


def _declare(sections: list[Section], token: Token) -> None:
    """`a, b : REAL`, or the range of the variable before."""
    names, colon, kind = (part.strip() for part in token.rstrip("; \t\n").partition(":"))
    if sections and re.fullmatch(r"RANGE\s*(:=\s*)?\(.*", token, re.IGNORECASE | re.DOTALL):
        _add(sections[-1], "FUZZIFY", token)
        return
    kind, _, initial = (part.strip() for part in kind.partition(":="))
    if not colon or len(kind.split()) != 1 or ":" in initial or not all(name.strip() for name in names.split(",")):
        raise FuzzyctlError(f"expected a declaration like 'name : REAL;', but found {quoted(token)}.")
    choice("type of variable", kind.upper(), _NUMERIC_TYPES)
    sections += [Section(token.line or 1, name.strip()) for name in names.split(",")]


def _section(draft: Draft, keyword: str, new: Section) -> Section:
    """The section that a heading opens. A variable need not have been declared."""
    if keyword == "RULEBLOCK":
        draft.blocks.append(new)
        return new
    own, others = (draft.inputs, draft.outputs) if keyword == "FUZZIFY" else (draft.outputs, draft.inputs)
    if not new.name or any(section.name == new.name for section in others):
        raise FuzzyctlError(f"{keyword} needs the name of an {'input' if keyword == 'FUZZIFY' else 'output'}.")
    names = [section.name for section in own]
    if (name := new.name if new.name in names else Spellings(names).find(new.name)) is None:
        own.append(new)
        return new
    return own[names.index(name)]


def _fill(draft: Draft, head: Token, statements: list[Token]) -> None:
    keyword, section = _heading(head)
    with at(section.line):
        if keyword == "VAR" and statements:
            raise FuzzyctlError("local variables (VAR) are not supported; write their values in place.")
        if max(len(draft.inputs), len(draft.outputs)) > MAX_VARIABLES:
            raise FuzzyctlError(f"a system has at most {MAX_VARIABLES} inputs, and as many outputs.")
        if keyword in _KEYS:
            section = _section(draft, keyword, section)
    for token in statements:
        with at(token.line or 1):
            if keyword in _KEYS:
                _add(section, keyword, token)
            else:
                _declare(draft.inputs if keyword == "VAR_INPUT" else draft.outputs, token)


def _tokens(tree: Tree[Token]) -> list[Token]:
    return [child for child in tree.children if isinstance(child, Token)]


def _draft(chosen: Tree[Token], title: Section, notes: Notes) -> Draft:
    draft = Draft(title.line, title.name, "iec", notes)
    parts = [p for p in chosen.children if isinstance(p, Tree)]
    if len(parts) > MAX_SECTIONS:
        raise FuzzyctlError(f"line {title.line}: a function block has at most {MAX_SECTIONS} sections.")
    for part in sorted(parts, key=lambda part: part.data != "declarations"):
        head, *statements = _tokens(part)
        _fill(draft, head, statements)
    # The standard has ACCU among the rules. fuzzylite has it with the output, and ends no rule with a semicolon.
    ends = [token[-1] for part in parts if part.data == "rules" for token in _tokens(part)[1:][-1:]]
    if not any("aggregation" in section.settings for section in draft.blocks) and (
        any("aggregation" in section.settings for section in draft.outputs) or ";" not in ends
    ):
        draft.dialect = "fcl"
    return draft


def from_fcl(text: str, block: str | None = None) -> FuzzySystem:
    """The system in a .fcl file, or in the function block of that name. Blocks that feed each other make a tree."""
    text = plain_lines(text)
    blocks = list(_parse(_without_comments(text)).find_data("function_block"))
    titles = [_heading(_tokens(own)[0])[1] for own in blocks]
    names = [title.name for title in titles]
    lines = text.split("\n")

    def draft(place: int) -> Draft:
        start = titles[place - 1].line if place else 0
        above = "\n".join(lines[start : titles[place].line]) if len(blocks) > 1 else text
        return _draft(blocks[place], titles[place], notes_in(above, start + 1))

    if block is not None or len(blocks) == 1:
        return assemble(draft(0 if block is None else names.index(choice("function block", block, names))))
    if len(blocks) <= MAX_PARTS and are_chained(drafts := [draft(place) for place in range(len(blocks))]):
        return chain(drafts)
    raise FuzzyctlError(
        f"line {titles[1].line}: the file has several function blocks, which are not a chain of up to {MAX_PARTS}. "
        f"Choose one, as in load(path, block={quoted(names[0])}), or put each in a file of its own."
    )
