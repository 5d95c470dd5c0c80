"""Signing by a user's firmware, which announces no hash call: the fast model finds them first."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from slhlab._progress import duration, note
from slhlab.faults.source import Request
from slhlab.faults.sources.soc_commands import Signing
from slhlab.targets.firmware import signer
from slhlab.targets.firmware.machine import Machine
from slhlab.targets.firmware.target import FirmwareTarget
from slhlab.targets.firmware.tracer import Call
from slhlab.targets.inputs import KeyLoad, TraceInput
from slhlab.targets.soc._native import EVENT
from slhlab.targets.soc.booted import BootedSoc
from slhlab.targets.soc.design import Design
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
def _rehearse(target: FirmwareTarget, given: TraceInput) -> tuple[NDArray[np.void], int, int]:
    """The events, the cycles and the lowest address of the stack. Workers share them."""
    about, pace = target.signature_cycles(), target.program.boot().pace()
    note(
        f"{target.name} signs in about {about:,} cycles, or {duration(about / pace)} under Verilator. "
        "Each worker starts with two such runs, and an injection takes up to as long"
    )
    machine = Machine(target.name, target.program)
    calls, cycles = signer.hash_calls(machine, target.params, given, about)
    return _events(calls), cycles, machine.lowest_stack()


class OwnSigning(Signing):
    def __init__(self, target: FirmwareTarget, request: Request, seed: int) -> None:
        self._target = target
        super().__init__(Design("cpu"), request, seed)
        self.events = self._found
        self.ram_in_use[:2] = [
            range(target.program.address("__heap_end")),
            range(self._stack, MAP.MAILBOX_SK_SEED),
        ]

    def _boot(self, design: Design, randomness: bytes) -> tuple[BootedSoc, KeyLoad, int]:
        target, request = self._target, self._request
        given = target.input_for(request.key, request.message, request.opt_rand, randomness)
        self._found, cycles, self._stack = _rehearse(target, given)
        return target.program.boot(), given.key_load, 2 * cycles
