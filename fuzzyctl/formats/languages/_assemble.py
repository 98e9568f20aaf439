"""Give a draft its meaning. Whatever a system of ours cannot do is refused with its line."""

import math
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace

from fuzzyctl.errors import FuzzyctlError, RuleFileWarning
from fuzzyctl.formats.languages._draft import FAR, Draft, Section, TreeNotes, at, quoted
from fuzzyctl.formats.languages._rule_reader import NotYetConcludedError, Rules
from fuzzyctl.formats.languages._variables import WEIGHTED, Output, names_of, read_output, with_sets
from fuzzyctl.formats.languages._words import PARTNERS, meaning
from fuzzyctl.fuzzy import Consequent, FuzzySystem, FuzzyTree, Mamdani, Methods, Sugeno, Tsukamoto, Variable, trapmf
from fuzzyctl.fuzzy.rules import DUALS
from fuzzyctl.fuzzy.tree import MAX_PARTS, stages
from fuzzyctl.fuzzy.variables import MAX_VARIABLES

_KEYS = {"and": "conjunction", "or": "disjunction"}


def _operator(draft: Draft, section: Section, key: str, valid: Collection[str]) -> str:
    """Our name for a setting; empty if there is none."""
    if section.word(key) in ("", "none"):
        return ""
    with section.at(key):
        return meaning(section.settings[key].label, section.settings[key].text, valid, draft.dialect)


def _connectives(draft: Draft, block: Section) -> dict[str, str]:
    """The operators of a block. In FCL, one that is left out is the partner of the other."""
    first = _operator(draft, block, "conjunction", FuzzySystem.choices["and_method"])
    second = _operator(draft, block, "disjunction", FuzzySystem.choices["or_method"])
    if draft.dialect == "fll":
        return {"and": first, "or": second}
    partners = DUALS | PARTNERS if draft.dialect == "iec" else DUALS
    first = first or {partner: own for own, partner in (DUALS | partners).items()}.get(second, "min")
    return {"and": first, "or": second or partners[first]}


class _Agreement:
    """Settings of which a system has one, although a file may state them in several places."""

    def __init__(self) -> None:
        self._found: dict[tuple[str, str], tuple[str, int]] = {}

    def need(self, key: str, value: str, line: int, output: str = "") -> None:
        if not value:
            raise FuzzyctlError(f"line {line}: the rules need an operator for {key}, but it has none; give one.")
        earlier, where = self._found.setdefault((key, output), (value, line))
        if earlier != value:
            subject = f"the output {output!r}" if output else "one system"
            raise FuzzyctlError(
                f"line {line}: two operators for {key} are not supported in {subject}: {value} here, "
                f"and {earlier} on line {where}. Use one."
            )

    def get(self, key: str, output: str = "") -> str:
        return self._found.get((key, output), ("", 0))[0]


def _aggregation(draft: Draft, output: Output, block: Section) -> tuple[str, int]:
    """An output's aggregation for the rules of a block, and its line. Without one, jFuzzyLogic sums."""
    section = block if "aggregation" in block.settings else output.section
    stated = _operator(draft, section, "aggregation", Mamdani.choices["aggregation"])
    if output.defuzzifier in WEIGHTED and draft.dialect != "iec":
        stated = "sum"
    return stated or ("" if draft.dialect == "fll" else "sum"), section.line_of("aggregation")


def _read_block(draft: Draft, block: Section, outputs: dict[str, Output], rules: Rules, agreed: _Agreement) -> None:
    if block.word("activation", "general") not in ("general", "none", ""):
        raise FuzzyctlError(
            f"line {block.line_of('activation')}: the activation {quoted(block.settings['activation'].text)} is not "
            "supported. Use General, under which every rule counts."
        )
    operators = _connectives(draft, block)
    concluded = dict[str, None]()
    for line, _, text in block.rules:
        with at(line):
            made, connectives = rules.read(text, line)
        concluded |= {clause.variable: None for rule in made for clause in rule.conclusions}
        for word in sorted(connectives):
            agreed.need(_KEYS[word], operators[word], block.line_of(_KEYS[word]))
    for name in concluded:
        agreed.need("aggregation", *_aggregation(draft, outputs[name], block), name)
        if outputs[name].defuzzifier not in WEIGHTED:
            stated = _operator(draft, block, "implication", Mamdani.choices["implication"])
            implication = stated or ("" if draft.dialect == "fll" else "min")
            agreed.need("implication", implication, block.line_of("implication"), name)


