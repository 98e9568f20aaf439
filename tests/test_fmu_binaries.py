"""Which compiler builds an FMU's binaries, and where each goes."""

import json
import os
import shutil
import struct
import subprocess
import sys
import zipfile
from pathlib import Path

import fmpy
import fmu_master
import numpy as np
import pytest
from conftest import program
from fmpy.validation import validate_fmu
from samples import DT, controllers
from test_fixed_point import distilled

import fuzzyctl as fz
from fuzzyctl.codegen import _binaries
from fuzzyctl.controllers import PID
from fuzzyctl.errors import ExportWarning
from fuzzyctl.plants import HDDServo

LAW = PID(2.0, 1.0, dt=0.1)
WINDOWS_PYTHON = os.environ.get("WINDOWS_PYTHON")  # .ci/windows sets it.
needs_wine = pytest.mark.skipif(not WINDOWS_PYTHON, reason="it needs Wine, and `make windows` runs it")


@pytest.fixture(autouse=True)
def workplace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("CC", raising=False)


@pytest.fixture
def no_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "ziglang", None)


def held():
    """The binaries of law.fmu, by their paths."""
    with zipfile.ZipFile("law.fmu") as archive:
        paths = [path for path in archive.namelist() if path.startswith("binaries/")]
        return {path.removeprefix("binaries/"): archive.read(path) for path in paths}


def seek(law):
    """The inputs and the commands of a seek, which ends with a failed sensor."""
    y = fz.simulate(HDDServo(), law, 90.0, 0.02).y
    rows = [{"r": 90.0, "y": float(value)} for value in (*y, np.nan, 89.0, 89.5)]
    running = law.start()
    with pytest.warns(fz.errors.SignalWarning):
        return rows, [[running.step(**row)] for row in rows]


def test_with_the_extra_it_holds_a_binary_for_each_platform(monkeypatch):
    # Zig takes most of a minute to build its C runtime for Windows, so that target is left to the test under Wine.
    monkeypatch.setattr(_binaries, "_ZIG_TARGETS", [own for own in _binaries._ZIG_TARGETS if "windows" not in own])
    said = str(fz.save(distilled(), "law.fmu"))
    assert "binaries are for linux64, aarch64-linux, darwin64, aarch64-darwin." in said
    assert validate_fmu("law.fmu") == []
    found = held()
    assert set(found) == {"linux64/law.so", "aarch64-linux/law.so", "darwin64/law.dylib", "aarch64-darwin/law.dylib"}
    assert all(b"DoStep" in binary and b"law_fmi2" not in binary for binary in found.values())

    both = found["darwin64/law.dylib"]
    assert struct.unpack_from(">2I", both) == (0xCAFEBABE, 2)
    parts = {cpu: both[at : at + size] for cpu, _, at, size, _ in struct.iter_unpack(">5I", both[8:48])}
    assert parts[0x0100000C] == found["aarch64-darwin/law.dylib"]
    assert struct.unpack_from("<2I", parts[0x01000007]) == (0xFEEDFACF, 0x01000007)

    if sys.platform == "linux":
        rows, expected = seek(distilled())
        np.testing.assert_allclose(fmu_master.commands("law.fmu", DT, rows), expected, rtol=0, atol=1e-9)


@needs_wine
@pytest.mark.parametrize("name", ["triangles", "distilled", "pid", "pd_flc"])
def test_the_windows_binary_gives_the_same_commands_under_wine(name):
    law = distilled() if name == "triangles" else controllers()[name]  # That "distilled" needs the library's exp.
    fz.save(law, "law.fmu")
    assert len(held()) == 5 and "win64/law.dll" in held()
    rows, expected = seek(law)
    job = json.dumps({"path": "law.fmu", "dt": DT, "rows": rows}).encode()
    run = subprocess.run(["wine", WINDOWS_PYTHON, fmu_master.__file__], input=job, capture_output=True)
    assert run.returncode == 0, run.stderr
    np.testing.assert_allclose(json.loads(run.stdout), expected, rtol=0, atol=1e-9)


