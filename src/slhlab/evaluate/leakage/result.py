"""The result of a leakage test."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from slhlab.analysis.statistics.planning import NoiseCurve
from slhlab.analysis.statistics.verdict import Assessment, Milestone
from slhlab.doubts import Doubt
from slhlab.evaluate.leakage import leak_text, sections
from slhlab.evaluate.leakage.findings import Control
from slhlab.report.page import Section, Tone
from slhlab.report.result import (
    GATE_LIMITS,
    SIMULATION_LIMITS,
    Finding,
    Rendered,
    Result,
    Verdict,
    leak_verdict,
)
from slhlab.slhdsa import get_params
from slhlab.targets.provenance import Provenance
from slhlab.targets.timeline import HashCall, Phase

ARRAYS = ("t.npy", "snr.npy", "t_pairs.npy")
_LEAKS_SHOWN = 3


@dataclass
class TvlaResult(Rendered):
    """`findings` hold what only one kind of test knows, and `doubts` why a verdict is inconclusive.

    `extra` and `arrays` show the findings as keys of result.json and as files. A program may add to them, and
    to `sections`, before it calls `write`.
    """

    assessment: Assessment
    growth: list[Milestone]
    settings: dict[str, Any]
    provenance: dict[str, Any]
    out: Path
    warnings: list[str] = field(default_factory=list)
    extra: dict[str, Any] = field(default_factory=dict)
    sections: list[Section] = field(default_factory=list)
    arrays: dict[str, NDArray[Any]] = field(default_factory=dict)
    controls: dict[str, Control] = field(default_factory=dict)
    noise_sweep: list[NoiseCurve] = field(default_factory=list)
    noise_in_toggles: bool = False
    phases: list[Phase] = field(default_factory=list)
    calls: list[HashCall] = field(default_factory=list, repr=False)
    samples_per_cycle: int = 1
    # What the report says about the kind of test.
    title: str = "TVLA"
    method: list[str] = field(default_factory=list)
    t_caption: str = "Welch's t between class 0 and class 1."
    overview: Section | None = None
    findings: Sequence[Finding] = field(default=(), repr=False)
    doubts: Sequence[Doubt] = ()

    def __post_init__(self) -> None:
        for finding in self.findings:
            self.extra, self.arrays = self.extra | finding.as_keys(), self.arrays | finding.as_files()

    @property
    def _verdict(self) -> Verdict:
        return leak_verdict(bool(self.assessment.n_over), self.doubts)

    @property
    def verdict(self) -> str:
        return self._verdict.code

    @property
    def simulated(self) -> bool:
        return bool(self.provenance.get("simulated"))

    @property
    def headline(self) -> tuple[str, Tone]:
        return self._verdict.text, self._verdict.tone

    @property
    def traces_to_detection(self) -> int | None:
        """The first milestone from which on |t| stayed above the critical value."""
        first = None
        for milestone in reversed(self.growth):
            if milestone.max_abs_t <= milestone.critical_value:
                break
            first = milestone.n_traces
        return first

    @property
    def subject(self) -> str:
        """What was tested, in a few words."""
        settings, provenance = self.settings, self.provenance
        if "set" in settings:
            return Path(settings["set"]).absolute().name
        name = settings["target"]
        if "backend" in provenance and provenance.get("target") != name:
            name = f"the backend {provenance['backend']}"
        masks = " with masks off" if settings.get("masks") == "off" else ""
        params = [get_params(settings["params"]).label] if "params" in settings else []
        return ", ".join([name + masks, *params, settings["window"]])

    @property
    def x_label(self) -> str:
        return "Cycle of the window" if self.simulated and self.samples_per_cycle == 1 else "Sample"

    def as_result(self) -> Result:
        found = self.assessment
        facts: dict[str, object] = {
            "Traces": found.n_traces,
            "Samples": len(found.t),
            "Largest |t|": found.max_abs_t,
            "Critical value": found.critical_value,
        }
        summary = found.summary()
        if self.doubts:  # what the run had power for is no longer known
            summary = f"{summary.split('. ')[0]}. That is no verdict, for the reasons below."
        elif found.n_over:
            facts["Detected by trace"] = self.traces_to_detection
        else:
            facts["Detectable effect"] = f"{found.detectable_effect:.3g} \N{GREEK SMALL LETTER SIGMA}"
        title, provenance = f"{self.title} of {self.subject}", Provenance.read(self.provenance)
        return Result(
            title,
            self._verdict,
            summary,
            provenance,
            self.settings,
            [self],
            facts,
            self.doubts,
            self.warnings,
        )

    def as_keys(self) -> dict[str, Any]:
        return {
            **self.assessment.to_dict(),
            "verdict": self.verdict,
            "traces_to_detection": self.traces_to_detection,
            "growth": [milestone._asdict() for milestone in self.growth],
            "controls": {name: control.to_dict() for name, control in self.controls.items()},
            "noise_sweep": [curve.to_dict() for curve in self.noise_sweep],
            "phases": [phase._asdict() for phase in self.phases],
            **self.extra,
        }

    def as_files(self) -> dict[str, NDArray[Any]]:
        return {"t.npy": self.assessment.t, **self.arrays}

    def as_lines(self) -> list[str]:
        leaks = [
            leak_text.describe(leak)
            for leak in self.assessment.leaks[:_LEAKS_SHOWN]
            if "cycle" in leak.details
        ]
        return [*leaks, *(line for finding in self.findings for line in finding.as_lines())]

    def as_sections(self) -> list[Section]:
        found, rate = self.assessment, self.samples_per_cycle
        on_gates = self.provenance.get("backend") == "gates"
        limits = GATE_LIMITS if on_gates else SIMULATION_LIMITS
        parts = [
            self.overview,
            sections.t_plot(found, self.t_caption, self.x_label, self.phases, self.calls, rate),
            sections.leaks(found),
            *(section for finding in self.findings for section in finding.as_sections()),
            *self.sections,
            sections.growth(self.growth),
            sections.controls(self.controls),
            sections.noise_sweep(self.noise_sweep, self.noise_in_toggles),
            sections.method(self.method, found),
            limits if self.simulated and "waveform" not in self.settings else None,
        ]
        return [part for part in parts if part]

    def write(self) -> None:
        """Write the files. A failure, such as a full disk, leaves all earlier ones as they were."""
        self.as_result().write(self.out)