def _collector(draft: Draft, aggregations: dict[str, str], kept: Collection[str]) -> Rules:
    before, after = ({s.name: names_of(draft, s) for s in group} for group in (draft.inputs, draft.outputs))
    return Rules(before, after, aggregations, kept)


def _read_rules(draft: Draft, outputs: Sequence[Output], agreed: _Agreement) -> Rules:
    by_name = {output.variable.name: output for output in outputs}
    chained = {}
    if draft.dialect != "iec":
        for name, output in by_name.items():
            chained[name] = _operator(draft, output.section, "aggregation", Mamdani.choices["aggregation"]) or "sum"
    rules = _collector(draft, chained, by_name)
    for block in draft.blocks:
        if block.flag("enabled", default=True):
            _read_block(draft, block, by_name, rules, agreed)
    for method, line in rules.or_methods.items():
        if method not in FuzzySystem.choices["or_method"] or agreed.get("disjunction") not in ("", method):
            raise FuzzyctlError(
                f"line {line}: an output as a premise is supported only if its aggregation is the operator for 'or'."
            )
        agreed.need("disjunction", method, line)
    if not rules.rules:
        raise FuzzyctlError(f"line {draft.line}: a system without rules is not supported; add some, or enable them.")
    return rules


def _outside(draft: Draft) -> str:
    locked = [section for section in draft.inputs if section.flag("lock-range")]
    if 0 < len(locked) < len(draft.inputs):
        raise FuzzyctlError(
            f"line {locked[0].line_of('lock-range')}: lock-range on only some inputs is not supported; "
            "lock all of them, or none."
        )
    return "clamp" if locked else draft.notes.outside or "extend"


def _check_variables(draft: Draft) -> None:
    for role, sections in (("input", draft.inputs), ("output", draft.outputs)):
        if not 0 < len(sections) <= MAX_VARIABLES:
            raise FuzzyctlError(
                f"line {draft.line}: a system with {len(sections)} {role}s is not supported; "
                f"it needs 1 to {MAX_VARIABLES}."
            )
    lines: dict[str, int] = {}
    for section in (*draft.inputs, *draft.outputs):
        if section.name in lines:
            raise FuzzyctlError(f"line {section.line}: {quoted(section.name)} is also on line {lines[section.name]}.")
        lines[section.name] = section.line


def _with_any(inputs: list[Variable], rules: Rules) -> list[Variable]:
    used = {clause._replace(negated=False, power=1.0) for rule in rules.rules for clause in rule.clauses}
    needed = {clause.variable: clause.term for clause in used & rules.anything}
    return [v.with_term(needed[v.name], trapmf(-FAR, -FAR, FAR, FAR)) if v.name in needed else v for v in inputs]


def _defaults(draft: Draft, outputs: Sequence[Output]) -> dict[str, float]:
    stated = [output for output in outputs if not math.isnan(output.default)]
    if draft.notes.no_rule == "midpoint":
        stated = [output for output in stated if output.default != sum(output.variable.range) / 2]
    return {output.variable.name: output.default for output in stated}


