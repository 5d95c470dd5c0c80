"""The host signer against the reference and known answers, with no outside files."""

import ctypes
import hashlib
import random
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
from slhdsa.signer_support import TINY, seeded_key

from slhlab import InputError
from slhlab.slhdsa import (
    Family,
    PublicKey,
    SecretKey,
    code_paths,
    encode_message,
    get_params,
    host,
    keygen,
    reference,
    sign,
    sign_internal,
    verify,
    verify_internal,
)
from slhlab.slhdsa._kupyna import kupyna256

# SHA-256 of OpenSSL 4.0.1's deterministic signature of "abc", with the seed 00 01 02 ...
OPENSSL_ANSWERS = {
    "shake-128f": "bb095008ae794ef660c4189f9fef4ec0613c61646b426d550200949cd8e3d8a5",
    "sha2-128f": "7c4622720e758897ec5f2089049bb5e5d98fc2e88bfdacf4fad3a1e20f80d5f8",
    "shake-192f": "34143317940905bf9a1f9d30fde47707f0c2b85a8aa01c5dfcf5ec28d716e294",
    "sha2-256f": "95af7cab7991d80101be2e55871758d9e7cf68849be2989ba21b1f313a3be46b",
}
SHAPES = [
    "n=16,h=1,d=1,a=1,k=1",  # a single FORS root, and no tree address
    "n=16,h=5,d=1,a=9,k=2",  # more than one group of WOTS+ keys, and more than one batch of FORS leaves
    "n=24,h=4,d=2,a=2,k=64",
    "n=32,h=2,d=2,a=5,k=7",
]


@pytest.mark.parametrize("name", OPENSSL_ANSWERS)
def test_known_answers(name, each_path):
    key = keygen(name, bytes(range(3 * get_params(name).n)))
    signature = sign(key, b"abc", deterministic=True)
    assert hashlib.sha256(signature).hexdigest() == OPENSSL_ANSWERS[name]
    assert verify(key.public_key, b"abc", signature)


def test_known_answers_of_the_reference():
    key = reference.keygen(get_params("shake-128f"), *(bytes(range(i, i + 16)) for i in (0, 16, 32)))
    signature = reference.sign(key, encode_message(b"abc"))
    assert hashlib.sha256(signature).hexdigest() == OPENSSL_ANSWERS["shake-128f"]
    assert kupyna256(b"\xff").hex() == "ea7677ca4526555680441c117982ea14059ea6d0d7124d6ecdb3deec49e890f4"


def check_against_reference(name):
    rng = random.Random(name)
    params = get_params(name)
    seeds = [rng.randbytes(params.n) for _ in range(3)]
    message, opt_rand = rng.randbytes(70), rng.randbytes(params.n)
    key = reference.keygen(params, *seeds)
    expected = reference.sign(key, message, opt_rand)
    assert reference.verify(key.public_key, message, expected)
    for path in code_paths():
        assert keygen(params, b"".join(seeds), simd=path) == key, path
        assert sign_internal(key, message, opt_rand, simd=path) == expected, path
        assert verify_internal(key.public_key, message, expected, simd=path), path


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("family", Family, ids=lambda family: family.label)
def test_every_path_equals_the_reference(family, shape):
    check_against_reference(f"{family.label}:{shape}")


@pytest.mark.parametrize("name", ["kupyna-256f", "sha2-128f-keccak-prf", "sha2:n=16,h=65,d=65,a=1,k=1"])
def test_whole_research_sets_equal_the_reference(name):
    check_against_reference(name)


@pytest.mark.long
@pytest.mark.parametrize("name", ["kupyna-256s", "shake:n=16,h=9,d=1,a=15,k=64"])
def test_large_research_sets_equal_the_reference(name):
    check_against_reference(name)


@pytest.mark.parametrize(("family", "n"), [("shake", 16), ("sha2", 16), ("sha2", 24), ("kupyna", 32)])
def test_every_padding_of_the_message_hashes(family, n):
    """Lengths through one whole block. The reference recomputes R, and H_msg in verifying."""
    key = seeded_key(f"{family}:n={n},h=1,d=1,a=4,k=8")
    hashes = reference.Hashes(key.params, key.pk_seed)
    for length in range(65 if family == "kupyna" else 137):
        message = bytes(range(length))
        (signature,) = {sign_internal(key, message, simd=path) for path in code_paths()}
        assert signature[:n] == hashes.prf_msg(key.sk_prf, key.pk_seed, message)
        assert reference.verify(key.public_key, message, signature)


