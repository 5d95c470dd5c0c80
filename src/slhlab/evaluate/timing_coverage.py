"""Which secrets and phases a timing check has compared, with how many keys, and what power that gives."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from slhlab._progress import counted
from slhlab.capture import Experiment
from slhlab.evaluate.branches import Branches
from slhlab.evaluate.coverage import PHASES, phases_of, run_coverage
from slhlab.report.coverage import SECRETS, Coverage, percent
from slhlab.report.page import Section, Table
from slhlab.report.result import Finding
from slhlab.targets.capabilities import Registers, Timing
from slhlab.targets.timing import RANDOM_KEYS, SK_PRF, SK_SEED, LongRun

_KEY_LOAD, _MESSAGE, _FORS, _WOTS = PHASES
_UPPER = "WOTS+ above layer 0"
_DERIVED = {_FORS: "FORS secrets", _WOTS: "chain values"}  # they change with SK.seed
_POWER = 0.95


def has_long_runs(experiment: Experiment) -> bool:
    return experiment.signs and experiment.subject.get(Timing).has_long_runs


def _listed(names: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


class Compared(NamedTuple):
    """How many twins with a random value of `secret` were compared in `phase`."""

    phase: str
    secret: str
    keys: int

    @property
    def share(self) -> float | None:
        """A branch is found with 95% power if this share of all keys takes its rarer way."""
        share: float = 1 - (1 - _POWER) ** (1 / self.keys)
        return share if share <= 0.5 else None

    @property
    def power(self) -> str:
        return percent(self.share) if self.share else "unknown (too few keys)"


class TimingCoverage(Finding):
    """Works out the coverage of a check from its tally. `runs` are the long runs that it could make."""

    def __init__(
        self,
        experiment: Experiment,
        tally: Branches,
        runs: Sequence[LongRun],
        cycles: int,
        left_out: Mapping[str, str],
    ) -> None:
        self._experiment, self._tally, self._runs, self._cycles = experiment, tally, runs, cycles
        self._rows: list[Compared] = []
        self._left_out = dict(left_out)
        # Every fourth trace has the fixed key for its twin, and every second has a twin with another SK.prf.
        count = tally.n_traces
        self._in_traces = {SK_SEED: count - count // 4, SK_PRF: (count + 1) // 2}
        if has_long_runs(experiment):
            self._count_a_signers_keys()
        elif experiment.signs and not experiment.is_of_one_call:
            self._rows = [Compared("the driver's run", name, count - count // 4) for name in self._in_traces]
        else:
            self._rows = [Compared("the driver's run", "the secret", self._in_traces[SK_SEED])]

    def _count_a_signers_keys(self) -> None:
        experiment, tally = self._experiment, self._tally
        every = [*PHASES, _UPPER] if experiment.parameter_set.d > 1 else list(PHASES)
        traced = self._traced(every)
        for phase in every:
            runs = sum(tally.of(run).finished for run in self._runs if run.whole or phase != _UPPER)
            for secret, in_traces in self._in_traces.items():
                if keys := RANDOM_KEYS * runs + (in_traces if phase in traced else 0):
                    self._rows.append(Compared(phase, secret, keys))
        if experiment.window is not None:
            why = "the window does not reach them"
        elif tally.leaks or any(tally.of(run).finished < tally.of(run).done for run in self._runs):
            why = "the check stopped at a branch"
        else:
            why = "reaching it takes a whole signature: name the window sign, or ask for more traces"
        self._left_out |= {phase: why for phase in every if phase not in self._phases}
        self._left_out |= {secret: why for phase, secret in _DERIVED.items() if phase not in self._phases}
        if any(run.params != experiment.parameter_set for run in self._runs):
            self._left_out[f"the size of {experiment.parameter_set.name} after the first PRF call"] = (
                f"the long runs took the same firmware through the reduced set {self._runs[0].params.name}"
            )

    def _traced(self, every: list[str]) -> list[str]:
        """Return the phases that the traces go through. If a named window ends within the last, note that."""
        experiment, window = self._experiment, self._experiment.setup.window
        if experiment.window is None:
            return [_KEY_LOAD, _MESSAGE]
        if window.is_whole or window.name == "key-load":
            return every if window.is_whole else [_KEY_LOAD]
        timeline = experiment.subject.get(Registers).inspector(experiment.setup).timeline
        last = max(map(PHASES.index, phases_of(phase.name for phase in timeline.phases)), default=0)
        if last:
            self._left_out[f"the rest of {PHASES[last]}"] = f"the window {window} ends there"
        return list(PHASES[: last + 1])

    @property
    def _phases(self) -> list[str]:
        """Those with keys, and those that a long run had entered when it stopped at a branch."""
        entered = [self._tally.of(run) for run in self._runs if self._tally.of(run).done]
        cut = ([_FORS] if entered else []) + ([_WOTS] if any(each.in_wots for each in entered) else [])
        return list(dict.fromkeys([*(row.phase for row in self._rows), *cut]))

    def _described(self, figure: Callable[[Compared], str]) -> str:
        """Give a figure for each secret and phase. Phases with the same numbers of keys are joined."""
        alike: dict[tuple[int, ...], list[str]] = {}
        for phase in dict.fromkeys(row.phase for row in self._rows):
            alike.setdefault(tuple(row.keys for row in self._rows if row.phase == phase), []).append(phase)
        return "; ".join(
            _listed([f"{figure(row)} for {row.secret}" for row in self._rows if row.phase == names[0]])
            + f" in {_listed(names)}"
            for names in alike.values()
        )

    def coverage(self) -> Coverage:
        extent = self._described(lambda row: counted(row.keys, "key"))
        counts = {f"keys for {row.secret} in {row.phase}": row.keys for row in self._rows}
        left_out, experiment = dict(self._left_out), self._experiment
        if any(each.secrets for each in self._tally.branches.values()):
            left_out["what follows a secret branch"] = "a twin is followed only to where it first parts"
        if not has_long_runs(experiment):
            both = experiment.signs and not experiment.is_of_one_call
            plain = run_coverage(
                experiment, [SK_SEED, SK_PRF] if both else experiment.subject.secrets, self._cycles
            )
            extent, left_out = f"{plain.extent}, with {extent}", {**plain.left_out, **left_out}
            return Coverage(plain.secrets, plain.phases, extent, plain.share, left_out, counts)
        secrets = [name for name in SECRETS if name not in left_out]
        phases = [name for name in self._phases if name in PHASES]
        return Coverage(secrets, phases, extent, None if left_out else 1.0, left_out, counts)

    def power(self) -> str:
        """Say in one sentence what a pass could have missed."""
        shares = self._described(lambda row: row.power)
        return f"The run had 95% power to find a branch whose rarer way this share of keys takes: {shares}."

    def as_keys(self) -> dict[str, Any]:
        return {"compared": [row._asdict() | {"detectable_share": row.share} for row in self._rows]}

    def as_sections(self) -> list[Section]:
        caption = (
            "A branch is found with 95% power if this share of all keys takes its rarer way. FORS secrets "
            "and chain values change with SK.seed. Each key has many, so rarer branches on them are found."
        )
        rows = [[*row, row.power] for row in self._rows]
        table = Table(
            ["Phase", "Secret", "Keys", "Share"], rows, caption if has_long_runs(self._experiment) else ""
        )
        return [Section("What was compared", [table])]
