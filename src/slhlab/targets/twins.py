"""The timing of a signer: which twins an input gets, and how far they are followed.

A signature shows R and the values that WOTS+ signs, although they follow from the secrets. So whenever the
first input stores such a value, its twins get it too. Code that follows only those values then runs alike in
all, and whatever still parts a twin from the first input follows the secret itself.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from slhlab import slhdsa
from slhlab.errors import ToolError
from slhlab.sim.source_lines import SourceLines
from slhlab.slhdsa import Params
from slhlab.slhdsa.sizes import fors_calls, layer_offset, signing_hash_calls, xmss_calls
from slhlab.targets.inputs import TraceInput
from slhlab.targets.signing import Published, Signing
from slhlab.targets.timing import (
    BRANCH,
    MASKS,
    PUBLIC,
    RANDOM_KEYS,
    SK_PRF,
    SK_SEED,
    Comparison,
    LongRun,
    LongRunResult,
    Pair,
    Parting,
    Pause,
    TimingComparator,
)
from slhlab.targets.window import Window

MOST_TWINS = 15
WITHOUT_AVX512 = 4.0  # times as long

_BOTH = f"{SK_SEED} or {SK_PRF}"
_SECONDS_AROUND_A_RUN = 0.05  # for the reference's signature, and the values that it publishes
_LONGEST_UNREDUCED = 10  # seconds
_FIRST_CYCLES = 10_000  # a window that ends within them and within FORS is not worth a reference signature
_FASTEST_CALL = 24  # cycles
_PATIENCE = 1 << 25  # cycles
_SLOWEST = 64  # times the estimate of a signature, after which it counts as hung
_STEPS_A_SECOND = 200
_NO_END = range(1 << 62)


class Departure(NamedTuple):
    """Where a twin has left the first input's way: in which cycle of its command, at which instruction, and
    in what, as `Parting.cause` has it. `caller` is the user's instruction, where that has called a library.
    """

    cycle: int
    pc: int
    cause: str = BRANCH
    caller: int | None = None


class Twins(ABC):
    """Base class of the engines. The twins are numbered from 0. Each thread needs its own.

    Attributes:
        parted: The twins that took another way.
        differed: The twins that have handled other data than the first input. The caller may clear it.
        cycle: Counted from the start of the last command.
    """

    parted: dict[int, Departure]
    differed: set[int]
    cycle: int

    @abstractmethod
    def restart(self, published: Published, sharing: Sequence[bool]) -> None:
        """Go back to just after the boot. `sharing` says which twins get the published values."""

    @abstractmethod
    def load_keys(self, params: Params, inputs: Sequence[TraceInput]) -> None:
        """Begin that command. The first input comes first."""

    @abstractmethod
    def sign(self, params: Params, inputs: Sequence[TraceInput]) -> None: ...

    @abstractmethod
    def run(self, limit: int) -> bool:
        """Run for about `limit` cycles. Return whether the first input's command has ended."""

    @abstractmethod
    def signature(self, count: int) -> bytes:
        """What lies at the start of the first input's signature."""

    @abstractmethod
    def has_stored(self, value: bytes) -> bool:
        """Whether the first input has stored this one of the published values that steer a signer."""


