"""Faults in single instructions. What a sweep infers is compared with running each fault to the end."""

import json
import shlex
from collections import Counter

import pytest
from targets.firmware.conftest import TINY, Signer

from slhlab.evaluate.faults import SweepCheck
from slhlab.faults import make_sources
from slhlab.runner.workers import Execution
from slhlab.targets.instructions.injector import InstructionInjector

MICRO = {
    "params": "shake:n=16,h=1,d=1,a=1,k=1",
    "cflags": ["-DHEIGHT=1", "-DLAYERS=1", "-DFORS_HEIGHT=1", "-DFORS_TREES=1"],
}


@pytest.fixture
def signer(tmp_path):
    return Signer(tmp_path / "my signer")


def guarded(signer, source, *flags, size=TINY, **keys):
    sources = [f"guarded/{source}.c", "guarded/root.c", "keccak.c"]
    keys = {"core": "cortex-m4", "accepts": 0x739 if source == "hardened" else 1} | keys
    return signer.target(**size | {"sources": sources, "cflags": [*size["cflags"], *flags]} | keys)


def rom(signer, **keys):
    peripherals = {"sources": "rom/sha256_unit.c", "address": 0x4000_0000}
    table = ", ".join(f"{key} = {json.dumps(value)}" for key, value in peripherals.items())
    size = MICRO | {"params": MICRO["params"].replace("shake", "sha2")}
    path = signer.target(**size, core="rv32", sources="rom/verifier.c", accepts=0x739, **keys)
    path.write_text(f"{path.read_text()}\nperipherals = [{{ {table} }}]")
    return path


@pytest.fixture
def sweep(cli, tmp_path):
    def run(target, *more, out="out"):
        return cli(
            "faults", "sweep", "--target", target, *more, "--workers", 1, "--out", tmp_path / out, "--json"
        )

    return run


def replayed(cli, finding):
    return cli(*shlex.split(finding["command"])[1:], "--json").json


def by_line(rows):
    return sum(
        (Counter({(line, outcome, secret): count}) for line, outcome, secret, count in rows), Counter()
    )


def swept_and_run(target, window, tmp_path, plain=False, **settings):
    """The outcomes of all skips in a window by line: as the sweep has them, and with each run to the end."""
    (source,) = make_sources(
        None, ["none"], target=target, exhaustive=True, window=f"{window.start}:{window.stop}", **settings
    )
    (counts,) = SweepCheck([source]).run(tmp_path / f"{window.start}", Execution(workers=1)).counts
    swept = by_line((kind.firmware, kind.outcome, kind.secret, entry.count) for kind, entry in counts.tally)
    offers = (
        ["offer=message,", "offer=chain,", "offer=checksum,"]
        if settings.get("operation") == "verify"
        else [""]
    )
    with source.open() as grading:
        run = (lambda text: grading.injector.inject_text([text])) if plain else grading.injector.repeat
        each = [grading.graded(run(f"skip:{offer}at={at}")).injection for offer in offers for at in window]
    return swept, by_line((one.firmware, one.grade.outcome, one.grade.secret, 1) for one in each), counts


@pytest.mark.long
def test_a_sweep_of_a_verifier_with_a_peripheral_agrees_with_running_each_fault(signer, tmp_path):
    swept, run, counts = swept_and_run(rom(signer), range(4000, 5500), tmp_path, operation="verify")
    assert swept == run
    assert sum(entry.inferred for _, entry in counts.tally) > 1000


def test_a_sweep_of_a_signer_agrees_with_running_each_fault(signer, tmp_path):
    target = signer.target(**MICRO, core="cortex-m4")
    swept, run, _ = swept_and_run(target, range(56_000, 56_200), tmp_path)
    assert swept == run and len({outcome for _, outcome, _ in run}) >= 3


def test_a_wrong_digest_of_a_toy_set_is_not_taken_for_any_other(signer, tmp_path):
    swept, run, _ = swept_and_run(signer.target(**MICRO, core="cortex-m4"), range(25_000, 25_060), tmp_path)
    assert swept == run and len({outcome for _, outcome, _ in run}) >= 2


@pytest.mark.long
@pytest.mark.parametrize("core", ["cortex-m0", "cortex-m4", "rv32"])
@pytest.mark.parametrize("start", [0, 37_000, 2_000_000, 25_000_000])
def test_longer_sweeps_agree_with_running_each_fault(signer, tmp_path, core, start):
    swept, run, _ = swept_and_run(signer.target(tiny=True, core=core), range(start, start + 30_000), tmp_path)
    assert (swept - run).total() <= run.total() / 1000


def test_the_stated_time_follows_the_operation_and_the_window(signer):
    def seconds(**settings):
        return SweepCheck(make_sources(None, ["none"], target=target, **settings)).plan().seconds

    target = guarded(signer, "hardened", size={"params": "shake-128f", "cflags": []})
    assert seconds() < seconds(after="auto") < 600 < 3600 < seconds(exhaustive=True)
    assert seconds(exhaustive=True, window="1000:2000") < 1.1 * seconds()
    assert seconds(exhaustive=True, operation="verify") < seconds(exhaustive=True) / 4


