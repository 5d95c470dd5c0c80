"""A waveform gives each cycle's toggles, as a plain count does, or an error that names the cause."""

import contextlib
import gzip
import json
import re
import shutil
import subprocess

import numpy as np
import pytest
import zarr
from hypothesis import given, settings
from hypothesis import strategies as st
from traces.waveform_files import count_naively, vcd

from slhlab import InputError
from slhlab.traces import StoreWriter, convert, load_labels, open_traces
from slhlab.traces._waveforms import vcd as reader

SIGNALS = {"top.go": 1, "top.mode": 2, "top.dut.q[3:0]": 4}
START = {"top.go": 0, "top.mode": 0, "top.dut.q": 0}
PLAIN = vcd(SIGNALS, {0: START, 5: {"top.dut.q": 1}, 10: {"top.dut.q": 6}, 27: {"top.dut.q": 7}, 40: {}})


@pytest.fixture
def read(tmp_path):
    with contextlib.ExitStack() as sets:

        def open_text(text, name="a.vcd", **options):
            (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
            return sets.enter_context(open_traces(tmp_path / name, **{"clock": "top.clk"} | options))

        yield open_text


def to_fst(path, *flags):
    if not shutil.which("vcd2fst"):
        pytest.skip("GTKWave's vcd2fst is not installed")
    subprocess.run(["vcd2fst", *flags, path, path.with_suffix(".fst")], check=True, capture_output=True)
    return path.with_suffix(".fst")


def test_a_sample_runs_from_one_rising_edge_to_the_next(read):
    traces = read(PLAIN)
    assert traces.read().tolist() == [[2 + 3, 2 + 1, 2, 1]]
    assert (traces.attributes["toggles_before_first_edge"], traces.warnings) == (1, [])
    assert read(PLAIN, scope="top.dut").read().tolist() == [[3, 1, 0, 0]]
    assert read(PLAIN, cycles=2).read().tolist() == [[5, 3]]


def test_real_files_have_their_known_counts(test_data):
    known = json.loads((test_data / "traces/expected-more.json").read_text())["waveforms"]
    assert len(known) == 8
    for name, expected in known.items():
        with open_traces(test_data / "traces" / name, clock=expected["clock"]) as traces:
            before, samples = traces.attributes["toggles_before_first_edge"], traces.read()[0]
            assert (len(samples), before + samples.sum()) == (
                expected["rising_edges"],
                expected["bit_toggles"],
            )
            if (text := test_data / "traces" / name.removesuffix(".fst")).exists():
                assert np.array_equal(samples, count_naively(text.read_text(), expected["clock"])[1])


@st.composite
def dumps(draw, digits="0101010xzUH-", letters="!#$%bBr01x<~"):
    """Aliases, short vectors, reals, glitches, repeated times, and a clock that may be x."""
    codes = draw(st.lists(st.text(letters, min_size=1, max_size=3), min_size=2, max_size=6, unique=True))
    widths = [1, *(draw(st.sampled_from([1, 2, 9, 70, 0])) for _ in codes[1:])]
    lines = ["$date today $end", "$scope module top $end", f"$var wire 1 {codes[0]} clk $end"]
    for scope in ("dut", "dut2"):
        lines.append(f"$scope module {scope} $end")
        for number, (code, width) in enumerate(zip(codes, widths, strict=True)):
            if scope == "dut2" or number == 0 or draw(st.booleans()):
                lines.append(f"$var {f'wire {width}' if width else 'real 64'} {code} s{number} $end")
        lines.append("$upscope $end")
    lines += ["$upscope $end", "$enddefinitions $end", "#0", f"0{codes[0]}", "#1", f"1{codes[0]}"]
    time = 1
    for number in draw(st.lists(st.integers(-3, len(codes) - 1), min_size=10, max_size=80)):
        if number < -1:
            time += draw(st.integers(0, 2))
            lines.append(f"#{time}")
        elif width := widths[number := max(0, number)]:
            value = draw(st.text(draw(st.sampled_from(["01", digits])), min_size=1, max_size=width))
            lines.append(f"{value}{codes[number]}" if width == 1 else f"b{value} {codes[number]}")
        else:
            lines.append(f"r1.5e-3 {codes[number]}")
    return "\n".join([*lines, ""])


def assert_counts(path, text, scope):
    before, samples = count_naively(text, "top.clk", scope)
    with open_traces(path, clock="top.clk", scope=scope) as traces:
        assert (traces.attributes["toggles_before_first_edge"], *traces.read()[0]) == (before, *samples)
        rows = np.concatenate(list(traces.signals.changes()))
        assert np.array_equal(np.bincount(rows[:, 0], rows[:, 2], len(samples)), samples)


@settings(max_examples=120)
@given(
    dumps(),
    st.sampled_from([None, "top.dut"]),
    st.sampled_from([1, 7, 64, 1 << 20]),
    st.sampled_from("\n \t"),
)
def test_any_vcd_gives_the_plain_count_wherever_its_pieces_end(tmp_path_factory, text, scope, piece, blank):
    path = tmp_path_factory.getbasetemp() / "any.vcd"
    path.write_text(text.replace("\n", blank))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(reader, "_PIECE_BYTES", piece)
        assert_counts(path, text, scope)


@settings(max_examples=40)
@given(dumps("01xz", "abc"), st.sampled_from(["-4", "-F", "-Z", "-c"]))
def test_any_fst_gives_the_plain_count(tmp_path_factory, text, packing):
    (path := tmp_path_factory.getbasetemp() / "twin.vcd").write_text(text)
    assert_counts(to_fst(path, packing), text, "top.dut")


@pytest.mark.parametrize("packing", ["-4", "-F", "-Z"])
def test_long_and_shared_chains_of_fst_are_unpacked(tmp_path, packing):
    values = np.random.default_rng(0).integers(0, 1 << 62, 1500).tolist() * 6
    moments = {2 * time: {"top.a": value, "top.b": value} for time, value in enumerate(values)}
    (tmp_path / "a.vcd").write_text(vcd({"top.a": 64, "top.b": 64}, moments))
    with open_traces(tmp_path / "a.vcd", clock="top.clk") as plain:
        with open_traces(fst := to_fst(tmp_path / "a.vcd", packing), clock="top.clk") as packed:
            assert np.array_equal(plain.read(), packed.read())
        assert fst.stat().st_size < 8 * len(values)


def test_a_bit_of_a_split_vector_that_is_also_a_signal_counts_once(read, tmp_path):
    """VCS, Questa and Riviera dump ports bit by bit."""
    split = "$var wire 1 top.go bus [1] $end\n$var wire 1 ! bus [0] $end\n$enddefinitions"
    text = vcd({"top.go": 1}, {0: {"top.go": 0, "!": 0}, 10: {"top.go": 1, "!": 1}}).replace(
        "$enddefinitions", split
    )
    assert read(text).read().tolist() == [[3]]
    assert open_traces(to_fst(tmp_path / "a.vcd"), clock="top.clk").read().tolist() == [[3]]


@pytest.mark.parametrize(
    ("name", "saved"),
    [
        ("a.vcd.gz", gzip.compress(PLAIN.encode(), mtime=0)),
        ("dump", PLAIN),
        ("A.VCD", PLAIN.replace("\n", "\r\n").encode("utf-8-sig")),
        ("a.vcd", PLAIN.encode("utf-16")),
        ("a.vcd", PLAIN.replace("#20\n", "#20.0\n$comment #3 1! é $end\n").replace("#27", "#25.5\n#27")),
        ("a.vcd", PLAIN.replace("\nb", "\nb0b")),
        ("a.vcd", re.sub(r"#(\d+)", lambda time: f"#{(1 << 60) + int(time[1])}", PLAIN)),
    ],
    ids=["gzip", "no suffix", "Windows", "UTF-16", "fractions and comments", "PyMTL", "huge times"],
)
def test_forms_of_one_file(read, name, saved):
    assert read(saved, name).read().tolist() == [[5, 3, 2, 1]]


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        (PLAIN, {"clock": None}, "is a waveform.*--clock, such as top.clk"),
        (PLAIN, {"clock": "clk"}, "no signal 'clk' for --clock: did you mean top.clk?"),
        (PLAIN, {"clock": "/top/clk"}, "did you mean top.clk?"),
        (PLAIN, {"clock": "top.clock"}, "did you mean top.clk"),
        (PLAIN, {"clock": "top.dut.q"}, r"has 4 bits: name one, as in top.dut.q\[0\]"),
        (PLAIN, {"clock": "top.dut.q[4]"}, "no signal"),
        (PLAIN, {"clock": "top.go"}, "top.go never rises from 0 to 1; other clocks may be top.clk"),
        (PLAIN, {"scope": "top.du"}, "no scope 'top.du': did you mean top.dut"),
        (PLAIN, {"trigger": "top.go"}, "--trigger needs --cycles"),
        (PLAIN, {"trigger": "top.go", "cycles": 2}, "the trigger top.go never rises"),
        (PLAIN, {"trigger": "top.dut.q[2]", "cycles": 5}, "4 cycles after its first trigger, fewer than"),
        (PLAIN, {"cycles": 0}, "--cycles must be from 1"),
        (PLAIN, {"channel": "2"}, "leave out --channel"),
        (PLAIN[:90], {}, "truncated.*no .enddefinitions"),
        (PLAIN + "b10", {}, "truncated: it ends within a value"),
        (PLAIN + "b10 top.d", {}, "truncated, line 42: no signal has the code 'top.d'"),
        (PLAIN + "#4", {}, "truncated, line 42: time runs backwards"),
        (PLAIN + "$comment the", {}, "truncated"),
        (gzip.compress(PLAIN.encode(), mtime=0)[:-20], {}, "truncated"),
        (PLAIN + "b12 top.mode\n", {}, "line 42: 'b12' is not a value"),
        (PLAIN + "b111 top.mode\n", {}, "too long for a signal of width 2"),
        (PLAIN + "pD 6 0 <0\n", {}, "extended VCD"),
        (PLAIN + PLAIN, {}, "two files were joined"),
        (PLAIN.replace("wire 2", "wire two"), {}, "a declaration reads '.var wire two"),
    ],
    ids=lambda value: "" if len(str(value)) > 60 else None,
)
def test_errors_name_their_cause(read, text, options, cause):
    with pytest.raises(InputError, match=cause):
        read(text, **options)


