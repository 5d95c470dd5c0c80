"""PicoScope 2000A series through Pico's picosdk: power on channel A, the trigger on channel B."""

import time
from contextlib import suppress
from ctypes import byref, c_float, c_int16, c_int32, c_uint32
from typing import Any

import numpy as np

from slhlab.capture.instruments.clock_recovery import MOST_DRIFT, resample, rising_edge
from slhlab.capture.instruments.failures import BenchFailure, Mishap, makers_library
from slhlab.capture.instruments.scope import Captured
from slhlab.capture.instruments.settings import Bench
from slhlab.errors import InputError

_POWER, _TRIGGER = 0, 1  # channels A and B
_OTHERS = (2, 3)
_TRIGGER_RANGE_MV, _TRIGGER_LEVEL_MV = 5000, 1650
_BEFORE = 32  # samples ahead of the trigger, which show its edge
_AFTER_CYCLES = 4
_LEAST_PER_CYCLE = 8
_MOST_SAMPLES = 1 << 24  # of one arming, to bound the host's memory
_TIMEBASES = range(64)
_POLL_SECONDS, _POLLS = 0.001, 250


class PicoScope:
    """Samples are millivolts, resampled onto the board's clock. Several triggers use the rapid block mode."""

    dtype: np.dtype[Any] = np.dtype(np.float32)
    shifts_first_segment = False

    def __init__(self, bench: Bench, clock_hz: float) -> None:
        self._driver: Any = makers_library("picosdk.ps2000a").ps2000a
        self._bench = bench
        self._shape = (0, 0)
        self._handle = c_int16()
        serial = bench.scope_serial.encode() if bench.scope_serial else None
        status = self._driver.ps2000aOpenUnit(byref(self._handle), serial)
        if status == self._driver.PICO_STATUS["PICO_NOT_FOUND"]:
            cause = "no PicoScope 2000A was found (the 2204A and 2205A need another driver, and will not do)"
            raise BenchFailure(Mishap.CONNECTION, cause)
        self._check("OpenUnit", status)
        try:
            self._set_channels()
            self._timebase, self._period, self._memory = self._choose_timebase(clock_hz)
            most_segments = c_uint32()
            self._call("GetMaxSegments", byref(most_segments))
        except BaseException:
            self.close()
            raise
        self._most_segments = most_segments.value
        self.most_cycles = int((self._memory - _BEFORE - 1) / self._period / (1 + MOST_DRIFT)) - _AFTER_CYCLES

    def most_segments(self, cycles: int) -> int:
        # Each segment costs the scope some memory of its own, so half is left for that.
        return max(1, min(self._most_segments, self._memory // (2 * self._samples(cycles))))

    def arm(self, cycles: int, segments: int, seconds: float, skipped: int = 0) -> None:
        # Clock recovery starts at the trigger's edge, so the cycles before the window are recorded too.
        self._skipped, self._seconds, cycles = skipped, seconds, skipped + cycles
        if cycles > self.most_cycles:
            raise InputError(
                f"this PicoScope holds {self.most_cycles:,} cycles from the trigger, not {cycles:,}"
            )
        if self._shape != (segments, cycles):
            self._call("MemorySegments", segments, byref(c_int32()))
            self._call("SetNoOfCaptures", segments)
            self._shape = segments, cycles
        self._call(
            "RunBlock", _BEFORE, self._samples(cycles) - _BEFORE, self._timebase, 0, None, 0, None, None
        )

    def read(self) -> Captured:
        segments, cycles = self._shape
        samples = self._samples(cycles)
        self._await_ready()
        raw = np.zeros((2, segments, samples), np.int16)
        for channel, segment in np.ndindex(2, segments):
            self._call("SetDataBuffer", channel, raw[channel, segment].ctypes.data, samples, segment, 0)
        count, overflow = c_uint32(samples), np.zeros(segments, np.int16)
        self._call("GetValuesBulk", byref(count), 0, segments - 1, 1, 0, overflow.ctypes.data)
        self._call("Stop")
        if count.value != samples:
            raise BenchFailure(
                Mishap.SHORT_READ, f"the PicoScope sent {count.value:,} of {samples:,} samples"
            )

        per_cycle = self._bench.samples_per_cycle
        traces = np.empty((segments, cycles * per_cycle), self.dtype)
        for row, (power, trigger) in enumerate(zip(raw[_POWER], raw[_TRIGGER], strict=True)):
            # The line stays high until the command ends. A spike would hand later traces to the wrong labels.
            origin = rising_edge(trigger, self._level)
            high = int((cycles - 2) * self._period * (1 - MOST_DRIFT))
            if origin is None or (trigger[int(origin) + 1 :][: max(1, high)] < self._level).any():
                raise BenchFailure(Mishap.STRAY_TRIGGER, "channel B does not show the board's trigger")
            traces[row] = resample(power, origin, self._period, cycles, per_cycle)
        traces *= self._bench.range_mv / self._full_scale
        at_limit = (raw[_POWER].max(axis=1) >= self._full_scale) | (
            raw[_POWER].min(axis=1) <= -self._full_scale
        )
        return Captured(traces[:, self._skipped * per_cycle :], at_limit | (overflow & 1 << _POWER != 0))

    def close(self) -> None:
        for function in ("Stop", "CloseUnit"):
            with suppress(BenchFailure):
                self._call(function)

    def _samples(self, cycles: int) -> int:
        return _BEFORE + 1 + int((cycles + _AFTER_CYCLES) * self._period * (1 + MOST_DRIFT))

    def _set_channels(self) -> None:
        driver = self._driver
        ranges = {round(1000 * volts): code for code, volts in driver.PICO_VOLTAGE_RANGE.items()}
        self._call("SetChannel", _POWER, 1, driver.PICO_COUPLING["AC"], ranges[self._bench.range_mv], 0.0)
        self._call("SetChannel", _TRIGGER, 1, driver.PICO_COUPLING["DC"], ranges[_TRIGGER_RANGE_MV], 0.0)
        for channel in _OTHERS:  # they start on, and take their share of the rate and the memory
            status = driver.ps2000aSetChannel(self._handle, channel, 0, 1, ranges[_TRIGGER_RANGE_MV], 0.0)
            if status != driver.PICO_STATUS["PICO_INVALID_CHANNEL"]:
                self._check("SetChannel", status)
        full_scale = c_int16()
        self._call("MaximumValue", byref(full_scale))
        self._full_scale = full_scale.value
        self._level = self._full_scale * _TRIGGER_LEVEL_MV // _TRIGGER_RANGE_MV
        rising = driver.PICO_THRESHOLD_DIRECTION["RISING"]
        self._call("SetSimpleTrigger", 1, _TRIGGER, self._level, rising, 0, 0)  # it never fires by itself

    def _choose_timebase(self, clock_hz: float) -> tuple[int, float, int]:
        """The slowest one that will do, its samples in a cycle, and the samples that the scope holds."""
        wanted = max(_LEAST_PER_CYCLE, 2 * self._bench.samples_per_cycle)
        self._call("MemorySegments", 1, byref(c_int32()))
        chosen = None
        for timebase in _TIMEBASES:
            interval, memory = c_float(), c_int32()
            status = self._driver.ps2000aGetTimebase2(
                self._handle, timebase, 1, byref(interval), 0, byref(memory), 0
            )
            if status and timebase != _TIMEBASES[-1]:  # models refuse a rate that is too fast in several ways
                continue
            self._check("GetTimebase2", status)
            period = 1e9 / (interval.value * clock_hz)
            if period < wanted:
                break
            chosen = timebase, period, min(memory.value, _MOST_SAMPLES)
        if chosen is None:
            raise InputError(
                f"this PicoScope cannot take the {wanted} samples a cycle that clock recovery needs "
                f"at {clock_hz / 1e6:g} MHz: lower clock-mhz or samples-per-cycle"
            )
        return chosen

    def _await_ready(self) -> None:
        ready = c_int16()
        for _ in range(_POLLS + round(self._seconds / _POLL_SECONDS)):
            self._call("IsReady", byref(ready))
            if ready.value:
                return
            time.sleep(_POLL_SECONDS)
        self._call("Stop")
        raise BenchFailure(Mishap.MISSED_TRIGGER, "the PicoScope saw no trigger on channel B, or too few")

    def _call(self, function: str, *arguments: Any) -> None:
        self._check(function, getattr(self._driver, f"ps2000a{function}")(self._handle, *arguments))

    def _check(self, function: str, status: int) -> None:
        if status:
            name = self._driver.PICO_STATUS_LOOKUP.get(status, hex(status))
            raise BenchFailure(Mishap.CONNECTION, f"the PicoScope: {function} returned {name}")
