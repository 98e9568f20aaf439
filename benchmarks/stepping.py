"""A controller's step inside someone else's loop, alone and in a batch, against simple-pid."""

from common import one_core, show

one_core()

import timeit
from collections.abc import Callable

import numpy as np
import simple_pid

from fuzzyctl.controllers import PID


def seconds(step: Callable[[], object], calls: int) -> float:
    return min(timeit.repeat(step, number=calls, repeat=5)) / calls


pid = PID(2.0, 0.4, 0.1, dt=0.1, limits=(-10, 10))
peer = simple_pid.PID(2.0, 0.4, 0.1, setpoint=1.0, sample_time=None, output_limits=(-10, 10))
running = pid.start()
theirs = seconds(lambda: peer(0.2, dt=0.1), 20_000)
rows = [("One loop", "simple-pid", theirs, seconds(lambda: running.step(1.0, 0.2), 20_000))]
for n_loops in (10, 1000, 100_000):
    batch = pid.start_batch(n_loops)
    y = np.full(n_loops, 0.2)
    ours = seconds(lambda batch=batch, y=y: batch.step(1.0, y), 20)
    rows.append((f"{n_loops:,} loops", "simple-pid", n_loops * theirs, ours))
show("A step of PID", rows)