def test_records_and_native_keccak_change_no_outcome(signer, tmp_path):
    target = signer.target(**MICRO, core="rv32")
    swept, run, _ = swept_and_run(target, range(74_000, 74_015), tmp_path, plain=True)
    assert swept == run


def test_the_one_round_fault_is_found_unaided_and_replays(signer, sweep, cli, tmp_path):
    result = sweep(signer.target(**MICRO, core="cortex-m4"), "--window", "37000:60000").json
    worst, counts = result["findings"][0], result["coverage"]
    assert (result["verdict"], worst["outcome"], worst["firmware"]["file"]) == (
        "exploitable",
        "seed-recovered",
        "keccak.c",
    )
    assert (
        "round < 24" in (signer.folder / "keccak.c").read_text().splitlines()[worst["firmware"]["line"] - 1]
    )
    assert replayed(cli, worst)["outcome"] == "seed-recovered"
    assert counts["faults"] == sum(counts[name] for name in ("executed", "inferred", "undecided", "untried"))
    assert "round &lt; 24" in (tmp_path / "out/report.html").read_text()


@pytest.mark.parametrize("size", [MICRO, pytest.param(TINY, marks=pytest.mark.long)])
def test_a_plain_second_pass_falls_to_a_pair_and_the_hardened_one_does_not(signer, sweep, cli, size):
    options = ("--after", "auto", *(("--window", "decision") if size is MICRO else ()))
    result = sweep(guarded(signer, "plain", "-DTWICE", size=size), *options, out="plain").json
    through = [each for each in result["findings"] if each["gets_through"] and len(each["faults"]) == 2]
    lines = (signer.folder / "guarded/plain.c").read_text().splitlines()
    assert any(
        "memcmp(draft" in lines[each["firmware"]["line"] - 1]
        for each in through
        if "plain" in each["firmware"]["file"]
    )
    assert replayed(cli, through[0])["outcome"] == through[0]["outcome"]
    result = sweep(guarded(signer, "hardened", size=size), *options).json
    assert result["verdict"] == "none-found" and "pairs of skips tried" in result["withstands"]


def test_a_verifier_falls_to_one_skip_unless_it_is_hardened(signer, sweep, cli):
    result = sweep(
        guarded(signer, "plain", size=MICRO),
        "--operation",
        "verify",
        "--window",
        "function:memcmp",
        out="plain",
    ).json
    assert (result["verdict"], result["findings"][0]["outcome"]) == ("exploitable", "accepted")
    assert result["findings"][0]["firmware"]["function"] == "slhlab_verify"  # which has called the library
    assert replayed(cli, result["findings"][0])["outcome"] == "accepted"
    options = ("--operation", "verify", "--window", "function:difference", "--injections", "all")
    result = sweep(guarded(signer, "hardened", size=MICRO), *options).json
    assert (result["verdict"], result["coverage"]["untried"]) == ("none-found", 0)
    assert (
        result["withstands"] == "The verifier withstands every single skip in the window function:difference."
    )


@pytest.mark.long
def test_the_shaped_signatures_get_past_a_plain_verifier_and_none_past_the_hardened_one(signer, sweep):
    accepted = [
        each for each in sweep(rom(signer), out="rom").json["findings"] if each["outcome"] == "accepted"
    ]
    assert {each["faults"][0].split(",")[0] for each in accepted} >= {
        "skip:offer=message",
        "skip:offer=chain",
    }
    options = ("--operation", "verify", "--after", "auto", "--injections", "all")
    assert sweep(guarded(signer, "hardened", size=MICRO), *options).json["verdict"] == "none-found"


@pytest.mark.long
@pytest.mark.parametrize("countermeasure", ["recompute", "shuffled"])
@pytest.mark.parametrize("operation", ["sign", "keygen"])
def test_our_own_redundant_firmware_withstands_the_default_sweep(sweep, countermeasure, operation):
    options = ("--level", "instruction", "--params", TINY["params"], "--countermeasure", countermeasure)
    assert sweep("cpu", *options, "--operation", operation, "--after", "auto").json["verdict"] == "none-found"


def test_firmware_on_the_soc_takes_skips_in_its_own_program(signer, sweep, cli):
    result = sweep(signer.target(**MICRO), "--window", "100000:100050").json
    assert (result["settings"]["level"], result["verdict"]) == ("instruction", "exploitable")
    assert replayed(cli, result["findings"][0])["outcome"] == result["findings"][0]["outcome"]


@pytest.mark.parametrize("core", ["rv32", "soc"])
def test_faults_in_the_key_load_show_in_the_signature_after_it(signer, sweep, cli, core):
    result = sweep(signer.target(**MICRO, core=core), "--operation", "load", "--injections", "all").json
    counts = result["coverage"]
    assert counts["executed"] + counts["inferred"] == counts["faults"] < 3000
    changed = [each for each in result["findings"] if each["outcome"] == "invalid"]
    assert "slhlab_load_key" in [each["firmware"]["function"] for each in changed]
    assert replayed(cli, changed[0])["outcome"] == "invalid"


