import gc
import importlib
import io
import json
import os
import shutil
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest

import fuzzyctl as fz
from fuzzyctl import _jit
from fuzzyctl.cli import main
from fuzzyctl.scenario import run_scenario

ROOT = Path(__file__).parent.parent
OFFLINE = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]

gc.set_threshold(20_000)  # At the default, collecting garbage takes a tenth of numba's time to compile.
_jit.PLAIN_STEPS = 0  # So it is the machine code that is tested, in any order of the tests. test_tiers has the rest.
if shutil.which("cc"):  # Zig takes a minute over its first FMU. test_fmu_binaries has the choice of a compiler.
    os.environ.setdefault("CC", "cc")


def missing(reason):
    """Skip a test for want of something from outside, except in CI."""
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)


@pytest.fixture(scope="session")
def shared():
    """The folder of other people's data, which stands beside the checkout and is not part of it."""
    folder = ROOT.parent / "shared"
    if not folder.is_dir():
        missing("the public data in ../shared is absent")
    return folder


@pytest.fixture(scope="session")
def hdd_run(tmp_path_factory):
    """The folder of one full run of the main job. A worker that comes later copies that of the first."""
    own = tmp_path_factory.getbasetemp()
    finished = (own.parent if "PYTEST_XDIST_WORKER" in os.environ else own) / "finished_hdd_servo"
    if finished.is_dir():
        return shutil.copytree(finished, own / "hdd_servo")
    folder = run_scenario("hdd_servo", own / "hdd_servo")[1]
    with suppress(OSError):  # Another worker may have finished meanwhile.
        shutil.copytree(folder, own / "hdd_servo_copy").rename(finished)
    return folder


@pytest.fixture
def blank_pictures(monkeypatch):
    """A report's figures are set up but not rendered, for tests of where its files go."""
    from matplotlib.figure import Figure

    savefig = Figure.savefig

    def save(figure, target, **options):
        if not (isinstance(target, io.BytesIO) and options.get("format") == "svg"):
            savefig(figure, target, **options)

    monkeypatch.setattr(Figure, "savefig", save)


@pytest.fixture
def envelope():
    return fz.Task(steps=(0.5, 500), gain=(0.9, 1.1), duration=0.02)


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """Runs the command line in an empty folder, after writing `text` to job.toml. Gives (status, stdout, stderr).

    Sentences are not wrapped, so that a test can look for their words. test_console has the wrapping.
    """
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("fuzzyctl.cli._WIDTH", 10_000)

    def run(*arguments, text=None):
        if text is not None:
            Path("job.toml").write_text(text, encoding="utf-8")
        with pytest.raises(SystemExit) as stop:
            main(arguments)
        return stop.value.code, *capsys.readouterr()

    return run


def full_verdict():
    """Every sentence of the verdict in the folder out. The console has only the first few."""
    return " ".join(json.loads(Path("out/results.json").read_text(encoding="utf-8"))["verdict"])


def link(name, target):
    """Make a symbolic link, or skip the test."""
    try:
        Path(name).symlink_to(Path(target).absolute())
    except OSError:
        pytest.skip("this account cannot make symbolic links")
    if not Path(name).is_symlink():
        pytest.skip("Wine says that it has made a symbolic link, and makes none")


def program(name):
    """The path of an outside program."""
    if not (path := shutil.which(name)):
        missing(f"the program {name} is not installed")
    return path


@pytest.fixture
def cortex():
    """The module that runs exported C on an emulated Cortex-M."""
    program("arm-none-eabi-gcc")
    return importlib.import_module("cortex")


@pytest.fixture
def arduino(tmp_path):
    """Builds a sketch and one C file for an Uno, with Debian's Arduino core. Gives the symbols of the program."""
    compiler, board = program("avr-gcc"), Path("/usr/share/arduino/hardware/arduino/avr")
    if not board.is_dir():
        missing("Debian's arduino-core-avr is not installed")
    core = board / "cores" / "arduino"
    chip = ["-mmcu=atmega328p", "-DF_CPU=16000000L", "-Os", "-ffunction-sections", "-fdata-sections"]
    chip += ["-I", core, "-I", board / "variants" / "standard"]

    def build(sketch, source):
        strict, as_cpp = ["-Wall", "-Wextra", "-Werror", "-c"], ["-x", "c++", "-std=gnu++11", "-include", "Arduino.h"]
        library = [core / name for name in ("wiring.c", "wiring_analog.c", "wiring_digital.c", "hooks.c", "main.cpp")]
        for arguments in (
            [*strict, "-std=c99", "-Wconversion", "-pedantic", source, "-o", "law.o"],
            [*strict, *as_cpp, f"-I{source.parent}", sketch, "-o", "sketch.o"],
            ["-Wl,--gc-sections", "law.o", "sketch.o", *library, "-o", "uno.elf"],
        ):
            subprocess.run([compiler, *chip, *arguments], cwd=tmp_path, check=True)
        return subprocess.run([program("avr-nm"), tmp_path / "uno.elf"], capture_output=True, text=True).stdout

    return build


def one_recording(log, held, smooth, **options):
    """Of a log that a gap must not split."""
    from fuzzyctl.formats import recordings

    (only,) = recordings(log, held, smooth, split=False, **options)
    return only
