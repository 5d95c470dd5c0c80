"""slhlab info."""

import json
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, Any

import typer

from slhlab._files import to_json
from slhlab.cli._groups import Labels, Reading
from slhlab.cli._output import JsonOption, emit
from slhlab.cli._traces import SetArgument, classes_of, shape, size_text

if TYPE_CHECKING:
    from slhlab.traces import TraceSet


def info(
    *,
    path: SetArgument,
    labelling: Labels,
    reading: Reading,
    quick: Annotated[bool, typer.Option("--quick", help="Skip the check of the samples.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Describe a trace set, and check it for outliers, misalignment, clipping, failed captures and NaN.

    Reads our store, ChipWhisperer projects, ot-sca databases, .trs, ETS and other HDF5, .npy, .npz, LeCroy
    .trc, CSV or text exports of scopes, and VCD or FST waveforms.

    \b
    Example:
      slhlab info capture.cwp --label-field keylist
    """
    from slhlab import InputError
    from slhlab.traces import open_traces

    with open_traces(path, **reading) as traces:
        known, classes, remarks = None, None, []
        if labelling or "labels" in traces.fields:
            try:
                known = classes_of(traces, labelling)
                ones = int(known.sum())
                classes = [traces.n_traces - ones, ones]
            except InputError as error:
                if labelling:
                    raise
                remarks.append(str(error))
        quality = {} if quick else _check(traces, known)
        result = {
            **shape(traces),
            "fields": {name: _describe_field(traces, name) for name in traces.fields},
            "classes": classes,
            "labels": str(traces.label_source) if classes else None,
            "attributes": traces.attributes,
            "warnings": [*traces.warnings, *remarks, *quality.pop("warnings", ())],
            "quality": quality or None,
        }
    emit(result, _info_text(result), as_json)


def _check(traces: "TraceSet", labels: Any) -> dict[str, Any]:
    from slhlab.analysis.screening import Sample, Screen
    from slhlab.traces import check_quality

    shape = (traces.n_traces, traces.n_samples)
    screen = Screen(1, Sample.of(traces.read, *shape) if all(shape) else None)

    def look(first: int, batch: Any) -> None:
        screen.update(batch, first, None if labels is None else labels[first : first + len(batch)])

    quality = asdict(check_quality(traces, look))
    findings = screen.findings(measured=not traces.signals)
    return quality | {
        "findings": [asdict(found) for found in findings],
        "warnings": [*quality["warnings"], *(f"{found.seen}; {found.remedy}" for found in findings)],
    }


def _describe_field(traces: "TraceSet", name: str) -> dict[str, Any]:
    rows = traces.field(name, 0, 0)
    return {"dtype": "text" if rows.dtype.kind == "U" else rows.dtype.name, "shape": rows.shape[1:]}


def _flatten(attributes: dict[str, Any], prefix: str = "") -> list[tuple[str, str]]:
    rows = []
    for key, value in attributes.items():
        if isinstance(value, dict):
            rows += _flatten(value, f"{prefix}{key}.")
        elif value != "":
            text = value if isinstance(value, str) and value.isprintable() else json.dumps(value)
            name = prefix + (key if key.isprintable() else json.dumps(key))
            rows.append((name, text if len(text) <= 100 else f"{text[:97]}..."))
    return rows


def _info_text(result: dict[str, Any]) -> str:
    rows = [("format", result["format"])]
    if fields := result["fields"]:
        described = (
            f"{name} ({' x '.join([*map(str, f['shape']), f['dtype']])})" for name, f in fields.items()
        )
        rows.append(("fields", ", ".join(described)))
    if classes := result["classes"]:
        rows.append(("classes", f"{classes[0]:,} of class 0 (fixed), {classes[1]:,} of class 1 (random)"))
        rows.append(("labels", result["labels"]))
    if (quality := result["quality"]) and quality["minimum"] is not None:
        rows.append(("range", f"{quality['minimum']:g} to {quality['maximum']:g}"))
        if not any(
            quality[key]
            for key in (
                "clipped_samples",
                "constant_traces",
                "repeated_traces",
                "non_finite_traces",
                "findings",
            )
        ):
            rows.append(("check", "found no clipping, failed captures, repeated traces or NaN"))
            rows.append(("screen", "found no outliers or misalignment that could hide a leak"))
    rows += _flatten(json.loads(to_json(result["attributes"])))
    width = min(32, max(len(name) for name, _ in rows))
    return "\n".join(
        [
            f"{result['path']}: {size_text(result)}",
            *(f"  {name:{width}}  {text}" for name, text in rows),
            *(f"warning: {warning}" for warning in result["warnings"]),
        ]
    )
