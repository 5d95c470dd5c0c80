"""The tally of a timing check: the places at which runs parted, and how many runs were compared."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slhlab._progress import counted
from slhlab.doubts import Doubt
from slhlab.report.page import Section, Table, Text
from slhlab.report.result import Finding
from slhlab.runner.folder import State
from slhlab.targets.timing import BRANCH, MASKS, PUBLIC, Comparison, LongRun, LongRunResult, Parting

_SHOWN = 5


@dataclass
class Branch:
    """A place where runs parted, the first trace and cycle at which they did, and in how many pairs."""

    place: Mapping[str, Mapping[str, Any]]
    phase: str
    cycle: int
    trace: int
    follows: dict[str, int] = field(default_factory=dict)
    cause: str = BRANCH

    @property
    def secrets(self) -> list[str]:
        return [name for name in self.follows if name not in (PUBLIC, MASKS)]

    def __str__(self) -> str:
        where = next(iter(self.place.values()))
        function = f"{where['function']}, " if where.get("function") else ""
        place = f"{where['file']}:{where['line']}" if where.get("file") else f"{where.get('pc', 0):#x}"
        called = (
            ", called from {file}:{line}".format_map(where["called_from"]) if "called_from" in where else ""
        )
        return f"{'' if self.cause == BRANCH else f'an {self.cause} in '}{function}{place}{called}"

    def to_dict(self) -> dict[str, Any]:
        return {name: value for name, value in asdict(self).items() if name != "place"} | dict(self.place)


@dataclass
class LongRuns:
    """Counts those of one kind. `finished` ones ran to their end. `in_wots` says whether any left FORS."""

    done: int = 0
    finished: int = 0
    in_wots: bool = False


class Branches(Finding):
    """The tally of a timing check, and then its finding.

    Attributes:
        may_blame_published_values: Whether its leaks come from a release that took some of those for secrets.
    """

    def __init__(self) -> None:
        self.branches: dict[str, Branch] = {}
        self.n_traces, self.reached, self.method = 0, False, ""
        self._layers, self._signatures = LongRuns(), LongRuns()
        self.may_blame_published_values = False

    def of(self, run: LongRun) -> LongRuns:
        return self._signatures if run.whole else self._layers

    def add(self, indices: range, part: list[tuple[int, str, Comparison]]) -> None:
        self.n_traces, tested = indices.stop, part[0][1]
        for trace, varied, (partings, reached) in part:
            self.reached |= reached and varied == tested
            self._note(trace, varied, partings)

    def add_long_run(self, run: LongRun, result: LongRunResult) -> None:
        """Long runs are numbered on from the traces."""
        for varied, parting in result.found:
            self._note(self.n_traces + self.n_long_runs, varied, [parting])
        runs = self.of(run)
        runs.done += 1
        runs.finished += result.finished
        runs.in_wots |= result.in_wots

    def _note(self, trace: int, varied: str, partings: Iterable[Parting]) -> None:
        for phase, cycle, place, cause in partings:
            branch = self.branches.setdefault(
                json.dumps(place), Branch(place, phase, cycle, trace, {}, cause)
            )
            branch.follows[varied] = branch.follows.get(varied, 0) + 1

    def state(self) -> State:
        branches = [asdict(branch) for branch in self.branches.values()]
        return {
            "timing": np.array(json.dumps([self.n_traces, self.reached, branches])),
            "long_runs": np.array(json.dumps([asdict(self._layers), asdict(self._signatures)])),
        }

    def restore(self, state: Mapping[str, NDArray[Any]]) -> None:
        self.n_traces, self.reached, branches = json.loads(str(state["timing"]))
        self.branches = {json.dumps(each["place"]): Branch(**each) for each in branches}
        if "long_runs" in state:
            self._layers, self._signatures = (
                LongRuns(**each) for each in json.loads(str(state["long_runs"]))
            )
        else:
            self.may_blame_published_values = any(each.phase == "signing" for each in self.leaks)

    @property
    def n_long_runs(self) -> int:
        return self._layers.done + self._signatures.done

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
                "remove that dependence, since the code after it was not compared",
            )
            for each in self.others
            if each.secrets
        ]
        if not (self.reached or found or self.leaks):
            seen = f"nothing in {watched} changes when the secret does"
            found.append(Doubt("no-secret", seen, "choose a window that holds work on it"))
        return found

    def summary(self) -> str:
        runs = counted(self.n_traces, "trace")
        if self.n_long_runs:
            runs += f" and {counted(self.n_long_runs, 'long run')}"
        if self.leaks:
            return f"Timing follows a secret at {counted(len(self.leaks), 'place')}, in {runs}."
        return f"No timing was shown to follow a secret, in {runs}."

    def as_keys(self) -> dict[str, Any]:
        return {
            "n_traces": self.n_traces,
            "n_long_runs": self.n_long_runs,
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
