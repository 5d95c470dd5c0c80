"""Every column of a table is samples, a field, or named in a warning or an error."""

import csv

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from slhlab import InputError
from slhlab.traces import _scope_text, convert, load_labels, open_traces
from slhlab.traces._text import parse_hex, parse_number

SEEDED = settings(max_examples=150, derandomize=True, deadline=None, database=None)
RANDOM = np.random.default_rng(3)
SAMPLES = RANDOM.normal(size=(30, 12)).round(4)
CLASSES = RANDOM.integers(0, 2, 30)
KEYS = RANDOM.integers(0, 256, (30, 16), dtype=np.uint8) * CLASSES[:, None].astype(np.uint8)
SERIES = {f"s{i}": SAMPLES[:, i].tolist() for i in range(12)}
WORDS = np.array(["fixed", "random"])[CLASSES].tolist()
# A title, its cells, and the field that they must become.
METADATA = {
    "key_byte": (KEYS[:, 0].tolist(), KEYS[:, 0]),
    "plaintext": ([key.tobytes().hex() for key in KEYS], KEYS),
    "ct": ([key.tobytes().hex(" ").upper() for key in KEYS], KEYS),
    "nonce": ([f"0x{key[:2].tobytes().hex()}" for key in KEYS], KEYS[:, :2]),
    "celsius": ((20 + SAMPLES[:, 0]).tolist(), 20 + SAMPLES[:, 0]),
    "index": (list(range(30)), np.arange(30)),
    "note": (notes := [f'run {i},\n"probe" moved' for i in range(30)], notes),
}


def save(folder, columns, header=True, delimiter=","):
    with (folder / "table.csv").open("w", newline="") as file:
        rows = list(zip(*columns.values(), strict=True))
        csv.writer(file, delimiter=delimiter).writerows([list(columns)] * header + rows)
    return folder / "table.csv"


@SEEDED
@given(
    names=st.lists(st.sampled_from(list(METADATA)), unique=True),
    cut=st.integers(0, 7),
    labels=st.sampled_from([CLASSES.tolist(), WORDS]),
    label_first=st.booleans(),
    title=st.sampled_from(["s{}", "{}", "sample_{}", "t{}", "{}.5 ns"]),
    delimiter=st.sampled_from(",;\t"),
    block=st.sampled_from([300, 1 << 19]),
)
def test_metadata_on_either_side_becomes_fields(
    tmp_path_factory, names, cut, labels, label_first, title, delimiter, block
):
    left, right = ({name: METADATA[name][0] for name in part} for part in (names[:cut], names[cut:]))
    (left if label_first else right)["label"] = labels
    samples = {title.format(i): cells for i, cells in enumerate(SERIES.values())}
    path = save(tmp_path_factory.getbasetemp(), left | samples | right, delimiter=delimiter)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(_scope_text, "_BLOCK_CHARACTERS", block)
        with open_traces(path, decimal="point") as traces:
            assert np.array_equal(traces.read(), SAMPLES)
            assert np.array_equal(load_labels(traces), CLASSES)
            assert traces.label_source.column == "label"
            assert len(traces.warnings) == bool(names)
            for name in names:
                assert np.array_equal(traces.field(name), METADATA[name][1])
                assert name in traces.warnings[0]


def test_the_labels_are_never_a_sample(tmp_path):
    path = save(tmp_path, SERIES | {"is_random": CLASSES})
    with open_traces(path) as traces:
        assert np.array_equal(traces.read(), SAMPLES)
        for file, field in ((path, "is_random"), (path, "13"), (None, "is_random")):
            assert np.array_equal(load_labels(traces, file, field), CLASSES)
        with pytest.raises(InputError, match=r"column s11 is read as samples.*--channel s0:s10"):
            load_labels(traces, path, "s11=0.5")


@pytest.mark.parametrize(("first", "span", "column"), [(True, "2:13", "1"), (False, "1:12", "13")])
def test_an_untitled_column_that_repeats_the_labels_is_a_question(tmp_path, first, span, column):
    path = save(tmp_path, {"": CLASSES} | SERIES if first else SERIES | {"": CLASSES}, header=False)
    np.save(tmp_path / "same.npy", 1 - CLASSES)
    np.save(tmp_path / "other.npy", CLASSES[::-1])
    with open_traces(path) as traces:
        assert f"--channel {span}" in traces.warnings[0]
        assert np.array_equal(load_labels(traces, tmp_path / "other.npy"), CLASSES[::-1])
        with pytest.raises(InputError, match=f"repeats the labels: --channel {span}"):
            load_labels(traces, tmp_path / "same.npy")
    with open_traces(path, channel=span) as traces:
        assert np.array_equal(traces.read(), SAMPLES)
        assert np.array_equal(load_labels(traces, field=column), CLASSES)


