"""A program's memory, laid out for the native code. Mirrors native/image.h."""

import ctypes
from collections.abc import Sequence
from ctypes import c_uint32, c_void_p
from typing import NamedTuple

import numpy as np

from slhlab.sim.cores.elf import Segment
from slhlab.sim.cores.models import Core

PAGE = 4096


class Device(NamedTuple):
    """A range of addresses, and the functions and the stack of the code that models it."""

    address: int
    size: int
    read: int
    write: int
    stack: int


class Layout(ctypes.Structure):
    _fields_ = (
        *((name, c_void_p) for name in ("initial", "regions", "devices")),
        *((name, c_uint32) for name in ("core", "bytes", "n_regions", "n_devices")),
        *((name, c_uint32) for name in ("exit", "random", "random_state")),
    )


class Image:
    """Memory is mapped in whole pages. Threads may share an image.

    Args:
        exit: An address in `segments`, at which a run counts as having returned.
        random: The entry of a function that the core replaces with a generator, and the address of its state.
    """

    def __init__(
        self,
        core: Core,
        segments: Sequence[Segment],
        exit: int,
        devices: Sequence[Device] = (),
        random: tuple[int, int] | None = None,
    ) -> None:
        self.core, self.exit, self.devices = core, exit, devices
        self.segments = sorted(segments, key=lambda each: each.address)
        self._offsets: list[int] = []
        size, shift, mapped = 0, 0, -1  # `mapped` is the end of the last page so far
        for each in self.segments:
            if (first := each.address // PAGE * PAGE) > mapped:
                shift = size + PAGE - first
            mapped = max(mapped, -(-each.stop // PAGE) * PAGE)
            size = mapped + shift
            self._offsets.append(each.address + shift)
        self.initial = np.zeros(size + PAGE, np.uint8)
        rows = []
        for each, offset in zip(self.segments, self._offsets, strict=True):
            self.initial.data[offset : offset + len(each.data)] = each.data
            rows.append((each.address, each.size, offset, each.writable, each.executable))
        self._tables = np.array(rows, np.uint32), np.array(devices, np.uint32)
        self.layout = Layout(
            *(each.ctypes.data for each in (self.initial, *self._tables)),
            *(core.number, len(self.initial), len(rows), len(devices), exit, *(random or (exit, 0))),
        )

    def segment(self, address: int) -> Segment | None:
        return next((each for each in self.segments if each.address <= address < each.stop), None)

    def offset(self, address: int, count: int = 1) -> int:
        """Where in the native code's buffer these bytes lie. They must be within one segment."""
        for each, offset in zip(self.segments, self._offsets, strict=True):
            if each.address <= address <= address + count <= each.stop:
                return offset + address - each.address
        raise ValueError(f"there are no {count:,} bytes of memory at {address:#x}")
