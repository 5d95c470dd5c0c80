"""Firmware given by --firmware is audited, and `timing` names its branches."""

import shutil

import pytest

from slhlab.targets.soc.design import Design

pytestmark = pytest.mark.usefixtures("no_plots")

TINY = "shake:n=16,h=2,d=2,a=2,k=2"
SIGN = "    SLH_ANNOUNCE(PRF_MSG);\n"
DIGITS = "        slh_wots_digits(p, digits, root);\n"
LOAD = "    key_loaded = request_public_key"


def delay(count):
    return f'for (uint32_t left = {count}; left; left--) __asm__ volatile(""); /* here */\n'


@pytest.fixture
def changed(tmp_path):
    """Edit a copy of the firmware. Returns the options that name it, and the line that was marked."""

    def change(file, old, new):
        path = shutil.copytree(Design("accel").firmware_folder, tmp_path / "firmware") / file
        assert old in path.read_text()
        path.write_text(text := path.read_text().replace(old, new, 1))
        line = text[: text.find("/* here */")].count("\n") + 1
        return ("--firmware", tmp_path / "firmware", "--out", tmp_path / "out", "--json"), line

    return change


def codes(result):
    return [doubt["code"] for doubt in result["doubts"]]


def test_a_random_delay_does_not_make_a_pass(cli, changed):
    options, _ = changed("core/slh_sign.c", SIGN, delay("opt_rand[0] & 255") + SIGN)
    result = cli("tvla", "--target", "accel", "--window", "0:2600", "--traces", 100, *options).json
    assert result["verdict"] == "inconclusive" and "varying-timing" in codes(result)


def test_a_harmless_change_gets_a_plain_verdict(cli, changed):
    options, _ = changed("core/slh_sign.c", SIGN, delay(7) + SIGN)
    result = cli("tvla", "--target", "masked", "--window", "0:1700", "--traces", 300, *options).json
    assert (result["verdict"], result["doubts"]) == ("no-leak-detected", [])


@pytest.mark.parametrize("command", ["tvla", "capture", "timing"])
@pytest.mark.parametrize(
    ("file", "old", "new", "params", "cause"),
    [
        ("soc/main.c", LOAD, f"slh_wipe(MAILBOX(SK_SEED), 96);\n{LOAD}", "shake-128f", "first FORS secret"),
        ("soc/request.c", "p->a = given[4];", "p->a = 6;", "shake-128s", "shake-128s?"),
        ("soc/request.c", "p->n = given[1];", "p->n = 16;", "shake-192f", "R of trace 0"),
    ],
    ids=["zero key", "own a", "own n"],
)
def test_wrong_firmware_gets_no_verdict(cli, changed, tmp_path, command, file, old, new, params, cause):
    options, _ = changed(file, old, new)
    cli(command, "--target", "accel", "--params", params, "--traces", 20, *options).assert_error(3, cause)
    assert not (tmp_path / "out" / "result.json").exists()


def test_calls_whose_order_follows_the_message_put_a_specific_pass_in_doubt(cli, changed):
    old = "tree, slh_fors_digit(p, digest, tree));"
    options, _ = changed(
        "core/slh_sign.c",
        "slh_fors_tree(ctx, roots + tree * p->words, sig, at, " + old,
        "{ uint32_t t = tree ^ (digest[0] & 1);\n"
        "slh_fors_tree(ctx, roots + t * p->words, sig + (t - tree) * (1 + p->a) * p->words, at, t, "
        "slh_fors_digit(p, digest, t)); }",
    )
    result = cli(
        "tvla", "--target", "masked", "--params", TINY, "--specific", "all", "--traces", 100, *options
    ).json
    assert result["verdict"] == "inconclusive" and "varying-calls" in codes(result)


def test_firmware_without_probes_is_not_said_to_hang(cli, changed):
    options, _ = changed("soc/slh_probe.h", "REG(PROBE) = value;", "(void)value;")
    cli("tvla", "--target", "cpu", "--traces", 20, *options).assert_error(3, "announces no PRF call")


