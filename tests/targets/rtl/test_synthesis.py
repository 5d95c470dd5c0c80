"""`synth` on a user's design."""


def test_the_flip_flops_of_a_users_design_are_counted(cli, examples):
    (found,) = cli("synth", "--target", examples / "multiplier.toml", "--json").json["configurations"]
    assert found["flip_flops"] == 80 and found["luts"] > 0 and found["masking"] is None


def test_firmware_has_no_circuit(cli, tmp_path):
    cli("init", tmp_path, "--template", "firmware")
    cli("synth", "--target", tmp_path / "target.toml").assert_error(2, "only [rtl] does")
