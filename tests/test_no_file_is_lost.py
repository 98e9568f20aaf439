"""No command replaces an input or a file of the user's, leaves a mixture, or throws its results away."""

import errno
import json
import os
import signal
import subprocess
import sys
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from conftest import ROOT, link
from filelock import FileLock, Timeout
from matplotlib.figure import Figure
from scipy.signal import lfilter
from test_scenario import FIXED

import fuzzyctl as fz
from fuzzyctl.controllers import PID
from fuzzyctl.report.page import Page
from fuzzyctl.scenario import Outcome, run_scenario
from fuzzyctl.scenario._job import Job, silent
from fuzzyctl.scenario._run import deliver
from fuzzyctl.scenario.commands import sweep_scenario

pytestmark = pytest.mark.usefixtures("blank_pictures")

PATIENCE = 120  # seconds, after which a test has hung
LAW = PID(2.0, 0.4, dt=0.1)
STREAM = """
[[experiments]]
title = "A"
plant = { type = "JuangLin" }
inputs = ["y(k)", "u(k)"]
target = "y(k+1)"
"""
ROWS = '{ name = "rows", samples = 100, signal = [{ type = "sine", period = 20 }] }'
OTHER_KINDS = {
    "models/2_linear.json": f'kind = "identification"{STREAM}parts = [{ROWS}]\nsnr = [20, 30]',
    "models/1_gsetsk.json": f'kind = "evolving"{STREAM}last = "y(k)"\nstream = {ROWS}\nwindows = [[50, 100]]',
}
IDENTIFY = "--input", "u", "--output", "y", "--max-rules", "1"


@pytest.fixture(autouse=True)
def workplace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("job.toml").write_text(FIXED)
    fz.save(LAW, "law.json")


def put(name, text="mine"):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text)


def put_log(name):
    u = np.repeat(np.random.default_rng(0).uniform(-1, 1, 40), 10)
    put(name, pd.DataFrame({"t": np.arange(400) / 10, "r": u, "u": u, "y": lfilter([0, 0.2], [1, -0.8], u)}).to_csv())


