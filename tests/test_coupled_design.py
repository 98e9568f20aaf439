"""Design for several channels, from the search's parts to whole scenarios."""

import json
from dataclasses import replace
from pathlib import Path

import control
import numpy as np
import pytest
from coupled import CART_TASK, DELAYS, GAINS, LAGS, blt, lags, random_loop, two_rules, wood_berry

import fuzzyctl as fz
from fuzzyctl.analysis.robustness import least_disk
from fuzzyctl.analysis.stability_margins import rule_margins
from fuzzyctl.controllers import PDFLC, PID, PTOS, Filtered, LinearRule, ScheduledPID
from fuzzyctl.design import chains
from fuzzyctl.design._batch_margins import BatchMargins
from fuzzyctl.design._batch_simulation import EngineSimulator, VectorSimulator
from fuzzyctl.design._cost import task_objective
from fuzzyctl.design._decoupled_space import DecoupledSpace
from fuzzyctl.design._family import Candidates, Family
from fuzzyctl.design._filtering import Filters, with_filters
from fuzzyctl.design._rule_space import SplitByError
from fuzzyctl.design._search import search_context
from fuzzyctl.design.initial_rules import fitted, terms
from fuzzyctl.design.pairing import relative_gains
from fuzzyctl.design.partition import Partition, RuleTree
from fuzzyctl.design.samples import Samples
from fuzzyctl.errors import ImpossibleTaskError
from fuzzyctl.loop import LinearPlant, lowpass, notch, trim
from fuzzyctl.loop.mimo import scheduling_signal
from fuzzyctl.loop.simulation import as_plant
from fuzzyctl.plants import CartPole, QuadrupleTank
from fuzzyctl.scenario import run_scenario
from fuzzyctl.task.problem import Problem

STEPS = fz.Task(steps=(0.2, 1), gain=(0.9, 1.1), duration=100)
NON_MINIMUM_PHASE = QuadrupleTank(pumps=(3.14, 3.29), splits=(0.43, 0.34), u0=(3.15, 3.15), dt=10)
SLOW_TANKS = QuadrupleTank(dt=20)  # Over a sample this long, its gain depends on the levels.
ANY_LEVEL = fz.Task(setpoints=(1, 9), steps=(0.2, 0.5), duration=600)
PROBLEMS = {
    "cart": lambda: Problem(CartPole(), replace(CART_TASK, duration=1.0)),
    "column": lambda: Problem(wood_berry(input_limits=((-1, 1), (-0.3, 0.4))), replace(STEPS, load=0.02, noise=0.01)),
    "four": lambda: Problem(random_loop(4, 1)[0], replace(STEPS, duration=20)),
}


def five_rules(scales):
    """Around the linear starts, with outer laws that differ from the middle one."""
    partition = Partition(scheduling_signal(scales.coupling.channels, "e"), 2)
    single, rules = DecoupledSpace(Partition(), scales), DecoupledSpace(partition, scales)
    laws = map(single.rules, single.from_plant(scales).starts)
    return rules.around([rules.vector(own.on_knots(partition, np.array([[0.25, 0.5, 0.9]]))) for own in laws])


SPACES = {
    "PID": PID.search_space,
    "linear": LinearRule.search_space,
    "modules": PDFLC.search_space,
    "rules": five_rules,
}


