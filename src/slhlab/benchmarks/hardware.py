"""Cycles, hash calls, firmware size and stack depth of the targets, and the simulator's speed."""

import hashlib
import statistics
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from slhlab import slhdsa
from slhlab._progress import show_step
from slhlab.benchmarks.host import measure_u
from slhlab.errors import ToolError
from slhlab.slhdsa import Params
from slhlab.targets.inputs import SPLIT_BYTES, KeyLoad
from slhlab.targets.soc.design import TARGETS, Design
from slhlab.targets.soc.meter import MeteredSigner
from slhlab.targets.soc.recorder import Recorder

VERIFICATIONS = 16
"""Only verification takes a time that depends on the message, so it is averaged over this many."""


@dataclass(frozen=True)
class CycleRow:
    target: str
    params: str
    standard: bool
    operation: str
    cycles: int
    hash_calls: dict[str, int]
    cycles_per_call: float
    stack_bytes: int
    firmware_bytes: int
    sloth_cycles: int | None = None


@dataclass(frozen=True)
class SimulatorRow:
    target: str
    million_cycles_per_second: float
    """Of CPU time, while signing, with toggles counted."""
    cycles_per_u: int


def _bytes(label: str, count: int) -> bytes:
    return hashlib.shake_256(label.encode()).digest(count)


def _measure(signer: MeteredSigner, target: str, params: Params) -> Iterator[CycleRow]:
    def row(operation: str, cycles: Sequence[int], correct: bool) -> CycleRow:
        if not correct:
            raise ToolError(f"{target} disagrees with the host signer on {params.label} {operation}")
        calls = {name: round(count / len(cycles)) for name, count in signer.take_hash_calls().items()}
        mean = round(statistics.fmean(cycles))
        return CycleRow(
            target=target,
            params=params.name,
            standard=params.standard,
            operation=operation,
            cycles=mean,
            hash_calls=calls,
            cycles_per_call=mean / sum(calls.values()),
            stack_bytes=signer.stack_bytes(),
            firmware_bytes=signer.firmware_bytes,
        )

    key = slhdsa.keygen(params, _bytes("key", 3 * params.n))
    messages = [slhdsa.encode_message(_bytes(f"message {i}", 32)) for i in range(VERIFICATIONS)]
    signatures = [slhdsa.sign_internal(key, message) for message in messages]
    made, cycles = signer.keygen(params, key.sk_seed, key.sk_prf, key.pk_seed)
    yield row("keygen", [cycles], made == key)
    signature, cycles = signer.sign(key, messages[0])
    yield row("sign", [cycles], signature == signatures[0])
    answers = [signer.verify(key.public_key, *pair) for pair in zip(messages, signatures, strict=True)]
    yield row("verify", [cycles for _, cycles in answers], all(valid for valid, _ in answers))


def check_supported(sets: Sequence[Params], targets: Sequence[str]) -> None:
    for design in map(Design, targets):
        for params in sets:
            design.check_supports(params)


def bench_hardware(sets: Sequence[Params], targets: Sequence[str] = ("accel", "masked")) -> list[CycleRow]:
    """Each set on each target that can hold its key. Every result is checked against the host signer."""
    rows: list[CycleRow] = []
    for target in targets:
        design = Design(target)
        usable = [params for params in sets if design.refusal(params) is None]
        signer = MeteredSigner(design)
        for params in usable:
            show_step(f"Counting cycles: {params.label} on {target}")
            rows += _measure(signer, target, params)
    return rows


def bench_simulator(cycles: int = 1_000_000) -> list[SimulatorRow]:
    rows = []
    for target in TARGETS:
        recorder = Recorder(target, "shake-128f", f"0:{cycles}")
        part = _bytes("key", 16)
        key = KeyLoad.split(target, part, part, part, part, _bytes("masks", SPLIT_BYTES))
        times = []
        for _ in range(3):
            start = time.process_time()
            recorder.record(key, bytes(32), part)
            times.append(time.process_time() - start)
        rate = cycles / min(times)
        rows.append(SimulatorRow(target, rate / 1e6, round(rate * measure_u())))
    return rows
