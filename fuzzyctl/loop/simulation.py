"""Closed-loop simulation for users."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import cycle, groupby
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from fuzzyctl._checks import finite_array, positive, whole
from fuzzyctl._jit import Array
from fuzzyctl._notices import announced, warn
from fuzzyctl.errors import FuzzyctlError, NoRuleWarning, SignalWarning
from fuzzyctl.loop._purity import check_pure
from fuzzyctl.loop._signals import SignalLike, sample
from fuzzyctl.loop._trace import Trace
from fuzzyctl.loop.batch import Loop, check_pair, count_samples, held_between
from fuzzyctl.loop.changed_plant import changed
from fuzzyctl.loop.contracts import Controller, Plant, same_period
from fuzzyctl.loop.coverage import Coverage
from fuzzyctl.loop.drive import check_disturbance
from fuzzyctl.loop.engine import Signals
from fuzzyctl.loop.events import TimedCases, Timing
from fuzzyctl.loop.kernels import own_kernel
from fuzzyctl.loop.linear import LinearPlant, LTIController, is_lti
from fuzzyctl.loop.named_values import holding, ranges_of, value_of, with_values
from fuzzyctl.loop.nlsys import ControlPlant
from fuzzyctl.loop.status import Status
from fuzzyctl.loop.traced_plant import TracedPlant, checked_run
from fuzzyctl.loop.tracing import Tracer

if TYPE_CHECKING:
    from control import InputOutputSystem

PlantLike: TypeAlias = "Plant | InputOutputSystem"
ControllerLike: TypeAlias = "Controller | InputOutputSystem"
DisturbanceLike: TypeAlias = SignalLike | Mapping[str, SignalLike]  #: a load at the inputs, or disturbances by name

_REPAYS_TRACING = 250  # samples


def as_plant(plant: PlantLike, dt: float | None = None) -> Plant:
    """A plant as it is, or a python-control system as a plant. `dt` serves a system that has none."""
    if hasattr(plant, "isctime") and not isinstance(plant, Plant):
        kind = LinearPlant if is_lti(plant) else ControlPlant
        plant = kind.from_control(plant, dt=_period(plant) or dt)
    if not isinstance(plant, Plant):
        raise FuzzyctlError(f"the plant must be an instance of a Plant or a python-control system, not {plant!r}.")
    if own_kernel(plant) is None:
        check_pure(plant)
    return plant


def _period(block: object) -> float | None:
    dt = getattr(block, "dt", None)
    return dt if isinstance(dt, int | float) and not isinstance(dt, bool) and dt > 0 else None


def sampled_plant(plant: PlantLike, dt: float | None, controllers: Iterable[object] = ()) -> Plant:
    """A plant at its own sample time, or else at that of the first controller which has one, or else at `dt`."""
    plant = as_plant(plant, next(filter(None, map(_period, controllers)), dt))
    if dt is not None and not same_period(positive("dt", dt), plant.dt):
        raise FuzzyctlError(f"mismatched sample times: dt={dt!r} was given, but the loop's is {plant.dt:g} s.")
    return plant


def as_controller(controller: ControllerLike, dt: float) -> Controller:
    """A controller as it is, or a linear python-control system as one. A continuous system is sampled at `dt`."""
    if hasattr(controller, "isctime") and is_lti(controller):
        controller = LTIController.from_control(controller, dt=_period(controller) or dt)
    if not isinstance(controller, Controller):
        remedy = "Wrap a fuzzy system in a FuzzyController"
        if isinstance(controller, type):
            remedy = "Give it its gains, or let tune() or compare() find them"
        elif hasattr(controller, "controller"):
            remedy = "Give its .controller"
        raise FuzzyctlError(
            f"the controller must be an instance of a Controller or a linear python-control system, not "
            f"{controller!r}. {remedy}."
        )
    return controller


def as_pair(plant: PlantLike, controller: ControllerLike, dt: float | None) -> tuple[Plant, Controller]:
    """Both, where either may be a python-control system. An input that the controller measures is no actuator."""
    plant = sampled_plant(plant, dt, [controller])
    controller = as_controller(controller, plant.dt)
    return holding(plant, controller.measured), controller


def _times(n_samples: int, dt: float) -> Array:
    t = np.arange(n_samples, dtype=np.float64)
    t *= dt
    return t


def _stack(name: str, signals: Sequence[SignalLike], t: Array, channels: int) -> Array:
    rows = [sample(name, signal, t, channels) for signal in signals]
    shape = (max(map(len, rows)), channels)
    return np.array([np.broadcast_to(row, shape) for row in rows], order="C")


def _for_each_output(targets: Array, tracked: tuple[int, ...], n_outputs: int) -> Array:
    """References, (runs, samples, tracked), with zeros for the outputs that have none."""
    if tracked == tuple(range(n_outputs)):
        return targets
    reference = np.zeros((*targets.shape[:2], n_outputs))
    reference[..., tracked] = targets
    return reference


def _by_name(plant: Plant, disturbances: Sequence[DisturbanceLike], names: Sequence[str], t: Array) -> Array:
    """(runs, samples, names). One that a run does not give keeps the plant's own value."""
    runs = [given if isinstance(given, Mapping) else {} for given in disturbances]
    columns = [_stack(name, [run.get(name, value_of(plant, name)) for run in runs], t, 1) for name in names]
    return np.concatenate(np.broadcast_arrays(*columns), axis=2) if names else np.zeros((1, 1, 0))


