"""How soon hedged signatures come back to the same one-time key in the top layer, and so how little hedging
and a branch cache protect. The keys are those that the real PRF_msg and H_msg select."""

from collections import Counter
from collections.abc import Callable, Sequence
from statistics import fmean, stdev
from typing import NamedTuple

from slhlab.catalog.countermeasures import find_countermeasure
from slhlab.errors import InputError
from slhlab.faults import _inject
from slhlab.faults.countermeasures import cache_size
from slhlab.slhdsa import Params, get_params
from slhlab.slhdsa.host import code_path
from slhlab.targets.faulting import Draws, Request


class Mean(NamedTuple):
    value: float
    standard_error: float


class KeyCollisions:
    """Each method averages over `trials` independent series of signatures."""

    def __init__(self, params: Params | str, trials: int = 1000, seed: int = 0) -> None:
        if trials < 2:
            raise InputError(f"a mean needs at least 2 trials, not {trials}")
        self._params = get_params(params)
        self._request = Request.from_seed(self._params, seed)
        self._trials, self._seed = trials, seed
        self.keys = 1 << self._params.hp

    def until_collision(self) -> Mean:
        """Faulty signatures until two share a key."""

        def first_repeat(keys: Sequence[int]) -> int | None:
            first_use: dict[int, int] = {}
            return next((i + 1 for i, key in enumerate(keys) if first_use.setdefault(key, i) != i), None)

        return self._mean(first_repeat, 32)

    def until_all_seen(self) -> Mean:
        """Valid signatures until every key has appeared."""

        def last_new(keys: Sequence[int]) -> int | None:
            distinct = list(dict.fromkeys(keys))
            return keys.index(distinct[-1]) + 1 if len(distinct) == self.keys else None

        return self._mean(last_new, 8 * self.keys)

    def until_recomputation(self, slots: int | None = None) -> Mean:
        """Queries until a branch cache has to compute a key for the second time."""
        slots = cache_size(self._params, find_countermeasure("branch-cache", "hash"), slots)
        if slots >= self.keys:
            raise InputError(f"a cache of {slots} slots holds all {self.keys} keys, and never recomputes one")

        def first_return(keys: Sequence[int]) -> int | None:
            first_use: dict[int, int] = {}
            misses = _inject.cache_misses(self._params, slots, keys)
            return next(
                (i + 1 for i, key in enumerate(keys) if first_use.setdefault(key, i) != i and misses[i]), None
            )

        return self._mean(first_return, 2 * self.keys)

    def collision_probability(self, faulty: int, valid: int = 0) -> Mean:
        """That two faulty signatures share a key; with `valid` ones, that a faulty and a valid one do."""

        def collides(keys: Sequence[int]) -> int:
            return not set(keys[:valid]).isdisjoint(keys[valid:]) if valid else len(set(keys)) < faulty

        return self._mean(collides, valid + faulty)

    def largest_load(self, faulty: int) -> Mean:
        """The most faulty signatures that one key gets."""
        return self._mean(lambda keys: max(Counter(keys).values()), faulty)

    def _mean(self, measure: Callable[[Sequence[int]], int | None], length: int) -> Mean:
        """`measure` returns None if it needs a longer series, which then starts with the same keys."""
        results = []
        for trial in range(self._trials):
            chance, count, request = Draws(self._seed, "keys", trial).below(1 << 64), length, self._request
            while (
                result := measure(_inject.top_keys(request.key, code_path(), request.message, chance, count))
            ) is None:
                count *= 2
            results.append(int(result))
        return Mean(fmean(results), stdev(results) / self._trials**0.5)
