"""A user's signer on whole signatures, and the check that the start of one is right."""

import time
from collections.abc import Iterator
from dataclasses import replace
from itertools import count

from slhlab._progress import duration, note, progress
from slhlab.errors import InputError, ToolError
from slhlab.slhdsa import Params, reference
from slhlab.slhdsa.params import FIPS_205, SPHINCS_3_1
from slhlab.slhdsa.sizes import signing_hash_calls
from slhlab.targets.firmware.expected import Expected
from slhlab.targets.firmware.machine import DONE, SIGHTED, Machine
from slhlab.targets.firmware.survey import own_input
from slhlab.targets.firmware.tracer import PATIENCE, Call, Finder, Run
from slhlab.targets.inputs import MESSAGE_BYTES, TraceInput
from slhlab.targets.signing import Signing
from slhlab.targets.soc import mailbox
from slhlab.targets.soc.regmap import MAP

_STEP = 1 << 18
_MOST_CYCLES_A_CALL = 1_000_000
_LONG_SECONDS = 5
_PATH_NODES = 4  # of the first FORS tree, which the check covers


def _steps(machine: Machine, params: Params, given: TraceInput, run: Run | None = None) -> Iterator[int]:
    """Signs, and yields the cycles so far now and then, and at the end. `run` collects the hash calls."""
    if len(given.message) > MAP.LIMIT_MESSAGE:
        raise InputError(
            f"a [firmware] target takes messages of up to {MAP.LIMIT_MESSAGE:,} bytes with their context, "
            f"not {len(given.message):,}: use --prehash"
        )
    machine.restart([output.value for output in run.expected.outputs] if run else [])
    mailbox.post(machine, mailbox.load_key(params, given.key_load))
    while not machine.run(PATIENCE, start=not machine.cycle) & DONE:  # PK.root is an expected value too
        if machine.cycle >= PATIENCE:
            raise ToolError(f"{machine.name} hangs {machine.where()}, while it loads the key")
    mailbox.post(machine, mailbox.sign(params, given.message, given.opt_rand))
    first, stop, finder = machine.cycle, 0, run and Finder(run, False)
    with progress(f"Signing on {machine.name}, cycles", None) as advance:
        while not stop & DONE:
            if machine.cycle > PATIENCE + signing_hash_calls(params) * _MOST_CYCLES_A_CALL:
                raise ToolError(f"{machine.name} hangs {machine.where()}")
            stop = machine.run(_STEP, start=machine.cycle == first)
            advance(machine.port.cycles)
            if finder and stop & SIGHTED:
                finder.sight(machine.port.sighted, machine.cycle - first, machine.port.pc, False)
            yield machine.cycle - first


def _compare(machine: Machine, signing: Signing) -> None:
    p, right = signing.params, signing.signature
    found, length = (
        machine.read(MAP.MAILBOX_SIGNATURE, len(right)),
        machine.read(MAP.MAILBOX_SIGNATURE_BYTES, 4),
    )
    if found != right:
        at = next(i for i in range(len(right)) if found[i] != right[i])
        part = "R" if at < p.n else "FORS" if at < (1 + p.k * (1 + p.a)) * p.n else "the hypertree"
        raise ToolError(
            f"{machine.name} signs wrongly: its signature differs from the reference's for {p.label} "
            f"from byte {at:,} on, in {part}"
        )
    if (returned := int.from_bytes(length, "little")) != len(right):
        raise ToolError(f"slhlab_sign of {machine.name} returned {returned:,}, not the length {len(right):,}")


def _finish(machine: Machine, steps: Iterator[int], about: int) -> int:
    """States the time that `about` so many cycles will take, once the first have shown the pace."""
    began, told, cycles = time.monotonic(), False, 0
    for cycles in steps:
        if not told and cycles >= 4 * _STEP:
            told, seconds = True, (time.monotonic() - began) * about / cycles
            if seconds > _LONG_SECONDS:
                note(f"{machine.name} signs in about {about:,} cycles, which takes {duration(seconds)}")
    return cycles


def sign(machine: Machine, params: Params, given: TraceInput, about: int) -> tuple[bytes, int]:
    """The signature, which is the reference's, and its cycles, of which `about` is an estimate."""
    cycles = _finish(machine, _steps(machine, params, given), about)
    _compare(machine, signing := Signing(params, given))
    return signing.signature, cycles


def hash_calls(machine: Machine, params: Params, given: TraceInput, about: int) -> tuple[list[Call], int]:
    """Like `sign`, but gives the calls. Their cycles count from the command to sign."""
    run = Run(Expected(params, given, 1 << 62), sign_at=0)
    cycles = _finish(machine, _steps(machine, params, given, run), about)
    _compare(machine, Signing(params, given))
    return run.calls, cycles


def check_start(machine: Machine, params: Params) -> None:
    """Every hash call may be right, and yet the wrong ones be published: that shows only in the signature.

    The message is one for which the signature's start comes early, in whatever order the tree is walked.
    """
    other = replace(params, scheme=SPHINCS_3_1 if params.scheme == FIPS_205 else FIPS_205)
    n, nodes = params.n, min(params.a, _PATH_NODES)
    for number in count(2):
        given = own_input(params, number, MESSAGE_BYTES)
        signing = Signing(params, given)
        leaf, others = signing.revealed_leaves[0], Signing(other, given).revealed_leaves[0]
        if leaf < 1 << nodes and leaf != others:
            break
    fn, seed = signing.fn, given.sk_seed
    path = [reference.fors_node(fn, seed, leaf >> z ^ 1, z, signing.fors) for z in range(nodes)]
    start = b"".join([signing.randomizer, reference.fors_sk_gen(fn, seed, signing.fors, leaf), *path])
    mistaken, told = reference.fors_sk_gen(fn, seed, signing.fors, others), False
    for cycles in _steps(machine, params, given):
        found = machine.read(MAP.MAILBOX_SIGNATURE, len(start))
        if found == start:
            return
        if found[n : 2 * n] == mistaken:
            raise ToolError(
                f"{machine.name} gets no verdict, since it picks its FORS leaves by the other standard: "
                f'write standard = "{other.scheme}" in the target file'
            )
        if cycles > PATIENCE and not told:
            told = True
            note(
                f"{machine.name} has not yet written the start of the signature, so it signs on, for up to "
                f"{signing_hash_calls(params):,} hash calls (once; the answer is cached)"
            )
    _compare(machine, signing)
