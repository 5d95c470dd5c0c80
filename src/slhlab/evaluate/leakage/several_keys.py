"""Fixed against random with several fixed keys, since one key can hide a leak that another shows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from slhlab.analysis.statistics.thresholds import ALPHA
from slhlab.capture import Experiment, Source
from slhlab.errors import InputError
from slhlab.evaluate.check import Suite
from slhlab.evaluate.leakage.check import LeakageCheck
from slhlab.evaluate.leakage.method import Method
from slhlab.evaluate.leakage.result import ARRAYS, TvlaResult
from slhlab.report.page import Link, Section, Table
from slhlab.report.result import INCONCLUSIVE, LEAKS, PASSES, Finding, Verdict
from slhlab.runner.checkpoint import Checkpoint
from slhlab.runner.workers import Execution

_MOST_KEYS = 1000
_RANKS = (PASSES, INCONCLUSIVE, LEAKS)
_OF_THE_KEY = {"masks-off", "blind-test"}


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

    def as_keys(self) -> dict[str, Any]:
        rows = [key._asdict() | {"verdict": key.verdict.code} for key in self.keys]
        return {"fixed_keys": rows, "worst_key": self.worst}

    def as_lines(self) -> list[str]:
        return [
            f"  fixed key {key.fixed_key}: {key.verdict.code}, |t| {key.max_abs_t:,.2f}" for key in self.keys
        ]

    def overview(self, n_traces: int, alpha: float) -> Section:
        rows = [
            [Link(key.folder, f"{key.folder}/report.html"), key.fixed_key, key.verdict.badge, *key[3:]]
            for key in self.keys
        ]
        header = ["Report", "Fixed key", "Verdict", "Largest |t|", "Critical value", "Detected by trace"]
        caption = (
            f"Each key has {n_traces:,} traces of its own, and its share of alpha = {alpha:g}. "
            f"The rest of this page is about the worst of them, {self.worst}."
        )
        return Section("Fixed keys", [Table(header, rows, caption)])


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
    method, folder = LeakageCheck(experiment, order, alpha, test).method(), Path(out)
    if experiment.schedule != "fixed-vs-random" or method.needs_inputs:
        raise InputError("--fixed-keys applies to a test of fixed against random keys")
    count = keys if isinstance(keys, int) else len(keys)
    if not 1 <= count <= _MOST_KEYS:
        raise InputError(f"a campaign takes 1 to {_MOST_KEYS:,} fixed keys, not {count}")
    if not isinstance(keys, int) and experiment.fixed_key is not None:
        raise InputError("give the keys with --fixed-key or with --fixed-keys, not with both")
    chosen = [experiment.fixed_key, *["random"] * (count - 1)] if isinstance(keys, int) else keys
    runs = [replace(experiment, fixed_key=key, seed=experiment.seed + i) for i, key in enumerate(chosen)]
    suite = Suite({f"key-{i}": LeakageCheck(run, 1, alpha / count, method) for i, run in enumerate(runs)})
    settings = Source(method.prepare(runs[0])).settings() | method.settings()
    with Checkpoint(folder, "tvla with several keys", settings, "fixed_keys", ARRAYS) as checkpoint:
        checkpoint.save(0, {})
        table, remarks, worst, rank = [], {}, None, (-2, 0.0)
        for name, result in suite.run(folder, execution or Execution()):
            run = result.find(TvlaResult)
            peak, critical = run.assessment.max_abs_t, run.assessment.critical_value
            table.append(
                _Key(name, run.settings["fixed_key"], result.verdict, peak, critical, run.traces_to_detection)
            )
            remarks[name] = [*map(str, run.doubts), *run.warnings]
            # That some keys hide a leak is the reason for having several, so one that cannot is enough.
            hides = bool(run.doubts) and {doubt.code for doubt in run.doubts} <= _OF_THE_KEY
            if (own := (-1 if hides else _RANKS.index(result.verdict), peak / critical)) > rank:
                worst, rank = run, own
        assert worst
        summary = FixedKeys(table, worst.out.name)
        said = remarks[worst.out.name]
        others = [f"{name}: {text}" for name in remarks for text in remarks[name] if text not in said]
        worst = replace(
            worst,
            out=folder,
            warnings=worst.warnings + others,
            overview=summary.overview(experiment.traces, alpha),
            findings=[*worst.findings, summary],
        )
        worst.write()
    return worst
