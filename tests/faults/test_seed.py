"""The attacks on SK.seed. The reduced hashes here are written from the standards, apart from the lab's."""

import hashlib
import json
import random
import shlex
import stat
import struct
from pathlib import Path

import pytest
from faults.fault_support import SMALL
from faults.keccak_model import keccak

from slhlab import slhdsa
from slhlab.faults import HashSource, Request
from slhlab.faults.grading import Outcome
from slhlab.faults.releases import ReleaseGrader
from slhlab.faults.seed.attack import PrfOutput, SeedAttack, revealed_outputs, sha256_rounds
from slhlab.faults.seed.screen import PART, TWO_ROUND_OUTPUT, weak_outputs
from slhlab.slhdsa import reference
from slhlab.slhdsa.hashes import Address, AddressType, Hashes

SIZES = (16, 24, 32)
TALL = "shake:n=16,h=64,d=32,a=2,k=4"  # whose addresses are as long as in a standard set


PRIMES = [p for p in range(2, 312) if all(p % q for q in range(2, p))]


def compress(state, block, rounds=range(64), adds=True):
    def mix(word, *rotations, shift=32):
        result = word >> shift
        for by in rotations:
            result ^= (word >> by | word << 32 - by) % 2**32
        return result

    w = list(struct.unpack(">16I", block))
    while len(w) < 64:
        w.append((w[-16] + mix(w[-15], 7, 18, shift=3) + w[-7] + mix(w[-2], 17, 19, shift=10)) % 2**32)
    a, b, c, d, e, f, g, h = state
    for t in rounds:
        t1 = h + mix(e, 6, 11, 25) + (e & f ^ ~e & g) + int(PRIMES[t] ** (1 / 3) % 1 * 2**32) + w[t]
        t2 = mix(a, 2, 13, 22) + (a & b ^ a & c ^ b & c)
        a, b, c, d, e, f, g, h = (t1 + t2) % 2**32, a, b, c, (d + t1) % 2**32, e, f, g
    return [
        (new + (old if adds else 0)) % 2**32 for new, old in zip((a, b, c, d, e, f, g, h), state, strict=True)
    ]


def cut_prf(key, address, rounds, adds=True):
    if key.params.prf_on_keccak:
        return keccak(key.pk_seed + address.to_bytes() + key.sk_seed, rounds)[: key.params.n]
    state = compress([int(p**0.5 % 1 * 2**32) for p in PRIMES[:8]], key.pk_seed.ljust(64, b"\0"))
    text = address.compressed() + key.sk_seed
    block = (text + b"\x80").ljust(56, b"\0") + (8 * (64 + len(text))).to_bytes(8)
    return struct.pack(">8I", *compress(state, block, rounds, adds))[: key.params.n]


def new_key(params, number=0):
    params = slhdsa.get_params(params)
    return slhdsa.keygen(params, hashlib.shake_128(b"%d" % number).digest(3 * params.n))


def small(family, n):
    return f"{family}:n={n},h=2,d=2,a=2,k=3"


def addresses(number):
    draw = random.Random(number).getrandbits
    while True:
        yield Address(0, draw(63), AddressType.FORS_PRF, draw(3), 0, draw(11))


def attack_on(key):
    address = Address(1, 0, AddressType.WOTS_PRF)
    witness = PrfOutput(address, Hashes(key.params, key.pk_seed).prf(address, key.sk_seed))
    return SeedAttack(key.params, key.public_key, [witness])


@pytest.mark.parametrize(("family", "rounds"), [("shake", 24), ("sha2", 64)])
def test_with_every_round_the_hashes_of_these_tests_are_the_standard_ones(family, rounds):
    key, address = new_key(small(family, 24)), next(addresses(0))
    assert cut_prf(key, address, range(rounds)) == Hashes(key.params, key.pk_seed).prf(address, key.sk_seed)


@pytest.mark.parametrize("n", SIZES)
def test_one_round_of_keccak_falls_with_any_constant(n):
    for number, address in zip(range(48), addresses(n), strict=False):
        key = new_key(small("shake", n), number)
        assert (
            attack_on(key).from_one(PrfOutput(address, cut_prf(key, address, [number % 24]))).seed
            == key.sk_seed
        )
    for rounds in ([], [0, 1], range(24)):
        assert attack_on(key).from_one(PrfOutput(address, cut_prf(key, address, rounds))) is None


@pytest.mark.parametrize("n", SIZES)
@pytest.mark.parametrize("rounds", [(0, 1), (22, 23), (0, 23)])
def test_two_rounds_of_keccak_fall_to_five_outputs_but_not_to_two(n, rounds):
    key = new_key(small("shake", n))
    outputs = [
        PrfOutput(each, cut_prf(key, each, rounds)) for _, each in zip(range(5), addresses(n), strict=False)
    ]
    assert attack_on(key).from_two_rounds(outputs).seed == key.sk_seed
    assert attack_on(key).from_two_rounds(outputs[:2]) is None


