"""Write FLL, and FCL in the dialects of fuzzylite and of jFuzzyLogic, neither of which reads the other's."""

import json
import math
from collections.abc import Callable, Iterable
from dataclasses import replace

from fuzzyctl._checks import choice
from fuzzyctl._notices import warn
from fuzzyctl.errors import ExportWarning, FuzzyctlError
from fuzzyctl.formats.languages._draft import NOTE, TreeNotes
from fuzzyctl.formats.languages._outline import Outline, outline
from fuzzyctl.formats.languages._rule_writer import fuzzylite_sentences, jfuzzylogic_sentence
from fuzzyctl.formats.languages._terms import fuzzylite_text, jfuzzylogic_text, number, through
from fuzzyctl.formats.languages._variables import WEIGHTED
from fuzzyctl.formats.languages._words import PARTNERS, WORDS
from fuzzyctl.fuzzy import Clause, FuzzySystem, FuzzyTree, Rule, Tsukamoto, Variable
from fuzzyctl.fuzzy.rules import DUALS

_RESOLUTION = 1000  # points of fuzzylite's grid
_ALWAYS = "n_always"  # a set that is 1 everywhere

Writer = Callable[[FuzzySystem], tuple[Outline, list[str]]]


def _indented(lines: Iterable[str]) -> list[str]:
    return [f"  {line}" for line in lines]


def _blocks(plan: Outline, with_aggregation: bool) -> dict[tuple[str, str], list[Rule]]:
    """The rules by implication and aggregation, as far as these belong to a block. An average has no implication."""
    blocks: dict[tuple[str, str], list[Rule]] = {}
    for rule in plan.rules:
        parts: dict[tuple[str, str], list[Clause]] = {}
        for clause in rule.conclusions:
            own = plan.methods[clause.variable]
            parts.setdefault((own.implication, own.aggregation if with_aggregation else ""), []).append(clause)
        for key, conclusions in parts.items():
            blocks.setdefault(key, []).append(replace(rule, conclusions=tuple(conclusions)))
    return blocks


def _for_fuzzylite(system: FuzzySystem) -> tuple[Outline, list[tuple[str, list[str]]]]:
    """The outline, and the implication and sentences of each block."""
    plan = outline(system, has_hedges=True)
    obeys_de_morgan = DUALS[system.and_method] == system.or_method
    for name, methods in plan.methods.items():
        if methods.defuzzifier in WEIGHTED and methods.aggregation != "sum":
            raise FuzzyctlError(
                f"it sums the rules that conclude one value of {name!r}, not their {methods.aggregation}"
            )
    return plan, [
        (
            implication,
            [text for rule in rules for text in fuzzylite_sentences(rule, plan.inputs[0].name, obeys_de_morgan)],
        )
        for (implication, _), rules in _blocks(plan, with_aggregation=False).items()
    ]


def _fll(system: FuzzySystem) -> tuple[Outline, list[str]]:
    plan, blocks = _for_fuzzylite(system)
    lines = [f"Engine: {plan.name}"]
    for variable in (*plan.inputs, *plan.outputs):
        own = plan.methods.get(variable.name)
        body = ["enabled: true", f"range: {' '.join(map(number, variable.range))}"]
        body.append(f"lock-range: {'true' if system.outside == 'clamp' and not own else 'false'}")
        if own:
            is_weighted = own.defuzzifier in WEIGHTED
            average = "Tsukamoto" if isinstance(system, Tsukamoto) else "TakagiSugeno"
            detail = average if is_weighted else plan.notes.resolution or _RESOLUTION
            body.append(f"aggregation: {'none' if is_weighted else WORDS[own.aggregation].fll}")
            body.append(f"defuzzifier: {WORDS[own.defuzzifier].fll} {detail}")
            body += [f"default: {number(plan.defaults[variable.name])}", "lock-previous: false"]
        body += [f"term: {name} {fuzzylite_text(term, is_fll=True)}" for name, term in variable.terms.items()]
        lines += [f"{'Output' if own else 'Input'}Variable: {variable.name}", *_indented(body)]
    for count, (implication, sentences) in enumerate(blocks, 1):
        body = ["enabled: true", f"conjunction: {WORDS[system.and_method].fll}"]
        body += [f"disjunction: {WORDS[system.or_method].fll}", f"implication: {WORDS[implication].fll}"]
        body += ["activation: General", *(f"rule: {text}" for text in sentences)]
        lines += [f"RuleBlock: block{count}", *_indented(body)]
    return plan, lines


