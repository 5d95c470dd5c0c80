"""What we write opens in the format's own reader, and harms nothing."""

import os
import resource
import shutil
import subprocess
import sys

import numpy as np
import pytest

from slhlab import InputError
from slhlab.traces import StoreWriter, convert, open_traces

SUFFIXES = [".zarr", ".npy", ".npz", ".trs", ".ets", ".cwp"]


@pytest.mark.parametrize("suffix", ["", ".zarr", ".npz", ".trs", ".ets", ".h5", ".cwp"])
def test_samples_fields_and_attributes_survive(cli, store, samples, fields, tmp_path, suffix):
    out = tmp_path / f"my copy{suffix}"
    result = cli("convert", store, out, "--json").json
    assert (result["n_traces"], result["n_samples"], result["dtype"], result["warnings"]) == (
        40,
        50,
        "int16",
        [],
    )
    with open_traces(out) as copy:
        assert np.array_equal(copy.read(), samples)
        assert np.array_equal(copy.read(7, 19, slice(5, 9)), samples[7:19, 5:9])
        for name, values in fields.items():
            assert np.array_equal(copy.field(name), values), name
        assert copy.attributes["settings"] == {"seed": 7}


def test_numpy_reads_ours(cli, store, samples, fields, tmp_path):
    assert "no room for the fields key, plaintext" in cli("convert", store, tmp_path / "a.npy").out
    assert np.array_equal(np.load(tmp_path / "a.npy"), samples)
    assert np.array_equal(np.load(tmp_path / "a.labels.npy"), fields["labels"])
    cli("convert", store, tmp_path / "a.npz")
    with np.load(tmp_path / "a.npz") as archive:
        assert np.array_equal(archive["traces"], samples)
        assert np.array_equal(archive["key"], fields["key"])


def test_trsfile_reads_ours(cli, store, samples, fields, tmp_path):
    trsfile = pytest.importorskip("trsfile")
    cli("convert", store, tmp_path / "a.trs")
    with trsfile.open(str(tmp_path / "a.trs"), "r") as theirs:
        assert np.array_equal([trace.samples for trace in theirs], samples)
        for name in ("key", "volts", "retried", "labels"):
            assert np.array_equal(
                np.squeeze([trace.parameters[name].value for trace in theirs]), fields[name]
            )
        assert theirs[39].parameters["note / remark"].value == fields["note / remark"][39]


def test_estraces_reads_ours(cli, store, samples, fields, tmp_path):
    estraces = pytest.importorskip("estraces")
    cli("convert", store, tmp_path / "a.ets")
    theirs = estraces.read_ths_from_ets_file(str(tmp_path / "a.ets"))
    assert np.array_equal(theirs.samples[:], samples)
    assert np.array_equal(theirs.plaintext, fields["plaintext"])
    assert np.array_equal(theirs.labels, fields["labels"])
    assert np.array_equal(theirs[3].key, fields["key"][3])


def test_chipwhisperer_reads_ours(cli, store, samples, fields, tmp_path):
    chipwhisperer = pytest.importorskip("chipwhisperer")
    cli("convert", store, tmp_path / "a.cwp")
    theirs = list(chipwhisperer.open_project(str(tmp_path / "a.cwp")).traces)
    assert np.array_equal([trace.wave for trace in theirs], samples)
    assert np.array_equal([trace.textin for trace in theirs], fields["plaintext"])
    assert np.array_equal([trace.key for trace in theirs], fields["key"])


@pytest.mark.parametrize(
    ("values", "dtype", "coded"),
    [
        ([0, 255], "uint8", "int16"),
        ([0, 4095], "uint16", "int16"),
        ([0, 65535], "uint16", "int32"),
        ([-(2**31), 5], "int64", "int32"),
        ([0.25, -0.0341796875], "float64", "float32"),
    ],
)
def test_trs_takes_a_type_that_keeps_every_value(cli, tmp_path, values, dtype, coded):
    np.save(tmp_path / "a.npy", np.array([values], dtype))
    assert cli("convert", tmp_path / "a.npy", tmp_path / "a.trs", "--json").json["dtype"] == coded
    assert open_traces(tmp_path / "a.trs").read().tolist() == [values]


