"""slhlab synth."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from slhlab._settings import choose
from slhlab.cli._options import RtlOption, option
from slhlab.cli._output import JsonOption, emit, table

if TYPE_CHECKING:
    from slhlab.targets.circuit import Circuit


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
    from slhlab.targets.lookup import BUILT_IN, CIRCUITS, find_circuit, find_target, is_file

    names = list(CIRCUITS if everything else dict.fromkeys(configurations or BUILT_IN))
    circuits = {name: find_circuit(name, rtl) for name in names}
    if liberty or place is not None:
        return _implement(circuits, liberty, place, as_json)
    with ThreadPoolExecutor(2) as pool:  # each Yosys takes about 1 GB
        results = list(pool.map(lambda name: circuits[name].synthesize(), names))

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
            "sources": {"rtl_sha256": find_target("masked", rtl).identity()["rtl_sha256"]},
        },
        "\n".join([table(header, rows), *problems, footer]),
        as_json,
    )
    if problems:
        raise typer.Exit(1)


def _implement(
    circuits: dict[str, "Circuit"], liberty: Path | None, place: str | None, as_json: bool
) -> None:
    from dataclasses import asdict

    if place is not None:
        choose("FPGA", place.strip().lower(), ["ecp5"])
    results: list[dict[str, Any]] = [{"configuration": name} for name in circuits]
    parts = []
    if liberty:
        rows = []
        for name, result in zip(circuits, results, strict=True):
            cells = circuits[name].in_cells(liberty)
            result |= {"gate_equivalents": cells.gate_equivalents, "standard_cells": asdict(cells)}
            rows.append([name, cells.gate_equivalents, cells.longest_ns, cells.start, cells.end])
        parts += [table(["configuration", "gate equivalents", "longest ns", "from", "to"], rows)]
        parts += ["A SoC's RAM is left out. Nothing was placed, so delays have no wires."]
    if place is not None:
        rows = []
        for name, result in zip(circuits, results, strict=True):
            routed = circuits[name].on_ecp5()
            result |= {"mhz": routed.mhz, "placement": asdict(routed)}
            rows.append([name, routed.mhz, routed.lut4s, routed.start, routed.end])
        parts += [table(["configuration", "MHz", "LUT4s", "slowest from", "to"], rows)]
        parts += [
            f"Routed for an {routed.part} by nextpnr {routed.nextpnr}. That proves nothing of an Artix-7."
        ]
    emit({"configurations": results}, "\n".join(parts), as_json)
