"""An FMU as a pure function of its state, and the checks that it is one.

A session has two instances. The kernel runs the first, which keeps whatever the unit remembers. The second, the
witness, starts anew from the state alone. If the two ever disagree, the unit has a memory that x does not hold.
"""

import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import NoReturn

import numpy as np

from fuzzyctl._jit import Array
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.loop.fmu import _kernel
from fuzzyctl.loop.fmu._archive import MODEL_EXCHANGE, Archive, Wiring
from fuzzyctl.loop.fmu._instance import FATAL, CallError, Instance

_COMPARED_EVERY = 251  # samples
_SAME_RATES = 1e-6
_NUDGE = 1e-5  # of each state and input, which takes them off a switching surface
_SAME_MOVE = 3e-3
_SAME_EFFECT = 0.1  # of a jump of an input, which a multistep solver that runs on smears
_SOLVER_ERROR = 2e-6  # of a state's size, which a unit's own solver may make
_TIMES = np.geomspace(1e-4, 1e8, 25)  # at which the equations must be the same


class Unit:
    """An FMU with its wiring. Each thread gets a session of its own, which passes to another when it ends.

    Attributes
    ----------
    defaults : the start values of the held inputs, and then of the parameters
    refusal : why it cannot be a plant, once that is known
    """

    def __init__(self, archive: Archive, wiring: Wiring) -> None:
        self.archive = archive
        self.wiring = wiring
        self.is_exchange = wiring.interface == MODEL_EXCHANGE
        self.variables = {**archive.reals(), **dict(archive.declared_states())}
        self.defaults = {name: self.start_value(name) for name in (*wiring.held, *archive.reals("parameter"))}
        self.default_values = np.array(list(self.defaults.values()))
        self.places = {name: place for place, name in enumerate(self.defaults)}
        self.refusal = ""
        self._own = threading.local()
        self._idle: list[Session] = []

    def start_value(self, name: str) -> float:
        """As the model description gives it."""
        return float(self.variables[name].start or 0.0)

    def references(self, names: Sequence[str]) -> list[int]:
        """The value references of some variables."""
        return [self.variables[name].valueReference for name in names]

    @property
    def session(self) -> "Session":
        """This thread's."""
        if self.refusal:
            raise FuzzyctlError(self.refusal)
        if not hasattr(self._own, "session"):
            try:
                session = self._idle.pop()
            except IndexError:
                session = (ExchangeSession if self.is_exchange else CoSimulationSession)(self)
            self._own.session = session
            self._own.lease = lease = threading.Event()  # Any object will do that is dropped with the thread.
            weakref.finalize(lease, self._idle.append, session)
        return self._own.session

    def __call__(self, _: int) -> int:
        """The kernel calls it for the address of this thread's link."""
        return self.session.address

    def refuse(self, fault: str) -> NoReturn:
        """From now on every call gives this error, also if the first is caught."""
        self.refusal = f"{self.archive.name} {fault}"
        raise FuzzyctlError(self.refusal)


