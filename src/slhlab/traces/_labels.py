"""The class of each trace, from a file or from the set's own metadata."""

import fnmatch
import hashlib
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from slhlab.errors import InputError
from slhlab.traces import _npy
from slhlab.traces._base import LABELS, Array, LabelSource, TraceSet, listing, reading
from slhlab.traces._label_table import read_label_table
from slhlab.traces._matlab import MatlabSet
from slhlab.traces._scope_text import ScopeText
from slhlab.traces._text import MAX_CELL, are_bytes, is_missing, parse_number
from slhlab.traces._text_columns import typed
from slhlab.traces._titles import CLASS_WORDS, LABEL_NAME

_MAX_VALUES = 1 << 16  # in one trace's label; the longest signature has 49,856 bytes
_BATCH_ROWS = 4096


def load_labels(
    traces: TraceSet, file: str | Path | None = None, field: str | None = None, *, order: str | None = None
) -> NDArray[np.uint8]:
    """Return the class of each trace: 0 (fixed) or 1 (random).

    Where they came from is left in `traces.label_source`, and what had to be assumed in `traces.warnings`.

    Args:
        traces: The set. Its own field "labels" serves if nothing else is given.
        file: An .npy, CSV or text file with a label for each trace.
        field: `NAME`, `NAME=VALUE` or `NAME[A:B]=VALUE`: a field of the set, or a column of `file`.
            Traces that hold VALUE are class 0. VALUE is hex for bytes, and may have wildcards for text.
            Without it the field must have two values, or one that repeats among others that do not.
        order: For a table, the column that says which trace a row is about, or "rows" to take the rows
            as they stand.
    """
    name, equals, value = (field or "").partition("=")
    if name and field in traces.fields:
        name, equals = str(field), ""
    part, asked = slice(None), name
    if file is None and name and name not in traces.fields:
        traces._offer(name)
    if name not in traces.fields and (found := re.fullmatch(r"(.+)\[(\d{1,9})(?::(\d{1,9}))?\]", name)):
        name, part = found[1], slice(int(found[2]), int(found[3] or int(found[2]) + 1))
        if file is None and name not in traces.fields:
            traces._offer(name)
    picked = asked.removeprefix(name)
    if file is not None and isinstance(traces, ScopeText) and Path(file).samefile(traces.path):
        file, name = None, name and traces.field_in_column(name)  # the set knows which columns are samples
    batches: Iterable[Array]
    lines: Sequence[int] = ()
    if file is None:
        _refuse_order(order, "the set's own labels are")
        name = LABELS if name == traces._label_column else name or _own_labels(traces)
        source = LabelSource(traces.path, (name == LABELS and traces._label_column) or name)
        where, batches = f"{traces.path}, field {source.column}", traces.field_batches(name)
    else:
        with reading(file):
            source, labels, lines = _read_file(Path(file), name, bool(equals or picked), order, traces)
        if isinstance(traces, MatlabSet):
            traces.turn_for(len(labels))
        if len(labels) != traces.n_traces:
            remarks = "".join(
                f" ({said})" for said in traces.warnings if traces.signals and "trigger" in said
            )
            raise InputError(
                f"{file} has {len(labels)} labels, but {traces.path} has {traces.n_traces} traces{remarks}"
            )
        if picked and lines and are_bytes(labels.tolist()):
            labels = typed(labels[:, None], ".")
        where = str(replace(source, order=None))
        batches = (labels[start : start + _BATCH_ROWS] for start in range(0, len(labels), _BATCH_ROWS))

    def locate(index: int) -> str:
        return f"{index} (line {lines[index]})" if lines else str(index)

    rows = _as_rows(batches, part, where)
    if equals:
        classes = _by_value(rows, value, where, bool(picked))
    else:
        classes = _by_counts(rows, where, bool(field), locate)
    _refuse_labels_among_samples(traces, classes)
    traces.label_source = replace(source, column=(source.column or "") + picked or None, value=value or None)
    traces._labels_read = classes.copy()
    return classes


def _refuse_order(order: str | None, subject: str) -> None:
    if order is not None:
        raise InputError(f"{subject} in the order of the traces: leave out --label-order")


def _refuse_labels_among_samples(traces: TraceSet, classes: Array) -> None:
    """A column of classes that is read as a sample would be a leak with an infinite t."""
    for sample, remedy in traces._doubted.items() if 0 < classes.sum() < len(classes) else ():
        for first, batch in traces.batches(samples=slice(sample, sample + 1), max_bytes=1 << 12):
            if first == 0:
                value = batch[0, 0]
            if ((batch[:, 0] == value) != (classes[first : first + len(batch)] == classes[0])).any():
                break
        else:
            raise InputError(
                f"{traces.path} is ambiguous, as its sample {sample} repeats the labels: {remedy}"
            )


