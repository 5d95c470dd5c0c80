"""The firmware of a SoC without hash units on the instruction-set core, behind a model of its mailbox."""

from pathlib import Path

import numpy as np

from slhlab.errors import ToolError
from slhlab.sim.cache import cached
from slhlab.sim.cores.cpu import IN_DEVICE, TRAPPED, Cpu
from slhlab.sim.cores.elf import Elf, Segment
from slhlab.sim.cores.faults import HANGS
from slhlab.sim.cores.image import PAGE, Device, Image
from slhlab.sim.cores.models import CORES, RISCV
from slhlab.sim.tools import RISCV_GCC
from slhlab.targets.faulting import Draws, Ending, FaultSpec, Request, Seen
from slhlab.targets.inputs import MASK_SEED_BYTES, KeyLoad
from slhlab.targets.instructions.operation import Begun, Operation
from slhlab.targets.program import Compiled
from slhlab.targets.soc import mailbox, regmap
from slhlab.targets.soc.design import Design
from slhlab.targets.soc.faults.commands import ENDINGS
from slhlab.targets.soc.regmap import MAP

_MODEL, _MODEL_STACK, _EXIT = 0x7000_0000, 0x7100_0000, 0x7200_0000
_HEADER, _CONTROL_BYTES = 8, 1024
_ANSWERED, _WAITING = 1, 2
_NO_STATUS = (MAP.MAILBOX_STATUS, bytes(4))
_PATIENCE = 1 << 25  # instructions, for the boot and the key load


def _model(sealed: bool) -> Elf:
    source, header = Path(__file__).with_name("host_port.c"), regmap.c_header(vars(MAP))

    def build(out: Path) -> None:
        (out / "soc_map.h").write_text(header)
        flags = (
            "-march=rv32imc",
            *RISCV.abi,
            "-O2",
            "-ffreestanding",
            "-nostdlib",
            "-Wall",
            "-Wextra",
            "-Werror",
            f"-DSEALED={sealed:d}",
        )
        RISCV_GCC.run(
            *flags, f"-Wl,-Ttext={_MODEL:#x},-e,0,--no-relax", f"-I{out}", source, "-o", out / "port.elf"
        )

    path = cached("host-port", (source.read_text(), header, sealed, RISCV_GCC.version()), build) / "port.elf"
    return Elf.read(path.read_bytes(), path)


