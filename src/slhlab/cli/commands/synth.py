"""slhlab synth."""

from pathlib import Path
from typing import Annotated, Any

import typer

from slhlab._settings import choose
from slhlab.cli._options import RtlOption, option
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
    liberty: Annotated[
        Path | None, option("--liberty", "FILE", "Map to these cells instead: gate equivalents and delay.")
    ] = None,
    place: Annotated[str | None, option("--place", "ecp5", "Place and route instead, with nextpnr.")] = None,
    rtl: RtlOption = None,
    as_json: JsonOption = False,
) -> None:
    """Synthesize for Artix-7 with Yosys: area, logic depth and the masking check.

    The exit status is 1 if the masking check fails. Results are cached.

    \b
    Examples:
      slhlab synth --target masked
      slhlab synth --target accel --place ecp5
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
    if liberty or place is not None:
        return _implement(names, liberty, place, rtl, as_json)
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


def _implement(
    names: list[str], liberty: Path | None, place: str | None, rtl: Path | None, as_json: bool
) -> None:
    from dataclasses import asdict

    from slhlab.targets.soc.synthesis import in_cells, on_ecp5

    if place is not None:
        choose("FPGA", place.strip().lower(), ["ecp5"])
    results: list[dict[str, Any]] = [{"configuration": name} for name in names]
    parts = []
    if liberty:
        rows = []
        for name, result in zip(names, results, strict=True):
            cells = in_cells(name, liberty, rtl)
            result |= {"gate_equivalents": cells.gate_equivalents, "standard_cells": asdict(cells)}
            rows.append([name, cells.gate_equivalents, cells.longest_ns, cells.start, cells.end])
        parts += [table(["configuration", "gate equivalents", "longest ns", "from", "to"], rows)]
        parts += ["A SoC's RAM is left out. Nothing was placed, so delays have no wires."]
    if place is not None:
        rows = []
        for name, result in zip(names, results, strict=True):
            routed = on_ecp5(name, rtl)
            result |= {"mhz": routed.mhz, "placement": asdict(routed)}
            rows.append([name, routed.mhz, routed.lut4s, routed.start, routed.end])
        parts += [table(["configuration", "MHz", "LUT4s", "slowest from", "to"], rows)]
        parts += [
            f"Routed for an {routed.part} by nextpnr {routed.nextpnr}. That proves nothing of an Artix-7."
        ]
    emit({"configurations": results}, "\n".join(parts), as_json)


def register(app: typer.Typer) -> None:
    app.command()(synth)
