"""A simulator seen through a leakage model other than the default."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slhlab.capture.leakage_model import Leakage
from slhlab.catalog.leakage_models import TOGGLES, RegisterModel
from slhlab.errors import InputError, Unavailable
from slhlab.sim.registers import bits_set, check_group
from slhlab.targets.gate_bench import GatePower
from slhlab.targets.inputs import TraceInput
from slhlab.targets.simulator import MAX_SAMPLES, Inspector, Simulator

_CYCLES_AT_ONCE = 2048


class ChainDevice:
    def __init__(self, plain: Simulator | GatePower, model: Leakage, noise: float) -> None:
        self._plain, self._model, self._noise = plain, model, noise
        self.n_samples = plain.n_samples * self._model.samples_per_cycle
        self.dtype: np.dtype[Any] = np.dtype(np.uint16 if self._model.adc_bits else np.float32)
        if self.n_samples > MAX_SAMPLES:
            raise InputError(
                f"the traces would have more than {MAX_SAMPLES:,} samples: choose a shorter window"
            )
        # What the first call imports must not count as the cost of a trace.
        self._model.measure(np.zeros((1, 1)), np.zeros(1, np.uint64), 0.0)
        if model.needs_registers:
            if not isinstance(plain, Inspector):
                raise Unavailable("this leakage model needs registers, which this target does not show")
            for name, _ in model.gains:
                check_group(name, plain.groups)

    def acquire(self, inputs: Sequence[TraceInput], advance: Callable[[int], None]) -> NDArray[Any]:
        plain = self._plain
        per_cycle: NDArray[Any]
        if self._model.needs_registers and isinstance(plain, Inspector):
            count = self._toggles if self._model.counts is TOGGLES else self._by_register
            per_cycle = np.zeros((len(inputs), plain.n_samples))
            for row, each in zip(per_cycle, inputs, strict=True):
                count(plain, each, row)
                advance(1)
        else:
            per_cycle = plain.record(inputs, advance)
        traces = np.empty((len(inputs), self.n_samples), self.dtype)
        keys = np.array([each.noise_key for each in inputs], np.uint64)
        step = max(1, (1 << 18) // self.n_samples)  # bounds the temporaries
        for start in range(0, len(inputs), step):
            rows = slice(start, start + step)
            traces[rows] = self._model.measure(per_cycle[rows], keys[rows], self._noise)
        return traces

    def _toggles(self, inspector: Inspector, each: TraceInput, into: NDArray[np.float64]) -> None:
        toggles = inspector.record_groups(each)
        for group, row in zip(inspector.groups, toggles, strict=True):
            into += self._model.gain(group) * row

    def _by_register(self, inspector: Inspector, each: TraceInput, into: NDArray[np.float64]) -> None:
        model = self._model.counts
        assert isinstance(model, RegisterModel)
        gain_of = {group: self._model.gain(group) for group in inspector.groups}
        registers = sorted(inspector.registers, key=lambda register: gain_of[register.group])
        by_byte = np.repeat([gain_of[r.group] for r in registers], [r.data.size for r in registers])
        gains, firsts = np.unique(by_byte, return_index=True)
        spans = [range(len(into))[at : at + _CYCLES_AT_ONCE] for at in range(0, len(into), _CYCLES_AT_ONCE)]
        watched = next(inspector.watch([each], registers, spans))
        for span, values in zip(spans, watched, strict=True):
            counted = bits_set(model.bits(values[:-1], values[1:]))
            for gain, part in zip(gains, np.split(counted, firsts[1:], axis=1), strict=True):
                into[span.start : span.stop] += gain * part.sum(axis=1, dtype=np.uint32)