@pytest.mark.parametrize(
    ("target", "file", "old", "count", "follows"),
    [
        ("cpu", "core/slh_sign.c", SIGN, "ctx->sk_seed[1] & 1", "SK.seed"),
        ("cpu", "core/slh_sign.c", SIGN, "ctx->sk_prf[0] & 15", "SK.prf"),
        ("cpu", "core/slh_sign.c", SIGN, "!(ctx->sk_seed[0] | ctx->sk_seed[1])", "SK.seed"),
        ("accel", "soc/main.c", LOAD, "MAILBOX(SK_SEED)[0] & 7", "SK.seed"),
    ],
)
def test_timing_names_the_branch(cli, changed, target, file, old, count, follows):
    options, line = changed(file, old, delay(count) + old)
    outcome = cli("timing", "--target", target, "--traces", 12, "--fail-on-leak", *options)
    assert (outcome.status, outcome.json["verdict"]) == (1, "leak")
    for leak in outcome.json["leaks"]:
        assert (leak["firmware"]["file"], leak["firmware"]["line"]) == (file, line)
        assert follows in leak["follows"]


@pytest.mark.parametrize(
    ("old", "count"),
    [
        (SIGN, "opt_rand[0] & 255"),
        ("    sig = sign_message(", "sig[0] & 31"),
        ("        slh_xmss_tree(", "digits[3]"),
        (DIGITS, "root[2] & 7"),
    ],
    ids=["opt_rand", "R", "a digit", "what is signed"],
)
def test_timing_that_follows_what_the_signature_shows_is_no_leak(cli, changed, old, count):
    options, line = changed("core/slh_sign.c", old, delay(count) + old)
    result = cli(
        "timing", "--target", "accel", "--params", TINY, "--window", "sign", "--traces", 6, *options
    ).json
    assert (result["verdict"], result["leaks"]) == ("no-leak-detected", [])
    assert {each["firmware"]["line"] for each in result["other_branches"]} == {line}


def test_a_secret_branch_is_found_behind_a_public_one(cli, changed):
    old = "        slh_xmss_tree("
    public = delay("digits[0]").replace("/* here */", "")
    options, line = changed("core/slh_sign.c", old, public + delay("ctx->sk_seed[0] & 3") + old)
    main = options[1] / "soc/main.c"
    main.write_text(main.read_text().replace(LOAD, f"signer.sk_seed[0] = MAILBOX(SK_SEED)[0];\n{LOAD}"))
    small = ("--params", "shake:n=16,h=1,d=1,a=1,k=1", "--window", "sign", "--traces", 4)
    result = cli("timing", "--target", "accel", *small, *options).json
    assert {leak["firmware"]["line"] for leak in result["leaks"]} == {line}


def test_a_branch_on_one_share_is_inconclusive(cli, changed):
    options, _ = changed("soc/main.c", LOAD, delay("MAILBOX(SK_SEED)[0] & 1") + LOAD)
    result = cli("timing", "--target", "masked", "--traces", 12, *options).json
    assert (result["verdict"], codes(result)) == ("inconclusive", ["follows-a-share"])


@pytest.mark.parametrize("target", ["cpu", "accel", "masked"])
def test_the_built_in_targets_have_constant_timing_and_a_run_extends(cli, tmp_path, target):
    for traces in (4, 6):
        result = cli("timing", "--target", target, "--traces", traces, "--out", tmp_path, "--json").json
        assert (result["verdict"], result["n_traces"]) == ("no-leak-detected", traces)
        assert result["other_branches"] == [] and result["simulated"]


def test_timing_of_a_window_without_the_secret_is_no_pass(cli, tmp_path):
    result = cli(
        "timing", "--target", "accel", "--window", "0:100", "--traces", 4, "--out", tmp_path, "--json"
    ).json
    assert (result["verdict"], codes(result)) == ("inconclusive", ["no-secret"])
