"""slhlab boot."""

from pathlib import Path
from typing import Annotated

import typer

from slhlab.cli import _signing as shared
from slhlab.cli._groups import Sources
from slhlab.cli._options import option
from slhlab.cli._output import JsonOption, emit


def boot(
    *,
    pub: shared.PublicKeyOption,
    image: Annotated[Path, option("--in", "FILE", "A raw image, linked at 0x10000.")],
    sig: shared.SignatureOption,
    target: shared.SimulatedTargetOption = "accel",
    params: shared.KeyParamsOption = None,
    sources: Sources,
    as_json: JsonOption = False,
) -> None:
    """Offer a signed image to the secure-boot example. The exit status is 1 if it is refused.

    \b
    Example:
      slhlab boot --pub pk.pem --in image.bin --sig image.sig
    """
    from slhlab import slhdsa
    from slhlab.targets.capabilities import RunsPrograms
    from slhlab.targets.lookup import find_target

    machine = find_target(target, **sources).get(RunsPrograms)
    key = slhdsa.read_public_key(pub, params)
    result = machine.boot(key, image, shared.read_signature(sig, key.params))
    facts, text = shared.outcome(key.params, target, result.cycles)
    verdict = f"The image ran, and left a0 = {result.a0}" if result.booted else "The image was refused"
    emit({"booted": result.booted, "a0": result.a0, **facts}, f"{verdict}: {text}", as_json)
    if not result.booted:
        raise typer.Exit(1)
