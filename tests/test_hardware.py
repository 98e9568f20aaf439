"""A sensor's resolution and an actuator's play as keys of any plant, and the band that they leave."""

import dataclasses
import pickle
from dataclasses import dataclass

import control
import numpy as np
import pytest

import fuzzyctl as fz
from fuzzyctl.controllers import PID
from fuzzyctl.design._cost import task_objective
from fuzzyctl.errors import ImpossibleTaskError, NoiseWarning
from fuzzyctl.loop import LinearPlant, respond, trim
from fuzzyctl.loop.named_values import holding, named_values
from fuzzyctl.plants import Tank
from fuzzyctl.scenario._plants import read_plant
from fuzzyctl.task.problem import Problem

LAG = LinearPlant.from_control(control.tf(2, [5, 1]), dt=0.25, delay=0.5, input_limits=(-10, 10))
ECHO = LinearPlant([[0.0]], [[1.0]], [[1.0]], continuous=False, dt=1.0)  # y is the last input
PI = PID(1.5, 0.4, dt=0.25)
STEPS = {"steps": (1, 2), "duration": 40}
WALK = np.cumsum(np.random.default_rng(0).normal(0, 0.4, 300))


def test_backlash_is_python_controls_and_the_dead_band_comes_before_it():
    play = control.friction_backlash_nonlinearity(0.7)
    expected = [play(u - np.clip(u, -0.5, 0.5)) for u in WALK]
    np.testing.assert_allclose(respond(ECHO.replace(backlash=0.7, deadband=0.5), WALK)[1:], expected[:-1], atol=1e-12)


def test_the_controller_reads_what_the_sensor_rounds_and_a_timings_quantum_replaces_that():
    sensed = LAG.replace(resolution=0.25)
    trace = fz.simulate(sensed, PI, 1.1, 20)
    running = PI.placed(LAG).start()
    np.testing.assert_allclose(trace.u, [running.step(1.1, 0.25 * round(y / 0.25)) for y in trace.y], atol=1e-12)
    assert np.unique(trace.y).size > 50
    timed = fz.simulate(LAG.replace(resolution=0.4), PI, 1.1, 20, timing=fz.Timing(quantum=0.25))
    np.testing.assert_allclose(timed.y, trace.y, atol=1e-9)


def test_a_plant_rests_at_its_operating_point_and_has_its_margins(tmp_path):
    keys = {"resolution": 0.05, "deadband": 4.0, "backlash": 2.0}
    tank = read_plant({"type": "Tank", **keys, "operating_point": {"output": 1.0}}, tmp_path)
    law = PID(100.0, 1.0, dt=tank.dt)
    trace = fz.simulate(tank, law, 1.0, 100 * tank.dt)
    np.testing.assert_allclose(np.column_stack([trace.y, trace.u]), [[1.0, 44.0]] * 101, rtol=1e-8)
    assert fz.margins(tank, law).disk == pytest.approx(fz.margins(trim(Tank(), output=1.0), law).disk)
    fz.save(tank, tmp_path / "tank.json")
    assert fz.load(tmp_path / "tank.json") == tank


def test_a_scenarios_plant_is_refused_if_a_key_does_not_fit_its_channels(tmp_path):
    with pytest.raises(fz.FuzzyctlError, match="resolution has 2 numbers for 1 output"):
        read_plant({"type": "Tank", "resolution": [0.1, 0.2]}, tmp_path)


def test_each_channel_has_its_own_also_where_an_input_is_a_disturbance():
    three = LinearPlant(np.zeros((3, 3)), np.eye(3), np.eye(3), continuous=False, dt=1.0, deadband=(0.1, 0.2, 0.3))
    np.testing.assert_allclose(respond(three, np.ones((2, 3)))[1], [0.9, 0.8, 0.7])
    two = holding(three, ["u2"]).replace(backlash=(0.2, 0.0))
    np.testing.assert_allclose(respond(two, np.ones((2, 2)))[1], [0.8, 0.0, 0.7])


def _half(plant):
    return plant.backlash / 2


@dataclass(frozen=True)
class Valve(fz.Plant):
    """It applies its own backlash, which it declares among arguments that have no default."""

    scale: float
    backlash: float
    offset: float
    n_states = 1

    def step(self, x, u):
        return [min(max(x[0], self.scale * u[0] + self.offset - _half(self)), u[0] + _half(self))]

    def output(self, x):
        return x[0]


@dataclass(frozen=True)
class Direct(fz.Plant):
    n_states = 1

    def step(self, x, u):
        return u

    def output(self, x):
        return x[0]


@dataclass(frozen=True)
class WithDefault(Direct):
    backlash: float = 0.7


class WithMembers(Direct):
    backlash = 0.7

    def deadband(self, u):
        return u

    def step(self, x, u):
        return np.clip(x, self.deadband(u) - self.backlash / 2, u + self.backlash / 2)


@dataclass(frozen=True)
class WithProperty(WithMembers):
    bits: int = 12

    @property
    def resolution(self):
        return f"{self.bits} bits"


@pytest.mark.parametrize(
    "plant", [Valve(1.0, 0.7, 0.0, dt=1), WithDefault(dt=1), WithMembers(dt=1), WithProperty(dt=1)]
)
def test_a_class_that_uses_one_of_the_names_gets_the_effect_once(plant):
    expected = respond(ECHO.replace(backlash=0.7), WALK)
    traced = Problem(plant, fz.Task(**STEPS)).fast(0)
    for own in (plant, traced, plant.replace(delay=0.0), pickle.loads(pickle.dumps(plant))):
        np.testing.assert_allclose(respond(own, WALK), expected, atol=1e-12)


