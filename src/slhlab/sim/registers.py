"""The flip-flops of a simulated design."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from slhlab.errors import InputError


class Numbering(NamedTuple):
    """The RTL's index of the first entry, that of the lowest bit, and the step to the next bit."""

    entry: int = 0
    bit: int = 0
    step: int = 1


@dataclass(frozen=True)
class Register:
    """A clocked variable of the RTL: `entries` values of `bits` flip-flops each."""

    index: int
    name: str
    """Its path below the top module, such as `u_cpu.u_regfile.x_q`."""
    group: str
    """The module instance that holds it, such as `cpu.regfile`."""
    entries: int
    entry_bytes: int
    bits: int
    data: NDArray[np.uint8] = field(repr=False, compare=False)
    """A live view, little-endian, for reading."""
    numbering: Numbering = field(default_factory=Numbering)

    def entry_name(self, entry: int) -> str:
        return f"{self.name}[{self.numbering.entry + entry}]" if self.entries > 1 else self.name

    def value(self, entry: int = 0) -> int:
        return int.from_bytes(self.data[entry * self.entry_bytes :][: self.entry_bytes].tobytes(), "little")


def within(group: str, name: str) -> bool:
    """Whether a group is the one of this name, or lies below it."""
    return f"{group}.".startswith(f"{name}.")


def check_group(name: str, groups: Sequence[str]) -> None:
    if not any(within(group, name) for group in groups):
        raise InputError(f"this target has no register group {name!r}: choose from {', '.join(groups)}")


def bits_set(values: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """The Hamming weight of each byte."""
    pairs = values - (values >> 1 & 0x55)
    nibbles = (pairs & 0x33) + (pairs >> 2 & 0x33)
    return np.asarray((nibbles + (nibbles >> 4)) & 0x0F, np.uint8)
