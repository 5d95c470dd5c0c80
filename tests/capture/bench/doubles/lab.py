"""Puts a board and a scope on the table, and gives the host a clock that the simulation follows."""

import datetime
import sys
from types import SimpleNamespace

import chipwhisperer  # noqa: F401 (its modules must be loaded before their clocks are replaced)
import picosdk.library
import usb1
from capture.bench.doubles import pico, usb
from capture.bench.doubles.chipwhisperer import ChipWhisperer
from capture.bench.doubles.cw305 import Cw305, bit_file

import slhlab.capture.backends.cw305  # noqa: F401
from slhlab.capture.instruments.settings import Bench


class Lab:
    """Three things are replaced: usb1's context, picosdk's driver, and the passing of time."""

    def __init__(self, monkeypatch, folder, scope, target="accel", board=None):
        self.now = 0.0
        self.board = board or Cw305()
        self.model = scope
        self.bitstream = folder / f"{target}.bit"
        self.bitstream.write_bytes(bit_file(target))
        devices = [] if board else [self.board]
        if scope == "picoscope":
            self.scope = pico.Pico2208B(self.board)
            monkeypatch.setattr(pico.Library, "scope", self.scope)
            monkeypatch.setattr(picosdk.library.Library, "_load", lambda _: pico.Library())
        else:
            self.scope = ChipWhisperer(scope, self.board, self)
            devices.append(self.scope)
        monkeypatch.setattr(usb1, "USBContext", lambda: usb.Context(devices))

        clocks = dict.fromkeys(["time", "monotonic", "perf_counter"], lambda: self.now)
        self.clock = clock = SimpleNamespace(sleep=self.sleep, **clocks)
        for name, module in list(sys.modules.items()):
            if name.startswith(("chipwhisperer.", "slhlab.capture.")) and hasattr(module, "time"):
                monkeypatch.setattr(module, "time", clock)
        calendar = SimpleNamespace(now=lambda: datetime.datetime.min + datetime.timedelta(seconds=self.now))
        interface = sys.modules["chipwhisperer.capture.scopes._OpenADCInterface"]
        monkeypatch.setattr(interface, "datetime", SimpleNamespace(datetime=calendar))

    def sleep(self, seconds):
        self.now += seconds
        self.board.wait(seconds)
        if self.model != "picoscope":
            self.scope.finish_streaming()

    def bench(self, **settings):
        return Bench(**{"bitstream": self.bitstream, "scope": self.model, "rest_cycles": 256} | settings)

    def options(self, *settings):
        """The same on the command line."""
        named = (f"bitstream={self.bitstream}", f"scope={self.model}", *settings)
        return ["--backend", "cw305", *(word for setting in named for word in ("--bench", setting))]
