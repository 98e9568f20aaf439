"""Upsets, moves and ranges of set-points, checked in loops that share nothing with the engine."""

import json
import math
from dataclasses import replace
from pathlib import Path

import control
import numpy as np
import pytest
from scipy.optimize import brentq

import fuzzyctl as fz
from fuzzyctl.analysis.robustness import Robustness
from fuzzyctl.controllers import PID, ScheduledPID
from fuzzyctl.design.textbook import FOPDT, fit_fopdt
from fuzzyctl.errors import ImpossibleTaskError
from fuzzyctl.loop import LinearPlant, trim
from fuzzyctl.plants import Axis, ConicalTank, Neutralisation
from fuzzyctl.scenario import run_scenario
from fuzzyctl.task import Kind, Moves
from fuzzyctl.task.cases import Stream
from fuzzyctl.task.problem import Problem

MOVES = {"distance": (10, 160), "speed": 200, "acceleration": 1000}
LAG = LinearPlant.from_control(control.tf(2, [5, 1]), dt=0.1, delay=0.4, input_limits=(-10, 10))
HAND_PLACED = PID(61.0, 1500.0, 0.8, c=1.0, dt=0.002)


def test_the_cases_of_a_mixed_task_keep_to_it():
    task = fz.Task(steps=(1, 90), upsets=(0.5, 2), moves=MOVES, setpoints=(20, 200), retarget=True, duration=2.6)
    problem = Problem(Axis(), task)
    cases = problem.draw(400, np.random.default_rng(0), Stream.HELD_OUT)
    r = problem.signals(cases).reference[..., 0]
    assert np.bincount(cases.kind).tolist() == [100] * 4 and 20 - 1e-6 <= r.min() < 21 and 199 < r.max() <= 200 + 1e-6
    upsets, moves = cases.take(cases.kind == Kind.UPSET), r[cases.kind == Kind.MOVE]
    assert (problem.signals(upsets).reference[:, 0] == problem.origins(upsets)).all()
    assert np.abs(upsets.load).min() >= 0.5 and np.abs(upsets.load).max() <= 2
    speeds = np.diff(moves) / 0.002
    assert np.abs(speeds).max() == pytest.approx(200) and np.abs(np.diff(speeds)).max() == pytest.approx(2)
    assert ((speeds.min(axis=1) < -1) & (speeds.max(axis=1) > 1)).sum() > 30  # These turn round.
    assert (np.ptp(r[cases.kind == Kind.RETARGET], axis=1) > 0).all()


def test_a_move_equals_its_integrated_acceleration():
    moves, t = Moves(**MOVES), np.linspace(0, 1.2, 120_001)
    for distance, ramp, end in ((160, 0.2, 1.0), (-10, 0.1, 0.2)):
        acceleration = np.sign(distance) * 1000 * ((t < ramp) * 1.0 - ((t >= end - ramp) & (t < end)))
        np.testing.assert_allclose(moves.profile(distance, t), np.cumsum(np.cumsum(acceleration)) * 1e-10, atol=0.02)


def test_the_iae_after_an_upset_is_the_load_over_ki():
    score = fz.evaluate(LAG, PID(2.0, 0.3, dt=0.1), fz.Task(upsets=(0.5, 2), duration=150), n_cases=10)
    np.testing.assert_allclose(score.column("iae"), np.abs(score.column("load")) / 0.3, rtol=1e-3)
    assert score.all_settled and score.slowness == score.summary()["mean_iae"]
    assert not fz.evaluate(LAG, PID(2.0, dt=0.1), fz.Task(upsets=(0.5, 2), duration=150), n_cases=10).all_settled


def test_a_sweep_draws_and_replays_every_kind():
    task = fz.Task(steps=(1, 2), upsets=(0.5, 2), setpoints=(0, 8), duration=60, overshoot=30)
    result = fz.sweep(LAG, PID(2.0, 0.4, dt=0.1), task, cases=200)
    assert result.passed == 200 and {result.plan.case(i)["kind"] for i in range(20)} == {Kind.STEP, Kind.UPSET}
    case = next(result.plan.case(i) for i in range(20) if result.plan.case(i)["kind"] == Kind.UPSET)
    trace = result.replay(case["index"])
    assert np.ptp(trace.r) == 0 and trace.u[-1] - trace.u[0] == pytest.approx(-case["load"], rel=1e-3)


