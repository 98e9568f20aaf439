"""How the time of a whole run grows with the plant's channels, as a ratio to that of one channel.

Each plant is a square matrix of lags with dead times, whose cross gains are up to 40% of its own.
"""

import json
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from fuzzyctl.scenario import run_scenario


def scenario(n: int) -> str:
    rng = np.random.default_rng(n)
    gains = np.where(np.eye(n), 1.0, rng.uniform(-0.4, 0.4, (n, n)))
    lags, delays = rng.uniform(5, 15, (n, n)), rng.integers(1, 4, (n, n)) / 2
    return f"""
    [plant]
    type = "transfer_function"
    num = {gains[..., None].tolist()}
    den = {np.stack([lags, np.ones((n, n))], axis=2).tolist()}
    delay = {delays.tolist()}
    dt = 0.5
    input_limits = [-5.0, 5.0]
    [task]
    steps = [0.2, 2.0]
    gain = [0.9, 1.1]
    duration = 80.0
    """


def run(n: int) -> tuple[float, dict[str, float]]:
    """CPU seconds, and each controller's mean settling time if it passed."""
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder, "plant.toml")).write_text(scenario(n))
        start = time.process_time()
        _, out = run_scenario(file, Path(folder, "out"))
        entries = json.loads((out / "results.json").read_text())["controllers"].items()
    times = {name: own["held_out"]["mean_settling_time"] if own["passed"] else np.inf for name, own in entries}
    return time.process_time() - start, times


def main() -> None:
    for n in (1, 2):  # These fill the cache of compiled code.
        run(n)
    alone = run(1)[0]
    for n in map(int, sys.argv[1:] or (1, 2, 3, 4, 6)):
        seconds, times = run(n)
        settling = ", ".join(f"{name} {value:.3g}" for name, value in times.items())
        print(
            f"{n} x {n}: {seconds:.0f} s, {seconds / alone:.1f} times one channel's. Settling: {settling}", flush=True
        )


if __name__ == "__main__":
    main()
