"""Runs that start away from rest, anywhere in a box of named states, and must come to rest."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product

import numpy as np

from fuzzyctl._checks import choice
from fuzzyctl._jit import Array
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.loop import Plant, respond
from fuzzyctl.loop.equilibrium import origin_of
from fuzzyctl.loop.hardware import idealised
from fuzzyctl.task.cases import Cases, Kind, Range, Sampler, Stimulus

MAX_STARTS = 12
_WITH_MIDDLES = 4  # Up to so many states, the middle of each range is a corner too: a balanced start may never move.
_ON_EDGES = 0.02
_PROBED_CORNERS = 32


@dataclass(frozen=True, eq=False, kw_only=True)
class FromStart(Stimulus):
    """The reference stands at the plant's rest. The states without a range start at theirs."""

    kind = Kind.START
    ranges: Mapping[str, Range]
    sizes: Range = (1.0, 1.0)

    def draw(self, sampler: Sampler) -> dict[str, Array]:
        return {}

    def check(self, plant: Plant) -> None:
        """Each of its names must be one of the plant's states."""
        if not plant.state_names:
            raise FuzzyctlError(
                'starts needs the names of the plant\'s states; give it state_names, such as ["angle", "speed"].'
            )
        for name in self.ranges:
            choice("state in starts,", name, plant.state_names)

    def _as_states(self, values: Array, names: tuple[str, ...]) -> Array:
        """For `Cases.state`, from a column for each range."""
        states = np.full((len(values), len(names)), np.nan)
        states[:, [names.index(name) for name in self.ranges]] = values
        return states

    def states(self, sampler: Sampler, names: tuple[str, ...]) -> Array:
        """Some at random, for a plant whose states have these names."""
        drawn = [low + (high - low) * sampler.share(_ON_EDGES) for low, high in self.ranges.values()]
        return self._as_states(np.column_stack(drawn), names)

    def corners(self, names: tuple[str, ...]) -> Array:
        """Likewise, those at the ends of every range."""
        count = 3 if len(self.ranges) <= _WITH_MIDDLES else 2
        values = product(*(np.unique(np.linspace(*ends, count)) for ends in self.ranges.values()))
        return self._as_states(np.array(list(values)), names)

    def nearby(self, cases: Cases, stride: float, rng: np.random.Generator, names: tuple[str, ...]) -> Array:
        """The states of some cases, each moved by about a share of its range."""
        low, high = self._as_states(np.transpose(list(self.ranges.values())), names)
        return np.clip(
            cases.padded(len(names)) + (high - low) * rng.normal(0, stride, (len(cases), len(names))), low, high
        )

    def excursions(self, plant: Plant, n_samples: int) -> Array:
        """How far each output gets from its rest within so many samples, if the commands stand still."""
        corners = self.corners(plant.state_names)
        corners = np.random.default_rng(0).permutation(corners)[:_PROBED_CORNERS]
        holding = np.tile(plant.rest_input(), (n_samples, 1))
        rest = np.array(origin_of(plant))
        found = np.zeros(plant.n_outputs)
        for state in whole_states(corners, np.ravel(plant.initial_state())[None]):
            y = respond(idealised(plant), holding, initial_state=state, forgiving=True).reshape(n_samples, -1)
            found = np.fmax(found, np.fmax.reduce(np.abs(plant.unwrapped(y, rest) - rest)))
        return found


def whole_states(given: Array, own: Array) -> Array:
    """Rows like `Cases.state`, completed from a plant's own."""
    states = np.array(np.broadcast_to(own, (len(given), own.shape[1])), dtype=np.float64)
    first = states[:, : given.shape[1]]
    first[:] = np.where(np.isnan(given), first, given)
    return states