@pytest.mark.parametrize(("n", "falling"), [(16, [9, 10]), (24, [11, 12]), (32, [13, 14, 15, 16])])
@pytest.mark.parametrize("adds", [True, False])
def test_the_first_rounds_of_sha256_fall(n, falling, adds):
    fell = []
    for rounds, address in zip([*range(20), 64], addresses(n), strict=False):
        key = new_key(small("sha2", n), rounds)
        if found := attack_on(key).from_one(PrfOutput(address, cut_prf(key, address, range(rounds), adds))):
            assert found.seed == key.sk_seed and f"{rounds} rounds" in found.method
            fell.append(rounds)
    assert fell == falling == list(sha256_rounds(key.params))


@pytest.mark.parametrize("path", slhdsa.code_paths())
@pytest.mark.parametrize("family", ["shake", "sha2", "sha2-keccak-prf"])
def test_a_seed_is_found_at_any_offset(family, path, monkeypatch):
    monkeypatch.setenv("SLHLAB_SIMD", path)
    key, noise = new_key(small(family, 24)), random.Random(0).randbytes(80)
    for at in (0, 1, 6, 37, 80):
        data = noise[:at] + key.sk_seed + noise[at:]
        assert attack_on(key).in_bytes(data).seed == key.sk_seed
        assert at % 2 or attack_on(key).in_bytes(struct.pack(">26I", *struct.unpack("<26I", data)))
    assert attack_on(key).in_bytes(noise + key.sk_seed[:-1]) is None


def test_a_seed_that_fits_the_witness_but_not_the_root_is_refused():
    key = new_key(SMALL)
    other = slhdsa.SecretKey(key.params, key.sk_seed, key.sk_prf, key.pk_seed, bytes(16))
    assert attack_on(other).in_bytes(key.sk_seed) is None


@pytest.mark.parametrize("family", ["shake", "sha2"])
@pytest.mark.parametrize("n", SIZES)
def test_the_screen_lists_the_outputs_of_reduced_hashes(family, n):
    key, address = new_key(small(family, n)), next(addresses(1))
    weak = weak_outputs(key.params, key.sk_seed, key.pk_seed, address)
    assert {each.secret for each in weak.values()} == {
        "SK.seed",
        PART if family == "sha2" else TWO_ROUND_OUTPUT,
    }
    for value, (mask, adds, secret) in weak.items():
        assert value == cut_prf(key, address, [i for i in range(64) if mask >> i & 1], adds)
        assert bool(attack_on(key).from_one(PrfOutput(address, value))) == (secret == "SK.seed")


def test_a_release_is_graded_by_what_it_gives_of_the_seed():
    request = Request.from_seed(slhdsa.get_params(SMALL), 0)
    grader, key = ReleaseGrader(request), request.key
    right = grader.fault_free
    address, value = revealed_outputs(key.public_key, request.message, right)[-1]
    cut = {n: right.replace(value, cut_prf(key, address, range(n))) for n in range(4)}
    assert [grader.grade(cut[n]).secret for n in cut] == ["", "SK.seed", TWO_ROUND_OUTPUT, ""]
    assert [n for n in cut if grader.grade(cut[n]).outcome is Outcome.SEED_RECOVERED] == [1]
    assert grader.grade(cut[1][:-16], "hang").outcome is Outcome.SEED_RECOVERED
    assert grader.grade(None, "crash", b"abc" + key.sk_seed).outcome is Outcome.SEED_RECOVERED
    assert grader.grade(right, "released", key.sk_seed).outcome is Outcome.SEED_RECOVERED
    part = grader.grade(bytes(len(right)), "crash", key.sk_seed[:12])
    assert (part.outcome, part.secret) == (Outcome.CRASH, "SK.seed")


@pytest.mark.parametrize(
    ("params", "cut", "rounds", "adds"),
    [
        (SMALL, "rounds=1,first=23", [23], True),
        (SMALL, "rounds=0", [], True),
        (small("sha2", 24), "rounds=12,add=no", range(12), False),
        (small("sha2", 16), "rounds=30,first=34", range(34, 64), True),
    ],
)
def test_the_model_cut_runs_the_rounds_that_it_names(params, cut, rounds, adds):
    target = HashSource(params).target()
    key = target.request.key
    address, _ = revealed_outputs(key.public_key, target.request.message, target.grader.fault_free)[0]
    replay = target.inject(text := f"{target.revealed_sites()[0]},model=cut,{cut}")
    assert replay.injection.fault == text
    assert replay.output[key.params.n : 2 * key.params.n] == cut_prf(key, address, rounds, adds)


