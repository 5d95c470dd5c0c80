"""SK.seed from an answer whose bits are sums of the seed's bits, as after half a round or none.

The attacker has a copy of the design, and tries the same fault on it with seeds and masks of their own.
"""

from functools import reduce
from operator import xor
from random import Random
from typing import NamedTuple

from slhlab.targets.faulting import Model

_CHECKS = 128  # random seeds, on which a bit of the answer must behave as a sum
_MOST_FREE_BITS = 16


class Solved(NamedTuple):
    """The answer gives `known_bits` equations on the seed. If few are missing, `seeds` joins all that fit."""

    known_bits: int
    seeds: bytes = b""


def solve_affine(answer: bytes, model: Model) -> Solved:
    n, random = len(answer), Random(0)
    checks = [random.getrandbits(8 * n) for _ in range(_CHECKS)]
    tried = [0, *(1 << bit for bit in range(8 * n)), *checks]
    answers = model([seed.to_bytes(n) for seed in tried])
    if None in answers:
        return Solved(0)
    base, *others = (int.from_bytes(each or b"") for each in answers)
    effects, linear = [each ^ base for each in others[: 8 * n]], -1
    for seed, found in zip(checks, others[8 * n :], strict=True):
        linear &= ~reduce(
            xor, (effect for bit, effect in enumerate(effects) if seed >> bit & 1), base ^ found
        )

    pivots: dict[int, tuple[int, int]] = {}  # by its top bit, a change of the answer and that of the seed

    def reduced(effect: int, seed: int) -> tuple[int, int]:
        while pivot := pivots.get(effect.bit_length()):
            effect, seed = effect ^ pivot[0], seed ^ pivot[1]
        return effect, seed

    free = []
    for bit, effect in enumerate(effects):
        left, seed = reduced(effect & linear, 1 << bit)
        if left:
            pivots[left.bit_length()] = left, seed
        else:
            free.append(seed)
    left, seed = reduced((int.from_bytes(answer) ^ base) & linear, 0)
    if left:
        return Solved(0)
    seeds = [seed] if len(free) <= _MOST_FREE_BITS else []
    for direction in free:
        seeds += [each ^ direction for each in seeds]
    return Solved(len(pivots), b"".join(each.to_bytes(n) for each in seeds))