def _section(keyword: str, name: str, body: Iterable[str]) -> list[str]:
    return ["", f"{keyword} {name}".rstrip(), *_indented(body), f"END_{keyword.partition('_')[0]}"]


def _range(variable: Variable) -> str:
    return f"RANGE := ({' .. '.join(map(number, variable.range))});"


def _function_block(system: FuzzySystem, plan: Outline, sections: list[str]) -> tuple[Outline, list[str]]:
    notes = plan.notes.model_copy(update={"outside": "clamp"}) if system.outside == "clamp" else plan.notes
    return plan._replace(notes=notes), [f"FUNCTION_BLOCK {plan.name}", *sections, "", "END_FUNCTION_BLOCK"]


def _fuzzylite_fcl(system: FuzzySystem) -> tuple[Outline, list[str]]:
    plan, blocks = _for_fuzzylite(system)
    lines = _section("VAR_INPUT", "", (f"{variable.name}: REAL;" for variable in plan.inputs))
    lines += _section("VAR_OUTPUT", "", (f"{variable.name}: REAL;" for variable in plan.outputs))
    for variable in (*plan.inputs, *plan.outputs):
        body = [_range(variable)]
        body += [f"TERM {name} := {fuzzylite_text(term, is_fll=False)};" for name, term in variable.terms.items()]
        if own := plan.methods.get(variable.name):
            body.append(f"METHOD : {WORDS[own.defuzzifier].fcl};")
            if own.defuzzifier not in WEIGHTED:
                body.append(f"ACCU : {WORDS[own.aggregation].fcl};")
            body.append(f"DEFAULT := {number(plan.defaults[variable.name])};")
        lines += _section("DEFUZZIFY" if own else "FUZZIFY", variable.name, body)
    for count, (implication, sentences) in enumerate(blocks, 1):
        operators = {"AND": system.and_method, "OR": system.or_method, "ACT": implication}
        body = [f"{key} : {WORDS[operator].fcl};" for key, operator in operators.items()]
        lines += _section(
            "RULEBLOCK", f"block{count}", [*body, *(f"RULE {i} : {s}" for i, s in enumerate(sentences, 1))]
        )
    return _function_block(system, plan, lines)


def _iec_word(ours: str, valid: Iterable[str] = WORDS) -> str:
    if ours not in valid or not WORDS[ours].iec:
        raise FuzzyctlError(f"it has no {ours} in that place")
    return WORDS[ours].iec


def _iec_connective(system: FuzzySystem) -> str:
    """Either of jFuzzyLogic's AND and OR sets the other."""
    used = set[str]()
    for rule in system.rules:
        rule.fold(lambda _: None, lambda word, parts: used.update([word] if len(parts) > 1 else []), lambda *_: None)
    if used == {"or"}:
        return f"OR : {_iec_word(system.or_method)};"
    if "or" in used and (DUALS | PARTNERS)[system.and_method] != system.or_method:
        raise FuzzyctlError(f"it cannot pair {system.and_method} with {system.or_method}")
    return f"AND : {_iec_word(system.and_method)};"


def _jfuzzylogic_fcl(system: FuzzySystem) -> tuple[Outline, list[str]]:
    if isinstance(system, Tsukamoto):
        raise FuzzyctlError("it has no Tsukamoto outputs")
    plan = outline(system, has_hedges=False)
    first = plan.inputs[0]
    names = [variable.name for variable in plan.inputs]
    always = _ALWAYS
    while always.lower() in map(str.lower, first.terms):
        always += "_"
    if not all(rule.premises for rule in plan.rules):
        first = first.with_term(always, through((end, 1.0) for end in first.range))
    lines = _section("VAR_INPUT", "", (f"{variable.name} : REAL; {_range(variable)}" for variable in plan.inputs))
    lines += _section("VAR_OUTPUT", "", (f"{variable.name} : REAL;" for variable in plan.outputs))
    for variable in (first, *plan.inputs[1:], *plan.outputs):
        body = [f"TERM {name} := {jfuzzylogic_text(term, names)};" for name, term in variable.terms.items()]
        if own := plan.methods.get(variable.name):
            has_formulas = any(any(getattr(term, "coefficients", ())) for term in variable.terms.values())
            method = _iec_word(own.defuzzifier)
            body.append(f"METHOD : {'COGF' if has_formulas else method};")
            if not math.isnan(plan.defaults[variable.name]):
                body.append(f"DEFAULT := {number(plan.defaults[variable.name])};")
            body.append(_range(variable))
        lines += _section("DEFUZZIFY" if own else "FUZZIFY", variable.name, body)
    for count, ((implication, aggregation), rules) in enumerate(_blocks(plan, with_aggregation=True).items(), 1):
        accumulation = "PROBOR" if aggregation == "probor" else _iec_word(aggregation, ("max", "sum", "bounded_sum"))
        body = [_iec_connective(system), f"ACT : {_iec_word(implication, ('min', 'prod'))};", f"ACCU : {accumulation};"]
        sentences = (jfuzzylogic_sentence(rule, Clause(first.name, always)) for rule in rules)
        lines += _section(
            "RULEBLOCK", f"block{count}", [*body, *(f"RULE {i} : {s};" for i, s in enumerate(sentences, 1))]
        )
    return _function_block(system, plan._replace(notes=plan.notes.model_copy(update={"mean_of_all_maxima": []})), lines)


