"""A microcontroller on the scope's 20-pin cable: a flashed Arm program, on the lab's Cortex-M4 core.

The program starts at its reset vector, and runs as the table's clock advances. Only the functions of NewAE's
HAL are replaced, so a program that was linked with the real HAL runs too. The scope sees the core's toggles.
"""

import subprocess
from collections import deque
from pathlib import Path

import numpy as np

from slhlab.sim.cores import cpu
from slhlab.sim.cores.elf import Elf, Segment
from slhlab.sim.cores.image import Image
from slhlab.sim.cores.models import ARM, CORES

FIRMWARE = Path(__file__).with_name("firmware")
RAM = Segment(0x2000_0000, 64 << 10)
HAL = ("platform_init", "init_uart", "trigger_setup", "trigger_high", "trigger_low", "getch", "putch")
BREAKPOINT = b"\x00\xbe"
CYCLES_A_BIT = 32  # 230,400 baud at 7.3728 MHz
CYCLES_A_BYTE = 10 * CYCLES_A_BIT
LONGEST_INSTRUCTION = 16  # cycles
SLICE, RECORDED = 1 << 24, 1 << 13  # cycles in one go
QUIET = 100  # cycles before all that the scope hears
CURRENT = 4  # of one toggle, in the unit of signal.py


def make(folder, *settings):
    """Run the folder's makefile, with a stand-in for ChipWhisperer's firmware folder."""
    command = ["make", "-C", folder, "PLATFORM=CWLITEARM", f"FIRMWAREPATH={FIRMWARE}", *settings]
    return subprocess.run(command, capture_output=True, text=True)


