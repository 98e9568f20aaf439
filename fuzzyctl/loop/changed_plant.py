"""A plant with other values, moved to its own rest: a variant, a case of a sweep, or the start of a disturbance."""

from collections.abc import Mapping, Sequence
from contextlib import suppress

import numpy as np

from fuzzyctl.errors import FuzzyctlError, ImpossibleTaskError
from fuzzyctl.loop.contracts import Plant
from fuzzyctl.loop.equilibrium import is_at_rest, origin_of, rest_point, trim
from fuzzyctl.loop.hardware import input_range
from fuzzyctl.loop.linear import LinearPlant
from fuzzyctl.loop.named_values import HeldInputs, unheld, with_values

_NEAR_REST = 0.05  # of each state and input


def _tracked_outputs(plant: Plant, track: Sequence[str]) -> dict[int, float]:
    """At the plant's start, by their places."""
    outputs = origin_of(plant)
    return {place: outputs[place] for place in plant.named_channels.tracking(track).tracked}


def is_meant_to_rest(plant: Plant, track: Sequence[str]) -> bool:
    """Whether its start is a rest point, if only to a few digits."""
    if is_at_rest(plant):
        return True
    found = rest_point(plant, _tracked_outputs(plant, track))
    start = np.append(plant.initial_state(), plant.rest_input())
    return found is not None and bool(np.allclose(np.append(*found), start, rtol=_NEAR_REST, atol=1e-9))


def _sets_its_own_start(plant: Plant) -> bool:
    """Whether it ignores x0, so that it cannot be moved."""
    start = np.ravel(plant.initial_state())
    return np.array_equal(np.ravel(plant.replace(x0=start[: plant.n_states] + 1).initial_state()), start)


def at_own_rest(variant: Plant, like: Plant, track: Sequence[str], name: str) -> Plant:
    """A variant at its own rest, with the outputs at which `like` starts; or with its input, if that is on a limit."""
    outputs = _tracked_outputs(like, track)
    is_there = np.allclose([*_tracked_outputs(variant, track).values()], [*outputs.values()], rtol=1e-9, atol=1e-12)
    if is_there and is_at_rest(variant):
        return variant
    rest = like.rest_input()
    with suppress(FuzzyctlError):
        if (rest[:, None] == input_range(like)).any():
            return trim(variant, input=rest)
    place = ", ".join(f"{output:.4g}" for output in outputs.values())
    try:
        resting = trim(variant, output=[*outputs.values()], track=track)
    except FuzzyctlError:
        if _sets_its_own_start(variant):
            return variant
        raise ImpossibleTaskError(
            f"{name} cannot rest at the operating point of {place}; choose another, or a narrower range."
        ) from None
    for command, (low, high) in zip(resting.rest_input(), input_range(resting), strict=True):
        if not low <= command <= high:
            raise ImpossibleTaskError(
                f"the task is impossible: for {name} to rest at {place} takes a command of {command:.4g}, and the "
                f"actuator's limits are {low:g} to {high:g}. Choose another operating point or a narrower "
                "range, or widen the limits."
            )
    return resting


def with_start_kept(plant: Plant, values: Mapping[str, float]) -> Plant:
    """A linear plant's state ends with its last inputs, whose number changes with the dead time."""
    other = with_values(plant, values)
    is_linear = isinstance(unheld(other), LinearPlant)
    if not (is_linear and plant.x0 and other.x0 == plant.x0 and len(other.x0) != other.n_states):
        return other
    return other.replace(x0=()) if isinstance(other, HeldInputs) else other.replace(x0=(), u0=())


def name_of(values: Mapping[str, float], whose: str = "the plant") -> str:
    """In words."""
    return f"{whose} with {', '.join(f'{name} = {value:g}' for name, value in values.items())}"


def changed(plant: Plant, values: Mapping[str, float], track: Sequence[str] = ()) -> Plant:
    """The plant with other values in some of its fields. If it starts at rest, so does the result."""
    other = with_start_kept(plant, values)
    if not values.keys().isdisjoint(("x0", "u0")) or not is_meant_to_rest(plant, track):
        return other
    return at_own_rest(other, plant, track, name_of(values))
