"""A signer that also counts its hash calls and measures its stack."""

import numpy as np

from slhlab.targets.soc._native import EVENT, Stop
from slhlab.targets.soc.calls import FUNCTIONS, function_indices
from slhlab.targets.soc.design import Design
from slhlab.targets.soc.machine import Probes
from slhlab.targets.soc.regmap import MAP
from slhlab.targets.soc.signer import Signer

_PAINT = b"\xa5"
_STACK_BYTES = 0x2000  # what the linker script leaves at least
_MAIN_FRAME = 0x100  # in use while the firmware waits


class MeteredSigner(Signer):
    def __init__(self, design: Design | str) -> None:
        super().__init__(design)
        self._soc.write(MAP.MAILBOX_BASE - _STACK_BYTES, _PAINT * (_STACK_BYTES - _MAIN_FRAME))
        self._booted = self._soc.save()
        self._calls = np.zeros(len(FUNCTIONS), np.int64)

    @property
    def firmware_bytes(self) -> int:
        return self._soc.firmware.size

    def stack_bytes(self) -> int:
        """The deepest that the stack went in the latest operation."""
        return len(self._soc.read(MAP.MAILBOX_BASE - _STACK_BYTES, _STACK_BYTES).lstrip(_PAINT))

    def take_hash_calls(self) -> dict[str, int]:
        """The calls since the last time, by function."""
        calls, self._calls = self._calls, np.zeros_like(self._calls)
        return dict(zip(FUNCTIONS, calls.tolist(), strict=True))

    def _step(self, limit: int, start: bool) -> tuple[Stop, int]:
        chunks = [np.empty(0, EVENT)]
        ended = self._soc.step(limit, Probes(events=chunks), start=start)
        events = np.concatenate(chunks)
        self._calls += np.bincount(function_indices(events[events["begins"] == 1]), minlength=len(FUNCTIONS))
        return ended
