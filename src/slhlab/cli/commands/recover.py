"""slhlab recover."""

from pathlib import Path
from typing import Annotated

import typer

from slhlab.cli._groups import Steps, Values, settings
from slhlab.cli._options import option
from slhlab.cli._output import JsonOption, show, table

_SETTINGS = settings(
    target="Your target file, if the set was captured with it.",
    rtl="Your own RTL, likewise.",
    firmware="Your own firmware, likewise.",
    params="The parameter set, if the set does not name it.",
)


def recover(
    *,
    traces: Annotated[
        Path, typer.Argument(metavar="SET", help="Traces of one key, with their public inputs as fields.")
    ],
    profile: Annotated[
        Path | None,
        option(
            "--profile",
            "SET",
            "Traces of random keys, with sk_seed as a field too. Default: the simulator, or none.",
        ),
    ] = None,
    no_profile: Annotated[
        bool,
        typer.Option("--no-profile", help="Attack by correlation alone, as if the key could not be set."),
    ] = False,
    out: Annotated[
        Path | None, option("--out", "DIR", "Write a report, with success and entropy against traces.")
    ] = None,
    key: Annotated[
        Path | None, option("--key", "SK.pem", "The true key, only to grade an attack that has failed.")
    ] = None,
    effort: Annotated[float, typer.Option("--effort", metavar="X", help="Search X times as long.")] = 1.0,
    options: Annotated[Values, _SETTINGS],
    preparing: Steps,
    channel: Annotated[str | None, option("--channel", "NAME", "As for `slhlab info`.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Recover SK.seed from the traces of one key, to show what a leak is worth.

    The attack reads only traces, public key, messages and randomizers. It gives an answer once that is
    confirmed against PK.root. "Nothing recovered" is a result, with status 0.

    \b
    Example:
      slhlab capture --target cpu --schedule one-key --key sk.pem --traces 50 --out victim.zarr
      slhlab recover victim.zarr --out recovery
    """
    from slhlab.capture.preparing import Preparation
    from slhlab.evaluate.recovery import attack
    from slhlab.slhdsa import read_secret_key

    known = read_secret_key(key) if key else None
    options |= {"channel": channel, "profiled": not no_profile, "preparation": Preparation(**preparing)}
    result = attack.recover(traces, profile, out, key=known, effort=effort, **options)
    lines = [f"SK.seed: {result.sk_seed.hex()}"] if result.sk_seed else []
    curves = {"Traces": result.attack.by_traces, "PRF calls of one signature": result.attack.by_calls}
    for unit, grades in curves.items():
        if len(grades) > 1:
            rows = [[each.count, each.trials, each.successes, each.entropy] for each in grades]
            lines.append(table([unit, "Trials", "Recovered", "Entropy, bits"], rows))
    show(result, out, as_json, *lines)
