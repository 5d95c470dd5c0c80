"""Runs a sweep on the shared campaign loop."""

import json
import os
import zlib
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from itertools import accumulate
from pathlib import Path
from statistics import fmean
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from slhlab._progress import counted, duration, note, show_step
from slhlab._stored import FIRST_VERSION, check_version
from slhlab.errors import InputError
from slhlab.faults.grading import Outcome
from slhlab.faults.source import FaultSource, GradedInjector, Injection
from slhlab.faults.sweep import rows
from slhlab.faults.sweep.counts import Counts
from slhlab.faults.sweep.result import SweepResult, conclude
from slhlab.faults.sweep.tally import Tally
from slhlab.runner.budget import INTERPRETER_BYTES, Estimate
from slhlab.runner.folder import ANOTHER, OutputFolder, State
from slhlab.runner.loop import even_shards, run_campaign
from slhlab.runner.workers import Advance, Execution, WorkerResources

_FOLDERS = ("rtl", "firmware", "target_file")  # their hashes decide, and not where they lie
# An earlier release's hash of the C signer differs though its rows do not, so its sweeps are confirmed by
# those. For that, checkpoints now keep the hash under another name.
_SIGNER, _EARLIER_SIGNER = "c_signer_sha256", "signer_sha256"
_OPTIONAL = (*_FOLDERS, _SIGNER, _EARLIER_SIGNER)
_STATE_VERSION = 2
_REPLAYED = 1000  # rows of a sweep that did not record its signer
_ROW_BYTES = 250
_READ_BYTES = 1 << 20


class _Injectors:
    """One worker's injectors, each opened when it is first needed."""

    def __init__(self, sources: Sequence[FaultSource], opened: ExitStack) -> None:
        self._sources, self._opened = sources, opened
        self._injectors: dict[int, GradedInjector] = {}

    def __getitem__(self, source: int) -> GradedInjector:
        if source not in self._injectors:
            self._injectors[source] = self._opened.enter_context(self._sources[source].open())
        return self._injectors[source]


@dataclass(frozen=True)
class _Job:
    sources: tuple[FaultSource, ...]
    starts: tuple[int, ...] = ()
    """The first row of each source, in an exhaustive sweep."""

    def locate(self, row: int) -> tuple[int, int]:
        """A row's source and number. Random sweeps take turns, so that more injections extend them all."""
        if not self.starts:
            return row % len(self.sources), row // len(self.sources)
        source = bisect_right(self.starts, row) - 1
        return source, row - self.starts[source]

    def cells(self, indices: range, injections: Sequence[Injection]) -> list[Sequence[object]]:
        return [
            rows.cells(row, self.sources[source].countermeasure, number, injection)
            for row, (source, number), injection in zip(
                indices, map(self.locate, indices), injections, strict=True
            )
        ]

    @contextmanager
    def open(self) -> Iterator[_Injectors]:
        with ExitStack() as opened:
            yield _Injectors(self.sources, opened)

    def run(self, tools: _Injectors, indices: range, advance: Advance) -> list[Injection]:
        numbers = defaultdict(list)
        for source, number in (located := [*map(self.locate, indices)]):
            numbers[source].append(number)
        found = {source: iter([*tools[source].injections(own, advance)]) for source, own in numbers.items()}
        return [next(found[source]) for source, _ in located]


class _Rows:
    """Counts the outcomes and appends the rows. A resumed sweep cuts the file back to its checkpoint."""

    def __init__(self, job: _Job, file: BinaryIO, level: str) -> None:
        self._job, self._file, self._level = job, file, level
        self._checksum = 0
        self.tallies = [Tally() for _ in job.sources]

    def add(self, indices: range, part: list[Injection]) -> None:
        lines = self._job.cells(indices, part)
        self._count(zip(indices, part, strict=True))
        if indices.start == 0:
            self._file.truncate(0)
            lines.insert(0, rows.COLUMNS)
        self._file.write(encoded := rows.encode(lines))
        self._checksum = zlib.crc32(encoded, self._checksum)

    def state(self) -> State:
        self._file.flush()
        os.fsync(self._file.fileno())
        size = os.fstat(self._file.fileno()).st_size
        state = [_STATE_VERSION, size, self._checksum, [tally.state() for tally in self.tallies]]
        return {"tallies": np.array(json.dumps(state))}

    def restore(self, state: Mapping[str, NDArray[Any]]) -> None:
        if "tallies" in state:
            version, *saved = json.loads(str(state["tallies"]))
            check_version(Path(self._file.name).parent, version, _STATE_VERSION)
            size, self._checksum, tallies = saved
        else:  # an earlier release kept too few examples, so its rows are counted again
            (size, self._checksum, *_), tallies = json.loads(str(state["tally"])), None
        if os.fstat(self._file.fileno()).st_size < size:
            raise InputError(f"{self._file.name} has lost rows since the last run: {ANOTHER}")
        if _checksum(self._file, size) != self._checksum:  # as when a spreadsheet has saved it
            raise InputError(f"{self._file.name} has been edited since the last run: {ANOTHER}")
        self._file.truncate(size)
        if tallies is None:
            self._count(rows.read(Path(self._file.name).parent, self._level))
        else:
            self.tallies = list(map(Tally.restore, tallies))

    def _count(self, injections: Iterable[tuple[int, Injection]]) -> None:
        for row, injection in injections:
            self.tallies[self._job.locate(row)[0]].add(injection, row=row)