class Mcu:
    """It stands where the CW305 does. Its times are in seconds of the table's clock.

    Attributes:
        to_host, to_device: What the wire makes of each packet, with its closing zero.
        hidden: The cycles after the trigger whose toggles the scope does not see, as under perfect masking.
        resets: For each reset, how long it was held, and how long the host then waited with its first byte.
        signatures: How often the program has lowered the trigger.
    """

    hs1_hz = pll_hz = 0

    def __init__(self, program, replaced=HAL, peripherals=()):
        elf = Elf.read(program.read_bytes(), program)
        base = min(each.address for each in elf.segments if each.executable)
        flash = bytearray(program.with_suffix(".bin").read_bytes())
        self._stack, self._entry = np.frombuffer(flash[:8], "<u4").tolist()
        self._hal = {elf.address(name) & ~1: name for name in replaced}
        for address in self._hal:
            flash[address - base : address - base + 2] = BREAKPOINT
        code = Segment(base, len(flash) + 16, bytes(flash), writable=False, executable=True)
        self._cpu = cpu.Cpu(Image(CORES["cortex-m4"], [code, RAM, *peripherals], code.stop - 8 & ~3))
        self.scope, self.hidden, self.resets, self.signatures = None, slice(0), [], 0
        self.to_host = self.to_device = lambda packet: packet
        self._now, self._held_since, self._released = 0.0, None, None
        self._boot()

    def _boot(self):
        self._cpu.call(self._entry, [], {ARM.sp: self._stack})
        self._cycle = self._until = 0  # since the reset: how far the core is, and how far the table's clock
        self._stop, self._incoming, self._outgoing, self._partial = 0, deque(), b"", b""
        self._raised, self._glitch, self._toggles, self._edge = None, None, [], None

    # The cable

    def hold_in_reset(self, held):
        self.wait()
        if held and self._held_since is None:
            self._held_since = self._now
        elif not held and self._held_since is not None:
            self._released, self._held_since = (self._held_since, self._now), None
            self._boot()

    def receive(self, data):
        """The scope's UART sends these bytes, one after the other."""
        if self._released:
            (held, released), self._released = self._released, None
            self.resets.append((released - held, self._now - released))
        *packets, self._partial = (self._partial + data).split(b"\0")
        if self._held_since is None and self._shares_the_baud_rate():
            for byte in b"".join(self.to_device(packet + b"\0") for packet in packets):
                last = self._incoming[-1][0] if self._incoming else 0
                self._incoming.append((max(last, self._until) + CYCLES_A_BYTE, byte))

    def skip(self, cycle):
        """The instruction that is due so many cycles after this trigger does nothing."""
        self._glitch = self._raised + cycle

    def crash(self):
        """Enter the endless loop of a fault handler."""
        self._stop = cpu.BAD_ADDRESS

    def _shares_the_baud_rate(self):
        return abs(self.scope.baud * CYCLES_A_BIT - self.scope.hs2_hz) < 0.03 * self.scope.hs2_hz

    # The core

    def wait(self, seconds=0):
        """Catch up with the table's clock, which the caller has advanced."""
        before, self._now = self._now, self.scope.clock.now
        if self._held_since is None:
            self._until += round((self._now - before) * self.scope.hs2_hz)
        while self._held_since is None and self._cycle < self._until:
            if self._stop:
                self._serve()
            elif self._glitch is not None and self._cycle >= self._glitch:
                self._skip_an_instruction()
            else:
                self._execute()
            if self._edge is not None and self._cycle - self._raised >= self.scope.cycles_wanted:
                self._show_the_scope()

    @property
    def _is_watched(self):
        return self.scope.armed and (self._raised is None or self._edge is not None)

    def _execute(self):
        core, cycles = self._cpu, min(self._until - self._cycle, SLICE)
        if self._is_watched:
            cycles = min(cycles, RECORDED, self._glitch - self._cycle if self._glitch else cycles)
            toggles, pcs = np.empty(cycles, np.uint16), np.empty(cycles, np.uint32)
            core.port.toggles, core.port.pcs = toggles.ctypes.data, pcs.ctypes.data
            self._stop = core.record(cycles)
            self._toggles.append(toggles[: core.port.cycles])
        elif self._glitch is None:
            self._stop = core.run(cycles)
        else:
            self._stop = core.run(min(cycles, 1 + (self._glitch - self._cycle) // LONGEST_INSTRUCTION))
        self._cycle += core.port.cycles

    def _idle(self, cycles):
        if self._is_watched:
            self._toggles.append(np.zeros(cycles, np.uint16))
        self._cycle += cycles

    def _skip_an_instruction(self):
        registers, self._glitch = self._cpu.registers, None
        registers.pc += 4 if self._cpu.read(registers.pc, 2)[1] >= 0xE8 else 2
        it = registers.it  # a skipped instruction still uses up its place in an IT block
        registers.it = it & 0xE0 | it << 1 & 0x1F if it & 7 else 0
        self._idle(1)

    def _show_the_scope(self):
        toggles = np.concatenate([np.zeros(QUIET), *self._toggles]) * CURRENT
        edge, self._edge, self._toggles = QUIET + self._edge, None, []
        toggles[edge:][self.hidden] = 0
        self.scope.hear(np.append(toggles, 0), np.append(np.arange(len(toggles)) >= edge, False))

    # The HAL

    def _serve(self):
        """Do the work of the function at which the core has stopped. After a crash it does nothing more."""
        registers = self._cpu.registers
        name = self._hal.get(registers.pc) if self._stop == cpu.TRAPPED else None
        if not name or (name == "getch" and not (self._incoming and self._incoming[0][0] <= self._until)):
            return self._idle(self._until - self._cycle)
        self._stop, registers.pc = 0, registers.r[ARM.ra] & ~1
        if name == "getch":
            registers.r[ARM.a0] = self._getch()
        elif name == "putch":
            self._putch(registers.r[ARM.a0] & 0xFF)
        elif name == "trigger_high" and self._raised is None:
            self._edge = sum(map(len, self._toggles)) if self.scope.armed else None
            self._raised = self._cycle
            self.scope.before_script()
        elif name == "trigger_low" and self._raised is not None:
            self.signatures += 1
            cycles = self._cycle - self._raised
            if self._edge is not None:
                self._toggles.append(np.zeros(self.scope.cycles_wanted, np.uint16))
                self._show_the_scope()
            self._raised = None
            self.scope.count_the_trigger(cycles)

    def _getch(self):
        """The UART holds one byte, and loses those that arrive before it is read."""
        arrival, byte = self._incoming.popleft()
        self._idle(max(0, arrival - self._cycle))
        while self._incoming and self._incoming[0][0] <= self._cycle:
            self._incoming.popleft()
        return byte

    def _putch(self, byte):
        self._idle(CYCLES_A_BYTE)
        self._outgoing += bytes([byte])
        if not byte:
            packet, self._outgoing = self._outgoing, b""
            if self._shares_the_baud_rate():
                self.scope.take_serial(self.to_host(packet))
