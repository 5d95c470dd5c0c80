"""ChipWhisperer Lite, Pro and Husky, sampling in step with the board's clock."""

import time
from contextlib import suppress
from typing import Any

import numpy as np

from slhlab.capture.instruments.failures import BenchFailure, Mishap, makers_library, talking_to
from slhlab.capture.instruments.scope import Captured
from slhlab.capture.instruments.settings import Bench
from slhlab.errors import InputError

NAMES = {"lite": "Lite", "pro": "Pro", "husky": "Husky", "husky-plus": "HuskyPlus"}

_STREAMS_UP_TO = 10e6  # samples a second, on Pro and on Husky at 12 bits
_MOST_STREAMED = 1 << 25  # samples; the library keeps several copies, one of them in float64
_LEAST_SAMPLES = 12
_TIMEOUT_SECONDS = 0.25
_BLANK_SAMPLES = 64
_LOCK_ATTEMPTS = 5
_VCO_MHZ = (2400, 2800)


def connect(bench: Bench) -> Any:
    """The library's scope object, set for one short capture at a rising edge of TIO4, with its outputs off.

    The library's own default_setup() fails on a Husky wherever setuptools no longer has pkg_resources.
    """
    cw = makers_library("chipwhisperer")
    with talking_to(f"the ChipWhisperer {NAMES[bench.scope]}"):
        scope = cw.scope(name=NAMES[bench.scope], sn=bench.scope_serial)
        if bench.is_husky:  # after a missed trigger it waits for its next segment for ever
            scope.reset_fpga()
        scope.sc.arm(False)  # an interrupted run leaves it armed, and arming it again would do nothing
        scope.io.vglitch_disable()
        scope.io.hs2 = None
        scope.io.tio4 = "high_z"
        scope.trigger.triggers = "tio4"
        adc = scope.adc
        if bench.scope != "lite":
            scope.trigger.module = "basic"
            adc.stream_mode = False
        if bench.is_husky:
            adc.segments, adc.segment_cycle_counter_en = 1, False
        else:
            adc.fifo_fill_mode = "normal"
        adc.basic_mode = "rising_edge"
        adc.decimate, adc.presamples, adc.offset = 1, 0, 0
        adc.samples, adc.timeout = _LEAST_SAMPLES, _TIMEOUT_SECONDS
    return scope


