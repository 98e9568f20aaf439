"""Instructions and bytes of exported C on an emulated Cortex-M0 and M4F, beside the PID's, and its closed loop.

It needs Debian's gcc-arm-none-eabi. The controllers are those of a run of hdd_servo.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np

TESTS = Path(__file__).parent.parent / "tests"
sys.path.insert(0, str(TESTS))

from cortex import M0, M4F, Chip

import fuzzyctl as fz
from fuzzyctl.plants import HDDServo

SAVED = Path(sys.argv[1]) if sys.argv[1:] else TESTS / "fixtures" / "v2"
TASK = fz.Task(steps=(0.5, 500), gain=(0.9, 1.1), duration=0.02)
SPAN, COUNTS_PER_TRACK = (-600, 600), 2**17
BUILDS = {"M0, fixed": (M0, "fixed"), "M0, float": (M0, "float"), "M4F, float": (M4F, "float")}


def main(source: Path) -> None:
    rng = np.random.default_rng(0)
    targets = np.repeat(rng.choice([-1, 1], 60) * np.geomspace(*TASK.steps, 60), 20)
    for name in ("pid_tuned", "distilled"):
        law = fz.load(SAVED / f"{name}.json")
        trace = fz.simulate(HDDServo(), law, targets)
        signals = np.column_stack([trace.r, trace.y])
        for build, (core, precision) in BUILDS.items():
            found = fz.save(law, source, precision=precision, span=SPAN, plant=HDDServo(), task=TASK)
            given = np.rint(COUNTS_PER_TRACK * signals).astype(int) if precision == "fixed" else signals
            chip = Chip(source, core)
            print(f"{name}, {build}: {chip.worst_step(given.tolist())} instructions at most, {chip.size} bytes")
            if precision == "fixed":
                print(found)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch, "law.c"))
