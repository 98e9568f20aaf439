"""Timing and tables for the benchmarks. Every ratio compares two timings from the same run."""

import os
import platform
import time
from collections.abc import Callable

from rich.console import Console
from rich.table import Table


def one_core() -> None:
    """Keep every library on one core. Call it before they start their threads."""
    for name in ("FUZZYCTL_THREADS", "RAYON_NUM_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
        os.environ[name] = "1"


def best_time(work: Callable[[], object], repeats: int = 5) -> float:
    """The shortest of several runs, in seconds, after one to warm up."""
    work()
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def in_turns(theirs: Callable[[], object], ours: Callable[[], object], rounds: int = 10) -> tuple[float, float]:
    """The `best_time` of each. They take turns, so that a machine whose speed drifts treats them alike."""
    times = [(best_time(theirs, 1), best_time(ours, 1)) for _ in range(rounds)]
    return min(pair[0] for pair in times), min(pair[1] for pair in times)


def _duration(seconds: float) -> str:
    unit, scale = next((u, s) for u, s in (("s", 1), ("ms", 1e3), ("us", 1e6), ("ns", 1e9)) if seconds * s >= 1)
    return f"{seconds * scale:.3g} {unit}"


def show(title: str, rows: list[tuple[str, str, float, float]]) -> None:
    """Print rows of (job, peer, the peer's seconds, our seconds)."""
    table = Table("Job", "Peer", "Peer's time", "fuzzyctl", "Ratio", title=title, caption=platform.platform())
    for job, peer, theirs, ours in rows:
        table.add_row(job, peer, _duration(theirs), _duration(ours), f"{theirs / ours:,.1f}x")
    Console(width=120).print(table)
