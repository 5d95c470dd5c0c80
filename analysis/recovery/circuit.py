"""Circuits of 32-bit words: what an implementation may hold while it starts on a PRF call."""

from collections.abc import Iterable, Sequence
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Words = NDArray[np.uint32]
Part = tuple[int, ...]
"""For each bit of a word, from the lowest up, its number in SK.seed, or -1 if it is no bit of the key."""


class Op(IntEnum):
    """As in native/search.h."""

    PUBLIC = 0
    KEY = 1
    CONSTANT = 2
    XOR = 3
    AND_NOT = 4
    LEFT = 5
    RIGHT = 6
    ADD = 7


_BINARY = (Op.XOR, Op.AND_NOT, Op.ADD)


class Gate(NamedTuple):
    """`a` is a gate, an input's number or a constant; `b` is a gate or the length of a shift."""

    op: Op
    a: int
    b: int = 0


class Circuit:
    """Gates in an order of evaluation. Equal gates are made once, and gate 0 is the constant 0."""

    def __init__(self) -> None:
        self.gates: list[Gate] = []
        self.secret: list[bool] = []
        self._known: dict[Gate, int] = {}
        self.gate(Op.CONSTANT, 0)

    def gate(self, op: Op, a: int, b: int = 0) -> int:
        if op in (Op.XOR, Op.ADD):
            a, b = sorted((a, b))
        if op in _BINARY and a == 0:
            return b
        if op in (Op.LEFT, Op.RIGHT) and not (a and b):
            return a
        gate = Gate(op, a, b)
        if gate not in self._known:
            self._known[gate] = len(self.gates)
            self.gates.append(gate)
            self.secret.append(op is Op.KEY or any(self.secret[each] for each in operands(gate)))
        return self._known[gate]

    def masked(self, word: int, mask: int) -> int:
        return word and self.gate(Op.AND_NOT, self.gate(Op.CONSTANT, ~mask & 0xFFFFFFFF), word)

    def rotated(self, word: int, left: int) -> int:
        if not left % 32:
            return word
        return self.gate(Op.XOR, self.gate(Op.LEFT, word, left % 32), self.gate(Op.RIGHT, word, -left % 32))


class PrfCircuit(Circuit):
    """One way to compute the start of a PRF call. Key word i is bytes 4i to 4i + 3, the first lowest.

    Attributes:
        groups: Lists of words, any two of which may follow each other in a register.
        states: Lists of pairs of words, whose distances hardware may toggle all at once.
        parts: The words of the key, each of which can be found once those before it are known.
        adds: Whether they are added to public words, rather than XORed.
    """

    name: str
    groups: list[list[int]]
    states: list[tuple[tuple[int, int], ...]]
    parts: list[Part]
    adds = False

    @property
    def words(self) -> NDArray[np.intp]:
        return np.array(sorted({word for group in self.groups for word in group}), np.intp)


def needed_for(gates: Sequence[Gate], wanted: Iterable[int]) -> tuple[list[Gate], dict[int, int]]:
    """The gates that `wanted` depend on, numbered afresh, and the new number of each."""
    needed = set(wanted)
    for index in reversed(range(len(gates))):
        if index in needed:
            needed.update(operands(gates[index]))
    numbers = {old: new for new, old in enumerate(sorted(needed))}
    kept = []
    for old in numbers:
        inputs = [numbers[each] for each in operands(gates[old])]
        kept.append(Gate(gates[old].op, *inputs, *gates[old][1 + len(inputs) :]))
    return kept, numbers


def with_part(key: int, part: Part, value: int) -> int:
    """A key is a number here, with its first byte lowest."""
    for place, bit in enumerate(part):
        if bit >= 0:
            key = key & ~(1 << bit) | (value >> place & 1) << bit
    return key


def part_of(key: int, part: Part) -> int:
    return sum((key >> bit & 1) << place for place, bit in enumerate(part) if bit >= 0)


def key_words(key: int, n: int) -> Words:
    return np.frombuffer(key.to_bytes(n, "little"), "<u4")


def depths(gates: Sequence[Gate], n_public: int, n: int, parts: Sequence[Part]) -> NDArray[np.intp]:
    """For each gate, the last of the parts that it depends on, or -1."""
    random = np.random.default_rng(0)
    public, keys = (random.integers(0, 1 << 32, (rows, 64), np.uint32) for rows in (n_public, n // 4))
    usual, found = evaluate(gates, public, keys), np.full(len(gates), -1)
    for number, part in enumerate(parts):
        change = key_words(with_part(0, part, -1), n)[:, None] & random.integers(0, 1 << 32, 64, np.uint32)
        found[(evaluate(gates, public, keys ^ change) != usual).any(axis=1)] = number
    return found


def operands(gate: Gate) -> tuple[int, ...]:
    if gate.op in _BINARY:
        return gate.a, gate.b
    return (gate.a,) if gate.op in (Op.LEFT, Op.RIGHT) else ()


def evaluate(gates: Sequence[Gate], public: Words, key: Words) -> Words:
    """(gates, calls). `public` is (words, calls); `key` is the same, or (words,) for one key."""
    words = np.empty((len(gates), public.shape[1]), np.uint32)
    for index, (op, a, b) in enumerate(gates):
        match op:
            case Op.PUBLIC:
                words[index] = public[a]
            case Op.KEY:
                words[index] = key[a]
            case Op.CONSTANT:
                words[index] = a
            case Op.XOR:
                words[index] = words[a] ^ words[b]
            case Op.AND_NOT:
                words[index] = ~words[a] & words[b]
            case Op.LEFT:
                words[index] = words[a] << np.uint32(b)
            case Op.RIGHT:
                words[index] = words[a] >> np.uint32(b)
            case Op.ADD:
                words[index] = words[a] + words[b]
    return words