def test_other_files_and_options_are_told_apart(cli, tmp_path):
    np.save(tmp_path / "a.npy", np.eye(3))
    (tmp_path / "a.ghw").write_bytes(b"GHDLwave\n")
    (tmp_path / "a.vcd").write_text(PLAIN)
    cli("info", tmp_path / "a.npy", "--clock", "clk").assert_error(2, "leave out --clock")
    cli("info", tmp_path / "a.ghw").assert_error(2, "run GHDL with --fst")
    cli("info", tmp_path / "a.vcd").assert_error(2, "--clock, such as top.clk")
    cli("tvla", tmp_path / "a.vcd", "--out", tmp_path / "out").assert_error(2, "--clock, such as top.clk")
    cli("tvla", "--target", "accel", "--cycles", 3, "--out", tmp_path / "out").assert_error(2, "--cycles")


def test_limits(read, monkeypatch):
    monkeypatch.setattr(reader, "_PIECE_BYTES", 1000)
    monkeypatch.setattr(reader, "_MAX_VALUE_BYTES", 5000)
    monkeypatch.setattr(reader, "_MAX_CHANGES_AT_ONCE", 100)
    with pytest.raises(InputError, match="a value is past the limit"):
        read(PLAIN + "b" + "1" * 9000)
    with pytest.raises(InputError, match="changes at one time"):
        read(PLAIN + "1top.go\n0top.go\n" * 200)
    assert read(PLAIN.replace("wire 4", f"wire {(1 << 32) - 1}")).read().tolist() == [[5, 3, 2, 1]]


