"""A rule base gives a fuzzy system and a formula, and they agree for any tree and any number of channels."""

from types import SimpleNamespace

import numpy as np
import pytest

from fuzzyctl.design.partition import Partition, RuleTree
from fuzzyctl.design.rule_base import Gains, RuleBase, Wiring, rule_formula
from fuzzyctl.formula import as_value
from fuzzyctl.loop.channels import Channels
from fuzzyctl.loop.mimo import LARGEST_ERROR, scheduling_signal

REACH = dict.fromkeys(("e", "de", "u_prev", "dr", "y", "r", "u"), 10.0)
LOOPS = {
    "SISO": Channels.of(1, 1),
    "spare sensor": Channels.of(2, 1).tracking(["y2"]),
    "2 x 3": Channels.of(2, 3),
}


def wiring_of(channels):
    names = {"output_names": channels.outputs, "input_names": channels.inputs, "track": channels.track}
    return Wiring(channels, {"dt": 0.1} | ({} if channels.is_single else names), [0], REACH)


def random_tree(rng, channels):
    """Up to three deep. Each branch splits further or not, and a signal has one partition throughout."""
    partitions = []
    for kind in rng.permutation(["e", "y", "dr"]).tolist():
        if signal := scheduling_signal(channels, kind):
            mirrored = signal == LARGEST_ERROR or (kind != "y" and rng.random() < 0.5)
            partitions.append(Partition(signal, int(rng.integers(1, 3)), mirrored, 1.5 if kind == "y" else 0.0))

    def tree(remaining):
        first, *others = remaining
        splits = rng.random(first.n_branches) < (0.5 if others else 0.0)
        return RuleTree(first, tuple(tree(others) if split else RuleTree() for split in splits))

    return tree(partitions)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("loop", LOOPS)
def test_the_formula_of_a_random_tree_is_its_fuzzy_system(loop, seed):
    rng = np.random.default_rng(seed)
    wiring = wiring_of(LOOPS[loop])
    tree = random_tree(rng, wiring.channels)
    knots = {
        own.signal: np.cumsum(rng.uniform(0.3, 1, (own.n_sides, own.levels + 1)), axis=1) for own in tree.partitions
    }
    shape = len(wiring.concluded), len(wiring.read) + 1
    gains = Gains.stacked([wiring.gains(rng.normal(size=shape)) for _ in range(tree.n_leaves)])
    gains.offset[np.logical_not(tree.has_offset)] = 0.0
    rules = RuleBase(tree, knots, gains).rounded()
    system = rules.controller(wiring).system
    assert system.n_rules == tree.n_rules
    points = rng.uniform(-3, 4, (12, len(system.inputs)))
    sizes = [variable.name == LARGEST_ERROR for variable in system.inputs]
    points[:, sizes] = np.abs(points[:, sizes])
    outputs = rule_formula(tree, wiring).outputs
    constants = SimpleNamespace(**rules.constants(wiring))
    found = [[value.number for value in outputs(constants, [as_value(x) for x in point])] for point in points]
    np.testing.assert_allclose(system.firing_strengths(points).sum(axis=1), 1)
    np.testing.assert_allclose(found, system.where_fired(points), atol=1e-12)


@pytest.mark.parametrize("mirrored", [True, False])
def test_the_degrees_of_a_fit_are_those_of_the_sets(mirrored):
    partition = Partition("e", 2, mirrored)
    knots = np.array([[1.0, 2.0, 5.0], [0.5, 3.0, 4.0]])[: partition.n_sides]
    values = np.linspace(-6, 6, 49)
    expected = np.zeros((len(values), partition.n_branches))
    for own in partition.sets(knots):
        expected[:, own.branch] += own.shape(values)
    np.testing.assert_allclose(partition.degrees(knots, values), expected, atol=1e-15)
    np.testing.assert_allclose(partition.degrees(knots, partition.peaks(knots)), np.eye(partition.n_branches))
