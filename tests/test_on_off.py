"""An on/off actuator keeps its times wherever its controller runs."""

import itertools
import pickle

import control
import numpy as np
import pytest
from firmware import Firmware, run_main

import fuzzyctl as fz
from fuzzyctl.controllers import PID, MultiPID
from fuzzyctl.design._cost import task_objective
from fuzzyctl.loop import Filtered, LinearPlant, Relay, lowpass, respond
from fuzzyctl.task.problem import Problem

DT, CYCLE, MIN_ON, MIN_OFF = 10.0, 30, 6, 9  # the times are in samples
TIMES = {"cycle_time": CYCLE * DT, "min_on_time": MIN_ON * DT, "min_off_time": MIN_OFF * DT}
ROOM = LinearPlant.from_control(
    control.tf(0.3, np.polymul([400, 1], [3000, 1])), dt=DT, input_limits=(0, 100), offsets=(40.0, 20.0), **TIMES
)
PI = PID(20.0, 0.01, dt=DT, bias=40.0, origin=20.0, safe_command=20.0).placed(ROOM)
TWO = MultiPID(
    (("y1",), ("y2",)), [PID(20.0, 0.01, dt=DT)] * 2, dt=DT, limits=(0, 100), safe_command="hold",
    relays=[Relay((0, 100), command=1, **TIMES)], output_names=("y1", "y2"), input_names=("u1", "u2"),
)  # fmt: skip


def check_times(u, cycle=CYCLE, min_on=MIN_ON, min_off=MIN_OFF):
    """Returns how often it switched. The end of the record may cut the last spell short."""
    assert set(u) <= {0.0, 100.0}
    spells = [(level, len(list(run))) for level, run in itertools.groupby(u)][:-1]
    assert all(length >= (min_on if level else min_off) for level, length in spells)
    assert (np.diff(np.flatnonzero(np.diff(u, prepend=0.0) > 0)) >= cycle).all()
    return len(spells)


def rough_day(n, channels=1):
    """r, y and any manual command: wild readings, a sensor that comes and goes, and an operator who does too."""
    rng = np.random.default_rng(0)
    for k in range(n):
        y = 20 + rng.normal(0, 2, channels) + np.sin(k / 50)
        if rng.random() < (0.7 if k // 40 % 5 == 2 else 0.02):
            y[0] = np.nan
        manual = rng.choice([0.0, 37.0, 100.0], channels) if k // 25 % 7 == 3 else None
        yield np.squeeze(np.full(channels, 20.0)), np.squeeze(y), manual


def in_python(law, day):
    running = law.start()
    return np.array(
        [running.command(r, y).copy() if u is None else np.ravel(running.follow(r, y, u)) for r, y, u in day]
    )


@pytest.mark.parametrize("duty", [0, 1, 10, 20, 43.7, 50, 75, 98, 100])
def test_its_mean_is_the_duty_also_where_a_least_time_stretches_the_pulses(duty):
    u = fz.simulate(ROOM, PID(0.0, bias=duty, dt=DT), 20.0, 20_000 * DT).u
    n_switches = check_times(u)
    assert u.mean() == pytest.approx(duty, abs=0.05)
    if 20 <= duty <= 70:
        assert n_switches == pytest.approx(2 * u.size / CYCLE, rel=0.05)


def test_a_controller_keeps_the_times_in_manual_at_a_failed_sensor_and_when_it_is_retuned_or_pickled():
    assert check_times(in_python(PI, rough_day(3000))[:, 0]) > 100
    running, u = PI.start(), []
    for k, (r, y, _) in enumerate(rough_day(600)):
        if k % 7 == 0:
            running = pickle.loads(pickle.dumps(running))
            running.retune(PID(10.0 + k % 30, 0.01, dt=DT, limits=(0, 100)))
        u.append(running.command(r, y).item())
    assert check_times(u) > 20


def test_a_safe_or_manual_command_is_a_duty():
    running = PI.start()
    assert np.mean([running.command(20.0, np.nan).item() for _ in range(3000)]) == pytest.approx(20, abs=0.3)
    assert np.mean([running.follow(20.0, 20.0, 65.0) for _ in range(3000)]) == pytest.approx(65, abs=0.3)
    running.step(20.0, 20.0)
    assert running.duty == pytest.approx([0.65])


@pytest.mark.parametrize("precision", ["double", "float"])
@pytest.mark.parametrize("law", [Filtered(PI, reference=[lowpass(0.01)]), TWO], ids=["one", "two"])
def test_exported_c_keeps_the_times_and_switches_as_python_does(law, precision, tmp_path):
    firmware = Firmware(law, tmp_path, precision)
    day = list(rough_day(1500, law.n_commands))
    u = np.array([np.ravel(firmware.step(*signals)) for signals in day])
    assert check_times([*u[:, -1], *(np.ravel(firmware.fail())[-1] for _ in range(100))]) > 40
    assert np.isclose(u, in_python(law, day), atol=1e-2).mean() > (0.999999 if precision == "double" else 0.9)
    assert firmware.self_test() == 0


def test_c_is_retuned_from_the_duty(tmp_path):
    fz.save(PI, tmp_path / "heat.c", tunable=True)
    main = """#include <stdio.h>
    #include "heat.h"
    int main(void) {
        heat_state s; heat_init(&s); heat_step(&s, 20, 20);
        heat_settings other = s.settings; other.kp = 5;
        heat_retune(&s, &other, 20, 20); heat_step(&s, 20, 20);
        printf("%g", s.relay_demand);
    }"""
    assert run_main(tmp_path, main) == "40"


def test_fixed_point_is_refused_with_the_remedy(tmp_path):
    with pytest.raises(fz.FuzzyctlError, match=r"cannot time a relay\. Export in float"):
        fz.save(PI, tmp_path / "heat.c", precision="fixed", span=(0, 40))


def test_a_saved_controller_and_a_python_control_block_switch_as_the_simulation_does(tmp_path):
    trace = fz.simulate(ROOM, PI.replace(relays=()), 21.0, 300 * DT)
    assert check_times(trace.u) > 10
    for model, name in ((PI, "pi.json"), (ROOM, "room.json")):
        fz.save(model, tmp_path / name)
        assert fz.load(tmp_path / name) == model
    block = fz.load(tmp_path / "pi.json").to_control()
    np.testing.assert_array_equal(control.input_output_response(block, trace.t, [trace.r, trace.y]).y[0], trace.u)


def test_the_times_hold_under_timing_faults():
    timing = fz.Timing(jitter=3.0, drop=0.2, network_jitter=8.0, points=5)
    u = fz.simulate(ROOM, PI.replace(kp=300.0), 20.5, 500 * DT, noise=0.2, timing=timing).u
    first = np.argmax(u != 40)  # Until a command arrives, the plant has its mean input at rest.
    assert check_times(u[first:], 5 * CYCLE, 5 * MIN_ON, 5 * MIN_OFF) > 10


def test_margins_count_half_a_cycle_as_dead_time():
    smooth = ROOM.replace(**dict.fromkeys(TIMES, 0))
    late = fz.margins(smooth.replace(delay=CYCLE * DT / 2), PI.replace(relays=()))
    for plant, law in ((ROOM, PI), (ROOM, PI.replace(relays=())), (smooth, PI)):
        assert fz.margins(plant, law).disk == pytest.approx(late.disk)
    assert late.disk < fz.margins(smooth, PI.replace(relays=())).disk


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"input_limits": None}, "switches between its input_limits; give them"),
        ({"cycle_time": 1.0}, "at least two samples of 10 s. Shorten dt"),
        ({"backlash": 1.0}, "no deadband or backlash"),
        ({"min_on_time": -1.0}, "min_on_time must be 0 or more"),
        ({"min_off_time": (1.0, 2.0)}, "2 numbers for 1 input"),
    ],
)
def test_a_relay_that_cannot_be_is_refused(keys, message):
    with pytest.raises(fz.FuzzyctlError, match=message):
        respond(ROOM.replace(**keys), [1.0, 2.0])


