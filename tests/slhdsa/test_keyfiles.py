import base64
import hashlib
import os
from dataclasses import replace

import pytest
from asn1crypto.core import ObjectIdentifier
from hypothesis import given, settings
from hypothesis import strategies as st
from slhdsa.signer_support import TINY, seeded_key

from slhlab import InputError
from slhlab.slhdsa import (
    PublicKey,
    SecretKey,
    read_public_key,
    read_secret_key,
    sign,
    sign_internal,
    write_key_pair,
)
from slhlab.slhdsa.keyfiles import KEY_FORMATS, decode_key, encode_key, holds_key, is_signature

KEY = seeded_key("shake-128f")
PEM, PUBLIC_PEM = encode_key(KEY), encode_key(KEY.public_key)
DER, RAW = encode_key(KEY, "der"), KEY.to_bytes()
SHAKE_128F = "2.16.840.1.101.3.4.3.27"


def element(tag, *parts):
    content = b"".join(parts)
    return bytes([tag, *[0x81] * (len(content) > 127), len(content)]) + content


def pkcs8(oid=SHAKE_128F, raw=RAW, version=0, parameters=b"", extra=b""):
    algorithm = element(0x30, ObjectIdentifier(oid).dump(), parameters)
    return element(0x30, element(2, bytes([version])), algorithm, element(4, raw), extra)


def pem(label, data=b"body"):
    return f"-----BEGIN {label}-----\n{base64.b64encode(data).decode()}\n-----END {label}-----\n".encode()


@pytest.mark.parametrize("format", KEY_FORMATS)
@pytest.mark.parametrize("name", ["sha2-256f", "kupyna-256f", "sha2-128f-keccak-prf", TINY])
def test_round_trip(tmp_path, name, format):
    key, params = seeded_key(name), name if format in ("raw", "hex") else None
    write_key_pair(key, tmp_path / "sk", tmp_path / "pk", format)
    assert read_secret_key(tmp_path / "sk", params) == key
    assert read_public_key(tmp_path / "pk", params) == key.public_key


ACCEPTED = {
    "CRLF": PEM.replace(b"\n", b"\r\n"),
    "CR": PEM.replace(b"\n", b"\r"),
    "BOM": b"\xef\xbb\xbf" + PEM,
    "UTF-16": PEM.decode().encode("utf-16"),
    "UTF-16 without a BOM": PEM.decode().encode("utf-16-le"),
    "text around": b"Cl\xe9 de test -----\n" + PEM + b"\nSent from my phone",
    "indented": PEM.replace(b"\n", b" \n\t"),
    "one line": PEM.replace(b"\n", b""),
    "among other blocks": pem("CERTIFICATE") + PUBLIC_PEM + PEM,
    "twice": PEM + PEM,
    "with its public key": pkcs8(version=1, extra=element(0x81, b"\0", RAW[32:])),
    "with attributes": pkcs8(extra=element(0xA0, element(0x30, b"\6\3\x55\x1d\x0f\x31\4\3\2\7\x80"))),
    "with no attributes": pkcs8(version=1, extra=element(0xA0) + element(0x81, b"\0", RAW[32:])),
    "raw in PEM": pem("RAW:SLH_DSA_SHAKE_128f PRIVATE KEY", RAW),
    "DER in hex": DER.hex().encode(),
    "upper-case hex": b"\xef\xbb\xbf0X" + RAW.hex().upper().encode() + b"\r\n",
    "hex with colons": RAW.hex(":").encode(),
    "hex as in C": ", ".join(f"0x{byte:02x}" for byte in RAW).encode(),
}


@pytest.mark.parametrize("form", ACCEPTED)
def test_accepted_forms(form):
    assert decode_key(SecretKey, ACCEPTED[form], "shake-128f") == KEY


@pytest.mark.parametrize("start", [DER[:20], b"\4\x3e", b"\xff\xfe", b"\xef\xbb\xbf", b" " * 64, bytes(64)])
def test_a_raw_key_may_start_like_another_format(start):
    raw = start + RAW[len(start) :]
    assert decode_key(SecretKey, raw, "shake-128f").to_bytes() == raw


