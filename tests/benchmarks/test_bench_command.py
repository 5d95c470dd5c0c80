"""What `slhlab bench` prints. No test here judges a time."""

TINY = "shake:n=16,h=2,d=2,a=2,k=2"


def test_cycles_and_host_times_of_a_chosen_set(cli):
    result = cli("bench", "--params", TINY, "--json").json
    assert [(row["target"], row["operation"]) for row in result["hardware"]] == [
        (target, operation) for target in ("accel", "masked") for operation in ("keygen", "sign", "verify")
    ]
    assert result["hardware"][1]["hash_calls"]["PRF"] == 2 * 4 + 2 * 2 * 35
    assert "portable" in {row["path"] for row in result["host"]}


def test_the_table_marks_a_non_standard_set(cli):
    assert f"{TINY} (non-standard)  sign" in cli("bench", "--target", "accel", "--params", TINY).out


def test_bad_choices_are_refused(cli):
    cli("bench", "--only", "gpu").assert_error(2, "unknown benchmark")
    cli("bench", "--target", "masked", "--params", "sha2-128f").assert_error(2, "SHA-2 is unmasked")
