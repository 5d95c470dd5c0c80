"""The result of a TVLA campaign, and its three files."""

import io
import os
from contextlib import ExitStack
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from slhlab._files import replacing, to_json
from slhlab.analysis.statistics.planning import NoiseCurve
from slhlab.report.page import Badge, Report, Section, Text, Tone
from slhlab.analysis.statistics.thresholds import critical_value
from slhlab.analysis.statistics.verdict import LEAK, NO_LEAK, Assessment, Milestone, Scores
from slhlab.sim import HashCall
from slhlab.sim.timeline import Phase
from slhlab.slhdsa import get_params

_FORMAT_VERSION = 1

SIMULATION_LIMITS = Section(
    "What simulation leaves out",
    [
        Text(
            "These traces are simulated; no chip was measured. A sample is the number of flip-flops that "
            "toggle at one clock edge, over the whole system but its RAM array, plus any Gaussian noise that "
            "the settings name. A leakage setting, if there is one, changes that model."
        ),
        Text(
            "The model has no glitches in combinational logic, no coupling between wires, no unequal loads, "
            "no static power and at most a simple measuring chain, and synthesis may merge or move "
            "registers. Each of these can make a chip leak where its RTL does not. So a leak found here is "
            "a flaw in the design, while a pass is no evidence about silicon."
        ),
    ],
)


def badge(leaks: object) -> Badge:
    """A verdict, as every table words it."""
    return Badge("Leak", "bad") if leaks else Badge("No leak detected", "good")


class _About(NamedTuple):
    title: str
    how: str
    failure: str


CONTROLS = {
    "shuffled_labels": _About(
        "Shuffled labels",
        "The labels of half of the traces are swapped, so that the classes cannot differ.",
        "shuffled labels pass the critical value too: these traces are not independent, or drift",
    ),
    "public_values": _About(
        "Public values",
        "Chain ends and FORS leaves are recombined by design, so the same test must see them.",
        "the test did not even see the values that are recombined by design, so this pass says little",
    ),
    "masks_off": _About(
        "Masks off",
        "With masks off, the test runs on the same target, at order 1, until it trips clearly.",
        "with its masks off the target showed no leak either, so this pass says little about its masking",
    ),
}


@dataclass(frozen=True)
class Control:
    """A run whose verdict is known beforehand."""

    expected: str
    n_traces: int
    max_abs_t: float
    critical_value: float

    @classmethod
    def of(cls, scores: Scores, alpha: float, expected: str) -> "Control":
        critical = critical_value(scores.n_tests, scores.counts, alpha, scores.order)
        return cls(expected, scores.n_traces, float(np.abs(scores.t).max()), critical)

    @property
    def verdict(self) -> str:
        return LEAK if self.max_abs_t > self.critical_value else NO_LEAK

    @property
    def passed(self) -> bool:
        return self.verdict == self.expected

    def warning(self, name: str, verdict: str) -> str | None:
        """A control that found no leak casts no doubt on a test that did."""
        if self.passed or verdict == self.expected == LEAK:
            return None
        return f"{CONTROLS[name].failure} (|t| {self.max_abs_t:,.2f} in {self.n_traces:,} traces)"

    def to_dict(self) -> dict[str, Any]:
        return asdict(self) | {"verdict": self.verdict, "passed": self.passed}


@dataclass
class TvlaResult:
    """`extra` holds further keys for result.json, `arrays` further files, `sections` parts of the report."""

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

    @property
    def verdict(self) -> str:
        return self.assessment.verdict

    @property
    def simulated(self) -> bool:
        return bool(self.provenance.get("simulated"))

    @property
    def headline(self) -> tuple[str, Tone]:
        shown = badge(self.verdict == LEAK)
        return shown.text, shown.tone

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
        settings = self.settings
        if "set" in settings:
            return Path(settings["set"]).absolute().name
        masks = " with masks off" if settings.get("masks") == "off" else ""
        return f"{settings['target']}{masks}, {get_params(settings['params']).label}, {settings['window']}"

    @property
    def x_label(self) -> str:
        return "Cycle of the window" if self.simulated and self.samples_per_cycle == 1 else "Sample"

    def to_dict(self) -> dict[str, Any]:
        return {
            "format_version": _FORMAT_VERSION,
            **self.assessment.to_dict(),
            "traces_to_detection": self.traces_to_detection,
            "growth": [milestone._asdict() for milestone in self.growth],
            "controls": {name: control.to_dict() for name, control in self.controls.items()},
            "noise_sweep": [curve.to_dict() for curve in self.noise_sweep],
            "phases": [phase._asdict() for phase in self.phases],
            "simulated": self.simulated,
            "warnings": self.warnings,
            "settings": self.settings,
            "provenance": self.provenance,
            **self.extra,
        }

    def report(self) -> Report:
        from slhlab.campaign.leakage_report import report

        return report(self)

    def _repr_html_(self) -> str:
        return self.report()._repr_html_()

    def write(self) -> None:
        """Write the files. A failure, such as a full disk, leaves all earlier ones as they were."""
        contents = {
            "result.json": (to_json(self.to_dict()) + "\n").encode(),
            **{name: _npy(array) for name, array in {"t.npy": self.assessment.t, **self.arrays}.items()},
            "report.html": self.report().encoded(),
        }
        with ExitStack() as replacements:
            for name, content in contents.items():
                with replacements.enter_context(replacing(self.out / name)).open("wb") as file:
                    file.write(content)
                    file.flush()
                    os.fsync(file.fileno())


def _npy(array: NDArray[Any]) -> bytes:
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()
