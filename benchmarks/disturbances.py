"""The CPU time and the memory of a default run: in the scenarios with disturbances, and as their number grows."""

import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor

from common import one_core

one_core()

import control
import numpy as np

import fuzzyctl as fz
from fuzzyctl.scenario import run_scenario


def with_disturbances(count: int) -> None:
    """A valve and some measured feeds, each through a lag of its own."""
    rates = 1 / np.linspace(4, 10, count + 1)
    feeds = [f"feed{place}" for place in range(count)]
    plant = control.ss(-np.diag(rates), np.diag(rates), np.ones((1, count + 1)), 0, inputs=["valve", *feeds])
    disturbances = {name: {"range": (-1, 1), "measured": True} for name in feeds}
    assert fz.run(plant, fz.Task(steps=(0.5, 2), disturbances=disturbances, duration=40), dt=0.25).passed


def measured(job: str | int) -> tuple[float, float]:
    """Seconds and megabytes."""
    start = time.process_time()
    with tempfile.TemporaryDirectory() as folder:
        run_scenario(job, folder) if isinstance(job, str) else with_disturbances(job)
    return time.process_time() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


if __name__ == "__main__":
    jobs = ["hdd_servo", "buck", "cstr", "lane", "oven", 1, 2, 4, 6]
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        pool.submit(measured, "hdd_servo").result()  # It fills the cache of machine code.
        found = list(pool.map(measured, jobs))
    for job, (seconds, megabytes) in zip(jobs, found, strict=True):
        name = job if isinstance(job, str) else f"{job} disturbances"
        print(f"{name:15} {seconds:5.1f} s, {seconds / found[0][0]:4.1f} times hdd_servo, {megabytes:4.0f} MB")