def candidates_of(space, problem, n):
    family, rng = Family(SPACES[space](problem.scales), problem.plant), np.random.default_rng(0)
    starts = family.starts[np.linspace(0, len(family.starts) // 2, n).astype(int)]
    return Candidates(family, starts + 0.1 * rng.standard_normal(starts.shape))


@pytest.mark.parametrize("space", SPACES)
@pytest.mark.parametrize("name", PROBLEMS)
@pytest.mark.slow
def test_the_search_sees_the_figures_and_margins_of_the_built_controllers(name, space):
    problem = PROBLEMS[name]()
    candidates, objective = candidates_of(space, problem, 8), task_objective(problem)
    disks = BatchMargins(problem, candidates.family, search_context(problem).grids)(candidates, fine=True)[0]
    laws, episodes = candidates.controllers, objective.draw(16, np.random.default_rng(1))
    exact = [min(rule_margins(problem.points, law)) if space == "rules" else least_disk(problem, law) for law in laws]
    assert max(exact) > 0.1 and list(disks > 0) == [disk > 0 for disk in exact]
    np.testing.assert_allclose(np.maximum(disks, 0.1), np.maximum(exact, 0.1), rtol=0.015)
    best = int(np.argmax(exact))
    expected = problem.run(laws[best], episodes).figures(objective.figures, problem.task.bands(episodes.step))
    for kind, plants in ((VectorSimulator, search_context(problem).plants), (EngineSimulator, problem)):
        found = kind(plants, candidates.family, objective.figures, 0.0).prepare(episodes)(candidates, False)
        np.testing.assert_allclose(found[best], list(expected.values()), rtol=1e-3, atol=1e-3)


def filtered_rules(scales):
    return with_filters(five_rules(scales), Filters([notch(0.3 / scales.dt)], [lowpass(0.1 / scales.dt)]), scales.dt)


def rules_on_level_and_error(scales):
    level = DecoupledSpace(Partition("mean_output", 1, mirrored=False, centre=5.0), scales)
    single, split = DecoupledSpace(Partition(), scales), SplitByError(level, Partition("largest_error", 1), scales)
    rules = single.rules(single.from_plant(scales).starts[0]).on_knots(level.tree.partition, np.array([[0.5, 4]] * 2))
    return split.around(split.starts(rules, np.random.default_rng(0)))


@pytest.fixture(scope="module")
def at_any_level():
    return Problem(SLOW_TANKS, replace(ANY_LEVEL, duration=200))


@pytest.mark.parametrize("space", [filtered_rules, rules_on_level_and_error, ScheduledPID.search_space])
@pytest.mark.slow
def test_the_search_sees_filters_and_gain_schedules_as_they_are_built(at_any_level, space):
    problem = at_any_level
    family, objective = Family(space(problem.scales), problem.plant), task_objective(problem)
    candidates = Candidates(
        family, family.starts[1:4] + 0.1 * np.random.default_rng(0).normal(size=family.starts[1:4].shape)
    )
    cases = objective.draw(16, np.random.default_rng(1))
    found = VectorSimulator(search_context(problem).plants, family, objective.figures, 0.0).prepare(cases)(
        candidates, False
    )
    disks = BatchMargins(problem, family, search_context(problem).grids)(candidates, fine=True)[0]
    law = candidates.controllers[disks.argmax()]
    expected = problem.run(law, cases).figures(objective.figures, problem.task.bands(cases.step))
    np.testing.assert_allclose(found[disks.argmax()], list(expected.values()), rtol=2e-3, atol=2e-3)
    exact = min([least_disk(problem, law), *(rule_margins(problem.points, law) if law.fuzzy_system else [])])
    assert disks.max() > 0.1 and disks.max() == pytest.approx(exact, rel=0.02)


@pytest.mark.slow
def test_the_quadruple_tank_gets_rules_on_its_levels_and_a_scheduled_rival(cli):
    text = """
    plant = { type = "QuadrupleTank", dt = 20 }
    task = { setpoints = [1, 9], steps = [0.2, 0.5], duration = 600 }
    design = { budget = 4000, held_out = 30 }
    """
    assert cli("run", "job.toml", text=text)[0] == 0
    laws = {path.stem: fz.load(path) for path in Path("out/controllers").glob("*.json")}
    assert all(isinstance(loop, ScheduledPID) for loop in laws["pid_scheduled"].loops)
    level = laws["distilled"].system.inputs[-1]
    assert level.name in ("mean_output", "mean_reference") and {"low", "middle", "high"} <= level.terms.keys()
    assert f"{level.name} is low" in Path("out/report.html").read_text()
    scores = {
        name: fz.evaluate(SLOW_TANKS, laws[name], ANY_LEVEL, n_cases=60, seed=7)
        for name in ("distilled", "linear_tuned")
    }
    assert scores["distilled"].slowness < 0.8 * scores["linear_tuned"].slowness


def test_the_column_takes_a_gain_schedule():
    task = replace(STEPS, setpoints=(-1, 1), duration=200)
    tuned = fz.tune(wood_berry(), ScheduledPID, task, budget=600, strict=False)
    assert [loop.points[-1] - loop.points[0] for loop in tuned.controller.loops] == pytest.approx([2, 2])
    assert tuned.disk > 0


@pytest.mark.slow
def test_a_column_with_a_resonance_gets_a_notch_on_each_command_and_its_rules_keep_them():
    mode = 1.5  # rad per minute
    denominators = [[np.polymul([lag, 1], [1 / mode**2, 0.04 / mode, 1]) for lag in row] for row in LAGS]
    plant = LinearPlant.from_control(control.tf(GAINS[..., None].tolist(), denominators), dt=0.5, delay=DELAYS)
    task = replace(STEPS, duration=300)
    plain, notched = (fz.tune(plant, LinearRule, task, notches=n, budget=4000, strict=False) for n in (0, 1))
    rules = fz.distill(plant, notched.controller, task, max_rules=2, budget=4000, n_cases=20, linear=notched).controller
    for law in (notched.controller, rules):
        assert isinstance(law, Filtered) and law.command[0].frequency == pytest.approx(mode / (2 * np.pi), rel=0.15)
        assert fz.margins(plant, law).disk >= 0.5 and not fz.margins(plant, law.controller).stable
    assert notched.cost < 0.8 * plain.cost


@pytest.mark.parametrize("plant", [wood_berry(), QuadrupleTank()], ids=["column", "tanks"])
def test_a_plant_without_a_resonance_takes_notches_and_a_reference_filter_too(plant):
    with pytest.raises(fz.FuzzyctlError, match=r"give 1 to \d+ filters"):
        fz.tune(plant, PID, STEPS, notches=99)
    tuned = fz.tune(plant, PID, STEPS, notches=2, reference_filter=True, budget=300, strict=False)
    assert (len(tuned.controller.command), len(tuned.controller.reference)) == (2, 1) and tuned.disk > 0


def test_least_squares_finds_a_linear_law_again_from_its_runs():
    problem = Problem(wood_berry(), STEPS)
    space = DecoupledSpace(Partition(), problem.scales)
    vector = space.from_plant(problem.scales).starts[2] + 0.2 * np.random.default_rng(0).normal(
        size=space.parameters.size
    )
    rules = space.rules(vector)
    runs = problem.run(rules.controller(space.wiring), problem.steps([1.0, -0.5], output=[0, 1], load=0.02))
    samples = Samples.joined([Samples.of(problem.channels, *run) for run in zip(runs.r, runs.y, runs.u, strict=True)])
    fit, misfit = fitted(samples, RuleTree(), {}, terms(has_integral=True, tied=True), tied=True)
    assert misfit < 1e-4
    for name in ("e", "du", "dr"):
        np.testing.assert_allclose(getattr(fit.gains, name), getattr(rules.gains, name), atol=2e-3)
    again = space.rules(space.vector(rules))
    assert all(map(np.array_equal, (*again.gains, again.feedforward["kr"]), (*rules.gains, rules.feedforward["kr"])))


def test_pairs_follow_the_relative_gain_array_and_a_spare_sensor_makes_a_cascade():
    assert relative_gains(GAINS)[0, 0] == pytest.approx(2.01, abs=0.005)  # as published for this column
    task = replace(STEPS, steps=(0.1, 0.5), duration=1500)
    assert chains(Problem(QuadrupleTank(), task).scales.coupling) == [[0], [1]]
    assert chains(Problem(NON_MINIMUM_PHASE, task).scales.coupling) == [[1], [0]]
    assert chains(PROBLEMS["cart"]().scales.coupling) == [[0, 1]]


def test_a_spare_actuator_gets_no_integral_and_the_loop_is_stable():
    plant = LinearPlant.from_control(lags([[1.0, 5.0]], [[1.0, 20.0]]), dt=0.5, delay=[[0.5, 2]], input_limits=(-1, 1))
    task = fz.Task(steps=(0.2, 3), duration=60)
    tuned = fz.tune(plant, LinearRule, task, budget=3000)
    assert [output.name for output in tuned.controller.system.outputs] == ["u_u1", "u_u2", "du_u2"]
    assert tuned.disk >= 0.5 and fz.evaluate(plant, tuned.controller, task, n_cases=40).all_settled


@pytest.mark.slow
def test_any_controller_can_teach():
    plant, task = wood_berry(), replace(STEPS, duration=200)
    done = fz.distill(plant, blt(), task, max_rules=2, budget=8000, n_cases=40)
    assert done.initial_rules.misfit < 1e-3 and done.disk >= 0.5
    assert done.scores["refined"].slowness < 0.5 * done.scores["teacher"].slowness


def hidden(b, c):
    return LinearPlant(np.diag([-1.0, -2.0, 0.5]), b, c, dt=0.1)


@pytest.mark.parametrize(
    ("plant", "changes", "message"),
    [
        (CartPole(), {}, r"more tracked outputs \(position, angle\) than actuators \(force\)"),
        (CartPole(), {"track": "angle"}, "gain matrix is singular at rest: no steady force can hold angle"),
        (LinearPlant.from_control(lags([[1, 2], [2, 4]], LAGS), dt=1), {}, "gain matrix is singular"),
        (LinearPlant.from_control(lags([[1, 2], [2, 4]], np.ones((2, 2))), dt=1), {}, "gain matrix is singular"),
        (QuadrupleTank(splits=(0.5, 0.5)), {}, "gain matrix is singular"),
        (hidden(np.eye(3, 2), [[1, 0, 1], [0, 1, 0]]), {}, "doubles every 1.39 s, that cannot be controlled"),
        (hidden([[1, 0], [0, 1], [1, 0]], np.eye(2, 3)), {}, "unstable mode, .* that cannot be seen"),
        (LinearPlant(np.eye(2), [[1], [1]], np.eye(2), dt=0.1), {"track": "y1"}, "cannot be controlled"),
        (LinearPlant.from_control(control.tf([1, -1], [1, 1, -2]), dt=0.1), {}, "unstable mode"),
        (wood_berry(input_limits=(-0.1, 0.1)), {}, "step of -?1 in top, while the other outputs stay, .* on reflux"),
    ],
)
def test_an_impossible_task_is_refused_with_its_cause(plant, changes, message):
    with pytest.raises(ImpossibleTaskError, match=message):
        Problem(plant, replace(STEPS, duration=20, **changes))


def test_what_is_for_one_channel_says_so():
    with pytest.raises(fz.FuzzyctlError, match="2 inputs and 2 outputs, but the controller gives 1"):
        fz.tune(wood_berry(), PTOS, STEPS)
    with pytest.raises(fz.FuzzyctlError, match="at most 6 inputs and 8 outputs, not 7 and 7"):
        Problem(LinearPlant(-np.eye(7), np.eye(7), np.eye(7), dt=0.1), STEPS)


COLUMN = """
[plant]
type = "transfer_function"
num = [[[-2.2], [1.3]], [[-2.8], [4.3]]]
den = [[[7, 1], [7, 1]], [[9.5, 1], [9.2, 1]]]
delay = [[1, 0.3], [1.8, 0.35]]
dt = 0.5
input_limits = [[-5, 5], [-3, 3]]
[task]
steps = [0.2, 1]
duration = 80
"""


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("[[-2.8], [4.3]]]", "[[-2.8]]]", "the rows of num have unequal shapes (1 and 2 entries)"),
        ("[7, 1]], [[9.5, 1], [9.2, 1]]]", "[7, 1]]]", "unequal shape: num is 2 by 2, and den is 1 by 2"),
        ("[1.8, 0.35]]", "[1.8, 0.35], [1, 1]]", "delay must be one number, or 2 row(s) of 2"),
        ("[-3, 3]]", "[-3, 3], [0, 1]]", "3 pairs of limits for 2 inputs"),
        ("[task]", '[task]\ntrack = ["top"]', "output in track, 'top'"),
        ("[task]", '[units]\ninput = ["V"]\n[task]', "[units] input needs one unit, or one for each of u1, u2"),
        ("[task]", '[controllers.p]\ntype = "PID"\nkp = 1\n[task]', "give a MultiPID"),
    ],
)
def test_a_bad_file_names_its_fault(cli, old, new, message):
    status, _, error = cli("run", "job.toml", text=COLUMN.replace(old, new))
    assert status == 2 and message in " ".join(error.split())