def test_a_vague_title_with_a_rival_is_not_the_labels(tmp_path):
    with open_traces(save(tmp_path, {"set": CLASSES} | SERIES)) as traces:
        assert np.array_equal(load_labels(traces), CLASSES)
    path = save(tmp_path, {"set": CLASSES[::-1], "fixed": CLASSES} | SERIES)
    with open_traces(path) as traces, pytest.raises(InputError, match="--label-field with one of set, fixed"):
        load_labels(traces)


def test_numbered_bytes_are_one_field_and_two_series_of_samples_are_a_question(tmp_path):
    key = {f"key{i}": KEYS[:, i] for i in range(16)}
    with open_traces(save(tmp_path, key | SERIES)) as traces:
        assert np.array_equal(traces.read(), SAMPLES)
        assert np.array_equal(load_labels(traces, field="key=" + "00" * 16), CLASSES)
    path = save(tmp_path, SERIES | {f"em{i}": -SAMPLES[:, i] for i in range(12)})
    with pytest.raises(InputError, match=r"ambiguous.*--channel s0:s11, --channel em0:em11"):
        open_traces(path)
    assert np.array_equal(open_traces(path, channel="em0:em11").read(), -SAMPLES)
    with pytest.raises(InputError, match="has no columns 'em0:em12'"):
        open_traces(path, channel="em0:em12")


@pytest.mark.parametrize("header", [True, False])
@pytest.mark.parametrize("rows", [slice(24, 30), slice(3, 30), slice(12, 13), slice(0, 2)])
def test_empty_cells_at_the_end_of_rows_are_an_error(tmp_path, header, rows):
    last = np.array(SERIES["s11"], object)
    last[rows] = ""
    cause = rf"line {rows.start + 1 + header} \(trace {rows.start}\).*empty cells.*{'s11' if header else 12}"
    with pytest.raises(InputError, match=cause):
        open_traces(save(tmp_path, SERIES | {"s11": last}, header))


@pytest.mark.parametrize("header", [True, False])
@pytest.mark.parametrize("column", [0, 5])
@pytest.mark.parametrize("rows", [slice(24, 30), slice(0, 3)])
def test_other_empty_cells_cost_no_row_and_no_column(tmp_path, header, column, rows):
    cells, expected = np.array(SAMPLES[:, column], object), SAMPLES.copy()
    cells[rows], expected[rows, column] = "", np.nan
    with open_traces(save(tmp_path, SERIES | {f"s{column}": cells}, header)) as traces:
        assert np.array_equal(traces.read(), expected, equal_nan=True)
        assert f"empty cells are NaN, as on line {rows.start + 1 + header}" in traces.warnings[0]


def test_spoilt_first_rows_are_not_taken_for_titles(tmp_path):
    bracketed = {name: [f"({-x})" if x < 0 else x for x in cells] for name, cells in SERIES.items()}
    with pytest.raises(InputError, match=r"line 2 \(trace 0\)"):
        open_traces(save(tmp_path, bracketed | {"label": CLASSES})).read()


@pytest.mark.parametrize("name", ["plaintext", "ct", "nonce"])
@pytest.mark.parametrize("header", [True, False])
def test_an_index_beside_hex_is_no_trace(tmp_path, name, header):
    with pytest.raises(InputError, match="no samples"):
        open_traces(save(tmp_path, {"row": range(30), name: METADATA[name][0]}, header))


