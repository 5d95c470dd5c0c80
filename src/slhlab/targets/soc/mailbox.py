"""The host's side of the mailbox: requests as writes to RAM, for the simulator and for a board alike."""

import struct
from collections.abc import Callable
from typing import Protocol

from slhlab.errors import ToolError
from slhlab.slhdsa import Params, PublicKey
from slhlab.slhdsa.keys import check_length
from slhlab.targets.inputs import SPLIT_BYTES, KeyLoad
from slhlab.targets.soc.regmap import MAP

ORDER_SEED_BYTES = 16

_SLOT = 32  # bytes reserved for each n-byte value

Request = list[tuple[int, bytes]]


class Memory(Protocol):
    def write(self, address: int, data: bytes) -> None: ...
    def read(self, address: int, count: int) -> bytes: ...


def zero_key(target: str, params: Params) -> KeyLoad:
    """For runs in which only the timing matters."""
    zero = bytes(params.n)
    return KeyLoad.split(target, zero, zero, zero, zero, bytes(SPLIT_BYTES - 1) + b"\1")  # or it is refused


def _word(value: int) -> bytes:
    return value.to_bytes(4, "little")


def _slots(params: Params, name: str, *values: bytes) -> bytes:
    for value in values:
        check_length(params, name, value, params.n)
    return b"".join(value.ljust(_SLOT, b"\0") for value in values)


def pack_params(params: Params) -> bytes:
    return struct.pack("<6I", params.family, params.n, params.h, params.d, params.a, params.k)


def _public(params: Params, pk_seed: bytes, pk_root: bytes) -> Request:
    return [
        (MAP.MAILBOX_PARAMS, pack_params(params)),
        (MAP.MAILBOX_PK_SEED, _slots(params, "PK.seed", pk_seed)),
        (MAP.MAILBOX_PK_ROOT, _slots(params, "PK.root", pk_root)),
    ]


def _piece(message: bytes, offset: int) -> Request:
    piece = message[offset : offset + MAP.LIMIT_MESSAGE]
    return [
        (MAP.MAILBOX_MESSAGE_BYTES, _word(len(piece))),
        (MAP.MAILBOX_MESSAGE_LAST, _word(offset + len(piece) == len(message))),
        (MAP.MAILBOX_MESSAGE_OFFSET, offset.to_bytes(8, "little")),
        (MAP.MAILBOX_MESSAGE, piece),
    ]


def load_key(params: Params, key: KeyLoad) -> Request:
    return [
        *_public(params, key.pk_seed, key.pk_root),
        (MAP.MAILBOX_MASKS, _word(key.masks)),
        (MAP.MAILBOX_MASK_SEED, key.mask_seed),
        (MAP.MAILBOX_UNMASKED, _word(0 if key.masks else MAP.CONSENT_UNMASKED)),
        (MAP.MAILBOX_SK_SEED, _slots(params, "SK.seed", *key.sk_seed)),
        (MAP.MAILBOX_SK_PRF, _slots(params, "SK.prf", *key.sk_prf)),
        (MAP.MAILBOX_COMMAND, _word(MAP.COMMAND_LOAD_KEY)),
    ]


def erase() -> Request:
    return [(MAP.MAILBOX_COMMAND, _word(MAP.COMMAND_ERASE))]


def keygen() -> Request:
    """The answer is at MAILBOX_PK_ROOT."""
    return [(MAP.MAILBOX_COMMAND, _word(MAP.COMMAND_KEYGEN))]


def sign(params: Params, message: bytes, opt_rand: bytes, order_seed: bytes | None = None) -> Request:
    """The answer is at MAILBOX_SIGNATURE. `shuffled` needs an `order_seed`: ORDER_SEED_BYTES fresh bytes."""
    return [
        *([(MAP.MAILBOX_MASK_SEED, order_seed)] if order_seed else []),
        *_piece(message, 0),
        (MAP.MAILBOX_OPT_RAND, _slots(params, "opt_rand", opt_rand)),
        (MAP.MAILBOX_COMMAND, _word(MAP.COMMAND_SIGN)),
    ]


def signed_message(message: bytes, signature: bytes) -> Request:
    return [
        *_piece(message, 0),
        (MAP.MAILBOX_SIGNATURE, signature[: MAP.LIMIT_SIGNATURE]),
        (MAP.MAILBOX_SIGNATURE_BYTES, _word(len(signature))),
    ]


def verify(key: PublicKey, message: bytes, signature: bytes) -> Request:
    """The answer is the status."""
    return [
        *_public(key.params, key.pk_seed, key.pk_root),
        *signed_message(message, signature),
        (MAP.MAILBOX_COMMAND, _word(MAP.COMMAND_VERIFY)),
    ]


def post(memory: Memory, request: Request) -> None:
    for address, data in request:
        memory.write(address, data)


def status(memory: Memory) -> int:
    """The status of the command that has just ended. Raises ToolError if the firmware refused it."""
    code = int.from_bytes(memory.read(MAP.MAILBOX_STATUS, 4), "little")
    if code == MAP.STATUS_FAULT:
        raise ToolError("the countermeasure detected a fault, and withheld the signature")
    if code == MAP.STATUS_NO_SEED:
        raise ToolError("the firmware refused a seed of zeros: its masks and its order need random bytes")
    if code not in (MAP.STATUS_OK, MAP.STATUS_INVALID, MAP.STATUS_NEED_MESSAGE):
        names = {value: name for name, value in vars(MAP).items() if name.startswith("STATUS_")}
        raise ToolError(f"the firmware refused the command with {names.get(code, f'status {code:#x}')}")
    return code


def transact(memory: Memory, request: Request, execute: Callable[[], None], message: bytes = b"") -> int:
    """Carry out a request, and return its status. `execute` pulses start and waits for the end.

    A long message goes over in pieces, as the firmware asks for them: twice for each pass of signing,
    and once to verify.
    """
    for _ in range(5 * (len(message) // MAP.LIMIT_MESSAGE + 1)):
        post(memory, request)
        execute()
        if (code := status(memory)) != MAP.STATUS_NEED_MESSAGE:
            return code
        request = _piece(message, int.from_bytes(memory.read(MAP.MAILBOX_MESSAGE_OFFSET, 8), "little"))
    raise ToolError("the firmware keeps asking for the message")
