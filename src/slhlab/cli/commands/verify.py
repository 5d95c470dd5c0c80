"""slhlab verify."""

import typer

from slhlab.cli import _signing as shared
from slhlab.cli._groups import Form, Sources
from slhlab.cli._output import JsonOption, emit


def verify(
    *,
    pub: shared.PublicKeyOption,
    message: shared.MessageOption,
    sig: shared.SignatureOption,
    form_options: Form,
    target: shared.TargetOption = "host",
    params: shared.KeyParamsOption = None,
    sources: Sources,
    as_json: JsonOption = False,
) -> None:
    """Verify a signature. The exit status is 1 if it is invalid.

    \b
    Example:
      slhlab verify --pub pk.pem --in image.bin --sig image.sig --target accel
    """
    from slhlab import slhdsa

    simulated = shared.simulated(target, **sources)
    form = shared.message_form(**form_options)
    key = form.verifying_key(pub, params)
    signature, cycles = shared.read_signature(sig, key.params), None
    with shared.reading(message, 1) as (source, advance):
        if simulated is not None:
            from slhlab.targets.capabilities import Verifies

            valid, cycles = simulated.get(Verifies).verify(key, form.encode(source, key.params), signature)
        elif form.prepared:
            valid = slhdsa.verify_internal(key, form.encode(source, key.params), signature)
        else:
            valid = slhdsa.verify(
                key, source, signature, context=form.context, prehash=form.prehash, advance=advance
            )

    result, text = shared.outcome(key.params, target, cycles)
    emit({"valid": valid, **result}, f"{'Valid' if valid else 'Invalid'} signature: {text}", as_json)
    if not valid:
        raise typer.Exit(1)
