"""Feeds long traces to accumulators in pieces that fit the cache. No whole trace is ever held.

Whole traces of millions of samples would drag all the running sums through memory once for every few traces.
Here a block of traces moves forward together, so the sums of a stretch of samples are touched once a block.
"""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from slhlab.capture import Batch, Device, Source
from slhlab.runner.folder import State
from slhlab.runner.loop import even_shards
from slhlab.runner.workers import Advance
from slhlab.targets.simulator import Streaming

_TRACES_IN_A_BLOCK = 64
_SAMPLES_IN_A_PIECE = 1 << 14
_FEWEST_SAMPLES = 1 << 17  # below this, a batch of whole traces is as small as a piece


def can_stream(device: Device, accumulators: Mapping[str, Any]) -> bool:
    """An accumulator sets `by_sample` if it treats each sample on its own, wherever that lies in the trace.

    The arrays in its state must then be scalars that no sample affects, or have one last index per sample.
    """
    by_sample = all(getattr(each, "by_sample", False) for each in accumulators.values())
    return by_sample and device.n_samples > _FEWEST_SAMPLES and isinstance(device, Streaming)


def stream(
    source: Source,
    device: Any,
    makers: Mapping[str, Callable[[], Any]],
    indices: range,
    batch_size: int,
    advance: Advance,
) -> dict[str, State]:
    """The state of each accumulator after these traces, exactly as if it had been given whole batches."""
    if device.dtype.kind != "f":  # only floating-point sums depend on how the traces are batched
        batch_size = _TRACES_IN_A_BLOCK
    states: dict[str, State] = {name: {} for name in makers}
    for block in even_shards(_TRACES_IN_A_BLOCK)(indices.start, indices.stop):
        inputs = [source.schedule[index] for index in block]
        labels = np.array([each.label for each in inputs], np.uint8)
        earlier = {name: dict(state) for name, state in states.items()}
        for first, piece in device.pieces(inputs, _SAMPLES_IN_A_PIECE, advance):
            columns = slice(first, first + piece.shape[1])
            for name, make in makers.items():
                part = make()
                if earlier[name]:
                    part.restore(_cut(earlier[name], columns))
                for batch in even_shards(batch_size)(block.start, block.stop):
                    rows = slice(batch.start - block.start, batch.stop - block.start)
                    part.update(Batch(batch, piece[rows], labels[rows], inputs[rows]))
                _paste(part.state(), states[name], columns, device.n_samples)
    return states


def _cut(state: State, columns: slice) -> State:
    return {key: array[..., columns].copy() if array.ndim else array for key, array in state.items()}


def _paste(part: State, whole: State, columns: slice, n_samples: int) -> None:
    for key, array in part.items():
        if not array.ndim:
            whole[key] = array
            continue
        if key not in whole:
            whole[key] = np.empty((*array.shape[:-1], n_samples), array.dtype)
        whole[key][..., columns] = array
