"""The [task], [timing] and [sweep] tables of a scenario."""

import math
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, TypedDict

from numpy.typing import ArrayLike
from pydantic import Field

from fuzzyctl.analysis import Spec
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.formats import Table, construct, naming, validated
from fuzzyctl.loop import Timing
from fuzzyctl.scenario._plants import read_plant
from fuzzyctl.task import Moves, Task


class _Sweep(Table):
    cases: int = 1000
    settling_time: float = math.inf
    overshoot: float = math.inf
    uniform: dict[str, Any] = Field(default={})
    grid: dict[str, Any] = Field(default={})


class SweepSettings(TypedDict):
    """The arguments of `sweep` that a scenario gives."""

    spec: Spec
    cases: int
    uniform: Mapping[str, ArrayLike]
    grid: Mapping[str, ArrayLike]


def read_task(table: Mapping[str, Any], timing: Mapping[str, Any] | None, folder: Path) -> Task:
    """The task. Each of its `variants` is a table like [plant]."""
    with naming("[task]"):
        plain = {key: value for key, value in table.items() if key.lower() != "variants"}
        plain |= {k: [v] for k, v in plain.items() if k.lower() == "track" and isinstance(v, str)}
        with naming("moves"):
            plain |= {k: construct(Moves, v) for k, v in plain.items() if k.lower() == "moves" and isinstance(v, dict)}
        task = construct(Task, plain, without=("variants", "goals"))
        tables: Any = next((value for key, value in table.items() if key.lower() == "variants"), [])
        if not (isinstance(tables, list) and all(isinstance(variant, dict) for variant in tables)):
            raise FuzzyctlError("variants must be tables like [plant], each under the heading [[task.variants]].")
        task = replace(task, variants=tuple(read_plant(variant, folder, track=task.track) for variant in tables))
    with naming("[timing]"):
        return task if timing is None else replace(task, timing=construct(Timing, timing))


def _dotted(table: Mapping[str, Any]) -> dict[str, Any]:
    """TOML reads `plant.mass = ...` as a table within a table."""
    nested = {f"{key}.{k}": v for key, value in table.items() if isinstance(value, dict) for k, v in value.items()}
    return {key: value for key, value in table.items() if not isinstance(value, dict)} | nested


def read_sweep(table: Mapping[str, Any]) -> SweepSettings:
    """The [sweep] table."""
    given = validated(_Sweep, table)
    spec = Spec(settling_time=given.settling_time, overshoot=given.overshoot)
    return {"spec": spec, "cases": given.cases, "uniform": _dotted(given.uniform), "grid": _dotted(given.grid)}
