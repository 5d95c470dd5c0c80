"""The commands that faults disturb in the SoC: signing, and the secure boot of a bad image."""

import struct
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from slhlab.errors import ToolError
from slhlab.slhdsa import Params, sign, sign_internal, verify
from slhlab.slhdsa.sizes import draft_bytes
from slhlab.targets.faulting import Draws, Ending, Overhead, Request
from slhlab.targets.inputs import SPLIT_BYTES, KeyLoad
from slhlab.targets.soc import mailbox
from slhlab.targets.soc.boot import provisioned_loader
from slhlab.targets.soc.booted import BootedSoc
from slhlab.targets.soc.design import Design
from slhlab.targets.soc.faults.upsets import Answer, Stopped, Trials
from slhlab.targets.soc.regmap import MAP

Seen = tuple[Ending, bytes | None, bytes]
"""The `ending`, `output` and `exposed` of one `Disturbed`."""

ENDINGS: dict[int, Ending] = {MAP.STATUS_OK: "released", MAP.STATUS_FAULT: "detected"}
"""By the status in the mailbox. Any other is a crash."""

_STACK_BYTES = 4096
_SEALED_STACK_BYTES = 10_240  # each pass has its own part
_MOST_STRAY_WORDS = 1 << 14


class Command(Protocol):
    """A command that waits in the mailbox.

    Attributes:
        events: Those of its hash calls, as `Trials.events` has them.
        offered: The image and the signature that a boot loader gets.
    """

    trials: Trials
    ram_in_use: list[range]
    events: NDArray[np.void]
    offered: tuple[bytes, bytes] | None

    def decision(self) -> int | None:
        """The cycle in which the comparison begins, if there is one. `trials` has been prepared."""

    def observe(self, answer: Answer) -> Seen:
        """Call it while the machine is as the trial left it."""


def measure(command: Command, params: Params) -> Overhead:
    soc = command.trials.soc
    calls, dual = int((command.events["begins"] != 0).sum()), soc.design.is_dual
    return Overhead(
        2 * calls if dual else calls,
        command.trials.fault_free_cycles,
        sum(register.entries * register.bits for register in soc.registers),
        MAP.RAM_BYTES if dual else soc.design.protection.drafts * draft_bytes(params),
    )


def _span(start: int, count: int) -> range:
    return range(start, start + count)


def _firmware_ram(soc: BootedSoc, signature_bytes: int) -> list[range]:
    stack = _SEALED_STACK_BYTES if soc.design.sealed else _STACK_BYTES
    return [
        range(soc.firmware.symbol("__bss_end")),
        range(MAP.MAILBOX_BASE - stack, MAP.MAILBOX_SK_SEED),
        _span(MAP.MAILBOX_SIGNATURE, signature_bytes),
    ]


