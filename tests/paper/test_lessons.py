"""Running a lesson again leaves no more files behind, and deletes only its own."""

import pytest

from slhlab import InputError
from slhlab.campaign.lessons import Folders


def test_a_name_gets_the_same_path_again_and_emptied(tmp_path):
    (tmp_path / "run").write_text("the user's")
    (folder := Folders(tmp_path)("run")).mkdir()
    (folder / "t.npy").touch()
    (file := Folders(tmp_path)("scope.trs")).touch()
    assert (Folders(tmp_path)("run"), Folders(tmp_path)("scope.trs")) == (folder, file)
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["run", "scratch"]
    assert (tmp_path / "run").read_text() == "the user's"


def test_a_long_run_survives_a_quick_one(tmp_path):
    (long := Folders(tmp_path, resume=True)("run")).mkdir()
    Folders(tmp_path)("run")
    assert Folders(tmp_path, resume=True)("run") == long and long.is_dir()


def test_a_link_is_not_followed(tmp_path):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/kept").touch()
    Folders(tmp_path)("run").symlink_to(tmp_path / "mine")
    assert not Folders(tmp_path)("run").exists() and (tmp_path / "mine/kept").exists()


@pytest.mark.parametrize("name", ["", ".", "..", "../other", "a/b"])
def test_a_name_cannot_reach_elsewhere(tmp_path, name):
    with pytest.raises(InputError, match="slashes"):
        Folders(tmp_path)(name)
