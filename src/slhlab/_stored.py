"""Keeps what earlier releases stored usable."""

import json
from collections.abc import Mapping
from typing import Any

from slhlab._files import to_json

RENAMED_SOURCES: dict[str, str] = {
    # rtl_sha256, without and with dual
    "a9bfacae6119fdcd14d166982adb8eeba3e75ff47be9ae049614a37750831ea7": (
        "2a32e4a5b7d0d312b2e354ddeac516bfb46383b018b7daa72113755b2d2f7329"
    ),
    "ae3cbeeb9d7bb247d4f980c394c04ef7b271cbfb9b018f576d0bfa1c150fa544": (
        "4b158854f86ee7b16c549b861e62ec666fc0fef0a0498f41cab5715bad62f5ce"
    ),
    # Likewise for the stored results of masked, whose RAM was worded differently
    "6323aa7890886e9bc160ba69a2df99967251e7eba3a9b2bb1ae9733dcbf0c099": (
        "92044761c15955bd9777c372a2e9e5b996b652714fcdcf56f3b077ee11cebde9"
    ),
    # The identities of the bitstreams of cpu and accel
    "fa9967e95d8c82d13b0cd1bfcab90ef4": "1faff08ab565238eeb5765a6cd319b4f",
    "0b1731517f503ee16468f2f8acb13aa7": "c4ecf7e553403fafda94bf0035deff5f",
}
"""The hashes of released sources, and those of today's sources, which make exactly the same traces.

Sets, checkpoints and results carry the hashes of rtl/ and firmware/, and any edit changes those. If an edit
leaves every trace as it was, map the released hash to the new one here, so that users' runs still resume and
their bitstreams are still accepted. If it changes only `masked`, update `_ALIKE_UNMASKED` in
targets/soc/design.py. Otherwise remove the entries of both.
"""


def differences(stored: Mapping[str, Any], wanted: Mapping[str, Any]) -> list[str]:
    """How the settings of a run differ from stored ones. What only one side has differs too."""

    def today(value: object) -> object:
        return RENAMED_SOURCES.get(value, value) if isinstance(value, str) else value

    wanted, found = json.loads(to_json(dict(wanted))), []
    for name in {**stored, **wanted}:
        before, now = stored.get(name), wanted.get(name)
        if isinstance(before, dict) and isinstance(now, dict):
            found += [f"{name}.{each}" for each in differences(before, now)]
        elif today(before) != today(now):
            found.append(f"{name} was {before}, now {now}")
    return found
