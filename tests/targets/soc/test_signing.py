"""The targets against the Python reference and NIST's vectors."""

import base64
import hashlib
import json
import random

import pytest

from slhlab import slhdsa
from slhlab.benchmarks.hardware import bench_hardware
from slhlab.paper import published
from slhlab.sim import Signer
from slhlab.slhdsa import PublicKey, SecretKey, get_params, reference
from slhlab.targets.inputs import SPLIT_BYTES, KeyLoad
from slhlab.targets.soc import mailbox
from slhlab.targets.soc.booted import BootedSoc
from slhlab.targets.soc.design import TARGETS, Design
from slhlab.targets.soc.regmap import MAP

SMALL = [
    (target, params)
    for target in TARGETS
    for family in ("shake", "sha2", "sha2-keccak-prf")
    for n in (16, 24, 32)
    # Trees taller than a batch of leaves where that is cheap; on cpu one hash takes 16,000 cycles.
    for params in [
        get_params(f"{family}:n={n}," + ("h=1,d=1,a=2,k=2" if target == "cpu" else "h=4,d=2,a=6,k=3"))
    ]
    if not Design(target).refusal(params)
]
SLOW_ON_CPU = ["shake:n=24", "shake:n=32", "sha2:n=24", "sha2-keccak-prf:n=24", "sha2-keccak-prf:n=32"]


def case(target, params, long):
    return pytest.param(target, params, id=f"{target}-{params}", marks=[pytest.mark.long] * long)


def random_key(params, seed=0):
    return slhdsa.keygen(params, random.Random(seed).randbytes(3 * get_params(params).n))


def nist(test_data, kind, params):
    """The first case of each group for this set, with its group's fields and M'."""
    for group in json.loads((test_data / f"vectors/slh-dsa-{kind}.json").read_text())["testGroups"]:
        if get_params(group["parameterSet"]) != params:
            continue
        for test in group["tests"] if kind == "sigver" else group["tests"][:1]:
            fields = group | test
            for name in [name for name in fields if name.endswith("Base64")]:
                fields[name.removesuffix("Base64")] = base64.b64decode(fields[name]).hex()
            if "message" in fields:
                fields["encoded"] = message = bytes.fromhex(fields["message"])
                if fields["signatureInterface"] == "external":
                    prehash = fields["hashAlg"] if fields["preHash"] == "preHash" else None
                    fields["encoded"] = slhdsa.encode_message(
                        message, bytes.fromhex(fields["context"]), prehash
                    )
            yield fields


def nist_signing(test_data, params):
    for fields in nist(test_data, "siggen", params):
        key = SecretKey.from_bytes(params, bytes.fromhex(fields["sk"]))
        opt_rand = bytes.fromhex(fields.get("additionalRandomness", "")) or key.pk_seed
        yield key, fields["encoded"], opt_rand, fields["signatureSha256"].lower()


@pytest.mark.parametrize(
    ("target", "params"), [case(t, p, t == "cpu" and p.name.split(",")[0] in SLOW_ON_CPU) for t, p in SMALL]
)
def test_small_sets_equal_the_reference(target, params):
    rng, signer = random.Random(params.name), Signer(target)
    seeds = [rng.randbytes(params.n) for _ in range(3)]
    key, message, opt_rand = reference.keygen(params, *seeds), rng.randbytes(45), rng.randbytes(params.n)
    signature = reference.sign(key, message, opt_rand)
    assert signer.keygen(params, *seeds)[0] == key
    assert signer.sign(key, message, opt_rand)[0] == signature
    assert signer.verify(key.public_key, message, signature)[0]
    assert not signer.verify(key.public_key, message + b"!", signature)[0]


def test_xmss_trees_taller_than_a_batch():
    key = random_key("shake:n=16,h=5,d=1,a=1,k=1")
    assert Signer("accel").sign(key, b"m")[0] == reference.sign(key, b"m")


@pytest.mark.parametrize("length", [0, MAP.LIMIT_MESSAGE, MAP.LIMIT_MESSAGE + 1, 2 * MAP.LIMIT_MESSAGE])
def test_messages_longer_than_the_mailbox_go_over_in_pieces(length):
    key, message, signer = (
        random_key("shake:n=16,h=1,d=1,a=2,k=2"),
        random.Random(1).randbytes(length),
        Signer("masked"),
    )
    signature = signer.sign(key, message)[0]
    assert signature == reference.sign(key, message)
    assert signer.verify(key.public_key, message, signature)[0]


FULL = [
    case(target, params, params.name not in ("shake-128f", "sha2-128f"))
    for target in ("accel", "masked")
    for params in slhdsa.STANDARD_SETS
    if not Design(target).refusal(params)
]


