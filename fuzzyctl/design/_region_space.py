"""The coordinates of rules on regions, in which a change of 1 moves a command by a large one within its own region.

A law's slopes and offset act almost alike over a region that lies far from rest. So they are mixed by the inverse root
of the covariance of the teacher's samples there, and a further factor scales each whole law.
"""

from collections.abc import Collection, Mapping
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
from numpy.typing import ArrayLike

from fuzzyctl._jit import Array
from fuzzyctl.design._parameters import Linear, Log, Ordered, Parameter, Signed
from fuzzyctl.design._rule_space import RuleSpace
from fuzzyctl.design._space import RuleFormula, SearchSpace
from fuzzyctl.design.initial_rules import MIMO_POLES
from fuzzyctl.design.partition import LOWER, UPPER, Partition, RuleTree
from fuzzyctl.design.rule_base import Gains, RuleBase, Wiring, rule_formula
from fuzzyctl.design.samples import Samples
from fuzzyctl.loop.mimo import rule_inputs

_MIXED = ("e", "de", "dr", "offset")
_RIDGE = 0.01  # of each signal's mean square
_BORROWED = 0.01  # A region's covariance has this share of all samples in it, in case it has none of its own.
_NARROWEST = 0.01  # of a signal's reach
_STEEPEST = 1.05  # the ratio of neighbouring knots
_APART = 0.021  # of their values, so that they still differ in three digits
_LEAST_SCALE = 0.3
_MOST_SCALE = 20.0  # A law that is mostly at a limit would grow for ever.
_FARTHEST = 2.0  # of a coordinate
_SPREAD = 0.25
_SPREAD_AT_REST = 0.1
_INTEGRAL_SAMPLES = 200.0  # The unit of du makes a large command of a usual error in so many samples.
_FEEDFORWARD_UNIT = 0.1  # of a large command, for the largest move


def _unmixing(columns: Array, degrees: Array) -> Array:
    """From coordinates to gains, for the samples' columns in one region."""
    weights = degrees + _BORROWED * max(degrees.mean(), 1e-3)
    moments = (columns.T * weights) @ columns / weights.sum()
    sizes = np.sqrt(np.diag(moments))
    sizes = np.where(sizes > 0, sizes, 1.0)
    values, vectors = np.linalg.eigh(moments / np.outer(sizes, sizes) + _RIDGE * np.eye(sizes.size))
    return (vectors / np.sqrt(values)) @ vectors.T / sizes[:, None]