def _own_labels(traces: TraceSet) -> str:
    for name in (LABELS, *(name for name in traces.fields if name.lower() in (LABELS, "label"))):
        if name in traces.fields:
            return name
    choice = f", or --label-field with one of {listing(traces.fields)}" if traces.fields else ""
    if traces.format in ("vcd", "fst"):
        choice = ", or --label-field with the name of a signal"
    remarks = "".join(f" ({warning})" for warning in traces.warnings if "label" in warning)
    raise InputError(f"{traces.path} has no labels{remarks}: give --labels FILE{choice}")


def _read_file(
    path: Path, name: str, narrowed: bool, order: str | None, traces: TraceSet
) -> tuple[LabelSource, Array, Sequence[int]]:
    """The labels, and the line of each if they are text. A `narrowed` name has a range or a value."""
    with path.open("rb") as file:
        is_npy = file.read(len(_npy.MAGIC)) == _npy.MAGIC
    if not is_npy and path.suffix.lower() != ".npy":
        found = read_label_table(path, name or None, order, traces)
        return LabelSource(path, found.name, order=found.order), np.array(found.cells, object), found.lines
    _refuse_order(order, f"{path} is")
    with ExitStack() as resources:
        array = _npy.NpyArray.open(path, resources)
        labels = np.atleast_1d(array.load())
    source = LabelSource(path)
    if labels.dtype.names:
        if name not in labels.dtype.names:
            raise InputError(f"{path} holds records: give --label-field one of {listing(labels.dtype.names)}")
        source, labels = LabelSource(path, name), labels[name]
    elif name and not (narrowed or name == path.stem or LABEL_NAME.fullmatch(name)):
        raise InputError(f"{path} is a plain array, with no column {name!r}: leave out --label-field")
    if labels.shape == (1, traces.n_traces) or (array.is_appended and labels.size == traces.n_traces):
        labels = labels.ravel()
    if labels.dtype.kind not in "biufUS":
        raise InputError(f"{path}: labels must be numbers or text, not {labels.dtype}")
    return source, labels.astype(str) if labels.dtype.kind == "S" else labels, ()


def _as_rows(batches: Iterable[Array], part: slice, where: str) -> Iterator[Array]:
    for batch in batches:
        if len(batch):
            rows = (batch.astype(str) if batch.dtype == object else batch).reshape(len(batch), -1)
            if rows.shape[1] > _MAX_VALUES:
                raise InputError(
                    f"{where} has {rows.shape[1]:,} values for each trace; "
                    f"the limit for labels is {_MAX_VALUES:,}"
                )
            if (part.stop or 1) > rows.shape[1] or not rows[:, part].size:
                raise InputError(f"{where} has {rows.shape[1]} values for each trace, so that range is wrong")
            yield rows[:, part]


def _scalar(value: object) -> float | str:
    """One spelling for labels that mean the same, such as 1, "1.0" and " 1"."""
    if not isinstance(value, str):
        return value if isinstance(value, int) else float(str(value))
    text = (value if len(value) > MAX_CELL else unicodedata.normalize("NFKC", value)).strip().casefold()
    # Long runs of digits are hex keys, which a float would round.
    number = parse_number(text.replace(",", "."), ".") if len(text) < 16 or "." in text else None
    return text if number is None else number


def _by_value(batches: Iterable[Array], value: str, where: str, picked: bool) -> NDArray[np.uint8]:
    matches = (_matches(rows, value, where, picked) for rows in batches)
    labels = ~np.concatenate([np.zeros(0, bool), *matches])
    if labels.all() or not labels.any():
        raise InputError(
            f"{where}: {'no' if labels.all() else 'every'} trace holds {value}, so a class is empty"
        )
    return np.asarray(labels, np.uint8)


