"""Templates for a design whose registers can be watched: they are read off its flip-flops, and not guessed.

Each flip-flop is looked up among the bits of the PRF's first rounds, by what it holds in a few traces with
known keys. That says which two values it goes between in each cycle, however the design orders its bits
and its steps. A share under a fresh mask is none of those values.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from slhlab.analysis.recovery import _search
from slhlab.analysis.recovery.calls import Calls, to_words
from slhlab.analysis.recovery.circuit import Op, PrfCircuit, Words, evaluate, needed_for
from slhlab.analysis.recovery.dictionary import standardized
from slhlab.analysis.recovery.keccak import KeccakPrf
from slhlab.analysis.recovery.profiling import stepwise
from slhlab.analysis.recovery.shares import add_shares, chi_terms
from slhlab.analysis.recovery.template import Template
from slhlab.targets.bit_histories import Changes, Histories, histories, upright

_MOST_TERMS = 12_000  # of all cycles. Only a design that shifts its whole state in each cycle has as many
_CANDIDATES = 12  # cycles, for a sample that may mix several
_COST = 12.0  # nats, for naming a cycle
_MOST_UNKNOWN = 16_000  # more than the nine products of three shares for each bit of the state
_ALL = 0xFFFFFFFF

Pairs = list[tuple[int, int]]


@dataclass(frozen=True)
class Held:
    """For each cycle whose toggles follow the key, the pairs of gates whose distances add up to them."""

    circuit: PrfCircuit
    cycles: dict[int, Pairs]

    def template(self, calls: Calls, keys: NDArray[np.uint8], noise: float, exact: bool) -> Template | None:
        """Fit the samples of calls with known keys. If `exact`, sample i counts the toggles of cycle i."""
        if not self.cycles:
            return None
        words, cycles = evaluate(self.circuit.gates, calls.public_words(), to_words(keys)), [*self.cycles]
        sums = np.array([_search.distances(words, *np.transpose(own)).sum(0) for own in self.cycles.values()])
        sums, samples = sums.astype(np.float64), calls.samples.T.astype(np.float64)
        if exact:
            fits = {cycle: {row: 1.0} for row, cycle in enumerate(cycles) if cycle < len(samples)}
        else:
            fits = _regress(sums, samples)
        if not fits:
            return None
        explained = np.array([np.dot([*fit.values()], sums[[*fit]]) for fit in fits.values()])
        residuals = samples[[*fits]] - explained
        rows = [
            (point, *pair, weight)
            for point, fit in enumerate(fits.values())
            for row, weight in fit.items()
            for pair in self.cycles[cycles[row]]
        ]
        gates, numbers = needed_for(self.circuit.gates, (gate for row in rows for gate in row[1:3]))
        variances = residuals.var(axis=1)
        return Template(
            calls.n,
            gates,
            np.array([*fits], np.intp),
            np.array([(point, numbers[a], numbers[b]) for point, a, b, _ in rows], np.uint32),
            np.array([row[3] for row in rows]),
            residuals.mean(axis=1),
            explained.var(axis=1),
            np.maximum(variances - noise**2, noise**2 * np.sqrt(2 / len(calls))),
            variances * [1 if exact else 1 + len(fit) for fit in fits.values()] / len(calls),
            f"{'SHA-256' if calls.is_sha2 else 'Keccak'} as the design's registers hold it",
            self.circuit.parts if self.circuit.adds else (),
            of_registers=True,
        )


def _regress(sums: NDArray[np.float64], samples: NDArray[np.float64]) -> dict[int, dict[int, float]]:
    """For each sample that follows some of the sums, the weight of each."""
    fits, count = {}, sums.shape[1]
    for sample, scores in enumerate(np.abs(standardized(samples) @ standardized(sums).T)):
        if count * scores.max() ** 2 > 2 * _COST:
            near = np.argsort(scores)[-_CANDIDATES:]
            covariance = np.cov(np.vstack([sums[near], samples[sample]]))
            if chosen := stepwise(covariance, np.full(len(near), _COST), count, []):
                weights = np.linalg.solve(covariance[np.ix_(chosen, chosen)], covariance[chosen, -1])
                fits[sample] = dict(zip(near[chosen].tolist(), weights.tolist(), strict=True))
    return fits


def _bit_histories(words: Words) -> Histories:
    """That of bit b of gate g is number 32g + b."""
    return histories(np.ascontiguousarray(words.T, "<u4").view(np.uint8))


class _Bits:
    """The bits of a circuit, by their histories."""

    def __init__(self, circuit: PrfCircuit, public: Words, key: Words) -> None:
        self._circuit = circuit
        self._histories = _bit_histories(evaluate(circuit.gates, public, key))
        others = _bit_histories(evaluate(circuit.gates, public, np.roll(key, 1, axis=1)))
        self._by_key = self._histories ^ others
        whole = np.repeat([gate.op not in (Op.LEFT, Op.RIGHT) for gate in circuit.gates], 32)
        self._alike: dict[int, list[int]] = defaultdict(list, {0: [0]})
        for bit, history in enumerate(upright(self._histories).tolist()):
            if history and whole[bit]:
                self._alike[history].append(bit)
        self._known = np.array([*self._alike], np.uint64)
        self._secret = np.unique(upright(self._histories[self._by_key != 0]))

    def unknown(self, found: Changes) -> Histories:
        """The earliest values that are no bit of the circuit."""
        held = upright(found.after)
        return np.asarray(np.unique(held[~np.isin(held, self._known)][:_MOST_UNKNOWN]))

    def toggles(self, found: Changes) -> Iterable[tuple[int, Histories, Histories]]:
        """Each cycle that moves a secret, with the two known values of each flip-flop that changes in it."""
        before, after = found.before, found.after
        known = np.isin(upright(before), self._known) & np.isin(upright(after), self._known)
        # One share that overwrites the other toggles a plain value, although neither is one.
        before, after = np.where(known, before, 0), np.where(known, after, before ^ after)
        known = np.isin(upright(after), self._known) & (before != ~after)
        cycle, before, after = found.cycle[known], before[known], after[known]
        secret = np.isin(upright(before), self._secret) | np.isin(upright(after), self._secret)
        for each in np.unique(cycle[secret]).tolist():
            own = slice(*np.searchsorted(cycle, [each, each + 1]))
            yield each, before[own], after[own]

    def pairs(self, before: Histories, after: Histories) -> Pairs:
        """Those whose distances count these toggles; or none, if the key does not change the count."""
        # A bit lies in several words. The word with most bits in this cycle is the likeliest to be held.
        ends = upright(np.concatenate([before, after])).tolist()
        votes = Counter(bit // 32 for history in set(ends) for bit in self._alike[history])
        best = {each: max(self._alike[each], key=lambda bit: votes[bit // 32]) for each in set(ends)}
        second, first = np.sort(np.reshape([best[each] for each in ends], (2, -1)), axis=0)
        if not (self._by_key[first] ^ self._by_key[second]).any():
            return []
        inverted = self._histories[first] ^ self._histories[second] != before ^ after
        masks: dict[tuple[int, int, int, bool], list[int]] = defaultdict(lambda: [0])
        for a, b, inverse in zip(first.tolist(), second.tolist(), inverted.tolist(), strict=True):
            layers, bit = masks[a // 32, b // 32, b and (a - b) % 32, inverse], 1 << a % 32
            if layers[-1] & bit:  # a second flip-flop with the same values, as in a duplicated design
                layers.append(0)
            layers[next(i for i, mask in enumerate(layers) if not mask & bit)] |= bit
        return [self._pair(*words, mask) for words, layers in masks.items() for mask in layers]

    def _pair(self, a: int, b: int, turn: int, inverse: bool, mask: int) -> tuple[int, int]:
        circuit = self._circuit
        b = circuit.rotated(b, turn)
        if inverse:
            b = circuit.gate(Op.XOR, b, circuit.gate(Op.CONSTANT, _ALL))
        return (a, b) if mask == _ALL else (circuit.masked(circuit.gate(Op.XOR, a, b), mask), 0)


def find_held(calls: Calls, keys: NDArray[np.uint8], changes: Iterator[Changes]) -> Held:
    """What the registers hold in these calls, whose `changes` they are."""
    circuit, cycles, n_terms = calls.circuits()[0], {}, 0
    for number, (op, a, b) in enumerate([*circuit.gates]):
        if op is Op.AND_NOT and circuit.gates[a].op is not Op.CONSTANT:
            circuit.gate(Op.XOR, number, b)  # the plain product, which a masked design may store
    inputs, first = (calls.public_words(), to_words(keys)), next(changes)
    bits = _Bits(circuit, *inputs)
    if isinstance(circuit, KeccakPrf):
        terms = chi_terms(circuit)
        known = upright(_bit_histories(evaluate(circuit.gates, *inputs))).reshape(-1, 32)
        if add_shares(circuit, terms, known, bits.unknown(first)):
            bits = _Bits(circuit, *inputs)
    for cycle, before, after in (each for found in chain([first], changes) for each in bits.toggles(found)):
        if pairs := bits.pairs(before, after):
            cycles[cycle] = pairs
        if (n_terms := n_terms + len(pairs)) > _MOST_TERMS:
            break
    return Held(circuit, cycles)
