"""What is known about the traces of a test."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from slhlab._progress import note
from slhlab.capture import Experiment
from slhlab.capture.experiment import HELD
from slhlab.capture.field_inputs import FieldInputs
from slhlab.errors import InputError, ToolError, Unavailable
from slhlab.evaluate.coverage import window_coverage
from slhlab.evaluate.leakage.first_output import cycles_before_output
from slhlab.report.coverage import Coverage
from slhlab.slhdsa import get_params
from slhlab.targets.capabilities import Registers
from slhlab.targets.provenance import Provenance
from slhlab.targets.simulator import Inspector
from slhlab.targets.timeline import Timeline


@dataclass(frozen=True)
class Measurement:
    """`experiment` gives the traces' inputs, where they are known.

    Attributes:
        live: Whether the traces are made as they are tested.
        own_classes: Whether they are compared by the labels that the experiment gave them.
        fields: The inputs of a set from elsewhere.
    """

    n_samples: int
    dtype: np.dtype[Any]
    settings: Mapping[str, Any]
    provenance: Provenance
    experiment: Experiment | None
    live: bool
    own_classes: bool = True
    fields: FieldInputs | None = None

    @property
    def samples_per_cycle(self) -> int:
        rate = self.settings.get("samples_per_cycle", 1)
        return rate if type(rate) is int and rate > 0 else 1

    @cached_property
    def of_target(self) -> bool:
        """Whether the experiment's target made them, from the sources that are here."""
        target = self.experiment.subject if self.experiment else None
        named = target is not None and self.provenance.target == target.name
        return bool(target and named and not target.other_sources(dict(self.provenance.sources)))

    @property
    def is_exact(self) -> bool:
        """Whether they come straight from our simulator, which has no outliers, no drift and no jitter."""
        if not (self.experiment and self.live and self.of_target and self.provenance.simulated):
            return False
        return not (self.experiment.leakage_model.jitter or self.experiment.leakage_model.trigger_jitter)

    @cached_property
    def inspector(self) -> Inspector | None:
        """None unless a simulation of their target shows its insides, and has as many cycles as they."""
        if not (self.experiment and self.of_target):
            return None
        try:
            found = self.experiment.subject.get(Registers).inspector(self.experiment.setup)
        except Unavailable:
            return None
        except (ToolError, InputError) as error:
            note(f"Samples will not be matched to hash calls: {error}")
            return None
        return found if found.n_samples * self.samples_per_cycle == self.n_samples else None

    @property
    def timeline(self) -> Timeline | None:
        return self.inspector.timeline if self.inspector else None

    @property
    def subject(self) -> str:
        """What was measured, in a few words."""
        settings, provenance = self.settings, self.provenance
        if "set" in settings:
            return Path(settings["set"]).absolute().name
        name = (
            settings["target"]
            if provenance.target == settings["target"]
            else f"the backend {provenance.backend}"
        )
        masks = " with masks off" if settings.get("masks") == "off" else ""
        params = [get_params(settings["params"]).label] if "params" in settings else []
        return ", ".join([name + masks, *params, settings["window"]])

    def coverage(self, secrets: Sequence[str] | None) -> Coverage:
        """That of a test of these secrets, or of whatever the classes differ in."""
        if not (self.experiment and self.own_classes):
            unknown = {"the secrets and phases": "the set does not say what its traces hold"}
            if names := self.provenance.tools.get("out_of_scope"):
                unknown |= dict.fromkeys(str(names).split(", "), "its target file put them out of scope")
            return Coverage(
                secrets or ["what the classes differ in"], (), f"{self.n_samples:,} samples", None, unknown
            )
        cycles, why = len(self.secret_samples) // self.samples_per_cycle, "they need another kind of test"
        return window_coverage(
            self.experiment, self.timeline, secrets or self.experiment.secrets, cycles, why
        )

    @cached_property
    def secret_samples(self) -> range:
        """All of them, unless the inputs are held: then a hash call's output differs between the classes too.

        That output may be public, so the samples end shortly before it first lies plain in a register.
        """
        experiment, inspector = self.experiment, self.inspector
        if not (experiment and experiment.schedule in HELD and inspector):
            return range(self.n_samples)
        return range(self.samples_per_cycle * cycles_before_output(experiment, inspector))

    def cycle(self, sample: int) -> int:
        """Counted as --window A:B counts it."""
        first = self.experiment.setup.window.start if self.experiment else 0
        first = first or (self.timeline.start if self.timeline else 0)
        return first + sample // self.samples_per_cycle
