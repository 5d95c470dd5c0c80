"""Times hash-level injection, the sweep of a hash unit, and the analysis of faulty signatures, in U."""

import tempfile
import time
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from slhlab._progress import progress
from slhlab.benchmarks.host import measure_u
from slhlab.benchmarks.own import timed
from slhlab.catalog.countermeasures import countermeasures_at
from slhlab.errors import ToolError
from slhlab.evaluate.faults import sweep
from slhlab.evaluate.signatures import SignatureCheck
from slhlab.faults import FaultedSigner, HashSource, Request, make_sources
from slhlab.faults.sweep import rows
from slhlab.runner.workers import Execution
from slhlab.slhdsa import encode_message, get_params
from slhlab.targets.soc.regmap import source_folder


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
class UnitRow:
    """The CPU time of one whole sweep of a hash unit, with its set-up and its report."""

    work: str
    faults: int
    built_into_signatures: str
    sweep_over_u: float


def _unit_sweep(work: str, **settings: Any) -> UnitRow:
    (source,) = make_sources(
        None, ["none"], target=source_folder("examples") / "rtl/prf/plain.toml", **settings
    )
    with (
        source.open(),
        tempfile.TemporaryDirectory() as out,
    ):  # opening it makes the builds, which are not timed
        cost, result = timed(lambda: sweep([source], out, execution=Execution(1)), 1)
    if result.fault_findings[0].outcome != "seed-recovered" or result.coverage.counts["untried"]:
        raise ToolError(
            f"the sweep of {work} has missed faults, so its time does not count: {result.summary}"
        )
    return UnitRow(work, result.totals["injections"], "all" if source.exhaustive else "some", cost)


def bench_unit() -> list[UnitRow]:
    """Flips in every cycle of one PRF call, on the example with a Keccak state of 1,600 bits."""
    return [
        _unit_sweep("every flip-flop", sites=["flip-flops"]),
        _unit_sweep("every flip-flop", sites=["flip-flops"], exhaustive=True),
        _unit_sweep("every flip-flop and gate"),
    ]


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
