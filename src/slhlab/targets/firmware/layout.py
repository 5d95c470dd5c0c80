"""Lines traces up: each is cut at its hash calls, and each piece goes into a slot of a fixed length.

A piece's head is kept at the start of its slot, as far as all surveyed runs take the same way. The rest is
kept at the slot's end, where the hash function lies. Between the two are zeros; or, if the piece is longer
than any that was surveyed, one sample that adds up the excess. So no toggle is dropped.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from slhlab.slhdsa.hashes import FORS_TYPES, Address, AddressType
from slhlab.targets.firmware.tracer import Call, Run
from slhlab.targets.timeline import HashCall

Value = TypeVar("Value", bound=np.generic)
Key = tuple[float, bool, int]
"""Names a call alike in all traces: the PRF calls before it, whether it is one, and the others since."""

_LAST: Key = (np.inf, False, 0)  # the piece after the last call


def keyed(run: Run) -> Iterator[tuple[Key, Call, Call]]:
    """Each call, and the one before it."""
    prfs, others, before = 0, 0, Call("", None, run.sign_at, run.sign_at)
    for call in run.calls:
        is_prf = call.function == "PRF"
        yield (prfs, is_prf, 0 if is_prf else others), call, before
        prfs, others, before = prfs + is_prf, 0 if is_prf else others + 1, call


def _shared(one: NDArray[Any], other: NDArray[Any]) -> int:
    """For how long two arrays start alike."""
    count = min(len(one), len(other))
    differ = one[:count] != other[:count]
    return int(differ.argmax()) if differ.any() else count


@dataclass
class _Slot:
    pcs: NDArray[np.uint32]
    """Of the longest piece."""
    least: int
    head: int
    start: int = 0
    stop: int = 0

    def add(self, pcs: NDArray[np.uint32]) -> None:
        self.least, self.head = min(self.least, len(pcs)), min(self.head, _shared(self.pcs, pcs))
        if len(pcs) > len(self.pcs):
            self.pcs = pcs.copy()


class _Known:
    """What all surveyed runs agree on about one call."""

    def __init__(self, call: Call, before: Call, run: Run) -> None:
        self.function, self.first_end = call.function, call.end
        self.gap, self.stores = call.end - before.end, 0
        self.length, self.tail = call.end - before.settled, call.settled - call.end
        self._places: list[tuple[Address, int] | None] = []
        self.window = range(run.begin, run.end)

    def add(self, call: Call, run: Run) -> None:
        same = call.address and call.function == self.function
        self._places.append(
            (call.address, run.expected.selected(call.address)) if same and call.address else None
        )

    def address(self) -> tuple[Address | None, int]:
        """The address where the message selects 0, and the bits that follow what it selects."""
        if not (places := [each for each in self._places if each]) or None in self._places:
            return None, 0
        first, _ = places[0]
        name = "position" if first.type in (*FORS_TYPES, AddressType.TREE) else "keypair"
        follows = 0
        for address, _ in places:
            follows |= getattr(address, name) ^ getattr(first, name)
        plain = {
            address._replace(**{"tree": 0, "keypair": 0, name: getattr(address, name) ^ selected & follows})
            for address, selected in places
        }
        return (plain.pop(), follows) if len(plain) == 1 else (None, 0)


class Layout:
    """Made by adding surveyed runs, and then `finish`. Without `cut`, cycles stay as they are."""

    def __init__(self, cut: bool) -> None:
        self._cut = cut
        self._slots: dict[Key, _Slot] = {}
        self.known: dict[Key, _Known] = {}
        self.n_samples = 0

    def add(self, run: Run, pcs: NDArray[np.uint32]) -> None:
        for key, call, before in keyed(run):
            if call.end > run.begin and before.settled < run.end:
                known = self.known.setdefault(key, _Known(call, before, run))
                known.add(call, run)
        for key, start, stop in self._pieces(run, lambda _: True):
            if key not in self._slots:
                self._slots[key] = _Slot(pcs[start:stop].copy(), stop - start, stop - start)
            self._slots[key].add(pcs[start:stop])

    def finish(self) -> None:
        for key in sorted(self._slots):
            slot = self._slots[key]
            # Later traces may be longer than any so far, and get as much room again as these have varied by.
            slot.start, slot.stop = self.n_samples, self.n_samples + 2 * len(slot.pcs) - slot.least
            slot.head = min(slot.head, slot.least)
            self.n_samples = slot.stop

    def _pieces(self, run: Run, has_slot: Callable[[Key], bool]) -> Iterator[tuple[Key, int, int]]:
        start = 0
        for key, call, _ in keyed(run) if self._cut else ():
            if run.begin < call.end < run.end and has_slot(key):
                yield key, start, (start := call.end - run.begin)
        yield _LAST, start, run.end - run.begin

    def lay(self, run: Run, values: NDArray[Value], out: NDArray[Value], fold: Callable[[Any], Any]) -> int:
        """Put the window's `values` into `out`, which holds zeros. Returns how many were folded."""
        pieces = self._pieces(run, self._slots.__contains__)
        return sum(self._put(self._slots[key], values[start:stop], out, fold) for key, start, stop in pieces)

    @staticmethod
    def _put(slot: _Slot, piece: NDArray[Value], out: NDArray[Value], fold: Callable[[Any], Any]) -> int:
        room = slot.stop - slot.start
        head = min(slot.head, len(piece), room - 1)
        excess = max(0, len(piece) - room)
        out[slot.start : slot.start + head] = piece[:head]
        out[slot.stop - (len(piece) - head - excess) : slot.stop] = piece[head + excess :]
        if excess:
            out[slot.start + head] = fold(piece[head : head + excess + 1])
        return excess

    def program_counters(self) -> NDArray[np.uint32]:
        """Of the longest piece in each slot, and 0 in the gaps."""
        pcs = np.zeros(self.n_samples, np.uint32)
        for slot in self._slots.values():
            self._put(slot, slot.pcs, pcs, max)
        return pcs

    def spans(self) -> list[range]:
        return [range(slot.start, slot.stop) for slot in self._slots.values()]

    def calls(self) -> list[HashCall]:
        """All calls of a function get the length of its shortest, so that they line up with each other."""
        every, found = self.known.values(), []
        lengths = {each.function: each for each in sorted(every, key=lambda each: -each.length)}
        for key in sorted(self.known):
            known, shortest = self.known[key], lengths[self.known[key].function]
            if key in self._slots:
                end = self._slots[key].stop
            elif self._cut:
                end = self.n_samples + known.first_end - known.window.stop
            else:
                end = known.first_end - known.window.start
            address, follows = known.address()
            stop = min(self.n_samples, end + shortest.tail)
            found.append(HashCall(known.function, address, end - shortest.length, stop, follows))
        return sorted(found, key=lambda call: call.start)
