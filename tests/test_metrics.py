import control
import numpy as np
import pytest

from fuzzyctl.loop import Trace

T = np.linspace(0, 20, 2001)


def metrics(y, r, u=0.0, **options):
    return Trace(T, np.broadcast_to(r, T.shape), y, np.broadcast_to(u, T.shape), np.zeros(T.size)).metrics(**options)


@pytest.mark.parametrize("damping", [0.3, 0.7, 1.5])
@pytest.mark.parametrize(("start", "step"), [(0, 1), (0, -3), (10, 1), (5, -5)])
def test_step_figures_equal_step_info_wherever_the_step_starts(damping, start, step):
    system = control.tf(4, [1, 4 * damping, 4])
    info = control.step_info(system, T)
    m = metrics(start + step * control.step_response(system, T).outputs, start + step)
    assert m.settled
    expected = [info["SettlingTime"], info["RiseTime"], info["Overshoot"]]
    assert [m.settling_time, m.rise_time, m.overshoot] == pytest.approx(expected, abs=1e-9)


def test_integrals_of_an_exponential():
    m = metrics(1 - np.exp(-T), 1.0, u=2.0)
    assert [m.iae, m.itae, m.control_effort] == pytest.approx([1, 1, 80], rel=1e-4)
    assert m.rmse == pytest.approx(np.sqrt(1 / (1 - np.exp(-0.02)) / T.size))


def test_a_later_step_is_timed_from_its_start():
    late = np.maximum(T - 5, 0)
    m = metrics(2 + (1 - np.exp(-late)), np.where(T >= 5, 3.0, 2.0))
    assert m.settling_time == pytest.approx(np.log(50), abs=0.01)


def test_an_offset_never_settles_or_rises():
    m = metrics(0.8 * (1 - np.exp(-T)), 1.0)
    assert (m.status, m.settling_time, m.rise_time, m.overshoot) == ("never settled", np.inf, np.inf, 0)
    assert m.steady_state_error == pytest.approx(0.2)
    assert metrics(0.8 * (1 - np.exp(-T)), 1.0, tolerance=0.25).settled


def test_an_oscillation_that_ends_inside_the_band_has_not_settled():
    y = 1 - np.cos(T * 10.5 * np.pi / 20)
    assert abs(y[-1] - 1) < 0.02
    assert metrics(y, 1.0).status == "never settled"


def test_other_references_have_no_step_figures():
    m = metrics(np.sin(T - 0.1), np.sin(T))
    assert m.status == "no step" and np.isnan([m.settling_time, m.overshoot]).all() and 0 < m.rmse < 0.1
