"""Tables 2 to 6 of the SLotH paper beside ours: hash calls, area, memory and cycles."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from typing import Any, NamedTuple

from slhlab.analysis.charts import bars
from slhlab.benchmarks.hardware import VERIFICATIONS, bench_hardware
from slhlab.paper import published
from slhlab.paper.reproduce.marks import UNEXPLAINED, Comparison, Comparisons, Mark, Stored, agreement, within
from slhlab.paper.stored.outputs import load_output
from slhlab.slhdsa import Params, get_params
from slhlab.targets.soc.synthesis import CONFIGURATIONS, SocCircuit

_COUNTS, _MEAN_COUNTS, _SIZES = 0.01, 0.03, 0.1
_SIZES_RULE = f"Ours agrees if it lies within {_SIZES:.0%} of the published figure."


class Measured(NamedTuple):
    """A row of `slhlab bench` or `slhlab synth`."""

    row: Mapping[str, Any]
    stored: Stored | None


Cycles = Mapping[tuple[str, str, str], Measured]
"""By target, parameter set and operation."""


def _stored(name: str) -> list[Measured]:
    output = load_output(name)
    return [Measured(row, Stored(output.command, output.current)) for row in output.rows]


def count_cycles(sets: Sequence[Params | str], targets: Sequence[str] = ("accel", "masked")) -> Cycles:
    """Count the cycles of these sets on these targets now, and take all others from a stored benchmark."""
    live = [Measured(asdict(row), None) for row in bench_hardware([get_params(s) for s in sets], targets)]
    return {(m.row["target"], m.row["params"], m.row["operation"]): m for m in [*_stored("hardware"), *live]}


def _missing(quantity: str, theirs: object) -> Comparison:
    return Comparison(
        quantity, theirs, None, Mark.UNTESTED, "It is not in the stored output: use the full size."
    )


def _calls(cycles: Cycles) -> Iterator[Comparison]:
    for size in published.SIZES:
        for operation in published.OPERATIONS:
            theirs, quantity = published.CALLS[operation][size], f"{size} {operation}"
            if not (found := cycles.get(("accel", f"shake-{size}", operation))):
                yield _missing(quantity, theirs)
                continue
            ours = {name: found.row["hash_calls"][name] for name in theirs}
            tolerance = _MEAN_COUNTS if operation == "verify" else _COUNTS
            agrees = all(within(ours[name], theirs[name], tolerance) for name in theirs)
            why = "" if agrees else UNEXPLAINED
            yield Comparison(quantity, theirs, ours, agreement(agrees), why, found.stored)


def compare_hash_calls(cycles: Cycles) -> Comparisons:
    """Compare the hash calls in the result of `count_cycles` with the paper's Table 2."""
    rule = (
        f"Counted on the simulated accel target. Ours agrees if every count lies within {_COUNTS:.0%}, or "
        f"{_MEAN_COUNTS:.0%} for verification, which is a mean over {VERIFICATIONS} messages. Our signer "
        "computes every tree whole, for a constant schedule, and so makes a few more calls."
    )
    return Comparisons("Table 2: hash calls by function", rule, list(_calls(cycles)))


def _their_cycles_a_call(cycles: int, params: str, operation: str) -> float:
    message_hashes = {"keygen": 0, "sign": 2, "verify": 1}[operation]
    return cycles / (sum(published.CALLS[operation][params.split("-")[1]].values()) + message_hashes)


def compare_cycles(cycles: Cycles, target: str) -> Comparisons:
    """Compare the result of `count_cycles` with the paper's Table 5 for "accel", or Table 6 for "masked"."""
    rows: list[Comparison] = []
    signing: dict[str, dict[str, float]] = {"SLotH": {}, f"slhlab, {target}": {}}
    for (their_target, params), counts in published.CYCLES.items():
        if their_target != target:
            continue
        for operation, theirs in zip(published.OPERATIONS, counts, strict=True):
            if not (found := cycles.get((target, params, operation))):
                rows.append(_missing(f"{params} {operation}", theirs))
                continue
            ours = found.row["cycles"]
            a_call = (
                _their_cycles_a_call(theirs, params, operation),
                ours / sum(found.row["hash_calls"].values()),
            )
            agrees = within(ours, theirs, _SIZES)
            why = (
                f"{ours / theirs:.2f} times the cycles: {a_call[1]:.1f} a hash call, against {a_call[0]:.1f}."
            )
            rows.append(
                Comparison(f"{params} {operation}", theirs, ours, agreement(agrees), why, found.stored)
            )
            if operation == "sign":
                for series, value in zip(signing.values(), a_call, strict=True):
                    series[params.replace("-", "\n")] = value
    rule = (
        f"{_SIZES_RULE} The RTL and the firmware are our own, so the cycles need not agree: our hash unit "
        "takes its next command while it works."
    )
    caption = "Signing. A Keccak permutation alone takes 24 cycles, and a SHA-256 compression 64."
    title = {"accel": "Table 5: cycles without masking", "masked": "Table 6: cycles with masking"}[target]
    return Comparisons(title, rule, rows, [bars(signing, "Cycles a hash call", caption)])


