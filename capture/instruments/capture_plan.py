"""One trace on the board: the script that makes it, and the checks of what the board answers."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from slhlab.capture.instruments.script import NEVER, Report, Script
from slhlab.errors import InputError
from slhlab.slhdsa import Params, SecretKey, sign_internal
from slhlab.slhdsa.hashes import Hashes
from slhlab.targets.inputs import MESSAGE_BYTES, KeyLoad, TraceInput
from slhlab.targets.soc import mailbox
from slhlab.targets.soc.booted import BOOT_CYCLES
from slhlab.targets.soc.design import Design, build_firmware
from slhlab.targets.soc.first_chains import in_cycles
from slhlab.targets.soc.machine import Probes, Soc
from slhlab.targets.soc.recorder import Recorder
from slhlab.targets.soc.regmap import MAP
from slhlab.targets.window import Window

LEAST_REST = 256
_MARGIN_CYCLES = 16  # past the window, so that the abort is not in it


class Piece(NamedTuple):
    """The cycles of one command that one run records."""

    signing: bool
    start: int
    cycles: int


@dataclass(frozen=True)
class Answers:
    """Where one trace's answers lie."""

    key: slice
    load_report: slice
    load_status: slice
    sign_report: slice
    randomizer: slice


def _key_echo(key: KeyLoad) -> bytes:
    """The shares of SK.seed as the mailbox holds them."""
    return b"".join(share.ljust(32, b"\0") for share in key.sk_seed)


def _boot_cycles(design: Design) -> int:
    """From reset until the core stalls, waiting for a command."""
    soc, pc = Soc(design), np.empty(BOOT_CYCLES, np.uint32)
    soc.load(build_firmware(design))
    soc.run(BOOT_CYCLES, Probes(pc=pc))
    return int(np.flatnonzero(pc != pc[-1])[-1]) + _MARGIN_CYCLES


class CapturePlan:
    """Every trace boots the SoC, loads its key, and signs until the window has ended and R is known.

    The script's length and timing are the same for all inputs, so both classes take one path. The named
    windows' lengths come from the simulator, which sees the hash calls.

    Attributes:
        rest: The cycles before a recorded command, in which the echo of moving the key dies away.
    """

    def __init__(self, design: Design, params: Params, window: Window) -> None:
        def cycles_of(name: str) -> int:
            return Recorder(design, params, name, MESSAGE_BYTES).n_samples

        window = in_cycles(design, params, window)
        self.params, self.window, self.rest = params, window, LEAST_REST
        self._boot_cycles = _boot_cycles(design)
        self._load_cycles, self._first_prf = cycles_of("key-load"), cycles_of("first-prf")
        self._whole = cycles_of("sign") if window.name in ("sign", "all") else None
        stop = window.stop or self._whole or self._first_prf
        if stop >= NEVER - _MARGIN_CYCLES:
            raise InputError(f"the window {window} reaches past the end of any signature")
        self._spans = [Piece(False, 0, self._load_cycles)] if window.name in ("key-load", "all") else []
        if window.name != "key-load":
            self._spans.append(Piece(True, window.start, stop - window.start))
        self.cycles = sum(span.cycles for span in self._spans)

    def pieces(self, most_cycles: int) -> list[Piece]:
        return [
            Piece(span.signing, span.start + at, min(most_cycles, span.cycles - at))
            for span in self._spans
            for at in range(0, span.cycles, most_cycles)
        ]

    def leaves_a_signature(self, piece: Piece) -> bool:
        return piece.signing and piece.start + piece.cycles == self._whole

    def add_trace(self, script: Script, piece: Piece, each: TraceInput) -> Answers:
        script.boot(self._boot_cycles)
        script.post(mailbox.load_key(self.params, each.key_load))
        key = script.read(MAP.MAILBOX_SK_SEED, len(_key_echo(each.key_load)))
        script.pause(LEAST_REST if piece.signing else self.rest)
        script.start(NEVER if piece.signing else piece.start)
        script.finish(self._load_cycles + _MARGIN_CYCLES)
        script.pause(_MARGIN_CYCLES)
        load_report, load_status = script.report(), script.read(MAP.MAILBOX_STATUS, 4)

        script.post(mailbox.sign(self.params, each.message, each.opt_rand))
        script.write(MAP.MAILBOX_SIGNATURE, bytes(self.params.n))  # or an earlier run's R would pass
        script.pause(self.rest if piece.signing else LEAST_REST)
        script.start(piece.start if piece.signing else NEVER)
        script.finish(self._signing_cycles(piece) + _MARGIN_CYCLES)
        sign_report = script.report()
        script.halt()
        return Answers(
            key, load_report, load_status, sign_report, script.read(MAP.MAILBOX_SIGNATURE, self.params.n)
        )

    def problem(self, piece: Piece, each: TraceInput, at: Answers, answers: bytes) -> str | None:
        """What shows that the board did not run this input. R covers message, SK.prf and opt_rand."""
        load, sign = Report.parse(answers[at.load_report]), Report.parse(answers[at.sign_report])
        if answers[at.key] != _key_echo(each.key_load):
            return "SK.seed arrived changed in the board's RAM"
        if load.halt or sign.halt:
            return "the firmware crashed"
        if load.busy or int.from_bytes(answers[at.load_status], "little") != MAP.STATUS_OK:
            return "the firmware did not take the key"
        if load.cycles != self._load_cycles:
            return f"the key load took {load.cycles:,} cycles, and {self._load_cycles:,} in simulation"
        hashes = Hashes(self.params, each.pk_seed)
        if answers[at.randomizer] != hashes.prf_msg(each.sk_prf, each.opt_rand, each.message):
            return "the board's R differs from the host's"
        if self.leaves_a_signature(piece) and sign.busy:
            return "the signature did not end in time"
        if not sign.busy and sign.cycles < self._signing_cycles(piece) and not self.leaves_a_signature(piece):
            if self.window.stop:
                raise InputError(
                    f"the window {self.window} reaches past the signature's {sign.cycles:,} cycles"
                )
            return "the signature ended early"
        return None

    def expected_signature(self, each: TraceInput) -> bytes:
        key = SecretKey(self.params, each.sk_seed, each.sk_prf, each.pk_seed, each.pk_root)
        return sign_internal(key, each.message, each.opt_rand)

    def _signing_cycles(self, piece: Piece) -> int:
        return max(self._first_prf, piece.start + piece.cycles if piece.signing else 0)
