"""The CW305's microcontroller at the USB layer, with the Verilated top as its FPGA."""

from capture.bench.doubles import usb
from capture.bench.doubles.pcb import Pcb

SYSCFG, PLL, VCCINT = 0x22, 0x30, 0x31
SYNC_WORD = bytes.fromhex("aa995566")
CRYSTAL_HZ = 12e6 * (1 + 83e-6)  # no crystal is exact


def bit_file(payload, part="7a100tftg256"):
    """A .bit file in form. If its payload is a target's name, the double's FPGA becomes that target."""
    fields = {"a": "cw305_top;COMPRESS=TRUE;UserID=0XFFFFFFFF;Version=2022.1", "b": part, "c": "2025/01/01"}
    head = bytes.fromhex("00090ff00ff00ff00ff0000001")
    for key, text in (fields | {"d": "00:00:00"}).items():
        head += key.encode() + (len(text) + 1).to_bytes(2) + text.encode() + b"\0"
    body = b"\xff" * 48 + SYNC_WORD + payload.encode() + b"\n"
    return head + b"e" + len(body).to_bytes(4) + body


class Cw305(usb.NewAeDevice):
    """`before_script(number)` is a test's chance to break something.

    `build` is the firmware, from newaetech/naeusb: "shipped" with chipwhisperer 6.0.0 (70afc3d), "mended"
    (19e20db), or that of "2021". All report one version. A `damaged` FPGA answers wrongly, with INIT_B high.
    """

    def __init__(self):
        super().__init__(0xC305, "ChipWhisperer CW305", (0, 53, 0))
        self.build, self.bulk_bytes, self.damaged, self._open_job = "shipped", 0, False, None
        self.fpga = None
        self.scope = None
        self.done, self.init_b = False, True
        self.millivolts, self.usb_clock_on, self.switches = 1000, True, 0
        self.pll = bytearray(32)
        self.scripts = self.programmings = 0
        self.before_script = lambda number: None
        self.tamper = lambda address, data: data
        self._pll_answer, self._bitstream = 0, None

    @property
    def pll_hz(self):
        """The CDCE906's second PLL, on its output Y1."""
        pll = self.pll
        m, n, divider = pll[4] | (pll[6] & 1) << 8, pll[5] | (pll[6] & 0x1E) << 7, pll[14] & 0x7F
        running = m and divider and not pll[12] & 0x40 and pll[20] & 8
        return CRYSTAL_HZ * n / m / divider if running else 0

    @property
    def hs1_hz(self):
        return self.pll_hz if self._wired() and self.fpga.forwards_its_clock() else 0

    def wait(self, seconds):
        if self._wired():
            self.fpga.wait(seconds)
            if self.fpga.wiring.recorded and not self.fpga.wiring.active:
                self.scope.hear(*self.fpga.take_record())

    def lose_configuration(self):
        self.fpga, self.init_b = None, False

    def write_memory(self, address, data):
        if self._wired():
            self.fpga.write(address, self.tamper(address, data))

    def write_bulk(self, address, data):
        if self.build == "shipped" and self.programmings:
            return  # the bitstream's callback still has the endpoint
        if self.build == "2021":  # each buffer of 1,024 bytes is copied to the same address
            for at in range(0, len(data), 1024):
                self.write_memory(address, data[at : at + 1024])
        else:
            if self.build == "shipped" and self._open_job is not None:
                address = self._open_job
            self.write_memory(address, data)
            self._open_job = None if len(data) % 512 else address + len(data)  # only a short packet ends it
        self.bulk_bytes += len(data)

    def read_memory(self, address, length):
        data = self.fpga.read(address, length) if self._wired() else b"\xff" * length
        return bytes(length) if self.damaged and length > 1000 else data

    def command(self, request, value, data):
        if request == SYSCFG and value in (4, 5):
            self.usb_clock_on = value == 5
            self.wait(0)
        elif request == SYSCFG and value == 6:
            self.scripts += 1
            self.before_script(self.scripts)
            if self.scope:
                self.scope.before_script()
            if self._wired():
                self.fpga.pulse_trigger()
        elif request == PLL:
            write, register, byte = data
            if write:
                self.pll[register] = byte
            self._pll_answer = self.pll[register]
        elif request == VCCINT:
            assert data[0] ^ data[1] ^ 0xAE == data[2]
            self.millivolts = int.from_bytes(data[:2], "little")
        else:
            assert request == usb.FPGA_PROGRAM
            self._bitstream = b"" if value == 0xA1 else None
            if value == 0xA0:
                self.fpga, self.done, self.init_b, self.damaged = None, False, True, False

    def query(self, request, value):
        return {
            usb.FPGA_STATUS: (self.done, self.init_b),
            PLL: (2, self._pll_answer),
            VCCINT: (2, *self.millivolts.to_bytes(2, "little")),
        }[request]

    def receive_bitstream(self, data):
        self._bitstream += data
        payload = self._bitstream.partition(SYNC_WORD)[2]
        target = payload.partition(b"\n")[0]
        self.done = bool(payload) and target != b"damaged"
        if target in (b"cpu", b"accel", b"masked", b"accel-dual", b"accel-recompute") and not self.fpga:
            self.fpga = Pcb(target.decode())
            self.programmings += 1

    def _wired(self):
        if self.fpga:
            self.fpga.set_clocks(self.pll_hz, self.scope.hs2_hz if self.scope else 0)
            wiring = self.fpga.wiring
            wiring.usb_clock_on, wiring.switches = self.usb_clock_on, self.switches
            wiring.listening = bool(self.scope and self.scope.armed)
        return self.fpga is not None
