"""What each route of Mamdani inference gains over the next, on the real files in ../shared/fis, in processor time."""

from common import one_core

one_core()

import statistics
import time
import warnings
from contextlib import ExitStack
from pathlib import Path
from unittest.mock import patch

import numpy as np

import fuzzyctl as fz
from fuzzyctl.controllers import PDFLC
from fuzzyctl.fuzzy import Mamdani, packing
from fuzzyctl.fuzzy.inference import infer
from fuzzyctl.loop import compiled

FILES = Path(__file__).resolve().parents[2] / "shared" / "fis"
POINTS = 2000
#: From the fastest: each route, and the function of `packing` that offers it. The sweep over the sets takes any system.
ROUTES = {"table": "pack_table", "bands": "bands", "cells": "tabulate"}


@compiled
def point_by_point(packed: np.ndarray, x: np.ndarray, out: np.ndarray, work: np.ndarray) -> None:
    """As a closed loop calls it."""
    for point in x:
        infer(packed, point, out, work)


def without(system: Mamdani, routes: list[str]) -> Mamdani:
    with ExitStack() as stack:
        for route in routes:
            stack.enter_context(patch.object(packing, ROUTES[route], return_value=[] if route == "bands" else None))
        other = system.replace()
        assert other.packed.size
    return other


def times(system: Mamdani) -> np.ndarray:
    """For a batch, and point by point: the least of five."""
    low, high = np.transpose([variable.range for variable in system.inputs])
    x = np.random.default_rng(0).uniform(low, high, (POINTS, len(low)))
    arguments = system.packed, x, np.empty(len(system.outputs)), np.empty(system.work_size)
    found = []
    for _ in range(5):
        start = time.process_time()
        system.where_fired(x)
        middle = time.process_time()
        point_by_point(*arguments)
        found.append([middle - start, time.process_time() - middle])
    return np.min(found, axis=0)


def main() -> None:
    warnings.simplefilter("ignore")
    loaded = [fz.load(path) for path in sorted(FILES.rglob("*.fis")) if path.parent.name != "type2"]
    systems = [PDFLC.standard_system(), *(system for system in loaded if isinstance(system, Mamdani))]
    print("Route  systems  gain in a batch (median, least, most)  gain point by point")
    for place, route in enumerate(ROUTES):
        pairs = [[without(system, [*ROUTES][:count]) for count in (place, place + 1)] for system in systems]
        gains = [times(slow) / times(fast) for fast, slow in pairs if fast.packed.size != slow.packed.size]
        spreads = (f"{statistics.median(own):.1f}, {min(own):.1f}, {max(own):.1f}" for own in np.transpose(gains))
        print(f"{route:<6} {len(gains):>7}  {next(spreads):<38} {next(spreads)}")


if __name__ == "__main__":
    main()
