"""slhlab faults forge."""

from pathlib import Path
from typing import Annotated

import typer

from slhlab.cli import _signing as shared
from slhlab.cli._options import option
from slhlab.cli._output import JsonOption, emit
from slhlab.cli.commands.faults._shared import (
    COUNTERMEASURES,
    CacheSize,
    describe_reuse,
)


def forge(
    key: Annotated[Path, option("--key", "SK.pem", "The key of the lab's signer. The forger never sees it.")],
    message: shared.MessageOption,
    sig: shared.SignatureOption,
    countermeasure: Annotated[str, option("--countermeasure", "C", f"{COUNTERMEASURES}.")] = "none",
    seed: Annotated[int, option("--seed", "S", "Selects the faults and the forger's trees. Default: 0.")] = 0,
    queries: Annotated[
        int, option("--queries", "N", "The most faulted signatures to ask for. Default: 200.")
    ] = 200,
    deterministic: Annotated[
        bool, typer.Option("--deterministic", help="The signer is deterministic. The default is hedged.")
    ] = False,
    context: shared.ContextOption = "",
    context_hex: shared.ContextHexOption = None,
    prehash: shared.PrehashOption = None,
    params: shared.KeyParamsOption = None,
    cache_size: CacheSize = None,
    as_json: JsonOption = False,
) -> None:
    """Forge a signature from the lab's own faulted signer, for a message that it never saw.

    SIG is written only if the forgery succeeds.

    \b
    Example:
      slhlab faults forge --key sk.pem --in evil.bin --sig evil.sig --countermeasure verify
    """
    from slhlab import faults, slhdsa
    from slhlab._files import write_bytes

    secret = slhdsa.read_secret_key(key, params)
    shared.check_destination(sig, secret.params, key, message)
    signer = faults.FaultedSigner(secret, countermeasure.strip().lower(), seed, deterministic, cache_size)
    with shared.reading(message, 1) as (source, _):
        encoded = shared.message_form(context, context_hex, prehash).encode(source, secret.params)
    forgery = faults.forge(secret.public_key, signer, encoded, queries, seed)

    reuse, lines = describe_reuse(forgery.reuse)
    spent = f"{forgery.queries} queries, of which {forgery.released} released a signature (simulated faults)"
    if forgery.signature:
        write_bytes(sig, forgery.signature)
        lines.append(
            f"Forged {sig} with {forgery.trees:,} trees and {forgery.randomizers:,} randomizers, from {spent}"
        )
    else:
        lines.append(f"No forgery from {spent}")
    result = {"forged": bool(forgery.signature), "queries": forgery.queries, "released": forgery.released}
    result |= {"trees": forgery.trees, "randomizers": forgery.randomizers, "simulated": True}
    emit({**result, "params": secret.params.name, "reuse": reuse}, "\n".join(lines), as_json)