def test_without_the_extra_it_takes_the_compiler_at_hand(no_extra):
    program("cc")
    said = str(fz.save(LAW, "law.fmu"))
    assert f"binary is for {fmpy.platform}." in said and "fuzzyctl[fmu]" in said
    assert fmu_master.commands("law.fmu", 0.1, [{"r": 1.0}]) == [[pytest.approx(2.1)]]


def test_with_no_compiler_it_holds_its_source_and_says_so(no_extra, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.warns(ExportWarning, match=r"no C compiler.*only its source.*fuzzyctl\[fmu\]"):
        assert "only its source" in str(fz.save(LAW, "law.fmu"))
    assert validate_fmu("law.fmu") == [] and fmpy.supported_platforms("law.fmu") == ["c-code"] and not held()
    assert b"only its source" in zipfile.ZipFile("law.fmu").read("documentation/index.html")


def pe(machine):
    return b"MZ".ljust(60, b"\0") + struct.pack("<I", 128).ljust(68, b"\0") + b"PE\0\0" + struct.pack("<H", machine)


def elf(machine):
    return b"\x7fELF".ljust(18, b"\0") + struct.pack("<H", machine)


def name_a_compiler_that_writes(binary, monkeypatch):
    Path("a tool.py").write_text(f"open('law.dll', 'wb').write({binary!r})")
    monkeypatch.setenv("CC", f'"{sys.executable}" "{Path("a tool.py").absolute()}"')


@pytest.mark.parametrize(
    ("binary", "path"),
    [
        (pe(0x8664), "win64/law.dll"),
        (pe(0x14C), "win32/law.dll"),
        (pe(0xAA64), "aarch64-windows/law.dll"),
        (elf(3), "linux32/law.so"),
        (struct.pack("<2I", 0xFEEDFACF, 0x0100000C), "aarch64-darwin/law.dylib"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_folder_follows_the_target_of_the_named_compiler(binary, path, monkeypatch):
    name_a_compiler_that_writes(binary, monkeypatch)
    fz.save(LAW, "law.fmu")
    assert held() == {path: binary}


def test_a_compiler_that_does_not_serve_is_explained_and_nothing_is_written(monkeypatch):
    name_a_compiler_that_writes(elf(83), monkeypatch)  # AVR
    for compiler, message in (
        (os.environ["CC"], "builds for none of linux32"),
        (f'"{sys.executable}" -c pass', "wrote no library"),
        (f'"{sys.executable}" -c "print(6 * 7); exit(1)"', r"(?s)compiler failed.*fuzzyctl\[fmu\].*42"),
        ('"gcc', "no command"),
    ):
        monkeypatch.setenv("CC", compiler)
        with pytest.raises(fz.FuzzyctlError, match=message):
            fz.save(LAW, "law.fmu")
    assert not Path("law.fmu").exists()


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (r"C:\msys64\bin\gcc.exe -m64", [r"C:\msys64\bin\gcc.exe", "-m64"]),
        (r"C:\Program Files\LLVM\clang.exe", [r"C:\Program Files\LLVM\clang.exe"]),
        (r'"C:\Program Files\LLVM\clang.exe" -ID:\c#\new', [r"C:\Program Files\LLVM\clang.exe", r"-ID:\c#\new"]),
    ],
)
def test_a_windows_path_in_cc_stays_whole(text, words, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "win32")
        patch.setattr(shutil, "which", lambda name: name if name == words[0] else None)
        found = _binaries._named_compiler(text)
    assert found[0].endswith(words[0]) and found[1:] == words[1:]


@pytest.mark.parametrize("driver", ["clang", "clang-cl"])
def test_windows_clang_and_its_copy_of_msvc_accept_their_options(driver, monkeypatch):
    """Microsoft's headers are not here, so clang only says what it would run."""
    clang = program("clang")
    Path("law.c").touch()
    compiler = [driver, "--target=x86_64-pc-windows-msvc", "-Werror"]
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "win32")
        command = _binaries._command(compiler, "law.c", "law.dll")
    run = subprocess.run([*command, "-###"], executable=clang, capture_output=True, text=True)
    assert run.returncode == 0 and "error:" not in run.stderr and "warning:" not in run.stderr
    assert '"-out:law.dll"' in run.stderr and '"-dll"' in run.stderr and '"m.lib"' not in run.stderr
