"""The exothermic CSTR as an FMU that is compiled here, and as its twins in Python."""

import math
import re
import subprocess
import zipfile
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path

import fmpy
from conftest import program
from fmpy import fmi2, fmi3
from scipy.special import expm1

import fuzzyctl as fz

SOURCE = Path(__file__).parent / "fixtures" / "reactor.c"
Quirk = IntEnum("Quirk", re.search(r"enum \{ (NONE.*) \}", SOURCE.read_text())[1], start=0)
SETTINGS = {"dt": 0.02, "input_limits": (250, 350)}

# In the order of their value references: the name, attributes, and the start or the state of a derivative.
_VARIABLES = [
    ("c", 'initial="exact"', 0.5),
    ("T", 'initial="exact"', 350),
    ("der(c)", "", "c"),
    ("der(T)", "", "T"),
    ("Tc", 'causality="input"', 300),
    ("Tf", 'causality="input"', 350),
    ("UA", 'causality="parameter" variability="fixed"', 2.092),
    ("quirk", 'causality="parameter" variability="fixed"', None),
    ("y", 'causality="output"', None),
]


def _description(version, quirk):
    rows = []
    for place, (name, attributes, value) in enumerate(_VARIABLES):
        value = int(quirk) if name == "quirk" else value
        own = f'derivative="{"cT".index(value) + (version == 2)}"' if isinstance(value, str) else f'start="{value}"'
        own = "" if value is None else own
        head = f'name="{name}" valueReference="{place}" {attributes}'
        rows.append(
            f"<ScalarVariable {head}><Real {own}/></ScalarVariable>" if version == 2 else f"<Float64 {head} {own}/>"
        )
    if version == 2:
        root = 'guid="1" numberOfEventIndicators="1"'
        structure = '<Outputs><Unknown index="9"/></Outputs>'
        structure += '<Derivatives><Unknown index="3"/><Unknown index="4"/></Derivatives>'
    else:
        root = 'instantiationToken="1"'
        rows.append('<Float64 name="time" valueReference="9" causality="independent"/>')
        places = [
            ("Output", 8),
            ("ContinuousStateDerivative", 2),
            ("ContinuousStateDerivative", 3),
            ("EventIndicator", 1),
        ]
        structure = "".join(f'<{kind} valueReference="{place}"/>' for kind, place in places)
    return (
        f'<fmiModelDescription fmiVersion="{version}.0" modelName="reactor" {root}>'
        '<ModelExchange modelIdentifier="reactor"/><CoSimulation modelIdentifier="reactor"/>'
        f"<ModelVariables>{''.join(rows)}</ModelVariables><ModelStructure>{structure}</ModelStructure>"
        "</fmiModelDescription>"
    )


def build_reactor(folder, version=2, quirk=Quirk.NONE, platform=None):
    """Compile it. The functions that the source lacks do nothing."""
    path = Path(folder) / f"reactor{version}_{quirk.name.lower()}{platform or ''}.fmu"
    library = path.with_suffix(fmpy.sharedLibraryExtension)
    kinds = (fmi2.FMU2Model, fmi2.FMU2Slave) if version == 2 else (fmi3.FMU3Model, fmi3.FMU3Slave)
    names = {name for kind in kinds for name in dir(kind) if name.startswith(f"fmi{version}") and name[4].isupper()}
    stubs = path.with_suffix(".c")
    stubs.write_text("".join(f"__attribute__((weak)) int {name}(void) {{ return 0; }}\n" for name in names))
    source = path.with_suffix(".main.c")
    source.write_text(SOURCE.read_text().replace("[UA] = 2.092", f"[UA] = 2.092, [QUIRK] = {int(quirk)}"))
    flags = ["-shared", "-fPIC", "-Wl,-Bsymbolic", f"-DFMI={version}"]
    subprocess.run([program("gcc"), *flags, source, stubs, "-lm", "-o", library], check=True)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("modelDescription.xml", _description(version, quirk))
        here = fmpy.platform if version == 2 else fmpy.platform_tuple
        archive.write(library, f"binaries/{platform or here}/reactor{library.suffix}")
    return path


@dataclass(frozen=True, kw_only=True)
class Reactor(fz.ODEPlant):
    UA: float = 2.092
    Tf: float = 350.0
    quirk: int = Quirk.NONE
    x0: tuple[float, ...] = (0.5, 350.0)
    u0: tuple[float, ...] = (300.0,)
    n_states = 2

    def rate_constant(self, T):
        return 7.2e10 * math.exp(-8750 / T)

    def derivative(self, x, u):
        c, T = x
        k = self.rate_constant(T)
        relief = 5 * max(T - 353, 0) if self.quirk == Quirk.RELIEF else 0
        speed = 1e6 if self.quirk == Quirk.STIFF else 1
        return [speed * (1 - c - k * c), self.Tf - T + 209.2 * k * c + self.UA * (u[0] - T) - relief]

    def output(self, x):
        return x[1]


@dataclass(frozen=True, kw_only=True)
class LibraryReactor(Reactor):
    """It calls a library, so it cannot be traced."""

    def rate_constant(self, T):
        return 7.2e10 * math.exp(-25) * (1 + float(expm1(25 - 8750 / T)))
