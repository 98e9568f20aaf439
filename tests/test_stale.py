"""No result outlives the code that gave it."""

import os
import subprocess
import sys

import pytest
from conftest import ROOT

import fuzzyctl as fz
from fuzzyctl.controllers import PID

PLANT = """
import dataclasses, fuzzyctl, lag_settings
from lag_settings import GAIN

@dataclasses.dataclass(frozen=True)
class Lag(fuzzyctl.Plant):
    n_states = 1
    def step(self, x, u): return lag_settings.POLE * x + GAIN * u
    def output(self, x): return x[0]
"""
SETTINGS = "POLE = 0.5\nGAIN = 1.0\n"
SWEEP = """
import fuzzyctl as fz, lag
from fuzzyctl.controllers import PID
task = fz.Task(steps=(1, 2), duration=60)
try:
    print(fz.sweep(lag.Lag(dt=1), PID(0.2, 0.2, dt=1), task, cases=9, checkpoint="c").passed)
except fz.FuzzyctlError as error:
    print(error)
"""


def python(code, folder):
    env = os.environ | {"PYTHONPATH": str(ROOT), "PYTHONDONTWRITEBYTECODE": "1"}
    run = subprocess.run([sys.executable, "-c", code], cwd=folder, env=env, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    return run.stdout.strip()


def test_a_kernel_follows_a_constant_in_another_file(tmp_path):
    (tmp_path / "kernel.py").write_text(
        "import settings\nfrom fuzzyctl.loop import compiled\nfrom settings import A\n"
        "@compiled\ndef f():\n    return A[0] + settings.B\n"
    )
    for a, b in ((1, 10), (2, 10), (2, 20)):
        (tmp_path / "settings.py").write_text(f"A = ({a},)\nB = {b}\n")
        assert python("import kernel; print(kernel.f())", tmp_path) == str(a + b)


@pytest.mark.slow
def test_a_checkpoint_follows_the_plants_code_and_what_it_imports(tmp_path):
    def sweep(plant, settings):
        (tmp_path / "lag.py").write_text(plant)
        (tmp_path / "lag_settings.py").write_text(settings)
        return python(SWEEP, tmp_path)

    assert sweep(PLANT, SETTINGS) == sweep("# A remark changes nothing.\n" + PLANT, SETTINGS) == "9"
    assert "has changed" in sweep(PLANT.replace("* u", "* u / 2"), SETTINGS)
    assert "has changed" in sweep(PLANT, SETTINGS.replace("0.5", "0.6"))
    assert "has changed" in sweep(PLANT, SETTINGS.replace("1.0", "1.1"))


def test_workers_with_other_code_are_refused(tmp_path, monkeypatch):
    from distributed import Client, LocalCluster

    (tmp_path / "cluster_lag.py").write_text(PLANT)
    (tmp_path / "lag_settings.py").write_text(SETTINGS)
    monkeypatch.syspath_prepend(tmp_path)
    from cluster_lag import Lag

    def sweep(seed):
        task = fz.Task(steps=(1, 2), duration=60)
        return fz.sweep(Lag(dt=1), PID(0.2, 0.2, dt=1), task, cases=9, seed=seed, cluster=cluster.scheduler_address)

    local = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with LocalCluster(n_workers=1, threads_per_worker=1, **local) as cluster, Client(cluster) as client:
        assert sweep(0).passed == 9
        client.run(lambda: setattr(sys.modules["lag_settings"], "POLE", 0.9))
        with pytest.raises(fz.FuzzyctlError, match="other code for the plant"):
            sweep(1)
        client.run(lambda: setattr(sys.modules["fuzzyctl"], "__version__", "0.0.9"))
        with pytest.raises(fz.FuzzyctlError, match=r"has fuzzyctl 0\.0\.9"):
            sweep(2)
