"""slhlab faults sweep."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from slhlab import InputError
from slhlab.cli._experiment import BenchOption, SchedulerOption, WorkersOption
from slhlab.cli._options import FirmwareOption, RtlOption, given, option, refuse
from slhlab.cli._output import JsonOption, emit, table
from slhlab.cli.commands.faults._shared import (
    COUNTERMEASURES,
    CacheSize,
    Level,
    Params,
    Seed,
    Target,
    names,
)


def sweep(
    out: Annotated[
        Path, option("--out", "DIR", "The folder for injections.csv, result.json and report.html.")
    ],
    params: Params = None,
    countermeasure: Annotated[
        str | None,
        option("--countermeasure", "C,C|all", f"{COUNTERMEASURES}; at boot level none and hardened."),
    ] = None,
    level: Level = None,
    injections: Annotated[
        str, option("--injections", "N|all", "For each countermeasure, at random. Default: 1000.")
    ] = "1000",
    seed: Seed = None,
    site: Annotated[
        list[str] | None,
        option(
            "--site",
            "PATTERN",
            "Where to strike; may be repeated. At hash level such as wots-step:layer=20 or digit, by default "
            "any hash call. In the SoC such as 'u_cpu.*' or ram, by default any flip-flop. At gate level a "
            "net's name or flip-flops, by default any net.",
        ),
    ] = None,
    model: Annotated[
        str | None,
        option(
            "--model",
            "M,M",
            "flip (default) and skip; random and zero at hash level; stuck0 and stuck1 in the SoC and on "
            "gates.",
        ),
    ] = None,
    into: Annotated[
        str | None, option("--into", "PART,PART", "Of a hash call: output (default), address, or count.")
    ] = None,
    faults: Annotated[int | None, option("--faults", "N", "Independent faults in each signature.")] = None,
    double: Annotated[
        str | None,
        option("--double", "same-time|same-site", "Repeat each fault in the second pass or instance."),
    ] = None,
    target: Target = None,
    window: Annotated[
        str | None,
        option(
            "--window",
            "W",
            "In the SoC: all (default), decision (the comparison and release), or A:B in cycles.",
        ),
    ] = None,
    after: Annotated[
        str | None, option("--after", "FAULT", "In the SoC: a fault that every injection has as well.")
    ] = None,
    cache_size: CacheSize = None,
    rtl: RtlOption = None,
    firmware: FirmwareOption = None,
    backend: Annotated[
        str, option("--backend", "auto|cw305", "auto (default) simulates. cw305 glitches a board.")
    ] = "auto",
    bench: BenchOption = None,
    glitch: Annotated[
        str | None, option("--glitch", "KIND", "clock (default), voltage, voltage-hp or voltage-both.")
    ] = None,
    glitch_offsets: Annotated[
        str | None, option("--glitch-offsets", "A,B|A:B:STEP", "In percent of the clock's period.")
    ] = None,
    glitch_widths: Annotated[
        str | None, option("--glitch-widths", "A,B|A:B:STEP", "In percent of the clock's period.")
    ] = None,
    glitch_cycles: Annotated[
        str | None, option("--glitch-cycles", "C|A:B[:STEP]", "Default: anywhere in the signature.")
    ] = None,
    glitch_repeat: Annotated[
        int | None, option("--glitch-repeat", "N", "Consecutive cycles that one glitch hits. Default: 1.")
    ] = None,
    workers: WorkersOption = None,
    scheduler: SchedulerOption = None,
    as_json: JsonOption = False,
) -> None:
    """Inject many faults into one signature, and grade what each releases.

    Run the same command again to resume it, or with more --injections to extend it.

    \b
    Examples:
      slhlab faults sweep --countermeasure all --injections 2000 --out out/faults
      slhlab faults sweep --level rtl --params shake:n=16,h=2,d=2,a=2,k=2 \\
          --countermeasure none,recompute --injections 200 --out out/rtl
    """
    from slhlab.faults import FaultSource, make_sources
    from slhlab.faults.sweep import run as campaigns
    from slhlab.runner.workers import Execution
    from slhlab.targets.lookup import find_target, is_file

    exhaustive = injections.strip().lower() == "all"
    try:
        count = None if exhaustive else int(injections)
    except ValueError:
        raise InputError(f"--injections takes a number or all, not {injections!r}") from None
    on_board = {"auto": False, "cw305": True}.get(backend.strip().lower())
    if on_board is None:
        raise InputError(f"unknown backend {backend!r}: choose auto or cw305")
    on_board = on_board or bool(target and is_file(target) and find_target(target).is_physical)
    board = given(
        bench=bench,
        glitch=glitch,
        glitch_offsets=glitch_offsets,
        glitch_widths=glitch_widths,
        glitch_cycles=glitch_cycles,
        glitch_repeat=glitch_repeat,
    )
    options = given(
        params=params,
        seed=seed,
        exhaustive=exhaustive,
        sites=tuple(site) if site else None,
        models=names(model),
        into=names(into),
        faults=faults,
        double=double,
        target=target,
        window=window,
        after=after,
        cache_size=cache_size,
        rtl=rtl,
        firmware=firmware,
    )
    countermeasures = names(countermeasure) or ["none"]
    sources: Sequence[FaultSource]
    if on_board:
        from slhlab.faults.sources.glitch_options import glitch_source

        simulated = dict(level=level, site=site, model=model, into=into, faults=faults, double=double)
        refuse(
            "does not apply to --backend cw305",
            **simulated,
            window=window,
            after=after,
            cache_size=cache_size,
        )
        sources = [glitch_source(countermeasures, **board, **options, keep=out / "signatures")]
    else:
        refuse("only with --backend cw305, or a [board]", **board)
        sources = make_sources(level or "hash", countermeasures, **options)
    result = campaigns.sweep(sources, out, count, Execution(workers, scheduler))
    lines = [
        table(*result.table()),
        *result.as_result().remarks(),
        *[f"Faulty signatures, for `slhlab faults analyse`: {out / 'signatures'}"]
        * (on_board and (out / "signatures").is_dir()),
        f"Report{' (simulated)' if result.simulated else ''}: {out / 'report.html'}",
    ]
    emit(result.to_dict(), "\n".join(lines), as_json)