def _losses(system: FuzzySystem, plan: Outline) -> list[str]:
    """What only fuzzyctl reads back."""
    on_grids = [
        places
        for places, own in zip(system.singletons, plan.methods.values(), strict=False)
        if own.defuzzifier not in WEIGHTED
    ]
    facts = {
        "other programs do not clamp an input of an FCL file to its range": plan.notes.outside is not None,
        "where no rule fires, other programs give NaN and no error": system.no_rule == "error",
        "where maxima lie apart, fuzzylite takes the mean of only the first": bool(plan.notes.mean_of_all_maxima),
        "other programs sum over a grid of their own": plan.notes.resolution is not None,
        "other programs miss a singleton that lies between the points of their grid": any(on_grids),
    }
    return [fact for fact, holds in facts.items() if holds]


def _write(
    system: object, writers: dict[str, Writer], comment: str, tree: FuzzyTree | None = None, place: int = 0
) -> str:
    """With the first of some writers that can. The system may be the function block at a `place` of a `tree`."""
    if not isinstance(system, FuzzySystem):
        raise FuzzyctlError(
            f"this format holds only a fuzzy system, not the state, gains and limits of a {type(system).__name__}. "
            "Save it as .json, .c, .st, .m, .py or .fmu, or save just its rules: model.system, or --rules-only on the "
            "command line."
        )
    if system.is_type2:
        raise FuzzyctlError("this format has no type-2 sets. Save the system as .json, .fis or .c.")
    refusals = []
    for language, writer in writers.items():
        try:
            plan, lines = writer(system)
        except FuzzyctlError as error:
            refusals.append(f"{language} cannot hold this system: {error}.")
            continue
        if tree:
            own = TreeNotes(name=tree.name, input_names=(*tree.input_names,), output_names=(*tree.output_names,))
            plan = plan._replace(
                notes=plan.notes.model_copy(update={"name": system.name, "tree": None if place else own})
            )
            lines[0] += f"_{place + 1}"
        if losses := _losses(system, plan):
            warn(f"{'; '.join(losses)}.", ExportWarning)
        head = [f"{language}, written by fuzzyctl.", *(f"Note: {loss}." for loss in losses)]
        if notes := plan.notes.model_dump(exclude_defaults=True):
            head.append(NOTE + json.dumps(notes))
        return "\n".join([*(f"{comment} {line}" for line in head), *lines, ""])
    raise FuzzyctlError(f"{' '.join(refusals)} Save it as .json.")


def to_fll(system: object) -> str:
    """The text of a .fll file."""
    if isinstance(system, FuzzyTree):
        raise FuzzyctlError(
            "FLL cannot hold a FuzzyTree: its premises read an output's degrees, and never its value. "
            "Save it as .fcl or .json, or save each of its parts."
        )
    return _write(system, {"FLL": _fll}, "#")


def to_fcl(system: object, dialect: str | None = None) -> str:
    """The text of a .fcl file. By default the dialect is fuzzylite's, unless only jFuzzyLogic's holds the system."""
    writers: dict[str, Writer] = {"fuzzylite": _fuzzylite_fcl, "jfuzzylogic": _jfuzzylogic_fcl}
    chosen = list(writers) if dialect is None else [choice("dialect", str(dialect).lower(), writers)]
    usable = {f"FCL in the dialect {name!r}": writers[name] for name in chosen}
    if not isinstance(system, FuzzyTree):
        return _write(system, usable, "//")
    blocks = [_write(part, usable, "//", system, place) for place, part in enumerate(system.parts)]
    loss = "other programs do not pass one function block's outputs to the next; their caller must."
    warn(loss, ExportWarning)
    return f"// Note: {loss}\n" + "\n".join(blocks)
