"""Filters that are tuned together with a controller."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from fuzzyctl._checks import whole
from fuzzyctl._jit import Array
from fuzzyctl.design._parameters import Linear, Parameters, rounded
from fuzzyctl.design._space import SearchSpace
from fuzzyctl.loop import Controller, Feedforward, Filter, Filtered, lowpass, notch
from fuzzyctl.loop.parts import Constants, unchecked
from fuzzyctl.loop.plant_linearisation import linearise_plant
from fuzzyctl.loop.state_space import Response
from fuzzyctl.task.problem import Problem

_LIGHT_DAMPING = 0.3
_SAME_MODE = 5  # decimals of the angle. A matrix of transfer functions may repeat a pole in each of its entries.
_DEPTH = 0.05
_WIDTH = 0.2
_SPARE_FREQUENCIES = (0.4, 0.25)  # of the sampling rate
_SPARE_DEPTH = 0.5
_NOTCH_SHIFT = 0.05  # of the logarithm of its frequency: a large change for a notch, where a low-pass takes 1
_HIGHEST = 0.495  # of the sampling rate, so that a rounded frequency stays below half of it


class Filters(NamedTuple):
    """The filters around a controller, and its feedforward."""

    command: Sequence[Filter] = ()
    reference: Sequence[Filter] = ()
    feedforward: Sequence[Feedforward] = ()

    @classmethod
    def of(cls, controller: Controller) -> Self:
        if not isinstance(controller, Filtered):
            return cls()
        return cls(controller.command, controller.reference, controller.feedforward)

    def around(self, controller: Controller) -> Controller:
        """A controller that has filters of its own keeps them."""
        own = Filters.of(controller)
        parts = own.command or self.command, own.reference or self.reference, own.feedforward or self.feedforward
        return Filtered(controller.unfiltered, *parts) if any(self) else controller


def starting_filters(problem: Problem, notches: int, reference_filter: bool) -> Filters:
    """A notch on each of the plant's strongest resonances, as sampling shows them, and a low-pass on the reference.

    Notches beyond its resonances start shallow and far above the loop's bandwidth, where they do little harm.
    """
    dt = problem.plant.dt
    found = []
    if whole("notches", notches, 0):
        response = Response(linearise_plant(problem.plant).system, problem.plant.n_inputs)
        poles = response.poles[response.poles.imag > 1e-3]
        angles = np.angle(poles[-np.log(np.abs(poles)) < _LIGHT_DAMPING * np.angle(poles)])
        angles = angles[np.sort(np.unique(angles.round(_SAME_MODE), return_index=True)[1])]
        peaks = np.abs(response.matrices(np.exp(1j * angles) * 1.0001)).max(axis=(1, 2))
        strongest = np.argsort(-peaks)[:notches]
        found = [notch(angle / (2 * np.pi * dt), _DEPTH, _WIDTH) for angle in np.sort(angles[strongest])]
        spare = np.linspace(*_SPARE_FREQUENCIES, notches - len(found))
        found += [notch(share / dt, _SPARE_DEPTH, _WIDTH) for share in spare]
    corner = min([0.1 / dt, *(0.6 * section.frequency for section in found)])
    return Filters(found, [lowpass(corner)] if reference_filter else [])


def with_filters(space: SearchSpace, filters: Filters, dt: float) -> SearchSpace:
    """The family behind filters, whose frequency, damping and depth are searched around the given ones.

    The feedforward stays as it is.
    """
    sections = [*filters.command, *filters.reference]
    n_command = len(filters.command)
    if not any(filters):
        return space
    starts = np.atleast_2d(space.starts)
    size = starts.shape[-1]
    depths = np.array([section.depth for section in sections if section.depth is not None])
    # The logarithms of the factors by which each is changed.
    parameters = Parameters(
        frequency=Linear(1.0, -8, 8, len(sections)),
        damping=Linear(0.7, -6, 6, len(sections)),
        depth=Linear(1.0, -8, 8, depths.size),
    )

    warped = np.tan(np.pi * dt * np.array([section.frequency for section in sections]))
    shift_unit = np.array([1.0 if section.depth is None else _NOTCH_SHIFT for section in sections])
    dampings = np.array([section.damping for section in sections])

    def moved(vectors: Array) -> Filters:
        p = parameters.values(vectors[..., size:])
        shifted = np.arctan(warped * np.exp(shift_unit * p.frequency.T)) / np.pi
        new_frequencies = rounded(np.minimum(shifted, _HIGHEST) / dt).T
        new_dampings = rounded(dampings * np.exp(p.damping.T)).T
        new_depths = iter(rounded(depths * np.exp(p.depth.T)).T)
        found = []
        for section, frequency, damping in zip(sections, new_frequencies, new_dampings, strict=True):
            fields = {
                "frequency": frequency,
                "damping": damping,
                "depth": None if section.depth is None else next(new_depths),
            }
            found.append(replace(section, **fields) if vectors.ndim == 1 else unchecked(section, **fields))
        return Filters(found[:n_command], found[n_command:], filters.feedforward)

    def constants(vectors: Array) -> Constants:
        assert space.constants is not None
        return {**space.constants(vectors[:, :size]), **Filtered.filter_constants(*moved(vectors), dt)}

    return replace(
        space,
        starts=np.concatenate([starts, np.zeros((*starts.shape[:-1], parameters.size))], axis=-1),
        spread=np.append(np.broadcast_to(space.spread, size), np.full(parameters.size, np.mean(space.spread))),
        build=lambda vector: moved(vector).around(space.build(vector[:size])),
        pack=None,
        constants=constants if space.constants else None,
    )
