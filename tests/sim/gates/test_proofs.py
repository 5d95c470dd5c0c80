"""What the algebra proves, what it refuses to assume, and how a result tells proved from tested."""

import pytest

PASS, LEAK, DOUBT = "no-leak-detected", "leak", "inconclusive"
FEW = ("--traces", 8192, "--workers", 1)
LANES = {"a": 12, "b": 12}
MULTIPLY = 'dut.set(lane_a=join(x.shares("a", 3)), lane_b=join(x.shares("b", 3)))\ndut.tick(4)'


@pytest.mark.parametrize(
    ("masks", "verdict", "method"),
    [
        ('dut.randomize("lane_r")', PASS, None),
        ("dut.set(lane_r=x.mask(24))", PASS, None),
        ("dut.set(lane_r=0)", LEAK, "cut"),
        ("dut.set(lane_r=x.mask(24) & x.mask(24) & x.mask(24))", LEAK, "subset"),
    ],
)
def test_a_wide_gate_is_safe_only_behind_a_uniform_sharing(gadget, run, masks, verdict, method):
    body = f"{masks}\ndut.tick()\n{MULTIPLY}"
    result = run("probe", gadget(body, secret=LANES), "--model", "glitches", "--workers", 1)
    assert result["verdict"] == verdict
    if verdict == PASS:
        assert (result["n_proved"], result["n_tested"]) == (result["n_probes"], 0)
    else:
        assert {(leak["feeds"], *leak["registers"]) for leak in result["leaks"]} == {("lanes_y", "later_q")}
        assert result["leaks"][0]["method"] == method


@pytest.mark.parametrize(
    ("declared", "halved", "verdict"), [([], 0, DOUBT), (["stream_*"], 0, PASS), (["stream_q"], 1, DOUBT)]
)
def test_a_generator_counts_only_if_it_is_declared_and_not_plainly_broken(
    gadget, run, declared, halved, verdict
):
    body = f"dut.set(seed=x.mask(64), seeding=1, own_masks=1, halved={halved})\ndut.tick()\n"
    body += f"dut.set(seeding=0)\ndut.tick(3)\n{MULTIPLY}"
    result = run("probe", gadget(body, secret=LANES, ideal_generator=declared), "--model", "glitches", *FEW)
    assert result["verdict"] == verdict
    assert result["ideal_generator"] == ["stream_q"] * len(declared)
    assert any("stream_q" in each for each in result["assumptions"]) == bool(declared)
    counts = [result[f"n_{kind}"] for kind in ("proved", "tested", "leaking", "undecided")]
    assert sum(counts) == result["n_probes"]


def test_a_generator_that_is_not_there_is_refused(gadget, cli, tmp_path):
    target = gadget(MULTIPLY, secret=LANES, ideal_generator="steam_q")
    cli("probe", "--target", target, "--out", tmp_path / "out").assert_error(2, "stream_q")


def test_a_register_that_holds_the_secret_cannot_be_declared_a_generator(gadget, run):
    body = "dut.set(lane_r=0)\n" + MULTIPLY
    assert run("probe", gadget(body, secret=LANES, ideal_generator="and_q"), *FEW)["verdict"] == LEAK


@pytest.mark.parametrize(("collapsing", "verdict"), [(0, PASS), (1, LEAK)])
def test_a_sharing_stays_uniform_only_through_a_permutation(gadget, run, collapsing, verdict):
    body = f'dut.set(turn_a=join(x.shares("a", 3)), collapsing={collapsing})\ndut.tick()\n'
    body += f"dut.set(turn_a=0, turning=1)\ndut.tick({4 if collapsing else 300})"
    result = run("probe", gadget(body, secret=LANES), "--model", "glitches", *FEW)
    assert (result["verdict"], result["n_proved"] == result["n_probes"]) == (verdict, not collapsing)


def test_the_algebra_finds_a_bias_that_is_too_small_for_the_traces(gadget, run):
    body = 'dut.set(rare_a=join(x.shares("a", 2)), rare_r=x.mask(13))\ndut.tick(2)'
    (leak, *_) = run("probe", gadget(body), *FEW)["leaks"]
    assert (leak["method"], leak["feeds"]) == ("exact", "rare_y")


def test_a_wait_that_follows_a_mask_ends_the_proof(gadget, run):
    body = 'dut.set(bus=x.mask(1))\ndut.tick()\ndut.set(bus=1)\ndut.wait("bus_q", room=2)\n'
    body += 'dut.set(wide=join(x.shares("a", 41)[:40]))\ndut.tick(2)'
    result = run("probe", gadget(body), *FEW)
    assert result["verdict"] == DOUBT and "the length of a wait" in result["doubts"][0]["seen"]
