"""A controller as a python-control system: a nonlinear block, or its linearisation."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from fuzzyctl._checks import choice, finite, finite_array
from fuzzyctl._jit import Array
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.loop._running import RunningController
from fuzzyctl.loop.channels import Channels, Labels
from fuzzyctl.loop.contracts import Controller
from fuzzyctl.loop.controller_linearisation import two_degrees_of_freedom
from fuzzyctl.loop.hardware import switched_inputs
from fuzzyctl.loop.relay import RelayState
from fuzzyctl.loop.state_space import blocks, on_path
from fuzzyctl.loop.tick import FORCED, GIVEN, MISSED, MODE, OFFSET, RESET, RUN, STARTED, state_names

if TYPE_CHECKING:
    from control import NonlinearIOSystem, StateSpace

_COPIES = ("", "_copy1", "_copy2")  # of a latched value
_SMALL = 1e-5  # of the largest output, or of 1: the change over which a controller with no formula is differenced


def _labels(channels: Channels) -> Labels:
    """Those by which python-control connects the block to its plant. It keeps the dot for a system's name."""
    if channels.is_named:
        groups = channels.labels.r, channels.outputs, channels.inputs
        return Labels(*(tuple(name.replace(".", "_") for name in names) for names in groups))

    def numbered(signal: str, count: int) -> tuple[str, ...]:
        return (signal,) if count == 1 else tuple(f"{signal}[{i}]" for i in range(count))

    return Labels(*map(numbered, "ryu", map(len, (channels.tracked, channels.outputs, channels.inputs))))


def _measured_labels(controller: Controller) -> list[str]:
    """They are the disturbances' own names, by which a plant's inputs are connected too."""
    taken = [label for group in _labels(controller.named_channels) for label in group]
    labels = [name.replace(".", "_") for name in controller.measured]
    for label in labels:
        if [*taken, *labels].count(label) > 1:
            raise FuzzyctlError(
                f"python-control connects signals by name, and two are named {label!r}. Rename the disturbance."
            )
    return labels


def _names(controller: Controller, n_states: int) -> list[str]:
    """Of each state of its kernel. One that has no name is numbered."""
    known = {place: name for name, place in controller.state_places.items()}
    return [known.get(place, f"state{place}") for place in range(n_states)]