@pytest.mark.parametrize(
    ("params", "rounds"), [(small("shake", 32), 24), (small("sha2", 32), 80), (small("sha2", 16), 64)]
)
@pytest.mark.parametrize(
    "site", ["wots-key:layer=0,leaf=0", "fors-key:pass=1", "tree-node:layer=0,height=1,node=0"]
)
def test_a_cut_that_keeps_every_round_is_harmless(params, rounds, site):
    inject = HashSource(params).target().inject
    assert inject(f"{site},model=cut,rounds={rounds}").injection.grade.outcome is Outcome.HARMLESS
    assert inject(f"{site},model=cut,rounds={rounds - 1}").injection.grade.outcome.exploitable


@pytest.mark.parametrize(("params", "cuts", "falling"), [(SMALL, 47, 2), (small("sha2", 16), 191, 4)])
def test_a_sweep_of_cuts_finds_the_seed_unaided(cli, tmp_path, params, cuts, falling):
    options = ("--params", params, "--model", "cut", "--injections", "all", "--workers", 1, "--json")
    result = cli("faults", "sweep", *options, "--countermeasure", "verify,recompute", "--out", tmp_path).json
    target = HashSource(params).target()
    sites, (verified, twice) = target.revealed_sites(), result["countermeasures"]
    below_the_top = [site for site in sites if "layer=1" not in site]
    assert verified["outcomes"]["seed-recovered"] == falling * len(below_the_top)
    assert verified["verifies"] == cuts * len(below_the_top)
    assert twice["detected"] == twice["injections"] == 2 * cuts * len(sites)
    assert (result["verdict"], result["findings"][0]["outcome"]) == ("exploitable", "seed-recovered")
    assert result["withstands"] == (
        "Under verify, the signer does not withstand a single cut; under recompute, it withstands every "
        "single cut of a PRF call whose output is revealed."
    )
    seed = target.request.key.sk_seed.hex()
    assert not any(seed in (tmp_path / name).read_text() for name in ("result.json", "report.html"))


def test_a_sweep_attacks_its_two_round_outputs_together(cli, tmp_path):
    options = ("--params", TALL, "--model", "cut", "--injections", "all", "--workers", 1, "--json")
    several = cli("faults", "sweep", *options, "--out", tmp_path).json["seed_from_several"]
    assert len(several["faults"]) >= 4 and all("rounds=2" in each for each in several["faults"])
    command = shlex.split(several["command"])[1:]
    replayed = cli(*command, "--json").json
    assert replayed["outcome"] == "seed-recovered" and "seed-recovered" not in replayed["outcomes"]
    assert cli(*command[:-3], "--apart", "--json").json["outcome"] is None


class Device:
    """Signs with the Python reference. Each tree is computed once, so a faulty signature stays valid."""

    def __init__(self, params, monkeypatch):
        self.key, self.count, self.cuts = new_key(params), 0, {}
        slhdsa.write_key_pair(self.key, Path("sk.raw"), Path("pk.raw"), "raw")
        Path("set").mkdir()
        device = self

        class Cutting(Hashes):
            def prf(self, adrs, sk_seed):
                rounds = device.cuts(adrs)
                return super().prf(adrs, sk_seed) if rounds is None else cut_prf(device.key, adrs, rounds)

        monkeypatch.setattr(reference, "Hashes", Cutting)

    def save(self, message, signature):
        Path(f"set/{self.count}.msg").write_bytes(message)
        Path(f"set/{self.count}.sig").write_bytes(signature)
        self.count += 1

    def sound(self, message):
        signature = slhdsa.sign(self.key, message, deterministic=True)
        return signature, revealed_outputs(self.key.public_key, slhdsa.encode_message(message), signature)

    def sign(self, message, cuts):
        self.cuts = cuts
        self.save(message, reference.sign(self.key, slhdsa.encode_message(message), self.key.pk_seed))

    def replace(self, message, number, rounds):
        """As a signer does that computes a revealed value apart from its tree."""
        signature, outputs = self.sound(message)
        address, value = outputs[number]
        self.save(message, signature.replace(value, cut_prf(self.key, address, rounds)))


