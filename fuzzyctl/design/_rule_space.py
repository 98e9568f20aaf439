"""A rule base as a family to search. Subclasses choose the coordinates in which its gains move."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from types import SimpleNamespace

import numpy as np
from numpy.typing import ArrayLike

from fuzzyctl._jit import Array
from fuzzyctl.design._parameters import Linear, Log, Ordered, Parameter, Parameters, Signed, rounded
from fuzzyctl.design._space import SearchSpace
from fuzzyctl.design.partition import KNOT_RATIO, Partition, RuleTree
from fuzzyctl.design.rule_base import Gains, RuleBase, Wiring, rule_formula
from fuzzyctl.task import Scales

FLAT_TOP = 1.05  # times the task's smallest step, so that it still holds that step once rounded
FRICTION = 0.15  # of a large command: the unit of an offset on dr
OUTER_SPREAD = 0.2
_NARROW_TOP = 0.02  # of the signal's reach
_TUNED_SPREAD = 0.05  # of the numbers that have been tuned before
_SCALED = ("e", "de", "dr", "du")  # The laws for large errors are those for small ones, with a factor on each of these.
_RUNS = 16
TRIES = 240  # from which each run of a search takes its start


def flat_top(partition: Partition, scales: Scales) -> float:
    """The least distance from the centre within which one rule holds alone."""
    if partition.is_operating_point and (schedule := scales.schedule_on(partition.signal)):
        return _NARROW_TOP * (schedule[-1][0] - schedule[0][0])
    return _NARROW_TOP * scales.steps[1] if partition.kind == "dr" else FLAT_TOP * scales.steps[0]


class RuleSpace(ABC):
    """The rule bases on one tree, as vectors of some `declared` parameters."""

    is_rounded = True  #: A search that needs derivatives leaves the numbers unrounded.

    def __init__(self, tree: RuleTree, wiring: Wiring, declared: Mapping[str, Parameter]) -> None:
        self.tree = tree
        self.wiring = wiring
        self.declared = declared
        self.parameters = Parameters(**declared)

    @abstractmethod
    def from_values(self, p: SimpleNamespace) -> RuleBase:
        """The rules that the parameters' values stand for."""

    def vector(self, rules: RuleBase) -> Array:
        """The nearest member to some rules."""
        raise NotImplementedError

    @abstractmethod
    def spread(self) -> Array:
        """The size of a search's first changes, around rules that are good already."""

    def rules(self, vectors: Array) -> RuleBase:
        """The rules for one vector or rows of them, rounded as they will run."""
        rules = self.from_values(self.parameters.values(vectors))
        return rules.rounded() if self.is_rounded else rules

    def around(self, starts: ArrayLike) -> SearchSpace:
        """The search space, with some vectors to start from."""
        return SearchSpace(
            starts,
            lambda vector: self.rules(vector).controller(self.wiring),
            spread=self.spread(),
            constants=lambda vectors: self.rules(vectors).constants(self.wiring),
            rules=rule_formula(self.tree, self.wiring),
            scheduled=bool(self.wiring.range_of(self.tree.partition)),
        )


class PartitionSpace(RuleSpace):
    """The rules on one partition."""

    @staticmethod
    def knot_parameters(partition: Partition, least: float) -> dict[str, Parameter]:
        """For knots that lie beyond a `least` distance from the centre."""
        return {f"knots{side}": Ordered(partition.levels + 1, least, KNOT_RATIO) for side in range(partition.n_sides)}

    @abstractmethod
    def from_knots(self, p: SimpleNamespace, knots: Array) -> tuple[Gains, dict[str, Array]]:
        """The laws and the feedforward that the parameters' values stand for."""

    @abstractmethod
    def from_plant(self, scales: Scales) -> SearchSpace:
        """The search space of a single rule, with starts from nothing but the plant."""

    @abstractmethod
    def bolder(self, vector: Array) -> Array:
        """The change of a vector that multiplies every loop's gain by about e."""

    def from_values(self, p: SimpleNamespace) -> RuleBase:
        partition = self.tree.partition
        knots = np.array([getattr(p, f"knots{side}") for side in range(partition.n_sides)])
        if ends := self.wiring.range_of(partition):  # The outermost rules lie on the ends of the range.
            for side, end in enumerate(reversed(ends)):
                knots[side] *= abs(end - partition.centre) / knots[side, -1]
        return RuleBase.on(partition, knots, *self.from_knots(p, knots))

    @staticmethod
    def knot_values(rules: RuleBase) -> dict[str, ArrayLike]:
        """The values of `knot_parameters`."""
        return {f"knots{side}": knots for side, knots in enumerate(rules.root_knots)}


class SplitByError(RuleSpace):
    """The rules of another space, each split by the error. For large errors, all laws change by the same factors."""

    def __init__(self, near: PartitionSpace, error: Partition, scales: Scales) -> None:
        self._near = near
        self._error = error
        self._steps = scales.steps
        declared: dict[str, Parameter] = {
            "far_knots": Ordered(2, flat_top(error, scales), KNOT_RATIO),
            "far_factors": Log(size=len(_SCALED)),
            "far_pole": Linear(1.0, 0, 1),  # the factor on the weight of u_prev
        }
        if error.has_offsets:
            declared["far_offset"] = Signed(0.5)  # over the command that e gives at the outer knot
        tree = RuleTree(near.tree.partition, (RuleTree(error),) * near.tree.n_leaves)
        super().__init__(tree, near.wiring, {**near.declared, **declared})

    def from_values(self, p: SimpleNamespace) -> RuleBase:
        near = self._near.from_values(p).rounded()
        knots = rounded(p.far_knots)
        scaled = {part: factor * getattr(near.gains, part) for part, factor in zip(_SCALED, p.far_factors, strict=True)}
        far = near.gains._replace(**scaled, u_prev=p.far_pole * near.gains.u_prev)
        if self._error.has_offsets:
            far = far._replace(
                offset=np.maximum(p.far_offset, 0) * knots[1] * far.e[:, :, self.wiring.channels.tracked]
            )
        gains = Gains(*(part.reshape(-1, *part.shape[2:]) for part in Gains.stacked([near.gains, far], axis=1)))
        return RuleBase(self.tree, {**near.knots, self._error.signal: knots[None]}, gains, near.feedforward)

    def spread(self) -> Array:
        return np.where(np.arange(self.parameters.size) < self._near.parameters.size, _TUNED_SPREAD, OUTER_SPREAD)

    def for_small_errors(self, rules: RuleBase) -> RuleBase:
        """A member without its split."""
        gains = rules.gains.at(slice(None, None, self._error.n_branches))
        return RuleBase.on(rules.partition, rules.root_knots, gains, rules.feedforward)

    def starts(self, rules: RuleBase, rng: np.random.Generator) -> Array:
        """From some tuned rules, with softer laws for large errors that keep their command at the outer knot."""
        n = _RUNS * TRIES
        smallest, largest = self._steps
        inner = smallest * (largest / smallest) ** rng.uniform(0, 0.7, n)
        softness = rng.uniform(0.2, 1, n)
        values = {
            "far_knots": np.array([inner, inner * rng.uniform(2, 5, n)]),
            "far_factors": np.array([softness, softness**0.75, softness, softness]),
            "far_pole": softness,
            "far_offset": 1 / softness - 1,
        }
        far = Parameters(**{name: own for name, own in self.declared.items() if name in values}).vector(values, n)
        vector = self._near.vector(rules)
        near = vector + rng.uniform(0, 1, (n, 1)) * self._near.bolder(vector)  # Small errors can now have more gain.
        return np.hstack([near, far]).reshape(_RUNS, TRIES, -1)
