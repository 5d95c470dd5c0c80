"""Faults on gates. first_q has a copy that raises the alarm, and out_q has none."""

import csv

import pytest

BODY = """
    dut.set(word=x["a"] | 1)
    dut.tick(2)
    dut.expect(dut["word_y"], x["a"] | 1)
"""
SWEEP = ("faults", "sweep", "--level", "gate")


@pytest.fixture
def target(gadget):
    return gadget(
        BODY + "    dut.tick()\n    dut.expect(dut['word_y'], x['a'] | 1)", secret={"a": 8}, alarm="!alarm_n"
    )


def test_each_register_gets_the_grade_that_its_place_gives_it(target, cli, tmp_path):
    sites = ("--site", "first_q", "--site", "out_q*", "--site", "bus_q", "--model", "flip,stuck1")
    result = cli(
        *SWEEP, "--target", target, *sites, "--injections", "all", "--out", tmp_path / "out", "--json"
    ).json
    assert (result["verdict"], result["injections"]) == ("wrong", 17 * 3 * 2)
    with (tmp_path / "out/injections.csv").open() as file:
        rows = list(csv.DictReader(file))
    grade = {row["fault"]: row["outcome"] for row in rows}
    assert grade["flip:cycle=1,net=first_q[3]"] == "detected"
    assert grade["flip:cycle=1,net=out_q[3]"] == "harmless"  # it is written again before it is read
    assert grade["stuck1:cycle=1,net=out_q[0]"] == grade["stuck1:cycle=0,net=bus_q"] == "harmless"
    assert {row["site"] for row in rows if row["outcome"] == "wrong"} == {"out_q"}
    row = next(row for row in rows if row["outcome"] == "wrong")
    replayed = cli("faults", "inject", tmp_path / "out", "--row", row["row"], "--json").json
    assert replayed["matches_row"] and replayed["outcome"] == "wrong"


def test_a_fault_among_512_does_what_it_does_alone(examples, cli, tmp_path):
    target = examples / "multiplier.toml"
    options = ("--model", "flip,stuck0,stuck1", "--injections", 600, "--out", tmp_path, "--json")
    result = cli(*SWEEP, "--target", target, *options).json
    assert result["wrong"] and result["harmless"] and "no `alarm`" in result["warnings"][0]
    with (tmp_path / "injections.csv").open() as file:
        for row in list(csv.DictReader(file))[::40]:
            alone = cli(
                "faults", "inject", "--level", "gate", "--target", target, "--fault", row["fault"], "--json"
            )
            assert alone.json["outcome"] == row["outcome"]


def test_a_sweep_that_could_not_grade_is_refused(gadget, cli, tmp_path):
    def sweep(target, *more):
        return cli(*SWEEP, "--target", target, "--out", tmp_path / "out", *more)

    sweep(gadget("dut.tick()")).assert_error(2, "has no dut.expect")
    sweep(gadget(BODY, alarm="alarm_n")).assert_error(3, "raised even without a fault")
    sweep(gadget(BODY, alarm="alarm")).assert_error(2, "did you mean alarm_n?")
    sweep(gadget(BODY), "--site", "frist_q[0]").assert_error(2, "did you mean first_q[0]?")


def test_findings_name_the_register_and_its_line_and_pairs_reach_the_comparison(target, run):
    def line_of(finding):
        return (target.parent / finding["rtl"]["file"]).read_text().split("\n")[finding["rtl"]["line"] - 1]

    single = run("faults sweep", target, "--site", "first_q", "--site", "copy_q", "--injections", "all")
    assert single["verdict"] == "none-found"
    pairs = run(
        "faults sweep",
        target,
        "--after",
        "flip:cycle=1,net=first_q[3]",
        "--site",
        "copy_q",
        "--injections",
        "all",
    )
    (found,) = pairs["findings"]
    assert found["faults"] == ["flip:cycle=1,net=first_q[3]", "flip:cycle=1,net=copy_q[3]"]
    assert found["rtl"]["register"] == "copy_q" and "{first_q, copy_q, out_q} <=" in line_of(found)
    chosen = run("faults sweep", target, "--after", "auto", "--injections", 100)
    assert any("assign alarm_n" in line_of(each) for each in chosen["findings"])


def test_an_array_has_the_line_of_its_declaration_and_one_files_nettype_is_not_anothers(
    gadget, run, tmp_path
):
    (tmp_path / "a.v").write_text(
        "module a (input clk, input [1:0] d, output y);  // its rows [0:3]\n  reg rows [0:3];\n"
        "  always @(posedge clk) rows[d] <= 1;\n  assign type = rows[d];\n  assign y = type;\nendmodule\n"
    )
    (tmp_path / "b.v").write_text("`default_nettype none\nmodule b; endmodule\n")
    target = gadget("dut.tick(2)\ndut.expect(dut['y'], 1)", top="a", sources=["a.v", "b.v"])
    result = run("faults sweep", target, "--site", "rows*", "--model", "stuck0", "--injections", "all")
    assert [each["rtl"] for each in result["findings"]] == [{"register": "rows[*]", "file": "a.v", "line": 2}]
