"""Finds the cycle at which a signer's first output of a secret lies plain in a register."""

import numpy as np

from slhlab.capture import Experiment, Schedule
from slhlab.evaluate.leakage.intermediates import Values, intermediates
from slhlab.targets.capabilities import HashCalls
from slhlab.targets.signing import Signing
from slhlab.targets.simulator import Inspector

_INPUTS = 5  # so a byte matches in all of them once in 2^40 by chance
_SEARCHED = 20_000  # cycles, at the call's end
_HALF_ROUNDS = 48


def cycles_before_output(experiment: Experiment, inspector: Inspector) -> int:
    """The cycles before the first PRF call, or PRF_msg if SK.prf is tested, shows a byte of its output.

    Half a Keccak round is taken off, in which recombined bits may still be put in order.
    """
    params, schedule, timeline = experiment.parameter_set, Schedule(experiment), inspector.timeline
    function = "PRF_msg" if experiment.schedule == "held-prf" else "PRF"
    if not (call := next((each for each in timeline.calls if each.function == function), None)):
        return timeline.n_cycles
    inputs = [schedule.varied(0, i, i) for i in range(_INPUTS)]
    if not experiment.subject.get(HashCalls).standard:  # its output is unknown, and comes in the last rounds
        return max(1, min(call.stop - (call.stop - call.start) // 4, timeline.n_cycles))
    if function == "PRF":
        outputs = list(Values(params, inputs).of(intermediates([call], params, call.stop)[-1], "value"))
    else:
        outputs = [np.frombuffer(Signing(params, each).randomizer, np.uint8) for each in inputs]
    span = range(max(0, call.start, call.stop - _SEARCHED), min(call.stop, timeline.n_cycles))
    seen = wanted = np.zeros(1, np.int64)
    for spans, output in zip(inspector.watch(inputs, inspector.registers, [span]), outputs, strict=True):
        seen, wanted = seen << 8 | next(spans)[1:], wanted << 8 | output
    plain = np.isin(seen, wanted).any(axis=1)
    if not plain.any() and span.stop == timeline.n_cycles:
        return timeline.n_cycles
    end = span[plain.argmax()] if plain.any() else span.stop
    return max(1, end - max(2, (end - call.start) // _HALF_ROUNDS))
