"""A streaming check for the faults of a measurement that would spoil a verdict unseen."""

from array import array
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from slhlab._progress import counted, progress
from slhlab.errors import InputError
from slhlab.traces._base import Array, TraceSet

# The ends of the usual converters: 8 to 16 bits, signed or not; 8 and 12 bits scaled to 16 (PicoScope,
# LeCroy); and ChipWhisperer's floats, from -0.5 to one step under 0.5.
_BITS = (8, 10, 12, 14, 16)
_INTEGER_RAILS = {
    1: {(1 << bits) - 1 for bits in _BITS} | {32512, 32736, 32752},
    -1: {-32768, -32767, -32736, -32512},
}
_FLOAT_RAILS = {1: {0.5 - 2.0**-bits for bits in _BITS}, -1: {-0.5}}
_WORDS_AT_ONCE = 1 << 16
_PILE_UP_COUNT = 20
_PILE_UP_RATIO = 4


@dataclass(frozen=True)
class Quality:
    """What `check_quality` found. `warnings` has a line for each kind of defect, with its first trace."""

    n_traces: int
    minimum: float | None
    maximum: float | None
    clipped_samples: int
    constant_traces: int
    repeated_traces: int
    non_finite_traces: int
    warnings: tuple[str, ...]


@dataclass
class _Tally:
    count: int = 0
    first: int = -1

    def add(self, indices: Array) -> None:
        if len(indices) and not self.count:
            self.first = int(indices[0])
        self.count += len(indices)


