"""How far the steps and moves of a task go from each start, and what the actuator rules out of them."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fuzzyctl._jit import Array
from fuzzyctl.task.cases import Cases, Kind
from fuzzyctl.task.specification import Task

SHORTEST, LONGEST = range(2)
_ROUNDING = 1e-6  # of a distance. A plant rests at its set-point only so exactly.


class LeftOut(NamedTuple):
    """Steps or moves in one direction that no controller could do, and which are therefore not among the cases.

    Attributes
    ----------
    sizes : the smallest and the largest that are left out anywhere
    where : the output, set-points or variants to which that is limited, in words; empty if it is not
    """

    kind: Kind
    direction: int
    sizes: tuple[float, float]
    where: str
    reason: str

    def __str__(self) -> str:
        way = "upwards" if self.direction > 0 else "downwards"
        sizes = " to ".join(dict.fromkeys(f"{size:g}" for size in self.sizes))
        return f"{self.kind.name.lower()}s {way} of {sizes} {self.where}".rstrip()

    def summary(self) -> dict[str, object]:
        """As plain values."""
        return self._asdict() | {"kind": f"{self.kind.name.lower()}s"}


def left_out_sentence(left_out: Sequence[LeftOut]) -> str:
    """Empty if nothing is left out."""
    parts = [f"{part}, since {part.reason}" for part in left_out]
    return f"Left out of the task: {'; and '.join(parts)}." if parts else ""


def place_of(kind: ArrayLike, direction: ArrayLike) -> tuple[Array, Array]:
    """The first two indices into `Reach.spans`."""
    return np.equal(kind, Kind.MOVE).astype(np.int64), np.greater(direction, 0).astype(np.int64)


@dataclass(frozen=True, eq=False)
class Reach:
    """The distances that the range of set-points and the actuator allow.

    Attributes
    ----------
    starts : (plants, outputs): where each of a problem's plants rests
    spans : the SHORTEST and the LONGEST distance, by [steps, moves][down, up][plant][output]; 0 and inf where only the
        task's own sizes limit it
    values : of each disturbance, where each plant rests
    rest_bands : in a task with starts or weights, how near its rest each output must come after a start
    late_step : when half of the steps come, in seconds. Where an output without a reference rests at different
        values, rules that take over at rest answer a step otherwise than those that take over as it comes.
    """

    starts: Array
    spans: Array
    left_out: tuple[LeftOut, ...] = ()
    values: Mapping[str, Array] = field(default_factory=dict)
    rest_bands: Array | None = None
    late_step: float = 0.0

    def span(self, kind: ArrayLike, direction: ArrayLike, variant: ArrayLike, output: ArrayLike) -> tuple[Array, Array]:
        """The shortest and the longest distance of some cases."""
        found = self.spans[(*place_of(kind, direction), np.asarray(variant), np.asarray(output))]
        return found[..., SHORTEST], found[..., LONGEST]

    def sizes(self, task: Task, kind: Kind, direction: int, variants: ArrayLike, output: int) -> tuple[Array, Array]:
        """On each variant, the smallest and the largest size that a task has. Where it has none, they cross."""
        smallest, largest = task.sizes(kind) or (math.inf, 0.0)
        shortest, longest = self.span(kind, direction, variants, output)
        longest = np.where(np.isclose(longest, smallest, rtol=_ROUNDING, atol=0), smallest, longest)
        return np.maximum(shortest, smallest), np.minimum(longest, largest)

    def holds(self, cases: Cases) -> NDArray[np.bool_]:
        """Whether each case keeps to the set-points, and is not one that the actuator rules out."""
        return self.allows(cases.kind, cases.distance, cases.variant, cases.output)

    def allows(self, kind: ArrayLike, distance: ArrayLike, variant: ArrayLike, output: ArrayLike) -> NDArray[np.bool_]:
        """Whether each of some signed distances is within reach. An upset or a start always is."""
        shortest, longest = self.span(kind, distance, variant, output)
        size = np.abs(distance)
        return ((shortest <= size) & (size <= longest * (1 + _ROUNDING))) | np.isin(kind, (Kind.UPSET, Kind.START))
