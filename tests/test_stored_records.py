"""Reading a versioned record."""

import pytest

from slhlab import InputError
from slhlab._stored import read_record


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "is missing"),
        (b"\xff{", "is no record"),
        (b"[]", "is no record"),
        (b'{"format_version": "1", "value": 1}', "is no record"),
        (b'{"format_version": 2}', "is no record"),
        (b'{"format_version": 3, "value": 1}', "newer slhlab"),
    ],
)
def test_a_bad_record_is_refused(tmp_path, content, cause):
    path = tmp_path / "record.json"
    if content:
        path.write_bytes(content)
    with (
        pytest.raises(InputError, match=rf"record\.json .*{cause}"),
        read_record(path, "is no record", 2) as record,
    ):
        int(record["value"])


def test_a_record_may_come_from_inside_another_file(tmp_path):
    with read_record(
        tmp_path / "arrays.npz", "is damaged", text='{"format_version": 1, "value": 7}'
    ) as record:
        assert record["value"] == 7
