"""Exported C, compiled strictly and called from Python."""

import ctypes
import re
import subprocess

import numpy as np
from conftest import program

import fuzzyctl as fz

STRICT = ["-std=c99", "-Wall", "-Wextra", "-Wconversion", "-pedantic", "-Wdouble-promotion", "-Wshadow", "-Werror"]
SANITIZE = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
AS_ON_M0 = ["-D__thumb__"]  # It selects the product that is made of halves.
_TYPES = {"double": ctypes.c_double, "float": ctypes.c_float, "fixed": ctypes.c_int32}
_STATE_BYTES = 1 << 14


def run_main(folder, main, *flags, compiler="cc", text=""):
    """What a program prints that is made of `main` and the exports in the folder."""
    (folder / "main.c").write_text(main)
    sources = sorted(path.name for path in folder.glob("*.c"))
    subprocess.run([program(compiler), *STRICT, *flags, *sources, "-lm"], cwd=folder, check=True)
    return subprocess.run([folder / "a.out"], input=text, stdout=subprocess.PIPE, text=True, check=True).stdout


class Firmware:
    """A controller's export with one state. It takes and gives values in their units, whatever the precision."""

    def __init__(self, law, folder, precision="double", flags=(), **options):
        name = f"law{len(list(folder.glob('*.so')))}"  # A library is loaded only once under one name.
        self.law, self.name, self.real = law, name, _TYPES[precision]
        self.verification = fz.save(law, folder / f"{name}.c", precision=precision, **options)
        build = [*STRICT, *flags, "-O1", "-shared", "-fPIC", f"-D{name.upper()}_SELF_TEST", f"{name}.c", "-lm"]
        subprocess.run([program("cc"), *build, "-o", f"{name}.so"], cwd=folder, check=True)
        self.library, self.state = ctypes.CDLL(str(folder / f"{name}.so")), ctypes.create_string_buffer(_STATE_BYTES)
        self.header = (folder / f"{name}.h").read_text()
        scales = dict(re.findall(rf"#define {name.upper()}_(\w+)_SCALE (\S+)", self.header))
        arguments = re.findall(r"(\w+): the measured disturbance", self.header)
        self.w_scales = [float(scales.get(argument.upper(), 1)) for argument in arguments]
        self.y_scale, self.u_scale = (float(scales.get(signal, 1)) for signal in "YU")
        self._function("init")(self.state)

    def _function(self, name):
        return getattr(self.library, f"{self.name}_{name}")

    def _argument(self, values, scale, is_number=False):
        numbers = [round(v * scale) if self.real is ctypes.c_int32 else v for v in np.ravel(values).tolist()]
        is_array = not (is_number or self.law.named_channels.is_single)
        return (self.real * len(numbers))(*numbers) if is_array else self.real(*numbers)

    def start(self, u):
        self._function("start")(self.state, self._argument(u, self.u_scale))

    def step(self, r, y, manual=None, **measured):
        """With `manual`, it follows that command."""
        function = self._function("step" if manual is None else "follow")
        signals = [self._argument(signal, self.y_scale) for signal in (r, y)]
        for name, scale in zip(self.law.measured, self.w_scales, strict=True):
            signals.append(self._argument(measured[name], scale, is_number=True))
        u = self._argument(np.zeros(self.law.n_commands) if manual is None else manual, self.u_scale)
        if not self.law.named_channels.is_single:
            function(self.state, *signals, u)
            return np.array(u) / self.u_scale
        function.restype = self.real
        return function(self.state, *signals, *([] if manual is None else [u])) / self.u_scale

    def fail(self):
        function = self._function("fail")
        if self.law.named_channels.is_single:
            function.restype = self.real
            return function(self.state) / self.u_scale
        u = self._argument(np.zeros(self.law.n_commands), self.u_scale)
        function(self.state, u)
        return np.array(u) / self.u_scale

    def replay(self, r, y):
        return np.array([self.step(*signals) for signals in zip(r, y, strict=True)])

    def self_test(self):
        return self._function("self_test")()


def random_rules(seed, levels=2, signal="e", integral=False):
    """Readable rules of the form that distillation gives, with random gains around a working disk servo's."""
    from fuzzyctl.design.partition import Partition
    from fuzzyctl.design.rule_base import Gains, RuleBase, Wiring
    from fuzzyctl.loop.channels import Channels

    rng, partition = np.random.default_rng(seed), Partition(signal, levels, mirrored=signal == "e")
    usual = {"e": 0.04, "de": 0.25, "u_prev": -0.3, "dr": 0.2, "offset": 0.0, "du": 0.002}
    gains = Gains(**{part: gain * rng.uniform(0.7, 1.3, (partition.n_branches, 1, 1)) for part, gain in usual.items()})
    gains.offset[1:, 0, 0] = rng.uniform(0, 0.5, partition.n_branches - 1) if partition.has_offsets else 0.0
    knots = 3 * np.cumprod(rng.uniform(1.5, 3, (max(partition.n_sides, 1), levels + 1)), axis=1)
    reach = {"e": 500, "de": 500, "u_prev": 3, "dr": 500, "u": 3, "y": 500}
    wiring = Wiring(Channels.of(1, 1), {"dt": 0.25e-3, "limits": (-3, 3)}, [0] if integral else [], reach)
    return RuleBase.on(partition, knots, gains, {}).controller(wiring)
