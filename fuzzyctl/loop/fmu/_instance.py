"""One instance of an FMU, through FMPy, with the same calls for FMI 2 and 3."""

import ctypes
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import chdir, contextmanager, suppress
from io import BytesIO
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np

from fuzzyctl._jit import Array
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.loop.fmu._archive import MODEL_EXCHANGE, Archive
from fuzzyctl.loop.fmu._kernel import MOST_EVENT_ITERATIONS

_TOLERANCE = 1e-10  # asked of a unit's own solvers, since a plant is linearised by differences
FATAL = 4  # a status
_DOUBLES = ctypes.POINTER(ctypes.c_double)

#: What the kernel calls, with its names in FMI 2 and FMI 3.
_FUNCTIONS = {
    "set_values": ("fmi2SetReal", "fmi3SetFloat64"),
    "get_values": ("fmi2GetReal", "fmi3GetFloat64"),
    "set_states": ("fmi2SetContinuousStates", "fmi3SetContinuousStates"),
    "get_rates": ("fmi2GetDerivatives", "fmi3GetContinuousStateDerivatives"),
    "get_indicators": ("fmi2GetEventIndicators", "fmi3GetEventIndicators"),
    "get_states": ("fmi2GetContinuousStates", "fmi3GetContinuousStates"),
    "enter_event": ("fmi2EnterEventMode", "fmi3EnterEventMode"),
    "update": ("fmi2NewDiscreteStates", "fmi3UpdateDiscreteStates"),
    "leave_event": ("fmi2EnterContinuousTimeMode", "fmi3EnterContinuousTimeMode"),
    "complete_step": ("fmi2CompletedIntegratorStep", "fmi3CompletedIntegratorStep"),
    "do_step": ("fmi2DoStep", "fmi3DoStep"),
}

_loading = threading.Lock()  # FMPy changes the working folder while it loads a library.
_folders: list[TemporaryDirectory[str]] = []  # Libraries stay loaded until the process ends.


class CallError(Exception):
    """The unit gave an error, as it does outside the domain of its equations."""


class Event(NamedTuple):
    """What came of an event in model exchange. `next_time` is that of a time event, if it has planned one."""

    has_ended: bool
    next_time: float | None