class SignerComparator(TimingComparator):
    """Base class of the comparators of signers. It compares an input with all of its twins at once.

    `span` gives an input's window in cycles from the sign command, and is empty for the key load alone. It
    and `cycles` are left out for a window that holds the whole signature. A subclass sets these first:

    Attributes:
        _cycles_a_call: Estimates the length of one hash call.
        _pace: The cycles a second of an input with all its twins.
        _any_set: Whether this same firmware is known to sign with every parameter set.
    """

    _name: str
    _params: Params
    _lines: SourceLines
    _cycles_a_call: Callable[[], int]
    _pace: float
    _any_set = False

    def __init__(
        self, window: Window, span: Callable[[TraceInput], range] | None = None, cycles: int = 0
    ) -> None:
        self._window, self._span = window, span
        self.cycles = cycles or self._estimate(self._params, True).cycles

    @property
    @abstractmethod
    def _twins(self) -> Twins: ...

    def _signing(self, params: Params, given: TraceInput, early: bool) -> Signing:
        """What the signer will publish: with `early`, only R and the first FORS secret are asked for."""
        return Signing(params, given)

    def _root(self, params: Params, given: TraceInput) -> bytes:
        return slhdsa.keygen(params, given.sk_seed + given.sk_prf + given.pk_seed).pk_root

    def secret_pairs(self, first: TraceInput, second: TraceInput) -> list[Pair]:
        """One flipped bit gets past a branch that nearly every other key would part at."""
        return [
            Pair(SK_SEED, first, second),
            Pair(SK_SEED, first, _flipped(first))
            if first.number % 2
            else Pair(SK_PRF, first, _changed(first, "sk_prf", _xor(first.sk_seed, second.sk_seed))),
        ]

    def compare(self, pairs: Sequence[Pair], pause: Pause) -> list[Comparison]:
        """All pairs must have the same first input."""
        params, first = self._params, pairs[0].first
        if not self._span:
            pairs = self._with_true_root(params, pairs)
        span = self._span(first) if self._span else _NO_END
        early = self._window.name == "first-prf" or span.stop <= min(
            _FIRST_CYCLES, _FASTEST_CALL * fors_calls(params)
        )
        for _ in self._steps(self._signing(params, pairs[0].first, early), pairs, span, early):
            pause()
            if len(self._twins.parted) == len(pairs):
                break
        return [
            Comparison(
                [self._parting(twin)] if twin in self._twins.parted else [], twin in self._twins.differed
            )
            for twin in range(len(pairs))
        ]

    def long_run(self, whole: bool) -> LongRun:
        params = self._params
        if self._span and self._any_set and self._estimate(params, False).seconds > _LONGEST_UNREDUCED:
            params = replace(params, h=2, d=2, a=2, k=2)
        return self._estimate(params, whole)

    def compare_far(
        self, run: LongRun, pairs: Sequence[Pair], controls: Sequence[Pair], pause: Pause
    ) -> LongRunResult:
        first = pairs[0].first
        pairs = [*map(_with_both_secrets, pairs[:RANDOM_KEYS]), *pairs[RANDOM_KEYS:]]
        pairs = self._with_true_root(run.params, [*pairs, Pair(SK_SEED, first, _flipped(first))])
        signing = self._signing(run.params, pairs[0].first, False)
        for _ in self._steps(signing, pairs, _NO_END, False):
            pause()
            follows_a_secret = any(pairs[twin].varied != PUBLIC for twin in self._twins.parted)
            if follows_a_secret or (not run.whole and self._left_layer_0(signing)):
                break
        in_wots, span = self._twins.has_stored(signing.signed_by(0)), range(self._twins.cycle)
        parted = self._parted(pairs)
        finished = all(pair.varied == PUBLIC for pair, _ in parted)
        if not finished:
            # The run is repeated up to here, with twins that differ in one thing alone.
            single = [each for pair, _ in _unexplained(parted) for each in _one_by_one(pair)][:MOST_TWINS]
            for group in filter(None, (single, self._with_true_root(run.params, controls))):
                for _ in self._steps(signing, group, span, False):
                    pause()
                parted += self._parted(group)
        found = [*(each for each in parted if each[0].varied != _BOTH), *_unexplained(parted)]
        return LongRunResult([(pair.varied, parting) for pair, parting in found], finished, in_wots)

    def _estimate(self, params: Params, whole: bool) -> LongRun:
        calls = signing_hash_calls(params) if whole else fors_calls(params) + xmss_calls(params)
        cycles = calls * self._cycles_a_call()
        return LongRun(params, whole, cycles, _SECONDS_AROUND_A_RUN + cycles / self._pace)

    def _steps(self, signing: Signing, pairs: Sequence[Pair], span: range, early: bool) -> Iterator[None]:
        """Load the keys, and sign to the end of `span`. Yield now and then, so that the caller may stop."""
        twins, params, name = self._twins, signing.params, self._name
        inputs = [pairs[0].first, *(pair.second for pair in pairs)]
        twins.restart(signing.published(early), [pair.varied not in (PUBLIC, MASKS) for pair in pairs])
        twins.load_keys(params, inputs)
        if not twins.run(_PATIENCE):
            raise ToolError(f"{name} hangs while it loads the key")
        self._parted_early = set(twins.parted)
        if not span:
            return
        twins.sign(params, inputs)
        step, watching = round(self._pace / _STEPS_A_SECOND), False
        while twins.cycle < span.stop:
            if not watching and twins.cycle >= span.start:
                watching, twins.differed = True, set()
            if twins.run(min(step, (span.stop if watching else span.start) - twins.cycle)):
                self._check_signature(signing)
                return
            if twins.cycle > _PATIENCE and twins.cycle > _SLOWEST * self._estimate(params, True).cycles:
                raise ToolError(f"{name} hangs: it has not signed after {twins.cycle:,} cycles")
            yield

    def _check_signature(self, signing: Signing) -> None:
        found, right = self._twins.signature(signing.params.sig_bytes), signing.signature
        if found != right:
            at = next(i for i in range(len(right)) if found[i] != right[i])
            raise ToolError(
                f"{self._name} signs wrongly, so it gets no verdict: its signature differs from the "
                f"reference's for {signing.params.label} from byte {at:,} on"
            )

    def _left_layer_0(self, signing: Signing) -> bool:
        """A signer that fills a buffer of its own first is followed up to the root of layer 1."""
        twins, params = self._twins, signing.params
        length = layer_offset(params, 1)
        if twins.signature(length) == signing.signature[:length]:
            return twins.has_stored(signing.signed_by(1))
        return params.d > 2 and twins.has_stored(signing.signed_by(2))

    def _parting(self, twin: int) -> Parting:
        cycle, pc, cause, caller = self._twins.parted[twin]
        called = {"called_from": self._lines.at(caller).to_dict(caller)} if caller else {}
        phase = "key load" if twin in self._parted_early else "signing"
        return Parting(phase, cycle, {"firmware": self._lines.at(pc).to_dict(pc) | called}, cause)

    def _with_true_root(self, params: Params, pairs: Sequence[Pair]) -> list[Pair]:
        """Give all inputs the PK.root of the first, since a signer may check its signature against that."""
        root = self._root(params, pairs[0].first) if pairs else b""
        return [
            Pair(varied, pairs[0].first.with_root(root), other.with_root(root)) for varied, _, other in pairs
        ]

    def _parted(self, pairs: Sequence[Pair]) -> list[tuple[Pair, Parting]]:
        return [(pairs[twin], self._parting(twin)) for twin in sorted(self._twins.parted)]


