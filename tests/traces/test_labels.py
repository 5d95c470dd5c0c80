"""Labels never drift from their traces."""

import csv

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from slhlab import InputError
from slhlab.traces import load_labels, open_traces
from slhlab.traces._base import LabelSource

CLASSES = [1, 0, 0, 1, 1, 1, 0, 1, 0, 0]
FIXED = np.arange(16, dtype=np.uint8)


def rows(template, order=range(10), words=("fixed", "random")):
    return "".join(template.format(i=i, j=i + 1, c=CLASSES[i], w=words[CLASSES[i]]) + "\n" for i in order)


BY_CLASS = sorted(range(10), key=CLASSES.__getitem__)
DIGITS = "".join(map(str, CLASSES))
TABLES = {
    "bare": rows("{c}"),
    "savetxt": "# class\n" + rows("{c:.18e}"),
    "one line": ",".join(map(str, CLASSES)),
    "digits": DIGITS,
    "digits below a title": f'\ufeffRun 3\r\nlabels\r\n"{DIGITS}"\r\n\r\n',
    "digits, wrapped": f"{DIGITS[:8]}\n{DIGITS[8:]}\n",
    "digits in groups": f"{DIGITS[:8]} {DIGITS[8:]}\n",
    "a word of bits for each trace": rows("0000000{c}"),
    "bom, title, units, gaps": "\ufeffRun 3\r\n\r\nlabel\r\n-\r\n" + rows("{c}\r\n"),
    "words": "Trace;Class\n" + rows("{i};{w}"),
    "words without header": rows(" {w} ", words=("FIXED", "Random")),
    "one known word": rows("{w}", words=("zero key", "random")),
    "booleans": "is_random\n" + rows("{w}", words=("FALSE", "TRUE")),
    "one and two": rows("{w}", words="12"),
    "decimal commas": rows("{c},0"),
    "data frame": ",0\n" + rows("{i},{c}"),
    "no header": rows("{i},{c}"),
    "unknown header, note and total": "index,is_random,note\n" + rows("{i},{c},run {i}") + "Total,5,\n",
    "sorted by class": "trace,label\n" + rows("{i},{c}", BY_CLASS),
    "sorted, from one": "label\ttrace\n" + rows("{c}\t{j}", BY_CLASS),
    "sorted, numbered in a later column": "note,index,label\n" + rows("run,{i},{c}", BY_CLASS),
    "sorted, then numbered afresh": ",trace,label\n"
    + "".join(f"{row},{i},{CLASSES[i]}\n" for row, i in enumerate(BY_CLASS)),
    "sorted, from a thousand": "id,label\n" + rows("100{i},{c}", BY_CLASS),
    "sorted, by savetxt": "# trace label\n" + rows("{i:.18e} {c:.18e}", BY_CLASS),
    "sorted, with a total": "trace,label\n" + rows("{i},{c}", BY_CLASS) + "Total,5\n",
    "notes of several lines": "trace,label,note\n" + rows('{i},{w},"run; {i}\n\n# ""a""\n1,0,x\n"'),
    "a note that opens a quote": "trace,label,note\n" + rows('{i},{w},"run {i}'),
    "inches": "trace,label,note\n" + rows('{i},{w},5" probe'),
    "numbers with gaps": "trace,label\n" + rows("{j}0,{c}"),
    "numbers that are no count": "id,label\n" + rows("{c}{j}7,{c}"),
}


@pytest.fixture
def traces(tmp_path):
    keys = np.random.default_rng(0).integers(0, 256, (10, 16), dtype=np.uint8)
    keys[np.equal(CLASSES, 0)] = FIXED
    np.savez(
        tmp_path / "set.npz",
        traces=np.eye(10, 20),
        key=keys,
        data=np.c_[keys[::-1], CLASSES],
        run=np.arange(10),
    )
    with open_traces(tmp_path / "set.npz") as opened:
        yield opened


@pytest.mark.parametrize("name", TABLES)
def test_tables(traces, tmp_path, name):
    (tmp_path / "labels.csv").write_text(TABLES[name], encoding="utf-8")
    assert load_labels(traces, tmp_path / "labels.csv").tolist() == CLASSES


@pytest.mark.parametrize(
    "change",
    [
        lambda a: a.astype(bool),
        lambda a: a[:, None] * 1.0,
        lambda a: a[None],
        lambda a: 2 * a - 1,
        lambda a: np.array([b"fixed", b"random"])[a],
    ],
)
def test_arrays(traces, tmp_path, change):
    np.save(tmp_path / "labels.npy", change(np.array(CLASSES)))
    labels = load_labels(traces, tmp_path / "labels.npy")
    assert (labels.tolist(), labels.dtype) == (CLASSES, np.uint8)


