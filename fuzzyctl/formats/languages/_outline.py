"""A system in the terms of one dialect. What the dialect cannot hold is rewritten exactly, or refused."""

import math
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.formats.languages._draft import Notes
from fuzzyctl.formats.languages._terms import corners, through
from fuzzyctl.fuzzy import Clause, FuzzySet, FuzzySystem, Group, Methods, Rule, Variable, constant, gaussmf, sigmf
from fuzzyctl.fuzzy.rules import Premise

# The keywords, hedges and functions of either program
_RESERVED = re.compile(
    r"if|is|then|and|or|with|not|any|very|somewhat|extremely|seldom|gt|ge|eq|neq|le|lt|min|max|a?(sin|cos|tan)h?|"
    r"atan2|ceil|floor|round|f?abs|exp|ln|log(10|1p)?|sqrt|pow|fmod|inf|nan|term|rule|range|method|default|accu|act|"
    r"lock|enabled|real|nc|prod|[abn]?sum|probor|bdif|co[ag][sf]?|[lmr]m|(d|nip)(min|max)|hamacher|einstein|"
    r"trian|trape|gauss2?|gbell|d?sigm|cosine|singletons|function|"
    r"(end_)?(function_block|var(_input|_output)?|(de)?fuzzify|ruleblock|options?)",
    re.IGNORECASE,
)
_BY_SIZE = {"som": ("leftmost", "rightmost"), "lom": ("rightmost", "leftmost")}  # above 0, and below


class Outline(NamedTuple):
    """Variables and rules under names that other programs can read. `methods` and `defaults` go by output."""

    name: str
    inputs: list[Variable]
    outputs: list[Variable]
    rules: list[Rule]
    methods: dict[str, Methods]
    defaults: dict[str, float]
    notes: Notes


def identifiers(names: Iterable[str]) -> dict[str, str]:
    """For each name, one of ASCII letters, digits and _ that is no keyword and differs in more than letter case."""
    taken = set[str]()
    found = {}
    for name in names:
        plain = re.sub(r"\W+", "_", name, flags=re.ASCII)
        if not plain[:1].isalpha() or _RESERVED.fullmatch(plain):
            plain = f"n_{plain}"
        while plain.lower() in taken:
            plain = f"{plain}_{len(taken)}"
        taken.add(plain.lower())
        found[name] = plain
    return found


def _own_set(term: FuzzySet, clause: Clause) -> FuzzySet | None:
    """The set that a clause makes of a term, if it has a shape."""
    if clause.power != 1:
        is_possible = term.shape == "gaussmf" and not clause.negated
        return gaussmf(term.params[0] / math.sqrt(clause.power), term.params[1]) if is_possible else None
    if term.is_linear and term.knots.size > 1:
        return through((x, 1 - degree) for x, degree in corners(term))
    if term.shape in ("smf", "zmf") and term.knots.size > 1:
        return FuzzySet("zmf" if term.shape == "smf" else "smf", term.params)
    return sigmf(-term.params[0], term.params[1]) if term.shape == "sigmf" else None


def _with_own_sets(system: FuzzySystem, has_hedges: bool) -> tuple[dict[str, Variable], dict[Clause, Clause]]:
    """The variables with a further set for each clause that cannot be said, and what replaces those clauses.

    No dialect has our hedges in a conclusion: they change the set, and fuzzylite's change the strength.
    """
    variables = {v.name: v for v in (*system.inputs, *system.outputs)}
    replaced = dict[Clause, Clause]()
    powers = (c for rule in system.rules for c in rule.clauses if c.power != 1)
    unsaid = [c._replace(negated=False) for c in powers if not has_hedges or math.log2(c.power) % 1]
    unsaid += [c for rule in system.rules for c in rule.conclusions if not c.is_plain]
    for clause in dict.fromkeys(unsaid):
        variable = variables[clause.variable]
        if (term := _own_set(variable.sets[clause.term], clause)) is None:
            raise FuzzyctlError(f"it has no words or shape for '{clause}'")
        name = f"{'not_' if clause.negated else 'hedged_'}{clause.term}"
        while name in variable.terms:
            name += "_"
        variables[clause.variable] = variable.with_term(name, term)
        replaced[clause] = Clause(clause.variable, name)
    return variables, replaced


