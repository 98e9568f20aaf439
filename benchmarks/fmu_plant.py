"""The scenario `cstr` on FMUs, against the same on its twin in Python.

The target is a result within 10% of the twin's, in at most 5 times the CPU time. The units are the tests' reactor in C,
for FMI 2 and 3, which needs gcc; and OpenModelica's, if its `omc` is on the path. Arguments choose among the plants by
the start of their names, such as "twin fmi3". Each takes about a minute.
"""

import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from common import one_core

one_core()
sys.path.append(str(Path(__file__).parents[1] / "tests"))

import pandas as pd
from reactors import build_reactor

import fuzzyctl as fz
from fuzzyctl.controllers import PID
from fuzzyctl.loop import trim
from fuzzyctl.plants import CSTR

MODEL = """
model Reactor
  parameter Real UA = 5e4;
  input Real Tc(start = 300);
  input Real Tf(start = 350);
  Real c(start = 0.5, fixed = true);
  output Real T(start = 350, fixed = true);
  Real reaction;
equation
  reaction = 7.2e10 * exp(-8750 / T) * c;
  der(c) = 1 - c - reaction;
  der(T) = Tf - T + 5e4 / 239 * reaction - UA / 23900 * (T - Tc);
end Reactor;
"""
NOMINAL_UA = CSTR().UA


def task_for(ua: float) -> fz.Task:
    """That of the scenario, for a plant whose nominal heat transfer is `ua` in its own units."""
    disturbances = {"Tf": {"range": (340, 360), "measured": True}, "UA": {"range": (0.8 * ua, 1.2 * ua), "step": 0}}
    return fz.Task(
        setpoints=(330, 370), steps=(1, 10), noise=0.03, tolerance=0.1, duration=5, disturbances=disturbances
    )


def build_with_openmodelica(folder: Path) -> Path:
    (folder / "Reactor.mo").write_text(MODEL)
    script = 'loadFile("Reactor.mo"); buildModelFMU(Reactor, fmuType="me_cs", platforms={"static"}); getErrorString();'
    (folder / "build.mos").write_text(script)
    subprocess.run(["omc", "build.mos"], cwd=folder, check=True, capture_output=True)
    return folder / "Reactor.fmu"


def plants(folder: Path) -> Iterator[tuple[str, fz.Plant]]:
    yield "twin", CSTR()
    files = {f"fmi{version}": build_reactor(folder, version) for version in (2, 3)}
    if shutil.which("omc"):
        files["openmodelica"] = build_with_openmodelica(folder)
    else:
        print("OpenModelica's omc is not on the path. conda-forge has it as omcompiler.")
    for name, file in files.items():
        for interface in ("model_exchange", "co_simulation"):
            unit = fz.FMUPlant(file, dt=0.02, input_names=["Tc"], input_limits=(250, 350), interface=interface)
            yield f"{name}_{interface}", unit


def figures(plant: fz.Plant) -> dict[str, float]:
    """Of a whole run with the defaults. Its controllers are then judged on the twin, on fresh cases."""
    task = task_for(plant.default_params["UA"] if isinstance(plant, fz.FMUPlant) else NOMINAL_UA)
    fz.tune(plant, PID, task, budget=100, strict=False)  # which compiles
    start = time.process_time()
    result = fz.run(plant, task)
    found = {"CPU seconds": time.process_time() - start, "passed": float(result.passed)}
    for name, controller in result.controllers.items():
        score = fz.evaluate(CSTR(), controller, task_for(NOMINAL_UA), seed=7).summary()
        found[f"{name}: mean settling (min)"] = score["mean_settling_time"]
        found[f"{name}: mean IAE after an upset"] = score["mean_iae"]
    feed = {"Tf": fz.Step(360.0, at=0.1, initial=350.0)}
    trace = fz.simulate(trim(CSTR(), output=350), result.controllers["distilled"], 350.0, 5.0, disturbance=feed)
    return found | {"distilled: peak error, feed up by 10 K": float(abs(trace.y - 350).max())}


def main(chosen: tuple[str, ...]) -> None:
    found = {}
    with tempfile.TemporaryDirectory() as folder:
        for name, plant in plants(Path(folder)):
            if name.startswith(chosen or ""):
                found[name] = pd.Series(figures(plant))
                ratios = {"over the twin's": found[name] / found["twin"]} if "twin" in found else {}
                print(pd.DataFrame({name: found[name], **ratios}).to_string(float_format="{:.4g}".format), flush=True)


if __name__ == "__main__":
    main(tuple(sys.argv[1:]))
