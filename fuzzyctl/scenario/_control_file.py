"""The tables of a closed-loop scenario's file."""

from typing import Annotated, Any

from pydantic import Field

from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.formats import Table
from fuzzyctl.loop.channels import Channels
from fuzzyctl.report import (
    Units,
)
from fuzzyctl.scenario._job import Heading


class StepTable(Table):
    """[step]: the single step that a report shows."""

    size: float
    rmse_until: float | None = Field(default=None, gt=0, allow_inf_nan=False)
    source: str = ""
    table: list[float] = Field(default=[], max_length=12)


class _Units(Table):
    output: str | tuple[str, ...] = ""
    input: str | tuple[str, ...] = ""
    time: str = ""

    def of(self, channels: Channels) -> Units:
        """One unit serves all channels."""
        found = []
        for key, names in (("output", channels.outputs), ("input", channels.inputs)):
            given = getattr(self, key)
            found.append((given,) * len(names) if isinstance(given, str) else given)
            if len(found[-1]) != len(names):
                raise FuzzyctlError(f"[units] {key} needs one unit, or one for each of {', '.join(names)}.")
        outputs, inputs = found
        return Units(outputs[channels.tracked[0]], inputs[0], self.time, outputs, inputs)


class DesignTable(Table):
    """[design]: the effort and the filters that every controller gets."""

    budget: int | None = Field(default=None, ge=1, le=100_000_000)
    held_out: int = Field(default=400, ge=1, le=100_000)
    notches: int = Field(default=0, ge=0, le=16)
    reference_filter: bool = False
    margins: list[Annotated[float, Field(ge=0, lt=2)]] = Field(default=[], max_length=12)


class ControlFile(Heading):
    """The whole file. The tables that are left as dicts have readers of their own."""

    plant: dict[str, Any]
    task: dict[str, Any]
    controllers: dict[str, dict[str, Any]] = Field(default={}, max_length=64)
    timing: dict[str, Any] | None = None
    following: dict[str, Any] | None = None
    sweep: dict[str, Any] | None = None
    step: StepTable | None = None
    units: _Units = _Units()
    design: DesignTable = DesignTable()
