"""Whole signatures by a user's signer, with and without faults."""

import csv

import pytest

from slhlab import slhdsa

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
    cli("keygen", "--params", "shake-128f", "--target", target, *files).assert_error(
        2, "a target file only signs"
    )
    sweep = ("faults", "sweep", "--target", target, "--out", tmp_path / "out")
    cli(*sweep, "--level", "boot").assert_error(2, "takes no target file")
    cli(*sweep, "--level", "rtl", "--params", "shake-128f").assert_error(2, "leave --params out")
    cli(*sweep, "--level", "rtl", "--countermeasure", "dual").assert_error(2, "put yours in your sources")


@pytest.mark.parametrize("guarded", [False, True])
def test_a_sweep_grades_the_users_own_countermeasure(signer, cli, tmp_path, guarded):
    """The window lies in layer 0, where most skips make the key above sign another root."""
    if guarded:
        signer.edit(
            "adapter.c",
            "return sign(sig, message, length, &key, opt_rand);",
            """static uint8_t first[2048], second[2048];
            size_t size = sign(first, message, length, &key, opt_rand);
            sign(second, message, length, &key, opt_rand);
            return memcmp(first, second, size) ? 0 : (memcpy(sig, first, size), size);""",
        )
    options = (
        "--level",
        "rtl",
        "--model",
        "skip",
        "--window",
        "5000000:25000000",
        "--injections",
        3,
        "--out",
        tmp_path / "out",
    )
    outcome = cli("faults", "sweep", "--target", signer.target(tiny=True), *options, "--workers", 1)
    assert "under Verilator" in outcome.err
    with (tmp_path / "out/injections.csv").open() as file:
        rows = list(csv.DictReader(file))
    outcomes = {row["outcome"].split("-")[0] for row in rows}
    assert ("detected" in outcomes, "exploitable" in outcomes) == (guarded, not guarded)