def _build(
    draft: Draft, inputs: list[Variable], outputs: list[Output], rules: Rules, agreed: _Agreement
) -> FuzzySystem:
    is_weighted = all(output.defuzzifier in WEIGHTED for output in outputs)
    if not is_weighted:
        outputs = [output.as_singletons() if output.defuzzifier in WEIGHTED else output for output in outputs]
    own = {
        (name := output.variable.name): Methods(
            agreed.get("implication", name), agreed.get("aggregation", name), output.defuzzifier
        )._asdict()
        for output in outputs
    }
    common = {key: next(filter(None, (methods[key] for methods in own.values())), "") for key in Methods._fields}
    declared = _connectives(draft, draft.blocks[0])
    settings = {f"{word}_method": agreed.get(key) or declared[word] for word, key in _KEYS.items()} | common
    differing = {name: {k: v for k, v in methods.items() if v not in ("", common[k])} for name, methods in own.items()}
    kind = Tsukamoto if outputs[0].is_tsukamoto else Sugeno if is_weighted else Mamdani
    outside = _outside(draft)
    given: dict[str, object] = {key: value for key, value in settings.items() if value}
    if kind is Tsukamoto:
        given.pop("aggregation", None)
        differing = {name: {k: v for k, v in own.items() if k == "defuzzifier"} for name, own in differing.items()}
    if draft.notes.resolution and not is_weighted:
        given["resolution"] = draft.notes.resolution
    with at(draft.line):
        return kind(
            _with_any(inputs, rules),
            [output.variable for output in outputs],
            rules.rules,
            name=draft.name if draft.notes.name is None else draft.notes.name,
            outside=outside,
            no_rule=draft.notes.no_rule or "nan",
            defaults=_defaults(draft, outputs),
            per_output=differing,
            **given,  # type: ignore[arg-type]
        )


def _check_memory(draft: Draft, system: FuzzySystem, outputs: Sequence[Output]) -> None:
    """A system has no state, so it can stand in for one that keeps its last output only where a rule always fires."""
    gaps = {gap.output for gap in system.gaps}
    feature = "keeping the previous output (lock-previous, NC)"
    for output in outputs:
        if output.section.flag("lock-previous"):
            line = output.section.line_of("lock-previous")
            if output.variable.name in gaps:
                raise FuzzyctlError(
                    f"line {line}: {feature} is not supported where the rules leave a gap. Give a default."
                )
            draft.remarks.append((line, f"no gap within the ranges needs {feature}; beyond them, the default holds"))


def _check_sums(draft: Draft, system: FuzzySystem, outputs: Sequence[Output]) -> None:
    """fuzzylite's releases differ on whether a weighted average heeds the aggregation."""
    uses = Counter(clause for rule in system.rules for clause in rule.conclusions)
    shared = {clause.variable for clause, count in uses.items() if count > 1}
    for output in outputs if draft.dialect != "iec" else ():
        stated = _operator(draft, output.section, "aggregation", Mamdani.choices["aggregation"])
        if output.is_tsukamoto and output.variable.name in shared:
            remark = "as in fuzzylite 6, each Tsukamoto rule has its own value; release 8 joins those that share a set"
            draft.remarks.append((output.section.line_of("defuzzifier"), remark))
        elif output.defuzzifier in WEIGHTED and output.variable.name in shared and stated not in ("", "sum"):
            remark = f"as in fuzzylite 6, the weighted average sums its rules, although the aggregation is {stated}"
            draft.remarks.append((output.section.line_of("aggregation"), remark))


def _system(draft: Draft, inputs: list[Variable], outputs: list[Output]) -> FuzzySystem:
    agreed = _Agreement()
    system = _build(draft, inputs, outputs, _read_rules(draft, outputs, agreed), agreed)
    _check_memory(draft, system, outputs)
    _check_sums(draft, system, outputs)
    return system


def _needs(draft: Draft, outputs: Sequence[Output]) -> dict[str, dict[str, None]]:
    """The variables that each output's rules read. It refuses a circle."""
    by_name = {output.variable.name: output for output in outputs}
    needs: dict[str, dict[str, None]] = {name: {} for name in by_name}
    rules = _collector(draft, {}, by_name)
    for block in (block for block in draft.blocks if block.flag("enabled", default=True)):
        for line, _, text in block.rules:
            with at(line):
                rules.read(text, line)
    lines: dict[str, int] = {}  # at which each output is first read
    for rule, line in zip(rules.rules, rules.lines, strict=True):
        read = dict.fromkeys(clause.variable for clause in rule.clauses)
        for name in read.keys() & by_name.keys():
            lines.setdefault(name, line)
        for conclusion in rule.conclusions:
            needs[conclusion.variable] |= read
    with at(max(lines.values(), default=draft.line)):
        stages(needs)
    for name, line in lines.items():
        if draft.dialect == "iec" and not by_name[name].variable.sets:
            raise FuzzyctlError(
                f"line {line}: the terms of the output {name!r} are numbers, which no premise can read. "
                "Give it sets, or chain two function blocks."
            )
    return needs


