import json
import os
import signal
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import binomtest

import fuzzyctl as fz
from fuzzyctl.analysis import Spec
from fuzzyctl.controllers import PID
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.plants import HDDServo

LAW = PID(dt=2.5e-4, kp=0.05, kd=6e-5, limits=(-3, 3))
TASK = fz.Task(steps=(0.5, 500), gain=(0.9, 1.1), duration=0.02)
PLAIN = {"cases": 30_000, "uniform": {"gain": (0.5, 4)}, "spec": Spec(settling_time=0.005, overshoot=25)}
TIMED = {"cases": 200, "grid": {"timing.drop": [0, 0.1, 0.5]}}


def run(how, **more):
    return fz.sweep(HDDServo(), LAW, TASK, **how, **more)


def test_the_counts_are_those_of_replaying_every_case():
    result = run(PLAIN | {"cases": 300})
    metrics = [result.replay(i).metrics() for i in range(300)]
    assert 0 < result.passed == sum(m.settling_time <= 0.005 + 1e-12 and m.overshoot <= 25 for m in metrics) < 300
    assert (result.settled, result.diverged) == (sum(m.settled for m in metrics), sum(m.diverged for m in metrics))
    assert result.interval == pytest.approx(tuple(binomtest(result.passed, 300).proportion_ci()))
    assert not metrics[result.worst[0]["index"]].settled


def test_a_diverging_case_is_a_recorded_failure():
    result = fz.sweep(HDDServo(), PID(dt=2.5e-4, kp=-1), TASK, cases=50)
    assert (result.passed, result.settled) == (0, 0)
    assert result.diverged > 0


@pytest.mark.slow
def test_a_killed_process_loses_and_repeats_no_case():
    from joblib.externals.loky import get_reusable_executor

    killed = []

    def kill(share):
        if not killed:
            killed.append(next(iter(get_reusable_executor(reuse=True)._processes)))
            os.kill(killed[0], signal.SIGKILL)

    assert run(TIMED, jobs=2, progress=kill) == run(TIMED, jobs=1)
    assert killed


@pytest.mark.slow
def test_one_core_two_cores_and_dask_agree_though_a_worker_is_killed():
    from distributed import Client, LocalCluster

    alone = run(PLAIN, jobs=1)
    assert run(PLAIN, jobs=2) == alone
    local = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with LocalCluster(n_workers=2, threads_per_worker=1, **local) as cluster, Client(cluster) as client:
        victims = list(client.run(os.getpid).values())[:1]

        def kill(share):
            if victims:
                os.kill(victims.pop(), signal.SIGKILL)

        assert run(PLAIN, cluster=cluster.scheduler_address, progress=kill) == alone
    assert not victims


@pytest.mark.filterwarnings("ignore:.*tasks")
def test_an_interrupted_sweep_resumes(tmp_path):
    def interrupt(share):
        if share > 0.4:
            raise KeyboardInterrupt

    file = tmp_path / "checkpoint"
    with pytest.raises(KeyboardInterrupt):
        run(PLAIN, checkpoint=file, progress=interrupt)
    file.write_bytes(file.read_bytes() + b'{"chunk": 7, "cou')
    assert run(PLAIN, checkpoint=file) == run(PLAIN)
    assert sorted(json.loads(line)["chunk"] for line in file.read_text().splitlines()[1:]) == list(range(8))
    with pytest.raises(FuzzyctlError, match="not a checkpoint of this sweep"):
        run(PLAIN, checkpoint=file, seed=1)


SCENARIO = """
[plant]
type = "transfer_function"
num = [1]
den = [1, 1]
dt = 0.1
input_limits = [-5, 5]
[task]
steps = [0.5, 1]
duration = 8
margin = 0.4
[[task.variants]]
type = "transfer_function"
num = [1]
den = [2, 1]
dt = 0.1
input_limits = [-5, 5]
[timing]
jitter = 0.01
drop = 0.05
[design]
budget = 1500
held_out = 30
reference_filter = true
[step]
size = 1
table = [0.5]
[following]
duration = 20
runout = [[0.1, 0.1]]
[sweep]
cases = 20
grid = { timing.drop = [0, 0.1] }
[controllers.pid]
tune = "PID"
"""


@pytest.mark.slow
def test_a_scenario_with_faults_and_the_sweep_command(cli):
    assert cli("run", "job.toml", text=SCENARIO)[0] == 0
    pid = json.loads(Path("out/results.json").read_text())["controllers"]["pid"]
    assert pid["margins"]["least_disk"] > 0.39
    assert (pid["by_step"][0]["settled"], len(pid["following_rms"]), pid["sweep"]["cases"]) == (4, 2, 40)
    assert "Proved, but only locally" in Path("out/report.html").read_text(encoding="utf-8")
    command = "sweep", "job.toml", "out/controllers/pid.json"
    assert cli(*command, "--jobs", "1", "--out", "swept")[0] == 0
    assert json.loads(Path("swept/results.json").read_text())["sweep"] == pid["sweep"]
    assert not Path("swept/checkpoint.jsonl").exists()
    worst = pid["sweep"]["worst"][0]
    rows = np.loadtxt(cli(*command, "--replay", str(worst["index"]))[1].splitlines()[1:], delimiter=",")
    assert 100 * max(rows[:, 3].max() / worst["step"] - 1, rows[:, 3].min() / worst["step"] - 1, 0) == pytest.approx(
        worst["overshoot"]
    )


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("jitter = 0.01", "jiter = 0.01", "jitter"),
        ("jitter = 0.01", "jitter = 0.06", "less than half"),
        ("timing.drop = [0, 0.1]", "timing.drop = [0, 1]", "[sweep]"),
        ("timing.drop = [0, 0.1]", "plant.mass = [1]", "plant.mass"),
        ("[[0.1, 0.1]]", "[0.1]", "[following]"),
    ],
)
def test_bad_tables_are_refused_before_any_work(cli, old, new, message):
    status, _, error = cli("run", "job.toml", text=SCENARIO.replace(old, new))
    assert status == 2
    assert message in error


def test_other_processes_can_sweep_a_plant_from_the_users_own_module(cli):
    Path("swept_lag.py").write_text(
        "import dataclasses, fuzzyctl\n"
        "@dataclasses.dataclass(frozen=True)\n"
        "class Lag(fuzzyctl.Plant):\n"
        "    pole: float = 0.5\n"
        "    n_states = 1\n"
        "    def step(self, x, u): return self.pole * x + u\n"
        "    def output(self, x): return x[0]\n"
    )
    fz.save(PID(dt=1, kp=0.2, ki=0.2), "pi.json")
    text = '[plant]\ntype = "swept_lag:Lag"\ndt = 1\n[task]\nsteps = [1, 2]\nduration = 60\n'
    text += "[sweep]\ncases = 150\nuniform = { plant.pole = [0.3, 0.6] }"
    status, out, _ = cli("sweep", "job.toml", "pi.json", "--jobs", "2", text=text)
    assert status == 0
    assert "150 of 150" in out