ROOM_TASK = {"steps": (1, 3), "upsets": (5, 15), "gain": (0.8, 1.2), "duration": 10_000}


def check_in_a_plain_loop(law, band, n_cases):
    """A room of the test's own, over three times the task's duration."""
    a, b, c, _ = map(np.array, control.ssdata(control.ss(control.tf(0.3, np.polymul([400, 1], [3000, 1]))).sample(DT)))
    rng = np.random.default_rng(7)
    for case in range(n_cases):
        size = rng.choice([-1, 1]) * rng.uniform(1, 3)
        target, load = (20 + size, 0.0) if case % 2 else (20.0, 5 * size)
        running, x, gain, y, u = law.start(40.0), np.zeros(2), rng.uniform(0.8, 1.2), [], []
        for _ in range(3000):
            y.append(20 + (c @ x).item())
            u.append(running.step(target, round(y[-1], 1)))
            x = a @ x + b[:, 0] * gain * (u[-1] + load - 40)
        assert check_times(u) > 100
        assert np.abs(np.array(y[1000:]) - target).max() < band


def test_a_room_with_an_on_off_heater_keeps_its_least_times_and_its_temperature():
    room, task = ROOM.replace(resolution=0.1), fz.Task(**ROOM_TASK)
    law = fz.tune(room, PID, task, budget=1000).controller
    check_in_a_plain_loop(law, band=0.3, n_cases=8)
    score = fz.evaluate(room, law, task, n_cases=20)
    assert score.settling_ratio < 2 and score.worst_overshoot < 25 and not score.chatter.any()
    np.testing.assert_allclose(score.column("switches"), score.column("travel") / 100)
    assert 55 < score.summary()["mean_switches"] <= 2 * 1001 / CYCLE + 1


def test_the_tuner_pays_for_each_switch():
    problem = Problem(ROOM, fz.Task(steps=(1, 3), duration=10_000))
    objective = task_objective(problem)
    cases = objective.draw(8, np.random.default_rng(0))
    found = problem.run(PI, cases).figures(objective.figures, problem.task.bands(cases.step))
    costs = [
        objective.price(cases)({name: values[None] for name, values in (found | {"switches": switches}).items()})
        for switches in (found["switches"], found["switches"] / 2)
    ]
    assert (costs[0] - costs[1] > 0.05).all()


@pytest.mark.slow
def test_the_rules_for_a_room_keep_its_times_and_the_report_prices_the_switching(tmp_path):
    result = fz.run(ROOM.replace(resolution=0.1), fz.Task(**ROOM_TASK), budget=600, n_cases=40)
    assert result.passed
    check_in_a_plain_loop(result.controllers["distilled"], band=0.3, n_cases=20)
    result.save(tmp_path)
    page = (tmp_path / "report.html").read_text()
    assert "Mean switches" in page and "starts an hour" in page
