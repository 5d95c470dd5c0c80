"""The parameter sets, and the hash calls of a signature."""

from collections import Counter
from collections.abc import Sequence

from slhlab.analysis.figures import AMBER, BLUE, RED, embed, new_figure
from slhlab.errors import InputError
from slhlab.report.page import Figure, Table
from slhlab.slhdsa import Params
from slhlab.slhdsa.hashes import AddressType
from slhlab.targets.timeline import HashCall

# Each kind of call, what it takes in, and its colour: red for a key, and amber for what derives from one.
_KINDS = {
    "PRF_msg": ("SK.prf", RED),
    "H_msg": ("public values", BLUE),
    "PRF": ("SK.seed", RED),
    "F, FORS leaf": ("an output of PRF", AMBER),
    "F, WOTS+ chain": ("an output of PRF, or a later value of its chain", AMBER),
    "H": ("public nodes of a tree", BLUE),
    "T": ("public chain ends, or FORS roots", BLUE),
}
_COLUMNS = 1500


def _kind(call: HashCall) -> str:
    if call.function != "F" or not call.address:
        return call.function
    return "F, WOTS+ chain" if call.address.type == AddressType.WOTS_HASH else "F, FORS leaf"


def parameter_sets(sets: Sequence[Params]) -> Table:
    """A table of the sizes of these parameter sets."""
    header = [
        "Set",
        "n",
        "Layers d",
        "Height of a layer",
        "FORS trees k",
        "Their height a",
        "Signature, bytes",
    ]
    rows = [[p.label, p.n, p.d, p.hp, p.k, p.a, p.sig_bytes] for p in sets]
    return Table(header, rows, "n is the length of a seed and of a hash, in bytes.")


def secret_flow(calls: Sequence[HashCall]) -> Table:
    """How many of `Recorder.hash_calls()` take in a secret."""
    counts = Counter(map(_kind, calls))
    rows = [
        [kind, takes, counts[kind], counts[kind] * 100 / len(calls)]
        for kind, (takes, _) in _KINDS.items()
        if counts[kind]
    ]
    return Table(["Function", "Takes in", "Calls", "Percent"], rows)


def call_map(calls: Sequence[HashCall], start: int = 0, stop: int | None = None) -> Figure:
    """When each function runs, from cycle `start` up to `stop`."""
    stop = max((call.stop for call in calls), default=0) if stop is None else stop
    if start >= stop:
        raise InputError(f"the cycles {start}:{stop} are empty")
    pixel = (stop - start) / _COLUMNS
    spans: dict[str, list[list[int]]] = {kind: [] for kind in _KINDS}
    for call in calls:
        if call.stop > start and call.start < stop:
            own = spans[_kind(call)]
            # Calls that no eye could tell apart become one bar, which keeps the picture small.
            if own and call.stop - own[-1][1] < 4 * pixel:
                own[-1][1] = call.stop
            else:
                own.append([call.start, call.stop])
    canvas, axes = new_figure("Cycle of the signature", "", 2.6)
    for row, (kind, (_, colour)) in enumerate(_KINDS.items()):
        widths = [(first, max(last - first - 2 * pixel, 1.5 * pixel)) for first, last in spans[kind]]
        axes.broken_barh(widths, (row - 0.35, 0.7), color=colour, linewidth=0)
    axes.set(xlim=(start - 5 * pixel, stop), ylim=(len(_KINDS) - 0.5, -0.5))
    axes.set_yticks(range(len(_KINDS)), list(_KINDS))
    axes.xaxis.set_major_formatter("{x:,.0f}")
    return embed(
        canvas, "Red calls take in a secret key, amber ones a value derived from it, and blue ones neither."
    )