@pytest.mark.slow
def test_a_users_own_process_runs_with_odd_names_upsets_and_a_sweep(cli):
    text = COLUMN.replace("dt =", 'output_names = ["<b>T 4</b>", "$a$ */"]\ninput_names = ["R.1", "=S"]\ndt =')
    text += "upsets = [0.1, 0.2]\n[design]\nbudget = 3000\nheld_out = 12\n[sweep]\ncases = 6\n"
    assert cli("run", "job.toml", text=text)[0] == 0
    header, *rows = Path("out/traces.csv").read_text().splitlines()
    assert header == "controller,case,t,r_<b>T 4</b>,r_$a$ */,y_<b>T 4</b>,y_$a$ */,u_R.1,u_=S"
    assert {row.split(",")[1] for row in rows} >= {"largest_step", "largest_step_2", "upset", "upset_2"}
    page = Path("out/report.html").read_text()
    assert "<b>" not in page and "The largest upset on =S: R.1." in page and "All together" in page
    assert cli("export", "out/controllers/distilled.json", "law.fmu")[0] == 0
    assert cli("eval", "out/controllers/distilled.json", "0", "0", "0", "0")[1] == "u_R.1 = 0\nu_=S = 0\n"
    assert cli("sweep", "job.toml", "out/controllers/distilled.json", "--jobs", "1")[0] == 0
    assert fz.load("out/controllers/distilled.json").to_control().output_labels == ["R_1", "=S"]


