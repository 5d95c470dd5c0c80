"""Cuts one waveform at its clock's rising edges, and finds the cycles at which its traces start."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from slhlab.errors import InputError
from slhlab.traces._base import Array, ReadOptions, decode_text
from slhlab.traces._waveforms._changes import Counter
from slhlab.traces._waveforms.design import Pick
from slhlab.traces._waveforms.dump import Dump, Stretch

_ZERO, _ONE, _UNKNOWN = b"01x"
_UNEVEN = 1.5  # the longest period over the shortest


class _Bit:
    """Follows one bit from stretch to stretch."""

    def __init__(self) -> None:
        self._last = _UNKNOWN
        self.unsure = 0  # how often it became 1 from anything but 0

    def rises(self, steps: Array, text: bytes, settled: bool = False) -> Array:
        """The steps at which it goes from 0 to 1. If `settled`, a pulse that takes no time is none."""
        if not len(steps):
            return steps
        values = np.insert(np.frombuffer(text, np.uint8)[::2], 0, self._last)
        self._last = int(values[-1])
        found: Array = steps[(values[:-1] == _ZERO) & (values[1:] == _ONE)]
        if not settled:
            return found
        ends = np.flatnonzero(np.diff(steps, append=steps[-1] + 1))
        high = values[np.insert(ends + 1, 0, 0)] == _ONE
        raised = steps[ends][high[1:] & ~high[:-1]]
        sure = np.isin(raised, found)
        self.unsure += int(np.count_nonzero(~sure))
        return np.asarray(raised[sure])


@dataclass
class Cycles:
    """What one pass over a file finds. Cycle 0 starts at the first rising edge.

    Attributes:
        starts, times: The first cycle of each trace, and when its trigger rose.
        lead_in: The toggles before cycle 0.
        unknown: A bit for each column, set if an x or z hid changes within a trace.
        remarks: Warnings, by their kind.
    """

    count: int = 0
    starts: list[int] = field(default_factory=list)
    times: list[float] = field(default_factory=list)
    lead_in: int = 0
    unknown: Array = field(default_factory=lambda: np.zeros(0, np.uint8))
    remarks: dict[str, str] = field(default_factory=dict)


class Cutter:
    """`columns` numbers the signals that count, and is -1 for the others."""

    def __init__(self, dump: Dump, options: ReadOptions, columns: Sequence[int]) -> None:
        self._dump, self._options, self._columns = dump, options, columns
        named = (("--clock", options.clock), ("--trigger", options.trigger))
        self._picks = [dump.design.one_bit(name, flag, dump.path) for flag, name in named if name is not None]
        self._clock, self._trigger = _Bit(), _Bit()
        self._found = Cycles(starts=[] if options.trigger else [0])
        self._last_edge, self._periods = np.zeros(0), (np.inf, 0.0)

    def run(
        self, samples: Callable[[Array], None], changes: Callable[[Array], None], advance: Callable[[], None]
    ) -> Cycles:
        """Hand on every cycle's toggles in order, and rows (cycle, column, toggles) for those in traces."""
        found, counter = self._found, Counter(self._columns, self._picks)
        counted = [signal for signal, column in enumerate(self._columns) if column >= 0]
        unknown = np.zeros(len(counted), bool)
        carried = 0.0  # the toggles of the cycle that is still open
        for stretch in self._dump.stretches(counter, [pick.signal for pick in self._picks], counted):
            edges = self._clock.rises(*stretch.watched[0])
            self._time(stretch.times[edges])
            # Slot 0 is the open cycle. All changes at the time of an edge belong to the cycle that it starts.
            slot_of = np.cumsum(np.bincount(edges, minlength=len(stretch.times)))
            traced = self._traced(stretch, edges)[slot_of]
            if traced[stretch.gaps].any():
                self._note_gap(stretch.times[stretch.gaps[traced[stretch.gaps]][0]])
            sums = np.zeros(len(edges) + 1)
            sums[0] = carried
            cycle_of = (slot_of + (found.count - 1)).astype(np.uint32)
            for rows in stretch.changes:
                steps = rows[:, 0].astype(np.intp)
                sums += np.bincount(slot_of[steps], rows[:, 2], len(sums))
                kept = traced[steps]
                if not rows[:, 2].all():
                    unknown[rows[kept & (rows[:, 2] == 0) & ~np.isin(steps, stretch.gaps), 1]] = True
                    kept &= rows[:, 2] != 0
                rows[:, 0] = cycle_of[steps]
                changes(rows if kept.all() else rows.compress(kept, axis=0))
            if len(edges) and not found.count:
                found.lead_in, sums = int(sums[0]), sums[1:]
            samples(sums[:-1])
            carried, found.count = sums[-1], found.count + len(edges)
            advance()
        unknown[counter.never_known()] = True
        found.unknown = np.packbits(unknown)
        self._conclude()
        samples(np.array([carried]))
        return found

    def _traced(self, stretch: Stretch, edges: Array) -> Array:
        """Take in the stretch's triggers, and say for each slot whether it lies in a trace."""
        found = self._found
        first = max(0, len(found.starts) - 2)  # the last may be waiting for its edge
        if self._options.trigger:
            rises = self._trigger.rises(*stretch.watched[1], settled=True)
            starts = found.count + np.searchsorted(edges, rises)
            for start, time in zip(starts.tolist(), stretch.times[rises].tolist(), strict=True):
                if found.starts[-1:] == [start]:
                    found.remarks.setdefault(
                        "twice",
                        f"the trigger rises twice in one cycle, as at {self._at(time)}: that is one trace",
                    )
                else:
                    found.starts.append(start)
                    found.times.append(time)
        cycles, starts = (
            np.arange(len(edges) + 1) + found.count - 1,
            np.array([-np.inf, *found.starts[first:]]),
        )
        return np.asarray(
            cycles - starts[np.searchsorted(starts, cycles, "right") - 1] < (self._options.cycles or 2.0**63)
        )

    def _time(self, edges: Array) -> None:
        times = np.concatenate([self._last_edge, edges])
        if len(periods := np.diff(times)):
            self._periods = (min(self._periods[0], periods.min()), max(self._periods[1], periods.max()))
        self._last_edge = times[-1:]

    def _at(self, time: float) -> str:
        return f"time {time:.16g}"

    def _note_gap(self, time: float) -> None:
        self._found.remarks.setdefault(
            "gap", f"$dumpoff at {self._at(time)} falls in a trace, and what follows until $dumpon is missing"
        )

    def _conclude(self) -> None:
        found, options, path = self._found, self._options, self._dump.path
        if not found.count:
            others = [name for name in self._dump.design.likely_clocks() if name != options.clock]
            hint = f"; other clocks may be {', '.join(others)}" if others else ""
            raise InputError(f"{path}: the clock {options.clock} never rises from 0 to 1{hint}")
        shortest, longest = self._periods
        if longest > _UNEVEN * shortest:
            found.remarks["uneven"] = (
                f"the clock {options.clock} is gated or uneven, with periods of {shortest:g} to {longest:g}: "
                "a sample takes in all changes up to the next rising edge"
            )
        if self._dump.ends_abruptly:
            found.remarks["cut"] = "its last line has no line end, so the file may be truncated"
        if self._trigger.unsure:
            found.remarks["unsure"] = (
                f"the trigger became 1 from x, z or the start {self._trigger.unsure:,} times, "
                "and only a change from 0 starts a trace"
            )
        if not found.starts:
            raise InputError(f"{path}: the trigger {options.trigger} never rises from 0 to 1")
        length = options.cycles or found.count
        if (room := found.count - found.starts[0]) < length:
            after = " after its first trigger" if options.trigger else ""
            raise InputError(f"{path} has {room:,} cycles{after}, fewer than --cycles {length}")
        if late := sum(start + length > found.count for start in found.starts):
            found.remarks["late"] = (
                f"left out, as the file ends within {length:,} cycles of them: the last {late:,} of "
                f"{len(found.starts):,} triggers, from {self._at(found.times[-late])}"
            )
            del found.starts[-late:], found.times[-late:]
        if len(found.starts) > 1 and (apart := int(np.diff(found.starts).min())) < length:
            found.remarks["overlap"] = (
                f"traces overlap, as some triggers are {apart:,} cycles apart: --cycles {apart} avoids that"
            )


def values_by_edge(dump: Dump, clock: Pick, signal: Pick) -> Iterator[tuple[int, str]]:
    """Each value that a signal takes, with the first rising edge at or after that time."""
    counter, bit, count = Counter([-1] * len(dump.design.widths), [clock, signal]), _Bit(), 0
    for stretch in dump.stretches(counter, [clock.signal, signal.signal], []):
        edges, (steps, text) = bit.rises(*stretch.watched[0]), stretch.watched[1]
        values = dict(zip((count + np.searchsorted(edges, steps)).tolist(), text.split(b"\n"), strict=False))
        yield from ((edge, decode_text(value)) for edge, value in values.items())
        count += len(edges)
