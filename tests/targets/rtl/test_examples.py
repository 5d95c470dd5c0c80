"""The shipped examples give their stated verdicts, and every kind of test takes them."""

import re
from itertools import pairwise

import numpy as np

from slhlab.traces import open_traces


def test_the_template_passes_and_its_control_leaks(cli, tvla, tmp_path):
    made = cli("init", tmp_path / "mine", "--template", "rtl", "--json").json["target"]
    result = tvla(made, "--traces", 10_000).json
    assert (result["verdict"], result["warnings"], result["n_samples"]) == ("no-leak-detected", [], 50)
    assert result["simulated"] and result["controls"]["masks_off"]["passed"]
    assert "params" not in result["settings"]


def test_two_shares_leak_at_second_order(tvla, examples):
    for test in (["--order", 2], ["--masks", "off"], ["--masks", "off", "--bivariate", "0:4"]):
        assert tvla(examples / "target.toml", *test).json["verdict"] == "leak", test


def test_no_flip_flop_of_the_masked_design_leaks(tvla, examples):
    result = tvla(examples / "target.toml", "--flip-flops", "all", "--traces", 300).json
    assert result["verdict"] == "no-leak-detected" and result["controls"]["masks_off"]["passed"]
    assert result["flip_flops"]["n_tested"] == 4 * 1600 + 4 + 5 + 8


def test_the_careless_register_is_named(tvla, examples):
    (leak,) = tvla(examples / "careless.toml").json["leaks"]
    assert (leak["cycle"], leak["driver"]["file"]) == (1, "drive.py")
    assert "dut.wait" in (examples / "drive.py").read_text().splitlines()[leak["driver"]["line"] - 1]
    assert [each["name"] for each in leak["registers"]] == ["g_careless.bus_q"]
    found = tvla(examples / "careless.toml", "--flip-flops", "all", "--traces", 400).json["flip_flops"]
    assert [(each["name"], each["n_leaking"]) for each in found["registers"]] == [("g_careless.bus_q", 128)]


def test_a_register_that_is_declared_public_is_left_out_and_listed(tvla, examples):
    with (examples / "careless.toml").open("a") as file:
        file.write('public_outputs = ["*.bus_q"]\n')
    result = tvla(examples / "careless.toml").json
    assert result["verdict"] == "no-leak-detected" and "g_careless.bus_q" in result["warnings"][0]


def test_only_the_multiplier_takes_a_time_that_follows_its_secret(cli, examples, tmp_path):
    def timing(name):
        return cli("timing", "--target", examples / name, "--out", tmp_path / name, "--json").json

    assert timing("target.toml")["verdict"] == "no-leak-detected"
    (leak,) = timing("multiplier.toml")["leaks"]
    assert (
        "dut.wait" in (examples / leak["driver"]["file"]).read_text().splitlines()[leak["driver"]["line"] - 1]
    )
    assert [*leak["follows"]] == ["the secret"]


def test_a_run_is_extended_to_the_same_bits_unless_a_source_changed(cli, examples, tmp_path, no_plots):
    def run(name, traces, workers=1):
        options = ("--traces", traces, "--workers", workers, "--out", tmp_path / name)
        return cli("tvla", "--target", examples / "target.toml", *options)

    run("whole", 700, 2), run("parts", 130)
    assert "Resuming" in run("parts", 700).err
    assert np.array_equal(*(np.load(tmp_path / name / "t.npy") for name in ("whole", "parts")))
    with (examples / "drive.py").open("a") as file:
        file.write("    dut.set(start_i=0)\n")
    run("parts", 800).assert_error(2, "driver_sha256")


def test_a_stored_set_is_attributed_only_with_its_target_file(cli, examples, tmp_path, no_plots):
    target, stored = examples / "careless.toml", tmp_path / "set.zarr"
    assert cli("capture", "--target", target, "--traces", 600, "--out", stored).status == 0
    (named,) = cli("tvla", stored, "--target", target, "--out", tmp_path / "a", "--json").json["leaks"]
    (bare,) = cli("tvla", stored, "--out", tmp_path / "b", "--json").json["leaks"]
    assert named["registers"][0]["name"] == "g_careless.bus_q" and "registers" not in bare


def test_traces_are_the_toggles_of_a_model_and_of_the_waveform(cli, examples, tmp_path):
    stored, waveform = tmp_path / "set.zarr", tmp_path / "one.vcd"
    options = ("--traces", 300, "--fixed-key", "0105", "--waveform", waveform, "--waveform-trace", 3)
    assert cli("capture", "--target", examples / "multiplier.toml", *options, "--out", stored).status == 0
    with open_traces(stored) as traces:
        samples, operands = traces.read(), [traces.field(name) for name in "ab"]
    for trace, a, b in zip(samples, *operands, strict=True):
        states = [(0, 0, 0), (int.from_bytes(a), int.from_bytes(b), 0)]
        while len(states) < 18:
            left, addend, product = states[-1]
            states.append((left >> 1, addend << 1, product + addend * (left & 1)) if left else states[-1])
        assert trace.tolist() == toggles(states)

    text = waveform.read_text()
    codes = [re.search(rf"\$var \w+ +\d+ (\S+) {name} ", text)[1] for name in ("left", "addend", "product")]
    now, states = {}, []
    for moment in text.split("\n#")[1:]:
        now |= {code: int(bits, 2) for bits, code in re.findall(r"^b(\d+) (\S+)", moment, re.M)}
        states.append([now[code] for code in codes])
    shown = toggles([states[0], *states[1::2]])
    assert shown == samples[3, : len(shown)].tolist() and not samples[3, len(shown) :].any()


def toggles(states):
    return [sum((old ^ new).bit_count() for old, new in zip(*pair, strict=True)) for pair in pairwise(states)]
