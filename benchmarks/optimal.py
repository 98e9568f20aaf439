"""Rules that MPC teaches, over five seeds: their cost over the optimum, their step against a solve, and CPU time."""

import math
import resource
import tempfile
import time
import tomllib
from concurrent.futures import ProcessPoolExecutor

from common import one_core

one_core()

import fuzzyctl as fz
from fuzzyctl import plugins
from fuzzyctl.controllers import MPC
from fuzzyctl.plants import CartPole, HDDServo
from fuzzyctl.scenario import run_scenario


def reference() -> float:
    with tempfile.TemporaryDirectory() as folder:
        run_scenario("hdd_servo", folder)
    return time.process_time()


def problem(name: str) -> tuple[fz.Plant, fz.Task]:
    if name != "cart-pole":
        file = tomllib.loads(plugins.find("scenarios", name).read_text(encoding="utf-8"))
        return plugins.find("plants", file["plant"]["type"])(), fz.Task(**file["task"])
    starts = {"angle": (-math.pi, math.pi), "position": (-0.5, 0.5)}
    task = fz.Task(starts=starts, weights={"position": 1, "angle": 1, "force": 0.001}, duration=6, tolerance=0.05)
    return CartPole(state_names=("position", "angle"), wrap=(0, math.tau)), task


def measured(name: str, seed: int, reference_seconds: float) -> str:
    result = fz.run(*problem(name), seed=seed)
    result.outcome()
    rules, linear = (result.table.loc[own] for own in ("distilled", "linear_tuned"))
    steps = result.yardstick.seconds
    return (
        f"{name}, seed {seed}: {result.verdict.status}, {rules['rules']} rules, "
        f"{rules['settled'] / rules['cases']:.1%} settle, cost {rules['mean_cost']:.1f}, "
        f"{rules['over_optimum']:.3f} of the optimum, {rules['mean_cost'] / linear['mean_cost']:.2f} of one rule; "
        f"a step is {steps['mpc'] / steps['distilled']:,.0f} times as fast; "
        f"{time.process_time() / reference_seconds:.1f} times the CPU time of hdd_servo, "
        f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f} MB"
    )


if __name__ == "__main__":
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:  # Each run is a whole process.
        seconds = min(pool.submit(reference).result() for _ in range(2))
        for name, seeds in {"swing_up": 5, "boost": 5, "cart-pole": 5}.items():
            for seed in range(seeds):
                print(pool.submit(measured, name, seed, seconds).result(), flush=True)

    task = fz.Task(steps=(0.5, 500), gain=(0.9, 1.1), duration=0.02, margin=0.7)
    teacher = fz.tune(HDDServo(), MPC, task).controller
    ratios = [fz.distill(HDDServo(), teacher, task, seed=seed).scores["refined"].settling_ratio for seed in range(5)]
    print("hdd_servo from MPC, over bang-bang:", *(f"{ratio:.2f}" for ratio in ratios))
