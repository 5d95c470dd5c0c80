"""Signing by a user's firmware, which announces no hash call: the fast model finds them first."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from slhlab._progress import duration, show_step
from slhlab.slhdsa import Params
from slhlab.targets.faulting import Request
from slhlab.targets.firmware import signer
from slhlab.targets.firmware.soc_machine import SocMachine, boot
from slhlab.targets.firmware.tracer import Call
from slhlab.targets.inputs import TraceInput
from slhlab.targets.program import Compiled
from slhlab.targets.soc._native import EVENT
from slhlab.targets.soc.faults.commands import Signing
from slhlab.targets.soc.regmap import MAP

_MESSAGE_PROBES = {"PRF_msg": MAP.PROBE_PRF_MSG, "H_msg": MAP.PROBE_H_MSG}


def _events(calls: Sequence[Call]) -> NDArray[np.void]:
    """Each call counts as beginning where the one before it ends."""
    events = np.zeros(len(calls), EVENT)
    events["begins"], events["cycle"][1:] = 1, [call.end for call in calls[:-1]]
    events["probe"] = [_MESSAGE_PROBES.get(call.function, 0) for call in calls]
    events["adrs"][:, 0] = [call.address.layer if call.address else 0 for call in calls]
    events["adrs"][:, 3] = [call.address.type if call.address else 0 for call in calls]
    return events


@lru_cache(1)
def _rehearse(
    name: str, program: Compiled, params: Params, given: TraceInput, about: int
) -> tuple[NDArray[np.void], int, int]:
    """The events, the cycles and the lowest address of the stack. Workers share them."""
    show_step(
        f"{name} signs in about {about:,} cycles, or {duration(about / boot(program).pace())} under "
        "Verilator. Each worker starts with two such runs, and an injection takes up to twice as long"
    )
    machine = SocMachine(name, program)
    calls, cycles = signer.hash_calls(machine, params, given, about)
    return _events(calls), cycles, machine.lowest_stack()


def own_signing(name: str, program: Compiled, request: Request, given: TraceInput, about: int) -> Signing:
    """The command to sign `request`, which takes `about` so many cycles."""
    events, cycles, stack = _rehearse(name, program, request.key.params, given, about)
    command = Signing(boot(program), request, given.key_load, None, 2 * cycles)
    command.events = events
    command.ram_in_use[:2] = [range(program.address("__heap_end")), range(stack, MAP.MAILBOX_SK_SEED)]
    return command
