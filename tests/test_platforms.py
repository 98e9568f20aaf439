"""Windows' code pages and access rights, and numba's switch for debugging."""

import errno
import io
import os
import subprocess
import sys
from pathlib import Path

import pytest

import fuzzyctl as fz
from fuzzyctl.cli import main
from fuzzyctl.controllers import PID
from fuzzyctl.explore._saving import save_new
from fuzzyctl.formats.writing import check_writable, rescue
from fuzzyctl.loop import Feedforward, Filtered

LAW = PID(2.0, 0.4, dt=0.1)
WITHOUT_JIT = """
import numba
import fuzzyctl as fz
from fuzzyctl.controllers import PID
from fuzzyctl.loop import compiled
from fuzzyctl.plants import HDDServo
import numpy as np

print(fz.simulate(HDDServo(), PID(0.5, dt=0.00025), 1.0, 0.001).y[1])
print(compiled(lambda x: np.clip(x, 0.0, 1.0).sum())(np.arange(3.0)))
print(type(numba.njit(lambda: 0)).__name__)
"""


def printed(encoding, arguments, monkeypatch):
    """What a command writes to a file in an encoding."""
    stream = io.TextIOWrapper(io.BytesIO(), encoding=encoding)
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(sys, "stdout", stream)
        patch.setattr(sys, "stderr", stream)
        main(arguments)
    stream.seek(0)
    return stream.read()


@pytest.mark.parametrize("encoding", ["cp1252", "cp1251", "cp936"])
def test_a_law_is_readable_in_a_code_page(encoding, monkeypatch, tmp_path):
    fz.save(Filtered(LAW, feedforward=[Feedforward("vin", 0.5, origin=24.0)]), file := tmp_path / "law.json")
    assert "0.5 (vin \N{MINUS SIGN} 24)" in printed("utf-8", ["show", str(file)], monkeypatch)
    assert "0.5 (vin - 24)" in printed(encoding, ["show", str(file)], monkeypatch)


def test_an_error_keeps_what_the_code_page_has_and_escapes_the_rest(monkeypatch):
    assert "é-2\\u6e29.json" in printed("cp1252", ["show", "é\N{MINUS SIGN}2温.json"], monkeypatch)


@pytest.fixture
def denied(tmp_path, monkeypatch):
    """A folder that refuses new ones as on Windows, where `os.access` sees no access rights."""
    folder = tmp_path / "theirs"
    folder.mkdir()
    mkdir = os.mkdir
    tries = []

    def refuse(path, *arguments, **options):
        if Path(path).parent != folder:
            return mkdir(path, *arguments, **options)
        tries.append(path)
        assert len(tries) == 1, "it tries again"
        raise PermissionError(errno.EACCES, "Access is denied")

    class Windows:
        name = "nt"

        def __getattr__(self, name):
            return getattr(os, name)

    monkeypatch.setattr(os, "mkdir", refuse)
    monkeypatch.setattr("tempfile._os", Windows())
    return folder


@pytest.mark.parametrize(
    "write",
    [check_writable, lambda folder: save_new(LAW, folder, "law.json"), lambda folder: fz.save(LAW, folder / "law.c")],
    ids=["a run", "the explorer", "an export"],
)
def test_access_denied_is_reported_at_once(denied, write):
    with pytest.raises(fz.FuzzyctlError, match=r"cannot write to .*theirs.*Access is denied"):
        write(denied)


def test_results_that_are_denied_their_folder_go_to_the_temporary_one(denied, tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    error = rescue({denied / "traces.csv": b"new"}, fz.FuzzyctlError("No."))
    (kept,) = tmp_path.glob("fuzzyctl-unsaved-*")
    assert str(kept) in str(error) and (kept / "traces.csv").read_bytes() == b"new"


def test_numba_disable_jit_acts_only_on_the_users_own_numba_code():
    environment = os.environ | {"NUMBA_DISABLE_JIT": "1"}
    run = subprocess.run([sys.executable, "-c", WITHOUT_JIT], env=environment, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    y, total, kind = run.stdout.split()
    assert float(y) == pytest.approx(0.5 * 1.664**2 / 2, rel=1e-3) and float(total) == 2 and kind == "function"
