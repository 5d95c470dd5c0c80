"""Finds a key that is added in a word at a time, as in SHA-256.

One wrong bit there spoils all later rounds, so the words are found in order. And a neighbour of a sum is
reached by adding a power of two, which may flip many bits.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from slhlab.analysis.recovery import _search
from slhlab.analysis.recovery.circuit import Words, depths, evaluate, key_words, needed_for, with_part
from slhlab.analysis.recovery.template import Template
from slhlab.analysis.simd import simd_path

_STILL_WRONG = (1.0, 0.02)  # the share of a word's own variance that counts as noise, at first and at last
_SETTLED = 3  # starts that end on the best value, after which more would change nothing


class Step:
    """The likelihood of word `number` of the key. Terms with later words count as noise."""

    def __init__(
        self, number: int, evidence: Sequence[tuple[Template, Words, NDArray[np.float32]]], noise: float
    ) -> None:
        """`evidence` has templates, public words, and (points, calls) samples less the offsets."""
        self.n, self.part = evidence[0][0].n, evidence[0][0].parts[number]
        self._likelihood = _search.Likelihood(self.n // 4, simd_path() in ("avx2", "avx512"))
        found = [self._add(number, *each, noise) for each in evidence]
        self._weights = np.concatenate(found, axis=1)
        self._places = [place for place, bit in enumerate(self.part) if bit >= 0]

    def _add(
        self, number: int, template: Template, public: Words, samples: NDArray[np.float32], noise: float
    ) -> NDArray[np.float64]:
        """Returns (stages, points, 2): the weights of a point's squared mean residual, and of its scatter."""
        random, (point, first, second) = np.random.default_rng(0), template.terms.T.astype(np.intp)
        depth = depths(template.gates, len(public), self.n, template.parts)
        depth = np.maximum(depth[first], depth[second])
        keys = random.integers(0, 1 << 32, (self.n // 4, 256), np.uint32)
        words = evaluate(template.gates, public[:, random.integers(0, public.shape[1], 256)], keys)
        values = _search.distances(words, first, second) * template.weights[:, None]
        points = np.unique(point[depth == number])
        if not points.size:
            return np.zeros((len(_STILL_WRONG), 0, 2))

        def total(chosen: NDArray[np.bool_], each: NDArray[np.float64]) -> NDArray[np.float64]:
            return np.asarray(np.bincount(point, chosen * each)[points], np.float64)

        kept = np.isin(point, points) & (depth <= number)
        gates, numbers = needed_for(template.gates, template.terms[kept, 1:].ravel().tolist())
        terms = [(np.searchsorted(points, p), numbers[a], numbers[b]) for p, a, b in template.terms[kept]]
        rest = samples[points] - total(depth > number, values.mean(axis=1))[:, None]
        self._likelihood.add(gates, terms, template.weights[kept], public, rest)
        later, own = (total(chosen, values.var(axis=1)) for chosen in (depth > number, depth == number))
        variances = template.unexplained[points] + later + np.outer(_STILL_WRONG, own) + 1e-9
        levels = variances + template.uncertainty[points] + noise**2 / public.shape[1]
        return np.asarray(0.5 / np.stack([levels, variances + noise**2], axis=2))

    def cost(self, key: int, value: int, stage: int = -1) -> float:
        misfits = self._likelihood.misfits(key_words(with_part(key, self.part, value), self.n))
        misfits[:, 0] **= 2
        return float(np.vdot(misfits, self._weights[stage]))

    def climb(self, key: int, value: int) -> tuple[float, int]:
        """The cost and the value at which no step goes further down."""
        mask = sum(1 << place for place in self._places)
        for stage in range(len(_STILL_WRONG)):
            value, before = value & mask, None
            lowest = self.cost(key, value, stage)
            while value != before:
                before = value
                for place in self._places:
                    near = ((value + (sign << place)) & mask for sign in (1, -1))
                    lowest, value = min((lowest, value), *((self.cost(key, v, stage), v) for v in near))
        return lowest, value

    def solve(self, key: int, starts: int, random: np.random.Generator, ones: NDArray[np.float64]) -> int:
        """The key with the best word found. `ones` gets the chance that each of its bits is 1."""
        ends: list[tuple[float, int]] = []
        while len(ends) < starts and (not ends or ends.count(min(ends)) < _SETTLED):
            ends.append(self.climb(key, int(random.integers(1 << 32))))
        lowest, value = min(ends)
        for place in self._places:
            rise = self.cost(key, value ^ 1 << place) - lowest
            ones[self.part[place]] = expit(rise if value >> place & 1 else -rise)
        return with_part(key, self.part, value)
