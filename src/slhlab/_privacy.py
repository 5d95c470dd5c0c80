"""Keeps a key that the user gave out of reports, and the files that hold it to their owner."""

import hashlib
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

OWNER_ONLY = 0o600


def holds_given_key(settings: object, provenance: object) -> bool:
    """Whether a run's fixed key is neither the usual zero nor drawn from its seed."""
    if not isinstance(settings, Mapping) or not str(settings.get("fixed_key") or "").strip("0"):
        return False
    return not (isinstance(provenance, Mapping) and provenance.get("key_from") == "seed")


def fingerprint(key: str) -> str:
    """Stands for a key in hex. `printf KEY | sha256sum` starts with the same digits."""
    return f"fingerprint {hashlib.sha256(key.encode()).hexdigest()[:8]}"


def make_private(folder: Path) -> None:
    for path in (folder, *folder.rglob("*")):
        with suppress(OSError):  # some file systems have no modes
            path.chmod(path.stat().st_mode & 0o700)
