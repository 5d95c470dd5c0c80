"""slhlab synth."""

from typing import Annotated

import typer

from slhlab._settings import choose
from slhlab.cli._options import RtlOption
from slhlab.cli._output import JsonOption, emit, table


def synth(
    configurations: Annotated[
        list[str] | None,
        typer.Option(
            "--target",
            metavar="T",
            help="cpu, accel or masked (default: these three), or the core with some units: sha256, sha2, "
            "keccak, keccak-sha256, masked-keccak; or an [rtl] target file. It can be repeated.",
        ),
    ] = None,
    everything: Annotated[bool, typer.Option("--all", help="All eight configurations.")] = False,
    rtl: RtlOption = None,
    as_json: JsonOption = False,
) -> None:
    """Synthesize for Artix-7 with Yosys: area, logic depth and the masking check.

    The exit status is 1 if the masking check fails. Results are cached.

    \b
    Example:
      slhlab synth --target masked
    """
    from concurrent.futures import ThreadPoolExecutor
    from dataclasses import asdict

    from slhlab.paper.published import YOSYS_LUTS
    from slhlab.targets.lookup import is_file
    from slhlab.targets.soc.design import TARGETS, Design
    from slhlab.targets.soc.synthesis import CONFIGURATIONS, synthesize

    names = list(CONFIGURATIONS if everything else dict.fromkeys(configurations or TARGETS))
    for name in names:
        if not is_file(name):
            choose("configuration", name, CONFIGURATIONS)
    with ThreadPoolExecutor(2) as pool:  # each Yosys takes about 1 GB
        results = list(pool.map(lambda name: synthesize(name, rtl), names))

    header = ["configuration", "LUTs", "SLotH", "flip-flops", "LUT depth", "estimated ns", "masking check"]
    rows = [
        [
            *(result.configuration, result.luts, YOSYS_LUTS.get(name), result.flip_flops),
            *(result.depth, result.slowest.estimated_ns),
            result.masking and ("passed" if result.masking.passed else "FAILED"),
        ]
        for name, result in zip(names, results, strict=True)
    ]
    problems = [f"{r.configuration}: {text}" for r in results if r.masking for text in r.masking.problems]
    versions = ", ".join(dict.fromkeys(result.yosys for result in results))
    ram = "" if all(map(is_file, names)) else " The SoC's RAM is left out."
    footer = f"{versions}.{ram} Nothing was placed or routed."
    emit(
        {
            "configurations": [asdict(result) for result in results],
            "masking_passed": not problems,
            "sources": {"rtl_sha256": Design("masked", rtl).rtl_hash()},
        },
        "\n".join([table(header, rows), *problems, footer]),
        as_json,
    )
    if problems:
        raise typer.Exit(1)


def register(app: typer.Typer) -> None:
    app.command()(synth)
