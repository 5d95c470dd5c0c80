"""slhlab sign."""

from pathlib import Path
from typing import Annotated

import typer

from slhlab.cli import _signing as shared
from slhlab.cli._groups import Form, Sources
from slhlab.cli._options import option
from slhlab.cli._output import JsonOption, emit


def sign(
    *,
    key: Annotated[Path, option("--key", "SK.pem", "The secret key.")],
    message: shared.MessageOption,
    sig: shared.SignatureOption,
    form_options: Form,
    deterministic: Annotated[
        bool, typer.Option("--deterministic", help="Use no fresh randomness. The default is hedged.")
    ] = False,
    target: shared.SignerOption = "host",
    countermeasure: Annotated[
        str,
        typer.Option(
            "--countermeasure",
            metavar="C",
            help="Against faults: none, verify, recompute, shuffled or, on a simulated target, dual.",
        ),
    ] = "none",
    params: shared.KeyParamsOption = None,
    sources: Sources,
    as_json: JsonOption = False,
) -> None:
    """Sign a file, on the host or on a simulated target.

    \b
    Example:
      slhlab sign --key sk.pem --in image.bin --sig image.sig --target masked
    """
    from slhlab import slhdsa
    from slhlab._files import write_bytes
    from slhlab.slhdsa.host import choose_opt_rand
    from slhlab.targets.capabilities import HashCalls, Signs

    countermeasure = countermeasure.strip().lower()
    form = shared.message_form(**form_options)
    simulated = shared.simulated(target, **sources)
    secret = slhdsa.read_secret_key(key, params, not simulated or simulated.get(HashCalls).standard)
    shared.check_destination(sig, secret.params, key, message)
    opt_rand, cycles = choose_opt_rand(secret, deterministic, None), None

    with shared.reading(message, 1 if form.prehash else 2) as (source, advance):
        if simulated is None and countermeasure == "none" and not form.prepared:
            signature = slhdsa.sign(
                secret, source, context=form.context, prehash=form.prehash, opt_rand=opt_rand, advance=advance
            )
        else:
            encoded = form.encode(source, secret.params)
    if simulated is not None:
        target = simulated.name
        signature, cycles = simulated.protected(countermeasure).get(Signs).sign(secret, encoded, opt_rand)
    elif countermeasure != "none" or form.prepared:
        from slhlab.faults.countermeasures import sign_guarded

        signature = sign_guarded(secret, encoded, countermeasure, opt_rand)

    write_bytes(sig, signature)
    result, text = shared.outcome(secret.params, target, cycles)
    emit({**result, "sig": sig, "signature_bytes": len(signature)}, f"Wrote {sig}: {text}", as_json)
