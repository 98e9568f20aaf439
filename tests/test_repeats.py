"""A long run that comes back to a state it had is copied from there on. That changes no sample."""

import control
import numpy as np
import pytest

from fuzzyctl.controllers import PID
from fuzzyctl.loop import LinearPlant, engine
from fuzzyctl.loop.batch import Loop
from fuzzyctl.loop.engine import Signals

N = 3000


def lag(**hardware):
    return LinearPlant.from_control(control.tf(2, [1, 1]), dt=0.1).replace(**hardware)


def signals(seed):
    """The reference and the load change last at random samples, long after the loop has first come to rest."""
    rng = np.random.default_rng(seed)
    reference, load = (1.0 + rng.normal() * (np.arange(N) >= rng.integers(N, size=(4, 1))) for _ in range(2))
    return Signals(N, rng.uniform(0.8, 1.2, 4), reference[..., None], 0.1 * load[..., None], np.zeros((1, 1, 1)))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "hardware", [{}, {"delay": 0.7}, {"resolution": 0.05, "delay": 0.3}, {"backlash": 0.1}, {"rate_limits": (-1, 1)}]
)
def test_every_sample_is_that_of_the_whole_run(hardware, seed):
    loop = Loop(lag(**hardware), PID(0.3, 0.3, dt=0.1))
    whole = loop.run(signals(seed), visits=True)
    copied = loop.run(signals(seed).skipping_repeats(), visits=True)
    for these, those in zip(whole, copied, strict=True):
        np.testing.assert_array_equal(these, those)


def test_a_loop_at_rest_is_copied_only_once_its_dead_time_is_empty(monkeypatch):
    """For 100 samples this loop's state stands still, while its command is on the way."""
    steps = []
    repeat = engine._repeat
    monkeypatch.setattr(engine, "is_compiled", lambda kernel: False)
    monkeypatch.setattr(engine, "_repeat", lambda *given: steps.append(given[-2]) or repeat(*given))
    loop = Loop(lag(delay=10.0), PID(0.1, dt=0.1))
    step = Signals.at_rest(N, loop.plant)._replace(reference=np.ones((1, 1, 1)))
    copied = loop.run(step.skipping_repeats())
    assert 100 < steps[0] < N
    np.testing.assert_array_equal(copied.y, loop.run(step).y)
    assert copied.y[0, 0, -1, 0] == pytest.approx(0.2 / 1.2)
