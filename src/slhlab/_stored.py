"""Holds all that exists only so that what earlier releases stored still opens.

To make a release, record what it stores and what its docs show, as tests/release/record.py describes.
If a stored format changes, raise its version, and convert records of the earlier one here.

Sets, checkpoints, results and bitstreams carry a hash of the RTL's code, which ignores comments and layout.
If an edit of the code leaves every trace as it was, map the released hash to the new one in `_SAME_TRACES`.
If it leaves only those of `cpu` and `accel`, map the new hash to the released one in `ALIKE_UNMASKED`.
The same holds for the firmware, whose hash is of its bytes. tests/release compares those traces.
"""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from slhlab._files import to_json
from slhlab.errors import InputError

# The two releases called 0.1.0 hashed the bytes of their RTL. These are its hashes, without and with dual.
_FIRST = "a9bfacae6119fdcd14d166982adb8eeba3e75ff47be9ae049614a37750831ea7"
_FIRST_DUAL = "ae3cbeeb9d7bb247d4f980c394c04ef7b271cbfb9b018f576d0bfa1c150fa544"
_SECOND = "92044761c15955bd9777c372a2e9e5b996b652714fcdcf56f3b077ee11cebde9"
_SECOND_DUAL = "85287f1abfd750b7748313f1dc00790a3ad0296a1333c76f638a68dbbf9ab35f"

RELEASED_CODE = {
    "3a93abab94cb0b81bf1f6e67e3eb4fe4": _FIRST,
    "1fc45c0349d444078a83f7d1af9c47bd": _FIRST_DUAL,
    "9741588474b867423ddeb516a5088d7a": _SECOND,
    "1d00e5aa9a64ebac6ae37aa33e1ee587": _SECOND_DUAL,
    # Their folders rtl/cw305
    "8e288991d60b23a4c0e38150cbbfe4b6": "7d97d92c29416b76dadd89d255dc64c6b6e6eefa2d83d9b86ffe7d00cfb78acc",
    "58f10076e30a7a430263037ef55032ab": "c62f5780beb601435e30658c7aef5404ba4404864e4629664a9ca23548837235",
}
"""How `hash_code` starts for those releases, and the hash that they keep. Later releases add nothing here."""

_UNMASKED = "2a32e4a5b7d0d312b2e354ddeac516bfb46383b018b7daa72113755b2d2f7329"
_UNMASKED_DUAL = "4b158854f86ee7b16c549b861e62ec666fc0fef0a0498f41cab5715bad62f5ce"
_CW305 = RELEASED_CODE["58f10076e30a7a430263037ef55032ab"]
_FIRMWARE = "d91cb54ec9905eec1e70783d29b2ed23370cbcb371bca71b3544de6d5cda8ad6"

ALIKE_UNMASKED = {
    _SECOND: _UNMASKED,
    _SECOND_DUAL: _UNMASKED_DUAL,
    # Today's sources
    "b9c34aec40c703fc2791fbe49e8805477dea3ebd8d4f6c7f0e65e6c369d6b4d0": _UNMASKED,
    "b64a4fd3de24d805091aa3ada68bdb6b84484e861ca580b3959e89cdc534a624": _UNMASKED_DUAL,
    "dcea714db130ca67a6873ab0e4b6a1de23f75fb552d80028f1bc5acfc26c4090": _CW305,
    "cfcda0b6eaab5b2a1e94cff02a34d79fe0a3326e0a517172bde7e7e2f4b678b5": _FIRMWARE,
}
"""The hash of some sources, and the one that they have for builds with no masks and no guard."""

MODELLED_CIRCUITS = ("8b595e801f48822aa14746f9f1ef0566eefeeec6710200e90e790d8b205464b8",)
"""`circuit_hash` of the released RTL that the fast model still follows."""

ADDED_CONSTANTS = ("MAILBOX_UNMASKED", "CONSENT_UNMASKED", "COMMAND_ERASE", "STATUS_NO_SEED", "REG_VOUCH")
"""What today's firmware takes from registers.toml, and a copy of the released file lacks."""

