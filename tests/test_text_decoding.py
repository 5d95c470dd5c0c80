"""Text reads the same in every encoding that users' tools write."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from slhlab import InputError
from slhlab._settings import read_toml
from slhlab._text import decode, open_text

SEEDED = settings(max_examples=200, derandomize=True, deadline=None, database=None)
MARKED = ["utf-8-sig", "utf-16", "utf-32"]


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", *MARKED])
@pytest.mark.parametrize("text", ["", "1", "µs", "€", "25 °C", "±5 V", "t (µs),U\n0,-1.5\n", "Tek\0\n1,2\n"])
def test_short_texts(text, encoding):
    assert decode(text.encode(encoding)) == text


@SEEDED
@given(
    st.text(st.characters(codec="utf-8", exclude_characters="\0\ufeff")), st.sampled_from(["utf-8", *MARKED])
)
def test_any_unicode(text, encoding):
    assert decode(text.encode(encoding)) == text


@SEEDED
@given(
    st.sampled_from(["", "t (µs);U\n", "\u2212"]),
    st.lists(st.floats().map(str) | st.binary(min_size=1).map(bytes.hex), min_size=2),
    st.sampled_from(["utf-16-le", "utf-16-be"]),
)
def test_utf16_without_a_mark(title, cells, encoding):
    text = title + "\n".join(cells) + "\n"
    assert decode(text.encode(encoding)) == text


@SEEDED
@given(st.binary())
def test_any_bytes_give_some_text(data):
    assert len(decode(data)) <= len(data)


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16", "utf-16-le"])
@pytest.mark.parametrize("shift", range(3))
def test_a_stream_longer_than_the_sample(tmp_path, encoding, shift):
    text = "x" * shift + "1 €\n" * 30_000
    (tmp_path / "a").write_bytes(text.encode(encoding))
    with open_text(tmp_path / "a") as file:
        assert file.read() == text


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a = 1\r\nb =\xa02\r\n", "line 2.*no-break space"),
        ("a = \u201cb\u201d", "left double quotation mark"),
        ("a = 1\rb = 2\r", "line ends"),
        ("```toml\na = 1\n```", "code fence"),
        ("a =\r\n", r"column 4\)$"),
    ],
)
def test_an_error_in_toml_names_the_character_that_is_hard_to_see(tmp_path, text, cause):
    (tmp_path / "a.toml").write_bytes(text.encode())
    with pytest.raises(InputError, match=cause):
        read_toml(tmp_path / "a.toml")
