"""slhlab faults sweep."""

from pathlib import Path
from typing import Annotated

from slhlab import InputError
from slhlab.cli._groups import Board, Values, Workers, settings
from slhlab.cli._options import option
from slhlab.cli._output import JsonOption, show, table
from slhlab.cli.commands.faults import _shared

_SETTINGS = settings("params", "rtl", "firmware", **_shared.TEXTS)


def sweep(
    *,
    out: Annotated[
        Path, option("--out", "DIR", "The folder for injections.csv, result.json and report.html.")
    ],
    options: Annotated[Values, _SETTINGS],
    workers: Workers,
    countermeasure: Annotated[
        str | None, option("--countermeasure", "C,C|all", _shared.COUNTERMEASURES)
    ] = None,
    level: _shared.Level = None,
    injections: Annotated[
        str | None,
        option(
            "--injections",
            "N|all",
            "For each countermeasure, at random. Default: 1000. But the instruction level chooses its "
            "own, and "
            "a hash unit gets every flip-flop and gate in every cycle.",
        ),
    ] = None,
    operation: _shared.Operation = None,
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
    model: _shared.Model = None,
    into: Annotated[
        str | None, option("--into", "PART,PART", "Of a hash call: output (default), address, or count.")
    ] = None,
    faults: Annotated[int | None, option("--faults", "N", "Independent faults in each signature.")] = None,
    double: Annotated[
        str | None,
        option("--double", "same-time|same-site", "Repeat each fault in the second pass or instance."),
    ] = None,
    window: Annotated[
        str | None,
        option(
            "--window",
            "W",
            "all (default), or A:B in cycles or instructions. In the SoC also decision (the comparison and "
            "release), at instruction level function:NAME, and for a hash unit another PRF call: fors, "
            "hidden or layerN.",
        ),
    ] = None,
    after: Annotated[
        str | None,
        option("--after", "auto|FAULT", "A first fault, which the comparison must catch. auto chooses it."),
    ] = None,
    cache_size: _shared.CacheSize = None,
    board: Board,
    as_json: JsonOption = False,
) -> None:
    """Inject many faults into one signature, and grade what each releases.

    Run the same command again to resume it, or with more --injections to extend it.

    \b
    Examples:
      slhlab faults sweep --countermeasure all --injections 2000 --out out/faults
      slhlab faults sweep --target signer/cortex-m4.toml --after auto --out out/firmware
      slhlab faults sweep --target units/prf/plain.toml --out out/unit
      slhlab faults sweep --level rtl --params shake:n=16,h=2,d=2,a=2,k=2 \\
          --countermeasure none,recompute --injections 200 --out out/rtl
    """
    from slhlab.evaluate.faults import SweepCheck
    from slhlab.runner.workers import Execution

    exhaustive = (injections or "").strip().lower() == "all"
    try:
        count = None if exhaustive or injections is None else int(injections)
    except ValueError:
        raise InputError(f"--injections takes a number or all, not {injections!r}") from None
    execution, kept = Execution(**workers), out / "signatures"
    options |= dict(exhaustive=exhaustive, sites=tuple(site) if site else None, models=_shared.names(model))
    options |= dict(into=_shared.names(into), faults=faults, double=double, window=window, after=after)
    options |= dict(operation=operation and operation.strip().lower())
    sources = _shared.sources_of(level, countermeasure, kept, cache_size=cache_size, **options, **board)
    result = SweepCheck(sources, count).run(out, execution)
    faulty = [f"Faulty signatures, for `slhlab faults analyse`: {kept}"] if kept.is_dir() else []
    show(result, out, as_json, table(*result.table()), *faulty)
