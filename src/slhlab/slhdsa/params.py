"""Parameter sets: the twelve of FIPS 205 (Table 2), those of SPHINCS+ 3.1, and others for research."""

import re
from dataclasses import dataclass, replace
from enum import IntEnum

from slhlab.errors import InputError


class Family(IntEnum):
    """The hash functions of a set. The values are those of `slh_family` in the C core."""

    SHAKE = 0
    SHA2 = 1
    SHA2_KECCAK_PRF = 2
    """Non-standard: SHA2, with the PRF and PRF_msg of the SHAKE sets."""
    KUPYNA = 3
    """Non-standard: Kupyna-256 for PRF_msg and H_msg, SHA-256 for the trees."""

    @property
    def label(self) -> str:
        return self.name.lower().replace("_", "-")


FIPS_205 = "fips205"
SPHINCS_3_1 = "sphincs+-3.1"

# (n, h, d, a, k), in the order of the object identifiers.
_SHAPES = {
    "128s": (16, 63, 7, 12, 14),
    "128f": (16, 66, 22, 6, 33),
    "192s": (24, 63, 7, 14, 17),
    "192f": (24, 66, 22, 8, 33),
    "256s": (32, 64, 8, 14, 22),
    "256f": (32, 68, 17, 9, 35),
}
_NAMED = {
    **{f"sha2-{size}": (Family.SHA2, *shape) for size, shape in _SHAPES.items()},
    **{f"shake-{size}": (Family.SHAKE, *shape) for size, shape in _SHAPES.items()},
    **{f"sha2-{size}-keccak-prf": (Family.SHA2_KECCAK_PRF, *shape) for size, shape in _SHAPES.items()},
    **{f"kupyna-{size}": (Family.KUPYNA, *_SHAPES[size]) for size in ("256s", "256f")},
}
_NAME_OF = {definition: name for name, definition in _NAMED.items()}

# The limits of the C core (slh.h).
_MAX_HEIGHT = 24
_MAX_K = 64
_MAX_TREE_BITS = 64
_MAX_DIGEST = 128


def _bytes_for(bits: int) -> int:
    return (bits + 7) // 8


@dataclass(frozen=True, repr=False)
class Params:
    """A parameter set, with the symbols of FIPS 205. The Winternitz parameter is always 16."""

    family: Family
    n: int
    """Bytes in a hash value."""
    h: int
    """Height of the hypertree."""
    d: int
    """Layers of the hypertree."""
    a: int
    """Height of a FORS tree."""
    k: int
    """Number of FORS trees."""
    scheme: str = FIPS_205
    """Or "sphincs+-3.1", whose FORS indices take their bits in the other order, and whose M' is M."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "family", Family(self.family))
        if problem := self._problem():
            raise InputError(f"parameter set {self.name}: {problem}")

    @property
    def prf_on_keccak(self) -> bool:
        return self.family in (Family.SHAKE, Family.SHA2_KECCAK_PRF)

    def _problem(self) -> str | None:
        if self.scheme not in (FIPS_205, SPHINCS_3_1):
            return f"the standard must be {FIPS_205} or {SPHINCS_3_1}, not {self.scheme!r}"
        if self.scheme == SPHINCS_3_1 and self.family not in (Family.SHAKE, Family.SHA2):
            return "SPHINCS+ 3.1 is offered with shake and sha2 only"
        if self.n not in (16, 24, 32):
            return "n must be 16, 24 or 32"
        if not 1 <= self.d <= self.h or self.h % self.d:
            return "h must be a positive multiple of d"
        if self.hp > _MAX_HEIGHT:
            return f"h/d must be at most {_MAX_HEIGHT}"
        if self.h - self.hp > _MAX_TREE_BITS:
            return f"h - h/d must be at most {_MAX_TREE_BITS}"
        if not 1 <= self.a <= _MAX_HEIGHT:
            return f"a must be from 1 to {_MAX_HEIGHT}"
        if not 1 <= self.k <= _MAX_K:
            return f"k must be from 1 to {_MAX_K}"
        if self.m > _MAX_DIGEST:
            return f"the message digest would have {self.m} bytes, and the limit is {_MAX_DIGEST}"
        return None

    @property
    def _definition(self) -> tuple[Family, int, int, int, int, int]:
        return (self.family, self.n, self.h, self.d, self.a, self.k)

    @property
    def name(self) -> str:
        """The name that `get_params` turns back into this set."""
        spelled_out = f"{self.family.label}:n={self.n},h={self.h},d={self.d},a={self.a},k={self.k}"
        return ("sphincs+-" if self.scheme == SPHINCS_3_1 else "") + _NAME_OF.get(
            self._definition, spelled_out
        )

    @property
    def standard(self) -> bool:
        """Whether this is one of the twelve sets of FIPS 205."""
        approved = self.scheme == FIPS_205 and self.family in (Family.SHAKE, Family.SHA2)
        return approved and self._definition in _NAME_OF

    @property
    def label(self) -> str:
        """The name to show to people: it says so when the set is non-standard."""
        return self.name if self.standard else f"{self.name} (non-standard)"

    @property
    def public(self) -> "Params":
        """The set as a verifier sees it. A verifier never calls PRF or PRF_msg."""
        if self.family is Family.SHA2_KECCAK_PRF:
            return Params(Family.SHA2, self.n, self.h, self.d, self.a, self.k)
        return self

    @property
    def hp(self) -> int:
        """h': the height of one XMSS tree."""
        return self.h // self.d

    @property
    def len(self) -> int:
        """Chains in a WOTS+ key, the three of the checksum included."""
        return 2 * self.n + 3

    @property
    def m(self) -> int:
        """Bytes in the message digest."""
        return _bytes_for(self.k * self.a) + _bytes_for(self.h - self.hp) + _bytes_for(self.hp)

    @property
    def sig_bytes(self) -> int:
        """The length of a signature."""
        return (1 + self.k * (1 + self.a) + self.h + self.d * self.len) * self.n

    def __str__(self) -> str:
        return self.name

    def __repr__(self) -> str:
        return f"<Params {self.label}>"