@pytest.mark.parametrize(
    ("columns", "header", "warning"),
    [
        ({"t": range(30), "U": SERIES["s0"], "remark": WORDS}, True, "no numbers: the columns remark"),
        ({"A": SERIES["s1"][:9] + [""] * 21, "B": SERIES["s0"]}, True, "no numbers: the columns A"),
        ({"t": range(30), "U": SERIES["s0"]}, False, "column 1 rises"),
        ({"time": range(30)} | SERIES | {"mean": SERIES["s0"]}, True, "titled unlike the rest: mean"),
        (dict(zip("ABCDEFGHJKLM", SERIES.values(), strict=True)), True, "taken as samples: the columns A, B"),
        (dict(reversed(SERIES.items())), True, "out of their order: s11, s10"),
        ({"key": KEYS[:, 0]} | SERIES, False, "other metadata: the columns 1;"),
        ({i / 4: cells for i, cells in enumerate(SERIES.values())}, True, "line 1 is taken for titles"),
        (SERIES, True, None),
        (SERIES, False, None),
        ({"t": range(30), "U": SERIES["s0"]}, True, None),
    ],
)
def test_a_guess_is_said_and_a_plain_table_has_none(tmp_path, columns, header, warning):
    with open_traces(save(tmp_path, columns, header)) as traces:
        assert [warning in said for said in traces.warnings] == [True] * bool(warning)


def test_a_total_or_a_comment_among_word_labels_is_no_trace(tmp_path):
    path = save(tmp_path, {"label": WORDS} | SERIES)
    path.write_text(path.read_text() + "#fixed" + ",1" * 12 + "\nTotal" + ",2.5" * 12 + "\n")
    assert np.array_equal(open_traces(path).read(), SAMPLES)


@pytest.mark.parametrize("suffix", [".zarr", ".npz", ".trs", ".npy"])
def test_fields_and_word_labels_survive_conversion(tmp_path, suffix):
    metadata = {name: cells for name, (cells, _) in METADATA.items()}
    with open_traces(save(tmp_path, {"label": WORDS} | metadata | SERIES)) as traces:
        convert(traces, tmp_path / f"out{suffix}", lossy=suffix == ".trs")
    with open_traces(tmp_path / f"out{suffix}") as traces:
        assert np.array_equal(
            load_labels(traces, tmp_path / "out.labels.npy" if suffix == ".npy" else None), CLASSES
        )
        assert suffix == ".npy" or np.array_equal(traces.field("plaintext"), KEYS)


@pytest.mark.parametrize(
    "cell", ["1" * 60_000, "1" * 60_000 + "x", "x" * 60_000], ids=["digits", "spoilt", "text"]
)
def test_a_cell_past_the_limit_is_refused(tmp_path, cell):
    (tmp_path / "a.csv").write_text(f"CH1\n1\n2\n{cell}\n3\n")
    with pytest.raises(InputError, match=r"line 4 .* the limit is 4,096"):
        open_traces(tmp_path / "a.csv")


@SEEDED
@given(st.floats(allow_nan=False), st.sampled_from(["", ".17e", ",.3f", "+.5g"]), st.binary(min_size=4))
def test_cells_read_as_python_writes_them(number, style, data):
    text = format(number, style)
    assert parse_number(text, ".") == float(text.replace(",", ""))
    assert parse_number(text.translate(str.maketrans(",.", ".,")), ",") == float(text.replace(",", ""))
    assert {parse_hex(cell) for cell in (data.hex(":"), data.hex(" ").upper(), f"0x{data.hex()}")} == {data}


CELLS = st.sampled_from(
    ["", "0", "1", "-2.5", "1,5", "ab", "label", "trace", "time", "s0", "s1", '"', "#", "nan"]
)


@SEEDED
@given(
    st.lists(st.lists(CELLS, max_size=14), max_size=8),
    st.sampled_from(",;\t "),
    st.sampled_from([None, "rows"]),
)
def test_any_table_is_read_or_refused_by_name(tmp_path_factory, rows, delimiter, channel):
    """An error that wraps another exception would be a fault in the reader, and not in the file."""
    path = tmp_path_factory.getbasetemp() / "any.csv"
    path.write_text("\n".join(map(delimiter.join, rows)))
    np.save(path.with_suffix(".npy"), np.zeros((max(1, len(rows) - 1), 2)))

    def read():
        with open_traces(path, channel=channel) as traces:
            assert traces.read().shape == (traces.n_traces, traces.n_samples)
            assert all(len(traces.field(name)) == traces.n_traces for name in traces.fields)

    def label():
        with open_traces(path.with_suffix(".npy")) as traces:
            assert len(load_labels(traces, path)) == traces.n_traces

    for attempt in (read, label):
        try:
            attempt()
        except InputError as error:
            assert error.__cause__ is None and "any.csv" in str(error)