def test_a_classs_own_field_can_be_a_disturbance_and_needs_its_argument():
    assert "backlash" in named_values(Valve(1.0, 0.7, 0.0, dt=1)).keys() - named_values(WithDefault(dt=1)).keys()
    assert [own.name for own in dataclasses.fields(Valve) if not own.kw_only] == ["scale", "backlash", "offset"]
    with pytest.raises(TypeError, match="backlash"):
        Valve(scale=1.0, offset=0.0, dt=1)


def test_variants_inherit_the_keys_and_vary_and_sweeps_change_them():
    task = fz.Task(**STEPS, variants=[control.tf(2, [4, 1]), LAG.replace(backlash=0.3)], vary={"resolution": (0, 0.1)})
    problem = Problem(LAG.replace(backlash=0.1, resolution=0.05), task)
    keys = [(plant.backlash, plant.resolution) for plant in problem.named]
    assert keys == [(0.1, 0.05), (0.1, 0.05), (0.3, 0.05), (0.1, 0.0), (0.1, 0.1)]
    assert problem.task.tolerance > 0.1
    swept = fz.sweep(LAG, PI, fz.Task(**STEPS), grid={"plant.resolution": [0.0, 0.7]}, cases=10, jobs=1)
    assert 10 <= swept.passed < 15


@pytest.mark.parametrize("keys", [{"resolution": 0.1}, {"backlash": 0.2}, {"deadband": 0.2}, {"cycle_time": 0.5}])
def test_no_run_is_cut_short_for_a_plant_with_any_and_a_proof_holds_its_runs(keys):
    task = fz.Task(steps=(4, 5), duration=60, tolerance=2.5)
    proof = fz.prove(LAG.replace(**keys), PI, task, work=1e9)
    assert (proof.status == "proved") == ("resolution" in keys or "deadband" in keys)
    assert ("on/off" in proof.reason) == ("cycle_time" in keys)
    assert not proof.settling_time < fz.evaluate(LAG.replace(**keys), PI, task).column("settling_time").max()
    assert task_objective(Problem(LAG.replace(**keys), task)).rest_tolerance == 0
    assert task_objective(Problem(LAG, task)).rest_tolerance > 0


def test_the_default_band_leaves_room_for_the_sensor_and_the_verdict_says_so():
    verdict = fz.assess(LAG.replace(resolution=0.1), PI, fz.Task(**STEPS), n_cases=40)
    assert verdict.passed and verdict.robustness.stress.limit_cycle is None
    assert "the sensor's resolution, and a tolerance of 0.1" in verdict.requirements[0].finding
    assert not fz.assess(LAG.replace(resolution=0.1), PI.replace(kp=7.0), fz.Task(**STEPS), n_cases=40).passed


@pytest.mark.parametrize(
    ("keys", "asked", "message"),
    [
        ({"resolution": 0.1}, {"tolerance": 0.03}, "no loop holds less than 0.05. Set tolerance to about 0.1"),
        ({"resolution": 0.1}, {"band": 0.02}, "within 0.02, and with the sensor's resolution"),
        ({"resolution": 2.0}, {}, "Ask for steps of at least 2.67"),
        ({"cycle_time": 1.0}, {"tolerance": 0.1}, "the ripple of the on/off actuator"),
        ({"deadband": 9.5}, {}, "the actuator's limits are -0.5 to 0.5"),
    ],
)
def test_what_the_hardware_rules_out_is_refused(keys, asked, message):
    with pytest.raises(ImpossibleTaskError, match=message):
        Problem(LAG.replace(**keys), fz.Task(**STEPS, **asked))


def test_a_band_that_is_unlikely_to_be_held_is_named_before_tuning():
    with pytest.warns(NoiseWarning, match="backlash, a loop usually holds a band of"):
        fz.tune(LAG.replace(backlash=0.5), PID, fz.Task(**STEPS, tolerance=0.02), budget=100)


def test_a_motor_with_all_three_is_tuned_to_hold_its_band_in_a_plain_loop():
    motor = control.tf(5, [0.1, 1, 0])
    plant = LinearPlant.from_control(
        motor, dt=0.01, input_limits=(-10, 10), deadband=0.3, backlash=0.1, resolution=0.005
    )
    task = fz.Task(steps=(0.3, 3), load=0.5, duration=3)
    law = fz.tune(plant, PID, task, budget=1500).controller
    a, b, c, _ = map(np.array, control.ssdata(control.ss(motor).sample(0.01)))
    for step, load in ((0.31, 0.0), (-2.9, 0.4), (1.234, -0.5)):
        running, x, position, y = law.start(), np.zeros(2), 0.0, []
        for _ in range(3000):
            y.append((c @ x).item())
            u = running.step(step, 0.005 * round(y[-1] / 0.005))
            u = np.sign(u) * max(abs(u) - 0.3, 0)
            position = min(max(position, u - 0.05), u + 0.05)
            x = a @ x + b[:, 0] * (position + load)
        assert np.abs(np.array(y[300:]) - step).max() < Problem(plant, task).task.tolerance < 0.04
