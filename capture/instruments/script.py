"""Scripts for the sequencer in rtl/cw305, which plays them against the SoC while the USB clock is stopped."""

import struct
from typing import NamedTuple

from slhlab.capture.instruments.sources import BOARD
from slhlab.targets.soc.booted import BOOT_CYCLES
from slhlab.targets.soc.mailbox import Request

NEVER = (1 << 40) - 1
"""The last cycle that the counters hold. No command lasts that long."""

_INSTRUCTION = struct.Struct("<II")
_INSTRUCTION_CYCLES = 4  # at most, beside what an instruction counts
_RESET_CYCLES = 4


class Report(NamedTuple):
    """The state of the latest command. `cycles` counts its first clock edge, as the simulator does."""

    cycles: int
    halt: int
    busy: bool

    @classmethod
    def parse(cls, answer: bytes) -> "Report":
        bits = int.from_bytes(answer, "little")
        cycles = bits >> BOARD.REPORT_CYCLES & NEVER
        return cls(cycles + 1, bits >> BOARD.REPORT_HALT & 3, bool(bits >> BOARD.REPORT_BUSY & 1))


class Script:
    """Steps that give an answer return where it will lie among the script's answers.

    The script takes at most `most_cycles`, and `likely_cycles` if its commands take as long as expected.
    """

    def __init__(self) -> None:
        self._code = bytearray()
        self.answer_bytes = 0
        self.most_cycles = self.likely_cycles = _INSTRUCTION_CYCLES

    def __bytes__(self) -> bytes:
        return bytes(self._code) + _INSTRUCTION.pack(BOARD.OP_END << 28, 0)

    def copies_that_fit(self) -> int:
        return int((BOARD.BUFFER_BYTES - _INSTRUCTION.size) // max(len(self._code), self.answer_bytes))

    def write(self, address: int, data: bytes) -> None:
        """RAM takes whole words, so the last one is filled up with zeros."""
        words = -(-len(data) // 4)
        self._add(BOARD.OP_WRITE, words << 32 | address, words)
        self._code += data.ljust(4 * words, b"\0")

    def post(self, request: Request) -> None:
        for address, data in request:
            self.write(address, data)

    def read(self, address: int, count: int) -> slice:
        words = -(-count // 4)
        self._add(BOARD.OP_READ, words << 32 | address, words)
        return self._answer(count)

    def report(self) -> slice:
        for word in range(2):
            self._add(BOARD.OP_REPORT, word)
        return self._answer(8)

    def halt(self) -> None:
        """Abort whatever runs, and hold the SoC in reset. RAM keeps its contents."""
        self._add(BOARD.OP_RUN, 0)
        self.pause(_RESET_CYCLES)

    def boot(self, cycles: int = BOOT_CYCLES) -> None:
        """Restart the firmware, and give it time to reach its command loop."""
        self.halt()
        self._add(BOARD.OP_RUN, 1)
        self.pause(cycles)

    def start(self, trigger_at: int = NEVER) -> None:
        """Start the command in the mailbox. The trigger is high from its cycle `trigger_at` to its end."""
        self._add(BOARD.OP_START, trigger_at)

    def finish(self, limit: int, likely: int | None = None) -> None:
        """Wait for the command's end, but no longer than a few cycles past `limit`."""
        limit = min(limit, NEVER)
        self._add(BOARD.OP_FINISH, limit, limit)
        self.likely_cycles -= limit - (limit if likely is None else likely)

    def pause(self, cycles: int) -> None:
        self._add(BOARD.OP_PAUSE, cycles, cycles)

    def _add(self, op: int, operand: int, cycles: int = 0) -> None:
        self._code += _INSTRUCTION.pack(op << 28 | operand >> 32, operand & 0xFFFFFFFF)
        self.most_cycles += _INSTRUCTION_CYCLES + cycles
        self.likely_cycles += _INSTRUCTION_CYCLES + cycles

    def _answer(self, count: int) -> slice:
        start = self.answer_bytes
        self.answer_bytes += -(-count // 4) * 4
        return slice(start, start + count)
