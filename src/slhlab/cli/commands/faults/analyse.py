"""slhlab faults analyse."""

from pathlib import Path
from typing import Annotated

import typer

from slhlab.cli import _signing as shared
from slhlab.cli._groups import Form
from slhlab.cli._options import option, refuse
from slhlab.cli._output import JsonOption, show
from slhlab.errors import InputError


def analyse(
    *,
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A folder of NAME.msg and NAME.sig files.")],
    pub: shared.PublicKeyOption,
    key: Annotated[
        Path | None, option("--key", "SK.pem", "Also locate each fault. The forger never sees this key.")
    ] = None,
    forge: Annotated[Path | None, option("--forge", "FILE", "Forge a signature for this message.")] = None,
    sig: Annotated[Path | None, option("--sig", "OUT", "Where a forgery is written.")] = None,
    out: Annotated[Path | None, option("--out", "DIR", "A folder for result.json and report.html.")] = None,
    budget: Annotated[
        int | None,
        option(
            "--budget",
            "N",
            "The most signatures to search for SK.seed. Default: 10,000, or 2,000 if a key was reused.",
        ),
    ] = None,
    form_options: Form,
    params: shared.KeyParamsOption = None,
    seed: Annotated[int | None, option("--seed", "S", "Selects the forger's trees. Default: 0.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Grade the signatures of a device that you glitched, with its public key alone.

    It says which verify, whether any gives away SK.seed, which one-time keys signed two values, and what a
    forgery would take.

    \b
    Example:
      slhlab faults analyse glitched/ --pub pk.pem --forge evil.bin --sig evil.sig --out out/glitched
    """
    from slhlab import slhdsa
    from slhlab._files import write_bytes
    from slhlab.evaluate.signatures import SignatureCheck

    form = shared.message_form(**form_options)
    public, wanted = form.verifying_key(pub, params), None
    secret = slhdsa.read_secret_key(key, params) if key else None
    if forge is None:
        refuse("nothing is forged without --forge", sig=sig, seed=seed)
    elif sig is None:
        raise InputError("--forge needs --sig, the file to write the forgery to")
    else:
        shared.check_destination(sig, public.params, folder, pub, forge, *filter(None, [key]))
        with shared.reading(forge, 1) as (source, _):
            wanted = form.encode(source, public.params)

    signer = slhdsa.get_params(params) if params else None
    check = SignatureCheck(folder, public, form, secret, wanted, seed or 0, budget, signer)
    result = check.run(out) if out else check.answer()
    if (forged := check.forgery(result)) and sig:
        write_bytes(sig, forged)
    lines = [f"SK.seed: {found.hex()}"] if (found := check.sk_seed(result)) else []
    show(result, out, as_json, *lines, *([f"Wrote {sig}"] if forged else []))
