"""The structure of a model as the page's forms show it: variables, terms, rules, operators and gains."""

from collections.abc import Sequence

from fuzzyctl.explore._edits import Design
from fuzzyctl.explore._fields import Field, at, fields_of, gains_of
from fuzzyctl.explore._glossary import SETTINGS, SHAPE_NAMES
from fuzzyctl.explore._kinds import KINDS, concludes_numbers, shapes_for
from fuzzyctl.explore._models import (
    WIRING,
    Model,
    Side,
    holds_its_system,
    law_of,
    rules_of,
    system_of,
    variables_of,
    wires_of,
)
from fuzzyctl.explore._rule_view import MOST_CURVES, close_span, conclusion_curves, sets_of
from fuzzyctl.explore._shapes import Span, can_spread, is_even, shape_of
from fuzzyctl.explore._shared_knots import Knot, partners
from fuzzyctl.fuzzy import Clause, FuzzySystem, Methods, Rule, Variable
from fuzzyctl.fuzzy.rules import POWERS, quote
from fuzzyctl.loop import Controller, FuzzyController

Plain = dict[str, object]


def _namesake(variable: Variable, original: Model) -> Variable | None:
    """The same variable in the file. One that was renamed is known by its range and the names of its terms."""
    system = system_of(original)
    known = variables_of(system) if system else []
    named = [own for own in known if own.name == variable.name]
    alike = (own for own in known if own.range == variable.range and own.terms.keys() == variable.terms.keys())
    return named[0] if named else next(alike, None)


def zoomed_span(variable: Variable, original: Model) -> Span:
    """It is the original's, so that an axis stands still while a knot moves."""
    namesake = _namesake(variable, original)
    return close_span(namesake) if namesake and namesake.range == variable.range else variable.range


def _span_of_output(output: Variable, original: Model) -> Span:
    """Its range, and the file's constants, which may lie beyond that."""
    terms = (_namesake(output, original) or output).consequents.values()
    places = [*output.range, *(term.offset for term in terms if not any(term.coefficients))]
    return min(places), max(places)


def _variable(variable: Variable, side: Side, system: FuzzySystem, original: Model) -> Plain:
    return {
        "name": variable.name,
        "word": quote(variable.name),
        "range": variable.range,
        "close_span": zoomed_span(variable, original) if side == "inputs" else variable.range,
        "terms": list(variable.terms),
        "term_words": [quote(name) for name in variable.terms],
        "default": system.defaults.get(variable.name),
        "methods": dict(system.per_output.get(variable.name, {})),
    }


def _grid_axes(system: FuzzySystem, rules: Sequence[Rule]) -> list[int]:
    """The places of the two inputs that have sets, or else of the two that the rules ask about; or none."""
    asked = {clause.variable for rule in rules for clause in rule.clauses}
    with_sets = [place for place, own in enumerate(system.inputs) if own.terms]
    in_rules = [place for place in with_sets if system.inputs[place].name in asked]
    return next((places for places in (with_sets, in_rules) if len(places) == 2), [])


def _hedges(clause: Clause) -> str:
    power = {power: word for word, power in POWERS.items()}.get(clause.power, f"(to the power {clause.power:g})")
    return " ".join(["not"] * clause.negated + [power] * (clause.power != 1))


def _rules(system: FuzzySystem) -> Plain:
    """A rule has, for each output, the place of its term and its hedges; and its `cell`, if the grid has one for it."""
    rules = rules_of(system)
    axes = _grid_axes(system, rules)
    places = {own.name: {name: place for place, name in enumerate(own.terms)} for own in variables_of(system)}
    across = [system.inputs[place].name for place in axes]
    listed = []
    for rule in rules:
        concluded = {clause.variable: clause for clause in rule.conclusions}
        clauses = [concluded.get(output.name) for output in system.outputs]
        cell = None
        if across and rule.is_conjunction and len(rule.premises) == len(across):
            asked = {clause.variable: clause.term for clause in rule.clauses}
            cell = [places[name][asked[name]] for name in across] if len(asked) == len(across) else None
        listed.append(
            {
                "condition": rule.condition,
                "terms": [clause and places[clause.variable][clause.term] for clause in clauses],
                "hedges": [_hedges(clause) if clause and not clause.is_plain else "" for clause in clauses],
                "weight": rule.weight,
                "cell": cell,
            }
        )
    return {"rules": listed, "grid": axes}


