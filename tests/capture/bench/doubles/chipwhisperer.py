"""ChipWhisperer Lite, Pro and Husky at the USB layer: their FPGA's registers, FIFO, stream and glitch module.

The register numbers are read from the library's own files. What the registers do follows its
code and newaetech/chipwhisperer-husky-fpga, and the sizes are those of NewAE's documentation.
"""

import re
import threading
from collections import defaultdict, deque
from importlib.resources import files

import numpy as np
import usb1
from capture.bench.doubles import usb
from capture.bench.doubles.signal import CLOCK_TREE, Probe, pulse, rising_edges

# Folder in the library, USB product and name, hardware type, firmware, samples, samples in segments.
MODELS = {
    "lite": ("cwlite", 0xACE2, "ChipWhisperer Lite", 8, (0, 65, 0), 24_573, 0),
    "pro": ("cw1200", 0xACE3, "ChipWhisperer CW1200", 9, (1, 62, 0), 98_119, 0),
    "husky": ("cwhusky", 0xACE5, "ChipWhisperer Husky", 10, (1, 5, 0), 131_124, 98_304),
    "husky-plus": ("cwhuskyplus", 0xACE6, "ChipWhisperer Husky Plus", 11, (1, 9, 0), 327_828, 295_056),
}
STREAM, SERIAL_DATA, SERIAL_CONFIG, HUSKY_PLL = 0x14, 0x1A, 0x1B, 0x29
RESET, ARM, STREAMING, TRIGGER_NOW = 0x01, 0x08, 0x10, 0x40
SYSTEM_HZ = 96_000_000
SERIAL_BYTES, USB_SECONDS = 200, 0.00025  # the firmware's buffer, and a guess at one control transfer
FULL_SCALE_TOGGLES = 2000  # at 25 dB


class Transfer:
    """usb1's asynchronous transfer, with which a Husky streams."""

    def __init__(self, queue):
        self._queue, self._submitted = queue, False

    def setBulk(self, endpoint, buffer_or_len, callback=None, user_data=None, timeout=0):
        assert endpoint == 0x85
        self.size, self._callback = buffer_or_len, callback

    def submit(self):
        self._submitted = True
        self._queue.append(self)

    def cancel(self):
        self._queue.remove(self)
        self._submitted = False

    def complete(self, data):
        self._data, self._submitted = data, False
        self._callback(self)

    def isSubmitted(self):
        return self._submitted

    def getStatus(self):
        return usb1.TRANSFER_COMPLETED

    def getActualLength(self):
        return len(self._data)

    def getBuffer(self):
        return self._data