@dataclass
class _Edge:
    """The two outermost levels at one end of the range: level -> (samples there, first trace)."""

    sign: int
    levels: dict[Any, tuple[int, int]] = field(default_factory=dict)

    def update(self, traces: Array, extremes: Array, usable: Array, start: int) -> None:
        # Once two levels are known, few traces and fewer samples reach that far out.
        inner = self._ranked()[1] if self.levels else -self.sign * np.inf
        reaches = np.greater_equal if self.sign > 0 else np.less_equal
        (rows,) = np.nonzero(usable & reaches(extremes, inner))
        if not len(rows):
            return
        block = traces if len(rows) == len(traces) else traces[rows]
        places = np.flatnonzero(reaches(block, inner)) if self.levels else None
        values = block.ravel() if places is None else block.ravel()[places]
        outermost = np.max if self.sign > 0 else np.min
        outer = outermost(values)
        others = values[values != outer]
        for level in (outer, outermost(others)) if len(others) else (outer,):
            hits = values == level
            place = hits.argmax() if places is None else places[hits.argmax()]
            count, first = self.levels.get(level.item(), (0, start + rows[place // block.shape[1]]))
            self.levels[level.item()] = (count + int(np.count_nonzero(hits)), int(first))
        self.levels = {level: self.levels[level] for level in self._ranked()[:2]}

    def clipping(self, dtype: np.dtype[Any]) -> tuple[Any, int, int] | None:
        """Noise thins out towards its extremes; a converter at its limit piles samples up there."""
        if not self.levels:
            return None
        outer, inner = self._ranked()
        count, next_count = self.levels[outer][0], self.levels[inner][0]
        if dtype.kind == "f":
            on_rail = outer in _FLOAT_RAILS[self.sign]
        else:
            on_rail = outer in _INTEGER_RAILS[self.sign] | {np.iinfo(dtype).min, np.iinfo(dtype).max}
        piled_up = count >= _PILE_UP_COUNT and count > _PILE_UP_RATIO * next_count
        return (outer, *self.levels[outer]) if piled_up or (on_rail and count > 2 * next_count) else None

    def _ranked(self) -> list[Any]:
        return sorted(self.levels, reverse=self.sign > 0)


def _cannot_clip(source: TraceSet) -> bool:
    """A simulator's samples pile up at their extremes, but are cut off only if it models a converter."""
    provenance, settings = (source.attributes.get(name) for name in ("provenance", "settings"))
    has_converter = isinstance(settings, dict) and "adc=" in str(settings.get("leakage"))
    return isinstance(provenance, dict) and bool(provenance.get("simulated")) and not has_converter


class QualityCheck:
    """Looks for clipping, constant traces (failed captures), repeated traces, NaN and infinities.

    Give it every batch in order. It keeps eight bytes for each trace.

    Args:
        source: The set that the batches come from, to name files in messages.
        strict: Raise InputError at the first NaN or infinity, as an analysis must.
        limits: The converter's lowest and highest value, where known. Otherwise they are inferred.
    """

    def __init__(
        self,
        source: TraceSet | None = None,
        *,
        strict: bool = False,
        limits: tuple[float, float] | None = None,
    ) -> None:
        self._locate: Callable[[int], str] = source.locate if source else "trace {}".format
        self._edges = [] if limits or (source and _cannot_clip(source)) else [_Edge(-1), _Edge(1)]
        self._strict = strict
        self._limits = limits
        self._dtype: np.dtype[Any] = np.dtype(np.float64)
        self._range: list[Any] = []
        self._digests = array("Q")  # 0 for a trace that is already reported as something else
        self._constant, self._non_finite, self._at_limits = _Tally(), _Tally(), _Tally()
        self._samples_at_limits = 0
        self._first_bad_sample = ""

    def update(self, traces: Array) -> None:
        """Take the next (traces, samples) batch."""
        if not traces.size:
            return
        traces = np.ascontiguousarray(traces)
        start = len(self._digests)
        self._dtype = traces.dtype
        lows, highs = traces.min(axis=1), traces.max(axis=1)
        finite = np.isfinite(lows) & np.isfinite(highs)
        if not finite.all():
            self._note_non_finite(traces, np.flatnonzero(~finite), start)
        if finite.any():
            seen = [*self._range, lows[finite].min().item(), highs[finite].max().item()]
            self._range = [min(seen), max(seen)]
        usable = finite & (lows != highs)
        if traces.shape[1] > 1:
            self._constant.add(start + np.flatnonzero(finite & ~usable))
        for edge, extremes in zip(self._edges, (lows, highs), strict=False):
            edge.update(traces, extremes, usable, start)
        if self._limits:
            low, high = self._limits
            rows = np.flatnonzero(usable & ((lows <= low) | (highs >= high)))
            self._at_limits.add(start + rows)
            self._samples_at_limits += int(np.count_nonzero((traces[rows] <= low) | (traces[rows] >= high)))
        self._digests.frombytes(np.where(usable, _digests(traces), np.uint64(0)).tobytes())

    def result(self) -> Quality:
        warnings = []
        if self._non_finite.count:
            warnings.append(
                f"NaN or infinity in {counted(self._non_finite.count, 'trace')}: {self._first_bad_sample}"
            )
        if self._constant.count:
            warnings.append(
                f"{counted(self._constant.count, 'trace')} all zero or constant, as after a failed capture; "
                f"first: {self._locate(self._constant.first)}"
            )
        n_repeated, repeat, original = self._repeats()
        if n_repeated:
            warnings.append(
                f"{counted(n_repeated, 'trace')} repeated exactly; "
                f"first: {self._locate(repeat)} equals trace {original}"
            )
        clipping = [found for edge in self._edges if (found := edge.clipping(self._dtype))]
        if self._at_limits.count:
            clipping.append(("the converter's limits", self._samples_at_limits, self._at_limits.first))
        for level, count, first in clipping:
            kind = "clipping" if self._limits else "likely clipping"
            warnings.append(f"{kind}: {counted(count, 'sample')} at {level}; first: {self._locate(first)}")
        minimum, maximum = self._range or (None, None)
        return Quality(
            n_traces=len(self._digests),
            minimum=minimum,
            maximum=maximum,
            clipped_samples=sum(count for _, count, _ in clipping),
            constant_traces=self._constant.count,
            repeated_traces=n_repeated,
            non_finite_traces=self._non_finite.count,
            warnings=tuple(warnings),
        )

    def _note_non_finite(self, traces: Array, rows: Array, start: int) -> None:
        if not self._non_finite.count:
            trace = traces[rows[0]]
            sample = int(np.isfinite(trace).argmin())
            value = "NaN" if np.isnan(trace[sample]) else "infinite"
            self._first_bad_sample = f"{self._locate(start + int(rows[0]))}, sample {sample} is {value}"
        if self._strict:
            raise InputError(self._first_bad_sample)
        self._non_finite.add(start + rows)

    def _repeats(self) -> tuple[int, int, int]:
        """How many traces repeat an earlier one, the first that does, and the one that it repeats."""
        digests = np.array(self._digests, np.uint64)
        digests.sort()
        twice = digests[1:][(digests[1:] == digests[:-1]) & (digests[1:] != 0)]
        if len(twice):
            candidates = set(np.unique(twice).tolist())
            seen: dict[int, int] = {}
            for index, digest in enumerate(self._digests):
                if digest in candidates and seen.setdefault(digest, index) != index:
                    return len(twice), index, seen[digest]
        return 0, -1, -1


def _digests(traces: Array) -> Array:
    """A 64-bit hash of each trace: the sum of its words, each times a random factor."""
    words = traces.view(np.uint8)
    words = (np.pad(words, ((0, 0), (0, -words.shape[1] % 4))) if words.shape[1] % 4 else words).view(
        np.uint32
    )
    digests, random = np.ones(len(words), np.uint64), np.random.default_rng(0)
    for start in range(0, words.shape[1], _WORDS_AT_ONCE):
        part = words[:, start : start + _WORDS_AT_ONCE]
        digests += np.einsum("ij,j->i", part, random.integers(0, 2**64, part.shape[1], np.uint64))
    return digests


def check_quality(traces: TraceSet, also: Callable[[int, Array], None] | None = None) -> Quality:
    """Read a whole set, and report what is wrong with it.

    `also` gets each batch's first index and traces, so that a further check needs no second reading.
    """
    check = QualityCheck(traces)
    with progress("Checking traces", traces.n_traces) as advance:
        for first, batch in traces.batches() if traces.n_samples else ():
            check.update(batch)
            if also:
                also(first, batch)
            advance(len(batch))
    return check.result()
