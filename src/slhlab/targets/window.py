"""The part of a target's work that a trace covers."""

from dataclasses import dataclass

from slhlab._settings import parse_span
from slhlab.errors import InputError

_NAMES = ("first-prf", "key-load", "first-chains", "sign", "all")


@dataclass(frozen=True)
class Window:
    """A named window, or the cycles from `start` up to `stop`, counted from the sign command."""

    name: str
    start: int = 0
    stop: int | None = None

    @classmethod
    def parse(cls, text: "str | Window") -> "Window":
        if isinstance(text, Window):
            return text
        if (name := text.strip().lower()) in _NAMES:
            return cls(name)
        if ":" not in name:
            raise InputError(f"unknown window {text!r}: choose {', '.join(_NAMES)}, or A:B in cycles")
        span = parse_span(text, "the window")
        return cls("cycles", span.start, span.stop)

    @property
    def is_whole(self) -> bool:
        """Whether it reaches to the end of the target's work."""
        return self.name in ("sign", "all")

    def __str__(self) -> str:
        return self.name if self.stop is None else f"{self.start}:{self.stop}"


FIRST_CHAINS = Window("first-chains")
"""A few whole WOTS+ chains, early in layer 0. Each kind of signer finds them in its own way."""