REFUSED = [
    (b"", None, "is empty"),
    (RAW, None, "--params"),
    (RAW[:-1], "shake-128f", "secret key has 63 bytes, but shake-128f needs 64"),
    (RAW + b"\n", "shake-128f", "secret key has 65 bytes"),
    (RAW.hex()[1:].encode(), "shake-128f", "odd number of hex digits"),
    (RAW[32:].hex().encode(), "shake-128f", "secret key has 32 bytes"),
    (RAW, "sha2-128f", "PK.root does not follow from the seeds"),
    (encode_key(replace(KEY, sk_seed=bytes(16))), None, "the key is damaged"),
    (PEM, "sha2-128f", "for shake-128f, not sha2-128f"),
    (PUBLIC_PEM, None, "this is a public key, but a secret key is needed"),
    (PEM[:-30], None, "no END PRIVATE KEY line"),
    (PEM[30:], None, "no BEGIN line"),
    (PEM[:40] + b"!" + PEM[41:], None, "not valid base64"),
    (PEM + encode_key(seeded_key(TINY)), None, "2 different keys"),
    (pem("ENCRYPTED PRIVATE KEY"), None, "encrypted"),
    (pem("RSA PRIVATE KEY"), None, "RSA PRIVATE KEY, so it is not an SLH-DSA key"),
    (pem("CERTIFICATE"), None, "certificate"),
    (DER[:-1], None, "cut short"),
    (DER + b"\0", None, "bytes after its end"),
    (pkcs8(raw=RAW[:-1]), None, "secret key has 63 bytes"),
    (pkcs8(raw=element(4, RAW)), None, "wrapped in a second OCTET STRING, and must be its bare 64 bytes"),
    (pem("PRIVATE KEY", pkcs8(raw=element(4, RAW, RAW[32:]))), None, "the first 64 bytes inside"),
    (element(4, RAW).hex().encode(), "shake-128f", "second OCTET STRING"),
    (element(0x30, DER[5:18], element(3, b"\0", element(4, RAW[32:]))), None, "its bare 32 bytes"),
    (pkcs8("1.3.101.112", bytes(34)), None, "Ed25519, not SLH-DSA"),
    (pkcs8("1.2.3.4"), None, "OID 1.2.3.4, not SLH-DSA"),
    (pkcs8(parameters=b"\5\0"), None, "takes none"),
    (pem("PRIVATE KEY", pkcs8(version=2)), None, "unknown PKCS#8 version"),
    (pkcs8(version=1, extra=element(0x81, bytes(33))), None, "does not belong"),
    (encode_key(seeded_key(TINY), "der").replace(b"\2\1\1\x0c", b"\2\1\2\x0c"), None, "newer format"),
    (pkcs8("2.16.840.1.101.3.4.3.42"), None, "fixed pre-hash"),
    (pem("RAW:SLH_DSA_SHAKE_128f PUBLIC KEY", RAW[32:]), None, "this is a public key"),
    (pem("PRIVATE KEY", b"\x3f" + b"\xff" * 500_000), None, "too large to be a key"),
    (bytes(2**20 + 1), None, "too large"),
]


@pytest.mark.parametrize(("data", "params", "cause"), REFUSED, ids=[cause for *_, cause in REFUSED])
def test_refusals_name_the_file_and_the_cause(tmp_path, data, params, cause):
    (tmp_path / "key").write_bytes(data)
    with pytest.raises(InputError, match=cause) as caught:
        read_secret_key(tmp_path / "key", params)
    assert str(caught.value).startswith(f"{tmp_path / 'key'}: ")
    assert "\n" not in str(caught.value)


@settings(derandomize=True, deadline=None, database=None, max_examples=400)
@given(st.sampled_from([KEY, KEY.public_key, seeded_key(TINY)]), st.sampled_from(KEY_FORMATS), st.data())
def test_any_damage_gives_a_key_or_one_line(key, format, data):
    content = bytearray(encode_key(key, format))
    edits = st.tuples(st.integers(0, len(content)), st.integers(0, 2), st.binary(max_size=2))
    for at, cut, new in data.draw(st.lists(edits, max_size=3)):
        content[at : at + cut] = new
    try:
        found = decode_key(type(key), bytes(content), key.params)
    except InputError as error:
        assert len(str(error).splitlines()) == 1
        assert content != encode_key(key, format)
    else:
        assert found.params == key.params
        assert found == key or content != encode_key(key, format)


