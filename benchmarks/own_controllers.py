"""Public Mamdani PD and PI systems in a loop: their gains alone, against gains, sets and rules."""

from common import one_core

one_core()

import sys
import tempfile
import time
import warnings
from pathlib import Path

import control

import fuzzyctl as fz
from fuzzyctl.loop import LinearPlant

FOLDER = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parents[2] / "shared" / "fis"
BUDGET = 2000
LAG = LinearPlant.from_control(control.tf(2, [10, 7, 1]), dt=0.2, delay=0.4, input_limits=(-2, 2))
PI = LAG, fz.Task(steps=(0.5, 2), duration=60, load=0.2), "du"
BESIDE_INTEGRAL = *PI[:2], "u"
LOOPS = {
    "matlab_tank": BESIDE_INTEGRAL,
    "pendulum_latin1": BESIDE_INTEGRAL,
    "dc_motor_turkish": PI,
    "prod_sum_49_rules": PI,
    "mppt_solar": PI,
}


def names(system: fz.Mamdani) -> list[tuple[str, list[str]]]:
    return [(variable.name, list(variable.terms)) for variable in (*system.inputs, *system.outputs)]


warnings.simplefilter("ignore")
for name, (plant, task, role) in LOOPS.items():
    if not (file := FOLDER / f"{name}.fis").exists():
        continue
    system = fz.load(file)
    law = fz.FuzzyController(system, ["e", "de"][: len(system.inputs)], roles=[role], dt=plant.dt)
    for free in (["gains"], ["gains", "sets", "rules"]):
        began = time.process_time()
        tuned = fz.tune(plant, law, task, free=free, budget=BUDGET, strict=False)
        seconds = time.process_time() - began
        score = fz.evaluate(plant, tuned.controller, task)
        print(
            f"{name:<18}{'+'.join(free):<17} cost {tuned.cost:<9.3g} settling {score.slowness:<6.3g} "
            f"overshoot {score.worst_overshoot:<6.3g} disk {tuned.disk:.2f} in {seconds:.1f} s"
        )
    with tempfile.TemporaryDirectory() as folder:
        fz.save(tuned.controller.system, Path(folder, "tuned.fis"))
        assert names(fz.load(Path(folder, "tuned.fis"))) == names(system)
