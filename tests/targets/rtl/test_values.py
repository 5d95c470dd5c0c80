"""A driver's values behave as Python's integers do."""

import operator

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from slhlab import InputError
from slhlab.sim.engine import draw
from slhlab.targets.rtl.values import Bits

vectors = st.integers(1, 200).flatmap(
    lambda width: st.tuples(st.lists(st.integers(0, 2**width - 1), min_size=3, max_size=3), st.just(width))
)


@given(
    vectors, vectors, st.sampled_from([operator.xor, operator.and_, operator.or_, operator.eq, operator.ne])
)
def test_operators(first, second, operation):
    a, b, number = Bits.each(*first), Bits.each(*second), second[0][0]
    assert operation(a, b).integers() == [*map(operation, first[0], second[0])]
    assert operation(number, a).integers() == [operation(number, each) for each in first[0]]


@given(vectors, st.integers(0, 210), st.data())
def test_shifts_and_slices(vector, count, data):
    (numbers, width), value = vector, Bits.each(*vector)
    start = data.draw(st.integers(0, width - 1))
    stop = data.draw(st.integers(start + 1, width))
    assert (value << count).integers() == [each << count for each in numbers]
    assert (value >> count).integers() == [each >> count for each in numbers]
    assert (~value).integers() == [2**width - 1 - each for each in numbers]
    assert (value & ~5).integers() == [each & ~5 for each in numbers]
    assert value[start:stop].integers() == [each % 2**stop >> start for each in numbers]
    assert value[-1].integers() == [each >> width - 1 for each in numbers]


def test_only_a_value_that_all_traces_share_can_steer_the_driver():
    assert Bits.each([4, 4], 3) and not Bits.each([0, 0], 3) and int(Bits.each([4, 4], 3)) == 4
    with pytest.raises(InputError, match="differs from trace to trace"):
        bool(Bits.each([0, 4], 3))


def test_the_generator_gives_the_published_outputs_of_splitmix64():
    streams = np.array([1234567, 0], np.uint64)
    words = np.hstack([draw(streams, 1), draw(streams, 2)]).tolist()
    assert words == [[6457827717110365317, 3203168211198807973, 9817491932198370423], [0, 0, 0]]
