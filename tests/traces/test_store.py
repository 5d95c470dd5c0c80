"""The store keeps what it was given, whatever happens to the writer."""

import errno
import itertools
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import zarr

from slhlab import InputError, ToolError
from slhlab.traces import StoreWriter, _store, load_labels, open_traces


def numbered(start, stop, n_samples=10):
    """Traces that say which they are."""
    return (np.arange(start, stop)[:, None] * 1000 + np.arange(n_samples)).astype(np.int32)


def add(writer, count, n_samples=10):
    index = np.arange(writer.n_traces, writer.n_traces + count)
    writer.append(numbered(index[0], index[-1] + 1, n_samples), index % 2, {"index": index})


def check(path, n_samples=10):
    with open_traces(path) as traces:
        count = traces.n_traces
        if count:
            assert np.array_equal(traces.read(), numbered(0, count, n_samples))
            assert np.array_equal(traces.field("index"), np.arange(count))
            assert np.array_equal(load_labels(traces), np.arange(count) % 2)
        return count


@pytest.fixture
def small_chunks(monkeypatch):
    monkeypatch.setattr(_store, "_CHUNK_BYTES", 160)  # four traces
    monkeypatch.setattr(_store, "_FIELD_CHUNK_BYTES", 64)  # eight rows
    monkeypatch.setattr(_store, "_COMMIT_SECONDS", 1e9)


@pytest.mark.parametrize("n_samples", [10, 101])  # several traces to a chunk; several chunks to a trace
def test_reopening_loses_and_repeats_nothing_at_chunk_boundaries(tmp_path, small_chunks, n_samples):
    total = 0
    for batches in ([3], [1], [4], [1, 1, 5], [1], [9, 2]):
        with StoreWriter(tmp_path / "set") as writer:
            assert writer.n_traces == total
            for count in batches:
                add(writer, count, n_samples)
        total += sum(batches)
        assert check(tmp_path / "set", n_samples) == total
    assert np.array_equal(zarr.open(tmp_path / "set", mode="r")["traces"][:], numbered(0, total, n_samples))
    with open_traces(tmp_path / "set") as traces:
        window = slice(3, n_samples - 2)
        parts = [part for _, part in traces.batches(2, 25, window, max_bytes=500)]
        assert np.array_equal(np.concatenate(parts), numbered(2, 25, n_samples)[:, window])


def test_zarr_reads_fields_and_attributes(store, fields):
    group = zarr.open(store, mode="r")
    assert group.attrs["settings"] == {"seed": 7}
    assert np.array_equal(group["fields/key"][:], fields["key"])
    assert np.array_equal(group["fields/retried"][:], fields["retried"])
    assert list(group["fields/note%20%2f%20remark"][:]) == list(fields["note / remark"])


def test_a_full_disk_at_any_write_keeps_the_committed_traces(tmp_path, small_chunks, monkeypatch):
    replace = os.replace
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)
    for failing in itertools.count():
        path, writes, committed = tmp_path / str(failing), itertools.count(), 0

        def fail_from_then_on(*names, writes=writes, failing=failing):
            if next(writes) >= failing:
                raise OSError(errno.ENOSPC, "No space left on device")
            replace(*names)

        with monkeypatch.context() as patch:
            patch.setattr(Path, "replace", fail_from_then_on)
            try:
                with StoreWriter(path) as writer:
                    for count in (3, 6, 2):
                        add(writer, count)
                        writer.commit()
                        committed += count
                break
            except OSError:
                pass
        with StoreWriter(path) as writer:
            assert writer.n_traces == committed == check(path)
            add(writer, 13 - committed)
        assert check(path) == 13
    assert failing > 20


def test_a_killed_writer_is_resumed(tmp_path):
    program = """
import sys, numpy as np
from slhlab.traces import StoreWriter
with StoreWriter(sys.argv[1]) as writer:
    while True:
        index = np.arange(writer.n_traces, writer.n_traces + 701)
        writer.append((index[:, None] * 1000 + np.arange(10)).astype(np.int32), index % 2, {"index": index})
        writer.commit()
        print(writer.n_traces, flush=True)
"""
    for _ in range(2):
        with subprocess.Popen([sys.executable, "-c", program, tmp_path], stdout=subprocess.PIPE) as child:
            try:
                committed = [int(child.stdout.readline()) for _ in range(7)][-1]
                with pytest.raises(InputError, match="another process is writing"):
                    StoreWriter(tmp_path)
            finally:
                child.kill()
        assert check(tmp_path) >= committed
    assert committed >= 14 * 701


