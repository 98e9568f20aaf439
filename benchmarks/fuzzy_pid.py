"""The tuned fuzzy PID against the tuned PID, on the plants of `plants.py`: where does it gain, and at what cost?

Give names to run only some of the plants.
"""

import resource
import runpy
import sys
import time
from pathlib import Path

from rich.console import Console
from rich.table import Table

import fuzzyctl as fz
from fuzzyctl.controllers import PID, FuzzyPID

PLANTS = runpy.run_path(str(Path(__file__).with_name("plants.py")))["PLANTS"]


def timed(plant, family, task):
    start = time.process_time()
    tuned = fz.tune(plant, family, task)
    return tuned, time.process_time() - start


def main() -> None:
    table = Table("Plant", "PID settles (s)", "Fuzzy over PID", "Disk", "PID's CPU (s)", "CPU over PID's")
    for name in sys.argv[1:] or PLANTS:
        plant, steps, load, duration = PLANTS[name]
        task = fz.Task(steps=steps, gain=(0.9, 1.1), load=load, duration=duration)
        fz.tune(plant, PID, task, budget=100, strict=False)  # Neither pays for compiling what both need.
        pid, pid_seconds = timed(plant, PID, task)
        fuzzy, seconds = timed(plant, FuzzyPID, task)
        plain, scheduled = (fz.evaluate(plant, tuned.controller, task).slowness for tuned in (pid, fuzzy))
        row = (
            f"{plain:.3g}",
            f"{scheduled / plain:.3f}",
            f"{fuzzy.disk:.2f}",
            f"{pid_seconds:.1f}",
            f"{seconds / pid_seconds:.1f}",
        )
        table.add_row(name, *row)
        print(name, *row, sep="; ", file=sys.stderr)
    Console(width=120).print(table)
    print(f"Peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f} MB")


if __name__ == "__main__":
    main()
