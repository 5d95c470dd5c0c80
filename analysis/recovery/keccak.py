"""The first rounds of SHAKE256(PK.seed || ADRS || SK.seed), as three kinds of software compute them."""

from collections.abc import Iterable, Sequence
from functools import reduce
from itertools import combinations, pairwise

import numpy as np
from numpy.typing import NDArray

from slhlab.analysis.recovery.circuit import Circuit, Op, Part, PrfCircuit, Words, evaluate

Lane = tuple[int, int]
"""The gates of a lane's two words."""

STATE_WORDS = 50
RATE = 136
ROUNDS = 24

# The tree's address varies one column of the state. Theta shows the key's lanes against it in this order.
_LANE_ORDER = {16: (0, 1), 24: (2, 0, 1), 32: (2, 0, 3, 1)}


def _rotations() -> list[int]:
    """FIPS 202, Algorithm 2."""
    offsets, x, y = [0] * 25, 1, 0
    for t in range(24):
        offsets[x + 5 * y] = (t + 1) * (t + 2) // 2 % 64
        x, y = y, (2 * x + 3 * y) % 5
    return offsets


def _round_constants() -> list[int]:
    """FIPS 202, Algorithms 5 and 6."""
    constants, register = [0] * ROUNDS, 1
    for step in range(7 * ROUNDS):
        constants[step // 7] |= (register & 1) << (2 ** (step % 7) - 1)
        register = register << 1 ^ (0x171 if register & 0x80 else 0)
    return constants


_RHO, _IOTA = _rotations(), _round_constants()


class _Keccak(Circuit):
    """A lane is its low and its high word."""

    def constant(self, value: int) -> Lane:
        return self.gate(Op.CONSTANT, value & 0xFFFFFFFF), self.gate(Op.CONSTANT, value >> 32)

    def xor(self, a: Lane, b: Lane) -> Lane:
        return self.gate(Op.XOR, a[0], b[0]), self.gate(Op.XOR, a[1], b[1])

    def rotate(self, lane: Lane, bits: int) -> Lane:
        low, high = lane[::-1] if bits >= 32 else lane
        if not (bits := bits % 32):
            return low, high
        left = self.gate(Op.LEFT, low, bits), self.gate(Op.LEFT, high, bits)
        return self.xor(left, (self.gate(Op.RIGHT, high, 32 - bits), self.gate(Op.RIGHT, low, 32 - bits)))

    def linear(self, state: Sequence[Lane]) -> list[Lane]:
        """Theta, rho and pi."""
        parity = [reduce(self.xor, state[x::5]) for x in range(5)]
        effect = [self.xor(parity[x - 1], self.rotate(parity[(x + 1) % 5], 1)) for x in range(5)]
        moved = {
            (i // 5, (2 * i + 3 * (i // 5)) % 5): self.rotate(self.xor(lane, effect[i % 5]), _RHO[i])
            for i, lane in enumerate(state)
        }
        return [moved[x, y] for y in range(5) for x in range(5)]

    def round(self, state: Sequence[Lane], number: int) -> list[Lane]:
        moved, out = self.linear(state), []
        for row in (moved[at : at + 5] for at in range(0, 25, 5)):
            for x in range(5):
                b, c = row[(x + 1) % 5], row[(x + 2) % 5]
                product = self.gate(Op.AND_NOT, b[0], c[0]), self.gate(Op.AND_NOT, b[1], c[1])
                out.append(self.xor(row[x], product))
        out[0] = self.xor(out[0], self.constant(_IOTA[number]))
        return out

    def partial_parities(self, state: Sequence[Lane]) -> None:
        """A compiler may sum a column in any order."""
        for x in range(5):
            for size in (2, 3, 4):
                for lanes in combinations(state[x::5], size):
                    reduce(self.xor, lanes)


class KeccakPrf(_Keccak, PrfCircuit):
    """The public inputs are the words of PK.seed and ADRS, and then the state that the call overwrites."""

    name = "Keccak on 32-bit words or whole states"

    def __init__(self, n: int) -> None:
        super().__init__()
        n_public = n // 4 + 8
        block = [self.gate(Op.PUBLIC, i) for i in range(n_public)]
        block += [self.gate(Op.KEY, i) for i in range(n // 4)]
        block += [self.gate(Op.CONSTANT, 0x1F)]
        block += [0] * (STATE_WORDS - len(block))
        block[RATE // 4 - 1] = self.gate(Op.CONSTANT, 0x80 << 24)
        state = [self.load(lane) for lane in _lanes(block)]
        self._block, self._starts = state, (0, n // 8, n // 8 + 4, n // 4 + 4, 25)
        self.partial_parities(state)
        self.first = self.round(state, 0)
        self.groups = [list(range(len(self.gates)))]
        self.parts = [
            part for lane in _LANE_ORDER[n] for part in self.split(range(64 * lane, 64 * lane + 64))
        ]
        earlier = [self.gate(Op.PUBLIC, n_public + i) for i in range(STATE_WORDS)]
        states = [earlier, _words(state), _words(self.first), _words(self.round(self.first, 1))]
        self.states = [tuple(zip(a, b, strict=True)) for a, b in pairwise(states)]
        self.states += [tuple((word, 0) for word in each) for each in states]

    def block_parts(self) -> list[list[Lane]]:
        """Four states that add up to the block: PK.seed, ADRS, SK.seed and the padding."""
        return [
            [lane if start <= at < stop else (0, 0) for at, lane in enumerate(self._block)]
            for start, stop in pairwise(self._starts)
        ]

    def load(self, lane: Lane) -> Lane:
        return lane

    def split(self, bits: range) -> tuple[Part, Part]:
        return tuple(bits[:32]), tuple(bits[32:])


class InterleavedPrf(KeccakPrf):
    """A lane is a word of its even bits and one of its odd bits, so that it turns by 32-bit rotations."""

    name = "bit-interleaved Keccak"

    def __init__(self, n: int) -> None:
        self._steps: set[int] = set()
        super().__init__(n)
        self.groups, self.states = [[word for word in self.groups[0] if word not in self._steps]], []

    def load(self, lane: Lane) -> Lane:
        """Software has many ways to do this, so the words along this one are left out."""
        before, halves = len(self.gates), []
        for odd in (0, 1):
            words = [self.masked(self.gate(Op.RIGHT, word, odd), 0x55555555) for word in lane]
            for shift, mask in ((1, 0x33333333), (2, 0x0F0F0F0F), (4, 0x00FF00FF), (8, 0xFFFF)):
                words = [
                    self.masked(self.gate(Op.XOR, w, self.gate(Op.RIGHT, w, shift)), mask) for w in words
                ]
            halves.append(self.gate(Op.XOR, words[0], self.gate(Op.LEFT, words[1], 16)))
        self._steps |= set(range(before, len(self.gates))) - set(halves)
        return halves[0], halves[1]

    def split(self, bits: range) -> tuple[Part, Part]:
        return tuple(bits[::2]), tuple(bits[1::2])

    def constant(self, value: int) -> Lane:
        even, odd = (sum((value >> bit & 1) << bit // 2 for bit in part) for part in self.split(range(64)))
        return super().constant(even | odd << 32)

    def rotate(self, lane: Lane, bits: int) -> Lane:
        even, odd = lane[::-1] if bits % 2 else lane
        return self.rotated(even, (bits + 1) // 2), self.rotated(odd, bits // 2)


class BytewisePrf(KeccakPrf):
    """A byte follows the one below it in its lane, or the same byte of any other word."""

    name = "Keccak on bytes"

    def __init__(self, n: int) -> None:
        super().__init__(n)
        whole = [word for word in self.groups[0] if self.gates[word].op not in (Op.LEFT, Op.RIGHT)]
        columns = [[self.masked(self.gate(Op.RIGHT, w, 8 * i), 0xFF) for w in whole] for i in range(4)]
        self.groups, self.states = [*columns, *map(list, zip(*columns, strict=True))], []
        self.parts = [part[at : at + 8] for part in self.parts for at in range(0, 32, 8)]
        self.groups += [[columns[3][i], columns[0][i + 1]] for i in range(len(whole) - 1)]


def _lanes(words: Sequence[int]) -> list[Lane]:
    return list(zip(words[::2], words[1::2], strict=True))


def _words(lanes: Iterable[Lane]) -> list[int]:
    return [word for lane in lanes for word in lane]


def permute(states: Words) -> Words:
    """Keccak-f[1600] of each column of (50, calls)."""
    for number in range(ROUNDS):
        circuit = _Keccak()
        out = circuit.round(_lanes([circuit.gate(Op.PUBLIC, i) for i in range(STATE_WORDS)]), number)
        states = evaluate(circuit.gates, states, states[:0])[_words(out)]
    return states


def shake_states(texts: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """The whole state of SHAKE256 when it has absorbed each row and starts to give output."""
    count, length = texts.shape
    padded = np.zeros((count, (length // RATE + 1) * RATE), np.uint8)
    padded[:, :length] = texts
    padded[:, length] = 0x1F
    padded[:, -1] ^= 0x80
    states = np.zeros((STATE_WORDS, count), np.uint32)
    for start in range(0, padded.shape[1], RATE):
        states[: RATE // 4] ^= padded[:, start : start + RATE].copy().view("<u4").T
        states = permute(states)
    return np.ascontiguousarray(states.T, "<u4").view(np.uint8)
