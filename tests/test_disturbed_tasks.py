"""Tasks with disturbances, profiles and bounds on states, on plants that no scenario has."""

import math
import tracemalloc
from dataclasses import dataclass

import control
import numpy as np
import pytest

import fuzzyctl as fz
from fuzzyctl.controllers import PID, Feedforward, Filtered, ScheduledPID
from fuzzyctl.loop.coverage import Coverage
from fuzzyctl.plants import InvertedPendulum
from fuzzyctl.task.cases import Stream
from fuzzyctl.task.problem import Problem

DT = 0.5
PI = PID(0.03, 0.004, dt=DT)
INLET = {"inlet": {"range": (5, 25), "measured": True}}
FLOW = {"flow": {"range": (0.5, 2.0), "measured": True, "rate": 0.02}}


@dataclass(frozen=True, kw_only=True)
class Boiler(fz.ODEPlant):
    """Water flows past a heated wall."""

    inlet: float = 15.0
    flow: float = 1.0
    dt: float = DT
    input_limits: tuple = (0.0, 4.0)
    x0: tuple = (50.0, 40.0)
    u0: tuple = (1.0,)
    state_names: tuple = ("wall", "water")

    n_states = 2

    def derivative(self, x, u):
        heat = 2.5 * (x[0] - x[1])
        return [(25 * u[0] - heat) / 5, (heat - self.flow * (x[1] - self.inlet)) / 10]

    def output(self, x):
        return x[1]


def plain(law, r, inlet, flow):
    """The wall and the water, from rest at the first values."""
    r, inlet, flow = np.broadcast_arrays(r, inlet, flow)
    heat = flow[0] * (r[0] - inlet[0])
    wall, water = r[0] + heat / 2.5, r[0]
    running = law.start(heat / 25)
    rows = []
    for k in range(len(r)):
        rows.append((wall, water))
        measured = {"inlet": inlet[k], "flow": flow[k]}
        u = min(max(running.step(r[k], water, **{name: measured[name] for name in law.measured}), 0), 4)
        for _ in range(100):
            heat = 2.5 * (wall - water)
            wall += DT / 100 * (25 * u - heat) / 5
            water += DT / 100 * (heat - flow[k] * (water - inlet[k])) / 10
    return np.transpose(rows)


def jump(first, last, n=200):
    return np.where(np.arange(n) < 1, first, last)


def test_cases_start_at_rest_anywhere_and_change_as_the_task_says():
    changes = {"inlet": {"range": (5, 25), "step": 8}, **FLOW}
    problem = Problem(Boiler(), fz.Task(steps=(1, 5), setpoints=(35, 45), disturbances=changes, duration=60))
    cases = problem.draw(200, np.random.default_rng(0), Stream.HELD_OUT)
    inlet, flow = (problem.values(cases, name) for name in changes)
    assert 5 <= inlet.min() < 6 and 24 < inlet.max() <= 25 and flow.min() >= 0.5 and flow.max() <= 2
    assert 7 < np.abs(np.diff(inlet)).max() <= 8
    assert np.abs(np.diff(flow)).max() == pytest.approx(0.02 * DT)
    for plant in problem.plants:
        assert np.abs(plant.derivative(np.array(plant.x0), np.array(plant.u0))).max() < 1e-6


def test_an_uncertain_constant_never_changes_and_its_ends_are_judged():
    def verdict(low):
        constant = {"flow": {"range": (low, 1.5), "step": 0}}
        task = fz.Task(steps=(1, 3), disturbances=constant, duration=150, overshoot=12, margin=0.3)
        return fz.assess(Boiler(), PI, task, n_cases=30)

    def overshoot(flow):
        return 50 * (plain(PI, jump(40, 42), 15, flow)[1].max() - 42)

    assert overshoot(0.9) < 12 < overshoot(0.3)
    assert verdict(0.9).passed and not verdict(0.3).passed


def test_every_tuned_law_gets_the_same_feedforward_and_it_pays():
    task = fz.Task(disturbances=INLET, tolerance=0.05, duration=80)
    laws = fz.compare(Boiler(), {"pid": PID, "rule": fz.design.LinearRule}, task, budget=1500, n_cases=20).controllers
    assert laws["pid"].feedforward == laws["rule"].feedforward
    (term,) = laws["pid"].feedforward
    assert term.gain == pytest.approx(-1 / 25, rel=1e-3) and term.lead > term.lag  # The wall is slow.
    with_it, without = (
        np.abs(plain(law, 40, jump(10, 20), 1)[1] - 40).max() for law in (laws["pid"], laws["pid"].unfiltered)
    )
    assert with_it < 0.5 * without


