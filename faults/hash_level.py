"""Faults in the hash calls of the C signer, on the host."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from functools import lru_cache
from typing import Any, ClassVar

from slhlab._settings import choose
from slhlab.catalog.countermeasures import COUNTERMEASURES, find_countermeasure
from slhlab.errors import InputError
from slhlab.faults import _inject
from slhlab.faults.countermeasures import cache_size, memory_bytes
from slhlab.faults.grading import Grader, fault_free_signer
from slhlab.faults.hash_sites import (
    ADDRESS_FIELDS,
    INTO,
    MODELS,
    CutSet,
    HashFault,
    Site,
    SiteSet,
    has_address,
    site_text,
)
from slhlab.faults.seed.attack import revealed_outputs
from slhlab.faults.seed.screen import SeedScreen
from slhlab.faults.source import GradedInjector, Injection, Replay
from slhlab.slhdsa import Params, get_params
from slhlab.slhdsa.host import code_path
from slhlab.slhdsa.sizes import signing_hash_calls
from slhlab.targets.fault_text import FaultText, split_faults
from slhlab.targets.faulting import Draws, Overhead, Request, Survey, check_faults, signature_places

DUAL_LAG_CALLS = 3
"""How far the second instance of `dual` runs behind the first: 75 cycles of the Keccak unit."""

_MOST_CALLS = 50_000_000  # the memo keeps every node of the signature's trees
_SECONDS_EACH = 1e-3
_METHOD = "Faults were injected into the hash calls of the C signer on the host."
_SPARED = dict.fromkeys(
    ("control flow", "memory", "the comparison"), "only the RTL and gate levels strike them"
)
_UNREVEALED = {
    "cuts in other hash calls": "the signature hides their outputs, so they act as the model random"
}
_HISTORY = "history"
_STAND_IN = (
    "at hash level, dual is a software stand-in: the C signer runs twice and the signatures are compared. "
    "The RTL level tests the two SoCs and their gate"
)


class HashTarget:
    """One signature under one countermeasure, which can be made again and again with faults in hash calls.

    `request` is a `Request`. Threads may share the object.
    """

    def __init__(self, request: Request, countermeasure: str = "none", size: int | None = None) -> None:
        self.request = request
        self.params = params = request.key.params
        self.protection = find_countermeasure(countermeasure, "hash")
        self.cache_size = cache_size(params, self.protection, size)
        self.unprotected_calls = signing_hash_calls(params)
        if self.unprotected_calls > _MOST_CALLS:
            raise InputError(
                f"{params.label} makes {self.unprotected_calls:,} hash calls; the limit is {_MOST_CALLS:,}"
            )
        self._signer = _inject.Signer(request.key, code_path(), self.protection.number, self.cache_size)
        signature, _, self.calls = self._signer.record(request.message, request.opt_rand)
        if signature is None:
            raise InputError("the key's PK.root does not follow from its seeds")
        resign = fault_free_signer(request.key, request.message)
        self.grader = Grader(request.key.public_key, request.message, signature, resign)
        self._screen = SeedScreen(request, signature)

    def revealed_sites(self) -> list[str]:
        """The PRF calls whose outputs the fault-free signature holds as they are."""
        outputs = revealed_outputs(self.request.key.public_key, self.request.message, self.grader.fault_free)
        return [site_text(self.params, each.address) for each in outputs]

    def sign(
        self, faults: Sequence[HashFault], chance: int = 0, in_full: bool = False
    ) -> tuple[bytes | None, list[HashFault | None]]:
        """The signature unless a fault was detected, and each fault by its site, or None if it met no call.

        `chance` selects the order of `shuffled`, and the earlier signatures of `branch-cache`. Only what the
        faults reach is computed again, unless `in_full` asks for every hash call, one by one.
        """
        signature, hits, _ = self._signer.replay(faults, chance, in_full)
        return signature, [hit and HashFault(hit[0], hit[1], Site(*hit[2]), *hit[3:]) for hit in hits]

    def count_calls(self, chance: int) -> list[int]:
        """The hash calls of each pass. A branch cache saves some, and `calls` counts with an empty one."""
        return self._signer.replay([], chance, False)[2]

    def inject(self, *faults: str, chance: int = 0) -> Replay:
        """Inject faults given as text, such as `wots-key:layer=20,leaf=3,model=zero`.

        The text `history:seed=N` among them sets `chance`.
        """
        parsed = []
        for text in split_faults(faults):
            if text.partition(":")[0].strip().lower() == _HISTORY:
                spec = FaultText(text, [_HISTORY])
                chance = spec.number("seed", range(1 << 64))
                spec.finish()
            else:
                parsed.append(HashFault.parse(text, self.params, self.calls))
        if not parsed:
            raise InputError("no fault is given")
        signature, hits = self.sign(parsed, chance)
        for fault, hit in zip(parsed, hits, strict=True):
            if hit is None:
                raise InputError(
                    f"fault {fault.text(self.params)!r}: this signer never gets there in that pass"
                )
        return self.graded(list(filter(None, hits)), signature)

    def graded(self, faults: Sequence[HashFault], signature: bytes | None, replay: str = "") -> Replay:
        site, text = faults[0].site, ";".join(fault.text(self.params) for fault in faults)
        grade = self._screen.regrade(self.grader.grade(signature), signature)
        injection = Injection(text, site.place, site.name, grade, replay=replay)
        return Replay(
            injection,
            self.request.key.public_key,
            self.request.plain_message,
            self.grader.fault_free,
            signature,
        )


_building = threading.Lock()


@lru_cache(len(COUNTERMEASURES))
def _shared_target(params: Params, seed: int, countermeasure: str, size: int | None) -> HashTarget:
    return HashTarget(Request.from_seed(params, seed), countermeasure, size)


@dataclass(frozen=True)
class HashSource:
    """The hash-level faults of a sweep. Key, message and faults follow from `seed`.

    `sites` are patterns such as `wots-step:layer=20`; without any, faults strike all hash calls alike, and
    the model `cut` those calls of PRF whose outputs are revealed.
    `into` may also hold `address`, for any of its fields. `faults` counts the independent faults in each
    signature, and `double` repeats them in the second pass.
    """

    params: Params | str = "shake-128f"
    countermeasure: str = "none"
    seed: int = 0
    exhaustive: bool = False
    sites: Sequence[str] = ()
    models: Sequence[str] = ("flip",)
    into: Sequence[str] = ("output",)
    faults: int = 1
    double: str | None = None
    cache_size: int | None = None
    simulated: ClassVar = True

    def __post_init__(self) -> None:
        protection = find_countermeasure(self.countermeasure, "hash")
        cache_size(get_params(self.params), protection, self.cache_size)
        check_faults("hash", self.models, self.faults, self.double)
        if self.double and not protection.redundant:
            raise InputError(f"a double fault needs two passes, and {self.countermeasure} has one")
        if self.double == "same-time" and self.sites:
            raise InputError("a same-time double fault is placed by time, so it takes no sites")
        if self.double == "same-time" and "cut" in self.models:
            raise InputError("a same-time double fault is placed by time, and a cut by site: use same-site")
        if not self.into:
            raise InputError("a sweep needs a part of the hash call to change")
        for into in self.into:
            choose("part of a hash call", into, (*INTO, "address"))
        SiteSet(self.sites, get_params(self.params), 2)
        names = [pattern.partition(":")[0].strip().lower() for pattern in self.sites]
        if set(self.models) == {"cut"} and names and not any(map(has_address, names)):
            raise InputError(f"a cut shortens a call of PRF, F, H or T_l, which {names[0]} is not")
        if set(self.models) == {"cut"} and "output" not in self.into:
            raise InputError(f"a cut changes the rounds of a hash call, and not its {self.into[0]}")
        if names and not any(map(has_address, names)) and "output" not in self.into:
            raise InputError(
                f"a fault into {self.into[0]} would have no effect: {names[0]} has only its output"
            )

    def settings(self) -> dict[str, Any]:
        settings = {"level": "hash", **asdict(self), "params": get_params(self.params).name}
        del settings["countermeasure"]
        return settings | {"signer_sha256": _inject.SOURCES_SHA256}

    def seconds_each(self) -> float:
        return _SECONDS_EACH

    def target(self) -> HashTarget:
        with _building:
            return _shared_target(get_params(self.params), self.seed, self.countermeasure, self.cache_size)

    @contextmanager
    def open(self) -> Iterator["HashInjector"]:
        yield HashInjector(self)


class HashInjector(GradedInjector):
    def __init__(self, source: HashSource) -> None:
        self._source = source
        self._target = target = source.target()
        self._models = [MODELS.index(model) for model in source.models if model != "cut"]
        self._into = [
            [INTO.index(name) for name in (ADDRESS_FIELDS if into == "address" else [into])]
            for into in source.into
        ]
        # An exhaustive sweep needs one list of calls, and so one state of a branch cache.
        self._fixed_cache = source.exhaustive and source.countermeasure == "branch-cache"
        self._calls = target.count_calls(0) if self._fixed_cache else target.calls
        passes = 1 if source.double else len(self._calls)
        # A verifier visits few sites, so only the signing pass is searched by name.
        named = passes if target.protection.redundant else 1
        self._sites = SiteSet(source.sites, target.params, named) if source.sites else None
        self._population = len(self._sites) if self._sites else sum(self._calls[:passes])
        if not self._models:
            self._population = 0
        cut_sites = (source.sites or target.revealed_sites()) if "cut" in source.models else ()
        self._cuts = CutSet(cut_sites, target.params, named)

    def survey(self) -> Survey:
        target = self._target
        memory = memory_bytes(target.params, target.protection, target.cache_size)
        return Survey(
            self._population + len(self._cuts),
            signature_places(target.params),
            Overhead(sum(target.count_calls(0)), memory_bytes=memory),
            Overhead(target.unprotected_calls),
            _METHOD,
            warnings=[_STAND_IN] if target.protection.doubles_the_soc else [],
            spared=_SPARED | (_UNREVEALED if self._cuts and not self._source.sites else {}),
            batch=256,
        )

    def inject_text(self, faults: Sequence[str]) -> Replay:
        return self._target.inject(*faults)

    def replay(self, number: int, in_full: bool = False) -> Replay:
        source, target = self._source, self._target
        draws = Draws(source.seed, "hash", number)
        while True:
            chance = 0 if self._fixed_cache else draws.below(1 << 64)
            faults = [
                self._draw(draws, number if source.exhaustive and not i else None)
                for i in range(source.faults)
            ]
            if source.double:
                faults += self._repeats(faults, chance)
            signature, hits = target.sign(faults, chance, in_full)
            # A branch cache makes fewer calls than were counted. Drawing again weighs them all alike.
            if hits[0] or faults[0].call < 0:
                break
        struck = [hit or fault.within_range(target.params) for hit, fault in zip(hits, faults, strict=True)]
        repeating = [hit.text(target.params) for hit in hits if hit]
        if repeating and source.countermeasure == "branch-cache":
            repeating.append(f"{_HISTORY}:seed={chance}")
        return target.graded(struck, signature, ";".join(repeating))

    def _draw(self, draws: Draws, number: int | None) -> HashFault:
        """The cuts are numbered after the other faults. At random, each model is as likely as another."""
        if number is None and self._cuts and not draws.below(len(self._models) + 1):
            return self._cuts[draws.below(len(self._cuts))]
        number = draws.below(self._population) if number is None else number
        if number >= self._population:
            return self._cuts[number - self._population]
        fault = self._sites[number] if self._sites else HashFault(number)
        into = draws.choice(draws.choice(self._into))
        if self._sites and not has_address(fault.site.name):
            into = 0
        return HashFault(*fault[:3], into, draws.choice(self._models), draws.below(1 << 64))

    def _repeats(self, faults: list[HashFault], chance: int) -> list[HashFault]:
        """The same faults in the second pass: at the same site, or as long after the pass's start."""
        source, length = self._source, self._calls[0]
        if source.double == "same-site":
            hits = self._target.sign(faults, chance)[1]
            return [hit._replace(pass_index=1) for hit in hits if hit]
        lag = DUAL_LAG_CALLS if self._target.protection.doubles_the_soc else 0
        return [fault._replace(call=length + fault.call - lag) for fault in faults if fault.call >= lag]
