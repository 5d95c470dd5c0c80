"""The result of a key recovery, and its two files."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from slhlab._progress import counted
from slhlab.analysis.recovery import Grade
from slhlab.evaluate.recovery.profile import UNPROFILED, Profile
from slhlab.evaluate.recovery.sets import WOTS
from slhlab.report.coverage import Coverage
from slhlab.report.limits import SIMULATION_LIMITS
from slhlab.report.page import Block, Section, Table, Text
from slhlab.report.result import Finding, Result, Verdict
from slhlab.targets.provenance import Provenance

_RECOVERED = Verdict("recovered", "SK.seed recovered", "bad")
_NOT_RECOVERED = Verdict("not-recovered", "Nothing recovered", "neutral")
_ENTROPY = (
    "Remaining entropy is log2 of the guesses that reach the key, when keys are tried in the order of the "
    "search's odds for each bit."
)


@dataclass(frozen=True)
class Attack(Finding):
    """What an attack found. `sk_seed` is None unless it gives the set's PK.root.

    Attributes:
        guesses: How many candidates were checked against PK.root.
        n_traces, n_calls: The traces and the PRF calls that the search used.
        entropy: The remaining entropy in bits, if the key was recovered or given.
        by_traces: The attack on disjoint parts of the set. The last entry is the attack on all of it.
        by_calls: The attack on the first PRF calls of one signature.
    """

    sk_seed: bytes | None = field(repr=False)
    guesses: int
    n_traces: int
    n_calls: int
    noise: float
    profile: Profile = field(repr=False)
    entropy: float | None = None
    by_traces: Sequence[Grade] = ()
    by_calls: Sequence[Grade] = ()

    @property
    def confirmed(self) -> bool:
        return self.sk_seed is not None

    @property
    def profiled(self) -> bool:
        return self.profile.source != UNPROFILED

    @property
    def calls_a_trace(self) -> int:
        return self.n_calls // self.n_traces

    @property
    def n_points(self) -> int:
        return sum(len(template.points) for template in self.profile.templates.values() if template)

    def summary(self) -> str:
        kind = "simulated trace" if self.profile.conditions.simulated else "trace"
        used = f"{counted(self.n_calls, 'PRF call')} in {counted(self.n_traces, kind)}"
        if self.confirmed:
            how = "" if self.profiled else ", without a profile"
            return f"SK.seed recovered from {used}{how}, and confirmed against PK.root."
        if not self.profiled:
            cause = "without a profile, " + (
                f"{used} gave no candidate that matches PK.root ({self.guesses:,} tried)"
                if self.n_calls
                else "no PRF call was found, since no sample follows its address"
            )
        elif self.n_calls:
            cause = (
                f"{self.n_points:,} of the profile's samples show the key, but {used} gave no candidate that "
                f"matches PK.root ({self.guesses:,} tried)"
            )
        else:
            cause = f"in {self.profile.n_traces:,} profiling traces, no sample shows SK.seed at first order"
        return f"Nothing recovered: {cause}. That grades this one attack, and is no proof of security."

    def as_keys(self) -> dict[str, Any]:
        return {
            "sk_seed": self.sk_seed.hex() if self.sk_seed else None,
            "confirmed": self.confirmed,
            "summary": self.summary(),
            "n_traces": self.n_traces,
            "n_calls": self.n_calls,
            "guesses": self.guesses,
            "entropy_bits": self.entropy,
            "by_traces": [_entry("n_traces", each) for each in self.by_traces],
            "by_calls": [_entry("n_calls", each) for each in self.by_calls],
            "profile": {
                "source": self.profile.source,
                "n_traces": self.profile.n_traces,
                "n_points": self.n_points,
                "circuit": next((each.circuit for each in self.profile.templates.values() if each), None),
            },
        }

    def as_sections(self) -> list[Section]:
        """The page leaves the key out, so that it can be passed on."""
        limits = [SIMULATION_LIMITS] if self.profile.conditions.simulated else []
        return [*self._curve_sections(), self._profile_section(), _METHOD, *limits]

    def as_lines(self) -> list[str]:
        unknown = self.sk_seed is None and self.entropy is not None
        return [f"Remaining entropy: {self.entropy:.0f} bits"] if unknown else []

    def _curve_sections(self) -> list[Section]:
        title = "Success and remaining entropy against traces"
        if not self.by_traces:
            unknown = self.n_calls and self.entropy is None
            return [Section(title, [Text("These need the true key: give it as `key`.")])] if unknown else []
        shorter = "Trials search a twentieth as long as the attack on the whole set, which is the last point."
        parts = "Each trial attacks its own part of the set, so all have one key."
        parts += f" {shorter}" if self.profiled else ""
        sections = [Section(title, self._curve(self.by_traces, "Traces", parts))] if self.n_traces > 1 else []
        if not self.by_calls:
            return sections
        single = "Each trial attacks the first PRF calls of one trace."
        return [*sections, Section("A single signature", self._curve(self.by_calls, "PRF calls", single))]

    def _curve(self, grades: Sequence[Grade], unit: str, caption: str) -> list[Block]:
        from slhlab.analysis.figures import embed
        from slhlab.analysis.recovery.plots import plot_entropy, plot_success

        header = [unit, "Trials", "Recovered", "Mean entropy, bits"]
        rows = [[each.count, each.trials, each.successes, each.entropy] for each in grades]
        if len(grades) == 1:
            return [Table(header, rows, caption)]
        return [
            embed(plot_success(grades, unit), caption),
            embed(plot_entropy(grades, unit, 8 * self.profile.conditions.params.n), _ENTROPY),
            Table(header, rows),
        ]

    def _profile_section(self) -> Section:
        from slhlab.analysis.figures import embed
        from slhlab.analysis.recovery.plots import plot_points

        profile = self.profile
        rows, plots = [], []
        for kind, template in profile.templates.items():
            calls = sum(site.kind == kind for site in profile.sites)
            rows.append([kind, calls, *([len(template.points), template.circuit] if template else [0, None])])
            if template:
                plot = plot_points(template.points, np.sqrt(template.signal), self.noise)
                plots.append(embed(plot, f'The samples that show SK.seed, in calls of the kind "{kind}".'))
        source = "the simulator" if profile.source == "simulator" else profile.source
        text = Text(
            f"Profiled on {profile.n_traces:,} traces with random keys, from {source}."
            if self.profiled
            else "There was no profile. Each word of the key was guessed from the samples that "
            "correlate with it, and the points below are those that the best guess explains."
        )
        table = Table(["Kind of PRF call", "Calls in a trace", "Points of interest", "Model"], rows)
        return Section("Profile", [text, table, *plots])


@dataclass(frozen=True, kw_only=True)
class RecoveryResult(Result):
    """The `Result` of `recover`. Its `attack` says how many traces and how much search it took."""

    attack: Attack

    @property
    def sk_seed(self) -> bytes | None:
        """The recovered seed, or None."""
        return self.attack.sk_seed


def conclude(
    attack: Attack,
    settings: dict[str, Any],
    provenance: Provenance,
    warnings: Sequence[str],
    of_a_unit: bool,
    left_out: dict[str, str],
) -> RecoveryResult:
    conditions = attack.profile.conditions
    window = f", {conditions.window}" if conditions.window else ""
    masks = "" if conditions.masks else " with masks off"
    kinds = ["WOTS+" if kind == WOTS else "FORS" for kind in attack.profile.templates]
    return RecoveryResult(
        title=f"Key recovery on {conditions.target}{masks}, {conditions.params.label}{window}",
        verdict=_RECOVERED if attack.confirmed else _NOT_RECOVERED,
        summary=attack.summary(),
        coverage=Coverage(
            ["SK.seed"],
            ["PRF calls of FORS and WOTS+"] if of_a_unit else list(dict.fromkeys(kinds)),
            f"{counted(attack.n_calls, 'PRF call')} in {counted(attack.n_traces, 'trace')}",
            left_out=left_out | {"attacks of higher order": "key recovery never combines samples"},
        ),
        provenance=provenance,
        settings=settings,
        findings=[attack],
        facts={
            "Traces": attack.n_traces,
            "PRF calls used": attack.n_calls,
            "Points of interest": attack.n_points,
            "Guesses": attack.guesses,
            "Remaining entropy": None if attack.entropy is None else f"{attack.entropy:.0f} bits",
        },
        warnings=warnings,
        private=True,
        attack=attack,
    )


_METHOD = Section(
    "Method",
    [
        Text(
            "The attack reads the traces, the public key, the messages and the randomizers. These give the "
            "address of every PRF call. Profiling explains each sample as a sum of Hamming distances between "
            "words or states of the PRF's first rounds, and a search looks for the SK.seed that "
            "fits all calls best. A candidate counts only if it gives PK.root."
        ),
        Text(
            "The templates are of first order: they never combine samples. Against a masked design, a "
            "higher-order attack may succeed where this one fails."
        ),
    ],
)


def _entry(unit: str, grade: Grade) -> dict[str, Any]:
    return {
        unit: grade.count,
        "trials": grade.trials,
        "success_rate": grade.success_rate,
        "entropy_bits": grade.entropy,
    }