def check_clock(bench: Bench) -> None:
    """A Husky's PLL must multiply the board's clock into its range, by a multiple of the samples a cycle."""

    def can_follow(mhz: float) -> bool:
        steps = (mhz * bench.samples_per_cycle * prescaler for prescaler in (4, 5, 6))
        return any(_VCO_MHZ[1] // step * step >= _VCO_MHZ[0] for step in steps)

    if bench.is_husky and not can_follow(bench.clock_mhz):
        lower = (half / 2 for half in range(int(2 * bench.clock_mhz), 0, -1))
        raise InputError(
            f"a Husky cannot take {bench.samples_per_cycle} samples a cycle at {bench.clock_mhz:g} MHz: "
            f"use --bench clock-mhz={next(filter(can_follow, lower)):g}"
        )


def lock_adc_clock(scope: Any, hz: float) -> None:
    """Husky's clock settings only log their failures, so the result is read back."""
    for _ in range(_LOCK_ATTEMPTS):
        scope.clock.reset_adc()
        time.sleep(0.25)  # the Lite's frequency counter takes a tenth of a second
        if scope.clock.adc_locked:
            if abs((found := scope.clock.adc_freq) / hz - 1) < 0.01:
                return
            raise BenchFailure(Mishap.SCOPE_ERROR, f"the ADC runs at {found / 1e6:g} MS/s, not {hz / 1e6:g}")
    raise BenchFailure(Mishap.SCOPE_ERROR, "the scope cannot lock to the clock: check the 20-pin cable")


def supply_clock(scope: Any, bench: Bench, per_cycle: int) -> None:
    """Make the target's clock in the scope, and sample in step with it."""
    clock, hz = scope.clock, bench.clock_mhz * 1e6
    clock.clkgen_src = "system"
    if bench.is_husky:
        clock.adc_mul = 1
        clock.clkgen_freq, clock.adc_mul = hz, per_cycle
    else:
        clock.adc_src, clock.clkgen_freq = f"clkgen_x{per_cycle}", hz
    lock_adc_clock(scope, hz * per_cycle)
    scope.io.hs2 = "clkgen"


class ChipWhispererScope:
    """Samples are the ADC's raw codes. It follows the board's clock on HS1, or else supplies it on HS2."""

    dtype: np.dtype[Any] = np.dtype(np.int16)

    def __init__(self, bench: Bench, clock_hz: float, supplies_clock: bool = False) -> None:
        self._supplies_clock = supplies_clock
        self._name, self._bench, self._clock_hz = f"the ChipWhisperer {NAMES[bench.scope]}", bench, clock_hz
        self._husky, self._per_cycle = bench.is_husky, bench.samples_per_cycle
        self._top_code, self.shifts_first_segment = 4095 if self._husky else 1023, self._husky
        self._open()
        self._streams = bench.scope != "lite" and clock_hz * self._per_cycle <= _STREAMS_UP_TO
        self.most_cycles = (_MOST_STREAMED if self._streams else self._buffer // 3 * 3) // self._per_cycle

    def _open(self) -> None:
        self._shape, self._armed = (0, 0), False
        self.library = self._scope = scope = connect(self._bench)
        try:
            with talking_to(self._name):
                scope.gain.db = self._bench.gain_db
                if self._husky:
                    scope.adc.lo_gain_errors_disabled, scope.adc.clip_errors_disabled = True, False
                if self._supplies_clock:
                    supply_clock(scope, self._bench, self._per_cycle)
                else:
                    self._follow_the_board(self._clock_hz)
                self._buffer: int = scope.adc.oa.hwMaxSamples
                self._segment_buffer: int = scope.adc.oa.hwMaxSegmentSamples
        except BaseException:
            self.close()
            raise

    def most_segments(self, cycles: int) -> int:
        # Lite and Pro have a segment mode too, which their maker advises against.
        return max(1, self._segment_buffer // self._samples(cycles)) if self._husky else 1

    def arm(self, cycles: int, segments: int, seconds: float, skipped: int = 0) -> None:
        adc, self._wanted = self._scope.adc, cycles * self._per_cycle
        if skipped < 0:  # the library wants some samples on each side of the trigger
            cycles = max(cycles, _LEAST_SAMPLES - skipped)
        with talking_to(self._name):
            if self._shape != (segments, cycles):
                adc.samples = self._samples(cycles)
                if self._husky:
                    adc.segments = segments
                if self._streams:
                    adc.stream_mode = self._samples(cycles) > self._buffer
                self._shape = segments, cycles
            if self._supplies_clock:
                adc.offset = max(0, skipped) * self._per_cycle
                adc.presamples = max(_LEAST_SAMPLES, -skipped * self._per_cycle) if skipped < 0 else 0
            adc.timeout = _TIMEOUT_SECONDS + (2 * seconds if adc.stream_mode else seconds)
            if self._husky:
                adc.errors = 0
            self._scope.arm()
            self._armed = True

    def read(self) -> Captured:
        scope, (segments, cycles) = self._scope, self._shape
        self._armed = False
        with talking_to(self._name):
            began = time.monotonic()
            failed = scope.capture()
            if failed and time.monotonic() - began >= scope.adc.timeout:  # the library does not say which
                if segments > 1:
                    self.close()
                    self._open()
                raise BenchFailure(Mishap.MISSED_TRIGGER, "the scope saw no trigger on TIO4, or too few")
            codes = () if failed else scope.get_last_trace(as_int=True)
            if len(codes) != segments * self._samples(cycles):
                raise BenchFailure(Mishap.SHORT_READ, "the scope sent fewer samples than it was asked for")
            if not scope.clock.adc_locked:
                raise BenchFailure(Mishap.SCOPE_ERROR, "the scope has lost the board's clock")
            flagged = self._husky and self._check_husky(segments)
        rows = np.array(codes, self.dtype).reshape(segments, -1)
        # Where a Pro's stream breaks off, the library fills in zeros and reports success.
        if rows.shape[1] > _BLANK_SAMPLES and not rows[:, -_BLANK_SAMPLES:].any(axis=1).all():
            raise BenchFailure(Mishap.SHORT_READ, "the capture ends in zeros")
        clipped = (rows.min(axis=1) == 0) | (rows.max(axis=1) == self._top_code)
        return Captured(rows[:, : self._wanted], clipped | (flagged and not clipped.any()))

    def close(self) -> None:
        if self._armed:  # only a capture ends the thread that waits for a stream
            with suppress(BenchFailure):
                self.read()
        with suppress(BenchFailure), talking_to(self._name):
            self._scope.dis()

    def _samples(self, cycles: int) -> int:
        """The FIFOs pack three samples into a word."""
        return max(_LEAST_SAMPLES, -(-cycles * self._per_cycle // 3) * 3)

    def _follow_the_board(self, clock_hz: float) -> None:
        clock = self._scope.clock
        if self._husky:
            clock.adc_mul = 1
            # The switch to HS1 keeps the frequency, and fails silently unless that is a whole number.
            clock.clkgen_src, clock.clkgen_freq = "system", 10e6
            clock.clkgen_src, clock.clkgen_freq = "extclk", round(clock_hz)
            clock.adc_mul = self._per_cycle
            if clock.clkgen_src != "extclk":
                raise BenchFailure(Mishap.SCOPE_ERROR, "the Husky has stayed on its own crystal")
        else:
            clock.adc_src = f"extclk_x{self._per_cycle}"
        lock_adc_clock(self._scope, clock_hz * self._per_cycle)

    def _check_husky(self, segments: int) -> bool:
        """Raise for what `capture` does not report, and return the clipping flag."""
        flags = set(filter(None, (self._scope.adc.errors or "").split(", ")))
        if errors := flags - {"ADC clipped"}:
            raise BenchFailure(Mishap.SCOPE_ERROR, f"the Husky reports: {', '.join(sorted(errors))}")
        if segments > 1:
            # One trigger too many would hand later traces to the wrong labels. Ours are evenly spaced.
            gaps = self._scope.trigger.get_trigger_times() or []
            if len(gaps) != segments - 1 or max(gaps) - min(gaps) > self._per_cycle:
                raise BenchFailure(Mishap.STRAY_TRIGGER, "the triggers of a batch were not evenly spaced")
        return bool(flags)
