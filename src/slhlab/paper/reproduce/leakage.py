"""Figures 5 to 7 of the SLotH paper beside our simulated t-tests."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from slhlab.analysis.figures import embed
from slhlab.analysis.statistics.thresholds import critical_value
from slhlab.analysis.statistics.verdict import LEAK, NO_LEAK
from slhlab.evaluate.leakage.result import TvlaResult
from slhlab.paper.published import FIGURE_5, FIGURE_6, FIGURE_7, Tvla
from slhlab.paper.reproduce.marks import UNEXPLAINED, Comparison, Comparisons, Mark, Stored, agreement, within
from slhlab.paper.stored import StoredRun
from slhlab.report.page import Block
from slhlab.report.result import INCONCLUSIVE

Run = TvlaResult | StoredRun

_WORDS = {LEAK: "leak", NO_LEAK: "no leak", INCONCLUSIVE: "no verdict"}
_RARELY = 0.005
_RULE = (
    "The paper measured a CW305 board; ours is simulated. A verdict agrees if it is the same. The height of "
    "a leak depends on the board's noise, so no simulation can test it."
)


@dataclass(frozen=True)
class _Seen:
    """A run, whether computed now or stored. `result` is its result.json."""

    result: Mapping[str, Any]
    stored: Stored | None

    @classmethod
    def of(cls, run: Run) -> "_Seen":
        return cls(run.to_dict(), None) if isinstance(run, TvlaResult) else cls(run.result, origin_of(run))

    @property
    def peak(self) -> float:
        return float(self.result["max_abs_t"])

    @property
    def window(self) -> str:
        return str(self.result["settings"]["window"])

    @property
    def hidden_at(self) -> float | None:
        """The noise above which this run would be expected to pass."""
        curves = self.result.get("noise_sweep")
        return curves[0]["hidden_at"] if curves else None


def origin_of(run: StoredRun) -> Stored:
    return Stored(run.command, run.current, run.n_traces)


def t_plot(run: Run) -> Block:
    seen = _Seen.of(run)
    settings = seen.result["settings"]
    about = f"{settings['target']}, {settings['params']}, window {seen.window}, simulated"
    if isinstance(run, StoredRun):
        return embed(run.plot_t(), f"{about} and stored. {run.summary()}")
    return run.plot(f"{about}. {run.assessment.summary()}")


def _verdict(quantity: str, theirs: str, paper: Tvla, seen: _Seen, cause: str = UNEXPLAINED) -> Comparison:
    result = seen.result
    ours, remarks = result["verdict"], [] if result["verdict"] == theirs else [cause]
    if ours == NO_LEAK and (result["n_traces"] < paper.n_traces or seen.window not in ("sign", "all")):
        remarks.append(
            "This run is smaller than the paper's, and so says less: it could find an effect of "
            f"{float(result['detectable_effect']):.2g} standard deviations in its window."
        )
    remarks += [f"Doubt: {doubt['seen']}." for doubt in result.get("doubts", ())]
    remarks += [f"Warning: {warning}." for warning in result["warnings"]]
    return Comparison(
        f"{quantity}, window {seen.window}",
        f"{_WORDS[theirs]} in {paper.n_traces:,} traces",
        f"{_WORDS[ours]} in {result['n_traces']:,} traces",
        agreement(ours == theirs),
        " ".join(remarks),
        seen.stored,
    )


def _peak(paper: Tvla, seen: _Seen) -> Comparison:
    """Without a leak, the largest |t| is chance's, which is the same on a board as in a simulation."""
    result, quantity = seen.result, f"Largest |t|, window {seen.window}"
    if result["verdict"] == LEAK or paper.critical_value is None:
        why = f"It needs a board, whose noise sets it. Ours has a noise of {result['settings']['noise']:g}."
        return Comparison(quantity, paper.max_abs_t, seen.peak, Mark.UNTESTED, why, seen.stored)
    limit = critical_value(result["n_samples"], tuple(result["class_counts"]), _RARELY)
    agrees = seen.peak <= limit
    why = f"Chance keeps {result['n_samples']:,} samples below {limit:.2f} in {1 - _RARELY:.1%} of runs."
    return Comparison(quantity, paper.max_abs_t, seen.peak, agreement(agrees), why, seen.stored)


