"""Write MATLAB's .fis format, so that fuzzylite reads it rightly too."""

import json
import re
from collections.abc import Sequence

import numpy as np

from fuzzyctl._notices import warn
from fuzzyctl.errors import ExportWarning, FuzzyctlError
from fuzzyctl.formats.languages._draft import FAR
from fuzzyctl.formats.languages._fis_reader import CURVED_LAG, REAL_NAME, SETTINGS, SILENT_RULES, has_curved_lag
from fuzzyctl.fuzzy import (
    Clause,
    Consequent,
    FuzzySet,
    FuzzySystem,
    FuzzyTree,
    IntervalConsequent,
    Rule,
    Sugeno,
    SugenoType2,
    Tsukamoto,
    Type2Set,
    Variable,
    type2,
)
from fuzzyctl.fuzzy.rules import DUALS, alternatives, group_hedges

_MATLAB_POINTS = 101
_MATLAB_OPERATORS = {"min", "prod", "max", "probor", "sum"}
_BY_SIZE = {"leftmost": "som", "rightmost": "lom"}  # the same, where no value is negative
_ONE_LAG = ("gaussmf", "gbellmf", "sigmf", "smf", "zmf")  # MATLAB takes no pair for these.
_BEYOND_MATLAB = ("rectmf", "concavemf", "cosinemf", "spikemf", "discretemf", "arcmf", "semiellipsemf")
# fuzzylite turns rules into sentences, in which these are keywords, hedges or functions.
_RESERVED = re.compile(
    r"if|is|then|and|or|with|not|any|very|somewhat|extremely|seldom|gt|ge|eq|neq|le|lt|min|max|a?(sin|cos|tan)h?|"
    r"atan2|ceil|floor|round|f?abs|exp|log(10|1p)?|sqrt|pow|fmod"
)


def _is_sugeno(system: FuzzySystem) -> bool:
    return isinstance(system, Sugeno | SugenoType2)


def _names(names: Sequence[str]) -> list[tuple[str, str]]:
    """For each name, what to write and a comment line (or nothing) that keeps the real one.

    fuzzylite drops all but letters, digits, _ and . from a name, which could make two names equal.
    """
    taken = set[str]()
    written = []
    for name in names:
        kept = re.sub(r"[^A-Za-z0-9_.]", "", name)
        plain = name
        if not kept or kept in taken or _RESERVED.fullmatch(kept) or not re.fullmatch(r"[\w.()*+ -]+", name, re.ASCII):
            plain = kept = re.sub(r"[^A-Za-z0-9_.]+", "_", name.replace("-", "m")).strip("_") or "name"
            while kept in taken or _RESERVED.fullmatch(kept):
                plain = kept = f"{kept}_{len(taken) + 1}"
        taken.add(kept)
        written.append((plain, "" if plain == name else f"{REAL_NAME}{json.dumps(name)}\n"))
    return written


def _list(values: Sequence[float]) -> str:
    return f"[{' '.join(repr(float(value)).removesuffix('.0') for value in values)}]"


def _term(term: FuzzySet | Consequent) -> str:
    if isinstance(term, Consequent):
        return f"'{'linear' if term.coefficients else 'constant'}',{_list([*term.coefficients, term.offset])}"
    if term.shape in ("linsmf", "linzmf"):  # Only recent MATLABs know these by name.
        return f"'trapmf',{_list([*term.params, FAR, FAR] if term.shape == 'linsmf' else [-FAR, -FAR, *term.params])}"
    return f"'{term.shape}',{_list(term.params)}"


def _lower_edge(term: FuzzySet | Consequent) -> str:
    """What follows the parameters of a set in a type-2 system."""
    if isinstance(term, IntervalConsequent):
        raise FuzzyctlError("a .fis has no conclusions that are intervals. Save it as .json or .c.")
    if isinstance(term, Consequent):
        return ""
    band = term if isinstance(term, Type2Set) else type2(term)
    if band.lower is not None:
        raise FuzzyctlError(
            "a .fis gives a lower edge only by its scale and lag, not as a set. Save it as .json or .c."
        )
    has_one_lag = band.shape in _ONE_LAG and band.lag[0] == band.lag[1]
    return f",{_list([band.scale])},{_list(band.lag[:1] if has_one_lag else band.lag)}"