class Instance:
    """It has a copy of the unit's library to itself, so two instances share no global variable."""

    def __init__(self, archive: Archive, interface: str) -> None:
        import fmpy
        from fmpy import fmi2, fmi3

        self._archive = archive
        self._is_exchange = interface == MODEL_EXCHANGE
        self._is_fresh = True
        self._message = ""
        kinds = (fmi3.FMU3Slave, fmi3.FMU3Model) if archive.is_fmi3 else (fmi2.FMU2Slave, fmi2.FMU2Model)
        _folders.append(folder := TemporaryDirectory(prefix="fuzzyctl-fmu-", ignore_cleanup_errors=True))
        try:
            fmpy.extract(BytesIO(archive.data), folder.name, lambda name: not name.startswith("sources/"))
            with _loading, chdir("."):
                self._fmu = kinds[self._is_exchange](
                    guid=archive.description.guid,
                    modelIdentifier=archive.interfaces[interface].modelIdentifier,
                    unzipDirectory=folder.name,
                    instanceName="plant",
                )
            self._instantiate()
        except Exception as error:  # FMPy raises plain exceptions.
            raise FuzzyctlError(
                f"{archive.name} cannot be loaded: {error}{self._logged}. Install the libraries or the licence that "
                "it needs, or export it with them."
            ) from None

    @property
    def _logged(self) -> str:
        return f" (its log says {self._message!r})" if self._message else ""

    def _log(self, *arguments: bytes | None) -> None:
        self._message = (arguments[-1] or b"").decode(errors="replace").strip()[:200]

    def _instantiate(self) -> None:
        from fmpy import calloc, fmi2, free

        if self._archive.is_fmi3:
            self._fmu.instantiate(logMessage=self._log)
            return
        callbacks = fmi2.fmi2CallbackFunctions()
        callbacks.logger = fmi2.fmi2CallbackLoggerTYPE(self._log)
        callbacks.allocateMemory = fmi2.fmi2CallbackAllocateMemoryTYPE(calloc)
        callbacks.freeMemory = fmi2.fmi2CallbackFreeMemoryTYPE(free)
        self._fmu.instantiate(callbacks=callbacks)

    @contextmanager
    def _calling(self) -> Iterator[None]:
        from fmpy.fmi1 import FMICallException

        self._message = ""
        try:
            yield
        except FMICallException as error:
            if error.status == FATAL:
                self.abandon()
            raise CallError(f"{error.function} failed{self._logged}") from None

    def abandon(self) -> None:
        """After a fatal error the instance may not be called again, so the next restart has another."""
        self._instantiate()
        self._is_fresh = True

    def addresses(self) -> dict[str, int]:
        """Of the instance, and of the functions that the kernel calls."""
        found = {key: getattr(self._fmu.dll, names[self._archive.is_fmi3], None) for key, names in _FUNCTIONS.items()}
        functions = {key: ctypes.cast(function or 0, ctypes.c_void_p).value or 0 for key, function in found.items()}
        return {"component": self._fmu.component, **functions}

    def write(self, references: Sequence[int], values: Sequence[float] | Array) -> None:
        """Set some real variables."""
        if references:
            with self._calling():
                (self._fmu.setFloat64 if self._archive.is_fmi3 else self._fmu.setReal)(references, list(values))

    def read(self, references: Sequence[int]) -> Array:
        """Get some real variables."""
        with self._calling():
            return np.array((self._fmu.getFloat64 if self._archive.is_fmi3 else self._fmu.getReal)(references))

    def _reset(self) -> None:
        """Not every unit can be reset, and one that cannot is made anew."""
        with suppress(CallError), self._calling():
            self._fmu.reset()
            return
        (self._fmu.fmi3FreeInstance if self._archive.is_fmi3 else self._fmu.fmi2FreeInstance)(self._fmu.component)
        self._instantiate()

    def restart(self, starts: Mapping[int, float]) -> None:
        """Initialise it at time 0, with some start values by their value references. `handle_event` comes next."""
        if not self._is_fresh:
            self._reset()
        self._is_fresh = False
        self.write(list(starts), list(starts.values()))
        with self._calling():
            if self._archive.is_fmi3:
                self._fmu.enterInitializationMode(tolerance=_TOLERANCE)
            else:
                self._fmu.setupExperiment(tolerance=_TOLERANCE)
                self._fmu.enterInitializationMode()
            self._fmu.exitInitializationMode()

    def enter_event(self) -> None:
        """From continuous time into event mode."""
        with self._calling():
            self._fmu.enterEventMode()

    def handle_event(self) -> Event:
        """Iterate the discrete states, and return to continuous time."""
        update = self._fmu.updateDiscreteStates if self._archive.is_fmi3 else self._fmu.newDiscreteStates
        with self._calling():
            for _ in range(MOST_EVENT_ITERATIONS):
                goes_on, has_ended, _, _, has_next_time, next_time = update()
                if has_ended or not goes_on:
                    self._fmu.enterContinuousTimeMode()
                    return Event(bool(has_ended), next_time if has_next_time else None)
        raise CallError("its event iteration does not converge")

    def _vector(self, function: str, values: Array) -> Array:
        with self._calling():
            getattr(self._fmu, function)(values.ctypes.data_as(_DOUBLES), values.size)
        return values

    def set_states(self, states: Array) -> None:
        """The continuous states, in the unit's order."""
        self._vector("setContinuousStates", np.array(states, dtype=np.float64))

    def states(self) -> Array:
        """The same, as they are now."""
        return self._vector("getContinuousStates", np.empty(self._archive.description.numberOfContinuousStates))

    def rates(self) -> Array:
        """Their derivatives."""
        function = "getContinuousStateDerivatives" if self._archive.is_fmi3 else "getDerivatives"
        return self._vector(function, np.empty(self._archive.description.numberOfContinuousStates))

    def indicators(self) -> Array:
        """An event happens where one of them changes its sign."""
        values = np.empty(self._archive.description.numberOfEventIndicators)
        return self._vector("getEventIndicators", values) if values.size else values

    def set_time(self, time: float) -> None:
        """In model exchange."""
        with self._calling():
            self._fmu.setTime(time)

    def do_steps(self, size: float, count: int) -> None:
        """Some communication steps from time 0."""
        with self._calling():
            for i in range(count):
                self._fmu.doStep(i * size, size)
