"""The commands that faults disturb in the SoC: signing, and the secure boot of a bad image."""

import struct
from dataclasses import replace
from functools import lru_cache
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from slhlab.errors import ToolError
from slhlab.faults import grading
from slhlab.faults.grading import Grade, Grader, Outcome, fault_free_signer
from slhlab.faults.source import Draws, Injection, Replay, Request
from slhlab.faults.sources.secret_scan import SecretScan
from slhlab.slhdsa import sign, sign_internal, verify
from slhlab.targets.inputs import SPLIT_BYTES, KeyLoad
from slhlab.targets.soc import mailbox
from slhlab.targets.soc.boot import provisioned_loader
from slhlab.targets.soc.booted import BootedSoc
from slhlab.targets.soc.design import Design
from slhlab.targets.soc.regmap import MAP
from slhlab.targets.soc.upsets import Answer, Ending, Trials

_STACK_BYTES = 4096
_MOST_STRAY_WORDS = 1 << 14


class Command(Protocol):
    trials: Trials
    ram_in_use: list[range]
    events: NDArray[np.void]
    """Of its hash calls, as `Trials.events` has them."""

    def decision(self) -> int | None:
        """The cycle in which the comparison begins, if there is one. `trials` has been prepared."""

    def grade(self, answer: Answer) -> Grade:
        """Call it while the machine is as the trial left it."""

    def replay(self, injection: Injection, answer: Answer) -> Replay: ...


def _span(start: int, count: int) -> range:
    return range(start, start + count)


def _firmware_ram(soc: BootedSoc, signature_bytes: int) -> list[range]:
    return [
        range(soc.firmware.symbol("__bss_end")),
        range(MAP.MAILBOX_BASE - _STACK_BYTES, MAP.MAILBOX_SK_SEED),
        _span(MAP.MAILBOX_SIGNATURE, signature_bytes),
    ]


