"""An FMU's file: what its model description offers, and which variables a plant uses. Nothing here runs its code."""

import hashlib
import re
import zipfile
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from io import BytesIO
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from fuzzyctl._checks import choice
from fuzzyctl.errors import FuzzyctlError

if TYPE_CHECKING:
    from fmpy.model_description import InterfaceType, ModelDescription, ModelVariable

MODEL_EXCHANGE = "model_exchange"
CO_SIMULATION = "co_simulation"
MAX_BYTES = 2_000_000_000  # packed or unpacked

_REAL = ("Real", "Float64")
_OUTPUT_ALIAS = re.compile(r"^_D_outputAlias_")  # OpenModelica's name for a state that is also an output

Variables = Mapping[str, "ModelVariable"]


class Wiring(NamedTuple):
    """The variables that a plant uses, by name.

    Attributes
    ----------
    states : the plant's x. In co-simulation it ends with the outputs that are no states, which are only read.
    n_settable : the first so many of `states` are the unit's own
    held : the inputs that are no actuators
    """

    interface: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    states: tuple[str, ...]
    n_settable: int
    held: tuple[str, ...]


def _is_real(variable: "ModelVariable") -> bool:
    return variable.type in _REAL and not variable.dimensions


def _chosen(key: str, given: Sequence[str], known: Collection[str]) -> tuple[str, ...]:
    if len(set(given)) < len(given):
        raise FuzzyctlError(f"{key} has a name twice: {', '.join(given)}.")
    return tuple(choice(f"name in {key},", name, known) for name in given)


@dataclass(frozen=True, eq=False)
class Archive:
    """The contents of a .fmu file."""

    name: str
    data: bytes
    checksum: str
    description: "ModelDescription"

    @property
    def is_fmi3(self) -> bool:
        return self.description.fmiVersion.startswith("3.")

    @property
    def interfaces(self) -> dict[str, "InterfaceType"]:
        """Those that it offers, the better one first."""
        offered = {MODEL_EXCHANGE: self.description.modelExchange, CO_SIMULATION: self.description.coSimulation}
        return {name: interface for name, interface in offered.items() if interface}

    def reals(self, *causalities: str) -> Variables:
        """The scalar real variables of some causalities, or all."""
        variables = filter(_is_real, self.description.modelVariables)
        return {own.name: own for own in variables if not causalities or own.causality in causalities}

    def declared_states(self) -> list[tuple[str, "ModelVariable"]]:
        """The continuous states, in the unit's order. An array has a name for each element."""
        found = []
        for unknown in self.description.derivatives:
            state = unknown.variable.derivative
            name = _OUTPUT_ALIAS.sub("", state.name)
            for place in np.ndindex(*(state.shape or ())):
                found.append((f"{name}[{','.join(str(i + 1) for i in place)}]" if place else name, state))
        return found

    def _states(self, interface: str, given: Sequence[str]) -> tuple[str, ...]:
        declared = [name for name, state in self.declared_states() if interface == MODEL_EXCHANGE or _is_real(state)]
        if interface == MODEL_EXCHANGE:
            return tuple(dict.fromkeys([*_chosen("state_names", given, declared), *declared]))
        visible = [name for name, own in self.reals("local", "output").items() if own.variability != "constant"]
        named = _chosen("state_names", given, list(dict.fromkeys([*declared, *visible])))
        return tuple(dict.fromkeys([*named, *declared])) or tuple(visible)

    def _channels(self, causality: str, given: Sequence[str], known: Iterable[str]) -> tuple[str, ...]:
        if given:
            return _chosen(f"{causality}_names", given, list(known))
        if names := tuple(self.reals(causality)):
            return names
        raise FuzzyctlError(
            f"{self.name} has no {causality} that is a scalar of type Real or Float64. Declare one in the model, and "
            "export it again."
        )

    def wiring(self, interface: str, inputs: Sequence[str], outputs: Sequence[str], states: Sequence[str]) -> Wiring:
        """For an interface and some names, any of which may be empty for the default."""
        interface = choice(f"interface of {self.name},", interface or next(iter(self.interfaces)), self.interfaces)
        self._check_binary(interface)
        inputs = self._channels("input", inputs, self.reals("input"))
        outputs = self._channels("output", outputs, [*self.reals("output"), *self.reals("local")])
        own = self._states(interface, states)
        if not own:
            raise FuzzyctlError(f"{self.name} has no continuous state. Give the model one, such as an actuator's lag.")
        carried = [name for name in outputs if name not in own] if interface == CO_SIMULATION else []
        held = tuple(name for name in self.reals("input") if name not in inputs)
        return Wiring(interface, inputs, outputs, (*own, *carried), len(own), held)

    def _check_binary(self, interface: str) -> None:
        import fmpy

        here = fmpy.platform_tuple if self.is_fmi3 else fmpy.platform
        files = zipfile.ZipFile(BytesIO(self.data)).namelist()
        if f"binaries/{here}/{self.interfaces[interface].modelIdentifier}{fmpy.sharedLibraryExtension}" in files:
            return
        others = sorted({found[1] for name in files if (found := re.match(r"binaries/([^/]+)/.", name))} - {here})
        remedy = f"Export it again for {here}"
        if any(name.startswith("sources/") and name.endswith(".c") for name in files):
            remedy += f", or build its sources with: fmpy compile {self.name}"
        only = f", only for {', '.join(others)}" if others else ""
        raise FuzzyctlError(f"{self.name} has no binary for this platform ({here}){only}. {remedy}.")


def _described(name: str, data: bytes) -> "ModelDescription":
    try:
        from fmpy import read_model_description
    except ImportError:
        raise FuzzyctlError('an FMU as the plant needs FMPy. Install the extra: pip install "fuzzyctl[fmu]".') from None
    try:
        if sum(entry.file_size for entry in zipfile.ZipFile(BytesIO(data)).infolist()) > MAX_BYTES:
            raise ValueError(f"it unpacks to more than {MAX_BYTES / 1e9:g} GB")
        return read_model_description(BytesIO(data), validate=False)
    except Exception as error:  # FMPy raises plain exceptions.
        raise FuzzyctlError(f"{name} cannot be read as an FMU ({error}). Export it again.") from None


@lru_cache(maxsize=8)
def _read(path: Path, size: int, modified: int) -> Archive:
    if size > MAX_BYTES:
        raise FuzzyctlError(f"{path.name} is larger than the limit of {MAX_BYTES / 1e9:g} GB.")
    data = path.read_bytes()
    archive = Archive(path.name, data, hashlib.sha256(data).hexdigest(), _described(path.name, data))
    if not archive.description.fmiVersion.startswith(("2.", "3.")) or not archive.interfaces:
        raise FuzzyctlError(
            f"{path.name} is not for model exchange or co-simulation in FMI 2 or 3. Export it again as one of those."
        )
    if clocks := [own.name for own in archive.description.modelVariables if own.type == "Clock"]:
        raise FuzzyctlError(f"{path.name} has the clock {clocks[0]}. Export the plant without its clocked parts.")
    return archive


def read_archive(path: Path) -> Archive:
    """A file is read again once it has changed."""
    try:
        status = path.stat()
        return _read(path, status.st_size, status.st_mtime_ns)
    except OSError as error:
        raise FuzzyctlError(f"cannot read {path}: {error.strerror}. Check the path.") from None