class ChipWhisperer(usb.NewAeDevice, Probe):
    """`on_glitch(kind, cycles after the trigger, offset, width)` is called when a glitch is about to fire."""

    def __init__(self, model, board, clock):
        folder, product_id, product, self._type, firmware, self.buffer, self.segment_buffer = MODELS[model]
        usb.NewAeDevice.__init__(self, product_id, product, firmware)
        Probe.__init__(self, board)
        self.husky, self.clock = model.startswith("husky"), clock
        if self.husky:
            self.endpoints = (0x85, 0x06)
        defines = (files("chipwhisperer") / "hardware" / "firmware" / folder / "registers.v").read_text()
        numbers = re.findall(r"`define\s+(\w+)\s+(\d+)\s", defines)
        self._names = {int(n): name for name, n in numbers if not name.endswith(("_LEN", "_VERSION"))}
        self.registers = defaultdict(lambda: bytearray(16))
        self.registers["NUM_SEGMENTS"][0] = 1
        self._pll, self._pll_answer, self._drp = defaultdict(int), 0, {}
        self._fifo, self._filled = b"", threading.Event()
        self._transfers, self._stream_open = deque(), False
        self._gaps, self._errors = [], 0
        self._glitch_armed, self._phase_steps = False, {"offset": 0, "width": 0}
        self.baud, self._serial, self._trigger_samples = 0, b"", 0
        self.latency, self.streamed = 0, 0
        self.first_segment_late, self.loses_single_shots, self.alarm = False, False, False
        self._segments_held, self._expects_trigger = 0, False
        self.on_glitch = lambda kind, cycle, offset, width: None

    def number(self, name, size=4):
        return int.from_bytes(self.registers[name][:size], "little")

    # Clocks

    def _husky_output_hz(self, divider):
        pll = self._pll
        reference = self.board.hs1_hz if pll[1] & 0x100 else 12e6
        feedback = (pll[29] & 0x3FFF) * (4 + (pll[29] >> 14))
        return (
            reference
            / (pll[27] & 0xFF or 0.5)
            * feedback
            / (4 + (pll[30] & 3))
            / (divider & 0x3FFF or np.inf)
        )

    @property
    def _clkgen_hz(self):
        if self.husky:
            return 0 if self._pll[1] & 0x100 else self._husky_output_hz(self._pll[37])
        _, multiplier, divider = self.registers["ADVCLOCK_ADDR"][:3]
        return SYSTEM_HZ * (multiplier + 1) / (divider + 1)

    @property
    def hs2(self):
        return {0: None, 2: "clock", 3: "glitch"}[self.registers["CW_EXTCLK_ADDR"][0] >> 5 & 3]

    @property
    def hs2_hz(self):
        return self._clkgen_hz if self.hs2 else 0

    @property
    def adc_hz(self):
        if self.husky:
            return self._husky_output_hz(self._pll[49])
        source = self.registers["ADVCLOCK_ADDR"][0]
        return (self.board.hs1_hz if source & 4 else self._clkgen_hz) * (1 if source & 2 else 4)

    # Capture

    @property
    def gain_db(self):
        raw = self.registers["GAIN_ADDR"][0]
        if self.husky:
            return 50 * raw / 109 + (15 if self.registers["CW_VMAG_CTRL"][0] else -15)
        return 50 * 3.3 * raw / 256 + (5.5 if self.registers["SETTINGS_ADDR"][0] & 2 else -6.5)

    @property
    def _streaming(self):
        return self.registers["SETTINGS_ADDR"][0] & STREAMING

    @property
    def _per_cycle(self):
        return round(self.adc_hz / (self.board.pll_hz or self.hs2_hz))

    @property
    def cycles_wanted(self):
        """How many after the trigger the capture reaches."""
        samples = self.number("OFFSET_ADDR") + self.number("SAMPLES_ADDR") - self.number("PRESAMPLES_ADDR")
        return samples // self._per_cycle + 1

    def count_the_trigger(self, cycles):
        self._trigger_samples = cycles * self._per_cycle % 2**32

    def sample(self, toggles, trigger):
        edges, segments = rising_edges(trigger), self.number("NUM_SEGMENTS", 2)
        per_cycle = self._per_cycle
        self.count_the_trigger(int(trigger.sum()))
        self._gaps = [0, *(np.diff(edges) * per_cycle - 2)]
        if len(edges) + self._segments_held >= segments:
            self._fill(toggles, edges[: segments - self._segments_held], per_cycle)
        else:  # only a reset leaves SEGMENT_DONE
            self._segments_held += len(edges)

    def _fill(self, toggles, edges, per_cycle):
        samples, top = self.number("SAMPLES_ADDR"), 4095 if self.husky else 1023
        if self._streaming:
            assert self.adc_hz <= (13e6 if self.husky else 10.01e6), "too fast to stream"
            self.streamed += 1
        else:
            assert samples * len(edges) <= (self.buffer if len(edges) == 1 else self.segment_buffer), (
                "no room"
            )
        assert self.adc_hz <= (250.1e6 if self.husky else 105.1e6)
        times = np.tile(
            np.arange(samples, dtype=float) + self.number("OFFSET_ADDR") - self.latency, (len(edges), 1)
        )
        times -= self.number("PRESAMPLES_ADDR")
        times[0] -= self.first_segment_late
        if self.husky and self.board.pll_hz and not self._pll[1] & 0x100:  # on its own crystal
            times = (
                (times + self.random.random((len(edges), 1))) * per_cycle * self.board.pll_hz / self.adc_hz
            )
        cycles = np.array(edges)[:, None] + (times // per_cycle).astype(int)
        current = np.append(toggles, 0)[cycles.clip(0, len(toggles))] + CLOCK_TREE
        current = current * pulse((times % per_cycle / per_cycle + 0.25) % 1)
        current += self.random.normal(0, self.noise, current.shape)
        level = 0.2 + current / FULL_SCALE_TOGGLES * 10 ** ((self.gain_db - 25) / 20)
        codes = np.clip(np.rint(level * top), 0, top).astype(np.uint32).ravel()
        if self.husky and not self.registers["NO_CLIP_ERRORS"][0] & 1 and codes.max() == top:
            self._errors |= 0x20
        if self.mishap == "overflow":
            self._errors |= 0x08
        self._fifo = self._pack(codes)
        if self.mishap == "short read":
            self._fifo = self._fifo[: len(self._fifo) // 24 * 12 + (not self.husky)]
        self.armed, self._segments_held = False, 0
        self.captures.append(len(edges))
        self._filled.set()

    def _pack(self, codes):
        if self.husky:
            a, b = np.append(codes, [0] * (len(codes) % 2)).astype(np.uint32).reshape(-1, 2).T
            return np.stack([a >> 4, a << 4 | b >> 8, b], axis=1).astype(np.uint8).tobytes()
        a, b, c = np.append(codes, [0] * (-len(codes) % 3)).astype(np.uint32).reshape(-1, 3).T
        # The top bits give the trigger's place in the word, or 3 if it has not come yet.
        place = (self.number("PRESAMPLES_ADDR") - 3 * np.arange(len(a))).clip(0, 3).astype(np.uint32)
        words = (a | b << 10 | c << 20 | place << 30).astype(">u4").tobytes()
        block = 4095 if self._streaming else len(words)
        packed = b"".join(b"\xac" + words[at : at + block] for at in range(0, len(words), block))
        if self.mishap == "lost sync":
            packed = packed[:4096] + b"\0" + packed[4097:]
        return packed

    def finish_streaming(self):
        """Let the library's thread take what has been captured, however busy the machine is."""
        for thread in threading.enumerate():
            if self._filled.is_set() and type(thread).__name__.startswith("StreamModeCapture"):
                thread.join(10)

    def getTransfer(self, iso_packets=0, short_is_error=False, add_zero_packet=False):
        return Transfer(self._transfers)

    def handle_events(self):
        if self._filled.wait(0.001) and self._transfers:
            transfer = self._transfers.popleft()
            data, self._fifo = self._fifo[: transfer.size], self._fifo[transfer.size :]
            transfer.complete(data)

    def bulkRead(self, endpoint, length, timeout=0):
        if not (self._stream_open and not self.husky and timeout > 100):
            return super().bulkRead(endpoint, length, timeout)
        self._stream_open = False
        if not self._filled.wait(10):
            raise usb1.USBErrorTimeout
        return self._fifo.ljust(length, b"\0")[:length]

    # Glitches

    @property
    def crowbars(self):
        return self.registers["CW_IOROUTE_ADDR"][4] & 3

    @property
    def glitch_module_runs(self):
        return not (self.husky and (self.registers["CLOCKGLITCH_POWERDOWN"][0] or self.alarm))

    def before_script(self):
        settings = self.registers["CLOCKGLITCH_SETTINGS"]
        output, source = settings[5] >> 4 & 7, settings[5] >> 2 & 3
        single_shot = source == 3 and self._glitch_armed and not self.loses_single_shots
        continuous = source == 1 and self._expects_trigger  # unarmed too, but no other script triggers
        self._glitch_armed = self._expects_trigger = False
        if (
            not ((single_shot or continuous) and self.glitch_module_runs)
            or "missed trigger" in self.mishaps[:1]
        ):
            return
        if self.husky:
            steps = 56 * np.ceil(600e6 / self._clkgen_hz - 1e-6)
            offset, width = (100 * self._phase_steps[name] / steps for name in ("offset", "width"))
        else:
            offset, width = np.frombuffer(self.registers["GLITCH_RECONFIG_RB_ADDR"][:4], "<i2") * 100 / 256
        kinds = {"clock": self.hs2 == "glitch" and output == 0, "voltage": self.crowbars and output in (2, 4)}
        for kind in filter(kinds.get, kinds):
            self.on_glitch(kind, self.number("CLOCKGLITCH_OFFSET"), offset, width)

    # The serial port

    def take_serial(self, data):
        self._serial = (self._serial + data)[:SERIAL_BYTES]

    def _pass(self, seconds):
        self.clock.now += seconds
        self.board.wait(0)

    # Registers

    def write_memory(self, address, data):
        name = self._names.get(address, address)
        before = bytes(self.registers[name])
        self.registers[name][: len(data)] = data
        if name == "SETTINGS_ADDR":
            self._apply_settings(data[0], data[0] & ~before[0])
        elif name == "CW_IOROUTE_ADDR" and data[6:] and hasattr(self.board, "hold_in_reset"):
            self.board.hold_in_reset(data[6] & 3 == 1)  # nRST is driven low
        elif name == "RESET" and self.husky:
            self._segments_held = 0
        elif str(name).endswith("_DRP_ADDR"):  # an MMCM's registers: bit 7 writes, and otherwise it reads
            word, place = self.registers[name.replace("ADDR", "DATA")], (name, data[0] & 0x7F)
            if data[0] & 0x80:
                self._drp[place] = bytes(word[:2])
            else:
                word[:2] = self._drp.get(place, bytes(2))
        elif name == "FIFO_STAT":
            self._errors = 0
        elif name == "NUM_TRIGGERS_DATA":
            self.registers[name][:4] = int(self._gaps.pop(0)).to_bytes(4, "little")
        elif name == "CLOCKGLITCH_SETTINGS":
            self._glitch_armed |= bool(data[5] & 0x80)
            for bit, phase in ((1, "offset"), (2, "width")):
                if self.husky and data[2] & bit:
                    self._phase_steps[phase] = int.from_bytes(data[:2], "little", signed=True)
                    self.registers[name][2] &= ~bit

    def _apply_settings(self, bits, risen):
        if bits & RESET and not self.husky:
            self.registers["SAMPLES_ADDR"][:4] = (self.buffer + 45).to_bytes(4, "little")
        if risen & ARM:
            self.armed, self._fifo, self._gaps, self.mishap = True, b"", [], None
            self._filled.clear()
            self._expects_trigger = True
        elif not bits & ARM:
            self.armed = self._expects_trigger = False
        if risen & TRIGGER_NOW and self.armed and not self._segments_held:
            self._fill(np.zeros(1), [0] * self.number("NUM_SEGMENTS", 2), 4)
            self.captures.pop()

    def read_memory(self, address, length):
        name = self._names.get(address, address)
        if name == "ADCREAD_ADDR":
            return self._fifo[:length]
        stored = bytearray(self.registers[name])
        if name == "STATUS_ADDR":
            self._pass(0.005)
        elif name == "ADVCLOCK_ADDR":
            stored[0] = stored[0] & 0x1F | 0xA0 | (0x40 if self.husky or self.adc_hz else 0)
            stored[3] |= 2
        elif name == "CLOCKGLITCH_SETTINGS":
            locked = self.glitch_module_runs
            stored[4], stored[5] = stored[4] & 0x7F | 0x60 | locked << 7, stored[5] & 0xFE | locked
        counts_per_hz = 2**23 / SYSTEM_HZ
        live = {
            "VERSION_ADDR": lambda: self._type << 11 | 1,
            "STATUS_ADDR": lambda: self.armed | self._filled.is_set() << 1,
            "SYSTEMCLK_ADDR": lambda: SYSTEM_HZ,
            "ADCFREQ_ADDR": lambda: round(self.adc_hz * counts_per_hz),
            "EXTFREQ_ADDR": lambda: round(self.board.hs1_hz * counts_per_hz),
            "RETSAMPLES_ADDR": lambda: max(0, len(self._fifo) - 1),
            "MAX_SAMPLES_ADDR": lambda: self.buffer,
            "MAX_SEGMENT_SAMPLES_ADDR": lambda: self.segment_buffer,
            "FIFO_STAT": lambda: self._errors,
            "NUM_TRIGGERS_STAT": lambda: not self._gaps,
            "TRIGGER_DUR_ADDR": lambda: self._trigger_samples,
            "XADC_STAT": lambda: self.alarm,
            "RECONFIG_REG": lambda: 0,
            "SAD_REF_SAMPLES": lambda: 192,
        }
        if name in live:
            stored = int(live[name]()).to_bytes(8, "little")
        return bytes(stored).ljust(length, b"\0")[:length]

    def command(self, request, value, data):
        if request == STREAM:
            self._stream_open = any(data)
        elif (request, value) == (SERIAL_CONFIG, 0x10):
            self.baud = int.from_bytes(data[:4], "little")
        elif request == SERIAL_DATA:
            self._pass(USB_SECONDS)
            self.board.receive(data)
        elif request == HUSKY_PLL:
            write, register, _, low, high = data
            if write:
                self._pll[register] = low | high << 8
            self._pll_answer = self._pll[register] if register != 7 else 0x800 * bool(self.adc_hz)

    def controlRead(self, request_type, request, value, index, length, timeout=0):
        if request != SERIAL_DATA:
            return super().controlRead(request_type, request, value, index, length, timeout)
        data, self._serial = self._serial[:length], self._serial[length:]
        return bytearray(data)

    def query(self, request, value):
        if (request, value) == (SERIAL_CONFIG, 0x14):
            self._pass(USB_SECONDS)
            return (len(self._serial),)
        answers = {usb.FPGA_STATUS: (1, 1), HUSKY_PLL: (2, *self._pll_answer.to_bytes(2, "little"))}
        return answers.get(request, ())
