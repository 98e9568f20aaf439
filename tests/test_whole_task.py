"""The task is never narrowed in silence, and no option switches a check off."""

import json
from dataclasses import dataclass, field, replace
from pathlib import Path

import control
import numpy as np
import pytest
from verdicts import lag, missed, plants, ran, text_of

import fuzzyctl as fz
from fuzzyctl.analysis import worst_case
from fuzzyctl.controllers import PID, MultiPID
from fuzzyctl.errors import ImpossibleTaskError
from fuzzyctl.loop import LinearPlant, trim
from fuzzyctl.plants import HDDServo

PI = PID(1.0, 1.0, dt=0.1)
DELAYED = lag(1, [1, 1], delay=0.3, input_limits=(-10, 10))


def without_directions(name):
    return text_of(name).replace("directions = [1, -1]\n", "")


@pytest.mark.parametrize("name", ["direction_dropped", "heater_drops_down_ramps"])
def test_a_stated_direction_that_is_not_feasible_is_refused_with_the_remedy(cli, name):
    status, _, error = ran(cli, text_of(name))
    assert status == 2 and "impossible" in error and "set directions = [1]" in error


def test_feasible_steps_are_kept_and_can_fail_the_run(cli):
    status, results, _ = ran(cli, without_directions("direction_dropped"))
    assert status == 1 and "a step of -" in missed(results)["Settles within 5 s"]
    (left_out,) = results["left_out"]
    assert (left_out["kind"], left_out["direction"]) == ("steps", -1)
    assert left_out["sizes"] == pytest.approx([0.9 * 2.2, 2], abs=0.011)


def test_a_pass_says_what_it_leaves_out(cli):
    text = without_directions("direction_dropped").replace("settling_time = 5.0\n", "")
    status, results, _ = ran(cli, text)
    assert status == 0 and results["verdict"][1].startswith("Left out of the task: steps downwards of 1.9")
    assert "every case of the task" not in " ".join(results["verdict"])
    for command in ("prove", "sweep"):
        status, out, _ = cli(command, "job.toml", "results/controllers/mine.json", "--out", command)
        assert status == 0 and "Left out of the task: steps downwards" in out
        assert json.loads(Path(command, "results.json").read_text())[command.replace("prove", "proof")]["left_out"]


def test_a_direction_is_left_out_whole_if_none_of_it_is_feasible():
    score = fz.evaluate(lag(1, [1, 1], input_limits=(0, 10)), PI, fz.Task(steps=(0.5, 3), duration=20))
    assert score.column("step").min() > 0 and "without steps downwards of 0.5 to 3" in repr(score)


def test_ramps_are_kept_from_each_set_point_that_can_follow_them():
    heater = lag(5, [20000, 1020, 1], dt=4, input_limits=(0, 100))
    moves = {"distance": (10, 60), "speed": 0.12, "acceleration": 0.001}
    score = fz.evaluate(heater, PID(3, 0.02, dt=4), fz.Task(setpoints=(50, 150), moves=moves, duration=1500))
    start, step = (score.column(name)[score.column("step") < 0] for name in ("start", "step"))
    top_speed = np.minimum(np.sqrt(-step * 0.001), 0.12)
    assert step.size > 100 and (top_speed < start / 1000).all() and (start + step >= 50 - 1e-6).all()
    assert "moves downwards" in str(score.left_out[0]) and "from some set-points" in str(score.left_out[0])


def test_an_ovens_down_ramps_are_all_kept():
    oven = plants.Oven(dt=5, delay=15, input_limits=(0, 100), x0=(20, 20))
    moves = {"distance": (20, 120), "speed": 0.05, "acceleration": 0.005}
    task = fz.Task(setpoints=(100, 250), moves=moves, gain=(0.9, 1.1), duration=3600)
    score = fz.evaluate(oven, PID(4, 0.04, dt=5), task, n_cases=40)
    assert not score.left_out and score.column("step").min() < -80


def test_one_output_loses_only_what_it_cannot_do():
    system = control.tf([[[1], [0]], [[0], [1]]], [[[1, 1], [1]], [[1], [1, 1]]])
    plant = LinearPlant.from_control(system, dt=0.1, input_limits=((-1, 5), (-5, 5)))
    law = MultiPID(chains=[["y1"], ["y2"]], loops=[PI, PI], dt=0.1, output_names=("y1", "y2"), input_names=("u1", "u2"))
    score = fz.evaluate(plant, law, fz.Task(steps=(0.5, 3), duration=20))
    lowest = [score.column("step")[score.column("output") == output].min() for output in (0, 1)]
    assert -1 <= lowest[0] < -0.9 and lowest[1] < -2.7 and score.all_settled and "in y1" in str(score.left_out[0])


