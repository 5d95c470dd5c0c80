"""Fixed against random with several fixed keys, since one key can hide a leak that another shows."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from slhlab._progress import note
from slhlab.report.page import Link, Section, Table
from slhlab.analysis.statistics.thresholds import ALPHA, check_alpha
from slhlab.analysis.statistics.verdict import LEAK
from slhlab.campaign.checkpoint import Checkpoint
from slhlab.campaign.leakage import choose_method, tvla
from slhlab.campaign.method import Method
from slhlab.campaign.result import TvlaResult, badge
from slhlab.campaign.workers import Execution
from slhlab.capture import Experiment, Source
from slhlab.errors import InputError

_MOST_KEYS = 1000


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
    check_alpha(alpha)
    method, folder = choose_method(test, order), Path(out)
    if experiment.schedule != "fixed-vs-random" or method.needs_inputs:
        raise InputError("--fixed-keys applies to a test of fixed against random keys")
    count = keys if isinstance(keys, int) else len(keys)
    if not 1 <= count <= _MOST_KEYS:
        raise InputError(f"a campaign takes 1 to {_MOST_KEYS:,} fixed keys, not {count}")
    if not isinstance(keys, int) and experiment.fixed_key is not None:
        raise InputError("give the keys with --fixed-key or with --fixed-keys, not with both")
    chosen = [experiment.fixed_key, *["random"] * (count - 1)] if isinstance(keys, int) else keys
    runs = [replace(experiment, fixed_key=key, seed=experiment.seed + i) for i, key in enumerate(chosen)]
    settings = Source(method.prepare(runs[0])).settings() | method.settings()
    with Checkpoint(folder, "tvla with several keys", settings, "fixed_keys") as checkpoint:
        checkpoint.save(0, {})
        table, warnings, worst = [], {}, None
        for i, run in enumerate(runs):
            note(f"[{i + 1}/{count}] key-{i}")
            result = tvla(run, folder / f"key-{i}", execution, alpha=alpha / count, test=method)
            found, warnings[result.out.name] = result.assessment, result.warnings
            table.append(
                {
                    "folder": f"key-{i}",
                    "fixed_key": result.settings["fixed_key"],
                    "verdict": result.verdict,
                    "max_abs_t": found.max_abs_t,
                    "critical_value": found.critical_value,
                    "traces_to_detection": result.traces_to_detection,
                }
            )
            if worst is None or _excess(result) > _excess(worst):
                worst = result
        assert worst
        rows = [
            [
                Link(row["folder"], f"{row['folder']}/report.html"),
                row["fixed_key"],
                badge(row["verdict"] == LEAK),
                *list(row.values())[3:],
            ]
            for row in table
        ]
        header = ["Report", "Fixed SK.seed", "Verdict", "Largest |t|", "Critical value", "Detected by trace"]
        caption = (
            f"Each key has {experiment.traces:,} traces of its own, and its share of alpha = {alpha:g}. "
            f"The rest of this page is about the worst of them, {worst.out.name}."
        )
        worst.extra |= {"fixed_keys": table, "worst_key": worst.out.name}
        worst.warnings += [
            f"{name}: {text}"
            for name, texts in warnings.items()
            for text in texts
            if text not in worst.warnings
        ]
        worst.overview = Section("Fixed keys", [Table(header, rows, caption)])
        worst.out = folder
        worst.write()
    return worst


def _excess(result: TvlaResult) -> float:
    return result.assessment.max_abs_t / result.assessment.critical_value
