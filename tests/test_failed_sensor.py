"""A failed sensor gives the safe command, in Python, python-control, C and the FMU; and control then resumes gently."""

import pickle
import re
from dataclasses import dataclass

import control
import numpy as np
import pytest
from conftest import program
from coupled import blt, two_rules
from firmware import Firmware
from samples import FIXTURES
from test_fmu import Unit

import fuzzyctl as fz
from fuzzyctl.controllers import PDFLC, PID, PTOS, Adaptive, LTIController, MultiPID, ScheduledPID
from fuzzyctl.loop import Filtered, LinearPlant, Status, compiled, lowpass

pytestmark = pytest.mark.filterwarnings("ignore::fuzzyctl.errors.SignalWarning")

HEATER = {"dt": 0.1, "limits": (0, 100)}
NAN = float("nan")
RUNAWAY = control.ss(1e30, 1, 1, 0, 0.1)


@dataclass(frozen=True)
class Plain(fz.Controller):
    def step(self, x, r, y):
        return x, 30 + r - y


@dataclass(frozen=True)
class Compiled(fz.Controller):
    @staticmethod
    @compiled
    def kernel(p, x, ry, u):
        u[0] = 30 + ry[0] - ry[1]
        return 0


def rules(**settings):
    return fz.load(FIXTURES / "v2" / "with_integral.json").replace(bias=30.0, **settings)


KINDS = {
    "pid": lambda **own: PID(2.0, 0.5, 0.3, bias=30.0, **own),
    "scheduled": lambda **own: ScheduledPID([0, 99], [1, 2], [1, 1], [0, 0], bias=30.0, **own),
    "pd_flc": lambda **own: PDFLC(0.2, 0.5, 30.0, bias=30.0, **own),
    "pd_flc as rules": lambda **own: PDFLC(0.2, 0.5, 30.0, bias=30.0, **own).to_fuzzy(),
    "rules": rules,
    "ptos": lambda **own: PTOS(0.6, 0.5, 1.0, 7.0, **own),
    "linear": lambda **own: LTIController([[1]], [[1]], [[1]], [[2]], **own),
    "rate limits and wrap": lambda **own: PID(2.0, 0.5, bias=30.0, rate_limits=(-9, 9), wrap=360, **own),
    "filtered": lambda **own: Filtered(PID(2.0, 0.5, bias=30.0, **own), [lowpass(1.0)]),
    "filtered plain": lambda **own: Filtered(Plain(**own), [lowpass(1.0)]),
    "adaptive": Adaptive,
    "plain": Plain,
    "kernel": Compiled,
}


@pytest.mark.parametrize("kind", KINDS)
def test_it_is_zero_or_the_nearest_limit_or_what_was_asked_for(kind):
    for settings, safe in (({}, 0), ({"limits": (5, 90)}, 5), ({"safe_command": 7}, 7), ({"safe_command": 200}, 100)):
        running = KINDS[kind](**HEATER | settings).start()
        running.step(52.0, 50.0)
        assert [running.step(52.0, NAN), running.step(np.inf, 50.0)] == [safe, safe]
        assert running.status == Status.BAD_SIGNAL


@pytest.mark.parametrize("kind", KINDS)
def test_hold_repeats_the_last_command_also_in_python_control(kind):
    law = KINDS[kind](**HEATER, safe_command="hold")
    y = [NAN, 50.0, 49.0, NAN, NAN, 48.0, NAN]
    running = law.start()
    u = [running.step(52.0, value) for value in y]
    assert u[0] == 0 and u[2] == u[3] == u[4] != 0 and u[5] == u[6]
    block = law.to_control()
    x = np.zeros(block.nstates)
    for value, expected in zip(y, u, strict=True):
        block.output(0, x, [0.0, 0.0])  # python-control first calls a block with other inputs.
        assert block.output(0, x, [52.0, value]) == pytest.approx(expected)
        x = block.dynamics(0, x, [52.0, value])