def _indices(clauses: Sequence[Clause], places: dict[str, dict[str, int]], rule: object) -> str:
    found = dict.fromkeys(places, "0")
    for clause in clauses:
        hedge = {1.0: "", 0.5: ".05"}.get(clause.power, f".{round(10 * clause.power):02d}")
        if found[clause.variable] != "0" or round(clause.power, 1) != clause.power or clause.power >= 10:
            raise FuzzyctlError(f"a .fis cannot hold the rule '{rule}': one set for each variable, powers in tenths.")
        found[clause.variable] = f"{'-' * clause.negated}{places[clause.variable][clause.term]}{hedge}"
    return " ".join(found.values())


def _names_an_input_twice(clauses: Sequence[Clause]) -> bool:
    return len({clause.variable for clause in clauses}) < len(clauses)


def _as_rows(system: FuzzySystem, rule: Rule) -> list[Rule]:
    """Rules without parentheses that have exactly the effect of a rule."""
    if rule.is_flat and not (rule.connective == "or" and _names_an_input_twice(rule.clauses)):
        return [rule]
    hedges = group_hedges(rule)
    options = alternatives(rule)
    obeys_de_morgan = DUALS[system.and_method] == system.or_method
    if options is not None and (not hedges or (hedges == {"not"} and obeys_de_morgan)):
        clauses = [clause for option in options for clause in option]
        if len(options) == 1 or (len(options) == len(clauses) and not _names_an_input_twice(clauses)):
            return [Rule(tuple(clauses), rule.conclusions, "and" if len(options) == 1 else "or", rule.weight)]
        if system.or_method == "max" and all(system.methods(c.variable).aggregation == "max" for c in rule.conclusions):
            return [Rule(tuple(option), rule.conclusions, weight=rule.weight) for option in options]
    raise FuzzyctlError(
        f"a .fis cannot hold the rule '{rule}': it has no parentheses, only powers as hedges, and one set for each "
        "variable. Only under max for both 'or' and aggregation is a rule split. Save it as .json, .fll or .fcl."
    )


def _settings(system: FuzzySystem) -> dict[str, str]:
    """The operators, by the names of `SETTINGS`."""
    methods, *others = {system.methods(output.name) for output in system.outputs}
    if others or (_is_sugeno(system) and methods.aggregation != "sum"):
        raise FuzzyctlError(
            "a .fis has one set of operators for all outputs, and always sums Takagi-Sugeno rules. "
            "Save it as .json or .fcl."
        )
    if methods.defuzzifier == "first_mom":
        raise FuzzyctlError(
            'a .fis has no first_mom. Its "mom" differs where maxima lie apart: save replace(defuzzifier="mom"), '
            "or save it as .json, .fll or .fcl."
        )
    if methods.defuzzifier in _BY_SIZE:
        if min(output.range[0] for output in system.outputs) < 0:
            raise FuzzyctlError(
                f"a .fis has no {methods.defuzzifier} maximum on a range with negative values, as MATLAB's go by "
                "absolute value. Save it as .json, .fll or .fcl."
            )
        methods = methods._replace(defuzzifier=_BY_SIZE[methods.defuzzifier])
    return {"and_method": system.and_method, "or_method": system.or_method, **methods._asdict()}


def _has_singletons_off_grid(system: FuzzySystem) -> bool:
    for output, places in zip(system.outputs, system.singletons, strict=False):  # A Sugeno system has none.
        if not np.isin(places, np.linspace(*output.range, _MATLAB_POINTS)).all():
            return True
    return False


def _has_silent_rules(system: FuzzySystem) -> bool:
    """Whether a Sugeno rule is silent on an output. MATLAB has no way to leave it out of that output's average."""
    return _is_sugeno(system) and any(len(r.conclusions) < len(system.outputs) for r in system.rules)


