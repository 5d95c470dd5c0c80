"""The t-plot that a reader can zoom. Without scripts, the page shows a still picture of it instead."""

import base64
import json
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from html import escape
from importlib import resources
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slhlab.analysis.figures import Band, embed, plot_t
from slhlab.analysis.statistics.verdict import Assessment
from slhlab.report.page import Html

_MOST_POINTS = 1 << 24  # about 15 MB of page
_FINE_POINTS = 200_000  # up to here, t keeps two decimals; beyond, one
_INFINITE = 2**30


@dataclass(frozen=True)
class Calls:
    """Many short labelled stretches, in order.

    `table` has a row for each: start, length, an index into `formats`, and the numbers that take the place of
    {0}, {1} and so on in that format.
    """

    table: NDArray[np.int64]
    formats: Sequence[str]


def zoomable_t(
    assessment: Assessment,
    caption: str,
    x_label: str,
    bands: Sequence[Band] = (),
    calls: Calls | None = None,
    brief: bool = False,
) -> Html:
    """`brief` keeps the plot's data small, for a page that has several."""
    t = assessment.t
    stride = -(-len(t) // (_FINE_POINTS if brief else _MOST_POINTS))
    if stride > 1:
        caption += f" The finest view has the largest |t| of every {stride} samples; t.npy has them all."
        groups = np.pad(t, (0, -len(t) % stride)).reshape(-1, stride)
        t = np.take_along_axis(groups, np.abs(groups).argmax(axis=1)[:, None], axis=1)[:, 0]
    finite = float(np.abs(t[np.isfinite(t)]).max(initial=0))
    step = max(0.01 if len(t) <= _FINE_POINTS else 0.1, 2 * finite / _INFINITE)
    data: dict[str, Any] = {
        "t": _pack(np.clip(np.rint(t / step), -_INFINITE, _INFINITE).astype(np.int32)),
        "step": step,
        "infinite": _INFINITE,
        "stride": stride,
        "length": len(assessment.t),
        "critical": assessment.critical_value,
        "label": x_label,
        "bands": list(bands),
        "leaks": [(leak.start, leak.stop) for leak in assessment.leaks],
        "formats": list(calls.formats) if calls else [],
        "calls": [_pack(np.diff(column, prepend=0)) for column in calls.table.T] if calls else [],
    }
    still = embed(plot_t(assessment, x_label, bands=bands), caption)
    script = (resources.files("slhlab.report") / "templates" / "zoom.js").read_text("utf-8")
    return Html(
        f'<figure class="zoom" data-plot="{escape(json.dumps(data))}">'
        f'<img src="{still.source}" alt="{escape(caption)}"><figcaption>{escape(caption)}</figcaption>'
        f"<script>\n{script}</script></figure>"
    )


def _pack(values: NDArray[Any]) -> str:
    """32-bit integers with the sign in the lowest bit, one byte plane after the other, deflated."""
    signed = values.astype("<i4")
    planes = (signed << 1 ^ signed >> 31).astype("<i4").view(np.uint8).reshape(-1, 4).T
    return base64.b64encode(zlib.compress(planes.tobytes(), 3)).decode()