def test_a_change_to_any_value_is_rejected(each_path):
    key = seeded_key(TINY)
    signature = sign(key, b"image", deterministic=True)
    for start in range(0, len(signature), 16):
        damaged = bytearray(signature)
        damaged[start + start // 16 % 16] ^= 1
        assert not verify(key.public_key, b"image", damaged)
    for byte in range(32):
        raw = bytearray(key.public_key.to_bytes())
        raw[byte] ^= 0x80
        assert not verify(PublicKey.from_bytes(TINY, raw), b"image", signature)
    assert verify(key.public_key, b"image", signature)


def test_signing_is_hedged_unless_asked_otherwise():
    key = seeded_key(TINY)
    assert sign(key, b"m") != sign(key, b"m")
    assert sign(key, b"m", deterministic=True) == sign(key, b"m", opt_rand=key.pk_seed)
    assert keygen(TINY) != keygen(TINY)


def test_keccak_prf_signatures_verify_as_standard_but_the_secret_key_differs():
    key = seeded_key("sha2-128f-keccak-prf")
    assert key.public_key.params == get_params("sha2-128f")
    assert verify(key.public_key, b"m", sign(key, b"m"))
    assert key.pk_root != seeded_key("sha2-128f").pk_root


def test_repr_hides_the_secrets():
    key = SecretKey(get_params(TINY), b"S" * 16, b"P" * 16, b"s" * 16, b"r" * 16)
    assert "ssss" in repr(key)
    assert "SSSS" not in repr(key)
    assert "PPPP" not in repr(key)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda key: verify(key.public_key, b"", bytes(1455)), "signature has 1,455 bytes.*needs 1,456"),
        (lambda key: verify(key.public_key, b"", bytes(1457)), "signature has 1,457 bytes"),
        (lambda key: sign(key, b"", context=bytes(256)), "context has 256 bytes"),
        (lambda key: verify(key.public_key, b"", bytes(1456), context=bytes(256)), "context has 256 bytes"),
        (lambda key: sign(key, b"", context="text"), "a context is bytes"),
        (lambda key: sign(key, b"", prehash="md5"), "unknown pre-hash 'md5'"),
        (lambda key: sign(key, b"", opt_rand=bytes(15)), "opt_rand has 15 bytes"),
        (lambda key: sign(key, b"", opt_rand=bytes(16), deterministic=True), "takes no opt_rand"),
        (lambda key: sign(key, "text"), "a message is bytes"),
        (lambda key: keygen(TINY, bytes(47)), "seed has 47 bytes"),
        (lambda key: keygen(TINY, 48), "seed is 48 bytes, not int"),
        (lambda key: sign_internal(key, b"", simd="mmx"), "code path 'mmx' is not available"),
    ],
)
def test_bad_arguments_are_refused_with_their_cause(call, cause):
    with pytest.raises(InputError, match=cause):
        call(seeded_key(TINY))


def test_the_setting_forces_a_path(monkeypatch):
    monkeypatch.delenv("SLHLAB_SIMD", raising=False)
    assert host.code_path() == code_paths()[0]
    monkeypatch.setenv("SLHLAB_SIMD", "portable")
    assert host.code_path() == "portable"
    monkeypatch.setenv("SLHLAB_SIMD", "mmx")
    with pytest.raises(InputError, match="SLHLAB_SIMD='mmx'"):
        keygen(TINY)


def test_threads_sign_independently():
    keys = [seeded_key("sha2-128f", seed) for seed in range(8)]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(sign_internal, keys, [b"m"] * 8)) == [sign_internal(key, b"m") for key in keys]


def test_signing_releases_the_gil():
    """With switching off, this thread can only run before the signer is done if the signer lets go."""
    key, interval = seeded_key("shake-256f"), sys.getswitchinterval()

    def overtakes_the_signer():
        done = []
        thread = threading.Thread(target=lambda: done.append(sign_internal(key, b"", simd="portable")))
        thread.start()
        first = not done
        thread.join()
        assert done
        return first

    sys.setswitchinterval(1000)
    try:
        assert any(overtakes_the_signer() for _ in range(100))  # a busy machine may wake this thread late
    finally:
        sys.setswitchinterval(interval)


def test_long_work_shows_progress_and_can_be_interrupted(monkeypatch):
    amounts = []

    @contextmanager
    def progress(label, total):
        amounts.append(total)
        yield advance

    def advance(amount):
        amounts.append(amount)
        if amounts[0] > 2**24:
            raise KeyboardInterrupt

    key = seeded_key("sha2:n=16,h=2,d=1,a=15,k=4")
    expected = sign_internal(key, b"m")
    monkeypatch.setattr(host, "progress", progress)
    monkeypatch.setattr(host, "_LONG_WORK", 0)
    assert sign_internal(key, b"m") == expected
    assert amounts == [4 * 2**15 + 4 * 35, 2**16, 2**16]
    amounts.clear()
    with pytest.raises(KeyboardInterrupt):
        keygen("shake:n=32,h=24,d=1,a=1,k=1")  # an hour's work
    assert len(amounts) == 2


def stack_after(work):
    """The whole stack of a new thread, just after it has run `work`."""

    def snapshot():
        libc = ctypes.CDLL(None)
        libc.pthread_self.restype = ctypes.c_void_p
        attributes, start, size = ctypes.create_string_buffer(128), ctypes.c_void_p(), ctypes.c_size_t()
        libc.pthread_getattr_np(ctypes.c_void_p(libc.pthread_self()), attributes)
        libc.pthread_attr_getstack(attributes, ctypes.byref(start), ctypes.byref(size))
        libc.pthread_attr_destroy(attributes)
        work()
        return ctypes.string_at(start.value + size.value - 2**18, 2**18)

    with ThreadPoolExecutor(1) as pool:
        return pool.submit(snapshot).result()


@pytest.mark.skipif(sys.platform != "linux", reason="reads the stack through glibc")
@pytest.mark.parametrize("family", ["shake", "sha2"])
def test_no_secret_stays_on_the_stack(family, each_path):
    key = seeded_key(f"{family}:n=32,h=4,d=2,a=3,k=4", each_path + family)

    def traces_of(value, stack):
        words = [value[i : i + 4] for i in range(0, len(value), 4)]
        return sum(word in stack or word[::-1] in stack for word in words)

    for work in (lambda: sign(key, b"m"), lambda: host.is_consistent(key)):
        assert traces_of(key.sk_seed + key.sk_prf, stack_after(work)) == 0
    # The control: verification wipes nothing, and the search finds what it leaves.
    signature = sign(key, b"m")
    assert traces_of(key.pk_root, stack_after(lambda: verify(key.public_key, b"m", signature))) > 0