def _size(quantity: str, theirs: int, ours: int, cause: str, stored: Stored | None) -> Comparison:
    why = f"{ours / theirs:.2f} times as much. {cause}"
    return Comparison(quantity, theirs, ours, agreement(within(ours, theirs, _SIZES)), why, stored)


def compare_memory(cycles: Cycles) -> Comparisons:
    """Compare the sizes of the firmware and its stack, in the result of `count_cycles`, with the paper's."""
    accel = [found for (target, _, _), found in cycles.items() if target == "accel"]
    latest = min(accel, key=lambda found: found.stored is not None)
    deepest = max(accel, key=lambda found: found.row["stack_bytes"])
    rows = [
        _size(
            "Firmware for all 12 sets, bytes",
            published.FIRMWARE_BYTES,
            latest.row["firmware_bytes"],
            "The firmware is our own, and we count its command loop too.",
            latest.stored,
        ),
        _size(
            "Deepest stack, bytes",
            published.STACK_BYTES,
            deepest.row["stack_bytes"],
            f"Ours is that of {deepest.row['params']} {deepest.row['operation']}.",
            deepest.stored,
        ),
    ]
    return Comparisons("Table 4: firmware and stack", _SIZES_RULE, rows)


def compare_area(run_yosys: bool = False) -> Comparisons:
    """Compare our stored areas with SLotH's. `run_yosys` measures them anew, which takes many minutes."""
    measured = (
        [Measured(asdict(SocCircuit(name).synthesize()), None) for name in CONFIGURATIONS]
        if run_yosys
        else _stored("synth")
    )
    found = {each.row["configuration"]: each for each in measured}
    rows = [
        _size(f"{name}, LUTs", theirs, found[name].row["luts"], _area_cause(name), found[name].stored)
        if name in found
        else _missing(f"{name}, LUTs", theirs)
        for name, theirs in published.VIVADO_LUTS.items()
    ]
    rows += [
        Comparison(f"{name}, gate equivalents", theirs, None, Mark.UNTESTED, "The lab has no ASIC flow.")
        for name, theirs in published.GATE_EQUIVALENTS.items()
    ]
    slowest = max(each.row["slowest"]["estimated_ns"] for each in measured)
    why = f"It needs Vivado and a board. Logic depth alone suggests about {1000 / slowest:.0f} MHz."
    rows.append(Comparison("Clock on the Artix-7, MHz", published.CLOCK_MHZ, None, Mark.UNTESTED, why))
    series: dict[str, Mapping[str, float]] = {
        "SLotH, Vivado": published.VIVADO_LUTS,
        "slhlab, Yosys": {name: each.row["luts"] for name, each in found.items()},
        "SLotH, Yosys (not from the paper)": published.YOSYS_LUTS,
    }
    rule = (
        f"{_SIZES_RULE} The paper's LUTs are Vivado's, and ours are from {measured[0].row['yosys']}, without "
        "placing or routing. Both leave out the RAM."
    )
    caption = "Only two bars from the same tool compare the designs."
    thousands = {
        label: {name: luts[name] / 1000 for name in published.VIVADO_LUTS if name in luts and name in found}
        for label, luts in series.items()
    }
    return Comparisons("Table 3: area", rule, rows, [bars(thousands, "Thousand LUTs", caption, "{:.1f}")])


def _area_cause(name: str) -> str:
    same_tool = published.YOSYS_LUTS.get(name)
    return "Another design and another tool" + (f": Yosys gives SLotH {same_tool:,}." if same_tool else ".")