@pytest.mark.parametrize("timing", [None, fz.Timing()])
@pytest.mark.parametrize("kind", ["pid", "plain"])
def test_both_engines_send_it(kind, timing):
    for settings, safe in (({}, -5), ({"safe_command": -7.0}, -7), ({"safe_command": "hold"}, -5)):
        law = KINDS[kind](dt=0.1, limits=(-9, -5), **settings)
        trace = fz.simulate(RUNAWAY, law, 1.0, 2.0, timing=timing)
        assert trace.status[-1] & Status.DIVERGED and trace.u[-1] == safe
    held = fz.simulate(RUNAWAY, KINDS[kind](dt=0.1, limits=(-9, 9), safe_command="hold"), 1.0, 2.0, timing=timing)
    assert held.u[-1] == -9


def test_each_batch_case_holds_its_own_command():
    traces = fz.simulate_batch(RUNAWAY, PID(1.0, dt=0.1, limits=(-9, 9), safe_command="hold"), [1.0, -1.0], 2.0)
    assert [trace.u[-1] for trace in traces] == [-9, 9]


@pytest.mark.parametrize("make", [blt, two_rules])
def test_each_command_has_its_own(make):
    for settings, expected in (({}, [0, 0]), ({"safe_command": 3}, [3, 3]), ({"safe_command": (1, 2)}, [1, 2])):
        assert make(bias=(0.1, 0.2), **settings).start().step([1, 0], [0, NAN]).tolist() == expected
    assert make(safe_command=[1, "hold"]).start([0.1, 0.2]).step([1, 0], [NAN, 0]).tolist() == [1, 0.2]


@pytest.mark.parametrize("bad", ["off", NAN, np.inf, None, True, (1, 2), (), [[1]]], ids=repr)
def test_a_wrong_one_is_refused_by_name(bad):
    with pytest.raises(fz.FuzzyctlError, match=r"safe_command .*one for each"):
        PID(1.0, dt=0.1, safe_command=bad)


def test_it_is_refused_where_it_would_have_no_effect():
    with pytest.raises(fz.FuzzyctlError, match="give it to the MultiPID"):
        MultiPID((("a",),), [PID(1.0, dt=1, safe_command=2)], dt=1, output_names=("a", "b"), input_names="u")


def test_a_subclass_may_give_it_as_a_method():
    @dataclass(frozen=True)
    class Own(Plain):
        def safe_command(self):
            return np.array([12.0])

    assert [Own(dt=1, **own).start().step(0, NAN) for own in ({}, {"safe_command": 3})] == [12, 3]


@pytest.mark.parametrize("safe", [7.0, "hold"])
def test_files_filters_pickles_and_retuning_keep_it(safe, tmp_path):
    pid = PID(2.0, 0.5, **HEATER, safe_command=safe)
    filtered = Filtered(pid.replace(safe_command=0), [lowpass(1.0)], safe_command=safe)
    assert filtered == Filtered(pid, [lowpass(1.0)]) and filtered.replace(command=[lowpass(2.0)]).safe_command == safe
    assert filtered.replace(controller=pid.replace(safe_command=1)).safe_command == 1
    for law in (pid, filtered, blt(safe_command=(safe, 1))):
        fz.save(law, tmp_path / "law.json")
        assert fz.load(tmp_path / "law.json").safe_command == law.safe_command != 0
    running = pid.start(40.0)
    running.retune(pid.replace(kp=3.0))
    last = running.step(52.0, 50.0)
    assert pickle.loads(pickle.dumps(running)).step(52.0, NAN) == (last if safe == "hold" else safe)


SCENARIO = """
[plant]
type = "transfer_function"
num = [1.0]
den = [1.0, 1.0]
dt = 0.1
input_limits = [-9.0, 9.0]
[task]
steps = [1.0, 1.0]
duration = 5.0
[design]
budget = 300
held_out = 8
[controllers.given]
type = "PID"
kp = 1.0
ki = 1.0
safe_command = "hold"
[controllers.tuned]
tune = "PID"
safe_command = %s
[controllers.distilled]
distill = "tuned"
max_rules = 1
"""


@pytest.mark.slow
def test_a_scenario_gives_it_to_any_controller_and_a_student_has_its_teachers(cli, tmp_path):
    (tmp_path / "loop.toml").write_text(SCENARIO % "[1, 2]")
    status, _, error = cli("run", "loop.toml", "--out", "out")
    assert status == 2 and re.search(r"controllers.tuned.*safe_command has 2", error, re.DOTALL)
    (tmp_path / "loop.toml").write_text(SCENARIO % "-2")
    cli("run", "loop.toml", "--out", "out")
    saved = {path.stem: fz.load(path).safe_command for path in (tmp_path / "out" / "controllers").iterdir()}
    assert saved == {"given": "hold", "tuned": -2, "distilled": -2}


