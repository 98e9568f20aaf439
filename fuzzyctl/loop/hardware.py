"""A plant's sensors and actuators as they really are: their resolution, dead band, backlash and switching."""

from collections.abc import Iterable
from dataclasses import fields

import numpy as np

from fuzzyctl._jit import Array
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.loop.contracts import HARDWARE, Plant, by_channel, hardware_keys, limit_rows, relays_of
from fuzzyctl.loop.relay import Relay, RelaySamples


def settings_of(plant: Plant) -> dict[str, object]:
    """The fields that every plant has, for one that stands in for this one."""
    common = {own.name: getattr(plant, own.name) for own in fields(Plant) if own.name not in HARDWARE}
    return common | dict.fromkeys(HARDWARE, 0.0) | hardware_keys(plant)


def is_ideal(plant: Plant) -> bool:
    """Whether the loop adds none of these to the plant's equations."""
    return not hardware_keys(plant)


def resolutions(plant: Plant) -> Array:
    """For each output; 0 where the readings are not rounded."""
    return by_channel(plant, "resolution")


def rest_command(plant: Plant) -> Array:
    """The commands that give the plant its input at rest. They lie beyond any dead band."""
    rest = plant.rest_input()
    return rest + np.sign(rest) * by_channel(plant, "deadband") if "deadband" in hardware_keys(plant) else rest


def input_range(plant: Plant) -> Array:
    """The (low, high) of each input that a command can bring about, behind the dead band and the backlash."""
    limits = limit_rows(plant.input_limits, plant.n_inputs)
    if is_ideal(plant):
        return limits
    deadband = by_channel(plant, "deadband")
    slack = by_channel(plant, "backlash") / 2
    low, high = (ends - np.clip(ends, -deadband, deadband) for ends in limits.T)
    rest = plant.rest_input()  # It may lie within the last of the play.
    return np.column_stack([np.clip(rest, low, low + slack), np.clip(rest, high - slack, high)])


def idealised(plant: Plant) -> Plant:
    """The plant whose commands are its inputs, within their `input_range`."""
    if is_ideal(plant):
        return plant
    return plant.replace(**dict.fromkeys(hardware_keys(plant), 0.0), input_limits=input_range(plant).tolist())


def relay_rows(relays: Iterable[Relay], n_commands: int, dt: float) -> Array:
    """A row of `RelaySamples` for each command. Of two relays on one, the later's levels and the longer times hold."""
    rows = np.zeros((n_commands, len(RelaySamples._fields)))
    for relay in relays:
        if relay.command >= n_commands:
            raise FuzzyctlError(f"a relay is on command {relay.command}; choose one from 0 to {n_commands - 1}.")
        off, on, *times = relay.in_samples(dt)
        rows[relay.command] = off, on, *np.maximum(times, RelaySamples(*rows[relay.command])[-len(times) :])
    return rows


def check_hardware(plant: Plant) -> None:
    """Refuse keys that do not fit the plant's channels, limits or sample time. A constructor cannot yet know those."""
    for name in hardware_keys(plant):
        by_channel(plant, name)
    relay_rows(relays_of(plant), plant.n_inputs, plant.dt)


def relay_lag(relays: Iterable[Relay], dt: float) -> int:
    """The samples of dead time that stand for some relays in a linear model: half of the longest cycle."""
    return max((int(np.ceil(relay.in_samples(dt).cycle / 2)) for relay in relays), default=0)


def switched_inputs(relays: Iterable[Relay]) -> tuple[int, ...]:
    """The places of the commands that some relays take."""
    return tuple(sorted({relay.command for relay in relays}))
