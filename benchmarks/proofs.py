"""Proofs of the scenarios' distilled rules: in a default run, and in two minutes, beside the worst of 100,000 cases.

It takes about a quarter of an hour. Give names to run only some scenarios. The proofs of other plants are in plants.py.
"""

import math
import resource
import sys
import time
import tomllib

import fuzzyctl as fz
from fuzzyctl import plugins
from fuzzyctl.analysis.verdict import PROOF_WORK

NAMES = ("hdd_servo", "tank", "pendulum", "conical_tank", "cart_pole", "cstr", "buck", "boost", "lane")
SECONDS = 120
N_CASES = 100_000


def problem(name: str) -> tuple[fz.Plant, fz.Task]:
    file = tomllib.loads(plugins.find("scenarios", name).read_text(encoding="utf-8"))
    return plugins.find("plants", file["plant"]["type"])(), fz.Task(**file["task"])


def measured(name: str) -> str:
    plant, task = problem(name)
    start = time.process_time()
    result = fz.run(plant, task)
    result.outcome()
    law, ran = result.controllers["distilled"], time.process_time()
    default = fz.prove(result.problem, law, task, seconds=math.inf, work=PROOF_WORK)
    proved = time.process_time()
    text = f"{name}: {default.status} in a default run, in {(proved - ran) / (ran - start):.0%} of its time. "
    proof = fz.prove(result.problem, law, task, seconds=SECONDS)
    text += f"Given {SECONDS} s: {proof.status}, {proof.share:.1%}, in {time.process_time() - proved:.0f} CPU s. "
    if proof.status != "proved":
        return text + proof.reason
    worst = fz.evaluate(result.problem, law, task, n_cases=N_CASES)
    return (
        f"{text}Settling in samples: {proof.settling_time / law.dt:.0f}, sampled "
        f"{worst.column('settling_time').max() / law.dt:.0f}. Overshoot: {proof.overshoot:.2f}%, sampled "
        f"{worst.worst_overshoot:.2f}%. Noise within {proof.noise:g}."
    )


if __name__ == "__main__":
    for name in sys.argv[1:] or NAMES:
        print(measured(name), f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f} MB so far.", flush=True)
