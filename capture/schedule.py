"""The inputs of each trace, derived from the seed and the trace's number alone."""

import hashlib
from collections.abc import Mapping, Sequence
from typing import Any

from slhlab import slhdsa
from slhlab.capture.experiment import FIXED_CLASS, HELD, Experiment
from slhlab.slhdsa.hashes import Hashes
from slhlab.targets.inputs import MESSAGE_BYTES, SPLIT_BYTES, TraceInput
from slhlab.targets.signing import with_a_prf_call

FIXED = 0  # the label of the fixed class

NOT_BLIND = (
    "this is no blind test: the key follows from --seed, so anyone can guess it. Capture with --key SK.pem"
)
_GUESSED_SEEDS = 1 << 16


def _stream(seed: int) -> bytes:
    return b"slhlab inputs 1/%d/" % seed


def is_guessable(provenance: Mapping[str, Any], key: slhdsa.PublicKey) -> bool:
    """Whether the key of a one-key set came from its seed. If the set is silent, small seeds are tried."""
    n = key.params.n
    drawn = (
        hashlib.shake_128(_stream(seed) + b"key").digest(3 * n)[2 * n :] for seed in range(_GUESSED_SEEDS)
    )
    return provenance.get("key_from") == "seed" or key.pk_seed in drawn


class Schedule:
    """`schedule[i]` is the input of trace i, cut from one SHAKE128 output.

    Whatever a schedule does not fix is uniformly random, in both classes alike. That includes PK.root, which
    signing only hashes, and which would otherwise cost a key generation for each trace. The held schedules
    vary only one secret and the masks. The rest is all zeros or all ones if the fixed key is, or else drawn.
    """

    def __init__(self, experiment: Experiment) -> None:
        self.experiment = experiment
        self.params = experiment.parameter_set
        self._stream = _stream(experiment.seed)
        self.fixed_key: bytes | None = None
        self.key: slhdsa.SecretKey | None = None
        self._one_call = experiment.is_of_one_call
        self._n = n = experiment.secret_bytes
        if experiment.schedule in FIXED_CLASS:
            drawn = int.from_bytes(self._draw(b"fixed key", n)) % 2 ** experiment.subject.secret_bits(
                self.params
            )
            self.fixed_key = experiment.given_fixed_key() or drawn.to_bytes(n)
        elif experiment.schedule == "one-key":
            self.key = experiment.key or slhdsa.keygen(self.params, self._draw(b"key", 3 * n))
            # Seeds are easy to guess. Masks and noise must stay unknown to whoever lacks the key.
            self._stream += self.key.sk_prf

    def __getitem__(self, index: int) -> TraceInput:
        return self._input(index)

    def varied(self, index: int, secret: int | None, masks: int) -> TraceInput:
        """Input `index`, but with the tested secret and the masks of these numbers. None is the fixed key."""
        n = self._n
        value = self.fixed_key or bytes(n) if secret is None else self._draw(b"other key %d" % secret, n)
        return self._input(index, value, self._draw(b"masks %d" % masks, SPLIT_BYTES))

    def _input(self, index: int, secret: bytes | None = None, masks: bytes | None = None) -> TraceInput:
        n, experiment, own = self._n, self.experiment, 9 + MESSAGE_BYTES + SPLIT_BYTES
        drawn = self._draw(b"trace %d" % index, own + 5 * n)
        label, noise_key = drawn[0] & 1, int.from_bytes(drawn[1:9], "little")
        masks = masks or drawn[9 + MESSAGE_BYTES : own]
        if secret is None:
            secret = self.fixed_key if self.fixed_key and label == FIXED else drawn[own + n : own + 2 * n]
            secret = self.key.sk_seed if self.key else secret
        if experiment.schedule in HELD:
            byte = {bytes(n): b"\0", experiment.ones: b"\xff"}.get(self.fixed_key or b"")
            drawn = byte * len(drawn) if byte else self._draw(b"held", len(drawn))
        opt_rand, *keys = [drawn[i : i + n] for i in range(own, len(drawn), n)]
        if key := self.key:
            keys = [key.sk_seed, key.sk_prf, key.pk_seed, key.pk_root]
        keys[experiment.schedule == "held-prf"] = secret
        sk_seed, sk_prf, pk_seed, pk_root = keys
        load = experiment.subject.key_load(sk_seed, sk_prf, pk_seed, pk_root, masks, experiment.masks)
        message = drawn[9 : 9 + MESSAGE_BYTES]
        given = TraceInput(
            index, label, sk_seed, sk_prf, pk_seed, pk_root, message, opt_rand, load, noise_key
        )
        return with_a_prf_call(self.params, given) if self._one_call else given

    def samples(self) -> list[TraceInput]:
        """A few inputs with which to try a target. None has the fixed key, which a wrong one may have too."""
        return [self.varied(index, index, index) for index in range(16)]

    def settings(self) -> dict[str, Any]:
        """What identifies these inputs in stored results. For one key, nothing that leads to its secrets."""
        settings = self.experiment.conditions()
        if self.key:
            # The first message stands in for the seed, so that a resumed run cannot change it.
            return settings | {
                "public_key": self.key.public_key.to_bytes().hex(),
                "first_message": self[0].message.hex(),
            }
        fixed = {"fixed_key": self.fixed_key.hex()} if self.fixed_key else {}
        return settings | {"seed": self.experiment.seed, **fixed}

    def fields(self, inputs: Sequence[TraceInput]) -> dict[str, list[bytes]]:
        """What a stored set keeps beside each trace. `randomizer` is R, the start of the signature."""
        if not self.experiment.signs:
            return self.experiment.subject.fields(inputs) | {
                "trace_id": [each.message[-8:] for each in inputs]
            }
        public = ["pk_seed", "pk_root", "message", "opt_rand", *(["address"] if self._one_call else [])]
        names = public if self.key else ["sk_seed", "sk_prf", *public]
        randomizers = [
            Hashes(self.params, each.pk_seed).prf_msg(each.sk_prf, each.opt_rand, each.message)
            for each in inputs
        ]
        return {name: [getattr(each, name) for each in inputs] for name in names} | {
            "randomizer": randomizers
        }

    def _draw(self, purpose: bytes, n_bytes: int) -> bytes:
        return hashlib.shake_128(self._stream + purpose).digest(n_bytes)