def _system(system: FuzzySystem, model: Model, original: Model) -> Plain:
    law = law_of(model)
    outline: Plain = {
        "kind": type(system).__name__,
        "kinds": list(KINDS),
        "name": system.name,
        "is_editable": holds_its_system(model),
        "can_unlock": hasattr(law, "to_fuzzy"),
        "concludes_numbers": concludes_numbers(type(system)),
        "has_resolution": hasattr(system, "resolution"),
        "resolution": getattr(system, "resolution", None),
        "settings": [
            {
                "name": name,
                "title": title,
                "meaning": meaning,
                "value": getattr(system, name),
                "choices": system.choices[name],
                "is_per_output": name in Methods._fields,
            }
            for name, (title, meaning) in SETTINGS.items()
            if name in system.choices
        ],
    }
    for side, (wires, _) in WIRING.items():
        variables = [_variable(own, side, system, original) for own in getattr(system, side)]
        if isinstance(law, FuzzyController):
            for variable, wire in zip(variables, getattr(law, wires), strict=True):
                variable |= {"wire": wire, "wires": wires_of(model, side)}
        outline[side] = variables
    return outline | _rules(system)


def _beside(fields: Sequence[Field], originals: Sequence[Field]) -> list[Plain]:
    """With the `original` value of each, where the file has that field.

    A step that goes by the size of the value is the original's too, so that stepping can pass through 0.
    """
    firsts = {(field.keys, field.label): field for field in originals}
    listed = []
    for field in fields:
        first = firsts.get((field.keys, field.label))
        step = first.step if first and not field.handle else field.step
        handle = field.handle._asdict() if field.handle else None
        listed.append(vars(field) | {"step": step, "handle": handle, "original": first.value if first else None})
    return listed


def outline_of(model: Model, original: Model) -> Plain:
    """All but the numbers of the terms, which `terms_of` gives for one variable at a time."""
    system = system_of(model)
    gains, originals = (gains_of(own) if isinstance(own, Controller) else [] for own in (model, original))
    return {
        "kind": type(model).__name__,
        "gains": _beside(gains, originals),
        "system": system and _system(system, model, original),
    }


def terms_of(design: Design, original: Model, place: int, *, is_zoomed: bool, lists_all: bool) -> Plain:
    """The fields and the chart of one variable's terms: the first few, unless the user `lists_all`."""
    system = design.system
    variable = at(variables_of(system), place)
    side: Side = "inputs" if place < len(system.inputs) else "outputs"
    span = zoomed_span(variable, original) if is_zoomed else variable.range
    if side == "outputs":
        span = _span_of_output(variable, original)
    namesake = _namesake(variable, original)
    before = namesake.terms if namesake else {}
    first = system_of(original)
    names = list(variable.terms)
    listed = names if lists_all else names[:MOST_CURVES]
    terms = []
    for index, name in enumerate(listed):
        term = variable.terms[name]
        own = fields_of(term, span, system.inputs)
        originals = []
        if first and name in before and shape_of(before[name]) == shape_of(term):
            originals = own if before[name] is term else fields_of(before[name], span, first.inputs)
        fields = _beside(own, originals)
        for parameter, field in enumerate(fields):
            sharing = partners(design.shared[place], Knot(index, parameter))
            field["shared_with"] = list(dict.fromkeys(names[knot.term] for knot in sharing))
        terms.append({"name": name, "shape": shape_of(term), "fields": fields})
    shapes = shapes_for(type(system), side)
    return {
        "terms": terms,
        "shapes": {shape: SHAPE_NAMES.get(shape, shape) for shape in shapes},
        "is_even": len(names) <= MOST_CURVES and is_even(variable),
        "can_spread": can_spread(variable),
        "span": span,
        "curves": sets_of(variable, span, listed) or conclusion_curves(variable, None, listed),
    }
