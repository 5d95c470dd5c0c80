"""Pico's native ps2000a driver, with a 2208B behind it, or its four-channel sibling.

picosdk binds these functions as it would the real library's, so every call passes through ctypes with the
maker's own argument types. The scope's figures are not checked against a data sheet.
"""

import ctypes
from ctypes import c_float, c_int16, c_int32, c_uint32

import numpy as np
from capture.bench.doubles.signal import CLOCK_TREE, Probe, pulse, rising_edges
from picosdk.constants import PICO_STATUS

RANGES_MV = (None, 20, 50, 100, 200, 500, 1000, 2000, 5000, 10000, 20000)
FULL_SCALE = 32512
MOST_SEGMENTS = 10_000
MV_PER_TOGGLE = 0.06
HANDLE = 16384


class Function:
    """A symbol of the library. picosdk sets `restype` and `argtypes`."""

    def __init__(self, name):
        self._name = name

    def __call__(self, *arguments):
        outcome = []

        def callback(*received):
            try:
                return PICO_STATUS["PICO_" + (Library.scope.call(self._name, *received) or "OK")]
            except BaseException as error:  # ctypes would swallow it
                outcome.append(error)
                return 0

        assert len(arguments) == len(self.argtypes)
        status = ctypes.CFUNCTYPE(self.restype, *self.argtypes)(callback)(*arguments)
        if outcome:
            raise outcome[0]
        return status


class Library:
    scope = None

    def __getattr__(self, name):
        return Function(name.removeprefix("ps2000a"))


def _put(kind, address, value):
    kind.from_address(address).value = value


class Pico2208B(Probe):
    def __init__(self, board):
        super().__init__(board)
        self.memory = 128 << 20
        self.is_open, self.plugged_in = False, True
        self.channels, self.n_channels, self.too_fast = {}, 2, "INVALID_TIMEBASE"

    def unplug(self):
        self.plugged_in = False

    def plug_in(self):
        self.plugged_in = True

    def call(self, name, first, *arguments):
        if not self.plugged_in:
            self.is_open = False
            return "NOT_FOUND" if name == "OpenUnit" else "NOT_RESPONDING"
        if name != "OpenUnit" and not (self.is_open and first == HANDLE):
            return "INVALID_HANDLE"
        return getattr(self, name)(first, *arguments)

    def OpenUnit(self, handle, serial):
        if self.is_open:
            return "NOT_FOUND"
        self.is_open, self._segments, self._captures, self._data, self._buffers = True, 1, 1, None, {}
        self.channels = dict.fromkeys(range(self.n_channels), 20000)  # all are on at first
        return _put(c_int16, handle, HANDLE)

    def CloseUnit(self, handle):
        self.is_open = False

    def Stop(self, handle):
        self.armed = False

    def SetChannel(self, handle, channel, enabled, coupling, input_range, offset):
        if channel >= self.n_channels:
            return "INVALID_CHANNEL"
        if not enabled:
            del self.channels[channel]
            return None
        if not 1 <= input_range < len(RANGES_MV):
            return "INVALID_VOLTAGE_RANGE"
        self.channels[channel] = RANGES_MV[input_range]
        return None

    def MaximumValue(self, handle, value):
        _put(c_int16, value, FULL_SCALE)

    def GetMaxSegments(self, handle, segments):
        _put(c_uint32, segments, MOST_SEGMENTS)

    def SetSimpleTrigger(self, handle, enable, source, threshold, direction, delay, auto_trigger_ms):
        assert (enable, source, direction, delay, auto_trigger_ms) == (1, 1, 2, 0, 0)
        assert 0 < threshold / FULL_SCALE * self.channels[1] < 3300

    def MemorySegments(self, handle, segments, samples):
        if not 1 <= segments <= MOST_SEGMENTS:
            return "TOO_MANY_SEGMENTS"
        self._segments, self._buffers = segments, {}
        return _put(c_int32, samples, self.memory // segments)

    def SetNoOfCaptures(self, handle, captures):
        self._captures = captures

    @property
    def _room(self):
        return self.memory // self._segments // len(self.channels)

    def _refusal(self, timebase, samples):
        if 2**timebase < len(self.channels):
            return self.too_fast
        return "TOO_MANY_SAMPLES" if samples > self._room else None

    @staticmethod
    def _nanoseconds(timebase):
        return 2**timebase if timebase < 3 else 8 * (timebase - 2)

    def GetTimebase2(self, handle, timebase, samples, interval, oversample, most_samples, segment):
        if refusal := self._refusal(timebase, samples):
            return refusal
        _put(c_float, interval, self._nanoseconds(timebase))
        return _put(c_int32, most_samples, self._room)

    def RunBlock(self, handle, before, after, timebase, oversample, busy_ms, segment, ready, parameter):
        if self._captures > self._segments:
            return "NOT_ENOUGH_SEGMENTS"
        if refusal := self._refusal(timebase, before + after):
            return refusal
        self._block = before, after, self._nanoseconds(timebase)
        self.armed, self._data = True, None
        return None

    def IsReady(self, handle, ready):
        _put(c_int16, ready, self._data is not None)

    def SetDataBuffer(self, handle, channel, buffer, length, segment, mode):
        if segment >= self._segments:
            return "SEGMENT_OUT_OF_RANGE"
        self._buffers[channel, segment] = np.ctypeslib.as_array((c_int16 * length).from_address(buffer))
        return None

    def GetValuesBulk(self, handle, samples, first, last, ratio, mode, overflow):
        if self._data is None:
            return "NO_SAMPLES_AVAILABLE"
        count = min(c_uint32.from_address(samples).value, self._data.shape[2])
        count //= 2 if self.mishap == "short read" else 1
        for segment in range(first, last + 1):
            for channel in range(2):
                self._buffers[channel, segment][:count] = self._data[channel, segment, :count]
            over = np.abs(self._data[:, segment].astype(int)).max(axis=1) == FULL_SCALE
            _put(c_int16, overflow + 2 * (segment - first), int(over @ [1, 2]))
        return _put(c_uint32, samples, count)

    def sample(self, toggles, trigger):
        """The scope's clock is its own: each capture has another phase, and the board's crystal is off."""
        edges = rising_edges(trigger)[: self._captures]
        if len(edges) < self._captures:
            return
        before, after, nanoseconds = self._block
        steps = np.arange(-before, after) + self.random.random((len(edges), 1))
        times = np.array(edges)[:, None] + steps * nanoseconds * 1e-9 * self.board.pll_hz
        cycles = np.clip(times.astype(int), 0, len(toggles) - 1)
        # The pulse lies in the middle of its cycle, so that the signal has no steps, as behind a real input.
        current = (toggles[cycles] + CLOCK_TREE) * pulse(times % 1 - 0.25) + self.random.normal(
            0, self.noise, times.shape
        )
        corners = np.add.outer(np.arange(len(trigger)), [-0.1, 0.1]).ravel()  # edges take a fifth of a cycle
        line = np.interp(times, corners, np.stack([np.roll(trigger, 1), trigger], axis=1).ravel())
        millivolts = np.stack(
            [MV_PER_TOGGLE * (current - 100) / self.channels[0], 3300 * line / self.channels[1]]
        )
        self._data = (256 * np.clip(np.rint(127 * millivolts), -127, 127)).astype(np.int16)
        self.armed = False
        self.captures.append(len(edges))
