"""Every feature through each interface that users call, against the last release from the repository's history.

Each job is a fresh process on one core, first with an empty cache of machine code and then with the one that this left.
Both releases run at the same moment, so that a busy machine slows them alike. Give words to run only the jobs whose
names hold one of them. All of them take about half an hour.
"""

import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from common import one_core
from rich.console import Console
from rich.table import Table

ROOT = Path(__file__).resolve().parent.parent
RELEASE = "fd6da70"
SCENARIOS = ("hdd_servo", "conical_tank", "ph", "axis", "cart_pole", "hdd_resonant", "hdd_jitter")

LOOP = """
import numpy as np
import fuzzyctl as fz
from fuzzyctl.controllers import PDFLC, PID
from fuzzyctl.plants import HDDServo, InvertedPendulum
servo, pendulum = HDDServo(), InvertedPendulum()
rules = PDFLC(0.02, 0.1, 3.0, dt=servo.dt, limits=servo.input_limits)
pid = PID(20, 5, 2, dt=pendulum.dt)
seek = fz.Task(steps=(1, 50), gain=(0.8, 1.2), duration=0.015)
wave = 0.2 * np.sign(np.sin(np.arange(SIZE) / 70))
"""
TIPPER = """
import numpy as np
import fuzzyctl as fz
from fuzzyctl.fuzzy import gaussmf
service = fz.Variable.triangles("service", (0, 10), ["poor", "good", "great"])
tip = fz.Variable("tip", (0, 30), {name: gaussmf(3, 5 + 10 * i) for i, name in enumerate(service.terms)})
system = fz.Mamdani([service], [tip], [f"if service is {name} then tip is {name}" for name in service.terms])
points = np.random.default_rng(0).uniform(0, 10, (SIZE, 1))
"""
LOG = """
import numpy as np
import fuzzyctl as fz
from scipy.signal import lfilter
rng = np.random.default_rng(0)
u = rng.uniform(0, 2, SIZE // 20).repeat(20)
y = lfilter([0, 0, 0.1], [1, -0.9], np.tanh(u)) + rng.normal(0, 0.003, u.size)
"""
WRITE_LOG = """
stamps = (np.datetime64("2026-05-04T22:00:00.000") + np.arange(u.size) * np.timedelta64(500, "ms")).astype(str)
open("log.csv", "w").write("t,u,y\\n" + "".join(f"{t},{a:.3f},{b:.4f}\\n" for t, a, b in zip(stamps, u, y)))
"""
SAVE = "\nfz.save(rules, 'rules.json'); fz.save(rules.to_fuzzy().system, 'rules.fis')"


class Job(NamedTuple):
    """Python's arguments; and code that first writes the files which the job reads."""

    name: str
    arguments: tuple[str, ...]
    files: str = ""


def in_python(name: str, start: str, work: str, *sizes: int, files: str = "") -> list[Job]:
    return [
        Job(
            f"{name}, {size:,}" if size > 1 else name,
            ("-c", f"SIZE = {size}\n{start}{work}"),
            files and f"SIZE = {size}\n{files}",
        )
        for size in sizes or [1]
    ]


def command(line: str, files: str = "") -> Job:
    return Job(f"fuzzyctl {line}", ("-m", "fuzzyctl", *line.split()), files and f"SIZE = 2000\n{files}")


