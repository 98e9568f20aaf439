"""How often `NARX` loses to plain ARX on a short record. Give the folder of the public records to include them.

A real record is split in many ways, since one split is a matter of luck. A seeded plant has a drifting disturbance.
"""

import sys
import warnings
from pathlib import Path

import numpy as np
from rich.console import Console
from rich.table import Table
from scipy.signal import lfilter

import fuzzyctl as fz
from fuzzyctl.errors import ModelWarning
from fuzzyctl.identify import NARX, excitation

WINDOW = 20  # outputs from which a free run starts
SHARES = (0.35, 0.5, 0.6, 0.7, 0.8)  # of a real record, that are fitted
PLANTS, TEST_ROWS = 40, 500  # of each kind
RECORDS = (
    ("Cascaded Tanks, training", "cascaded_tanks_train", slice(None), ["u"], ["y"]),
    ("Cascaded Tanks, test", "cascaded_tanks_test", slice(None), ["u"], ["y"]),
    ("Gas furnace", "gas_furnace", slice(None), ["gas_rate"], ["co2"]),
    ("TCLab", "tclab_two_heaters", slice(None), ["q1", "q2"], ["t1", "t2"]),
    ("Silverbox, 1,500 rows", "silverbox", slice(45_000, 46_500), ["u"], ["y"]),
    ("EMPS, every tenth row", "emps_train", slice(None, None, 10), ["u"], ["y"]),
)
# What the second of two lags sees of the first.
KINDS = {"linear": lambda x: x, "nearly linear": lambda x: x + 0.3 * x**2, "curved": np.sqrt}


def ratio(u: np.ndarray, y: np.ndarray, fitted: slice, tested: slice) -> float:
    """The RMSE of the defaults' free run over that of ARX of order 5."""
    errors = []
    for model in (NARX(), NARX(order=5, lag=1, max_rules=1, refine=False)):
        run = model.fit(u[fitted], y[fitted]).simulate(u[tested], y[tested][:WINDOW])
        errors.append(np.sqrt(np.mean((run - y[tested])[WINDOW:] ** 2)))
    return errors[0] / errors[1]


def real_ratios(u: np.ndarray, y: np.ndarray):
    for share in SHARES:
        rows = round(share * len(y))
        yield ratio(u, y, slice(rows), slice(rows, None))
        yield ratio(u, y, slice(-rows, None), slice(-rows))


def seeded_ratio(seed: int, curve) -> float:
    rng = np.random.default_rng(seed)
    rows, dead = rng.choice([200, 350, 600, 1000]), rng.integers(6)
    first, second, memory = rng.uniform(0.6, 0.96), rng.uniform(0.8, 0.97), rng.uniform(0.8, 0.99)
    u = excitation.steps(rows + TEST_ROWS, 0, 1, hold=rng.integers(3, 25), seed=seed)
    y = lfilter([0, 1 - second], [1, -second], curve(lfilter([*np.zeros(dead), 1 - first], [1, -first], u)))
    noise, drift = rng.normal(size=u.size), lfilter([np.sqrt(1 - memory**2)], [1, -memory], rng.normal(size=u.size))
    y += y.std() * (rng.uniform(0.01, 0.05) * noise + rng.uniform(0.02, 0.25) * drift)
    return ratio(u, y, slice(rows), slice(rows, None))


def ratios():
    """By name."""
    for kind, curve in KINDS.items():
        yield f"Seeded, {kind}", [seeded_ratio(seed, curve) for seed in range(PLANTS)]
    for title, name, rows, inputs, outputs in RECORDS if len(sys.argv) > 1 else ():
        log = fz.read_log(Path(sys.argv[1]) / f"{name}.csv")[rows]
        yield title, list(real_ratios(log[inputs].to_numpy(), log[outputs].to_numpy()))


def main() -> None:
    warnings.simplefilter("ignore", ModelWarning)
    table = Table("Record", "Fits", "Median", "Above 1.1", "Worst", title="Free-run RMSE over that of plain ARX")
    for name, found in ratios():
        above = np.sum(np.array(found) > 1.1)
        table.add_row(name, str(len(found)), f"{np.median(found):.2f}", str(above), f"{max(found):.2f}")
    Console(width=120).print(table)


if __name__ == "__main__":
    main()
