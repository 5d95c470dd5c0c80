"""Recovery and specific tests on sets from elsewhere, made by a microcontroller that is modelled here."""

import hashlib
import json

import numpy as np
import pytest

from slhlab import slhdsa
from slhlab.evaluate.recovery.attack import recover

PARAMS, LENGTH = "shake-128f", 900
RHO = [0, 1, 62, 28, 27, 36, 44, 6, 55, 20, 3, 10, 43, 25, 39, 41, 45, 15, 21, 8, 18, 2, 61, 56, 14]
PIECES = {
    "words": np.arange(64).reshape(2, 32),
    "bit-interleaved": np.arange(64).reshape(32, 2).T,
    "bytes": np.arange(64).reshape(8, 8),
}


def first_round(blocks):
    """Every lane that a plain Keccak stores in its first round, as (traces, 64) bits."""
    padded = np.pad(blocks, ((0, 0), (0, 136)))
    padded[:, 64], padded[:, 135] = 0x1F, 0x80
    a = list(np.unpackbits(padded, axis=1, bitorder="little").reshape(-1, 25, 64).swapaxes(0, 1))
    c = [np.bitwise_xor.reduce(a[x::5]) for x in range(5)]
    d = [c[x - 1] ^ np.roll(c[(x + 1) % 5], 1, axis=1) for x in range(5)]
    theta = [a[i] ^ d[i % 5] for i in range(25)]
    b = {(i // 5, (2 * i + 3 * (i // 5)) % 5): np.roll(theta[i], RHO[i], axis=1) for i in range(25)}
    chi = [b[x, y] ^ (1 - b[(x + 1) % 5, y]) & b[(x + 2) % 5, y] for y in range(5) for x in range(5)]
    return [*a[:8], *c, *d, *theta, *b.values(), *chi[1:]]


def measured(path, count, key=None, layout="words", selected=False, header=b"", leaks=True, late=0):
    """A bus whose inverted weight shows. Without `key`, each trace has its own."""
    random = np.random.default_rng([count, key is None])
    names = ("pk_seed", "pk_root", "sk_seed", "randomizer", "message")
    fields = {name: random.integers(0, 256, (count, 16), np.uint8) for name in names}
    for name in names[:3] if key else ():
        fields[name][:] = np.frombuffer(getattr(key, name), np.uint8)
    blocks = []
    for seed, root, secret, r, message in zip(*(map(bytes, fields[name]) for name in names), strict=True):
        digest = hashlib.shake_256(r + seed + root + header + message).digest(34)
        tree, index = int.from_bytes(digest[25:33]) % 2**63, (digest[0] >> 2) * selected
        words = b"".join(word.to_bytes(4) for word in (6, digest[33] % 8, 0, index))
        blocks.append(list(seed + tree.to_bytes(16) + words + secret))
    lanes = first_round(np.array(blocks, np.uint8))
    weights = np.hstack([lane[:, PIECES[layout]].sum(axis=2) for lane in lanes])
    traces = np.tile(np.random.default_rng(0).normal(0, 12, LENGTH), (count, 1))
    traces[:, 80 : 80 + weights.shape[1]] -= weights * leaks
    delays = late + random.integers(-4, 5, count) * bool(late)
    traces = np.array([np.roll(row, delay) for row, delay in zip(traces, delays, strict=True)])
    if key:
        del fields["sk_seed"]
    np.savez(path, traces=(traces + random.normal(0, 1, traces.shape)).astype(np.float32), **fields)
    return path.with_suffix(".npz")


@pytest.fixture(scope="module")
def key():
    return slhdsa.keygen(PARAMS, bytes(range(100, 148)))


@pytest.mark.parametrize(
    "layout", ["words", "bit-interleaved", pytest.param("bytes", marks=pytest.mark.long)]
)
def test_each_kind_of_keccak_falls_with_and_without_a_profile(tmp_path, key, layout):
    victim = measured(tmp_path / "victim", 400, key, layout)
    for profile in (measured(tmp_path / "profile", 200, None, layout), None):
        result = recover(victim, profile, params=PARAMS)
        assert (result.sk_seed, result.attack.profiled) == (key.sk_seed, bool(profile))
        assert layout in result.to_dict()["profile"]["circuit"]


def test_the_signers_order_and_header_are_found(tmp_path, key):
    signer = {"selected": True, "header": bytes(2)}
    victim = measured(tmp_path / "victim", 400, key, **signer)
    result = recover(victim, measured(tmp_path / "profile", 200, **signer), params=PARAMS)
    assert (result.sk_seed, result.attack.profile.prefix, result.attack.profile.sites[0].follows) == (
        key.sk_seed,
        b"\0\0",
        63,
    )
    assert recover(victim, params=PARAMS).sk_seed == key.sk_seed


def test_both_sets_are_aligned_to_one_reference(cli, tmp_path, key):
    victim, profile = measured(tmp_path / "v", 60, key, late=-9), measured(tmp_path / "p", 200, late=7)
    command = ("recover", victim, "--profile", profile, "--params", PARAMS, "--effort", 0.1, "--json")
    assert cli(*command).json["sk_seed"] is None
    result = cli(*command, "--samples", "20:400", "--align", "static").json
    assert (result["sk_seed"], result["settings"]["align"]) == (key.sk_seed.hex(), "static")


def test_a_device_that_does_not_leak_gives_nothing(cli, tmp_path, key):
    victim, profile = (
        measured(tmp_path / "v", 400, key, leaks=False),
        measured(tmp_path / "p", 200, leaks=False),
    )
    for options, cause in [((), "no PRF call was found"), (("--profile", profile), "no sample shows")]:
        outcome = cli("recover", victim, "--params", PARAMS, "--out", tmp_path / cause, *options)
        assert outcome.status == 0 and cause in outcome.out


def test_the_curve_without_a_profile_starts_afresh_at_each_point(cli, tmp_path, key):
    cli("recover", measured(tmp_path / "v", 210, key), "--params", PARAMS, "--out", tmp_path / "out")
    result = json.loads((tmp_path / "out" / "result.json").read_text())
    assert [each["n_traces"] for each in result["by_traces"]][-2:] == [200, 210]
    assert result["profile"]["source"] == "none" and "without a profile" in result["summary"]


def test_what_is_missing_is_named(cli, tmp_path, key):
    victim = measured(tmp_path / "v", 20, key)
    cli("recover", victim).assert_error(2, "--params")
    cli("recover", victim, "--params", PARAMS).assert_error(2, "at least 100")
    cli("recover", victim, "--params", "shake-192f").assert_error(2, "24 bytes")
    cli("recover", victim, "--params", PARAMS, "--profile", victim).assert_error(2, "no field sk_seed. Add")
    cli("recover", victim, "--no-profile", "--profile", victim).assert_error(2, "exclude each other")


@pytest.mark.parametrize("leaks", [True, False])
def test_a_specific_test_needs_only_the_fields(cli, tmp_path, no_plots, leaks):
    path = measured(tmp_path / "p", 2000, leaks=leaks)
    options = ("--specific", "theta-output", "--params", PARAMS, "--out", tmp_path / "out", "--json")
    assert (cli("tvla", path, *options).json["verdict"] == "leak") == leaks


@pytest.mark.long
def test_sha2_on_the_cpu_falls_with_and_without_a_profile(victim):
    path, key = victim("cpu", 600, "sha2-128f", noise=5)
    assert recover(path).sk_seed == key.sk_seed
    assert recover(path, profiled=False).sk_seed == key.sk_seed
