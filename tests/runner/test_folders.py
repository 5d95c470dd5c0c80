"""No command replaces another command's results, or a user's edits."""

import pytest

from slhlab import InputError
from slhlab.evaluate.recovery.result import check_folder

TVLA = ("tvla", "--target", "accel", "--traces", 20)
SWEEP = ("faults", "sweep", "--params", "shake:n=16,h=2,d=2,a=2,k=2", "--injections", 2)
RECOVERED = '{"format_version": 1, "sk_seed": "00", "confirmed": true}'


@pytest.mark.parametrize("command", [TVLA, (*TVLA, "--fixed-keys", 2), SWEEP, ("reproduce",), ("demo",)])
@pytest.mark.parametrize("earlier", [RECOVERED, '["verdict"]', "no JSON"])
def test_another_commands_result_is_left_alone(cli, tmp_path, command, earlier):
    (tmp_path / "result.json").write_text(earlier)
    cli(*command, "--out", tmp_path).assert_error(2, "choose another")
    assert [path.name for path in tmp_path.glob("[!.]*")] == ["result.json"]
    assert (tmp_path / "result.json").read_text() == earlier


def test_the_page_of_the_demo_is_left_alone(cli, tmp_path):
    (tmp_path / "report.html").write_text("Made by slhlab 0.1.0")
    cli(*TVLA, "--out", tmp_path).assert_error(2, "another command")


def test_an_unfinished_campaign_keeps_its_folder(cli, tmp_path):
    (tmp_path / "checkpoint.npz").touch()
    cli("demo", "--out", tmp_path).assert_error(2, "another command")
    with pytest.raises(InputError, match="another command"):
        check_folder(tmp_path)


@pytest.mark.parametrize("command", [TVLA, SWEEP])
def test_a_campaign_starts_again_once_its_checkpoint_is_deleted(cli, tmp_path, no_plots, command):
    first = cli(*command, "--out", tmp_path, "--json").json
    (tmp_path / "checkpoint.npz").unlink()
    assert cli(*command, "--out", tmp_path, "--json").json == first


def test_edited_rows_are_never_cut_back(cli, tmp_path):
    assert cli(*SWEEP, "--out", tmp_path).status == 0
    path = tmp_path / "injections.csv"
    path.write_bytes(edited := path.read_bytes().replace(b"\n", b",my remark\r\n"))
    cli(*SWEEP, "--out", tmp_path).assert_error(2, "has been edited")
    assert path.read_bytes() == edited
