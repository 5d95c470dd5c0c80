"""The whole SoC as a netlist, running its firmware. Only the RAM's array is no gates."""

from collections.abc import Iterable, Sequence
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slhlab.errors import InputError
from slhlab.sim.engine import Step
from slhlab.sim.gates.engine import GateEngine
from slhlab.sim.gates.lower import netlist_of
from slhlab.sim.gates.netlist import Netlist
from slhlab.sim.registers import Register
from slhlab.targets.gate_bench import GateBench
from slhlab.targets.inputs import TraceInput
from slhlab.targets.signing import Signing
from slhlab.targets.simulator import Setup
from slhlab.targets.soc import mailbox
from slhlab.targets.soc.booted import BOOT_CYCLES, BootedSoc
from slhlab.targets.soc.design import Design, hdl
from slhlab.targets.soc.first_chains import in_cycles
from slhlab.targets.soc.masking import RECOMBINATION_POINTS
from slhlab.targets.soc.recorder import Recorder
from slhlab.targets.soc.regmap import MAP
from slhlab.targets.soc.timeline import SocTimeline
from slhlab.targets.window import Window

PROBED = Window("three-prf")
"""From the key load to the end of the third PRF call. The second is the one that the signature shows."""

BANKS = ("u_ram.even_bank", "u_ram.odd_bank")
_RESET_CYCLES = 4
_LONGEST_COMMAND = 1000  # cycles, from a tap to its chain's end


def _third_prf(design: Design, setup: Setup) -> int:
    first = Recorder(design, setup.params, "first-prf", setup.message_bytes).n_samples
    calls = Recorder(design, setup.params, f"0:{3 * first}", setup.message_bytes).hash_calls()
    return [call.stop for call in calls if call.function == "PRF"][:3][-1]


class SocGates(GateBench):
    def __init__(self, design: Design, setup: Setup) -> None:
        self._design, self._params, window = design, setup.params, setup.window
        window = in_cycles(design, setup.params, window, setup.message_bytes)
        if probed := window == PROBED:
            window = Window("cycles", 0, _third_prf(design, setup))
        recorder = Recorder(design, setup.params, window, setup.message_bytes)
        self._timeline, self.netlist = SocTimeline(recorder, setup.message_bytes), netlist_of(hdl(design))
        self._signing = window.start + recorder.n_samples - recorder.key_load_samples
        self._loading = recorder.cycles - self._signing
        self._sampled_loading = self._loading if probed else recorder.key_load_samples
        self._unknown = self._sampled_loading - recorder.key_load_samples  # to the timeline
        self.window = range(window.start, self._sampled_loading + self._signing)
        if design.keccak_shares > 1:
            self.public = [name for name in self.netlist.registers if name.endswith(RECOMBINATION_POINTS)]

    def open(self) -> GateEngine:
        return boot_gates(BootedSoc(self._design), self.netlist)

    def play(self, engine: GateEngine, inputs: Sequence[TraceInput], beyond: bool = False) -> None:
        params = self._params
        engine.start(len(inputs))
        post(engine, [mailbox.load_key(params, each.key_load) for each in inputs])
        run_command(engine, self._loading, 0 if self._sampled_loading else None)
        if self._signing:
            post(engine, [mailbox.sign(params, each.message, each.opt_rand) for each in inputs])
            run_command(engine, self._signing + _LONGEST_COMMAND * beyond, self._sampled_loading)

    def verilated(self, given: TraceInput) -> Iterable[tuple[Register, NDArray[np.uint8]]]:
        soc = BootedSoc(self._design)
        soc.command(mailbox.load_key(self._params, given.key_load))
        if self._signing:
            mailbox.post(soc, mailbox.sign(self._params, given.message, given.opt_rand))
            soc.step(self._signing, start=True)
        return [(register, register.data) for register in soc.registers]

    def locate(self, cycles: Sequence[int]) -> list[dict[str, Any]]:
        known = [min(max(0, cycle - self._unknown), self._timeline.n_cycles - 1) for cycle in cycles]
        places = zip(cycles, self._timeline.locate(known), strict=True)
        return [{"phase": "Key load"} if cycle < self._unknown else place for cycle, place in places]

    def for_probing(self, given: TraceInput) -> TraceInput:
        """With a message for which the second FORS leaf is tapped."""
        tried = (given._replace(message=number.to_bytes(4) + given.message[4:]) for number in count())
        return next(each for each in tried if Signing(self._params, each).revealed_leaves[0] == 1)


def boot_gates(soc: BootedSoc, netlist: Netlist) -> GateEngine:
    """An engine that starts each run where `soc` has booted its firmware."""
    if sorted(memory["name"] for memory in netlist.memories) != [*BANKS]:
        raise InputError(f"the large arrays of the netlist must be {' and '.join(BANKS)}")
    ram = np.zeros(MAP.RAM_BYTES, np.uint8)
    for address, data in soc.firmware.pieces:
        ram[address : address + len(data)] = list(data)
    bits = np.unpackbits(ram, bitorder="little").reshape(-1, 2, 16)
    engine = GateEngine(netlist, ["clk_i"], initial={name: bits[:, i].copy() for i, name in enumerate(BANKS)})
    _tick(engine, _RESET_CYCLES)
    _set(engine, "rst_ni", 1)
    _tick(engine, BOOT_CYCLES)
    engine.keep()
    return engine


def _set(engine: GateEngine, port: str, value: int) -> None:
    engine.write(engine.ports[port], 0, np.full((1, 1), value, np.uint8))


def _tick(engine: GateEngine, cycles: int, sample: int | None = None) -> None:
    samples = range(0) if sample is None else range(sample, sample + cycles)
    engine.run(Step(np.full(engine.n_copies, cycles), None, (), np.zeros(0, np.uint64), samples))


def run_command(engine: GateEngine, cycles: int, sample: int | None) -> None:
    _set(engine, "start_i", 1)
    _tick(engine, 1, sample)
    _set(engine, "start_i", 0)
    _tick(engine, cycles - 1, None if sample is None else sample + 1)


def post(engine: GateEngine, requests: Sequence[mailbox.Request]) -> None:
    for parts in zip(*requests, strict=True):
        rows = np.frombuffer(b"".join(data for _, data in parts), np.uint8).reshape(len(parts), -1)
        for at in range(0, rows.shape[1], 2):
            word, half = divmod((parts[0][0] + at) // 2, 2)
            engine.poke(BANKS[half], word, rows[:, at : at + 2])
