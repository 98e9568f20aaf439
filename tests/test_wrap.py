"""A period for each output: a pendulum that is swung up by hand-written rules, in each engine and each export."""

import math
from dataclasses import dataclass

import numpy as np
import pytest
from firmware import AS_ON_M0, Firmware
from test_closed_loop import formula_of

import fuzzyctl as fz
from fuzzyctl.controllers import PID, MultiPID
from fuzzyctl.fuzzy import trapmf, trimf
from fuzzyctl.loop import MultiFuzzyController, trim
from fuzzyctl.scenario import run_scenario

TURN = 2 * math.pi
NAMES = {"output_names": ("angle", "speed"), "input_names": ("torque",)}
SPAN = [(-math.pi, math.pi), (-8, 8)]
STARTS = [(3.1, 0.0), (-2.0, 0.7), (2.5, 7.0), (-3.0, -8.0)]
N = 300


def short(angle):
    return (angle + math.pi) % TURN - math.pi


@dataclass(frozen=True)
class Pendulum(fz.Plant):
    """Gymnasium's. It is upright at the angle 0."""

    n_states = n_outputs = 2

    def step(self, x, u):
        speed = np.clip(x[1] + (15 * np.sin(x[0]) + 3 * u[0]) * self.dt, -8, 8)
        return [x[0] + speed * self.dt, speed]

    def output(self, x):
        return [short(x[0]), x[1]]


PLANT = Pendulum(dt=0.05, input_limits=(-2, 2), wrap=[TURN, 0], **NAMES)


def swing_up(track="angle"):
    sides = {
        "right": trapmf(-5, -4, -0.6, -0.4),
        "top": trapmf(-0.6, -0.4, 0.4, 0.6),
        "left": trapmf(0.4, 0.6, 4, 5),
    }
    ways = {"forward": trapmf(-10, -9, -0.5, 0), "slow": trimf(-0.5, 0, 0.5), "back": trapmf(0, 0.5, 9, 10)}
    inputs = [fz.Variable("e_angle", (-3.2, 3.2), sides), fz.Variable("e_speed", (-8, 8), ways)]
    rules = [
        "if e_angle is top then u_torque = 12*e_angle + 2.5*e_speed",
        "if e_angle is right and e_speed is forward then u_torque = -4.4*e_angle + 2*e_speed + 2.6",
        "if e_angle is right and e_speed is slow then u_torque = -0.1*e_angle - 3*e_speed + 0.3",
        "if e_angle is right and e_speed is back then u_torque = 4.4*e_angle + 2*e_speed - 2.6",
        "if e_angle is left and e_speed is forward then u_torque = 4.4*e_angle + 2*e_speed + 2.6",
        "if e_angle is left and e_speed is slow then u_torque = -0.1*e_angle - 3*e_speed - 0.3",
        "if e_angle is left and e_speed is back then u_torque = -4.4*e_angle + 2*e_speed - 2.6",
    ]
    system = fz.Sugeno(inputs, [fz.Variable("u_torque", (-2, 2))], rules, outside="clamp")
    return MultiFuzzyController(system, dt=PLANT.dt, track=track, **NAMES).placed(PLANT)


def plain_loop(step, start):
    """Rows of the whole angle, the speed and the torque."""
    x, rows = start, []
    for _ in range(N):
        torque = np.clip(np.ravel(step(0.0, PLANT.output(x))), -2, 2)
        rows.append([*x, *torque])
        x = PLANT.step(x, torque)
    return np.array(rows)


def expected_run(start):
    system = swing_up().system
    return plain_loop(lambda r, y: system([[-y[0], -y[1]]]), start)


@pytest.mark.parametrize("track", ["angle", "speed"])
def test_each_engine_takes_the_short_way_to_a_reference_or_to_an_origin(track):
    law = swing_up(track)
    crossings = 0
    for start in STARTS:
        expected = expected_run(start)
        assert abs(short(expected[-1, 0])) < 1e-6
        crossings += np.count_nonzero(np.diff(np.round(expected[:, 0] / TURN)))
        np.testing.assert_allclose(plain_loop(law.start().step, start), expected, atol=1e-8)
        formula = formula_of(PLANT, law, x0=np.array(start))
        np.testing.assert_allclose(formula.run(np.zeros((N, 5)))[1], expected, atol=1e-8)
        for timing in (None, fz.Timing()):
            trace = fz.simulate(PLANT, law, np.zeros(N), initial_state=start, timing=timing)
            np.testing.assert_allclose(np.column_stack([trace.y, trace.u]), expected, atol=1e-8)
            assert abs(trace.r[-1] - trace.tracked_y[-1]) < 1e-6
    assert crossings >= 6


