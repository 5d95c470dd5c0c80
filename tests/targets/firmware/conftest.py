import json
import shutil
from pathlib import Path

import pytest

EXAMPLE = Path(__file__).parents[3] / "examples/firmware"
TINY = {
    "params": "shake:n=16,h=2,d=2,a=2,k=2",
    "cflags": ["-DHEIGHT=2", "-DLAYERS=2", "-DFORS_HEIGHT=2", "-DFORS_TREES=2"],
}


class Signer:
    """A copy of the example, which a test may edit."""

    def __init__(self, folder):
        self.folder = shutil.copytree(EXAMPLE, folder)

    def edit(self, file, old, new):
        """Returns the place of the edit, as messages spell it."""
        text = (self.folder / file).read_text()
        assert text.count(old) == 1
        (self.folder / file).write_text(text.replace(old, new))
        return f"{file}:{text[: text.index(old)].count(chr(10)) + 1}"

    def before_signing(self, statement):
        return self.edit("adapter.c", "return sign(", f"{statement} return sign(")

    def target(self, tiny=False, **keys):
        table = {"sources": "*.c", "params": "shake-128f", **(TINY if tiny else {}), **keys}
        lines = [f"{key} = {json.dumps(value)}" for key, value in table.items()]
        (path := self.folder / "mine.toml").write_text("\n".join(["[firmware]", *lines]))
        return path


@pytest.fixture
def signer(tmp_path):
    return Signer(tmp_path / "my signer")


@pytest.fixture
def tvla(cli, tmp_path, no_plots):
    return lambda target, *more: cli(
        "tvla", "--target", target, "--traces", 60, "--out", tmp_path / "out", "--json", *more
    )
