"""The options and printing that the fault commands share."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from slhlab._settings import choose
from slhlab.catalog.countermeasures import COUNTERMEASURES as PROTECTIONS
from slhlab.catalog.countermeasures import Countermeasure
from slhlab.catalog.fault_models import FAULT_MODELS, FaultModel
from slhlab.cli._options import given, option, refuse
from slhlab.errors import InputError

if TYPE_CHECKING:
    from slhlab.faults.grading import Reuse
    from slhlab.faults.source import FaultSource


def _by_level(catalogue: Iterable[Countermeasure | FaultModel]) -> str:
    return ", ".join(
        f"{each.name} ({'/'.join(each.levels)})" if each.levels else each.name for each in catalogue
    )


COUNTERMEASURES = f"By default the first. With the levels that have them: {_by_level(PROTECTIONS)}."
MODELS = (
    "By default flip, or skip at instruction level. With the levels that have them: "
    f"{_by_level(FAULT_MODELS)}. "
    "The instruction level also takes a Python file of yours."
)

Level = Annotated[
    str | None,
    option(
        "--level",
        "L",
        "hash: the C signer's hash calls. instruction: firmware. rtl: the SoC. boot: its boot loader. "
        "gate: a "
        "netlist. Default: the target's usual one, or hash.",
    ),
]
Operation = Annotated[
    str | None, option("--operation", "O", "At instruction level: sign (default), verify, load or keygen.")
]
TEXTS = {
    "target": "accel (default), masked, cpu, or a target file. The hash level takes none.",
    "seed": "Selects the key, the message and the faults. Default: 0.",
}
Model = Annotated[str | None, option("--model", "M,M", MODELS)]
CacheSize = Annotated[
    int | None,
    option(
        "--cache-size", "N", "Layers of layer-cache (default 1), or slots of branch-cache (2/3 of a tree)."
    ),
]


def names(text: str | None) -> tuple[str, ...] | None:
    """A file keeps its capitals."""
    parts = () if text is None else (name.strip() for name in text.split(","))
    return tuple(name if name.endswith(".py") else name.lower() for name in parts) or None


def sources_of(
    level: str | None, countermeasure: str | None, keep: Path | None = None, **options: Any
) -> "Sequence[FaultSource]":
    """Simulated faults, or a glitcher's if the options name a board."""
    from slhlab.faults.levels import make_sources, target_sources
    from slhlab.targets.lookup import find_target

    chosen, options = names(countermeasure) or ["none"], given(**options)
    backend = choose("backend", options.pop("backend", "auto").strip().lower(), ["auto", "cw305"])
    board = {name: options.pop(name) for name in list(options) if name.startswith(("bench", "glitch"))}
    if "target" in options or backend == "cw305":
        sources = (options.pop(name, None) for name in ("rtl", "firmware"))
        options["target"] = target = find_target(options.get("target", "accel"), *sources)
        if backend == "cw305" or target.is_hardware:
            from slhlab.capture.backends.glitching import Glitching

            own = {name: options.pop(name, None) for name in ("target", "params", "seed", "exhaustive")}
            refuse(
                "does not apply to a board",
                level=level,
                **{n.removesuffix("s") if n != "faults" else n: v for n, v in options.items()},
            )
            if len(chosen) != 1 or chosen == ("all",):
                raise InputError("a sweep on the board takes one --countermeasure")
            return target_sources(
                own.pop("target"), Glitching.parse(target, keep, **board), None, chosen, **given(**own)
            )
    refuse("only with --backend cw305, or a [board]", **board)
    return make_sources(level, chosen, **options)


def describe_reuse(reuse: "Reuse | None") -> tuple[dict[str, Any] | None, list[str]]:
    if reuse is None:
        return None, []
    figures = {"log2_probability": reuse.log2_probability, "log2_work": reuse.log2_work}
    return {**reuse.key._asdict(), "positions": list(reuse.positions), **figures}, [
        f"Reused key: layer {reuse.key.layer}, tree {reuse.key.tree:#x}, leaf {reuse.key.leaf}",
        f"Earliest chain positions: {reuse.positions_hex}",
        f"It signs 2^{reuse.log2_probability:.1f} of all roots",
        f"A forgery takes about 2^{reuse.log2_work:.1f} hash calls",
    ]
