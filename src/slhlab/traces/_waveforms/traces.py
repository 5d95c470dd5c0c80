"""One waveform, or several, as a set of traces."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import reduce
from itertools import groupby
from pathlib import Path
from typing import IO

import numpy as np
from numcodecs import Blosc

from slhlab._files import temporary_file
from slhlab._progress import progress
from slhlab.errors import InputError
from slhlab.traces._base import LEFT_OUT, Array, ReadOptions, Signals, TraceSet, decode_text, listing, reading
from slhlab.traces._joined import FILE
from slhlab.traces._waveforms.cycles import Cutter, Cycles, values_by_edge
from slhlab.traces._waveforms.design import Design
from slhlab.traces._waveforms.dump import Dump
from slhlab.traces._waveforms.fst import Fst
from slhlab.traces._waveforms.vcd import Vcd

_MAX_CYCLES = (1 << 32) - 1
_MOST_NAMES = 8  # of one signal
_MAX_LABEL_BITS = 1 << 19


@contextmanager
def _open(path: Path) -> Iterator[tuple[Dump, IO[bytes]]]:
    with reading(path), ExitStack() as resources:
        file = resources.enter_context(path.open("rb"))
        start = file.read(3)
        file.seek(0)
        if not start:
            raise InputError(f"{path} is empty")
        yield (Fst(path, file, resources) if start in (b"\0\0\0", b"\xfe\0\0") else Vcd(path, file)), file


class Waveforms(TraceSet):
    """The files are read once, on opening. What they hold waits in temporary files without names."""

    def __init__(self, path: Path, files: Sequence[Path], options: ReadOptions) -> None:
        super().__init__(path)
        self._files, self._options, self.dtype = files, options, np.dtype(np.int32)
        self._check_options()
        self._samples, self._changes = (self._resources.enter_context(temporary_file()) for _ in "12")
        self._frames: list[int] = []
        self._design: Design | None = None
        self._names: list[list[str]] = []
        self._left_out: dict[str, None] = {}
        self._cuts: list[Cycles] = []
        self._n_cycles = 0
        try:
            with progress(
                "Reading waveforms, kB", sum(file.stat().st_size for file in files) >> 10
            ) as advance:
                for file in files:
                    with _open(file) as (dump, raw):
                        self._add(dump, _follower(raw, advance))
        except BaseException:
            self.close()
            raise
        self._describe()

    def _check_options(self) -> None:
        options = self._options
        if options.clock is None:
            with _open(self._files[0]) as (dump, _):
                likely = " or ".join(dump.design.likely_clocks())
            raise InputError(
                f"{self._files[0]} is a waveform, and has a sample for each clock cycle: "
                f"name the clock with --clock{f', such as {likely}' if likely else ''}"
            )
        if options.trigger is not None and options.cycles is None:
            raise InputError("--trigger needs --cycles, the length of each trace")
        if options.cycles is not None and not 1 <= options.cycles <= _MAX_CYCLES:
            raise InputError(f"--cycles must be from 1 to 2^32 - 1, not {options.cycles}")

    def _add(self, dump: Dump, advance: Callable[[], None]) -> None:
        if dump.design is not self._design:
            self._choose_signals(dump)
        cut = Cutter(dump, self._options, self._column_of).run(
            self._keep_samples, self._keep_changes, advance
        )
        self._samples.flush()
        self._changes.flush()
        if not self._cuts:
            self.format, self.n_samples = dump.format, self._options.cycles or cut.count
            self.attributes = {"provenance": {"simulated": True, "simulator": dump.simulator}}
            self.attributes["time_unit"] = dump.time_unit
        elif not self._options.cycles and cut.count != self.n_samples:
            raise InputError(
                f"{dump.path} has {cut.count:,} cycles, but {self._files[0]} has {self.n_samples:,}. "
                "A time that follows the secret is itself a leak; --cycles N tests the first N of each file"
            )
        self._cuts.append(cut)
        self._n_cycles += cut.count
        if self._n_cycles > _MAX_CYCLES:
            raise InputError(f"{self.path} has more cycles than the limit of 2^32 - 1")

    def _choose_signals(self, dump: Dump) -> None:
        """Columns go by name, as another file may number its signals in another way."""
        design = self._design = dump.design
        design.one_bit(self._options.clock or "", "--clock", dump.path)
        scoped = design.within(self._options.scope, dump.path)
        self._left_out |= dict.fromkeys(design.left_out_of(self._options.scope))
        counted = sorted((signal for signal in scoped if design.widths[signal]), key=lambda s: min(scoped[s]))
        names = [scoped[signal] for signal in counted]
        if not names:
            raise InputError(f"{dump.path} has only reals and text in the scope {self._options.scope}")
        if not self._cuts:
            self._names = names
            if others := [each[0] for signal, each in scoped.items() if not design.widths[signal]]:
                self._warn(f"not counted, as they are reals or text: the signals {listing(others, 4)}")
        elif odd := set(map(min, names)) ^ set(map(min, self._names)):
            raise InputError(
                f"{dump.path} and {self._files[0]} differ in the signals {listing(sorted(odd), 4)}"
            )
        self._column_of = [-1] * len(design.widths)
        for column, signal in enumerate(counted):
            self._column_of[signal] = column

    def _keep_samples(self, sums: Array) -> None:
        if len(sums) and sums.max() >= 1 << 31:
            raise InputError(f"{self.path}: one cycle has more toggles than the limit of 2^31 - 1")
        self._samples.write(sums.astype(self.dtype).data)

    def _keep_changes(self, rows: Array) -> None:
        if len(rows):
            rows[:, 0] += self._n_cycles
            self._frames.append(self._changes.write(Blosc("lz4", 1).encode(rows)))

    def _read_changes(self) -> Iterator[Array]:
        at = 0
        for size in self._frames:
            self._changes.seek(at)
            yield np.frombuffer(Blosc().decode(self._changes.read(size)), np.uint32).reshape(-1, 3)
            at += size

    def _describe(self) -> None:
        options, cuts = self._options, self._cuts
        offsets = np.cumsum([0, *(cut.count for cut in cuts)])
        self._starts = np.concatenate([at + cut.starts for at, cut in zip(offsets, cuts, strict=False)])
        self._file_of = np.repeat(np.arange(len(cuts)), [len(cut.starts) for cut in cuts])
        self.n_traces = len(self._starts)
        self.signals = Signals([each[:_MOST_NAMES] for each in self._names], self._starts, self._read_changes)
        settings = {name: getattr(options, name) for name in ("clock", "scope", "trigger", "cycles")}
        settings |= {"waveform": self.path.absolute().name, "signals": len(self._names)}
        self._values: dict[str, Array] = {}
        if self.path.is_dir():
            names = [decode_text(os.fsencode(file.name)) for file in self._files]
            shown = names if len(names) < 5 else [*names[:3], "...", names[-1]]
            settings["files"] = f"{len(names):,} in natural order: {', '.join(shown)}"
            self._values[FILE] = np.array(names)[self._file_of]
        if options.trigger:
            self._values["trigger_time"] = np.concatenate([cut.times for cut in cuts])
        self.fields = tuple(self._values)
        self.attributes["settings"] = {name: value for name, value in settings.items() if value is not None}
        self.attributes["toggles_before_first_edge"] = sum(cut.lead_in for cut in cuts)
        gap = next((cut.remarks["gap"] for cut in cuts if "gap" in cut.remarks), None)
        if self._left_out or gap:
            self.attributes[LEFT_OUT] = {"signals": [*self._left_out], "gap": gap}

        for kind in dict.fromkeys(kind for cut in cuts for kind in cut.remarks):
            first, *more = (number for number, cut in enumerate(cuts) if kind in cut.remarks)
            others = f" (and {len(more):,} more files)" if more else ""
            self._warn(f"{self._files[first].name}{others}: {cuts[first].remarks[kind]}")
        hidden = np.unpackbits(reduce(np.bitwise_or, (cut.unknown for cut in cuts)))
        if unknown := np.flatnonzero(hidden).tolist():
            self._warn(
                f"{len(unknown):,} of {len(self._names):,} signals hold x or z, and changes to and from "
                f"those are not counted: {listing((self._names[column][0] for column in unknown), 4)}"
            )
        lengths = {cut.count for cut in cuts}
        if len(lengths) > 1 and not options.trigger:
            self._warn(
                f"the files have from {min(lengths):,} to {max(lengths):,} cycles, and only the first "
                f"{self.n_samples:,} are read: a time that follows the secret is itself a leak"
            )

    def _read(self, rows: slice, columns: slice) -> Array:
        traces = np.empty((rows.stop - rows.start, columns.stop - columns.start), self.dtype)
        for trace, start in zip(traces, self._starts[rows].tolist(), strict=True):
            self._samples.seek((start + columns.start) * self.dtype.itemsize)
            self._samples.readinto(trace.data)
        return traces

    def _field(self, name: str, rows: slice) -> Array:
        return self._values[name][rows]

    def locate(self, index: int) -> str:
        file = f" ({self._files[self._file_of[index]].name})" if self.path.is_dir() else ""
        return super().locate(index) + file

    def _offer(self, name: str) -> None:
        """A signal becomes a field: its value at a trace's first edge, or without a trigger at its last."""
        assert self._design
        if (pick := self._design.find(name)) is None:
            if "[" in name and self._design.find(name.rpartition("[")[0]):
                return  # a range of its bytes
            raise InputError(f"{self.path} has no field or signal {name!r}{self._design.nearest(name)}")
        width = 1 if pick.bit >= 0 else self._design.widths[pick.signal]
        if pick.signal in self._design.reals or width > _MAX_LABEL_BITS:
            raise InputError(f"{self.path}: {name} is a real or has over 2^19 bits, and cannot give labels")
        values, unsteady = list[str](), list[int]()
        with progress("Reading labels, files", len(self._files)) as advance:
            for file, cut in zip(self._files, self._cuts, strict=True):
                for value, steady in self._values_in(file, cut, name):
                    unsteady += [] if steady else [len(values)]
                    values.append(value)
                advance(1)
        self._values[name] = self._as_numbers(values, width, name) if width else np.array(values)
        self.fields = tuple(self._values)
        if unsteady:
            self._warn(
                f"{name} changes within {len(unsteady):,} traces, such as trace {unsteady[0]}: the labels "
                f"are its values at each trace's {'first' if self._options.trigger else 'last'} rising edge"
            )
        if self._column_of[pick.signal] >= 0:
            self._warn(f"{name} gives the labels, and its own toggles are counted too: see --scope")

    def _values_in(self, file: Path, cut: Cycles, name: str) -> Iterator[tuple[str, bool]]:
        """For each trace of the file, the signal's value, and whether it has that at every edge."""
        with _open(file) as (dump, _):
            clock = dump.design.one_bit(self._options.clock or "", "--clock", file)
            if (pick := dump.design.find(name)) is None:
                raise InputError(f"{file} has no signal {name!r}")
            by_edge = dict(values_by_edge(dump, clock, pick))
        runs = [next(run) for _, run in groupby([(-1, "x"), *by_edge.items()], key=lambda each: each[1])]
        edges, starts = np.array([edge for edge, _ in runs]), np.array(cut.starts)
        firsts, lasts = (np.searchsorted(edges, starts + at, "right") - 1 for at in (0, self.n_samples - 1))
        for first, last in zip(firsts.tolist(), lasts.tolist(), strict=True):
            yield runs[first if self._options.trigger else last][1], first == last

    def _as_numbers(self, values: Sequence[str], width: int, name: str) -> Array:
        """One number for each trace if all are below 256, and else bytes with the highest first."""
        for index, value in enumerate(values):
            if not re.fullmatch("[01]+", value):
                raise InputError(f"{self.locate(index)} has no label: {name} is {value[:40]!r} there")
        numbers = [int(value, 2) for value in values]
        if (size := max(numbers).bit_length()) <= 8:
            return np.array(numbers, np.uint8)
        size = -(-max(width, size) // 8)
        return np.frombuffer(b"".join(number.to_bytes(size) for number in numbers), np.uint8).reshape(
            -1, size
        )


def _follower(file: IO[bytes], advance: Callable[[int], None]) -> Callable[[], None]:
    """Reports how far into the file its reader has come since the last call."""
    done = 0

    def report() -> None:
        nonlocal done
        advance(more := max(0, (file.tell() >> 10) - done))
        done += more

    return report
