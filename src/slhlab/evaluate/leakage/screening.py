"""Faults of the measurement itself: looking for them, and the remedies that a user may ask for."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from slhlab._progress import progress
from slhlab._settings import choose
from slhlab.analysis.alignment import common_pattern, shifted
from slhlab.analysis.screening import Outlier, Screen, find_outliers
from slhlab.analysis.screening.findings import name_traces
from slhlab.capture import Batch
from slhlab.capture.aligning import METHODS
from slhlab.doubts import Doubt
from slhlab.errors import InputError
from slhlab.report.page import Section, Table
from slhlab.report.result import Finding
from slhlab.runner.checkpoint import State
from slhlab.traces import TraceSet

_MOST_SHIFT = 100  # samples
_IN_THE_PATTERN = 32  # traces
_MOST_ROWS = 200


class Screening:
    """The screen, as an accumulator."""

    def __init__(self, order: int, labelled: bool) -> None:
        self._screen, self._labelled = Screen(order), labelled

    def update(self, batch: Batch) -> None:
        self._screen.update(batch.traces, batch.indices.start, batch.labels if self._labelled else None)

    def merge(self, other: Self) -> None:
        self._screen.merge(other._screen)

    def state(self) -> State:
        return self._screen.state()

    def restore(self, state: Mapping[str, NDArray[Any]]) -> None:
        self._screen.restore(state)

    def doubts(self, live: bool) -> list[Doubt]:
        first = "store the traces with `slhlab capture`, and then " * live
        return [
            Doubt(
                found.code,
                found.seen.rstrip("."),
                first + found.remedy.rstrip("."),
                "both"
                if found.undermines_pass and found.undermines_leak
                else "leak"
                if found.undermines_leak
                else "pass",
                found.traces,
            )
            for found in self._screen.findings()
        ]


@dataclass(frozen=True)
class Excluded(Finding):
    outliers: Sequence[Outlier]

    def as_keys(self) -> dict[str, Any]:
        return {"excluded": [{"trace": each.trace, "reason": each.reason} for each in self.outliers]}

    def as_warnings(self) -> list[str]:
        if not self.outliers:
            return ["--exclude-outliers found none, and left nothing out"]
        named = name_traces([each.trace for each in self.outliers], len(self.outliers))
        return [f"--exclude-outliers left out {named}, without looking at any label"]

    def as_sections(self) -> list[Section]:
        rows = [[each.trace, each.reason] for each in self.outliers[:_MOST_ROWS]]
        table = Table(["Trace", "Why"], rows, "They were chosen without their labels. result.json lists all.")
        return [Section("Traces left out", [table])] if rows else []


@dataclass(frozen=True)
class Preparation:
    """What is done to a set's traces as they are read. The files never change, and no label is looked at."""

    align: str | None = None
    exclude_outliers: bool = False

    def __post_init__(self) -> None:
        if self.align is not None:
            choose("alignment", self.align, METHODS)

    def settings(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if value}

    def blocks(self, traces: TraceSet, max_bytes: int) -> Iterator[tuple[int, NDArray[Any]]]:
        if not self.align:
            yield from traces.batches(max_bytes=max_bytes)
            return
        reach, pattern = max(1, min(_MOST_SHIFT, traces.n_samples // 4)), None
        for first, rows in traces.batches(max_bytes=max_bytes):
            if not np.isfinite(rows).all():
                raise InputError(
                    f"{traces.locate(first + int(np.isfinite(rows).all(axis=1).argmin()))} is not finite"
                )
            if pattern is None:
                pattern = common_pattern(traces.read(0, min(traces.n_traces, _IN_THE_PATTERN)), reach)
            yield first, shifted(rows, METHODS[self.align](rows, pattern, reach))

    def excluded(self, traces: TraceSet, max_bytes: int) -> Excluded | None:
        if not self.exclude_outliers:
            return None
        with progress("Looking for outliers, traces", traces.n_traces) as advance:

            def counted() -> Iterator[tuple[int, NDArray[Any]]]:
                for first, rows in self.blocks(traces, max_bytes):
                    yield first, rows
                    advance(len(rows))

            return Excluded(find_outliers(counted()))