def disk_of(plant, law, dt):
    s = control.tf([1, -1], [dt, 0], dt)
    return control.disk_margins(law(s) * plant, np.geomspace(1e-4, np.pi, 3000) / dt)[0]


def test_a_plant_that_sticks_has_the_margin_of_its_sliding_mass():
    robustness = Robustness.measure(Problem(Axis(), fz.Task(moves=MOVES, gain=(0.9, 1.1), duration=1.3)), HAND_PLACED)
    mass = control.tf(35_150, [95.1, 203.5, 0]).sample(0.002)
    expected = min(disk_of(gain * mass, lambda s: 61 + 1500 / s + 0.8 * s, 0.002) for gain in (0.9, 1.1))
    assert robustness.least_disk == pytest.approx(expected, rel=0.005) and robustness.where.endswith("while it slides")


def ph_of(acid, buffer):
    def charge(ph):
        carbonate = (1 + 2 * 10 ** (ph - 10.25)) / (1 + 10 ** (6.35 - ph) + 10 ** (ph - 10.25))
        return acid + 10 ** (ph - 14) - 10**-ph + buffer * carbonate

    return brentq(charge, 0, 14, xtol=1e-13)


def mixture(base):
    return np.array([16.6 * 3e-3 - 0.55 * 3e-2 - base * 3.05e-3, 0.55 * 3e-2 + base * 5e-5]) / (17.15 + base)


def test_the_ph_plant_solves_its_charge_balance_over_the_whole_range():
    for base in np.linspace(0, 30, 301):
        assert Neutralisation().output(mixture(base)) == pytest.approx(ph_of(*mixture(base)), abs=1e-6)


def test_the_least_margin_over_ph_6_to_8_agrees_with_python_control():
    task = fz.Task(steps=(0.2, 1), setpoints=(6, 8), duration=100)
    found, disks = Robustness.measure(Problem(Neutralisation(), task), PID(1.5, 0.02, dt=5.0)), []
    for ph in np.linspace(6, 8, 20):
        base = brentq(lambda u, ph=ph: ph_of(*mixture(u)) - ph, 5, 25)
        gain = (ph_of(*mixture(base + 1e-5)) - ph_of(*mixture(base - 1e-5))) / 2e-5
        plant = control.tf(gain, [2900 / (17.15 + base), 1]).sample(5.0) * control.tf(1, [1, 0, 0], 5.0)
        disks.append(disk_of(plant, lambda s: 1.5 + 0.02 / s, 5.0))
    assert found.least_disk == pytest.approx(min(disks), rel=0.002) and found.where == "at an output of 8"
    assert found.margins.disk > 2 * found.least_disk


def tank_iae(law, rng, n=40):
    total = 0.0
    for _ in range(n):
        target, gain = rng.uniform(0.3, 1.5), rng.uniform(0.9, 1.1)
        upset, rest = rng.choice([-1, 1]) * 0.0005 * 4 ** rng.random(), 0.01 * math.sqrt(target)
        running, level, sent = law.start(rest), target, [rest] * 3
        for _ in range(600):
            sent.append(running.step(target, level))
            total += abs(target - level)
            for _ in range(5):
                inflow = rest + gain * (sent[-4] + upset - rest) - 0.01 * math.sqrt(level)
                level += 0.2 * inflow / (math.pi * level**2 / 4)
    return total / n


@pytest.mark.slow
def test_rules_on_the_level_match_a_scheduled_pid_and_beat_a_fixed_one():
    task = fz.Task(setpoints=(0.3, 1.5), upsets=(0.0005, 0.002), gain=(0.9, 1.1), duration=600)
    problem = Problem(ConicalTank(), task)
    fixed, scheduled = (fz.tune(problem, family, task, budget=n) for family, n in ((PID, 2000), (ScheduledPID, None)))
    done = fz.distill(problem, fixed.controller, task, n_cases=20)
    ours, pid, rival = (tank_iae(law.controller, np.random.default_rng(0)) for law in (done, fixed, scheduled))
    assert done.controller.system.n_rules <= 5 and done.controller.signals[-1] == "y"
    assert ours <= 0.25 * pid and ours <= 1.05 * rival and min(done.disk, fixed.disk, scheduled.disk) >= 0.5


