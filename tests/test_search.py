"""The search's fast engines see the same loop that is scored, and that runs."""

from dataclasses import dataclass

import control
import numpy as np
import pytest

import fuzzyctl as fz
from fuzzyctl.analysis.robustness import least_disk
from fuzzyctl.analysis.stability_margins import rule_margins
from fuzzyctl.controllers import PDFLC, PID, PTOS, LinearRule
from fuzzyctl.design import Log, Parameters, SearchSpace
from fuzzyctl.design._batch_margins import BatchMargins
from fuzzyctl.design._batch_simulation import EngineSimulator, VectorSimulator
from fuzzyctl.design._cost import task_objective
from fuzzyctl.design._family import Candidates, Family
from fuzzyctl.design._filtering import Filters, with_filters
from fuzzyctl.design._rule_space import SplitByError
from fuzzyctl.design._search import search_context
from fuzzyctl.design._starts import SISOStarts
from fuzzyctl.design.partition import Partition
from fuzzyctl.loop import LinearPlant, lowpass, notch, parallel
from fuzzyctl.plants import HDDResonant, HDDServo, Tank
from fuzzyctl.report.comparison import Units
from fuzzyctl.report.rules import rules_table
from fuzzyctl.task.problem import Problem

LAG = LinearPlant.from_control(control.tf(-2, [5, 1]), dt=0.1, delay=0.35, input_limits=(0, 9), offsets=(4, 20))
PROBLEMS = {
    "servo": lambda: Problem(HDDServo(), fz.Task(steps=(0.5, 500), gain=(0.9, 1.1), duration=0.01)),
    "lag": lambda: Problem(LAG, fz.Task(steps=(0.5, 3), load=0.5, noise=0.01, duration=10)),
    "tank": lambda: Problem(Tank(), fz.Task(steps=(0.05, 0.3), load=3, duration=100)),
}


def rules_on(partition):
    def space(scales):
        single, rules = SISOStarts.rule_space(Partition(), scales), SISOStarts.rule_space(partition, scales)
        knots = np.tile(scales.steps[0] * 2.0 ** np.arange(1, partition.levels + 2), (partition.n_sides, 1))
        bases = map(single.rules, np.array(LinearRule.search_space(scales).starts))
        return rules.around([rules.vector(own.on_knots(partition, knots)) for own in bases])

    return space


def filtered_pid(scales):
    return with_filters(
        PID.search_space(scales), Filters([notch(0.3 / scales.dt)], [lowpass(0.1 / scales.dt)]), scales.dt
    )


SPACES = {
    **{family.__name__: family.search_space for family in (PID, PTOS, PDFLC, LinearRule)},
    "filtered": filtered_pid,
    "mirrored rules": rules_on(Partition("e", 2)),
    "rules with two sides": rules_on(Partition("e", 1, mirrored=False)),
}


