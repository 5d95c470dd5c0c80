"""Cropping, filtering, alignment, resampling and summing, done to a set's traces as they are read."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from fractions import Fraction
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from slhlab._settings import choose, parse_span
from slhlab.analysis.screening import Aligner, Sample
from slhlab.capture.leakage_model import Leakage
from slhlab.capture.recorded import recorded
from slhlab.errors import InputError
from slhlab.traces import TraceSet, open_traces
from slhlab.traces._convert import files_of

if TYPE_CHECKING:
    from slhlab.analysis.clock import Clock

ALIGNMENTS = ("static", "elastic")

_FREQUENCY = re.compile(r"\s*([\d.]+(?:e[-+]?\d+)?)?\s*(?:([kmg]?)(hz))?\s*", re.I)
_FILTER_ORDER = 4
_LARGEST_RATIO = 1000
_WORKING_SAMPLES = 1 << 20


@dataclass(frozen=True)
class Preparation:
    """The steps, in the order in which they are taken. No label is looked at, and the files never change.

    Args:
        samples: "A:B", the samples to keep.
        band_pass: "LOW:HIGH", as fractions of the sample rate or with a unit such as MHz. Either may be
            empty.
        align: "static" for one shift in each trace, or "elastic" for a drifting clock too.
        align_to: Another set, whose usual trace is the reference. By default the set's own is.
        resample: The new sample rate over the old, such as "1/4" or "2.5".
        sum_cycles: The samples in a clock cycle, which need not be a whole number. They are added up.
            With elastic alignment, each trace's own clock is recovered, and says where its cycles lie.
    """

    samples: str | None = None
    band_pass: str | None = None
    align: str | None = None
    align_to: Path | None = None
    resample: str | None = None
    sum_cycles: float | None = None

    def __post_init__(self) -> None:
        if self.align is not None:
            choose("alignment", self.align, ALIGNMENTS)
        elif self.align_to:
            raise InputError("--align-to needs --align")
        if self.sum_cycles is not None and not 1 <= self.sum_cycles < math.inf:
            raise InputError(f"--sum-cycles takes the samples in a cycle, at least 1, not {self.sum_cycles}")
        self.ratio()

    def ratio(self) -> Fraction:
        try:
            ratio = Fraction(self.resample or 1) if "e" not in (self.resample or "").lower() else Fraction(0)
        except (ValueError, ZeroDivisionError):
            ratio = Fraction(0)
        if ratio <= 0 or max(ratio.numerator, ratio.denominator) > _LARGEST_RATIO:
            raise InputError(
                f"--resample takes a ratio of numbers up to {_LARGEST_RATIO}, such as 1/4, not "
                f"{self.resample!r}"
            )
        return ratio

    @property
    def reshapes(self) -> bool:
        """Whether a sample's number no longer says when it was taken."""
        return bool(self.samples or self.resample or self.sum_cycles or self.align_to)

    def following_the_clock_of(self, traces: TraceSet) -> "Preparation":
        """With the clock recovered, if the set was simulated with jitter and no other steps were chosen."""
        chain, provenance = recorded(traces, "settings").get("leakage"), recorded(traces, "provenance")
        if self.align == "static" or self.resample or self.sum_cycles or "prepared" in provenance:
            return self
        model = Leakage.parse(chain if provenance.get("simulated") and isinstance(chain, str) else None)
        if not (model.jitter or model.trigger_jitter):
            return self
        return replace(self, align="elastic", sum_cycles=float(model.samples_per_cycle))

    def settings(self) -> dict[str, Any]:
        return {
            name: str(value) if isinstance(value, Path) else value
            for name, value in vars(self).items()
            if value
        }


