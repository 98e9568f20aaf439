"""An FMU as the plant: against its twin in Python and FMPy's own simulation, and all that is refused."""

import json
import pickle
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import fmpy
import numpy as np
import pytest
from reactors import SETTINGS, Quirk, Reactor, build_reactor

import fuzzyctl as fz
from fuzzyctl import plugins
from fuzzyctl.controllers import PID
from fuzzyctl.loop import respond, trim

LAW = PID(6.0, 10.0, 0.05, dt=0.02)
EXCHANGE, CO_SIMULATION = INTERFACES = ("model_exchange", "co_simulation")

PYTHON_UNIT = """
from pythonfmu import Fmi2Causality as Is, Fmi2Slave, Fmi2Variability, Real

class Lags(Fmi2Slave):
    def __init__(self, **given):
        super().__init__(**given)
        self.u, self.a, self.b, self.gain = 0.0, 0.0, 0.0, 2.0
        self.register_variable(Real("u", causality=Is.input))
        self.register_variable(Real("gain", causality=Is.parameter, variability=Fmi2Variability.tunable))
        self.register_variable(Real("a", causality=Is.local))
        self.register_variable(Real("b", causality=Is.output))

    def do_step(self, time, size):
        self.a, self.b = self.a + size * (self.gain * self.u - self.a), self.b + size * (self.a - self.b)
        return True
"""


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("units")
    return cache(lambda *arguments, **options: build_reactor(folder, *arguments, **options))


@pytest.fixture
def reactor(built):
    def plant(version=2, quirk=Quirk.NONE, **settings):
        return fz.FMUPlant(built(version, quirk), **{**SETTINGS, "input_names": ["Tc"], **settings})

    return plant


@pytest.mark.parametrize("interface", INTERFACES)
@pytest.mark.parametrize("version", [2, 3])
def test_a_unit_rests_runs_and_has_margins_as_its_twin_does(reactor, version, interface):
    unit = trim(reactor(version, interface=interface, params={"UA": 2.3}, delay=0.02), output=345)
    twin = trim(Reactor(**SETTINGS, UA=2.3, delay=0.02), output=345)
    tolerance = 1e-9 if interface == EXCHANGE else 1e-4  # The second is the error of the unit's own solver.
    assert (unit.output_names, unit.state_names) == (("y",), ("c", "T"))
    assert unit.u0 == pytest.approx(twin.u0)
    changes = {"Tf": fz.Step(355.0, at=1.0, initial=350.0), "UA": np.linspace(2.3, 2.0, 101)}
    ours, theirs = (fz.simulate(plant, LAW, 348.0, 2.0, disturbance=changes).y for plant in (unit, twin))
    assert np.abs(ours - theirs).max() < 10 * tolerance
    assert fz.margins(unit, LAW).disk == pytest.approx(fz.margins(twin, LAW).disk, abs=1e-3)


@pytest.mark.parametrize(
    "quirk, settings",
    [(Quirk.RELIEF, {}), (Quirk.STIFF, {}), (Quirk.NO_RESET, {"params": {"UA": 2.092}}), (Quirk.NONE, {"delay": 0.03})],
)
def test_switched_and_stiff_equations_and_part_of_a_sample_of_dead_time(reactor, quirk, settings):
    twin = Reactor(**SETTINGS, quirk=quirk, delay=settings.get("delay", 0.0))
    u = 300 + 8 * np.cos(np.arange(30))
    reference = respond(twin, u)
    assert np.abs(respond(reactor(3, quirk, **settings), u) - reference).max() < 1e-5
    assert np.ptp(reference) > 0.5
    if quirk == Quirk.RELIEF:
        *ours, theirs = (fz.simulate(own, LAW, 353.0, 2.0).y for own in (reactor(2, quirk), reactor(3, quirk), twin))
        assert np.count_nonzero(np.diff(theirs > 353)) > 1 and np.abs(np.array(ours) - theirs).max() < 1e-5


@pytest.mark.parametrize("interface", INTERFACES)
def test_a_step_is_pure_in_any_order_thread_and_process(reactor, interface):
    plant = reactor(2, Quirk.RELIEF if interface == EXCHANGE else Quirk.NONE, interface=interface)
    plants = [plant, plant.replace(params={"UA": 1.8, "Tf": 345.0})] * 20
    rng = np.random.default_rng(0)
    points = [(own, plant.initial_state() * rng.uniform(0.98, 1.02), rng.uniform(280, 320, 1)) for own in plants]
    first = [own.step(x, u) for own, x, u in points]
    with ThreadPoolExecutor(3) as pool:
        again = list(pool.map(lambda point: pickle.loads(pickle.dumps(point[0])).step(*point[1:]), points[::-1]))
    assert np.array_equal(first, again[::-1])


