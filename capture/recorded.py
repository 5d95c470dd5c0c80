"""What a stored set says of its own capture."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from slhlab.capture.experiment import Experiment
from slhlab.capture.experiment_file import recorded_experiment
from slhlab.capture.schedule import Schedule
from slhlab.errors import InputError
from slhlab.targets.capabilities import HashCalls
from slhlab.targets.lookup import find_target
from slhlab.targets.target import Target
from slhlab.traces import TraceSet


def recorded(traces: TraceSet, name: str) -> dict[str, Any]:
    """What a capture wrote under this name. Another tool's file may hold anything there."""
    found = traces.attributes.get(name)
    return {str(key): value for key, value in found.items()} if isinstance(found, dict) else {}


@dataclass(frozen=True)
class Sources:
    """What the user says that a set was captured with. A set never leads to a file by itself."""

    target: Target | str | Path | None = None
    rtl: Path | None = None
    firmware: Path | None = None

    def target_of(self, traces: TraceSet) -> Target | None:
        """The target that the set names, if it is known here. Sources that were given must be the set's."""
        settings = recorded(traces, "settings")
        if not (self.target or self.rtl or self.firmware):
            try:
                return find_target(name) if (name := str(settings.get("target"))).isidentifier() else None
            except InputError:
                return None
        if not isinstance(settings.get("target"), str):
            raise InputError(
                f"{traces.path} does not name its experiment, so naming a target, rtl or firmware is no use"
            )
        target = find_target(self.target or settings["target"], self.rtl, self.firmware)
        if target.name != settings["target"]:
            raise InputError(f"{traces.path} was captured from {settings['target']}, not from {target.name}")
        for kind in target.other_sources(settings):
            if given := {"rtl": self.rtl, "firmware": self.firmware}.get(kind) or self.target:
                raise InputError(f"{traces.path} was not captured with the sources in {given}")
        return target

    def experiment_of(self, traces: TraceSet) -> Experiment | None:
        """The experiment whose inputs the set's traces have, if the set is still whole."""
        target, settings = self.target_of(traces), recorded(traces, "settings")
        mark = "message" if target and target.offers(HashCalls) else "trace_id"
        if not (target and "seed" in settings and mark in traces.fields) or settings.get("reshaped"):
            return None
        try:
            experiment = recorded_experiment(settings, target, traces.n_traces)
        except InputError:
            return None
        schedule, ends = Schedule(experiment), (0, traces.n_traces - 1)
        marks = schedule.fields([schedule[i] for i in ends])[mark]
        whole = marks == [traces.field(mark, i, i + 1).tobytes() for i in ends]
        return experiment if whole else None