@pytest.mark.parametrize("value", [0.1, 2**31, np.uint32(2**32 - 1), np.uint64(2**64 - 1)])
def test_trs_rounds_only_when_told_to(cli, tmp_path, value):
    np.save(tmp_path / "a.npy", np.array([[1, 2], [3, value]], np.asarray(value).dtype))
    cli("convert", tmp_path / "a.npy", tmp_path / "a.trs").assert_error(2, "trace 1, sample 1")
    assert "rounded" in cli("convert", tmp_path / "a.npy", tmp_path / "a.trs", "--lossy").out


def test_new_labels_are_attached_and_no_capture_resumes_among_them(cli, store, fields, tmp_path):
    cli("convert", store, tmp_path / "b", "--label-field", "retried")
    assert np.array_equal(open_traces(tmp_path / "b").field("labels"), fields["retried"])
    with pytest.raises(InputError, match="different settings"):
        StoreWriter(tmp_path / "b", {"seed": 7})
    with pytest.raises(InputError, match="39 labels"):
        convert(open_traces(store), tmp_path / "c", labels=[0] * 39)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_only_force_replaces_and_never_the_source(cli, store, tmp_path, snapshot, suffix):
    out = tmp_path / f"out{suffix}"
    np.save(tmp_path / "small.npy", np.eye(3, dtype=np.int8))
    cli("convert", store, out)
    before = snapshot(tmp_path)
    cli("convert", tmp_path / "small.npy", out).assert_error(2, "--force")
    cli("convert", out, out, "--force").assert_error(2, "is the source")
    cli("convert", store, store / f"inner{suffix}").assert_error(2, "inside the source")
    assert snapshot(tmp_path) == before
    assert cli("convert", tmp_path / "small.npy", out, "--force", "--json").json["n_traces"] == 3
    assert not (tmp_path / "out.labels.npy").exists()


def test_unrelated_folders_and_unknown_suffixes_are_refused(cli, store, tmp_path):
    for name, out in (("thesis", "thesis"), ("x_data", "x.cwp")):
        (tmp_path / name).mkdir()
        (tmp_path / name / "draft.tex").write_text("precious")
        cli("convert", store, tmp_path / out, "--force").assert_error(2, "is not a trace set")
    cli("convert", store, tmp_path / "a.xlsx").assert_error(2, "cannot write .xlsx")


@pytest.mark.parametrize(
    ("out", "note"),
    [
        ("a.zarr", "a.zarr/notes.txt"),
        ("a.zarr", "a.zarr/traces/why.md"),
        ("a.zarr", "a.zarr/fields/key/plots/a.png"),
        ("a.cwp", "a_data/traces/notes.txt"),
    ],
)
def test_force_keeps_what_a_user_put_inside_a_set(cli, store, tmp_path, snapshot, out, note):
    cli("convert", store, tmp_path / out)
    (tmp_path / note).parent.mkdir(exist_ok=True)
    (tmp_path / note).write_text("precious")
    before = snapshot(tmp_path)
    cli("convert", store, tmp_path / out, "--force").assert_error(2, note.partition("/")[2])
    assert snapshot(tmp_path) == before


@pytest.mark.parametrize("suffix", ["", *SUFFIXES])
def test_force_keeps_a_file_that_is_no_set(cli, store, tmp_path, suffix):
    (tmp_path / f"key{suffix}").write_text("-----BEGIN PRIVATE KEY-----")
    cli("convert", store, tmp_path / f"key{suffix}", "--force").assert_error(2, "is not a trace set")


def test_force_keeps_the_labels(cli, store, tmp_path, snapshot):
    for name in ("a.npy", "b.labels.npy"):
        np.save(tmp_path / name, np.arange(40) % 2)
    before = snapshot(tmp_path)
    for labels, out in (("a.npy", "a.npy"), ("b.labels.npy", "b.npy")):
        outcome = cli("convert", store, tmp_path / out, "--labels", tmp_path / labels, "--force")
        outcome.assert_error(2, "is the source")
    cli("convert", store, tmp_path / "b.npy", "--force").assert_error(2, "b.labels.npy exists")
    assert snapshot(tmp_path) == before


