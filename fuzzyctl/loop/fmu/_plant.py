"""An FMU as a plant."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from fuzzyctl._checks import assign, positive, whole
from fuzzyctl._jit import Array
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.loop.channels import as_names
from fuzzyctl.loop.contracts import limit_rows, split_delay
from fuzzyctl.loop.fmu import _kernel
from fuzzyctl.loop.fmu._archive import read_archive
from fuzzyctl.loop.fmu._instance import CallError
from fuzzyctl.loop.fmu._session import CoSimulationSession, ExchangeSession, Unit
from fuzzyctl.loop.named_values import ParametrisedPlant

_PROBING_SAMPLES = 25  # under each input
_PROBING_SHARES = (0.1, 1.0)  # of the way to the limits

_units: dict[tuple[object, ...], Unit] = {}  # A plant holds none, so that it stays a value that can be pickled.
_probed: set[tuple[object, ...]] = set()


@dataclass(frozen=True)
class FMUPlant(ParametrisedPlant):
    """A Functional Mock-up Unit of FMI 2 or 3 as a plant. It needs the extra "fmu".

    This runs the unit's native code with your rights, so load only a unit that you trust. A unit that is no function
    of its visible state is refused, with the reason. It also takes the fields of any `Plant`.

    Parameters
    ----------
    file : the .fmu
    dt : the sample time, in the unit's time
    input_names : the unit's inputs that are actuators; by default all. The others join `params`.
    output_names : its outputs or local variables that are measured; by default all outputs
    state_names : the states that come first in x; the other declared ones follow. If a unit for co-simulation declares
        none, they are all its real outputs and local variables by default.
    params : values for its real parameters and other inputs, by name. Each can be varied, or be a disturbance.
    x0, u0 : by default the unit's own start
    interface : "model_exchange", the default where the unit offers it, or "co_simulation"
    step_size : in co-simulation, the longest communication step; by default that of the unit's default experiment
    max_substeps : in model exchange, as for an `ODEPlant`
    checksum : the SHA-256 that the file must have; by default it is filled in

    Examples
    --------
    >>> FMUPlant("reactor.fmu", dt=0.02, input_names=["Tc"], params={"UA": 2.0}).state_names  # doctest: +SKIP
    ('T', 'c')
    """

    file: str | Path
    interface: str = field(default="", kw_only=True)
    step_size: float | None = field(default=None, kw_only=True)
    max_substeps: int = field(default=128, kw_only=True)
    checksum: str = field(default="", kw_only=True, repr=False)

    fractional_delay = True
    is_native = True
    kernel = staticmethod(_kernel.kernel)

    def __post_init__(self) -> None:
        assign(self, **{name: as_names(getattr(self, name)) for name in ("input_names", "output_names", "state_names")})
        if self._key not in _units:
            self._load()
        super().__post_init__()
        whole("max_substeps", self.max_substeps)
        unit = self._unit
        if not unit.is_exchange and split_delay(self.delay, self.dt)[1]:
            raise FuzzyctlError(
                f"co-simulation can only be delayed by whole samples: make delay ({self.delay:g} s) a multiple of dt "
                f"({self.dt:g} s), or use model exchange."
            )
        if self.step_size is not None:
            positive("step_size", self.step_size)
        if not self.u0 and any(starts := tuple(map(unit.start_value, self.input_names))):
            assign(self, u0=starts)
        if not self.x0:
            with self._starting():
                assign(self, x0=tuple(unit.session.first_state(self._values(), self.rest_input()).tolist()))
        self.initial_state()  # It checks x0, also where the unit has been probed before.
        if (probe := (*self._key, self.dt, self.step_size, self.input_limits)) not in _probed:
            self._probe()
            _probed.add(probe)

    @property
    def _key(self) -> tuple[object, ...]:
        return self.file, self.checksum, self.interface, self.input_names, self.output_names, self.state_names

    def _load(self) -> None:
        """Read the file, and fill in the fields that it decides."""
        path = Path(self.file).absolute()
        archive = read_archive(path)
        if self.checksum not in ("", archive.checksum):
            raise FuzzyctlError(f"{path} is no longer the file that this plant was made from; build the plant again.")
        wiring = archive.wiring(self.interface, self.input_names, self.output_names, self.state_names)
        assign(self, file=str(path), checksum=archive.checksum, interface=wiring.interface)
        assign(self, input_names=wiring.inputs, output_names=wiring.outputs)
        assign(self, state_names=wiring.states[: wiring.n_settable])
        _units.setdefault(self._key, Unit(archive, wiring))

    @property
    def _unit(self) -> Unit:
        """In another process, the file is read again."""
        if self._key not in _units:
            self._load()
        return _units[self._key]

    @contextmanager
    def _starting(self) -> Iterator[None]:
        try:
            yield
        except CallError as error:
            raise FuzzyctlError(f"{Path(self.file).name} cannot start: {error}. Check params and u0.") from None

    def _probe(self) -> None:
        """Drive it to both sides and back, so that a unit that cannot be a plant is refused at once."""
        session = self._unit.session
        start = self.initial_state()
        rest = self.rest_input()
        with self._starting():
            session.first_state(self._values(), rest)
        if not np.isfinite(self.step(start, rest)).all():
            if isinstance(session, CoSimulationSession):
                session.whole_state(start[: len(self.state_names)], self._values(), rest)
            raise FuzzyctlError(f"{Path(self.file).name} fails in its first sample. Check dt, x0, u0 and params.")
        limits = limit_rows(self.input_limits, self.n_inputs).T
        ends = np.where(np.isfinite(limits), limits, rest + np.sign(limits) * np.maximum(np.abs(rest), 1.0) / 2)
        for share in _PROBING_SHARES:
            x = start
            for u in rest + share * (ends[[0, 1, 1, 0]] - rest).repeat(_PROBING_SAMPLES, axis=0):
                with session.comparing_all():
                    x = self.step(x, u)
                x = x if np.isfinite(x).all() else start
            if isinstance(session, ExchangeSession):
                session.check_time()
            elif isinstance(session, CoSimulationSession):
                session.whole_state(x[: len(self.state_names)], self._values(), rest)

    @property
    def default_params(self) -> Mapping[str, float]:
        """The start values of its real parameters, and of the inputs that are no actuators."""
        return self._unit.defaults

    @property
    def n_states(self) -> int:
        """In co-simulation, the outputs that are no states follow those."""
        return len(self._unit.wiring.states)

    @property
    def n_inputs(self) -> int:
        return len(self.input_names)

    @property
    def n_outputs(self) -> int:
        return len(self.output_names)

    @property
    def work_size(self) -> int:
        return 1

    @property
    def is_continuous(self) -> bool:
        return self._unit.is_exchange

    def whole_state(self, given: Array) -> Array:
        if given.size == len(self.state_names) < self.n_states:
            session = self._unit.session
            assert isinstance(session, CoSimulationSession)
            return session.whole_state(given, self._values(), self.rest_input())
        return given

    def initial_state(self) -> Array:
        """`x0`. Where part of a sample's dead time needs it, the last input follows."""
        x = super().initial_state()
        return np.append(x, self.rest_input()) if split_delay(self.delay, self.dt)[1] else x

    def _values(self) -> Array:
        unit = self._unit
        values = unit.default_values.copy()
        for name, value in self.params.items():
            values[unit.places[name]] = value
        return values

    def _n_steps(self) -> int:
        """Of co-simulation, in each sample."""
        experiment = self._unit.archive.description.defaultExperiment
        longest = self.step_size or float(getattr(experiment, "stepSize", None) or 0.0) or self.dt
        return max(math.ceil(self.dt / longest - 1e-9), 1)

    def parameters(self) -> Array:
        late = split_delay(self.delay, self.dt)[1]
        head = [id(self._unit), self.dt, late, self.dt / self.max_substeps, self._n_steps()]
        return np.concatenate([head, self._values(), self.rest_input()])

    def parameter_places(self, names: Sequence[str]) -> dict[str, list[int]]:
        """Where `parameters` has some of the `params`."""
        return {name: [_kernel.VALUES + self._unit.places[name]] for name in names}

    @staticmethod
    def over(parameters: Array, time: float) -> Array:
        """`parameters` in model exchange, changed so that the kernel advances by `time`, with no dead time."""
        changed = parameters.copy()
        changed[..., _kernel.SPAN] = time
        changed[..., _kernel.LATE] = 0.0
        return changed

    def _after(self, x: Array, u: Array, time: float) -> tuple[Array, Array]:
        """The states and the outputs, in model exchange."""
        state = np.append(self._sized(x, self.n_states), 0.0)
        y = np.empty(self.n_outputs)
        self.kernel(self.over(self.parameters(), time), state, self._sized(u, self.n_inputs), y)
        return state[:-1], y

    def _sized(self, given: Array, size: int) -> Array:
        """Native code trusts the lengths."""
        values = np.array(given, dtype=np.float64).ravel()
        if values.size != size:
            raise FuzzyctlError(f"{Path(self.file).name} was given {values.size} numbers where it needs {size}.")
        return values

    def output(self, x: Array) -> Array:
        if self.is_continuous:
            return self._after(x[: self.n_states], self.rest_input(), 0.0)[1]
        return np.array([x[self._unit.wiring.states.index(name)] for name in self.output_names])

    def step(self, x: Array, u: Array) -> Array:
        size = self.n_states + (self.n_inputs if split_delay(self.delay, self.dt)[1] else 0)
        return np.asarray(super().step(self._sized(x, size), self._sized(u, self.n_inputs)))

    def state_after(self, x: Array, u: Array, time: float) -> Array:
        """The plant's own states after `time` under a held input."""
        return self._after(x[: self.n_states], u, time)[0] if self.is_continuous else super().state_after(x, u, time)
