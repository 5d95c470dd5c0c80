"""The terms that a sample may be a sum of.

A register that goes from one word to another toggles their Hamming distance. So there are three kinds of
term: the distance between two words of the first rounds, between one such word and a constant (a
pointer, say), and between two whole states.
"""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from slhlab.analysis.recovery import _search
from slhlab.analysis.recovery.calls import Calls, to_words
from slhlab.analysis.recovery.circuit import PrfCircuit, evaluate

_MARGIN = 3.0  # nats on top of what naming a term takes, so that chance rarely pays for one

Floats = NDArray[np.float32]


class Term(NamedTuple):
    """The summed distances between `pairs` of gates or, with a `constant`, from the first gate to that."""

    pairs: tuple[tuple[int, int], ...]
    constant: int | None = None


def standardized(rows: NDArray[np.generic]) -> Floats:
    """Centred rows of length 1. A constant row becomes zero."""
    values = rows.astype(np.float32)
    values -= values.mean(axis=1, keepdims=True)
    lengths = np.sqrt(np.einsum("ij,ij->i", values, values))
    values /= np.where(lengths > 1e-3, lengths, np.inf)[:, None]
    return values


class Dictionary:
    """Every term that a sample may hold, evaluated on the profiling calls."""

    def __init__(self, circuit: PrfCircuit, calls: Calls, keys: NDArray[np.uint8]) -> None:
        self.circuit, self.held = circuit, circuit.words
        public, wrong = calls.public_words(), np.random.default_rng(0).integers(0, 256, keys.shape, np.uint8)
        self.words = evaluate(circuit.gates, public, to_words(keys))
        self._other_words = evaluate(circuit.gates, public, to_words(wrong))
        self.secret = self.held[np.array(circuit.secret)[self.held]]
        self.states = [Term(pairs) for pairs in circuit.states]
        self._n_pairs = sum(len(group) ** 2 / 2 for group in circuit.groups)
        # For each bit, the log odds that a constant has it set. Pointers have much in common.
        self._one_odds = np.zeros(32)

    def column(self, term: Term, wrong_keys: bool = False) -> NDArray[np.float64]:
        words = self._other_words if wrong_keys else self.words
        if term.constant is None:
            first, second = np.array(term.pairs).T
            distances = _search.distances(words, first, second)
        else:
            word = words[term.pairs[0][0]]
            distances = _search.distances([word, np.full_like(word, term.constant)], [0], [1])
        total: NDArray[np.float64] = distances.sum(axis=0, dtype=np.float64)
        return total

    def distinct_pairs(self) -> NDArray[np.intp]:
        """(pairs, 2). Of those that have the same distance in every call, such as rotations, the first."""
        groups = [np.unique(group) for group in self.circuit.groups]
        pairs = np.vstack([group[np.transpose(np.triu_indices(len(group), 1))] for group in groups])
        some = self.words[:, np.random.default_rng(0).permutation(self.words.shape[1])[:48]]
        prints = _search.distances(some, *pairs.T)
        _, first = np.unique(prints.view(f"V{prints.shape[1]}"), return_index=True)
        first.sort()
        return np.asarray(pairs[first[np.ptp(prints[first], axis=1) > 0]])

    def bits(self, gates: NDArray[np.intp] | list[int]) -> Floats:
        """(32 * gates, calls), standardized."""
        shifts = np.arange(32, dtype=np.uint32)[:, None]
        return standardized((self.words[gates][:, None, :] >> shifts & 1).reshape(-1, self.words.shape[1]))

    def nearest_constant(self, gate: int, residual: NDArray[Any]) -> Term:
        """The constant whose distance from a word best explains `residual`."""
        z = self.bits([gate]) @ standardized(residual[None])[0] * math.sqrt(len(residual))
        strength = math.sqrt(max(float(z @ z) / max(1, np.count_nonzero(z)) - 1, 0.25))
        # The word may be held inverted, which turns every sign.
        options = [self._one_odds - 2 * sign * strength * z for sign in (1, -1)]
        odds = max(options, key=lambda each: np.abs(each).sum())
        return Term(((gate, 0),), sum(1 << bit for bit in range(32) if odds[bit] > 0 and z[bit]))

    def cost(self, term: Term) -> float:
        """What naming a term takes, in nats."""
        if len(term.pairs) > 1:
            return 2 * _MARGIN
        if term.constant is None:
            return _MARGIN + math.log(self._n_pairs)
        varying, ones = self._bit_use(term)
        surprise = np.logaddexp(0, np.where(ones, -self._one_odds, self._one_odds))
        return _MARGIN + math.log(2 * len(self.held)) + float(surprise @ varying)

    def learn_constants(self, terms: Iterable[tuple[Term, float]]) -> None:
        counts = np.ones((2, 32))
        for term, weight in terms:
            if term.constant is not None:
                varying, ones = self._bit_use(term)
                counts += varying * np.array([ones == (weight < 0), ones != (weight < 0)])
        self._one_odds = np.log(counts[1] / counts[0])

    def _bit_use(self, term: Term) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
        word = self.words[term.pairs[0][0]]
        varying = np.bitwise_or.reduce(word ^ word[0])
        masks = np.array([varying, term.constant], np.int64)[:, None] >> np.arange(32) & 1 == 1
        return masks[0], masks[1]
