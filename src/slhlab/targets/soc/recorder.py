"""Noise-free traces of a simulated target: the flip-flops that toggle at each clock edge."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from slhlab._files import replacing
from slhlab._privacy import OWNER_ONLY
from slhlab._progress import progress
from slhlab.errors import InputError, ToolError
from slhlab.sim.registers import Register
from slhlab.slhdsa import Params, get_params
from slhlab.targets.inputs import KeyLoad, TraceInput
from slhlab.targets.simulator import MAX_SAMPLES
from slhlab.targets.soc import mailbox
from slhlab.targets.soc._native import EVENT, Stop
from slhlab.targets.soc.booted import NO_PROBES, BootedSoc
from slhlab.targets.soc.calls import hash_calls
from slhlab.targets.soc.design import Design
from slhlab.targets.soc.first_chains import in_cycles
from slhlab.targets.soc.machine import Probes
from slhlab.targets.soc.regmap import MAP
from slhlab.targets.timeline import HashCall
from slhlab.targets.window import FIRST_CHAINS, Window

_SURVEY_CYCLES = 1 << 20


class Recorder:
    """Records one window of a built-in target, such as "accel", trace after trace. Each thread needs its own.

    Every trace starts from a snapshot taken after boot, loads its key, and signs until the window ends.
    Sample 0 is the clock edge that starts the window's first command.
    """

    def __init__(
        self, design: Design | str, params: Params | str, window: Window | str, message_bytes: int = 32
    ) -> None:
        self.design, self.params, self.window = Design.of(design), get_params(params), Window.parse(window)
        self.design.check_supports(self.params)
        if not 0 <= message_bytes <= MAP.LIMIT_MESSAGE:
            raise InputError(
                f"a traced message has at most {MAP.LIMIT_MESSAGE:,} bytes, not {message_bytes:,}"
            )
        self._message_bytes = message_bytes
        self._soc = BootedSoc(self.design)
        self._booted = self._soc.save()
        self._samples_key_load = self.window.name in ("key-load", "all")
        is_known = self.window == FIRST_CHAINS
        self.window = in_cycles(self.design, self.params, self.window, message_bytes)
        self._key_load_cycles, self._sign_cycles = self._survey(is_known)
        self.n_samples = (
            self._sign_cycles - self.window.start + self._samples_key_load * self._key_load_cycles
        )

    @property
    def groups(self) -> tuple[str, ...]:
        """The register groups, in the order of `record_groups`."""
        return self._soc.groups

    @property
    def registers(self) -> tuple[Register, ...]:
        return self._soc.registers

    def record(self, key: KeyLoad, message: bytes, opt_rand: bytes) -> NDArray[np.uint16]:
        toggles = np.empty(self.n_samples, np.uint16)
        self._trace(self._soc, key, message, opt_rand, Probes(toggles))
        return toggles

    def record_groups(self, key: KeyLoad, message: bytes, opt_rand: bytes) -> NDArray[np.uint16]:
        """(len(groups), n_samples). The rows add up to `record`."""
        toggles = np.empty((self.n_samples, len(self.groups)), np.uint16)
        self._trace(self._soc, key, message, opt_rand, Probes(toggles))
        return toggles.T

    def record_values(
        self, key: KeyLoad, message: bytes, opt_rand: bytes, registers: Sequence[Register]
    ) -> NDArray[np.uint8]:
        """(n_samples, bytes): the registers' contents side by side, after each clock edge."""
        values = np.empty((self.n_samples, sum(register.data.size for register in registers)), np.uint8)
        self._trace(self._soc, key, message, opt_rand, Probes(watched=registers, values=values))
        return values

    def watch(
        self,
        key: KeyLoad,
        message: bytes,
        opt_rand: bytes,
        registers: Sequence[Register],
        spans: Iterable[range],
    ) -> Iterator[NDArray[np.uint8]]:
        """Like `record_values`, for some stretches of samples, in ascending order. It stops after the last.

        Each stretch gives (len(span) + 1, bytes): row 0 holds the contents before its first clock edge.
        """
        soc, position = self._soc, 0
        sign_at, signing = self.key_load_samples, False

        def play(stop: int, probes: Probes | None = None) -> None:
            nonlocal position, signing
            while position < stop:
                start = position == 0
                if position == sign_at and not signing:
                    mailbox.post(soc, mailbox.sign(self.params, message, opt_rand))
                    start = signing = True
                count = (stop if signing else min(stop, sign_at)) - position
                ended = soc.step(count, probes, start=start and not self.window.start)
                self._expect(ended, ended[0], count)
                position += count

        soc.restore(self._booted)
        mailbox.post(soc, mailbox.load_key(self.params, key))
        if not self._samples_key_load:
            self._expect(soc.step(self._key_load_cycles, start=True), Stop.DONE, self._key_load_cycles)
        if self.window.start:
            mailbox.post(soc, mailbox.sign(self.params, message, opt_rand))
            self._expect(soc.step(self.window.start, start=True), Stop.LIMIT, self.window.start)
            signing = True
        contents = [register.data for register in registers]
        for span in spans:
            if not position <= span.start <= span.stop <= self.n_samples:
                raise InputError(f"the samples {span.start}:{span.stop} are out of order or out of range")
            play(span.start)
            before = np.concatenate(contents)
            values = np.empty((len(span) + 1, len(before)), np.uint8)
            values[0] = before
            play(span.stop, Probes(watched=registers, values=values[1:]))
            yield values

    @property
    def cycles(self) -> int:
        """From the key load to the window's end."""
        return self._key_load_cycles + self._sign_cycles

    def span(self, given: TraceInput) -> range:
        """One input's window short of the whole signature, in cycles from the sign command."""
        soc, window = self._soc, self.window
        if window.name != "first-prf":
            return range(window.start, window.stop or 0)
        soc.restore(self._booted)
        soc.command(mailbox.load_key(self.params, given.key_load))
        mailbox.post(soc, mailbox.sign(self.params, given.message, given.opt_rand))
        return range(soc.step(soc.cycle_budget(self.params), start=True, until_prf=True)[1])

    @property
    def key_load_samples(self) -> int:
        """How many of the window's samples belong to the key load."""
        return self._samples_key_load * self._key_load_cycles

    @property
    def firmware(self) -> Path:
        """The ELF file that the core runs."""
        return self._soc.firmware.path

    def program_counters(self, inputs: tuple[KeyLoad, bytes, bytes] | None = None) -> NDArray[np.uint32]:
        """The instruction in the execute stage at each sample."""
        pc = np.empty(self.n_samples, np.uint32)
        self._trace(self._soc, *(inputs or self._plain_input()), Probes(pc=pc))
        return pc

    def hash_calls(self, inputs: tuple[KeyLoad, bytes, bytes] | None = None) -> list[HashCall]:
        """Return a `HashCall` for each call in the window.

        Their cycles hold for every input, but the tree and the key pair in their addresses only for `inputs`.
        """
        events = [np.empty(0, EVENT)]
        probes = Probes(events=events)
        self._trace(self._soc, *(inputs or self._plain_input()), probes, before=probes)
        return list(hash_calls(np.concatenate(events), self.window.start, self.n_samples))

    def waveform(self, path: Path, key: KeyLoad, message: bytes, opt_rand: bytes) -> None:
        """Write every signal during the window to a VCD file, two time steps a cycle."""
        soc = BootedSoc(self.design, waveform=True)
        with replacing(path, OWNER_ONLY) as partial:
            try:
                self._trace(soc, key, message, opt_rand, Probes(), dump=partial)
            finally:
                soc.dump_to(None)

    def _plain_input(self) -> tuple[KeyLoad, bytes, bytes]:
        key = mailbox.zero_key(self.design.target, self.params)
        return key, bytes(self._message_bytes), bytes(self.params.n)

    def _survey(self, is_known: bool) -> tuple[int, int]:
        """Run the window once. Returns the cycles of the key load, and of signing up to the window's end."""
        soc, window = self._soc, self.window
        key, message, opt_rand = self._plain_input()
        key_load = soc.command(mailbox.load_key(self.params, key))
        if window.name == "key-load" or is_known:
            return key_load, window.stop or 0

        too_long = InputError(
            f"the window {window} on {self.design.target} has more than {MAX_SAMPLES:,} samples: "
            "choose first-prf or a shorter A:B"
        )
        limit = window.stop or MAX_SAMPLES
        whole = window.name in ("sign", "all")
        if limit - window.start > MAX_SAMPLES or (whole and soc.fewest_cycles(self.params) > MAX_SAMPLES):
            raise too_long
        mailbox.post(soc, mailbox.sign(self.params, message, opt_rand))
        stop, total = Stop.LIMIT, 0
        with progress("Measuring the window, cycles", window.stop) as advance:
            while stop is Stop.LIMIT and total < limit:
                if total > soc.cycle_budget(self.params):
                    raise soc.hung(f"no answer in {total:,} cycles")
                count = min(_SURVEY_CYCLES, limit - total)
                stop, cycles = soc.step(count, start=total == 0, until_prf=window.name == "first-prf")
                total += cycles
                advance(cycles)
        if stop is Stop.DONE:
            mailbox.status(soc)
            if window.name == "first-prf":
                raise ToolError(NO_PROBES)
            if window.stop and total < window.stop:
                raise InputError(f"the window {window} reaches past the signature's {total:,} cycles")
        elif stop is Stop.LIMIT and not window.stop:
            raise too_long
        return key_load, total

    def _trace(
        self,
        soc: BootedSoc,
        key: KeyLoad,
        message: bytes,
        opt_rand: bytes,
        probes: Probes,
        before: Probes | None = None,
        dump: Path | None = None,
    ) -> None:
        """`probes` see the window, and `before` the signing cycles that precede it."""
        if len(message) != self._message_bytes:
            raise InputError(
                f"this recorder is for messages of {self._message_bytes} bytes, not {len(message)}"
            )
        if soc is self._soc:
            soc.restore(self._booted)
        window = self.window
        mailbox.post(soc, mailbox.load_key(self.params, key))
        if dump and self._samples_key_load:
            soc.dump_to(dump)
        ended = soc.step(self._key_load_cycles, probes if self._samples_key_load else None, start=True)
        self._expect(ended, Stop.DONE, self._key_load_cycles)
        if window.name == "key-load":
            return
        mailbox.post(soc, mailbox.sign(self.params, message, opt_rand))
        if window.start:
            self._expect(soc.step(window.start, before, start=True), Stop.LIMIT, window.start)
        if dump and not self._samples_key_load:
            soc.dump_to(dump)
        cycles = self._sign_cycles - window.start
        ended = soc.step(cycles, probes, start=not window.start, until_prf=window.name == "first-prf")
        stop = {"first-prf": Stop.PRF_ENDED, "cycles": ended[0]}.get(window.name, Stop.DONE)
        self._expect(ended, stop, cycles)

    def _expect(self, ended: tuple[Stop, int], stop: Stop, cycles: int) -> None:
        if ended != (stop, cycles):
            raise ToolError(
                f"the {self.design.target} target's timing depends on its input, so traces do not align: "
                f"a step that took {cycles:,} cycles now took {ended[1] if ended[1] < cycles else 'more'}. "
                "`slhlab timing` names the branch"
            )
