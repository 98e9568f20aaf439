"""Each edit that the page can make. It gives a new model, which checks itself, or is refused and changes nothing.

Variables, terms and rules go by their places, from 0; the outputs are counted after the inputs.
"""

import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Annotated, NamedTuple

from pydantic import Field as Constraint

from fuzzyctl._checks import choice
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.explore._fields import MAX_RULES, at, fields_of, gains_of, read_number, typed_numbers, with_numbers
from fuzzyctl.explore._kinds import KINDS, UNIT, converted, new_variable, shapes_for, term_at
from fuzzyctl.explore._models import (
    WIRING,
    Model,
    Side,
    law_of,
    next_name,
    rules_of,
    system_of,
    unused,
    variables_of,
    with_law,
    with_rules,
    with_system,
)
from fuzzyctl.explore._shapes import Term, corners_of, in_place_of, peaked, places_of, shaped, spread
from fuzzyctl.explore._shared_knots import Groups, Knot, after_moving, carried_over, coinciding, partners
from fuzzyctl.formats.validation import Table, validated
from fuzzyctl.fuzzy import Clause, Consequent, FuzzySet, FuzzySystem, Group, IntervalConsequent, Rule, Variable
from fuzzyctl.fuzzy.rules import Premise
from fuzzyctl.fuzzy.sentences import SentenceReader
from fuzzyctl.loop import Controller, FuzzyController

MAX_NAME = 200  #: characters
MAX_SENTENCE = 10_000

_TIE = 0.5 + 1e-9  # rounds a half up, whatever its rounding error

Sentence = Annotated[str, Constraint(max_length=MAX_SENTENCE)]


class Design(NamedTuple):
    """A model, and for each variable of its rules the corners that move together."""

    model: Model
    shared: tuple[Groups, ...]

    @classmethod
    def of(cls, model: Model) -> "Design":
        """As it was laid out."""
        system = system_of(model)
        return cls(model, tuple(map(coinciding, variables_of(system))) if system else ())

    @property
    def system(self) -> FuzzySystem:
        """Its rules, which it must have."""
        if (system := system_of(self.model)) is None:
            raise FuzzyctlError("this controller has no rules.")
        return system

    def with_model(self, model: Model) -> "Design":
        """With the same corners shared, as far as they are still there."""
        system = system_of(model)
        return Design(model, carried_over(self.shared, self.system, system) if system else ())


class Edit(Table):
    """What the page sends, without the `kind` that chose the class."""

    def applied(self, design: Design) -> Design:
        """The design after it."""
        return design.with_model(with_system(design.model, self.system_after(design.system)))

    def system_after(self, system: FuzzySystem) -> FuzzySystem:
        """All that an edit of the rules alone has to give."""
        raise NotImplementedError


def _new_name(text: str, taken: Sequence[str], what: str) -> str:
    name = text.strip()
    if not name or len(name) > MAX_NAME or not name.isprintable():
        raise FuzzyctlError(f"a name has 1 to {MAX_NAME} printable characters.")
    if name in taken:
        raise FuzzyctlError(f"another {what} is named {name!r}.")
    return name


def _mapped(premises: Sequence[Premise], change: Callable[[Clause], Clause | None]) -> tuple[Premise, ...]:
    """With each clause changed, or dropped. A group that is left empty goes too."""
    kept: list[Premise] = []
    for premise in premises:
        if isinstance(premise, Group):
            if inner := _mapped(premise.premises, change):
                kept.append(replace(premise, premises=inner))
        elif clause := change(premise):
            kept.append(clause)
    return tuple(kept)


def _rewritten(rules: Sequence[Rule], change: Callable[[Clause], Clause | None]) -> list[Rule]:
    """Without the rules that lose all their premises, or all their conclusions."""
    kept = []
    for rule in rules:
        premises = _mapped(rule.premises, change)
        conclusions = tuple(filter(None, map(change, rule.conclusions)))
        if conclusions and (premises or not rule.premises):
            kept.append(replace(rule, premises=premises, conclusions=conclusions))
    return kept