class RegionSpace(RuleSpace):
    """The rules on one tree of regions. Mirror images share their numbers, if the problem is `symmetric`.

    Parameters
    ----------
    knots : about where they lie
    kinds : the fields of `Gains` that the laws have, beside their offsets; and "kr"
    """

    def __init__(
        self,
        tree: RuleTree,
        knots: Mapping[str, Array],
        wiring: Wiring,
        samples: Samples,
        kinds: Collection[str],
        *,
        symmetric: bool,
    ) -> None:
        self._kinds = kinds
        self._symmetric = symmetric
        self._images = tree.mirror_images(symmetric)
        self._own = [leaf for leaf, image in enumerate(self._images) if image >= leaf]
        self._commands = np.broadcast_to(wiring.reach["u"], samples.u.shape[1])
        signals = {**samples.signals, "offset": np.ones((len(samples.u), 1))}
        self._widths = {kind: signals[kind].shape[1] for kind in _MIXED}
        errors = np.sqrt(np.mean(signals["e"][:, list(samples.channels.tracked)] ** 2, axis=0))
        self._per_error = self._commands[:, None] / np.where(errors > 0, errors, 1.0)
        degrees = tree.degrees(knots, samples.signal) + np.zeros((len(samples.u), 1))
        self._parts: dict[int, list[str]] = {}
        self._unmixing: dict[int, Array] = {}
        declared: dict[str, Parameter] = {}
        n_inputs = self._commands.size
        for leaf in self._own:
            has_offset = tree.has_offset[leaf] and not (symmetric and self._images[leaf] == leaf)
            self._parts[leaf] = [kind for kind in _MIXED if kind in kinds or (kind == "offset" and has_offset)]
            self._unmixing[leaf] = _unmixing(np.hstack([signals[kind] for kind in self._parts[leaf]]), degrees[:, leaf])
            declared[f"scale{leaf}"] = Log(high=_MOST_SCALE, size=n_inputs)
            declared[f"law{leaf}"] = Linear(1.0, -_FARTHEST, _FARTHEST, size=n_inputs * len(self._unmixing[leaf]))
            if "u_prev" in kinds:
                declared[f"pole{leaf}"] = Linear(0.5, MIMO_POLES[0], 1.0 if leaf else MIMO_POLES[1], size=n_inputs)
            if "du" in kinds:
                declared[f"rate{leaf}"] = Signed(1 / _INTEGRAL_SAMPLES, size=self._per_error.size)
        if "kr" in kinds:
            declared["kr"] = Signed(_FEEDFORWARD_UNIT, size=self._per_error.size)
        for place, partition in enumerate(tree.partitions):
            least = _NARROWEST * np.abs(samples.signal(partition.signal) - partition.centre).max()
            declared |= dict.fromkeys(
                self._knot_names(place, partition), Ordered(partition.levels + 1, least, _STEEPEST)
            )
        super().__init__(tree, wiring, declared)

    def _knot_names(self, place: int, partition: Partition) -> tuple[str, str]:
        """Of its two sides."""
        return (
            f"knots{place}_{UPPER}",
            f"knots{place}_{UPPER if self._symmetric and not partition.is_measured else LOWER}",
        )

    def _law(self, p: SimpleNamespace, leaf: int) -> Gains:
        scale = getattr(p, f"scale{leaf}")
        n_inputs, *candidates = scale.shape
        coordinates = getattr(p, f"law{leaf}").reshape(n_inputs, -1, *candidates)
        mixed = np.einsum("gc,jc...,j...,j->jg...", self._unmixing[leaf], coordinates, scale, self._commands)
        widths = {**self._widths, "u_prev": 1, "du": self._widths["dr"]}
        law = {kind: np.zeros((n_inputs, width, *candidates)) for kind, width in widths.items()}
        ends = np.cumsum([widths[kind] for kind in self._parts[leaf]])
        law |= dict(zip(self._parts[leaf], np.split(mixed, ends[:-1], axis=1), strict=True))
        if "u_prev" in self._kinds:
            law["u_prev"] = getattr(p, f"pole{leaf}")[:, None]
        if "du" in self._kinds:
            law["du"] = self._times_unit(getattr(p, f"rate{leaf}"))
        return Gains(**law)

    def _times_unit(self, values: Array) -> Array:
        return np.einsum("jt...,jt->jt...", values.reshape(*self._per_error.shape, *values.shape[1:]), self._per_error)

    def from_values(self, p: SimpleNamespace) -> RuleBase:
        own = {leaf: self._law(p, leaf) for leaf in self._own}
        laws = [
            own.get(leaf) or own[image]._replace(offset=-own[image].offset) for leaf, image in enumerate(self._images)
        ]
        knots = {}
        for place, partition in enumerate(self.tree.partitions):
            sides = np.array([getattr(p, name) for name in self._knot_names(place, partition)])
            for i in range(1, partition.levels + 1):
                sides[:, i] = np.maximum(
                    sides[:, i], sides[:, i - 1] + _APART * (abs(partition.centre) + sides[:, i - 1])
                )
            knots[partition.signal] = sides
        feedforward = {"kr": self._times_unit(p.kr)} if "kr" in self._kinds else {}
        return RuleBase(self.tree, knots, Gains.stacked(laws), feedforward)

    def vector(self, rules: RuleBase) -> Array:
        """The nearest member to some rules on the same tree."""
        values: dict[str, ArrayLike] = {"kr": np.ravel(rules.feedforward.get("kr", 0.0) / self._per_error)}
        for leaf in self._own:
            law = rules.gains.at(leaf)
            gains = np.hstack([getattr(law, kind) for kind in self._parts[leaf]]) / self._commands[:, None]
            coordinates = np.linalg.solve(self._unmixing[leaf], gains.T).T
            scale = np.maximum(np.linalg.norm(coordinates, axis=1), _LEAST_SCALE)
            values |= {f"scale{leaf}": scale, f"law{leaf}": np.ravel(coordinates / scale[:, None])}
            values |= {f"pole{leaf}": np.ravel(law.u_prev), f"rate{leaf}": np.ravel(law.du / self._per_error)}
        for place, partition in enumerate(self.tree.partitions):
            values |= dict(zip(self._knot_names(place, partition), rules.knots[partition.signal], strict=True))
        return self.parameters.vector(values)

    def spread(self) -> Array:
        """The law at rest is held by the margin, and so moves less."""
        found = np.full(self.parameters.size, _SPREAD)
        for name in {"scale0", "law0", "pole0", "rate0"} & self.declared.keys() if not self.tree.is_leaf else ():
            found[self.parameters.place(name)] = _SPREAD_AT_REST
        return found

    def around(self, starts: ArrayLike) -> SearchSpace:
        """Only the blend at rest is held to the margin. A rule that swings a pendulum up has none of its own."""
        unused = set(Gains._fields) - {*self._kinds, "offset"}
        names = rule_inputs(self.wiring.channels)
        vanish = [*names["de"], *(names["e"][i] for i in self.wiring.channels.tracked)]  # at every rest
        return replace(
            super().around(starts),
            constants=lambda vectors: self.rules(vectors).constants(self.wiring, unused),
            rules=RuleFormula(rule_formula(self.tree, self.wiring).outputs),
            scheduled=bool(self.wiring.setpoints) and any(own.signal not in vanish for own in self.tree.partitions),
        )
