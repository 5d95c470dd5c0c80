"""TEMP"""

import json
from pathlib import Path
from typing import Any

from slhlab.errors import InputError

FIRST_VERSION = "0.1.0"

# A key that tells each command's result.json from those after it.
_COMMANDS = {
    "not_run": "evaluate",
    "parts": "reproduce",
    "fixed_keys": "tvla with several keys",
    "critical_value": "tvla",
    "decided_by": "probe",
    "other_branches": "timing",
    "injections": "faults",
    "reused_keys": "faults analyse",
    "sk_seed": "recover",
    "runs": "demo",
}


def earlier_run(folder: Path) -> dict[str, Any] | None:
    """What the results in a folder without a checkpoint tell of their run. None if there are none.

    In 0.1.0, `recover`, `evaluate` and `faults analyse` wrote no checkpoint, and the demo only its page.
    """
    path, page = folder / "result.json", folder / "report.html"
    if not path.is_file():
        return (
            {"campaign": "demo" if b"<h1>Does signing leak" in page.read_bytes() else None}
            if page.is_file()
            else None
        )
    try:
        result = json.loads(path.read_bytes())
        if result["format_version"] > 1:
            raise InputError(f"{path} was written by a newer slhlab")
        settings = {**result["settings"], **result["provenance"]}
        paths = {name: str(Path(settings[name]).resolve()) for name in ("set", "folder") if name in settings}
        return settings | paths | {"campaign": next(_COMMANDS[key] for key in _COMMANDS if key in result)}
    except InputError:
        raise
    except (ValueError, KeyError, TypeError, StopIteration, RecursionError):
        return {"campaign": None}