def _critical(paper: Tvla) -> Comparison:
    ours = round(critical_value(paper.n_samples), 2)
    agrees = ours == paper.critical_value
    quantity = f"Critical value for {paper.n_samples:,} samples"
    return Comparison(quantity, paper.critical_value, ours, agreement(agrees), "" if agrees else UNEXPLAINED)


def compare_figure_5(shake: TvlaResult, sha2: TvlaResult | None = None) -> Comparisons:
    """Compare `tvla` runs on cpu, in the window first-prf, with the paper's Fig. 5."""
    seen, length = _Seen.of(shake), len(shake.assessment.t)
    rows = [
        _verdict("SHAKE verdict", LEAK, FIGURE_5, seen),
        *([_verdict("SHA2 verdict", LEAK, FIGURE_5, _Seen.of(sha2))] if sha2 else []),
        _peak(FIGURE_5, seen),
        Comparison(
            "Cycles that hold the first PRF call",
            FIGURE_5.n_samples,
            length,
            agreement(within(length, FIGURE_5.n_samples, 0.1)),
            f"{length / FIGURE_5.n_samples:.2f} times as many. The core and its Keccak code are our own.",
        ),
    ]
    return Comparisons("Fig. 5: software on the CPU", _RULE, rows, [t_plot(shake)])


def _masks_off(seen: _Seen) -> Iterator[str]:
    if control := seen.result.get("controls", {}).get("masks_off"):
        yield (
            f" With its masks off, the run of window {seen.window} reached |t| = "
            f"{float(control['max_abs_t']):,.1f} in {control['n_traces']:,} traces."
        )


def compare_figure_6(runs: Sequence[Run]) -> Comparisons:
    """Compare runs on masked with the paper's Fig. 6."""
    seen = [_Seen.of(run) for run in runs]
    rows = [row for s in seen for row in (_verdict("Verdict", NO_LEAK, FIGURE_6, s), _peak(FIGURE_6, s))]
    why = "It needs a board: the simulation has no glitches and no coupling."
    rows += [_critical(FIGURE_6), Comparison("Verdict on an FPGA", "no leak", None, Mark.UNTESTED, why)]
    rule = _RULE + "".join(text for each in seen for text in _masks_off(each))
    return Comparisons("Fig. 6: the masked accelerator", rule, rows, [t_plot(run) for run in runs])


def _noise_cause(accel: _Seen, cpu: _Seen | None) -> str:
    if accel.result["settings"]["noise"]:
        return UNEXPLAINED
    cause = "Our traces have no noise, and the key enters the unit's state unmasked."
    if (needed := accel.hidden_at) is None:
        return cause
    cause += f" This run would pass with noise above about {float(f'{needed:.2g}'):,.0f} toggles."
    if cpu and cpu.hidden_at and cpu.hidden_at < needed:
        cause += " So much noise would hide the leak in our run of Fig. 5 too."
    return cause


def compare_figure_7(runs: Sequence[Run], cpu: TvlaResult | None = None) -> Comparisons:
    """Compare runs on accel with the paper's Fig. 7.

    `cpu` is the run of Fig. 5, which shows whether one noise level explains both figures.
    """
    rows = []
    for seen in map(_Seen.of, runs):
        cause = _noise_cause(seen, _Seen.of(cpu) if cpu else None)
        rows += [_verdict("Verdict", NO_LEAK, FIGURE_7, seen, cause), _peak(FIGURE_7, seen)]
    rows.append(_critical(FIGURE_7))
    return Comparisons("Fig. 7: the unmasked accelerator", _RULE, rows, [t_plot(run) for run in runs])
