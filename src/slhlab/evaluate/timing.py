"""The timing check: pairs of runs that differ in one input alone must take the same course."""

import json
import time
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slhlab._progress import counted, duration, note
from slhlab.capture import Experiment, Schedule
from slhlab.doubts import Doubt
from slhlab.errors import Unavailable
from slhlab.evaluate.check import Check, Cost
from slhlab.evaluate.coverage import SECRETS, window_coverage
from slhlab.report.page import Section, Table, Text
from slhlab.report.result import Finding, Result, leak_verdict
from slhlab.runner.folder import OutputFolder, State
from slhlab.runner.loop import even_shards, run_campaign
from slhlab.runner.workers import Advance, Execution, WorkerResources
from slhlab.targets.capabilities import Registers, Timing, Traces
from slhlab.targets.timing import MASKS, PUBLIC, Comparison, Pair, TimingComparator

_CONTROLLED = 16  # the first traces also vary the public inputs, and the masks
_USUAL_CYCLES, _USUAL_TRACES = 10_000_000, (4, 1000)
_USUAL_SECONDS = 10
_SHOWN = 5


@dataclass(frozen=True)
class _Job:
    experiment: Experiment

    @contextmanager
    def open(self) -> Iterator[TimingComparator]:
        yield self.experiment.subject.get(Timing).comparator(self.experiment.setup)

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
                own.append(Pair(PUBLIC, given, schedule.varied(i + _CONTROLLED, 2 * i, 2 * i)))
                if self.experiment.subject.masked and self.experiment.masks:
                    own.append(Pair(MASKS, given, schedule.varied(i, 2 * i, 2 * i + 1)))
            pairs += [(i, pair) for pair in own]
        compared = comparator.compare([pair for _, pair in pairs])
        advance(len(indices))
        return [(i, pair.varied, found) for (i, pair), found in zip(pairs, compared, strict=True)]


@dataclass
class Branch:
    """A place where runs parted, the first trace and cycle at which they did, and in how many pairs."""

    place: Mapping[str, Mapping[str, Any]]
    phase: str
    cycle: int
    trace: int
    follows: dict[str, int] = field(default_factory=dict)

    @property
    def secrets(self) -> list[str]:
        return [name for name in self.follows if name not in (PUBLIC, MASKS)]

    def __str__(self) -> str:
        where = next(iter(self.place.values()))
        function = f"{where['function']}, " if where.get("function") else ""
        return f"{function}{where.get('file')}:{where.get('line')}"

    def to_dict(self) -> dict[str, Any]:
        return {name: value for name, value in asdict(self).items() if name != "place"} | dict(self.place)


