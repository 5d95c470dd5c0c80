"""A kind of target in one file: an adder whose third sample shows the key, and whose faults go unnoticed."""

import numpy as np

from slhlab.targets.capabilities import Traces
from slhlab.targets.faulting import Disturbed, Faults, Injector, Survey
from slhlab.targets.simulator import Simulator
from slhlab.targets.target import Target


class Weights(Simulator):
    n_samples = 4

    def record(self, inputs, advance):
        advance(len(inputs))
        rows = [[*each.message[:2], each.sk_seed[0].bit_count(), each.message[2]] for each in inputs]
        return np.array(rows, np.uint16)


class Flips(Injector):
    """Only the sum's lower eight bits are released."""

    def survey(self):
        return Survey(16, ["adding"], operation="answer")

    def inject(self, number):
        bit = number % 16
        return Disturbed(f"flip:bit={bit}", "adding", "sum", "wrong" if 1 << bit & 0xFF else "harmless")


class Toy(Target, Traces, Faults):
    names, engines, levels = ("toy",), ("python",), ("python",)

    def identity(self):
        return {"toy_sha256": "1"}

    def simulator(self, setup, engine):
        return Weights()

    def seconds_each(self, spec):
        return 1e-6

    def injector(self, spec, request):
        return Flips()