def test_a_tuned_pid_follows_a_move_anywhere_on_the_axis_with_a_real_encoder():
    task = fz.Task(moves=MOVES, gain=(0.9, 1.1), noise=0.0003, duration=1.3)
    law = fz.tune(Axis(), PID, task, budget=3000).controller
    for start, distance in ((200.0, -160), (-500.0, 10)):
        r = start + Moves(**MOVES).profile(distance, np.arange(650) * 0.002 - 0.05)
        trace = fz.simulate(Axis(x0=(start, 0)), law, r, timing=fz.Timing(quantum=0.001))
        assert np.abs(trace.r - trace.y).max() <= 0.04 and np.ptp(trace.y[:20]) == 0


def test_the_textbook_tunings_of_a_known_model():
    model = fit_fopdt(Problem(LAG, fz.Task(upsets=(1, 2), gain=(0.9, 1.1), duration=30)))
    assert model == pytest.approx((2.2, 5, 0.45), rel=1e-3)
    assert FOPDT(1, 20, 1).simc() == {"kp": 10, "ki": 10 / 8}
    amigo = FOPDT(1, 1, 1).amigo()
    assert (amigo["kp"], amigo["kp"] / amigo["ki"], amigo["kd"] / amigo["kp"]) == pytest.approx((0.65, 12 / 11, 5 / 13))
    ringing = LinearPlant.from_control(control.tf(25, [1, 1, 25]), dt=0.02)
    assert fit_fopdt(Problem(ringing, fz.Task(upsets=(1, 2), duration=5))) is None


def test_a_scheduled_pid_is_the_pid_of_its_operating_point():
    law = ScheduledPID((0, 2), (1, 3), (0.1, 0.5), (0, 2), tf=0.2, b=0.5, c=0.3, dt=0.1).start()
    same = PID(2, 0.3, 1, 0.2, 0.5, 0.3, dt=0.1).start()
    for r, y in 1 + 1e-7 * np.random.default_rng(0).normal(size=(20, 2)):
        assert law.step(r, y) == pytest.approx(same.step(r, y), abs=1e-11)


def test_design_keeps_to_rate_limits():
    plant, task = LAG.replace(rate_limits=(-0.3, 0.3)), fz.Task(steps=(0.5, 3), load=0.2, duration=40)
    aware, blind = (fz.tune(tuned_on, PID, task, budget=3000).controller for tuned_on in (plant, LAG))
    assert aware.rate_limits == (-0.3, 0.3)
    assert fz.evaluate(plant, aware, task).slowness < 0.9 * fz.evaluate(plant, blind, task).slowness


MIXED = """
plant = { type = "transfer_function", num = [2.0], den = [5.0, 1.0], delay = 0.4, dt = 0.1, input_limits = [-10, 10] }
design = { held_out = 40, budget = 1500, margins = [0.4, 0.9] }
[task]
steps = [0.5, 3.0]
upsets = [0.2, 1.0]
moves = { distance = [1.0, 3.0], speed = 0.5, acceleration = 0.2 }
setpoints = [0.0, 5.0]
retarget = true
duration = 30.0
"""


@pytest.mark.slow
def test_a_scenario_of_every_kind_reports_its_rivals_and_its_price(tmp_path):
    (tmp_path / "job.toml").write_text(MIXED)
    outcome, folder = run_scenario(tmp_path / "job.toml", tmp_path / "out")
    results = json.loads((folder / "results.json").read_text(encoding="utf-8"))
    assert results["passed"] and {"pid_simc", "pid_amigo"} < results["controllers"].keys()
    assert {"settling_ratio", "mean_iae", "worst_following_error"} < results["controllers"]["distilled"][
        "held_out"
    ].keys()
    assert any(sentence.startswith("The price, against pid") for sentence in outcome.page.verdict)
    loose, strict = (row["linear"]["mean_iae"] for row in results["trade"])
    assert loose < strict and "designed anew for each margin" in (folder / "report.html").read_text(encoding="utf-8")


