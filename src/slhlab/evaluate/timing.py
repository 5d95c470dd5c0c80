"""The timing check: runs that differ in a secret alone must take the same course.

Many short runs, the traces, compare the window. A signer then gets a few long runs, which reach every phase.
"""

import math
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from slhlab._progress import counted, duration, note, show_step
from slhlab.capture import Experiment, Schedule
from slhlab.errors import Unavailable
from slhlab.evaluate.branches import Branches
from slhlab.evaluate.check import Check, Cost
from slhlab.evaluate.timing_coverage import TimingCoverage, has_long_runs
from slhlab.report.result import PASSES, Result, leak_verdict
from slhlab.runner.folder import OutputFolder
from slhlab.runner.loop import even_shards, run_campaign, run_shards
from slhlab.runner.workers import Advance, Execution, WorkerResources
from slhlab.targets.capabilities import Timing, Traces
from slhlab.targets.timing import (
    MASKS,
    PUBLIC,
    RANDOM_KEYS,
    SK_SEED,
    Comparison,
    LongRun,
    LongRunResult,
    Pair,
    TimingComparator,
)

_CONTROLLED = 16  # the first traces also vary the public inputs, and the masks
_USUAL_CYCLES, _USUAL_TRACES = 10_000_000, (4, 1000)
_STAGE_SECONDS = 4  # for each kind of long run, with the usual number of traces
_LONGEST_SIGNATURE = 20  # seconds, up to which the usual number of traces brings one whole signature
_FIRST_LONG_RUN = 1 << 40  # the number of its input, which no trace has
_EVERY_PHASE = "every phase"


@dataclass(frozen=True)
class _Job:
    experiment: Experiment

    @contextmanager
    def open(self) -> Iterator[TimingComparator]:
        yield self.experiment.subject.get(Timing).comparator(self.experiment.setup)

    def remasked(self, index: int, count: int) -> list[Pair]:
        """Return input `index` beside twins with other masks, if the target has any."""
        schedule, masked = Schedule(self.experiment), self.experiment.subject.masked and self.experiment.masks
        given = schedule.varied(index, 2 * index, 2 * index)
        twins = range(2 * index + 1, 2 * index + 1 + count) if masked else ()
        return [Pair(MASKS, given, schedule.varied(index, 2 * index, masks)) for masks in twins]


class _TraceJob(_Job):
    def run(
        self, comparator: TimingComparator, indices: range, advance: Advance
    ) -> list[tuple[int, str, Comparison]]:
        schedule, pairs = Schedule(self.experiment), []
        for i in indices:
            given = schedule.varied(i, 2 * i, 2 * i)
            # A branch on a rare value, such as zero, shows against the fixed key.
            fixed = i % 4 == 3 and schedule.varied(i, None, 2 * i)
            own = comparator.secret_pairs(given, fixed or schedule.varied(i, 2 * i + 1, 2 * i))
            if i < _CONTROLLED:
                own += [
                    Pair(PUBLIC, given, schedule.varied(i + _CONTROLLED, 2 * i, 2 * i)),
                    *self.remasked(i, 1),
                ]
            pairs += [(i, pair) for pair in own]
        compared = comparator.compare([pair for _, pair in pairs], lambda: advance(0))
        advance(len(indices))
        return [(i, pair.varied, found) for (i, pair), found in zip(pairs, compared, strict=True)]


@dataclass(frozen=True)
class _LongJob(_Job):
    kind: LongRun

    def run(self, comparator: TimingComparator, indices: range, advance: Advance) -> LongRunResult:
        (number,), schedule = indices, Schedule(self.experiment)
        i = _FIRST_LONG_RUN * (2 if self.kind.whole else 1) + RANDOM_KEYS * number
        given, keys = schedule.varied(i, 2 * i, 2 * i), range(2 * i + 1, 2 * i + 1 + RANDOM_KEYS)
        pairs = [Pair(SK_SEED, given, schedule.varied(i, key, 2 * i)) for key in (*keys, None)]
        pairs.append(Pair(PUBLIC, given, schedule.varied(i + 1, 2 * i, 2 * i)))
        found = comparator.compare_far(self.kind, pairs, self.remasked(i, RANDOM_KEYS), lambda: advance(0))
        advance(1)
        return found


class _Work(NamedTuple):
    """The traces of a check, and how many long runs of each kind follow them."""

    traces: int
    long_runs: dict[LongRun, int]


class _LeakFound(Exception):
    """Ends the long runs."""


