"""The result of a leakage test."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Any

from numpy.typing import NDArray

from slhlab.analysis.statistics.planning import NoiseCurve
from slhlab.analysis.statistics.verdict import Assessment, Leak, Milestone
from slhlab.analysis.zoom import zoomable_t
from slhlab.capture import Experiment
from slhlab.evaluate.leakage import leak_text, sections
from slhlab.evaluate.leakage.findings import Control
from slhlab.report.limits import GATE_LIMITS, SIMULATION_LIMITS
from slhlab.report.page import Block, Facts, Html, Link, Section, Table, Text
from slhlab.report.result import LEAKS, PASSES, Result
from slhlab.targets.timeline import HashCall, Phase

ARRAYS = ("t.npy", "snr.npy", "t_pairs.npy")
_LEAKS_SHOWN = 3


@dataclass(frozen=True, kw_only=True)
class TvlaResult(Result):
    """`assessment` holds t, the critical value and the leaks. `findings` hold what one kind of test adds.

    Attributes:
        subject: What was tested, in a few words.
        growth: The largest |t| after ever more traces.
        noise_sweep: How many traces would find the leak under more noise.
        method: Paragraphs for the report.
        overview: The table of all fixed keys, if there were several.
        repeatable: The experiment, if the test can be run again with its public inputs held.
        follow_ups: Those runs, by the names of their folders. The last may have found a leak.
    """

    subject: str
    assessment: Assessment
    growth: list[Milestone]
    controls: dict[str, Control]
    noise_sweep: list[NoiseCurve]
    noise_in_toggles: bool
    phases: list[Phase]
    calls: list[HashCall] = field(repr=False)
    samples_per_cycle: int
    method: list[str]
    t_caption: str
    overview: Section | None = None
    repeatable: Experiment | None = field(default=None, repr=False)
    follow_ups: Mapping[str, "TvlaResult"] = field(default_factory=dict, repr=False)

    @property
    def leaks(self) -> Sequence[Leak]:
        """This test's own, or else those that a follow-up found."""
        return self._leaking.assessment.leaks

    @property
    def _leaking(self) -> "TvlaResult":
        return next((each for each in self.follow_ups.values() if each.verdict == LEAKS), self)

    @property
    def x_label(self) -> str:
        return (
            "Cycle of the window" if self.provenance.simulated and self.samples_per_cycle == 1 else "Sample"
        )

    def plot(self, caption: str) -> Html:
        """t over time, for a page that shows several runs."""
        marks = sections.bands(self.phases, self.samples_per_cycle)
        return zoomable_t(self.assessment, caption, self.x_label, marks, brief=True)

    def highlights(self) -> list[Block]:
        plot = self._leaking.plot("t at each sample. The critical value is dashed.")
        causes = leak_text.columns(self.leaks[0]) if self.leaks else {}
        return [plot, Text("The strongest leak:"), Facts(causes)] if causes else [plot]

    def as_keys(self) -> dict[str, Any]:
        return {
            **self.assessment.to_dict(),
            "verdict": str(self.verdict),
            "leaks": [leak.to_dict() for leak in self.leaks],
            "follow_ups": [each._as_follow_up(name) for name, each in self.follow_ups.items()],
            "traces_to_detection": traces_to_detection(self.growth),
            "growth": [milestone._asdict() for milestone in self.growth],
            "controls": {name: control.to_dict() for name, control in self.controls.items()},
            "noise_sweep": [curve.to_dict() for curve in self.noise_sweep],
            "phases": [phase._asdict() for phase in self.phases],
            **super().as_keys(),
        }

    def _as_follow_up(self, folder: str) -> dict[str, Any]:
        found = self.assessment.to_dict()
        figures = {
            name: found[name] for name in ("n_traces", "max_abs_t", "critical_value", "detectable_effect")
        }
        return {
            "folder": folder,
            "verdict": str(self.verdict),
            "secrets": list(self.coverage.secrets),
            **figures,
        }

    def _follow_ups(self) -> Section:
        rows = [
            [
                name if each.verdict == PASSES else Link(name, f"{name}/report.html"),
                each.coverage.secrets,
                each.verdict.badge,
                *list(each._as_follow_up(name).values())[3:],
            ]
            for name, each in self.follow_ups.items()
        ]
        header = [
            "Folder",
            "Secret",
            "Verdict",
            "Traces",
            "Largest |t|",
            "Critical value",
            "Detectable effect",
        ]
        caption = (
            "A random public input can hide a secret as a mask would, though an attacker knows it. So the "
            "test is repeated for each secret with all other inputs held, at all zeros and at all ones. "
            "The sections below are about the usual test."
        )
        leak = self._leaking.highlights() if self._leaking is not self else []
        return Section("With the public inputs held", [Table(header, rows, caption), *leak])

    def as_files(self) -> dict[str, NDArray[Any]]:
        return {"t.npy": self.assessment.t, **super().as_files()}

    def as_lines(self) -> list[str]:
        leaks = [leak_text.describe(leak) for leak in self.leaks[:_LEAKS_SHOWN] if "cycle" in leak.details]
        return [*leaks, *super().as_lines()]

    def as_sections(self) -> list[Section]:
        found, rate = self.assessment, self.samples_per_cycle
        on_gates = self.provenance.backend == "gates"
        limits = GATE_LIMITS if on_gates else SIMULATION_LIMITS
        parts = [
            self.overview,
            self._follow_ups() if self.follow_ups else None,
            sections.t_plot(found, self.t_caption, self.x_label, self.phases, self.calls, rate),
            sections.leaks(found),
            *super().as_sections(),
            sections.growth(self.growth),
            sections.controls(self.controls),
            sections.noise_sweep(self.noise_sweep, self.noise_in_toggles),
            sections.method(self.method, found),
            limits if self.provenance.simulated and "waveform" not in self.settings else None,
        ]
        return [part for part in parts if part]


def traces_to_detection(growth: Sequence[Milestone]) -> int | None:
    """The first milestone from which on |t| stayed above the critical value."""
    above = list(takewhile(lambda each: each.max_abs_t > each.critical_value, reversed(growth)))
    return above[-1].n_traces if above else None
