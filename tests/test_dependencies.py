"""A short tour of every dependency. `make lowest` runs it on the lowest versions that pyproject.toml allows."""

import json
from pathlib import Path

import control
import numpy as np
import pandas as pd
import pytest
from exploring import FAN, exploring
from scipy.io import savemat
from scipy.signal import lfilter

import fuzzyctl as fz
from fuzzyctl.cluster import FCM
from fuzzyctl.controllers import PDFLC, PID
from fuzzyctl.formats import read_log

SCENARIO = """
[plant]
type = "transfer_function"
num = [2.0]
den = [5.0, 1.0]
delay = 0.4
dt = 0.1
input_limits = [-10.0, 10.0]
[task]
steps = [0.2, 3.0]
duration = 30.0
[design]
held_out = 20
budget = 200
[sweep]
cases = 20
grid = { timing.drop = [0, 0.01] }
[controllers.pid]
tune = "PID"
"""


@pytest.fixture
def log():
    u = np.repeat(np.random.default_rng(0).uniform(-1, 1, 40), 10)
    return pd.DataFrame({"time (s)": np.arange(400) / 10, "u": u, "y": lfilter([0, 0.2], [1, -0.8], u)})


def test_the_command_line(cli):
    assert cli("--version")[:2] == (0, f"fuzzyctl {fz.__version__}\n")
    assert "--out" in cli("run", "--help")[1] and "--input" in cli("identify", "--help")[1]
    assert cli("identify", "log.csv")[0] == cli("run", "--seed", "x")[0] == 2


@pytest.mark.slow
def test_a_tuned_pid_with_margins_and_a_sweep(cli):
    assert cli("run", "job.toml", text=SCENARIO)[0] == 0
    assert json.loads(Path("out/results.json").read_text())["controllers"]["pid"]["margins"]["least_disk"] > 0
    assert cli("sweep", "job.toml", "out/controllers/pid.json", "--jobs", "2")[0] == 0


@pytest.mark.slow
def test_a_sweep_on_dask(cli):
    from distributed import LocalCluster

    fz.save(PID(2.0, 0.4, dt=0.1), "pid.json")
    with LocalCluster(n_workers=1, threads_per_worker=1, processes=False, dashboard_address=None) as cluster:
        assert cli("sweep", "job.toml", "pid.json", "--cluster", cluster.scheduler_address, text=SCENARIO)[0] == 0


def test_python_control_has_disk_margins():

    assert control.disk_margins(control.tf([1], [1, 1, 0]), np.logspace(-2, 2, 200))[0] > 0


def test_logs(cli, log):
    log.to_excel("log.xlsx", index=False)
    savemat("log.mat", {"u": log["u"].to_numpy(), "y": log["y"].to_numpy()})
    log.assign(température=20.5).to_csv("log.csv", index=False, sep=";", decimal=",", encoding="cp1252")
    for name in ("log.xlsx", "log.mat", "log.csv"):
        np.testing.assert_allclose(read_log(name)["y"], log["y"], atol=1e-12)
    assert cli("identify", "log.csv", "--input", "u", "--output", "y", "--max-rules", "2")[0] == 0
    assert fz.load("out/model.json").dt == pytest.approx(0.1)


def test_parquet_and_tdms(tmp_path, log):
    from nptdms import ChannelObject, TdmsWriter

    log.to_parquet(tmp_path / "log.parquet")
    with TdmsWriter(tmp_path / "log.tdms") as writer:
        writer.write_segment([ChannelObject("run", name, values.to_numpy()) for name, values in log.items()])
    for name in ("log.parquet", "log.tdms"):
        pd.testing.assert_frame_equal(read_log(tmp_path / name), log)


def test_clustering():
    centres = FCM(n_clusters=2, random_state=0).fit([[0.0], [0.0], [1.0], [1.0]]).cluster_centers_
    np.testing.assert_allclose(np.sort(centres.ravel()), [0, 1], atol=1e-3)


@pytest.mark.filterwarnings("ignore:the rules alone are not the controller")
def test_saved_files(cli):
    controller = PDFLC(0.002, 0.012, 3.0, dt=0.00025, limits=(-3, 3))
    fz.save(controller, "law.json")
    assert fz.load("law.json") == controller
    assert cli("export", "law.json", "law.c")[0] == cli("export", "law.json", "rules.json", "--rules-only")[0] == 0
    with pytest.warns(fz.errors.ExportWarning, match="do not clamp"):
        fz.save(controller.system, "rules.fcl")
    assert cli("eval", "rules.fcl", "0.1", "0")[0] == 0
    assert cli("eval", "law.json", "-1", "0")[0] == 0
    assert cli("plot", "rules.json")[1] == cli("plot", "rules.json")[1] == "Wrote rules.png\n"


def test_the_explorers_server(tmp_path):
    with exploring(FAN, tmp_path) as client:
        view = client.ask("rules", viewpoint={"point": [17, 60], "up": 1})
        assert view["outputs"][0]["value"] == pytest.approx(fz.load(FAN)([17, 60]))
        assert client.request("GET", "/")[0] == 200
        assert client.request("GET", "/", None, {"Host": "other.example"})[0] == 400


def test_a_search_in_single_precision_on_a_long_table():
    x = np.linspace(-2, 2, 40)

    class Valve(fz.Plant):
        n_states = 1

        def step(self, state, u):
            return [0.8 * state[0] + 0.2 * np.interp(u[0], x, np.tanh(x))]

        def output(self, state):
            return state[0]

    plant, task = Valve(dt=0.1, input_limits=(-2, 2)), fz.Task(steps=(0.1, 0.5), duration=5)
    assert fz.evaluate(plant, fz.tune(plant, PID, task, budget=300).controller, task, n_cases=20).all_settled


def test_a_proof():
    task = fz.Task(steps=(1, 2), gain=(0.9, 1.1), duration=20)
    assert fz.prove(control.tf(2, [5, 1]), PID(2.0, 0.4, dt=0.1), task).status == "proved"
