"""How a target shows whether two inputs take the same course in time."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple

from slhlab.errors import Unavailable
from slhlab.slhdsa import Params
from slhlab.targets.inputs import TraceInput


class Pair(NamedTuple):
    """Two inputs that differ in `varied` alone: the name of a secret, PUBLIC or MASKS."""

    varied: str
    first: TraceInput
    second: TraceInput


PUBLIC, MASKS = "the public inputs", "the masks"
SK_SEED, SK_PRF = "SK.seed", "SK.prf"
BRANCH, ADDRESS, OPERAND = "branch", "address", "operand"

RANDOM_KEYS = 12
"""How many twins of a long run have secrets that are drawn at random."""

Pause = Callable[[], None]
"""Is called now and then during long work, and raises to cancel it."""


class Parting(NamedTuple):
    """Where two runs first take different ways. `cycle` counts from the start of `phase`.

    `place` has keys for result.json, such as "firmware" or "driver", each with a `file` and a `line`.
    `cause` says what differs there: a BRANCH, an ADDRESS, or an OPERAND that decides an instruction's time.
    """

    phase: str
    cycle: int
    place: Mapping[str, Mapping[str, Any]]
    cause: str = BRANCH


class Comparison(NamedTuple):
    """`reached` says whether any register differed between the runs, within the window itself."""

    partings: Sequence[Parting]
    reached: bool


class LongRun(NamedTuple):
    """A run of a signer from the key load to the end of layer 0, or to the end of the `whole` signature.

    `params` may be a reduced set. `cycles` and `seconds` are estimates that depend on the target alone.
    """

    params: Params
    whole: bool
    cycles: int
    seconds: float


class LongRunResult(NamedTuple):
    """What parted in a long run, each with what was varied.

    A run is not `finished` if a twin with another secret parted. `in_wots` says whether it had left FORS.
    """

    found: Sequence[tuple[str, Parting]]
    finished: bool
    in_wots: bool


class TimingComparator(ABC):
    """Runs pairs of inputs up to the end of a window. Each thread opens its own."""

    cycles: int
    """About how long one run is."""
    pairs_at_once = 1
    always_whole = False
    """Whether a signer is followed through a whole signature, however long that takes."""
    slowness = 1.0
    """How many times its estimate a long run takes on this machine."""
    method = (
        "Each trace is run against twins that differ from it in one input alone, and they are compared cycle "
        "by cycle from the key load to the end of the window. A long run has twins that differ in both "
        "secrets, and goes on through layer 0 or the whole signature. What the signature publishes is made "
        "the same in all twins. This is simulated: no cache, bus or clock of a real chip was measured, and "
        "an address that follows a secret but costs the same time is not seen."
    )
    watched = "the window"
    """Where `reached` looks. The window's name follows this."""
    left_out: Mapping[str, str] = MappingProxyType({})
    """What it cannot judge, each with the reason."""

    def secret_pairs(self, first: TraceInput, second: TraceInput) -> list[Pair]:
        """The pairs to try, given two inputs that differ in the tested secret alone."""
        return [Pair("the secret", first, second)]

    @abstractmethod
    def compare(self, pairs: Sequence[Pair], pause: Pause) -> list[Comparison]:
        """One for each pair. What follows from a secret but is published must not make two runs part.

        The pairs are those of at most `pairs_at_once` traces.
        """

    def long_run(self, whole: bool) -> LongRun:
        """Plan a run of a signer that goes on past the window."""
        raise Unavailable("its timing can be compared only within a window")

    def compare_far(
        self, run: LongRun, pairs: Sequence[Pair], controls: Sequence[Pair], pause: Pause
    ) -> LongRunResult:
        """Follow one input with its twins, until the run ends or one with another secret parts.

        The first `RANDOM_KEYS` twins have another SK.seed, and get another SK.prf too. The `controls` have
        other masks, and are tried only if a twin has parted.
        """
        raise NotImplementedError
