"""Key generation, signing and verification on a simulated target."""

import secrets

from slhlab._progress import progress
from slhlab.slhdsa import Params, PublicKey, SecretKey, get_params
from slhlab.slhdsa.keys import check_length
from slhlab.targets.inputs import SPLIT_BYTES, KeyLoad
from slhlab.targets.soc import mailbox
from slhlab.targets.soc._native import Stop
from slhlab.targets.soc.booted import BootedSoc
from slhlab.targets.soc.design import Design
from slhlab.targets.soc.regmap import MAP

_PROGRESS_CYCLES = 1 << 20


class Signer:
    """FIPS 205's internal functions on a target. Messages are M' (see `slhlab.slhdsa.encode_message`).

    Each method also returns the cycles from its command to its answer. Loading the key is not among them.
    """

    def __init__(self, design: Design | str) -> None:
        self._soc = BootedSoc(design)
        self._booted = self._soc.save()

    def keygen(
        self, params: Params | str, sk_seed: bytes, sk_prf: bytes, pk_seed: bytes
    ) -> tuple[SecretKey, int]:
        """Return the secret key that follows from the three seeds."""
        params = get_params(params)
        self._load(SecretKey(params, sk_seed, sk_prf, pk_seed, bytes(params.n)))
        _, cycles = self._command("Generating a key", params, mailbox.keygen())
        pk_root = self._soc.read(MAP.MAILBOX_PK_ROOT, params.n)
        return SecretKey(params, sk_seed, sk_prf, pk_seed, pk_root), cycles

    def sign(self, key: SecretKey, message: bytes, opt_rand: bytes | None = None) -> tuple[bytes, int]:
        """Return the signature of `message`. Without `opt_rand` it is the deterministic one."""
        shuffled = self._soc.design.protection.shuffles
        order_seed = secrets.token_bytes(mailbox.ORDER_SEED_BYTES) if shuffled else None
        request = mailbox.sign(key.params, message, key.pk_seed if opt_rand is None else opt_rand, order_seed)
        self._load(key)
        _, cycles = self._command("Signing", key.params, request, message)
        signature = self._soc.read(MAP.MAILBOX_SIGNATURE, key.params.sig_bytes)
        mailbox.status(self._soc)  # `dual` compares as the signature is read
        return signature, cycles

    def verify(self, key: PublicKey, message: bytes, signature: bytes) -> tuple[bool, int]:
        """Return whether the signature is valid."""
        self._soc.design.check_supports(key.params, signing=False)
        check_length(key.params, "the signature", signature, key.params.sig_bytes)
        self._soc.restore(self._booted)
        status, cycles = self._command(
            "Verifying", key.params, mailbox.verify(key, message, signature), message
        )
        return status == MAP.STATUS_OK, cycles

    def erase(self) -> int:
        """Erase the key that the last call left in the target's RAM and registers. Returns the cycles."""
        return self._soc.command(mailbox.erase())

    def _load(self, key: SecretKey) -> None:
        design = self._soc.design
        design.check_supports(key.params)
        randomness = secrets.token_bytes(SPLIT_BYTES)
        load = KeyLoad.split(design.target, key.sk_seed, key.sk_prf, key.pk_seed, key.pk_root, randomness)
        self._soc.restore(self._booted)
        self._command("Loading the key", key.params, mailbox.load_key(key.params, load))

    def _step(self, limit: int, start: bool) -> tuple[Stop, int]:
        return self._soc.step(limit, start=start)

    def _command(
        self, label: str, params: Params, request: mailbox.Request, message: bytes = b""
    ) -> tuple[int, int]:
        soc, total = self._soc, 0
        with progress(f"{label} on {soc.design.target}, cycles", None) as advance:

            def execute() -> None:
                nonlocal total
                stop, first = Stop.LIMIT, total
                while stop is not Stop.DONE:
                    if total - first > soc.cycle_budget(params):
                        raise soc.hung(f"no answer in {total - first:,} cycles")
                    stop, cycles = self._step(_PROGRESS_CYCLES, start=total == first)
                    total += cycles
                    advance(cycles)

            return mailbox.transact(soc, request, execute, message), total
