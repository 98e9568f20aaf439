"""Exported Structured Text, MATLAB and Python against `fz.simulate`, and the Python's step against simple-pid.

Give it the folders of runs, each named for its scenario, such as out/*. With none, it takes a saved disk servo.
It needs Octave.
"""

from common import one_core, show

one_core()

import runpy
import shutil
import sys
import tempfile
import timeit
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path

import simple_pid

TESTS = Path(__file__).parent.parent / "tests"
sys.path.insert(0, str(TESTS))

from dialects import Octave, closed_loop_difference, exported

import fuzzyctl as fz
from fuzzyctl.errors import FuzzyctlWarning
from fuzzyctl.scenario._job import Job, silent
from fuzzyctl.scenario._run import locate
from fuzzyctl.scenario.commands import with_scenario

RUNS = {Path(folder).name: Path(folder, "controllers") for folder in sys.argv[1:]}
SAVED = RUNS or {"hdd_servo": TESTS / "fixtures" / "v2"}
DATA = TESTS.parent.parent / "shared" / "data"
SUFFIXES = (".st", ".m", ".py")


def differences(scenario: str, file: Path, folder: Path, octave: Octave) -> Iterator[float]:
    """For each language, the largest over the cases that the scenario's report shows."""
    study, controller = with_scenario(scenario, file, Job(scenario, locate(scenario).parent, 0, DATA, silent))
    plant = study.problem.plant
    law = controller.placed(plant)
    runs = []
    for name, trace in study.examples(law).items():
        start = plant.initial_state() if name == "start" else None
        if start is not None:
            for state, (_, high) in study.problem.task.starts.items():
                start[plant.state_names.index(state)] = high
        load = study.cases[name].size if name.startswith("upset") else 0.0
        given = {"disturbance": dict(trace.disturbances) or load, "noise": study.problem.task.noise}
        runs.append((trace.r, {"initial_state": start, **given}))
    for suffix in SUFFIXES:
        code = exported(law, folder / f"law{suffix}", octave)
        yield max(closed_loop_difference(plant, law, code, r, **options) for r, options in runs)


def seconds(step: Callable[[], object], calls: int = 20_000) -> float:
    return min(timeit.repeat(step, number=calls, repeat=15)) / calls


def time_steps(file: Path) -> None:
    fz.save(fz.load(SAVED["hdd_servo"] / "distilled.json"), file)
    servo = runpy.run_path(str(file))["Controller"]()
    peer = simple_pid.PID(2.0, 0.4, 0.1, setpoint=1.0, sample_time=None, output_limits=(-10, 10))
    theirs = seconds(lambda: peer(0.2, dt=0.1))
    ours = seconds(lambda: servo.step(10.0, 0.2))
    show("A step of exported Python", [("The disk servo's rules", "simple-pid", theirs, ours)])
    print(f"It takes {ours / theirs:.1f} times as long.")


def main(folder: Path) -> None:
    if "hdd_servo" in SAVED:
        time_steps(folder / "servo.py")
    warnings.simplefilter("ignore", FuzzyctlWarning)
    octave = Octave(shutil.which("octave-cli") or sys.exit("Octave is not installed."))
    print(f"{'The largest difference in a command':36}", *(f"{suffix:>8}" for suffix in SUFFIXES))
    for scenario, saved in SAVED.items():
        for file in filter(Path.exists, (saved / "distilled.json", saved / "pid_tuned.json")):
            found = differences(scenario, file, folder, octave)
            print(f"{scenario:24}{file.stem:12}", *(f"{own:8.1e}" for own in found), flush=True)
    octave.close()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
