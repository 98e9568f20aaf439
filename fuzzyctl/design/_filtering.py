"""Filters that are tuned together with a controller."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from fuzzyctl._checks import whole
from fuzzyctl._jit import Array
from fuzzyctl.design._linearise import plant_matrices, response
from fuzzyctl.design._problem import Problem
from fuzzyctl.design._space import SearchSpace
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.loop import Controller, Filter, Filtered, filter_parameters, lowpass, notch

Filters = tuple[Sequence[Filter], Sequence[Filter]]  # on the command, and on the reference


def starting_filters(problem: Problem, notches: int, reference_filter: bool) -> Filters:
    """A notch on each of the plant's strongest resonances, as sampling shows them, and a low-pass on the reference."""
    dt, found = problem.plant.dt, []
    if whole("notches", notches, 0):
        matrices, _ = plant_matrices(problem.plant, 1e-6 * problem.scales.command)
        poles = np.linalg.eigvals(matrices[0])
        angles = np.angle(
            poles[(poles.imag > 1e-3) & (-np.log(np.abs(poles) + 1e-300) < 0.3 * np.abs(np.angle(poles)))]
        )
        if angles.size < notches:
            raise FuzzyctlError(f"notches is {notches}, but the plant has {angles.size} lightly damped mode(s).")
        heights = np.abs(response(matrices, np.exp(1j * angles) * 1.0001))
        found = [
            notch(angle / (2 * np.pi * dt), 0.05, 0.2) for angle in np.sort(angles[np.argsort(-heights)[:notches]])
        ]
    corner = min([0.1 / dt, *(0.6 * section.frequency for section in found)])
    return found, [lowpass(corner)] * reference_filter


def filters_of(controller: Controller) -> Filters:
    """The filters that a controller has."""
    return (controller.command, controller.reference) if isinstance(controller, Filtered) else ((), ())


def with_filters(space: SearchSpace, filters: Filters, dt: float) -> SearchSpace:
    """The family behind filters, whose frequency, damping and depth are searched around the given ones."""
    sections, n_command = [*filters[0], *filters[1]], len(filters[0])
    if not sections:
        return space
    starts = np.atleast_2d(space.starts)
    size = starts.shape[1]

    def moved(theta: Array) -> Filters:
        values, found = iter(np.clip(theta[size:], -8, 8).tolist()), []
        for section in sections:
            shift = np.exp(next(values) * (1.0 if section.depth is None else 0.05))
            frequency = np.arctan(np.tan(np.pi * section.frequency * dt) * shift) / (np.pi * dt)
            depth = None if section.depth is None else section.depth * np.exp(next(values))
            found.append(Filter(frequency, section.damping * np.exp(0.7 * next(values)), depth))
        return found[:n_command], found[n_command:]

    def pack(theta: Array) -> Array:
        command, reference = moved(theta)
        own: Any = space.pack(theta[:size]) if space.pack else space.build(theta[:size]).parameters()
        return np.append(filter_parameters([*reference, *command], dt), own)

    extra = sum(2 + (section.depth is not None) for section in sections)
    return replace(
        space,
        starts=np.pad(starts, ((0, 0), (0, extra))),
        build=lambda theta: Filtered(space.build(theta[:size]), *moved(theta)),
        pack=pack,
    )