class Signing:
    """A key is loaded, and the mailbox asks for the signature of `request`. `requests` are those two."""

    offered: tuple[bytes, bytes] | None = None

    def __init__(
        self, soc: BootedSoc, request: Request, shares: KeyLoad, order_seed: bytes | None, most_cycles: int
    ) -> None:
        params, design = request.key.params, soc.design
        self._size = params.sig_bytes
        signing = mailbox.sign(params, request.message, request.opt_rand, order_seed)
        self.requests = mailbox.load_key(params, shares), [*signing, (MAP.MAILBOX_STATUS, bytes(4))]
        soc.command(self.requests[0])
        mailbox.post(soc, self.requests[1])
        self._before = soc.save()[1]
        self._strays = np.zeros(_MOST_STRAY_WORDS, "<u4")
        addresses = [*range(MAP.MAILBOX_SIGNATURE, MAP.MAILBOX_SIGNATURE + self._size, 4), MAP.MAILBOX_STATUS]
        self.trials = Trials(soc, addresses, most_cycles)
        self.events = self.trials.events
        self.fault_free = sign_internal(request.key, request.message, request.opt_rand)
        if soc.read(MAP.MAILBOX_SIGNATURE, self._size) != self.fault_free:
            raise ToolError(f"even without a fault, {design.target} does not make the right signature")
        self._undisturbed_strays = self._stray_words()
        drafts = [MAP.GUARD_FIRST_DRAFT, MAP.GUARD_SECOND_DRAFT][: design.protection.drafts]
        self.ram_in_use = [*_firmware_ram(soc, self._size), _span(MAP.MAILBOX_MESSAGE, len(request.message))]
        self.ram_in_use += [_span(draft, self._size) for draft in drafts]

    @classmethod
    def built_in(cls, design: Design, request: Request, seed: int) -> "Signing":
        key, soc, draws = request.key, BootedSoc(design), Draws(seed, "soc")
        parts = key.sk_seed, key.sk_prf, key.pk_seed, key.pk_root
        shares = KeyLoad.split(design.target, *parts, draws.take(SPLIT_BYTES))
        order_seed = draws.take(mailbox.ORDER_SEED_BYTES) if design.protection.shuffles else None
        return cls(soc, request, shares, order_seed, soc.cycle_budget(key.params))

    def decision(self) -> int | None:
        trials, soc = self.trials, self.trials.soc
        if soc.design.is_dual:
            return trials.command_cycles - 1
        if not soc.design.guarded:
            return None
        calls = trials.events["cycle"]
        if soc.design.sealed:
            # A standing fault changes how long the verification takes, so the search starts in the passes.
            return trials.reaches(soc.firmware.symbol("slh_draft_words"), int(calls[len(calls) // 2]))
        return trials.reaches(soc.firmware.symbol("slh_release"), int(calls[-1]))

    def observe(self, answer: Answer) -> Seen:
        output, status = answer.words[: self._size], int.from_bytes(answer.words[self._size :], "little")
        ending = ENDINGS.get(status, "crash") if answer.stopped is Stopped.ANSWERED else "crash"
        strays = self._undisturbed_strays if answer is self.trials.undisturbed else self._stray_words()
        return "hang" if answer.stopped is Stopped.HUNG else ending, output, strays

    def _stray_words(self) -> bytes:
        """What has changed in the rest of the mailbox, which the host can read as well."""
        soc, found = self.trials.soc, b""
        if soc.design.is_dual:  # nothing of one instance alone passes the comparator
            return found
        rest = range(MAP.MAILBOX_SIGNATURE + self._size, MAP.RAM_BYTES)
        for span in (range(MAP.MAILBOX_BASE, MAP.MAILBOX_SIGNATURE), rest):
            count = soc.call(
                "changed", self._before, span.start, len(span), self._strays.ctypes.data, len(self._strays)
            )
            found += self._strays[:count].tobytes()
        return found


def _image(result: int) -> bytes:
    return struct.pack("<2I", result << 20 | 0x513, 0x00100073)  # li a0, result; ebreak


class BadBoot:
    """A loader is offered an image with the signature of another one."""

    def __init__(self, design: Design, request: Request, hardened: bool) -> None:
        key = request.key
        signature = sign(key, _image(0), opt_rand=request.opt_rand)
        # In a toy set, one signature fits many messages.
        self._image = next(i for i in map(_image, range(1, 2048)) if not verify(key.public_key, i, signature))
        soc = provisioned_loader(
            design, key.public_key, f"boot/{'hardened' if hardened else 'secure'}_boot.c"
        )
        mailbox.post(soc, mailbox.signed_message(self._image, signature))
        self.trials = Trials(soc, [MAP.MAILBOX_STATUS], soc.cycle_budget(key.params))
        self.events = self.trials.events
        self.offered: tuple[bytes, bytes] | None = self._image, signature
        self.ram_in_use = [*_firmware_ram(soc, len(signature)), _span(MAP.BOOT_IMAGE, len(self._image))]

    def decision(self) -> int:
        """From the end of the last hash call."""
        return int(self.trials.events["cycle"][-1])

    def observe(self, answer: Answer) -> Seen:
        if answer.stopped is Stopped.HALTED:
            ran = self.trials.soc.pc in _span(MAP.BOOT_IMAGE, len(self._image))
            return "accepted" if ran else "crash", None, b""
        return "hang" if answer.stopped is Stopped.HUNG else "harmless", None, b""
