"""Damaged files get a one-line cause; no pickle is loaded; memory does not follow the size of a set."""

import contextlib
import json
import pickle
import struct
import tracemalloc
import zipfile

import numpy as np
import pytest
import scipy.io
import zarr
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from traces.trace_files import write_database, write_segment, write_trc, write_trs

from slhlab import InputError
from slhlab.traces import check_quality, convert, load_labels, open_traces

h5py = pytest.importorskip("h5py")
seeded = settings(derandomize=True, deadline=None, database=None)


def write(path, samples):
    if path.suffix == ".trc":
        return write_trc(path, samples)
    if path.suffix == ".db":
        return write_database(path, samples)
    if path.suffix == ".csv":
        np.savetxt(path, samples, "%d", ",")
        return path
    np.save(path.parent / "source.npy", samples)
    with open_traces(path.parent / "source.npy") as source:
        convert(
            source,
            path,
            labels=None if path.suffix == ".npy" else np.arange(len(samples)) % 2,
            overwrite=True,
        )
    return path


@pytest.mark.parametrize(
    ("suffix", "place"),
    [
        (".npy", "trace 39"),
        (".trs", "trace 39"),
        (".trc", "trace 39"),
        (".csv", "trace 39"),
        (".npz", ""),
        (".h5", ""),
        (".db", ""),
    ],
)
def test_a_truncated_file_is_named(cli, tmp_path, samples, suffix, place):
    path = write(tmp_path / f"cut{suffix}", samples)
    path.write_bytes(path.read_bytes()[:-61])
    outcome = cli("info", path)
    for part in (path.name, "truncated", place):
        outcome.assert_error(2, part)


def test_an_absurd_size_is_refused_at_once(cli, tmp_path, samples):
    with (tmp_path / "a.npy").open("wb") as file:
        np.lib.format.write_array_header_1_0(
            file, {"descr": "<f8", "fortran_order": False, "shape": (10**12, 10**9)}
        )
    write_trs(tmp_path / "a.trs", samples, count=2**32 - 1)
    trc = bytearray(write_trc(tmp_path / "a.trc", samples[:1]).read_bytes())
    struct.pack_into("<I", trc, 11 + 60, 4_000_000_000)
    (tmp_path / "a.trc").write_bytes(trc)
    for name, chunks in (("a.h5", (10, 1000)), ("b.h5", None)):
        with h5py.File(tmp_path / name, "w") as file:
            file.create_dataset("traces", (10**9, 10**6), "i2", chunks=chunks)
    (tmp_path / "a.csv").write_text("Record Length,1e15\nt,U\n0,1.5\n1,0.5\n2,1.0\n")
    paths = sorted(tmp_path.iterdir())
    tracemalloc.start()
    try:
        for path in paths:
            with pytest.raises(InputError, match=f"{path.name}.*claims"):
                open_traces(path)
        assert tracemalloc.get_traced_memory()[1] < 5 << 20
    finally:
        tracemalloc.stop()
    cli("info", write_segment(tmp_path / "cw", "x", samples, 10**15)).assert_error(2, "truncated")