def _band(text: str, traces: TraceSet) -> tuple[list[float], str]:
    """The edges as fractions of the sample rate, and the kind of filter."""
    ends, edges = [_FREQUENCY.fullmatch(part) for part in text.split(":")], []
    try:
        if len(ends) != 2 or not (ends[0] and ends[1]):
            raise ValueError
        for number, prefix, hertz in (end.groups() for end in (ends[0], ends[1])):
            interval = traces.attributes.get("sample_interval")
            if hertz and not isinstance(interval, float):
                raise InputError(
                    f"{traces.path} does not state its sample rate: give --band-pass as fractions of it"
                )
            scale = 1000.0 ** " kmg".index(prefix.lower() or " ") * interval if hertz and interval else 1
            edges.append(float(number or 0) * scale)
    except InputError:
        raise
    except ValueError:
        raise InputError(
            f"--band-pass takes LOW:HIGH, such as 0.01:0.2 or 1MHz:80MHz, not {text!r}"
        ) from None
    low, high = edges[0], edges[1] or 0.5
    if not (0 <= low < high <= 0.5) or (low, high) == (0, 0.5):
        raise InputError(
            f"--band-pass {text} is {low:g} to {high:g} of the sample rate, and must be a part of 0 to 0.5"
        )
    return (
        ([high], "lowpass") if not low else ([low], "highpass") if high == 0.5 else ([low, high], "bandpass")
    )


