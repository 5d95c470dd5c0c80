"""slhlab faults forge."""

from pathlib import Path
from typing import Annotated

import typer

from slhlab.cli import _signing as shared
from slhlab.cli._groups import Board, Form, Values, settings
from slhlab.cli._options import option, refuse
from slhlab.cli._output import JsonOption, emit
from slhlab.cli.commands.faults import _shared
from slhlab.errors import InputError

_SETTINGS = settings(
    *("rtl", "firmware"),
    target="cpu, accel, masked, or a target file. Default: the host's C signer.",
    seed="Selects the faults and the forger's trees. Default: 0.",
)


def forge(
    *,
    key: Annotated[Path, option("--key", "SK.pem", "The key of the lab's signer. The forger never sees it.")],
    message: shared.MessageOption,
    sig: shared.SignatureOption,
    options: Annotated[Values, _SETTINGS],
    countermeasure: Annotated[str, option("--countermeasure", "C", _shared.COUNTERMEASURES)] = "none",
    level: _shared.Level = None,
    model: _shared.Model = None,
    queries: Annotated[
        int, option("--queries", "N", "The most faulted signatures to ask for. Default: 200.")
    ] = 200,
    deterministic: Annotated[
        bool, typer.Option("--deterministic", help="The signer is deterministic. The default is hedged.")
    ] = False,
    form_options: Form,
    params: shared.KeyParamsOption = None,
    cache_size: _shared.CacheSize = None,
    board: Board,
    as_json: JsonOption = False,
) -> None:
    """Forge a signature from a faulted signer, for a message that it never saw.

    SIG is written only if the forgery succeeds.

    \b
    Example:
      slhlab faults forge --key sk.pem --in evil.bin --sig evil.sig --countermeasure verify
    """
    from slhlab import faults, slhdsa
    from slhlab._files import write_bytes
    from slhlab.faults.source import TargetSource
    from slhlab.faults.victims import FaultedTarget

    secret = slhdsa.read_secret_key(key, params)
    shared.check_destination(sig, secret.params, key, message)
    with shared.reading(message, 1) as (source, _):
        encoded = shared.message_form(**form_options).encode(source, secret.params)
    options |= dict(params=secret.params, models=_shared.names(model), cache_size=cache_size)
    device, *more = _shared.sources_of(level, countermeasure, **options, **board)
    if more:
        raise InputError("forge takes one countermeasure")
    if isinstance(device, TargetSource):
        with FaultedTarget(device, secret, deterministic) as query:
            forgery = faults.forge(secret.public_key, query, encoded, queries, options.get("seed", 0))
    else:
        refuse("needs a --target", model=model)
        signer = faults.FaultedSigner(
            secret, device.countermeasure, options.get("seed", 0), deterministic, cache_size
        )
        forgery = faults.forge(secret.public_key, signer, encoded, queries, options.get("seed", 0))
    reuse, lines = _shared.describe_reuse(forgery.reuse)
    spent = f"{forgery.queries} queries, of which {forgery.released} released a signature"
    spent += " (simulated faults)" if device.simulated else ""
    if forgery.signature:
        write_bytes(sig, forgery.signature)
        lines.append(
            f"Forged {sig} with {forgery.trees:,} trees and {forgery.randomizers:,} randomizers, from {spent}"
        )
    else:
        lines.append(f"No forgery from {spent}")
    result = {"forged": bool(forgery.signature), "queries": forgery.queries, "released": forgery.released}
    result |= {"trees": forgery.trees, "randomizers": forgery.randomizers, "simulated": device.simulated}
    emit({**result, "params": secret.params.name, "reuse": reuse}, "\n".join(lines), as_json)
