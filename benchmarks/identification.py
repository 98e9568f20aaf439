"""NARX defaults on public records, in free run, beside a linear ARX model of order 5. Give the data's folder.

Silverbox, Cascaded Tanks and EMPS use their official splits and initialisation windows (nonlinearbenchmark.org).
TCLab has no official split, so its last 30% is the test.
"""

import sys
import time
from pathlib import Path

import numpy as np
from rich.console import Console
from rich.table import Table

import fuzzyctl as fz
from fuzzyctl.identify import NARX


def records(folder: Path):
    """Name, training log, test log, inputs, outputs, initialisation window, and the factor to the reported unit."""
    box, lab = (fz.read_log(folder / name) for name in ("silverbox.csv", "tclab_two_heaters.csv"))
    tanks, emps = (
        [fz.read_log(folder / f"{name}_{part}.csv") for part in ("train", "test")]
        for name in ("cascaded_tanks", "emps")
    )
    yield "Cascaded Tanks (V)", *tanks, ["u"], ["y"], 50, 1
    yield "TCLab (deg C)", lab[:420], lab[420:], ["q1", "q2"], ["t1", "t2"], 20, 1
    yield "EMPS (mm)", *emps, ["u"], ["y"], 20, 1000
    yield "Silverbox, multisine (mV)", box[40650:105712], box[105712:127400], ["u"], ["y"], 50, 1000


def main() -> None:
    if len(sys.argv) < 2:
        print(
            "Skipped: give the folder with silverbox.csv, cascaded_tanks_*.csv, emps_*.csv and tclab_two_heaters.csv."
        )
        return
    table = Table("Record", "Linear ARX", "NARX", "Rules", "Order", "Lag", "Seconds", title="Test RMSE in free run")
    for name, train, test, u, y, window, factor in records(Path(sys.argv[1])):
        start, errors = time.perf_counter(), []
        for model in (NARX(order=5, lag=1, max_rules=1, refine=False), NARX()):
            run = model.fit(train[u], train[y]).simulate(test[u], test[y][:window])
            errors.append(f"{factor * np.sqrt(np.mean((run - test[y].to_numpy())[window:] ** 2)):.3g}")
        figures = model.system_.n_rules, model.order_, model.lag_, round(time.perf_counter() - start)
        table.add_row(name, *errors, *map(str, figures))
        print(name, *errors, *figures, model.validation_, file=sys.stderr)
    Console(width=120).print(table)


if __name__ == "__main__":
    main()