@dataclass(frozen=True)
class TimingCheck(Check[Result]):
    """Tests whether the timing of an experiment's target follows a secret, as `slhlab timing` does.

    Unless the experiment names a window, a signer is compared in every phase. Unless it names a number of
    traces, that follows from the length of a run.
    """

    experiment: Experiment

    def __post_init__(self) -> None:
        target = self.experiment.subject
        if self.experiment.window is None and target.offers(Timing) and (window := target.get(Timing).timed):
            object.__setattr__(self, "experiment", replace(self.experiment, window=window))

    def plan(self) -> Cost:
        self._check_the_target()
        with _Job(self.experiment).open() as comparator:
            return self._cost(comparator, self._work(comparator, 0), Branches())

    def _check_the_target(self) -> None:
        self.experiment.subject.get(Timing)
        if self.experiment.on_the_bench:
            raise Unavailable("it needs a simulated target")

    @property
    def _reaches_every_phase(self) -> bool:
        return has_long_runs(self.experiment) and self.experiment.window is None

    def _work(self, comparator: TimingComparator, done: int) -> _Work:
        """The amounts depend on the target and the traces alone, and never on the speed of this machine."""
        usual = int(np.clip(_USUAL_CYCLES // comparator.cycles, *_USUAL_TRACES))
        traces = self.experiment.traces or max(usual, done)
        if self._reaches_every_phase:
            layer, whole, share = comparator.long_run(False), comparator.long_run(True), traces / usual
            if comparator.always_whole:
                return _Work(traces, {whole: math.ceil(share * max(1, _STAGE_SECONDS / whole.seconds))})
            signatures = max(_STAGE_SECONDS / whole.seconds, min(1, _LONGEST_SIGNATURE / whole.seconds))
            layers = math.ceil(share * _STAGE_SECONDS / layer.seconds)
            return _Work(traces, {layer: layers, whole: math.floor(share * signatures)})
        if has_long_runs(self.experiment) and self.experiment.setup.window.is_whole:
            return _Work(traces, {comparator.long_run(True): 1})  # a trace has too few twins for much power
        return _Work(traces, {})

    def _cost(self, comparator: TimingComparator, work: _Work, tally: Branches) -> Cost:
        """Return the time of the work that `tally` lacks, and the amount of all of it."""
        if has_long_runs(self.experiment) and self.experiment.setup.window.is_whole:
            each = comparator.long_run(True).seconds * comparator.slowness
        else:
            job, shard = (
                _TraceJob(self.experiment),
                range(_CONTROLLED, _CONTROLLED + comparator.pairs_at_once),
            )
            for _ in range(2 if comparator.cycles < _USUAL_CYCLES else 1):  # the first may build the engine
                began = time.perf_counter()
                job.run(comparator, shard, lambda _: None)
            each = (time.perf_counter() - began) / len(shard)
        seconds = each * max(0, work.traces - tally.n_traces)
        parts = [f"{counted(work.traces, 'trace')} of {comparator.cycles:,} cycles"]
        for run, count in work.long_runs.items():
            seconds += run.seconds * comparator.slowness * max(0, count - tally.of(run).done)
            parts += [f"{counted(count, 'long run')} {_reach(run)}"] if count else []
        return Cost(seconds, f"{', '.join(parts)}, and their twins")

    def _run(self, out: Path, execution: Execution) -> Result:
        experiment, schedule, tally = self.experiment, Schedule(self.experiment), Branches()
        job, target = _TraceJob(experiment), experiment.subject
        self._check_the_target()
        settings = {
            key: value for key, value in schedule.settings().items() if key not in ("schedule", "noise")
        }
        # The default run begins with the traces of first-prf, so it may carry on in a folder of those.
        reach = {"reach": _EVERY_PHASE} if self._reaches_every_phase else {}
        settings |= reach
        with (
            OutputFolder(out, "timing", settings | target.identity(), optional=[*reach]) as folder,
            closing(WorkerResources(job.open)) as resources,
        ):
            if folder.done:
                folder.load(tally.restore)
            with resources.borrow() as comparator:
                target.get(Traces).check_answers(experiment.setup, schedule.samples())
                cycles, shards = comparator.cycles, even_shards(comparator.pairs_at_once)
                tally.method, watched = comparator.method, f"{comparator.watched} {experiment.setup.window}"
                work, unjudged = self._work(comparator, folder.done), comparator.left_out
                cost = self._cost(comparator, work, tally)
                show_step(f"{cost.amount}: about {duration(cost.seconds)} of CPU time")
            if has_long_runs(experiment) and tally.may_blame_published_values:
                note("An earlier release found a leak here, so its traces are compared again")
                tally.branches.clear()
                run_shards(
                    job, tally.add, shards, range(folder.done), execution, "traces", resources=resources
                )
                folder.save(folder.done, tally.state())
            run_campaign(job, tally, shards, work.traces, folder, execution, "traces", resources=resources)
            for run, count in work.long_runs.items():
                self._run_far(run, count, tally, folder, execution, resources)
            folder.save(folder.done, tally.state())

            covered = TimingCoverage(experiment, tally, [*work.long_runs], cycles, unjudged)
            doubts, leaks = tally.doubts(watched), bool(tally.leaks)
            verdict = leak_verdict(leaks, doubts)
            ending = covered.power() if verdict == PASSES else "That is no verdict, for the reasons below."
            result = Result(
                title=f"Timing of {experiment.label}, {_EVERY_PHASE if reach else experiment.setup.window}",
                verdict=verdict,
                summary=tally.summary() if leaks else f"{tally.summary()} {ending}",
                coverage=covered.coverage(),
                provenance=target.provenance(),
                settings=settings,
                findings=[tally, covered],
                facts={"Traces": work.traces, "Cycles": cycles, "Leaks": len(tally.leaks)},
                doubts=[] if leaks else doubts,
                warnings=[*target.cautions(experiment.setup), *(map(str, doubts) if leaks else ())],
            )
            result.write(out)
        return result

    def _run_far(
        self,
        run: LongRun,
        count: int,
        tally: Branches,
        folder: OutputFolder,
        execution: Execution,
        resources: WorkerResources[TimingComparator],
    ) -> None:
        """Bring the long runs of one kind up to `count`, unless a leak is found first."""

        def take(indices: range, found: LongRunResult) -> None:
            tally.add_long_run(run, found)
            folder.save(folder.done, tally.state())
            if tally.leaks:
                raise _LeakFound

        job, todo = _LongJob(self.experiment, run), range(tally.of(run).done, 0 if tally.leaks else count)
        with suppress(_LeakFound):
            run_shards(
                job, take, even_shards(1), todo, execution, f"long runs {_reach(run)}", resources=resources
            )


def _reach(run: LongRun) -> str:
    return f"through {'a whole signature' if run.whole else 'layer 0'} of {run.params.name}"
