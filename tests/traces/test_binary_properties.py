"""Seeded properties of the binary parsers: what was written is read, and damage is an InputError."""

import contextlib
import shutil
import struct

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from traces.trace_files import write_database, write_trc, write_trs

from slhlab import InputError
from slhlab.traces import StoreWriter, _store, convert, open_traces

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=60)
shapes = arrays.array_shapes(min_dims=2, max_dims=2, max_side=7)
SAMPLES = np.arange(60, dtype=np.int16).reshape(6, 10) * 37 % 101
FIELDS = {"key": np.arange(24, dtype=np.uint8).reshape(6, 4), "note": np.array([*"abcdéf"])}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("properties")


def damaged(data, content):
    content = bytearray(content)
    edits = st.tuples(st.integers(0, len(content) - 1), st.sampled_from(b"\0\1\x7f\x80\xff09-\n{"))
    for place, byte in data.draw(st.lists(edits, min_size=1, max_size=3)):
        content[place] = byte
    return content[: data.draw(st.none() | st.integers(0, len(content)))]


def everything(path):
    with open_traces(path) as traces:
        found = {name: traces.field(name) for name in traces.fields}
        assert all(len(values) == traces.n_traces for values in found.values())
        return traces.read(), found


@seeded
@given(st.data(), st.sampled_from(["i1", ">i2", "<u4", ">f8"]), st.sampled_from("CF"), st.integers(1, 3))
def test_every_layout_of_npy(folder, data, dtype, order, version):
    samples = np.array(data.draw(arrays.arrays(dtype, shapes)), order=order)
    with (folder / "a.npy").open("wb") as file:
        np.lib.format.write_array(file, samples, (version, 0))
    assert np.array_equal(everything(folder / "a.npy")[0], samples, equal_nan=True)


@seeded
@given(st.data(), arrays.arrays(st.sampled_from(["i1", "i2"]), shapes), st.sampled_from("<>"), st.binary())
def test_lecroy_gives_valid_points_only(folder, data, samples, order, text):
    first = data.draw(st.integers(0, samples.size - 1))
    last = data.draw(st.integers(max(first, 1), samples.size))
    path = write_trc(folder / "a.trc", samples, order, text=text, valid=(first, last))
    index = np.arange(samples.size).reshape(samples.shape)
    valid = (first <= index) & (index <= last)
    expected = samples[valid][None] if len(samples) == 1 else samples[valid.all(axis=1)]
    if expected.size:
        assert np.array_equal(everything(path)[0], expected)
    else:
        with pytest.raises(InputError, match="no whole trace"):
            open_traces(path)


@seeded
@given(st.lists(st.tuples(st.integers(0x78, 0xFF), st.binary(max_size=300))), st.permutations(range(4)))
def test_trs_skips_unknown_tags_and_finds_fields_anywhere(folder, unknown, offsets):
    parts = [b"\1\0" + bytes([97 + i]) + struct.pack("<BHH", 1, 1, at) for i, at in enumerate(offsets)]
    tags = [*unknown, (0x77, b"\4\0" + b"".join(parts))]
    samples, fields = everything(write_trs(folder / "a.trs", SAMPLES, FIELDS["key"], tags))
    assert np.array_equal(samples, SAMPLES)
    assert np.array_equal(np.transpose([fields[name] for name in "abcd"]), FIELDS["key"][:, offsets])


@pytest.fixture(scope="module", params=["a.zarr", "a.cwp", "a.trs", "a.db", "a.zip", "records.npy"])
def intact(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("intact") / request.param
    store = path if path.suffix == ".zarr" else tmp_path_factory.mktemp("store")
    with pytest.MonkeyPatch.context() as patch, StoreWriter(store) as writer:
        patch.setattr(_store, "_CHUNK_BYTES", 80)
        writer.append(SAMPLES, fields=FIELDS)
    if path.suffix == ".db":
        write_database(path, SAMPLES, FIELDS["key"])
    elif path.suffix == ".npy":
        np.save(
            path,
            np.array([*zip(SAMPLES, FIELDS["key"], strict=True)], [("trace", "i2", 10), ("key", "u1", 4)]),
        )
    elif path.suffix == ".zip":
        project = tmp_path_factory.mktemp("project")
        convert(open_traces(store), project / "a.cwp")
        shutil.make_archive(path.with_suffix(""), "zip", project)
    elif path != store:
        convert(open_traces(store), path)
    assert np.array_equal(everything(path)[0], SAMPLES)
    return path, sorted(file for file in path.parent.rglob("*") if file.is_file() and file.stat().st_size)


@settings(seeded, max_examples=120)
@given(data=st.data())
def test_damage_to_any_file_of_a_set_gives_traces_or_an_input_error(intact, data):
    path, files = intact
    file = files[data.draw(st.integers(0, len(files) - 1))]
    content = file.read_bytes()
    file.write_bytes(damaged(data, content))
    try:
        with contextlib.suppress(InputError):
            samples, fields = everything(path)
            if file.name.startswith("c."):  # a store's chunks have checksums
                assert np.array_equal(samples, SAMPLES)
                assert all(np.array_equal(fields[name], values) for name, values in FIELDS.items())
    finally:
        file.write_bytes(content)