def test_the_margin_is_that_of_the_worst_value_in_the_range():
    def margin(flow):
        plant = control.c2d(control.ss([[-0.5, 0.5], [0.25, -0.25 - flow / 10]], [[5], [0]], [[0, 1]], 0), DT)
        loop = plant * control.tf([0.03 + 0.004 * DT, -0.03], [1, -1], DT)
        return control.disk_margins(loop, np.geomspace(1e-3, math.pi / DT, 3000))[0]

    verdict = fz.assess(Boiler(), PI, fz.Task(disturbances=FLOW, tolerance=0.1, duration=200), n_cases=10)
    assert margin(0.5) < 0.9 * margin(1.0)
    assert verdict.robustness.least_disk == pytest.approx(margin(0.5), rel=0.02)


def test_a_bound_on_a_state_that_no_sensor_reads():
    hottest = plain(PI, jump(40, 45), 15, 1)[0].max()
    for room, passes in ((0.2, True), (-0.2, False)):
        task = fz.Task(steps=(4, 5), duration=150, bounds={"wall": (0, hottest + room)})
        assert fz.assess(Boiler(), PI, task, n_cases=10).passed is passes
    task = fz.Task(steps=(4, 5), duration=150, bounds={"wall": (0, 58.5)})
    free, bounded = (
        fz.tune(Boiler(), PID, own, budget=1500).controller for own in (task.only(steps=(4, 5), bounds={}), task)
    )
    assert plain(bounded, jump(40, 45), 15, 1)[0].max() < 58.5 < plain(free, jump(40, 45), 15, 1)[0].max()


def linear_plants():
    a, b, c = [[-0.2, 0.0], [0.0, -0.5]], [[0.2, 0.0], [0.0, 0.5]], [[2.0, 1.0]]
    names = {"inputs": ["valve", "wind"], "outputs": ["y"]}

    def rates(t, x, u, p):
        return [-0.2 * x[0] + 0.2 * u[0], -0.5 * x[1] + 0.5 * p["wind"]]

    nonlinear = control.nlsys(
        rates, lambda t, x, u, p: 2 * x[0] + x[1], states=2, inputs=1, outputs=1, params={"wind": 0.0}
    )
    return {"an input": control.ss(a, b, c, 0, **names), "a parameter": nonlinear}


@pytest.mark.parametrize("form", ["an input", "a parameter"])
def test_a_disturbance_of_a_python_control_system(form):
    task = fz.Task(disturbances={"wind": {"range": (-1, 1), "measured": True}}, tolerance=0.01, duration=40)
    law = fz.tune(linear_plants()[form], PID, task, budget=1000, dt=DT).controller
    running = law.start(0.0)
    x = np.zeros(2)
    errors = []
    for wind in jump(0, 1, 80):
        errors.append(2 * x[0] + x[1])
        decay = np.exp(-DT * np.array([0.2, 0.5]))
        x = decay * x + (1 - decay) * [running.step(0, errors[-1], wind=wind), wind]
    assert law.n_commands == 1 and np.abs(errors).max() < 0.02


def test_everything_together_holds_for_a_long_time():
    plant = Boiler(delay=1.0, resolution=0.02, backlash=0.002, rate_limits=(-1, 1))
    task = fz.Task(
        steps=(1, 4),
        setpoints=(35, 45),
        profile=[[0, 36], [60, 44], [70, 44]],
        disturbances=INLET | FLOW,
        bounds={"wall": (20, 90)},
        noise=0.01,
        tolerance=0.15,
        duration=120,
    )
    scheduled = ScheduledPID.search_space(Problem(plant, task).scales, "flow")
    result = fz.compare(plant, {"scheduled": scheduled}, task, budget=1500, n_cases=30)
    assert result.passed
    rng = np.random.default_rng(1)
    r, inlet = (rng.uniform(*ends, 12).repeat(300) for ends in ((35, 45), (5, 25)))
    flow = np.interp(np.arange(3600), np.arange(24) * 150, rng.uniform(0.5, 2, 12).repeat(2)[np.arange(-1, 23)])
    wall, water = plain(result.controllers["scheduled"], r, inlet, flow)
    assert np.abs(water - r)[299::300].max() < 0.15 and wall.max() < 90


def test_a_mimo_plant_with_a_held_input():
    system = control.ss(-0.3 * np.eye(2), [[0.3, 0.1, 0.2], [0.05, 0.3, -0.1]], np.eye(2), 0, inputs=["a", "b", "feed"])
    task = fz.Task(steps=(0.5, 1), disturbances={"feed": {"range": (-1, 1), "measured": True}}, duration=30)
    law = fz.tune(system, PID, task, budget=1000, dt=DT).controller
    gains = [term.gain for term in law.feedforward]
    assert gains == pytest.approx(-np.linalg.solve(system.B[:, :2], system.B[:, 2]), rel=1e-3)