def _traces(loop: Loop, signals: Signals, timed: TimedCases | None) -> list[Trace] | None:
    """None if the plant is a copy that has departed from its source, or has diverged where that might raise."""
    names = loop.plant.state_names
    out = checked_run(loop, signals, Coverage(trusted_after=0), timed, visits=bool(names))
    if out is None or (isinstance(loop.drive.source, TracedPlant) and not np.isfinite(out.y).all()):
        return None
    points = timed.timing.points if timed else 1
    t = _times(out.y.shape[2], loop.plant.dt)
    if points > 1:
        t /= points
    r = held_between(np.broadcast_to(signals.reference, (len(signals.gain), signals.n_samples, out.y.shape[3])), points)
    traces = [Trace.of(t, *run, loop.tracked) for run in zip(r, out.y[0], out.u[0], out.status[0], strict=True)]
    if not names:
        return traces
    pairs = zip(traces, out.visits[0], strict=True)
    return [replace(trace, states=dict(zip(names, visits.T, strict=False))) for trace, visits in pairs]


def _disturbed_traces(
    plant: Plant,
    controller: Controller,
    signals: Signals,
    names: Sequence[str],
    start: Array | None,
    timing: Timing | None,
    seed: int,
) -> list[Trace]:
    """Unless it is given a `start`, a plant that rests does so at the first values of each run's disturbances."""
    controller = controller.placed(plant)
    track = [plant.named_channels.outputs[i] for i in controller.named_channels.tracked]
    firsts = np.resize(signals.disturbances[:, 0], (len(signals.gain), len(names))).tolist()
    traces: list[Trace] = []
    for first, alike in groupby(firsts):
        own = signals.select(slice(len(traces), len(traces) + len(list(alike))))
        values = {name: value for name, value in zip(names, first, strict=True) if value != value_of(plant, name)}
        resting = plant
        if values:
            resting = changed(plant, values, track) if start is None else with_values(plant, values)
        ranges = ranges_of(names, own.disturbances)
        timed = TimedCases(timing, [[seed, 1, len(traces) + n] for n in range(len(own.gain))]) if timing else None
        is_long = len(own.gain) * own.n_samples >= _REPAYS_TRACING
        forms = [Tracer([resting], ranges)(resting), resting] if is_long else [resting]
        loops = (Loop(form, controller, start, disturbances=ranges, forgiving=False) for form in forms)
        runs = zip(next(filter(None, (_traces(loop, own, timed) for loop in loops))), cycle(own.disturbances))
        traces += [trace.with_disturbances(names, given) if names else trace for trace, given in runs]
    return traces


def _warn(traces: Sequence[Trace]) -> None:
    status = np.concatenate([trace.status for trace in traces])
    if count := np.count_nonzero(status & Status.NO_RULE.value):
        message = (
            f"no rule fired at {count} samples, where the fuzzy output was its default or the middle of its range."
        )
        warn(f"{message} trace.status marks them.", NoRuleWarning)
    if count := np.count_nonzero(status & Status.BAD_COMMAND.value):
        message = f"the controller's result was not finite at {count} samples, where its safe command was sent."
        warn(f"{message} trace.status marks them.", SignalWarning)


