"""The result of a leakage test."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Any

from numpy.typing import NDArray

from slhlab.analysis.figures import embed, plot_t
from slhlab.analysis.statistics.planning import NoiseCurve
from slhlab.analysis.statistics.verdict import Assessment, Milestone
from slhlab.evaluate.leakage import leak_text, sections
from slhlab.evaluate.leakage.findings import Control
from slhlab.report.limits import GATE_LIMITS, SIMULATION_LIMITS
from slhlab.report.page import Block, Facts, Figure, Section, Text
from slhlab.report.result import (
    Result,
)
from slhlab.targets.timeline import HashCall, Phase

ARRAYS = ("t.npy", "snr.npy", "t_pairs.npy")
_LEAKS_SHOWN = 3


@dataclass(frozen=True, kw_only=True)
class TvlaResult(Result):
    """`assessment` holds t, the critical value and the leaks. `findings` hold what one kind of test adds.

    Attributes:
        subject: What was tested, in a few words.
        growth: The largest |t| after ever more traces.
        method: Paragraphs for the report.
        overview: The table of all fixed keys, if there were several.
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

    @property
    def x_label(self) -> str:
        return (
            "Cycle of the window" if self.provenance.simulated and self.samples_per_cycle == 1 else "Sample"
        )

    def plot(self, caption: str, height: float = 2.4) -> Figure:
        """A still picture of t, for a page that shows several runs."""
        marks = sections.bands(self.phases, self.samples_per_cycle)
        return embed(plot_t(self.assessment, self.x_label, height, marks), caption)

    def highlights(self) -> list[Block]:
        found, plot = self.assessment, self.plot("t at each sample. The critical value is dashed.")
        causes = leak_text.columns(found.leaks[0]) if found.leaks else {}
        return [plot, Text("The strongest leak:"), Facts(causes)] if causes else [plot]

    def as_keys(self) -> dict[str, Any]:
        return {
            **self.assessment.to_dict(),
            "verdict": str(self.verdict),
            "traces_to_detection": traces_to_detection(self.growth),
            "growth": [milestone._asdict() for milestone in self.growth],
            "controls": {name: control.to_dict() for name, control in self.controls.items()},
            "noise_sweep": [curve.to_dict() for curve in self.noise_sweep],
            "phases": [phase._asdict() for phase in self.phases],
            **super().as_keys(),
        }

    def as_files(self) -> dict[str, NDArray[Any]]:
        return {"t.npy": self.assessment.t, **super().as_files()}

    def as_lines(self) -> list[str]:
        leaks = [
            leak_text.describe(leak)
            for leak in self.assessment.leaks[:_LEAKS_SHOWN]
            if "cycle" in leak.details
        ]
        return [*leaks, *super().as_lines()]

    def as_sections(self) -> list[Section]:
        found, rate = self.assessment, self.samples_per_cycle
        on_gates = self.provenance.backend == "gates"
        limits = GATE_LIMITS if on_gates else SIMULATION_LIMITS
        parts = [
            self.overview,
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
