"""Drivers and target files that are wrong, or whose pass would mean nothing."""

import pytest

START = "dut.trigger(); dut.set(a={}, b={}, start=1); dut.tick(); dut.set(start=0)\n"
SECRET_A = START.format('x["a"]', 'x["b"]')
WAIT = 'dut.wait("done")\n'


@pytest.mark.parametrize(
    ("line", "status", "cause"),
    [
        ("dut.set(strat=1)", 2, "the design has no input or output 'strat'; did you mean start?"),
        ("dut.set(done=1)", 2, "done is an output"),
        ("dut.set(clk=1)", 2, "clk is the clock"),
        ("dut.set(start=2)", 2, "start has 1 bits, and this value has 2"),
        ("dut.set(a=x.random(17))", 2, "a has 16 bits, and this value has 17"),
        ("dut.set(a=[1, 2])", 2, "a takes 1 values of 16 bits, not 2"),
        ("dut.set(a='1')", 2, "a value must be an integer"),
        ("dut.set(a=x['key'])", 2, "unknown secret or public value 'key'"),
        ("dut.set(a=x['a'][7:0])", 2, "[7:0] is no slice of 16 bits"),
        ("dut.tick(-1)", 2, "cycles must be a whole number"),
        ("dut.trigger()", 2, "trigger is called twice"),
        ("dut.tock()", 2, "AttributeError"),
        ("if x['a'][0]: pass", 2, "this value differs from trace to trace"),
        (
            "x.each(lambda a: a + 1, x['a'], bits=16)",
            2,
            "<lambda> must return an unsigned integer of 16 bits",
        ),
        ("x.each(lambda a: 1 // a, x['a'], bits=16)", 2, "ZeroDivisionError"),
        ("raise SystemExit", 2, "SystemExit"),
        ("dut.tick(", 2, "SyntaxError"),
        ("dut.wait('done', limit=3)", 3, "done was not reached in 3 cycles"),
        ("dut.expect(dut['product'], 0x2a)", 3, "expect failed in trace 0: got 0x0, expected 0x2a"),
    ],
)
def test_a_wrong_line_is_named(target, tvla, line, status, cause):
    outcome = tvla(target(SECRET_A + line))
    outcome.assert_error(status, f"driver.py:3: {cause}")
    assert "Traceback" not in outcome.err and not outcome.out


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("dut.tick()", "never calls dut.trigger()"),
        ("dut.trigger()", "does not tick after"),
        ("yield", "no async or yield"),
        (
            START.format("2 ** next(drive.__dict__.setdefault('n', iter(range(9)))) - 1", 0),
            "two different traces",
        ),
        ("dut.trigger(); dut.tick(next(drive.__dict__.setdefault('n', iter(range(1, 99)))))", "other steps"),
    ],
)
def test_a_driver_that_makes_no_usable_trace_is_refused(target, tvla, body, cause):
    tvla(target(body)).assert_error(2, cause)


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"sourcse": ["a.v"]}, "did you mean sources?"),
        ({"secret": None}, "needs `secret`"),
        ({"secret": {"a": 0}}, "the bits of a must be"),
        ({"public": {"a": 1}}, "the name a is taken"),
        ({"sources": "*.v"}, "nothing matches '*.v'"),
        ({"driver": "absent.py"}, "there is no file"),
        ({"top": "multiplyer"}, "multiplyer"),
        ({"top": "a; b"}, "is not a name in Verilog"),
        ({"clock": "clk_i"}, "did you mean clk?"),
        ({"clock": "a"}, "16 bits"),
        ({"parameters": {"Width": 3}}, "Width"),
        ({"public_outputs": ["produce"]}, "did you mean product?"),
        ({"public_outputs": ["*"]}, "no registers"),
    ],
)
def test_a_wrong_key_is_named(target, tvla, keys, cause):
    tvla(target(SECRET_A, **keys)).assert_error(2, cause)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--specific", "all"], "is not a signer"),
        (["--params", "shake-128s"], "apply to a signer"),
        (["--window", "sign"], "has all, or A:B"),
        (["--window", "0:9"], "reaches past the driver's 1 cycles"),
        (["--fixed-key", "00"], "the secret of target has 2"),
        (["--masks", "off"], "has no masks"),
    ],
)
def test_an_option_that_does_not_apply_is_refused(target, tvla, options, cause):
    tvla(target(SECRET_A), *options).assert_error(2, cause)


def codes(outcome):
    return outcome.json["verdict"], [doubt["code"] for doubt in outcome.json["doubts"]]


def test_a_pass_needs_work_on_the_secret(target, tvla):
    unused = tvla(target(START.format(7, 'x["b"]') + "print('chatter')"))
    assert codes(unused) == ("inconclusive", ["no-secret"]) and "no dut.expect" in unused.json["warnings"][0]
    used = target(SECRET_A + "dut.tick(40)")
    assert codes(tvla(used, "--window", "30:40")) == ("inconclusive", ["no-secret"])
    assert codes(tvla(used)) == ("leak", [])


def test_a_secret_that_public_inputs_hide_is_no_pass(target, tvla):
    assert codes(tvla(target(START.format('x["a"] ^ x["b"]', 1)))) == ("leak", [])
    assert codes(tvla(target(START.format('x["a"] ^ x.mask(16)', 1)))) == ("no-leak-detected", [])


def test_a_varying_wait_puts_a_pass_in_doubt(target, tvla):
    varying = target(START.format('x["b"]', 'x["a"] ^ x.mask(16)') + WAIT)
    assert codes(tvla(varying)) == ("inconclusive", ["varying-wait"])
    assert codes(tvla(varying, "--window", "0:1")) == ("no-leak-detected", [])


def test_a_rare_long_wait_is_an_error_until_it_has_room(target, tvla):
    start = START.format('(x["a"] == 0x1234) << 9 | 1', 1)
    tvla(target(start + WAIT), "--fixed-key", "1234").assert_error(
        3, "driver.py:3: the wait for done took 10"
    )
    assert codes(tvla(target(start + 'dut.wait("done", room=16)'), "--fixed-key", "1234")) == ("leak", [])


@pytest.mark.parametrize(
    ("a", "b", "verdict", "others"),
    [
        ('x["b"]', 'x["a"]', ("no-leak-detected", []), [["the public inputs"]]),
        ('x["b"]', 1, ("inconclusive", ["no-secret"]), [["the public inputs"]]),
        ('x["a"] ^ x.mask(16)', 1, ("inconclusive", ["follows-a-share"]), [["the masks", "the secret"]]),
        ('x["a"]', 1, ("leak", []), []),
    ],
)
def test_timing_tells_secrets_from_public_values_and_shares(target, cli, tmp_path, a, b, verdict, others):
    outcome = cli(
        "timing", "--target", target(START.format(a, b) + WAIT), "--out", tmp_path / "out", "--json"
    )
    assert codes(outcome) == verdict
    assert [sorted(each["follows"]) for each in outcome.json["other_branches"]] == others


def test_timing_needs_a_wait_and_right_answers(target, cli, tmp_path):
    def timing(body):
        return cli("timing", "--target", target(SECRET_A + body), "--out", tmp_path / "out")

    timing("dut.tick(16)").assert_error(2, "no dut.wait")
    timing(WAIT + "dut.expect(dut['product'], 1)").assert_error(3, "driver.py:4: expect failed")
