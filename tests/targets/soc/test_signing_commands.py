"""keygen, sign, verify and doctor, and how they fail."""

import os
from pathlib import Path

import pytest
from targets.soc.sim_support import altered

from slhlab.sim.cache import cached
from slhlab.targets.templates import copy_sources

SMALL = "shake:n=16,h=2,d=2,a=2,k=2"
SIGN = ("sign", "--key", "sk.pem", "--in", "message", "--sig", "sig")
VERIFY = ("verify", "--pub", "pk.pem", "--in", "message", "--sig", "sig")


@pytest.fixture(autouse=True)
def files(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("message").write_bytes(b"an image")
    assert cli("keygen", "--params", SMALL, "--key", "sk.pem", "--pub", "pk.pem").status == 0
    assert cli(*SIGN).status == 0


@pytest.mark.parametrize("target", ["accel", "masked"])
@pytest.mark.parametrize(
    "mode", [(), ("--context", "zürich"), ("--prehash", "sha2-512", "--context-hex", "00ff")]
)
def test_a_target_signs_like_the_host(cli, target, mode):
    """SMALL would accept one wrong message in 64, since its digest has 6 bits. This one has 130."""
    params = "shake:n=16,h=2,d=2,a=4,k=32"
    assert cli("keygen", "--params", params, "--key", "sk.pem", "--pub", "pk.pem", "--force").status == 0
    assert "cycles" not in cli(*SIGN, *mode, "--deterministic", "--json").json
    expected = Path("sig").read_bytes()
    assert cli(*SIGN, *mode, "--deterministic", "--target", target, "--json").json["cycles"] > 0
    assert Path("sig").read_bytes() == expected
    cli(*SIGN, *mode, "--target", target)
    assert Path("sig").read_bytes() != expected  # hedged
    for verifier in ("host", target):
        good, bad = (
            cli(*VERIFY, *mode, "--target", verifier, "--json"),
            cli(*VERIFY, "--context", "x", "--target", verifier, "--json"),
        )
        assert (good.status, good.json["valid"], bad.status, bad.json["valid"]) == (0, True, 1, False)


def test_a_target_makes_the_hosts_key(cli):
    for target in ("host", "masked"):
        arguments = ("--key-seed", "ab" * 48, "--key", f"{target}.sk", "--pub", f"{target}.pk")
        assert cli("keygen", "--params", "SLH-DSA-SHAKE-128f", "--target", target, *arguments).status == 0
    assert Path("host.sk").read_bytes() == Path("masked.sk").read_bytes()
    assert Path("masked.sk").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((*SIGN, "--target", "gpu"), "unknown target 'gpu'"),
        ((*SIGN, "--context", "x" * 256), "255"),
        ((*SIGN, "--context", "x" * 256, "--target", "accel"), "255"),
        ((*SIGN, "--prehash", "md5"), "md5"),
        ((*SIGN, "--key", "message"), "message"),
        ((*SIGN, "--key", "pk.pem"), "public key"),
        ((*SIGN, "--in", "absent"), "absent"),
        ((*SIGN, "--sig", "sk.pem"), "choose another path"),
        ((*SIGN, "--sig", "message"), "choose another path"),
        ((*SIGN, "--sig", "absent/sig"), "does not exist"),
        ((*SIGN, "--target", "accel", "--rtl", "."), "not a copy of slhlab's rtl"),
        ((*VERIFY, "--sig", "message"), "wrong length"),
        (("keygen", "--key", "sk.pem", "--pub", "new.pem"), "--force"),
        (("keygen", "--key", "a", "--pub", "b", "--params", "shake-129f"), "unknown parameter set"),
        (
            ("keygen", "--key", "a", "--pub", "b", "--params", "sha2-128f", "--target", "masked"),
            "SHA-2 is unmasked",
        ),
        (("keygen", "--key", "a", "--pub", "b", "--params", "kupyna-256f", "--target", "cpu"), "host only"),
        (("synth", "--target", "gpu"), "unknown configuration"),
        (("sign",), "Missing option"),
    ],
)
def test_bad_input_is_named_and_changes_nothing(cli, arguments, cause):
    before = {path: path.read_bytes() for path in Path().iterdir()}
    cli(*arguments).assert_error(2, cause)
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.parametrize("format", ["pem", "der", "raw", "hex"])
def test_a_signature_replaces_no_other_key(cli, format):
    assert cli("keygen", "--params", SMALL, "--key", "a", "--pub", "b", "--format", format).status == 0
    for name in ("a", "b"):
        cli(*SIGN, "--sig", name).assert_error(2, "choose another path")