class Signing:
    """A key is loaded, and the mailbox asks for the signature of `request`."""

    def __init__(self, design: Design, request: Request, seed: int) -> None:
        key, params, draws = request.key, request.key.params, Draws(seed, "soc")
        self._request, self._size = request, params.sig_bytes
        soc, shares, budget = self._boot(design, draws.take(SPLIT_BYTES))
        soc.command(mailbox.load_key(params, shares))
        order_seed = draws.take(mailbox.ORDER_SEED_BYTES) if design.countermeasure == "shuffled" else None
        mailbox.post(soc, mailbox.sign(params, request.message, request.opt_rand, order_seed))
        soc.write(MAP.MAILBOX_STATUS, bytes(4))
        self._before = soc.save()[1]
        self._strays = np.zeros(_MOST_STRAY_WORDS, "<u4")

        addresses = [*range(MAP.MAILBOX_SIGNATURE, MAP.MAILBOX_SIGNATURE + self._size, 4), MAP.MAILBOX_STATUS]
        self.trials = Trials(soc, addresses, budget)
        self.events = self.trials.events
        self._fault_free = sign_internal(key, request.message, request.opt_rand)
        if soc.read(MAP.MAILBOX_SIGNATURE, self._size) != self._fault_free:
            raise ToolError(f"even without a fault, {design.target} does not make the right signature")
        self._grader = Grader(
            key.public_key, request.message, self._fault_free, fault_free_signer(key, request.message)
        )
        self._scan = SecretScan(request, self._fault_free)
        # Faults in the decision lead to the same few outputs again and again.
        self._grade = lru_cache(512)(self._grade_afresh)
        self._undisturbed_strays = self._stray_words()

        drafts = [MAP.GUARD_FIRST_DRAFT, MAP.GUARD_SECOND_DRAFT][
            : 1 if design.countermeasure == "verify" else 2
        ]
        self.ram_in_use = [*_firmware_ram(soc, self._size), _span(MAP.MAILBOX_MESSAGE, len(request.message))]
        self.ram_in_use += [_span(draft, self._size) for draft in drafts if design.guarded]

    def _boot(self, design: Design, randomness: bytes) -> tuple[BootedSoc, KeyLoad, int]:
        """The machine, the key as it takes it, and the most cycles that a signature may take."""
        key, soc = self._request.key, BootedSoc(design)
        shares = KeyLoad.split(design.target, key.sk_seed, key.sk_prf, key.pk_seed, key.pk_root, randomness)
        return soc, shares, soc.cycle_budget(key.params)

    def decision(self) -> int | None:
        trials, soc = self.trials, self.trials.soc
        if soc.design.countermeasure == "dual":
            return trials.command_cycles - 1
        if not soc.design.guarded:
            return None
        return trials.reaches(soc.firmware.symbol("slh_release"), int(trials.events["cycle"][-1]))

    def grade(self, answer: Answer) -> Grade:
        return self._grade(
            answer, self._undisturbed_strays if answer is self.trials.undisturbed else self._stray_words()
        )

    def replay(self, injection: Injection, answer: Answer) -> Replay:
        released = injection.grade.outcome is not Outcome.DETECTED
        return self._request.replay(
            injection, self._fault_free, answer.words[: self._size] if released else None
        )

    def _stray_words(self) -> bytes:
        """What has changed in the rest of the mailbox, which the host can read as well."""
        soc, found = self.trials.soc, b""
        if soc.design.countermeasure == "dual":  # nothing of one instance alone passes the comparator
            return found
        rest = range(MAP.MAILBOX_SIGNATURE + self._size, MAP.RAM_BYTES)
        for span in (range(MAP.MAILBOX_BASE, MAP.MAILBOX_SIGNATURE), rest):
            count = soc.call(
                "changed", self._before, span.start, len(span), self._strays.ctypes.data, len(self._strays)
            )
            found += self._strays[:count].tobytes()
        return found

    def _grade_afresh(self, answer: Answer, strays: bytes) -> Grade:
        output, status = answer.words[: self._size], int.from_bytes(answer.words[self._size :], "little")
        endings: dict[int, grading.Ending] = {MAP.STATUS_OK: "released", MAP.STATUS_FAULT: "detected"}
        ending = endings.get(status, "crash") if answer.ending is Ending.ANSWERED else "crash"
        grade = self._grader.grade(output, "hang" if answer.ending is Ending.HUNG else ending)
        return replace(grade, secret=self._scan.find(output + strays, grade.outcome.exploitable))


def _image(result: int) -> bytes:
    return struct.pack("<2I", result << 20 | 0x513, 0x00100073)  # li a0, result; ebreak


class BadBoot:
    """A loader is offered an image with the signature of another one."""

    def __init__(self, design: Design, request: Request, hardened: bool) -> None:
        self._key = key = request.key
        self._signature = sign(key, _image(0), opt_rand=request.opt_rand)
        # In a toy set, one signature fits many messages.
        self._image = next(
            i for i in map(_image, range(1, 2048)) if not verify(key.public_key, i, self._signature)
        )
        soc = provisioned_loader(
            design, key.public_key, f"boot/{'hardened' if hardened else 'secure'}_boot.c"
        )
        mailbox.post(soc, mailbox.signed_message(self._image, self._signature))
        self.trials = Trials(soc, [MAP.MAILBOX_STATUS], soc.cycle_budget(key.params))
        self.events = self.trials.events
        self.ram_in_use = [
            *_firmware_ram(soc, len(self._signature)),
            _span(MAP.BOOT_IMAGE, len(self._image)),
        ]

    def decision(self) -> int:
        """From the end of the last hash call."""
        return int(self.trials.events["cycle"][-1])

    def grade(self, answer: Answer) -> Grade:
        if answer.ending is Ending.HALTED:
            ran = self.trials.soc.pc in _span(MAP.BOOT_IMAGE, len(self._image))
            return Grade(Outcome.EXPLOITABLE_INVALID if ran else Outcome.CRASH)
        return Grade(Outcome.HANG if answer.ending is Ending.HUNG else Outcome.HARMLESS)

    def replay(self, injection: Injection, answer: Answer) -> Replay:
        return Replay(injection, self._key.public_key, self._image, self._signature, None)
