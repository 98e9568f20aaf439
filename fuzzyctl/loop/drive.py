"""How disturbances reach a plant's kernel during a run: as inputs, or as entries of its parameters."""

from collections.abc import Mapping, Sequence
from typing import Protocol, runtime_checkable

import numpy as np

from fuzzyctl._jit import Array, Indices
from fuzzyctl.errors import unknown
from fuzzyctl.loop.contracts import Plant, split_delay
from fuzzyctl.loop.kernels import Flow, Kernel, flows, output_of, own_flow, own_kernel, plant_kernel
from fuzzyctl.loop.named_values import (
    HeldInputs,
    Ranges,
    changer,
    held_inputs,
    named_values,
    range_ends,
    unheld,
    with_values,
)

Places = Mapping[str, Sequence[int]]  #: where a plant's `parameters()` hold each of some values


@runtime_checkable
class StandIn(Protocol):
    """A compiled copy of a plant."""

    @property
    def source(self) -> Plant:
        """The plant itself."""

    def parameter_places(self, names: Sequence[str]) -> Places:
        """Where its `parameters()` hold some values of the source."""


def check_disturbance(plant: Plant, name: str) -> str:
    """A name that can change during a run."""
    known = [*named_values(plant), *(plant.named_channels.inputs if plant.n_inputs > 1 else ())]
    if name not in known:
        raise unknown(f"disturbance of {type(unheld(plant)).__name__},", name, known)
    return name


def _probed_places(plant: Plant, ranges: Ranges) -> Places | None:
    """None unless the kernel's parameters hold each value as it is, and nothing that is computed from it."""

    def parameters(values: Mapping[str, float]) -> Array:
        return np.array(with_values(plant, values).parameters(), dtype=np.float64)

    lows, highs = range_ends(ranges)
    base = parameters(lows)
    places: dict[str, list[int]] = {}
    for name in ranges:
        raised = parameters(lows | {name: highs[name]})
        if raised.shape != base.shape:
            return None
        places[name] = np.flatnonzero((base == lows[name]) & (raised == highs[name])).tolist()
    for values in (lows, highs, {name: (lows[name] + highs[name]) / 2 for name in ranges}):
        written = np.array(plant.parameters(), dtype=np.float64)
        for name, value in values.items():
            written[places[name]] = value
        if not np.array_equal(written, parameters(values), equal_nan=True):
            return None
    return places


class Drive:
    """A plant, ready for some of its `named_values` to change within their ranges.

    Attributes
    ----------
    source : the plant with all its inputs, which is what runs
    values : of each column of the engine's disturbances, at the start: first those that change, and then other held
        inputs and what the controller has `measured`
    fields : the ranges of those that change, and are no inputs
    actuators : their places among the source's inputs
    to_inputs, to_parameters : rows of (a column of the disturbances, its place)
    """

    def __init__(self, plant: Plant, ranges: Ranges, measured: Sequence[str] = (), *, forgiving: bool) -> None:
        source = self.source = unheld(plant)
        held = held_inputs(plant)
        self.values: dict[str, float] = {}
        if names := list(dict.fromkeys([*ranges, *held, *measured])):
            own = self.original
            known = named_values(own) | named_values(plant)
            self.values = {name: known[name if name in known else check_disturbance(own, name)] for name in names}
        self.fields = {name: ends for name, ends in ranges.items() if name not in held}
        actuators = plant.actuators if isinstance(plant, HeldInputs) else range(plant.n_inputs)
        self.actuators = np.array(actuators, np.int64)
        self.to_inputs = self._routes({name: [source.named_channels.inputs.index(name)] for name in held})
        self.delay = split_delay(plant.delay, plant.dt)[0]
        self.kernel = plant_kernel(source, forgiving=forgiving)
        self.parameters = np.array(source.parameters(), dtype=np.float64)
        places = self._places()
        if places is None:
            places = {name: [place] for place, name in enumerate(self.fields)}
            self.kernel = self._plain_kernel(forgiving)
            self.parameters = np.zeros(len(places))
        self.to_parameters = self._routes(places)

    def _routes(self, places: Places) -> Indices:
        rows = [(list(self.values).index(name), place) for name, own in places.items() for place in own]
        return np.array(rows, np.int64).reshape(-1, 2)

    def _places(self) -> Places | None:
        if not self.fields:
            return {}
        if isinstance(self.source, StandIn):
            return self.source.parameter_places(list(self.fields))
        return _probed_places(self.source, self.fields) if own_kernel(self.source) else None

    def _plain_kernel(self, forgiving: bool) -> Kernel:
        """Its parameters are the values of the `fields`."""
        changed = changer(self.source, self.fields)

        def kernel(p: Array, x: Array, u: Array, y: Array) -> int:
            plant = changed(p.tolist())
            return plant_kernel(plant, forgiving=forgiving)(np.array(plant.parameters(), dtype=np.float64), x, u, y)

        return kernel

    @property
    def original(self) -> Plant:
        """The source, or the plant of which that is a copy."""
        return self.source.source if isinstance(self.source, StandIn) else self.source

    def flow(self, start: Array) -> tuple[Flow | None, Indices]:
        """How the plant moves between samples, if it does, in a run from a `start`; and its `to_parameters`."""
        if not flows(self.original):
            return None, self.to_parameters
        if (isinstance(self.source, StandIn) or not self.fields) and (flow := own_flow(self.source)):
            return flow, self.to_parameters
        changed = changer(self.original, self.fields)
        state = start  # It may grow, with inputs that are on their way.

        def kernel(p: Array, x: Array, u: Array, y: Array) -> int:
            nonlocal state
            *values, span = p.tolist()
            plant = changed(values)
            state = np.ravel(plant.state_after(state, u.copy(), span))
            x[: min(state.size, start.size)] = state[: start.size]
            y[:] = output_of(plant, state) if np.isfinite(state).all() else np.nan
            return 0

        places = {name: [place] for place, name in enumerate(self.fields)}
        return Flow(kernel, np.zeros(len(places) + 1), len(places)), self._routes(places)

    def columns(self, names: Sequence[str]) -> Indices:
        """Of some of the disturbances."""
        return np.array([list(self.values).index(name) for name in names], np.int64)

    def completed(self, changing: Array) -> Array:
        """All the columns, (cases, samples, disturbances), from those that change."""
        steady = list(self.values.values())[changing.shape[2] :]
        if not steady:
            return changing
        return np.concatenate([changing, np.broadcast_to(steady, (*changing.shape[:2], len(steady)))], axis=2)