def test_a_missing_tool_is_named_with_its_package(cli, monkeypatch):
    assert cli("doctor", "--json").json["ok"]
    monkeypatch.setenv("PATH", os.devnull)
    cli(*SIGN, "--target", "accel").assert_error(3, "apt-get install gcc-riscv64-unknown-elf")
    outcome = cli("doctor", "--json")
    outcome.assert_error(3, "apt-get install verilator")
    assert not outcome.json["ok"]


@pytest.mark.parametrize(
    ("statement", "cause"),
    [
        ("for (;;) {}", "firmware hung at pc"),
        ("(void)REG(RESULT);", "firmware hung at pc"),
        ("for (;;) slh_keygen(ctx);", "firmware hung at pc"),
        ('__asm__ volatile("unimp");', "firmware crashed: an illegal instruction"),
        ("no such C;", "slh_sign.c"),
    ],
)
def test_broken_firmware_is_a_failure_that_keeps_the_old_signature(cli, tmp_path, statement, cause):
    old, before = "    SLH_ANNOUNCE(PRF_MSG);\n", Path("sig").read_bytes()
    design = altered(tmp_path, "accel", "firmware", "core/slh_sign.c", old, statement + "\n" + old)
    cli(*SIGN, "--target", "accel", "--firmware", design.firmware).assert_error(3, cause)
    assert Path("sig").read_bytes() == before


def test_rtl_with_state_that_would_not_be_counted_is_refused(cli, tmp_path):
    design = altered(tmp_path, "accel", "rtl", "soc/soc_control.sv", "cycles_q <= 0;", "cycles_q = 0;")
    cli(*SIGN, "--target", "accel", "--rtl", design.rtl).assert_error(3, "soc_control.sv")


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("signature = 0x30000", "signature = 0x31000", "mailbox.signature must stay 0x30000"),
        ("base = 0x28000", "", "mailbox.base must stay"),
        ("base = 0x28000", "base = inf", "not a register description"),
    ],
)
def test_rtl_with_another_mailbox_is_refused(cli, old, new, cause):
    path = copy_sources("own")[0] / "registers.toml"
    path.write_text(path.read_text().replace(old, new))
    cli(*SIGN, "--target", "accel", "--rtl", path.parent).assert_error(2, cause)


def test_a_full_disk_keeps_the_old_signature(cli, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    before = {path: path.read_bytes() for path in Path().iterdir()}
    cli(*SIGN, "--sig", "/dev/full").assert_error(3, "No space left")
    monkeypatch.setattr(os, "fsync", full)
    cli(*SIGN).assert_error(3, "sig: No space left")
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_a_failed_build_leaves_nothing_in_the_cache(tmp_path, monkeypatch):
    def fail(folder):
        (folder / "half").touch()
        raise KeyboardInterrupt

    monkeypatch.setenv("SLHLAB_CACHE", str(tmp_path / "cache"))
    with pytest.raises(KeyboardInterrupt):
        cached("thing", 1, fail)
    built = cached("thing", 1, lambda folder: (folder / "whole").touch())
    assert {path.name for path in built.iterdir()} == {"whole", "sha256"}
    assert cached("thing", 1, fail) == built != cached("thing", 2, lambda _: None)
