"""Runs a sweep that chooses its own faults. It keeps counts, and no row for each fault."""

import json
from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from itertools import accumulate
from math import log
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from slhlab._progress import counted
from slhlab.doubts import Doubt
from slhlab.faults.grading import Grade
from slhlab.faults.source import Grading, Injection, TargetSource
from slhlab.faults.sweep.counts import Counts, Selection
from slhlab.faults.sweep.result import SweepResult, conclude
from slhlab.faults.sweep.run import common_settings
from slhlab.faults.sweep.tally import Tally
from slhlab.runner.folder import OutputFolder, State
from slhlab.runner.loop import even_shards, run_campaign, run_shards
from slhlab.runner.workers import Advance, Execution, WorkerResources
from slhlab.targets.faulting import Account, Draws, FirmwareLine, SweepingInjector

REPLAYED = 100
"""Of the inferred faults under each countermeasure, so many are run to the end."""
_FOLDERS = ("rtl", "firmware", "target_file")  # their hashes decide, and not where they lie


class _Sample(NamedTuple):
    """An inferred fault. Those with the lowest `rank` are a random sample of all."""

    rank: float
    fault: str
    effect: str


class _Part(NamedTuple):
    source: int
    tally: Tally
    samples: list[_Sample]


class _Prepared(NamedTuple):
    grading: Grading
    injector: SweepingInjector
    account: Account


def _effect(grade: Grade) -> str:
    return f"{grade.outcome} with {grade.secret}" if grade.secret else grade.outcome.value


@dataclass(frozen=True)
class _Job:
    """The items of all sources are numbered on, from their `starts`."""

    sources: tuple[TargetSource, ...]
    starts: tuple[int, ...] = ()

    @contextmanager
    def open(self) -> Iterator["_Injectors"]:
        with ExitStack() as opened:
            yield _Injectors(self.sources, opened)

    def run(self, tools: "_Injectors", indices: range, advance: Advance) -> _Part:
        source = bisect_right(self.starts, indices.start) - 1
        tally, samples, start = Tally(), [], self.starts[source]
        for each in tools[source].injector.sweep(range(indices.start - start, indices.stop - start), advance):
            assert isinstance(each.grade, Grade)
            line = each.site if isinstance(each.site, FirmwareLine) else None
            site = line.function if line else str(each.site)
            injection = Injection(
                each.example, each.place, site, each.grade, line, late_alarm=each.late_alarm
            )
            tally.add(injection, each.executed, each.inferred)
            if each.inferred:
                chance = (1 + Draws(self.sources[source].spec.seed, each.sample).below(1 << 53)) / (1 << 53)
                samples.append(_Sample(-log(chance) / each.inferred, each.sample, _effect(each.grade)))
        return _Part(source, tally, sorted(samples)[:REPLAYED])


class _Injectors:
    """One worker's. Only that of one source is open at a time, since each takes much memory."""

    def __init__(self, sources: Sequence[TargetSource], opened: ExitStack) -> None:
        self._sources, self._opened = sources, opened
        self._open: dict[int, _Prepared] = {}

    def __getitem__(self, source: int) -> _Prepared:
        if source not in self._open:
            self._open.clear()
            self._opened.close()
            grading = self._opened.enter_context(self._sources[source].open())
            injector = grading.injector
            assert isinstance(injector, SweepingInjector)
            self._open[source] = _Prepared(grading, injector, injector.prepare(grading.judge()))
        return self._open[source]


@dataclass(frozen=True)
class _Replays(_Job):
    """Gives the samples whose runs end otherwise than was inferred."""

    samples: tuple[tuple[int, _Sample], ...] = ()

    def run(self, tools: _Injectors, indices: range, advance: Advance) -> list[str]:  # type: ignore[override]
        found = []
        for source, (_, fault, inferred) in self.samples[indices.start : indices.stop]:
            grading, injector, _ = tools[source]
            if (effect := _effect(grading.graded(injector.repeat(fault)).injection.grade)) != inferred:
                found.append(f"{fault} was inferred to be {inferred}, and is {effect}")
            advance(1)
        return found


class _Tallies:
    def __init__(self, count: int) -> None:
        self.tallies = [Tally() for _ in range(count)]
        self.samples: list[list[_Sample]] = [[] for _ in range(count)]

    def add(self, indices: range, part: _Part) -> None:
        self.tallies[part.source].merge(part.tally)
        self.samples[part.source] = sorted([*self.samples[part.source], *part.samples])[:REPLAYED]

    def state(self) -> State:
        text = json.dumps([[tally.state() for tally in self.tallies], self.samples])
        return {"counts": np.frombuffer(text.encode(), np.uint8)}

    def restore(self, state: Mapping[str, NDArray[Any]]) -> None:
        tallies, samples = json.loads(state["counts"].tobytes())
        self.tallies = [Tally.restore(each) for each in tallies]
        self.samples = [[_Sample(*each) for each in own] for own in samples]


def run_chosen(sources: Sequence[TargetSource], out: Path, execution: Execution) -> SweepResult:
    job, kept, settings = (
        _Job(tuple(sources)),
        _Tallies(len(sources)),
        common_settings(sources) | {"chosen": True},
    )
    identity = {name: value for name, value in settings.items() if name not in _FOLDERS}
    with OutputFolder(out, "faults", identity) as folder, closing(WorkerResources(job.open)) as resources:
        with resources.borrow() as tools:
            found = [
                (tools[source].account, tools[source].grading.survey()) for source in range(len(sources))
            ]
        *starts, total = accumulate((account.shards[-1].stop for account, _ in found), initial=0)
        every = [
            range(start + shard.start, start + shard.stop)
            for start, (account, _) in zip(starts, found, strict=True)
            for shard in account.shards
        ]

        def shards(start: int, _: int) -> list[range]:
            return [shard for shard in every if shard.start >= start]

        job = replace(job, starts=tuple(starts))
        run_campaign(job, kept, shards, total, folder, execution, found[0][0].items, resources=resources)

        samples = tuple((source, each) for source, own in enumerate(kept.samples) for each in own)
        wrong: list[str] = []
        replays, label = _Replays(job.sources, samples=samples), "replaying inferred faults"
        run_shards(
            replays,
            lambda _, part: wrong.extend(part),
            even_shards(5),
            range(len(samples)),
            execution,
            label,
            resources=resources,
        )
        counts = []
        for source, (account, survey), tally, own in zip(
            sources, found, kept.tallies, kept.samples, strict=True
        ):
            checked = (
                [f"{counted(len(own), 'inferred fault')}, drawn at random, were run to the end."]
                if own
                else []
            )
            survey = replace(survey, notes=[*account.notes, *checked])
            counts.append(
                Counts(
                    source.countermeasure, survey, tally, Selection(account.faults, 0, account.every_single)
                )
            )
        doubts = []
        if wrong:
            seen = f"{len(wrong)} of {len(samples)} replays disagree with what was inferred: {wrong[0]}"
            doubts.append(
                Doubt("wrong-inference", seen, "draw faults with --injections N, which infers none", "both")
            )
        result = conclude(counts, settings, True, doubts)
        result.write(out)
    return result
