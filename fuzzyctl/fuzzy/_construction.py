"""Check what a system is built from, and store it in its plain form: tuples, `Terms` and `Rule` objects."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

from fuzzyctl._checks import assign, choice, finite
from fuzzyctl.errors import FuzzyctlError, unknown
from fuzzyctl.fuzzy._layout import Methods
from fuzzyctl.fuzzy.interval.sets import IntervalConsequent, Type2Set
from fuzzyctl.fuzzy.rules import Rule
from fuzzyctl.fuzzy.sentences import parse_rule
from fuzzyctl.fuzzy.sets import Consequent, FuzzySet
from fuzzyctl.fuzzy.variables import MAX_VARIABLES, Terms, Variable

if TYPE_CHECKING:
    from fuzzyctl.fuzzy.system import FuzzySystem

MAX_RULES = 100_000
MAX_TERMS = 10_000
_QUOTED = 300  # characters of a rule in an error

_TermsByVariable = Mapping[str, dict[str, FuzzySet | Consequent]]


def check_output_settings(system: FuzzySystem) -> None:
    names = {output.name: None for output in system.outputs}
    keys = [k for k in Methods._fields if k in system.choices]
    for setting, given in (("defaults", system.defaults), ("per_output", system.per_output)):
        if not isinstance(given, Mapping):
            raise FuzzyctlError(f"{setting} must be a dict by the names of outputs, not {given!r}.")
        if strangers := [name for name in given if name not in names]:
            raise unknown(f"output in {setting},", strangers[0], names)
    for name, own in system.per_output.items():
        if not isinstance(own, Mapping):
            raise FuzzyctlError(f"per_output[{name!r}] must be a dict, like {{'defuzzifier': 'mom'}}.")
        for key, value in own.items():
            choice(f"value of {key}", value, system.choices[choice("setting of an output", key, keys)])
    assign(
        system,
        defaults=Terms({name: finite(f"the default of {name!r}", x) for name, x in system.defaults.items()}),
        per_output=Terms({name: Terms(own) for name, own in system.per_output.items() if own}),
    )


def check_variables(system: FuzzySystem, output_terms: type) -> None:
    for role, kind in (("inputs", FuzzySet), ("outputs", output_terms)):
        given = getattr(system, role)
        variables = (given,) if isinstance(given, Variable) else tuple(given)
        if not 0 < len(variables) <= MAX_VARIABLES or not all(isinstance(v, Variable) for v in variables):
            raise FuzzyctlError(f"{role} must be a list of 1 to {MAX_VARIABLES} Variable objects.")
        assign(system, **{role: variables})
        for variable in variables:
            if kind is FuzzySet and len(variable.terms) > MAX_TERMS:
                raise FuzzyctlError(f"{variable.name!r} has more than {MAX_TERMS} sets; use fewer.")
            for name, term in variable.terms.items():
                where = f"term {name!r} of {variable.name!r}"
                if not isinstance(term, kind):
                    wanted = "a fuzzy set" if kind is FuzzySet else "constant(...) or linear(...)"
                    raise FuzzyctlError(f"{where} must be {wanted} in a {type(system).__name__} system.")
                if isinstance(term, Type2Set) and not system.is_type2:
                    raise FuzzyctlError(f"{where} is a type-2 set; use MamdaniType2 or SugenoType2.")
                if isinstance(term, IntervalConsequent) and not system.is_type2:
                    raise FuzzyctlError(f"{where} is an interval; use SugenoType2.")
                if isinstance(term, Consequent) and len(term.coefficients) not in (0, len(system.inputs)):
                    raise FuzzyctlError(f"{where} needs {len(system.inputs)} coefficients, one per input.")
    for name, count in Counter(variable.name for variable in (*system.inputs, *system.outputs)).items():
        if count > 1:
            raise FuzzyctlError(f"two variables are named {name!r}; rename one.")


def read_rules(system: FuzzySystem, output_terms: type) -> None:
    given = system.rules
    if isinstance(given, str):
        given = [line.strip() for line in given.splitlines() if line.strip()]
    given = list(given)
    if not 0 < len(given) <= MAX_RULES:
        raise FuzzyctlError(f"a system needs 1 to {MAX_RULES} rules, not {len(given)}.")
    inputs = {variable.name: dict(variable.terms) for variable in system.inputs}
    outputs = {variable.name: dict(variable.terms) for variable in system.outputs}
    taken = {name for terms in outputs.values() for name in terms}
    rules = []
    for number, rule in enumerate(given, 1):
        label = f"f{number}"
        while label in taken:
            label += "_"
        try:
            rules.append(_read_rule(rule, label, inputs, outputs, output_terms is Consequent))
        except FuzzyctlError as error:
            raise FuzzyctlError(f"rule {number}, '{str(rule)[:_QUOTED]}': {error}") from None
    assign(system, rules=tuple(rules), outputs=tuple(replace(v, terms=outputs[v.name]) for v in system.outputs))


def _read_rule(
    given: Rule | str, label: str, inputs: _TermsByVariable, outputs: _TermsByVariable, sugeno: bool
) -> Rule:
    """Check one rule. Its formulas become terms of `outputs`, under `label`."""
    rule, formulas = (given, {}) if isinstance(given, Rule) else parse_rule(str(given), inputs, label)
    if formulas and not sugeno:
        raise FuzzyctlError("a Mamdani rule concludes 'output is term'; formulas need a Sugeno system.")
    if sugeno and not all(clause.is_plain for clause in rule.conclusions):
        raise FuzzyctlError("a Takagi-Sugeno conclusion is a number and cannot be negated or raised to a power.")
    if len({clause.variable for clause in rule.conclusions}) < len(rule.conclusions):
        raise FuzzyctlError("it names one output twice; write two rules.")
    for output in formulas.keys() & outputs.keys():
        outputs[output][label] = formulas[output]
    for role, clauses, known in (("input", rule.clauses, inputs), ("output", rule.conclusions, outputs)):
        for clause in clauses:
            if clause.variable not in known:
                raise unknown(role, clause.variable, known)
            if clause.term not in known[clause.variable]:
                raise unknown(f"term of {clause.variable},", clause.term, known[clause.variable])
    return rule