def test_after_a_failure_the_command_keeps_to_its_rate_and_the_derivative_gives_no_kick():
    ramped = PID(2.0, 0.5, bias=30.0, rate_limits=(-5, 5), **HEATER)
    for running, good in ((ramped.start(60.0), 3), (ramped.start(), 0)):
        u = [running.step(50.0, y) for y in [50.0] * good + [NAN] + [50.0] * 3]
        assert u[good:] == pytest.approx([0, 0.5, 1, 1.5])
    running = PID(1.0, 0.1, 5.0, **HEATER).start(30.0)
    u = [running.step(50.0, y) for y in [50.0] + [NAN] * 100 + [45.0, 45.1]]
    assert u[-2:] == pytest.approx([35.05, 30 + 4.9 + 0.099 - 5])


def test_an_adaptive_controller_learns_nothing_from_across_a_failure():
    running = Adaptive(order=2, **HEATER).start()
    y = 0.0
    for k in range(660):
        y += 0.1 * (running.step(50.0, NAN if 400 <= k < 600 else y) - y)
    assert y == pytest.approx(50, abs=0.5)


def test_manual_needs_no_sensor():
    running = PID(2.0, 0.5, rate_limits=(-5, 5), **HEATER).start()
    assert running.follow(50.0, NAN, 40.0) == 40 and running.status == Status.BAD_SIGNAL
    assert running.step(50.0, 50.0) == pytest.approx(39.5)
    with pytest.raises(fz.FuzzyctlError, match="Adaptive cannot follow"):
        Adaptive(**HEATER).start().follow(0.0, 0.0, 1.0)


EXPORTED = {
    "default": lambda: KINDS["pid"](dt=0.1, limits=(5, 100)),
    "rate limits": lambda: Filtered(KINDS["pid"](**HEATER, rate_limits=(-50, 50), safe_command=7), [lowpass(2.0)]),
    "hold": lambda: rules(**HEATER, safe_command="hold"),
    "channels": lambda: blt(limits=(-2, 2), rate_limits=(-1, 1), bias=(0.1, 0.2), safe_command=(1, "hold")),
}
OUTAGES = [NAN, 50.0, 49.5, NAN, 49.0, NAN, NAN, NAN, 47.0, 47.5]


@pytest.mark.parametrize("precision", ["double", "float", "fixed"])
@pytest.mark.parametrize("name", EXPORTED)
def test_c_does_as_python_does(name, precision, tmp_path):
    law = EXPORTED[name]()
    code = Firmware(law, tmp_path, precision, span=(0, 100), tunable=name == "hold")
    running = law.start()
    for value in OUTAGES:
        r, y = (np.squeeze([signal] * law.n_measurements) for signal in (50.5, value))
        found = code.fail() if np.isnan(value) and precision == "fixed" else code.step(r, y)
        assert found == pytest.approx(running.step(r, y), abs=1e-4)
    if precision != "fixed":
        manual = np.squeeze([1.5 if law.n_commands > 1 else 40.0] * law.n_commands)
        assert np.all(code.step(r, y * NAN, manual) == manual)
    assert code.self_test() == 0


@pytest.mark.parametrize("name", ["default", "rate limits", "hold"])
def test_the_fmu_does_as_python_does(name, tmp_path):
    program("cc")
    fz.save(law := EXPORTED[name](), tmp_path / "law.fmu")
    unit = Unit(tmp_path / "law.fmu", r=50.5)
    running = law.start()
    for k, y in enumerate(OUTAGES):
        unit.set(y=y)
        unit.fmu.doStep(0.1 * k, 0.1)
        assert unit.u == pytest.approx(running.step(50.5, y))


def test_tuning_ones_own_rules_keeps_it():
    plant = LinearPlant.from_control(control.tf(1, [1, 1]), dt=0.1)
    own = rules(dt=0.1, limits=(-9, 9), safe_command=2.0).replace(bias=0.0)
    tuned = fz.tune(plant, own, fz.Task(steps=(1, 1), duration=5), budget=100, strict=False)
    assert tuned.controller.start().step(0, NAN) == 2
