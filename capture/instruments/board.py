"""A CW305 that holds our bitstream, driven through NewAE's chipwhisperer package."""

import secrets
import time
from contextlib import suppress
from typing import Any, Self

from slhlab._progress import note
from slhlab._stored import SCANNING_BITSTREAMS, differences
from slhlab.capture.instruments import sources
from slhlab.capture.instruments.bitstream import TIMED_MHZ, check_bit_file
from slhlab.capture.instruments.failures import BenchFailure, Mishap, makers_library, talking_to
from slhlab.capture.instruments.script import Report, Script
from slhlab.capture.instruments.settings import Bench
from slhlab.capture.instruments.sources import BOARD
from slhlab.errors import InputError, ToolError
from slhlab.slhdsa import SecretKey
from slhlab.slhdsa.sizes import signing_hash_calls
from slhlab.targets.inputs import SPLIT_BYTES, KeyLoad
from slhlab.targets.soc import mailbox
from slhlab.targets.soc.design import TARGETS, Design, build_firmware
from slhlab.targets.soc.regmap import MAP

__all__ = ["Board"]

_NAME = "the CW305"
_CORE_PLL = 1
_TRANSFER_BYTES = 1 << 14
_CONTROL_BYTES = 44  # the most that goes by the control endpoint
_BULK_BYTES = (8188, 1020)  # for today's firmware, and for that of 2021, which wraps at 1,024
_PACKET_BYTES = 64
_DUAL_IMAGE = 0x4000  # its RAM repeats after 128 KiB, which puts the stack below 0x8000
_SETTLE_SECONDS = 0.05  # for the PLL and the supply
_GRACE_SECONDS = 0.1
_POLL_SECONDS = (0.0002, 0.05)  # the first wait, and the longest


