"""Traces from one of a target's simulators, plus noise if the experiment asks for it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slhlab._progress import note
from slhlab.analysis.noise import add_noise
from slhlab.capture.backends.leakage_chain import ChainDevice
from slhlab.capture.device import Device
from slhlab.capture.experiment import Experiment
from slhlab.errors import InputError, ToolError
from slhlab.sim.cache import hash_files
from slhlab.sim.tools import YOSYS
from slhlab.targets.capabilities import Traces
from slhlab.targets.inputs import TraceInput
from slhlab.targets.simulator import Advance, Simulator, Streaming


class SimulatedDevice:
    def __init__(self, simulator: Simulator, noise: float) -> None:
        self.simulator, self.n_samples, self._noise = simulator, simulator.n_samples, noise
        self.dtype: np.dtype[Any] = np.dtype(np.float32 if noise else np.uint16)

    def acquire(self, inputs: Sequence[TraceInput], advance: Advance) -> NDArray[Any]:
        return self._noisy(inputs, 0, self.simulator.record(inputs, advance))

    def _noisy(self, inputs: Sequence[TraceInput], first: int, clean: NDArray[np.uint16]) -> NDArray[Any]:
        if not self._noise:
            return clean
        return add_noise(clean, np.array([each.noise_key for each in inputs], np.uint64), self._noise, first)


class _StreamingDevice(SimulatedDevice):
    def pieces(
        self, inputs: Sequence[TraceInput], width: int, advance: Advance
    ) -> Iterator[tuple[int, NDArray[Any]]]:
        assert isinstance(self.simulator, Streaming)
        for first, piece in self.simulator.pieces(inputs, width, advance):
            yield first, self._noisy(inputs, first, piece)


class Simulated:
    """All engines of a target give the same traces, so each may resume another's campaign."""

    simulated = True

    def __init__(self, experiment: Experiment, quietly: bool = False) -> None:
        self.experiment, self.name = experiment, experiment.backend
        target, by_register = experiment.subject.get(Traces), experiment.leakage_model.needs_registers
        if (model := experiment.leakage_model).on_gates:
            if self.name not in ("auto", "gates"):
                raise InputError(
                    f"the leakage model {model.counts.name} runs on the gate engine: name no backend"
                )
            self.name = "gates"
        elif self.name == "auto":
            self.name, why = (
                (target.engines[0], None) if by_register else target.best_engine(experiment.setup)
            )
            if why and not quietly:
                note(f"Using {self.name.capitalize()}, since {why}")
        elif by_register and self.name != target.engines[0]:
            raise InputError(
                f"this leakage model needs single registers: use the backend {target.engines[0]}"
            )
        self._identity = self._sources()

    def _sources(self) -> dict[str, str]:
        identity, model = self.experiment.subject.identity(), self.experiment.leakage_model
        if model.on_gates:
            identity = identity | {"yosys": YOSYS.version()}
        if model.liberty:
            identity["liberty"] = hash_files(model.liberty.parent, [model.liberty])
        return identity

    def identity(self) -> dict[str, Any]:
        return dict(self._identity)

    def provenance(self) -> dict[str, Any]:
        target = self.experiment.subject
        return {"target": target.name, **self._identity, **target.tools()}

    @contextmanager
    def open(self) -> Iterator[Device]:
        experiment = self.experiment
        # A worker on another machine builds its own simulator, from what it has installed.
        here = self._sources()
        if changed := [name for name, value in self._identity.items() if here.get(name) != value]:
            raise ToolError(f"this worker's build differs from the campaign's in: {', '.join(changed)}")
        if experiment.leakage_model.on_gates:
            yield ChainDevice(experiment.gate_power(), experiment.leakage_model, experiment.noise)
            return
        simulator = experiment.subject.get(Traces).simulator(experiment.setup, self.name)
        if not experiment.leakage_model.is_default:
            yield ChainDevice(simulator, experiment.leakage_model, experiment.noise)
        else:
            kind = _StreamingDevice if isinstance(simulator, Streaming) else SimulatedDevice
            yield kind(simulator, experiment.noise)
