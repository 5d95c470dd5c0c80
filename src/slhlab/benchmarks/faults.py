"""Times hash-level injection, and the analysis of faulty signatures, beside the unit U."""

import tempfile
import time
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from slhlab._progress import progress
from slhlab.benchmarks.host import measure_u
from slhlab.catalog.countermeasures import countermeasures_at
from slhlab.evaluate.signatures import SignatureCheck
from slhlab.faults import FaultedSigner, HashSource, Request
from slhlab.faults.sweep import rows
from slhlab.slhdsa import encode_message, get_params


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
    params: str = "shake-128f",
    countermeasures: Iterable[str] = tuple(countermeasures_at("hash")),
    injections: int = 2000,
) -> list[InjectionRow]:
    """A row for each countermeasure. The one fault-free signature that a sweep starts with is not counted."""
    measured = []
    for countermeasure in countermeasures:
        with HashSource(params, countermeasure).open() as injector:
            u, start = measure_u(), time.thread_time()
            rows.encode(
                rows.cells(i, countermeasure, i, injector.replay(i).injection) for i in range(injections)
            )
            each = (time.thread_time() - start) / injections
        measured.append(InjectionRow(params, countermeasure, injections, 1e3 * each, 1e3 * u, each / u))
    return measured


@dataclass(frozen=True)
class AnalysisRow:
    """The CPU time of `faults analyse`, on signatures of distinct messages that each had a fault."""

    params: str
    signatures: int
    reused_keys: int
    seconds: float
    analysis_over_u: float


def bench_analysis(params: str = "shake-128f", count: int = 10_000) -> list[AnalysisRow]:
    key = Request.from_seed(get_params(params), 0).key
    signer = FaultedSigner(key)
    with tempfile.TemporaryDirectory() as folder, progress("Making faulty signatures", count) as advance:
        for i in range(count):
            Path(folder, f"{i}.msg").write_bytes(b"%d" % i)
            Path(folder, f"{i}.sig").write_bytes(signer(encode_message(b"%d" % i)) or b"")
            advance(1)
        u, start = measure_u(), time.thread_time()
        found = SignatureCheck(Path(folder), key.public_key).answer().to_dict()
        seconds = time.thread_time() - start
    return [AnalysisRow(params, count, found["reused_keys"], seconds, seconds / u)]