class Session:
    """The instances and the memory with which one thread runs a unit. The kernel calls it with its requests."""

    def __init__(self, unit: Unit, read: Sequence[str], places: Sequence[int]) -> None:
        wiring = unit.wiring
        self.unit = unit
        self.instance = Instance(unit.archive, wiring.interface)
        self.input_references = unit.references([*wiring.inputs, *wiring.held])
        self.read_references = unit.references(read)
        self.places = np.array(places, np.int64)
        n_states = len(wiring.states)
        n_indicators = unit.archive.description.numberOfEventIndicators if unit.is_exchange else 0
        self.values = unit.default_values.copy()
        self.inputs = np.zeros(len(self.input_references))
        self.last_inputs = self.inputs.copy()
        self.point = np.zeros(n_states)
        self.last_point = self.point.copy()
        self.event_point = self.point.copy()
        self.reading = np.zeros(max(n_states, len(read)))
        self.indicators = np.zeros(n_indicators)
        self.last_indicators = np.zeros(n_indicators)
        self.work = np.zeros(_kernel.WORK_ROWS * n_states)
        self.step_flags = np.zeros(_kernel.N_FLAGS, np.int64)
        self._shared = {name: getattr(self, name) for name in (*_kernel.ARRAYS, "places")}
        for name in ("input_references", "read_references"):
            self._shared[name] = np.array(getattr(self, name), np.uint32)
        self._link = np.zeros(1, _kernel.LINK)
        self.address = self._link.ctypes.data
        self.tell(**{name: array.ctypes.data for name, array in self._shared.items()})
        self.tell(n_states=n_states, n_actuators=len(wiring.inputs), n_inputs=self.inputs.size, n_read=len(read))
        self.tell(n_values=self.values.size, n_indicators=n_indicators)
        self.tell(session=id(self), is_exchange=unit.is_exchange, is_stale=True)
        self._answers: dict[int, Callable[[], None]] = {}
        self._compared_every = _COMPARED_EVERY

    @contextmanager
    def comparing_all(self) -> Iterator[None]:
        """Within the block, every sample is compared with the witness."""
        self._compared_every = 1
        self.tell(until_compared=0)
        try:
            yield
        finally:
            self._compared_every = _COMPARED_EVERY

    def tell(self, **fields: float) -> None:
        """Write to the link."""
        for name, value in fields.items():
            self._link[name] = value

    @cached_property
    def witness(self) -> Instance:
        return Instance(self.unit.archive, self.unit.wiring.interface)

    def starts(self, values: Array) -> dict[int, float]:
        """The held inputs and parameters that differ from the unit's own, by their value references."""
        names = list(self.unit.defaults)
        changed = np.flatnonzero(values != self.unit.default_values)
        return dict(zip(self.unit.references([names[i] for i in changed]), values[changed].tolist(), strict=True))

    def __call__(self, request: int) -> int:
        self.tell(is_stale=True)
        if self.unit.refusal:
            raise FuzzyctlError(self.unit.refusal)
        if request >= _kernel.FAILED:
            if request - _kernel.FAILED == FATAL:
                self.instance.abandon()
            return 0
        if request == _kernel.COMPARE:
            self.tell(until_compared=self._compared_every)
        try:
            self._answers[request]()
        except CallError:
            return 0
        self.tell(is_stale=False)
        return 1

    def first_state(self, values: Array, actuators: Array) -> Array:
        """The state that the unit gives itself. A `CallError` says why it has none."""
        raise NotImplementedError


def _are_close(these: Array, those: Array) -> bool:
    return np.allclose(these, those, rtol=_SAME_RATES, atol=1e-12 * np.abs(these).max(), equal_nan=True)


