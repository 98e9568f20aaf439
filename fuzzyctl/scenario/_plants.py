"""The [plant] table of a scenario."""

from collections.abc import Mapping
from typing import Any

from fuzzyctl import plugins
from fuzzyctl._checks import finite_array
from fuzzyctl.errors import FuzzyctlError, unknown
from fuzzyctl.formats import Table, construct, validated
from fuzzyctl.loop import UNLIMITED, LinearPlant, Plant
from fuzzyctl.scenario._settings import split_type


class TransferFunction(Table):
    """A continuous transfer function, with coefficients from the highest power down."""

    num: list[float]
    den: list[float]

    def system(self) -> Any:
        """As a python-control system."""
        import control

        for name in ("num", "den"):
            if not finite_array(name, getattr(self, name)).any():
                raise FuzzyctlError(f"{name} needs a coefficient that is not 0.")
        return control.tf(self.num, self.den)


class _TransferFunctionPlant(TransferFunction):
    dt: float
    delay: float = 0.0
    input_limits: tuple[float, float] = UNLIMITED


def read_plant(table: Mapping[str, Any]) -> Plant:
    """Build the plant."""
    kind, settings = split_type(table)
    if kind.lower() == "transfer_function":
        given = validated(_TransferFunctionPlant, settings)
        return LinearPlant.from_control(given.system(), dt=given.dt, input_limits=given.input_limits, delay=given.delay)
    if kind.lower() == "state_space":
        return construct(LinearPlant, settings)
    if not plugins.has("plants", kind):
        raise unknown("type", kind, ["transfer_function", "state_space", *plugins.names("plants")])
    return construct(plugins.find("plants", kind), settings)