def candidates_of(space, problem, n):
    family, rng = Family(SPACES[space](problem.scales), problem.plant), np.random.default_rng(0)
    starts = family.starts[np.linspace(len(family.starts) // 3, len(family.starts) - 1, n).astype(int)]
    return Candidates(family, starts + 0.3 * rng.standard_normal(starts.shape))


@pytest.mark.parametrize("space", SPACES)
@pytest.mark.parametrize("name", PROBLEMS)
def test_vector_lanes_give_the_figures_of_the_built_controller(name, space):
    problem = PROBLEMS[name]()
    candidates, objective = candidates_of(space, problem, 3), task_objective(problem)
    episodes = objective.draw(20, np.random.default_rng(1))
    found = VectorSimulator(search_context(problem).plants, candidates.family, objective.figures, 0.0).prepare(
        episodes
    )(candidates, False)
    for figures, law in zip(found, candidates.controllers, strict=True):
        expected = problem.run(law, episodes).figures(objective.figures, problem.task.bands(episodes.step))
        tolerance = 1e-3 if name == "tank" else 1e-6  # Lanes integrate in fixed steps.
        np.testing.assert_allclose(figures, list(expected.values()), rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("space", SPACES)
@pytest.mark.parametrize("name", PROBLEMS)
def test_the_margins_of_a_population_are_those_of_each_member(name, space):
    problem = PROBLEMS[name]()
    candidates = candidates_of(space, problem, 8)
    disks = BatchMargins(problem, candidates.family, search_context(problem).grids)(candidates, fine=True)[0]
    if "rules" in space:
        exact = [min(rule_margins(problem.points, law)) for law in candidates.controllers]
    else:
        exact = [least_disk(problem, law) for law in candidates.controllers]
    if space == "PDFLC":  # The search also holds its outer cells to the margin, and those may have less.
        assert max(disks) > 0.1 and (disks <= np.add(exact, 0.003)).all()
        return
    assert max(exact) > 0.1 and list(disks > 0) == [disk > 0 for disk in exact]
    # A loop with almost no margin has a peak that is sharper than the grid.
    np.testing.assert_allclose(np.maximum(disks, 0.1), np.maximum(exact, 0.1), atol=0.003)


def test_rules_on_two_signals_run_in_lanes_as_they_are_built():
    problem = Problem(Tank(), fz.Task(steps=(0.05, 0.3), setpoints=(0.3, 1), load=3, duration=100))
    partition, scales = Partition("y", 1, mirrored=False, centre=0.6), problem.scales
    linear = SISOStarts.rule_space(Partition(), scales).rules(np.array(LinearRule.search_space(scales).starts)[9])
    rules = linear.on_knots(partition, np.array([[0.02, 0.4], [0.02, 0.3]]))
    split = SplitByError(SISOStarts.rule_space(partition, scales), Partition("e", 1), scales)
    space = split.around(split.starts(rules, np.random.default_rng(0)))
    family, objective = Family(space, problem.plant), task_objective(problem)
    candidates = Candidates(
        family, family.starts[:3] + 0.2 * np.random.default_rng(0).normal(size=family.starts[:3].shape)
    )
    episodes = objective.draw(20, np.random.default_rng(1))
    found = VectorSimulator(search_context(problem).plants, family, objective.figures, 0.0).prepare(episodes)(
        candidates, False
    )
    disks = BatchMargins(problem, family, search_context(problem).grids)(candidates, fine=True)[0]
    for figures, disk, law in zip(found, disks, candidates.controllers, strict=True):
        expected = problem.run(law, episodes).figures(objective.figures, problem.task.bands(episodes.step))
        np.testing.assert_allclose(figures, list(expected.values()), rtol=1e-3, atol=1e-3)
        assert (
            law.system.n_rules == 9
            and 0 < disk <= min(least_disk(problem, law), *rule_margins(problem.points, law)) + 0.003
        )
    assert rules_table("", law, Units()).rows[0][0] == "y is low and e is large negative"


def test_variants_of_a_modal_plant_share_one_routine():
    task = fz.Task(steps=(1, 10), duration=0.004, vary={"frequency": (-1, 1), "residue": (0, 1)})
    assert set(search_context(Problem(HDDResonant(), task)).plants.structures) == {0}


TIMINGS = [
    fz.Timing(jitter=0.03, computation_delay=0.02, drop=0.2),
    fz.Timing(network_delay=0.25, network_jitter=0.2, quantum=0.013, command_quantum=0.021),
    fz.Timing(sensor_period=0.04, actuator_period=0.3, drop=0.5),
]


@pytest.mark.parametrize("space", ["filtered", "rules with two sides"])
@pytest.mark.parametrize("timing", TIMINGS)
def test_both_simulators_feel_the_same_timing_faults(timing, space):
    plant = LAG.replace(rate_limits=(-6, 9), backlash=0.02)
    problem = Problem(plant, fz.Task(steps=(0.5, 3), load=0.5, noise=0.01, duration=10, timing=timing))
    candidates, objective = candidates_of(space, problem, 3), task_objective(problem)
    cases = objective.draw(20, np.random.default_rng(1))
    lanes, engine = (
        kind(plants, candidates.family, objective.figures, 0.0).prepare(cases)(candidates, False)
        for kind, plants in ((VectorSimulator, search_context(problem).plants), (EngineSimulator, problem))
    )
    np.testing.assert_allclose(lanes, engine, rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize(("level", "needs_double"), [(20.0, False), (3e7, True)])
def test_a_search_gives_up_single_precision_where_that_cannot_see_the_steps(level, needs_double):
    task = fz.Task(steps=(0.5, 3), load=0.5, duration=15)
    problem = Problem(LAG.replace(offsets=(4, level)), task)
    tuned, usual = (fz.tune(plant, PID, task, budget=2000) for plant in (problem, LAG))
    assert search_context(problem).needs_double == needs_double
    assert fz.evaluate(LAG, tuned.controller, task).slowness <= 1.03 * fz.evaluate(LAG, usual.controller, task).slowness


def test_a_search_finds_the_same_on_any_number_of_cores(monkeypatch):
    monkeypatch.setattr(parallel, "_STEPS_PER_THREAD", 1)
    found = []
    for cores in "135":
        monkeypatch.setenv("FUZZYCTL_THREADS", cores)
        problem = PROBLEMS["servo"]()
        found.append(fz.tune(problem, PID, problem.task, budget=1500).controller)
    assert found[0] == found[1] == found[2]


def test_both_simulators_give_nearly_the_same_costs_when_runs_may_end_at_rest():
    problem = Problem(HDDServo(), fz.Task(steps=(0.5, 500), gain=(0.9, 1.1), duration=0.015))
    objective, tuned = task_objective(problem), fz.tune(problem, PID, problem.task, budget=600).controller
    space = SearchSpace.over(tuned, Parameters(kp=Log()), lambda p: {"kp": p.kp}, [{"kp": tuned.kp}])
    family, cases = Family(space, problem.plant), objective.draw(32, np.random.default_rng(1))
    candidates, names = (
        Candidates(family, family.starts - np.array([[0], [0.05]])),
        [own.__name__ for own in objective.figures],
    )
    for kind, plants in ((VectorSimulator, search_context(problem).plants), (EngineSimulator, problem)):
        run = kind(plants, family, objective.figures, objective.rest_tolerance).prepare(cases)
        whole, cut = (dict(zip(names, run(candidates, stop).swapaxes(0, 1), strict=True)) for stop in (False, True))
        assert (whole["late_error"] != cut["late_error"]).mean() > 0.5
        # The error at which a run ends is priced as unrest, against a minimum time of at least two samples.
        unrest = np.log1p(objective.rest_tolerance**2) * problem.n_samples / 8 / 2
        np.testing.assert_allclose(objective.price(cases)(cut), objective.price(cases)(whole), atol=unrest)


@dataclass(frozen=True)
class Heater(fz.ODEPlant):
    inlet: float = 15.0

    n_states = 2

    def derivative(self, x, u):
        heat = 2.5 * (x[0] - x[1])
        return [(25 * u[0] - heat) / 5, (heat - x[1] + self.inlet) / 10]

    def output(self, x):
        return x[1]


@pytest.mark.parametrize(
    "keys",
    [
        {"steps": (1, 3), "disturbances": {"inlet": {"range": (10, 20)}}},
        {"starts": {"water": (38, 42)}, "weights": {"water": 1, "u": 0.1}, "tolerance": 0.2},
    ],
    ids=["steps", "starts"],
)
def test_a_bounded_state_is_priced_alike_in_both_simulators_and_in_runs_that_end_at_rest(keys):
    plant = Heater(dt=0.5, input_limits=(0, 4), x0=(50, 40), u0=(1,), state_names=("wall", "water"))
    problem = Problem(plant, fz.Task(bounds={"wall": (45, 57)}, duration=150, **keys))
    objective, pid = task_objective(problem), PID(0.3, 0.03, dt=0.5, bias=1.0, origin=40.0)
    family = Family(SearchSpace.over(pid, Parameters(kp=Log()), lambda p: {"kp": p.kp}, [{"kp": 0.3}]), plant)
    cases, candidates = objective.draw(32, np.random.default_rng(1)), Candidates(family, family.starts)
    names = [own.__name__ for own in objective.figures]
    prices = [
        objective.price(cases)(dict(zip(names, np.nan_to_num(run(candidates, stop)).swapaxes(0, 1), strict=True)))
        for kind, plants in ((EngineSimulator, problem), (VectorSimulator, search_context(problem).plants))
        for run in [kind(plants, family, objective.figures, objective.rest_tolerance).prepare(cases)]
        for stop in (True, False)
    ]
    for price in prices[:-1]:
        np.testing.assert_allclose(price, prices[-1], rtol=0.03, atol=0.02, equal_nan=False)
