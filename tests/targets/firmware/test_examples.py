"""The examples run as `init` writes them, and have the verdicts that their files state."""

import shlex

from slhlab.targets.templates import templates


def test_the_template_runs_as_it_stands_and_its_leaks_lie_in_the_first_prf_call(
    cli, tmp_path, monkeypatch, no_plots
):
    monkeypatch.chdir(tmp_path)
    _, *command = shlex.split(cli("init", "my signer", "--template", "firmware").out.splitlines()[-1])
    result = cli(*command, "--json").json
    assert result["verdict"] == "leak"
    worst = result["leaks"][0]
    assert (worst["operation"]["function"], worst["firmware"]["file"]) == ("PRF", "keccak.c")


def test_init_replaces_nothing_and_lists_the_templates(cli, tmp_path):
    (tmp_path / "signer.c").write_text("mine")
    cli("init", tmp_path, "--template", "firmware").assert_error(2, "signer.c already exists")
    cli("init", tmp_path / "signer.c", "--template", "firmware").assert_error(2, "is not a folder")
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("signer.c", "mine")]
    cli("init", tmp_path, "--template", "firmwear").assert_error(2, f"choose from {', '.join(templates())}")
