"""What a simulated sample counts."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class RegisterModel:
    """Counts the bits that `bits` leaves set, given the flip-flops before and after a clock edge."""

    name: str
    bits: Callable[[Any, Any], Any]


@dataclass(frozen=True)
class NetModel:
    """Counts the nets of a netlist that settle to a new value, or with `glitches` every transition."""

    name: str
    glitches: bool


TOGGLES = RegisterModel("toggles", lambda before, after: before ^ after)
"""The default, which every simulator counts by itself."""

_MODELS: tuple[RegisterModel | NetModel, ...] = (
    TOGGLES,
    RegisterModel("weight", lambda before, after: after),
    NetModel("nets", glitches=False),
    NetModel("glitches", glitches=True),
)
LEAKAGE_MODELS = {model.name: model for model in _MODELS}
