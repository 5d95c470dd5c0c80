"""Stored sets for the tests of key recovery."""

import hashlib

import pytest

from slhlab import slhdsa
from slhlab.campaign import Execution, capture
from slhlab.capture import Experiment


@pytest.fixture(scope="session")
def stored(tmp_path_factory):
    def make(*arguments, **settings):
        path = tmp_path_factory.mktemp("set") / "set.zarr"
        capture(Experiment(*arguments, **settings), path, Execution(1))
        return path

    return make


@pytest.fixture(scope="session")
def victim(stored):
    """Capture a one-key set, and return it with its key. By default the key follows from the arguments."""

    def make(target, traces, params="shake-128f", key=None, **settings):
        name = repr((target, traces, params, settings.get("noise"), settings.get("seed"))).encode()
        key = key or slhdsa.keygen(params, hashlib.shake_128(name).digest(3 * slhdsa.get_params(params).n))
        return stored(target, params, traces, schedule="one-key", key=key, **settings), key

    return make