def _losses(system: FuzzySystem) -> list[str]:
    sets = [term for variable in (*system.inputs, *system.outputs) for term in variable.sets.values()]
    shapes = {term.shape for term in sets}
    hedged = any(clause.power != 1 for rule in system.rules for clause in (*rule.clauses, *rule.conclusions))
    unusual = any(value not in _MATLAB_OPERATORS for name, value in _settings(system).items() if name != "defuzzifier")
    facts = {
        "MATLAB misses a singleton that lies between the 101 points of its grid": _has_singletons_off_grid(system),
        "inputs outside their range are not clamped in a .fis": system.outside == "clamp",
        "where no rule fires, a .fis gives the middle of the range": system.no_rule != "midpoint"
        or bool(system.defaults),
        CURVED_LAG: any(isinstance(term, Type2Set) and has_curved_lag(term) for term in sets),
        "a .fis does not record the resolution": bool(getattr(system, "resolution", None)),
        "MATLAB takes a rule that is silent on an output to conclude 0, and so can give other values "
        "(give each rule a conclusion for every output, or save a system for each output)": _has_silent_rules(system),
        "MATLAB does not know its shapes, powers or operators": hedged or unusual or bool(shapes & {*_BEYOND_MATLAB}),
    }
    return [fact for fact, holds in facts.items() if holds]


def to_fis(system: object) -> str:
    """The text of a .fis file. What the format cannot hold is refused, or stated in a warning and a comment."""
    if not isinstance(system, FuzzySystem):
        raise FuzzyctlError(
            f"a .fis holds only a fuzzy system, not the state, gains and limits of a {type(system).__name__}. "
            "Save it as .json, .c, .st, .m, .py or .fmu, or save just its rules: model.system, or --rules-only on the "
            "command line."
        )
    if isinstance(system, FuzzyTree):
        raise FuzzyctlError("a .fis holds one system, not a FuzzyTree. Save each of its parts, or it as .json or .fcl.")
    if isinstance(system, Tsukamoto):
        raise FuzzyctlError("MATLAB has no Tsukamoto outputs. Save the system as .json, .fll or .fcl.")
    inputs = list(system.inputs)
    settings = _settings(system)
    rules = [row for rule in system.rules for row in _as_rows(system, rule)]
    anything: tuple[Clause, ...] = ()
    if not all(rule.premises for rule in system.rules):  # Other programs need a premise in each rule.
        name = "all" + "_" * max(map(len, inputs[0].terms), default=0) * ("all" in inputs[0].terms)
        inputs[0] = inputs[0].with_term(name, FuzzySet("trapmf", (-FAR, -FAR, FAR, FAR)))
        anything = (Clause(inputs[0].name, name),)
    if losses := _losses(system):
        warn(f"{'; '.join(losses)}.", ExportWarning)
    ((title, comment),) = _names([system.name or "system"])
    lines = [f"% Note: {loss}." for loss in losses]
    if _has_silent_rules(system):
        lines.append(SILENT_RULES)
    lines += ["[System]", f"{comment}Name='{title}'"]
    lines += [
        f"Type='{'sugeno' if _is_sugeno(system) else 'mamdani'}'",
        f"Version={'3.0' if system.is_type2 else '2.0'}",
    ]
    lines += [f"NumInputs={len(inputs)}", f"NumOutputs={len(system.outputs)}", f"NumRules={len(rules)}"]
    lines += [f"{key}='{settings[name]}'" for key, name in SETTINGS.items()]
    if system.is_type2:
        lines.append("TypeReductionMethod='karnikmendel'")
    variables: list[Variable] = [*inputs, *system.outputs]
    for i, (variable, (name, comment)) in enumerate(zip(variables, _names([v.name for v in variables]), strict=True)):
        lines += ["", f"[Input{i + 1}]" if i < len(inputs) else f"[Output{i + 1 - len(inputs)}]"]
        lines += [f"{comment}Name='{name}'", f"Range={_list(variable.range)}", f"NumMFs={len(variable.terms)}"]
        named = zip(_names(list(variable.terms)), variable.terms.values(), strict=True)
        for k, ((label, note), term) in enumerate(named, 1):
            lines.append(f"{note}MF{k}='{label}':{_term(term)}{_lower_edge(term) if system.is_type2 else ''}")
    before, after = (
        {v.name: {t: k for k, t in enumerate(v.terms, 1)} for v in group} for group in (inputs, system.outputs)
    )
    lines += ["", "[Rules]"]
    for rule in rules:
        indices = f"{_indices(rule.clauses or anything, before, rule)}, {_indices(rule.conclusions, after, rule)}"
        lines.append(f"{indices} ({_list([rule.weight])[1:-1]}) : {1 if rule.connective == 'and' else 2}")
    return "\n".join(lines) + "\n"