def test_traces_that_the_file_does_not_bear_out_are_refused(tmp_path, samples):
    np.save(tmp_path / "empty rows.npy", np.empty((10**12, 0)))
    write_trs(tmp_path / "empty rows.trs", samples[:0, :0], count=2**32 - 1)
    trc = bytearray(write_trc(tmp_path / "empty rows.trc", samples[:1, :0]).read_bytes())
    struct.pack_into("<I", trc, 11 + 144, 2**32 - 1)
    (tmp_path / "empty rows.trc").write_bytes(trc)
    with h5py.File(tmp_path / "many.h5", "w") as file:
        file.create_dataset("traces", (60_000_000, 1), "i1")
    with h5py.File(tmp_path / "numbered.h5", "w") as file:
        file["trace0"] = samples[0]
        file.create_dataset("trace1", (10**10,), "i2")
    with h5py.File(tmp_path / "virtual.h5", "w") as file:
        layout = h5py.VirtualLayout((400, 10**8), "i1")
        layout[:] = h5py.VirtualSource("absent.h5", "traces", layout.shape)
        file.create_virtual_dataset("traces", layout)
    with h5py.File(tmp_path / "chunk.h5", "w") as file:
        dataset = file.create_dataset("traces", (400, 10**7), "i1", chunks=(400, 10**7), compression="gzip")
        dataset.id.write_direct_chunk((0, 0), b"x")
    zarr.create_array(tmp_path / "chunk.zarr", shape=(400, 10**8), chunks=(400, 10**8), dtype="i1")
    (tmp_path / "chunk.zarr" / "c" / "0").mkdir(parents=True)
    (tmp_path / "chunk.zarr" / "c" / "0" / "0").write_bytes(b"x")
    with zipfile.ZipFile(tmp_path / "packed.npz", "w", zipfile.ZIP_BZIP2) as archive:
        with archive.open("traces.npy", "w") as member:
            header = {"descr": "|i1", "fortran_order": False, "shape": (400, 10**8)}
            np.lib.format.write_array_header_1_0(member, header)
        archive.getinfo("traces.npy").file_size += 400 * 10**8
    scipy.io.savemat(tmp_path / "a.mat", {"traces": samples})
    content, shape = (tmp_path / "a.mat").read_bytes(), struct.pack("<2i", *samples.shape)
    (tmp_path / "a.mat").write_bytes(content.replace(shape, struct.pack("<2i", 400, 10**8), 1))
    for path in tmp_path.iterdir():
        with pytest.raises(InputError, match=f"{path.name}.*claims.*limit"):
            open_traces(path)


@pytest.mark.parametrize("name", ["labels", "key"])
@pytest.mark.parametrize("format", ["h5", "zarr", "npy", "cfg"])
def test_a_field_that_claims_too_much_is_never_read(cli, tmp_path, samples, format, name):
    path, shape = tmp_path / f"set.{format}", (40, 10**8)
    if format == "h5":
        with h5py.File(path, "w") as file:
            file["traces"] = samples
            file.create_dataset(name, shape, "u1", chunks=(1, 1000))
    elif format == "zarr":
        group = zarr.open_group(path, mode="w")
        group["traces"] = samples
        group.create_array(name, shape=shape, dtype="u1")
    else:
        config = write_segment(path, "", samples)
        if format == "npy":
            config.unlink()
        sparse = path / (f"field.{name}.npy" if format == "cfg" else f"{name}.npy")
        np.lib.format.open_memmap(sparse, "w+", "u1", (40, 2 << 20))
        outcome = cli("info", path, "--labels", sparse)
        outcome.assert_error(2, "the limit is 65,536")
    with open_traces(path) as traces:
        assert np.array_equal(traces.read(), samples)
        assert name not in traces.fields and "the limit is" in traces.warnings[0]
        with pytest.raises(InputError, match=None if format == "cfg" else "the limit is"):
            load_labels(traces, field=None if name == "labels" else name)


def test_large_sets_that_are_really_there_still_open(tmp_path):
    wide = np.zeros((80, 1 << 20), "i1")
    np.savez_compressed(tmp_path / "a.npz", traces=wide)
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("traces", data=wide, chunks=(1, 1 << 20), compression="gzip", compression_opts=1)
    with h5py.File(tmp_path / "virtual.h5", "w") as file:
        layout = h5py.VirtualLayout(wide.shape, "i1")
        layout[:] = h5py.VirtualSource("a.h5", "traces", wide.shape)
        file.create_virtual_dataset("traces", layout)
    dotted = {"name": "default", "separator": "."}
    zarr.create_array(
        tmp_path / "a.zarr",
        data=wide + 1,
        chunks=(8, 1 << 20),
        chunk_key_encoding=dotted,
        compressors=zarr.codecs.GzipCodec(level=1),
    )
    for path in tmp_path.iterdir():
        with open_traces(path) as traces:
            assert (traces.n_traces, traces.n_samples, traces.warnings) == (*wide.shape, [])