class Board:
    """Connects, programs the FPGA if the bench names a bitstream, and checks that it holds `design`.

    Call `start` once the clock runs. With `from_scope` that clock is the scope's, on HS2. Otherwise it is the
    board's PLL, which HS1 passes to the scope. The DIP switches are overridden either way.

    Attributes:
        write_bytes: The longest write that the board's firmware was seen to take, once it has started.
    """

    def __init__(self, design: Design | str, bench: Bench, from_scope: bool = False) -> None:
        self.design = Design.of(design)
        self.clock_hz = bench.clock_mhz * 1e6
        self._firmware = build_firmware(self.design)
        if self.design.is_dual and max(at + len(data) for at, data in self._firmware.pieces) > _DUAL_IMAGE:
            raise InputError(f"on the board, dual has room for {_DUAL_IMAGE:,} bytes of firmware")
        clock_bit = BOARD.CONTROL_FROM_HS2 if from_scope else BOARD.CONTROL_CLOCK_OUT
        self._control = 1 << BOARD.CONTROL_OVERRIDE | 1 << clock_bit
        self._parity, self.write_bytes = 0, 0
        if bench.bitstream:
            check_bit_file(bench.bitstream)
        if bench.clock_mhz > TIMED_MHZ:
            note(f"warning: the bitstream's timing is checked for {TIMED_MHZ} MHz, not {bench.clock_mhz:g}")
        cw = makers_library("chipwhisperer")
        with talking_to(_NAME):
            self._target: Any = cw.target(
                None,
                cw.targets.CW305,
                bsfile=str(bench.bitstream) if bench.bitstream else None,
                force=bench.bitstream is not None,  # or a configured FPGA keeps its old design
                slurp=False,
                sn=bench.board_serial,
            )
        self._target.bytecount_size = 0  # so that addresses count bytes
        try:
            with talking_to(_NAME):
                self._check_identity(bench)
                self._target.vccint_set(bench.core_volts)  # nothing on the board measures it
                self._set_pll(enabled=not from_scope)
                self._target.fpga_write(BOARD.BUS_CONTROL, bytes([self._control]))
            time.sleep(_SETTLE_SECONDS)
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        with suppress(BenchFailure), talking_to(_NAME):
            self._target.usb_clk_setenabled(True)
            self._target.dis()

    def reset(self) -> None:
        """Abort any script, and hold the SoC in reset. RAM keeps its contents."""
        with talking_to(_NAME):
            for control in (self._control, self._control | 1 << BOARD.CONTROL_ENABLE):
                self._target.fpga_write(BOARD.BUS_CONTROL, bytes([control]))
                time.sleep(_POLL_SECONDS[0])
        self._parity = 0

    def start(self) -> None:
        """Reset, load the firmware, and read it back."""
        self.reset()
        if not self.write_bytes:
            self.write_bytes = next(filter(self._takes_writes_of, _BULK_BYTES), _CONTROL_BYTES)
        for address, data in self._firmware.pieces:
            self.write(address, data)
            if self.read(address, len(data)) != data:
                raise BenchFailure(
                    Mishap.WRONG_ANSWER, "the firmware reads back differently from the CW305's RAM"
                )

    def run(self, script: Script) -> bytes:
        """Play a script, and return its answers. The USB clock is off for the script's likely cycles."""
        target, code = self._target, bytes(script)
        with talking_to(_NAME):
            self._write_script(code, self.write_bytes or _CONTROL_BYTES)
            # The library's go() cannot be used: it writes a register after it has stopped the clock.
            target.usb_clk_setenabled(False)
            try:
                target.usb_trigger_toggle()
                time.sleep(1.01 * script.likely_cycles / self.clock_hz)
            finally:
                target.usb_clk_setenabled(True)
            self._await_end((script.most_cycles - script.likely_cycles) / self.clock_hz + _GRACE_SECONDS)
            return b"".join(
                self._read_bus(BOARD.BUS_ANSWERS + at, min(_TRANSFER_BYTES, script.answer_bytes - at))
                for at in range(0, script.answer_bytes, _TRANSFER_BYTES)
            )

    def write(self, address: int, data: bytes) -> None:
        for at in range(0, len(data), _TRANSFER_BYTES):
            script = Script()
            script.write(address + at, data[at : at + _TRANSFER_BYTES])
            self.run(script)

    def read(self, address: int, count: int) -> bytes:
        data = b""
        for at in range(0, count, _TRANSFER_BYTES):
            script = Script()
            answer = script.read(address + at, min(_TRANSFER_BYTES, count - at))
            data += self.run(script)[answer]
        return data

    def sign(
        self, key: SecretKey, message: bytes, opt_rand: bytes | None = None, masks: bool = True
    ) -> tuple[bytes, int]:
        """Like `slhlab.sim.Signer.sign`: the signature of M', and its cycles."""
        randomness = secrets.token_bytes(SPLIT_BYTES)
        secret_and_public = (key.sk_seed, key.sk_prf, key.pk_seed, key.pk_root)
        load = KeyLoad.split(self.design.target, *secret_and_public, randomness, masks)
        self.design.check_supports(key.params)
        script = Script()
        script.boot()
        self.run(script)
        self._command(0, mailbox.load_key(key.params, load))
        order = self.order_seed(secrets.token_bytes(mailbox.ORDER_SEED_BYTES))
        request = mailbox.sign(key.params, message, key.pk_seed if opt_rand is None else opt_rand, order)
        cycles = self._command(signing_hash_calls(key.params), request, message)
        return self.read(MAP.MAILBOX_SIGNATURE, key.params.sig_bytes), cycles

    def erase(self) -> int:
        """Like `slhlab.sim.Signer.erase`. A reset erases nothing, so call it before you leave the board."""
        script = Script()
        script.boot()
        self.run(script)
        return self._command(0, mailbox.erase())

    def order_seed(self, randomness: bytes) -> bytes | None:
        """Only the firmware of the `shuffled` countermeasure takes one."""
        return randomness if self.design.protection.shuffles else None

    def _command(self, hash_calls: int, request: mailbox.Request, message: bytes = b"") -> int:
        # Several times what any command takes, a full piece of message included.
        limit = (hash_calls + 500) * (2_000 if self.design.keccak_shares else 200_000)
        total = 0

        def execute() -> None:
            nonlocal total
            script = Script()
            script.start()
            script.finish(limit, likely=0)
            answer = script.report()
            report = Report.parse(self.run(script)[answer])
            if report.halt or report.busy:
                what = "crashed" if report.halt else "gave no answer"
                raise BenchFailure(Mishap.NO_ANSWER, f"the firmware {what} after {report.cycles:,} cycles")
            total += report.cycles

        try:
            mailbox.transact(self, request, execute, message)
        except BenchFailure:
            raise
        except ToolError as refusal:  # the request was sound when it left
            raise BenchFailure(Mishap.WRONG_ANSWER, str(refusal)) from refusal
        return total

    def _read_bus(self, address: int, count: int) -> bytes:
        data = bytes(self._target.fpga_read(address, count))
        if len(data) != count:
            raise BenchFailure(Mishap.SHORT_READ, f"{_NAME} sent {len(data)} of {count} bytes")
        return data

    def _await_end(self, seconds: float) -> None:
        wait, longest = _POLL_SECONDS
        while True:
            control, status = self._read_bus(BOARD.BUS_CONTROL, 2)
            if control != self._control | 1 << BOARD.CONTROL_ENABLE:
                raise BenchFailure(Mishap.NO_ANSWER, "the FPGA has lost its configuration")
            if status >> BOARD.STATUS_PARITY & 1 != self._parity:
                self._parity ^= 1
                return
            if seconds <= 0:
                raise BenchFailure(
                    Mishap.NO_ANSWER, "the CW305 did not finish its script: is its core clock running?"
                )
            time.sleep(wait)
            seconds, wait = seconds - wait, min(2 * wait, longest)

    def _check_identity(self, bench: Bench) -> None:
        target = self.design.target
        if self.design.is_dual or self.design.sealed:
            target += f" --countermeasure {self.design.countermeasure}"
        remedy = f"run `slhlab bitstream --target {target}`, and name its file with --bench bitstream=FILE"
        if not self._target.fpga.isFPGAProgrammed():
            if bench.bitstream:
                raise ToolError(
                    f"{bench.bitstream} did not configure the FPGA: is the board powered, "
                    "its FPGA an XC7A100T, and are the mode switches S1 at 1, 1, 1?"
                )
            raise ToolError(f"the CW305's FPGA is not configured: {remedy}")
        found, wanted = (
            self._read_bus(BOARD.BUS_IDENTITY, sources.IDENTITY_BYTES),
            sources.identity(self.design),
        )
        if differences({"identity": found.hex()}, {"identity": wanted.hex()}):
            targets = {sources.identity(Design(name, self.design.rtl)): name for name in TARGETS}
            build = f"the {targets[found]} target" if found in targets else "other sources"
            raise ToolError(
                f"stale bitstream: {bench.bitstream or 'the design in the FPGA'} was built from {build} "
                f"(identity {found.hex()[:8]}, wanted {wanted.hex()[:8]}): {remedy}"
            )
        if found.hex() in SCANNING_BITSTREAMS:
            note("warning: this early bitstream scans its configuration, which adds noise: build it again")

    def _write_script(self, code: bytes, most: int) -> None:
        """A bulk write of whole packets never ends, and would swallow the next."""
        at = 0
        while size := min(most, len(code) - at):
            size -= 4 * (size % _PACKET_BYTES == 0)
            self._target.fpga_write(BOARD.BUS_SCRIPT + at, code[at : at + size])
            at += size

    def _takes_writes_of(self, count: int) -> bool:
        """NewAE's builds lose or wrap bulk writes, and all report one version. So each size is tried."""
        # Played as instructions, as they would be if they landed in the wrong place, these words all end.
        pattern = bytes(byte & 0x0F for byte in secrets.token_bytes(2 * count + 64))
        script = Script()
        script.write(MAP.MAILBOX_SIGNATURE, pattern)
        self.write_bytes = _CONTROL_BYTES
        self.run(Script())  # what a lost write would leave in place
        self.write_bytes = count
        self.run(script)
        self.write_bytes = _CONTROL_BYTES
        return self.read(MAP.MAILBOX_SIGNATURE, len(pattern)) == pattern

    def _set_pll(self, enabled: bool) -> None:
        pll = self._target.pll
        pll.pll_enable_set(enabled)
        for output in range(3):  # an unused clock is only noise
            pll.pll_outenable_set(enabled and output == _CORE_PLL, output)
        if enabled:
            pll.pll_outfreq_set(self.clock_hz, _CORE_PLL)
            if abs((found := pll.pll_outfreq_get(_CORE_PLL)) / self.clock_hz - 1) > 1e-3:
                raise ToolError(f"the CW305's PLL gives {found / 1e6:g} MHz, not {self.clock_hz / 1e6:g}")
            self.clock_hz = found