@pytest.mark.slow
def test_loops_are_tuned_and_scored_under_timing_faults(cli):
    text = COLUMN + "[timing]\njitter = 0.05\ndrop = 0.05\n[design]\nbudget = 1500\nheld_out = 6\n"
    text += '[controllers.p]\ntune = "PID"'
    assert cli("run", "job.toml", text=text)[0] == 0
    assert "jitter = 0.05, drop = 0.05" in Path("out/report.html").read_text()


@pytest.mark.slow
def test_rules_from_a_file_are_wired_by_their_names(cli):
    fz.save(two_rules().system, "rules.json")
    fz.save(wood_berry(), "column.json")
    text = '[plant]\nfile = "column.json"\n[task]\nsteps = [0.2, 1]\nduration = 200\n'
    text += '[controllers.mine]\nfile = "rules.json"'
    assert cli("run", "job.toml", text=text)[0] == 0
    assert fz.load("out/controllers/mine.json") == two_rules().replace(kr=(), system=fz.load("rules.json"))


def finished(name, folder, **options):
    run_scenario(name, folder, **options)
    results = json.loads((folder / "results.json").read_text())
    assert results["passed"] and results["controllers"]["distilled"]["margins"]["least_disk"] >= 0.5
    return results, fz.load(folder / "controllers" / "distilled.json")