def test_verify_takes_digests_internal_messages_and_keys_tied_to_a_prehash(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    public, digest = encode_key(KEY.public_key, "der"), hashlib.shake_128(b"image").digest(32)
    files = {
        "pk": public,
        "tied": public.replace(b"\4\3\x1b", b"\4\3\x2a"),
        "image": b"image",
        "digest": digest,
        "sum": digest.hex().encode() + b"  image\n",
        "other": digest[::-1],
        "hashed": sign(KEY, b"image", context=b"c", prehash="shake-128", deterministic=True),
        "bare": sign_internal(KEY, b"image"),
    }
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)

    def verify(pub, message, sig, options):
        return cli("verify", "--pub", pub, "--in", message, "--sig", sig, *options.split())

    hashed = "--context c --prehash SHAKE128"
    assert verify("tied", "image", "hashed", hashed).status == 0
    for name, status in (("digest", 0), ("sum", 0), ("other", 1), ("image", 2)):
        assert verify("pk", name, "hashed", f"{hashed} --digest").status == status
    assert [verify("pk", "image", "bare", option).status for option in ("--internal", "")] == [0, 1]
    for options in ("", "--prehash sha2-256", "--internal"):
        verify("tied", "image", "hashed", options).assert_error(2, "--prehash shake-128 only")
    verify("pk", "digest", "hashed", "--digest").assert_error(2, "needs --prehash")
    verify("pk", "image", "bare", "--internal --context c").assert_error(2, "takes no context")


def test_a_public_key_must_be_one():
    with pytest.raises(InputError, match="this is a secret key"):
        decode_key(PublicKey, PEM)
    with pytest.raises(InputError, match="public key has 64 bytes"):
        decode_key(PublicKey, RAW, "shake-128f")


def test_only_the_public_half_of_a_keccak_prf_key_is_standard():
    key = seeded_key("sha2-128f-keccak-prf")
    standard = ObjectIdentifier("2.16.840.1.101.3.4.3.21").dump()
    assert standard in encode_key(key.public_key, "der")
    assert standard not in encode_key(key, "der")
    assert b"non-standard" in encode_key(key)
    with pytest.raises(InputError, match=r"keccak-prf \(non-standard\), not sha2-128f"):
        decode_key(SecretKey, encode_key(key), "sha2-128f")


def test_secret_files_are_private_and_kept(tmp_path):
    secret, public, other = tmp_path / "sk", tmp_path / "pk", seeded_key(TINY)
    write_key_pair(KEY, secret, public)
    assert secret.stat().st_mode & 0o777 == 0o600
    for paths in [(secret, tmp_path / "new"), (tmp_path / "new", secret)]:
        with pytest.raises(InputError, match="sk exists"):
            write_key_pair(other, *paths)
    with pytest.raises(InputError, match="cannot both go"):
        write_key_pair(other, secret, secret, overwrite=True)
    with pytest.raises(InputError, match="does not exist"):
        write_key_pair(other, secret, tmp_path / "absent/pk", overwrite=True)
    assert (secret.read_bytes(), sorted(os.listdir(tmp_path))) == (PEM, ["pk", "sk"])

    (tmp_path / "notes").write_text("precious")
    with pytest.raises(InputError, match="not an earlier output"):
        write_key_pair(other, secret, tmp_path / "notes", overwrite=True)

    secret.chmod(0o644)
    write_key_pair(other, secret, public, overwrite=True)
    assert (read_secret_key(secret), secret.stat().st_mode & 0o777) == (other, 0o600)


def test_a_key_in_any_format_is_told_from_a_signature(tmp_path):
    def told(data):
        (tmp_path / "file").write_bytes(data)
        return holds_key(tmp_path / "file")

    keys = [encode_key(key, format) for key in (KEY, KEY.public_key) for format in KEY_FORMATS]
    assert all(map(told, [*keys, *ACCEPTED.values(), pem("RSA PRIVATE KEY"), pkcs8("1.3.101.112")]))
    signature = sign(seeded_key(TINY), b"", deterministic=True)
    assert not any(map(told, [signature, DER[:8] + signature, b"", b"abc", pem("CERTIFICATE")]))
    for data, expected in ((signature, True), (PEM.ljust(len(signature)), False), (b"notes", False)):
        (tmp_path / "file").write_bytes(data)
        assert is_signature(tmp_path / "file", seeded_key(TINY).params) == expected


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="no /dev/full")
def test_a_full_disk_keeps_the_old_secret_key(tmp_path):
    write_key_pair(KEY, tmp_path / "sk")
    with pytest.raises(OSError, match="No space"):
        write_key_pair(seeded_key(TINY), tmp_path / "sk", "/dev/full", overwrite=True)
    assert ((tmp_path / "sk").read_bytes(), os.listdir(tmp_path)) == (PEM, ["sk"])