NAMED_SETS = tuple(Params(*definition) for definition in _NAMED.values())
STANDARD_SETS = tuple(params for params in NAMED_SETS if params.standard)
"""The twelve sets of FIPS 205, in the order of their object identifiers."""

_EXAMPLE = "shake:n=16,h=4,d=2,a=3,k=4"


def get_params(name: str | Params) -> Params:
    """Look up a set by its short name, by its FIPS name, or as `FAMILY:n=..,h=..,d=..,a=..,k=..`.

    With `sphincs+-` in front, or under PQClean's name, it is that set of SPHINCS+ 3.1.

    >>> get_params("SLH-DSA-SHAKE-128f").sig_bytes
    17088
    >>> get_params("sphincs-shake-128f-simple").name
    'sphincs+-shake-128f'
    """
    if isinstance(name, Params):
        return name
    text = "".join(name.lower().split()).replace("_", "-").removesuffix("(non-standard)")
    if not (sphincs := re.fullmatch(r"sphincs(?:\+|plus)?-(.*?)(?:-simple)?", text)):
        return _look_up(text.removeprefix("slh-dsa-"), name)
    if re.search("robust|haraka|sha256|shake256", sphincs[1]):
        raise InputError(
            f"unknown parameter set {name!r}: of SPHINCS+, the lab has version 3.1's simple sets with shake "
            "or sha2, such as sphincs+-shake-128f, and none that is robust, uses Haraka or is older"
        )
    return replace(_look_up(sphincs[1], name), scheme=SPHINCS_3_1)


def _look_up(text: str, name: str) -> Params:
    if text in _NAMED:
        return Params(*_NAMED[text])
    if ":" not in text:
        raise InputError(
            f"unknown parameter set {name!r}: choose shake- or sha2- with one of {', '.join(_SHAPES)}, "
            f"or a non-standard set such as sphincs+-shake-128f, sha2-128f-keccak-prf, kupyna-256f "
            f"or {_EXAMPLE}"
        )
    label, _, settings = text.partition(":")
    families = {family.label: family for family in Family}
    if label not in families:
        raise InputError(f"unknown parameter set {name!r}: the family must be one of {', '.join(families)}")
    pairs = [re.fullmatch(r"([nhdak])=([0-9]{1,6})", setting) for setting in settings.split(",")]
    values = {pair[1]: int(pair[2]) for pair in pairs if pair}
    if len(pairs) != 5 or len(values) != 5:
        raise InputError(f"parameter set {name!r} must give each of n, h, d, a and k once, as in {_EXAMPLE}")
    return Params(families[label], **values, scheme=FIPS_205)