def test_an_error_in_the_capture_keeps_the_traces_so_far(tmp_path):
    with pytest.raises(ToolError, match="cable"), StoreWriter(tmp_path) as writer:
        add(writer, 5)
        raise ToolError("the cable was pulled")
    assert check(tmp_path) == 5
    with pytest.raises(ToolError, match="closed"):
        add(writer, 1)


def test_other_settings_and_other_folders_are_refused(store, tmp_path, snapshot):
    (tmp_path / "thesis").mkdir()
    (tmp_path / "thesis" / "draft.tex").write_text("precious")
    zarr.open_group(tmp_path / "other.zarr", mode="w")
    before = snapshot(tmp_path)
    with pytest.raises(InputError, match="seed was 7, now 8"):
        StoreWriter(store, {"seed": 8})
    for name in ("thesis", "thesis/draft.tex", "other.zarr"):
        with pytest.raises(InputError, match="is not a trace store"):
            StoreWriter(tmp_path / name)
    assert snapshot(tmp_path) == before


@pytest.mark.filterwarnings("error")
def test_writers_are_kept_apart_and_leave_nothing_that_zarr_warns_of(store):
    assert "fields/key" in dict(zarr.open(store, mode="r").members(max_depth=None))
    (store / ".lock").touch()  # as earlier releases and killed writers leave it
    assert open_traces(store).n_traces == 40
    with StoreWriter(store, {"seed": 7}):
        for _ in range(2):  # a refused writer must not remove the lock
            with pytest.raises(InputError, match="in use"):
                StoreWriter(store, {"seed": 7})
    assert sorted(os.listdir(store)) == ["fields", "traces", "zarr.json"]


def test_a_resumed_run_records_its_other_provenance(store):
    for _ in range(2):
        with StoreWriter(store, {"seed": 7}, {"tool": "2.0"}) as writer:
            writer.annotate(retries=3)
    attributes = open_traces(store).attributes
    assert (attributes["provenance"]["tool"], attributes["retries"]) == ("1.0", 3)
    assert [(run["first_trace"], run["provenance"]["tool"]) for run in attributes["resumed"]] == [(40, "2.0")]


@pytest.mark.parametrize(
    ("traces", "labels", "fields", "cause"),
    [
        (numbered(2, 3, 9), [0], {"index": [2]}, r"trace 2: samples must be int32 \[10\]"),
        (numbered(2, 3) * 1.0, [0], {"index": [2]}, "not float64"),
        (numbered(2, 4), [0], {"index": [2, 3]}, "1 rows for 2 traces"),
        (numbered(2, 3), None, {"index": [2]}, "has the fields"),
        (numbered(2, 3)[0], [0], {"index": [2]}, "must have the shape"),
    ],
)
def test_a_batch_that_does_not_fit_changes_nothing(tmp_path, traces, labels, fields, cause):
    with StoreWriter(tmp_path) as writer:
        add(writer, 2)
        with pytest.raises(InputError, match=cause):
            writer.append(traces, labels, fields)
        add(writer, 2)
    assert check(tmp_path) == 4


@pytest.mark.parametrize("damage", ["delete", "truncate", "flip"])
def test_a_damaged_chunk_is_named_and_never_read_as_zeros(tmp_path, small_chunks, cli, damage):
    with StoreWriter(tmp_path) as writer:
        add(writer, 12)
    chunk = tmp_path / "traces" / "c.1.0"
    data = chunk.read_bytes()
    chunk.unlink()
    if damage != "delete":
        chunk.write_bytes(
            data[:-9] if damage == "truncate" else data[:30] + bytes([data[30] ^ 1]) + data[31:]
        )
    cli("info", tmp_path).assert_error(2, "traces 4 to 7")


