"""Files of Tektronix, Keysight, Rigol and Rohde & Schwarz scopes, through RigolWFM; and bare samples."""

import importlib
import re
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Any

import numpy as np

from slhlab.errors import InputError
from slhlab.traces._base import Array, ReadOptions, TraceSet, decode_text, listing, sample_dtype
from slhlab.traces._npy import read_records

SUFFIXES = {".wfm", ".isf", ".bin"}
PAYLOAD = ".wfm.bin"
"""How the second file of a Rohde & Schwarz export ends."""

_MOST_BYTES = 1 << 30  # of a file that the library reads whole
_TEK_TYPES = ("i2", "i4", "u4", "u8", "f4", "f8", "u1", "i1")
_TEK = re.compile(rb"(\x0f\x0f|\xf0\xf0):WFM#00(\d)")
_ISF = re.compile(rb":?WFM(P|OUTP)(RE)?:", re.I)
_KEYSIGHT = re.compile(rb"AG(01|03|10)")
_OTHERS = re.compile(rb"RG0[13]|[\xa1\xa5]\xa5(\0\0|\x38\0|\xa4\x01)|\x01\xff\xff\xff|<\?xml")


def _library(module: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError:
        raise InputError(
            "a scope's binary files need RigolWFM: install slhlab with its [formats] extra"
        ) from None


class _Records(TraceSet):
    """Traces that lie equally far apart in a file."""

    def _place(self, file: IO[bytes], stored: np.dtype[Any], first: int, stride: int) -> None:
        self._file, self._stored, self._first, self._stride = file, stored, first, stride
        self.dtype = sample_dtype(stored, self.path)
        end = first + (self.n_traces - 1) * stride + self.n_samples * stored.itemsize
        if min(first, self.n_samples) < 0 or end > self.path.stat().st_size:
            raise InputError(
                f"{self.path} is truncated: its header claims {self.n_traces:,} x {self.n_samples:,} samples"
            )

    def _read(self, rows: slice, columns: slice) -> Array:
        width = self._stored.itemsize
        place = (columns.start * width, (columns.stop - columns.start) * width)
        if rows.stop - rows.start == 1:
            stride = sum(place)  # the last record may end with its samples
            return read_records(
                self._file, self._first + rows.start * self._stride, stride, slice(0, 1), *place
            ).view(self._stored)
        last = slice(rows.stop - 1, rows.stop)
        others = read_records(self._file, self._first, self._stride, slice(rows.start, last.start), *place)
        return np.vstack([others.view(self._stored), self._read(last, columns)])


class Bare(_Records):
    """`--dtype int16` makes a file one trace, and `--dtype int16:5000` cuts it into traces of that length."""

    format = "binary"

    def __init__(self, path: Path, dtype: str, resources: ExitStack) -> None:
        super().__init__(path)
        name, colon, length = (part.strip() for part in dtype.partition(":"))
        try:
            stored, size = np.dtype(name if name[:1] in "<>" else name.lower()), path.stat().st_size
        except (TypeError, ValueError, SyntaxError):
            raise InputError(f"--dtype {name} is not a type such as uint8, int16, >i2 or float32") from None
        if colon and not re.fullmatch("0*[1-9][0-9]{0,11}", length):
            raise InputError(f"--dtype {dtype}: after the colon comes the number of samples in a trace")
        width = sample_dtype(stored, "--dtype").itemsize
        self.n_samples = int(length) if colon else max(1, size // width)
        self.n_traces, rest = divmod(size, self.n_samples * width)
        if rest:
            raise InputError(f"{path} has {size:,} bytes, which is no whole number of {dtype}")
        self._place(resources.enter_context(path.open("rb")), stored, 0, self.n_samples * width)


class _Tektronix(_Records):
    """Each frame of a FastFrame file is a trace. Volts are vertical_gain * sample - vertical_offset."""

    format = "tektronix"

    def __init__(self, path: Path, start: re.Match[bytes], resources: ExitStack) -> None:
        super().__init__(path)
        file, little, version = (
            resources.enter_context(path.open("rb")),
            start[1][0] == 15,
            min(2, int(start[2])),
        )
        name = f"00{version}_{'le' if little else 'be'}_wfm"
        parser = getattr(
            _library(f"RigolWFM.tektronix_wfm_{name}"), f"TektronixWfm{name.title().replace('_', '')}"
        )
        parsed = parser(_library("kaitaistruct").KaitaiStream(file))
        header, about = parsed.wfm_header, parsed.static_file_info
        curve, volts, seconds = header.curve, header.exp_dim1, header.imp_dim1
        if int(header.data_type) != 2 or int(volts.storage_type):
            raise InputError(
                f"{path} holds no plain analog waveform, but digital lines, pairs or a histogram"
            )
        stored = np.dtype("<>"[not little] + _TEK_TYPES[int(volts.format)])
        self.n_traces = about.n_fast_frames_minus_1 + 1
        self.n_samples = (curve.postcharge_start_offset - curve.data_start_offset) // stored.itemsize
        first = about.byte_offset_to_curve_buffer + curve.data_start_offset
        if 54 * (self.n_traces - 1) > about.byte_offset_to_curve_buffer:
            raise InputError(f"{path}: the sizes in its header contradict each other")
        self._place(file, stored, first, curve.postcharge_stop_offset)
        file.seek(about.byte_offset_to_curve_buffer - 30 * (self.n_traces - 1))
        frames = [parser.WfmCurveObject(parsed._io, parsed, parsed) for _ in range(self.n_traces - 1)]
        # Some scopes leave the later frames' records zero. Tektronix's own reader uses only the first.
        lengths = {each.postcharge_start_offset - each.data_start_offset for each in frames} - {0}
        if lengths - {curve.postcharge_start_offset - curve.data_start_offset}:
            raise InputError(f"{path} has frames of unequal length")
        if self.n_traces > 1 and int(getattr(header, "summary_frame_type", 0)):
            self.n_traces -= 1
            self.warnings.append("the last frame is a summary of the others, and is left out")
        self.attributes = {
            "vertical_gain": volts.dim_scale,
            "vertical_offset": -volts.dim_offset,
            "sample_interval": seconds.dim_scale,
            "time_offset": seconds.dim_offset,
            "unit": decode_text(volts.units.partition(b"\0")[0]),
        }


class Loaded(TraceSet):
    """One channel of a file that the library reads whole."""

    def __init__(self, path: Path, kind: str, channels: dict[str, list[Array]], wanted: str | None) -> None:
        super().__init__(path)
        by_number = {re.sub(r"^(CHAN(NEL)?|CH|C)? ?", "", name.upper()): name for name in channels}
        number = re.sub(r"^(CHAN(NEL)?|CH|C)? ?", "", (wanted or next(iter(channels), "")).strip().upper())
        if number not in by_number:
            raise InputError(
                f"{path} has the analog channels {listing(channels)}, and no {wanted}"
                if channels
                else f"{path} has no analog channel"
            )
        if not wanted and len(channels) > 1:
            self.warnings.append(
                f"of the channels {listing(channels)}, the first is read: choose with --channel"
            )
        rows = channels[by_number[number]]
        if len({len(row) for row in rows}) > 1:
            raise InputError(f"{path} has segments of unequal length")
        self.format, self._traces = kind, np.array(rows)
        self.n_traces, self.n_samples = self._traces.shape
        self.dtype, self.attributes = sample_dtype(self._traces.dtype, path), {"channel": f"CH{number}"}

    def _read(self, rows: slice, columns: slice) -> Array:
        return self._traces[rows, columns]


def _isf(path: Path, wanted: str | None) -> Loaded:
    parsed = _library("RigolWFM.tektronix_internal_isf").TektronixInternalIsf.from_bytes(path.read_bytes())
    said = {key.upper(): value for key, value in re.findall(r"(\w+) ([^;]*);", parsed.header_text + ";")}

    def get(start: str, default: str = "") -> str:
        return str(next((value for key, value in said.items() if key.startswith(start)), default)).upper()

    kind = {"RI": "i", "RP": "u", "FP": "f"}[get("BN_F", "RI")]
    if len(curve := parsed.curve_data[: int(parsed.byte_count_str)]) < int(parsed.byte_count_str):
        raise InputError(f"{path} is truncated: its header claims {int(parsed.byte_count_str):,} bytes")
    codes = np.frombuffer(curve, f"{'<' if get('BYT_O') == 'LSB' else '>'}{kind}{int(get('BYT_N'))}")
    envelope, source = get("PT_F").startswith("ENV"), re.search(r"CH\d", get("WFI"))
    channels = {source[0] if source else "CH1": [codes]}
    traces, gain = Loaded(path, "isf", channels, wanted), float(get("YMU", "1"))
    traces.attributes |= {
        "vertical_gain": gain,
        "vertical_offset": gain * float(get("YOF", "0")) - float(get("YZE", "0")),
        "sample_interval": float(get("XIN", "1")),
    }
    traces.warnings += (
        ["this is an envelope: its samples are a minimum and a maximum in turn"] if envelope else []
    )
    return traces


def _keysight(path: Path, wanted: str | None) -> Loaded:
    """Each segment is a trace."""
    channels: dict[str, list[Array]] = {}
    waveforms = _library("RigolWFM.agilent_agxx_bin").AgilentAgxxBin.from_bytes(path.read_bytes()).waveforms
    for waveform in waveforms:
        buffers = [each for each in waveform.buffers if int(each.data_header.buffer_type) in (1, 2, 3)]
        if len(buffers) > 1:
            raise InputError(f"{path} was taken in peak-detect mode, which has two values for each sample")
        for each in buffers:
            channels.setdefault(waveform.wfm_header.waveform_label.strip(), []).append(
                np.frombuffer(each.data_raw, "<f4")
            )
    traces = Loaded(path, "keysight", channels, wanted)
    traces.attributes |= {"sample_interval": waveforms[0].wfm_header.x_increment, "unit": "V"}
    return traces


def _in_volts(path: Path, wanted: str | None, kind: str) -> Loaded:
    library = _library("RigolWFM.wfm")
    found = [
        each for each in library.Wfm.from_file(str(path)).channels if each.enabled and each.volts is not None
    ]
    traces = Loaded(path, kind, {each.name: [each.volts] for each in found}, wanted)
    traces.attributes |= {"sample_interval": float(found[0].seconds_per_point), "unit": "V"}
    return traces


def open_scope_file(path: Path, start: bytes, options: ReadOptions, resources: ExitStack) -> TraceSet | None:
    """None if it is no such file."""
    if tek := _TEK.match(start):
        return _Tektronix(path, tek, resources)
    if (
        path.name.lower().endswith(PAYLOAD)
        and (header := path.with_name(path.name[: -len(PAYLOAD)] + ".bin")).is_file()
    ):
        path, start = header, b"<?xml"
    suffix = path.suffix.lower()
    # A bare file may start like one of Rigol's by chance.
    other = suffix in SUFFIXES and not options.dtype and (_OTHERS.match(start) or suffix == ".wfm")
    if not (other or _ISF.match(start) or suffix == ".isf" or (_KEYSIGHT.match(start) and b"\0" in start)):
        return None
    payload = path.with_suffix(".Wfm.bin")
    if max(each.stat().st_size for each in (path, payload) if each.is_file()) > _MOST_BYTES:
        raise InputError(f"{path} is larger than the limit of 1 GiB for its format: save several files")
    if not other:
        return (_keysight if _KEYSIGHT.match(start) else _isf)(path, options.channel)
    traces = _in_volts(path, options.channel, "rohde-schwarz" if start.startswith(b"<?xml") else "rigol")
    traces._elsewhere += [path, payload] if traces.format == "rohde-schwarz" else []
    return traces