@pytest.fixture
def device(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda params: Device(params, monkeypatch)


@pytest.fixture
def analyse(cli):
    def run(signer, *options):
        named = ("--pub", "pk.raw", "--params", signer.key.params.name)
        return cli("faults", "analyse", "set", *named, *options, "--json").json

    return run


@pytest.mark.parametrize(
    ("family", "n", "rounds"),
    [("shake", 16, [0]), ("shake", 32, [23]), ("sha2-keccak-prf", 24, [0]), ("sha2", 16, range(10))],
)
@pytest.mark.parametrize("kind", [AddressType.FORS_PRF, AddressType.WOTS_PRF])
def test_one_valid_signature_among_sound_ones_gives_the_seed(device, analyse, family, n, rounds, kind):
    signer = device(small(family, n))
    for message in (b"a", b"b", b"c"):
        signer.save(message, signer.sound(message)[0])
    assert analyse(signer)["sk_seed"] is None
    address = next(each for each, _ in signer.sound(b"d")[1] if each.type == kind and not each.layer)
    signer.sign(b"d", {address: rounds}.get)
    Path("evil").write_bytes(b"never signed")
    result = analyse(signer, "--out", "out", "--forge", "evil", "--sig", "evil.sig")
    assert (result["verdict"], result["valid"], result["sk_seed"]) == (
        "exploitable",
        4,
        signer.key.sk_seed.hex(),
    )
    assert (
        result["seed_search"]["shown_by"] == ["3"]
        and json.loads(Path("out/result.json").read_text()) == result
    )
    assert slhdsa.verify(signer.key.public_key, b"never signed", Path("evil.sig").read_bytes())
    assert stat.S_IMODE(Path("out/result.json").stat().st_mode) == 0o600
    assert result["sk_seed"] not in Path("out/report.html").read_text()


@pytest.mark.parametrize(("family", "rounds"), [("shake", [0]), ("sha2", range(10))])
def test_a_signature_without_any_sound_output_gives_the_seed(device, analyse, family, rounds):
    signer = device(small(family, 16))
    signer.sign(b"a", lambda _: rounds)
    result = analyse(signer)
    assert (result["valid"], result["sk_seed"]) == (0, signer.key.sk_seed.hex())


def test_key_bytes_in_a_signature_give_the_seed(device, analyse):
    signer = device(SMALL)
    signature = signer.sound(b"a")[0]
    signer.save(b"a", signature[:21] + signer.key.sk_seed + signature[37:])
    assert analyse(signer)["sk_seed"] == signer.key.sk_seed.hex()


@pytest.mark.parametrize("same_tree", [True, False])
def test_two_round_outputs_are_found_among_sound_ones(device, analyse, same_tree):
    signer = device(TALL)
    for number in range(8):
        signer.replace(b"%d" % number, 2 if same_tree else number % 4, (0, 1))
        sound = b"another %d" % number if same_tree else b"%d" % number
        signer.save(sound, signer.sound(sound)[0])
    result = analyse(signer)
    assert result["sk_seed"] == signer.key.sk_seed.hex() and "two rounds" in result["seed_search"]["method"]


def test_a_spent_budget_is_no_pass(device, analyse, cli):
    signer = device(SMALL)
    for number in range(12):
        signer.save(b"%d" % number, signer.sound(b"%d" % number)[0])
    whole, part = analyse(signer), analyse(signer, "--budget", 5)
    assert (whole["verdict"], whole["seed_search"]["tried"]) == ("none-found", 12)
    assert (part["verdict"], part["seed_search"]["tried"]) == ("inconclusive", 5)
    assert [each["code"] for each in part["doubts"]] == ["unsearched-signatures"]
    refused = cli("faults", "analyse", "set", "--pub", "pk.raw", "--params", SMALL, "--budget", 0)
    refused.assert_error(2, "at least 1 signature")


def test_the_signature_of_another_signer_gives_its_seed(cli, test_data):
    folder = test_data / "cases/signer/one-round"
    shown = cli("faults", "analyse", folder, "--pub", folder / "pk.pem").out
    assert "SK.seed: 6465666768696a6b6c6d6e6f70717273" in shown


@pytest.mark.long
@pytest.mark.parametrize(("family", "count"), [("shake", 1000), ("sha2", 200)])
@pytest.mark.parametrize("n", SIZES)
def test_the_attacks_succeed_as_often_as_the_manual_says(family, n, count):
    for number, address in zip(range(count), addresses(n), strict=False):
        attack = attack_on(key := new_key(small(family, n), number))
        weak = weak_outputs(key.params, key.sk_seed, key.pk_seed, address)
        values = [value for value in weak if weak[value].secret == "SK.seed"]
        assert attack.from_one(PrfOutput(address, values[number % len(values)])).seed == key.sk_seed
        if family == "shake":
            four = [each for _, each in zip(range(4), addresses(number), strict=False)]
            outputs = [PrfOutput(each, cut_prf(key, each, (0, 1))) for each in four]
            assert attack.from_two_rounds(outputs).seed == key.sk_seed
