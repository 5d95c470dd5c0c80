"""`out_of_scope` and several alarms, in every check that a user's RTL gets."""

import pytest

DESIGN = """
module unmask (input clk, input [1:0] shares, output reg plain);
  always @(posedge clk) plain <= ^shares;
endmodule
module scoped (input clk, input [3:0] key, mask, input [1:0] shares, pair, input careless, key_bit, mask_bit,
               output reg [3:0] y0, y1, output plain, output reg copy, joined, kept, output fatal, ok);
  reg [3:0] twin0, twin1;
  reg [1:0] shares_q;
  wire masked = key_bit ^ mask_bit;
  wire joint = ^pair;
  always @(posedge clk) begin
    {y0, y1, twin0, twin1, shares_q} <= {{2{key ^ mask, mask}}, shares};
    {copy, joined, kept} <= {careless, joint, masked & mask_bit};
  end
  unmask u_bus (clk, shares_q, plain);
  assign fatal = y0 != twin0, ok = y1 == twin1;
endmodule
"""
PASS = "no-leak-detected"
MASKING = """
    dut.randomize("mask")
    dut.set(key=x["a"])
    dut.tick(2)
    dut.expect(dut["y0"] ^ dut["y1"], x["a"])
"""


@pytest.fixture
def scoped(gadget, tmp_path):
    (tmp_path / "scoped.v").write_text(DESIGN)
    return lambda body, *out, **keys: gadget(
        body, top="scoped", sources="scoped.v", secret={"a": 1}, out_of_scope=out, **keys
    )


def left_out(result):
    return [each["what"] for each in result["coverage"]["left_out"] if "out of scope" in each["why"]]


@pytest.mark.parametrize(
    "command",
    [
        ["probe"],
        ["probe", "--model", "values"],
        ["tvla", "--leakage", "nets"],
        ["tvla", "--leakage", "glitches"],
    ],
)
def test_a_plain_port_is_left_out_and_listed(scoped, run, command):
    assert run(command[0], scoped(MASKING), *command[1:], "--traces", 2048)["verdict"] == "leak"
    result = run(command[0], scoped(MASKING, "key"), *command[1:], "--traces", 2048)
    assert (result["verdict"], left_out(result)) == (PASS, ["key"])


@pytest.mark.parametrize(
    ("inputs", "port", "found"),
    [
        ('careless=x["a"]', "careless", "copy"),
        ('pair=join(x.shares("a", 2))', "pair", "joint"),
        ('key_bit=x["a"], mask_bit=x.mask(1)', "key_bit", "kept"),
    ],
)
def test_what_lies_behind_a_port_out_of_scope_is_still_probed(scoped, run, inputs, port, found):
    leaks = run("probe", scoped(f"dut.set({inputs})\ndut.tick(2)", port), "--traces", 2048)["leaks"]
    assert found in {name for leak in leaks for name in (leak["net"], leak["feeds"])}
    assert port not in {leak["net"].partition("[")[0] for leak in leaks}


@pytest.mark.parametrize("pattern", ["u_bus", "u_bus.*", "u_*", "*.plain"])
@pytest.mark.parametrize("command", ["probe", "tvla"])
def test_an_instance_is_left_out_but_not_what_drives_it(scoped, run, command, pattern):
    result = run(
        command, scoped('dut.set(shares=join(x.shares("a", 2)))\ndut.tick(3)', pattern), "--traces", 2048
    )
    assert (result["verdict"], left_out(result)) == (PASS, [pattern])
    (first, *_) = run(command, scoped('dut.set(shares=x["a"])\ndut.tick(3)', pattern), "--traces", 2048)[
        "leaks"
    ]
    assert "plain" not in str(first)


def test_a_stored_set_remembers_what_is_out_of_scope(scoped, cli, tmp_path, no_plots):
    target = scoped('dut.set(shares=join(x.shares("a", 2)))\ndut.tick(3)', "u_bus", "key")
    assert cli("capture", "--target", target, "--traces", 200, "--out", tmp_path / "set").status == 0
    assert left_out(cli("tvla", tmp_path / "set", "--out", tmp_path / "out", "--json").json) == [
        "u_bus",
        "key",
    ]


def test_a_name_that_the_design_lacks_is_refused(scoped, cli, tmp_path):
    cli("tvla", "--target", scoped(MASKING, "u_buss"), "--out", tmp_path / "out").assert_error(
        2, "did you mean u_bus"
    )


def test_any_of_several_alarms_detects_a_fault_and_none_strikes_out_of_scope(scoped, run, cli, tmp_path):
    def sweep(*out, alarm):
        options = ("--window", "1:2", "--injections", "all", "--model", "stuck1", "--site", "flip-flops")
        return run("faults sweep", scoped(MASKING, *out, alarm=alarm), *options)

    one, other, both = (sweep(alarm=each) for each in ("fatal", "!ok", ["fatal", "!ok"]))
    assert one["wrong"] + other["wrong"] > 0 == both["wrong"]
    assert both["detected"] == one["detected"] + other["detected"]
    spared = sweep("y*", "u_bus", alarm="fatal")
    assert (spared["wrong"], spared["injections"], left_out(spared)) == (
        0,
        both["injections"] - 9,
        ["y*", "u_bus"],
    )
    wrongly = cli(
        "faults", "sweep", "--target", scoped(MASKING, alarm=["fatal", "ok"]), "--out", tmp_path / "o"
    )
    wrongly.assert_error(3, "ok is raised even without a fault")


def test_an_evaluation_and_each_of_its_tests_list_what_is_out_of_scope(scoped, run):
    result = run(
        "evaluate", scoped(MASKING + '    dut.wait("ok")', "key", alarm=["fatal", "!ok"]), "--level", "quick"
    )
    ran = [test for test in result["tests"] if test["verdict"] != "not-run"]
    assert len(ran) > 2 and all(left_out(each) == ["key"] for each in (result, *ran))
