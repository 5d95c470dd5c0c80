"""What the screen reports."""

from collections.abc import Sequence
from dataclasses import dataclass

from slhlab.analysis.statistics.verdict import LEAK

MOST_LISTED = 100
# A fault matters if it adds this share to the variance of a sample, which takes a fifth off its t.
MATERIAL = 0.5
_MOST_NAMED = 5


@dataclass(frozen=True)
class Defect:
    """A fault that could change a verdict. docs/reference/verdicts.md lists the codes.

    `traces` lists the first of the `n_traces` that are concerned; a fault of the whole set lists none.
    `seen` says in a sentence what was found, and `remedy` what would settle it.
    """

    code: str
    traces: tuple[int, ...]
    n_traces: int
    seen: str
    remedy: str
    undermines_pass: bool
    undermines_leak: bool

    def undermines(self, verdict: str) -> bool:
        return self.undermines_leak if verdict == LEAK else self.undermines_pass


def name_traces(indices: Sequence[int], count: int) -> str:
    """Such as "trace 3", or "traces 3, 8, 9, 14, 20 and 12 more"."""
    names = [str(index) for index in indices[:_MOST_NAMED]]
    if count > len(names):
        names.append(f"{count - len(names):,} more")
    return f"trace {names[0]}" if count == 1 else f"traces {', '.join(names[:-1])} and {names[-1]}"