@announced("simulating")
def simulate_batch(
    plant: PlantLike,
    controller: ControllerLike,
    references: Sequence[SignalLike],
    duration: float,
    *,
    gains: ArrayLike = 1.0,
    disturbances: Sequence[DisturbanceLike] = (0.0,),
    noise: ArrayLike = 0.0,
    seed: int = 0,
    initial_state: ArrayLike | None = None,
    dt: float | None = None,
    timing: Timing | None = None,
) -> list[Trace]:
    """Many runs of `simulate`, on all cores. Each run gets its own noise.

    Parameters
    ----------
    references : one for each run
    duration : of each, in seconds
    gains, disturbances : one for each run, or one for all
    plant, controller, noise, seed, initial_state, dt, timing : as for `simulate`

    Returns
    -------
    A `Trace` for each run.

    Examples
    --------
    >>> import control
    >>> from fuzzyctl.controllers import PID
    >>> lag = control.tf(2, [5, 1])
    >>> pi = PID(2.0, 0.4, dt=0.1)
    >>> [round(float(trace.y[-1]), 2) for trace in simulate_batch(lag, pi, [1.0, 2.0], 20.0, gains=[0.8, 1.2])]
    [1.0, 2.0]
    """
    start = None if initial_state is None else finite_array("initial_state", initial_state).ravel()
    plant, controller = as_pair(plant, controller, dt)
    given = dict.fromkeys(name for run in disturbances if isinstance(run, Mapping) for name in run)
    names = [check_disturbance(plant, name) for name in given]
    plant = holding(plant, names)
    check_pair(plant, controller)
    tracked = controller.named_channels.tracked
    n = len(references)
    ny = plant.n_outputs
    nu = plant.n_inputs
    gain = finite_array("gain", gains).ravel()
    if n == 0 or gain.size not in (1, n) or len(disturbances) not in (1, n):
        raise FuzzyctlError("give one or more references, and one gain and disturbance for each or for all.")
    t = _times(count_samples(duration, plant.dt, n * (4 * ny + 2 * nu + 2 * len(names))), plant.dt)
    spread = finite_array("noise", noise)
    if (spread < 0).any() or spread.shape not in ((), (ny,)):
        raise FuzzyctlError(f"noise is a standard deviation, 0 or more, for all outputs or each; not {noise!r}.")
    seed = whole("seed", seed, 0)
    errors = np.zeros((1, 1, ny))
    if spread.any():
        errors = spread * np.random.default_rng(seed).standard_normal((n, t.size, ny))
    signals = Signals(
        t.size,
        np.resize(gain, n),
        _for_each_output(_stack("the reference", references, t, len(tracked)), tracked, ny),
        _stack("the disturbance", [0.0 if isinstance(run, Mapping) else run for run in disturbances], t, nu),
        errors,
        disturbances=_by_name(plant, disturbances, names, t),
    )
    del t  # Each trace gets its own times, and a long run should not hold both.
    traces = [
        replace(trace, output_names=plant.output_names, input_names=plant.input_names)
        for trace in _disturbed_traces(plant, controller, signals, names, start, timing, seed)
    ]
    _warn(traces)
    if plant.wrap:
        return [replace(trace, r=plant.unwrapped(trace.r, trace.tracked_y, tracked)) for trace in traces]
    return traces


def simulate(
    plant: PlantLike,
    controller: ControllerLike,
    reference: SignalLike = 1.0,
    duration: float | None = None,
    *,
    gain: float = 1.0,
    disturbance: DisturbanceLike = 0.0,
    noise: ArrayLike = 0.0,
    seed: int = 0,
    initial_state: ArrayLike | None = None,
    dt: float | None = None,
    timing: Timing | None = None,
) -> Trace:
    """Run a plant under a controller. At each sample: measure, compute the command, hold it for `dt`.

    Parameters
    ----------
    plant : a `Plant` or a python-control system; a continuous one is sampled at the controller's `dt`
    controller : a `Controller`, or a linear python-control system that acts on the error
    reference : a number, a `Step`, `Ramp` or `Sine`, any function of an array of times, or an array. It has a
        column for each output that the controller tracks.
    duration : seconds; an array reference gives its own
    gain : scales the plant's input about its rest value, to model an uncertain gain
    disturbance : added to the plant's input after the limits and the dead time; given like `reference`. Or such
        signals by name, for numeric fields of the plant, its system's parameters, or inputs that are then no actuators.
        A plant that starts at rest does so at their first values, and the controller gets those that it measures.
    noise : standard deviation of white Gaussian noise on the measurement, drawn from `seed`
    initial_state : replaces the plant's own
    dt : the sample time, needed only if plant and controller are both continuous
    timing : jitter, delays, lost samples and so on, drawn from `seed`. The run then uses the slower event engine.

    Returns
    -------
    A `Trace`: t, r, y and u at each sample, with `metrics()` and `plot()`.

    Examples
    --------
    >>> import control
    >>> from fuzzyctl.controllers import PID
    >>> lag = control.tf(2, [5, 1])
    >>> pi = PID(2.0, 0.4, dt=0.1)
    >>> round(simulate(lag, pi, 1.0, 20.0).metrics().settling_time, 1)
    4.8
    """
    plant, controller = as_pair(plant, controller, dt)
    if duration is None:
        if callable(reference) or np.size(reference) <= plant.n_outputs:
            raise FuzzyctlError("give a duration in seconds, or a reference with one value for each sample.")
        duration = (np.shape(reference)[0] - 1) * plant.dt
    return simulate_batch(
        plant,
        controller,
        [reference],
        duration,
        gains=gain,
        disturbances=[disturbance],
        noise=noise,
        seed=seed,
        initial_state=initial_state,
        timing=timing,
    )[0]
