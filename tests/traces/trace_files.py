"""Writers, from each format's description, for the formats that slhlab only reads."""

import sqlite3
import struct
from contextlib import closing

import numpy as np


def write_trc(path, samples, order="<", prefix=b"#9000000000", text=b"", gain=0.5, channel=0, valid=None):
    times = np.arange(2.0 * len(samples)).astype(f"{order}f8").tobytes() if len(samples) > 1 else b""
    header = bytearray(346)
    header[:26] = b"WAVEDESC".ljust(16, b"\0") + b"LECROY_2_3"
    sizes = (346, len(text), 0, len(times), 0, 0, samples.nbytes)
    struct.pack_into(f"{order}2H7I", header, 32, samples.itemsize - 1, order == "<", *sizes)
    struct.pack_into(f"{order}I", header, 116, samples.size)
    struct.pack_into(f"{order}2i", header, 124, *(valid or (0, samples.size - 1)))
    struct.pack_into(f"{order}I", header, 144, len(samples))
    struct.pack_into(f"{order}f", header, 156, gain)
    struct.pack_into(f"{order}H", header, 344, channel)
    path.write_bytes(prefix + header + text + times + samples.astype(f"{order}i{samples.itemsize}").tobytes())
    return path


def write_trs(path, samples, data=None, tags=(), count=None):
    data = np.zeros((len(samples), 0), np.uint8) if data is None else data
    entries = [
        *tags,
        (0x41, struct.pack("<I", len(samples) if count is None else count)),
        (0x42, struct.pack("<I", samples.shape[1])),
        (0x43, bytes([samples.itemsize | (0x10 if samples.dtype.kind == "f" else 0)])),
        (0x44, struct.pack("<H", data.shape[1])),
        (0x5F, b""),
    ]
    header = b"".join(
        bytes([tag])
        + (bytes([len(value)]) if len(value) < 128 else b"\x82" + struct.pack("<H", len(value)))
        + value
        for tag, value in entries
    )
    path.write_bytes(header + np.hstack([data, samples.view(np.uint8)]).tobytes())
    return path


def write_database(path, waves, keys=None, metadata=b""):
    with closing(sqlite3.connect(path)) as database, database:
        database.execute(
            "CREATE TABLE traces (trace_id INTEGER PRIMARY KEY, wave BLOB, plaintext BLOB, ciphertext BLOB, "
            "key BLOB, x_pos INTEGER, y_pos INTEGER)"
        )
        database.execute("CREATE TABLE metadata (data BLOB)")
        database.execute("INSERT INTO metadata VALUES (?)", [metadata])
        rows = (
            (3 * i + 1, wave.tobytes(), None if keys is None else keys[i].tobytes())
            for i, wave in enumerate(waves)
        )
        database.executemany("INSERT INTO traces (trace_id, wave, key, x_pos) VALUES (?, ?, ?, 0)", rows)
    return path


def write_segment(folder, prefix, samples, count=None, **arrays):
    folder.mkdir(parents=True, exist_ok=True)
    for name, array in {"traces": samples, **arrays}.items():
        np.save(folder / f"{prefix}{name}.npy", array)
    config = folder / f"config_{prefix}.cfg"
    config.write_text(
        f"[Trace Config]\nnumTraces = {len(samples) if count is None else count}\nprefix = {prefix}\n"
    )
    return config
