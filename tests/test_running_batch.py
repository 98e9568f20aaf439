"""A batch of loops gives what each loop gives alone."""

from dataclasses import dataclass

import numpy as np
import pytest
from coupled import blt, cascade

import fuzzyctl as fz
from fuzzyctl.controllers import PID, Feedforward, Filtered, FuzzyPID
from fuzzyctl.errors import SignalWarning
from fuzzyctl.loop import Relay, Status

PI = PID(0.5, 0.3, 0.1, dt=0.1, limits=(0, 1), safe_command="hold")


@dataclass(frozen=True)
class Plain(fz.Controller):
    n_states = 1

    def step(self, x, r, y):
        return x + r - y, x


LAWS = {
    "pid": PI,
    "rules": FuzzyPID(dt=0.1),
    "measured": Filtered(PI, feedforward=[Feedforward("vin", 0.2, lead=0.3, lag=0.1)]),
    "relay": PI.replace(relays=[Relay((0, 1), cycle_time=0.5)]),
    "square": blt(),
    "cascade": cascade(),
    "plain": Plain(dt=0.1),
}


@pytest.mark.filterwarnings("ignore::fuzzyctl.errors.SignalWarning")
@pytest.mark.parametrize("name", LAWS)
def test_each_loop_is_as_if_alone_also_after_a_failed_sensor(name):
    law, rng = LAWS[name], np.random.default_rng(0)
    starts = None if name == "plain" else rng.uniform(0, 1, (3, law.n_commands))
    batch = law.start_batch(3, starts)
    alone = [law.start(None if starts is None else starts[i]) for i in range(3)]
    for k in range(40):
        r = rng.uniform(0, 1, len(law.named_channels.tracked))
        y, vin = rng.uniform(0, 1, (3, law.n_measurements)), rng.uniform(0, 1, 3)
        y[1, 0] = np.nan if k == 20 else y[1, 0]
        expected = [own.step(r, y[i], vin=vin[i]) for i, own in enumerate(alone)]
        np.testing.assert_array_equal(batch.step(r, y, vin=vin), expected)
        assert [*map(Status, batch.status.tolist())] == [own.status for own in alone]


def test_bad_signals_are_named():
    batch = LAWS["measured"].start_batch(3, u=0.5)
    assert batch.step(1.0, 1.0, vin=0.0).tolist() == [0.5] * 3
    with pytest.raises(fz.FuzzyctlError, match=r"y must be one number or 3; it has the shape \(2,\)"):
        batch.step(1.0, [0, 0], vin=0.0)
    with pytest.raises(fz.FuzzyctlError, match="'vin' is missing"):
        batch.step(1.0, 0.0)
    with pytest.warns(SignalWarning):
        batch.step(1.0, [0, np.nan, 0], vin=0.0)
    with pytest.raises(fz.FuzzyctlError, match="within the limits"):
        PI.start_batch(2, u=[0.5, 2])
    with pytest.raises(fz.FuzzyctlError, match="at most 1,000,000 loops"):
        PI.start_batch(10**9)
