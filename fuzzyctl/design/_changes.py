"""What tuning changed in a system, in words; and dropping the rules that do not matter."""

from collections.abc import Callable
from itertools import count

import numpy as np

from fuzzyctl.fuzzy import FuzzySet, FuzzySystem, Rule
from fuzzyctl.fuzzy.freedoms import Freedoms, opens_gap, parts_of, quietly, with_parts
from fuzzyctl.fuzzy.numbers import Term
from fuzzyctl.fuzzy.rules import formula

PRUNING_LOSS = 0.01  #: Dropped rules may raise the cost by this share, all together.
_PROBES = 5000


def _term_changes(before: FuzzySystem, after: FuzzySystem) -> list[str]:
    inputs = [variable.name for variable in before.inputs]

    def written(term: Term) -> str:
        return term.written() if isinstance(term, FuzzySet) else formula(term, inputs, 4)

    return [
        f"{old.name}.{name}: {written(term)} -> {written(new.terms[name])}"
        for old, new in zip((*before.inputs, *before.outputs), (*after.inputs, *after.outputs), strict=True)
        for name, term in old.terms.items()
        if term != new.terms[name]
    ]


def _rule_change(old: Rule, new: Rule) -> str:
    pairs = zip(old.conclusions, new.conclusions, strict=True)
    parts = [f"{was} -> {now.term}" for was, now in pairs if was != now]
    if old.weight != new.weight:
        parts.append(f"weight {old.weight:.4g} -> {new.weight:.4g}")
    return ", ".join(parts)


def changes(before: FuzzySystem, tuned: FuzzySystem, dropped: frozenset[int] = frozenset()) -> tuple[str, ...]:
    """A line for each term and rule that differs. `tuned` still has the rules that are `dropped`."""
    lines = [line for pair in zip(parts_of(before), parts_of(tuned), strict=True) for line in _term_changes(*pair)]
    for r, (old, new) in enumerate(zip(before.rules, tuned.rules, strict=True)):
        if change := "dropped" if r in dropped else _rule_change(old, new):
            lines.append(f"rule {r + 1} ({old.condition or 'always'}): {change}")
    return tuple(lines)


def without(system: FuzzySystem, dropped: frozenset[int]) -> FuzzySystem:
    """With some rules left out, by their index."""
    if not dropped:
        return system
    numbers = count()
    with quietly():
        parts = [own.replace(rules=[r for r in own.rules if next(numbers) not in dropped]) for own in parts_of(system)]
        return with_parts(system, parts)


def needless_rules(
    freedoms: Freedoms, system: FuzzySystem, is_good_enough: Callable[[FuzzySystem], bool]
) -> frozenset[int]:
    """Rules without which a tuned system is still good enough, and has no gap. Mirror images go together."""
    concluded = [{clause.variable for clause in rule.conclusions} for rule in system.rules]
    gapped = {gap.output for gap in system.gaps}
    dropped = frozenset[int]()
    for r in reversed(range(system.n_rules)):
        trial = dropped | {r, freedoms.partners[r]}
        left = set[str]().union(*(own for i, own in enumerate(concluded) if i not in trial))
        # One gap is known for each output, so a further one there would go unseen.
        if trial == dropped or not left >= concluded[r] or (concluded[r] & gapped and _fires_alone(system, trial)):
            continue
        fewer = without(system, trial)
        if not opens_gap(system, fewer) and is_good_enough(fewer):
            dropped = trial
    return dropped


def _fires_alone(system: FuzzySystem, rules: frozenset[int]) -> bool:
    """Whether there are points, among random ones, at which only some rules give an output a value."""
    low, high = np.transpose([variable.range for variable in system.inputs])
    points = np.random.default_rng(0).uniform(low, high, (_PROBES, low.size))
    return bool(np.isnan(without(system, rules).where_fired(points)).sum() > np.isnan(system.where_fired(points)).sum())
