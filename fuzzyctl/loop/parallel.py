"""Long work: how it is shared among the cores, and how it reports its progress."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import pairwise, starmap
from typing import TypeVar

from fuzzyctl.errors import FuzzyctlError

T = TypeVar("T")
Progress = Callable[[float], None]  #: is called with the share of the work that is done

_STEPS_PER_THREAD = 5_000  # Less work than this does not repay waking a thread.


def n_cores() -> int:
    """How many cores to use: `FUZZYCTL_THREADS`, or all that this process may use."""
    wanted = os.environ.get("FUZZYCTL_THREADS")
    if wanted is None:
        return _available_cores()
    if not wanted.isdecimal() or int(wanted) < 1:
        raise FuzzyctlError(f"FUZZYCTL_THREADS must be a whole number, 1 or more, not {wanted!r}.")
    return int(wanted)


@cache
def _available_cores() -> int:
    from joblib import cpu_count

    return int(cpu_count())


@cache
def _pool(process: int, workers: int) -> ThreadPoolExecutor:
    """Keyed by process, because a forked child inherits the pool without its threads."""
    return ThreadPoolExecutor(workers, thread_name_prefix="fuzzyctl")


def share(n_items: int, steps: int, work: Callable[[slice], T], together: int = 1) -> list[T]:
    """`work` on consecutive slices of the items, one for each core if `steps` of compiled work repay that.

    Each slice starts at a multiple of `together`.
    """
    n_groups = -(-n_items // together)
    parts = max(1, min(n_cores(), n_groups, steps // _STEPS_PER_THREAD))
    cuts = (min(i * n_groups // parts * together, n_items) for i in range(parts + 1))
    first, *others = starmap(slice, pairwise(cuts))
    pending = [_pool(os.getpid(), n_cores() - 1).submit(work, part) for part in others]
    return [work(first), *(future.result() for future in pending)]
