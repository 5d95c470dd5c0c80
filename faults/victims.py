"""Faulted signers for a forger to query: the host's C signer, or any target that can be faulted."""

from contextlib import ExitStack
from dataclasses import replace

from slhlab.catalog.countermeasures import find_countermeasure
from slhlab.errors import InputError
from slhlab.faults import _inject
from slhlab.faults.countermeasures import cache_size
from slhlab.faults.hash_sites import SiteSet
from slhlab.faults.source import TargetSource
from slhlab.slhdsa import Params, SecretKey
from slhlab.slhdsa.host import code_path
from slhlab.targets.capabilities import HashCalls
from slhlab.targets.faulting import Draws, Request


def _layer_to_strike(params: Params) -> int:
    if params.d < 2:
        raise InputError(f"{params.label} has one layer, so there is no tree to graft")
    return params.d - 2


class FaultedSigner:
    """A signer with a simulated fault in every signature. Call it with an M' to get what it releases.

    Each fault flips one bit in a random chain step of one layer. That is the highest layer whose root is
    signed afresh, since its keys are the fewest, and so are soonest used twice.
    """

    def __init__(
        self,
        key: SecretKey,
        countermeasure: str = "none",
        seed: int = 0,
        deterministic: bool = False,
        size: int | None = None,
    ) -> None:
        params, protection = key.params, find_countermeasure(countermeasure, "hash")
        size = cache_size(params, protection, size)
        self.layer = max(0, _layer_to_strike(params) - (size if countermeasure == "layer-cache" else 0))
        self._signer = _inject.Signer(key, code_path(), protection.number, size)
        self._sites = SiteSet([f"wots-step:layer={self.layer}"], params, 1)
        self._seed, self._queries, self._n = seed, 0, params.n
        self._fixed_rand = key.pk_seed if deterministic else None

    def __call__(self, message: bytes) -> bytes | None:
        """The signature of M', or None if the signer refuses."""
        draws = Draws(self._seed, "query", self._queries)
        self._queries += 1
        fault = self._sites[draws.below(len(self._sites))]._replace(argument=draws.below(8 * self._n))
        return self._signer.query(
            message, self._fixed_rand or draws.take(self._n), [fault], draws.below(1 << 64)
        )[0]


class FaultedTarget(ExitStack):
    """A target that gets one random fault in every query. Use it in a `with` block.

    Where the target can be aimed at, and no window is given, faults strike the layer beneath the top one.
    """

    def __init__(self, source: TargetSource, key: SecretKey, deterministic: bool = False) -> None:
        super().__init__()
        source.target.get(HashCalls)
        if source.spec.level == "boot":
            raise InputError("a boot loader makes no signatures to forge from")
        self._source, self._key, self._deterministic = source, key, deterministic
        self._place, self._queries = f"layer {_layer_to_strike(key.params)}", 0

    def __call__(self, message: bytes) -> bytes | None:
        """Whatever lies in the place of the signature of M', unless the target has withheld it."""
        key, spec, number = self._key, self._source.spec, self._queries
        opt_rand = (
            key.pk_seed if self._deterministic else Draws(spec.seed, "query", number).take(key.params.n)
        )
        if (request := Request(key, message, opt_rand)) != self._source.request:
            self._open(replace(self._source, request=request))
        if (
            not number
            and spec.window == "all"
            and (cycles := self._injector.survey().windows.get(self._place))
        ):
            self._open(replace(self._source, spec=replace(spec, window=f"{cycles.start}:{cycles.stop}")))
        self._queries += 1
        return self._injector.replay(number).output

    def _open(self, source: TargetSource) -> None:
        self.close()
        self._source, self._injector = source, self.enter_context(source.open())
