"""slhlab convert."""

from pathlib import Path
from typing import Annotated

import typer

from slhlab.cli._groups import Labels, Reading, Steps
from slhlab.cli._output import JsonOption, emit
from slhlab.cli._traces import SetArgument, classes_of, shape, size_text


def convert(
    *,
    path: SetArgument,
    out: Annotated[
        Path,
        typer.Argument(
            metavar="OUT",
            help="The suffix gives the format: .zarr (our store), .npy, .npz, .trs, .ets, .h5, .cwp.",
        ),
    ],
    labelling: Labels,
    reading: Reading,
    preparing: Steps,
    force: Annotated[bool, typer.Option("--force", help="Replace the trace set at OUT.")] = False,
    lossy: Annotated[bool, typer.Option("--lossy", help="Let a .trs file round samples to float32.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Write a trace set in another format, with its raw samples unchanged unless options prepare them.

    Metadata and labels go along where the format has room for them. A VCD or FST waveform becomes the
    toggles of each clock cycle, and a store also keeps each signal's part in them.

    \b
    Examples:
      slhlab convert scope_exports/ traces.trs --labels labels.csv
      slhlab convert sim.vcd traces.zarr --clock tb.clk --scope tb.dut --trigger tb.start --cycles 40
    """
    from slhlab import traces as library
    from slhlab.capture.preparing import Preparation, Prepared
    from slhlab.traces._convert import check_output

    steps = Preparation(**preparing)
    labels, clock = labelling.get("labels"), reading.get("clock")
    if out.name and (labels is not None or clock is not None):  # before a waveform's long reading
        check_output(out, [path, labels], force)
    with library.open_traces(path, **reading) as source:
        classes = classes_of(source, labelling) if labelling else None
        prepared = Prepared(source, steps) if steps.settings() else source
        done = library.convert(prepared, out, labels=classes, overwrite=force, lossy=lossy)
        cut = source.attributes["settings"] if clock is not None else None
        origin = str(source.label_source) if labelling else None
        warnings = [*source.warnings, *done.warnings]
    with library.open_traces(out) as written:
        result = {**shape(written), "files": done.files, "labels": origin, "warnings": warnings}
    lines = [f"Wrote {size_text(result)} to {' and '.join(map(str, done.files))}"]
    if cut:
        result["waveform"] = cut
        lines.append(f"Each sample is the toggles of {cut['signals']:,} signals in one cycle of {clock}")
        lines += [f"Files: {cut['files']}"] if "files" in cut else []
    if taken := steps.settings():
        result["prepared"] = taken
        lines.append(
            "Prepared: " + ", ".join(f"{name.replace('_', '-')} {value}" for name, value in taken.items())
        )
    lines += [f"Labels: {origin}"] if labelling else []
    emit(result, "\n".join(lines + [f"warning: {warning}" for warning in warnings]), as_json)