def contents(folder):
    """The files that a user sees in a folder, by relative path."""
    paths = (path for path in Path(folder).rglob("[!.]*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


def outcome(mark, *controllers):
    models = {f"controllers/{name}.json": LAW for name in controllers}
    return Outcome(Page(mark, [mark], []), {}, mark.encode(), models)


def write(mark, *controllers, out="out", name="job"):
    """Deliver results that need no work."""
    return deliver(Job(name, Path(), 0, None, silent), out, lambda job: outcome(mark, *controllers))[1]


def before_rename(monkeypatch, action):
    rename = os.replace

    def replace(source, target):
        action(Path(source), Path(target))
        rename(source, target)

    monkeypatch.setattr(os, "replace", replace)


def kept_folder(error):
    return Path(str(error.value).rpartition("kept in ")[2])


@pytest.mark.parametrize("name", ["report.html", "results.json", "traces.csv", "controllers/mine.json", "controllers"])
def test_a_users_file_is_refused_before_the_work_or_passed_by(name):
    put(f"out/{name}")
    with pytest.raises(fz.FuzzyctlError, match=f"{Path(name).name}.*--out"):
        run_scenario("job.toml", "out", stage=pytest.fail)
    assert run_scenario("job.toml")[1] == run_scenario("job.toml")[1] == Path("out/job")
    assert Path("out", name).read_text() == "mine"


@pytest.mark.parametrize(
    ("command", "name"),
    [
        (("identify", "log.csv", *IDENTIFY), "model.json"),
        (("distill", "log.csv"), "controllers/distilled.json"),
        (("sweep", "job.toml", "law.json"), "report.html"),
        (("sweep", "job.toml", "law.json"), "checkpoint.jsonl"),
    ],
)
def test_every_command_spares_a_users_file(cli, command, name):
    put_log("log.csv")
    put(f"lab/{name}", "")
    status, _, err = cli(*command, "--out", "lab")
    assert status == 2 and err.startswith("error: ") and Path(name).name in err
    assert contents("lab") == {name: b""}


@pytest.mark.parametrize("spelling", ["lab/traces.csv", "lab/../lab/traces.csv", "link.csv"])
def test_a_log_is_not_replaced_even_if_fuzzyctl_wrote_it(cli, spelling):
    put_log("log.csv")
    write(Path("log.csv").read_text(), out="lab")
    if spelling == "link.csv":
        link(spelling, "lab/traces.csv")
    before = contents("lab")
    status, _, err = cli("identify", spelling, *IDENTIFY, "--out", "lab")
    assert status == 2 and "an input of this command" in err and contents("lab") == before


def test_a_controller_that_a_scenario_reads_is_not_replaced():
    run_scenario("job.toml")
    before = contents("out")
    put("job.toml", FIXED.partition('type = "PID"')[0] + 'file = "out/controllers/mine.json"')
    with pytest.raises(fz.FuzzyctlError, match="an input of this command"):
        run_scenario("job.toml", "out", stage=pytest.fail)
    assert run_scenario("job.toml")[1] == Path("out/job") and before.items() < contents("out").items()


def test_an_edited_result_is_the_users():
    write("old")
    put("out/traces.csv")
    with pytest.raises(fz.FuzzyctlError, match=r"traces\.csv.*edited"):
        write("new")
    assert write("new", out=None) == Path("out/job") and Path("out/traces.csv").read_text() == "mine"


def test_a_file_that_appears_during_the_work_is_spared_and_so_are_the_results():
    def work(job):
        put("out/report.html")
        return outcome("new")

    with pytest.raises(fz.FuzzyctlError, match=r"report\.html") as error:
        deliver(Job("job", Path(), 0, None, silent), "out", work)
    assert Path("out/report.html").read_text() == "mine" and contents(kept_folder(error))["traces.csv"] == b"new"


def test_only_our_own_unedited_and_unread_controllers_are_cleared_away():
    write("old", "stale", "edited", "read")
    put("out/controllers/edited.json")
    fz.save(LAW, "out/controllers/saved.json")
    put("job.toml", FIXED + '[controllers.again]\nfile = "out/controllers/read.json"')
    run_scenario("job.toml", "out")
    assert {Path(name).stem for name in contents("out/controllers")} == {"mine", "again", "edited", "read", "saved"}


def test_a_sweep_into_the_folder_of_a_run_keeps_its_controllers(cli):
    write("old", "a", "b")
    for _ in range(2):
        assert cli("sweep", "job.toml", "out/controllers/a.json", "--cases", "5", "--out", "out")[0] == 0
        assert set(contents("out/controllers")) == {"a.json", "b.json"}
    write("new", "a")
    assert set(contents("out/controllers")) == {"a.json"}


def test_scenarios_of_one_name_in_two_folders_both_keep_their_results():
    put("a/job.toml", FIXED)
    put("b/job.toml", FIXED)
    folders = [run_scenario(f"{place}/job.toml")[1] for place in "abab"]
    assert folders == [Path("out"), Path("out/job")] * 2


def test_results_without_a_manifest_are_the_users():
    write("old", "mine", "second")
    Path("out/.fuzzyctl.json").unlink()
    before = contents("out")
    with pytest.raises(fz.FuzzyctlError, match=r"report\.html would be replaced"):
        run_scenario("job.toml", "out", stage=pytest.fail)
    assert run_scenario("job.toml")[1] == Path("out/job") and before.items() < contents("out").items()


@pytest.mark.parametrize("model", OTHER_KINDS)
def test_the_models_of_other_kinds_of_scenario(model):
    put("job.toml", OTHER_KINDS[model])
    run_scenario("job.toml", "out")
    run_scenario("job.toml", "out")
    put(f"out/{model}")
    with pytest.raises(fz.FuzzyctlError, match=Path(model).name):
        run_scenario("job.toml", "out", stage=pytest.fail)


def test_a_header_is_replaced_only_if_it_is_ours_and_unedited(cli):
    assert cli("export", "law.json", "drive.c")[0] == 0
    ours = Path("drive.h").read_text()
    without_checksum = "".join(line for line in ours.splitlines(keepends=True) if "Checksum" not in line)
    for text in (ours, ours.replace("\n", "\r\n"), without_checksum):
        Path("drive.h").write_bytes(text.encode())
        assert cli("export", "law.json", "drive.c")[0] == 0
    Path("drive.c").unlink()
    for text in ("", "/* calls code generated by fuzzyctl */", ours.replace("int status;", "int status, mine;")):
        put("drive.h", text)
        with pytest.raises(fz.FuzzyctlError, match=r"drive\.h would be replaced"):
            fz.save(LAW, "drive.c")
        assert Path("drive.h").read_text() == text
    assert sorted(path.name for path in Path().iterdir()) == ["drive.h", "job.toml", "law.json"]


def test_plot_passes_by_a_users_picture_and_replaces_its_own(cli):
    Figure().savefig("law.png")
    before = Path("law.png").read_bytes()
    assert cli("plot", "law.json")[1] == cli("plot", "law.json")[1] == "Wrote law-2.png\n"
    assert Path("law.png").read_bytes() == before


def test_plot_and_new_respect_links(cli):
    Path("law.json").rename("law.svg")
    link("law.json", "law.svg")
    assert cli("plot", "law.json", "--out", "law.svg")[0] == 2 and fz.load("law.json") == LAW
    link("scenario.toml", "unmounted.toml")
    assert cli("new")[0] == 2 and Path("scenario.toml").is_symlink()


def test_scenarios_started_together_each_get_a_folder():
    names = list("abcd")
    all_working = threading.Barrier(len(names), timeout=PATIENCE)

    def work(job):
        all_working.wait()
        return outcome(job.name, job.name)

    with ThreadPoolExecutor(len(names)) as pool:
        done = list(pool.map(lambda name: deliver(Job(name, Path(), 0, None, silent), None, work), names))
    assert [(folder / "traces.csv").read_text() for _, folder in done] == names


def in_another_process(code):
    prelude = "import os; from test_no_file_is_lost import *\n"
    paths = os.pathsep.join([str(ROOT), str(ROOT / "tests")])
    return subprocess.Popen([sys.executable, "-c", prelude + code], env=os.environ | {"PYTHONPATH": paths})


@pytest.mark.slow
def test_processes_that_write_to_one_folder_leave_no_mixture():
    writers = [in_another_process(f"for _ in range(40): write({name!r}, {name!r})") for name in "ab"]
    assert [writer.wait(PATIENCE) for writer in writers] == [0, 0]
    files = contents("out")
    last = files["traces.csv"].decode()
    assert set(contents("out/controllers")) == {f"{last}.json"}
    assert json.loads(files["results.json"])["verdict"] == [last]


def test_earlier_results_are_read_only_under_the_lock(monkeypatch):
    """On Windows, a file that one command is reading cannot be replaced by another."""
    read_bytes = Path.read_bytes
    read = []

    def read_if_locked(path):
        if path.parts[0] == "out":
            with ThreadPoolExecutor(1) as pool:
                rival = pool.submit(FileLock("out/.fuzzyctl.lock").acquire, blocking=False)
            assert isinstance(rival.exception(), Timeout)
            read.append(path.name)
        return read_bytes(path)

    write("old", "a")
    Path("out/.fuzzyctl.lock").unlink(missing_ok=True)  # as on Windows
    monkeypatch.setattr(Path, "read_bytes", read_if_locked)
    write("new", "a")
    assert "traces.csv" in read


def test_exports_to_one_name_leave_a_matching_pair(monkeypatch):
    rival = threading.Thread(target=fz.save, args=(LAW, "drive.c"), kwargs={"precision": "float"})

    def let_the_rival_in(source, target):
        if target.name == "drive.c" and rival.ident is None:
            rival.start()
            rival.join(2)  # It finishes here only if nothing holds it back.

    before_rename(monkeypatch, let_the_rival_in)
    fz.save(LAW, "drive.c")
    rival.join(PATIENCE)
    assert "float r" in Path("drive.h").read_text() and "typedef float real" in Path("drive.c").read_text()


def test_two_sweeps_do_not_share_a_checkpoint():
    def sweep(out, stage=silent):
        return sweep_scenario("job.toml", Path("law.json"), out, stage, seed=0, cases=5)[1]

    def start_another(label):
        with ThreadPoolExecutor(1) as pool:
            assert pool.submit(sweep, None).result(PATIENCE) == Path("out/sweep-job-law-2")
            assert "another sweep" in str(pool.submit(sweep, Path("out/sweep-job-law")).exception(PATIENCE))
        return silent(label)

    assert sweep(None, start_another) == Path("out/sweep-job-law")


@pytest.mark.parametrize("held", ["report.html", "traces.csv", "a.json"])
@pytest.mark.parametrize("refuses_to_move", [True, False])
def test_a_file_held_open_loses_neither_the_old_results_nor_the_new(monkeypatch, held, refuses_to_move):
    def refuse(source, target):
        if target.name == held or (refuses_to_move and source.name == held):
            raise PermissionError(errno.EACCES, "in use")

    write("old", "a", "stale")
    before = contents("out")
    before_rename(monkeypatch, refuse)
    with pytest.raises(fz.FuzzyctlError, match=f"{held}: in use") as error:
        write("new", "a", "b")
    kept = kept_folder(error).rename("kept")
    assert contents("out") == before
    assert contents(kept)["traces.csv"] == b"new" and set(contents(kept / "controllers")) == {"a.json", "b.json"}


def test_a_full_disk_sends_the_new_files_to_the_temporary_folder(monkeypatch, tmp_path_factory):
    elsewhere, open_file = tmp_path_factory.mktemp("another_disk"), Path.open

    def open_on_a_full_disk(path, mode="r", *arguments, **options):
        if "r" not in mode and not path.is_relative_to(elsewhere):
            raise OSError(errno.ENOSPC, "No space left on device")
        return open_file(path, mode, *arguments, **options)

    write("old")
    before = contents(".")
    monkeypatch.setattr(tempfile, "tempdir", str(elsewhere))
    monkeypatch.setattr(Path, "open", open_on_a_full_disk)
    with pytest.raises(fz.FuzzyctlError, match="No space") as error:
        write("new")
    assert contents(kept_folder(error))["traces.csv"] == b"new"
    with pytest.raises(fz.FuzzyctlError, match="No space") as error:
        fz.save(LAW.replace(kp=9.0), "law.json")
    assert fz.load(kept_folder(error) / "law.json").kp == 9 and contents(".") == before


@pytest.mark.parametrize("renames", range(1, 13))
def test_ctrl_c_at_any_rename_leaves_the_earlier_results(monkeypatch, renames):
    count = iter(range(1, 100))

    def interrupt(source, target):
        if next(count) == renames:
            raise KeyboardInterrupt

    write("old", "a", "stale")
    before = {path: path.read_bytes() for path in Path("out").rglob("*.*")}
    before_rename(monkeypatch, interrupt)
    with pytest.raises(KeyboardInterrupt):
        write("new", "a", "b")
    assert {path: path.read_bytes() for path in Path("out").rglob("*.*")} == before


def test_a_killed_writer_leaves_no_mixture_and_can_run_again():
    write("old")
    die = "lambda source, target: target.name == 'traces.csv' and os._exit(9)"
    assert in_another_process(f"before_rename(pytest.MonkeyPatch(), {die}); write('new')").wait(PATIENCE) == 9
    assert "traces.csv" not in contents("out") and next(Path("out").glob(".traces.csv.*.old")).read_text() == "old"
    assert contents(write("again"))["traces.csv"] == b"again"


def test_writing_leaves_the_signal_handlers_alone(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(signal, "signal", lambda *arguments: pytest.fail("a handler was set"))
        fz.save(LAW, "drive.c")
        write("new")
