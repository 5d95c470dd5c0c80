"""Whole signatures by a user's signer, with and without faults."""

import csv

import pytest

from slhlab import slhdsa
from slhlab.faults import make_sources

TINY = "shake:n=16,h=2,d=2,a=2,k=2"


@pytest.fixture
def sign(cli, tmp_path):
    (tmp_path / "message").write_bytes(b"an image")

    def run(target, *more, params=TINY):
        key = slhdsa.keygen(params)
        (tmp_path / "key").write_bytes(key.to_bytes())
        files = ("--key", tmp_path / "key", "--in", tmp_path / "message", "--sig", tmp_path / "sig")
        return key, cli("sign", *files, "--params", params, "--target", target, "--json", *more)

    return run


def test_its_signature_is_the_hosts(signer, sign, tmp_path):
    key, outcome = sign(signer.target(tiny=True), "--deterministic", "--context", "mine")
    assert (outcome.json["target"], outcome.json["simulated"]) == ("mine", True)
    expected = slhdsa.sign(key, b"an image", context=b"mine", deterministic=True)
    assert (tmp_path / "sig").read_bytes() == expected


def test_a_signature_that_goes_wrong_late_is_not_written(signer, sign, tmp_path):
    signer.edit("signer.c", "checksum << 4", "checksum << 3")
    sign(signer.target(tiny=True))[1].assert_error(3, "in the hypertree")
    assert not (tmp_path / "sig").exists()


def test_what_a_target_file_cannot_do_is_refused(signer, sign, cli, tmp_path):
    target = signer.target(tiny=True)
    sign(target, params="shake-128f")[1].assert_error(2, "not for shake-128f")
    sign(target, "--countermeasure", "verify")[1].assert_error(2, "put yours in your sources")
    files = ("--key", tmp_path / "new.pem", "--pub", tmp_path / "new-pub.pem")
    cli("keygen", "--params", "shake-128f", "--target", target, *files).assert_error(2, "makes no keys")
    sweep = ("faults", "sweep", "--target", target, "--out", tmp_path / "out")
    cli(*sweep, "--level", "boot").assert_error(2, "unknown level")
    cli(*sweep, "--level", "rtl", "--params", "shake-128f").assert_error(2, "is built for")
    cli(*sweep, "--level", "rtl", "--countermeasure", "dual").assert_error(2, "put yours in your sources")


def sign_twice(signer):
    signer.edit(
        "adapter.c",
        "return sign(sig, message, length, &key, opt_rand);",
        """static uint8_t first[2048], second[2048];
        size_t size = sign(first, message, length, &key, opt_rand);
        sign(second, message, length, &key, opt_rand);
        volatile uint8_t differ = 0;
        for (size_t i = 0; i < size; i++) differ |= first[i] ^ second[i];
        __asm__ goto("bnez %0, %l1" : : "r"(differ) : : withhold);
        return memcpy(sig, first, size), size;
        withhold: return 0;""",
    )


@pytest.mark.long
def test_skipping_the_branch_after_signing_twice_is_exploitable_and_no_hang(signer, cli, tmp_path):
    """After the first fault a run releases nothing, so it ends long before one that does."""
    sign_twice(signer)
    flags = ["-DHEIGHT=1", "-DLAYERS=1", "-DFORS_HEIGHT=1", "-DFORS_TREES=33"]
    target = signer.target(params="shake:n=16,h=1,d=1,a=1,k=33", cflags=flags)
    with make_sources("rtl", ["none"], target=target)[0].open() as injector:
        skips = (f"skip:cycle={cycle}" for cycle in range(150_000, 150_020))
        first = next(
            each for each in skips if injector.inject_text([each]).injection.grade.outcome == "detected"
        )
    with make_sources("rtl", ["none"], target=target, after=first)[0].open() as injector:
        end = injector.injector.cycles.stop
    options = ("--model", "skip", "--after", first, "--window", f"{end - 100}:{end}", "--injections", "all")
    result = cli(
        "faults",
        "sweep",
        "--level",
        "rtl",
        "--target",
        target,
        *options,
        "--workers",
        1,
        "--out",
        tmp_path / "out",
        "--json",
    ).json
    assert (result["verdict"], result["hang"]) == ("exploitable", 0)
    with (tmp_path / "out/injections.csv").open() as file:
        row = next(each["row"] for each in csv.DictReader(file) if each["exploitable"] == "1")
    assert cli("faults", "inject", tmp_path / "out", "--row", row, "--json").json["matches_row"]


@pytest.mark.long
@pytest.mark.parametrize("guarded", [False, True])
def test_a_sweep_grades_the_users_own_countermeasure(signer, cli, tmp_path, guarded):
    """The window lies in layer 0, where most skips make the key above sign another root."""
    if guarded:
        sign_twice(signer)
    options = ("--level", "rtl", "--model", "skip", "--window", "5000000:25000000", "--injections", 3)
    outcome = cli(
        "faults",
        "sweep",
        "--target",
        signer.target(tiny=True),
        *options,
        "--workers",
        1,
        "--out",
        tmp_path / "out",
    )
    assert "under Verilator" in outcome.err
    with (tmp_path / "out/injections.csv").open() as file:
        rows = list(csv.DictReader(file))
    outcomes = {row["outcome"].split("-")[0] for row in rows}
    assert ("detected" in outcomes, "exploitable" in outcomes) == (guarded, not guarded)
