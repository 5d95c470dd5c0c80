"""Times hash-level injection beside the unit U."""

import time
from collections.abc import Iterable
from dataclasses import dataclass

from slhlab.benchmarks.host import measure_u
from slhlab.faults import COUNTERMEASURES, HashSource
from slhlab.faults.sweep import rows


@dataclass(frozen=True)
class InjectionRow:
    """The mean CPU time of a random injection, with its grading and its CSV row."""

    params: str
    countermeasure: str
    injections: int
    injection_ms: float
    u_ms: float
    injection_over_u: float


def bench_injection(
    params: str = "shake-128f", countermeasures: Iterable[str] = COUNTERMEASURES, injections: int = 2000
) -> list[InjectionRow]:
    """A row for each countermeasure. The one fault-free signature that a sweep starts with is not counted."""
    measured = []
    for countermeasure in countermeasures:
        with HashSource(params, countermeasure).open() as injector:
            u, start = measure_u(), time.thread_time()
            rows.encode(rows.cells(i, countermeasure, i, injector.inject(i)) for i in range(injections))
            each = (time.thread_time() - start) / injections
        measured.append(InjectionRow(params, countermeasure, injections, 1e3 * each, 1e3 * u, each / u))
    return measured
