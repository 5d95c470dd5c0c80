"""The variants of each binary format, and folders of files."""

import itertools
import shutil
import struct

import numpy as np
import pytest
import scipy.io
import zarr
from traces.trace_files import write_database, write_segment, write_trc, write_trs

from slhlab import InputError
from slhlab.traces import load_labels, open_traces

h5py = pytest.importorskip("h5py")


def read(path, **options):
    with open_traces(path, **options) as traces:
        whole = traces.read()
        assert whole.dtype == traces.dtype and whole.dtype.isnative
        assert np.array_equal(
            traces.read(len(whole) // 2, samples=slice(1, 3)), whole[len(whole) // 2 :, 1:3]
        )
        return whole


@pytest.mark.parametrize(
    "change", [np.asfortranarray, lambda a: a.astype(">i2"), lambda a: a.astype("f4")[..., None]]
)
def test_npy_and_npz(tmp_path, samples, change):
    np.save(tmp_path / "a.npy", change(samples))
    np.savez(tmp_path / "a.npz", change(samples), np.arange(40) % 2)
    np.savez_compressed(tmp_path / "b.npz", plaintext=samples[:, :16], power=change(samples), rate=1e9)
    for name in ("a.npy", "a.npz", "b.npz"):
        assert np.array_equal(read(tmp_path / name), samples)
    traces = open_traces(tmp_path / "b.npz")
    assert (traces.fields, traces.attributes) == (("plaintext",), {"rate": 1e9})


def appended(path, arrays):
    with path.open("wb") as file:
        for array in arrays:
            np.save(file, array)
    return path


@pytest.mark.parametrize(
    "pieces",
    [
        list,
        lambda a: a[:, None],
        lambda a: a.astype(">i2"),
        lambda a: np.split(a, [1, 2, 16, 16, 32, 39]),
        lambda a: map(np.asfortranarray, np.split(a, [1, 16, 32])),
    ],
)
def test_arrays_appended_to_an_npy_file_are_one_set(tmp_path, samples, pieces):
    with open_traces(appended(tmp_path / "a.npy", pieces(samples))) as traces:
        assert np.array_equal(traces.read(), samples) and not traces.warnings
        for start, stop in itertools.combinations((0, 1, 2, 15, 16, 17, 39, 40), 2):
            assert np.array_equal(traces.read(start, stop, slice(3, 9)), samples[start:stop, 3:9])


def test_appended_arrays_serve_as_fields_and_labels_in_a_folder_or_an_archive(tmp_path, samples, fields):
    (folder := tmp_path / "set").mkdir()
    for name, rows in (("traces", samples), ("key", fields["key"]), ("labels", fields["labels"])):
        appended(folder / f"{name}.npy", rows)
    batches = appended(tmp_path / "batches.npy", fields["labels"].reshape(4, 10))
    for path in (folder, shutil.make_archive(tmp_path / "set", "zip", folder)):
        with open_traces(path) as traces:
            assert np.array_equal(traces.read(), samples)
            assert np.array_equal(traces.field("key"), fields["key"])
            for file in (None, folder / "labels.npy", batches):
                assert np.array_equal(load_labels(traces, file), fields["labels"])
    records = np.array([*zip(samples, fields["labels"], strict=True)], [("wave", "i2", 50), ("label", "u1")])
    for pieces in (records, np.split(records, [25])):
        with open_traces(appended(tmp_path / "records.npy", pieces)) as traces:
            assert np.array_equal(traces.read(), samples)
            assert np.array_equal(load_labels(traces), fields["labels"])


@pytest.mark.parametrize(
    ("pieces", "change", "cause"),
    [
        (list, lambda data: data[:-1], "truncated: only its first 39 rows"),
        (list, lambda data: data[:-150], "truncated: only its first 39 rows"),
        (list, lambda data: data + data[:3], "truncated: only its first 40 rows"),
        (lambda a: [a], lambda data: data + bytes(100), "100 bytes after its 40 rows"),
        (lambda a: [*a[:7], a[7, 1:], *a[8:]], bytes, "first is 50 int16, and the one at row 7 is 49 int16"),
        (lambda a: [a[0], a[1].view("u2")], bytes, "row 1 is 50 uint16"),
        (lambda a: [a, a[0]], bytes, "do not fit together"),
        (lambda a: [a[0], np.array([None])], bytes, "pickled"),
    ],
)
def test_no_npy_file_is_read_in_part(tmp_path, samples, pieces, change, cause):
    (folder := tmp_path / "set").mkdir()
    path = appended(folder / "traces.npy", pieces(samples))
    path.write_bytes(change(path.read_bytes()))
    for each in (path, folder, shutil.make_archive(tmp_path / "set", "zip", folder)):
        with pytest.raises(InputError, match=cause):
            open_traces(each)


def test_a_window_of_long_traces(tmp_path):
    samples = np.arange(3 * 50_000, dtype=np.int32).reshape(3, -1)
    np.save(tmp_path / "a.npy", samples)
    assert np.array_equal(read(tmp_path / "a.npy"), samples)


def test_several_candidates_need_a_choice(tmp_path, samples, cli):
    np.savez(tmp_path / "a.npz", em=samples, current=samples + 1)
    cli("info", tmp_path / "a.npz").assert_error(2, "--channel")
    assert np.array_equal(read(tmp_path / "a.npz", channel="current"), samples + 1)
    cli("info", tmp_path / "a.npz", "--channel", "x").assert_error(2, "em (40, 50) int16")


def test_a_second_array_of_traces_is_not_dropped_in_silence(tmp_path):
    np.savez(tmp_path / "a.npz", traces=np.eye(9, 99), second_run=np.eye(9, 99))
    assert "not second_run" in open_traces(tmp_path / "a.npz").warnings[0]
    assert open_traces(tmp_path / "a.npz", channel="traces").warnings == []


@pytest.mark.parametrize("change", [lambda a: np.stack([a, a], axis=1), lambda a: a + 1j])
def test_no_other_array_stands_in_for_traces_that_cannot_be_read(tmp_path, samples, fields, cli, change):
    np.savez(tmp_path / "a.npz", traces=change(samples), data=fields["plaintext"], labels=fields["labels"])
    cli("info", tmp_path / "a.npz").assert_error(2, "traces has the shape (40, ")
    assert np.array_equal(read(tmp_path / "a.npz", channel="data"), fields["plaintext"])


def write_matlab(path, version, **variables):
    if version != "7.3":
        scipy.io.savemat(path, variables, format=version, do_compression=True)
        return path
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, values in variables.items():
            file.create_dataset(name, data=np.atleast_2d(values).T).attrs["MATLAB_class"] = np.bytes_("int16")
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file")
    return path


@pytest.mark.parametrize("axis", ["row", "column"])
@pytest.mark.parametrize("version", ["4", "5", "7.3"])
def test_the_labels_tell_which_way_a_matlab_matrix_lies(tmp_path, samples, fields, version, axis):
    matrix, labels = samples if axis == "row" else samples.T, fields["labels"]
    beside = {"labels": labels, "key": fields["key"], "time": np.arange(50.0)}
    with open_traces(write_matlab(tmp_path / "a.mat", version, traces=matrix, **beside)) as traces:
        assert np.array_equal(traces.read(3, 30, slice(2, 9)), samples[3:30, 2:9])
        assert np.array_equal(traces.field("key"), fields["key"])
        assert np.array_equal(load_labels(traces), labels)
        assert f"each {axis} of the MATLAB matrix traces" in traces.warnings[-1]


@pytest.mark.parametrize(("version", "default"), [("5", "row"), ("7.3", "column")])
def test_a_matlab_matrix_alone_says_which_way_it_is_read(tmp_path, samples, version, default):
    path = write_matlab(tmp_path / "a.mat", version, traces=samples if default == "column" else samples.T)
    with open_traces(path) as traces:
        assert np.array_equal(traces.read(), samples.T)
        assert f"each {default} of the MATLAB matrix traces" in traces.warnings[0]
        np.save(tmp_path / "l.npy", np.arange(40) % 2)
        assert len(load_labels(traces, tmp_path / "l.npy")) == 40
        assert np.array_equal(traces.read(), samples) and "40 labels" in traces.warnings[0]
    with open_traces(path, channel="traces:rows" if default == "column" else "columns") as traces:
        assert np.array_equal(traces.read(), samples) and not traces.warnings
    assert np.array_equal(read(write_matlab(path, version, wave=samples[0])), samples[:1])


def test_a_matlab_file_that_crashes_scipy_is_an_error(tmp_path, samples, cli):
    scipy.io.savemat(path := tmp_path / "a.mat", {"traces": samples})
    element = struct.pack("<2I", 3, samples.nbytes)
    path.write_bytes(path.read_bytes().replace(element, b"\xff\x7f" + element[2:]))
    cli("info", path).assert_error(2, "cannot be read as a MATLAB file")


def test_an_npy_file_of_records(tmp_path, samples, fields):
    records = np.zeros(40, [("key", "u1", 16), ("trace", ">i2", 50), ("label", "u1")])
    records["key"], records["trace"], records["label"] = fields["key"], samples, fields["labels"]
    np.save(tmp_path / "a.npy", records)
    assert np.array_equal(read(tmp_path / "a.npy"), samples)
    with open_traces(tmp_path / "a.npy") as traces:
        assert np.array_equal(traces.field("key", 7, 40), fields["key"][7:])
        assert np.array_equal(load_labels(traces), fields["labels"])


def test_hdf5_in_the_layout_of_ascad(tmp_path, samples, fields, cli):
    records = np.zeros(40, [("plaintext", "u1", 16), ("key", "u1", 16), ("desync", "u4")])
    records["key"] = fields["key"]
    with h5py.File(tmp_path / "a.h5", "w") as file:
        for group, shift in (("Profiling_traces", 0), ("Attack_traces", 1)):
            file.create_dataset(f"{group}/traces", data=samples + shift, compression="gzip", chunks=(7, 9))
            file[f"{group}/metadata"] = records
            file[f"{group}/labels"] = fields["labels"][:, None] ^ shift
    cli("info", tmp_path / "a.h5").assert_error(2, "Attack_traces/traces")
    assert np.array_equal(read(tmp_path / "a.h5", channel="Attack_traces"), samples + 1)
    with open_traces(tmp_path / "a.h5", channel="Profiling_traces/traces") as traces:
        assert np.array_equal(traces.field("key"), fields["key"])
        assert np.array_equal(load_labels(traces), fields["labels"])


def test_hdf5_with_a_dataset_for_each_trace_and_with_byte_strings(tmp_path, samples, cli):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        for index, trace in enumerate(samples):
            file[f"trace_{index}"] = trace
        file["name"] = np.array([b"abc"] * 40)
        file["key"] = np.array([b"\1\xff\0"] * 40)
    assert np.array_equal(read(tmp_path / "a.h5"), samples)
    with open_traces(tmp_path / "a.h5") as traces:
        assert (traces.field("name")[0], traces.field("key")[0].tolist()) == ("abc", [1, 255, 0])
    with h5py.File(tmp_path / "ragged.h5", "w") as file:
        rows = file.create_dataset("traces", (3,), h5py.vlen_dtype(np.int16))
        rows[0], rows[1], rows[2] = samples[0], samples[1], samples[2, :49]
    cli("info", tmp_path / "ragged.h5").assert_error(2, "ragged.h5, trace 2 has 49 samples")


@pytest.mark.parametrize("version", [2, 3])
def test_zarr_of_other_tools(tmp_path, samples, fields, version):
    group = zarr.open_group(tmp_path / "a.zarr", mode="w", zarr_format=version)
    for name, values in (("0/0/traces", samples), ("0/0/key", fields["key"])):
        group.create_array(name, shape=values.shape, dtype=values.dtype, chunks=(16, 16))[:] = values
    assert np.array_equal(read(tmp_path / "a.zarr"), samples)
    assert np.array_equal(open_traces(tmp_path / "a.zarr").field("key"), fields["key"])


def test_trs_with_unknown_tags_and_named_data(tmp_path, samples, fields):
    tags = [(0x7E, b"?" * 300), (0x3D, b""), (0x6D, struct.pack("<I", 4)), (0x70, struct.pack("<I", 8))]
    path = write_trs(tmp_path / "a.trs", samples, fields["key"], tags)
    assert np.array_equal(read(path), samples)
    assert np.array_equal(open_traces(path).field("KEY"), fields["key"][:, 4:12])
    assert "2 further traces" in open_traces(write_trs(path, samples, count=38)).warnings[0]


def test_trs_version_2_as_trsfile_writes_it(tmp_path, samples):
    trsfile = pytest.importorskip("trsfile")
    from trsfile import traceparameter as types

    with trsfile.open(str(tmp_path / "a.trs"), "w") as file:
        for index, trace in enumerate(samples):
            parameters = trsfile.parametermap.TraceParameterMap()
            parameters["SET"] = types.ShortArrayParameter([index % 2])
            parameters["AT"] = types.DoubleArrayParameter([index / 4, -1.0])
            parameters["WHO"] = types.StringParameter("me")
            file.append(trsfile.Trace(trsfile.SampleCoding.SHORT, trace, parameters, title=f"T{index}"))
    assert np.array_equal(read(tmp_path / "a.trs"), samples)
    with open_traces(tmp_path / "a.trs") as traces:
        assert [traces.field(name)[3].tolist() for name in ("SET", "AT", "WHO", "title")] == [
            1,
            [0.75, -1],
            "me",
            "T3",
        ]


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("dtype", ["i1", "i2"])
def test_lecroy(tmp_path, samples, order, dtype):
    path = write_trc(tmp_path / "a.trc", samples.astype(dtype), order, b"C1:WF ALL,#9000000000", b"a remark")
    assert np.array_equal(read(path), samples.astype(dtype))
    assert open_traces(path).field("trigger_offset", 2, 4).tolist() == [5, 7]


@pytest.mark.parametrize("values", [[7], [10], [13, 10]])
def test_the_shortest_lecroy_waveforms_are_not_bare_headers(tmp_path, values):
    path = write_trc(tmp_path / "a.trc", np.array([values], "i1"))
    assert open_traces(path).read().tolist() == [values]
    path.write_bytes(write_trc(path, np.ones((1, 9), "i1")).read_bytes()[:-9] + b"\r\n")
    assert "header alone" in open_traces(path).warnings[0]
    path.write_bytes(path.read_bytes()[:-2] + b"\1\1")
    with pytest.raises(InputError, match="truncated"):
        open_traces(path)


@pytest.mark.parametrize(
    ("count", "valid", "kept"),
    [
        (1, (3, 44), np.s_[:, 3:45]),
        (1, (3, 9999), np.s_[:, 3:]),
        (40, (0, 1499), np.s_[:30, :]),
        (40, (1, 1520), np.s_[1:30, :]),
        (40, (0, 1999), np.s_[:, :]),
        (40, (0, 0), np.s_[:, :]),
    ],
)
def test_lecroy_padding_is_left_out(tmp_path, samples, count, valid, kept):
    whole = samples[:count]
    with open_traces(write_trc(tmp_path / "a.trc", whole, ">", valid=valid)) as traces:
        assert np.array_equal(traces.read(), whole[kept])
        assert np.array_equal(traces.read(0, 1, slice(2, 5)), whole[kept][:1, 2:5])
        assert len(traces.warnings) == (whole[kept].size < whole.size)
        if count > 1:
            assert np.array_equal(traces.field("trigger_time"), 2 * np.arange(count)[kept[0]])
    with pytest.raises(InputError, match="no whole trace"):
        open_traces(write_trc(tmp_path / "a.trc", whole, valid=(0, -1)))


def test_an_ot_sca_database(tmp_path, samples, fields, cli, snapshot):
    waves = (samples + 2048).astype(np.uint16)
    path = write_database(tmp_path / "a b?.db", waves, fields["key"])
    before = snapshot(tmp_path)
    assert np.array_equal(read(path), waves)
    assert np.array_equal(read(path, dtype="uint8"), waves.view(np.uint8))
    with open_traces(path) as traces:
        assert (traces.fields, traces.warnings) == (("trace_id", "key", "x_pos"), [])
        assert np.array_equal(traces.field("key", 5, 9), fields["key"][5:9])
    assert snapshot(tmp_path) == before
    assert "--dtype" in open_traces(write_database(tmp_path / "b.db", samples.astype("i1"))).warnings[0]
    cli("info", path, "--dtype", "word").assert_error(2, "--dtype word")
    write_database(tmp_path / "c.db", [waves[0], waves[1], waves[2, :49]])
    cli("info", tmp_path / "c.db").assert_error(2, "c.db, trace 2 has a wave of 98 bytes")


def test_a_project_of_several_segments(tmp_path, samples, fields, cli):
    data, spare = tmp_path / "p" / "a_data" / "traces", np.zeros((5, 50), np.int16)
    write_segment(data, "x_", np.vstack([samples[:25], spare]), 25, keylist=fields["key"][:25])
    write_segment(data, "off_", samples)
    write_segment(data, "empty_", None, 0)
    write_segment(data, "b_", samples[25:], keylist=fields["key"][25:])
    lines = [
        f"tracefile{i} = {place}config_{prefix}_.cfg\r\nenabled{i} = {prefix != 'off'}\r\n"
        for i, (place, prefix) in enumerate(
            [
                ("a_data\\traces\\", "x"),
                ("a_data/traces/", "off"),
                ("a_data/traces/", "empty"),
                ("C:\\old\\", "b"),
            ]
        )
    ]
    (tmp_path / "p" / "a.cwp").write_text("[Trace Management]\r\n" + "".join(lines))
    for path in (tmp_path / "p" / "a.cwp", shutil.make_archive(tmp_path / "z", "zip", tmp_path / "p")):
        assert np.array_equal(read(path), samples)
        with open_traces(path) as traces:
            assert np.array_equal(traces.field("keylist", 20, 30), fields["key"][20:30])
            assert "disabled in the project, and so left out: config_off_.cfg" in traces.warnings
    assert "further rows with data" in open_traces(write_segment(data, "y_", samples, 30)).warnings[0]
    cli("info", write_segment(data, "z_", samples, 41)).assert_error(2, "z_traces.npy is truncated")
    (data / "config_b_.cfg").unlink()
    cli("info", tmp_path / "p" / "a.cwp").assert_error(2, "config_b_.cfg, which is missing")


@pytest.mark.parametrize("keyed", [True, False])
def test_a_project_as_chipwhisperer_saves_and_exports_it(tmp_path, samples, fields, keyed):
    chipwhisperer = pytest.importorskip("chipwhisperer")
    project = chipwhisperer.create_project(str(tmp_path / "a"))
    project.traces.seg_len, project.traces.seg_ind_max = 15, 14
    for wave, text, key in zip(samples, fields["plaintext"], fields["key"], strict=True):
        project.traces.append(
            chipwhisperer.Trace(wave, bytearray(text), None, bytearray(key) if keyed else None)
        )
    project.export(str(tmp_path / "a.zip"))
    for name in ("a.cwp", "a.zip"):
        assert np.array_equal(read(tmp_path / name), samples)
        with open_traces(tmp_path / name) as traces:
            assert np.array_equal(traces.field("textin"), fields["plaintext"])
            assert ("keylist" in traces.fields, traces.warnings) == (keyed, [])


def test_a_folder_is_one_set_in_natural_order_and_of_one_channel(tmp_path, samples, cli):
    for index in range(12):
        for channel in (1, 2):
            write_trc(
                tmp_path / f"C{channel}Trace{index}.trc", samples[[index]] * channel, channel=channel - 1
            )
    cli("info", tmp_path).assert_error(2, "channels C1, C2")
    assert np.array_equal(read(tmp_path, channel="C2"), samples[:12] * 2)
    assert open_traces(tmp_path, channel="C1").warnings == []
    write_trc(tmp_path / "C1Trace12.trc", samples[[12]], gain=0.25)
    assert "differ in vertical_gain" in open_traces(tmp_path, channel="C1").warnings[0]
    write_trc(tmp_path / "C1Trace7.trc", samples[[7], :49])
    cli("info", tmp_path, "--channel", "1").assert_error(
        2, "C1Trace7.trc (trace 7 of the set) has 49 samples"
    )


def test_a_stray_file_does_not_let_channels_mix(tmp_path, cli):
    for name, level in (("run1_ch1", 1), ("run1_ch2", 2), ("run2_ch1", 1), ("run2_ch2", 2), ("mean", 3)):
        (tmp_path / f"{name}.csv").write_text(f"t,U\n0,{level}.5\n1,0.5\n2,0.25\n")
    cli("info", tmp_path).assert_error(2, "channels C1, C2")
    with open_traces(tmp_path, channel="CH2") as traces:
        assert (traces.read()[:, 0].tolist(), traces.warnings) == (
            [2.5] * 2,
            ["not taken as traces: mean.csv"],
        )


def test_folders_of_npy_files(tmp_path, samples, fields):
    for name in ("parts", "named"):
        (tmp_path / name).mkdir()
        np.save(tmp_path / name / "labels.npy", fields["labels"])
    for index in range(20):
        np.save(tmp_path / "parts" / f"batch{index}.npy", samples[2 * index : 2 * index + 2])
    np.save(tmp_path / "named" / "traces.npy", samples)
    np.save(tmp_path / "named" / "key.npy", fields["key"])
    assert np.array_equal(read(tmp_path / "parts"), samples)
    assert np.array_equal(read(tmp_path / "named"), samples)
    assert open_traces(tmp_path / "named").fields == ("key", "labels")
    np.save(tmp_path / "named" / "iv.npy", fields["plaintext"])
    assert open_traces(tmp_path / "named").fields == ("iv", "key", "labels")


def test_a_range_past_the_end_is_refused_and_not_cut_short(store):
    with open_traces(store) as traces:
        for wrong in ({"stop": 41}, {"start": -1}, {"samples": slice(0, 51)}):
            with pytest.raises(InputError, match="out of range"):
                traces.read(**wrong)