def _with_coefficients(
    outputs: Sequence[Variable], change: Callable[[Sequence[float]], Sequence[float]]
) -> list[Variable]:
    """For a system that gains or loses an input."""

    def changed(term: Consequent) -> Consequent:
        coefficients = tuple(change(term.coefficients)) if term.coefficients else ()
        if isinstance(term, IntervalConsequent):
            return IntervalConsequent(coefficients, term.offset, changed(term.width))
        return Consequent(coefficients, term.offset)

    return [
        replace(own, terms={**own.terms, **{name: changed(term) for name, term in own.consequents.items()}})
        for own in outputs
    ]


class SetGains(Edit):
    """`texts` go by the places of the controller's fields."""

    texts: dict[int, str]

    def applied(self, design: Design) -> Design:
        model = design.model
        fields = gains_of(model) if isinstance(model, Controller) else []
        return design.with_model(with_numbers(model, typed_numbers(fields, self.texts)))


class Unlock(Edit):
    """A controller that computes its rules becomes the `FuzzyController` that holds them."""

    def applied(self, design: Design) -> Design:
        if (to_fuzzy := getattr(law_of(design.model), "to_fuzzy", None)) is None:
            raise FuzzyctlError("this controller has no form whose rules can be edited.")
        return Design.of(with_law(design.model, lambda _: to_fuzzy()))


class Convert(Edit):
    """To another kind of system."""

    to: str

    def system_after(self, system: FuzzySystem) -> FuzzySystem:
        return converted(system, KINDS[choice("kind of system", self.to, KINDS)])


class SetSetting(Edit):
    """An operator of the system, its name, or the resolution of its defuzzifier."""

    name: str
    text: str

    def system_after(self, system: FuzzySystem) -> FuzzySystem:
        text = self.text.strip()
        known = [*system.choices, "name", *(["resolution"] if hasattr(system, "resolution") else [])]
        if choice("setting", self.name, known) == "resolution":
            if text and not (text.isascii() and text.isdigit() and len(text) < MAX_NAME):
                raise FuzzyctlError(f"give a whole number of points, or nothing for the exact value; not {text!r}.")
            return system.replace(resolution=int(text) if text else None)
        return system.replace(**{self.name: text and _new_name(text, (), "system")})


class AddVariable(Edit):
    """It gets three terms and a free name."""

    side: Side

    def applied(self, design: Design) -> Design:
        system = design.system
        span = UNIT if isinstance(design.model, FuzzySystem) else (-1.0, 1.0)
        added = new_variable(next_name(design.model, system, self.side), span, type(system), self.side)
        if self.side == "outputs":
            grown = system.replace(outputs=[*system.outputs, added])
        else:
            outputs = _with_coefficients(system.outputs, lambda coefficients: [*coefficients, 0.0])
            grown = system.replace(inputs=[*system.inputs, added], outputs=outputs)
        return design.with_model(with_system(design.model, grown))


class _OfVariable(Edit):
    variable: int

    def _own(self, system: FuzzySystem) -> Variable:
        return at(variables_of(system), self.variable)

    def _side(self, system: FuzzySystem) -> Side:
        return "inputs" if self.variable < len(system.inputs) else "outputs"

    def _output(self, system: FuzzySystem) -> Variable:
        return at(system.outputs, self.variable - len(system.inputs))

    def _with(self, system: FuzzySystem, changed: Variable, rules: Sequence[Rule] | None = None) -> FuzzySystem:
        side = self._side(system)
        variables = [changed if own.name == changed.name else own for own in getattr(system, side)]
        kept = rules_of(system) if rules is None else rules
        return (
            with_rules(system, kept, inputs=variables)
            if side == "inputs"
            else with_rules(system, kept, outputs=variables)
        )


class RenameVariable(_OfVariable):
    """Its rules follow."""

    name: str

    def system_after(self, system: FuzzySystem) -> FuzzySystem:
        own = self._own(system)
        others = [other.name for other in variables_of(system) if other is not own]
        return system.renamed({own.name: _new_name(self.name, others, "variable")})


