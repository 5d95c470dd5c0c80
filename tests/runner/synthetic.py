"""A backend that needs no simulator. Its traces follow from their inputs, and one sample leaks SK.seed."""

import sys
import time
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from slhlab import ToolError, campaign
from slhlab.analysis.noise import add_noise
from slhlab.capture import Experiment, Source

LEAKING_SAMPLE = 17


@dataclass
class Synthetic:
    n_samples: int = 64
    noise: float = 0
    fail_at: int | None = None
    pause: float = 0
    simulated: bool = True
    gate: tuple[int, str] | None = None
    """A trace that is not made until this file exists, so that a campaign cannot outrun its test."""
    name = "synthetic"

    @property
    def dtype(self):
        return np.dtype(np.float32 if self.noise else np.uint16)

    def identity(self):
        return {"length": self.n_samples}

    provenance = identity

    def open(self):
        return nullcontext(self)

    def acquire(self, inputs, advance):
        if any(each.number == self.fail_at for each in inputs):
            raise ToolError("the cable came loose")
        time.sleep(self.pause)
        if self.gate and any(each.number == self.gate[0] for each in inputs):
            while not Path(self.gate[1]).exists():
                time.sleep(0.01)
        traces = np.zeros((len(inputs), self.n_samples), np.uint16)
        traces[:, :32] = [np.frombuffer(each.message, np.uint8) for each in inputs]
        traces[:, LEAKING_SAMPLE] = [each.sk_seed[0] + each.opt_rand[0] for each in inputs]
        advance(len(inputs))
        keys = np.array([each.noise_key for each in inputs], np.uint64)
        return add_noise(traces, keys, self.noise) if self.noise else traces


def source(traces, **backend):
    return Source(Experiment("accel", traces=traces, noise=backend.get("noise", 0)), Synthetic(**backend))


if __name__ == "__main__":  # a campaign in a process of its own, to be killed or measured
    import json

    command, out, settings = sys.argv[1], sys.argv[2], json.loads(sys.argv[3])
    execution = campaign.Execution(2, checkpoint_seconds=settings.pop("checkpoint_seconds", 0))
    options = {"order": settings.pop("order")} if "order" in settings else {}
    print("started", flush=True)
    getattr(campaign, command)(source(**settings), out, execution, **options)
    # Unlike ru_maxrss, this peak is not inherited from the parent.
    print(1024 * int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]))
