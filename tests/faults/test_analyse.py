"""`faults analyse`. Most faults here come from the Python reference, not from the analysis's C code."""

import hashlib
import random
from collections import defaultdict
from pathlib import Path

import pytest

from slhlab import slhdsa
from slhlab.faults import FaultedSigner, HashSource, Request
from slhlab.slhdsa import reference
from slhlab.slhdsa.hashes import Address, AddressType, Hashes
from slhlab.slhdsa.sizes import layer_offset

SMALL = "shake:n=16,h=3,d=3,a=2,k=4"


def make_key(params):
    params = slhdsa.get_params(params)
    key = slhdsa.keygen(params, bytes(range(3 * params.n)))
    slhdsa.write_key_pair(key, Path("sk.pem"), Path("pk.pem"), *["raw"] * (not params.standard))
    return key


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("evil").write_bytes(b"never signed")
    Path("set").mkdir()


def save(name, message, signature):
    Path(f"set/{name}.msg").write_bytes(message)
    Path(f"set/{name}.sig").write_bytes(signature)


@pytest.fixture
def analyse(cli):
    def run(key, *options):
        outcome = cli(
            "faults", "analyse", "set", "--pub", "pk.pem", "--params", key.params.name, *options, "--json"
        )
        assert outcome.status == 0, outcome.err
        return outcome.json

    return run


FORGE = ("--forge", "evil", "--sig", "evil.sig")


def sound(key, count, **form):
    for i in range(count):
        save(f"sound{i}", b"%d" % i, slhdsa.sign(key, b"%d" % i, deterministic=True, **form))


def signing_junk(key, message, layer, junk):
    """The key in `layer` signs `junk` in place of its root. Returns the signature and that key."""
    params, encoded = key.params, slhdsa.encode_message(message, params=key.params)
    signature, hashes = slhdsa.sign_internal(key, encoded), Hashes(params, key.pk_seed)
    _, tree, leaf = reference.split_digest(params, hashes.h_msg(signature[: params.n], key.pk_root, encoded))
    for _ in range(layer):
        tree, leaf = divmod(tree, 1 << params.hp)
    wots = reference.wots_sign(hashes, junk, key.sk_seed, Address(layer, tree, AddressType.WOTS_HASH, leaf))
    start = layer_offset(params, layer)
    return signature[:start] + wots + signature[start + len(wots) :], (layer, tree, leaf)


@pytest.mark.parametrize("params", ["shake-128f", "sha2-128f"])
def test_openssl_accepts_a_forgery_from_distinct_messages(analyse, openssl, params):
    signer = FaultedSigner(key := make_key(params))
    for i in range(200):
        save(i, b"%d" % i, signer(slhdsa.encode_message(b"%d" % i)))
    result = analyse(key, *FORGE, "--out", "out")
    assert (result["verdict"], result["signatures"], result["forged"]) == ("exploitable", 200, True)
    assert result["valid"] + len(result["invalid"]) == 200 and 150 < result["valid"] < 200
    assert {(each["layer"], each["leaf"]) for each in result["keys"]} == {(21, leaf) for leaf in range(8)}
    check = (
        "pkeyutl",
        "-verify",
        "-rawin",
        "-pubin",
        "-inkey",
        "pk.pem",
        "-sigfile",
        "evil.sig",
        "-in",
        "evil",
    )
    assert "Success" in openssl.run(*check)
    assert "Reused keys" in Path("out/report.html").read_text()