GIVEN = """
design.held_out = 30
controllers.mine = { type = "PID", kp = 2.0, ki = 0.8 }
[plant]
type = "transfer_function"
num = [2.0]
den = [5.0, 1.0]
dt = 0.1
output_names = ["level"]
[task]
steps = [1.0, 3.0]
duration = 30.0
"""


@pytest.mark.parametrize(
    ("missed", "met", "finding"),
    [
        ("overshoot = 2", "overshoot = 20", "overshoots by"),
        ("settling_time = 3", "settling_time = 15", "s to settle"),
        ("bounds = { level = [-inf, 2.5] }", "bounds = { level = [-4, 4] }", "beyond its bounds"),
        ("margin = 1.9", "margin = 1", "disk margin of"),
        ("gain = [1, 20]", "gain = [1, 2]", "at a gain of 20"),
    ],
)
def test_each_requirement_can_fail_the_run(cli, missed, met, finding):
    status, out, _ = cli("run", "job.toml", text=GIVEN + missed)
    listed = json.loads(Path("out/results.json").read_text(encoding="utf-8"))["controllers"]["mine"]["requirements"]
    assert status == 1 and finding in out and [item["status"] for item in listed].count("missed") == 1
    assert cli("run", "job.toml", text=GIVEN + met)[0] == 0


def test_the_tuner_aims_at_an_overshoot_and_the_verdict_says_what_binds(cli):
    task = fz.Task(steps=(1, 3), load=1.0, duration=30)
    free, held = (fz.tune(LAG, PID, goal, budget=4000).controller for goal in (task, replace(task, overshoot=3)))
    assert fz.evaluate(LAG, held, task).worst_overshoot <= 3 < fz.evaluate(LAG, free, task).worst_overshoot
    text = GIVEN.replace('{ type = "PID", kp = 2.0, ki = 0.8 }', '{ tune = "PID" }').replace(
        "dt = 0.1", "dt = 0.1\ndelay = 1"
    )
    status, out, _ = cli("run", "job.toml", text=text + "settling_time = 1.5\nmargin = 1.2")
    assert status == 1 and "binds" in out


@pytest.mark.parametrize(
    ("plant", "task", "message"),
    [
        (
            ConicalTank(),
            {"setpoints": (1, 5), "steps": (0.1, 0.2)},
            r"to hold the output at 4\.\d+ takes a command of 0\.02",
        ),
        (ConicalTank(), {"setpoints": (0.3, 1.5), "upsets": (0.001, 0.006)}, "against a load of 0.006"),
        (Neutralisation(), {"setpoints": (6, 13), "steps": (0.1, 0.2)}, "the task is impossible|cannot rest at"),
        (Axis(), {"moves": MOVES | {"acceleration": 10_000}}, r"full command falls \S+ behind a move"),
        (Axis(), {"moves": MOVES | {"distance": (10, 5000), "speed": 2500}}, "reaches a speed of only"),
        (Axis(), {"moves": MOVES | {"speed": 10}}, "the duration must be at least 20 s"),
        (trim(ConicalTank(), output=1.2), {"steps": (0.1, 0.2), "bounds": {"level": (0, 1)}}, "level starts at 1.2"),
    ],
)
def test_impossible_tasks_are_refused_with_the_reason(plant, task, message):
    with pytest.raises(ImpossibleTaskError, match=message):
        Problem(plant, fz.Task(**task, duration=6 if isinstance(plant, Axis) else 600))


@pytest.mark.parametrize(
    ("task", "message"),
    [
        ({}, "needs steps, upsets or moves"),
        ({"steps": (1, 3), "setpoints": (0, 2)}, "longer than the range of setpoints"),
        ({"moves": {"distance": (1, 2)}}, "moves needs distance"),
        ({"steps": (0.1, 0.2), "bounds": {"levle": (0, 2)}}, "Did you mean 'level'"),
    ],
)
def test_bad_tasks(task, message):
    with pytest.raises(fz.FuzzyctlError, match=message):
        Problem(ConicalTank(), fz.Task(**task, duration=600))
