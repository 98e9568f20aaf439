"""Exported C on an emulated Cortex-M, which counts its instructions. It needs arm-none-eabi-gcc and unicorn."""

import struct
import subprocess

import unicorn
from unicorn import arm_const

M0 = ["-mcpu=cortex-m0", "-mthumb"]
M4F = ["-mcpu=cortex-m4", "-mthumb", "-mfpu=fpv4-sp-d16", "-mfloat-abi=hard"]
_CODE, _RETURN, _STATE, _STACK, _SIZE = 0x1000, 0x80000, 0x90000, 0xF0000, 0x100000
_R, _Y, _U = 0xA0000, 0xA1000, 0xA2000
_THUMB = 1


class Chip:
    """`functions` of the file `source`, linked with whatever they need of the libraries, and nothing else."""

    def __init__(self, source, core, functions=("init", "start", "step", "follow"), flags=("-O2",)):
        self.name, self.has_fpu, image = source.stem, core is M4F, source.with_suffix(".elf")
        kept = [f"-Wl,-u,{self.name}_{function}" for function in functions]
        link = ["-nostartfiles", "-ffunction-sections", f"-Wl,--gc-sections,-Ttext={_CODE:#x},-e,{self.name}_step"]
        self._tool("gcc", "-std=c99", *core, *flags, *link, *kept, source, "-lm", "-o", image)
        self._tool("objcopy", "-O", "binary", image, source.with_suffix(".bin"))
        self.symbols = {line.split()[2]: int(line.split()[0], 16) for line in self._tool("nm", image).splitlines()}
        code = source.with_suffix(".bin").read_bytes()
        self.size, self.instructions = len(code), 0
        self.cpu = unicorn.Uc(unicorn.UC_ARCH_ARM, unicorn.UC_MODE_THUMB | unicorn.UC_MODE_MCLASS)
        self.cpu.ctl_set_cpu_model(arm_const.UC_CPU_ARM_CORTEX_M4 if self.has_fpu else arm_const.UC_CPU_ARM_CORTEX_M0)
        self.cpu.mem_map(0, _SIZE)
        self.cpu.mem_write(_CODE, code)
        self.cpu.hook_add(unicorn.UC_HOOK_CODE, self._count)

    @staticmethod
    def _tool(name, *arguments):
        return subprocess.run(
            [f"arm-none-eabi-{name}", *arguments], check=True, stdout=subprocess.PIPE, text=True
        ).stdout

    def _count(self, *_):
        self.instructions += 1

    def call(self, function, *values):
        """On the one state, with ints or floats. Gives the result as the values' type, and the instructions it took."""
        is_float = bool(values) and isinstance(values[0], float)
        code, in_fpu = "f" if is_float else "i", is_float and self.has_fpu
        first = arm_const.UC_ARM_REG_S0 if in_fpu else arm_const.UC_ARM_REG_R1
        for place, value in enumerate(values):
            self.cpu.reg_write(first + place, *struct.unpack("I", struct.pack(code, value)))
        self.cpu.reg_write(arm_const.UC_ARM_REG_R0, _STATE)
        self.cpu.reg_write(arm_const.UC_ARM_REG_SP, _STACK)
        self.cpu.reg_write(arm_const.UC_ARM_REG_LR, _RETURN | _THUMB)
        self.instructions = 0
        self.cpu.emu_start(self.symbols[f"{self.name}_{function}"] | _THUMB, _RETURN)
        result = self.cpu.reg_read(arm_const.UC_ARM_REG_S0 if in_fpu else arm_const.UC_ARM_REG_R0)
        return struct.unpack(code, struct.pack("I", result))[0], self.instructions

    def step_channels(self, r, y, n_commands):
        """A step of a MIMO law in fixed point. Gives its commands, and the instructions it took."""
        for address, counts in ((_R, r), (_Y, y)):
            self.cpu.mem_write(address, struct.pack(f"{len(counts)}i", *counts))
        _, instructions = self.call("step", _R, _Y, _U)
        return list(struct.unpack(f"{n_commands}i", self.cpu.mem_read(_U, 4 * n_commands))), instructions

    def worst_step(self, signals):
        """The most instructions that a step takes, from a fresh state over some pairs of r and y."""
        self.call("init")
        return max(self.call("step", r, y)[1] for r, y in signals)
