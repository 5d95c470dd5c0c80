"""Looks for the faults of a capture itself, whether it is live or stored."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal, Self

from numpy.typing import NDArray

from slhlab.analysis import TTest
from slhlab.analysis.screening import Defect, Sample, Screen
from slhlab.analysis.screening.drift import INTERLEAVE
from slhlab.analysis.screening.runs import runs_explain
from slhlab.analysis.screening.steadiness import has_pattern
from slhlab.analysis.statistics.higher_criticism import redundancy
from slhlab.analysis.statistics.planning import plan
from slhlab.analysis.statistics.verdict import Assessment
from slhlab.capture import Batch
from slhlab.doubts import Doubt
from slhlab.evaluate.leakage.measurement import Measurement
from slhlab.evaluate.leakage.method import Statistic
from slhlab.evaluate.leakage.univariate import ByClass, SecondOpinions
from slhlab.report.result import Finding
from slhlab.runner.folder import State

_MOST_UNSEEN = 20  # one trace in so many may have passed the screen by
_LARGEST_EFFECT = 1.25  # standard deviations: a test that could miss more has no power
_SCOPE_FORMATS = ("chipwhisperer", "ot-sca", "lecroy", "tektronix", "keysight", "rigol", "rohde-schwarz")


class Screening:
    """The screen, as an accumulator."""

    def __init__(self, order: int, labelled: bool, sample: Sample | None) -> None:
        self._screen, self._labelled = Screen(order, sample), labelled

    def update(self, batch: Batch) -> None:
        self._screen.update(batch.traces, batch.indices.start, batch.labels if self._labelled else None)

    def merge(self, other: Self) -> None:
        self._screen.merge(other._screen)

    def state(self) -> State:
        return self._screen.state()

    def restore(self, state: Mapping[str, NDArray[Any]]) -> None:
        self._screen.restore(state)

    def doubts(self, statistic: Statistic, assessment: Assessment, measurement: Measurement) -> list[Doubt]:
        """The faults of the capture that could have made this answer."""
        margin = assessment.max_abs_t / assessment.critical_value if assessment.n_over else 0
        found = self._screen.findings(margin, measured=not _are_counts(measurement))
        doubts = [doubt_of(each, measurement.live) for each in found]
        if not assessment.n_over:
            return doubts + list(self._doubts_of_a_pass(statistic, assessment, measurement))
        order = None if measurement.provenance.simulated else self._screen.order_of_classes()
        known = any(doubt.code == "drift" and doubt.applies(True) for doubt in doubts)
        if order and not known and runs_explain(assessment, _sums(statistic)):
            seen = f"{order}, and a change of offset, gain or timing between runs would explain the leak"
            doubts.append(Doubt("not-interleaved", seen, INTERLEAVE, "leak"))
        return doubts

    def correlated(self, findings: Sequence[Finding]) -> list[Finding]:
        """The findings, with Higher Criticism told how far the samples move together."""
        return [
            replace(each, redundancy=redundancy(self._screen.some_traces(), len(each.assessment.t)))
            if isinstance(each, SecondOpinions) and not each.assessment.n_over
            else each
            for each in findings
        ]

    def _doubts_of_a_pass(
        self, statistic: Statistic, assessment: Assessment, measurement: Measurement
    ) -> Iterator[Doubt]:
        n_traces, effect = assessment.n_traces, assessment.detectable_effect
        if (unseen := n_traces - self._screen.n_seen) * _MOST_UNSEEN > n_traces:
            seen = (
                f"the first {unseen:,} of {n_traces:,} traces come from a checkpoint of an earlier slhlab, "
                "which did not look for clipping, changes of gain or repeated traces"
            )
            remedy = f"start again in another folder, or go on to {_MOST_UNSEEN * unseen:,} traces"
            yield Doubt("unscreened", seen, remedy)
        if effect > _LARGEST_EFFECT and not _is_our_simulation(measurement):
            first, second = assessment.counts
            seen = (
                f"with {first:,} and {second:,} traces in its classes, the test could have missed a leak of "
                f"{effect:.2g} standard deviations, which is larger than the noise itself"
            )
            enough = plan(1.0, n_samples=assessment.n_tests, alpha=assessment.alpha).traces // 2
            yield Doubt("few-traces", seen, f"take at least {enough:,} traces in each class")
        sums = _sums(statistic) if _from_an_instrument(measurement) and assessment.max_abs_t else None
        if sums and not has_pattern(sums):
            seen = "the mean of the traces is flat, so they hold noise and nothing that follows the trigger"
            yield Doubt("no-signal", seen, "check the probe, the channel and the trigger, and capture again")


def _sums(statistic: Statistic) -> TTest | None:
    return statistic.test.whole() if isinstance(statistic, ByClass) else None


def _is_our_simulation(measurement: Measurement) -> bool:
    return measurement.provenance.simulated and measurement.of_target


def _are_counts(measurement: Measurement) -> bool:
    """Whether the samples are toggles as a simulator counted them, with no measuring chain after it."""
    experiment = measurement.experiment
    if not (experiment and _is_our_simulation(measurement)):
        return "waveform" in measurement.settings
    model = experiment.leakage_model
    return not (experiment.noise or model.jitter or model.trigger_jitter or model.adc_bits)


def _from_an_instrument(measurement: Measurement) -> bool:
    """A bare array does not say so, and may have had its mean trace subtracted."""
    provenance = measurement.provenance
    recorded = measurement.live or provenance.backend or provenance.tools.get("format") in _SCOPE_FORMATS
    return bool(recorded) and not provenance.simulated


def doubt_of(found: Defect, live: bool = False) -> Doubt:
    needs_a_set = live and found.code in ("outliers", "misaligned")
    first = "store the traces with `slhlab capture`, and then " if needs_a_set else ""
    undermines: Literal["both", "pass"] = "both" if found.undermines_leak else "pass"
    return Doubt(found.code, found.seen, first + found.remedy, undermines, found.traces)
