"""slhlab keygen."""

from pathlib import Path
from typing import Annotated

import typer

from slhlab.cli import _signing as shared
from slhlab.cli._groups import Sources
from slhlab.cli._options import option
from slhlab.cli._output import JsonOption, emit


def keygen(
    *,
    key: Annotated[Path, option("--key", "SK.pem", "Where to write the secret key.")],
    pub: Annotated[Path, option("--pub", "PK.pem", "Where to write the public key.")],
    params: Annotated[
        str | None, option("--params", "P", "The parameter set. The default is the target's, or shake-128f.")
    ] = None,
    target: shared.TargetOption = "host",
    key_format: Annotated[str, typer.Option("--format", metavar="F", help="pem, der, raw or hex.")] = "pem",
    key_seed: Annotated[
        str | None, option("--key-seed", "HEX", "SK.seed, SK.prf and PK.seed, for a known test key.")
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace key files that exist.")] = False,
    sources: Sources,
    as_json: JsonOption = False,
) -> None:
    """Make a key pair, in the files that OpenSSL reads.

    \b
    Example:
      slhlab keygen --params shake-128f --key sk.pem --pub pk.pem --target masked
    """
    import secrets

    from slhlab import InputError, slhdsa
    from slhlab.slhdsa.keyfiles import KEY_FORMATS, check_key_paths
    from slhlab.slhdsa.keys import check_length

    simulated = shared.simulated(target, **sources)
    chosen = slhdsa.get_params(params or (simulated and simulated.params) or "shake-128f")
    n = chosen.n
    if key_format not in KEY_FORMATS:
        raise InputError(f"unknown key format {key_format!r}: choose from {', '.join(KEY_FORMATS)}")
    seed = secrets.token_bytes(3 * n) if key_seed is None else shared.parse_hex("--key-seed", key_seed)
    check_length(chosen, "--key-seed", seed, 3 * n)
    check_key_paths(key, pub, force)

    if simulated is None:
        secret, cycles = slhdsa.keygen(chosen, seed), None
    else:
        from slhlab.targets.capabilities import MakesKeys

        secret, cycles = simulated.get(MakesKeys).keygen(chosen, seed)
    slhdsa.write_key_pair(secret, key, pub, key_format, force)
    result, text = shared.outcome(chosen, target, cycles)
    emit({**result, "key": key, "pub": pub}, f"Wrote {key} and {pub}: {text}", as_json)