def test_names_choose_and_order_the_signals(built):
    plant = fz.FMUPlant(built(2), dt=0.02, input_names=["Tf", "Tc"], output_names=["c", "y"], state_names=["T"])
    assert (plant.x0, plant.u0, plant.state_names) == ((350, 0.5), (350, 300), ("T", "c"))
    after = plant.step(plant.initial_state(), [355.0, 290.0])
    assert after[::-1] == pytest.approx(Reactor(**SETTINGS, Tf=355.0).step(np.array([0.5, 350]), np.array([290.0])))
    assert plant.output(after).tolist() == after[::-1].tolist()


@pytest.mark.parametrize(
    "quirk, interface, words",
    [
        (Quirk.HYSTERESIS, EXCHANGE, "remembers its events.*continuous state"),
        (Quirk.JUMP, EXCHANGE, "makes its state T jump.*stiff spring"),
        (Quirk.TIME_EVENT, EXCHANGE, "time event, at 7.*an input"),
        (Quirk.READS_TIME, EXCHANGE, "depends on the time.*an input"),
        (Quirk.FEEDS_THROUGH, EXCHANGE, "depends directly on an actuator.*add a state"),
        (Quirk.HIDDEN_LAG, CO_SIMULATION, "hidden state.*export it for model exchange"),
    ],
)
def test_a_unit_that_is_no_function_of_its_state_is_refused_at_once(reactor, quirk, interface, words):
    with pytest.raises(fz.FuzzyctlError, match=f"reactor2_{quirk.name.lower()}.fmu .*{words}"):
        reactor(2, quirk, interface=interface)


@pytest.mark.parametrize("version", [2, 3])
def test_a_time_event_that_a_later_event_plans_stops_the_run(reactor, version):
    cold = reactor(version, Quirk.TIMER, x0=(0.88, 324.5), input_limits=(299, 301))
    with pytest.raises(fz.FuzzyctlError, match="time event, at 7,"):
        fz.simulate(cold, LAW, 325.0, 5.0, disturbance={"Tf": fz.Step(400.0, at=0.1, initial=350.0)})


def test_a_memory_that_shows_only_during_a_run_stops_it(reactor):
    cold = reactor(3, Quirk.HYSTERESIS, x0=(0.88, 324.5), input_limits=(299, 301))
    with pytest.raises(fz.FuzzyctlError, match="remembers its events"):
        fz.simulate(cold, LAW, 325.0, 5.0, disturbance={"Tf": fz.Step(400.0, at=0.1, initial=350.0)})
    with pytest.raises(fz.FuzzyctlError, match="remembers its events"):
        trim(cold, output=325.0)
    late = reactor(3, Quirk.READS_TIME, interface=CO_SIMULATION)
    with pytest.raises(fz.FuzzyctlError, match="depends on the time"):
        fz.simulate(late, LAW, 350.0, 1100.0)


def test_a_run_that_the_unit_rejects_has_diverged_and_the_next_is_right(reactor):
    plant = reactor(2, Quirk.ASSERTS)
    assert np.isnan(fz.simulate(plant, LAW, 390.0, 2.0).y[-1])
    assert fz.simulate(plant, LAW, 352.0, 2.0).y == pytest.approx(fz.simulate(Reactor(**SETTINGS), LAW, 352.0, 2.0).y)


@pytest.mark.parametrize(
    "settings, words",
    [
        ({"input_names": ["TC"]}, "unknown name in input_names, 'TC'. Did you mean 'Tc'"),
        ({"output_names": ["y", "y"]}, "output_names has a name twice"),
        ({"state_names": ["y"]}, "unknown name in state_names"),
        ({"params": {"ua": 1.0}}, "unknown parameter 'ua'. Did you mean 'UA'"),
        ({"params": {"UA": -1.0}}, "cannot start: fmi2ExitInitializationMode failed. Check params"),
        ({"interface": "cs"}, "Choose from: model_exchange, co_simulation"),
        ({"interface": CO_SIMULATION, "delay": 0.01}, "whole samples"),
        ({"interface": CO_SIMULATION, "state_names": ["y"]}, "cannot be started at a given state"),
        ({"x0": (1.0,)}, "x0 must have 2"),
        ({"checksum": "0"}, "no longer the file"),
    ],
)
def test_bad_settings(reactor, settings, words):
    reactor()  # A unit is probed only once.
    with pytest.raises(fz.FuzzyctlError, match=words):
        reactor(**settings)


