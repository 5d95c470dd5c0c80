"""slhlab plan."""

from dataclasses import asdict
from typing import Annotated

import typer

from slhlab.cli._options import AlphaOption, option
from slhlab.cli._output import JsonOption, emit


def plan(
    effect: Annotated[
        float | None, option("--effect", "D", "The difference of means to find, in standard deviations.")
    ] = None,
    level: Annotated[
        int | None, option("--level", "3|4", "Take the effect from ISO/IEC 17825: 0.04 or 0.01.")
    ] = None,
    traces: Annotated[
        int | None, option("--traces", "N", "Give the effect that N traces find instead.")
    ] = None,
    samples: Annotated[
        int, typer.Option("--samples", metavar="L", help="The samples in a trace, which raise the threshold.")
    ] = 1,
    power: Annotated[float, typer.Option("--power", metavar="P", help="The chance of finding it.")] = 0.95,
    alpha: AlphaOption = 1e-5,
    as_json: JsonOption = False,
) -> None:
    """Say how many traces a t-test needs to find a leak of a given size.

    \b
    Examples:
      slhlab plan --level 3 --samples 1603
      slhlab plan --effect 0.1 --power 0.99 --samples 5950239
    """
    from slhlab import analysis

    found = analysis.plan(effect, level=level, traces=traces, n_samples=samples, alpha=alpha, power=power)
    text = (
        f"{found.traces:,} traces, half in each class, find an effect of {found.effect:.3g} standard "
        f"deviations with {100 * power:g}% power.\nThe critical value is {found.critical_value:.2f}, for "
        f"alpha {alpha:g} and a trace length of {samples:,}."
    )
    emit(asdict(found), text, as_json)
