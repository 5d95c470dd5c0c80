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
        is_test = (events["begins"] != 0) & (events["adrs"][:, 0].astype(int) >= params.d)
        # The self-test follows the last other call. Its own calls start in a layer that the set lacks.
        events = events[: is_test.argmax()] if is_test.any() else events
        begins = events[events["begins"] != 0]
        if not len(begins):
            raise InputError("the firmware announces no hash call")
        named = np.isin(begins["probe"], (MAP.PROBE_PRF_MSG, MAP.PROBE_H_MSG))
        fors = np.isin(begins["adrs"][:, 3], FORS_TYPES)
        parts = np.where(named, 0, np.where(fors, 1, 2 + begins["adrs"][:, 0]))
        changes = np.flatnonzero(np.diff(parts)) + 1
        self.places = signature_places(params)
        self._starts = begins["cycle"][changes].tolist()
        self._names: list[str] = [self.places[part] for part in (parts[0], *parts[changes])]
        self_test = int(events["cycle"][-1]) if is_test.any() else None
        for name, start in ((SELF_TEST, self_test), (DECISION, decision)):
            if start is not None:
                self.places.append(name)
                self._starts.append(start)
                self._names.append(name)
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