def test_a_copy_never_keeps_the_old_unit_under_another_file(reactor, built):
    with pytest.raises(fz.FuzzyctlError, match="build the plant again"):
        reactor(2).replace(file=built(3))


def test_a_proof_is_not_claimed(reactor):
    settling = PID(15.0, 30.0, 0.3, dt=0.02)  # A law that fails a case is refuted, on any plant.
    proof = fz.prove(trim(reactor(), output=340), settling, fz.Task(steps=(1, 2), duration=4))
    assert proof.status == "unknown" and "an FMU" in proof.reason


def test_bad_files_get_one_line_with_the_remedy(cli, built, monkeypatch):
    def error(file):
        status, _, text = cli(
            "run", "job.toml", text=f'[plant]\nfile = "{file}"\ndt = 1\n[task]\nsteps = [1, 2]\nduration = 9'
        )
        assert status == 2 and "Traceback" not in text
        return " ".join(text.split())

    shutil.copy(built(2, platform="win64"), "windows.fmu")
    assert f"no binary for this platform ({fmpy.platform}), only for win64. Export it again for" in error("windows.fmu")
    assert "loading 'windows.fmu', which runs its native code" in error("windows.fmu")
    assert "Check the path" in error("absent.fmu")
    Path("text.fmu").write_text("no archive")
    assert "cannot be read as an FMU" in error("text.fmu")
    monkeypatch.setitem(sys.modules, "fmpy", None)
    assert 'pip install "fuzzyctl[fmu]"' in error("text.fmu")


def test_no_saved_file_loads_a_unit(reactor, tmp_path, monkeypatch):
    @dataclass(frozen=True)
    class Installed(fz.FMUPlant):
        pass

    plant = reactor()
    with pytest.raises(fz.FuzzyctlError, match="native code, so it cannot be saved"):
        fz.save(plant, tmp_path / "plant.json")
    monkeypatch.setattr(plugins, "names", lambda group: ["Installed"])
    monkeypatch.setattr(plugins, "find", lambda group, name: Installed)
    for name, words in (("FMUPlant", "unknown type"), ("Installed", "no saved file may load")):
        model = {"type": name, "file": plant.file, "dt": 0.02}
        (tmp_path / "plant.json").write_text(json.dumps({"format": "fuzzyctl", "version": 3, "model": model}))
        with pytest.raises(fz.FuzzyctlError, match=words):
            fz.load(tmp_path / "plant.json")


def test_a_unit_from_pythonfmu_runs_as_under_fmpy(tmp_path):
    (tmp_path / "lags.py").write_text(PYTHON_UNIT)
    subprocess.run([sys.executable, "-m", "pythonfmu", "build", "-f", "lags.py"], cwd=tmp_path, check=True)
    plant = fz.FMUPlant(tmp_path / "Lags.fmu", dt=0.1, params={"gain": 3.0})
    assert (plant.interface, plant.state_names) == (CO_SIMULATION, ("a", "b"))
    theirs = fmpy.simulate_fmu(plant.file, stop_time=2.0, output_interval=0.1, start_values={"u": 1.0, "gain": 3.0})
    assert respond(plant, np.ones(21)) == pytest.approx(theirs["b"])
    assert trim(plant, output=6.0).u0 == pytest.approx([2.0])
    with pytest.raises(fz.FuzzyctlError, match=r"hidden state.*started anew from b"):
        fz.FMUPlant(tmp_path / "Lags.fmu", dt=0.1, state_names=["b"])


@pytest.mark.slow
def test_a_sweep_in_other_processes_agrees_with_the_twin(reactor):
    task = fz.Task(steps=(1, 3), duration=1.2, tolerance=0.1)
    unit, twin = (trim(plant, output=340) for plant in (reactor(), Reactor(**SETTINGS)))
    options = {"uniform": {"plant.UA": (1.8, 2.4)}, "cases": 20}
    ours = fz.sweep(unit, LAW, task, jobs=2, **options)
    theirs = fz.sweep(twin, LAW, task, jobs=1, **options)
    assert ours.passed == theirs.passed > 0
    assert ours.worst[0]["overshoot"] == pytest.approx(theirs.worst[0]["overshoot"])
