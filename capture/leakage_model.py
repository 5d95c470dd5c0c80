"""Variants of the simulated leakage: what is counted, and the measuring chain between it and the samples."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slhlab.analysis.noise import add_noise
from slhlab.catalog.leakage_models import LEAKAGE_MODELS, TOGGLES, NetModel, RegisterModel
from slhlab.errors import InputError
from slhlab.sim.registers import within

# Each setting's field, type and limits.
_SETTINGS: dict[str, tuple[str, type, float, float]] = {
    "samples": ("samples_per_cycle", int, 1, 64),
    "low-pass": ("low_pass", float, 0.001, 1000),
    "jitter": ("jitter", float, 0, 0.25),
    "trigger": ("trigger_jitter", float, 0, 10_000),
    "adc": ("adc_bits", int, 1, 16),
}
_MOST_GAIN = 1e6
_CLOCK_STREAM = np.uint64(0x9E3779B97F4A7C15)  # sets the clock's random numbers apart from the noise's


@dataclass(frozen=True)
class Leakage:
    """A leakage model and a measuring chain, made by `parse`. docs/reference/leakage.md has the settings.

    Attributes:
        counts: What a sample counts in each cycle.
        liberty: The library that gives glitches their delays and loads.
        gains: Factors for register groups and all below them. The longest name that fits applies.
        low_pass: The corner of a one-pole filter, in multiples of the clock frequency.
        jitter: The standard deviation of each clock period, in cycles. The errors add up.
        trigger_jitter: The standard deviation of a whole trace's delay, in cycles.
        adc_range: The values that the lowest and the highest code stand for.
    """

    counts: RegisterModel | NetModel = TOGGLES
    gains: tuple[tuple[str, float], ...] = ()
    samples_per_cycle: int = 1
    low_pass: float | None = None
    jitter: float = 0.0
    trigger_jitter: float = 0.0
    adc_bits: int | None = None
    adc_range: tuple[float, float] | None = None
    liberty: Path | None = None

    @classmethod
    def parse(cls, text: str | None) -> "Leakage":
        """Read settings such as "weight,gain.cpu=0.5,samples=4,low-pass=0.5,adc=8,range=0:3000"."""
        given: dict[str, Any] = {}
        gains: dict[str, float] = {}
        found: Any
        for item in filter(None, map(str.strip, (text or "").split(","))):
            written, _, value = map(str.strip, item.partition("="))
            name = written.lower().replace("_", "-")
            into = given
            if name in LEAKAGE_MODELS and not value:
                field, found = "counts", LEAKAGE_MODELS[name]
            elif name in _SETTINGS:
                field, found = _SETTINGS[name][0], _number(name, value, *_SETTINGS[name][1:])
            elif name.startswith("gain."):
                into, field, found = gains, written[5:], _number(written, value, float, 0, _MOST_GAIN)
            elif name == "liberty" and value:
                field, found = "liberty", Path(value).expanduser().absolute()
            elif name == "range":
                field, found = "adc_range", _range(value)
            else:
                known = ", ".join(
                    [
                        *LEAKAGE_MODELS,
                        "gain.GROUP=",
                        *(f"{each}=" for each in (*_SETTINGS, "range", "liberty")),
                    ]
                )
                raise InputError(f"unknown leakage setting {item!r}: choose from {known}")
            if field in into:
                raise InputError(f"the leakage setting {item!r} repeats or contradicts an earlier one")
            into[field] = found
        if ("adc_bits" in given) != ("adc_range" in given):
            raise InputError("an ADC needs both its bits and its range, such as adc=8,range=0:3000")
        model = cls(gains=tuple(sorted(gains.items())), **given)
        if model.liberty and not (isinstance(model.counts, NetModel) and model.counts.glitches):
            raise InputError("a Liberty file gives delays and loads, which only glitches has")
        if model.gains and model.on_gates:
            raise InputError(f"gains are for register groups, and {model.counts.name} counts nets")
        return model

    def __str__(self) -> str:
        """The one spelling of these settings."""
        plain = Leakage()
        parts = [self.counts.name, *(f"gain.{group}={gain:.15g}" for group, gain in self.gains)]
        for name, (field, *_) in _SETTINGS.items():
            if getattr(self, field) != getattr(plain, field):
                parts.append(f"{name}={getattr(self, field):.15g}")
        if self.adc_range:
            parts.append("range={:.15g}:{:.15g}".format(*self.adc_range))
        return ",".join([*parts, *([f"liberty={self.liberty}"] if self.liberty else [])])

    @property
    def is_default(self) -> bool:
        return self == Leakage()

    @property
    def needs_registers(self) -> bool:
        """Whether the total of toggles is not enough."""
        return not self.on_gates and (self.counts is not TOGGLES or bool(self.gains))

    @property
    def on_gates(self) -> bool:
        return isinstance(self.counts, NetModel)

    @property
    def adc_step(self) -> float:
        """What one unit of a sample stands for."""
        if not (self.adc_bits and self.adc_range):
            return 1.0
        return float((self.adc_range[1] - self.adc_range[0]) / ((1 << self.adc_bits) - 1))

    def gain(self, group: str) -> float:
        fitting = [(len(name), gain) for name, gain in self.gains if within(group, name)]
        return max(fitting, default=(0, 1.0))[1]

    def blur(self, cycle: int) -> tuple[int, int]:
        """How many cycles before and after a sample's own may have caused most of it."""
        drift = math.ceil(2 * math.hypot(self.trigger_jitter, self.jitter * math.sqrt(cycle)))
        decay = math.ceil(0.3 / self.low_pass) if self.low_pass else 0
        return drift + decay, drift

    def measure(self, per_cycle: NDArray[Any], keys: NDArray[np.uint64], noise: float) -> NDArray[Any]:
        """From a value for each cycle to samples: the clock, the filter, the noise and then the ADC."""
        signal = self._sampled(per_cycle, keys)
        if self.low_pass:
            from scipy.signal import lfilter

            decay = math.exp(-2 * math.pi * self.low_pass / self.samples_per_cycle)
            signal = lfilter([1.0], [1.0, -decay], signal, axis=1)
        if noise:
            signal += add_noise(np.zeros(signal.shape, np.uint16), keys, noise)
        if not (self.adc_bits and self.adc_range):
            return signal.astype(np.float32)
        codes = np.rint((signal - self.adc_range[0]) / self.adc_step)
        return np.asarray(np.clip(codes, 0, (1 << self.adc_bits) - 1), np.uint16)

    def _sampled(self, per_cycle: NDArray[Any], keys: NDArray[np.uint64]) -> NDArray[np.float64]:
        """Each clock edge is an impulse, shared between the two samples around it."""
        n_cycles, rate = per_cycle.shape[1], self.samples_per_cycle
        signal = np.zeros((len(per_cycle), n_cycles * rate))
        if not (self.jitter or self.trigger_jitter):
            signal[:, ::rate] = per_cycle
            return signal
        normal = add_noise(np.zeros(per_cycle.shape, np.uint16), keys ^ _CLOCK_STREAM, 1.0)
        spread = np.r_[self.trigger_jitter, np.full(n_cycles - 1, self.jitter)]
        for row, heights, draws in zip(signal, per_cycle, normal, strict=True):
            sample, late = np.divmod((np.arange(n_cycles) + (draws * spread).cumsum()) * rate, 1)
            for place, share in ((sample, 1 - late), (sample + 1, late)):
                seen = (place >= 0) & (place < len(row))
                row += np.bincount(place[seen].astype(np.intp), (heights * share)[seen], len(row))
        return signal


def _number(name: str, text: str, kind: type, least: float, most: float) -> Any:
    try:
        if least <= (value := kind(text)) <= most:
            return value
    except ValueError:
        pass
    what = "a whole number" if kind is int else "a number"
    raise InputError(f"the leakage setting {name} must be {what} from {least:g} to {most:g}, not {text!r}")


def _range(text: str) -> tuple[float, float]:
    low, _, high = text.partition(":")
    ends = [_number("range (LOW:HIGH)", end, float, -1e12, 1e12) for end in (low, high)]
    if ends[0] >= ends[1]:
        raise InputError(f"the ADC's range {text} is empty: its end must lie above its start")
    return ends[0], ends[1]