def _unexplained(parted: Sequence[tuple[Pair, Parting]]) -> list[tuple[Pair, Parting]]:
    """Return the pairs that differ in both secrets, and parted where none with a single secret did."""
    explained = [parting.place for pair, parting in parted if pair.varied in (SK_SEED, SK_PRF)]
    return [(pair, each) for pair, each in parted if pair.varied == _BOTH and each.place not in explained]


def _with_both_secrets(pair: Pair) -> Pair:
    """Change SK.prf as well as SK.seed, so that one twin tries a key for each."""
    _, first, second = pair
    return Pair(_BOTH, first, _changed(second, "sk_prf", _xor(first.sk_seed, second.sk_seed)[::-1]))


def _one_by_one(pair: Pair) -> list[Pair]:
    """Split a pair that differs in both secrets."""
    _, first, second = pair
    return [
        Pair(varied, first, _changed(first, name, _xor(getattr(first, name), getattr(second, name))))
        for varied, name in ((SK_SEED, "sk_seed"), (SK_PRF, "sk_prf"))
    ]


def _xor(one: bytes, other: bytes) -> bytes:
    return (int.from_bytes(one) ^ int.from_bytes(other)).to_bytes(len(one))


def _flipped(given: TraceInput) -> TraceInput:
    n = len(given.sk_seed)
    return _changed(given, "sk_seed", (1 << given.noise_key % (8 * n)).to_bytes(n))


def _changed(given: TraceInput, name: str, change: bytes) -> TraceInput:
    """The same input under the same masks, but for one secret."""
    share, *masks = getattr(given.key_load, name)
    load = replace(given.key_load, **{name: (_xor(share, change), *masks)})  # type: ignore[arg-type]
    return given._replace(key_load=load, **{name: _xor(getattr(given, name), change)})  # type: ignore[arg-type]