class ExchangeSession(Session):
    """Model exchange. An event may switch the equations, as long as the state and the inputs decide which hold."""

    def __init__(self, unit: Unit) -> None:
        wiring = unit.wiring
        self._declared = [name for name, _ in unit.archive.declared_states()]
        super().__init__(unit, wiring.outputs, [self._declared.index(name) for name in wiring.states])
        self._event_counts = np.zeros(_kernel.EVENT_KINDS, np.int64)
        self.tell(event_counts=self._event_counts.ctypes.data)
        inputs = [unit.variables[name] for name in (*wiring.inputs, *wiring.held)]
        self.tell(has_discrete_inputs=any(own.variability != "continuous" for own in inputs))
        self.tell(may_feed_through=not all(map(self._is_free_of_actuators, wiring.outputs)))
        self._answers = {
            _kernel.RESTART: self._restart,
            _kernel.COMPARE: self._compare,
            _kernel.COMPARE_EVENT: lambda: self._compare(self.last_point),
            _kernel.FEEDS_THROUGH: self._refuse_feed_through,
            _kernel.JUMPS: lambda: self._check_jump(self.point, self.event_point),
            _kernel.PLANS_EVENT: lambda: self._refuse_time_event(self.step_flags.view(np.float64)[-1]),
        }

    def _is_free_of_actuators(self, output: str) -> bool:
        """Whether the model description says so."""
        declared = {own.variable.name: own.dependencies for own in self.unit.archive.description.outputs}
        dependencies = [] if output in self._declared else declared.get(output)
        return dependencies is not None and not any(own.name in self.unit.wiring.inputs for own in dependencies)

    def _refuse_feed_through(self) -> None:
        self.unit.refuse(
            "has an output that depends directly on an actuator, which makes an algebraic loop. Leave it out of "
            "output_names, or add a state for the actuator or the sensor."
        )

    def _refuse_time_event(self, time: float) -> None:
        self.unit.refuse(
            f"has a time event, at {time:g}, as a sampled block or a timetable has. Export the plant without it: make "
            "the signal an input, and name that as a disturbance."
        )

    def _handle_event(self, instance: Instance) -> None:
        event = instance.handle_event()
        if event.next_time is not None:
            self._refuse_time_event(event.next_time)
        if event.has_ended:
            raise CallError("it ends the simulation")

    def _move(self, instance: Instance, point: Array, inputs: Array) -> None:
        """To a state and inputs, through an event."""
        instance.set_states(point)
        instance.enter_event()
        instance.write(self.input_references, inputs)
        self._handle_event(instance)
        self._check_jump(point, instance.states())

    def _check_jump(self, before: Array, after: Array) -> None:
        if (jumped := np.flatnonzero(np.abs(after - before) > _kernel.SAME_STATE * np.abs(before))).size:
            self.unit.refuse(
                f"makes its state {self._declared[jumped[0]]} jump at an event (reinit), as an impact or a change "
                "of the selected states does. Model it without the jump, such as a stop by a stiff spring."
            )

    def _parameters(self) -> dict[int, float]:
        """Without the held inputs, so that what the unit computes at its start is the same at every restart."""
        return {own: value for own, value in self.starts(self.values).items() if own not in self.input_references}

    def _initialise(self, instance: Instance, starts: dict[int, float]) -> None:
        instance.restart(starts)
        self._handle_event(instance)

    def _restart(self) -> None:
        self._initialise(self.instance, self._parameters())
        self.tell(**self.instance.addresses())
        self._settle()

    def _behaviour(self, instance: Instance) -> Array:
        return np.append(instance.rates(), instance.read(self.read_references))

    def _remembers(self, point: Array, nudge: float) -> bool:
        """Whether the instance differs from a new one, a little beside a state and the present inputs."""
        point, inputs = (own + nudge * (np.abs(own) + 1e-3) for own in (point, self.inputs))
        self._initialise(self.witness, self._parameters())
        for instance in (self.instance, self.witness):
            self._move(instance, point, inputs)
        return not _are_close(self._behaviour(self.instance), self._behaviour(self.witness))

    def _compare(self, *others: Array) -> None:
        """At the present state, and then at some others."""
        if any(self._remembers(point, 0.0) and self._remembers(point, _NUDGE) for point in (self.point, *others)):
            variables = self.unit.archive.description.modelVariables
            names = [own.name for own in variables if own.variability == "discrete" and own.causality != "input"]
            suspects = f" (see {', '.join(names[:5])})" if names else ""
            self.unit.refuse(
                f"remembers its events in a discrete state{suspects}, as hysteresis, a latch or sticking friction "
                "does. Model that with a continuous state, or with a condition on the states alone."
            )
        self._settle()

    def _settle(self) -> None:
        self._move(self.instance, self.point, self.inputs)
        self.last_indicators[:] = self.instance.indicators()

    def first_state(self, values: Array, actuators: Array) -> Array:
        self._initialise(self.witness, self.starts(values) | dict(zip(self.input_references, actuators, strict=False)))
        return self.witness.states()[self.places]

    def check_time(self) -> None:
        """Refuse equations that read the time, or their own past, where the kernel has last been."""
        with suppress(CallError):
            self._initialise(self.witness, self._parameters())
            self._move(self.witness, self.point, self.inputs)
            first = self._behaviour(self.witness)
            for time in _TIMES:
                self.witness.set_time(time)
                self._move(self.witness, self.point, self.inputs)
                if not _are_close(first, self._behaviour(self.witness)):
                    self.unit.refuse(
                        "depends on the time, or on its own past through a delay. Make a signal of time an input, and "
                        "name that as a disturbance. For a dead time, export the plant without it and give delay."
                    )


