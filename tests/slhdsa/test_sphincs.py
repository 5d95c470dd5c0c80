"""SPHINCS+ 3.1: the known answers of its authors' code, and all that follows from a set's `scheme`."""

import hashlib
from dataclasses import replace

import pytest
from slhdsa.signer_support import seeded_key

from slhlab import InputError, faults, slhdsa
from slhlab.faults.grading import Outcome
from slhlab.slhdsa import get_params, reference

# SHA-256 of the secret key and the signature that `known_answer` asks for. Computed with `ref/` of
# sphincs/sphincsplus at 7ec789a, and again with the `clean` code of PQClean at 3730b32a.
KNOWN = {
    "sha2-128s": "203a4c9475abab796f3ad4377dd92e68bfc34f30bcc803565dfef12203c94ada",
    "sha2-128f": "1c73a543489fd0b63d7dba0117966f8e12994082429b0fae57bad617d5fedbfe",
    "sha2-192s": "5011d63362db278aba89bbacb43108139313816f4fec465dcddad03981a6842a",
    "sha2-192f": "7ab0796135612bfffdfa392c06f231f46308d93031937a28502fde77b8f318a7",
    "sha2-256s": "573c5a3946c44cb1a8b0d369d48ef21dcbe44a9e23914cb44d363ea3daa48495",
    "sha2-256f": "115f6fad8264cec605ba991870cf3eb5150571ff73c8b224c085500792534460",
    "shake-128s": "a056c427a4d78dafc12568175fd713715653ea13085b1602b2c5db771ac1566f",
    "shake-128f": "5aeee70325b86d594717710d1e027e5365f766e305a0e811033df2108bd72781",
    "shake-192s": "c09d8585a39ca7dec49d4ab74081c4c732526b6da7426e680325e869e5b97543",
    "shake-192f": "ded163b248c91bc675936e2a86cb34893ee711e71d8db65e85ebc0c5b997fe20",
    "shake-256s": "617f39085696da68f9b864921b8d4bf0f84ad10b546b06d6263d49a223bee2ba",
    "shake-256f": "75810980d5146984437efb0194fe173dd635e160b5939d7d8d2dbaf9c3927a2f",
}
SMALL = "sphincs+-shake:n=16,h=4,d=2,a=5,k=20"


def known_answer(name, sign):
    params = get_params(f"sphincs+-{name}")
    key = slhdsa.keygen(params, bytes(range(3 * params.n)))
    signature = sign(key, b"abc", opt_rand=bytes(range(128, 128 + params.n)))
    assert hashlib.sha256(key.to_bytes() + signature).hexdigest() == KNOWN[name]
    return key, signature


@pytest.mark.parametrize("name", KNOWN)
def test_known_answers_and_that_neither_scheme_accepts_the_other(name):
    key, signature = known_answer(name, slhdsa.sign)
    assert slhdsa.verify(key.public_key, b"abc", signature)
    assert reference.verify(key.public_key, b"abc", signature)
    fips = replace(key, params=get_params(name))
    assert not slhdsa.verify(fips.public_key, b"abc", signature)
    whole_bytes = key.params.a == 8  # then both orders give the same indices, and only M' differs
    assert slhdsa.verify_internal(fips.public_key, b"abc", signature) == whole_bytes
    if name.endswith("f"):
        assert not slhdsa.verify(key.public_key, b"abc", slhdsa.sign(fips, b"abc"))
        assert slhdsa.verify(key.public_key, b"abc", slhdsa.sign_internal(fips, b"abc")) == whole_bytes


@pytest.mark.parametrize("name", ["shake-128f", "sha2-192f"])
def test_the_reference_gives_the_known_answer(name):
    known_answer(name, reference.sign)


@pytest.mark.parametrize("shape", ["a=1,k=9", "a=3,k=5", "a=8,k=2", "a=9,k=3"])
@pytest.mark.parametrize("family", ["shake", "sha2"])
def test_each_path_equals_the_reference(each_path, family, shape):
    key = seeded_key(f"sphincs+-{family}:n=24,h=1,d=1,{shape}")
    assert slhdsa.sign(key, b"", deterministic=True) == reference.sign(key, b"")


@pytest.mark.parametrize(
    "name", ["SPHINCS+-SHAKE-128f-simple", "sphincs-shake-128f-simple", "sphincsplus_shake_128f"]
)
def test_spellings(name):
    params = get_params(name)
    assert params == replace(get_params("shake-128f"), scheme="sphincs+-3.1") == get_params(params.label)
    assert (params.name, params.standard) == ("sphincs+-shake-128f", False)


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("sphincs-shake-128f-robust", "simple sets"),
        ("sphincs-haraka-128f-simple", "simple sets"),
        ("sphincs-sha256-128f-simple", "version 3.1"),
        ("sphincs+-kupyna-256f", "shake and sha2 only"),
        ("sphincs+-shake-128", "unknown parameter set"),
    ],
)
def test_other_variants_are_refused(name, cause):
    with pytest.raises(InputError, match=cause):
        get_params(name)


def test_an_unknown_scheme_is_refused():
    with pytest.raises(InputError, match=r"fips205 or sphincs\+-3.1, not 'round3'"):
        replace(get_params("shake-128f"), scheme="round3")


@pytest.fixture
def commands(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "m").write_bytes(b"abc")
    assert cli("keygen", "--params", SMALL, "--key", "sk", "--pub", "pk").status == 0
    files = ("--in", "m", "--sig", "sig")
    return ("sign", "--key", "sk", *files), ("verify", "--pub", "pk", *files)


@pytest.mark.parametrize("countermeasure", ["none", "verify", "recompute", "shuffled"])
def test_the_commands_follow_the_key_file(cli, commands, tmp_path, countermeasure):
    sign, verify = commands
    assert cli(*sign, "--deterministic", "--countermeasure", countermeasure).status == 0
    assert (tmp_path / "sig").read_bytes() == reference.sign(slhdsa.read_secret_key("sk"), b"abc")
    assert cli(*verify, "--json").json["params"] == SMALL
    assert cli(*verify).status == cli(*verify, "--internal").status == 0


def test_what_the_scheme_lacks_is_an_error(cli, commands):
    sign, verify = commands
    assert cli(*sign).status == 0
    for command in (sign, (*sign, "--countermeasure", "verify"), verify, ("faults", "forge", *sign[1:])):
        for option in (("--context", "boot"), ("--prehash", "sha2-256")):
            cli(*command, *option).assert_error(2, "no context and no pre-hash")
    cli(*verify, "--prehash", "sha2-256", "--digest").assert_error(2, "no context and no pre-hash")
    for command in (sign, verify, ("keygen", "--params", SMALL, "--key", "a", "--pub", "b")):
        cli(*command, "--target", "accel").assert_error(2, "follows FIPS 205")
    cli("tvla", "--target", "cpu", "--params", SMALL, "--out", "out").assert_error(2, "follows FIPS 205")


def test_faults_are_graded_as_the_reference_verifies():
    with faults.HashSource(SMALL).open() as injector:
        replays = [injector.replay(number) for number in range(40)]
    assert reference.verify(replays[0].key, replays[0].message, replays[0].fault_free)
    valid = [reference.verify(each.key, each.message, each.output) for each in replays]
    outcomes = [each.injection.grade.outcome for each in replays]
    assert valid == [outcome.verifies or outcome is Outcome.HARMLESS for outcome in outcomes]
    assert set(valid) == {True, False}


def test_a_forgery_verifies(cli, commands):
    sign, verify = commands
    assert cli("faults", "forge", *sign[1:], "--json").json["forged"]
    assert cli(*verify).status == 0
