"""Grades the attack on parts of the evidence, once the key is known: success rate and remaining entropy."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from slhlab.analysis.recovery.ranking import log2_rank
from slhlab.analysis.recovery.search import Attempt, Evidence, search_for

_TRIALS_BELOW_FAILURE = 3


@dataclass(frozen=True)
class Grade:
    """The trials at one number of traces, or of PRF calls.

    Attributes:
        entropies: For each trial, log2 of the guesses that it takes to reach the key.
    """

    count: int
    successes: int
    entropies: tuple[float, ...]

    @property
    def trials(self) -> int:
        return len(self.entropies)

    @property
    def success_rate(self) -> float:
        return self.successes / self.trials

    @property
    def entropy(self) -> float:
        """The mean remaining entropy, in bits."""
        return sum(self.entropies) / self.trials


def grade(count: int, attempts: Sequence[Attempt], sk_seed: bytes) -> Grade:
    entropies = [
        math.log2(each.guesses) if each.sk_seed else log2_rank(each.odds, sk_seed) for each in attempts
    ]
    return Grade(count, sum(each.sk_seed == sk_seed for each in attempts), tuple(entropies))


def counts_below(total: int) -> list[int]:
    """1, 2, 5, 10, 20 and so on."""
    return [
        count for power in range(len(str(total))) for step in (1, 2, 5) if (count := step * 10**power) < total
    ]


@dataclass(frozen=True)
class Grader:
    """Repeats the attack on disjoint parts. `sk_seed` stands in for PK.root: it only checks guesses."""

    evidence: Sequence[Evidence]
    noise: float
    sk_seed: bytes
    effort: float
    most_guesses: int
    advance: Callable[[int], None] = lambda _: None

    def curve(
        self, measure: Callable[[int, int], Grade], trials: Mapping[int, int], last: Grade
    ) -> list[Grade]:
        """Grade each count of `trials`, in rising order, and end with `last`.

        Failures take longest and teach least, so few trials are made below a count at which all failed.
        """
        grades = [last]
        for count, wanted in sorted(trials.items(), reverse=True):
            made = wanted if grades[0].successes else min(wanted, _TRIALS_BELOW_FAILURE)
            grades.insert(0, measure(count, made))
            self.advance(wanted - made)
        return grades

    def by_traces(self, count: int, trials: int) -> Grade:
        """Trial i has the traces from i * count on."""
        parts = [[each.calls.trace // count == i for each in self.evidence] for i in range(trials)]
        return self._grade(count, parts)

    def by_calls(self, count: int, trials: int) -> Grade:
        """Trial i has the first `count` calls of trace i. The evidence must be in the order of time."""
        parts = []
        for trace in range(trials):
            part, left = [], count
            for each in self.evidence:
                own = each.calls.trace == trace
                part.append(own & (np.cumsum(own) <= left))
                left -= int(own.sum())
            parts.append(part)
        return self._grade(count, parts)

    def _grade(self, count: int, parts: list[list[NDArray[np.bool_]]]) -> Grade:
        attempts = []
        for part in parts:
            evidence = [
                Evidence(template, calls.take(rows))
                for (template, calls), rows in zip(self.evidence, part, strict=True)
                if rows.any()
            ]
            search = search_for(evidence, self.noise)
            attempts.append(search.attack(self.sk_seed.__eq__, self.effort, self.most_guesses))
            self.advance(1)
        return grade(count, attempts, self.sk_seed)
