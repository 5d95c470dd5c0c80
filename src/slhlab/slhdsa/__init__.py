"""SLH-DSA (FIPS 205) on your own CPU. `STANDARD_SETS` holds the standard's twelve parameter sets.

>>> key = keygen("shake-128f")
>>> verify(key.public_key, b"image", sign(key, b"image"))
True
"""

from slhlab.slhdsa import reference
from slhlab.slhdsa.host import code_paths, keygen, sign, sign_internal, verify, verify_internal
from slhlab.slhdsa.keyfiles import read_public_key, read_secret_key, write_key_pair
from slhlab.slhdsa.keys import PublicKey, SecretKey
from slhlab.slhdsa.message import PREHASHES, encode_message
from slhlab.slhdsa.params import STANDARD_SETS, Family, Params, get_params

__all__ = [
    "STANDARD_SETS",
    "code_paths",
    "encode_message",
    "get_params",
    "keygen",
    "reference",
    "sign",
    "verify",
    "write_key_pair",
]