class _PureController:
    """A running controller with its state passed in and out, as the change from its start.

    A state that keeps its value is a pole at 1 to python-control, which linearises by moving one state at a time. So
    the block leaves out those that can never change, and clears the safe command that was sent once it is not needed.
    What remains is the offset for bumpless transfer, which the first sample sets for good. It is latched as the
    median of three copies, which no move of one of them changes.
    """

    def __init__(self, running: RunningController) -> None:
        controller = running.controller
        self._running = running
        self._ends = np.cumsum([len(controller.named_channels.tracked), controller.n_measurements])  # of r and of y
        self._holds = np.isnan(controller.safe_commands)
        self._switched = list(switched_inputs(controller.relays))
        self._start = self._whole_state()
        held = [name for name, holds in zip(state_names(controller, "held"), self._holds, strict=True) if holds]
        stems = [state_names(controller, "relay")[place] for place in self._switched]
        of_relays = [f"{stem}_{name}" for stem in stems for name in RelayState._fields]
        names = [*_names(controller, running.state.size), *held, *of_relays]
        places = controller.state_places
        constant: set[str] = set()
        self._flags: list[int] = []
        self._forced: list[int] = []
        self._resets: dict[int, int] = {}  # by the place of their offset
        if law := controller.as_law:
            used = law.written({name: float(value) for name, value in law.constants().items()}).states
            constant = places.keys() - {state.name for state in used} | {
                *state_names(law, GIVEN),
                *state_names(law, RESET),
            }
            if self._start[places[MODE]] == RUN:
                constant |= {MODE, *state_names(law, OFFSET)}
            pairs = zip(state_names(law, OFFSET), state_names(law, RESET), strict=True)
            self._resets = {places[offset]: places[reset] for offset, reset in pairs if offset not in constant}
            self._flags = [place for name, place in places.items() if name in (MODE, MISSED) or name.endswith(STARTED)]
            self._forced = [places[name] for name in state_names(law, FORCED) if name in places]
        self._missed = places.get(MISSED)
        #: For each state of the block by name, its place in the controller's.
        self.places = {
            f"{name}{suffix}".replace(".", "_"): place
            for place, name in enumerate(names)
            if name not in constant
            for suffix in (_COPIES if place in self._resets else _COPIES[:1])
        }
        self._places = np.array(list(self.places.values()), dtype=np.intp)

    def _whole_state(self) -> Array:
        running = self._running
        return np.concatenate([running.state, running.safe[self._holds], *running.relay_states[self._switched]])

    def command(self, x: Array, signals: Array) -> Array:
        running = self._running
        state = self._start.copy()
        state[self._places] += x
        state[self._flags] = np.rint(state[self._flags])
        for offset, reset in self._resets.items():
            state[offset] = state[reset] = sorted(x[self._places == offset])[1]
        ends = np.cumsum([running.state.size, self._holds.sum()])
        running.state[:], running.safe[self._holds], of_relays = np.split(state, ends)
        running.relay_states[self._switched] = of_relays.reshape(-1, len(RelayState._fields))
        r, y, w = np.split(signals, self._ends)
        return running.command(r, y, **dict(zip(running.controller.measured, w, strict=True))).copy()

    def update(self, x: Array, signals: Array) -> Array:
        self.command(x, signals)
        state = self._whole_state()
        if self._missed is not None and not state[self._missed]:
            state[self._forced] = 0.0
        return (state - self._start)[self._places]


def as_nlsys(start: RunningController, name: str | None) -> "NonlinearIOSystem":
    """See `Controller.to_control`."""
    import control

    block = _PureController(start)
    r, y, u = _labels(start.controller.named_channels)
    return control.nlsys(
        lambda t, x, signals, params: block.update(x, signals),
        lambda t, x, signals, params: block.command(x, signals),
        inputs=[*r, *y, *_measured_labels(start.controller)],
        outputs=list(u),
        states=list(block.places),
        dt=start.controller.dt,
        name=name,
    )


def _measured_at_rest(controller: Controller, given: Mapping[str, float]) -> list[float]:
    for name in given:
        choice("measured disturbance", name, controller.measured)
    values = {**controller.measured_origins, **given}
    if missing := [name for name in controller.measured if name not in values]:
        raise FuzzyctlError(
            f"the controller has no usual value of {missing[0]!r}; give one, as in measured={{{missing[0]!r}: 1.0}}."
        )
    return [finite(name, values[name]) for name in controller.measured]


def linearised(
    controller: Controller, point: ArrayLike | None, measured: Mapping[str, float], name: str | None
) -> "StateSpace":
    """See `Controller.linearize`."""
    import control

    r, y, u = _labels(controller.named_channels)
    if point is None:
        point = np.broadcast_to(getattr(controller.unfiltered, "origin", 0.0), len(y))
    origin = finite_array("y", point).ravel()
    if origin.size != len(y):
        raise FuzzyctlError(f"y must be {len(y)} number(s), one for each of {', '.join(y)}; not {point!r}.")
    inputs = [*r, *y, *_measured_labels(controller)]
    at_rest = (*origin.tolist(), *_measured_at_rest(controller, measured))
    system, names = two_degrees_of_freedom(controller, at_rest, _SMALL * max(1.0, np.abs(origin).max()))
    a, b, c, d = blocks(system, len(inputs))
    kept = on_path(system, len(a))
    names = names or _names(controller, len(a))
    states = [names[place].replace(".", "_") for place in kept]
    matrices = a[np.ix_(kept, kept)], b[kept], c[:, kept], d
    return control.ss(*matrices, controller.dt, inputs=inputs, outputs=list(u), states=states, name=name)