@pytest.mark.parametrize("more", ["", "[timing]\njitter = 1e-6\n[design]\nheld_out = 10\n"])
def test_noise_and_timing_do_not_hide_a_corner(cli, more):
    status, results, _ = ran(cli, text_of("noise_hides_corner") + more)
    assert status == 1 and "overshoots by 22." in missed(results)["Overshoot at most 17%"]


def test_a_case_that_fails_only_by_its_noise_is_found_and_can_be_run_again():
    task = fz.Task(steps=(0.5, 5), gain=(0.7, 1.3), duration=20, overshoot=5)
    assert not worst_case(DELAYED, PI, task).finding
    case = fz.prove(DELAYED, PI, replace(task, noise=0.015)).counterexample
    again = fz.simulate(DELAYED, PI, case.step, case.duration, gain=case.gain, noise=case.noise, seed=case.seed)
    assert again.metrics().overshoot > 5 or not again.metrics().settled
    assert np.array_equal(again.y, case.trace(PI).y)


def test_timing_faults_do_not_stop_a_refutation():
    task = fz.Task(steps=(0.5, 5), duration=20, timing=fz.Timing(drop=0.01))
    case = fz.prove(DELAYED, PI.replace(ki=9.0), task).counterexample
    assert case.timing == task.timing and not case.trace(PI.replace(ki=9.0)).metrics().settled


def test_a_noisy_design_meets_its_corners():
    plant = DELAYED.replace(rate_limits=(-20, 20))
    task = fz.Task(steps=(0.5, 5), gain=(0.7, 1.3), load=0.3, duration=12, noise=0.0005, overshoot=4)
    pid = fz.tune(plant, PID, task, budget=1500).controller
    corners = [(step, gain, load) for step in (0.5, 5) for gain in (0.7, 1.3) for load in (-0.3, 0.3)]
    runs = [
        fz.simulate(plant, pid, step, 12, gain=gain, disturbance=load, noise=0.0005) for step, gain, load in corners
    ]
    assert max(run.metrics().overshoot for run in runs) <= 4


def test_a_fixed_delay_of_the_timing_counts_in_the_margin(cli):
    text = text_of("noise_hides_corner").replace("overshoot = 17", "margin = 0.8") + "[design]\nheld_out = 5\n"
    late = fz.margins(DELAYED.replace(delay=0.45).replace(B=1.3 * np.array(DELAYED.B)), PI).disk
    status, results, _ = ran(cli, text + "[timing]\nnetwork_delay = 0.1\ncomputation_delay = 0.05\n")
    assert status == 1 and results["controllers"]["mine"]["margins"]["least_disk"] == pytest.approx(late, rel=0.01)
    assert ran(cli, text)[0] == 0


def test_a_variant_has_the_plants_limits_in_every_command(cli):
    status, results, _ = ran(cli, text_of("variant_no_limits"))
    assert status == 1 and "on variant 1" in missed(results)["Settles within 7 s"]
    status, out, _ = cli("prove", "job.toml", "p_controller.json", "--out", "proof")
    assert status == 1 and out.startswith("Refuted")


def test_a_variant_has_the_plants_operating_point():
    plant = lag(2, [5, 1], input_limits=(0, 100), offsets=(30, 80))
    task = fz.Task(steps=(1, 5), duration=60, variants=[control.tf(3, [4, 1])])
    score = fz.evaluate(plant, PID(1.0, 0.3, dt=0.1), task)
    assert score.all_settled and set(score.column("start")) == {80}


@dataclass(frozen=True)
class Unequal(fz.Plant):
    ab: np.ndarray
    n_states = 1

    def step(self, x, u):
        return [self.ab[0] * x[0] + self.ab[1] * u[0]]

    def output(self, x):
        return x[0]


@dataclass(frozen=True)
class AllEqual(Unequal):
    ab: np.ndarray = field(compare=False)


@pytest.mark.parametrize("kind", [Unequal, AllEqual])
def test_a_variant_is_kept_however_it_compares(kind):
    good, bad = (kind(np.array([pole, 0.1]), dt=0.1) for pole in (0.9, 1.2))
    task = fz.Task(steps=(0.5, 2), duration=15, variants=[bad])
    assert fz.prove(good, PI, task).counterexample.variant == 1 and not fz.evaluate(good, PI, task).all_settled


def buck(**fields):
    return trim(plants.Buck(dt=2e-5, delay=2e-5, input_limits=(0, 1), **fields), output=12.0)


def test_every_variant_starts_at_its_own_rest():
    pid = PID(kp=0.05, ki=100, kd=1e-5, b=0, c=0, dt=2e-5)
    task = fz.Task(steps=(0.5, 3), duration=0.01)
    for more in ({"vary": {"vin": [18, 30]}}, {"variants": [buck().replace(vin=30)]}):
        score = fz.evaluate(buck(), pid, replace(task, **more), n_cases=40)
        assert score.worst_overshoot < 0.1 and np.allclose(score.column("start"), 12)
    swept = fz.sweep(buck(), pid, task, cases=2, grid={"plant.vin": [18, 30]}, spec=fz.Spec(overshoot=0.1), jobs=1)
    assert swept.pass_rate == 1
    with pytest.raises(ImpossibleTaskError, match=r"the plant with vin = 10 to rest at 12 takes a command of 1\.2"):
        fz.evaluate(buck(), pid, replace(task, vary={"vin": [10, 30]}))


