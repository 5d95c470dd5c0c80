"""A user's program on an instruction-set core. The lab calls its functions directly."""

import hashlib
from collections.abc import Sequence

from slhlab.errors import ToolError
from slhlab.sim.cores import cpu
from slhlab.sim.cores.cpu import Cpu
from slhlab.sim.cores.image import PAGE
from slhlab.slhdsa import Params, PublicKey
from slhlab.targets.firmware import system as places
from slhlab.targets.firmware.machine import DONE, PATIENCE, REACHED, Machine, Tape
from slhlab.targets.firmware.system import System
from slhlab.targets.inputs import KeyLoad

_GP, _TP = 3, 4
_HURRY = 16  # times as many instructions as there are cycles in an ordinary run
Writes = list[tuple[int, bytes]]


def key_writes(system: System, key: KeyLoad) -> Writes:
    """What the lab puts into memory to load a key. The shares and the generator follow from the mask seed."""
    n, count = system.params.n, system.key_shares - 1
    drawn = hashlib.shake_128(b"slhlab shares" + key.mask_seed).digest(2 * count * n)
    drawn, parts = drawn if key.masks else bytes(len(drawn)), []
    for (secret,), masks in zip(
        (key.sk_seed, key.sk_prf), (drawn[: count * n], drawn[count * n :]), strict=True
    ):
        first = int.from_bytes(secret)
        for at in range(0, len(masks), n):
            first ^= int.from_bytes(masks[at : at + n])
        parts += [first.to_bytes(n), masks]
    sk = b"".join([*parts, key.pk_seed, key.pk_root])
    return [(system.base + places.KEY, sk), (system.base + places.GENERATOR, key.mask_seed[:16])]


def signing_writes(system: System, message: bytes, opt_rand: bytes) -> Writes:
    copies = filter(None, [system.base + places.OPT_RAND, system.entry("slhlab_opt_rand")])
    return [(system.base + places.MESSAGE, message), *((address, opt_rand) for address in copies)]


