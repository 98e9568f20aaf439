"""The default design on varied plants, each with a load and a gain of +-10%: where do the rules beat their best rival?

All have the default margin. It takes about five minutes. Give names to run only some, and --seed for another seed.
"""

import argparse
import sys
import time

import control
from rich.console import Console
from rich.table import Table

import fuzzyctl as fz
from fuzzyctl.controllers import PDFLC, PID, LinearRule
from fuzzyctl.loop import LinearPlant
from fuzzyctl.plants import InvertedPendulum, Tank
from fuzzyctl.report.verdict_text import outcome


def lti(num, den, dt, limits, **more):
    return LinearPlant.from_control(control.tf(num, den), dt=dt, input_limits=limits, **more)


# name: plant, smallest and largest step, load, duration
PLANTS = {
    "lag with dead time": (lti(2, [5, 1], 0.1, (-10, 10), delay=0.4), (0.2, 3), 0.5, 30),
    "mostly dead time": (lti(1, [2, 1], 0.25, (-3, 3), delay=3.1), (0.3, 1.5), 0.2, 60),
    "saturated motor": (lti(20, [0.2, 1, 0], 0.01, (-12, 12)), (1, 100), 1, 2),
    "double integrator": (lti(1, [1, 0, 0], 0.05, (-1, 1)), (0.1, 5), 0.1, 15),
    "unstable lag": (lti(1, [1, -1], 0.02, (-5, 5), delay=0.1), (0.2, 2), 0.3, 6),
    "reverse-acting": (lti(-3, [20, 12, 1], 0.2, (-4, 4)), (0.5, 5), 0.4, 60),
    "inverse response": (lti([-1, 1], [2, 3, 1], 0.1, (-4, 4)), (0.3, 2), 0.2, 30),
    "resonant": (lti(25, [1, 1, 25], 0.02, (-5, 5)), (0.2, 2), 0.3, 5),
    "microseconds": (lti(1e10, [1, 6e4, 1e10], 1e-6, (-12, 12)), (0.5, 6), 0.5, 2.5e-4),
    "oven, hours": (lti(2, [2.16e6, 4200, 1], 60, (0, 100), delay=90, offsets=(30, 80)), (2, 40), 5, 18_000),
    "tank": (Tank(), (0.05, 0.35), 3, 250),
    "pendulum": (InvertedPendulum(), (0.05, 1), 0.2, 2.5),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(PLANTS))
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    table = Table(
        "Plant", "Rules", "Settling (s)", "Over PID", "Over linear", "Over PD-FLC", "Disk", "Offset", "Result", "Proof"
    )
    for name in options.names:
        plant, steps, load, duration = PLANTS[name]
        task = fz.Task(steps=steps, gain=(0.9, 1.1), load=load, duration=duration)
        pid, linear, teacher = (fz.tune(plant, family, task, seed=options.seed) for family in (PID, LinearRule, PDFLC))
        done = fz.distill(plant, teacher.controller, task, linear=linear, seed=options.seed)
        ours = done.scores["refined"]
        rivals = [fz.evaluate(plant, rival.controller, task).slowness for rival in (pid, linear, teacher)]
        start = time.monotonic()
        proof = fz.prove(plant, done.controller, task)
        row = (
            str(done.controller.system.n_rules),
            f"{ours.slowness:.3g}",
            *(f"{ours.slowness / rival:.3f}" for rival in rivals),
            f"{done.disk:.2f}",
            f"{ours.summary()['worst_offset']:.2f}%",
            outcome(ours.slowness, min(rivals)),
            f"{proof.status} in {time.monotonic() - start:.0f} s",
        )
        table.add_row(name, *row)
        print(name, *row, proof.reason, sep="; ", file=sys.stderr)
    Console(width=120).print(table)


if __name__ == "__main__":
    main()
