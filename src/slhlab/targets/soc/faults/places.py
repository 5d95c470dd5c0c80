"""Which part of the signature the SoC is working on in each cycle of the undisturbed command."""

from bisect import bisect_right

import numpy as np
from numpy.typing import NDArray

from slhlab.errors import InputError
from slhlab.slhdsa import Params
from slhlab.slhdsa.hashes import FORS_TYPES
from slhlab.targets.faulting import signature_places
from slhlab.targets.soc.regmap import MAP

DECISION, SELF_TEST = "decision", "self-test"


class Places:
    def __init__(self, events: NDArray[np.void], params: Params, decision: int | None) -> None:
        begins = events[events["begins"] != 0]
        if not len(begins):
            raise InputError("the firmware announces no hash call")
        named = np.isin(begins["probe"], (MAP.PROBE_PRF_MSG, MAP.PROBE_H_MSG))
        fors = np.isin(begins["adrs"][:, 3], FORS_TYPES)
        parts = np.where(named, 0, np.where(fors, 1, 2 + begins["adrs"][:, 0]))
        tests = np.flatnonzero(parts >= 2 + params.d)  # the self-test starts in a layer that no set has
        checking = [int(begins["cycle"][first]) for first in tests[:1]]
        begins, parts, named, fors = (
            each[: min(tests, default=None)] for each in (begins, parts, named, fors)
        )
        changes = np.flatnonzero(np.diff(parts)) + 1
        self.places = signature_places(params)
        self._starts = begins["cycle"][changes].tolist()
        self._names: list[str] = [self.places[part] for part in (parts[0], *parts[changes])]
        if checking:
            self.places.append(SELF_TEST)
            self._starts += checking
            self._names.append(SELF_TEST)
        if decision is not None:
            self.places.append(DECISION)
            self._starts.append(decision)
            self._names.append(DECISION)
        first = begins[fors & ~named][0]
        self.first_fors_call = int(first["cycle"]), int(first["probe"])
        """Its cycle, and where software holds its address; 0 for the hash unit."""
        self.pass_starts = begins["cycle"][begins["probe"] == MAP.PROBE_PRF_MSG].tolist()

    def windows(self) -> dict[str, range]:
        """The cycles of each part but the last, where it is first computed."""
        spans = zip(self._names, map(range, [0, *self._starts], self._starts), strict=False)
        return dict(reversed(list(spans)))

    def place(self, cycle: int) -> str:
        return self._names[bisect_right(self._starts, cycle)]