def test_a_skip_in_our_key_load_leaves_the_key_in_the_mailbox_unless_it_is_guarded(sweep):
    options = (
        "--level",
        "instruction",
        "--params",
        MICRO["params"],
        "--operation",
        "load",
        "--injections",
        "all",
    )
    result = sweep("cpu", *options, "--countermeasure", "verify", out="unsealed").json
    assert result["coverage"]["untried"] == 0 and not result["doubts"]
    result = sweep("cpu", *options, out="plain").json
    assert (result["verdict"], result["findings"][0]["outcome"]) == ("exploitable", "seed-recovered")
    assert sweep("cpu", *options, "--countermeasure", "recompute").json["verdict"] == "none-found"


def test_a_skip_in_key_generation_leaves_a_weak_seed(signer, sweep):
    keygen = """void slhlab_keygen(uint8_t *sk, const uint8_t *seed) {
        memcpy(sk + N, seed + N, 2 * N), memcpy(sk, seed, N);
        place top = {(secret_key *)sk, 0, LAYERS - 1, 0};
        node(sk + 3 * N, &top, wots_leaf, TREE, TREE_HEIGHT, 0); }
        size_t sign("""
    signer.edit("signer.c", "size_t sign(", keygen)
    result = sweep(signer.target(**MICRO, core="rv32"), "--operation", "keygen", "--window", "0:400").json
    assert {(each["outcome"], each["secret"]) for each in result["findings"]} >= {
        ("valid", "a weak SK.seed"),
        ("invalid", None),
    }


@pytest.mark.parametrize(
    ("model", "example"),
    [
        ("skip3", "count=3"),
        ("flip", "bit="),
        ("zero", "register="),
        ("opcode", "bit="),
        ("Mine.py", "flip=0x3"),
    ],
)
def test_each_model_gives_faults_that_replay(signer, sweep, cli, monkeypatch, model, example):
    monkeypatch.chdir(signer.folder)
    (signer.folder / "Mine.py").write_text(
        'def faults(each):\n    return [{"register": name, "flip": 3} for name in each.reads]'
    )
    options = ("--model", model, "--window", "2000000:2000012", "--injections", "all")
    result = sweep(signer.target(**MICRO, core="cortex-m4"), *options).json
    assert result["injections"] == result["coverage"]["faults"] >= 12
    assert example in (finding := result["findings"][0])["faults"][0]
    assert replayed(cli, finding)["outcome"] == finding["outcome"]


def test_random_faults_have_rows_that_replay(signer, sweep, cli, tmp_path):
    result = sweep(signer.target(**MICRO, core="cortex-m4"), "--injections", 20, "--model", "skip,zero").json
    assert (result["injections"], result["coverage"]["inferred"]) == (20, 0)
    assert cli("faults", "inject", tmp_path / "out", "--row", 7, "--json").json["matches_row"]


def test_workers_and_an_interrupt_change_no_result(signer, tmp_path, monkeypatch):
    sources = make_sources(
        None,
        ["none"],
        target=signer.target(**MICRO, core="cortex-m4"),
        window="2000000:2330000",
        exhaustive=True,
    )
    whole, real = SweepCheck(sources).run(tmp_path / "whole", Execution(workers=2)), InstructionInjector.sweep

    def interrupted(injector, numbers, advance):
        if numbers.start:
            raise KeyboardInterrupt
        return real(injector, numbers, advance)

    monkeypatch.setattr(InstructionInjector, "sweep", interrupted)
    with pytest.raises(KeyboardInterrupt):
        SweepCheck(sources).run(tmp_path / "resumed", Execution(workers=1))
    monkeypatch.setattr(InstructionInjector, "sweep", lambda *each: real(*each) if each[1].start else 1 / 0)
    resumed = SweepCheck(sources).run(tmp_path / "resumed", Execution(workers=1))
    assert resumed.as_keys() == whole.as_keys() and whole.totals["injections"] == 330_000


def test_one_wrong_inference_makes_the_verdict_inconclusive(signer, sweep, monkeypatch):
    real = InstructionInjector.repeat
    monkeypatch.setattr(
        InstructionInjector, "repeat", lambda *each: real(*each)._replace(ending="hang", output=None)
    )
    result = sweep(signer.target(**MICRO, core="cortex-m4"), "--window", "2000000:2000050").json
    assert (result["verdict"], [doubt["code"] for doubt in result["doubts"]]) == (
        "inconclusive",
        ["wrong-inference"],
    )


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (("--operation", "verify"), "does not define `int slhlab_verify("),
        (("--window", "function:put"), "Compilers inline"),
        (("--window", "90000000:90000001"), "holds none of the"),
        (("--window", "decision"), "needs after"),
        (("--site", "u_cpu.*"), "takes no sites"),
        (("--after", "flip:at=5,register=x9,bit=1"), "choose from r0"),
        (("--after", "skip:cycle=5"), "cycles belong to --level rtl"),
        (("--model", "stuck0"), "choose from flip, zero, skip"),
    ],
)
def test_a_mistake_is_named(signer, sweep, options, cause):
    sweep(signer.target(**MICRO, core="cortex-m4"), *options).assert_error(2, cause)