def test_a_disturbance_under_timing_faults_and_in_a_sweep():
    law = Filtered(PI, feedforward=[Feedforward("inlet", -0.04, 15.0, lead=2.0)])
    task = fz.Task(disturbances=INLET, tolerance=0.1, duration=150, timing=fz.Timing(jitter=0.05, drop=0.02))
    scores = [fz.evaluate(Boiler(), own, task, n_cases=6).summary() for own in (law, PI)]
    assert scores[0]["peak_error_inlet"] < 0.4 * scores[1]["peak_error_inlet"]
    task = fz.Task(steps=(1, 2), disturbances=INLET, tolerance=0.1, duration=150)
    wide, narrow = (fz.sweep(Boiler(), law, task, grid={"plant.flow": [low, 1.2]}, cases=20) for low in (0.05, 0.8))
    assert wide.passed < narrow.passed == 40


def test_a_profile_is_followed_from_rest_at_its_first_value():
    task = fz.Task(profile=[[0, 36], [100, 44], [150, 44], [200, 40]], tolerance=0.1, duration=300)
    r = np.interp(np.arange(601) * DT, [0, 100, 150, 200], [36, 44, 44, 40])
    worst = fz.evaluate(Boiler(), PI, task, n_cases=4).summary()["worst_following_error"]
    assert worst == pytest.approx(np.abs(plain(PI, r, 15, 1)[1] - r).max(), rel=0.01)


@pytest.mark.parametrize(
    "text",
    [
        "time,value\n0,36\n100,44.5\n",
        "Programme 7\n\nZeit;Soll\n0;36\n100;44,5\n",
        "0\t36\n\n100\t44.5\n",
        "t,r\n2026-03-01 10:00:00,36\n2026-03-01 10:01:40,44.5\n",
    ],
)
def test_a_profile_from_a_file(tmp_path, text):
    (tmp_path / "ramp.csv").write_text(text)
    assert fz.Task(profile=tmp_path / "ramp.csv").profile == ((0, 36), (100, 44.5))


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"disturbances": {"inlt": {"range": (5, 25)}}}, "inlet"),
        ({"disturbances": {"inlet": {"range": (5, 25), "mesured": True}}}, "measured"),
        ({"disturbances": {"inlet": (5, 25)}}, "range = "),
        ({"disturbances": {"inlet": {"range": (5, 60)}}}, "inlet = .* limits are 0 to 4.*narrower"),
        ({"disturbances": {"flow": {"range": (1, 9)}}}, "flow = .* limits are 0 to 4.*narrower"),
        ({"disturbances": INLET, "vary": {"inlet": (10, 20)}}, "keep one"),
        ({"disturbances": {f"d{i}": {"range": (0, 1)} for i in range(9)}}, "at most 8"),
        ({"profile": [[0, 36], [50, 40], [40, 44]]}, "out of order: pair 3"),
        ({"profile": [[0, 36], [50, 36]]}, "never moves"),
        ({"profile": [[0, 36], [50, math.nan]]}, "pair 2"),
        ({"profile": [[0, 36], [500, 40]]}, "longer duration"),
        ({"steps": (1, 2), "bounds": {"wal": (0, 90)}}, "wall"),
    ],
)
def test_bad_tasks_are_refused_with_the_remedy(keys, words):
    with pytest.raises(fz.FuzzyctlError, match=words):
        Problem(Boiler(), fz.Task(duration=100, **keys))


def test_a_range_without_a_rest_is_refused():
    @dataclass(frozen=True, kw_only=True)
    class Runaway(Boiler):
        def derivative(self, x, u):
            return [(x[0] ** 2 - 2500 * self.flow) / 500, u[0] * 40 - x[1]]

    with pytest.raises(fz.FuzzyctlError, match=r"flow = -.* cannot rest.*narrower"):
        Problem(Runaway(x0=(-50, 40)), fz.Task(disturbances={"flow": {"range": (-1, 2)}}, duration=20))


def test_a_long_trusted_copy_is_still_checked_at_every_new_value():
    coverage = Coverage()
    rng = np.random.default_rng(0)
    for _ in range(6):
        assert len(coverage.chosen(rng.normal(size=(20, 500, 2)), [])) > 0
    usual = rng.normal(size=(20, 500, 2))
    usual[7, 123, 1] = 9.0
    chosen = coverage.chosen(usual, [])
    assert len(chosen) < 2000 and 9.0 in chosen[:, 1]


def test_a_new_value_late_in_a_long_run_is_checked():
    visits = np.random.default_rng(0).uniform(size=(1, 100_000, 2))
    visits[0, 98_765, 1] = 9.0
    assert 9.0 in Coverage(trusted_after=0).chosen(visits, [])[:, 1]


def test_a_long_run_of_a_copy_needs_a_few_times_the_memory_of_its_trace():
    plant = InvertedPendulum()
    law = PID(20, 5, 2, dt=plant.dt)
    wave = 0.2 * np.sign(np.sin(np.arange(200_000) / 70))
    fz.simulate(plant, law, wave[:1000])
    tracemalloc.start()
    try:
        trace = fz.simulate(plant, law, wave)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 4 * sum(signal.nbytes for signal in (trace.t, trace.r, trace.y, trace.u))
