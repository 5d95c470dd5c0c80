"""A microcontroller on the scope's 20-pin cable, which runs the template's C file and the example signer.

Its frames follow NewAE's description of SimpleSerial 2.1: a CRC-8 with the polynomial 0x4D, and COBS.
"""

import ctypes
import subprocess
from functools import reduce
from pathlib import Path

import numpy as np

from slhlab.targets.soc.regmap import source_folder

HERE, SIGNER = Path(__file__).parent, source_folder("examples") / "firmware"
TINY = ["-DHEIGHT=2", "-DLAYERS=2", "-DFORS_HEIGHT=2", "-DFORS_TREES=2"]
BAUD_A_HERTZ = 230400 / 7.3728e6


def crc(data):
    def step(value, _):
        return (value << 1 ^ 0x4D * (value >> 7)) & 255

    return reduce(lambda value, byte: reduce(step, range(8), value ^ byte), data, 0)


def framed(command, data):
    packet = bytes([command, len(data)]) + data
    return (
        b"".join(bytes([len(run) + 1]) + run for run in (packet + bytes([crc(packet)])).split(b"\0")) + b"\0"
    )


def unstuffed(frame):
    runs = []
    while frame:
        runs.append(frame[1 : frame[0]])
        frame = frame[frame[0] :]
    return b"\0".join(runs)


class Mcu:
    """It stands where the CW305 does. `glitch` is None, "hang", or the cycle whose byte is changed."""

    hs1_hz = pll_hz = 0

    def __init__(self, device_file):
        library = device_file.with_suffix(".so")
        sources = [device_file, HERE / "mcu.c", *SIGNER.glob("*.c")]
        flags = ["-O2", "-Wall", "-Wextra", "-Werror", "-Dmain=device_main", "-Wl,--wrap=shake_absorb", *TINY]
        build = ["gcc", "-shared", "-fPIC", *flags, f"-I{HERE}", f"-I{SIGNER}", *sources, "-o", library]
        subprocess.run(build, check=True)
        self._code = ctypes.CDLL(str(library))
        self.scope, self.glitch, self.signatures = None, None, 0
        self.reset()

    def reset(self):
        self._code.boot()
        self._received, self._hung = b"", False

    def wait(self, seconds):
        pass

    def receive(self, data, baud):
        """Returns what it answers."""
        if self._hung or not self.scope.hs2_hz or abs(baud / self.scope.hs2_hz / BAUD_A_HERTZ - 1) > 0.03:
            return b""
        *frames, self._received = (self._received + data).split(b"\0")
        return b"".join(self._handle(unstuffed(frame)) for frame in frames if frame)

    def _handle(self, packet):
        assert crc(packet[:-1]) == packet[-1]
        if packet[0] == ord("s"):
            self.signatures += 1
            self.scope.before_script()
        glitch, self.glitch = self.glitch, None
        self._word("fault_cycle").value = glitch if isinstance(glitch, int) else 2**32 - 1
        status = self._code.handle(*packet[:3], packet[3:-1])
        if (cycles := self._word("cycles").value) and self.scope.armed:
            toggles = 40.0 * np.frombuffer(self._bytes("weights", cycles), np.uint8)
            self.scope.hear(np.pad(toggles, 100), np.pad(np.ones(cycles, bool), 100))
        self._hung, answer = glitch == "hang", self._bytes("answer", self._word("answer_bytes").value)
        data = framed(answer[0], answer[1:]) if answer else b""
        return b"" if self._hung else data + framed(ord("e"), bytes([status]))

    def _word(self, name):
        return ctypes.c_uint32.in_dll(self._code, name)

    def _bytes(self, name, count):
        return bytes((ctypes.c_uint8 * count).in_dll(self._code, name))