def assert_level_with_the_best(results):
    times = {name: entry["held_out"]["mean_settling_time"] or np.inf for name, entry in results["controllers"].items()}
    assert times["distilled"] <= 1.05 * min(times.values())


@pytest.fixture(scope="module")
def cart_pole(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cart_pole")
    return *finished("cart_pole", folder), folder


@pytest.mark.slow
def test_the_cart_pole_gets_a_few_rules_that_are_far_faster_than_one(cart_pole):
    _, law, folder = cart_pole
    rng, linear = np.random.default_rng(99), fz.load(folder / "controllers" / "linear_tuned.json")
    steps = np.append(0.05 * 60 ** rng.random(56) * rng.choice([-1, 1], 56), [3, 3, -3, -3])
    gains = np.append(rng.uniform(0.9, 1.1, 56), [0.9, 1.1] * 2)
    ours, theirs = (fz.simulate_batch(CartPole(), own, steps, 7, gains=gains) for own in (law, linear))
    mean, linear_mean = (np.mean([run.metrics().settling_time for run in runs]) for runs in (ours, theirs))
    assert law.system.n_rules <= 7 and mean <= 0.6 * linear_mean
    assert max(np.abs(run.y[:, 1]).max() for run in ours) <= 0.35
    assert "one frame under another" in (folder / "report.html").read_text()


@pytest.mark.parametrize(
    "trial",
    [
        {"initial_state": (0, 0.15, 0, 0)},
        {"initial_state": (5, 0, 0, 0), "reference": 4.0},
        {"noise": (2e-4, 5e-4), "duration": 60},
        {"timing": fz.Timing(computation_delay=0.005, jitter=0.001)},
    ],
)
@pytest.mark.slow
def test_the_cart_poles_rules_hold_outside_their_task(cart_pole, trial):
    run = fz.simulate(CartPole(), cart_pole[1], **{"reference": 1.0, "duration": 7, **trial})
    assert np.abs(run.y[:, 1]).max() < 0.5 and np.abs(run.r - run.y[:, 0])[250:].max() < 0.02


@pytest.mark.slow
def test_the_column_beats_blt_and_the_report_calls_a_tie_a_tie(tmp_path):
    results, law = finished("wood_berry", tmp_path)
    for target in np.eye(2):
        runs = [fz.simulate(wood_berry(), own, target, 200) for own in (law, blt())]
        ours, theirs = (np.abs(run.r - run.y).sum() for run in runs)
        assert ours < 0.6 * theirs
    assert_level_with_the_best(results)
    assert any("ties with it" in sentence and " min, " in sentence for sentence in results["verdict"])


@pytest.mark.slow
def test_the_two_heaters_go_from_their_log_to_a_controller_that_holds_the_boards_physics(shared, tmp_path):
    results, law = finished("tclab", tmp_path, data=shared / "data")
    assert_level_with_the_best(results)
    assert (
        law.input_names == ("q1", "q2")
        and search_context(Problem(fz.load(tmp_path / "model.json"), STEPS)).plants.models
    )

    def heat(t, x, u, params):
        """An energy balance of two heaters that lose heat to the room and to each other, with a lag in each sensor."""
        flow = 0.01 * (x[1] - x[0]) * np.array([1, -1]) + 0.016 * (23 - x[:2]) + [0.01, 0.0075] * u
        return np.append(flow / 2, (x[:2] - x[2:]) / 15)

    board = as_plant(control.nlsys(heat, lambda t, x, u, p: x[2:], states=4, inputs=2, outputs=2), law.dt)
    board = trim(board, input=[40, 40])
    run = fz.simulate(board, law, board.x0[2:] + np.array([3, -2]), 1200)
    assert np.abs(run.r - run.y)[150:].max() < 0.06
