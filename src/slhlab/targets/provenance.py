"""What was measured, and with what."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from slhlab import __version__


@dataclass(frozen=True)
class Provenance:
    """`target` is None unless the lab knows that a target of its own made the data.

    Attributes:
        sources: Hashes of what the target was built from.
        tools: Versions, and whatever else a backend or a file says of itself.
    """

    simulated: bool
    target: str | None = None
    backend: str | None = None
    sources: Mapping[str, str] = field(default_factory=dict)
    tools: Mapping[str, object] = field(default_factory=dict)

    @classmethod
    def read(cls, flat: Mapping[str, Any]) -> "Provenance":
        """From the form of `to_dict`. Another tool's file may hold anything there."""
        rest = dict(flat)
        target, backend = (str(rest.pop(name)) if name in rest else None for name in ("target", "backend"))
        sources = {name: str(rest.pop(name)) for name in flat if name.endswith("_sha256")}
        return cls(bool(rest.pop("simulated", False)), target, backend, sources, rest)

    def to_dict(self) -> dict[str, Any]:
        known = {"backend": self.backend, "simulated": self.simulated, "target": self.target}
        stated = {name: value for name, value in known.items() if value is not None}
        return {"slhlab": __version__, **stated, **self.sources, **self.tools}