def test_a_store_that_is_being_written_is_left_alone(cli, store, samples, tmp_path):
    program = """
import sys
from slhlab.traces import StoreWriter
with StoreWriter(sys.argv[1]) as writer:
    writer.append([[1, 2]])
    print(flush=True)
    sys.stdin.read()
    writer.append([[3, 4]])
"""
    live, pipe = tmp_path / "live", subprocess.PIPE
    with subprocess.Popen([sys.executable, "-c", program, live], stdin=pipe, stdout=pipe) as child:
        child.stdout.readline()
        for out in (live, live / "inner.npy"):
            cli("convert", store, out, "--force").assert_error(2, "another process is writing")
    assert open_traces(live).read().tolist() == [[1, 2], [3, 4]]
    assert cli("convert", store, live, "--force", "--json").json["n_traces"] == 40


def test_a_killed_conversion_leaves_nothing_after_the_rerun(cli, store, tmp_path):
    program = (
        "import os, sys; from slhlab.cli import main; from slhlab.traces import StoreWriter\n"
        "StoreWriter.append = lambda *_, **__: os._exit(0); main(sys.argv[1:])"
    )
    out = tmp_path / "to" / "a.zarr"
    subprocess.run([sys.executable, "-c", program, "convert", store, out], check=True)
    assert os.listdir(out.parent) and not out.exists()
    assert cli("convert", store, out).status == 0
    assert os.listdir(out.parent) == ["a.zarr"]


def test_a_copied_project_keeps_the_segments_that_it_lists(cli, store, tmp_path, snapshot):
    cli("convert", store, tmp_path / "a.cwp")
    shutil.copy(tmp_path / "a.cwp", tmp_path / "copy.cwp")
    before = snapshot(tmp_path)
    cli("convert", tmp_path / "copy.cwp", tmp_path / "a.cwp", "--force").assert_error(2, "is the source")
    assert snapshot(tmp_path) == before


def test_what_cannot_be_written_is_named(cli, tmp_path, samples, monkeypatch):
    np.savez(tmp_path / "a.npz", traces=samples, volts=np.ones(40, np.longdouble))
    (tmp_path / "empty").mkdir()
    monkeypatch.chdir(tmp_path / "empty")
    cli("convert", tmp_path / "a.npz", ".").assert_error(2, "a name of its own")
    if np.dtype(np.longdouble).itemsize > 8:
        cli("convert", tmp_path / "a.npz", "a.zarr").assert_error(2, "field volts")


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
@pytest.mark.parametrize("suffix", [".zarr", ".trs", ".h5"])
def test_names_of_files_need_not_be_utf_8(tmp_path, samples, suffix):
    (tmp_path / "set").mkdir()
    for index in range(2):
        np.save(tmp_path / "set" / os.fsdecode(f"é{index}".encode("cp1252")), samples[index])
    with open_traces(tmp_path / "set") as source:
        convert(source, tmp_path / f"a{suffix}")
    with open_traces(tmp_path / f"a{suffix}") as copy:
        assert copy.field("file").tolist() == ["é0.npy", "é1.npy"]


def test_a_full_disk_leaves_the_earlier_output(cli, store, tmp_path, snapshot):
    np.save(tmp_path / "big.npy", np.random.default_rng(0).integers(-9999, 9999, (300, 1000), dtype=np.int16))
    outputs = [tmp_path / f"out{suffix}" for suffix in SUFFIXES]
    for out in outputs:
        cli("convert", store, out)
    before = snapshot(tmp_path)
    program = (
        "import sys; from slhlab.cli import main\n"
        "print([main(['convert', sys.argv[1], out, '--force']) for out in sys.argv[2:]])"
    )
    child = subprocess.run(
        [sys.executable, "-B", "-c", program, tmp_path / "big.npy", *outputs],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000)),
        capture_output=True,
        text=True,
        check=True,
    )
    assert child.stdout.strip() == str([3] * len(outputs))
    assert child.stderr.splitlines() == [f"error: {out}: File too large" for out in outputs]
    assert snapshot(tmp_path) == before


def test_without_h5py_only_hdf5_is_refused(cli, store, tmp_path, monkeypatch):
    cli("convert", store, tmp_path / "a.h5")
    for module in ("h5py", "trsfile", "chipwhisperer"):
        monkeypatch.setitem(sys.modules, module, None)
    cli("info", tmp_path / "a.h5").assert_error(2, "slhlab[formats]")
    cli("convert", store, tmp_path / "b.h5").assert_error(2, "slhlab[formats]")
    for suffix in (".trs", ".cwp", ".npz"):
        assert cli("convert", store, tmp_path / f"a{suffix}", "--json").json["n_traces"] == 40