@pytest.mark.parametrize("with_sound", [0, 30])
@pytest.mark.parametrize(
    ("params", "layer"), [(SMALL, 0), (SMALL, 1), (SMALL, 2), ("sha2:n=24,h=2,d=2,a=2,k=4", 1)]
)
def test_the_positions_are_those_that_were_signed_though_no_faulty_signature_verifies(
    analyse, params, layer, with_sound
):
    key, rng, signed = make_key(params), random.Random(1), defaultdict(list)
    sound(key, with_sound)
    for i in range(160):
        junk = rng.randbytes(key.params.n)
        signature, used = signing_junk(key, b"faulty %d" % i, layer, junk)
        save(i, b"faulty %d" % i, signature)
        signed[used].append(reference.wots_digits(junk))
    result = analyse(key, *FORGE)
    assert result["valid"] == with_sound
    found = {(each["layer"], each["tree"], each["leaf"]): each["positions"] for each in result["keys"]}
    assert found.keys() == signed.keys()
    for used, digits in signed.items():
        earliest = [min(chain) for chain in zip(*digits, strict=True)]
        assert found[used] == earliest or (with_sound and all(map(int.__le__, found[used], earliest)))
    assert slhdsa.verify(key.public_key, b"never signed", Path("evil.sig").read_bytes())


def test_two_invalid_signatures_show_a_reuse_but_not_its_cost(analyse):
    key = make_key(SMALL)
    for name, junk in enumerate([bytes(range(16)), bytes(range(15, -1, -1))]):
        save(name, b"m", signing_junk(key, b"m", 2, junk)[0])
    result = analyse(key, *FORGE)
    assert (result["reused_keys"], result["log2_work"], result["forged"]) == (1, None, False)
    assert not Path("evil.sig").exists()


@pytest.mark.parametrize(
    ("params", "form", "options"),
    [
        (SMALL, {}, ()),
        ("sha2-128f", {"context": b"boot"}, ("--context", "boot")),
        ("shake-128f", {"prehash": "sha2-256"}, ("--prehash", "sha256")),
        ("sphincs+-shake-128f", {}, ()),
    ],
)
def test_sound_signatures_show_no_reuse(analyse, params, form, options):
    sound(key := make_key(params), 40, **form)
    result = analyse(key, *options, *FORGE, "--key", "sk.pem")
    assert (result["verdict"], result["valid"], result["reused_keys"]) == ("none-found", 40, 0)
    assert (result["forged"], result["faults"]) == (False, [])


def test_a_forgery_follows_the_scheme_and_the_form_of_the_messages(analyse):
    for params, form in [("sphincs+-sha2-128f", {}), ("sha2-128f", {"context": b"c", "prehash": "sha2-256"})]:
        Path("sk.pem").unlink(missing_ok=True), Path("pk.pem").unlink(missing_ok=True)
        signer = FaultedSigner(key := make_key(params))
        for i in range(120):
            save(i, b"%d" % i, signer(slhdsa.encode_message(b"%d" % i, params=key.params, **form)))
        assert analyse(key, *FORGE, *("--context", "c", "--prehash", "sha2-256") * bool(form))["forged"]
        assert slhdsa.verify(key.public_key, b"never signed", Path("evil.sig").read_bytes(), **form)


def test_garbage_is_no_reuse_and_no_pass(analyse):
    sound(key := make_key(SMALL), 40)
    assert [doubt["code"] for doubt in analyse(key, "--context", "x")["doubts"]] == ["nothing-verifies"]
    rng, whole = random.Random(2), Path("set/sound0.sig").read_bytes()
    for i in range(60):
        start = rng.randrange(len(whole))
        save(i, b"0", (whole[:start] + rng.randbytes(rng.choice([1, 40, 2000])) + whole)[: len(whole)])
        save(f"flipped{i}", b"0", whole[:start] + bytes([whole[start] ^ 1]) + whole[start + 1 :])
    result = analyse(key)
    assert (result["verdict"], result["reused_keys"]) == ("inconclusive", 0)
    assert [doubt["code"] for doubt in result["doubts"]] == ["ungraded-faults"]
    assert analyse(key, "--key", "sk.pem")["verdict"] == "none-found"


def test_a_lone_faulty_signature_needs_the_key(analyse):
    key = make_key("sha2-128f")
    save("one", b"m", FaultedSigner(key)(slhdsa.encode_message(b"m")))
    assert analyse(key)["verdict"] == "inconclusive"
    result = analyse(key, "--key", "sk.pem")
    assert (result["verdict"], result["reused_keys"]) == ("exploitable", 0)
    assert [fault["place"] for fault in result["faults"]] == ["layer 20"]


