"""The probing test on gadgets whose verdicts the literature gives."""

import pytest

PASS, LEAK = "no-leak-detected", "leak"
FEW = ("--traces", 8192)


def shared(name, count, *others):
    ports = ", ".join(f'{name}_{each}=join(x.shares("{each}", {count}))' for each in "ab")
    return f"dut.set({ports}{''.join(f', {each}' for each in others)})\ndut.tick(2)"


BUS = 'for share in x.shares("a", 2):\n    dut.set(bus=share)\n    dut.tick()'
GADGETS = {
    "threshold": shared("ti", 3),
    "second-order": shared("two", 3, "two_r=x.mask(3)"),
    "trichina": shared("chain", 2, "chain_r=x.mask(1)"),
    "reused-mask": shared("reuse", 2, "reuse_r=x.mask(1)", "reuse_c=x.mask(2)"),
    "bus": BUS,
}


@pytest.mark.parametrize(
    ("name", "model", "order", "verdict"),
    [
        ("threshold", "glitches+transitions", 1, PASS),
        ("threshold", "glitches", 2, LEAK),
        ("second-order", "glitches", 2, PASS),
        ("second-order", "values", 2, PASS),
        ("trichina", "values", 1, PASS),
        ("trichina", "glitches", 1, LEAK),
        ("reused-mask", "values", 1, LEAK),
        ("bus", "glitches", 1, PASS),
        ("bus", "transitions", 1, LEAK),
        ("bus", "values", 2, LEAK),
    ],
)
def test_gadgets(gadget, run, name, model, order, verdict):
    result = run("probe", gadget(GADGETS[name]), "--model", model, "--order", order, *FEW)
    assert (result["verdict"], result["controls"]["masks_off"]["passed"]) == (verdict, True)


def test_the_examples_have_their_verdicts_and_a_leak_names_its_parts(examples, run):
    assert run("probe", examples / "masked_and.toml", *FEW)["verdict"] == PASS
    assert run("probe", examples / "masked_and.toml", "--order", 2, *FEW)["verdict"] == LEAK
    glitchy = examples / "glitchy_and.toml"
    assert (
        run("tvla", glitchy)["verdict"] == run("probe", glitchy, "--model", "values", *FEW)["verdict"] == PASS
    )
    leak = run("probe", glitchy, *FEW)["leaks"][0]
    assert (leak["cycle"], sorted(leak["registers"]), leak["lines"]) == (0, ["b0", "b1"], ["masked_and.v:22"])
    assert leak["feeds"].startswith("own0_q[") and leak["driver"]["line"] == 9


@pytest.mark.parametrize(("seen", "verdict"), [(39, PASS), (40, LEAK)])
def test_a_cone_of_40_bits_leaks_only_with_all_40_shares(gadget, run, seen, verdict):
    result = run("probe", gadget(f'dut.set(wide=join(x.shares("a", 40)[:{seen}]))\ndut.tick(2)'), *FEW)
    assert result["verdict"] == verdict
    assert [len(leak["bits"]) for leak in result["leaks"][:1]] == [40] * (verdict == LEAK)


@pytest.mark.parametrize(("masked", "verdict"), [(1, PASS), (0, LEAK)])
def test_a_product_in_a_large_cone_needs_a_mask_of_its_own(gadget, run, masked, verdict):
    """The register takes a0 b0 + a1 b1, whose own input shows both shares.

    So only its cycle after is tested.
    """
    body = shared("deep", 2, "deep_r=x.mask(1)", f"deep_go={masked}", "wide=x.random(40)")
    result = run("probe", gadget(body), "--model", "glitches", "--traces", 16384)
    later = [leak for leak in result["leaks"] if "product_q" in leak["registers"]]
    assert bool(later) == (verdict == LEAK)


def test_what_nothing_decides_is_no_pass(gadget, run):
    body = 'dut.set(tangle=join(x.shares("a", 64)))\ndut.tick(2)'
    result = run("probe", gadget(body), "--model", "glitches", *FEW)
    assert (result["verdict"], result["doubts"][0]["code"]) == ("inconclusive", "undecided")
    assert result["undecided"][0]["feeds"] == "tangle_q"


@pytest.mark.parametrize(
    ("public", "reveal", "verdict"), [([], 1, LEAK), (["result_q"], 1, PASS), (["result_q"], 0, LEAK)]
)
def test_only_what_a_public_register_really_takes_is_public(gadget, run, public, reveal, verdict):
    body = f"""
        dut.set(shown=join(x.shares("a", 2)), bus=x.shares("b", 2)[0], reveal={reveal})
        dut.tick(3)
    """
    result = run("probe", gadget(body, public_outputs=public), *FEW)
    assert ("leak" if result["leaks"] else PASS, result["public"]) == (verdict, public)


def test_a_window_without_the_secret_or_with_few_traces_is_no_pass(gadget, run):
    def codes(body, *options):
        return [doubt["code"] for doubt in run("probe", gadget(body), *options)["doubts"]]

    assert codes("dut.set(bus=x.mask(1))\ndut.tick()", *FEW) == ["no-secret"]
    unproved = 'dut.set(bus=x["a"] ^ x.mask(1) ^ x.mask(1) & x.mask(1))\ndut.tick()'
    assert codes(unproved, "--traces", 1) == ["few-traces"] and not codes(unproved, *FEW)
    assert not codes(GADGETS["threshold"], "--traces", 1)  # a proof needs none


def test_the_result_does_not_depend_on_the_workers_and_a_run_resumes(gadget, cli, tmp_path):
    command = ("probe", "--target", gadget(BUS + "\ndut.tick(2)"), *FEW, "--json", "--out")
    one, two = (cli(*command, tmp_path / str(n), "--workers", n) for n in (1, 2))
    again = cli(*command, tmp_path / "1")
    assert one.json == two.json == again.json and "Resuming" in again.err
    cli(*command, tmp_path / "1", "--model", "values").assert_error(2, "model was glitches+transitions")


def test_what_cannot_be_probed_is_refused(examples, cli, tmp_path):
    def probe(target, *more):
        return cli("probe", "--target", target, "--out", tmp_path, *more)

    probe("masked", "--model", "glitch").assert_error(2, "choose from glitches+transitions")
    probe("masked", "--order", 3).assert_error(2, "probing order")
    probe(examples.parent / "firmware/target.toml").assert_error(2, "has no netlist")