def triggered(*times, until=100):
    moments = {0: START, until: {}} | {time + 3: {"top.go": 0} for time in times}
    return moments | {time: {"top.go": 1} for time in times}


@pytest.mark.parametrize(
    ("text", "options", "warning"),
    [
        (PLAIN.rstrip(), {}, "may be truncated"),
        (PLAIN.replace("#40", "#80"), {}, "gated or uneven, with periods of 10 to 50"),
        (PLAIN.replace("b110 ", "bx10 "), {}, "1 of 4 signals hold x or z.*top.dut.q"),
        (vcd(SIGNALS, {0: {"top.mode": "bx"}, 10: {"top.mode": 2}}), {}, "hold x or z.*top.mode"),
        (vcd(SIGNALS, {0: {"top.mode": "bx"}, 10: {"top.mode": 0}}), {}, None),
        (vcd({"top.r": "real", "top.s": "string"}, {10: {"top.s": "sIDLE"}}), {}, "or text.*top.r, top.s"),
        (PLAIN + "#41\n$dumpoff\nxtop.clk\nbx top.dut.q\n$end\n", {}, "dumpoff at time 41 falls in a trace"),
        (PLAIN + "#41\n$dumpoff\nxtop.clk\nbx top.dut.q\n$end\n", {"cycles": 3}, None),
        (vcd(SIGNALS, triggered(20, 40)), {"trigger": "top.go", "cycles": 3}, "overlap.*--cycles 2"),
        (vcd(SIGNALS, triggered(20, 90)), {"trigger": "top.go", "cycles": 3}, "the last 1 of 2 triggers"),
        (vcd(SIGNALS, triggered(21, 27)), {"trigger": "top.go", "cycles": 3}, "twice in one cycle"),
        (vcd(SIGNALS, triggered(0, 40)), {"trigger": "top.go", "cycles": 3}, "only a change from 0"),
    ],
    ids=lambda value: "" if len(str(value)) > 60 else None,
)
def test_what_may_hide_a_leak_is_said_and_stays_with_the_store(read, tmp_path, text, options, warning):
    convert(traces := read(text, **options), tmp_path / "set.zarr")
    assert [bool(re.search(warning, said)) for said in traces.warnings] == [True] * bool(warning)
    assert open_traces(tmp_path / "set.zarr").warnings == traces.warnings


