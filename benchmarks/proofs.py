"""Proofs of the scenarios' distilled rules: in a default run, and in two minutes, beside the worst of 100,000 cases.

It takes about ten minutes. Give names to run only some scenarios, and --seed for another seed. The proofs of other
plants are in plants.py.
"""

import argparse
import resource
import time
import tomllib
from unittest.mock import patch

import fuzzyctl as fz
from fuzzyctl import plugins
from fuzzyctl.analysis import Proof
from fuzzyctl.analysis.verdict import PROOF_WORK
from fuzzyctl.design import _distill
from fuzzyctl.design.trials import Refined, Trials

NAMES = ("hdd_servo", "tank", "pendulum", "conical_tank", "cart_pole", "cstr", "buck", "boost", "lane")
SECONDS = 120
N_CASES = 100_000


def problem(name: str) -> tuple[fz.Plant, fz.Task]:
    file = tomllib.loads(plugins.find("scenarios", name).read_text(encoding="utf-8"))
    return plugins.find("plants", file["plant"]["type"])(), fz.Task(**file["task"])


def default_run(plant: fz.Plant, task: fz.Task, seed: int) -> tuple[fz.Controller, str]:
    """The rules, and what became of their proof.

    Its time is given alone, and together with any attempt on other rules and any search for gentler ones.
    """
    start = time.process_time()
    choose = _distill.proved_among_equals
    found: list[tuple[str, float]] = []

    def timed(trials: Trials, best: Refined, results: list[Refined], work: float) -> tuple[Refined, Proof]:
        before = time.process_time()
        chosen, proof = choose(trials, best, results, work)
        found.append((f"{proof.status} ({chosen.trial.origin})", time.process_time() - before))
        return chosen, proof

    with patch.object(_distill, "proved_among_equals", timed):
        result = fz.run(plant, task, seed=seed)
    result.outcome()
    ((status, seconds),) = found
    whole = time.process_time() - start
    law = result.controllers["distilled"]
    start = time.process_time()
    fz.prove(plant, law, task, work=PROOF_WORK)
    alone = time.process_time() - start
    return law, f"{status} in a default run, in {alone / whole:.0%} of its {whole:.1f} s; {seconds / whole:.0%} in all"


def measured(name: str, seed: int) -> str:
    plant, task = problem(name)
    law, by_default = default_run(plant, task, seed)
    start = time.process_time()
    proof = fz.prove(plant, law, task, seconds=SECONDS)
    text = f"{name}: {by_default}. "
    text += f"Given {SECONDS} s: {proof.status}, {proof.share:.1%}, in {time.process_time() - start:.0f} CPU s. "
    if proof.status != "proved":
        return text + proof.reason
    worst = fz.evaluate(plant, law, task, n_cases=N_CASES)
    return (
        f"{text}Settling in samples: {proof.settling_time / law.dt:.0f}, sampled "
        f"{worst.column('settling_time').max() / law.dt:.0f}. Overshoot: {proof.overshoot:.2f}%, sampled "
        f"{worst.worst_overshoot:.2f}%. Noise within {proof.noise:g}."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=NAMES)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    for name in options.names:
        text = measured(name, options.seed)
        print(text, f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f} MB so far.", flush=True)


if __name__ == "__main__":
    main()