class CoreMachine(Machine):
    """Every call starts with empty registers and buses. Memory stays as the call before has left it."""

    def __init__(self, name: str, system: System, message_bytes: int = 0) -> None:
        self.name, self.system, self.program, self.identity = name, system, system.program, system.sha256
        self.cpu = Cpu(system.image if message_bytes <= PAGE else system.image_for(message_bytes))
        self.cycle, self._architecture, self._marks, self._at_a_mark = (
            0,
            system.core.architecture,
            set[int](),
            False,
        )
        self._given = {self._architecture.sp: system.base + places.STACK_TOP}
        if not self._architecture.code_bit:
            self._given |= {_GP: system.entry("__global_pointer$") or 0, _TP: self.program.elf.thread_data}
        for constructor in self.program.elf.constructors:
            self.cpu.call(constructor, (), self._given)
            if not self.run(PATIENCE) & DONE:
                raise ToolError(f"{name} hangs {self.where()}, in a constructor")
        self.cpu.keep()

    def restart(self, expected: Sequence[bytes]) -> None:
        self.cpu.restore(expected)
        self.cycle, self._marks = 0, set()

    def mark(self, address: int) -> None:
        self.cpu.mark(address)
        self._marks.add(address)

    def watch_signature(self, start: int, count: int) -> None:
        self.cpu.watch(self._at(places.SIGNATURE) + start, count)

    def load_key(self, params: Params, key: KeyLoad) -> None:
        self._call("slhlab_load_key", key_writes(self.system, key), self._at(places.KEY), params.n)

    def sign(self, params: Params, message: bytes, opt_rand: bytes) -> None:
        sig, text, rand = map(self._at, (places.SIGNATURE, places.MESSAGE, places.OPT_RAND))
        self._call(
            "slhlab_sign", signing_writes(self.system, message, opt_rand), sig, text, len(message), rand
        )

    def verify(self, key: PublicKey, message: bytes, signature: bytes) -> None:
        sig, text, pk = map(self._at, (places.SIGNATURE, places.MESSAGE, places.PUBLIC_KEY))
        signature = signature[: self.system.signature_room]
        writes = [(sig, signature), (text, message), (pk, key.to_bytes())]
        self._call("slhlab_verify", writes, sig, len(signature), text, len(message), pk)

    def keygen(self, seed: bytes, mask_seed: bytes) -> None:
        """The key appears in the signature's place."""
        writes = [(self._at(places.SEED), seed), (self._at(places.GENERATOR), mask_seed[:16])]
        self._call("slhlab_keygen", writes, self._at(places.SIGNATURE), self._at(places.SEED))

    def _at(self, place: int) -> int:
        return self.system.base + place

    def _call(self, function: str, writes: Writes, *arguments: int) -> None:
        for address, data in writes:
            self.cpu.write(address, data)
        self.cpu.call(self.program.address(function), arguments, self._given)
        self._at_a_mark = self.cpu.registers.pc in self._marks  # which no jump has led to

    def run(self, limit: int, tape: Tape | None = None, row: int = 0) -> int:
        if self._at_a_mark:
            self._at_a_mark = False
            return self.stopped(REACHED, 0)
        port = self.cpu.port
        port.toggles, port.pcs = tape.rows(row, limit) if tape else (0, 0)
        return self.stopped(self.cpu.record(limit), port.cycles)

    def hurry(self, limit: int) -> int:
        return self.stopped(self.cpu.run(_HURRY * limit), self.cpu.port.cycles)

    def stopped(self, stop: int, cycles: int) -> int:
        """Take note of the end of a run."""
        registers, port = self.cpu.registers, self.cpu.port
        self.cycle += cycles
        self.pc, self.sighted, self.sighted_by = registers.pc, port.sighted, port.sighted_by
        self.ra, self.sp = registers.r[self._architecture.ra] & ~1, registers.r[self._architecture.sp]
        if stop >= cpu.TRAPPED:
            raise ToolError(f"{self.name} {self._crash(stop, registers.address)}")
        return stop

    def signature(self, count: int) -> bytes:
        return self.read(self._at(places.SIGNATURE), count)

    def returned(self) -> int:
        return int(self.cpu.registers.r[self._architecture.a0])

    def read(self, address: int, count: int) -> bytes:
        segment = self.cpu.image.segment(address)
        return self.cpu.read(address, min(count, segment.stop - address)) if segment else b""

    def _crash(self, stop: int, address: int) -> str:
        system, core = self.system, self.system.core
        if stop & cpu.IN_DEVICE:
            number = (address - self._at(places.MODELS)) // places.MODEL_BYTES
            models = [each.model for each in system.peripherals[max(0, number) : number + 1]]
            place = f" in {models[0].describe(address)}" if models else ""
            ending = "hung" if stop == cpu.IN_DEVICE else "refused it" if stop & cpu.TRAPPED else "crashed"
            return f"used a peripheral {self.where()}, and its model {ending}{place}"
        bottom = self._at(places.STACK_TOP) - system.stack
        if stop & cpu.BAD_ADDRESS and min(self.sp, bottom) - PAGE <= address < bottom:
            return (
                f"overflowed its stack of {system.stack:,} bytes {self.where()}: raise `stack` in the "
                "target file"
            )
        if stop & cpu.BAD_ADDRESS and self.cpu.image.segment(address):
            return f"used the read-only address {address:#x} {self.where()}"
        if stop & cpu.BAD_ADDRESS:
            remedy = (
                ". If a peripheral lies there, give it a model under `peripherals`" if address >= PAGE else ""
            )
            return f"used the unmapped address {address:#x} {self.where()}{remedy}"
        if stop & cpu.MISALIGNED:
            return f"used the misaligned address {address:#x} {self.where()}"
        if stop & cpu.NO_CODE:
            return f"jumped to {address:#x}, where there is no code, {self.where()}"
        if stop & cpu.TRAPPED:
            return self.trapped()
        word = int.from_bytes(self.read(self.pc, 4), "little")
        if self._architecture.code_bit:
            text = f"{word & 0xFFFF:04x}" + (f" {word >> 16:04x}" if word & 0xFFFF >= 0xE800 else "")
        else:
            text = f"{word if word % 4 == 3 else word & 0xFFFF:#x}"
        return (
            f"has the illegal instruction {text} {self.where()}: the core {core.name} runs "
            f"{core.instructions}"
        )