@pytest.mark.parametrize("name", ["traces/c.1.0", "traces/c.4.0", "fields/index/c.0"])
def test_a_store_that_lost_a_chunk_says_so_and_is_not_resumed(tmp_path, small_chunks, cli, name):
    with StoreWriter(tmp_path) as writer:
        add(writer, 18)
    assert not open_traces(tmp_path).warnings
    (tmp_path / name).unlink()
    outcome = cli("info", tmp_path, "--quick")
    assert f"{name} is missing" in outcome.out + outcome.err
    with pytest.raises(InputError, match=f"{name} is missing"):
        StoreWriter(tmp_path)


@pytest.mark.parametrize(
    ("n_samples", "one", "other"),
    [
        (10, "traces/c.0.0", "traces/c.2.0"),
        (10, "traces/c.3.0", "traces/c.4.0"),
        (101, "traces/c.5.0", "traces/c.5.1"),
        (10, "fields/index/c.2", "fields/labels/c.2"),
    ],
)
def test_swapped_chunks_are_detected(tmp_path, small_chunks, n_samples, one, other):
    for count in (7, 11):
        with StoreWriter(tmp_path) as writer:
            add(writer, count, n_samples)
    assert check(tmp_path, n_samples) == 18
    contents = (tmp_path / one).read_bytes(), (tmp_path / other).read_bytes()
    (tmp_path / one).write_bytes(contents[1])
    (tmp_path / other).write_bytes(contents[0])
    for use in (lambda: check(tmp_path, n_samples), lambda: StoreWriter(tmp_path)):
        with pytest.raises(InputError, match=f"{one} is not the chunk"):
            use()


def test_fields_that_a_kill_left_ahead_may_get_other_values(tmp_path, small_chunks):
    with StoreWriter(tmp_path) as writer:
        add(writer, 3)
        writer.commit()
        count = (tmp_path / "traces" / "zarr.json").read_bytes()
        writer.append(numbered(3, 12), [1] * 9, {"index": [-1] * 9})
    (tmp_path / "traces" / "zarr.json").write_bytes(count)
    with StoreWriter(tmp_path) as writer:
        add(writer, 9)
        assert check(tmp_path) == 3
    assert check(tmp_path) == 12


def test_a_newer_version_and_an_absurd_count_are_refused(store, cli):
    def edit(file, change):
        document = json.loads(file.read_text())
        change(document)
        file.write_text(json.dumps(document))

    edit(store / "traces" / "zarr.json", lambda document: document.update(shape=[10**15, 50]))
    cli("info", store).assert_error(2, "is missing")
    edit(store / "zarr.json", lambda document: document["attributes"].update(slhlab_store=2))
    cli("info", store).assert_error(2, "format version 2")
    with pytest.raises(InputError, match="upgrade slhlab"):
        StoreWriter(store, {"seed": 7})


def test_chunks_suit_short_and_long_traces(tmp_path):
    for name, n_samples, chunk in (("short", 600, (1024, 600)), ("long", 3_000_000, (1, 1_000_000))):
        with StoreWriter(tmp_path / name) as writer:
            writer.append(np.ones((1, n_samples), np.uint16))
        assert zarr.open(tmp_path / name, mode="r")["traces"].chunks == chunk


def test_a_store_of_format_version_1_still_opens_and_resumes(tmp_path):
    """The fixture was written by slhlab 0.1.0. Never make it again: it stands for users' old data."""
    path = shutil.copytree(Path(__file__).parent / "data" / "store-v1", tmp_path / "old")
    assert check(path) == 6
    with open_traces(path) as traces:
        assert traces.field("sk_seed")[5].tobytes() == bytes(range(5, 21))
        assert traces.field("note")[5] == "trace é5"
        assert traces.attributes["provenance"] == {"slhlab": "0.1.0", "simulated": True}
    with StoreWriter(path, {"seed": 1}) as writer:
        writer.append(numbered(6, 7), [0], {"index": [6], "sk_seed": [bytes(16)], "note": ["new"]})
    assert check(path) == 7
    shutil.copy(Path(__file__).parent / "data" / "store-v1" / "traces" / "c.0.0", path / "traces")
    with pytest.raises(InputError, match="swapped or replaced"):  # extending it has added the checksums
        check(path)
