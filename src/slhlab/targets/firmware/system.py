"""A user's program on an instruction-set core, with its peripherals and the memory that the lab adds."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from slhlab.errors import InputError
from slhlab.sim.cores.elf import Segment
from slhlab.sim.cores.image import PAGE, Device, Image
from slhlab.sim.cores.models import Core
from slhlab.slhdsa import Params
from slhlab.targets.firmware.build import FUNCTIONS
from slhlab.targets.program import Compiled

MOST_BYTES = 16 << 20
"""Of a message, of the stack, and of the heap."""
MOST_PERIPHERALS = 8
MOST_SHARES = 32
MODEL_FUNCTIONS = ("slhlab_read", "slhlab_write")
MODEL_BYTES = 1 << 20
"""What each peripheral's model may take, with its stack."""

# The lab's addresses, from a base that the program leaves free. An overrun of any part meets a gap.
EXIT, INPUTS, SIGNATURE, MODELS, MESSAGE, STACK_TOP = 0, 1 << 16, 1 << 17, 4 << 20, 16 << 20, 56 << 20
KEY, PUBLIC_KEY, OPT_RAND, SEED, GENERATOR = (INPUTS + at for at in (0, 0x900, 0xA00, 0xB00, 0xC00))
_BASES = [base << 24 for base in (0x70, *range(0x60, 0xE0, 4))]
_MODEL_STACK = 1 << 16


class Peripheral(NamedTuple):
    address: int
    size: int
    model: Compiled


def free_base(taken: Sequence[range]) -> int:
    """Where the lab's own memory goes, given the addresses of the program and its peripherals."""
    for base in _BASES:
        if not any(each.start < base + STACK_TOP + PAGE and base - MOST_BYTES < each.stop for each in taken):
            return base
    raise InputError("the program leaves no 72 MiB of addresses free for the lab's stack and buffers")


@dataclass(frozen=True)
class System:
    """All that decides how a user's functions run. It is picklable.

    Attributes:
        spare: RAM that a linked program gets behind its data, where it may expect a heap.
        key_shares: In how many shares the secrets are handed over.
    """

    core: Core
    program: Compiled
    params: Params
    base: int
    stack: int
    spare: int = 0
    key_shares: int = 1
    peripherals: Sequence[Peripheral] = ()

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "image"}

    def entry(self, function: str) -> int | None:
        return self.program.elf.address(function)

    @cached_property
    def sha256(self) -> str:
        code = [self.program, *(each.model for each in self.peripherals)]
        settings = self.core.name, self.base, self.stack, self.spare, self.key_shares
        names = [self.entry(name) for name in (*FUNCTIONS, "slhlab_random")]
        parts = [each.sha256 for each in code], settings, names, [each[:2] for each in self.peripherals]
        return hashlib.sha256(repr(parts).encode()).hexdigest()

    @property
    def signature_room(self) -> int:
        return self.params.sig_bytes + PAGE

    @cached_property
    def image(self) -> Image:
        """With room for a message of one page."""
        return self.image_for(PAGE)

    def image_for(self, message_bytes: int) -> Image:
        if message_bytes > MOST_BYTES:
            raise InputError(
                f"a [firmware] target takes messages of up to {MOST_BYTES >> 20} MiB, not of "
                f"{message_bytes:,} "
                "bytes: use --prehash"
            )
        base, segments, devices = self.base, [*self.program.elf.segments, *self._spare()], []
        segments += [
            Segment(base + EXIT, 4, writable=False, executable=True),
            Segment(base + INPUTS, PAGE),
            Segment(base + SIGNATURE, self.signature_room),
            Segment(base + MESSAGE, max(PAGE, message_bytes)),
            Segment(base + STACK_TOP - self.stack, self.stack),
        ]
        for number, (address, size, model) in enumerate(self.peripherals, 1):
            top = base + MODELS + number * MODEL_BYTES - PAGE
            segments += [*model.elf.segments, Segment(top - _MODEL_STACK, _MODEL_STACK)]
            if model.elf.segments[-1].stop > top - _MODEL_STACK - PAGE:
                raise InputError(f"the model of the peripheral at {address:#x} needs more than 900 KiB")
            read, write = (model.address(name) & ~1 for name in MODEL_FUNCTIONS)
            devices.append(Device(address, size, read, write, top))
        random = self.entry("slhlab_random")
        return Image(
            self.core, segments, base + EXIT, devices, (random & ~1, base + GENERATOR) if random else None
        )

    def _spare(self) -> list[Segment]:
        """It follows each writable segment, up to whatever comes next."""
        segments = self.program.elf.segments
        taken = [each.address for each in segments] + [each.address for each in self.peripherals]
        starts = [1 << 32, *(address // PAGE * PAGE for address in taken)]
        ends = {each.stop for each in segments if each.writable} - {each.address for each in segments}
        rooms = {
            end: min(at for at in starts if at > (end - 1) // PAGE * PAGE) - end for end in sorted(ends)[-4:]
        }
        return [
            Segment(end, min(room, self.spare)) for end, room in rooms.items() if min(room, self.spare) > 0
        ]
