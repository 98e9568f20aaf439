"""A forked copy of the process only saves time: results, errors and warnings are those of working without it."""

import os
import signal
import sys
import threading
import time
import warnings
from pathlib import Path

import pytest

from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.loop import aside as module
from fuzzyctl.loop.aside import Aside, forking_allowed, is_copy
from fuzzyctl.scenario import run_scenario

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux gets a copy")


@pytest.fixture(autouse=True)
def two_cores_and_a_warm_cache(monkeypatch):
    monkeypatch.setenv("FUZZYCTL_THREADS", "2")
    monkeypatch.setattr(module, "has_compiled", lambda: False)


def results(*jobs, **settings):
    with forking_allowed(), Aside(**settings) as aside:
        later = [aside.later(job) for job in jobs]
        assert aside.start()
        return [result() for result in later]


def test_results_come_from_the_copy_and_hold_our_own_shared_objects():
    lock = threading.Lock()  # It cannot be pickled.
    first, second = results(os.getpid, lambda: (lock, is_copy(), bytes(3_000_000)), shared=[lock])
    assert first != os.getpid() and not is_copy()
    assert second == (lock, True, bytes(3_000_000))


def test_a_result_does_not_wait_for_later_jobs_and_the_copy_ends_with_the_block():
    with forking_allowed(), Aside() as aside:
        process = aside.later(os.getpid)
        aside.later(lambda: time.sleep(3600))
        aside.start()
        assert Path(f"/proc/{process()}").exists() and process() != os.getpid()
    assert not Path(f"/proc/{process()}").exists()


def killed():
    if is_copy():
        os.kill(os.getpid(), signal.SIGKILL)
    return os.getpid()


class NeverRebuilt(int):
    def __reduce__(self):
        return int, ("no number",)


@pytest.mark.parametrize(
    "job", [killed, lambda: NeverRebuilt(os.getpid()), lambda: type("Own", (int,), {})(os.getpid())]
)
def test_a_job_that_the_copy_cannot_hand_back_is_done_here(job):
    earlier, own = results(os.getpid, job)
    assert earlier != own == os.getpid()


def test_an_error_is_raised_here():
    def job():
        raise FuzzyctlError(f"in process {os.getpid()}")

    with pytest.raises(FuzzyctlError, match=f"in process {os.getpid()}$"):
        results(job)


def test_warnings_and_text_show_once(capfd):
    with pytest.warns(UserWarning, match="careful") as warned:
        results(lambda: warnings.warn("careful", stacklevel=1))
    results(lambda: print("hello"))
    assert len(warned) == 1 and capfd.readouterr() == ("hello\n", "")


def test_a_change_of_the_state_in_either_process_voids_the_copys_results():
    state = []
    assert results(lambda: state.append(1) or os.getpid(), os.getpid, state=lambda: len(state)) == [os.getpid()] * 2
    assert state == [1]
    with forking_allowed(), Aside(state=lambda: len(state)) as aside:
        size = aside.later(lambda: len(state))
        aside.start()
        state.append(2)
        assert size() == 2


def test_there_is_no_copy_unasked_on_one_core_or_with_an_empty_cache(monkeypatch):
    def starts():
        with Aside() as aside:
            return aside.start()

    assert not starts()
    with forking_allowed():
        assert starts()
        monkeypatch.setenv("FUZZYCTL_THREADS", "1")
        assert not starts()
        monkeypatch.setenv("FUZZYCTL_THREADS", "2")
        monkeypatch.setattr(module, "has_compiled", lambda: True)
        assert not starts()


SCENARIO = """
[plant]
type = "Tank"
dt = 3.0
rate_limits = [-20.0, 20.0]

[task]
setpoints = [0.4, 0.6]
steps = [0.05, 0.1]
noise = 0.0005
duration = 300.0
disturbances = { outflow = { range = [0.0038, 0.0042], measured = true } }

[step]
size = 0.1

[design]
budget = 600
held_out = 30
"""


def test_a_scenario_writes_the_same_files_on_one_core_and_on_two(tmp_path, monkeypatch):
    def run(cores):
        stages = []
        monkeypatch.setenv("FUZZYCTL_THREADS", cores)
        with forking_allowed():
            _, out = run_scenario(
                tmp_path / "job.toml", tmp_path / cores, stage=lambda name: stages.append(name) or abs
            )
        return stages, {path.name: path.read_bytes() for path in out.rglob("*.*")}

    (tmp_path / "job.toml").write_text(SCENARIO)
    alone, files = run("1")
    shared, same_files = run("2")
    assert files == same_files and {"pid_tuned.json", "distilled.json", "report.html"} <= files.keys()
    assert set(alone) - set(shared) >= {"pid_tuned", "linear_tuned", "linear, this step"}
