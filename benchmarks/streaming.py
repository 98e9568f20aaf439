"""GSETSK against evolvingfuzzysystems' eTS on the time-varying Juang-Lin plant, on one core."""

from common import best_time, one_core, show

one_core()

import pickle
import subprocess
import sys
import time
import venv
from pathlib import Path

import numpy as np

from fuzzyctl.identify import GSETSK, excitation
from fuzzyctl.loop import respond
from fuzzyctl.plants import JuangLin

PEER = """
import pickle, sys, time
import numpy as np
from evolvingfuzzysystems.eFS import eTS
x, y = map(np.array, pickle.load(sys.stdin.buffer))
start = time.perf_counter()
eTS().fit(x, y)
print((time.perf_counter() - start) / len(y))
"""


def peer_time(x: np.ndarray, y: np.ndarray) -> float:
    """eTS needs numpy 1, so it runs in an environment of its own, made at the first use."""
    home = Path(sys.prefix, "peers", "ets")
    if not (home / "ready").exists():
        venv.create(home, with_pip=True)
        subprocess.run(
            [home / "bin/python", "-m", "pip", "install", "-q", "numpy<2", "evolvingfuzzysystems"], check=True
        )
        (home / "ready").touch()
    data = pickle.dumps((x.tolist(), y.tolist()))
    return float(subprocess.run([home / "bin/python", "-c", PEER], input=data, capture_output=True, check=True).stdout)


def main() -> None:
    u = excitation.sine(1_000_001, 100)
    y = respond(JuangLin(jump=1.0), u)
    x, y = np.column_stack([y[:-1], u[:-1]]), y[1:]
    peer = peer_time(x[:3000], y[:3000])
    ours = best_time(lambda: GSETSK().fit(x, y), 1) / len(x)
    single = GSETSK().fit(x[:1], y[:1])
    one_by_one = best_time(lambda: [single.partial_fit(x[k : k + 1], y[k : k + 1]) for k in range(3000)], 1) / 3000
    show("Learning one sample", [("in a stream", "eTS", peer, ours), ("one call for each", "eTS", peer, one_by_one)])
    model = GSETSK()
    for rows in np.split(np.arange(len(x)), 5):
        start = time.perf_counter()
        model.partial_fit(x[rows], y[rows])
        each = 1e6 * (time.perf_counter() - start) / len(rows)
        print(f"after {rows[-1] + 1:>9,} samples: {each:.2f} us each, {len(pickle.dumps(model)):,} bytes")


if __name__ == "__main__":
    main()
