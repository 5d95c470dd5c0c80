"""Fixed against random with several fixed keys, since one key can hide a leak that another shows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from slhlab._progress import counted, show_step
from slhlab.analysis.statistics.thresholds import ALPHA
from slhlab.capture import Experiment, Source
from slhlab.errors import InputError
from slhlab.evaluate.check import Cost, StatisticalCheck
from slhlab.evaluate.leakage.check import LeakageCheck
from slhlab.evaluate.leakage.follow_ups import BLIND
from slhlab.evaluate.leakage.method import Method
from slhlab.evaluate.leakage.result import ARRAYS, TvlaResult, traces_to_detection
from slhlab.report.page import Link, Section, Table
from slhlab.report.result import INCONCLUSIVE, LEAKS, PASSES, Finding, Verdict
from slhlab.runner.folder import OutputFolder
from slhlab.runner.workers import Execution

_MOST_KEYS = 1000
_RANKS = (PASSES, INCONCLUSIVE, LEAKS)


class _Key(NamedTuple):
    folder: str
    fixed_key: str
    verdict: Verdict
    max_abs_t: float
    critical_value: float
    traces_to_detection: int | None


@dataclass(frozen=True)
class FixedKeys(Finding):
    keys: Sequence[_Key]
    worst: str
    shown: Sequence[str | None]
    """The keys as a report may show them."""

    def as_keys(self) -> dict[str, Any]:
        rows = [key._asdict() | {"verdict": str(key.verdict)} for key in self.keys]
        return {"fixed_keys": rows, "worst_key": self.worst}

    def as_lines(self) -> list[str]:
        return [
            f"  fixed key {shown}: {key.verdict}, |t| {key.max_abs_t:,.2f}"
            for key, shown in zip(self.keys, self.shown, strict=True)
        ]

    def overview(self, n_traces: int, alpha: float, folder: Path) -> Section:
        rows = [
            [Link(key.folder, f"{key.folder}/report.html"), shown, key.verdict.badge, *key[3:]]
            for key, shown in zip(self.keys, self.shown, strict=True)
        ]
        header = ["Report", "Fixed key", "Verdict", "Largest |t|", "Critical value", "Detected by trace"]
        caption = (
            f"Each key has {n_traces:,} traces of its own, and its share of alpha = {alpha:g}. "
            f"The rest of this page is about the worst of them, {self.worst}."
        )
        return Section("Fixed keys", [Table(header, rows, caption)], folder.resolve())


@dataclass(frozen=True)
class SeveralKeysCheck(StatisticalCheck[TvlaResult]):
    """See `tvla_with_keys`."""

    experiment: Experiment
    keys: int | Sequence[bytes | str]
    order: int = 1
    alpha: float = ALPHA
    test: Method | None = None

    def _runs(self) -> list[Experiment]:
        experiment, keys = self.experiment, self.keys
        if experiment.schedule != "fixed-vs-random" or (self.test and self.test.needs_inputs):
            raise InputError("several fixed keys apply to a test of fixed against random keys")
        count = keys if isinstance(keys, int) else len(keys)
        if not 1 <= count <= _MOST_KEYS:
            raise InputError(f"a campaign takes 1 to {_MOST_KEYS:,} fixed keys, not {count}")
        if not isinstance(keys, int) and experiment.fixed_key is not None:
            raise InputError("give one fixed key or a list of them, not both")
        chosen = [experiment.fixed_key, *["random"] * (count - 1)] if isinstance(keys, int) else keys
        return [replace(experiment, fixed_key=key, seed=experiment.seed + i) for i, key in enumerate(chosen)]

    def plan(self) -> Cost:
        runs = self._runs()
        seconds, amount = LeakageCheck(runs[0], self.order, self.alpha, self.test).plan()
        return Cost(len(runs) * seconds, f"{counted(len(runs), 'fixed key')}, {amount} each")

    def _run(self, out: Path, execution: Execution) -> TvlaResult:
        method, runs = LeakageCheck(self.experiment, self.order, self.alpha, self.test).method(), self._runs()
        settings = Source(method.prepare(runs[0])).settings() | method.settings()
        with OutputFolder(out, "tvla with several keys", settings, ARRAYS) as folder:
            folder.save()
            table, shown, remarks, worst, rank = [], [], {}, None, (-2, 0.0)
            for i, experiment in enumerate(runs):
                name = f"key-{i}"
                show_step(f"[{i + 1}/{len(runs)}] {name}")
                check = LeakageCheck(experiment, 1, self.alpha / len(runs), method)
                with check.measured(out / name, execution) as run:
                    run.write(out / name)
                peak, critical = run.assessment.max_abs_t, run.assessment.critical_value
                table.append(
                    _Key(
                        name,
                        run.settings["fixed_key"],
                        run.verdict,
                        peak,
                        critical,
                        traces_to_detection(run.growth),
                    )
                )
                shown.append(run.shown_key)
                remarks[name] = [*map(str, run.doubts), *run.warnings]
                # That some keys hide a leak is the reason for having several, so one that cannot is enough.
                hides = bool(run.doubts) and {doubt.code for doubt in run.doubts} <= BLIND
                if (own := (-1 if hides else _RANKS.index(run.verdict), peak / critical)) > rank:
                    worst, summary, rank = run, FixedKeys(table, name, shown), own
            assert worst
            said = remarks[summary.worst]
            others = [f"{name}: {text}" for name in remarks for text in remarks[name] if text not in said]
            worst = replace(
                worst,
                warnings=[*worst.warnings, *others],
                overview=summary.overview(self.experiment.n_traces, self.alpha, out),
                findings=[*worst.findings, summary],
                private=shown != [key.fixed_key for key in table],
            )
            # Every key takes the same follow-ups, whichever is the worst this time.
            worst = replace(worst, repeatable=worst.repeatable and runs[0])
            worst = replace(check, alpha=self.alpha).followed_up(worst, out, execution)
            worst.write(out)
        return worst


def tvla_with_keys(
    experiment: Experiment,
    keys: int | Sequence[bytes | str],
    out: str | Path,
    execution: Execution | None = None,
    *,
    order: int = 1,
    alpha: float = ALPHA,
    test: Method | None = None,
) -> TvlaResult:
    """Run `tvla` for each key in a folder of `out`, and return the worst result, with a table of all.

    `keys` lists SK.seeds (bytes, hex or "random"), or counts them: the experiment's own, then random ones.
    Key i takes `experiment.traces` traces with the seed `experiment.seed + i`. The keys share `alpha`.
    """
    return SeveralKeysCheck(experiment, keys, order, alpha, test).run(out, execution)
