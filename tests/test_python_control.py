"""A controller's linear model, and its block, against python-control's own linearisation."""

from dataclasses import dataclass

import control
import coupled
import numpy as np
import pytest
from samples import FIXTURES

import fuzzyctl as fz
from fuzzyctl.controllers import PID, ScheduledPID
from fuzzyctl.loop import Filtered, LTIController, lowpass, notch

DT = 0.1
LAG = control.ss(control.tf(2, [5, 1]), inputs="u", outputs="y").sample(DT, name="lag")


@dataclass(frozen=True)
class PlainPI(fz.Controller):
    origin: float = 0.0
    n_states = 1

    def step(self, x, r, y):
        return x + 0.04 * (r - y), x + 2 * np.tanh(0.5 * r - y)


LAWS = {
    "pid": PID(2.0, 0.4, 0.3, tf=0.2, b=0.5, c=0.3, kv=0.1, dt=DT),
    "pd": PID(2.0, kd=0.3, b=0.7, dt=DT),
    "guarded": PID(2.0, 0.4, dt=DT, limits=(-9, 9), rate_limits=(-50, 50), wrap=360, safe_command="hold"),
    "filtered": Filtered(PID(2.0, 0.5, b=0.0, dt=DT), [notch(2.0)], [lowpass(1.0)]),
    "linear": LTIController.from_control(control.tf([2, 1], [1, 0]), dt=DT),
    "plain": PlainPI(dt=DT),
}


def closed(block):
    return control.interconnect([LAG, block], inputs="r", outputs="y")


def moving_poles(system):
    """A pole at 0 that repeats is only found to a root of the rounding error."""
    return np.sort_complex([pole for pole in system.poles() if abs(pole) > 0.01])


@pytest.mark.parametrize("name", LAWS)
def test_the_linear_model_repeats_small_signals(name):
    law = LAWS[name]
    ry = 1e-5 * np.random.default_rng(0).normal(size=(30, 2))
    ry[0] = 0
    running = law.start()
    linear = law.linearize()
    u = control.forced_response(linear, DT * np.arange(len(ry)), ry.T).outputs.ravel()
    np.testing.assert_allclose(u, [running.step(*row) for row in ry], rtol=1e-6, atol=1e-11)
    assert (linear.input_labels, linear.output_labels, linear.dt) == (["r", "y"], ["u"], DT)
    assert abs(closed(linear).poles()).max() == pytest.approx(fz.margins(LAG, law).pole_radius)


@pytest.mark.parametrize(("name", "u"), [*((name, None) for name in LAWS), ("pid", 1.0), ("pd", 1.0)])
def test_the_block_has_no_other_poles_at_an_operating_point(name, u):
    law = LAWS[name]
    block = law.to_control(u=u)
    loop = closed(block)
    state = control.input_output_response(loop, DT * np.arange(5), 0.0).states[:, -1]
    expected = moving_poles(closed(law.linearize()))
    np.testing.assert_allclose(moving_poles(control.linearize(loop, state, 0.0)), expected, atol=1e-4)
    assert set(law.linearize().state_labels) <= set(block.state_labels)


@pytest.mark.parametrize("r", [0.0, 3.0])
def test_python_control_finds_the_blocks_operating_point(r):
    loop = closed(LAWS["pid"].to_control())
    point = control.find_operating_point(loop, np.zeros(loop.nstates), r)
    assert point.outputs == pytest.approx(r, abs=1e-6)
    radius = abs(control.linearize(loop, point.states, r).poles()).max()
    assert radius == pytest.approx(fz.margins(LAG, LAWS["pid"]).pole_radius, abs=1e-5)


def test_the_point_sets_the_gains_of_a_schedule():
    law = ScheduledPID((0.0, 10.0), (1.0, 3.0), (0.0, 0.0), (0.0, 0.0), dt=DT)
    assert [-law.linearize(y).D[0, 1] for y in (0.0, 5.0, 10.0)] == pytest.approx([1.0, 2.0, 3.0])
    assert -PlainPI(origin=2.0, dt=DT).linearize().D[0, 1] == pytest.approx(2 / np.cosh(1) ** 2)
    for bad in ([1.0, 2.0], np.nan):
        with pytest.raises(fz.FuzzyctlError, match=r"^y (must be 1 number|has NaN)"):
            law.linearize(bad)


@pytest.mark.parametrize("make", [coupled.blt, coupled.two_rules, lambda: fz.load(FIXTURES / "v2/with_integral.json")])
def test_rules_and_several_channels_agree_with_their_block(make):
    law = make().unlimited()
    block = law.to_control()
    linear = law.linearize(np.zeros(law.n_measurements))
    rest = np.zeros(block.ninputs)
    differenced = control.linearize(block, block.dynamics(0, np.zeros(block.nstates), rest), rest)
    assert (linear.input_labels, linear.output_labels) == (block.input_labels, block.output_labels)
    np.testing.assert_allclose(linear(0.5 + 0.5j), differenced(0.5 + 0.5j), rtol=1e-4, atol=1e-6)
