"""The options and file handling that keygen, sign, verify and boot share."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, BinaryIO

import typer

from slhlab._progress import progress
from slhlab.errors import InputError

if TYPE_CHECKING:
    from slhlab.slhdsa import Params
    from slhlab.slhdsa.form import MessageForm
    from slhlab.targets.target import Target

TargetOption = Annotated[
    str, typer.Option("--target", metavar="T", help="host, or a simulated target: cpu, accel or masked.")
]
SignerOption = Annotated[
    str, typer.Option("--target", metavar="T", help="host, or simulated: cpu, accel, masked or FILE.toml.")
]
SimulatedTargetOption = Annotated[str, typer.Option("--target", metavar="T", help="cpu, accel or masked.")]
KeyParamsOption = Annotated[
    str | None, typer.Option("--params", metavar="P", help="The parameter set of a raw or hex key.")
]
MessageOption = Annotated[
    Path, typer.Option("--in", metavar="FILE", help="The message; - for standard input.")
]
PublicKeyOption = Annotated[Path, typer.Option("--pub", metavar="PK.pem", help="The public key.")]
SignatureOption = Annotated[Path, typer.Option("--sig", metavar="SIG", help="The signature, as raw bytes.")]


def simulated(target: str, rtl: Path | None = None, firmware: Path | None = None) -> "Target | None":
    """None for the host."""
    if target == "host":
        if rtl or firmware:
            raise InputError("--rtl and --firmware need a simulated --target")
        return None
    from slhlab.targets.lookup import find_target

    return find_target(target, rtl, firmware)


def parse_hex(option: str, text: str) -> bytes:
    try:
        return bytes.fromhex(text)
    except ValueError:
        raise InputError(f"{option} must be whole bytes in hexadecimal") from None


def message_form(
    context: str = "",
    context_hex: str | None = None,
    prehash: str | None = None,
    digest: bool = False,
    internal: bool = False,
) -> "MessageForm":
    from slhlab.slhdsa.form import MessageForm

    if context and context_hex is not None:
        raise InputError("give --context or --context-hex, not both")
    domain = os.fsencode(context) if context_hex is None else parse_hex("--context-hex", context_hex)
    return MessageForm(domain, prehash, digest, internal)


@contextmanager
def reading(path: Path, passes: int) -> Iterator[tuple[Path | BinaryIO, Callable[[int], None]]]:
    """The message, and the function that shows how far it has been read."""
    total = passes * path.stat().st_size if path.is_file() else None
    with progress("Hashing the message, bytes", total) as advance:
        yield sys.stdin.buffer if str(path) == "-" else path, advance


def check_destination(sig: Path, params: "Params", *inputs: Path) -> None:
    """Before a signature that may take minutes, not after it."""
    from slhlab._guard import check_file
    from slhlab.slhdsa.keyfiles import is_signature

    check_file(sig, inputs, ours=lambda path: is_signature(path, params))


def read_signature(path: Path, params: "Params") -> bytes:
    with path.open("rb") as file:
        signature = file.read(params.sig_bytes + 1)
    if len(signature) != params.sig_bytes:
        size = f"{path.stat().st_size:,}" if path.is_file() else "another number of"
        raise InputError(
            f"{path} has the wrong length: {size} bytes, "
            f"and a {params.label} signature has {params.sig_bytes:,}"
        )
    return signature


def outcome(params: "Params", target: str, cycles: int | None) -> tuple[dict[str, Any], str]:
    """What all three commands report, as JSON keys and as text."""
    result = {"params": params.name, "standard": params.standard, "target": target}
    if cycles is None:
        return result, params.label
    return {
        **result,
        "simulated": True,
        "cycles": cycles,
    }, f"{params.label}, {cycles:,} cycles on simulated {target}"