JOBS = [
    *in_python("a system's values, one by one", TIPPER, "[system(x) for x in points.tolist()]", 1, 300_000),
    *in_python("a system's values, in a batch", TIPPER, "system(points)", 100, 3_000_000),
    *in_python("simulate: a kernel", LOOP, "fz.simulate(servo, rules, wave)", 100, 5_000_000),
    *in_python("simulate: an ODE", LOOP, "fz.simulate(pendulum, pid, wave)", 200, 300_000),
    *in_python(
        "simulate: timing faults", LOOP, "fz.simulate(servo, rules, wave, timing=fz.Timing(jitter=1e-5))", 100, 200_000
    ),
    *in_python("running.step", LOOP, "own = pid.start(); [own.step(0.0, y) for y in wave.tolist()]", 100, 2_000_000),
    *in_python("margins", LOOP, "fz.margins(servo, rules)"),
    *in_python("evaluate", LOOP, "fz.evaluate(servo, rules, seek)"),
    *in_python("sweep", LOOP, "fz.sweep(servo, rules, seek, cases=SIZE)", 100, 300_000),
    *in_python("tune", LOOP, "fz.tune(pendulum, PID, fz.Task(steps=(0.1, 0.8), load=0.1, duration=3))"),
    *in_python("distill", LOOP, "fz.distill(servo, rules, seek)"),
    *in_python("prove", LOOP, "fz.prove(servo, PID(0.1, 0, 7e-5, dt=servo.dt), seek)"),
    *in_python("read_log", "import fuzzyctl as fz\n", "fz.read_log('log.csv')", 200, 2_000_000, files=LOG + WRITE_LOG),
    *in_python("NARX", LOG, "from fuzzyctl.identify import NARX; NARX(dt=0.5).fit(u, y)", 600, 20_000),
    *in_python("KDE", LOG, "from fuzzyctl.cluster import KDEClustering as K; K().fit(np.c_[u, y])", 200, 100_000),
    command("show rules.fis", LOOP + SAVE),
    command("eval rules.fis 0.3 0.1", LOOP + SAVE),
    command("plot rules.fis", LOOP + SAVE),
    command("export rules.json rules.c", LOOP + SAVE),
    command("identify log.csv --input u --output y", LOG + WRITE_LOG),
    *(command(f"run {name}") for name in SCENARIOS),
]


class Cost(NamedTuple):
    seconds: float
    megabytes: float


def run(source: Path, arguments: tuple[str, ...], folder: str, cache: str) -> Cost:
    environment = os.environ | {"PYTHONPATH": str(source), "NUMBA_CACHE_DIR": cache}
    with tempfile.TemporaryFile("w+") as out:
        child = subprocess.Popen([sys.executable, *arguments], cwd=folder, env=environment, stdout=out, stderr=out)
        _, status, usage = os.wait4(child.pid, 0)
        out.seek(0)
        if status:
            sys.exit(f"{source}: {out.read()}")
    return Cost(usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def measure(source: Path, job: Job, cache: str) -> Cost:
    with tempfile.TemporaryDirectory() as folder:
        if job.files:
            run(source, ("-c", job.files), folder, f"{cache}-files")
        return run(source, job.arguments, folder, cache)


def unpacked(revision: str, folder: Path) -> Path:
    """As it is installed: with its plugins inside it, and its bytecode written."""
    folder.mkdir()
    archive = subprocess.run(["git", "archive", revision], cwd=ROOT, capture_output=True, check=True).stdout
    subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
    for plugins in ("controllers", "plants", "scenarios"):
        (folder / plugins).rename(folder / "fuzzyctl" / plugins)
    subprocess.run([sys.executable, "-m", "compileall", "-q", folder / "fuzzyctl"], check=True)
    return folder


def main() -> None:
    one_core()
    jobs = [job for job in JOBS if any(word in job.name for word in sys.argv[1:] or [""])]
    table = Table("Job", "Empty cache", "Warm cache", "Peak MB, warm", title=f"CPU seconds of {RELEASE} and of HEAD")
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(2) as pool:
        sources = [unpacked(revision, Path(scratch, revision)) for revision in (RELEASE, "HEAD")]
        for number, job in enumerate(jobs):
            caches = [f"{source}-cache{number}" for source in sources]
            cold, warm = ([*pool.map(measure, sources, [job, job], caches)] for _ in range(2))
            times = (
                f"{old.seconds:.1f} / {new.seconds:.1f} = {old.seconds / new.seconds:.1f}x" for old, new in (cold, warm)
            )
            row = job.name, *times, " / ".join(f"{cost.megabytes:.0f}" for cost in warm)
            table.add_row(*row)
            print(*row, sep="; ", file=sys.stderr, flush=True)
    Console(width=120).print(table)


if __name__ == "__main__":
    main()
