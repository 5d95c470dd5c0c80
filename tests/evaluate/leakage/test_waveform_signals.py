"""Leaks of a waveform are named by signal, from the example's simulations and from made-up toggles."""

import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from scipy import stats
from traces.waveform_files import count_naively, vcd

from slhlab.evaluate.leakage import signals
from slhlab.traces import open_traces

SOURCES = sorted((Path(__file__).parents[3] / "examples/waveforms").glob("*.v"))
CUT = ["--clock", "tb.clk", "--scope", "tb.dut", "--trigger", "tb.trigger", "--cycles", 3]


def run(*command, cwd):
    if not shutil.which(command[0]):
        pytest.skip(f"{command[0]} is not installed")
    subprocess.run(command, cwd=cwd, check=True, capture_output=True)


def icarus(folder, flawed, dump, traces=2000):
    run("iverilog", f"-Ptb.Flawed={flawed}", f"-Ptb.Traces={traces}", "-o", "sim", *SOURCES, cwd=folder)
    run("vvp", "sim", f"+dump={dump}", *["-fst"] * dump.endswith(".fst"), cwd=folder)
    return folder / dump


def named(result):
    return {each["name"] for leak in result["leaks"] for each in leak["signals"]}


def test_the_flawed_example_leaks_in_one_register(cli, tmp_path):
    dump, store = icarus(tmp_path, 1, "remask.vcd"), tmp_path / "remask.zarr"
    assert cli("convert", dump, store, *CUT, "--label-field", "tb.is_random").status == 0
    dump.unlink()
    result = cli("tvla", store, "--out", tmp_path / "out", "--json").json
    assert (result["verdict"], result["simulated"], named(result)) == ("leak", True, {"tb.dut.first_q"})
    assert result["leaks"][0]["signals"][0]["difference"] == pytest.approx(-8, abs=0.3)  # half of 16 bits
    assert "signals: tb.dut.first_q" in cli("tvla", store, "--out", tmp_path / "out").out
    page = (tmp_path / "out/report.html").read_text()
    assert "tb.dut.first_q" in page and "number of flip-flops" not in page


def test_the_sound_example_leaks_only_at_order_2_and_there_in_both_shares(cli, tmp_path):
    given = [icarus(tmp_path, 0, "remask.fst"), *CUT, "--label-field", "tb.is_random", "--json"]
    assert cli("tvla", *given, "--out", tmp_path / "1").json["verdict"] == "no-leak-detected"
    second = cli("tvla", *given, "--out", tmp_path / "2", "--order", 2).json
    assert second["verdict"] == "leak"
    assert named(second) == {f"tb.dut.{name}" for name in ("first_q", "second_q", "share0_o", "share1_o")}


@pytest.mark.parametrize(
    ("flag", "dump"), [("--trace", "v.vcd"), pytest.param("--trace-fst", "v.fst", marks=pytest.mark.long)]
)
def test_verilator_gives_the_plain_count_of_icarus(tmp_path, flag, dump):
    expected = count_naively(icarus(tmp_path, 1, "i.vcd", 30).read_text(), "tb.clk", "tb.dut")[1]
    quick = ["-MAKEFLAGS", "OPT_FAST=-O0 OPT_GLOBAL=-O0"]
    run("verilator", "--binary", flag, "-GTraces=30", *quick, "--top-module", "tb", *SOURCES, cwd=tmp_path)
    run(str(tmp_path / "obj_dir/Vtb"), f"+dump={dump}", cwd=tmp_path)
    with open_traces(tmp_path / dump, clock="TOP.tb.clk", scope="TOP.tb.dut") as traces:
        assert np.array_equal(traces.read()[0, :240], expected[:240])


def test_icarus_writes_the_same_traces_in_both_formats_across_blocks_and_gaps(tmp_path):
    (tmp_path / "pause.v").write_text(
        "module pause; always #130 $dumpflush; initial begin #1003 $dumpoff; #200 $dumpon; end endmodule"
    )
    run("iverilog", "-Ptb.Traces=30", "-o", "sim", *SOURCES, "pause.v", cwd=tmp_path)
    run("vvp", "sim", "+dump=a.vcd", cwd=tmp_path)
    run("vvp", "sim", "+dump=a.fst", "-fst", cwd=tmp_path)
    expected = count_naively((tmp_path / "a.vcd").read_text(), "tb.clk")[1]
    for name in ("a.vcd", "a.fst"):
        with open_traces(tmp_path / name, clock="tb.clk") as traces:
            assert np.array_equal(traces.read()[0], expected)
            assert "$dumpoff at time 1003" in traces.warnings[0]


@pytest.fixture
def made_up(tmp_path):
    """Of 20 noisy signals, s3 follows the class in cycle 1, and s7 in cycle 2. Classes come in turn."""
    random, classes = np.random.default_rng(0), np.arange(600) % 2
    toggles = random.integers(0, 3, (600, 4, 20))
    toggles[:, 1, 3] += 5 * classes
    toggles[:, 2, 7] += 4 * classes
    values = np.bitwise_xor.accumulate((1 << toggles.reshape(-1, 20)) - 1).tolist()
    names = [f"top.dut.s{number}" for number in range(20)]
    moments = {0: dict.fromkeys([*names, "top.go"], 0)}
    for cycle, row in enumerate(values):
        moments[10 * cycle + 10] = dict(zip(names, row, strict=True)) | {"top.go": int(cycle % 4 == 0)}
    (tmp_path / "a.vcd").write_text(vcd(dict.fromkeys(names, 8) | {"top.go": 1}, moments))
    np.save(tmp_path / "l.npy", classes)
    cut = ["--clock", "top.clk", "--trigger", "top.go", "--cycles", 4, "--labels", tmp_path / "l.npy"]
    return toggles, ["tvla", tmp_path / "a.vcd", *cut, "--out", tmp_path / "out", "--json"]


def test_each_cycle_of_a_leak_names_its_signal_with_welchs_t(cli, made_up):
    toggles, command = made_up
    (leak,) = cli(*command).json["leaks"]
    assert [(each["name"], each["cycle"]) for each in leak["signals"]] == [
        ("top.dut.s3", 1),
        ("top.dut.s7", 2),
    ]
    welch = stats.ttest_ind(toggles[::2, 1, 3], toggles[1::2, 1, 3], equal_var=False)
    assert leak["signals"][0]["t"] == pytest.approx(welch.statistic)


def test_memory_is_bounded_by_using_fewer_traces(cli, made_up, monkeypatch):
    monkeypatch.setattr(signals, "_MOST_ENTRIES", 4000)
    result = cli(*made_up[1]).json
    assert named(result) == {"top.dut.s3", "top.dut.s7"}
    assert result["leaks"][0]["attribution_traces"] == 75


def test_aligned_traces_name_no_signal_and_say_so(cli, made_up):
    result = cli(*made_up[1], "--align", "static").json
    assert "signals" not in result["leaks"][0]
    assert any("without --align" in warning for warning in result["warnings"])
