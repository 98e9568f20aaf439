"""The disk servo's proof for several seeds: its bounds beside the worst of a million cases, and its share of the run.

It takes about two minutes. The proofs of other plants are in plants.py.
"""

import tempfile
import time
from pathlib import Path

import fuzzyctl as fz
from fuzzyctl.plants import HDDServo
from fuzzyctl.scenario import run_scenario

TASK = fz.Task(steps=(0.5, 500), gain=(0.9, 1.1), duration=0.02)


def main() -> None:
    for seed in range(5):
        with tempfile.TemporaryDirectory() as folder:
            start = time.process_time()
            _, out = run_scenario("hdd_servo", Path(folder), seed=seed)
            law, ran = fz.load(out / "controllers" / "distilled.json"), time.process_time()
        proof = fz.prove(HDDServo(), law, TASK)
        share = (time.process_time() - ran) / (ran - start)
        worst = fz.evaluate(HDDServo(), law, TASK, n_cases=1_000_000).summary()
        print(
            f"seed {seed}: {proof.status} in {share:.1%} of the run, with {proof.boxes:,} boxes. Settling in samples: "
            f"{proof.settling_time / law.dt:.0f}, sampled {worst['worst_settling_time'] / law.dt:.0f}. Overshoot: "
            f"{proof.overshoot:.2f}%, sampled {worst['worst_overshoot']:.2f}%.",
            flush=True,
        )


if __name__ == "__main__":
    main()
