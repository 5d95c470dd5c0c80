"""Keys and signatures pass both ways with OpenSSL."""

import pytest
from slhdsa.signer_support import seeded_key

from slhlab import InputError, ToolError
from slhlab.benchmarks.host import bench_host
from slhlab.slhdsa import STANDARD_SETS, read_public_key, read_secret_key, sign, verify, write_key_pair
from slhlab.slhdsa.keyfiles import encode_key
from slhlab.slhdsa.openssl import find_openssl

MESSAGE = b"firmware image\0\xff"
CONTEXT = ["-pkeyopt", "context-string:boot"]


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "message").write_bytes(MESSAGE)


def openssl_verify(openssl, tmp_path, signature):
    (tmp_path / "ours.sig").write_bytes(signature)
    return openssl.run(
        "pkeyutl",
        "-verify",
        "-pubin",
        "-inkey",
        "our.pub",
        "-in",
        "message",
        "-sigfile",
        "ours.sig",
        *CONTEXT,
    )


@pytest.mark.parametrize("params", STANDARD_SETS, ids=str)
def test_both_ways(openssl, tmp_path, params):
    openssl.run(
        "genpkey", "-algorithm", f"SLH-DSA-{params.name}", "-out", "their.key", "-outpubkey", "their.pub"
    )
    openssl.run("pkey", "-in", "their.key", "-outform", "DER", "-out", "their.der")
    key, public = read_secret_key("their.key"), read_public_key("their.pub")
    assert (key.params, key.public_key) == (params, public)

    write_key_pair(key, "our.key", "our.pub")
    for suffix in ("key", "pub"):
        assert (tmp_path / f"our.{suffix}").read_bytes() == (tmp_path / f"their.{suffix}").read_bytes()
    assert encode_key(key, "der") == (tmp_path / "their.der").read_bytes()

    options = ["-pkeyopt", "deterministic:1", *CONTEXT]
    openssl.run("pkeyutl", "-sign", "-inkey", "our.key", "-in", "message", "-out", "their.sig", *options)
    theirs = (tmp_path / "their.sig").read_bytes()
    assert theirs == sign(key, MESSAGE, context=b"boot", deterministic=True)
    assert verify(public, MESSAGE, theirs, context=b"boot")
    # The small sets are slow, and ours was just shown to equal theirs.
    ours = theirs if params.name.endswith("s") else sign(key, MESSAGE, context=b"boot")
    assert "Verified Successfully" in openssl_verify(openssl, tmp_path, ours)


@pytest.mark.parametrize("name", ["sha2-128f-keccak-prf", "sha2-256f-keccak-prf"])
def test_keccak_prf_signatures_verify_but_the_secret_key_does_not_load(openssl, tmp_path, name):
    key = seeded_key(name)
    write_key_pair(key, "our.key", "our.pub")
    assert "Verified Successfully" in openssl_verify(openssl, tmp_path, sign(key, MESSAGE, context=b"boot"))
    with pytest.raises(ToolError, match="Verification Failure"):
        openssl_verify(openssl, tmp_path, sign(key, MESSAGE))
    with pytest.raises(ToolError):
        openssl.run("pkey", "-in", "our.key")


@pytest.mark.parametrize("form", ["PEM", "DER"])
@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["-algorithm", "ED25519"], "Ed25519, not SLH-DSA"),
        (["-algorithm", "ML-DSA-44"], "ML-DSA-44, not SLH-DSA"),
        (["-algorithm", "RSA", "-pkeyopt", "bits:1024"], "RSA, not SLH-DSA|not an SLH-DSA key"),
        (["-algorithm", "EC", "-pkeyopt", "group:P-256"], "EC, not SLH-DSA|not an SLH-DSA key"),
        (["-algorithm", "SLH-DSA-SHA2-128f", "-aes-128-cbc", "-pass", "pass:test"], "encrypted"),
    ],
)
def test_other_keys_are_refused_with_their_cause(openssl, options, cause, form):
    openssl.run("genpkey", *options, "-outform", form, "-out", "other.key")
    with pytest.raises(InputError, match=cause):
        read_secret_key("other.key")


@pytest.mark.parametrize(
    ("banner", "cause"), [("OpenSSL 3.0.15", "version 3.0.15"), ("LibreSSL 4.1", "not OpenSSL")]
)
def test_an_unfit_openssl_is_named(tmp_path, monkeypatch, capsys, banner, cause):
    (tmp_path / "openssl").write_text(f"#!/bin/sh\necho {banner}\n")
    (tmp_path / "openssl").chmod(0o755)
    monkeypatch.setenv("SLHLAB_OPENSSL", str(tmp_path / "openssl"))
    with pytest.raises(ToolError, match=cause):
        find_openssl()
    (row,) = bench_host(["sha2-128f"], ["portable"], seconds=0.01)
    assert row.sign_over_openssl is None
    assert cause in capsys.readouterr().err


def test_the_benchmark_has_a_row_for_each_path_and_for_openssl(openssl, monkeypatch):
    monkeypatch.setenv("SLHLAB_OPENSSL", openssl.path)
    monkeypatch.setenv("SLHLAB_SIMD", "portable")
    ours, theirs, research = bench_host(["sha2-128f", "kupyna:n=16,h=2,d=1,a=2,k=2"], seconds=0.01)
    assert (ours.path, theirs.path) == ("portable", f"openssl-{openssl.version}")
    assert (ours.public_key_bytes, ours.secret_key_bytes, ours.signature_bytes) == (32, 64, 17088)
    assert ours.sign_over_openssl == pytest.approx(ours.sign_ms / theirs.sign_ms)
    assert ours.sign_over_u == pytest.approx(ours.sign_ms / ours.u_ms)
    assert (research.standard, research.sign_over_openssl) == (False, None)
