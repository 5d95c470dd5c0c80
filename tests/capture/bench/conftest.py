import pytest

pytest.importorskip("chipwhisperer", reason="the bench extra is not installed")
pytest.importorskip("picosdk", reason="the bench extra is not installed")


@pytest.fixture
def lab(monkeypatch, tmp_path):
    """`lab(scope)` sets up a CW305 and that scope."""
    from capture.bench.doubles.lab import Lab

    return lambda scope="husky", target="accel": Lab(monkeypatch, tmp_path, scope, target)
