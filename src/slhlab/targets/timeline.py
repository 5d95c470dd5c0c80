"""What a target does at each cycle of a window: the phase of signing, the hash call, the round, the line."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from slhlab.sim.registers import Register
from slhlab.slhdsa.hashes import FORS_TYPES, Address, AddressType

# What FIPS 205 calls the last three words of each type of address. FORS key pairs follow the message.
_WORDS = {
    AddressType.WOTS_PRF: ("keypair", "chain", None),
    AddressType.WOTS_HASH: ("keypair", "chain", "hash"),
    AddressType.WOTS_PK: ("keypair", None, None),
    AddressType.TREE: (None, "height", "index"),
    AddressType.FORS_PRF: (None, None, "index"),
    AddressType.FORS_TREE: (None, "height", "index"),
    AddressType.FORS_ROOTS: (None, None, None),
}


class Phase(NamedTuple):
    name: str
    start: int
    stop: int


def describe_address(address: Address, follows: int = 0) -> dict[str, int | str]:
    """The parts of an address that are the same in every signature."""
    words = zip(_WORDS[AddressType(address.type)], address[3:], strict=True)
    numbers = [(k, "by the message" if follows and k in ("keypair", "index") else v) for k, v in words]
    layer = {} if address.type in FORS_TYPES else {"layer": address.layer}
    return {"type": AddressType(address.type).name, **layer, **{k: v for k, v in numbers if k}}


@dataclass(frozen=True, slots=True)
class HashCall:
    """One call of a FIPS 205 hash function.

    Attributes:
        function: Its name, such as "PRF" or "F".
        address: Its ADRS, with fields such as `layer` and `type`.
        start, stop: Its samples, from `start` up to `stop`. A call that is under way at an edge of the window
            reaches beyond it, and `stop` is then the window's end.
    """

    function: str
    """PRF_msg, H_msg, PRF, F, H or T."""
    address: Address | None
    start: int
    stop: int
    follows: int = 0
    """The bits of the address's index, or key pair, that are XORed with the one which the message selects."""


class Timeline:
    """Cycles count from the window's start. This class knows nothing of them; a subclass adds what it can.

    Attributes:
        start: The cycles of signing before the window A:B or first-chains. Where they vary, those of one run.
    """

    def __init__(self, n_cycles: int, key_load_cycles: int = 0, start: int = 0) -> None:
        self.n_cycles, self._key_load_cycles, self.start = n_cycles, key_load_cycles, start

    @cached_property
    def calls(self) -> list[HashCall]:
        return []

    def instruction(self, cycle: int, writing: Register | None = None) -> dict[str, Any] | None:
        """The firmware's place at a cycle; or that of the instruction which then writes a register."""
        return None

    def keccak_rounds(self, cycles: Sequence[int]) -> dict[int, int]:
        """For those of `cycles` that belong to a Keccak round, its number, from 1 to 24."""
        return {}

    def locate(self, cycles: Sequence[int]) -> list[dict[str, Any]]:
        """All that is known of each cycle, as keys for a leak in result.json."""
        rounds, places = self.keccak_rounds(cycles), []
        for cycle in cycles:
            call, firmware = self.latest_call(cycle), self.instruction(cycle)
            operation = call and {
                "function": call.function,
                "address": call.address and describe_address(call.address, call.follows),
                "keccak_round": rounds.get(cycle),
                "under_way": cycle < call.stop,
            }
            place = {"phase": self.phase_at(cycle), "operation": operation, "firmware": firmware}
            places.append(place if firmware else {})
        return places

    @cached_property
    def phases(self) -> list[Phase]:
        """Each phase lasts from its first hash call to the next phase."""
        loading = self._key_load_cycles
        starts = [("Key load", 0)] if loading else []
        for call in self.calls:
            name = _phase(call)
            if not starts or starts[-1][0] != name:
                starts.append((name, max(0, call.start)))
        stops = [start for _, start in starts[1:]] + [self.n_cycles]
        return [
            Phase(name, start, loading if name == "Key load" else stop)
            for (name, start), stop in zip(starts, stops, strict=False)
        ]

    def phase_at(self, cycle: int) -> str | None:
        return next((phase.name for phase in self.phases if phase.start <= cycle < phase.stop), None)

    def latest_call(self, cycle: int) -> HashCall | None:
        """The call that is under way at this cycle, or else the last one before it."""
        found = bisect_right(self.calls, cycle, key=lambda call: call.start)
        return self.calls[found - 1] if found else None


def _phase(call: HashCall) -> str:
    if call.address is None:
        return call.function
    return "FORS" if call.address.type in FORS_TYPES else f"Layer {call.address.layer}"
