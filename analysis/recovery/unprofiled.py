"""Finds SK.seed by correlation alone, a word at a time, for evaluators who cannot set the key.

Each word of the key is added or XORed to a word that the tree's address varies. One sample that follows the
result suggests a value. The suggestions then compete by how many other samples each explains.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from slhlab.analysis.recovery import _search
from slhlab.analysis.recovery.calls import Calls
from slhlab.analysis.recovery.circuit import (
    PrfCircuit,
    Words,
    depths,
    evaluate,
    key_words,
    needed_for,
    operands,
    part_of,
    with_part,
)
from slhlab.analysis.recovery.climbing import Step
from slhlab.analysis.recovery.dictionary import Floats, standardized
from slhlab.analysis.recovery.profiling import densest
from slhlab.analysis.recovery.search import Attempt, Evidence, Search
from slhlab.analysis.recovery.template import Template

_CHANCE_Z = 4.5  # below which a sample counts as unexplained
_LOCATING_Z = 6.0
_WIDEST_REGION = 8192
_CHUNK = 4096
_SAMPLES_A_CARRIER, _SUGGESTIONS, _BEAM = 128, 48, 3
_PLACES = np.arange(32, dtype=np.uint32)[:, None]


class _Guess(NamedTuple):
    """A key up to some word. Of each sample, `z` is the best correlation, and `by` the pair that has it."""

    key: int
    z: Floats
    by: NDArray[np.intp]

    @property
    def score(self) -> float:
        return float(np.maximum(self.z**2 - _CHANCE_Z**2, 0).sum())


class _Model:
    """A sample may follow a word's weight, or its distance from an operand or from its place's last value."""

    def __init__(self, circuit: PrfCircuit, calls: Calls) -> None:
        self.circuit, self.public, self.n = circuit, calls.public_words(), calls.n
        held = circuit.words.tolist()
        pairs = {(word, other) for word in held for other in {0, *operands(circuit.gates[word])} & {*held}}
        self.pairs = np.array(sorted(pairs.union(*circuit.states)))
        self._depth = depths(circuit.gates, len(self.public), calls.n, circuit.parts)
        self.depth = self._depth[self.pairs].max(axis=1)

    def words(self, key: int, rows: NDArray[np.intp]) -> tuple[Words, NDArray[np.intp]]:
        """The words that these pairs need, and the pairs as their rows."""
        gates, numbers = needed_for(self.circuit.gates, self.pairs[rows].ravel().tolist())
        pairs = np.array([numbers[gate] for gate in self.pairs[rows].ravel()], np.intp).reshape(-1, 2)
        return evaluate(gates, self.public, key_words(key, self.n)), pairs

    def distances(self, key: int, rows: NDArray[np.intp]) -> NDArray[np.uint8]:
        words, pairs = self.words(key, rows)
        return _search.distances(words, *pairs.T)

    def correlate(self, key: int, number: int, unit: Floats) -> tuple[Floats, NDArray[np.intp]]:
        """(pairs, samples): z for the distinct pairs whose last word of the key is `number`; and those."""
        rows = np.flatnonzero(self.depth == number)
        distances = self.distances(key, rows)
        first = np.unique(np.ascontiguousarray(distances[:, :64]), axis=0, return_index=True)[1]
        return standardized(distances[first]) @ unit.T * np.float32(math.sqrt(unit.shape[1])), rows[first]

    def carriers(self, key: int, number: int) -> list[tuple[Words, Words]]:
        """Each (p, q) for which some pair's distance is that between q and p with the key's word put in."""
        part, rows = self.circuit.parts[number], np.flatnonzero(self.depth == number)
        probe = part_of(with_part(0, part, 0x9E3779B9), part)
        (zero, pairs), (other, _) = (self.words(with_part(key, part, value), rows) for value in (0, probe))
        shifts = {(probe << 32 >> 32 - left) % 2**32: left for left in range(-len(part) // 2, len(part) // 2)}
        found = {}
        for a, b in np.vstack([pairs, pairs[:, ::-1]]):
            p, q, change = zero[a], zero[b], other[a] - zero[a]
            if not self.circuit.adds:  # a shifted word still shows most of its bits
                change = other[a] ^ p ^ other[b] ^ q
                left = shifts.get(int(change[0]), 0)
                p, q = (p ^ q) >> np.uint32(max(left, 0)) << np.uint32(max(-left, 0)), 0 * q
                fits = int(change[0]) in shifts
            else:
                fits = change[0] == probe and (other[b] == q).all()
            if fits and not np.ptp(change) and np.ptp(p ^ q):
                found[p[:8].tobytes() + q[:8].tobytes()] = p, q
        return list(found.values())


def _energy(word: Words, unit: Floats) -> Floats:
    """For each sample, how far its correlation with the word's bits is beyond chance, as a z."""
    bits = standardized(word >> _PLACES & 1)
    count = max(1, np.count_nonzero(bits.any(axis=1)))
    mean = unit.shape[1] * ((bits @ unit.T) ** 2).sum(axis=0) / count
    return np.asarray((np.cbrt(mean) - 1 + 2 / (9 * count)) / math.sqrt(2 / (9 * count)), np.float32)


