"""The options and printing that the fault commands share."""

from typing import TYPE_CHECKING, Annotated, Any

from slhlab.cli._options import option

if TYPE_CHECKING:
    from slhlab.faults import Reuse

COUNTERMEASURES = (
    "none (default), verify, recompute, shuffled, dual; at hash level also layer-cache and branch-cache"
)

Params = Annotated[str | None, option("--params", "SET", "The parameter set. Default: shake-128f.")]
Level = Annotated[
    str | None,
    option(
        "--level",
        "L",
        "hash (default): the C signer's hash calls. rtl: the SoC. boot: its boot loader. gate: your RTL.",
    ),
]
Seed = Annotated[
    int | None, option("--seed", "S", "Selects the key, the message and the faults. Default: 0.")
]
Target = Annotated[
    str | None,
    option("--target", "T", "For rtl and boot: accel (default), masked or cpu. For rtl and gate: FILE.toml."),
]
CacheSize = Annotated[
    int | None,
    option(
        "--cache-size", "N", "Layers of layer-cache (default 1), or slots of branch-cache (2/3 of a tree)."
    ),
]


def names(text: str | None) -> tuple[str, ...] | None:
    return None if text is None else tuple(name.strip().lower() for name in text.split(","))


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
