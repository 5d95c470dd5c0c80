"""slhlab faults inject."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from slhlab import InputError
from slhlab.cli._groups import Values, settings
from slhlab.cli._options import given, option, refuse
from slhlab.cli._output import JsonOption, emit
from slhlab.cli.commands.faults import _shared

if TYPE_CHECKING:
    from slhlab.faults.source import FaultSource, Replay

_SETTINGS = settings("params", "rtl", "firmware", **_shared.TEXTS)


def inject(
    *,
    folder: Annotated[
        Path | None, typer.Argument(metavar="[DIR]", help="A finished sweep, for --row.")
    ] = None,
    row: Annotated[int | None, option("--row", "N", "The row of its injections.csv to replay.")] = None,
    fault: Annotated[
        list[str] | None, option("--fault", "FAULT", "A fault of your own; may be repeated.")
    ] = None,
    apart: Annotated[
        bool,
        typer.Option(
            "--apart", help="Give each --fault its own signature, and attack their outputs together."
        ),
    ] = False,
    options: Annotated[Values, _SETTINGS],
    countermeasure: Annotated[str | None, option("--countermeasure", "C", _shared.COUNTERMEASURES)] = None,
    level: _shared.Level = None,
    operation: _shared.Operation = None,
    cache_size: _shared.CacheSize = None,
    save: Annotated[
        Path | None, option("--save", "DIR", "Write the public key, the message and both signatures there.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Inject one fault, or replay one row of a sweep.

    \b
    Examples:
      slhlab faults inject out/faults --row 17
      slhlab faults inject --fault wots-step:layer=20,leaf=3,chain=5,step=7,bit=9
      slhlab faults inject --fault fors-secret:tree=0,leaf=55,model=cut,rounds=1
      slhlab faults inject --level rtl --fault skip:cycle=5000
    """
    from slhlab.faults import make_sources
    from slhlab.faults.sweep.rows import replay_row

    options |= given(cache_size=cache_size, operation=operation and operation.strip().lower())
    result: dict[str, Any] = {}
    if folder is not None and row is not None:
        reason = "a row is replayed with the settings of its sweep"
        refuse(
            reason, **options, fault=fault, level=level, countermeasure=countermeasure, apart=apart or None
        )
        replay, result["matches_row"] = replay_row(folder, row)
    elif fault and folder is None and row is None:
        source, *more = make_sources(level, _shared.names(countermeasure) or ["none"], **options)
        if more:
            raise InputError("inject takes one countermeasure")
        with source.open() as injector:
            if apart:
                refuse("--apart makes several signatures", save=save)
                return _attack_together(source, [injector.inject_text([text]) for text in fault], as_json)
            replay = injector.inject_text(fault)
    else:
        raise InputError("give a sweep's folder with --row, or else --fault")
    if save:
        replay.save(save)

    injection, grade = replay.injection, replay.injection.grade
    reuse, explanation = _shared.describe_reuse(grade.reuse)
    result |= {"fault": injection.fault, "place": injection.place, "outcome": grade.outcome.value}
    result |= {"verifies": grade.verifies, "exploitable": grade.outcome.exploitable, "reuse": reuse}
    result |= {"secret": grade.secret or None, "method": grade.method or None, "simulated": True}
    result["firmware"] = injection.firmware and injection.firmware._asdict()
    lines = [f"{injection.fault}: {grade.outcome.value} (simulated)", *explanation]
    if injection.firmware:
        lines.append(f"It struck {injection.firmware}")
    if grade.method:
        lines.append(f"SK.seed was recovered, and gives PK.root: {grade.method}")
    elif grade.secret:
        lines.append(f"A secret value reached the output: {grade.secret}")
    if result.get("matches_row") is False:
        lines.append("warning: the stored row differs, so the file or the sources have changed since")
    emit(result, "\n".join(lines), as_json)


def _attack_together(source: "FaultSource", replays: "Sequence[Replay]", as_json: bool) -> None:
    from slhlab.faults.grading import Outcome
    from slhlab.faults.seed.attack import TWO_ROUNDS
    from slhlab.faults.seed.screen import combine_clues

    injections = [replay.injection for replay in replays]
    clues = {clue: each.fault for each in injections for clue in each.grade.clues}
    methods = [each.grade.method for each in injections if each.grade.method]
    if clues and combine_clues(source.settings()["params"], source.settings()["seed"], clues):
        methods.append(TWO_ROUNDS)
    outcomes = [each.grade.outcome.value for each in injections]
    lines = [f"{each.fault}: {each.grade.outcome} (simulated)" for each in injections]
    lines.append(
        f"SK.seed was recovered, and gives PK.root: {methods[0]}" if methods else "They give no SK.seed"
    )
    result = {"outcome": Outcome.SEED_RECOVERED.value if methods else None, "outcomes": outcomes}
    emit(result | {"method": next(iter(methods), None), "simulated": True}, "\n".join(lines), as_json)
