"""What a verdict is about, and what it is not."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

SECRETS = ("SK.seed", "SK.prf", "FORS secrets", "chain values")


def percent(share: float) -> str:
    if share >= 0.01:
        return f"{100 * share:.1f}%"
    return np.format_float_positional(100 * share, 2, fractional=False, trim="-") + "%"


def _listed(names: Sequence[str]) -> str:
    return ", ".join([*names[:4], "...", names[-1]] if len(names) > 7 else names)


@dataclass(frozen=True)
class Coverage:
    """The secrets and the phases that a check tested.

    Attributes:
        extent: How much was tested, in words.
        share: That amount as a part of the whole, where the whole is known.
        left_out: What the verdict says nothing about, each with the reason.
        counts: Further figures, for the JSON.
    """

    secrets: Sequence[str] = ()
    phases: Sequence[str] = ()
    extent: str = ""
    share: float | None = None
    left_out: Mapping[str, str] = field(default_factory=dict)
    counts: Mapping[str, int] = field(default_factory=dict)

    @classmethod
    def joined(cls, parts: Sequence["Coverage"], extent: str, left_out: Mapping[str, str]) -> "Coverage":
        """That of several checks. What one of them leaves out, another may have tested."""
        secrets = list(dict.fromkeys(name for part in parts for name in part.secrets))
        phases = list(dict.fromkeys(name for part in parts for name in part.phases))
        gaps = {what: why for part in parts for what, why in part.left_out.items()}
        gaps = {what: why for what, why in gaps.items() if what not in (*secrets, *phases)}
        return cls(secrets, phases, extent, None, {**gaps, **left_out})

    @property
    def amount(self) -> str:
        return self.extent if self.share is None else f"{self.extent} ({percent(self.share)})"

    def lines(self) -> list[str]:
        """One line for what was covered, and one for each reason that something was left out."""
        parts = [", ".join(self.secrets), _listed(self.phases)]
        covered = "; ".join(filter(None, [" in ".join(filter(None, parts)), self.amount]))
        by_reason: dict[str, list[str]] = {}
        for what, why in self.left_out.items():
            by_reason.setdefault(why, []).append(what)
        gaps = [f"Left out: {_listed(names)}, as {why}" for why, names in by_reason.items()]
        return [f"Covered: {covered or 'nothing'}", *gaps]

    def to_dict(self) -> dict[str, Any]:
        return {
            "secrets": list(self.secrets),
            "phases": list(self.phases),
            "extent": self.extent,
            "share": self.share,
            "left_out": [{"what": what, "why": why} for what, why in self.left_out.items()],
            **self.counts,
        }
