"""A user's signer on whole signatures, and the check that the start of one is right."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import count

from slhlab import slhdsa
from slhlab._progress import duration, progress, show_step
from slhlab.errors import ToolError
from slhlab.slhdsa import Params, reference
from slhlab.slhdsa.params import FIPS_205, SPHINCS_3_1
from slhlab.slhdsa.sizes import signing_hash_calls
from slhlab.targets.firmware.expected import Expected
from slhlab.targets.firmware.machine import DONE, PATIENCE, SIGHTED, Machine
from slhlab.targets.firmware.survey import own_input
from slhlab.targets.firmware.tracer import Call, Finder, Run
from slhlab.targets.inputs import MESSAGE_BYTES, TraceInput
from slhlab.targets.signing import Signing

_STEP = 1 << 18
_MOST_CYCLES_A_CALL = 1_000_000
_LONG_SECONDS = 5
_PATH_NODES = 4  # of the first FORS tree, which the check covers


def load(machine: Machine, params: Params, given: TraceInput, expected: Sequence[bytes] = ()) -> None:
    """Restart, and load the key."""
    machine.restart(expected)
    machine.load_key(params, given.key_load)
    while not machine.run(PATIENCE) & DONE:  # PK.root is an expected value too
        if machine.cycle >= PATIENCE:
            raise ToolError(f"{machine.name} hangs {machine.where()}, while it loads the key")


def steps(machine: Machine, doing: str, calls: int, finder: Finder | None = None) -> Iterator[int]:
    """Run a command of about so many hash calls. Yield its cycles so far now and then, and at the end."""
    first, stop = machine.cycle, 0
    with progress(f"{doing} on {machine.name}, cycles", None) as advance:
        while not stop & DONE:
            if (before := machine.cycle) > PATIENCE + calls * _MOST_CYCLES_A_CALL:
                raise ToolError(f"{machine.name} hangs {machine.where()}")
            stop = machine.run(_STEP) if finder else machine.hurry(_STEP)
            advance(machine.cycle - before)
            if finder and stop & SIGHTED:
                finder.sight(machine.sighted, machine.cycle - first, machine.sighted_by, False)
            yield machine.cycle - first


def signing_steps(
    machine: Machine, params: Params, given: TraceInput, run: Run | None = None
) -> Iterator[int]:
    """Load the key and sign. `run` collects the hash calls."""
    load(machine, params, given, [output.value for output in run.expected.outputs] if run else [])
    machine.sign(params, given.message, given.opt_rand)
    return steps(machine, "Signing", signing_hash_calls(params), Finder(run, False) if run else None)


def check_length(machine: Machine, params: Params) -> None:
    if (returned := machine.returned()) != params.sig_bytes:
        raise ToolError(
            f"slhlab_sign of {machine.name} returned {returned:,}, not the length {params.sig_bytes:,}"
        )


def _compare(machine: Machine, signing: Signing) -> None:
    p, right = signing.params, signing.signature
    if (found := machine.signature(len(right))) != right:
        at = next(i for i in range(len(right)) if found[i] != right[i])
        part = "R" if at < p.n else "FORS" if at < (1 + p.k * (1 + p.a)) * p.n else "the hypertree"
        raise ToolError(
            f"{machine.name} signs wrongly: its signature differs from the reference's for {p.label} "
            f"from byte {at:,} on, in {part}"
        )
    check_length(machine, p)


def finish(machine: Machine, steps: Iterator[int], about: int) -> int:
    """States the time that `about` so many cycles will take, once the first have shown the pace."""
    began, told, cycles = time.monotonic(), False, 0
    for cycles in steps:
        if not told and cycles >= 4 * _STEP:
            told, seconds = True, (time.monotonic() - began) * about / cycles
            if seconds > _LONG_SECONDS:
                show_step(f"{machine.name} signs in about {about:,} cycles, which takes {duration(seconds)}")
    return cycles


def sign(machine: Machine, params: Params, given: TraceInput, about: int) -> tuple[bytes, int]:
    """The signature, which is the reference's, and its cycles, of which `about` is an estimate."""
    cycles = finish(machine, signing_steps(machine, params, given), about)
    _compare(machine, signing := Signing(params, given))
    return signing.signature, cycles


def hash_calls(machine: Machine, params: Params, given: TraceInput, about: int) -> tuple[list[Call], int]:
    """Like `sign`, but gives the calls. Their cycles count from the command to sign."""
    run = Run(Expected(params, given, 1 << 62), sign_at=0)
    cycles = finish(machine, signing_steps(machine, params, given, run), about)
    _compare(machine, Signing(params, given))
    return run.calls, cycles


def other_standard(machine: Machine, other: Params) -> ToolError:
    return ToolError(
        f"{machine.name} gets no verdict, since it picks its FORS leaves by the other standard: "
        f'write standard = "{other.scheme}" in the target file'
    )


def check_start(machine: Machine, params: Params) -> None:
    """Every hash call may be right, and yet the wrong ones be published: that shows only in the signature.

    The message is one for which the signature's start comes early, in whatever order the tree is walked.
    """
    other = replace(params, scheme=SPHINCS_3_1 if params.scheme == FIPS_205 else FIPS_205)
    n, nodes = params.n, min(params.a, _PATH_NODES)
    first = own_input(params, 2, MESSAGE_BYTES)  # a signer may check its signature against PK.root
    first = first.with_root(slhdsa.keygen(params, first.sk_seed + first.sk_prf + first.pk_seed).pk_root)
    for number in count():
        given = first._replace(message=number.to_bytes(MESSAGE_BYTES))
        signing = Signing(params, given)
        leaf, others = signing.revealed_leaves[0], Signing(other, given).revealed_leaves[0]
        if leaf < 1 << nodes and leaf != others:
            break
    fn, seed = signing.fn, given.sk_seed
    path = [reference.fors_node(fn, seed, leaf >> z ^ 1, z, signing.fors) for z in range(nodes)]
    start = b"".join([signing.randomizer, reference.fors_sk_gen(fn, seed, signing.fors, leaf), *path])
    mistaken, told = reference.fors_sk_gen(fn, seed, signing.fors, others), False
    for cycles in signing_steps(machine, params, given):
        found = machine.signature(len(start))
        if found == start:
            return
        if found[n : 2 * n] == mistaken:
            raise other_standard(machine, other)
        if cycles > PATIENCE and not told:
            told = True
            show_step(
                f"{machine.name} has not yet written the start of the signature, so it signs on, for up to "
                f"{signing_hash_calls(params):,} hash calls (once; the answer is cached)"
            )
    _compare(machine, signing)