class Marker:
    """Unpickling this creates a file."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return (self.path.touch, ())


def test_no_pickle_is_loaded(cli, tmp_path, samples):
    marker = Marker(tmp_path / "was unpickled")
    objects = np.array([marker] * 40)
    np.save(tmp_path / "a.npy", objects)
    np.savez(tmp_path / "a.npz", traces=objects, other=samples)
    (tmp_path / "a.pkl").write_bytes(pickle.dumps(marker))
    for name in ("a.npy", "a.npz", "a.pkl"):
        cli("info", tmp_path / name).assert_error(2, "pickle")
    np.savez(tmp_path / "b.npz", settings=objects, traces=samples)
    cli("info", tmp_path / "b.npz", "--labels", tmp_path / "a.npy").assert_error(2, "pickle")
    for path in (
        tmp_path / "b.npz",
        write_segment(tmp_path / "cw", "x", samples, knownkey=objects, textout=objects),
        write_database(tmp_path / "a.db", samples, metadata=pickle.dumps(marker)),
    ):
        assert cli("info", path, "--json").json["n_traces"] == 40
    assert not marker.path.exists()
    np.load(tmp_path / "a.npy", allow_pickle=True)
    assert marker.path.exists()  # the marker does work


@pytest.mark.parametrize(
    "codecs",
    [
        {"filters": [{"id": "vlen-utf8"}], "compressor": {"id": "pickle"}},
        {"filters": [{"id": "vlen-utf8"}, {"id": "pickle"}], "compressor": None},
    ],
)
def test_no_pickle_is_loaded_as_a_codec_of_zarr(cli, tmp_path, codecs):
    marker = Marker(tmp_path / "was unpickled")
    zarr.open_group(tmp_path, mode="w", zarr_format=2).create_array("traces", shape=(4, 4), dtype="i2")
    layout = {"zarr_format": 2, "shape": [4], "chunks": [4], "dtype": "|O", "order": "C", "fill_value": None}
    (tmp_path / "note").mkdir()
    (tmp_path / "note" / ".zarray").write_text(json.dumps(layout | codecs))
    (tmp_path / "note" / "0").write_bytes(pickle.dumps(marker))
    outcome = cli("info", tmp_path)
    assert not marker.path.exists()
    outcome.assert_error(2, "stored as a pickle")


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.trs", b"", "is empty"),
        ("a.trs", b"<html>Not found</html>", "not a .trs file"),
        ("a.npy", b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        ("a.npy", b"hello", "not what its suffix says"),
        ("a.bin", bytes(range(256)) * 9, "neither text nor"),
        ("a.cwp", b"[Trace Management]\n", "no enabled trace segment"),
        ("a.md", b"Some notes\nof mine\n", "not a table of numbers"),
    ],
)
def test_other_files(cli, tmp_path, name, content, cause):
    cli("info", tmp_path / name).assert_error(2, "no such file")
    cli("info", tmp_path).assert_error(2, "holds no trace files")
    (tmp_path / name).write_bytes(content)
    cli("info", tmp_path / name).assert_error(2, cause)


@pytest.mark.parametrize("suffix", [".npy", ".npz", ".trs", ".trc", ".cwp", ".zarr"])
@settings(seeded, max_examples=25)
@given(data=st.data())
def test_any_window_of_any_array_reads_back(tmp_path_factory, suffix, data):
    dtypes = ["i1", "i2"] if suffix == ".trc" else ["i1", "u1", "i2", "u2", "i4", "f4"]
    samples = data.draw(
        arrays.arrays(st.sampled_from(dtypes), arrays.array_shapes(min_dims=2, max_dims=2, max_side=9))
    )
    rows, columns = (slice(*sorted(data.draw(st.tuples(*[st.integers(0, n)] * 2)))) for n in samples.shape)
    with open_traces(write(tmp_path_factory.getbasetemp() / f"any{suffix}", samples)) as traces:
        assert np.array_equal(
            traces.read(rows.start, rows.stop, columns), samples[rows, columns], equal_nan=True
        )


@pytest.fixture(scope="module", params=[".npy", ".npz", ".trs", ".trc", ".csv", ".cfg", ".labels"])
def intact(request, tmp_path_factory):
    folder, samples = (
        tmp_path_factory.mktemp("intact"),
        np.arange(40, dtype=np.int16).reshape(4, 10) * 37 % 101,
    )
    np.save(folder / "traces.npy", samples)
    if request.param == ".labels":
        path = folder / "a.labels"
        path.write_text('trace;"label"\n0;fixed\n1;random\n2;random\n3;fixed\n')
    elif request.param == ".csv":
        path = folder / "a.csv"
        path.write_text(
            'Record Length,6\nX,"CH1",CH2\ns,V,V\n' + "".join(f"{i}e-3,{i % 3}.5,-7\n" for i in range(6))
        )
    else:
        path = (
            write_segment(folder, "x", samples)
            if request.param == ".cfg"
            else write(folder / f"a{request.param}", samples)
        )
    return path, path.read_bytes()


@settings(seeded, max_examples=150)
@given(data=st.data())
def test_any_damage_gives_traces_or_an_input_error(intact, data):
    path, content = intact
    damaged = bytearray(content)
    for place, byte in data.draw(
        st.lists(st.tuples(st.integers(0, len(content) - 1), st.integers(0, 255)), max_size=4)
    ):
        damaged[place] = byte
    path.write_bytes(damaged[: data.draw(st.none() | st.integers(0, len(content)))])
    with (
        contextlib.suppress(InputError),
        open_traces(path.with_name("traces.npy") if path.suffix == ".labels" else path) as traces,
    ):
        if path.suffix == ".labels":
            assert set(load_labels(traces, path).tolist()) <= {0, 1}
        assert traces.read().shape == (traces.n_traces, traces.n_samples)
        assert traces.n_traces * traces.n_samples <= len(content)
        check_quality(traces)
        for name in traces.fields:
            assert len(traces.field(name)) == traces.n_traces


@pytest.mark.parametrize(
    ("source", "target"),
    [
        (".npy", ".zarr"),
        (".zarr", ".trs"),
        (".trs", ".h5"),
        (".h5", ".cwp"),
        (".cwp", ".npz"),
        (".npz", ".npy"),
        (".trc", ".npy"),
        (".db", ".npy"),
        (".csv", ".npy"),
    ],
)
def test_a_set_ten_times_larger_takes_the_same_memory(tmp_path, monkeypatch, source, target):
    for limit in (
        "_base.BATCH_BYTES",
        "_npy._BLOCK_BYTES",
        "_store._CHUNK_BYTES",
        "_scope_text._BLOCK_CHARACTERS",
        "_text._HEAD_CHARACTERS",
    ):
        monkeypatch.setattr(f"slhlab.traces.{limit}", 1 << 15)
    peaks = []
    for count in (40, 40, 400):  # the first run pays for imports
        samples = np.random.default_rng(0).integers(
            0, 4000, (count, 500 if source == ".csv" else 2000), dtype=np.int16
        )
        path = write(tmp_path / f"{len(peaks)}{source}", samples)
        tracemalloc.start()
        try:
            with open_traces(path) as traces:
                assert check_quality(traces).n_traces == count
                convert(traces, tmp_path / f"out{len(peaks)}{target}")
            peaks.append(tracemalloc.get_traced_memory()[1])
        finally:
            tracemalloc.stop()
    assert peaks[2] - peaks[1] < 150_000  # the larger set's samples take 1,600,000 bytes
