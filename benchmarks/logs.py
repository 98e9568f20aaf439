"""The time and memory of `read_log`, as multiples of those of `pandas.read_csv` when it is told the dialect.

Each reading runs in a fresh process. Memory is the growth of that process's peak size, so this needs Linux or macOS.
"""

import multiprocessing
import platform
import resource
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, TypeVar

from common import one_core

one_core()

import numpy as np
import pandas as pd
from rich.console import Console
from rich.table import Table

import fuzzyctl as fz

ROWS = 2_650_000  # 48 MB when clean
REPEATS = 3
TARGET = 3.0  # for the clean log
BYTES_IN_RSS_UNIT = 1 if sys.platform == "darwin" else 1024

Result = TypeVar("Result")


@dataclass(frozen=True)
class Case:
    """A variant of the log, and the options that each reader gets."""

    name: str
    for_pandas: dict[str, object] = field(default_factory=dict)
    for_fuzzyctl: dict[str, object] = field(default_factory=dict)
    rows: int = ROWS - 1  # at least, in the table


CASES = [
    Case("clean"),
    Case("semicolons and decimal commas", {"sep": ";", "decimal": ","}),
    Case("tabs and three decimals", {"sep": "\t"}),
    Case("preamble and units", {"skiprows": [0, 1, 2, 4]}),
    Case("timestamps", {"parse_dates": ["t"]}),
    Case("one broken line", {"on_bad_lines": "skip"}, {"skip_broken": True}),
    Case("long form, a quarter", {"parse_dates": ["time"]}, rows=ROWS // 8),
    Case("long form", {"parse_dates": ["time"]}, rows=ROWS // 2),
]


class Cost(NamedTuple):
    seconds: float
    megabytes: float


def write_logs(folder: Path) -> None:
    """Write the log of each case, under its name."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {"t": np.arange(ROWS) / 100, "u": rng.integers(0, 100, ROWS), "y": rng.uniform(10, 99, ROWS).round(3)}
    )
    clean = table.to_csv(index=False, lineterminator="\n")
    middle = clean.index("\n", len(clean) // 2)
    stamps = np.datetime64("2024-03-14T00:00:00.000") + np.arange(ROWS) * np.timedelta64(10, "ms")
    wide = table.drop(columns="t").set_index(pd.Index(stamps.astype(str), name="time"))[: ROWS // 2]
    long = wide.rename_axis(columns="tag").stack().rename("value")
    texts = {
        "clean": clean,
        "semicolons and decimal commas": clean.replace(",", ";").replace(".", ",").replace("\n", "\r\n"),
        "tabs and three decimals": table.assign(t=table.index).to_csv(index=False, sep="\t", float_format="%.3f"),
        "preamble and units": "Bench run 7\nOperator:,AB\n\n" + clean.replace("\n", "\ns,%,°C\n", 1),
        "timestamps": table.assign(t=stamps.astype(str)).to_csv(index=False),
        "one broken line": clean[:middle] + ",7,ERR" + clean[middle:],
        "long form, a quarter": long[: ROWS // 4].to_csv(),
        "long form": long.to_csv(),
    }
    for name, text in texts.items():
        (folder / name).write_bytes(text.encode())


def peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * BYTES_IN_RSS_UNIT / 1e6


def measure(read: Callable[..., pd.DataFrame], path: Path, options: dict[str, object], least_rows: int) -> Cost:
    """The cost of one reading, after a small one that loads the modules."""
    small = path.with_name("small")
    small.write_text("t,u\n0,1\n1,2\n2,3\n")
    read(small)
    before, start = peak_megabytes(), time.process_time()
    with warnings.catch_warnings(action="ignore"):
        rows = len(read(path, **options))
    cost = Cost(time.process_time() - start, peak_megabytes() - before)
    assert rows >= least_rows
    return cost


def in_fresh_process(work: Callable[..., Result], *arguments: object) -> Result:
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as pool:
        return pool.submit(work, *arguments).result()


def least_cost(read: Callable[..., pd.DataFrame], path: Path, options: dict[str, object], least_rows: int) -> Cost:
    return min(in_fresh_process(measure, read, path, options, least_rows) for _ in range(REPEATS))


def main() -> None:
    title = f"Reading {ROWS:,} rows of three columns; the target for a clean log is {TARGET:g}x"
    headings = ("Log", "Size", "pandas", "fuzzyctl", "Time ratio", "Memory ratio")
    table = Table(*headings, title=title, caption=f"{platform.platform()}, pandas {pd.__version__}")
    with tempfile.TemporaryDirectory() as folder:
        in_fresh_process(write_logs, Path(folder))
        for case in CASES:
            path = Path(folder, case.name)
            theirs = least_cost(pd.read_csv, path, case.for_pandas, case.rows)
            ours = least_cost(fz.read_log, path, case.for_fuzzyctl, case.rows)
            table.add_row(
                case.name,
                f"{path.stat().st_size / 1e6:.0f} MB",
                *(f"{cost.seconds:.2f} s, {cost.megabytes:.0f} MB" for cost in (theirs, ours)),
                f"{ours.seconds / theirs.seconds:.1f}x",
                f"{ours.megabytes / theirs.megabytes:.1f}x",
            )
    Console(width=120).print(table)


if __name__ == "__main__":
    main()
