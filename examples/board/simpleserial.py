"""Drives simpleserial-slhdsa.c through a ChipWhisperer's serial port, with SimpleSerial 2.1."""

import time

import chipwhisperer as cw

SIGNING_SECONDS = 120  # the longest that a signature may take. A glitch that hangs the device costs as much
BAUD_A_HERTZ = 230400 / 7.3728e6  # NewAE's targets divide their baud rate from the clock
CHUNK = 96  # bytes of the signature in one answer, which must fit the scope's buffer


class Driver:
    def __init__(self, scope):
        if scope is None:
            raise ValueError("this driver needs a ChipWhisperer: for a PicoScope, open a serial port here")
        self.scope = scope
        scope.io.tio1, scope.io.tio2 = "serial_rx", "serial_tx"
        self.link = cw.target(scope, cw.targets.SimpleSerial2)
        self.link.baud = round(BAUD_A_HERTZ * scope.clock.clkgen_freq)

    def reset(self):
        self.scope.io.nrst = "low"  # an XMEGA has its reset on scope.io.pdic
        time.sleep(0.01)
        self.scope.io.nrst = "high_z"
        time.sleep(0.05)
        self.link.flush()

    def load_key(self, sk):
        self.ask("k", sk)

    def start(self, message, opt_rand):
        """Optional. With it, a trace ends in a reset, and need not wait for the signature."""
        self.ask("m", opt_rand + message)
        self.link.send_cmd("s", 0, bytearray())

    def sign(self, message, opt_rand):
        """The signature of slh_sign_internal, or no bytes if the device withholds it."""
        self.start(message, opt_rand)
        deadline = time.monotonic() + SIGNING_SECONDS
        while not self.link.in_waiting() and time.monotonic() < deadline:
            time.sleep(0.02)
        length = int.from_bytes(self.answer(4), "little")
        if length > 1 << 16:
            raise TimeoutError("the device's answer makes no sense")
        chunks = (self.ask("r", at.to_bytes(4, "little"), CHUNK) for at in range(0, length, CHUNK))
        return b"".join(chunks)[:length]

    def ask(self, command, data, length=0):
        self.link.send_cmd(command, 0, bytearray(data))
        return self.answer(length)

    def answer(self, length):
        """The data, if any is due, and then the device's status. A TimeoutError makes the lab try again."""
        data = self.link.read_cmd("r", length) if length else bytearray(5)
        status = data and self.link.read_cmd("e", 1)
        if not status or status[3]:
            raise TimeoutError(f"the device answers with the error {status[3]}" if status else "no answer")
        return bytes(data[3:-2])
