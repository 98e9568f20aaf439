"""Half a loop: a plant under recorded commands, or a controller under recorded measurements."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from fuzzyctl._checks import finite, finite_array
from fuzzyctl._jit import Array, compiled
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.loop.batch import Loop
from fuzzyctl.loop.contracts import Controller, Plant
from fuzzyctl.loop.engine import Signals
from fuzzyctl.loop.linear import LinearPlant
from fuzzyctl.loop.named_values import holding
from fuzzyctl.loop.simulation import PlantLike, as_plant


@dataclass(frozen=True)
class _Playback(Controller):
    """Sends recorded commands, one row for each sample."""

    commands: Array
    outputs: int

    @property
    def n_states(self) -> int:
        return 1

    @property
    def n_measurements(self) -> int:
        return self.outputs

    @property
    def n_commands(self) -> int:
        return int(self.commands.shape[1])

    def parameters(self) -> Array:
        return np.ravel(self.commands)

    @staticmethod
    @compiled
    def kernel(p: Array, x: Array, ry: Array, u: Array) -> int:
        for i in range(u.size):
            u[i] = p[int(x[0]) * u.size + i]
        x[0] += 1
        return 0


def playback(plant: Plant, commands: Array) -> Controller:
    """The controller that sends a plant some commands, a row for each sample."""
    return _Playback(commands.reshape(len(commands), -1), plant.n_outputs, dt=plant.dt)


def respond(
    plant: PlantLike,
    u: ArrayLike,
    *,
    gain: float = 1.0,
    disturbance: ArrayLike = 0.0,
    initial_state: ArrayLike | None = None,
    dt: float | None = None,
    forgiving: bool = False,
) -> Array:
    """The open-loop response of a plant. y[k] is read before u[k] acts.

    Parameters
    ----------
    plant : a `Plant` or a python-control system
    u : the input at each sample: (samples,) or (samples, inputs)
    gain, disturbance : a factor on the input about its value at rest, and a constant that is added to it,
        or one for each input
    initial_state : replaces the plant's own
    dt : the sample time in seconds, for a continuous python-control system
    forgiving : whether a plant that leaves the domain of its equations gives NaN, in place of its error

    Returns
    -------
    The output: (samples,) or (samples, outputs). It is NaN once it has overflowed.

    Examples
    --------
    >>> import control
    >>> respond(control.tf(1, [1, 0]), [1.0, 1.0, 0.0], dt=0.5).round(6).tolist()
    [0.0, 0.5, 1.0]
    """
    plant = as_plant(plant, dt)
    commands = finite_array("u", u)
    if commands.ndim not in (1, 2) or commands.size == 0 or commands.size != len(commands) * plant.n_inputs:
        raise FuzzyctlError(f"u needs a row for each sample and {plant.n_inputs} column(s), not {commands.shape}.")
    loads = finite_array("disturbance", disturbance)
    if loads.shape not in ((), (plant.n_inputs,)):
        raise FuzzyctlError(f"disturbance must be one number, or one for each of {plant.n_inputs} input(s).")
    loop = Loop(plant, playback(plant, commands), initial_state, forgiving=forgiving)
    y = loop.run(Signals.at_rest(len(commands), plant, finite("gain", gain), loads)).y[0, 0]
    return y[:, 0] if plant.n_outputs == 1 else y


class Replay:
    """Feeds recorded references, outputs and measured disturbances to controllers that are like the given one.

    Each has the shape (runs, samples, channels).
    """

    def __init__(self, controller: Controller, r: Array, y: Array, measured: Array | None = None) -> None:
        ranges = dict.fromkeys(controller.measured, (-np.inf, np.inf))
        self._loop = Loop(self.plant(controller), controller, disturbances=ranges)
        references = np.zeros(y.shape)
        references[..., list(controller.named_channels.tracked)] = r
        no_load = np.zeros((len(y), 1, controller.n_commands))
        self._signals = Signals(y.shape[1], np.ones(len(y)), references, no_load, y)
        if measured is not None:
            self._signals = self._signals._replace(disturbances=measured)

    @staticmethod
    def plant(controller: Controller) -> Plant:
        """One that never moves, so that its sensors read only their noise, which is then the recording."""
        channels = controller.named_channels
        inputs = (*channels.inputs, *controller.measured)
        b = ((0.0,) * len(inputs),)
        c = ((0.0,),) * len(channels.outputs)
        still = LinearPlant(((-1.0,),), b, c, dt=controller.dt, input_names=inputs)
        return holding(still, controller.measured)

    def commands(self, parameters: Array) -> Array:
        """For each row of kernel parameters: (runs, samples, commands)."""
        return self._loop.score(parameters, self._signals, lambda out: out.u)
