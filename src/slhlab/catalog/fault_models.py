"""What an injected fault does."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class FaultModel:
    """One kind of fault.

    Attributes:
        levels: The levels of fault injection that have it. None stands for all.
        bit: The new value of a stored bit, from its old one. Without it, the SoC skips an instruction.
        lasts: Whether that bit is held from then on.
    """

    name: str
    levels: tuple[str, ...] | None
    bit: Callable[[int], int] | None = None
    lasts: bool = False


# The native code of the hash level and of the gate engine numbers its own models in this order.
FAULT_MODELS = (
    FaultModel("flip", None, lambda bit: bit ^ 1),
    FaultModel("random", ("hash",)),
    FaultModel("zero", ("hash", "instruction")),
    FaultModel("stuck0", ("rtl", "boot", "gate"), lambda bit: 0, lasts=True),
    FaultModel("stuck1", ("rtl", "boot", "gate"), lambda bit: 1, lasts=True),
    FaultModel("skip", ("hash", "rtl", "boot", "instruction")),
    FaultModel("cut", ("hash",)),
    *(FaultModel(name, ("instruction",)) for name in ("skip2", "skip3", "skip4", "opcode")),
)


def models_at(level: str) -> dict[str, FaultModel]:
    return {each.name: each for each in FAULT_MODELS if each.levels is None or level in each.levels}
