"""A signer whose secrets are not those of FIPS 205. It is right if its signatures verify."""

from dataclasses import replace

from slhlab import slhdsa
from slhlab._progress import show_step
from slhlab.errors import ToolError
from slhlab.slhdsa.params import FIPS_205, SPHINCS_3_1
from slhlab.slhdsa.sizes import signing_hash_calls, xmss_calls
from slhlab.targets.firmware import signer
from slhlab.targets.firmware.core_machine import CoreMachine
from slhlab.targets.firmware.machine import DONE, PATIENCE, SIGHTED
from slhlab.targets.firmware.survey import own_input
from slhlab.targets.inputs import MESSAGE_BYTES, TraceInput
from slhlab.targets.signing import Signing


def made(machine: CoreMachine, given: TraceInput, early: bool = False) -> bytes:
    """The signature. With `early`, R and the first FORS secret are enough."""
    params, steps = machine.system.params, signer.signing_steps(machine, machine.system.params, given)
    if early:
        machine.watch_signature(params.n, params.n)
        if machine.run(PATIENCE) & (SIGHTED | DONE) and any(machine.signature(params.n)):
            return machine.signature(2 * params.n)
    for _ in steps:
        pass
    signer.check_length(machine, params)
    return machine.signature(params.sig_bytes)


def root(machine: CoreMachine, given: TraceInput) -> bytes:
    """The PK.root of this input's seeds: that of slhlab_keygen, or else the one that a signature leads to."""
    params = machine.system.params
    if machine.system.entry("slhlab_keygen") is None:
        return Signing(params, given, made(machine, given)).signed_by(params.d)
    machine.restart([])
    machine.keygen(given.sk_seed + given.sk_prf + given.pk_seed, given.key_load.mask_seed)
    for _ in signer.steps(machine, "Making a key", xmss_calls(params)):
        pass
    return machine.signature(4 * params.n)[3 * params.n :]


def check_verifies(machine: CoreMachine, given: TraceInput, signature: bytes, remedy: str = "") -> None:
    params = machine.system.params
    other = replace(params, scheme=SPHINCS_3_1 if params.scheme == FIPS_205 else FIPS_205)
    right, mistaken = (
        slhdsa.verify_internal(slhdsa.PublicKey(each, given.pk_seed, given.pk_root), given.message, signature)
        for each in (params, other)
    )
    if mistaken and not right:
        raise signer.other_standard(machine, other)
    if not right:
        raise ToolError(
            f"{machine.name} signs wrongly: its signature does not verify as {params.label}{remedy}"
        )


def check(machine: CoreMachine) -> None:
    params = machine.system.params
    show_step(
        f"{machine.name} derives its own secrets, so it must first make a whole signature that verifies, of "
        f"{signing_hash_calls(params):,} hash calls (once; the answer is cached)"
    )
    given = own_input(params, 2, MESSAGE_BYTES)
    given = given.with_root(root(machine, given))._replace(message=bytes(MESSAGE_BYTES))
    hint = (
        ""
        if machine.system.entry("slhlab_keygen")
        else ". If it follows SPHINCS+ 3.1, say so with `standard`"
    )
    check_verifies(machine, given, made(machine, given), hint)
