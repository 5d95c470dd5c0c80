"""The reasons for which a verdict is inconclusive."""

from dataclasses import dataclass
from typing import Literal

from slhlab._advice import for_the_reader


@dataclass(frozen=True)
class Doubt:
    """`seen` says what is wrong, and `remedy` names the command or option that would settle it.

    A doubt about an answer that was not given is only a warning.
    """

    code: str
    seen: str
    remedy: str
    undermines: Literal["pass", "leak", "both", "specific"] = "pass"
    """The answer that it puts in doubt. "specific" is a pass, but only of a specific test."""
    traces: tuple[int, ...] = ()
    """The first of those that it concerns."""

    def applies(self, leaks: bool) -> bool:
        return self.undermines in ("both", "leak" if leaks else "pass")

    def __str__(self) -> str:
        return for_the_reader(f"{self.seen}: {self.remedy}")

    def to_dict(self) -> dict[str, object]:
        return {"code": self.code, "seen": self.seen, "remedy": self.remedy, "traces": list(self.traces)}
