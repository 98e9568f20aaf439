"""The CPU time and memory of design, against release 0.1.0, which is taken from the repository's history.

It takes about ten minutes, half of them for 0.1.0's `hdd_resonant`. Give names to run only some of the jobs.
Each release first runs once untimed, which fills its cache of compiled code.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from common import show

ROOT = Path(__file__).resolve().parent.parent
RELEASE = "7dccba5"

DISTILL = """
import time
import fuzzyctl as fz
from fuzzyctl.controllers import PDFLC
from fuzzyctl.plants import HDDServo

plant, task = HDDServo(), fz.Task(steps=(0.5, 500), gain=(0.9, 1.1), duration=0.02, margin=MARGIN)
teacher = fz.tune(plant, PDFLC, task).controller
start = time.process_time()
fz.distill(plant, teacher, task)
print(time.process_time() - start)
"""


def measure(source: Path, job: str, margin: float) -> tuple[float, float]:
    """CPU seconds and peak megabytes, in a new process. `distill` gets the margin of that release's `hdd_servo`."""
    command = ["-c", DISTILL.replace("MARGIN", str(margin))] if job == "distill" else ["-m", "fuzzyctl.scenario", job]
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile("w+") as out:
        environment = os.environ | {"PYTHONPATH": str(source)}
        child = subprocess.Popen([sys.executable, *command], cwd=folder, env=environment, stdout=out, stderr=out)
        _, status, usage = os.wait4(child.pid, 0)
        out.seek(0)
        if status:
            sys.exit(out.read())
        seconds = float(out.read()) if job == "distill" else usage.ru_utime + usage.ru_stime
    return seconds, usage.ru_maxrss / 1024


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        archive = subprocess.run(["git", "archive", RELEASE], cwd=ROOT, capture_output=True, check=True).stdout
        subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
        releases, rows = ((Path(folder), 0.0), (ROOT, 0.7)), []
        for source, margin in releases:
            measure(source, "hdd_servo", margin)
        for job in sys.argv[1:] or ("distill", "hdd_servo", "hdd_resonant"):
            (theirs, their_memory), (ours, memory) = (measure(source, job, margin) for source, margin in releases)
            rows.append((f"{job}, in {memory:.0f} MB", f"0.1.0, in {their_memory:.0f} MB", theirs, ours))
    show("Design, in CPU time", rows)


if __name__ == "__main__":
    main()