@pytest.mark.parametrize("track", ["angle", "speed"])
@pytest.mark.parametrize(("precision", "tolerance"), [("double", 1e-8), ("float", 1e-3), ("fixed", 1e-3)])
def test_so_does_c(track, precision, tolerance, tmp_path):
    code = Firmware(swing_up(track), tmp_path, precision, AS_ON_M0, span=SPAN)
    assert code.self_test() == 0 and "number of turns" not in str(code.verification)
    assert (code.verification.difference or 0.0) < 1e-4
    for start in STARTS:
        np.testing.assert_allclose(plain_loop(code.step, start), expected_run(start), atol=tolerance)


@pytest.mark.parametrize("optimisation", ["-O2", "-Os"])
def test_a_step_in_fixed_point_takes_at_most_1500_instructions_on_a_cortex_m0(optimisation, tmp_path, cortex):
    code = Firmware(swing_up(), tmp_path, "fixed", span=SPAN)
    chip = cortex.Chip(tmp_path / f"{code.name}.c", cortex.M0, flags=[optimisation])
    chip.call("init")
    most = 0
    for angle, speed, _ in np.vstack([expected_run(start)[:100] for start in STARTS]):
        y = np.array([short(angle), speed])
        commands, instructions = chip.step_channels([0], np.rint(y * code.y_scale).astype(int).tolist(), 1)
        assert commands == (code.step(0.0, y) * code.u_scale).tolist()
        most = max(most, instructions)
    assert most <= 1500


@pytest.mark.parametrize("period", [1.0, 256.0, 360.0])
def test_a_pid_in_fixed_point_follows_a_shaft_for_many_turns(period, tmp_path):
    law = PID(20, 50, 0.01, b=0.5, dt=0.01, limits=(-20 * period, 20 * period), wrap=period)
    code = Firmware(law, tmp_path, "fixed", span=(0, period))
    whole = law.replace(wrap=0).start()
    angle = 0.0
    for k in range(2000):
        r = 0.0137 * period * k
        command = code.step(r % period, angle % period)
        assert command == pytest.approx(whole.step(r, angle), abs=1e-3 * period)
        angle += 0.01 * command
    assert angle > 25 * period


def test_an_inner_loop_of_a_cascade_is_the_same_a_turn_later():
    loops = [PID(0.1, dt=0.05), PID(3.0, 0.2, 0.5, b=0.5, dt=0.05)]
    law = MultiPID((("speed", "angle"),), loops, dt=0.05, track="speed", origin=(3.0, 0), wrap=(TURN, 0), **NAMES)
    running = law.start()
    plain = law.replace(wrap=0).start()
    for angle in np.linspace(3.0, 4.0, 20):
        assert running.step(9.0, [short(angle) - TURN, 0.0]) == pytest.approx(plain.step(9.0, [angle, 0.0]))


def test_a_scenario_file_gives_a_period_for_each_output(tmp_path):
    names = {"output_names": ("angle", "speed"), "input_names": ("u",)}
    (tmp_path / "mine.toml").write_text("""
        [plant]
        type = "state_space"
        A = [[0, 1], [-1, -1]]
        B = [[0], [1]]
        C = [[1, 0], [0, 1]]
        dt = 0.1
        input_limits = [-5, 5]
        output_names = ["angle", "speed"]
        wrap = [360.0, 0.0]
        [task]
        steps = [0.1, 1.0]
        duration = 10.0
        track = ["angle"]
        [controllers.mine]
        file = "mine.json"
    """)
    fz.save(MultiPID((("angle",),), [PID(0.5, 0.4, dt=0.1)], dt=0.1, track="angle", **names), tmp_path / "mine.json")
    run_scenario(tmp_path / "mine.toml", tmp_path / "out")
    assert fz.load(tmp_path / "out" / "controllers" / "mine.json").wrap == (360, 0)


def test_an_operating_point_on_the_seam_is_found_and_linearised():
    hanging = trim(PLANT.replace(x0=(3.0, 0.0)), output=-math.pi, track=["angle"])
    assert hanging.x0 == pytest.approx((math.pi, 0), abs=1e-6)
    assert fz.margins(PLANT, swing_up()).stable


def test_the_periods_are_saved_and_a_wrong_number_of_them_is_refused(tmp_path):
    fz.save(swing_up(), tmp_path / "law.json")
    assert fz.load(tmp_path / "law.json").wrap == (TURN, 0)
    assert PLANT.replace(wrap=[0, 0]).wrap == 0 and PLANT.replace(wrap=2).wrap_periods.tolist() == [2, 2]
    with pytest.raises(fz.FuzzyctlError, match=r"wrap has 3 numbers for 2 output"):
        fz.simulate(PLANT.replace(wrap=[1, 0, 0]), swing_up(), np.zeros(5))
    with pytest.raises(fz.FuzzyctlError, match=r"wrap has 2 numbers for 1 output"):
        PID(1.0, dt=1, wrap=[360, 0])
    with pytest.raises(fz.FuzzyctlError, match="wrap"):
        PLANT.replace(wrap=[-1, 0])
