"""The first rounds of SHA-256(PK.seed || padding || ADRSc || SK.seed), the PRF of every SHA2 set."""

from functools import reduce
from itertools import combinations, pairwise

import numpy as np
from numpy.typing import NDArray

from slhlab.analysis.recovery.circuit import Circuit, Op, PrfCircuit, Words
from slhlab.slhdsa._sha256 import CONSTANTS, seed_states, words_of
from slhlab.slhdsa.hashes import COMPRESSED

_KEY_AT = len(COMPRESSED)


class _Sha256(Circuit):
    """With `any_order`, it also makes the partial results of other orders and formulas."""

    any_order = False

    def fold(self, op: Op, *words: int) -> int:
        sizes = range(2, len(words)) if self.any_order else ()
        chosen = [*(some for size in sizes for some in combinations(words, size)), words]
        return [reduce(lambda a, b: self.gate(op, a, b), some) for some in chosen][-1]

    def sigma(self, word: int, *turns: int, shift: int = 0) -> int:
        last = [self.gate(Op.RIGHT, word, shift)] if shift else []
        return self.fold(Op.XOR, *(self.rotated(word, -turn) for turn in turns), *last)

    def both(self, a: int, b: int) -> int:
        return self.gate(Op.AND_NOT, self.gate(Op.XOR, a, b), b)

    def extend(self, w: list[int]) -> None:
        low, high = self.sigma(w[-15], 7, 18, shift=3), self.sigma(w[-2], 17, 19, shift=10)
        w.append(self.fold(Op.ADD, w[-16], low, w[-7], high))

    def round(self, state: list[int], word: int, number: int) -> list[int]:
        a, b, c, d, e, f, g, h = state
        choice = self.gate(Op.XOR, g, self.both(e, self.gate(Op.XOR, f, g)))
        majority = self.gate(Op.XOR, b, self.both(self.gate(Op.XOR, a, b), self.gate(Op.XOR, b, c)))
        if self.any_order:
            self.both(e, f), self.gate(Op.AND_NOT, e, g), self.both(a, self.gate(Op.XOR, b, c))
            self.fold(Op.XOR, self.both(a, b), self.both(a, c), self.both(b, c))
        constant = self.gate(Op.CONSTANT, CONSTANTS[number])
        first = self.fold(Op.ADD, h, word, constant, choice, self.sigma(e, 6, 11, 25))
        new = self.fold(Op.ADD, first, self.sigma(a, 2, 13, 22), majority)
        return [new, a, b, c, self.gate(Op.ADD, d, first), e, f, g]


class Sha2Prf(_Sha256, PrfCircuit):
    """The public inputs are those of `public_words`."""

    name, adds = "SHA-256 on 32-bit words or whole states", True

    def __init__(self, n: int) -> None:
        super().__init__()
        first, last = _KEY_AT // 4, (_KEY_AT + n) // 4
        keys = [self.gate(Op.KEY, i) for i in range(n // 4)]
        octets = [self.masked(self.gate(Op.RIGHT, key, 8 * i), 0xFF) for key in keys for i in range(4)]
        w = [self.gate(Op.PUBLIC, 8 + i) for i in range(first + 1)] + [0] * (14 - first)
        w.append(self.gate(Op.CONSTANT, 8 * (64 + _KEY_AT + n)))
        for at, octet in enumerate([*octets, self.gate(Op.CONSTANT, 0x80)], _KEY_AT):
            w[at // 4] = self.gate(Op.XOR, w[at // 4], self.gate(Op.LEFT, octet, 24 - 8 * (at % 4)))
        self.groups = [[0, *keys, *octets, *w]]
        for _ in range(last + 3):
            self.extend(w)
        states, earlier = [[self.gate(Op.PUBLIC, i) for i in range(8)]], list[int]()
        for number in range(last + 3):
            before, self.any_order = len(self.gates), first - 1 <= number <= last + 1
            states.append(self.round(states[-1], w[number], number))
            made = list(range(before, len(self.gates)))
            if self.any_order:
                self.groups.append([0, *w[number - 1 : number + 1], *states[-3], *earlier, *made])
            earlier = made
        self.last, self.schedule = states[-1], w
        self.states = [tuple(zip(a, b, strict=True)) for a, b in pairwise(states)]
        self.states += [tuple(pairwise(w[i : i + 17])) for i in range(last + 3)]
        self.states += [tuple((word, 0) for word in each) for each in states[first:]]
        self.parts = [
            tuple(
                8 * (at - _KEY_AT) + bit if _KEY_AT <= at < _KEY_AT + n else -1
                for at in reversed(range(4 * number, 4 * number + 4))
                for bit in range(8)
            )
            for number in range(first, last + 1)
        ]


def public_words(seeds: NDArray[np.uint8], addresses: NDArray[np.uint8]) -> Words:
    """(14, calls): the state after the block of PK.seed, and the compressed address."""
    return np.vstack([seed_states(seeds), words_of(np.pad(addresses[:, COMPRESSED], ((0, 0), (0, 2))))])
