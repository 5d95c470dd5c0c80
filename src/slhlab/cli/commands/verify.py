"""slhlab verify."""

import re
import sys
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

import typer

from slhlab.cli import _signing as shared
from slhlab.cli._options import FirmwareOption, RtlOption
from slhlab.cli._output import JsonOption, emit
from slhlab.errors import InputError


def _read_whole(path: Path) -> bytes:
    with nullcontext(sys.stdin.buffer) if str(path) == "-" else path.open("rb") as file:
        data = file.read(shared.MAX_SIMULATED_MESSAGE + 1)
    if len(data) > shared.MAX_SIMULATED_MESSAGE:
        raise InputError(f"{path}: --digest and --internal take at most {len(data) - 1:,} bytes")
    return data


def _encode_digest(path: Path, context: bytes, prehash: str) -> bytes:
    """M' is that of any other message, with this digest at its end."""
    from slhlab.slhdsa import encode_message

    other, data = encode_message(b"", context, prehash), _read_whole(path)
    start = 2 + len(context) + 11  # the hash's identifier has 11 bytes
    size = len(other) - start
    if in_hex := re.match(rb"\s*([0-9a-fA-F]{%d})(\s|\Z)" % (2 * size), data):
        data = bytes.fromhex(in_hex[1].decode())
    if len(data) != size:
        raise InputError(f"{path} has {len(data):,} bytes, but a {prehash} digest has {size}")
    return other[:start] + data


def verify(
    pub: shared.PublicKeyOption,
    message: shared.MessageOption,
    sig: shared.SignatureOption,
    context: shared.ContextOption = "",
    context_hex: shared.ContextHexOption = None,
    prehash: shared.PrehashOption = None,
    digest: Annotated[
        bool, typer.Option("--digest", help="FILE is the message's digest under --prehash, raw or in hex.")
    ] = False,
    internal: Annotated[
        bool, typer.Option("--internal", help="FILE is M' itself, as in FIPS 205's Algorithm 20.")
    ] = False,
    target: shared.TargetOption = "host",
    params: shared.KeyParamsOption = None,
    rtl: RtlOption = None,
    firmware: FirmwareOption = None,
    as_json: JsonOption = False,
) -> None:
    """Verify a signature. The exit status is 1 if it is invalid.

    \b
    Example:
      slhlab verify --pub pk.pem --in image.bin --sig image.sig --target accel
    """
    from slhlab import slhdsa
    from slhlab.slhdsa.keyfiles import read_verifying_key

    design = shared.simulated_design(target, rtl, firmware)
    domain = shared.context_bytes(context, context_hex)
    if internal and (domain or prehash or digest):
        raise InputError("--internal takes no context, --prehash or --digest: they are part of M'")
    key, tied = read_verifying_key(pub, params)
    if tied and slhdsa.encode_message(b"", prehash=tied) != slhdsa.encode_message(b"", prehash=prehash):
        raise InputError(f"{pub} is a HashSLH-DSA key, for use with --prehash {tied} only")
    signature, cycles, encoded = shared.read_signature(sig, key.params), None, None
    if design is not None:
        design.check_supports(key.params, signing=False)

    if digest:
        if prehash is None:
            raise InputError("--digest needs --prehash, to say which hash made it")
        slhdsa.encode_message(b"", domain, prehash, params=key.params)  # not every set has pre-hashes
        encoded = _encode_digest(message, domain, prehash)
    elif internal:
        encoded = _read_whole(message)
    else:
        with shared.reading(message, 1) as (source, advance):
            if design is None:
                valid = slhdsa.verify(
                    key, source, signature, context=domain, prehash=prehash, advance=advance
                )
            else:
                encoded = slhdsa.encode_message(
                    source, domain, prehash, limit=shared.MAX_SIMULATED_MESSAGE, params=key.params
                )
    if encoded is not None and design is not None:
        from slhlab.targets.soc.signer import Signer

        valid, cycles = Signer(design).verify(key, encoded, signature)
    elif encoded is not None:
        valid = slhdsa.verify_internal(key, encoded, signature)

    result, text = shared.outcome(key.params, target, cycles)
    emit({"valid": valid, **result}, f"{'Valid' if valid else 'Invalid'} signature: {text}", as_json)
    if not valid:
        raise typer.Exit(1)


def register(app: typer.Typer) -> None:
    app.command()(verify)