def _by_kind(outputs: Sequence[Output]) -> list[list[Output]]:
    """Tsukamoto outputs share no system with others."""
    kinds = dict.fromkeys(output.is_tsukamoto for output in outputs)
    return [[output for output in outputs if output.is_tsukamoto == kind] for kind in kinds]


def _stage(draft: Draft, inputs: list[Variable], read: list[Variable], outputs: list[Output]) -> FuzzySystem:
    """The part that gives some outputs from some inputs, and from the earlier outputs that it has `read`."""

    def padded(output: Output) -> Output:
        terms = {
            name: Consequent((*term.coefficients, *[0.0] * len(read)), term.offset)
            for name, term in output.variable.consequents.items()
            if term.coefficients
        }
        return replace(output, variable=replace(output.variable, terms={**output.variable.terms, **terms}))

    return _system(draft, [*inputs, *read], list(map(padded, outputs)))


def _in_stages(
    draft: Draft, inputs: list[Variable], groups: list[list[Output]], needs: dict[str, dict[str, None]]
) -> FuzzyTree:
    """An input that no rule reads goes to the first part, and a part with formulas takes all."""
    if len(groups) > MAX_PARTS:
        raise FuzzyctlError(f"line {draft.line}: a chain has at most {MAX_PARTS} stages, not {len(groups)}.")
    given = [output.variable for group in groups for output in group]
    used = {name for own in needs.values() for name in own}
    parts: list[FuzzySystem] = []
    for group in groups:
        names = {name for output in group for name in needs[output.variable.name]}
        has_formulas = any(term.coefficients for output in group for term in output.variable.consequents.values())
        own = [v for v in inputs if has_formulas or v.name in names or (v.name not in used and not parts)]
        parts.append(_stage(draft, own if names else inputs, [v for v in given if v.name in names], group))
    return FuzzyTree(parts, name=parts[0].name, input_names=[v.name for v in inputs], output_names=list(needs))


def assemble(draft: Draft) -> FuzzySystem:
    """The system that a draft describes: a tree, if its rules read the value of an output."""
    _check_variables(draft)
    inputs = [with_sets(draft, section) for section in draft.inputs]
    outputs = [read_output(draft, section, inputs) for section in draft.outputs]
    by_name = {output.variable.name: output for output in outputs}
    # fuzzylite reads an output's degrees so far, and not its value, so its rules need no stages.
    needs = _needs(draft, outputs) if draft.dialect == "iec" else {name: {} for name in by_name}
    groups = [group for stage in stages(needs) for group in _by_kind([by_name[name] for name in stage])]
    try:
        system = _system(draft, inputs, outputs) if len(groups) == 1 else _in_stages(draft, inputs, groups, needs)
    except NotYetConcludedError:
        _needs(draft, outputs)  # A circle is the better explanation.
        raise
    draft.warn(RuleFileWarning)
    return system


def are_chained(drafts: Sequence[Draft]) -> bool:
    """Whether each reads an output of another or gives it an input, or fuzzyctl wrote them as one tree."""
    if drafts[0].notes.tree:
        return True
    read = [{names_of(draft, section).real for section in draft.inputs} for draft in drafts]
    given = [{names_of(draft, section).real for section in draft.outputs} for draft in drafts]
    links = set().union(*read) & set().union(*given)
    return all((inputs | outputs) & links for inputs, outputs in zip(read, given, strict=True))


def chain(drafts: Sequence[Draft]) -> FuzzyTree:
    """The function blocks or engines of one file, joined by the names of their variables."""
    parts = [assemble(draft) for draft in drafts]
    with at(drafts[-1].line):
        return FuzzyTree(parts, **(drafts[0].notes.tree or TreeNotes()).model_dump())
