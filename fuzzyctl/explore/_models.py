"""The system within a model, its variables and rules by their places, and the wiring that joins it to a loop."""

import dataclasses
import itertools
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Literal

from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.fuzzy import Clause, FuzzySystem, Rule, Variable
from fuzzyctl.loop import Controller, Filtered, FuzzyController
from fuzzyctl.loop.fuzzy_controller import ROLES, SIGNALS
from fuzzyctl.loop.mimo import MultiFuzzyController, rule_inputs, rule_outputs

Model = FuzzySystem | Controller
Side = Literal["inputs", "outputs"]

#: For each side of a system, the fields of a `FuzzyController` that wire and scale it.
WIRING: dict[Side, tuple[str, str]] = {"inputs": ("signals", "gains"), "outputs": ("roles", "output_gains")}


def system_of(model: Model) -> FuzzySystem | None:
    """Itself, or a controller's rules."""
    return model if isinstance(model, FuzzySystem) else model.fuzzy_system


def variables_of(system: FuzzySystem) -> list[Variable]:
    """The page counts them in this order."""
    return [*system.inputs, *system.outputs]


class _StandIn(Rule):
    """A system needs a rule. While the user has written none, it has this one, which never fires and is never saved."""


def rules_of(system: FuzzySystem) -> list[Rule]:
    """The user's rules, which may be none."""
    return [] if isinstance(system.rules[0], _StandIn) else list(system.rules)


def stand_in(outputs: Sequence[Variable]) -> Rule:
    """The rule of a system that has none yet."""
    for output in outputs:
        for term in output.terms:
            return _StandIn((), (Clause(output.name, term),), weight=0.0)
    raise FuzzyctlError("the outputs need at least one term; add another first.")


def with_rules(
    system: FuzzySystem, rules: Sequence[Rule | str], *, outputs: Sequence[Variable] = (), **changes: object
) -> FuzzySystem:
    """A copy with these rules, which may be none, and with any other outputs or settings."""
    outputs = outputs or system.outputs
    return system.replace(rules=rules or [stand_in(outputs)], outputs=outputs, **changes)


def earlier_places(before: Sequence[str], after: Sequence[str]) -> list[int | None]:
    """Where each name stood before an edit, which may rename, add or delete, but only one of those."""
    if len(before) == len(after):
        return list(range(len(after)))
    places = {name: place for place, name in enumerate(before)}
    return [places.get(name) for name in after]


def unused(stem: str, taken: Collection[str], first: int = 1) -> str:
    """Such as "set4"."""
    return next(name for number in itertools.count(first) if (name := f"{stem}{number}") not in taken)


def law_of(model: Model) -> Controller | None:
    """The controller within any filters."""
    return None if isinstance(model, FuzzySystem) else model.unfiltered


def with_law(model: Model, change: Callable[[Controller], Controller]) -> Controller:
    """A copy with another controller within the same filters."""
    if isinstance(model, FuzzySystem):
        raise FuzzyctlError("this is a fuzzy system, and not a controller.")
    return model.replace(controller=change(model.controller)) if isinstance(model, Filtered) else change(model)


def holds_its_system(model: Model) -> bool:
    """Whether the rules can be edited. A `PDFLC` computes its own from its gains."""
    law = law_of(model)
    return law is None or any(field.name == "system" and field.init for field in dataclasses.fields(law))


def wires_of(model: Model, side: Side) -> list[str]:
    """What may feed an input of a controller's rules, or what an output may stand for."""
    law = law_of(model)
    if isinstance(law, FuzzyController):
        return [*SIGNALS, *law.measured] if side == "inputs" else list(ROLES)
    if isinstance(law, MultiFuzzyController):
        kinds = (rule_inputs if side == "inputs" else rule_outputs)(law.named_channels)
        return [*itertools.chain(*kinds.values()), *(law.measured if side == "inputs" else ())]
    return []


def _names(variables: Iterable[Variable]) -> list[str]:
    return [variable.name for variable in variables]


def next_name(model: Model, system: FuzzySystem, side: Side) -> str:
    """For a new variable: in a controller, that of the first signal or role that is still free."""
    taken = {*_names(variables_of(system)), *getattr(law_of(model), WIRING[side][0], ())}
    numbered = unused(side.removesuffix("s"), taken, len(getattr(system, side)) + 1)
    free = [name for name in wires_of(model, side) if name not in taken]
    if not free and isinstance(law_of(model), MultiFuzzyController):
        raise FuzzyctlError(f"the rules already have all the {side} that this loop offers.")
    return free[0] if free else numbered


def _rewired(law: Controller, system: FuzzySystem) -> Controller:
    """A variable keeps its signal or role, and its gain. A new one is wired by its name, with a gain of 1."""
    wiring: dict[str, object] = {}
    for side, (wires, gains) in WIRING.items() if isinstance(law, FuzzyController) else ():
        names = _names(getattr(system, side))
        places = earlier_places(_names(getattr(law.fuzzy_system, side)), names)
        known = wires_of(law, side)
        by_name = [name if name in known else known[0] for name in names]
        wiring[wires] = [by_name[i] if old is None else getattr(law, wires)[old] for i, old in enumerate(places)]
        wiring[gains] = [1.0 if old is None else getattr(law, gains)[old] for old in places]
    return law.replace(system=system, **wiring)


def with_system(model: Model, system: FuzzySystem) -> Model:
    """The model with other rules."""
    if system is system_of(model):
        return model
    if not holds_its_system(model):
        raise FuzzyctlError("this controller computes its rules from its gains.")
    return system if isinstance(model, FuzzySystem) else with_law(model, lambda law: _rewired(law, system))
