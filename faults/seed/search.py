"""Searches a folder of signatures for SK.seed, with the public key alone.

Nothing shows which value of a signature is faulty, so each revealed PRF output is attacked as if it were.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from math import comb
from random import Random

from slhlab._progress import progress
from slhlab.faults.captured import Captured, Signed
from slhlab.faults.seed.attack import PrfOutput, Recovery, SeedAttack, revealed_outputs
from slhlab.slhdsa import Params
from slhlab.slhdsa.hashes import Address

USUAL_BUDGET, SHORT_BUDGET = 10_000, 2_000
"""The most signatures that are searched by default: for a pass, and when a reused key rules one out."""

_BATCH = 256  # signatures whose outputs are held together
_WITNESS_SIGNATURES = 32
_ENOUGH = 4  # outputs with two rounds of Keccak, if their trees differ
_DRAWS_BY_TREE, _DRAWS_OF_SUSPECTS = 64, 2048

_Found = tuple[Recovery, list[str]]
_Outputs = dict[Signed, list[PrfOutput]]


@dataclass(frozen=True)
class SeedSearch:
    """`tried` signatures were searched, of at most `budget`. The seed follows from those in `shown_by`."""

    budget: int
    tried: int
    recovery: Recovery | None = field(default=None, repr=False)
    shown_by: Sequence[str] = ()


def search_seed(captured: Captured, params: Params, budget: int) -> SeedSearch:
    """`params` is the signer's set, and `budget` the most signatures to search."""
    # In this order, signatures with the same R come into one batch.
    chosen = sorted(captured.signatures[:budget], key=lambda signed: signed.first_key)
    searcher = _Searcher(captured, params)
    with progress("Searching for SK.seed", len(chosen)) as advance:
        for start in range(0, len(chosen), _BATCH):
            if found := searcher.search(chosen[start : start + _BATCH], advance):
                return SeedSearch(budget, searcher.tried, *found)
    return SeedSearch(budget, searcher.tried)


class _Searcher:
    def __init__(self, captured: Captured, params: Params) -> None:
        self._captured, self._params, self._random = captured, params, Random(0)
        self._sound = self._sound_output()
        self.tried = 0

    def search(self, batch: Sequence[Signed], advance: Callable[[int], None]) -> _Found | None:
        outputs: _Outputs = {}
        holder: dict[PrfOutput, Signed] = {}
        for signed in batch:
            self.tried += 1
            signature, outputs[signed] = self._read(signed)
            fresh = [each for each in outputs[signed] if holder.setdefault(each, signed) is signed]
            if recovery := self._search_one(signature, outputs[signed], fresh):
                return recovery, [signed.name]
            advance(1)
        if self._params.prf_on_keccak:
            attack = self._attack(outputs[batch[0]])
            for group in self._groups(outputs):
                if recovery := attack.from_two_rounds(group):
                    return recovery, sorted({holder[each].name for each in group})
        return None

    def _read(self, signed: Signed) -> tuple[bytes, list[PrfOutput]]:
        signature = signed.signature.read_bytes()
        return signature, revealed_outputs(self._captured.key, self._captured.message(signed), signature)

    def _sound_output(self) -> PrfOutput | None:
        """One from the top layer of a valid signature. No fault can be in that, since it leads to PK.root."""
        valid = [signed for signed in self._captured.signatures if signed.valid][:_WITNESS_SIGNATURES]
        lasts = (self._read(signed)[1][self._params.k :][-1:] for signed in valid)
        return next(
            (each for last in lasts for each in last if each.address.layer == self._params.d - 1), None
        )

    def _attack(self, own: Sequence[PrfOutput]) -> SeedAttack:
        witnesses = [self._sound] if self._sound else [own[0], own[self._params.k // 2], own[-1]]
        return SeedAttack(self._params, self._captured.key, witnesses)

    def _search_one(
        self, signature: bytes, own: Sequence[PrfOutput], fresh: Sequence[PrfOutput]
    ) -> Recovery | None:
        attack = self._attack(own)
        found = attack.in_bytes(signature) or next(filter(None, map(attack.from_one, fresh)), None)
        if not found and self._params.prf_on_keccak:
            found = attack.from_two_rounds(own)
        return found or (None if self._sound else attack.from_agreement(own[:2]))

    def _groups(self, outputs: _Outputs) -> Iterator[Sequence[PrfOutput]]:
        """Outputs that may all have had two rounds."""
        yield from self._samples(_suspects(outputs), _DRAWS_OF_SUSPECTS)
        invalid = [own for signed, own in outputs.items() if not signed.valid]
        for signatures in [invalid, list(outputs.values())][len(invalid) == len(outputs) :]:
            for tree in range(self._params.k):  # a glitch with a fixed delay meets the same tree each time
                yield from self._samples(list(dict.fromkeys(own[tree] for own in signatures)), _DRAWS_BY_TREE)

    def _samples(self, pool: Sequence[PrfOutput], draws: int) -> Iterator[Sequence[PrfOutput]]:
        """The whole pool, and then parts of it, in case some of its outputs are sound."""
        if len(pool) > 1:
            yield pool
        for _ in range(min(draws, 4 * comb(len(pool), _ENOUGH)) if len(pool) > _ENOUGH else 0):
            yield self._random.sample(pool, _ENOUGH)


def _suspects(outputs: _Outputs) -> list[PrfOutput]:
    """The outputs that another signature contradicts, unless more signatures agree with them than with it."""
    seen = Counter(each for own in outputs.values() for each in own)
    rivals: dict[Address, list[PrfOutput]] = defaultdict(list)
    for each in seen:
        rivals[each.address].append(each)
    return [
        each
        for each, count in seen.items()
        if any(other != each and seen[other] >= count for other in rivals[each.address])
    ]