def _checksum(file: BinaryIO, size: int) -> int:
    checksum = 0
    for start in range(0, size, _READ_BYTES):
        checksum = zlib.crc32(os.pread(file.fileno(), min(_READ_BYTES, size - start), start), checksum)
    return checksum


def run_sweep(
    sources: Sequence[FaultSource], out: Path, injections: int, execution: Execution
) -> SweepResult:
    """`injections` counts for each source, unless they are exhaustive."""
    job, settings = _Job(tuple(sources)), common_settings(sources)
    exhaustive, simulated = sources[0].exhaustive, sources[0].simulated
    if not simulated:
        execution = replace(execution, workers=1, scheduler=None)

    identity = {name: value for name, value in settings.items() if name not in _FOLDERS}
    if _EARLIER_SIGNER in identity:
        identity[_SIGNER] = identity.pop(_EARLIER_SIGNER)
    with (
        OutputFolder(out, "faults", identity, [rows.FILE_NAME], optional=_OPTIONAL) as folder,
        closing(WorkerResources(job.open)) as resources,
    ):
        with resources.borrow() as injectors:
            surveys = [injectors[source].survey() for source in range(len(sources))]
        total = injections * len(sources)
        if exhaustive:
            *starts, total = accumulate((survey.population for survey in surveys), initial=0)
            job = replace(job, starts=tuple(starts))
        Estimate(None, INTERPRETER_BYTES, _ROW_BYTES * max(0, total - folder.done)).check(out)
        # An injection takes from 0.3 ms to seconds, and a checkpoint waits for whole shards.
        batch, left = surveys[0].batch, max(0, total - folder.done)
        together = min(surveys[0].most_batches, max(1, -(-left // (batch * execution.threads))))
        shard = max(batch * together, 256 if exhaustive and simulated else 1)
        if left and simulated:
            seconds = -(-left // batch) * batch * fmean(source.seconds_each() for source in sources)
            show_step(f"{counted(left, 'injection')}, which take about {duration(seconds)} of CPU time")
        if folder.version == FIRST_VERSION and 0 < folder.done <= total and simulated:
            with resources.borrow() as injectors:
                _regrade(job, injectors, folder)
        if not folder.done:
            folder.save()  # which marks the rows as ours
        elif folder.unconfirmed:
            with resources.borrow() as injectors:
                _confirm(job, injectors, range(min(folder.done, _REPLAYED)), out)
        with (out / rows.FILE_NAME).open("a+b") as file:
            kept = _Rows(job, file, settings["level"])
            run_campaign(
                job, kept, even_shards(shard), total, folder, execution, "injections", resources=resources
            )
        counts = [
            Counts(source.countermeasure, survey, tally)
            for source, survey, tally in zip(sources, surveys, kept.tallies, strict=True)
        ]
        result = conclude(counts, settings, simulated)
        result.write(out)
    return result


def _regrade(job: _Job, injectors: _Injectors, folder: OutputFolder) -> None:
    """Start again if 0.1.0 gave up too soon on a run, and so called it a hang."""
    for row in rows.hangs(folder.path, folder.done):
        if job.run(injectors, range(row, row + 1), lambda _: None)[0].grade.outcome is not Outcome.HANG:
            note(f"Row {row} is no hang, though an earlier slhlab graded it so: the sweep starts again")
            folder.done = 0
            return


def _confirm(job: _Job, injectors: _Injectors, first: range, out: Path) -> None:
    expected = rows.encode([rows.COLUMNS, *job.cells(first, job.run(injectors, first, lambda _: None))])
    with (out / rows.FILE_NAME).open("rb") as file:
        if file.read(len(expected)) != expected:
            raise InputError(
                f"{out} does not say which C code it was made with, and today's gives other rows: {ANOTHER}"
            )


def common_settings(sources: Sequence[FaultSource]) -> dict[str, Any]:
    names = [source.countermeasure for source in sources]
    if not names or len(set(names)) < len(names):
        raise InputError("a sweep needs at least one countermeasure, and each only once")
    each = [source.settings() for source in sources]
    settings = {name: value for own in each for name, value in own.items()}  # a build may add its own
    if any(settings[name] != value for own in each for name, value in own.items()):
        raise InputError("the sources of one sweep may differ only in their countermeasure")
    return {**settings, "countermeasures": names}
