"""Scopes' binary files, written here at the offsets that their makers' manuals give; and bare samples."""

import json
import struct

import numpy as np
import pytest

from slhlab import InputError
from slhlab.traces import open_traces

pytest.importorskip("RigolWFM")
FRAMES = np.random.default_rng(0).integers(-3000, 3000, (5, 40)).astype(np.int16)


def tektronix(frames, order="<", summary=0, charge=16, later=None):
    """WFM#003, by Tektronix's reference manual 077-0220. `later` is the later frames' curve record."""
    count, length = frames.shape
    header = bytearray(838)
    header[:10] = (b"\x0f\x0f" if order == "<" else b"\xf0\xf0") + b":WFM#003"
    ends = (0, 2 * charge, 2 * (charge + length), *[2 * (2 * charge + length)] * 2)
    curve = struct.pack(f"{order}Iih5I", 1, 0, 0, *ends)
    for offset, kind, value in [
        (15, "B", 2),
        (16, "i", 838 + 54 * (count - 1)),
        (72, "I", count - 1),
        (78, "i", count > 1),
        (122, "i", 2),
        (154, "H", summary),
        (168, "d", 0.25),
        (176, "d", 1.5),
        (488, "d", 1e-9),
    ]:
        struct.pack_into(order + kind, header, offset, value)
    header[808:] = curve
    body = np.pad(frames, ((0, 0), (charge, charge)), constant_values=9999).astype(order + "i2")
    return (
        bytes(header) + bytes(24 * (count - 1)) + (later or curve) * (count - 1) + body.tobytes() + bytes(8)
    )


def keysight(channels):
    """By the section "Binary Data Format" of the InfiniiVision user's guide."""
    parts = []
    for label, segments in channels.items():
        for number, row in enumerate(segments):
            about = (140, 1, 1, len(row), 1, 1.0, 0.0, 2e-9, 0.0, 2, 1, b"", b"", b"DSO", label, 0.0, number)
            parts.append(struct.pack("<5if3d2i16s16s24s16sdI", *about))
            parts.append(struct.pack("<ihhi", 12, 1, 4, 4 * len(row)) + row.astype("<f4").tobytes())
    body = b"".join(parts)
    return b"AG10" + struct.pack("<ii", 12 + len(body), len(parts) // 2) + body


def isf(row):
    head = ":WFMPRE:BYT_NR 2;BN_FMT RI;BYT_OR MSB;PT_FMT Y;XINCR 1.0E-6;YMULT 2.0;YZERO 0;YOFF 3;:CURVE #280"
    return head.encode() + row.astype(">i2").tobytes() + b"\n"


def read(path, content=None, **options):
    if content is not None:
        path.write_bytes(content)
    with open_traces(path, **options) as traces:
        assert np.array_equal(traces.read(0, traces.n_traces, slice(3, 9)), traces.read()[:, 3:9])
        return traces.read(), traces


@pytest.mark.parametrize("order", "<>")
def test_each_fast_frame_is_a_trace(tmp_path, order):
    samples, traces = read(tmp_path / "a.wfm", tektronix(FRAMES, order))
    assert np.array_equal(samples, FRAMES)
    assert [traces.attributes[key] for key in ("vertical_gain", "vertical_offset")] == [0.25, -1.5]
    samples, traces = read(tmp_path / "a.wfm", tektronix(FRAMES, order, summary=1))
    assert np.array_equal(samples, FRAMES[:-1]) and "summary" in traces.warnings[0]


def test_later_frames_may_have_no_curve_record_but_not_another_length(tmp_path):
    assert np.array_equal(read(tmp_path / "a.wfm", tektronix(FRAMES, later=bytes(30)))[0], FRAMES)
    with pytest.raises(InputError, match="unequal length"):
        read(tmp_path / "a.wfm", tektronix(FRAMES, later=tektronix(FRAMES[:, 1:])[808:838]))


def test_keysight_segments_and_channels(tmp_path):
    path = tmp_path / "a.bin"
    samples, traces = read(path, keysight({b"1": FRAMES, b"3": -FRAMES}))
    assert np.array_equal(samples, FRAMES) and "--channel" in traces.warnings[0]
    assert np.array_equal(read(path, channel="ch3")[0], -FRAMES)
    with pytest.raises(InputError, match="channels 1, 3, and no CH2"):
        read(path, channel="CH2")


@pytest.mark.parametrize(
    ("suffix", "write", "options"),
    [
        (".isf", isf, {}),
        (".WFM", lambda row: tektronix(row[None]), {}),
        (".bin", lambda row: keysight({b"1": [row]}), {}),
        ("", lambda row: row.astype(">i2").tobytes(), {"dtype": ">i2"}),
        (".dat", lambda row: row.tobytes(), {"dtype": "INT16"}),
    ],
)
def test_a_folder_is_one_set_and_a_cut_file_is_named(tmp_path, suffix, write, options):
    (tmp_path / "README.txt").write_text("five traces")
    for number, row in enumerate(FRAMES, 8):
        (tmp_path / f"run{number}{suffix}").write_bytes(write(row))
    assert np.array_equal(read(tmp_path, **options)[0], FRAMES)
    (tmp_path / f"run9{suffix}").write_bytes(write(FRAMES[0])[:-61])
    with pytest.raises(InputError, match="run9"):
        read(tmp_path, **options)


def test_bare_samples_need_their_type(tmp_path):
    path = tmp_path / "dump.bin"
    with pytest.raises(InputError, match=r"unknown binary file.*--dtype"):
        read(path, (FRAMES % 31 + 1).astype(np.uint8).tobytes())
    assert np.array_equal(read(path, FRAMES.tobytes(), dtype="int16:40")[0], FRAMES)
    for dtype, cause in [("int16:41", "whole number"), ("word", "not a type"), ("i2:0", "after the colon")]:
        with pytest.raises(InputError, match=cause):
            read(path, dtype=dtype)
    with pytest.raises(InputError):
        read(path, dtype="object")


def test_a_matrix_with_a_trace_in_each_column(tmp_path):
    np.savez(tmp_path / "a.npz", traces=FRAMES.T, key=np.arange(5))
    samples, traces = read(tmp_path / "a.npz", channel="columns")
    assert np.array_equal(samples, FRAMES) and traces.fields == ("key",)


def test_real_files_give_what_other_readers_give(test_data):
    folder = test_data / "traces"
    for name, want in json.loads((folder / "expected-more.json").read_text())["scopes"].items():
        options = {"raw": {"dtype": "int16"}, "picoscope": {"channel": "A"}}.get(name.split("/")[0], {})
        samples, _ = read(folder / name, **options)
        assert samples.shape == (1, want["n_samples"]), name
        total = want["sum"].get("raw_codes" if samples.dtype.kind == "i" else "volts")
        assert samples.sum(dtype=float) == pytest.approx(total or want["sum"]["raw_codes"], rel=1e-6), name
