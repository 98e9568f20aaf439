"""Generated C against C++ fuzzylite at its default resolution, and the distilled controller beside its teacher.

It needs a C compiler, `size` and Debian's fuzzylite. The controllers are those of a run of hdd_servo.
"""

import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
from common import show

import fuzzyctl as fz
from fuzzyctl.controllers import PDFLC
from fuzzyctl.plants import HDDServo

SAVED = Path(sys.argv[1] if sys.argv[1:] else Path(__file__).parent.parent / "tests" / "fixtures" / "v2")
MAIN = """
#define _POSIX_C_SOURCE 199309L
#include <stdio.h>
#include <time.h>
#include "unit.h"
int main(void) {
    static double x[20000][2];
    double out[1], sum = 0, best = 1e9;
    int n = 0;
    while (n < 20000 && scanf("%%lf %%lf", &x[n][0], &x[n][1]) == 2) n++;
    for (int repeat = 0; repeat < 30; repeat++) {
        struct timespec a, b;
        %s
        clock_gettime(CLOCK_MONOTONIC, &a);
        for (int k = 0; k < n; k++) { %s; sum += out[0]; }
        clock_gettime(CLOCK_MONOTONIC, &b);
        double each = (b.tv_sec - a.tv_sec + 1e-9 * (b.tv_nsec - a.tv_nsec)) / n;
        best = each < best ? each : best;
    }
    printf("%%g %%g", best, sum);
}
"""


def run(folder: Path, *command: str, text: str = "") -> str:
    return subprocess.run(command, cwd=folder, input=text, capture_output=True, text=True, check=True).stdout


def in_c(folder: Path, model: object, rows: np.ndarray) -> tuple[float, int]:
    """Seconds for each row at -O2, and bytes of code and tables at -Os."""
    fz.save(model, folder / "unit.c")
    step = ("unit_state s; unit_init(&s);", "out[0] = unit_step(&s, x[k][0], x[k][1])")
    (folder / "main.c").write_text(MAIN % (step if isinstance(model, fz.Controller) else ("", "unit_eval(x[k], out)")))
    run(folder, "cc", "-std=c99", "-O2", "main.c", "unit.c", "-lm")
    seconds = float(run(folder, "./a.out", text="\n".join(f"{a} {b}" for a, b in rows)).split()[0])
    run(folder, "cc", "-std=c99", "-Os", "-fno-asynchronous-unwind-tables", "-c", "unit.c")
    return seconds, int(run(folder, "size", "unit.o").split()[6])


def main(folder: Path) -> None:
    system, x = PDFLC.standard_system(), np.random.default_rng(0).uniform(-1, 1, (20_000, 2))
    with warnings.catch_warnings(action="ignore"):
        fz.save(system, folder / "pd.fis")
    np.savetxt(folder / "points.fld", x, header="e de", comments="")
    run(folder, "fuzzylite", "-i", "pd.fis", "-of", "fll", "-o", "pd.fll")
    run(folder, "fuzzylite", "benchmark", "pd.fll", "points.fld", "3", "times.tsv")
    times = (folder / "times.tsv").read_text().splitlines()[1].split("\t")[-3:]
    peer = 1e-9 * min(map(float, times)) / len(x)
    show("49-rule Mamdani system, per point", [("generated C", "C++ fuzzylite", peer, in_c(folder, system, x)[0])])
    steps = np.repeat(np.random.default_rng(0).uniform(-250, 250, 500), 40)
    for name in ("pd_flc", "distilled", "pid_tuned"):
        law = fz.load(SAVED / f"{name}.json")
        trace = fz.simulate(HDDServo(), law, steps)
        seconds, size = in_c(folder, law, np.column_stack([trace.r, trace.y]))
        print(f"{name}: {1e9 * seconds:.0f} ns for each step, {size} bytes")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
