"""slhlab bench."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from typing import TYPE_CHECKING, Annotated, Any

import typer

from slhlab import InputError
from slhlab.cli._options import option
from slhlab.cli._output import JsonOption, emit, table

if TYPE_CHECKING:
    from slhlab.slhdsa import Params


@dataclass(frozen=True)
class _Choice:
    sets: "list[Params]"
    targets: list[str]
    full: bool


_Columns = dict[str, str | Callable[[Any], object]]
_Part = tuple[Sequence[Any], str]


def _columns(title: str, rows: Sequence[Any], columns: _Columns) -> str:
    """A titled table. Each column is an attribute of the rows, or a function of a row."""
    cells = [[getattr(row, c) if isinstance(c, str) else c(row) for c in columns.values()] for row in rows]
    return f"{title}\n{table(list(columns), cells)}"


def _label(row: Any) -> str:
    return str(row.params) + ("" if row.standard else " (non-standard)")


def _calls_of(function: str) -> Callable[[Any], object]:
    return lambda row: row.hash_calls[function]


def _hardware(choice: _Choice) -> _Part:
    from slhlab.benchmarks.hardware import bench_hardware
    from slhlab.paper.published import cycles_of
    from slhlab.slhdsa import STANDARD_SETS

    sets = choice.sets or [params for params in STANDARD_SETS if choice.full or params.name.endswith("f")]
    rows = [
        replace(row, sloth_cycles=cycles_of(row.target, row.params, row.operation))
        for row in bench_hardware(sets, choice.targets or ("accel", "masked"))
    ]
    columns: _Columns = {
        "target": "target",
        "set": _label,
        "operation": "operation",
        "cycles": "cycles",
        "SLotH": "sloth_cycles",
        "ratio": lambda row: row.sloth_cycles and row.cycles / row.sloth_cycles,
        "a call": "cycles_per_call",
        **{name: _calls_of(name) for name in ("PRF", "F", "H", "T")},
        "stack": "stack_bytes",
        "firmware": "firmware_bytes",
    }
    return rows, _columns("Simulated cycles, hash calls and bytes of memory", rows, columns)


def _host(choice: _Choice) -> _Part:
    from slhlab.benchmarks.host import bench_host

    rows = bench_host(choice.sets or None)
    columns: _Columns = {
        "set": _label,
        "path": "path",
        "public key": "public_key_bytes",
        "secret key": "secret_key_bytes",
        "signature": "signature_bytes",
        "keygen": "keygen_ms",
        "sign": "sign_ms",
        "verify": "verify_ms",
        "sign / U": "sign_over_u",
        "sign / OpenSSL": "sign_over_openssl",
    }
    return rows, _columns("Host signer: bytes, and CPU milliseconds", rows, columns)


def _simulator(_: _Choice) -> _Part:
    from slhlab.benchmarks.hardware import bench_simulator

    rows = bench_simulator()
    columns: _Columns = {
        "target": "target",
        "million a second": "million_cycles_per_second",
        "in U": "cycles_per_u",
    }
    return rows, _columns("Verilator: cycles, with toggles counted", rows, columns)


def _model(_: _Choice) -> _Part:
    from slhlab.benchmarks.model import bench_model

    rows = bench_model()
    columns: _Columns = {
        "target": "target",
        "set": "params",
        "window": "window",
        "path": "simd",
        "model": "model_ms",
        "with t-test": "campaign_ms",
        "that / U": "campaign_over_u",
        "Verilator": "verilator_ms",
        "Verilator / model": "speedup",
    }
    return rows, _columns("Model: CPU milliseconds a trace", rows, columns)


def _ttest(_: _Choice) -> _Part:
    from slhlab.benchmarks.ttest import bench_ttest

    rows = bench_ttest()
    columns: _Columns = {
        "traces": "n_traces",
        "samples": "n_samples",
        "order": "order",
        "path": "simd",
        "slhlab": "rate",
        "SCALib": "scalib_rate",
        "ratio": "ratio",
    }
    return rows, _columns("t-test: million samples a CPU second", rows, columns)


def _faults(_: _Choice) -> _Part:
    from slhlab.benchmarks.faults import bench_injection

    rows = bench_injection()
    columns: _Columns = {
        "set": "params",
        "countermeasure": "countermeasure",
        "each": "injection_ms",
        "in U": lambda row: 1 / row.injection_over_u,
    }
    return rows, _columns("Hash-level faults: CPU milliseconds, and injections", rows, columns)


def _unit_faults(_: _Choice) -> _Part:
    from slhlab.benchmarks.faults import bench_unit

    rows = bench_unit()
    columns: _Columns = {
        "struck": "work",
        "faults": "faults",
        "wrong answers signed": "built_into_signatures",
        "U": "sweep_over_u",
    }
    return rows, _columns(
        "A hash unit's faults, swept and graded in every cycle of a PRF call", rows, columns
    )


def _unit_evaluation(_: _Choice) -> _Part:
    from slhlab.benchmarks.own import bench_evaluation

    rows = bench_evaluation()
    columns: _Columns = {"unit": "unit", "tests": "tests", "verdict": "verdict", "U": "evaluation_over_u"}
    return rows, _columns("evaluate --level quick, on the hash units of the examples", rows, columns)


def _signatures(_: _Choice) -> _Part:
    from slhlab.benchmarks.faults import bench_analysis

    rows = bench_analysis()
    columns: _Columns = {
        "set": "params",
        "signatures": "signatures",
        "all": "seconds",
        "U": "analysis_over_u",
    }
    return rows, _columns("faults analyse: CPU seconds", rows, columns)


_PEER_COLUMNS: _Columns = {
    "work": "work",
    "in U": "in_u",
    "peer": "peer",
    "its figure": "peer_in_u",
    "ratio": "ratio",
}


def _own(_: _Choice) -> _Part:
    from slhlab.benchmarks.own import bench_own

    rows = bench_own()
    return rows, _columns("Users' designs", rows, _PEER_COLUMNS)


def _cores(_: _Choice) -> _Part:
    from slhlab.benchmarks.cores import bench_cores

    rows = bench_cores()
    return rows, _columns("The Cortex-M4 core", rows, _PEER_COLUMNS)


def _gates(choice: _Choice) -> _Part:
    from slhlab.benchmarks.gates import bench_gates

    rows = bench_gates(choice.full)
    return rows, _columns("The gate engine", rows, _PEER_COLUMNS)


_PARTS = {
    "hardware": _hardware,
    "host": _host,
    "simulator": _simulator,
    "model": _model,
    "ttest": _ttest,
    "faults": _faults,
    "unit-faults": _unit_faults,
    "unit-evaluation": _unit_evaluation,
    "signatures": _signatures,
    "own": _own,
    "cores": _cores,
    "gates": _gates,
}


def bench(
    only: Annotated[list[str] | None, option("--only", "PART", f"One of {', '.join(_PARTS)}.")] = None,
    params: Annotated[list[str] | None, option("--params", "P", "A set for hardware and host.")] = None,
    targets: Annotated[
        list[str] | None, option("--target", "T", "For hardware; default accel and masked.")
    ] = None,
    full: Annotated[
        bool, typer.Option("--full", help='Add the "s" sets, and the probing of masked: 15 minutes more.')
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Measure cycles and speed, beside SLotH, OpenSSL and SCALib. All parts take about ten minutes.

    --only, --params and --target can be repeated. U is the CPU time that OpenSSL takes here for the Keccak
    permutations of one SHAKE-128f signature.

    \b
    Example:
      slhlab bench --only hardware --params shake-128f
    """
    from slhlab.benchmarks.hardware import check_supported
    from slhlab.slhdsa import get_params
    from slhlab.targets.lookup import find_target

    choice = _Choice([get_params(name) for name in params or []], targets or [], full)
    check_supported(choice.sets, choice.targets)
    for name in only or []:
        if name not in _PARTS:
            raise InputError(f"unknown benchmark {name!r}: choose from {', '.join(_PARTS)}")
    default = ["hardware"] if targets else ["hardware", "host"] if params else list(_PARTS)

    parts = {name: _PARTS[name](choice) for name in dict.fromkeys(only or default)}
    result: dict[str, object] = {name: [asdict(row) for row in rows] for name, (rows, _) in parts.items()}
    if "hardware" in parts:
        result["sources"] = {
            k: v for k, v in find_target("masked").identity().items() if k.endswith("_sha256")
        }
    emit(result, "\n\n".join(text for _, text in parts.values()), as_json)
