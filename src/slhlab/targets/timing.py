"""How a target shows whether two inputs take the same course in time."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from slhlab.targets.inputs import TraceInput


class Pair(NamedTuple):
    """Two inputs that differ in `varied` alone: the name of a secret, PUBLIC or MASKS."""

    varied: str
    first: TraceInput
    second: TraceInput


PUBLIC, MASKS = "the public inputs", "the masks"


class Parting(NamedTuple):
    """Where two runs first take different ways. `cycle` counts from the start of `phase`.

    `place` has keys for result.json, such as "firmware" or "driver", each with a `file` and a `line`.
    """

    phase: str
    cycle: int
    place: Mapping[str, Mapping[str, Any]]


class Comparison(NamedTuple):
    """`reached` says whether any register differed between the runs, within the window itself."""

    partings: Sequence[Parting]
    reached: bool


class TimingComparator(ABC):
    """Runs pairs of inputs up to the end of a window. Each thread opens its own."""

    cycles: int
    """About how long one run is."""
    pairs_at_once = 1
    method = (
        "Each trace is run against twins that differ from it in one input alone, and they are compared cycle "
        "by cycle up to the end of the window. What a signature publishes, R and the WOTS+ digits, is made "
        "the same in both. This is simulated: no cache, bus or clock of a real chip was measured, and an "
        "address that follows a secret but costs the same time is not seen."
    )
    watched = "the window"
    """Where `reached` looks. The window's name follows this."""

    def secret_pairs(self, first: TraceInput, second: TraceInput) -> list[Pair]:
        """The pairs to try, given two inputs that differ in the tested secret alone."""
        return [Pair("the secret", first, second)]

    @abstractmethod
    def compare(self, pairs: Sequence[Pair]) -> list[Comparison]:
        """One for each pair. What follows from a secret but is published must not make two runs part."""