class DeleteVariable(_OfVariable):
    """Rules lose their clauses on it, and go if those were all their premises or conclusions."""

    def system_after(self, system: FuzzySystem) -> FuzzySystem:
        own = self._own(system)
        side = self._side(system)
        kept = [other for other in getattr(system, side) if other is not own]
        if not kept:
            raise FuzzyctlError(f"a system needs at least one {side.removesuffix('s')}; add another first.")
        rules = _rewritten(rules_of(system), lambda clause: None if clause.variable == own.name else clause)
        if side == "inputs":
            place = self.variable
            outputs = _with_coefficients(system.outputs, lambda old: [*old[:place], *old[place + 1 :]])
            return with_rules(system, rules, inputs=kept, outputs=outputs)
        defaults, per_output = (_without(settings, own.name) for settings in (system.defaults, system.per_output))
        return with_rules(system, rules, outputs=kept, defaults=defaults, per_output=per_output)


def _without(settings: Mapping[str, object], name: str) -> dict[str, object]:
    return {key: value for key, value in settings.items() if key != name}


class SetRange(_OfVariable):
    """`texts` has the low end at 0, the high end at 1, or both. The terms stay, unless they are `spread` over it."""

    texts: dict[int, str]
    spread: bool = False

    def system_after(self, system: FuzzySystem) -> FuzzySystem:
        own = self._own(system)
        ends = enumerate(zip(("the low end", "the high end"), own.range, strict=True))
        low, high = (read_number(label, self.texts[i]) if i in self.texts else end for i, (label, end) in ends)
        if not low < high:
            raise FuzzyctlError(f"the low end, {low:g}, must be below the high end, {high:g}.")
        return self._with(system, spread(own, (low, high)) if self.spread else replace(own, range=(low, high)))


class SetDefault(_OfVariable):
    """The value of an output where no rule fires. With no text it has none."""

    text: str

    def system_after(self, system: FuzzySystem) -> FuzzySystem:
        name = self._output(system).name
        own = {name: read_number("the default", self.text)} if self.text.strip() else {}
        return system.replace(defaults=_without(system.defaults, name) | own)


class SetOutputMethod(_OfVariable):
    """An output's own operator. With no text it has the system's."""

    name: str
    text: str

    def system_after(self, system: FuzzySystem) -> FuzzySystem:
        output = self._output(system).name
        own = _without(system.per_output.get(output, {}), self.name) | ({self.name: self.text} if self.text else {})
        return system.replace(per_output={**system.per_output, output: own})


class SetWire(_OfVariable):
    """In a `FuzzyController`, the signal that feeds an input, or the role of an output."""

    text: str

    def applied(self, design: Design) -> Design:
        law = law_of(design.model)
        if not isinstance(law, FuzzyController):
            raise FuzzyctlError("these rules are wired by the names of their variables.")
        system = design.system
        own = self._own(system)
        side = self._side(system)
        field = WIRING[side][0]
        pairs = zip(getattr(system, side), getattr(law, field), strict=True)
        wires = [self.text if variable is own else wire for variable, wire in pairs]
        return design._replace(model=with_law(design.model, lambda law: law.replace(**{field: wires})))


class AddTerm(_OfVariable):
    """It stands in the middle of the widest space between the others."""

    def system_after(self, system: FuzzySystem) -> FuzzySystem:
        own = self._own(system)
        low, high = own.range
        inside = [place for place in places_of(own).values() if low < place < high]
        left, right = max(itertools.pairwise([low, *inside, high]), key=lambda ends: ends[1] - ends[0])
        term = term_at(peaked((left + right) / 2, (right - left) / 2), own.range, type(system), self._side(system))
        name = unused("set" if isinstance(term, FuzzySet) else "term", own.terms, len(own.terms) + 1)
        return self._with(system, own.with_term(name, term))


class _OfTerm(_OfVariable):
    term: int

    def _named(self, system: FuzzySystem) -> tuple[str, Term]:
        return at(list(self._own(system).terms.items()), self.term)


class RenameTerm(_OfTerm):
    """Its rules follow."""

    name: str

    def system_after(self, system: FuzzySystem) -> FuzzySystem:
        own = self._own(system)
        old, _ = self._named(system)
        new = _new_name(self.name, [name for name in own.terms if name != old], f"term of {own.name}")
        terms = {new if name == old else name: term for name, term in own.terms.items()}
        rules = _rewritten(rules_of(system), lambda c: c._replace(term=new) if c[:2] == (own.name, old) else c)
        return self._with(system, replace(own, terms=terms), rules)