def test_each_fault_is_located_where_it_was_injected(analyse):
    params = "sha2:n=16,h=6,d=3,a=3,k=6"
    sites = "fors-secret", "fors-leaf", "fors-node", "wots-step", "tree-node"
    with HashSource(params, sites=sites).open() as injector:
        replays = {str(i): injector.replay(i) for i in range(150)}
    key, message = Request.from_seed(slhdsa.get_params(params), 0).key, replays["0"].message
    slhdsa.write_key_pair(key, Path("sk.pem"), Path("pk.pem"), "raw")
    changed = {name: each for name, each in replays.items() if each.output != each.fault_free}
    for name, replay in replays.items():
        save(name, message, replay.output)
    faults = {fault["name"]: fault for fault in analyse(key, "--key", "sk.pem")["faults"]}
    assert {name: (fault["place"], fault["outcome"]) for name, fault in faults.items()} == {
        name: (each.injection.place, each.injection.grade.outcome) for name, each in changed.items()
    }
    assert {fault["place"] for fault in faults.values()} == {"FORS", "layer 0", "layer 1", "layer 2"}


def test_unusable_files_are_listed_and_skipped(analyse, cli):
    sound(key := make_key(SMALL), 12)
    Path("set/sound0.sig").write_bytes(Path("set/sound0.sig").read_bytes()[:-1])
    Path("set/sound1.msg").unlink()
    Path("set/sound2.sig").rename("set/sound2.SIG")
    Path("set/._sound3.sig").write_text("left by macOS")
    Path("set/notes.txt").write_text("mine")
    save("<b>", b"", b"")
    result = analyse(key, "--out", "out")
    assert (result["signatures"], result["valid"]) == (10, 10)
    assert (result["verdict"], result["doubts"][-1]["code"]) == ("inconclusive", "skipped-files")
    reasons = {each["file"]: each["reason"] for each in result["skipped"]}
    assert reasons.keys() == {"sound0.sig", "sound1.sig", "<b>.sig"}
    assert f"{key.params.sig_bytes - 1:,} bytes" in reasons["sound0.sig"]
    assert "no sound1.msg" in reasons["sound1.sig"]
    assert "<b>.sig" not in Path("out/report.html").read_text()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (("set", "--forge", "evil"), "needs --sig"),
        (("set", "--sig", "x.sig"), "without --forge"),
        (("set", "--forge", "set/sound0.msg", "--sig", "x.sig"), "is the message to forge"),
        (("set", "--forge", "evil", "--sig", "set/sound0.sig"), "choose another path"),
        (("set", "--key", "other.pem"), "does not belong"),
        (("set", "--prehash", "md5"), "unknown pre-hash"),
        (("evil",), "not a folder"),
        ((".",), "no such files"),
    ],
)
def test_bad_input_is_named(cli, options, cause):
    sound(make_key("sha2-128f"), 1)
    slhdsa.write_key_pair(slhdsa.keygen("sha2-128f"), Path("other.pem"), Path("other-pub.pem"))
    cli("faults", "analyse", *options, "--pub", "pk.pem").assert_error(2, cause)


def test_sign_takes_a_digest_and_the_internal_interface(cli):
    key = make_key("sha2-128f")
    Path("digest").write_text(hashlib.sha256(b"never signed").hexdigest() + "  evil\n")
    sign = ("sign", "--key", "sk.pem", "--deterministic", "--sig", "x.sig")
    assert cli(*sign, "--in", "digest", "--digest", "--prehash", "sha2-256").status == 0
    assert slhdsa.verify(key.public_key, b"never signed", Path("x.sig").read_bytes(), prehash="sha2-256")
    assert cli(*sign, "--in", "evil", "--internal").status == 0
    assert reference.verify(key.public_key, b"never signed", Path("x.sig").read_bytes())
