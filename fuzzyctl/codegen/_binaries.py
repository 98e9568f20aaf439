"""An FMU's binaries: which C compilers build them, and the folder of each."""

import os
import shlex
import shutil
import struct
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

from fuzzyctl._notices import announced
from fuzzyctl.errors import FuzzyctlError

EXTRA = 'install the extra, which builds for Windows, Linux and macOS: pip install "fuzzyctl[fmu]"'

_PLAIN_NAMES = "-DFMI2_OVERRIDE_FUNCTION_PREFIX"
_PORTABLE_FLAGS = ("-std=c99", "-O2", "-ffp-contract=off", "-shared", _PLAIN_NAMES)
GNU_FLAGS = (*_PORTABLE_FLAGS, "-fPIC")
MSVC_FLAGS = ("-nologo", "-utf-8", "-O2", "-fp:precise", "-LD", _PLAIN_NAMES)

_USUAL_COMPILERS = ("cc", "gcc", "clang", "cl")
_LIKE_MSVC = ("cl", "clang-cl")
# With the oldest glibc or macOS on which each binary must load.
_ZIG_TARGETS = (
    "x86_64-windows-gnu",
    "x86_64-linux-gnu.2.17",
    "aarch64-linux-gnu.2.17",
    "x86_64-macos.11.0",
    "aarch64-macos.11.0",
)

# FMI 2.0.5 has its own names for x86, and takes the platform tuples of FMI 3.0 for the rest.
_ELF_MACHINES = {3: "linux32", 62: "linux64", 40: "aarch32-linux", 183: "aarch64-linux"}
_PE_MACHINES = {0x14C: "win32", 0x8664: "win64", 0xAA64: "aarch64-windows"}
_MACH_O_CPUS = {0x01000007: "darwin64", 0x0100000C: "aarch64-darwin"}
_SUFFIXES = {
    folder: suffix
    for suffix, folders in ((".so", _ELF_MACHINES), (".dll", _PE_MACHINES), (".dylib", _MACH_O_CPUS))
    for folder in folders.values()
}
_UNIVERSAL = b"\xca\xfe\xba\xbe"
_PAGE_BITS = 14  # Each part of a universal binary starts on a page, and Apple silicon's are 16 kB.


def _named_compiler(text: str) -> list[str]:
    """The value of CC: the path of a program, or a command line. On Windows a backslash escapes nothing."""
    if program := shutil.which(text):
        return [str(Path(program).absolute())]
    words = shlex.shlex(text, posix=True)
    words.whitespace_split = True
    words.commenters = ""
    words.escape = "" if sys.platform == "win32" else "\\"
    try:
        first, *options = words
    except ValueError as error:
        raise FuzzyctlError(f"the variable CC, {text}, is no command ({error}). Correct it, or unset it.") from None
    if not (program := shutil.which(first)):
        raise FuzzyctlError(
            f"an FMU's binary needs a C compiler, and {first}, which the variable CC names, was not found. "
            "Correct it, with quotes around a path that has spaces, or unset it."
        )
    return [str(Path(program).absolute()), *options]


def _compilers() -> list[list[str]]:
    """One for each binary."""
    if named := os.environ.get("CC", "").strip():
        return [_named_compiler(named)]
    if find_spec("ziglang"):
        return [[sys.executable, "-m", "ziglang", "cc", "-target", target, "-s"] for target in _ZIG_TARGETS]
    return [_named_compiler(name) for name in filter(shutil.which, _USUAL_COMPILERS)][:1]


def _run(command: Sequence[str], folder: str) -> None:
    try:
        run = subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    except OSError as error:
        raise FuzzyctlError(f"cannot run {command[0]}: {error.strerror}. Name another compiler in CC.") from None
    if run.returncode:
        said = run.stdout.decode(errors="replace").strip()
        raise FuzzyctlError(
            f"the C compiler failed. Name another in the variable CC; or unset that, and {EXTRA}. "
            f"This is the command, and what it said:\n{' '.join(command)}\n{said[:500]}"
        )


def _command(compiler: Sequence[str], source: str, binary: str) -> list[str]:
    if Path(compiler[0]).stem.lower() in _LIKE_MSVC:
        return [*compiler, *MSVC_FLAGS, source, f"-Fe{binary}"]
    if sys.platform == "win32":  # Its clang refuses -fPIC and has no library m, and MinGW needs neither.
        return [*compiler, *_PORTABLE_FLAGS, source, "-o", binary]
    return [*compiler, *GNU_FLAGS, source, "-o", binary, "-lm"]


def _build(compiler: Sequence[str], name: str, source: str) -> bytes:
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        Path(folder, f"{name}.c").write_text(source, encoding="utf-8")
        binary = Path(folder, f"{name}.dll")  # MSVC wants that suffix, and no other compiler minds it.
        _run(_command(compiler, f"{name}.c", binary.name), folder)
        if not binary.is_file():
            raise FuzzyctlError(f"{' '.join(compiler)} wrote no library. Name a C compiler in CC, or unset it.")
        return binary.read_bytes()


def _folder_of(binary: bytes) -> str:
    """From its own header, since the compiler may be one for another machine."""

    def number(place: int, size: int) -> int:
        return int.from_bytes(binary[place : place + size], "little")

    folder = None
    if binary.startswith(b"\x7fELF"):
        folder = _ELF_MACHINES.get(number(18, 2))
    elif binary.startswith(b"MZ"):
        folder = _PE_MACHINES.get(number(number(60, 4) + 4, 2))
    elif binary.startswith(b"\xcf\xfa\xed\xfe"):
        folder = _MACH_O_CPUS.get(number(4, 4))
    elif binary.startswith(_UNIVERSAL):
        folder = "darwin64"
    if folder is None:
        raise FuzzyctlError(
            f"the C compiler builds for none of {', '.join(_SUFFIXES)}. Name one that does in the variable CC; "
            f"or unset that, and {EXTRA}."
        )
    return folder


def _universal(binaries: Sequence[bytes]) -> bytes:
    """Mach-O binaries for several processors as one file, as Apple's lipo makes it."""
    page = 1 << _PAGE_BITS
    header = _UNIVERSAL + struct.pack(">I", len(binaries))
    body = b""
    for binary in binaries:
        body += bytes(-len(body) % page)
        header += struct.pack(">5I", *struct.unpack_from("<2I", binary, 4), page + len(body), len(binary), _PAGE_BITS)
        body += binary
    return header.ljust(page, b"\0") + body


@announced("compiling the FMU's binaries, which the first time can take a minute")
def binaries(name: str, source: str) -> dict[str, bytes]:
    """By their paths in the unit's folder `binaries`. With no compiler there are none."""
    built = {_folder_of(binary := _build(compiler, name, source)): binary for compiler in _compilers()}
    macs = [built[folder] for folder in _MACH_O_CPUS.values() if folder in built]
    if len(macs) > 1:  # FMPy, like tools from before FMI 2.0.4, looks only here on Apple silicon too.
        built["darwin64"] = _universal(macs)
    return {f"{folder}/{name}{_SUFFIXES[folder]}": binary for folder, binary in built.items()}
