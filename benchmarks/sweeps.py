"""A million rollouts of the rigid drive, on two cores against one, and the memory that they take."""

import resource
import time
from pathlib import Path

import fuzzyctl as fz
from fuzzyctl.plants import HDDServo

law = fz.load(Path(__file__).parent.parent / "tests" / "fixtures" / "v1" / "distilled.json")
task = fz.Task(steps=(0.5, 500), gain=(0.9, 1.1), duration=0.02)
fz.sweep(HDDServo(), law, task, cases=10_000)
seconds, results = {}, []
for jobs in (1, 2):
    start = time.perf_counter()
    results.append(fz.sweep(HDDServo(), law, task, cases=1_000_000, jobs=jobs))
    seconds[jobs] = time.perf_counter() - start
print(f"1,000,000 rollouts: {seconds[1]:.1f} s on one core, {seconds[1] / seconds[2]:.2f} times as fast on two")
print(f"identical results: {results[0] == results[1]}")
print(f"peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f} MB")