class DeleteTerm(_OfTerm):
    """With it go the rules that have it as a premise, and the conclusions that name it."""

    def system_after(self, system: FuzzySystem) -> FuzzySystem:
        own = self._own(system)
        name, _ = self._named(system)
        gone = (own.name, name)
        rules = [rule for rule in rules_of(system) if all(clause[:2] != gone for clause in rule.clauses)]
        rules = _rewritten(rules, lambda clause: None if clause[:2] == gone else clause)
        return self._with(system, replace(own, terms={n: term for n, term in own.terms.items() if n != name}), rules)


class SetShape(_OfTerm):
    """The term stays about where it is."""

    shape: str

    def system_after(self, system: FuzzySystem) -> FuzzySystem:
        own = self._own(system)
        name, term = self._named(system)
        choice("shape", self.shape, shapes_for(type(system), self._side(system)))
        if isinstance(term, FuzzySet):
            reshaped: Term = in_place_of(term, shaped(self.shape, corners_of(term, own.range), own.range))
        else:
            reshaped = Consequent(term.row(len(system.inputs))[:-1] if self.shape == "linear" else (), term.offset)
        return self._with(system, own.with_term(name, reshaped))


class SetNumbers(_OfTerm):
    """`texts` go by the places of the term's fields. If they move `together`, corners that are shared follow.

    A set that cannot follow stops a knot that is dragged or stepped. What `is_typed` holds, and leaves that set behind.
    """

    texts: dict[int, str]
    together: bool = False
    is_typed: bool = False

    def applied(self, design: Design) -> Design:
        system = design.system
        own = self._own(system)
        name, term = self._named(system)
        numbers = typed_numbers(fields_of(term, own.range, system.inputs), self.texts)
        if not numbers:
            return design
        moved = {Knot(self.term, int(keys[1])): value for keys, value in numbers.items() if keys[0] == "params"}
        changed, groups = self._followed(own.with_term(name, with_numbers(term, numbers)), moved, design)
        shared = tuple(groups if place == self.variable else kept for place, kept in enumerate(design.shared))
        return Design(with_system(design.model, self._with(system, changed)), shared)

    def _followed(self, variable: Variable, moved: Mapping[Knot, float], design: Design) -> tuple[Variable, Groups]:
        groups = design.shared[self.variable]
        following: dict[int, dict[Knot, float]] = defaultdict(dict)
        for knot, value in moved.items():
            followers = partners(groups, knot) if self.together else []
            groups = after_moving(groups, [knot, *followers])
            for other in followers:
                following[other.term][other] = value
        terms = dict(variable.terms)
        names = list(terms)
        for place, knots in following.items():
            name = names[place]
            try:
                terms[name] = with_numbers(terms[name], {("params", own.parameter): knots[own] for own in knots})
            except FuzzyctlError as error:
                if not self.is_typed:
                    raise FuzzyctlError(f"it is shared with {name}, and {error}") from None
                groups = after_moving(groups, knots)
        return replace(variable, terms=terms), groups


class AddRule(Edit):
    """At the end."""

    sentence: Sentence

    def system_after(self, system: FuzzySystem) -> FuzzySystem:
        return with_rules(system, [*rules_of(system), self.sentence])


class FillRules(Edit):
    """A rule for each combination of sets that has none.

    Its conclusions rise with the mean of its premises; or, if all inputs are signed, with their sum, which gives the
    diagonal table of a fuzzy PD controller.
    """

    def system_after(self, system: FuzzySystem) -> FuzzySystem:
        asked = [own for own in system.inputs if own.terms]
        outputs = {own.name: list(places_of(own)) for own in system.outputs if own.terms}
        if (count := math.prod(len(own.terms) for own in asked)) > MAX_RULES:
            raise FuzzyctlError(f"the sets have {count:,} combinations, and the page holds {MAX_RULES:,} rules.")
        share = 1.0 if all(own.range[0] < 0 < own.range[1] for own in asked) else 1 / len(asked)
        rules = rules_of(system)
        known = {frozenset(rule.clauses) for rule in rules if rule.is_conjunction}
        added = []
        for cell in itertools.product(*map(_leaning_clauses, asked)) if asked else ():
            premises, leans = zip(*cell, strict=True)
            if frozenset(premises) not in known:
                conclusions = (
                    Clause(name, _leaning_term(terms, share * sum(leans))) for name, terms in outputs.items()
                )
                added.append(Rule(premises, tuple(conclusions)))
        if not added:
            raise FuzzyctlError("every combination of sets has its rule.")
        return with_rules(system, [*rules, *added])


