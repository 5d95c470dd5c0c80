"""The countermeasures against faults that the lab's own signers and boot loader can be built with."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from slhlab._settings import choose

if TYPE_CHECKING:
    from slhlab.slhdsa import Params


@dataclass(frozen=True)
class Cache:
    """Stored WOTS+ signatures. Its size counts `unit`, and `entries` says how many a size holds."""

    unit: str
    usual_size: Callable[["Params"], int]
    largest_size: Callable[["Params"], int]
    entries: Callable[["Params", int], int]


@dataclass(frozen=True)
class Countermeasure:
    """One way to keep a faulty result from being released.

    Attributes:
        levels: The levels of fault injection at which it exists.
        number: Its `Countermeasure` in faults/native/signer.h, if the hash level has it.
        drafts: The copies of a signature that the firmware holds back in private RAM. With any, the firmware
            is built with the macro GUARD_<NAME>.
        redundant: Whether it computes everything twice, and so is meant to stop every single fault.
        shuffles: Whether its second pass takes a random order, for which the host gives a seed.
        doubles_the_soc: Whether it is two SoCs, in place of a change to the firmware.
    """

    name: str
    levels: tuple[str, ...]
    number: int = 0
    drafts: int = 0
    redundant: bool = False
    shuffles: bool = False
    doubles_the_soc: bool = False
    cache: Cache | None = None


_TOP_LAYERS = Cache(
    "layers",
    lambda p: 1,
    lambda p: p.d - 1,
    lambda p, size: sum(1 << p.hp * layers for layers in range(1, size + 1)),
)
_NEWEST_KEYS = Cache(
    "slots in each layer",
    lambda p: -((-2 << p.hp) // 3),  # two thirds of a tree's keys
    lambda p: 4096,
    lambda p, size: sum(min(size, 1 << p.h - p.hp * layer) for layer in range(p.d)),
)
_IN_FIRMWARE = ("hash", "rtl", "gate", "instruction")

COUNTERMEASURES = (
    Countermeasure("none", (*_IN_FIRMWARE, "boot"), 0),
    Countermeasure("verify", _IN_FIRMWARE, 1, drafts=1),
    Countermeasure("recompute", _IN_FIRMWARE, 2, drafts=2, redundant=True),
    Countermeasure("shuffled", _IN_FIRMWARE, 3, drafts=2, redundant=True, shuffles=True),
    Countermeasure("dual", ("hash", "rtl"), 4, redundant=True, doubles_the_soc=True),
    Countermeasure("layer-cache", ("hash",), 5, cache=_TOP_LAYERS),
    Countermeasure("branch-cache", ("hash",), 6, cache=_NEWEST_KEYS),
    Countermeasure("hardened", ("boot",)),
)


def countermeasures_at(level: str) -> dict[str, Countermeasure]:
    return {each.name: each for each in COUNTERMEASURES if level in each.levels}


def find_countermeasure(name: str, level: str) -> Countermeasure:
    known = countermeasures_at(level)
    return known[choose(f"{level}-level countermeasure", name, known)]
