import json
import os
import signal
from functools import partial
from pathlib import Path

import pytest

import fuzzyctl as fz
from fuzzyctl.scenario import run_scenario

FIXED = """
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

[controllers.mine]
type = "PID"
kp = 2.0
ki = 0.4
"""


@pytest.fixture
def cli(cli):
    return partial(cli, "run")


def snapshot(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def test_lists_scenarios(cli):
    status, out, _ = cli()
    assert status == 0 and "hdd_servo" in out


def test_runs_a_file_and_keeps_users_text_as_text(cli):
    text = 'title = "<script>x</script> [/b]"\nunits = { output = "$\\\\frac$ <b>" }\n' + FIXED.replace("kp", "Kp")
    status, out, _ = cli("job.toml", text="\N{BYTE ORDER MARK}" + text)
    assert status == 0 and out.startswith("Pass. mine settles in all 20 held-out cases")
    page = Path("out/report.html").read_text(encoding="utf-8")
    assert "<script>" not in page and "&lt;script&gt;" in page and "<b>" not in page
    assert fz.load("out/controllers/mine.json").limits == (-10, 10)


def test_a_controller_that_fails_is_not_a_success(cli):
    status, out, _ = cli("job.toml", text=FIXED.replace("ki = 0.4", "ki = 0.0"))
    assert status == 1 and "Do not use mine" in out
    assert json.loads(Path("out/results.json").read_text())["passed"] is False


def test_another_scenario_does_not_overwrite_the_default_folder(cli):
    cli("job.toml", text=FIXED)
    before = snapshot("out")
    Path("other.toml").write_text(FIXED.replace("kp = 2.0", "kp = 1.5"))
    assert "other" in cli("other.toml")[1].splitlines()[-1]
    assert before.items() < snapshot("out").items()


def test_an_interrupt_leaves_earlier_results_whole(cli, monkeypatch):
    cli("job.toml", text=FIXED)
    before = snapshot("out")
    monkeypatch.setattr(os, "fsync", lambda descriptor: signal.raise_signal(signal.SIGINT))
    assert cli("job.toml", text=FIXED.replace("kp = 2.0", "kp = 1.5"))[0] == 130
    assert snapshot("out") == before


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("duration", "duraton", "[task]: unknown key 'duraton'. Did you mean 'duration'?"),
        ("[task]", "[tsak]", "unknown key 'tsak'"),
        ("dt = 0.1", "dt = 0", "[plant]: dt must be greater than 0"),
        ("dt = 0.1", "dt = 0,1", "line 7"),
        ("dt = 0.1", "", "[plant]: dt is missing"),
        ("[2.0]", "[nan]", "num has NaN"),
        ("[2.0]", "[0.0]", "num needs a coefficient"),
        ("[2.0]", "[1, 2, 3]", "improper"),
        ("30.0", "3e9", "too large"),
        ("30.0", "0.3", "does not respond"),
        ('"transfer_function"', '"transfer"', "Did you mean 'transfer_function'"),
        ("kp = 2.0", "kp = 2.0\ndt = 0.2", "[controllers.mine]: mismatched sample times"),
        ("controllers.mine", 'controllers."../x"', "becomes a file name"),
        ("ki = 0.4", 'ki = 0.4\n[controllers.b]\ndistill = "c"', "unknown teacher 'c'"),
        ("ki = 0.4", 'ki = 0.4\n[controllers.b]\nfile = "no.json"', "no.json: cannot read it"),
    ],
)
def test_bad_files(cli, old, new, message):
    status, out, err = cli("job.toml", text=FIXED.replace(old, new))
    assert (status, out) == (2, "") and err.startswith("error: job.toml: ") and message in err
    assert len(err.splitlines()) == 1 and not Path("out").exists()


def test_bad_arguments_stop_before_any_work(cli):
    assert "Did you mean 'hdd_servo'" in cli("hdd_srevo")[2]
    assert "seed must be a whole number" in cli("hdd_servo", "--seed", "-1")[2]
    Path("taken").touch()
    with pytest.raises(fz.FuzzyctlError, match="cannot write to taken"):
        run_scenario("hdd_servo", "taken/out", stage=pytest.fail)
