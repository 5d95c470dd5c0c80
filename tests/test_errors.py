"""What errors say."""

import pytest

from slhlab import InputError
from slhlab.capture import Experiment
from slhlab.faults import HashSource


def test_a_python_caller_is_told_the_arguments_behind_options():
    error = InputError("run `slhlab info --json`, then give --band-pass or --force")
    assert error.__notes__ == ["In Python, --band-pass is band_pass=... and --force is overwrite=True"]
    assert not hasattr(InputError("nothing to spell"), "__notes__")


@pytest.mark.parametrize(
    "seed", ["9" * 5000, f"0x{'f' * 5000}", f'"{"9" * 5000}"'], ids=["plain", "hex", "text"]
)
@pytest.mark.parametrize("command", ["tvla", "evaluate"])
def test_a_seed_of_thousands_of_digits_is_bad_input(cli, tmp_path, command, seed):
    (tmp_path / "run.toml").write_text(f'target = "accel"\nseed = {seed}')
    cli(command, tmp_path / "run.toml", "--out", tmp_path / "out").assert_error(2, "run.toml")


def test_so_it_is_in_python():
    with pytest.raises(InputError, match="4,000 digits"):
        Experiment("accel", seed=10**5000)
    with pytest.raises(InputError, match="4,000 digits"), HashSource(seed=10**5000).open():
        pass