@settings(max_examples=40)
@given(
    st.lists(st.integers(1, 30), min_size=1, max_size=8, unique=True),
    st.sampled_from([0, 4, 5]),
    st.integers(1, 6),
    st.sampled_from([130, 1 << 20]),
)
def test_a_trace_starts_at_the_first_edge_at_or_after_its_trigger(
    tmp_path_factory, edges, early, cycles, piece
):
    moments = triggered(*(10 * edge - early for edge in edges), until=400)
    for time, value in enumerate(np.random.default_rng(0).integers(0, 16, 400).tolist()):
        moments[time] = moments.get(time, {}) | {"top.dut.q": value, "top.mode": time // 10 % 4}
    text = vcd(SIGNALS, moments).replace("#398\n", "#398\n1top.go\n0top.go\n")  # a glitch is no trigger
    (path := tmp_path_factory.getbasetemp() / "triggers.vcd").write_text(text)
    whole, starts = count_naively(text, "top.clk")[1], np.sort(edges) - 1
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(reader, "_PIECE_BYTES", piece)
        with open_traces(path, clock="top.clk", trigger="top.go", cycles=cycles) as traces:
            assert np.array_equal(traces.read(), whole[places := starts[:, None] + np.arange(cycles)])
            rows = np.concatenate(list(traces.signals.changes()))
            assert np.array_equal(np.bincount(rows[:, 0], rows[:, 2])[places], whole[places])
            assert np.array_equal(load_labels(traces, field="top.mode[0]"), (starts + 1) % 2)
            assert any("changes within" in said for said in traces.warnings) == (cycles > 1)


@pytest.fixture
def runs(tmp_path):
    (folder := tmp_path / "runs").mkdir()
    signals = [("top.key", 16), ("top.kind", "string"), ("top.dut.q", 16), ("top.late", 1)]
    for run in range(12):
        key = 0xBEEF if run % 3 else run
        moments = {
            0: {
                "top.key": key,
                "top.kind": "sfixed" if run % 3 else "srandom",
                "top.dut.q": 0,
                "top.late": 0,
            },
            20: {"top.dut.q": (1 << run) - 1, "top.late": int(run % 3 == 0)},
            30: {},
        }
        (folder / f"run{run}.vcd").write_text(vcd(dict(signals[:: (-1) ** run]), moments))
    return folder


CLASSES = [1, 0, 0] * 4


def test_a_folder_is_read_in_natural_order_and_says_so(cli, runs, tmp_path):
    (runs / "labels.csv").write_text("".join(f"run{run}.vcd,{CLASSES[run]}\n" for run in reversed(range(12))))
    cut = ["--clock", "top.clk", "--scope", "top.dut"]
    outcome = cli("convert", runs, tmp_path / "set.zarr", *cut, "--labels", runs / "labels.csv")
    assert "12 in natural order: run0.vcd, run1.vcd, run2.vcd, ..., run11.vcd" in outcome.out
    with open_traces(tmp_path / "set.zarr") as traces:
        assert traces.read().tolist() == [[0, run, 0] for run in range(12)]
        assert load_labels(traces).tolist() == CLASSES
    assert cli("convert", runs, tmp_path / "set.zarr", *cut, "--force").status == 0
    assert "only a store" in cli("convert", runs, tmp_path / "set.npy", *cut).out


@pytest.mark.parametrize("field", ["top.key", "top.key=beef", "top.key[0:1]=be", "top.kind", "top.late"])
def test_labels_from_a_signal(runs, field):
    with open_traces(runs, clock="top.clk", scope="top.dut") as traces:
        assert load_labels(traces, field=field).tolist() == CLASSES
        assert len(traces.warnings) == (field == "top.late")


def test_labels_that_a_signal_cannot_give(runs):
    with open_traces(runs, clock="top.clk") as traces:
        load_labels(traces, field="top.late")
        assert "its own toggles are counted" in traces.warnings[-1]
        with pytest.raises(InputError, match=r"did you mean top\.late"):
            load_labels(traces, field="late")
        with pytest.raises(InputError, match="--label-field with the name of a signal"):
            load_labels(traces)
    (runs / "run3.vcd").write_text((runs / "run3.vcd").read_text().replace("b1 top.late", "bx top.late"))
    with pytest.raises(InputError, match=r"trace 3 \(run3.vcd\) has no label: top.late is 'x'"):
        load_labels(open_traces(runs, clock="top.clk"), field="top.late")


def test_files_of_a_folder_must_agree(runs):
    text = (runs / "run3.vcd").read_text()
    (runs / "run3.vcd").write_text(text + "#35\n0top.clk\n#40\n1top.clk\n")
    with pytest.raises(InputError, match=r"run3.vcd has 4 cycles, but .*run0.vcd has 3.*--cycles N"):
        open_traces(runs, clock="top.clk")
    assert "from 3 to 4 cycles" in open_traces(runs, clock="top.clk", cycles=3).warnings[-1]
    (runs / "run3.vcd").write_text(text.replace(" late ", " later "))
    with pytest.raises(InputError, match=r"differ in the signals top\.late, top\.later"):
        open_traces(runs, clock="top.clk")
    (runs / "run3.fst").write_bytes(b"")
    with pytest.raises(InputError, match="run3 in more than one format"):
        open_traces(runs, clock="top.clk")


def test_a_store_keeps_each_signal_as_plain_zarr_until_it_grows(runs, tmp_path):
    convert(open_traces(runs, clock="top.clk"), tmp_path / "first.zarr")
    convert(first := open_traces(tmp_path / "first.zarr"), path := tmp_path / "second.zarr")
    group = zarr.open_group(path / "signals", mode="r")
    rows, column = group["changes"][:], group["names"][:].tolist().index("top.dut.q")
    assert rows[rows[:, 1] == column].tolist() == [[3 * run + 1, column, run] for run in range(1, 12)]
    assert group["starts"][:].tolist() == list(range(0, 36, 3))
    with StoreWriter(path, first.attributes["settings"]) as store:
        store.append(first.read(0, 1), fields={"file": ["another"]})
    assert open_traces(path).signals is None


@pytest.mark.parametrize("kind", ["vcd", "-4", "-F", "-Z"])
def test_damage_gives_traces_or_an_input_error(tmp_path, kind):
    moments = {time: {"top.dut.q": time % 3, "top.mode": "bx1"} for time in range(600)}
    (path := tmp_path / "a.vcd").write_text(PLAIN if kind == "vcd" else vcd(SIGNALS, moments))
    path = path if kind == "vcd" else to_fst(path, kind)
    intact, random, refused = path.read_bytes(), np.random.default_rng(0), 0
    for attempt in range(300):
        data, at = bytearray(intact), random.integers(0 if kind == "vcd" else 330, len(intact))
        data[at : at + 1 if attempt % 4 else None] = random.bytes(1)
        path.write_bytes(data)
        try:
            with open_traces(path, clock="top.clk") as traces:
                assert traces.read().shape == (1, traces.n_samples)
        except InputError as error:
            assert path.name in str(error)
            refused += 1
    assert refused > 75