def _matches(rows: Array, value: str, where: str, picked: bool) -> Array:
    """A byte that was `picked` out of a string of them is in hex, as the whole string would be."""
    wanted = _scalar(value)
    if rows.dtype.kind == "U":
        texts = [" ".join(row) for row in rows.tolist()]
        return np.array(
            [_scalar(t) == wanted or fnmatch.fnmatchcase(t.casefold(), value.casefold()) for t in texts]
        )
    width = rows.shape[1]
    in_hex = picked and rows.dtype.kind in "iu" and rows.itemsize == 1 and len(value.strip()) > 1
    if width == 1 and not in_hex and not value.lower().startswith("0x"):
        number = CLASS_WORDS.get(wanted) if isinstance(wanted, str) else wanted
        if number is not None:
            return np.asarray(rows[:, 0] == number)
    try:
        raw = bytes.fromhex(re.sub(r"^0x|[:_]", "", value.lower()))
    except ValueError:
        raw = b""
    if len(raw) != width:
        raise InputError(
            f"{where} has {width} bytes for each trace: give {2 * width} hex digits, not {value!r}"
        )
    return np.asarray(
        (rows == np.frombuffer(raw, np.int8 if rows.dtype == np.int8 else np.uint8)).all(axis=1)
    )


def _by_counts(
    batches: Iterable[Array], where: str, may_be_random: bool, locate: Callable[[int], str]
) -> NDArray[np.uint8]:
    """Rows are reduced to 8-byte digests, so that wide fields cost no more memory than narrow ones."""
    digests, scalars, count = [np.zeros(0, np.uint64)], dict[bytes, float | str](), 0
    for rows in batches:
        values: list[object]
        if rows.shape[1] == 1:
            distinct, inverse = np.unique(rows[:, 0], return_inverse=True)
            values = [*map(_scalar, distinct.tolist())]
            missing = np.array([is_missing(str(value)) for value in values])[inverse]
            if missing.any():
                raise InputError(
                    f"{where}: trace {locate(count + int(missing.argmax()))} has no label (empty or NaN)"
                )
        else:
            may_be_random, inverse, values = True, np.arange(len(rows)), rows.tolist()
        keys = [hashlib.sha256(repr(value).encode()).digest()[:8] for value in values]
        if len(scalars) < 16:
            scalars |= {k: v for k, v in zip(keys, values, strict=True) if isinstance(v, int | float | str)}
        digests.append(np.frombuffer(b"".join(keys), np.uint64)[inverse])
        count += len(rows)
    everything = np.concatenate(digests)
    kinds, firsts, counts = np.unique(everything, return_index=True, return_counts=True)
    if not count:
        return np.zeros(0, np.uint8)
    if len(kinds) <= 2 and scalars:
        return _two_classes({kind: scalars[kind.tobytes()] for kind in kinds}, everything)
    order = np.lexsort((firsts, -counts))
    if len(kinds) == 1:
        raise InputError(f"{where} is the same for every trace, so a class is empty")
    if len(kinds) == 2 or (may_be_random and counts[order[0]] > 1 and counts[order[1]] == 1):
        return np.asarray(everything != kinds[order[0]], np.uint8)
    problem = f"{where} has {len(kinds)} different values, not two classes"
    remedy = "--label-field NAME=VALUE tests one value against the rest"
    if counts[order[0]] == 1:
        raise InputError(f"{problem}: none repeats; {remedy}")
    odd = kinds[order[2:]]
    if np.count_nonzero(counts == 1) > counts[order[1]] > 1:  # a fixed value among random ones, but for a few
        odd = kinds[order[1:]][counts[order[1:]] > 1]
        problem += f". One occurs {counts[order[0]]} times, as a fixed one does, but others repeat too"
    strays = np.flatnonzero(np.isin(everything, odd)).tolist()
    value = scalars.get(everything[strays[0]].tobytes())
    shown = [locate(index) for index in strays]
    shown[0] += "" if value is None else f" with {str(value)[:40]!r}"
    named = f"traces {' and '.join(shown) if len(shown) == 2 else listing(shown, 6)}"
    raise InputError(f"{problem}: see {named if shown[1:] else f'trace {shown[0]}'}; {remedy}")


def _two_classes(values: dict[np.uint64, float | str], digests: Array) -> NDArray[np.uint8]:
    """0 and 1 and the usual words keep their meaning. Of any other pair, the lower is class 0."""

    def rank(kind: np.uint64) -> tuple[float, str]:
        value = values[kind]
        return (CLASS_WORDS.get(value, 0.5), value) if isinstance(value, str) else (value, "")

    kinds = sorted(values, key=rank)
    if len(kinds) == 1 or rank(kinds[0])[0] == rank(kinds[1])[0] in (0, 1):
        return np.full(len(digests), rank(kinds[0])[0] == 1, np.uint8)
    return np.asarray(digests == kinds[1], np.uint8)