class Prepared(TraceSet):
    """A view of `source`, with its fields. It is aligned with `like`, if that is given.

    Attributes:
        check: Is shown each trace once, in order, as the file has it.
        aligner, clock: What aligns the traces. There is one of them if that was asked for.
        delays: How late each trace was found to be, once it has been read.
    """

    def __init__(self, source: TraceSet, asked: Preparation, like: "Prepared | None" = None) -> None:
        super().__init__(source.path)
        self.source, self.asked, self.format, self.n_traces = source, asked, source.format, source.n_traces
        self.fields, self.warnings, self._elsewhere = source.fields, source.warnings, files_of(source)
        self._chunk_rows, self._label_column = source._chunk_rows, source._label_column
        self.check: Callable[[NDArray[Any]], None] = lambda _: None
        self._n_checked, self._ratio = 0, asked.ratio()
        kept = parse_span(asked.samples, "--samples") if asked.samples else range(source.n_samples)
        self._kept, self._filter = source._columns(slice(kept.start, kept.stop)), None
        if asked.band_pass:
            from scipy.signal import butter

            edges, kind = _band(asked.band_pass, source)
            self._filter = butter(
                _FILTER_ORDER, edges[0] if len(edges) == 1 else edges, kind, output="sos", fs=1
            )
        resampled = math.ceil(len(kept) * self._ratio)
        self.n_samples = math.floor(resampled / (asked.sum_cycles or 1))
        if source.n_samples and not self.n_samples:
            raise InputError(f"{source.path} has less than one cycle of {asked.sum_cycles:g} samples")
        self.aligner: Aligner | None = None
        self.clock: Clock | None = None
        if asked.align:
            self._learn_alignment(like)
        self.delays = np.zeros(self.n_traces if asked.align else 0, np.float32)
        is_plain = not (
            asked.band_pass
            or asked.resample
            or asked.sum_cycles
            or (self.aligner and not self.aligner.keeps_values)
        )
        self.dtype = source.dtype if is_plain else np.result_type(source.dtype, np.float32)
        self.attributes = self._described(kept.start)

    def _learn_alignment(self, like: "Prepared | None") -> None:
        asked, length = self.asked, self._kept.stop - self._kept.start
        if like is None and asked.align_to:
            with open_traces(asked.align_to) as other:
                like = Prepared(other, replace(asked, align_to=None))
                self._elsewhere += files_of(other)
        if like and like._kept != self._kept:
            raise InputError(f"{like.path} and {self.path} differ in length: cut both with --samples A:B")

        def read(start: int, stop: int) -> NDArray[Any]:
            return self._filtered(self.source.read(start, stop, self._kept))

        if asked.align == "elastic" and asked.sum_cycles:
            from slhlab.analysis.clock import recover_clock, sample_size  # scipy.ndimage is slow to import

            period = asked.sum_cycles / float(self._ratio)
            self.clock = (
                like.clock
                if like
                else recover_clock(Sample.of(read, self.n_traces, length, sample_size(length)).traces, period)
            )
            if period > 1 and not (self.clock and self.clock.is_visible):
                self._warn(
                    f"no clock of {period:g} samples a cycle was found in {(like or self).path}, so "
                    "--sum-cycles cuts the aligned traces evenly"
                )
        if self.clock:
            self.n_samples = self.clock.n_cycles
        else:
            sample = Sample.of(read, self.n_traces, length).traces
            self.aligner = Aligner(
                sample, elastic=asked.align == "elastic", like=like.aligner if like else None
            )

    def _described(self, first: int) -> dict[str, Any]:
        attributes, steps = dict(self.source.attributes), self.asked.settings()
        if not steps:
            return attributes
        earlier = recorded(self.source, "provenance").get("prepared")
        history = [*(earlier if isinstance(earlier, list) else ()), steps]
        attributes["provenance"] = recorded(self.source, "provenance") | {"prepared": history}
        settings = recorded(self.source, "settings") or {
            "converted_from": self.path.name,
            "format": self.format,
        }
        attributes["settings"] = settings | {"reshaped": True} if self.asked.reshapes else settings
        if isinstance(interval := attributes.get("sample_interval"), float):
            attributes["sample_interval"] = interval * (self.asked.sum_cycles or 1) / float(self._ratio)
            if isinstance(attributes.get("time_offset"), float):
                attributes["time_offset"] += first * interval
        return attributes

    def _filtered(self, traces: NDArray[Any]) -> NDArray[Any]:
        """Forwards and backwards, so that nothing moves in time."""
        if self._filter is None:
            return traces
        from scipy.signal import sosfiltfilt

        return np.asarray(
            sosfiltfilt(self._filter, traces.astype(np.float64), axis=1, padlen=min(traces.shape[1] - 1, 100))
        )

    def _read(self, rows: slice, columns: slice) -> NDArray[Any]:
        length = max(self._kept.stop - self._kept.start, self.n_samples) * max(1, math.ceil(self._ratio))
        step = max(1, _WORKING_SAMPLES // length) if self.asked.settings() else rows.stop - rows.start
        parts = [
            self._prepare(at, min(rows.stop, at + step))[:, columns]
            for at in range(rows.start, rows.stop, step)
        ]
        return np.concatenate(parts, dtype=self.dtype) if parts[1:] else parts[0]

    def _prepare(self, start: int, stop: int) -> NDArray[Any]:
        traces = self.source.read(start, stop, self._kept)
        if start <= self._n_checked < stop:
            self.check(traces[self._n_checked - start :])
            self._n_checked = stop
        traces = self._filtered(traces)
        if self.clock:
            sums, self.delays[start:stop] = self.clock(traces)
            return sums
        if self.aligner:
            traces, self.delays[start:stop] = self.aligner(traces)
        if self._ratio != 1:
            from scipy.signal import resample_poly

            traces = resample_poly(
                traces.astype(np.float64), *self._ratio.as_integer_ratio(), axis=1, padtype="edge"
            )
        if period := self.asked.sum_cycles:
            # A sample on the border of two cycles is shared between them.
            whole, part = np.divmod(np.arange(self.n_samples + 1) * period, 1)
            padded = np.pad(traces.astype(np.float64), ((0, 0), (0, 2)))
            borders = whole.astype(np.intp)
            traces = np.add.reduceat(padded, borders, axis=1)[:, :-1] + np.diff(
                padded[:, borders] * part, axis=1
            )
        return traces

    def _field(self, name: str, rows: slice) -> NDArray[Any]:
        return self.source.field(name, rows.start, rows.stop)

    def locate(self, index: int) -> str:
        return self.source.locate(index)
