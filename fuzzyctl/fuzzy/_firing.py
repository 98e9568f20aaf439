"""The strengths of the rules at one point, on the general path."""

from fuzzyctl._jit import Array, index, inlined
from fuzzyctl.fuzzy._layout import AND, N_RULES, NO_HEDGE, OR, RULES_END, RULES_START, body, input_value
from fuzzyctl.fuzzy._membership import MAX, MIN, PROBOR, PROD, apply_hedge, combine, degree_at

_FEW_PREMISES = 4  # To join so many takes less time than one mispredicted branch.


@inlined
def _join(p: Array, at: int, and_method: int, or_method: int, work: Array) -> float:
    """The degree of a group or rule. `p[at]` is 1 for "or"; the number of premises and their indices follow."""
    n = index(p[at + 1])
    if n == 0:
        return 1.0
    value = work[index(p[at + 2])]
    for j in range(at + 3, at + 2 + n):
        if p[at]:
            value = combine(or_method, value, work[index(p[j])])
        elif n > _FEW_PREMISES and value == 0.0:
            break
        else:
            value = combine(and_method, value, work[index(p[j])])
    return value


@inlined
def _fire_rules(p: Array, at: int, and_method: int, or_method: int, strengths: Array, work: Array) -> None:
    for r in range(index(p[N_RULES])):
        own = index(p[at + r])
        strengths[r] = p[own] * _join(p, own + 1, and_method, or_method, work)


@inlined
def fire(p: Array, x: Array, strengths: Array, work: Array) -> None:
    """Write the strength of each rule, its weight included."""
    at = index(p[body(p)])
    and_method = index(p[AND])
    or_method = index(p[OR])
    n_clauses = index(p[at])
    n_groups = index(p[at + 1])
    for c in range(n_clauses):
        work[c] = degree_at(p, index(p[at + 3 + 2 * c]), input_value(p, x, index(p[at + 2 + 2 * c])))
    at += 2 + 2 * n_clauses
    for g in range(n_groups):
        own = index(p[at + g])
        value = _join(p, own + 1, and_method, or_method, work)
        work[n_clauses + g] = value if p[own] == NO_HEDGE else apply_hedge(index(p[own]), value)
    # The commonest operators are passed as constants, which takes the choice of them out of the loop.
    if and_method == MIN and or_method == MAX:
        _fire_rules(p, at + n_groups, MIN, MAX, strengths, work)
    elif and_method == PROD and or_method == PROBOR:
        _fire_rules(p, at + n_groups, PROD, PROBOR, strengths, work)
    else:
        _fire_rules(p, at + n_groups, and_method, or_method, strengths, work)


@inlined
def level_of(p: Array, own: int, is_summed: bool, strengths: Array) -> float:
    """The greatest strength among the rules of a set, or their sum."""
    level = 0.0
    for j in range(index(p[own + RULES_START]), index(p[own + RULES_END])):
        level = level + strengths[index(p[j])] if is_summed else max(level, strengths[index(p[j])])
    return level
