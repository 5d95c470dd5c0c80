"""Every key that the first release printed or wrote is still there, with its type."""

import pytest
from release.outputs import LONG, RUNS, describe_json, describe_runs, key_breaks
from release.stored import read_data


@pytest.mark.parametrize("name", [pytest.param(n, marks=pytest.mark.long) if n in LONG else n for n in RUNS])
def test_keys(cli, tmp_path, monkeypatch, no_plots, name):
    def run(*words):
        outcome = cli(*words, *(("--effort", 0.01) if words[0] == "recover" else ()))  # no key needs a search
        assert outcome.status == 0, outcome.err
        return outcome.out

    monkeypatch.chdir(tmp_path)
    released = read_data("long-keys.json" if name in LONG else "keys.json")
    now = describe_runs(name, run)
    assert [f"{each}: {lost}" for each in now for lost in key_breaks(released[each], now[each])] == []


@pytest.mark.parametrize(
    ("now", "causes"),
    [
        ({"leaks": [{"t": "inf", "new": 1}, {"t": None}], "more": {}}, []),
        ({"leaks": [{"peak": 1}]}, [".leaks[].t is gone"]),
        ({"leaks": [{"t": [1]}]}, [".leaks[].t was number, and is list"]),
    ],
)
def test_a_changed_key_is_noticed(now, causes):
    assert key_breaks(describe_json({"leaks": [{"t": 5.5}]}), describe_json(now)) == causes
