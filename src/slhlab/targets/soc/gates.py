"""The whole SoC as a netlist, running its firmware. Only the RAM's array is no gates."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slhlab.errors import InputError, ToolError
from slhlab.sim.engine import Step
from slhlab.sim.gates.engine import GateEngine
from slhlab.sim.gates.lower import netlist_of
from slhlab.sim.gates.netlist import Netlist
from slhlab.sim.registers import Register
from slhlab.slhdsa import Params
from slhlab.slhdsa.hashes import AddressType
from slhlab.slhdsa.reference import W, wots_digits
from slhlab.targets.gate_bench import Draw, Exposure, GateBench
from slhlab.targets.inputs import SPLIT_BYTES, KeyLoad, TraceInput
from slhlab.targets.signing import Signing
from slhlab.targets.simulator import Setup
from slhlab.targets.soc import mailbox
from slhlab.targets.soc.booted import BOOT_CYCLES, NO_PROBES, BootedSoc
from slhlab.targets.soc.design import Design, hdl
from slhlab.targets.soc.first_chains import in_cycles
from slhlab.targets.soc.masking import RECOMBINATION_POINTS
from slhlab.targets.soc.published import secrets_among
from slhlab.targets.soc.recorder import Recorder
from slhlab.targets.soc.regmap import MAP
from slhlab.targets.soc.timeline import SocTimeline
from slhlab.targets.window import Window

PROBED = Window("short-signature")
"""Two key loads, and a signature of a short parameter set up to the end of its first WOTS+ chain."""

IDEAL = "u_trivium.stream_q"
BANKS = ("u_ram.even_bank", "u_ram.odd_bank")
_RESET_CYCLES = 4
_LONGEST_COMMAND = 1000  # cycles, from a tap to its chain's end
_THREE_BLOCKS = 272  # bytes of a message, for PRF_msg and H_msg
_LATE_TAP = W - 2
_AMPLE_CYCLES = 100_000  # for the short set to end a chain, and too few for its signature


def _past_a_chain(design: Design, params: Params) -> int:
    """The cycle by which the core has read the end of the first chain."""
    calls = Recorder(design, params, f"0:{_AMPLE_CYCLES}", _THREE_BLOCKS).hash_calls()
    starts = [call.address and call.address.type == AddressType.WOTS_PRF for call in calls]
    if True not in starts[: -W - 2]:
        raise ToolError(NO_PROBES)
    return calls[starts.index(True) + W + 2].stop


def _earlier_load(design: Design, given: TraceInput) -> KeyLoad:
    """The same key, under other masks."""
    randomness = hashlib.shake_128(given.key_load.mask_seed).digest(SPLIT_BYTES)
    key = (given.sk_seed, given.sk_prf, given.pk_seed, given.pk_root)
    return KeyLoad.split(design.target, *key, randomness, given.key_load.masks)


def _draw(values: Sequence[bytes], is_seed: bool = False) -> Draw:
    rows = np.frombuffer(b"".join(values), np.uint8).reshape(len(values), -1)
    return Draw(rows, 8 * rows.shape[1], is_seed)


class SocGates(GateBench):
    def __init__(self, design: Design, setup: Setup) -> None:
        self._design, self._params, self._message_bytes = design, setup.params, setup.message_bytes
        window = in_cycles(design, setup.params, setup.window, setup.message_bytes)
        self.probes_chains = window == PROBED
        if self.probes_chains:
            # The hardware sees only n. The firmware is the same for all sets, and soon gets to its chains.
            self._params, self._message_bytes = replace(setup.params, h=16, d=16, a=1, k=1), _THREE_BLOCKS
            window = Window("cycles", 0, _past_a_chain(design, self._params))
            why = f"the window ends after the first WOTS+ chain of the short set {self._params.name}"
            self.left_out = {"the rest of a signature": why}
        recorder = Recorder(design, self._params, window, self._message_bytes)
        self._timeline, self.netlist = SocTimeline(recorder, self._message_bytes), netlist_of(hdl(design))
        self._signing = window.start + recorder.n_samples - recorder.key_load_samples
        self._loading = recorder.cycles - self._signing
        self._sampled_loading = 2 * self._loading if self.probes_chains else recorder.key_load_samples
        self._unknown = self._sampled_loading - recorder.key_load_samples  # to the timeline
        self.window = range(window.start, self._sampled_loading + self._signing)
        if design.keccak_shares > 1:
            self.public = [name for name in self.netlist.registers if name.endswith(RECOMBINATION_POINTS)]
            self.ideal = [name for name in self.netlist.registers if name.endswith(IDEAL)]

    def _loads(self, given: TraceInput) -> list[KeyLoad]:
        return (
            [_earlier_load(self._design, given), given.key_load] if self.probes_chains else [given.key_load]
        )

    def _request(self, given: TraceInput) -> mailbox.Request:
        return mailbox.sign(self._params, given.message.ljust(self._message_bytes, b"\0"), given.opt_rand)

    def open(self) -> GateEngine:
        return boot_gates(BootedSoc(self._design), self.netlist)

    def play(self, engine: GateEngine, inputs: Sequence[TraceInput], beyond: bool = False) -> None:
        engine.start(len(inputs))
        for number, keys in enumerate(zip(*map(self._loads, inputs), strict=True)):
            post(engine, [mailbox.load_key(self._params, key) for key in keys])
            run_command(engine, self._loading, number * self._loading if self._sampled_loading else None)
        if self._signing:
            post(engine, [*map(self._request, inputs)])
            run_command(engine, self._signing + _LONGEST_COMMAND * beyond, self._sampled_loading)

    def verilated(self, given: TraceInput) -> Iterable[tuple[Register, NDArray[np.uint8]]]:
        soc = BootedSoc(self._design)
        for key in self._loads(given):
            soc.command(mailbox.load_key(self._params, key))
        if self._signing:
            mailbox.post(soc, self._request(given))
            soc.step(self._signing, start=True)
        return [(register, register.data) for register in soc.registers]

    def locate(self, cycles: Sequence[int]) -> list[dict[str, Any]]:
        known = [min(max(0, cycle - self._unknown), self._timeline.n_cycles - 1) for cycle in cycles]
        places = zip(cycles, self._timeline.locate(known), strict=True)
        return [{"phase": "Key load"} if cycle < self._unknown else place for cycle, place in places]

    def for_probing(self, given: TraceInput) -> TraceInput:
        """With a message for which the second FORS leaf is tapped."""
        return self._with_message(given, 1, 0)

    def _with_message(self, given: TraceInput, fors_leaf: int, keypair: int) -> TraceInput:
        """In the short set, this key pair signs too, and the first chain has a late tap."""

        def fits(signing: Signing) -> bool:
            if signing.revealed_leaves[0] != fors_leaf or not self.probes_chains:
                return signing.revealed_leaves[0] == fors_leaf
            return signing.position(0)[1] == keypair and wots_digits(signing.signed_by(0))[0] == _LATE_TAP

        rest = given.message.ljust(self._message_bytes, b"\0")[4:]
        tried = (given._replace(message=number.to_bytes(4) + rest) for number in count())
        return next(each for each in tried if fits(Signing(self._params, each)))

    def randomness(self, inputs: Sequence[TraceInput]) -> list[Draw]:
        if self._design.keccak_shares < 2:
            return []
        drawn = []
        for keys in zip(*map(self._loads, inputs), strict=True):
            drawn.append(_draw([b"".join(key.sk_seed[1:] + key.sk_prf[1:]) for key in keys]))
            drawn.append(_draw([key.mask_seed for key in keys], is_seed=True))
        return drawn

    def exposures(self, engine: GateEngine, inputs: Sequence[TraceInput]) -> list[Exposure]:
        """In the short set a second message is tried, for which the first key pair must show nothing."""
        if not (self.public and self._signing):
            return []
        messages = [inputs[0].message] + (
            [self._with_message(inputs[0], 0, 1).message] if self.probes_chains else []
        )
        return [
            found
            for message in messages
            for found in self._exposures(engine, [each._replace(message=message) for each in inputs])
        ]

    def _exposures(self, engine: GateEngine, inputs: Sequence[TraceInput]) -> list[Exposure]:
        self.play(engine, inputs, beyond=True)
        stored, n, taken = self.public_nets()[0], self._params.n, []
        for sample, *bits in engine.taken(len(stored)).tolist():
            of_net = dict(zip(stored, bits, strict=True))
            for name in self.public:
                own = np.array([of_net[net] for net in self.netlist.registers[name]])
                if len(follows := np.flatnonzero(own & 4)):
                    size = max(n, follows[-1] // 8 + 1)
                    value = np.packbits(own & 1, bitorder="little").tobytes()[:size]
                    taken.append((name, max(0, sample) - self.window.start, value))
        secrets = secrets_among(Signing(self._params, inputs[0]), [value for *_, value in taken])
        return [Exposure(name, cycle, secrets[value]) for name, cycle, value in taken if value in secrets]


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