def _methods(system: FuzzySystem, output: Variable) -> Methods:
    methods = system.methods(output.name)
    if methods.defuzzifier not in _BY_SIZE:
        return methods
    if output.range[0] < 0 < output.range[1]:
        raise FuzzyctlError(f"it has no {methods.defuzzifier}, which goes by absolute value, on a range around 0")
    above, below = _BY_SIZE[methods.defuzzifier]
    return methods._replace(defuzzifier=above if output.range[0] >= 0 else below)


def _is_mean_of_singletons(system: FuzzySystem, output: Variable) -> bool:
    low, high = output.range
    if system.methods(output.name).defuzzifier != "centroid":
        return False
    return all(t.shape == "trimf" and low <= t.params[0] == t.params[-1] <= high for t in output.sets.values())


def _shares_conclusions(output: Variable, rules: list[Rule], n_inputs: int) -> bool:
    concluded = (c for rule in rules for c in rule.conclusions if c.variable == output.name)
    return max(Counter(output.consequents[c.term].row(n_inputs) for c in concluded).values(), default=0) > 1


def _notes(system: FuzzySystem, title: str, names: dict[str, str], terms: dict[str, dict[str, str]]) -> Notes:
    def changed(written: dict[str, str]) -> dict[str, str]:
        return {plain: real for real, plain in written.items() if plain != real}

    return Notes.model_validate(
        {
            "name": None if title == system.name else system.name,
            "no_rule": None if system.no_rule == "nan" else system.no_rule,
            "resolution": getattr(system, "resolution", None),
            "mean_of_all_maxima": [
                names[v.name] for v in system.outputs if system.methods(v.name).defuzzifier == "mom"
            ],
            "names": changed(names),
            "terms": {names[name]: own for name in names if (own := changed(terms[name]))},
        }
    )


def outline(system: FuzzySystem, has_hedges: bool) -> Outline:
    """`has_hedges` says whether the dialect knows "very" and "somewhat"."""
    variables, replaced = _with_own_sets(system, has_hedges)
    names = identifiers(variables)
    terms = {name: identifiers(v.terms) for name, v in variables.items()}

    def renamed(clause: Clause) -> Clause:
        if clause in replaced:
            clause = replaced[clause]
        elif (bare := clause._replace(negated=False)) in replaced:
            clause = replaced[bare]._replace(negated=clause.negated)
        return clause._replace(variable=names[clause.variable], term=terms[clause.variable][clause.term])

    def rewritten(premises: tuple[Premise, ...]) -> tuple[Premise, ...]:
        return tuple(
            replace(p, premises=rewritten(p.premises)) if isinstance(p, Group) else renamed(p) for p in premises
        )

    rules = [
        replace(rule, premises=rewritten(rule.premises), conclusions=tuple(map(renamed, rule.conclusions)))
        for rule in system.rules
    ]
    written = [
        Variable(names[name], v.range, {terms[name][label]: term for label, term in v.terms.items()})
        for name, v in variables.items()
    ]
    inputs = written[: len(system.inputs)]
    outputs = []
    methods = {}
    defaults = {}
    for real, output in zip(system.outputs, written[len(inputs) :], strict=True):
        own = _methods(system, real)
        if _is_mean_of_singletons(system, variables[real.name]):  # A grid would miss them.
            output = replace(output, terms={name: constant(term.params[0]) for name, term in output.sets.items()})
            own = own._replace(defuzzifier="wtaver")
        if output.consequents and not _shares_conclusions(output, rules, len(inputs)):
            own = own._replace(aggregation="sum")
        has_default = real.name in system.defaults or system.no_rule == "midpoint"
        methods[output.name] = own
        defaults[output.name] = system.fallback(real) if has_default else math.nan
        outputs.append(output)
    title = identifiers([system.name])[system.name] if system.name else "rules"
    return Outline(title, inputs, outputs, rules, methods, defaults, _notes(system, title, names, terms))
