"""The scenario `cstr` on an FMU from OpenModelica, against the same on its twin in Python.

The target is a result within 10% of the twin's, in at most 5 times the CPU time. It needs OpenModelica's `omc` on the
path, and takes about ten minutes. Give "co_simulation" for that interface.
"""

import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from common import one_core

one_core()

from rich.console import Console
from rich.table import Table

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
TASK = fz.Task(
    setpoints=(330, 370),
    steps=(1, 10),
    noise=0.03,
    tolerance=0.1,
    duration=5,
    disturbances={"Tf": {"range": (340, 360), "measured": True}, "UA": {"range": (4e4, 6e4), "step": 0}},
)


def build(folder: Path) -> Path:
    (folder / "Reactor.mo").write_text(MODEL)
    script = 'loadFile("Reactor.mo"); buildModelFMU(Reactor, fmuType="me_cs", platforms={"static"}); getErrorString();'
    (folder / "build.mos").write_text(script)
    subprocess.run(["omc", "build.mos"], cwd=folder, check=True, capture_output=True)
    return folder / "Reactor.fmu"


def figures(plant: fz.Plant) -> dict[str, float]:
    """Of a whole run with the defaults. Its controllers are then judged on the twin."""
    fz.tune(plant, PID, TASK, budget=100, strict=False)  # which compiles
    start = time.process_time()
    result = fz.run(plant, TASK)
    found = {"CPU seconds": time.process_time() - start, "passed": float(result.passed)}
    for name, controller in result.controllers.items():
        score = fz.evaluate(CSTR(), controller, TASK, seed=7).summary()
        found[f"{name}: mean settling (min)"] = score["mean_settling_time"]
        found[f"{name}: mean IAE after an upset"] = score["mean_iae"]
    feed = {"Tf": fz.Step(360.0, at=0.1, initial=350.0)}
    trace = fz.simulate(trim(CSTR(), output=350), result.controllers["distilled"], 350.0, 5.0, disturbance=feed)
    return found | {"distilled: peak error, feed up by 10 K": float(abs(trace.y - 350).max())}


def main(interface: str = "model_exchange") -> None:
    if not shutil.which("omc"):
        print("Skipped: OpenModelica's omc is not on the path. conda-forge has it as omcompiler.")
        return
    with tempfile.TemporaryDirectory() as folder:
        unit = fz.FMUPlant(
            build(Path(folder)), dt=0.02, input_names=["Tc"], input_limits=(250, 350), interface=interface
        )
        ours = figures(unit)
    twin = figures(CSTR())
    table = Table("", "Python twin", "FMU", "Ratio", title=f"The CSTR, by {interface}")
    for name, value in twin.items():
        table.add_row(name, f"{value:.4g}", f"{ours[name]:.4g}", f"{ours[name] / value:.2f}" if value else "")
    Console(width=120).print(table)


if __name__ == "__main__":
    main(*sys.argv[1:])