SCANNING_BITSTREAMS = {
    "fa9967e95d8c82d13b0cd1bfcab90ef4": "1faff08ab565238eeb5765a6cd319b4f",
    "0b1731517f503ee16468f2f8acb13aa7": "c4ecf7e553403fafda94bf0035deff5f",
}
"""The first release's bitstreams of `cpu` and `accel`, which have the configuration's CRC on, and today's."""

_SAME_TRACES = {
    _FIRST: _UNMASKED,
    _FIRST_DUAL: _UNMASKED_DUAL,
    "6323aa7890886e9bc160ba69a2df99967251e7eba3a9b2bb1ae9733dcbf0c099": _SECOND,  # in paper/stored
    **SCANNING_BITSTREAMS,
}

FIRST_VERSION = "0.1.0"
"""The version of the slhlab that wrote a checkpoint which names none."""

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

_replaced: set[tuple[str, str]] = set()


def replaces_hash(digest: str, earlier: str) -> str:
    """Return `digest`, and let `differences` accept `earlier`, which 0.1.0 gave the same files, in its place.

    No table can list the hashes of users' own copies of the RTL, so they are noted as the copies are read.
    """
    _replaced.update({(earlier, digest), (digest, earlier)})
    return digest


def differences(stored: Mapping[str, Any], wanted: Mapping[str, Any]) -> list[str]:
    """List how the settings of a run differ from stored ones. What only one side has differs too."""
    wanted, found = json.loads(to_json(dict(wanted))), []
    for name in {**stored, **wanted}:
        before, now = stored.get(name), wanted.get(name)
        if isinstance(before, dict) and isinstance(now, dict):
            found += [f"{name}.{each}" for each in differences(before, now)]
        elif not _same(before, now):
            found.append(f"{name} differs" if name == "fixed_key" else f"{name} was {before}, now {now}")
    return found


def _same(before: object, now: object) -> bool:
    if isinstance(before, str) and isinstance(now, str):
        return (before, now) in _replaced or _SAME_TRACES.get(before, before) == _SAME_TRACES.get(now, now)
    return before == now


def check_version(where: object, version: int, newest: int = 1) -> None:
    """Refuse data whose format is later than `newest`, the one that this slhlab writes."""
    if version > newest:
        raise InputError(f"{where} was written by a newer slhlab (format version {version}): upgrade slhlab")


@contextmanager
def read_record(path: Path, damaged: str, newest: int = 1, text: str | None = None) -> Iterator[Any]:
    """Yield the JSON object in `path`, or in `text` from that file, after checking its `format_version`.

    If it is malformed, or the block finds it so, the error is the path followed by `damaged`.
    """
    try:
        record = json.loads(path.read_bytes() if text is None else text)
        check_version(path, record["format_version"], newest)
        yield record
    except InputError:
        raise
    except FileNotFoundError as error:
        raise InputError(f"{error.filename} is missing") from None
    except (ValueError, LookupError, TypeError, AttributeError, EOFError, OverflowError, RecursionError):
        raise InputError(f"{path} {damaged}") from None


def earlier_run(folder: Path) -> dict[str, Any] | None:
    """What the results in a folder without a checkpoint tell of their run. None if there are none.

    In 0.1.0, `recover`, `evaluate` and `faults analyse` wrote no checkpoint, and the demo only its page.
    """
    path, page = folder / "result.json", folder / "report.html"
    if path.is_file():
        with read_record(path, "is not slhlab's: choose another output folder") as result:
            found = {**result["settings"], **result["provenance"]}
            paths = {name: str(Path(found[name]).resolve()) for name in ("set", "folder") if name in found}
            return (
                found
                | paths
                | {"campaign": next((_COMMANDS[key] for key in _COMMANDS if key in result), None)}
            )
    if page.is_file():
        return {"campaign": "demo" if b"<h1>Does signing leak" in page.read_bytes() else None}
    return None