def locate_public(calls: Calls) -> range:
    """The stretch of samples that follow the words into which the key goes. It is empty if none does."""
    model = _Model(calls.circuits()[0], calls)
    # Of a round's sums the last are always made. Keccak's first two words are the halves of one lane.
    carriers = (
        model.carriers(0, 0)[-4:] if model.circuit.adds else model.carriers(0, 0) + model.carriers(0, 1)
    )
    words = [p ^ q for p, q in carriers]
    if not words:
        return range(0)
    energies = []
    for start in range(0, calls.samples.shape[1], _CHUNK):
        unit = standardized(calls.samples[:, start : start + _CHUNK].T)
        energies.append(np.max([_energy(word, unit) for word in words], axis=0))
    found = np.flatnonzero(np.concatenate(energies) > _LOCATING_Z)
    if not found.size:
        return range(0)
    region = densest(found, calls.samples.shape[1], _WIDEST_REGION)
    # The later words of a sum come in later rounds.
    stop = region.stop + (4 + len(region)) * len(model.circuit.parts) // 2 * model.circuit.adds
    return range(region.start, min(stop, calls.samples.shape[1], region.start + _WIDEST_REGION))


class Correlator:
    """`calls` have one key, and only the samples of `locate_public`."""

    def __init__(self, calls: Calls) -> None:
        self._calls, unit = calls, standardized(calls.samples.T)
        options: list[tuple[float, int, _Model, _Guess]] = []
        for circuit in calls.circuits():
            model = _Model(circuit, calls)
            z, rows = model.correlate(0, -1, unit)
            for sign in (1, -1):  # a probe may be connected either way round
                start = _Guess(0, (sign * z).max(axis=0), rows[(sign * z).argmax(axis=0)])
                options.append((start.score * (1 + (not options[1:]) / 4), sign, model, start))
        _, self._sign, self._model, self._start = max(options, key=lambda each: each[0])
        self._unit = self._sign * unit

    @property
    def n_steps(self) -> int:
        return len(self._model.circuit.parts)

    def _suggestions(self, guess: _Guess, number: int) -> Iterator[tuple[float, int]]:
        """Values of the word, and by how much each raises the z squared of the sample that it comes from."""
        circuit, count = self._model.circuit, len(self._calls)
        for p, q in self._model.carriers(guess.key, number):
            chosen = np.argsort(_energy(p ^ q, self._unit))[-_SAMPLES_A_CARRIER:]
            unit, values = self._unit[chosen], np.zeros((len(chosen), 1), np.uint32)
            for place in (place for place, bit in enumerate(circuit.parts[number]) if bit >= 0):
                bits = ((p + values if circuit.adds else p) ^ q) >> np.uint32(place) & np.uint32(1)
                values[(bits * unit).sum(axis=1) < 0] |= np.uint32(1 << place)
            words = np.vstack([q, p + values if circuit.adds else p ^ values])
            distances = _search.distances(words, np.zeros(len(chosen), np.intp), 1 + np.arange(len(chosen)))
            z = (standardized(distances) * unit).sum(axis=1) * math.sqrt(count)
            yield from zip((z**2 - guess.z[chosen] ** 2).tolist(), values.ravel().tolist(), strict=True)

    def _extended(self, guess: _Guess, number: int, value: int) -> _Guess:
        key = with_part(guess.key, self._model.circuit.parts[number], value)
        z, rows = self._model.correlate(key, number, self._unit)
        best = z.max(axis=0)
        return _Guess(
            key, np.maximum(best, guess.z), np.where(best > guess.z, rows[z.argmax(axis=0)], guess.by)
        )

    def _evidence(self, guess: _Guess, wanted: NDArray[np.bool_]) -> Evidence | None:
        """As if the guess were right. The samples' means were fitted with it, so they count for nothing."""
        points = np.flatnonzero(wanted & (guess.z > _CHANCE_Z))
        if not points.size:
            return None
        model, samples = self._model, self._calls.samples[:, points].astype(np.float32)
        distances = model.distances(guess.key, guess.by[points])
        variances, share = samples.var(axis=0, dtype=np.float64), guess.z[points] ** 2 / len(samples)
        weights = self._sign * np.sqrt(share * variances / distances.var(axis=1))
        pairs, circuit = model.pairs[guess.by[points]], model.circuit
        gates, numbers = needed_for(circuit.gates, pairs.ravel().tolist())
        template = Template(
            model.n,
            gates,
            points,
            np.array([(i, numbers[a], numbers[b]) for i, (a, b) in enumerate(pairs)], np.uint32),
            weights,
            samples.mean(axis=0, dtype=np.float64) - weights * distances.mean(axis=1),
            share * variances,
            np.maximum(1 - share, 1e-3) * variances,
            1e9 * variances,
            circuit.name,
            circuit.parts,
        )
        return Evidence(template, replace(self._calls, samples=samples))

    def _refined(self, before: _Guess, guess: _Guess, number: int) -> _Guess:
        """Let all the samples that a value explains correct it."""
        while evidence := self._evidence(guess, self._model.depth[guess.by] == number):
            template, calls = evidence
            step = Step(number, [(template, self._model.public, (calls.samples - template.offsets).T)], 0)
            better = self._extended(before, number, step.climb(guess.key, part_of(guess.key, step.part))[1])
            if better.score <= guess.score:
                break
            guess = better
        return guess

    def attack(
        self,
        confirm: Callable[[bytes], bool],
        effort: float = 1.0,
        most_guesses: int = 1024,
        advance: Callable[[int], None] = lambda _: None,
    ) -> tuple[Attempt, Template | None]:
        """Also returns what the best guess took the samples to show."""
        beam, n, width = [self._start], self._model.n, math.ceil(_BEAM * math.sqrt(effort))
        for number in range(self.n_steps):
            found = []
            for guess in beam:
                ranked = sorted(self._suggestions(guess, number), reverse=True)
                values = [*dict.fromkeys(value for _, value in ranked)][: _SUGGESTIONS * width // _BEAM] or [
                    0
                ]
                found += [(self._extended(guess, number, value), guess) for value in values]
            found.sort(key=lambda each: -each[0].score)
            refined = (self._refined(before, guess, number) for guess, before in found[: 2 * width])
            beam = sorted({each.key: each for each in refined}.values(), key=lambda each: -each.score)[:width]
            advance(1)
        keys = [guess.key.to_bytes(n, "little") for guess in beam]
        evidence = self._evidence(beam[0], self._model.depth[beam[0].by] >= 0)
        for count, key in enumerate(keys, 1):
            if confirm(key):
                return Attempt(key, count, np.zeros(8 * n)), evidence and evidence.template
        if not evidence:
            return Attempt(None, len(keys), np.zeros(8 * n)), None
        template = evidence.template if self._model.circuit.adds else replace(evidence.template, parts=())
        attempt = Search([evidence._replace(template=template)], 0).attack(confirm, effort / 10, most_guesses)
        return replace(attempt, guesses=attempt.guesses + len(keys)), template