class SocOperation(Operation):
    """A command through the mailbox. `built` is the SoC that the program runs on."""

    registers = RISCV.registers

    def __init__(
        self, name: str, program: Compiled, spec: FaultSpec, request: Request, built: Design
    ) -> None:
        self.name, self.program, self.source_folder, self.request = name, program, program.folder, request
        self.identity, self._kind, self._shuffles = (
            (program.sha256, "soc", spec.operation),
            spec.operation,
            built.protection.shuffles,
        )
        self.spared = {"the hardware": "the RTL level strikes its flip-flops"}
        self._draws, model = (
            Draws(spec.seed, "soc").take(MASK_SEED_BYTES + mailbox.ORDER_SEED_BYTES),
            _model(built.sealed),
        )
        ram = bytearray(MAP.MAILBOX_BASE)
        for each in program.elf.segments:
            ram[each.address : each.address + len(each.data)] = each.data
        segments = [Segment(0, len(ram), bytes(ram), True, True), *model.segments]
        segments += [Segment(_MODEL_STACK, PAGE), Segment(_EXIT, 4)]
        spans = {
            "mailbox": (MAP.MAILBOX_BASE, MAP.RAM_BYTES - MAP.MAILBOX_BASE),
            "control": (MAP.IO_BASE, _CONTROL_BYTES),
        }
        found = {each.name: each.address for each in model.symbols}
        devices = [
            Device(*span, found[f"{name}_read"], found[f"{name}_write"], _MODEL_STACK + PAGE)
            for name, span in spans.items()
        ]
        self._image, self._port = Image(CORES["rv32"], segments, _EXIT, devices), found["port"]
        self._queue = found["queue"]
        self.output = range(self._port, self._port + _HEADER + spans["mailbox"][1])
        self._before = self._before_load = np.zeros(0, np.uint32)
        self.begin((b"", b"") if spec.operation == "verify" else None)

    def _post(self, cpu: Cpu, request: mailbox.Request) -> None:
        for address, data in [*request, _NO_STATUS]:
            cpu.write(self._port + _HEADER + address - MAP.MAILBOX_BASE, data)
        cpu.write(self._port, np.array([0, 1], "<u4").tobytes())

    def _wait(self, cpu: Cpu) -> int:
        """Run until the firmware waits for a command. Returns the number of instructions."""
        count = 0
        while cpu.run(_PATIENCE) == IN_DEVICE | TRAPPED and (state := cpu.read(self._port, 1)[0]):
            count += int(cpu.port.instructions)
            if state == _WAITING:
                return count
            cpu.write(self._port, bytes(4))
            cpu.registers.pc += 4 if cpu.read(cpu.registers.pc, 1)[0] % 4 == 3 else 2
        raise ToolError(f"{self.name} halts or hangs before it has loaded the key")

    def begin(self, offered: tuple[bytes, bytes] | None) -> Begun:
        cpu, key, request = Cpu(self._image), self.request.key, self.request
        self._wait(cpu)
        if offered:
            self._command(cpu, mailbox.verify(key.public_key, *offered))
            return Begun(cpu)
        shares = (key.sk_seed,), (key.sk_prf,), key.pk_seed, key.pk_root
        self._command(
            cpu, mailbox.load_key(key.params, KeyLoad(*shares, self._draws[:MASK_SEED_BYTES], True))
        )
        self._before_load = self._before
        cpu.keep()
        loading = self._wait(cpu)
        if self._kind == "keygen":
            self._command(cpu, [*mailbox.keygen(), (MAP.MAILBOX_PK_ROOT, bytes(key.params.n))])
            return Begun(cpu)
        order = self._draws[MASK_SEED_BYTES:] if self._shuffles else None
        self._command(cpu, signing := mailbox.sign(key.params, request.message, request.opt_rand, order))
        if self._kind == "sign":
            return Begun(cpu)
        cpu.restore()
        words = {
            (at - MAP.MAILBOX_BASE) // 4
            for address, data in [*signing, _NO_STATUS]
            for at in range(address, address + len(data))
        }
        writes = [each for index in sorted(words) for each in (index, self._before[_HEADER // 4 + index])]
        cpu.write(self._queue, np.array([len(words), *writes], "<u4").tobytes())
        return Begun(cpu, struck=loading)

    def _command(self, cpu: Cpu, request: mailbox.Request) -> None:
        """Post it, and note what the host then knows to be in the mailbox."""
        self._post(cpu, request)
        self._before = np.frombuffer(cpu.read(self.output.start, len(self.output)), "<u4")

    def seen(self, stop: int, returned: int, output: bytes) -> Seen:
        def at(address: int, count: int) -> range:
            return range(start := (_HEADER + address - MAP.MAILBOX_BASE) // 4, start + count // 4)

        words, key = np.frombuffer(output, "<u4"), self.request.key
        status = int(words[at(MAP.MAILBOX_STATUS, 4)][0]) if words[0] == _ANSWERED else None
        ending: Ending = (
            "hang" if stop == HANGS or words[0] == _WAITING else ENDINGS.get(status or 0, "crash")
        )
        if self._kind == "verify":
            return Seen("accepted" if ending == "released" else "harmless" if status is not None else ending)
        own = (
            at(MAP.MAILBOX_SIGNATURE, key.params.sig_bytes)
            if self._kind != "keygen"
            else at(MAP.MAILBOX_PK_ROOT, key.params.n)
        )
        strays, answer = words != self._before, words[own.start : own.stop].tobytes()
        strays[own.start : own.stop] = False
        if self._kind == "load" and words[at(MAP.MAILBOX_COMMAND, 4)][0] != MAP.COMMAND_SIGN:
            strays &= words != self._before_load  # the host sees that the load failed, and wipes its own key
        made = answer if self._kind != "keygen" else key.to_bytes()[: 3 * key.params.n] + answer
        return Seen(ending, made, words[strays].tobytes())