class Branches(Finding):
    """The tally of a timing check, and then its finding."""

    def __init__(self) -> None:
        self.branches: dict[str, Branch] = {}
        self.n_traces, self.reached, self.method = 0, False, ""

    def add(self, indices: range, part: list[tuple[int, str, Comparison]]) -> None:
        self.n_traces, tested = indices.stop, part[0][1]
        for trace, varied, (partings, reached) in part:
            self.reached |= reached and varied == tested
            for phase, cycle, place in partings:
                branch = self.branches.setdefault(json.dumps(place), Branch(place, phase, cycle, trace))
                branch.follows[varied] = branch.follows.get(varied, 0) + 1

    def state(self) -> State:
        branches = [asdict(branch) for branch in self.branches.values()]
        return {"timing": np.array(json.dumps([self.n_traces, self.reached, branches]))}

    def restore(self, state: Mapping[str, NDArray[Any]]) -> None:
        self.n_traces, self.reached, branches = json.loads(str(state["timing"]))
        self.branches = {json.dumps(each["place"]): Branch(**each) for each in branches}

    @property
    def leaks(self) -> list[Branch]:
        return [each for each in self.branches.values() if each.secrets and MASKS not in each.follows]

    @property
    def others(self) -> list[Branch]:
        return [each for each in self.branches.values() if not each.secrets or MASKS in each.follows]

    def doubts(self, watched: str) -> list[Doubt]:
        found = [
            Doubt(
                "follows-a-share",
                f"{each} follows the masks as well as {each.secrets[0]}, so it may see one share or several",
                "remove that branch, since the code after it was not compared",
            )
            for each in self.others
            if each.secrets
        ]
        if not (self.reached or found or self.leaks):
            seen = f"nothing in {watched} changes when the secret does"
            found.append(Doubt("no-secret", seen, "choose a --window that holds work on it"))
        return found

    def summary(self, doubted: bool) -> str:
        if count := len(self.leaks):
            return f"Timing follows a secret at {counted(count, 'place')}, in {self.n_traces:,} traces."
        share = 1 - 0.05 ** (1 / (self.n_traces - self.n_traces // 4))  # the rest had the fixed key
        power = f"The run had 95% power to find a branch that parts {share:.2%} of all pairs of keys."
        ending = "That is no verdict, for the reasons below." if doubted else power
        return f"No timing was shown to follow a secret, in {self.n_traces:,} traces. {ending}"

    def as_keys(self) -> dict[str, Any]:
        return {
            "n_traces": self.n_traces,
            "leaks": [each.to_dict() for each in self.leaks],
            "other_branches": [each.to_dict() for each in self.others],
        }

    def as_lines(self) -> list[str]:
        return [
            *(f"  {each} follows {' and '.join(each.secrets)}" for each in self.leaks[:_SHOWN]),
            *(
                f"  no leak: {each} follows {' and '.join(each.follows)}"
                for each in self.others[:_SHOWN]
                if not each.secrets
            ),
        ]

    def as_sections(self) -> list[Section]:
        def table(branches: list[Branch], caption: str) -> Table:
            rows = [
                [
                    str(each),
                    ", ".join(f"{name} ({n:,})" for name, n in each.follows.items()),
                    each.phase,
                    each.cycle,
                    each.trace,
                ]
                for each in branches
            ]
            return Table(["Place", "Follows (pairs)", "Phase", "Cycle", "First trace"], rows, caption)

        first = (
            "A pair is followed to where it first parts, so mend these and run again: more may lie behind."
        )
        return [
            *([Section("Leaks", [table(self.leaks, first)])] if self.leaks else []),
            *([Section("Other timing that varies", [table(self.others, "")])] if self.others else []),
            Section("Method", [Text(self.method)]),
        ]


@dataclass(frozen=True)
class TimingCheck(Check[Result]):
    """Whether the course of the experiment's target follows a secret.

    Unless the experiment names a number of traces, that follows from the length of a run.
    """

    experiment: Experiment

    def plan(self) -> Cost:
        self.experiment.subject.get(Timing)
        if self.experiment.on_the_bench:
            raise Unavailable("it needs a simulated target")
        return Cost(_USUAL_SECONDS)

    def _run(self, out: Path, execution: Execution) -> Result:
        experiment, schedule, timing = self.experiment, Schedule(self.experiment), Branches()
        job, target = _Job(experiment), experiment.subject
        self.plan()
        settings = {
            key: value for key, value in schedule.settings().items() if key not in ("schedule", "noise")
        }
        with (
            OutputFolder(out, "timing", settings | target.identity()) as folder,
            closing(WorkerResources(job.open)) as resources,
        ):
            with resources.borrow() as comparator:
                target.get(Traces).check_answers(experiment.setup, schedule.samples())
                cycles, step = comparator.cycles, comparator.pairs_at_once
                timing.method, watched = comparator.method, f"{comparator.watched} {experiment.setup.window}"
                usual = int(np.clip(_USUAL_CYCLES // cycles, *_USUAL_TRACES))
                total = experiment.traces or max(usual, folder.done)
                began = time.perf_counter()
                job.run(comparator, range(_CONTROLLED, _CONTROLLED + step), lambda _: None)
                seconds = (time.perf_counter() - began) * (total - folder.done) / step / execution.threads
                note(f"{total:,} traces of {cycles:,} cycles, and their twins: about {duration(seconds)}")
            run_campaign(
                job, timing, even_shards(step), total, folder, execution, "traces", resources=resources
            )
            doubts, leaks = timing.doubts(watched), bool(timing.leaks)
            timeline = (
                target.get(Registers).inspector(experiment.setup).timeline
                if target.offers(Registers)
                else None
            )
            secrets = SECRETS if experiment.signs else target.secrets
            result = Result(
                title=f"Timing of {experiment.label}, {experiment.setup.window}",
                verdict=leak_verdict(leaks, doubts),
                summary=timing.summary(bool(doubts)),
                coverage=window_coverage(experiment, timeline, secrets, cycles, ""),
                provenance=target.provenance(),
                settings=settings,
                findings=[timing],
                facts={"Traces": total, "Cycles": cycles, "Leaks": len(timing.leaks)},
                doubts=[] if leaks else doubts,
                warnings=[*target.cautions(experiment.setup), *(map(str, doubts) if leaks else ())],
            )
            result.write(out)
        return result