@pytest.mark.parametrize(("target", "params"), FULL)
def test_nist_vectors_in_fewer_cycles_than_sloth(test_data, target, params):
    signer, theirs = Signer(target), published.CYCLES[target, params.name]
    fields = next(nist(test_data, "keygen", params))
    key, cycles = signer.keygen(
        params, *(bytes.fromhex(fields[name]) for name in ("skSeed", "skPrf", "pkSeed"))
    )
    assert key.to_bytes().hex() == fields["sk"].lower()
    assert cycles < theirs[0]

    cases = list(nist_signing(test_data, params))
    key, message, opt_rand, digest = cases[slhdsa.STANDARD_SETS.index(params) % len(cases)]
    signature, cycles = signer.sign(key, message, opt_rand)
    assert hashlib.sha256(signature).hexdigest() == digest
    assert cycles < theirs[1]
    if params.name == "shake-128f":
        assert signature == reference.sign(key, message, opt_rand)

    for fields in nist(test_data, "sigver", params):
        signature = bytes.fromhex(fields["signature"])
        if len(signature) == params.sig_bytes:
            public = PublicKey.from_bytes(params, bytes.fromhex(fields["pk"]))
            assert signer.verify(public, fields["encoded"], signature)[0] == fields["testPassed"]


def test_cpu_verifies_a_nist_signature(test_data):
    params = get_params("shake-128s")
    fields = next(fields for fields in nist(test_data, "sigver", params) if fields["testPassed"])
    key = PublicKey.from_bytes(params, bytes.fromhex(fields["pk"]))
    assert Signer("cpu").verify(key, fields["encoded"], bytes.fromhex(fields["signature"]))[0]


def test_cpu_gives_the_first_fors_values_of_a_nist_signature(test_data):
    params = get_params("shake-128f")
    key, message, opt_rand, digest = min(nist_signing(test_data, params), key=lambda found: len(found[1]))
    signature = slhdsa.sign_internal(key, message, opt_rand)
    assert hashlib.sha256(signature).hexdigest() == digest

    soc = BootedSoc("cpu")
    load = KeyLoad.split("cpu", key.sk_seed, key.sk_prf, key.pk_seed, key.pk_root, bytes(SPLIT_BYTES))
    mailbox.transact(soc, mailbox.load_key(params, load), lambda: soc.step(10_000, start=True))
    mailbox.post(soc, mailbox.sign(params, message, opt_rand))
    soc.step(7_000_000, start=True)
    two_trees = (1 + 2 * (1 + params.a)) * params.n
    assert soc.read(MAP.MAILBOX_SIGNATURE, two_trees) == signature[:two_trees]


@pytest.mark.long
@pytest.mark.parametrize("name", ["shake-128f", "sha2-128f"])
def test_cpu_makes_a_whole_nist_signature(test_data, name):
    key, message, opt_rand, digest = next(nist_signing(test_data, get_params(name)))
    signature = Signer("cpu").sign(key, message, opt_rand)[0]
    assert hashlib.sha256(signature).hexdigest() == digest
    assert signature == reference.sign(key, message, opt_rand)


def test_a_keccak_prf_signature_verifies_as_standard_sha2():
    key = random_key("sha2-keccak-prf:n=24,h=2,d=2,a=2,k=2")
    assert key.public_key.params.family is slhdsa.Family.SHA2
    assert reference.verify(key.public_key, b"m", Signer("masked").sign(key, b"m")[0])


def test_cycle_and_size_goals():
    rows = {(row.target, row.operation): row for row in bench_hardware([get_params("shake-128f")])}
    assert all(
        row.cycles < published.cycles_of(row.target, row.params, row.operation) for row in rows.values()
    )
    assert rows["accel", "sign"].cycles <= 3_200_000
    assert rows["masked", "sign"].cycles <= 3_400_000
    # Every tree once: 105,196 calls, as in Genet's model.
    calls = {"PRF_msg": 1, "H_msg": 1, "PRF": 8272, "F": 94512, "H": 2233, "T": 177}
    assert rows["masked", "sign"].hash_calls == calls

    key = random_key("shake-128s")
    valid, cycles = Signer("accel").verify(key.public_key, b"m", slhdsa.sign_internal(key, b"m"))
    assert valid and cycles <= 120_000


@pytest.mark.parametrize(
    ("target", "name"),
    [("accel", "sha2"), ("masked", "sha2-keccak-prf"), pytest.param("cpu", "sha2", marks=pytest.mark.long)],
)
def test_firmware_fits_in_sloths_memory(target, name):
    # Frames have fixed sizes and nothing recurses, so a small set goes as deep as a large one.
    for row in bench_hardware([get_params(f"{name}:n=32,h=1,d=1,a=2,k=2")], [target]):
        assert row.firmware_bytes <= published.FIRMWARE_BYTES
        assert 2_000 < row.stack_bytes <= 4_000