class CoSimulationSession(Session):
    """Co-simulation. The unit is put at a state by initialising it with that as its start values."""

    def __init__(self, unit: Unit) -> None:
        wiring = unit.wiring
        super().__init__(unit, wiring.states, [wiring.states.index(name) for name in wiring.outputs])
        self._settable = self.read_references[: wiring.n_settable]
        self._sizes = np.zeros(len(wiring.states))
        self._answers = {_kernel.RESTART: self._restart, _kernel.COMPARE: self._compare}

    def _refuse(self, fault: str) -> NoReturn:
        self.unit.refuse(
            f"{fault} For co-simulation its whole state must be real variables whose start values can be set, and "
            "state_names must list them. Otherwise export it for model exchange, or simulate it in your own tool "
            "and give the log to `fuzzyctl identify`."
        )

    def _start_at(self, instance: Instance, point: Array, inputs: Array) -> None:
        own = point[: len(self._settable)]
        starts = self.starts(self.values) | dict(zip(self.input_references, inputs.tolist(), strict=True))
        with suppress(CallError):
            instance.restart(starts | dict(zip(self._settable, own.tolist(), strict=True)))
            if np.array_equal(instance.read(self._settable), own):
                return
        instance.restart(starts)  # Some units compute their start, but take a state afterwards.
        instance.write(self._settable, own)
        if not np.allclose(instance.read(self._settable), own, rtol=1e-12, atol=0):
            raise CallError("it ignores the state that it is given")

    def _restart(self) -> None:
        self._start_at(self.instance, self.point, self.inputs)
        self.tell(**self.instance.addresses(), time=0.0)

    def _anew(self, inputs: Array) -> Array:
        """The last sample, once more from its state alone."""
        self._start_at(self.witness, self.point, inputs)
        self.witness.do_steps(float(self._link[0]["step_size"]), int(self._link[0]["steps_done"]))
        return self.witness.read(self.read_references)

    def _compare(self) -> None:
        self._sizes = np.fmax(0.9 * self._sizes, np.abs(self.reading))
        allowed = _SAME_MOVE * np.abs(self.reading - self.point) + _SOLVER_ERROR * self._sizes + 1e-12
        anew = self._anew(self.inputs)
        if (np.abs(anew - self.reading) > allowed).any():
            allowed += _SAME_EFFECT * np.abs(anew - self._anew(self.last_inputs))
        if (differing := np.flatnonzero(np.abs(anew - self.reading) > allowed)).size:
            wiring = self.unit.wiring
            self._refuse(
                f"has a hidden state, or depends on the time: started anew from {', '.join(wiring.states[:10])}, it "
                f"gives another {wiring.states[differing[0]]} than when it runs on."
            )

    def first_state(self, values: Array, actuators: Array) -> Array:
        self.witness.restart(self.starts(values) | dict(zip(self.input_references, actuators, strict=False)))
        return self.witness.read(self.read_references)

    def whole_state(self, own: Array, values: Array, actuators: Array) -> Array:
        """The unit's own states, with the outputs that follow from them."""
        self.tell(is_stale=True)
        self.values[:] = values
        try:
            self._start_at(self.witness, own, np.append(actuators, values)[: self.inputs.size])
        except CallError as error:
            names = ", ".join(self.unit.wiring.states[: min(own.size, 10)])
            self._refuse(f"cannot be started at a given state ({names}): {error}.")
        return np.append(own, self.witness.read(self.read_references)[own.size :])
