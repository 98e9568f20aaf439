"""Where the refinement of some rules starts. The cost has several basins, so there are starts of several kinds."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fuzzyctl._jit import Array
from fuzzyctl.design._rule_space import RuleSpace
from fuzzyctl.design._rules import KNOT_RATIO, Partition, RuleTable
from fuzzyctl.task import Scales

_TRIES = 240  # in each group
_APART = 1.1 * KNOT_RATIO
_KNOT_SCATTER, _KICK_SCATTER = 0.3, 0.4  # in the logarithm
_MOST_FRICTION = 0.15  # of a large command
_SOFTEST = 0.25  # The gains of an outer rule start at this share of the given ones, or more.


Tables = Sequence[RuleTable]


class Group(NamedTuple):
    """Starts near some tables, and how many runs of the search they get, so that no kind crowds out another."""

    runs: int
    tables: Tables


Groups = Sequence[Group]


def on_knots(table: RuleTable, partition: Partition, knots: Array) -> RuleTable:
    """Rules on other knots, each with the law that a table has at its peak. Another signal's table gives its middle."""
    peaks = np.concatenate([[0.0], *(sign * side[1:] for sign, side in zip((1, -1), knots, strict=False))])
    if partition.signal != table.partition.signal:
        peaks = np.zeros_like(peaks)
    shares = table.partition.shares(table.knots, table.partition.centre + peaks)[0]
    return replace(
        table, partition=partition, knots=knots, terms={name: shares @ values for name, values in table.terms.items()}
    )


def by_plant_gain(table: RuleTable, scales: Scales) -> RuleTable:
    """Rules on the operating point, made stronger where the plant is weaker than at its nominal point."""
    outputs, gains = np.array(scales.schedule).T
    peaks = table.partition.centre + np.concatenate([[0.0], table.knots[0, 1:], -table.knots[1, 1:]])
    factors = 1 / np.interp(peaks, outputs, gains)
    terms = {name: values if name == "u_prev" else factors * values for name, values in table.terms.items()}
    return replace(table, terms=terms)


def with_middle(tables: Sequence[RuleTable], other: RuleTable) -> list[RuleTable]:
    """Some tables, with the middle law and the feedforward of another."""

    def changed(table: RuleTable) -> RuleTable:
        terms = {name: np.append(other.terms[name][0], values[1:]) for name, values in table.terms.items()}
        return replace(table, terms=terms, kr=other.kr, ka=other.ka)

    return [changed(table) for table in tables]


def with_one_more_knot(table: RuleTable) -> list[RuleTable]:
    """The same law as nearly as can be, with a further set in one place or another."""
    partition = replace(table.partition, levels=table.partition.levels + 1)
    added = [*np.sqrt(table.knots[:, 1:] * table.knots[:, :-1]).T, 2 * table.knots[:, -1], 8 * table.knots[:, -1]]
    return [on_knots(table, partition, np.sort(np.column_stack([table.knots, knot]))) for knot in added]


def _scattered(tables: Sequence[RuleTable], n: int, rng: np.random.Generator, friction: float) -> RuleTable:
    """Tries near some tables, which come first as they are. Knots and kicks move, and outer laws get softer.

    A softer law keeps its command at its peak, through its offset. That is the shape that a limited actuator needs.
    On dr, offsets are tried up to `friction`.
    """
    which, partition = np.append(np.arange(len(tables)), rng.integers(len(tables), size=n))[:n], tables[0].partition
    knots = np.stack([table.knots for table in tables], axis=-1)[..., which]
    terms = {name: np.column_stack([table.terms[name] for table in tables])[:, which] for name in tables[0].terms}
    scatter, shares = _KNOT_SCATTER * rng.standard_normal(knots.shape), rng.uniform(_SOFTEST, 1, (partition.n_laws, n))
    scatter[..., : len(tables)], shares[:, : len(tables)], shares[0] = 0.0, 1.0, 1.0
    knots *= np.exp(scatter)
    for i in range(1, knots.shape[1]):
        knots[:, i] = np.maximum(knots[:, i], _APART * knots[:, i - 1])
    if partition.signal != "e":  # Only the error has a braking curve.
        if partition.has_offsets:
            terms["offset"][1:, len(tables) :] = friction * rng.random(n - len(tables))
        return RuleTable(partition, knots, terms, *np.array([[table.kr, table.ka] for table in tables])[which].T)
    terms["offset"][1:] += terms["e"][1:] * (1 - shares[1:]) * knots[:, 1:].reshape(-1, n)
    for name, power in (("e", 1.0), ("de", 0.75), ("u_prev", 1.0), ("du", 1.0)):
        terms[name] *= shares**power
    terms["dr"][1:, len(tables) :] *= np.exp(
        _KICK_SCATTER * rng.standard_normal((partition.n_laws - 1, n - len(tables)))
    )
    return RuleTable(partition, knots, terms, *np.array([[table.kr, table.ka] for table in tables])[which].T)


def starts_near(space: RuleSpace, groups: Groups, rng: np.random.Generator) -> Array:
    """A group of vectors for each run."""
    friction = _MOST_FRICTION * space.sign * space.frame.reach["u"]
    vectors = [
        space.vector(_scattered(tables, count * _TRIES, rng, friction)).reshape(count, _TRIES, -1)
        for count, tables in groups
    ]
    return np.concatenate(vectors)
