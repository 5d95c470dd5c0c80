"""The Verilated CW305 top, reached through its pins."""

import ctypes
import tempfile
import weakref
from ctypes import c_char_p, c_uint32, c_uint64, c_void_p
from dataclasses import replace
from functools import cache
from itertools import count, takewhile
from pathlib import Path

import numpy as np

from slhlab.capture.instruments import sources
from slhlab.sim.verilate import verilate
from slhlab.targets.soc.design import HARNESS, Design, hdl

HERE = Path(__file__).parent


class Wiring(ctypes.Structure):
    _fields_ = (
        ("half_period", c_uint64 * 2),
        *((name, c_uint64) for name in ("usb_clock_on", "switches", "listening")),
        *((name, c_uint64) for name in ("fault_after", "fault_register", "fault_bit")),
        *((name, c_uint64) for name in ("hs1_edges", "contentions", "noisy_cycles", "active", "recorded")),
    )


@cache
def _library(target):
    target, _, countermeasure = target.partition("-")
    design = Design(target, countermeasure=countermeasure or "none")
    with tempfile.TemporaryDirectory() as folder:
        rtl = [*sources.top_files(design, Path(folder)), HERE / "pcb.sv"]
        board = replace(hdl(design, "pcb", rtl), parameters=sources.parameters(design))
        library = ctypes.PyDLL(str(verilate(board, HERE / "pcb.cpp", "board", includes=[HARNESS])))
    library.pcb_new.restype = c_void_p
    for name, (result, *arguments) in {
        "free": (None,),
        "wiring": (ctypes.POINTER(Wiring),),
        "wait": (None, c_uint64),
        "write": (None, c_uint32, c_char_p, c_uint32),
        "read": (None, c_uint32, c_void_p, c_uint32),
        "pulse_trigger": (None,),
        "take_record": (None, c_void_p),
        "register": (c_char_p, c_uint32),
        "flip_ram": (None, c_uint32, c_uint32),
    }.items():
        function = getattr(library, f"pcb_{name}")
        function.restype, function.argtypes = result, [c_void_p, *arguments]
    return library


class Pcb:
    """An FPGA that has just been configured."""

    def __init__(self, target):
        self._library = _library(target)
        self._handle = self._library.pcb_new()
        weakref.finalize(self, self._library.pcb_free, self._handle).atexit = False
        self.wiring = self._library.pcb_wiring(self._handle).contents

    def set_clocks(self, pll_hz, hs2_hz):
        self.wiring.half_period[:] = [round(0.5e15 / hz) if hz else 0 for hz in (pll_hz, hs2_hz)]

    def wait(self, seconds):
        self._library.pcb_wait(self._handle, round(seconds * 1e15))

    def write(self, address, data):
        self._library.pcb_write(self._handle, address, bytes(data), len(data))

    def read(self, address, length):
        data = ctypes.create_string_buffer(length)
        self._library.pcb_read(self._handle, address, data, length)
        return data.raw

    def pulse_trigger(self):
        self._library.pcb_pulse_trigger(self._handle)

    def forwards_its_clock(self):
        before = self.wiring.hs1_edges
        self.wait(1e-6)
        return self.wiring.hs1_edges > before

    def take_record(self):
        """The SoC's toggles and the trigger's level, at each core clock edge of the last script."""
        record = np.empty(self.wiring.recorded, np.uint32)
        self._library.pcb_take_record(self._handle, record.ctypes.data)
        return record >> 1, (record & 1).astype(bool)

    def plant_fault(self, cycles_after_trigger, register, bit):
        names = takewhile(bool, (self._library.pcb_register(self._handle, index) for index in count()))
        (index,) = [index for index, name in enumerate(names) if name.decode().endswith(register)]
        wiring = self.wiring
        wiring.fault_after, wiring.fault_register, wiring.fault_bit = cycles_after_trigger + 1, index, bit

    def flip_ram(self, address, mask):
        self._library.pcb_flip_ram(self._handle, address, mask)
