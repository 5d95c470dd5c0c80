"""Picks out the faulty outputs that are worth an attack on SK.seed. Unlike the attack, this knows the key."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np

from slhlab.faults import _inject
from slhlab.faults.grading import Clue, Grade, Outcome
from slhlab.faults.seed.affine import solve_affine
from slhlab.faults.seed.attack import (
    PrfOutput,
    Recovery,
    SeedAttack,
    revealed_outputs,
    secret_slots,
    sha256_rounds,
    swap_words,
)
from slhlab.slhdsa import Params, SecretKey, get_params, sign_internal
from slhlab.slhdsa.hashes import Address
from slhlab.slhdsa.host import code_path
from slhlab.targets.faulting import Model, Request

PART = "part of SK.seed"
TWO_ROUND_OUTPUT = "two-round PRF output"
_FIRST_KEYED_ROUND = 5  # of SHA-256


class Weakness(NamedTuple):
    """A reduced hash whose output tells something of SK.seed.

    Attributes:
        rounds: Bit i is set if round i runs.
        adds: Whether SHA-256 ends with the addition of its chaining value.
        secret: What one output gives away: "SK.seed", `PART` or `TWO_ROUND_OUTPUT`.
    """

    rounds: int
    adds: bool
    secret: str


@cache
def _weaknesses(params: Params) -> list[Weakness]:
    if params.prf_on_keccak:
        # A compiler may peel the last round off the loop, so that it follows the first.
        pairs = [*(3 << first for first in range(23)), 1 | 1 << 23]
        return [
            *(Weakness(1 << only, True, "SK.seed") for only in range(24)),
            *(Weakness(pair, True, TWO_ROUND_OUTPUT) for pair in pairs),
        ]
    whole = sha256_rounds(params)
    return [
        Weakness((1 << rounds) - 1, adds, "SK.seed" if rounds in whole else PART)
        for rounds in range(_FIRST_KEYED_ROUND + 1, whole.stop)
        for adds in (True, False)
    ]


def weak_outputs(params: Params, sk_seed: bytes, pk_seed: bytes, address: Address) -> dict[bytes, Weakness]:
    """What the PRF at `address` would give under each reduced hash that the lab can break."""
    unused, weaknesses = bytes(params.n), _weaknesses(params)
    prf = _inject.Prf(SecretKey(params, unused, unused, pk_seed, unused), code_path())
    return dict(zip(prf.cut(address, sk_seed, [each[:2] for each in weaknesses]), weaknesses, strict=True))


class SeedScreen:
    """Looks for SK.seed in the faulty outputs of one signature. Several threads may share it.

    The key only tells it when to call the attack. That gets the output and the fault-free signature.
    """

    def __init__(self, request: Request, fault_free: bytes) -> None:
        key, n = request.key, request.key.params.n
        self._request, self._fault_free, self._n = request, fault_free, n
        self._forms = key.sk_seed, swap_words(key.sk_seed), swap_words(key.sk_seed[2:-2])
        self._slots = lru_cache(2)(lambda r: secret_slots(key.public_key, request.message, r))
        self._weak = lru_cache(2048)(lambda at: weak_outputs(key.params, key.sk_seed, key.pk_seed, at))
        self._starts = np.array(list(self._slots(fault_free[:n]))) // 8
        self._right = np.frombuffer(fault_free, "<u8")[self._starts]
        self._attack = _attack_on(request, fault_free)

    def regrade(self, grade: Grade, output: bytes | None, exposed: bytes = b"") -> Grade:
        """`grade`, with what the signature `output` and the other `exposed` bytes give of the seed."""
        changed = list(self._changed(output)) if output and output != self._fault_free else []
        weak = [(each, found) for each in changed if (found := self._weakness(each))]
        if recovery := self._recover((output or b"", exposed), changed, [found for _, found in weak]):
            return _recovered(grade, recovery)
        if not weak:
            return grade
        clues = tuple(Clue(found.rounds, *each) for each, found in weak if found.secret == TWO_ROUND_OUTPUT)
        return replace(grade, secret=grade.secret or weak[0][1].secret, clues=clues)

    def regrade_with(self, model: Model, grade: Grade, output: PrfOutput) -> Grade:
        """`grade`, with what a revealed output gives to an attacker who has a `model` of the faulted unit."""
        if grade.outcome is Outcome.SEED_RECOVERED:
            return grade
        solved = solve_affine(output.value, model)
        if recovery := self._attack.from_affine(solved) or self._attack.from_one(output):
            return _recovered(grade, recovery)
        return replace(grade, secret=PART) if solved.known_bits and grade.secret in ("", "SK.seed") else grade

    def weak_values(self) -> list[bytes]:
        """What the reduced hashes would give in the calls whose outputs the signature reveals."""
        revealed = revealed_outputs(self._request.key.public_key, self._request.message, self._fault_free)
        return [value for each in revealed for value in self._weak(each.address)]

    def _weakness(self, output: PrfOutput) -> Weakness | None:
        """A single round of Keccak may have had any constant, which shows only in the first lane."""
        if found := self._weak(output.address).get(output.value):
            return found
        if self._request.key.params.prf_on_keccak:
            value, one_round = next(iter(self._weak(output.address).items()))
            return one_round if value[8:] == output.value[8:] else None
        return None

    def _changed(self, output: bytes) -> Iterator[PrfOutput]:
        """The values that may be PRF outputs, and are not those of the fault-free signature."""
        n, size = self._n, len(self._fault_free)
        whole = output[:size].ljust(size, b"\0")
        lanes = np.frombuffer(whole, "<u8")[self._starts]
        starts = (8 * self._starts[(lanes != self._right) & (lanes != 0)]).tolist()
        for randomizer in dict.fromkeys([self._fault_free[:n], whole[:n]] if starts else []):
            slots = self._slots(randomizer)
            yield from (PrfOutput(slots[at], whole[at : at + n]) for at in starts)

    def _recover(
        self, released: Sequence[bytes], changed: Sequence[PrfOutput], weak: Sequence[Weakness]
    ) -> Recovery | None:
        for data in released:
            if any(form in data for form in self._forms) and (found := self._attack.in_bytes(data)):
                return found
        if any(each.secret == "SK.seed" for each in weak):
            return next(filter(None, map(self._attack.from_one, changed)), None)
        return None


def _recovered(grade: Grade, recovery: Recovery) -> Grade:
    return Grade(Outcome.SEED_RECOVERED, grade.reuse, "SK.seed", recovery.method, grade.verifies)


def combine_clues(params: Params | str, seed: int, clues: Mapping[Clue, str]) -> list[str]:
    """Of the faults that left `clues` in a sweep, a few that give SK.seed together, or else none."""
    request = Request.from_seed(get_params(params), seed)
    attack = _attack_on(request, sign_internal(request.key, request.message, request.opt_rand))
    for rounds in dict.fromkeys(clue.rounds for clue in clues):
        alike = [clue for clue in clues if clue.rounds == rounds]
        first_of_tree = {clue.address[:2]: clue for clue in alike[::-1]}
        # Calls in different trees of a low layer differ the most, and so tell the most.
        alike = list(dict.fromkeys([*sorted(first_of_tree.values()), *alike]))
        outputs = [PrfOutput(clue.address, clue.value) for clue in alike]
        if attack.from_two_rounds(outputs):
            needed = next(i for i in range(1, len(alike) + 1) if attack.from_two_rounds(outputs[:i]))
            return list(dict.fromkeys(clues[clue] for clue in alike[:needed]))
    return []


def _attack_on(request: Request, fault_free: bytes) -> SeedAttack:
    key, n = request.key.public_key, request.key.params.n
    witness = PrfOutput(secret_slots(key, request.message, fault_free[:n])[n], fault_free[n : 2 * n])
    return SeedAttack(request.key.params, key, [witness])
