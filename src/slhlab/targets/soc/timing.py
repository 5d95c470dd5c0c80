"""Two signatures on two SoCs in lockstep, compared by the instruction in the execute stage.

R and the values that WOTS+ signs follow from the secrets, yet the signature shows them. So wherever one
appears in the first machine's RAM, it is put into the second's in the same cycle. Code that follows only
those values then runs alike in both, and whatever still parts the two follows the secret itself.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from slhlab.sim.source_lines import SourceLines
from slhlab.slhdsa import Params
from slhlab.targets.inputs import TraceInput
from slhlab.targets.signing import Signing
from slhlab.targets.soc import mailbox
from slhlab.targets.soc._native import Stop
from slhlab.targets.soc.booted import BootedSoc
from slhlab.targets.soc.machine import Probes
from slhlab.targets.soc.regmap import MAP
from slhlab.targets.timing import MASKS, PUBLIC, Comparison, Pair, Parting, TimingComparator

_CHUNK = 2048  # cycles: a published value stays in RAM for longer than this
_SK_PRF = "SK.prf"


class SocComparator(TimingComparator):
    """`span` gives an input's window, in cycles from the sign command. It is empty for the key load alone."""

    def __init__(
        self, boot: Callable[[], BootedSoc], params: Params, span: Callable[[TraceInput], range], cycles: int
    ) -> None:
        self._socs, self._params, self._span, self.cycles = (boot(), boot()), params, span, cycles
        self._booted = [soc.save() for soc in self._socs]
        self._lines = SourceLines(self._socs[0].firmware.path)

    def secret_pairs(self, first: TraceInput, second: TraceInput) -> list[Pair]:
        """One flipped bit gets past a branch that nearly every other key would part at."""
        n, noise = self._params.n, first.noise_key
        bit = (1 << noise % (8 * n)).to_bytes(n)
        other = _xor(first.sk_seed, second.sk_seed)
        return [
            Pair("SK.seed", first, second),
            Pair("SK.seed", first, _changed(first, "sk_seed", bit))
            if first.number % 2
            else Pair(_SK_PRF, first, _changed(first, "sk_prf", other)),
        ]

    def compare(self, pairs: Sequence[Pair]) -> list[Comparison]:
        return [self._compare(pair) for pair in pairs]

    def _compare(self, pair: Pair) -> Comparison:
        params, span, both = (
            self._params,
            self._span(pair.first),
            list(zip(self._socs, pair[1:], strict=True)),
        )
        for (soc, given), booted in zip(both, self._booted, strict=True):
            soc.restore(booted)
            mailbox.post(soc, mailbox.load_key(params, given.key_load))
        loading, reached = self._lockstep("key load", range(self._socs[0].patience), [])
        if not span:
            return Comparison(loading, reached)
        for soc, given in both:
            while soc.busy:
                soc.step(_CHUNK)
            mailbox.post(soc, mailbox.sign(params, given.message, given.opt_rand))
        signing, published = Signing(params, pair.first), []
        if pair.varied == _SK_PRF:
            published = [signing.randomizer]
        elif pair.varied not in (PUBLIC, MASKS) and span.stop > self._socs[0].fewest_fors_cycles(params):
            published = [signing.signed_by(layer) for layer in range(params.d)]
        partings, reached = self._lockstep("signing", span, published)
        return Comparison([*loading, *partings], reached)

    def _lockstep(self, phase: str, span: range, published: list[bytes]) -> tuple[list[Parting], bool]:
        """Run the posted command on both machines, until it ends, they part, or the span is over."""
        first, second = self._socs
        reached, known, before = False, set[tuple[int, bytes]](), np.zeros(2, np.uint32)
        for at in range(0, span.stop, _CHUNK):
            count = min(_CHUNK, span.stop - at)
            mine, theirs = (
                Probes(None if reached else np.zeros(count, np.uint16), np.zeros(count, np.uint32))
                for _ in range(2)
            )
            start = first.save() if published else None
            stop, _ = first.step(count, mine, start=not at)
            assert mine.pc is not None and theirs.pc is not None
            copies = []
            if start:
                ram = first.read(0, MAP.RAM_BYTES)
                present = {(m.start(), v) for v in published for m in re.finditer(re.escape(v), ram)}
                copies = sorted((self._written(start, count, not at, *new), *new) for new in present - known)
                known = present
            for cycle, address, value in [*copies, (count, 0, b"")]:
                if cycle > theirs.filled and (second.busy or not (at or theirs.filled)):
                    second.step(cycle - theirs.filled, theirs, start=not (at or theirs.filled))
                if (mine.pc[:cycle] != theirs.pc[:cycle]).any():
                    break
                second.write(address, value)
            if mine.toggles is not None and theirs.toggles is not None:
                reached = bool((mine.toggles != theirs.toggles)[max(0, span.start - at) :].any())
            if (parted := mine.pc != theirs.pc).any():
                i = int(parted.argmax())
                ways = [np.concatenate([before, pc])[i : i + 3] for pc in (mine.pc, theirs.pc)]
                return [Parting(phase, at + i, {"firmware": self._blame(*ways)})], reached
            if stop is Stop.DONE:
                break
            before = mine.pc[-2:]
        return [], reached

    def _written(self, start: tuple[int, bytes], count: int, starts: bool, address: int, value: bytes) -> int:
        """How many cycles after the snapshot the first machine has `value` in place."""
        soc, low, high = self._socs[0], 0, count
        end = soc.save()
        while high - low > 1:
            soc.restore(start)
            soc.step(middle := (low + high) // 2, start=starts)
            low, high = (low, middle) if soc.read(address, len(value)) == value else (middle, high)
        soc.restore(end)
        return high

    def _blame(self, one: NDArray[np.uint32], other: NDArray[np.uint32]) -> dict[str, object]:
        """From three cycles of each run, of which the last differs.

        The instruction behind a jump passes through the stage too, so a branch shows two cycles late. An
        instruction that stalls in one run alone shows at once.
        """
        branches = _is_jump(int.from_bytes(self._socs[0].read(int(one[0]), 4), "little"))
        return self._lines.at(pc := int(one[0 if branches else 1])).to_dict(pc)


def _is_jump(word: int) -> bool:
    """Whether an instruction is a branch, or jumps to a register."""
    if word & 3 == 3:
        return word & 0x7F in (0x63, 0x67)
    return word & 0xC003 == 0xC001 or word & 0xE07F == 0x8002


def _xor(one: bytes, other: bytes) -> bytes:
    return (int.from_bytes(one) ^ int.from_bytes(other)).to_bytes(len(one))


def _changed(given: TraceInput, name: str, change: bytes) -> TraceInput:
    """The same input under the same masks, but for one secret."""
    share, *masks = getattr(given.key_load, name)
    load = replace(given.key_load, **{name: (_xor(share, change), *masks)})  # type: ignore[arg-type]
    return given._replace(key_load=load, **{name: _xor(getattr(given, name), change)})  # type: ignore[arg-type]
