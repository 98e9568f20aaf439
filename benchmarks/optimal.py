"""Rules that MPC teaches, over five seeds: their cost over the optimum, their step against a solve, and CPU time."""

import math
import resource
import tempfile
import time
import tomllib
from collections.abc import Iterable

from common import one_core

one_core()

import fuzzyctl as fz
from fuzzyctl import plugins
from fuzzyctl.controllers import MPC
from fuzzyctl.plants import CartPole, HDDServo
from fuzzyctl.scenario import run_scenario


def reference_seconds() -> float:
    with tempfile.TemporaryDirectory() as folder:
        run_scenario("hdd_servo", f"{folder}/warm")
        start = time.process_time()
        run_scenario("hdd_servo", f"{folder}/timed")
    return time.process_time() - start


def report(name: str, plant: fz.Plant, task: fz.Task, seeds: Iterable[int], reference: float) -> None:
    for seed in seeds:
        start = time.process_time()
        result = fz.run(plant, task, seed=seed)
        result.outcome()
        seconds = time.process_time() - start
        rules, linear = (result.table.loc[own] for own in ("distilled", "linear_tuned"))
        steps = result.yardstick.seconds
        print(
            f"{name}, seed {seed}: {result.verdict.status}, {rules['rules']} rules, cost {rules['mean_cost']:.1f},",
            f"{rules['over_optimum']:.3f} of the optimum, {rules['mean_cost'] / linear['mean_cost']:.2f} of one rule;",
            f"a step is {steps['mpc'] / steps['distilled']:,.0f} times as fast;",
            f"{seconds / reference:.1f} times the CPU time of hdd_servo",
            flush=True,
        )


if __name__ == "__main__":
    reference = reference_seconds()
    for name in ("swing_up", "boost"):
        file = tomllib.loads(plugins.find("scenarios", name).read_text(encoding="utf-8"))
        report(name, plugins.find("plants", file["plant"]["type"])(), fz.Task(**file["task"]), range(5), reference)
    print(f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f} MB")

    starts = {"angle": (-math.pi, math.pi), "position": (-0.5, 0.5)}
    task = fz.Task(starts=starts, weights={"position": 1, "angle": 1, "force": 0.001}, duration=6, tolerance=0.05)
    report("cart-pole", CartPole(state_names=("position", "angle"), wrap=(0, math.tau)), task, [0], reference)

    task = fz.Task(steps=(0.5, 500), gain=(0.9, 1.1), duration=0.02, margin=0.7)
    teacher = fz.tune(HDDServo(), MPC, task).controller
    ratios = [fz.distill(HDDServo(), teacher, task, seed=seed).scores["refined"].settling_ratio for seed in range(5)]
    print("hdd_servo from MPC, over bang-bang:", *(f"{ratio:.2f}" for ratio in ratios))
