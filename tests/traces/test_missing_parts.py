"""Errors and doubts name what is missing: a signal, a trace, the first label, or room on the disk."""

import gzip
import resource
import struct
import tempfile
from contextlib import contextmanager

import numpy as np
import pytest
from scipy.io import savemat

from slhlab import InputError, ToolError
from slhlab.traces import load_labels, open_traces
from slhlab.traces._waveforms.fst import _NAMES_GZIP, _declarations

CUT = ["--clock", "tb.clk", "--trigger", "tb.start", "--cycles", 2]


def waveform(path, remark="", n=400, gap=False):
    """Each trace has two cycles, in which a register takes random values."""
    random = np.random.default_rng(0)
    lines = [
        '$scope module tb $end $var reg 1 ! clk $end $var reg 1 " start $end',
        "$scope module core $end $var reg 8 # q $end $upscope $end",
        f"$scope module dut $end $var reg 8 # q $end {remark} $upscope $end",
        '$upscope $end $enddefinitions $end\n#0\n0!\n0"\nb0 #',
    ]
    for cycle in range(2 * n + 1):
        lines.append(
            f'#{10 * cycle + 2}\n{1 - cycle % 2}"\n#{10 * cycle + 5}\n1!\nb{random.integers(256):b} #'
        )
        if gap and cycle == 9:
            lines.append("#96\n$dumpoff\nbx #\n$end\n#97\n$dumpon\nb0 #\n$end")
        lines.append(f"#{10 * cycle + 9}\n0!")
    path.write_text("\n".join(lines) + "\n")
    np.save(path.with_name("labels.npy"), np.arange(n) % 2)
    return path


def test_a_signal_that_the_simulator_left_out_is_a_doubt_within_the_scope(cli, tmp_path, no_plots):
    def tvla(*given):
        out = tmp_path / str(len(list(tmp_path.iterdir())))
        return cli("tvla", *given, "--labels", tmp_path / "labels.npy", "--out", out, "--json").json

    path = waveform(tmp_path / "a.vcd", "$comment state is not handled $end")
    assert cli("convert", path, tmp_path / "a.zarr", *CUT).status == 0
    for result in (tvla(path, *CUT, "--scope", "tb.dut"), tvla(tmp_path / "a.zarr")):
        (doubt,) = result["doubts"]
        assert doubt["code"] == "signals-left-out" and "tb.dut.state" in doubt["seen"]
    assert tvla(path, *CUT, "--scope", "tb.core")["verdict"] == "no-leak-detected"
    assert tvla(waveform(path, "$comment written by hand $end"), *CUT)["verdict"] == "no-leak-detected"
    assert "$dumpoff" in tvla(waveform(path, gap=True), *CUT)["doubts"][0]["seen"]


def test_an_fst_file_keeps_such_a_remark():
    names = b"\xfe\0dut\0\0\xfc\0\0state is not handled\0\0\x05\0q\0\x08\0\xff"
    design = _declarations(_NAMES_GZIP, struct.pack(">Q", len(names)) + gzip.compress(names))
    assert (design.left_out, [*design.names]) == (["dut.state"], ["dut.q"])


def test_ghdl_leaves_memories_out(test_data):
    with open_traces(test_data / "traces/waveforms/pcpu.vcd", clock="clk") as traces:
        assert [name.rpartition(".")[2] for name in traces.attributes["left_out"]["signals"]] == [
            "regdata",
            "memdata",
        ]


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "scope").mkdir()
    for index in range(12):
        np.save(tmp_path / f"scope/C1trace{index}.npy", np.arange(20.0) * index)
    return tmp_path / "scope"


def table(path, title, row, order):
    path.write_text(title + "".join(row.format(i=i, c=i % 3 // 2) + "\n" for i in order))
    return path


@pytest.mark.parametrize(
    ("title", "row"),
    [
        ("file,class\n", "trace{i}.npy,{c}"),
        ("class;Trace name\n", "{c};run-{i}"),
        ("", "captures/t{i}.trc,{c}"),
        ("label,id\n", "{c},T{i}"),
    ],
)
def test_a_key_column_that_names_no_trace_is_refused(tmp_path, folder, title, row):
    np.save(tmp_path / "one.npy", np.eye(12))
    as_text = table(tmp_path / "text.csv", title, row, sorted(range(12), key=str))
    in_order = table(tmp_path / "order.csv", title, row, range(12))
    with open_traces(folder) as files, open_traces(tmp_path / "one.npy") as nameless:
        for traces, labels in ((files, as_text), (files, in_order), (nameless, as_text)):
            with pytest.raises(InputError, match="name no trace"):
                load_labels(traces, labels)
        assert load_labels(files, in_order, order="rows").tolist() == 4 * [0, 0, 1]
        assert load_labels(nameless, in_order).tolist() == 4 * [0, 0, 1]


@pytest.mark.parametrize(
    ("text", "line"),
    [
        ("fixde\n" + 11 * "random\n", 1),
        ("O\n" + 5 * "0\n1\n" + "1\n", 1),
        ("label\nl\n" + 5 * "0\n1\n" + "1\n", 2),
        ("file,class\nC1trace0.npy,fxied\n" + "".join(f"C1trace{i}.npy,random\n" for i in range(1, 12)), 2),
    ],
)
def test_a_typo_in_the_first_label_names_its_row(tmp_path, folder, text, line):
    (tmp_path / "labels.csv").write_text(text)
    with open_traces(folder) as traces, pytest.raises(InputError, match=rf"line {line}\b"):
        load_labels(traces, tmp_path / "labels.csv")


@contextmanager
def no_room():
    """No file can grow past 100 bytes, here or in a child process."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.mark.parametrize("name", ["small.vcd", "large.vcd", "packed.fst", "small.mat", "large.mat"])
@pytest.mark.parametrize("missing", [False, True], ids=["full", "missing"])
def test_a_full_temporary_folder_is_no_fault_of_the_input(tmp_path, monkeypatch, name, missing):
    path, size = tmp_path / name, 3000 if "large" in name else 30
    if path.suffix == ".mat":
        savemat(path, {"traces": np.ones((size, 9))})
    elif path.suffix == ".fst":
        path.write_bytes(b"\xfe" + bytes(16) + gzip.compress(bytes(500)))
    else:
        waveform(path, n=size)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "missing" if missing else tmp_path))
    with pytest.raises(ToolError, match=r"temporary folder .* set TMPDIR"), no_room():
        open_traces(path, **({} if path.suffix == ".mat" else {"clock": "tb.clk"}))