def test_a_plant_that_is_switched_off_rests_where_its_variant_does():
    oven = plants.Oven(dt=5, input_limits=(0, 100), x0=(20, 20))
    task = fz.Task(steps=(50, 100), duration=2000, variants=[oven.replace(ambient=35)])
    assert set(fz.evaluate(oven, PID(4, 0.04, dt=5), task, n_cases=10).column("start").round(6)) == {20, 35}


def test_a_bound_that_is_broken_between_the_samples_fails_the_run(cli):
    status, results, _ = ran(cli, text_of("between_samples"))
    assert status == 1 and "beyond its bounds between the samples" in missed(results)["y from -2.2 to 2.2"]


@dataclass(frozen=True)
class HiddenMode(fz.ODEPlant):
    """A lag, and beside it a mode that swings exactly once in each sample."""

    cubic: float = 0.0
    n_states = 3

    def derivative(self, x, u):
        rate = 2 * np.pi / self.dt
        return [u[0] - x[0] - self.cubic * x[0] ** 3, rate * x[2], rate * (0.1 * u[0] - x[1]) - x[2]]

    def output(self, x):
        return x[0] + x[1]


@dataclass(frozen=True)
class Untraceable(HiddenMode):
    def output(self, x):
        return float(np.sum(np.asarray(x, dtype=float)[:2]))


def coupled_hidden_mode():
    rate = 2 * np.pi / 0.1
    main = control.tf(1, [1, 1]) + control.tf(0.1 * rate**2, [1, 1, rate**2])
    num, den = main.num[0][0], main.den[0][0]
    system = control.tf([[num, [0.1]], [[0.1], [1]]], [[den, [2, 1]], [[3, 1], [1, 1]]])
    return LinearPlant.from_control(system, dt=0.1, delay=[[0.03, 0.25], [0.1, 0]])


@pytest.mark.parametrize(
    "plant",
    [
        HiddenMode(dt=0.1),
        HiddenMode(0.02, dt=0.1, delay=0.137),
        Untraceable(0.02, dt=0.1, delay=0.03),
        lag([-0.2, 1], [1, 1], delay=0.04),
        coupled_hidden_mode(),
        HDDServo(),
    ],
    ids=["linear ODE", "part of a sample late", "plain Python", "direct term", "matrix of dead times", "own flow"],
)
def test_the_figure_between_the_samples_is_that_of_the_event_engine(plant):
    law = PID(0.1, kd=1e-4, dt=plant.dt) if isinstance(plant, HDDServo) else PID(1.0, 2.0, dt=0.1)
    if plant.n_inputs > 1:
        law = MultiPID(
            chains=[["y1"], ["y2"]], loops=[law, law], dt=0.1, output_names=("y1", "y2"), input_names=("u1", "u2")
        )
    track = plant.named_channels.outputs[:1]
    task = fz.Task(steps=(1, 1), directions=(1,), band=0.2, duration=40 * plant.dt, track=track)
    sampled = fz.evaluate(plant, law, task, n_cases=1).worst_overshoot
    case = worst_case(plant, law, replace(task, overshoot=sampled * (1 + 1e-6)))
    fine = case.trace(law).metrics(output=0).overshoot
    assert fine > sampled and "between the samples" in case.finding
    assert float(case.finding.split()[2].rstrip("%")) == pytest.approx(fine, rel=5e-3)


def test_design_leaves_room_for_what_lies_between_the_samples():
    plant = lag(4, [1, 0.6, 4], dt=0.45, input_limits=(-10, 10))
    task = fz.Task(steps=(0.5, 3), gain=(0.9, 1.1), overshoot=2, settling_time=8, margin=0.4, duration=25)
    law = fz.tune(plant, PID, task, budget=8000).controller
    assert fz.simulate(plant, law, 1.0, 25, gain=1.1, timing=fz.Timing(points=13)).metrics().overshoot <= 2


@pytest.mark.parametrize("low", [1.0, 0.3, -2.7, 7.1, 12.3])
def test_upsets_over_set_points_have_no_step(low):
    plant = lag(2, [5, 1], delay=0.4, input_limits=(-10, 10))
    task = fz.Task(setpoints=(low, low + 4), upsets=(0.2, 1), duration=60)
    law = PID(2.0, 0.4, dt=0.1)
    assert not fz.evaluate(plant, law, task).column("step").any() and fz.prove(plant, law, task).status != "refuted"
