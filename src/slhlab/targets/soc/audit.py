"""Changed firmware or RTL is not trusted: it must sign rightly, and keep a constant schedule."""

from collections.abc import Sequence

import numpy as np

from slhlab._progress import progress
from slhlab.doubts import Doubt
from slhlab.errors import ToolError
from slhlab.slhdsa import Params, reference
from slhlab.targets.inputs import KeyLoad, TraceInput
from slhlab.targets.signing import Signing
from slhlab.targets.soc import mailbox
from slhlab.targets.soc._native import Stop
from slhlab.targets.soc.booted import BootedSoc
from slhlab.targets.soc.recorder import Recorder
from slhlab.targets.soc.regmap import MAP
from slhlab.targets.timeline import describe_address

_ANSWERS = 2
_MOST_CYCLES, _FEWEST_RUNS = 50_000_000, 3
_BALANCED = 32  # cycles for which the two ways of a branch may differ, if they meet again in time


def check_answers(soc: BootedSoc, params: Params, inputs: Sequence[TraceInput]) -> None:
    """R and the first FORS secret depend on the whole key and on every parameter, and come early."""
    booted, n = soc.save(), params.n
    step = 1_000 if soc.design.keccak_shares else 50_000  # longer than a hash call
    for given in inputs[:_ANSWERS]:
        signing = Signing(params, given)
        secret = reference.fors_sk_gen(signing.fn, given.sk_seed, signing.fors, signing.revealed_leaves[0])
        soc.restore(booted)
        soc.command(mailbox.load_key(params, given.key_load))
        mailbox.post(soc, mailbox.sign(params, given.message, given.opt_rand))
        with progress("Checking the firmware's answer, cycles", None) as advance:
            for number in range(soc.cycle_budget(params) // step):
                stop, cycles = soc.step(step, start=not number)
                advance(cycles)
                found = soc.read(MAP.MAILBOX_SIGNATURE, 2 * n)
                # Until the first tree must have ended, the place may hold something else.
                settled = number > 3 << params.a and any(found[n:])
                if found == signing.randomizer + secret or stop is Stop.DONE or settled:
                    break
        if stop is Stop.DONE:
            mailbox.status(soc)
        if found != signing.randomizer + secret:
            what, key = (
                ("R", "SK.prf") if found[:n] != signing.randomizer else ("the first FORS secret", "SK.seed")
            )
            raise ToolError(
                f"the {soc.design.target} firmware signs wrongly, so it gets no verdict: {what} of trace "
                f"{given.number} is not the reference's. Does it use the loaded {key}, and {params.label}?"
            )


def check_schedule(recorder: Recorder, inputs: Sequence[TraceInput]) -> list[Doubt]:
    runs = inputs[: max(_FEWEST_RUNS, _MOST_CYCLES // (recorder.window.start + recorder.n_samples))]
    requests = [(given.key_load, given.message, given.opt_rand) for given in runs]
    usual, doubts = recorder.program_counters(), []
    for request in requests:
        same = np.flatnonzero(np.r_[True, usual == recorder.program_counters(request), True])
        if (apart := np.diff(same) > _BALANCED).any():
            seen = (
                f"the firmware's timing depends on its input, so the traces do not line up: "
                f"two of them run other code from sample {same[apart.argmax()]:,} on"
            )
            return [Doubt("varying-timing", seen, "find the branch with `slhlab timing`, and remove it")]

    def places(request: tuple[KeyLoad, bytes, bytes] | None = None) -> list[object]:
        calls = recorder.hash_calls(request)
        return [describe_address(call.address) for call in calls if call.address]

    expected = places()
    if any(places(request) != expected for request in requests):
        seen = "the order of the hash calls depends on the input, so their addresses fit only some traces"
        remedy = "give the code as a [firmware] target file, whose calls are found in each trace"
        doubts.append(Doubt("varying-calls", seen, remedy, "specific"))
    return doubts
