"""The [plant] table of a scenario."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import ConfigDict

from fuzzyctl import plugins
from fuzzyctl._checks import finite_array
from fuzzyctl.errors import FuzzyctlError, unknown
from fuzzyctl.formats import load
from fuzzyctl.formats.validation import Table, construct, validated
from fuzzyctl.loop import FMUPlant, Limits, LinearPlant, PerChannel, Plant, trim
from fuzzyctl.loop.hardware import check_hardware
from fuzzyctl.loop.linear import is_lti
from fuzzyctl.loop.nlsys import ControlPlant
from fuzzyctl.loop.realisation import Realisation, realised
from fuzzyctl.scenario._settings import split_type
from fuzzyctl.scenario.user_code import import_object

if TYPE_CHECKING:
    import control

Polynomials = list[list[list[float] | float]]


def _shape(name: str, matrix: Polynomials) -> tuple[int, int]:
    lengths = sorted({len(row) for row in matrix})
    if len(lengths) != 1 or not lengths[0]:
        raise FuzzyctlError(
            f"the rows of {name} have unequal shapes ({' and '.join(map(str, lengths))} entries). It is a matrix by "
            "[output][input], so each row needs one polynomial for each input."
        )
    return len(matrix), lengths[0]


class TransferFunction(Table):
    """Continuous, with coefficients from the highest power down. A matrix is given by [output][input]."""

    num: list[float] | Polynomials
    den: list[float] | Polynomials

    def _matrix(self, name: str) -> Polynomials:
        given = getattr(self, name)
        return given if given and isinstance(given[0], list) else [[given]]

    def realisation(self) -> Realisation:
        """As state-space matrices."""
        num = self._matrix("num")
        den = self._matrix("den")
        shapes = _shape("num", num), _shape("den", den)
        if shapes[0] != shapes[1]:
            raise FuzzyctlError(
                "num and den are matrices of unequal shape: num is {} by {}, and den is {} by {}. ".format(
                    *shapes[0], *shapes[1]
                )
                + "Give both by [output][input], with a list of coefficients for each entry."
            )
        tops, bottoms = (
            [[finite_array(name, entry).ravel() for entry in row] for row in matrix]
            for name, matrix in (("num", num), ("den", den))
        )
        numerators = [entry for row in tops for entry in row]
        if not any(entry.any() for entry in numerators) or not all(entry.size for entry in numerators):
            raise FuzzyctlError("num needs a coefficient that is not 0.")
        if not all(entry.any() for row in bottoms for entry in row):
            raise FuzzyctlError("den needs a coefficient that is not 0.")
        return realised(tops, bottoms, continuous=True)


class _Sampling(Table):
    """The fields that every plant has."""

    dt: float | None = None
    delay: float | list[list[float]] | None = None
    input_limits: Limits | None = None
    x0: tuple[float, ...] | None = None
    u0: tuple[float, ...] | float | None = None
    rate_limits: Limits | None = None
    wrap: PerChannel | None = None
    output_names: tuple[str, ...] | None = None
    input_names: tuple[str, ...] | None = None
    resolution: PerChannel | None = None
    deadband: PerChannel | None = None
    backlash: PerChannel | None = None
    cycle_time: PerChannel | None = None
    min_on_time: PerChannel | None = None
    min_off_time: PerChannel | None = None
    state_names: tuple[str, ...] | None = None

    def fields(self) -> dict[str, object]:
        return self.model_dump(include=set(_Sampling.model_fields), exclude_none=True)

    def plant_of(self, system: "control.InputOutputSystem") -> Plant:
        others = {name: value for name, value in self.fields().items() if name != "dt"}
        return (LinearPlant if is_lti(system) else ControlPlant).from_control(system, dt=self.dt, **others)


class _TransferFunctionPlant(TransferFunction, _Sampling):
    dt: float


class _OperatingPoint(Table):
    input: float | tuple[float, ...] | None = None
    output: float | tuple[float, ...] | None = None


class _PlantTable(Table):
    model_config = ConfigDict(extra="allow")
    operating_point: _OperatingPoint | None = None
    file: str | None = None


def _adopt(found: object, settings: Mapping[str, object]) -> Plant:
    """A plant from a class, an instance, a python-control system, or a function that returns one of those."""
    if isinstance(found, type) and issubclass(found, Plant):
        return construct(found, settings)
    if isinstance(found, Plant):
        return found.replace(**validated(_Sampling, settings).fields())
    if hasattr(found, "isctime"):
        return validated(_Sampling, settings).plant_of(found)
    if callable(found) and not isinstance(found, type) and hasattr(made := found(), "dt"):
        return _adopt(made, settings)
    raise FuzzyctlError(
        f"{found!r} is no plant: subclass fuzzyctl.Plant or fuzzyctl.ODEPlant, or give a python-control system."
    )


def _build(kind: str, settings: Mapping[str, object], folder: Path) -> Plant:
    if kind.lower() == "transfer_function":
        given = validated(_TransferFunctionPlant, settings)
        return LinearPlant(*given.realisation(), **given.fields())  # type: ignore[arg-type]
    if kind.lower() == "state_space":
        matrix = {key: value for key, value in settings.items() if key.lower() == "delay" and isinstance(value, list)}
        linear = construct(LinearPlant, {key: value for key, value in settings.items() if key not in matrix})
        return linear.replace(**validated(_Sampling, matrix).fields()) if matrix else linear
    if kind.lower().endswith(".fmu"):
        return construct(FMUPlant, {**settings, "file": str(folder / kind)})
    if kind.lower().endswith(".json"):
        if not isinstance(saved := load(folder / kind), Plant):
            raise FuzzyctlError(f"{kind} holds a {type(saved).__name__}, not a plant.")
        if (plant := _adopt(saved, settings)).dt != saved.dt and not getattr(saved, "continuous", False):
            raise FuzzyctlError(f"mismatched sample times: {kind} has dt = {saved.dt:g} s; leave dt out.")
        return plant
    if ":" in kind:
        return _adopt(import_object(kind, folder), settings)
    if not plugins.has("plants", kind):
        raise unknown("type", kind, ["transfer_function", "state_space", *plugins.names("plants"), "module:Class"])
    return _adopt(plugins.find("plants", kind), settings)


def read_plant(
    table: Mapping[str, object], folder: Path, learnt: Plant | None = None, track: Sequence[str] = ()
) -> Plant:
    """Build the plant, or adopt one that was `learnt`, at its operating point. Files are looked for in `folder`."""
    common = validated(_PlantTable, table)
    settings = ({"type": common.file} if common.file else {}) | (common.model_extra or {})
    plant = _adopt(learnt, settings) if learnt else _build(*split_type(settings), folder)
    if learnt and plant.dt != learnt.dt:
        raise FuzzyctlError("the model's sample time is that of its log; give dt in the table log.")
    check_hardware(plant)
    if (point := common.operating_point) is None:
        return plant
    if isinstance(plant, LinearPlant) and point.input is not None and point.output is not None:
        return plant.replace(offsets=(point.input, point.output))
    return trim(plant, output=point.output, input=point.input, track=track)
