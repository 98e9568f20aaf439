"""A controller as an FMI 2.0 co-simulation unit, with its sources and a binary for this platform."""

import io
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import uuid
import zipfile
from pathlib import Path
from typing import Any

from fuzzyctl import __version__
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.formats._c import comment, identifier, templates, to_c
from fuzzyctl.loop import Controller, rules_of

_PLATFORMS = {"linux": ("linux", ".so"), "darwin": ("darwin", ".dylib"), "win32": ("win", ".dll")}


def _compiler() -> list[str]:
    given = shlex.split(os.environ.get("CC", ""))
    for command in [given] if given else [["cc"], ["gcc"], ["clang"]]:
        if shutil.which(command[0]):
            return command
    raise FuzzyctlError(
        "an FMU needs a C compiler, and none was found. Install gcc or clang, or name one in the variable CC. "
        "Saving as .c needs none."
    )


def _build(sources: dict[str, str], main: str) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        for name, text in sources.items():
            Path(folder, name).write_text(text, encoding="utf-8")
        flags = ["-std=c99", "-O2", "-ffp-contract=off", "-shared", "-fPIC", "-fvisibility=hidden"]
        run = subprocess.run([*_compiler(), *flags, main, "-o", "unit.bin", "-lm"], cwd=folder, capture_output=True)
        if run.returncode:
            raise FuzzyctlError(f"the C compiler failed: {run.stderr.decode(errors='replace')[:500]}")
        return Path(folder, "unit.bin").read_bytes()


def to_fmu(controller: Any, stem: str) -> bytes:
    """The bytes of the .fmu file."""
    if not isinstance(controller, Controller):
        raise FuzzyctlError("an FMU holds a controller, with inputs r and y. Wrap a fuzzy system in a FuzzyController.")
    header, source = to_c(controller, "controller")
    rules = rules_of(controller)
    values = {
        "name": identifier(stem),
        "title": comment(getattr(rules, "name", "") or stem),
        "kind": type(controller).__name__,
        "guid": f"{{{uuid.uuid5(uuid.NAMESPACE_OID, source)}}}",
        "dt": repr(controller.dt),
        "version": __version__,
        "takes_over": "controller_follow" in header,
        "is_single": controller.named_channels.is_single,
        **{
            signal: [comment(name) for name in names]
            for signal, names in zip("ryu", controller.named_channels.labels, strict=True)
        },
    }
    sources = {
        "controller.h": header,
        "controller.c": source,
        "unit.c": templates().get_template("unit.c").render(values),
    }
    system, suffix = _PLATFORMS.get(sys.platform, _PLATFORMS["linux"])
    files = {
        "modelDescription.xml": templates().get_template("modelDescription.xml").render(values).encode(),
        f"binaries/{system}{64 if sys.maxsize > 2**32 else 32}/{values['name']}{suffix}": _build(sources, "unit.c"),
        **{f"sources/{name}": text.encode() for name, text in sources.items()},
    }
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return out.getvalue()