@pytest.mark.parametrize(
    "field", ["key", f"key={FIXED.tobytes().hex()}", "key[0:4]=0x00010203", "data[16]", "data[16]=0"]
)
def test_fields(traces, field):
    assert load_labels(traces, field=field).tolist() == CLASSES


def test_one_byte_of_a_field_is_in_hex_as_the_whole_field_is(tmp_path):
    column = np.where(CLASSES, 52, 0x52).astype(np.uint8)
    np.savez(tmp_path / "a.npz", traces=np.eye(10, 20), text=np.c_[column, column], count=column)
    with open_traces(tmp_path / "a.npz") as traces:
        for field in ("text=5252", "text[0]=52", "text[1:2]=52", "text[0]=0x52", "count=82"):
            assert load_labels(traces, field=field).tolist() == CLASSES, field


@pytest.mark.parametrize(
    ("field", "cause"),
    [
        (None, "has no labels: give --labels FILE, or --label-field with one of key, data, run"),
        ("nonce", "no field 'nonce'"),
        ("run", "10 different values"),
        ("key=0001", "give 32 hex digits"),
        ("key=" + "ff" * 16, "no trace holds"),
        ("key[16]", "range is wrong"),
    ],
)
def test_fields_that_give_no_two_classes(traces, field, cause):
    with pytest.raises(InputError, match=cause):
        load_labels(traces, field=field)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (rows("{c}", range(9)), "labels.csv has 9 labels, but .*set.npz has 10 traces"),
        ("label\n" + rows("{c}", range(9)), "has 9 labels"),
        ("0\n" + rows("{c}"), "has 11 labels"),
        ("fixed\n" + rows("{w}"), "has 11 labels"),
        ("trace,label\n" + rows("{i},{c}").replace("4,1", "4,"), r"trace 4 \(line 6\) has no label"),
        ("trace,label\n" + rows("{i},{c}").replace("4,1", "4,2"), "3 different values.*trace 4"),
        ("trace,label\n" + rows("{i},{c}").replace("4,1", "3,1"), "no row for 4"),
        ("trace,label\n" + rows("{j}0,{c}", BY_CLASS), "no row for 11"),
        ("trace,label\n" + rows("{i},{c}", BY_CLASS).replace("4,1", "n/a,1"), "'n/a' is not a trace's"),
        (rows("{i},{c}", BY_CLASS).replace("4,1", ",1"), "'' is not a trace's number"),
        ("set,fixed\n" + rows("{c},{w}"), "ambiguous.*--label-field.*set, fixed"),
        ("label,class\n" + rows("{c},{w}"), "ambiguous.*--label-field.*label, class"),
        ("label,note\n" + rows('{c},"a\nb {i}"').replace('1,"a\nb 4', '2,"a\nb 4'), r"trace 4 \(line 10\)"),
        ("trace,label\n" + rows("{i},{c}", BY_CLASS).replace("4,1", "4,x"), r"trace 4 \(line 9\) with 'x'"),
        ("trace,label\n" + rows("{i},{c}").replace("4,1", "3,1"), "lines 5 and 6 name the same"),
        pytest.param(rows("{c}") + "1" * 5000, "line 11: a cell has 5,000 characters", id="long cell"),
        ("a,b\n" + rows("{c},{w}"), "ambiguous.*--label-field"),
    ],
)
def test_wrong_tables(traces, tmp_path, text, cause):
    (tmp_path / "labels.csv").write_text(text)
    with pytest.raises(InputError, match=cause):
        load_labels(traces, tmp_path / "labels.csv")


def test_a_column_and_a_value_can_be_chosen(traces, tmp_path):
    (tmp_path / "labels.csv").write_text("a,Mode\n" + rows("{c},{w}", words=("same", "other")))
    for field in ("a", "1", "mode=same"):
        assert load_labels(traces, tmp_path / "labels.csv", field).tolist() == CLASSES


def test_labels_follow_the_names_of_files(tmp_path):
    (tmp_path / "set").mkdir()
    for line in rows("t{i}_{w}").split():
        np.save(tmp_path / "set" / line, np.ones(5))
    (tmp_path / "labels.csv").write_text("file,label\n" + rows("set\\t{i}_{w}.npy,{c}", BY_CLASS))
    with open_traces(tmp_path / "set") as traces:
        assert load_labels(traces, tmp_path / "labels.csv").tolist() == CLASSES
        assert load_labels(traces, field="file=*fixed*").tolist() == CLASSES


def load(traces, tmp_path, text, *field, **options):
    (tmp_path / "labels.csv").write_text(text)
    return load_labels(traces, tmp_path / "labels.csv", *field, **options).tolist()


