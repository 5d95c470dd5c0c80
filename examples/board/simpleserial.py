"""Drives simpleserial-slhdsa.c through a ChipWhisperer's serial port, with SimpleSerial 2.1.

A ConnectionError tells the lab that the link has failed, and a TimeoutError that the signer hangs.
"""

import time
import zlib

import chipwhisperer as cw

CYCLES_A_BIT = 32  # NewAE's targets divide their baud rate from the clock: 230,400 at 7.3728 MHz
ANSWER_CYCLES = 5_000_000  # the longest that the device may take for anything but a signature
CHUNK = 96  # bytes of the signature in one answer, which must fit the scope's buffer
ERRORS = {1: "it is unknown", 2: "bad CRC", 4: "wrong length", 5: "misframed", 0x10: "bad request"}


class Driver:
    def __init__(self, scope):
        if scope is None:
            raise ValueError("this driver needs a ChipWhisperer: for a PicoScope, open a serial port here")
        self.scope, hertz = scope, scope.clock.clkgen_freq
        scope.io.tio1, scope.io.tio2 = "serial_rx", "serial_tx"
        self.link = cw.target(scope, cw.targets.SimpleSerial2)
        self.link.baud = round(hertz / CYCLES_A_BIT)
        self.answer_seconds = 0.25 + ANSWER_CYCLES / hertz
        # As in NewAE's own scripts: 0.25 for a SAM4S, which comes with the Husky, and 0.05 for an STM32.
        self.reset_seconds = 0.25 if "Husky" in scope.get_name() else 0.05
        self.checksum = 0

    def reset(self):
        self.scope.io.nrst = "low"
        time.sleep(self.reset_seconds)
        self.scope.io.nrst = "high_z"
        time.sleep(self.reset_seconds)
        self.link.flush()

    def load_key(self, sk):
        self.ask("k", sk)
        self.checksum = zlib.crc32(sk)

    def start(self, message, opt_rand):
        """Optional. With it, a trace ends in a reset, and need not wait for the signature."""
        self.ask("m", opt_rand + message)
        self.confirm(opt_rand + message)
        self.link.send_cmd("s", 0, bytearray())

    def sign(self, message, opt_rand, timeout):
        """The signature of slh_sign_internal, or no bytes if the device withholds it."""
        self.start(message, opt_rand)
        if not self.answers_within(timeout):
            # A device that is idle and still has the key has signed, or never heard the command.
            self.link.send_cmd("c", 0, bytearray())
            if self.answers_within(self.answer_seconds) and any(self.answer("c", 4)):
                raise ConnectionError("the command 's', or the answer to it, was lost")
            raise TimeoutError("the device hangs, or has restarted")
        length = int.from_bytes(self.answer("s", 4), "little")
        chunks = (self.ask("r", at.to_bytes(4, "little"), CHUNK) for at in range(0, length, CHUNK))
        signature = b"".join(chunks)[:length]
        self.confirm(signature)
        return signature

    def confirm(self, data):
        """Check that both ends have the same bytes: these, and all since the key."""
        self.checksum = zlib.crc32(data, self.checksum)
        if self.ask("c", b"", 4) != self.checksum.to_bytes(4, "little"):
            raise ConnectionError("the CRC-32 of the key, the message and the signature is wrong")

    def ask(self, command, data, length=0):
        self.link.send_cmd(command, 0, bytearray(data))
        if not self.answers_within(self.answer_seconds):
            raise ConnectionError(
                f"no answer to the command {command!r} within {self.answer_seconds:.2f} s (ANSWER_CYCLES)"
            )
        return self.answer(command, length)

    def answers_within(self, seconds):
        deadline = time.monotonic() + seconds
        while not self.link.in_waiting():
            if time.monotonic() > deadline:
                return False
            time.sleep(min(0.05, seconds / 500))
        return True

    def answer(self, command, length):
        """The data, if any is due, and then the device's status. NewAE's read_cmd only logs a bad CRC."""
        expected = [(b"r", length), (b"e", 1)] if length else [(b"e", 1)]
        received = self.link.read(sum(size + 5 for _, size in expected)).encode("latin-1")
        packets = [unpack(frame) for frame in received.split(b"\0")[:-1]]
        if None in packets:
            raise ConnectionError(f"the answer to the command {command!r} has a bad CRC, or is misframed")
        for kind, data in packets:
            if kind == b"e" and any(data):
                reason = ERRORS.get(data[0], f"error {data[0]}")
                raise ConnectionError(f"the device refuses the command {command!r}: {reason}")
        if [(kind, len(data)) for kind, data in packets] != expected:
            raise ConnectionError(f"part of the answer to the command {command!r} was lost")
        return packets[0][1]


def unpack(frame):
    """The kind and the data of a packet, or None if it is damaged."""
    runs, at, crc = [], 0, 0
    while at < len(frame):  # each zero was replaced by the distance to the next one
        runs.append(frame[at + 1 : at + frame[at]])
        at += frame[at]
    packet = b"\0".join(runs)
    for byte in packet:
        crc ^= byte
        for _ in range(8):
            crc = crc << 1 ^ (0x14D if crc & 0x80 else 0)
    if crc or at != len(frame) or len(packet) < 3 or packet[1] != len(packet) - 3:
        return None
    return packet[:1], packet[2:-1]
