"""An experiment joined to its backend: trace numbers in, traces out."""

from collections.abc import Callable
from typing import Any

import numpy as np

from slhlab._settings import choose
from slhlab.capture.backends.board import OwnBench
from slhlab.capture.backends.cw305 import Cw305
from slhlab.capture.backends.simulated import Simulated
from slhlab.capture.device import Backend, Batch, Device
from slhlab.capture.experiment import Experiment
from slhlab.capture.schedule import Schedule
from slhlab.errors import ToolError
from slhlab.sim.gates.engine import LANES
from slhlab.targets.capabilities import Traces
from slhlab.targets.provenance import Provenance


class Source:
    """An experiment together with the backend that makes its traces. Pass it in place of an `Experiment`.

    It must be picklable, since each worker gets a copy, and opens its own device with `backend.open()`.
    """

    def __init__(self, experiment: Experiment, backend: Backend | None = None) -> None:
        if backend is None:
            target = experiment.subject
            engines, usual = (
                (["board"], OwnBench) if target.is_hardware else (target.get(Traces).engines, Simulated)
            )
            name = choose("backend", experiment.backend, ["auto", *engines, "cw305"])
            backend = Cw305(experiment) if name == "cw305" else usual(experiment)
        self.experiment = experiment
        self.backend = backend
        self.schedule = Schedule(experiment)

    @property
    def traces_at_once(self) -> int:
        """Fewer traces than this may cost as much."""
        if self.experiment.leakage_model.on_gates:
            return LANES
        target = self.experiment.subject
        return target.get(Traces).traces_at_once(self.backend.name) if target.offers(Traces) else 1

    def acquire(
        self, device: Device, indices: range, advance: Callable[[int], None] = lambda _: None
    ) -> Batch:
        inputs = [self.schedule[index] for index in indices]
        traces = device.acquire(inputs, advance)
        if traces.shape != (len(inputs), device.n_samples):
            raise ToolError(
                f"{self.backend.name} returned the shape {traces.shape} for the {len(inputs)} traces of "
                f"{device.n_samples} samples from trace {indices.start} on"
            )
        return Batch(indices, traces, np.array([each.label for each in inputs], np.uint8), inputs)

    def settings(self) -> dict[str, Any]:
        """What two runs must share for their traces to be joined."""
        return self.schedule.settings() | self.backend.identity()

    def provenance(self) -> dict[str, Any]:
        backend = self.backend
        stated = {"backend": backend.name, "simulated": backend.simulated, **backend.provenance()}
        experiment = self.experiment
        drawn = not (experiment.key if experiment.schedule == "one-key" else experiment.given_fixed_key())
        return Provenance.read(stated | ({"key_from": "seed"} if drawn else {})).to_dict()