def _leaning_clauses(variable: Variable) -> list[tuple[Clause, float]]:
    """One for each set, with its rank from -1 for the lowest to 1 for the highest."""
    half = (len(variable.terms) - 1) / 2
    return [(Clause(variable.name, name), (rank - half) / (half or 1)) for rank, name in enumerate(places_of(variable))]


def _leaning_term(terms: Sequence[str], lean: float) -> str:
    """The first at -1 and the last at 1. A tie goes outwards, so that the table is symmetric."""
    half = (len(terms) - 1) / 2
    rank = math.floor(half * (1 + min(abs(lean), 1)) + _TIE)
    return terms[rank if lean >= 0 else len(terms) - 1 - rank]


class _OfRule(Edit):
    rule: int

    def system_after(self, system: FuzzySystem) -> FuzzySystem:
        rules = rules_of(system)
        changed = self._changed(at(rules, self.rule), system)
        return with_rules(system, [*rules[: self.rule], *([changed] if changed else []), *rules[self.rule + 1 :]])

    def _changed(self, rule: Rule, system: FuzzySystem) -> Rule | None:
        raise NotImplementedError


class DeleteRule(_OfRule):
    """Later ones move up."""

    def _changed(self, rule: Rule, system: FuzzySystem) -> None:
        return None


class SetCondition(_OfRule):
    """The words between "if" and "then". With none, the rule always holds."""

    text: Sentence

    def _changed(self, rule: Rule, system: FuzzySystem) -> Rule:
        reader = SentenceReader(self.text)
        reader.accept("if")
        premises = () if reader.peek()[0] == "end" or reader.accept("always") else (reader.condition(),)
        if reader.peek()[0] != "end":
            raise reader.fail("'and', 'or' or the end of the condition")
        return Rule(premises, rule.conclusions, weight=rule.weight)


class SetWeight(_OfRule):
    """From 0 to 1."""

    text: str

    def _changed(self, rule: Rule, system: FuzzySystem) -> Rule:
        return replace(rule, weight=read_number("the weight", self.text))


class SetConclusion(_OfRule):
    """The `term` of an `output`, which is counted among the outputs. A rule that is left with none is deleted."""

    output: int
    term: int | None

    def _changed(self, rule: Rule, system: FuzzySystem) -> Rule | None:
        output = at(system.outputs, self.output)
        clauses = {clause.variable: clause for clause in rule.conclusions}
        if self.term is None:
            clauses.pop(output.name, None)
        else:
            name = at(list(output.terms), self.term)
            clauses[output.name] = clauses.get(output.name, Clause(output.name, name))._replace(term=name)
        return replace(rule, conclusions=tuple(clauses.values())) if clauses else None


_OF_THE_MODEL = (SetGains, Unlock, Convert, SetSetting)
_OF_VARIABLES = (AddVariable, RenameVariable, DeleteVariable, SetRange, SetDefault, SetOutputMethod, SetWire)
_OF_TERMS = (AddTerm, RenameTerm, DeleteTerm, SetShape, SetNumbers)
_OF_RULES = (AddRule, FillRules, DeleteRule, SetCondition, SetWeight, SetConclusion)
_EDITS: dict[str, type[Edit]] = {cls.__name__: cls for cls in (*_OF_THE_MODEL, *_OF_VARIABLES, *_OF_TERMS, *_OF_RULES)}


def read_edit(sent: Mapping[str, object]) -> Edit:
    """From the page's table, whose `kind` names its class."""
    return validated(_EDITS[choice("kind of edit", sent.get("kind"), _EDITS)], _without(sent, "kind"))
