"""The default design on varied plants, each with a load and a gain of +-10%: where do the rules beat PID?

It takes about ten minutes. Give names to run only some of the plants.
"""

import sys

import control
from rich.console import Console
from rich.table import Table

import fuzzyctl as fz
from fuzzyctl.controllers import PDFLC, PID
from fuzzyctl.loop import LinearPlant
from fuzzyctl.plants import InvertedPendulum, Tank
from fuzzyctl.report import outcome


def linear(num, den, dt, limits, **more):
    return LinearPlant.from_control(control.tf(num, den), dt=dt, input_limits=limits, **more)


# name: plant, smallest and largest step, load, duration
PLANTS = {
    "lag with dead time": (linear(2, [5, 1], 0.1, (-10, 10), delay=0.4), (0.2, 3), 0.5, 30),
    "mostly dead time": (linear(1, [2, 1], 0.25, (-3, 3), delay=3.1), (0.3, 1.5), 0.2, 60),
    "saturated motor": (linear(20, [0.2, 1, 0], 0.01, (-12, 12)), (1, 100), 1, 2),
    "double integrator": (linear(1, [1, 0, 0], 0.05, (-1, 1)), (0.1, 5), 0.1, 15),
    "unstable lag": (linear(1, [1, -1], 0.02, (-5, 5), delay=0.1), (0.2, 2), 0.3, 6),
    "reverse-acting": (linear(-3, [20, 12, 1], 0.2, (-4, 4)), (0.5, 5), 0.4, 60),
    "inverse response": (linear([-1, 1], [2, 3, 1], 0.1, (-4, 4)), (0.3, 2), 0.2, 30),
    "resonant": (linear(25, [1, 1, 25], 0.02, (-5, 5)), (0.2, 2), 0.3, 5),
    "microseconds": (linear(1e10, [1, 6e4, 1e10], 1e-6, (-12, 12)), (0.5, 6), 0.5, 2.5e-4),
    "oven, hours": (linear(2, [2.16e6, 4200, 1], 60, (0, 100), delay=90, offsets=(30, 80)), (2, 40), 5, 18_000),
    "tank": (Tank(), (0.05, 0.35), 3, 250),
    "pendulum": (InvertedPendulum(), (0.05, 1), 0.2, 2.5),
}


def main() -> None:
    table = Table("Plant", "Settled", "pid_tuned (s)", "distilled (s)", "Ratio", "Worst offset", "Rules", "Result")
    for name in sys.argv[1:] or PLANTS:
        plant, steps, load, duration = PLANTS[name]
        task = fz.Task(steps=steps, gain=(0.9, 1.1), load=load, duration=duration)
        pid = fz.evaluate(plant, fz.tune(plant, PID, task).controller, task)
        done = fz.distill(plant, fz.tune(plant, PDFLC, task).controller, task)
        ours, figures = done.scores["refined"], done.scores["refined"].summary()
        row = (
            f"{figures['settled']} and {pid.summary()['settled']} of {figures['cases']}",
            *(f"{value:.3g}" for value in (pid.slowness, ours.slowness)),
            f"{ours.slowness / pid.slowness:.2f}",
            f"{figures['worst_offset']:.2f}%",
            str(done.controller.system.n_rules),
            outcome(ours.slowness, pid.slowness),
        )
        table.add_row(name, *row)
        print(name, *row, sep="; ", file=sys.stderr)
    Console(width=120).print(table)


if __name__ == "__main__":
    main()
