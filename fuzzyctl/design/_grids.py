"""A problem's linearised plants, on the points of the unit circle where a search measures margins."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fuzzyctl._jit import Array
from fuzzyctl.loop.controller_linearisation import Origin
from fuzzyctl.loop.plant_linearisation import LinearisedPlant
from fuzzyctl.loop.state_space import Response, blocks
from fuzzyctl.task.operating_points import Point

MAX_STATES = 64  # of a controller whose margin the search watches
_RINGING = 0.8  # No pole may lie between minus this and -1: the command would alternate from sample to sample.
_SLOWEST = 1e-6  # rad per sample. A pole closer to 1 than this counts as not stable.
_SLOW = 1e-3  # Few loops cross over below this, so it gets fewer points.
_AROUND_A_MODE = np.array([0.0, 0.4, 0.8, 1.4, 2.2, 3.5, 6.0, 12.0])  # in half-widths of its peak


class Grid(NamedTuple):
    """Points z, up the unit circle and then one at the ringing pole; and at each, Pn and Pd of each variant.

    The last two axes are (real and imaginary part, point). `numerators` starts with (variant, output, input).
    """

    z: Array
    inverse_powers: Array
    numerators: Array
    denominators: Array


def _angles(plants: Sequence[LinearisedPlant], responses: Sequence[Response], fineness: int) -> Array:
    longest = max(plant.delay + len(plant.system) for plant in plants)
    parts = [
        np.geomspace(_SLOWEST, _SLOW, 15 * fineness),
        np.geomspace(_SLOW, np.pi, 50 * fineness),
        np.linspace(0, np.pi, (32 + 3 * longest) * fineness),
    ]
    poles = np.concatenate([response.poles for response in responses])
    for pole in poles[(poles.imag > 1e-6) & (np.abs(np.log(np.abs(poles) + 1e-300)) < 0.1 * np.angle(poles))]:
        width = max(abs(1 - abs(pole)), 1e-5)
        offsets = np.interp(np.arange(0, _AROUND_A_MODE.size, 1 / fineness), range(_AROUND_A_MODE.size), _AROUND_A_MODE)
        spacing = 2.0 ** np.floor(np.log2(0.5 * width / fineness))  # The modes of similar variants share their points.
        parts.append(np.round((np.angle(pole) + width * np.append(offsets, -offsets)) / spacing) * spacing)
    return np.unique(np.clip(np.concatenate(parts), _SLOWEST, np.pi))


def _dead_samples(plant: LinearisedPlant) -> int:
    """With several channels, dead time may also lie among the states, where it has nothing on the diagonal."""
    a, _, c, _ = blocks(plant.system, plant.n_inputs)
    return plant.delay + (int(np.count_nonzero(np.diag(a) == 0)) if plant.n_inputs * len(c) > 1 else 0)


def _grid(plants: Sequence[LinearisedPlant], fineness: int) -> Grid:
    responses = [Response(plant.system, plant.n_inputs) for plant in plants]
    # With dead time the loop has many poles near the circle, which hardly show in the command.
    ringing = -(_RINGING ** (1 / (1 + max(map(_dead_samples, plants)))))
    z = np.append(np.exp(1j * _angles(plants, responses, fineness)) * (1 + 1e-13), ringing)
    denominators = np.array([np.prod(1 - response.poles[:, None] / z, axis=0) for response in responses])
    denominators[:, -1] = np.abs(denominators[:, -1])  # The plant's own poles there are not the controller's doing.
    gains = np.array(
        [own.matrices(z).transpose(1, 2, 0) * z**-plant.delay for plant, own in zip(plants, responses, strict=True)]
    )
    parts = (z, z ** -np.arange(MAX_STATES + 1)[:, None], gains * denominators[:, None, None], denominators)
    return Grid(*(np.ascontiguousarray(np.stack([part.real, part.imag], axis=-2)) for part in parts))


class Grids(NamedTuple):
    """A problem's points on a coarse grid, for each generation, and on a fine one, for choosing a winner."""

    coarse: Grid
    fine: Grid
    origins: Sequence[Origin]
    size: float  #: a small change in y

    @classmethod
    def of(cls, points: Sequence[Point]) -> "Grids":
        plants = [point.plant for point in points]
        return cls(_grid(plants, 1), _grid(plants, 8), [point.origin for point in points], plants[0].size)

    def by_origin(self, grid: Grid, every: int) -> list[tuple[Origin, Grid]]:
        """For every so many of the outputs at which the plant rests, the part of a grid that lies there."""
        members = {origin: [own == origin for own in self.origins] for origin in sorted(set(self.origins))[::every]}
        return [
            (origin, grid._replace(numerators=grid.numerators[own], denominators=grid.denominators[own]))
            for origin, own in members.items()
        ]