@pytest.mark.parametrize("header", ["", ",label\n", "Unnamed: 0,label\n", "seed,label\n"])
def test_an_index_that_nothing_vouches_for_reorders_only_when_told(traces, tmp_path, header):
    text = header + rows("{i},{c}", BY_CLASS)
    with pytest.raises(InputError, match=r"would reorder the rows.*--label-order rows"):
        load(traces, tmp_path, text)
    assert load(traces, tmp_path, text, order="1") == CLASSES
    assert load(traces, tmp_path, text, order="rows") == sorted(CLASSES)
    assert load(traces, tmp_path, header + rows("{i},{c}")) == CLASSES
    assert traces.warnings == [] or not header


@pytest.mark.parametrize(
    ("text", "column", "order", "warning"),
    [
        (rows("{c}"), None, None, None),
        ("Run 3\ntrace,label\n-,class\n" + rows("{i},{c}"), "class", None, None),
        ("trace,group\n" + rows("{i},{c}"), "group", None, None),
        (
            "trace,label\n" + rows("{i},{c}", BY_CLASS),
            "label",
            "trace",
            "matched to them by its column trace",
        ),
        ("trace,mode\n" + rows("{i},{c}"), "mode", None, "the labels are column mode"),
        (rows("{i},{c}"), "2", None, "the labels are column 2"),
        ("fixed,label\n" + rows("{w},{c}"), "label", None, "another with two values: fixed"),
    ],
)
def test_what_was_decided_is_recorded_and_any_guess_is_said(traces, tmp_path, text, column, order, warning):
    assert load(traces, tmp_path, text) == CLASSES
    assert traces.label_source == LabelSource(tmp_path / "labels.csv", column, None, order)
    assert [warning in said for said in traces.warnings] == [True] * bool(warning)


def test_a_rival_column_is_seen_in_a_long_table_that_is_sorted_by_it(tmp_path):
    np.save(tmp_path / "a.npy", np.zeros((1200, 2)))
    text = "set,fixed\n" + "".join(f"{i % 2},{i // 600}\n" for i in range(1200))
    with open_traces(tmp_path / "a.npy") as traces, pytest.raises(InputError, match="set, fixed"):
        load(traces, tmp_path, text)


def test_the_source_names_a_field_with_its_range_and_value(traces):
    load_labels(traces, field="key[0:2]=0001")
    assert str(traces.label_source) == f"{traces.path}, column key[0:2], class 0 is 0001"


def test_part_of_a_hex_column(traces, tmp_path):
    assert load(traces, tmp_path, "key\n" + rows("ab0{c}f{i}"), "key[1]=00") == CLASSES


def test_an_option_without_effect_is_an_error(traces, tmp_path):
    np.save(tmp_path / "l.npy", CLASSES)
    (tmp_path / "line.csv").write_text(TABLES["one line"])
    (tmp_path / "l.csv").write_text(TABLES["words"])
    for name in ("l.npy", "line.csv", "l.csv"):
        with pytest.raises(InputError, match="column"):
            load_labels(traces, tmp_path / name, "nosuch")
        with pytest.raises(InputError, match="--label-order"):
            load_labels(traces, tmp_path / name, order="nosuch")
    with pytest.raises(InputError, match="--label-order"):
        load_labels(traces, field="key", order="rows")
    with pytest.raises(InputError, match="--decimal"):
        open_traces(traces.path, decimal="comma")


def test_blank_rows_among_random_keys_are_named(tmp_path):
    keys = np.random.default_rng(0).integers(0, 256, (40, 16), dtype=np.uint8)
    keys[::2], keys[[19, 39]] = FIXED, 0
    np.savez(tmp_path / "a.npz", traces=np.eye(40), key=keys, wide=np.zeros((40, 65537), bool))
    with open_traces(tmp_path / "a.npz", channel="traces") as traces:
        with pytest.raises(InputError, match="traces 19 and 39"):
            load_labels(traces, field="key")
        with pytest.raises(InputError, match="the limit for labels is 65,536"):
            load_labels(traces, field="wide")


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(
    order=st.permutations(range(10)),
    columns=st.permutations(["trace", "label", "note"]),
    notes=st.lists(st.text('ab1 ,;\t"\n#é'), min_size=10, max_size=10),
    delimiter=st.sampled_from(",;\t"),
    quoting=st.sampled_from([csv.QUOTE_ALL, csv.QUOTE_NONNUMERIC]),
    words=st.sampled_from([(0, 1), ("fixed", "random"), ("False", "True")]),
)
def test_whatever_the_csv_module_writes_gives_its_labels(
    tmp_path_factory, order, columns, notes, delimiter, quoting, words
):
    folder = tmp_path_factory.getbasetemp()
    np.save(folder / "ten.npy", np.eye(10))
    with (folder / "written.csv").open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, columns, delimiter=delimiter, quoting=quoting)
        writer.writeheader()
        writer.writerows({"trace": i, "label": words[CLASSES[i]], "note": notes[i]} for i in order)
    with open_traces(folder / "ten.npy") as traces:
        assert load_labels(traces, folder / "written.csv").tolist() == CLASSES
